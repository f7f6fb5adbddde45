/* awkward.h - definitions that nothing was tuned to. Keys are 150 bytes long, differ only near
 * their ends, and come in random order. There is a group for each 10 jobs and a queue for each 100.
 * A quarter of the triggers are sparse cron expressions, a quarter have a chain of three calendars,
 * and one job in 1,000 has 64 KiB of data. */
#ifndef QSHM_BENCH_AWKWARD_H
#define QSHM_BENCH_AWKWARD_H

#include "bench/harness/tenants.h"

#define AWKWARD_CALENDAR "closed"
#define AWKWARD_SOURCE "awkward"

struct awkward {
    struct tenant tenant;
    char group[QSHM_NAME_MAX + 1], queue[32];
};

/* Definition `number` for a store of `size`. Numbers past the size are further definitions. */
void awkward_define(struct awkward *awkward, unsigned number, unsigned size);
qshm_calendar awkward_calendar(const char *name);
/* A map of QSHM_DATA_MAX bytes. */
qshm_bytes awkward_data(void);
/* Room for `size` definitions and `spare` more. */
qshm_options awkward_sizes(unsigned size, unsigned spare);

#endif
