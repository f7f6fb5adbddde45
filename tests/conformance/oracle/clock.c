/* A wall clock that stands still until Driver.setClock() moves it.
 * Preloaded into the JVM, and loaded again as a JNI library. */
#include <stdint.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

static _Atomic int64_t now_ms = 1798761600000; /* 2027-01-01T00:00:00Z */

void Java_Driver_setClock(void *env, void *class, int64_t ms);

void Java_Driver_setClock(void *env, void *class, int64_t ms)
{
    (void)env;
    (void)class;
    now_ms = ms;
}

int clock_gettime(clockid_t id, struct timespec *ts)
{
    if (id != CLOCK_REALTIME)
        return (int)syscall(SYS_clock_gettime, id, ts);
    int64_t ms = now_ms;
    *ts = (struct timespec){ms / 1000, ms % 1000 * 1000000};
    return 0;
}

int gettimeofday(struct timeval *tv, void *tz)
{
    (void)tz;
    int64_t ms = now_ms;
    *tv = (struct timeval){ms / 1000, ms % 1000 * 1000};
    return 0;
}
