/* measurements.h - the subcommands of qshm-bench. main.c says what each one measures. */
#ifndef QSHM_BENCH_MEASUREMENTS_H
#define QSHM_BENCH_MEASUREMENTS_H

#include "bench/harness/scratch.h"
#include "bench/harness/tenants.h"

typedef void measure_fn(const struct options *options);

measure_fn measure_fires, measure_drain, measure_backlog, measure_watched; /* throughput.c */
measure_fn measure_lateness, measure_idle;                                 /* waiting.c */
measure_fn measure_load, measure_reopen;                                   /* opening.c */
measure_fn measure_recovery;                                               /* recovery.c */
measure_fn measure_commands, measure_tools;                                /* commands.c */
measure_fn measure_wide;                                                   /* wide.c */

#endif
