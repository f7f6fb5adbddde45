/* clocks.h - the system's clocks, in milliseconds. */
#ifndef QSHM_WORKERS_CLOCKS_H
#define QSHM_WORKERS_CLOCKS_H

#include <stdint.h>
#include <time.h>

static inline int64_t ms_on(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static inline int64_t monotonic_ms(void)
{
    return ms_on(CLOCK_MONOTONIC);
}

static inline int64_t wall_ms(void)
{
    return ms_on(CLOCK_REALTIME);
}

#endif
