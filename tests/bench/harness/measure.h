/* measure.h - clocks, percentiles and child processes, for qshm and its peers alike.
 * Every result is one line, "name=value". Any failure ends the program with a message. */
#ifndef QSHM_BENCH_MEASURE_H
#define QSHM_BENCH_MEASURE_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>
#include <time.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))

int64_t clock_ns(clockid_t clock);
double seconds_now(void);
void sleep_seconds(double seconds);
void report(double value, const char *name_format, ...) __attribute__((format(printf, 2, 3)));
/* Sorts `samples`, of which there must be some. */
double percentile(double *samples, size_t count, double percent);

/* Zeroed, and shared with children. */
void *shared_memory(size_t bytes);
/* A fork whose child dies with its parent. */
pid_t fork_child(void);
/* The child must exit with status 0. */
void await_child(pid_t pid);
void kill_child(pid_t pid);

/* A crew is some processes that each repeat one piece of work and count it. */
struct member {
    _Alignas(128) _Atomic uint64_t done;
    _Atomic bool ready, stop;
    pid_t pid;
};

struct crew {
    unsigned size;
    struct member *members;
};

typedef void crew_work(struct member *self, void *context);

/* Returns once each member has called member_ready. */
struct crew crew_start(unsigned size, crew_work *work, void *context);
uint64_t crew_done(struct crew crew);
/* Pieces of work per second, over the next `seconds`. */
double crew_rate(struct crew crew, double seconds);
/* Returns all that was done. */
uint64_t crew_stop(struct crew crew);

static inline void member_ready(struct member *self)
{
    self->ready = true;
}

/* Counts one piece of work, and tells whether to do another. */
static inline bool member_goes_on(struct member *self)
{
    uint64_t done = atomic_load_explicit(&self->done, memory_order_relaxed);
    atomic_store_explicit(&self->done, done + 1, memory_order_relaxed);
    return !atomic_load_explicit(&self->stop, memory_order_relaxed);
}

/* The same sequence in every run, so that all systems get the same work. */
uint32_t random_below(uint32_t limit);

#endif
