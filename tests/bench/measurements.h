/* measurements.h - the subcommands of qshm-bench. main.c says what each one measures. */
#ifndef QSHM_BENCH_MEASUREMENTS_H
#define QSHM_BENCH_MEASUREMENTS_H

#include "bench/harness/scratch.h"
#include "bench/harness/tenants.h"

void measure_fires(const struct options *options);

#endif
