/* process.h - who we are and what time it is, without a system call. */
#ifndef QSHM_BASE_PROCESS_H
#define QSHM_BASE_PROCESS_H

#include <stdint.h>
#include <time.h>

extern int32_t process_id; /* kept right across fork */

static inline int64_t clock_ms(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (int64_t)now.tv_sec * 1000 + (uint32_t)now.tv_nsec / 1000000;
}

static inline int64_t clock_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

#endif
