/* recovery.c - from the SIGKILL of a busy worker to the start of the run that makes up for it.
 * Each run announces itself on a pipe. A first attempt then stays busy until it is killed. */
#include "bench/measurements.h"
#include "bench/programs.h"

#include <err.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

enum { FIRST_ATTEMPT = '0', RECOVERY = '1', KILLS_MAX = 10000 };

static int announcements;

static void await_announcement(char expected)
{
    char heard;
    if (poll(&(struct pollfd){announcements, POLLIN, 0}, 1, 30000) != 1 ||
        read(announcements, &heard, 1) != 1 || heard != expected)
        errx(1, "the %s did not start", expected == RECOVERY ? "recovery" : "run");
}

static pid_t start_lone_worker(void)
{
    pid_t pid = fork_child();
    if (pid)
        return pid;
    qshm_worker *worker = tenant_worker(store_open(QSHM_OPEN_EXISTING));
    for (;;) {
        const qshm_run *run;
        must(qshm_claim(worker, QSHM_FOREVER, &run, &failure));
        char word = run->cause == QSHM_CAUSE_RECOVERY ? RECOVERY : FIRST_ATTEMPT;
        if (write(announcements, &word, 1) != 1)
            err(1, "write");
        if (word == FIRST_ATTEMPT)
            pause();
        must(qshm_complete(run, NULL, &failure));
    }
}

static pid_t busy_worker(qshm_store *store)
{
    qshm_filter running = {.size = sizeof running, .running = true};
    qshm_cursor *cursor;
    qshm_item item;
    must(qshm_list(store, QSHM_RUNS, &running, &cursor, &failure));
    must(qshm_cursor_next(cursor, &item, &failure));
    pid_t pid = item.run->pid;
    qshm_cursor_close(cursor);
    if (pid <= 1)
        errx(1, "the run names no worker");
    return pid;
}

/* `lone` lists the workers that are ours to replace. A pool replaces its own. */
static void kill_workers(qshm_store *store, const qshm_job *job, double seconds, pid_t *lone,
                         unsigned lone_count)
{
    static double delays_ms[KILLS_MAX];
    size_t kills = 0;
    must(qshm_add(store, job, NULL, 0, &failure));
    for (double end = seconds_now() + seconds; seconds_now() < end && kills < KILLS_MAX;) {
        must(qshm_run_now(store, job->key, NULL, NULL, &failure));
        await_announcement(FIRST_ATTEMPT);
        pid_t victim = busy_worker(store);
        /* Out of step with any periodic look for dead workers. */
        sleep_seconds(random_below(lone ? 250 : 50) / 1e3);
        double start = seconds_now();
        kill(victim, SIGKILL);
        await_announcement(RECOVERY);
        delays_ms[kills++] = (seconds_now() - start) * 1e3;
        for (unsigned i = 0; i < lone_count; i++) {
            if (lone[i] == victim) {
                kill_child(victim);
                lone[i] = start_lone_worker();
            }
        }
    }
    report((double)kills, "%s_kills", job->key);
    report(percentile(delays_ms, kills, 50), "%s_p50_ms", job->key);
    report(percentile(delays_ms, kills, 99), "%s_p99_ms", job->key);
}

void measure_recovery(const struct options *options)
{
    if (options->processes < 2)
        errx(2, "recovery takes at least two processes");
    char fifo[PATH_MAX];
    snprintf(fifo, sizeof fifo, "%s/announcements", scratch_dir);
    announcements = mkfifo(fifo, 0600) ? -1 : open(fifo, O_RDWR | O_CLOEXEC);
    if (announcements < 0)
        err(1, "%s", fifo);
    qshm_store *store = store_create(options, (qshm_options){0});

    static const char script[] =
        "printf $QSHM_RECOVERING >\"$0\"; [ $QSHM_RECOVERING = 1 ] || exec sleep 60";
    qshm_job job = {.size = sizeof job, .durable = true, .recover = true};
    job.key = "pool";
    job.argv = (const char *[]){"/bin/sh", "-c", script, fifo, NULL};
    pid_t pool = pool_start(options->processes);
    kill_workers(store, &job, options->seconds, NULL, 0);
    pool_stop(pool);

    job.key = "unrelated";
    job.argv = NULL;
    job.handler = TENANT_HANDLER;
    pid_t *lone = shared_memory(options->processes * sizeof *lone);
    for (unsigned i = 0; i < options->processes; i++)
        lone[i] = start_lone_worker();
    kill_workers(store, &job, options->seconds, lone, options->processes);
    for (unsigned i = 0; i < options->processes; i++)
        kill_child(lone[i]);
    store_destroy(store);
}
