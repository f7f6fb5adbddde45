/* waiting.c - workers that sleep between fires: how late they wake, and what they cost. */
#include "bench/measurements.h"

#include <err.h>
#include <errno.h>
#include <linux/futex.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

struct arrivals {
    qshm_store *store;
    size_t limit;
    _Atomic size_t count;
    double late_us[];
};

static struct arrivals *arrivals_new(qshm_store *store, size_t limit)
{
    struct arrivals *arrivals = shared_memory(sizeof *arrivals + limit * sizeof(double));
    arrivals->store = store;
    arrivals->limit = limit;
    return arrivals;
}

static void arrive(struct arrivals *arrivals, int64_t scheduled_ms)
{
    int64_t late_ns = clock_ns(CLOCK_REALTIME) - scheduled_ms * 1000000;
    if (late_ns < 0)
        errx(1, "a wait ended %lld ns early", (long long)-late_ns);
    size_t index = arrivals->count++;
    if (index < arrivals->limit)
        arrivals->late_us[index] = (double)late_ns / 1e3;
}

static void report_arrivals(struct arrivals *arrivals, const char *name)
{
    report(percentile(arrivals->late_us, arrivals->limit, 50), "%s_p50_us", name);
    report(percentile(arrivals->late_us, arrivals->limit, 99), "%s_p99_us", name);
}

/* Until it is killed. */
static void wait_for_fires(struct member *self, void *context)
{
    struct arrivals *arrivals = context;
    qshm_worker *worker = tenant_worker(arrivals->store);
    member_ready(self);
    const qshm_run *run;
    must(qshm_claim(worker, QSHM_FOREVER, &run, &failure));
    for (;;) {
        arrive(arrivals, run->scheduled_ms);
        must(qshm_complete_and_claim(&run, NULL, QSHM_FOREVER, &failure));
    }
}

static void kill_crew(struct crew crew)
{
    for (unsigned i = 0; i < crew.size; i++)
        kill_child(crew.members[i].pid);
}

/* `count` tenants take turns: one fire each `gap_ms`, the first after `delay_ms`. */
static void schedule_fires(qshm_store *store, unsigned count, int64_t gap_ms, int64_t delay_ms)
{
    int64_t first_ms = store_info(store).now_ms + delay_ms;
    for (unsigned i = 0; i < count; i++) {
        struct tenant tenant;
        tenant_define(&tenant, i, SHAPE_ALIGNED);
        tenant.trigger.start_ms = first_ms + i * gap_ms;
        tenant.trigger.interval_ms = count * gap_ms;
        must(qshm_add(store, &tenant.job, &tenant.trigger, QSHM_REPLACE, &failure));
    }
}

static void wait_on_futex(struct arrivals *arrivals)
{
    uint32_t *word = shared_memory(sizeof *word);
    for (int64_t ms = clock_ns(CLOCK_REALTIME) / 1000000 + 1; arrivals->count < arrivals->limit;
         ms++) {
        struct timespec until = {.tv_sec = ms / 1000, .tv_nsec = ms % 1000 * 1000000};
        syscall(SYS_futex, word, FUTEX_WAIT_BITSET | FUTEX_CLOCK_REALTIME, 0, &until, NULL,
                FUTEX_BITSET_MATCH_ANY);
        if (errno != ETIMEDOUT)
            err(1, "futex");
        arrive(arrivals, ms);
    }
}

void measure_lateness(const struct options *options)
{
    size_t fires = (size_t)(options->seconds * 1000);
    struct arrivals *bare = arrivals_new(NULL, fires);
    wait_on_futex(bare);
    report_arrivals(bare, "futex");

    qshm_store *store = tenants_store(options, options->triggers);
    struct arrivals *arrivals = arrivals_new(store, fires);
    struct crew crew = crew_start(options->processes, wait_for_fires, arrivals);
    schedule_fires(store, options->triggers, 1, options->sync ? 1000 : 100);
    for (double deadline = seconds_now() + options->seconds + 10;
         arrivals->count < fires + options->processes; sleep_seconds(0.1))
        if (seconds_now() > deadline)
            errx(1, "only %zu of %zu fires arrived", (size_t)arrivals->count, fires);
    kill_crew(crew);
    store_destroy(store);
    report_arrivals(arrivals, "lateness");
}

/* How often the process has gone to sleep, which is how often it has woken. */
static double sleeps_of(pid_t pid)
{
    static const char field[] = "voluntary_ctxt_switches:";
    char line[256];
    snprintf(line, sizeof line, "/proc/%d/status", pid);
    FILE *status = fopen(line, "r");
    while (status && fgets(line, sizeof line, status))
        if (!strncmp(line, field, sizeof field - 1) && !fclose(status))
            return strtod(line + sizeof field - 1, NULL);
    errx(1, "could not count the context switches of process %d", pid);
}

static double cpu_seconds_of(pid_t pid)
{
    clockid_t clock;
    if (clock_getcpuclockid(pid, &clock))
        errx(1, "process %d has no CPU clock", pid);
    return (double)clock_ns(clock) / 1e9;
}

struct activity {
    double cpu, wakeups, fires; /* per second */
};

static struct activity observe(struct crew crew, const struct arrivals *arrivals, double seconds)
{
    struct activity activity = {0};
    for (int sign = -1; sign <= 1; sign += 2) {
        for (unsigned i = 0; i < crew.size; i++) {
            activity.cpu += sign * cpu_seconds_of(crew.members[i].pid) / seconds;
            activity.wakeups += sign * sleeps_of(crew.members[i].pid) / seconds;
        }
        activity.fires += sign * (double)arrivals->count / seconds;
        sleep_seconds(sign < 0 ? seconds : 0);
    }
    return activity;
}

void measure_idle(const struct options *options)
{
    qshm_store *store = tenants_store(options, 1);
    struct arrivals *arrivals = arrivals_new(store, 0);
    schedule_fires(store, 1, 1000, 86400000);
    struct crew crew = crew_start(options->processes, wait_for_fires, arrivals);
    sleep_seconds(0.2); /* the last of them go to sleep */
    struct activity idle = observe(crew, arrivals, options->seconds);
    schedule_fires(store, 1, 10, 0);
    struct activity firing = observe(crew, arrivals, options->seconds);
    kill_crew(crew);
    store_destroy(store);
    if (firing.fires <= 0)
        errx(1, "no fire arrived");
    report(100 * idle.cpu, "idle_cpu_percent");
    report(idle.wakeups, "idle_wakeups_per_s");
    report(firing.wakeups / firing.fires, "wakeups_per_fire");
}
