/* export.c - qctl export: the definitions, in order of key, as apply would take them unchanged.
 * It takes no lock, so what is removed meanwhile is passed over.
 * Invariant: a trigger that exists throughout is written once, even if it moves to another job, and
 * its job is written too. */
#include "export.h"

#include "cli/progress.h"
#include "marks.h"
#include "session.h"

#include <unistd.h>

static bool is_there(qshm_status status, const qshm_error *err)
{
    return status != QSHM_ENOTFOUND && cli_check(status, err) == QSHM_OK;
}

void export_calendars(yaml_emitter_t *out, qshm_store *store, const char *const *names)
{
    emit_section(out, "calendars");
    for (; *names; names++) {
        qshm_calendar_info *info;
        qshm_error err;
        if (!is_there(qshm_get_calendar(store, *names, &info, &err), &err))
            continue;
        emit_entry(out, fields_of_calendar(info->calendar));
        qshm_free(info);
    }
    emit_section_end(out);
}

static void keep_limit(void *limits, qshm_item item)
{
    if (item.queue->limit)
        json_object_set_new_nocheck(limits, item.queue->name, json_integer(item.queue->limit));
}

static void export_queues(yaml_emitter_t *out, qshm_store *store)
{
    json_t *limits = cli_must(json_object());
    each_item(store, QSHM_QUEUES, NULL, keep_limit, limits);
    if (json_object_size(limits)) {
        emit_section(out, "queues");
        for (const char **name = sorted_keys(store, QSHM_QUEUES, NULL, NULL); *name; name++)
            if (json_object_get(limits, *name))
                emit_entry(out, json_pack("{sssO}", "name", *name, "limit",
                                          json_object_get(limits, *name)));
        emit_section_end(out);
    }
    json_decref(limits);
}

typedef struct exporter {
    qshm_store *store;
    yaml_emitter_t out;
    bool whole;     /* else only the jobs that were named */
    marks written;  /* a trigger counts from when it is in hand */
    json_t *strays; /* triggers that came to a job after it was written */
} exporter;

enum { AS_JOB = 1, AS_TRIGGER = 2 };

static bool is_written(exporter *state, const char *key, int as)
{
    return *marks_of(&state->written, key) & as;
}

/* Returns false if it was already. */
static bool mark_written(exporter *state, const char *key, int as)
{
    char *mark = marks_of(&state->written, key), before = *mark;
    *mark = (char)(before | as);
    return *mark != before;
}

/* A job's triggers, as fields. */
typedef struct triggers {
    exporter *state;
    json_t *own;    /* stands in the job's own map */
    json_t *listed; /* the others, by key; NULL until there is one */
} triggers;

static json_t *trigger_entry(const qshm_trigger_info *info)
{
    json_t *fields = fields_of_trigger(info->trigger);
    if (info->state == QSHM_COMPLETE)
        json_object_set_new(fields, "complete", json_true());
    return fields;
}

/* The trigger that has the job's key is its own, if no field would clash. */
static void add_trigger(void *context, qshm_item item)
{
    triggers *found = context;
    const qshm_trigger *trigger = item.trigger->trigger;
    if (!mark_written(found->state, trigger->key, AS_TRIGGER))
        return;
    json_t *fields = trigger_entry(item.trigger);
    json_object_del(fields, "job");
    if (strcmp(trigger->key, trigger->job) == 0 && !trigger->description && !trigger->data.length) {
        found->own = fields;
        return;
    }
    if (!found->listed)
        found->listed = cli_must(json_object());
    json_object_set_new_nocheck(found->listed, trigger->key, fields);
}

static json_t *in_order_of_key(json_t *by_key)
{
    size_t count = 0;
    const char **keys = node_alloc(json_object_size(by_key) * sizeof *keys);
    for (void *at = json_object_iter(by_key); at; at = json_object_iter_next(by_key, at))
        keys[count++] = json_object_iter_key(at);
    sort_keys(keys, count);
    json_t *list = cli_must(json_array());
    for (size_t i = 0; i < count; i++)
        json_array_append(list, json_object_get(by_key, keys[i]));
    node_free_from(keys);
    return list;
}

static void write_job(exporter *state, const qshm_job_info *info)
{
    qshm_job declared = *info->job;
    declared.data = info->declared_data;
    json_t *job = fields_of_job(&declared);
    triggers found = {.state = state};
    each_item(state->store, QSHM_TRIGGERS,
              &(qshm_filter){.size = sizeof(qshm_filter), .job = declared.key}, add_trigger,
              &found);
    if (found.own)
        json_object_update(job, found.own);
    if (json_object_size(found.listed))
        json_object_set_new(job, "triggers", in_order_of_key(found.listed));
    if ((found.own || found.listed || declared.durable || !info->triggers) &&
        mark_written(state, declared.key, AS_JOB))
        emit_entry(&state->out, json_incref(job));
    json_decref(job);
    json_decref(found.own);
    json_decref(found.listed);
}

static void export_job(exporter *state, const char *key)
{
    qshm_job_info *info;
    qshm_error err;
    if (!is_there(qshm_get_job(state->store, key, &info, &err), &err))
        return;
    if (!is_written(state, info->job->key, AS_JOB))
        write_job(state, info);
    qshm_free(info);
}

/* Writes a trigger that the walk over the jobs has missed. It may be moving still. */
static void catch_up(void *context, qshm_item item)
{
    exporter *state = context;
    const char *key = item.trigger->trigger->key;
    qshm_trigger_info *info;
    qshm_error err;
    for (bool wanted = true; wanted && !is_written(state, key, AS_TRIGGER) &&
                             is_there(qshm_get_trigger(state->store, key, &info, &err), &err);) {
        if (is_written(state, info->trigger->job, AS_JOB)) {
            mark_written(state, key, AS_TRIGGER);
            json_array_append_new(state->strays, trigger_entry(info));
        } else if (state->whole) {
            export_job(state, info->trigger->job);
        } else {
            wanted = false;
        }
        qshm_free(info);
    }
}

static qshm_info info_of(qshm_store *store)
{
    qshm_info info = {.size = sizeof info};
    qshm_error err;
    cli_check(qshm_get_info(store, &info, &err), &err);
    return info;
}

/* Errs towards yes: a change shows before its event does, until its maker lets go of the lock. */
static bool triggers_changed_since(qshm_store *store, uint64_t event)
{
    bool changed = info_of(store).lock_holder;
    qshm_filter since = {.size = sizeof since, .after = event};
    qshm_cursor *cursor = NULL;
    qshm_error err;
    cli_check(qshm_list(store, QSHM_EVENTS, &since, &cursor, &err), &err);
    for (qshm_item item;
         !changed && cli_check(qshm_cursor_next(cursor, &item, &err), &err) == QSHM_OK;)
        changed = item.event->missed || (item.event->kind == QSHM_EVENT_SCHEDULED &&
                                         item.event->subject == QSHM_TRIGGERS);
    qshm_cursor_close(cursor);
    return changed;
}

static int export(const request *asked)
{
    qshm_store *store = cli_open(request_dir(asked), QSHM_OPEN_VIEW);
    for (char **job = asked->operands; *job; job++)
        require(store, QSHM_JOBS, *job);
    uint64_t last_event = info_of(store).last_event;
    size_t count = (size_t)asked->count;
    const char **jobs =
        count ? (const char **)asked->operands : sorted_keys(store, QSHM_JOBS, NULL, &count);
    exporter state = {.store = store, .whole = !asked->count, .strays = cli_must(json_array())};
    yaml_emitter_t *out = &state.out;
    emit_begin(out);
    if (state.whole) {
        const char **calendars = sorted_keys(store, QSHM_CALENDARS, NULL, NULL);
        if (*calendars)
            export_calendars(out, store, calendars);
        export_queues(out, store);
    }
    emit_section(out, "jobs");
    bool watched = isatty(STDOUT_FILENO);
    for (size_t i = 0; i < count; i++) {
        if (i + 2 < count) { /* sorted keys lie all over memory */
            __builtin_prefetch(jobs[i + 2]);
            marks_expect(&state.written, jobs[i + 1]);
        }
        export_job(&state, jobs[i]);
        if (!watched)
            progress_show("exporting", i, count);
    }
    if (triggers_changed_since(store, last_event))
        each_item(store, QSHM_TRIGGERS, NULL, catch_up, &state);
    emit_section_end(out);
    if (json_array_size(state.strays)) {
        emit_section(out, "triggers");
        for (size_t i = 0; i < json_array_size(state.strays); i++)
            emit_entry(out, json_incref(json_array_get(state.strays, i)));
        emit_section_end(out);
    }
    emit_end(out);
    json_decref(state.strays);
    marks_free(&state.written);
    qshm_close(store);
    return EXIT_SUCCESS;
}

const command export_command = {
    .name = "export",
    .summary = "Write the definitions as YAML, for apply",
    .run = export,
    .most = -1,
    .help = "Usage: qctl export [JOB...]\n"
            "Writes all calendars, queue limits, jobs and triggers, or these jobs, as YAML.\n"
            "It includes the values of environment variables. For pauses, counts and history\n"
            "as well, use \"qctl backup\".\n"
            "\nExample:\n  qctl export > jobs.yaml\n",
};
