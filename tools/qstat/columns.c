/* columns.c - the styles of cells, then the tables. Free text comes last, where it may be cut. */
#include "columns.h"

#include "phrase.h"

#include <inttypes.h>
#include <string.h>

#define SAY(c, ...) phrase_add((c)->text, sizeof(c)->text, __VA_ARGS__)
#define COMMAND_BYTES_SHOWN 200

static int64_t number(const cell *c, const char *name)
{
    return record_field(c->record, name)->number;
}

static const char *text(const cell *c, const char *name)
{
    return record_field(c->record, name)->text;
}

static void set(cell *c, const char *words)
{
    if (words && !memccpy(c->text, words, '\0', sizeof c->text))
        c->text[sizeof c->text - 1] = '\0';
}

static void as_is(cell *c)
{
    const field *f = c->field;
    if (f->kind == FIELD_NUMBER)
        SAY(c, "%" PRId64, f->number);
    else if (f->kind == FIELD_FLAG)
        set(c, f->number ? "yes" : "no");
    else
        set(c, f->text);
    for (size_t i = 0; f->words && f->words[i]; i++)
        SAY(c, "%s%s", i ? ", " : "", f->words[i]);
}

static void as_key(cell *c)
{
    if (c->field->text)
        set(c, text_key(c->field->text));
}

static void as_state(cell *c)
{
    set(c, c->field->text);
    c->tone = tone_of(c->field->text);
}

static void as_phrase(cell *c)
{
    set(c, c->record->phrase);
}

static void as_time(cell *c)
{
    if (c->field->number)
        set(c, phrase_time(c->field->number).text);
}

static void as_brief_time(cell *c)
{
    if (c->field->number)
        set(c, phrase_brief_time(c->field->number, c->view->info.now_ms).text);
}

/* A start on the day that it was scheduled for needs no date. */
static void as_start(cell *c)
{
    if (c->field->number)
        set(c, phrase_brief_time(c->field->number, number(c, "scheduled_ms")).text);
}

static void as_age(cell *c)
{
    int64_t age_ms = c->view->info.now_ms - c->field->number;
    if (c->field->number)
        set(c, text_rough_duration(age_ms > 0 ? age_ms : 0).text);
}

static void as_time_left(cell *c)
{
    if (!c->field->number)
        return;
    /* Jitter and a retry's delay are part of the wait. */
    int64_t due_ms = number(c, "due_ms") ? number(c, "due_ms") : c->field->number;
    int64_t left_ms = due_ms - c->view->info.now_ms;
    const char *state = text(c, "state");
    if (left_ms >= 0) {
        set(c, text_rough_duration(left_ms).text);
    } else if (left_ms > -1000) {
        set(c, "now");
    } else if (!state || (strncmp(state, "paused", 6) != 0 && strcmp(state, "error") != 0)) {
        SAY(c, "%s overdue", text_rough_duration(-left_ms).text);
        c->tone = TONE_BAD;
    }
}

static void as_took(cell *c)
{
    if (c->field->kind == FIELD_NUMBER) {
        set(c, text_rough_duration(c->field->number).text);
    } else {
        c->field = record_field(c->record, "started_ms");
        as_age(c);
    }
}

static void as_worker(cell *c)
{
    if (number(c, "started_ms"))
        as_is(c);
}

static void as_last_result(cell *c)
{
    int64_t failures = c->field->number;
    int64_t ended_ms = number(c, failures ? "last_failure_ms" : "last_success_ms");
    if (!ended_ms)
        return;
    set(c, failures ? "failed" : "ok");
    if (failures > 1)
        SAY(c, " %" PRId64 "x", failures);
    SAY(c, ", %s", phrase_relative(ended_ms, c->view->info.now_ms).text);
    c->tone = failures ? TONE_BAD : TONE_GOOD;
}

static void as_work(cell *c)
{
    if (c->field->words)
        phrase_command(c->text, COMMAND_BYTES_SHOWN, c->field->words);
    else
        SAY(c, "handler %s", text(c, "handler"));
}

static void as_job_schedule(cell *c)
{
    int64_t triggers = number(c, "trigger_count");
    if (triggers > 1)
        SAY(c, "%" PRId64 " triggers", triggers);
    else
        FOR_EACH (at, c->view, QSHM_TRIGGERS, FILTER(.job = c->field->text))
            phrase_schedule(c->text, sizeof c->text, at.item.trigger);
}

static void as_trigger_schedule(cell *c)
{
    const char *reason = text(c, "reason");
    if (reason) {
        SAY(c, "%s; ", reason);
        c->tone = TONE_BAD;
    }
    SAY(c, "%s", c->field->text);
}

static const column job_columns[] = {
    {"JOB", "key", as_key, false},
    {"STATE", "state", as_state, false},
    {"NEXT", "next_fire_ms", as_time, false},
    {"LEFT", "next_fire_ms", as_time_left, false},
    {"LAST", "failures", as_last_result, false},
    {"QUEUE", "queue", as_is, false},
    {"COMMAND", "command", as_work, false},
    {0},
};

const column brief_job_columns[] = {
    {"JOB", "key", as_key, false},
    {"STATE", "state", as_state, false},
    {"NEXT", "next_fire_ms", as_brief_time, false},
    {"LEFT", "next_fire_ms", as_time_left, false},
    {"LAST", "failures", as_last_result, false},
    {"SCHEDULE", "key", as_job_schedule, false},
    {0},
};

static const column trigger_columns[] = {
    {"NEXT", "next_fire_ms", as_time, false},
    {"LEFT", "next_fire_ms", as_time_left, false},
    {"LAST", "previous_fire_ms", as_time, false},
    {"TRIGGER", "key", as_key, false},
    {"JOB", "job", as_key, false},
    {"STATE", "state", as_state, false},
    {"SCHEDULE", "schedule", as_trigger_schedule, false},
    {0},
};

const column own_trigger_columns[] = {
    {"TRIGGER", "key", as_key, false},
    {"STATE", "state", as_state, false},
    {"NEXT", "next_fire_ms", as_brief_time, false},
    {"LEFT", "next_fire_ms", as_time_left, false},
    {"FIRED", "times_fired", as_is, true},
    {"MISFIRE", "misfire", as_is, false},
    {"SCHEDULE", "schedule", as_is, false},
    {0},
};

static const column run_columns[] = {
    {"RUN", "run_id", as_is, true},
    {"JOB", "job", as_key, false},
    {"SCHEDULED", "scheduled_ms", as_time, false},
    {"AGO", "scheduled_ms", as_age, true},
    {"STARTED", "started_ms", as_start, false},
    {"TOOK", "duration_ms", as_took, true},
    {"WORKER", "pid", as_worker, true},
    {"OUTCOME", "outcome", as_state, false},
    {"NOTE", "message", as_phrase, false},
    {0},
};

const column own_run_columns[] = {
    {"RUN", "run_id", as_is, true},
    {"SCHEDULED", "scheduled_ms", as_time, false},
    {"STARTED", "started_ms", as_start, false},
    {"TOOK", "duration_ms", as_took, true},
    {"WORKER", "pid", as_worker, true},
    {"OUTCOME", "outcome", as_state, false},
    {"NOTE", "message", as_phrase, false},
    {0},
};

const column brief_run_columns[] = {
    {"RUN", "run_id", as_is, true},
    {"JOB", "job", as_key, false},
    {"SCHEDULED", "scheduled_ms", as_brief_time, false},
    {"TOOK", "duration_ms", as_took, true},
    {"WORKER", "pid", as_worker, true},
    {"OUTCOME", "outcome", as_state, false},
    {"NOTE", "message", as_phrase, false},
    {0},
};

const column running_columns[] = {
    {"RUN", "run_id", as_is, true},
    {"WORKER", "pid", as_is, true},
    {"FOR", "started_ms", as_age, true},
    {"JOB", "job", as_key, false},
    {0},
};

static const column worker_columns[] = {
    {"ID", "id", as_is, true},
    {"PID", "pid", as_is, true},
    {"THREAD", "tid", as_is, true},
    {"STATE", "state", as_state, false},
    {"STARTED", "started_ms", as_time, false},
    {"UP", "started_ms", as_age, true},
    {"FIRES", "fires", as_is, true},
    {"QUEUES", "queues", as_is, false},
    {0},
};

const column brief_worker_columns[] = {
    {"WORKER", "pid", as_is, true},     {"STATE", "state", as_state, false},
    {"UP", "started_ms", as_age, true}, {"FIRES", "fires", as_is, true},
    {"QUEUES", "queues", as_is, false}, {0},
};

static const column queue_columns[] = {
    {"QUEUE", "name", as_is, false},
    {"JOBS", "jobs", as_is, true},
    {"WORKERS", "workers", as_is, true},
    {"RUNNING", "running", as_is, true},
    {"LIMIT", "limit", as_is, true},
    {"NEXT", "next_due_ms", as_time, false},
    {"LEFT", "next_due_ms", as_time_left, false},
    {0},
};

static const column group_columns[] = {
    {"GROUP", "name", as_is, false},
    {"JOBS", "jobs", as_is, true},
    {"TRIGGERS", "triggers", as_is, true},
    {"JOBS-PAUSED", "jobs_paused", as_is, false},
    {"TRIGGERS-PAUSED", "triggers_paused", as_is, false},
    {0},
};

static const column calendar_columns[] = {
    {"CALENDAR", "name", as_is, false},           {"KIND", "kind", as_is, false},
    {"TRIGGERS", "triggers", as_is, true},        {"EXCLUDES", "excludes", as_is, false},
    {"DESCRIPTION", "description", as_is, false}, {0},
};

const column *columns_of(qshm_subject subject)
{
    static const column *const all[] = {[QSHM_JOBS] = job_columns,
                                        [QSHM_TRIGGERS] = trigger_columns,
                                        [QSHM_CALENDARS] = calendar_columns,
                                        [QSHM_QUEUES] = queue_columns,
                                        [QSHM_GROUPS] = group_columns,
                                        [QSHM_WORKERS] = worker_columns,
                                        [QSHM_RUNS] = run_columns};
    return all[subject];
}
