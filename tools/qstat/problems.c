/* problems.c - the checks behind the overview, health and top. Each names a few of the things that
 * it finds and then says that there are more, so the report stays short in any store. */
#include "problems.h"

#include "cli/message.h"
#include "describe.h"
#include "phrase.h"
#include "process.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#define LOCK_PATIENCE_MS 500    /* a hold takes a millisecond, but its process may be preempted */
#define STOPPED_PATIENCE_MS 3   /* a traced process stops for moments */
#define GRACE_MS 5000           /* the least lateness that is a problem, unless asked */
#define TIMEOUT_GRACE_MS 30000  /* for a run to be ended after its timeout */
#define LONGEST_RUN_MS 86400000 /* for a job that has no timeout */
#define NEARLY_FULL_PERCENT 90
#define QUICK_ITEMS 4096
#define SOONEST_CHECKED 256

typedef struct search {
    view *view;
    findings found;
    uint64_t budget; /* of items in one listing */
    size_t named;    /* of one kind */
    int64_t now_ms;
} search;

/* Whether another finding of this kind is welcome. The first that is not is noted as such. */
static bool welcome(search *s, const char *kind, const char *listing)
{
    size_t count = findings_count(&s->found, kind);
    if (count == s->named)
        findings_add(&s->found, kind, NULL, "and more\nSee: qstat %s", listing);
    return count < s->named;
}

static void check_lock(view *v, findings *found)
{
    int32_t pid = v->info.lock_holder;
    int64_t began = monotonic_ms();
    while (pid) {
        process holder = process_look(pid);
        qshm_info now = {.size = sizeof now};
        if (qshm_get_info(v->store, &now, NULL) != QSHM_OK || now.lock_holder != pid ||
            now.holds != v->info.holds)
            return;
        int64_t waited = monotonic_ms() - began;
        if (holder.stopped && waited >= STOPPED_PATIENCE_MS)
            return findings_add(found, "lock", NULL,
                                "process %d (%s) is stopped while it holds the store's lock, so "
                                "nothing can fire\nLet it go on (kill -CONT %d) or end it "
                                "(kill -KILL %d); either is safe.",
                                pid, holder.name, pid, pid);
        if (waited >= LOCK_PATIENCE_MS)
            return findings_add(found, "lock", NULL,
                                "process %d (%s) has held the store's lock for over %d ms, so "
                                "nothing can fire\n%s",
                                pid, holder.name, LOCK_PATIENCE_MS,
                                holder.gone ? "It has died; the next change repairs the store."
                                            : "If it is hung, it is safe to kill it.");
        usleep(500);
    }
}

void problems_of_store(view *v, findings *found)
{
    if (!v->info.segment)
        findings_add(found, "segment", NULL,
                     "the store has no live segment, so nothing fires; this is what its files hold"
                     "\nStart qpool, which rebuilds the segment.");
    if (v->info.unlinked)
        findings_add(found, "segment", NULL,
                     "the segment was unlinked while in use, as systemd does at logout\nRun the "
                     "pool as a system user, or set RemoveIPC=no in logind.conf.");
    if (v->info.disk_errno)
        findings_add(found, "disk", NULL,
                     "the disk is failing (%s), so nothing new starts\nMake room for %s, or mend "
                     "the disk; the store then heals by itself.",
                     strerror(v->info.disk_errno), v->info.dir);
    check_lock(v, found);
}

static void check_arenas(search *s)
{
    for (int i = 0; i < ARENA_COUNT; i++) {
        arena a = store_arena(&s->view->info, i);
        if (!a.usage.used || a.usage.used * 100 < a.usage.limit * NEARLY_FULL_PERCENT)
            continue;
        char hint[96] = "";
        if (a.option)
            snprintf(hint, sizeof hint, "Stop the workers, then: qctl resize --%s %" PRIu64,
                     a.option, 2 * a.usage.limit);
        findings_add(&s->found, "arena", a.name,
                     "the arena for %s is %s: %" PRIu64 " of %" PRIu64 " in use\n%s", a.name,
                     a.usage.used < a.usage.limit ? "nearly full" : "full", a.usage.used,
                     a.usage.limit, hint);
    }
}

static bool serves(const qshm_worker_info *worker, const char *queue)
{
    for (const char *const *name = worker->queues; name && *name; name++)
        if (strcmp(*name, queue) == 0)
            return true;
    return false;
}

crew queue_crew(view *v, const char *queue)
{
    crew found = {0};
    FOR_EACH (at, v, QSHM_WORKERS, FILTER())
        if (at.item.worker->alive && serves(at.item.worker, queue)) {
            found.alive++;
            found.idle += !at.item.worker->runs;
        }
    return found;
}

/* Returns whether any is dead. */
static bool check_workers(search *s)
{
    bool deaths = false;
    FOR_EACH (at, s->view, QSHM_WORKERS, FILTER()) {
        const qshm_worker_info *worker = at.item.worker;
        deaths |= !worker->alive;
        if (!worker->alive && welcome(s, "worker", "workers"))
            findings_add(&s->found, "worker", NULL, "worker %d is dead and awaits recovery%s\n%s",
                         worker->pid, worker->runs ? ", as does its run" : "",
                         worker->runs
                             ? "Any live worker recovers it once the run's processes are gone."
                             : "");
    }
    return deaths;
}

static void check_queues(search *s, bool deaths)
{
    uint64_t seen = 0;
    FOR_EACH (at, s->view, QSHM_QUEUES, FILTER()) {
        const qshm_queue_info *queue = at.item.queue;
        if (++seen > s->budget)
            break;
        /* A queue counts its dead workers until they are recovered. */
        if ((!queue->next_due_ms && !queue->running) ||
            (queue->workers && (!deaths || queue_crew(s->view, queue->name).alive)))
            continue;
        if (!welcome(s, "unserved", "queues"))
            break;
        /* Any queue but that of commands is most likely named after a handler. */
        findings_add(
            &s->found, "unserved", queue->name,
            "no worker serves queue \"%s\", which has %s\n%s: qpool --queue %s", queue->name,
            text_count(queue->jobs, "job").text,
            strcmp(queue->name, "commands") != 0
                ? "Start the program that has its handler, or remove its jobs. For commands"
                : "Start one",
            quoted(queue->name).text);
    }
}

static bool is_overdue(const search *s, const qshm_trigger_info *trigger)
{
    int64_t threshold_ms = trigger->trigger->misfire_threshold_ms;
    int64_t grace_ms = s->view->request->grace_ms;
    if (!grace_ms)
        grace_ms = threshold_ms > GRACE_MS ? threshold_ms : GRACE_MS;
    return trigger->due_ms && trigger->due_ms < s->now_ms - grace_ms;
}

static void check_overdue(search *s)
{
    FOR_EACH (at, s->view, QSHM_TRIGGERS, FILTER(.soonest = SOONEST_CHECKED, .extra_fires = true)) {
        const qshm_trigger_info *trigger = at.item.trigger;
        if (trigger->due_ms > s->now_ms)
            break;
        if (!is_overdue(s, trigger))
            continue;
        if (!welcome(s, "overdue", "triggers"))
            break;
        const char *job = trigger->trigger->job;
        findings_add(&s->found, "overdue", job, "job \"%s\" was due at %s%s", text_key(job),
                     phrase_when(trigger->due_ms, s->now_ms).text,
                     trigger->state == QSHM_ACQUIRED
                         ? "; a worker acquired it, but has not fired it"
                     : trigger->state == QSHM_BLOCKED ? "; its last run is still going"
                                                      : "");
    }
}

static void check_stuck(search *s)
{
    FOR_EACH (at, s->view, QSHM_RUNS, FILTER(.running = true)) {
        const qshm_event *run = at.item.run;
        int64_t age_ms = s->now_ms - run->started_ms;
        qshm_job_info *job = view_job(s->view, run->job);
        int64_t timeout_ms = job ? job->job->timeout_ms : 0;
        qshm_free(job);
        bool stopped = process_look(run->pid).stopped;
        bool too_long = age_ms > (timeout_ms ? timeout_ms + TIMEOUT_GRACE_MS : LONGEST_RUN_MS);
        if ((stopped || too_long) && welcome(s, "stuck", "runs --outcome running"))
            findings_add(&s->found, "stuck", run->job,
                         "run %" PRIu64 " of job \"%s\" has gone on for %s in worker %d%s",
                         run->run_id, text_key(run->job), text_rough_duration(age_ms).text,
                         run->pid,
                         stopped      ? ", which is stopped"
                         : timeout_ms ? ", well past its timeout"
                                      : "");
    }
}

static void check_failing(search *s)
{
    uint64_t total = s->view->info.failing_jobs, named = 0, seen = 0;
    FOR_EACH (at, s->view, QSHM_JOBS, FILTER()) {
        const qshm_job_info *job = at.item.job;
        if (named == total || named == s->named || ++seen > s->budget)
            break;
        if (!job->failures)
            continue;
        named++;
        findings_add(&s->found, "failing", job->job->key, "job \"%s\" has failed %s%s, and %s %s",
                     text_key(job->job->key),
                     job->failures > 1 ? text_count(job->failures, "time").text : "once",
                     job->failures > 1 ? " in a row" : "",
                     job->last_success_ms ? "last succeeded" : "has never",
                     job->last_success_ms ? phrase_relative(job->last_success_ms, s->now_ms).text
                                          : "succeeded");
    }
    if (named < total)
        findings_add(&s->found, "failing", NULL,
                     "the last run of %s failed\nSee: qstat jobs --failing",
                     text_count(total - named, named ? "more job" : "job").text);
}

void problems_of_trigger(view *v, const qshm_trigger_info *trigger, findings *found)
{
    const char *key = trigger->trigger->key, *job = trigger->trigger->job;
    char reason[512];
    describe_error_state(v, trigger, reason, sizeof reason);
    findings_add(found, "error", job,
                 "trigger \"%s\" is in the error state: %s\nMend the cause, then: qctl reset %s",
                 text_key(key), reason, quoted(job).text);
}

static void check_errors(search *s)
{
    uint64_t total = s->view->info.error_triggers, named = 0, seen = 0;
    FOR_EACH (at, s->view, QSHM_TRIGGERS, FILTER()) {
        const qshm_trigger_info *trigger = at.item.trigger;
        if (named == total || named == s->named || ++seen > s->budget)
            break;
        if (trigger->state != QSHM_ERROR)
            continue;
        named++;
        problems_of_trigger(s->view, trigger, &s->found);
    }
    if (named < total)
        findings_add(&s->found, "error", NULL,
                     "%s in the error state\nSee: qstat triggers --state error",
                     text_count(total - named, named ? "more trigger" : "trigger").text);
}

findings problems_find(view *v, look depth)
{
    search s = {.view = v,
                .budget = depth == LOOK_QUICK ? QUICK_ITEMS : UINT64_MAX,
                .named = depth == LOOK_QUICK ? 3 : 20,
                .now_ms = v->info.now_ms};
    problems_of_store(v, &s.found);
    check_arenas(&s);
    check_queues(&s, check_workers(&s));
    check_stuck(&s);
    check_errors(&s);
    check_failing(&s);
    check_overdue(&s);
    return s.found;
}
