/* describe.c - names each field once, for tables, JSON and dumps alike. Scripts rely on the names,
 * so fields may be added but not renamed. A value that does not apply is null. */
#include "describe.h"

#include "cli/message.h"
#include "phrase.h"
#include "process.h"

#include <inttypes.h>
#include <string.h>

#define TRIGGERS_CONSULTED 64 /* for the state of a job that has nothing waiting */
#define RUNS_CONSULTED 10     /* for what put a trigger into the error state */
#define ERRORS_EXPLAINED 100  /* in one listing, as each costs a search of the history */

static void put_word(record *r, const char *name, qshm_vocabulary vocabulary, unsigned value)
{
    put_text(r, name, qshm_word(vocabulary, (int)value));
}

/* For a job with nothing waiting: the most telling state among its triggers. */
static const char *resting_state(view *v, const qshm_job_info *job, int64_t *next_fire_ms)
{
    static const int weight[] = {
        [QSHM_COMPLETE] = 1, [QSHM_PAUSED] = 2, [QSHM_PAUSED_BLOCKED] = 2, [QSHM_WAITING] = 3,
        [QSHM_BLOCKED] = 3,  [QSHM_ERROR] = 4,  [QSHM_ACQUIRED] = 5};
    qshm_state state = 0;
    int seen = 0;
    FOR_EACH (at, v, QSHM_TRIGGERS, FILTER(.job = job->job->key)) {
        const qshm_trigger_info *trigger = at.item.trigger;
        if (trigger->state <= QSHM_ERROR && weight[trigger->state] > weight[state])
            state = trigger->state;
        if (state == QSHM_ACQUIRED)
            *next_fire_ms = trigger->next_fire_ms;
        if (state == QSHM_ACQUIRED || ++seen == TRIGGERS_CONSULTED)
            break;
    }
    return state ? qshm_word(QSHM_WORDS_STATE, (int)state) : "unscheduled";
}

static int64_t soonest_first(int64_t ms)
{
    return ms ? ms : INT64_MAX;
}

static void describe_job(view *v, const qshm_job_info *info, record *r)
{
    const qshm_job *job = info->job;
    int64_t next_ms = info->next_fire_ms;
    const char *state = next_ms ? "waiting" : resting_state(v, info, &next_ms);
    put_text(r, "key", r->name = job->key);
    put_text(r, "state", info->running ? "running" : state);
    put_optional(r, "next_fire_ms", next_ms);
    put_optional(r, "last_success_ms", info->last_success_ms);
    put_optional(r, "last_failure_ms", info->last_failure_ms);
    put_number(r, "failures", info->failures);
    put_number(r, "running", info->running);
    put_number(r, "trigger_count", info->triggers);
    put_flag(r, "group_paused", info->group_paused);
    put_text(r, "description", job->description);
    put_text(r, "queue", job->queue);
    put_text(r, "handler", job->handler);
    put_words(r, "command", job->argv);
    put_env(r, "env", job->env, v->request->show_env);
    put_text(r, "directory", job->directory);
    put_text(r, "path", job->path);
    put_text(r, "user", job->user);
    put_text(r, "input", job->input);
    put_text(r, "mail_to", job->mail_to);
    put_data(r, "data", &job->data);
    put_optional(r, "timeout_ms", job->timeout_ms);
    put_number(r, "retries", job->retries);
    put_optional(r, "retry_delay_ms", job->retries ? job->retry_delay_ms : 0);
    put_optional(r, "retry_max_delay_ms", job->retries ? job->retry_max_delay_ms : 0);
    put_flag(r, "durable", job->durable);
    put_flag(r, "allow_overlap", job->allow_overlap);
    put_flag(r, "persist_data", job->persist_data);
    put_flag(r, "recover", job->recover);
    put_text(r, "source", info->source);
    r->rank = info->running && !next_ms ? 0 : soonest_first(next_ms);
}

void describe_error_state(view *v, const qshm_trigger_info *trigger, char *text, size_t size)
{
    /* A run that set the state says why: the trigger's own last one, or else the job's. */
    char said[256] = "";
    int seen = 0;
    FOR_EACH (at, v, QSHM_RUNS, FILTER(.job = trigger->trigger->job)) {
        const qshm_event *run = at.item.run;
        bool own = run->trigger && strcmp(run->trigger, trigger->trigger->key) == 0;
        if (run->kind == QSHM_EVENT_COMPLETED && run->message && *run->message && (own || !*said)) {
            snprintf(said, sizeof said, "; run %" PRIu64 " said: ", run->run_id);
            phrase_last_line(said, sizeof said, run->message);
        }
        if (own || ++seen == RUNS_CONSULTED)
            break;
    }
    snprintf(text, size, "%s%s", trigger->reason ? trigger->reason : "no reason was given", said);
}

static void describe_trigger(view *v, const qshm_trigger_info *info, record *r)
{
    const qshm_trigger *t = info->trigger;
    phrase_schedule(r->phrase, sizeof r->phrase, info);
    put_text(r, "key", r->name = t->key);
    put_text(r, "job", t->job);
    put_word(r, "state", QSHM_WORDS_STATE, info->state);
    put_optional(r, "next_fire_ms", info->next_fire_ms);
    put_optional(r, "due_ms", info->due_ms);
    put_optional(r, "previous_fire_ms", info->previous_fire_ms);
    put_number(r, "times_fired", info->times_fired);
    bool explained = info->reason && v->errors_explained++ < ERRORS_EXPLAINED;
    if (explained)
        describe_error_state(v, info, r->reason, sizeof r->reason);
    put_text(r, "reason", explained ? r->reason : info->reason);
    put_flag(r, "group_paused", info->group_paused);
    put_flag(r, "job_group_paused", info->job_group_paused);
    put_text(r, "queue", info->queue);
    put_text(r, "schedule", r->phrase);
    put_text(r, "description", t->description);
    put_word(r, "kind", QSHM_WORDS_KIND, t->kind);
    put_text(r, "cron", t->cron);
    put_text(r, "zone", t->zone);
    put_text(r, "calendar", t->calendar);
    put_optional(r, "start_ms", info->start_ms);
    put_optional(r, "end_ms", t->end_ms);
    put_optional(r, "interval_ms", t->interval_ms);
    put_optional(r, "count", t->count);
    put_optional(r, "every", t->every);
    put_word(r, "unit", QSHM_WORDS_UNIT, t->unit);
    put_optional(r, "weekdays", t->weekdays);
    put_if(r, "from_ms", t->kind == QSHM_DAILY_INTERVAL, t->from_ms);
    put_if(r, "to_ms", t->kind == QSHM_DAILY_INTERVAL, t->to_ms);
    put_text(r, "after", t->after);
    put_text(r, "after_on", t->after ? qshm_word(QSHM_WORDS_AFTER_ON, (int)t->after_on) : NULL);
    put_number(r, "priority", t->priority);
    put_word(r, "misfire", QSHM_WORDS_MISFIRE, t->misfire);
    put_number(r, "misfire_threshold_ms", t->misfire_threshold_ms);
    put_optional(r, "jitter_ms", t->jitter_ms);
    put_data(r, "data", &t->data);
    put_text(r, "source", info->source);
    put_word(r, "cause", QSHM_WORDS_CAUSE, info->cause);
    put_optional(r, "attempt", info->attempt);
    r->rank = soonest_first(info->next_fire_ms);
}

static json_t *dates(const qshm_calendar *calendar)
{
    json_t *array = calendar->date_count ? json_array() : NULL;
    for (size_t i = 0; i < calendar->date_count; i++) {
        qshm_date date = calendar->dates[i];
        json_array_append_new(
            array, calendar->kind == QSHM_CALENDAR_ANNUAL
                       ? json_sprintf("%02d-%02d", date.month, date.day)
                       : json_sprintf("%04d-%02d-%02d", date.year, date.month, date.day));
    }
    return array;
}

static void describe_rule(const qshm_calendar *calendar, record *r)
{
    record base = {0};
    if (calendar->base)
        describe_rule(calendar->base, &base);
    put_word(r, "kind", QSHM_WORDS_CALENDAR_KIND, calendar->kind);
    put_text(r, "zone", calendar->zone);
    put_text(r, "cron", calendar->cron);
    put_json(r, "dates", dates(calendar));
    put_optional(r, "days", calendar->days);
    put_if(r, "from_ms", calendar->kind == QSHM_CALENDAR_DAILY, calendar->from_ms);
    put_if(r, "to_ms", calendar->kind == QSHM_CALENDAR_DAILY, calendar->to_ms);
    put_flag(r, "invert", calendar->invert);
    put_json(r, "base", calendar->base ? record_json(&base) : NULL);
    record_clear(&base);
}

static void describe_calendar(const qshm_calendar_info *info, record *r)
{
    phrase_exclusions(r->phrase, sizeof r->phrase, info->calendar);
    put_text(r, "name", r->name = info->calendar->name);
    put_text(r, "description", info->calendar->description);
    put_number(r, "triggers", info->triggers);
    put_text(r, "excludes", r->phrase);
    describe_rule(info->calendar, r);
    put_text(r, "source", info->source);
}

static void describe_queue(const qshm_queue_info *queue, record *r)
{
    put_text(r, "name", r->name = queue->name);
    put_number(r, "jobs", queue->jobs);
    put_number(r, "workers", queue->workers);
    put_number(r, "running", queue->running);
    put_optional(r, "limit", queue->limit);
    put_optional(r, "next_due_ms", queue->next_due_ms);
    r->rank = soonest_first(queue->next_due_ms);
}

static void describe_group(const qshm_group_info *group, record *r)
{
    put_text(r, "name", r->name = group->name);
    put_number(r, "jobs", group->jobs);
    put_number(r, "triggers", group->triggers);
    put_flag(r, "jobs_paused", group->jobs_paused);
    put_flag(r, "triggers_paused", group->triggers_paused);
}

const char *worker_state(const qshm_worker_info *worker)
{
    if (!worker->alive)
        return "dead";
    return process_look(worker->pid).stopped ? "stopped" : worker->runs ? "busy" : "idle";
}

static void describe_worker(const qshm_worker_info *worker, record *r)
{
    put_number(r, "id", r->rank = worker->id);
    put_number(r, "pid", worker->pid);
    put_number(r, "tid", worker->tid);
    put_text(r, "state", worker_state(worker));
    put_flag(r, "alive", worker->alive);
    put_number(r, "runs", worker->runs);
    put_number(r, "fires", (int64_t)worker->fires);
    put_optional(r, "started_ms", worker->started_ms);
    put_words(r, "queues", worker->queues);
}

static void describe_run(const qshm_event *run, record *r)
{
    bool ended = run->kind == QSHM_EVENT_COMPLETED || run->kind == QSHM_EVENT_RECOVERED;
    bool started = ended || run->kind == QSHM_EVENT_FIRED;
    bool has_outcome = started || run->kind == QSHM_EVENT_MISFIRED;
    if (has_outcome)
        phrase_run(r->phrase, sizeof r->phrase, run);
    else
        phrase_add(r->phrase, sizeof r->phrase, "%s", run->message ? run->message : "");
    put_optional(r, "run_id", (int64_t)run->run_id);
    put_text(r, "job", run->job);
    put_text(r, "trigger", run->trigger);
    put_text(r, "outcome", has_outcome ? qshm_word(QSHM_WORDS_OUTCOME, (int)run->outcome) : NULL);
    put_optional(r, "scheduled_ms", run->scheduled_ms);
    put_optional(r, "started_ms", run->started_ms);
    put_optional(r, "ended_ms", ended ? run->time_ms : 0);
    /* A clock that was set back meanwhile must not give a negative duration. */
    int64_t took_ms = run->time_ms > run->started_ms ? run->time_ms - run->started_ms : 0;
    put_if(r, "duration_ms", ended, took_ms);
    put_optional(r, "pid", run->pid);
    put_text(r, "cause", started ? qshm_word(QSHM_WORDS_CAUSE, (int)run->cause) : NULL);
    put_optional(r, "attempt", run->attempt);
    put_if(r, "exit_code", run->kind == QSHM_EVENT_COMPLETED, run->exit_code);
    put_flag(r, "will_retry", run->will_retry);
    put_optional(r, "ticket", (int64_t)run->ticket);
    put_number(r, "skipped", run->skipped);
    put_optional(r, "skipped_until_ms", run->skipped_until_ms);
    put_flag(r, "skipped_more", run->skipped_more);
    put_text(r, "message", run->message);
}

static void describe_event(const qshm_event *event, record *r)
{
    put_number(r, "sequence", (int64_t)event->sequence);
    put_number(r, "missed", (int64_t)event->missed);
    put_number(r, "time_ms", event->time_ms);
    put_word(r, "kind", QSHM_WORDS_EVENT, event->kind);
    put_word(r, "subject", QSHM_WORDS_SUBJECT, event->subject);
    put_number(r, "uid", event->uid);
    describe_run(event, r);
}

void describe(view *v, qshm_subject subject, qshm_item item, record *r)
{
    record_clear(r);
    r->phrase[0] = '\0';
    switch (subject) {
    case QSHM_JOBS:
        return describe_job(v, item.job, r);
    case QSHM_TRIGGERS:
        return describe_trigger(v, item.trigger, r);
    case QSHM_CALENDARS:
        return describe_calendar(item.calendar, r);
    case QSHM_QUEUES:
        return describe_queue(item.queue, r);
    case QSHM_GROUPS:
        return describe_group(item.group, r);
    case QSHM_WORKERS:
        return describe_worker(item.worker, r);
    case QSHM_RUNS:
        return describe_run(item.run, r);
    case QSHM_EVENTS:
        return describe_event(item.event, r);
    }
}

arena store_arena(const qshm_info *info, int index)
{
    const arena all[ARENA_COUNT] = {{"jobs", info->jobs, "jobs"},
                                    {"triggers", info->triggers, "triggers"},
                                    {"calendars", info->calendars, "calendars"},
                                    {"groups", info->groups, "groups"},
                                    {"queues", info->queues, "queues"},
                                    {"workers", info->workers, "workers"},
                                    {"runs", info->runs, NULL},
                                    {"data_bytes", info->data_bytes, "data-bytes"}};
    return all[index];
}

void describe_store(const view *v, record *r)
{
    const qshm_info *info = &v->info;
    json_t *usage = json_object(), *outcomes = json_object();
    for (int i = 0; i < ARENA_COUNT; i++) {
        arena a = store_arena(info, i);
        json_object_set_new(usage, a.name,
                            json_pack("{sIsI}", "used", (json_int_t)a.usage.used, "limit",
                                      (json_int_t)a.usage.limit));
    }
    for (int i = 0; i < QSHM_OUTCOME_RUNNING; i++)
        json_object_set_new(outcomes, qshm_word(QSHM_WORDS_OUTCOME, i),
                            json_integer((json_int_t)info->outcomes[i]));
    record_clear(r);
    put_text(r, "version", qshm_version());
    put_text(r, "store", info->dir);
    put_text(r, "segment", info->segment);
    put_number(r, "segment_bytes", (int64_t)info->segment_bytes);
    put_word(r, "durability", QSHM_WORDS_DURABILITY, info->durability);
    put_number(r, "now_ms", info->now_ms);
    put_optional(r, "built_ms", info->built_ms);
    put_json(r, "usage", usage);
    put_flag(r, "all_paused", info->all_paused);
    put_number(r, "paused_triggers", (int64_t)info->paused_triggers);
    put_number(r, "error_triggers", (int64_t)info->error_triggers);
    put_number(r, "complete_triggers", (int64_t)info->complete_triggers);
    put_number(r, "failing_jobs", (int64_t)info->failing_jobs);
    put_number(r, "fires", (int64_t)info->fires);
    put_json(r, "outcomes", outcomes);
    put_number(r, "repairs", (int64_t)info->repairs);
    put_number(r, "last_event", (int64_t)info->last_event);
    put_optional(r, "lock_holder", info->lock_holder);
    put_text(r, "disk_error", info->disk_errno ? strerror(info->disk_errno) : NULL);
    put_flag(r, "unlinked", info->unlinked);
}
