/* explain.c - gives every reason that holds, not just the first: all must be lifted for a run. */
#include "explain.h"

#include "cli/message.h"
#include "fires.h"
#include "phrase.h"
#include "problems.h"
#include "process.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <string.h>

#define TOLD_MAX 3      /* reasons of one kind */
#define CALENDARS_MAX 3 /* triggers that are compared with their calendar */
#define LATE_MS 1000

typedef struct inquiry {
    view *view;
    const qshm_job_info *job;
    const char *key;
    int64_t now_ms;
    findings found;
    int calendars, pauses;
    int64_t due_ms; /* the earliest among triggers that are free to fire, or 0 */
    bool blocked, has_future;
} inquiry;

static bool untold(const inquiry *q, const char *kind)
{
    return findings_count(&q->found, kind) < TOLD_MAX;
}

static bool same(const char *a, const char *b)
{
    return a && b && strcmp(a, b) == 0;
}

/* Whether the event is about the trigger or its job; or, if `group` is given, about that. Both it
 * and the event's message are "all", "job group NAME" or "trigger group NAME", but the message may
 * have a pattern for NAME. */
static bool concerns(const qshm_event *event, const qshm_trigger *trigger, const char *group)
{
    if (!group)
        return event->trigger ? same(event->trigger, trigger->key) : same(event->job, trigger->job);
    return event->subject == QSHM_GROUPS && event->message &&
           (same(event->message, group) || fnmatch(event->message, group, FNM_NOESCAPE) == 0);
}

/* " by alice (uid 1000, pid 4711) at ...", or "" if that event is no longer kept. */
static long_text who_paused(const inquiry *q, const qshm_trigger *trigger, const char *group)
{
    qshm_event pause = {0};
    FOR_EACH (at, q->view, QSHM_EVENTS, FILTER(.job = group ? NULL : q->key))
        if (at.item.event->kind == QSHM_EVENT_PAUSED && concerns(at.item.event, trigger, group))
            pause = *at.item.event;
    long_text said = {""};
    if (pause.time_ms)
        phrase_add(said.text, sizeof said.text, " by %s at %s",
                   phrase_actor(pause.uid, pause.pid).text,
                   phrase_when(pause.time_ms, q->now_ms).text);
    return said;
}

static void explain_group(inquiry *q, const qshm_trigger *trigger, bool of_jobs)
{
    const char *member = of_jobs ? trigger->job : trigger->key;
    char *name = cli_must(strndup(member, strcspn(member, "/")));
    char *group = cli_format("%s group %s", of_jobs ? "job" : "trigger", name);
    findings_add(&q->found, "paused", trigger->key,
                 "%s group \"%s\" was paused%s\nTo go on: qctl resume --%sgroup %s",
                 of_jobs ? "its" : "trigger", name, who_paused(q, trigger, group).text,
                 of_jobs ? "" : "trigger-", quoted(name).text);
    free(group);
    free(name);
}

static void explain_pause(inquiry *q, const qshm_trigger_info *info)
{
    const qshm_trigger *trigger = info->trigger;
    if (info->job_group_paused)
        explain_group(q, trigger, true);
    if (q->view->info.all_paused)
        findings_add(&q->found, "paused", trigger->key,
                     "everything was paused%s\nTo go on: qctl resume --all",
                     who_paused(q, trigger, "all").text);
    else if (info->group_paused)
        explain_group(q, trigger, false);
    else if (!info->job_group_paused)
        findings_add(&q->found, "paused", trigger->key,
                     "trigger \"%s\" was paused%s\nTo go on: qctl resume %s",
                     text_key(trigger->key), who_paused(q, trigger, NULL).text,
                     quoted(q->key).text);
}

static bool excluded(const qshm_trigger_info *trigger, const qshm_calendar *calendar, int64_t ms)
{
    if (!ms)
        return false;
    fires allowed = fires_from(trigger, calendar, ms);
    return !allowed.count || allowed.times[0] != ms;
}

/* Compares the times on either side of now with and without the calendar. */
static void explain_calendar(inquiry *q, const qshm_trigger_info *trigger)
{
    const char *name = trigger->trigger->calendar;
    qshm_calendar_info *calendar = view_calendar(q->view, name);
    if (!calendar)
        return;
    int64_t since_ms =
        trigger->previous_fire_ms ? trigger->previous_fire_ms + 1 : trigger->start_ms;
    int64_t last_ms = fires_last(trigger, since_ms, q->now_ms);
    int64_t coming_ms = fires_from(trigger, NULL, q->now_ms + 1).times[0];
    if (excluded(trigger, calendar->calendar, last_ms))
        findings_add(&q->found, "calendar", name, "calendar \"%s\" excluded its last time, %s",
                     name, phrase_when(last_ms, q->now_ms).text);
    if (excluded(trigger, calendar->calendar, coming_ms))
        findings_add(&q->found, "calendar", name, "calendar \"%s\" excludes its coming time, %s",
                     name, phrase_when(coming_ms, q->now_ms).text);
    qshm_free(calendar);
}

static void explain_trigger(inquiry *q, const qshm_trigger_info *info)
{
    const qshm_trigger *trigger = info->trigger;
    const char *name = text_key(trigger->key);
    qshm_state state = info->state;
    bool paused = state == QSHM_PAUSED || state == QSHM_PAUSED_BLOCKED;
    q->has_future |= state != QSHM_COMPLETE;
    q->blocked |= state == QSHM_BLOCKED || state == QSHM_PAUSED_BLOCKED;
    if (state == QSHM_WAITING && info->due_ms && (!q->due_ms || info->due_ms < q->due_ms))
        q->due_ms = info->due_ms;
    if (info->cause != QSHM_CAUSE_SCHEDULE) {
        if (untold(q, "pending"))
            findings_add(&q->found, "pending", q->key, "attempt %u (%s) is due at %s%s",
                         info->attempt, qshm_word(QSHM_WORDS_CAUSE, (int)info->cause),
                         phrase_when(info->due_ms, q->now_ms).text, paused ? ", but paused" : "");
        return;
    }
    if (paused && q->pauses++ < TOLD_MAX)
        explain_pause(q, info);
    if (state == QSHM_ERROR && untold(q, "error"))
        problems_of_trigger(q->view, info, &q->found);
    if (state == QSHM_ACQUIRED && info->due_ms < q->now_ms - LATE_MS && untold(q, "overdue"))
        findings_add(
            &q->found, "overdue", trigger->key,
            "a worker acquired trigger \"%s\" for %s, but has not fired it\nIf that worker "
            "is dead, any live one releases the trigger. See: qstat workers",
            name, phrase_when(info->due_ms, q->now_ms).text);
    if (trigger->kind == QSHM_AFTER && state == QSHM_WAITING && untold(q, "after"))
        findings_add(&q->found, "after", trigger->after, "it waits for the %s of job \"%s\"",
                     qshm_word(QSHM_WORDS_AFTER_ON, (int)trigger->after_on),
                     text_key(trigger->after));
    if (trigger->calendar && state != QSHM_COMPLETE && q->calendars++ < CALENDARS_MAX)
        explain_calendar(q, info);
}

static void explain_runs(inquiry *q)
{
    const char *kind = q->blocked ? "blocked" : "running";
    FOR_EACH (at, q->view, QSHM_RUNS, FILTER(.job = q->key, .running = true)) {
        const qshm_event *run = at.item.run;
        if (!untold(q, kind))
            break;
        process worker = process_look(run->pid);
        findings_add(&q->found, kind, q->key,
                     "%srun %" PRIu64 " has been going since %s in worker %d%s",
                     q->blocked ? "it does not overlap itself, and " : "", run->run_id,
                     phrase_when(run->started_ms, q->now_ms).text, run->pid,
                     worker.gone      ? ", which is dead and awaits recovery"
                     : worker.stopped ? ", which is stopped"
                                      : "");
    }
}

static void explain_queue(inquiry *q)
{
    const char *name = q->job->job->queue;
    crew workers = queue_crew(q->view, name);
    bool due = q->due_ms && q->due_ms <= q->now_ms;
    size_t before = q->found.count;
    if (!workers.alive && q->job->job->handler)
        findings_add(&q->found, "unserved", name,
                     "no worker serves its queue \"%s\"\nStart the program that has the handler "
                     "\"%s\", or remove the job.",
                     name, q->job->job->handler);
    else if (!workers.alive)
        findings_add(&q->found, "unserved", name,
                     "no worker serves its queue \"%s\"\nStart one: qpool --queue %s", name,
                     quoted(name).text);
    FOR_EACH (at, q->view, QSHM_QUEUES, FILTER()) {
        const qshm_queue_info *queue = at.item.queue;
        if (!due)
            break;
        if (strcmp(queue->name, name) != 0)
            continue;
        if (queue->limit && queue->running >= queue->limit)
            findings_add(&q->found, "limit", name, "its queue \"%s\" is at its limit of %s at once",
                         name, text_count(queue->limit, "run").text);
        break;
    }
    if (due && before == q->found.count && !workers.idle)
        findings_add(&q->found, "busy", name, "every worker of its queue \"%s\" is busy (%u)", name,
                     workers.alive);
    if (due && q->due_ms < q->now_ms - LATE_MS)
        findings_add(&q->found, "overdue", q->key, "it has been due since %s",
                     phrase_when(q->due_ms, q->now_ms).text);
}

findings explain_job(view *v, const qshm_job_info *job)
{
    inquiry q = {.view = v, .job = job, .key = job->job->key, .now_ms = v->info.now_ms};
    problems_of_store(v, &q.found);
    int seen = 0;
    FOR_EACH (at, v, QSHM_TRIGGERS, FILTER(.job = q.key, .extra_fires = true)) {
        explain_trigger(&q, at.item.trigger);
        if (++seen == EXPLAIN_TRIGGERS_MAX)
            break;
    }
    explain_runs(&q);
    if (q.has_future || job->next_fire_ms)
        explain_queue(&q);
    else if (seen)
        findings_add(&q.found, "complete", q.key, "its schedule has ended");
    else
        findings_add(&q.found, "unscheduled", q.key,
                     "it has no trigger\nTo run it once: qctl run %s", quoted(q.key).text);
    return q.found;
}
