/* programs.h - runs qctl, qstat and qpool, from beside qshm-bench, on the scratch store. */
#ifndef QSHM_BENCH_PROGRAMS_H
#define QSHM_BENCH_PROGRAMS_H

#include <sys/types.h>

/* `command` is split at spaces and runs in the scratch directory, with its output in a file. */
pid_t program_start(const char *command, const char *output, const char *errors);
/* A pool of exactly so many workers. Stop it with pool_stop. */
pid_t pool_start(unsigned workers);
void pool_stop(pid_t pool);

#endif
