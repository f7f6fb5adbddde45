/* holds.c - qshm-holds: the CPU time of each hold of the store's lock during bulk work, while a
 * second process goes on firing another group's triggers.
 *
 * The library is the shipped one. The linker's --wrap sends its trylock and unlock calls here. */
#include "bench/harness/scratch.h"
#include "bench/harness/tenants.h"

#include <err.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#define BIG_GROUP "big"

enum { BYSTANDERS = 1000, LONGEST_US = 100000 };

struct histogram {
    _Atomic uint64_t holds[LONGEST_US + 1]; /* by microseconds, rounded up */
};

static struct {
    struct histogram caller, worker;
    _Atomic int64_t longest_gap_ns; /* between two fires */
} * shared;

static struct histogram *own;
static pthread_mutex_t *store_lock; /* the first mutex to be taken while this is NULL */
static int64_t held_since_ns;

int __real_pthread_mutex_trylock(pthread_mutex_t *mutex);
int __real_pthread_mutex_unlock(pthread_mutex_t *mutex);
int __wrap_pthread_mutex_trylock(pthread_mutex_t *mutex);
int __wrap_pthread_mutex_unlock(pthread_mutex_t *mutex);

int __wrap_pthread_mutex_trylock(pthread_mutex_t *mutex)
{
    if (!store_lock)
        store_lock = mutex;
    if (mutex == store_lock) /* before, so that the clock's system call lengthens no hold */
        held_since_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    return __real_pthread_mutex_trylock(mutex);
}

int __wrap_pthread_mutex_unlock(pthread_mutex_t *mutex)
{
    int result = __real_pthread_mutex_unlock(mutex);
    if (own && mutex == store_lock) {
        int64_t us = (clock_ns(CLOCK_THREAD_CPUTIME_ID) - held_since_ns + 999) / 1000;
        own->holds[us < LONGEST_US ? us : LONGEST_US]++;
    }
    return result;
}

static uint64_t count_holds(const struct histogram *histogram)
{
    uint64_t count = 0;
    for (int us = 0; us <= LONGEST_US; us++)
        count += histogram->holds[us];
    return count;
}

/* The time that no more than `share` of the holds exceed. */
static int hold_us(const struct histogram *histogram, double share)
{
    uint64_t allowed = (uint64_t)((double)count_holds(histogram) * share), longer = 0;
    int us = LONGEST_US;
    while (us && (longer += histogram->holds[us]) <= allowed)
        us--;
    return us;
}

/* Each process is judged alone, or the worker's many short holds would hide the caller's. */
static int worst_hold_us(double share)
{
    int caller = hold_us(&shared->caller, share), worker = hold_us(&shared->worker, share);
    return caller > worker ? caller : worker;
}

/* A claim takes the store's lock first. The store's own count of holds confirms it. */
static void find_store_lock(qshm_store *store)
{
    qshm_worker *worker = tenant_worker(store);
    const qshm_run *run;
    uint64_t before = store_info(store).holds;
    store_lock = NULL;
    own = &shared->caller;
    must(qshm_claim(worker, 0, &run, &failure));
    must(qshm_complete(run, NULL, &failure));
    if (count_holds(own) < 2 || count_holds(own) != store_info(store).holds - before)
        errx(1, "the mutex that is being timed is not the store's lock");
    must(qshm_worker_close(worker, &failure));
}

static void keep_firing(struct member *self, void *store)
{
    own = &shared->worker;
    qshm_worker *worker = tenant_worker(store);
    member_ready(self);
    for (int64_t last_ns = clock_ns(CLOCK_MONOTONIC); !self->stop;) {
        const qshm_run *run;
        qshm_status status = qshm_claim(worker, 1, &run, &failure);
        if (status == QSHM_NONE) /* qshm_clear has removed its triggers too */
            continue;
        must(status);
        must(qshm_complete(run, NULL, &failure));
        int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
        if (now_ns - last_ns > shared->longest_gap_ns)
            shared->longest_gap_ns = now_ns - last_ns;
        last_ns = now_ns;
        self->done++;
    }
    must(qshm_worker_close(worker, &failure));
}

/* The big group shares the bystanders' queue, but is not due. */
static qshm_batch *big_batch(qshm_store *store, const struct options *options)
{
    qshm_batch *batch;
    int64_t tomorrow_ms = store_info(store).now_ms + 86400000;
    must(qshm_batch_open(store, NULL, &batch, &failure));
    for (unsigned i = 0; i < options->triggers; i++) {
        struct tenant tenant;
        tenant_define(&tenant, i, options->shape);
        snprintf(tenant.key, sizeof tenant.key, BIG_GROUP "/tenant-%07u", i);
        tenant.trigger.start_ms += tomorrow_ms - TENANT_START_MS;
        must(qshm_batch_add(batch, &tenant.job, &tenant.trigger, &failure));
    }
    return batch;
}

struct phase {
    const char *name;
    struct crew crew;
    double start;
};

static struct phase phase_begin(const char *name, qshm_store *store)
{
    memset((void *)shared, 0, sizeof *shared);
    struct phase phase = {name, crew_start(1, keep_firing, store), 0};
    phase.start = seconds_now();
    return phase;
}

static void phase_end(struct phase phase, qshm_status status)
{
    must(status);
    double seconds = seconds_now() - phase.start;
    uint64_t fires = crew_done(phase.crew);
    crew_stop(phase.crew);
    report(seconds * 1e3, "%s_ms", phase.name);
    report(worst_hold_us(0.0001), "%s_p9999_us", phase.name);
    report(worst_hold_us(0), "%s_max_us", phase.name);
    report((double)fires, "%s_fires", phase.name);
    report((double)shared->longest_gap_ns / 1e6, "%s_gap_ms", phase.name);
}

static void measure_holds(const struct options *options)
{
    shared = shared_memory(sizeof *shared);
    qshm_store *store = tenants_store(options, options->triggers + BYSTANDERS);
    tenants_load(store, &(struct options){.triggers = BYSTANDERS}, BYSTANDERS);
    find_store_lock(store);

    qshm_batch *batch = big_batch(store, options);
    struct phase phase = phase_begin("load", store);
    phase_end(phase, qshm_batch_commit(batch, 0, NULL, NULL, &failure));
    qshm_batch_close(batch);

    phase = phase_begin("pause", store);
    phase_end(phase, qshm_pause_trigger_groups(store, QSHM_EQUALS, BIG_GROUP, &failure));
    phase = phase_begin("resume", store);
    phase_end(phase, qshm_resume_trigger_groups(store, QSHM_EQUALS, BIG_GROUP, &failure));
    if (options->sync) {
        phase = phase_begin("compact", store);
        phase_end(phase, qshm_compact(store, &failure));
    }
    phase = phase_begin("clear", store);
    phase_end(phase, qshm_clear(store, &failure));
    store_destroy(store);
}

int main(int argc, char **argv)
{
    static const struct measurement holds = {"holds", measure_holds, 1000000, 1,
                                             "holds of the lock during bulk work"};
    return scratch_main(argc, argv, &holds, 1);
}
