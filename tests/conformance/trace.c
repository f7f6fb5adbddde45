/* Each step gives an outcome in the vectors' own form: {}, {"result": ...} or {"error": ...}. */
#include "conformance/trace.h"

#include "conformance/query.h"
#include "conformance/spec.h"

#include <string.h>

static json_t *result(json_t *value)
{
    return json_pack("{so}", "result", value);
}

static json_t *complaint(const char *text)
{
    return json_pack("{ss}", "error", text);
}

static json_t *done(struct trace *trace, qshm_status status)
{
    return status == QSHM_OK ? json_object() : stage_error(&trace->stage, status);
}

/* Quartz answers false where qshm says QSHM_ENOTFOUND. */
static json_t *found(struct trace *trace, qshm_status status)
{
    return status == QSHM_OK || status == QSHM_ENOTFOUND ? result(json_boolean(status == QSHM_OK))
                                                         : done(trace, status);
}

static unsigned flags_of(const json_t *step)
{
    return (flag_at(step, "replace") ? QSHM_REPLACE : 0) |
           (flag_at(step, "update_triggers") ? QSHM_UPDATE_TRIGGERS : 0);
}

static json_t *begin(struct trace *trace, const json_t *step)
{
    stage_open(&trace->stage, number_at(step, "now"));
    trace->misfire_threshold_ms = number_at(step, "misfire_threshold");
    trace->acquired_count = 0;
    memset(trace->running, 0, sizeof trace->running);
    return json_object();
}

static json_t *set_clock(struct trace *trace, const json_t *step)
{
    trace->stage.now_ms = number_at(step, "now");
    return json_object();
}

/* ---- Storing and removing ---- */

static json_t *store(struct trace *trace, const json_t *step)
{
    const json_t *job = json_object_get(step, "job"), *trigger = json_object_get(step, "trigger");
    struct job_spec spec;
    qshm_trigger given = spec_trigger(trigger, trace->misfire_threshold_ms);
    return done(trace, qshm_add(trace->stage.store, job ? spec_job(&spec, job) : NULL,
                                trigger ? &given : NULL, flags_of(step), &trace->stage.err));
}

static json_t *replace_trigger(struct trace *trace, const json_t *step)
{
    qshm_trigger given =
        spec_trigger(json_object_get(step, "trigger"), trace->misfire_threshold_ms);
    return found(trace, qshm_replace_trigger(trace->stage.store, text_at(step, "key"), &given,
                                             &trace->stage.err));
}

static json_t *store_calendar(struct trace *trace, const json_t *step)
{
    static struct calendar_spec spec;
    const qshm_calendar *calendar =
        spec_calendar(&spec, json_object_get(step, "calendar"), text_at(step, "name"));
    return done(trace,
                qshm_add_calendar(trace->stage.store, calendar, flags_of(step), &trace->stage.err));
}

static json_t *remove_calendar(struct trace *trace, const json_t *step)
{
    return found(
        trace, qshm_remove_calendar(trace->stage.store, text_at(step, "name"), &trace->stage.err));
}

static qshm_status fill_batch(struct trace *trace, const json_t *step, qshm_batch *batch)
{
    const json_t *jobs = json_object_get(step, "jobs");
    const json_t *triggers = json_object_get(step, "triggers");
    const json_t *keys = json_object_get(step, "keys");
    bool of_jobs = !strcmp(text_at(step, "op"), "remove_jobs");
    qshm_error *err = &trace->stage.err;
    qshm_status status = QSHM_OK;
    for (size_t i = 0; status == QSHM_OK && i < json_array_size(jobs); i++) {
        struct job_spec spec;
        status = qshm_batch_add(batch, spec_job(&spec, json_array_get(jobs, i)), NULL, err);
    }
    for (size_t i = 0; status == QSHM_OK && i < json_array_size(triggers); i++) {
        qshm_trigger given = spec_trigger(json_array_get(triggers, i), trace->misfire_threshold_ms);
        status = qshm_batch_add(batch, NULL, &given, err);
    }
    for (size_t i = 0; status == QSHM_OK && i < json_array_size(keys); i++) {
        const char *key = json_string_value(json_array_get(keys, i));
        status = (of_jobs ? qshm_batch_remove_job : qshm_batch_remove_trigger)(batch, key, err);
    }
    return status;
}

static void note_absence(void *all_existed, qshm_subject subject, const char *key,
                         qshm_change change)
{
    (void)subject;
    (void)key;
    if (change == QSHM_UNCHANGED)
        *(bool *)all_existed = false;
}

static json_t *commit_batch(struct trace *trace, const json_t *step)
{
    qshm_batch *batch;
    bool all_existed = true;
    qshm_status status = qshm_batch_open(trace->stage.store, NULL, &batch, &trace->stage.err);
    if (status != QSHM_OK)
        return done(trace, status);
    status = fill_batch(trace, step, batch);
    if (status == QSHM_OK)
        status =
            qshm_batch_commit(batch, flags_of(step), note_absence, &all_existed, &trace->stage.err);
    qshm_batch_close(batch);
    if (status == QSHM_OK && json_object_get(step, "keys"))
        return result(json_boolean(all_existed));
    return done(trace, status);
}

/* ---- Running ---- */

/* Forgets the latest acquisition of `key`, and returns it. */
static const qshm_run *take_acquired(struct trace *trace, const char *key)
{
    for (size_t i = 0; key && i < trace->acquired_count; i++) {
        const qshm_run *run = trace->acquired[i];
        if (!strcmp(run->trigger, key)) {
            trace->acquired[i] = trace->acquired[--trace->acquired_count];
            return run;
        }
    }
    return NULL;
}

static json_t *acquire(struct trace *trace, const json_t *step)
{
    const qshm_run *runs[QSHM_ACQUIRE_MAX];
    size_t max = (size_t)number_at(step, "max_count"), count;
    if (max > QSHM_ACQUIRE_MAX || trace->acquired_count + max > TRACE_RUNS_MAX)
        return complaint("too many acquisitions to replay");
    qshm_status status =
        qshm_acquire(trace->stage.worker, number_at(step, "no_later_than"),
                     number_at(step, "window"), runs, max, &count, &trace->stage.err);
    if (status != QSHM_OK)
        return done(trace, status);
    json_t *keys = json_array();
    for (size_t i = 0; i < count; i++) {
        /* Releasing an overtaken acquisition must leave the new one alone. */
        const qshm_run *overtaken = take_acquired(trace, runs[i]->trigger);
        if (overtaken && (status = qshm_release(overtaken, &trace->stage.err)) != QSHM_OK)
            json_array_append_new(keys, done(trace, status));
        trace->acquired[trace->acquired_count++] = runs[i];
        json_array_append_new(keys, json_string(runs[i]->trigger));
    }
    return result(keys);
}

static json_t *release(struct trace *trace, const json_t *step)
{
    const qshm_run *run = take_acquired(trace, text_at(step, "key"));
    return run ? done(trace, qshm_release(run, &trace->stage.err)) : complaint("not acquired");
}

static json_t *fire_one(struct trace *trace, const char *key)
{
    const qshm_run *run = take_acquired(trace, key);
    if (!run)
        return complaint("not acquired");
    qshm_status status = qshm_fire(run, &trace->stage.err);
    if (status != QSHM_OK)
        return status == QSHM_ESTALE ? json_null() : done(trace, status);
    if (run->id >= TRACE_RUNS_MAX)
        return complaint("too many runs to replay");
    trace->running[run->id] = run;
    return json_pack("{sisssosososo}", "run", (int)run->id, "job", run->job->key, "data",
                     data_to_json(run->data), "scheduled", time_to_json(run->scheduled_ms),
                     "previous", time_to_json(run->previous_ms), "next",
                     time_to_json(run->next_ms));
}

static json_t *fire(struct trace *trace, const json_t *step)
{
    const json_t *keys = json_object_get(step, "keys");
    json_t *fires = json_array();
    for (size_t i = 0; i < json_array_size(keys); i++)
        json_array_append_new(fires, fire_one(trace, json_string_value(json_array_get(keys, i))));
    return result(fires);
}

static json_t *complete(struct trace *trace, const json_t *step)
{
    size_t id = (size_t)number_at(step, "run");
    const qshm_run *run = id < TRACE_RUNS_MAX ? trace->running[id] : NULL;
    if (!run)
        return complaint("no such run");
    trace->running[id] = NULL;
    struct data_spec data;
    qshm_result ending = {.size = sizeof ending,
                          .instruction = word_at(step, "instruction", QSHM_WORDS_INSTRUCTION),
                          .data = spec_data(&data, text_at(step, "data"))};
    return done(trace, qshm_complete(run, &ending, &trace->stage.err));
}

/* ---- From an op to its call ---- */

static const struct {
    const char *op;
    json_t *(*replay)(struct trace *, const json_t *);
    /* Or else one of these is all that it takes. */
    qshm_status (*on_store)(qshm_store *, qshm_error *);
    qshm_status (*on_groups)(qshm_store *, qshm_match, const char *, qshm_error *);
    qshm_status (*on_key)(qshm_store *, const char *, qshm_error *);
    qshm_status (*removal)(qshm_store *, const char *, qshm_error *);
} changes[] = {
    {"begin", .replay = begin},
    {"clock", .replay = set_clock},
    {"store_job", .replay = store},
    {"store_trigger", .replay = store},
    {"store_job_and_trigger", .replay = store},
    {"store_batch", .replay = commit_batch},
    {"store_calendar", .replay = store_calendar},
    {"replace_trigger", .replay = replace_trigger},
    {"remove_job", .removal = qshm_remove_job},
    {"remove_trigger", .removal = qshm_remove_trigger},
    {"remove_jobs", .replay = commit_batch},
    {"remove_triggers", .replay = commit_batch},
    {"remove_calendar", .replay = remove_calendar},
    {"clear", .on_store = qshm_clear},
    {"pause_trigger", .on_key = qshm_pause_trigger},
    {"resume_trigger", .on_key = qshm_resume_trigger},
    {"pause_job", .on_key = qshm_pause_job},
    {"resume_job", .on_key = qshm_resume_job},
    {"pause_triggers", .on_groups = qshm_pause_trigger_groups},
    {"resume_triggers", .on_groups = qshm_resume_trigger_groups},
    {"pause_jobs", .on_groups = qshm_pause_job_groups},
    {"resume_jobs", .on_groups = qshm_resume_job_groups},
    {"pause_all", .on_store = qshm_pause_all},
    {"resume_all", .on_store = qshm_resume_all},
    {"reset_error", .on_key = qshm_reset_trigger},
    {"acquire", .replay = acquire},
    {"release", .replay = release},
    {"fire", .replay = fire},
    {"complete", .replay = complete},
};

static json_t *outcome_of(struct trace *trace, const json_t *step)
{
    const char *op = text_at(step, "op"), *key = text_at(step, "key");
    qshm_store *handle = trace->stage.store;
    qshm_error *err = &trace->stage.err;
    if (!handle && strcmp(op, "begin") != 0)
        return complaint("no trace has begun");
    for (size_t i = 0; i < sizeof changes / sizeof *changes; i++) {
        if (strcmp(op, changes[i].op) != 0)
            continue;
        if (changes[i].replay)
            return changes[i].replay(trace, step);
        if (changes[i].on_store)
            return done(trace, changes[i].on_store(handle, err));
        if (changes[i].on_groups)
            return done(trace,
                        changes[i].on_groups(handle, word_at(step, "match", QSHM_WORDS_MATCH),
                                             text_at(step, "group"), err));
        if (changes[i].removal)
            return found(trace, changes[i].removal(handle, key, err));
        qshm_status status = changes[i].on_key(handle, key, err);
        return done(trace, status == QSHM_ENOTFOUND ? QSHM_OK : status); /* Quartz says nothing */
    }
    json_t *answer = query_answer(&trace->stage, step);
    return answer ? result(answer) : complaint("unknown op");
}

static bool agree_on(const json_t *step, const json_t *outcome, const char *field)
{
    const json_t *expected = json_object_get(step, field), *got = json_object_get(outcome, field);
    return expected == got || json_equal(expected, got);
}

json_t *trace_replay(struct trace *trace, const json_t *step)
{
    json_t *outcome = outcome_of(trace, step);
    if (!outcome)
        return complaint("an answer that JSON cannot hold");
    if (!agree_on(step, outcome, "result") || !agree_on(step, outcome, "error"))
        return outcome;
    json_decref(outcome);
    return trace->stage.store ? stage_faults(&trace->stage) : NULL;
}
