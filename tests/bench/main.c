/* main.c - qshm-bench: measures the shipped library, through qshm.h alone, and the programs. */
#include "bench/measurements.h"

static const struct measurement measurements[] = {
    {"fires", measure_fires, 1000, 1, "fires per second of triggers that are always due"},
    {"drain", measure_drain, 100000, 1, "time to fire triggers that are due at one instant"},
    {"backlog", measure_backlog, 100000, 1, "the same for the one-shots of one no-overlap job"},
    {"watched", measure_watched, 100000, 1, "what a loop of qstat listings costs a busy store"},
    {"lateness", measure_lateness, 1000, 4, "lateness of fires, beside a bare futex wait"},
    {"idle", measure_idle, 1, 64, "CPU time of idle workers, and wake-ups per fire"},
    {"load", measure_load, 1000000, 1, "adding jobs with triggers, and attaching to the store"},
    {"reopen", measure_reopen, 1000000, 1, "rebuilding a segment from disk"},
    {"recovery", measure_recovery, 1, 4, "from SIGKILL of a worker to the recovery run"},
    {"commands", measure_commands, 1000, 2, "commands through qpool, beside a bare spawn loop"},
    {"tools", measure_tools, 1000, 1, "the commands of qstat and qctl"},
    {"wide", measure_wide, 10000, 1, "every public call, on a store of awkward definitions"},
};

int main(int argc, char **argv)
{
    return scratch_main(argc, argv, measurements, COUNT(measurements));
}
