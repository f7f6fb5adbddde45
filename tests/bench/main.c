/* main.c - qshm-bench: measures the shipped library, through qshm.h alone. */
#include "bench/measurements.h"

static const struct measurement measurements[] = {
    {"fires", measure_fires, 1000, 1, "fires per second of triggers that are always due"},
};

int main(int argc, char **argv)
{
    return scratch_main(argc, argv, measurements, COUNT(measurements));
}
