/* export.c - qctl export: the definitions, in order of key, as apply would take them unchanged.
 * It takes no lock, so what is removed meanwhile is passed over. */
#include "export.h"

#include "cli/progress.h"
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

/* A job's triggers, as fields. One that is replaced meanwhile may come twice, and the later wins.
 */
typedef struct triggers {
    json_t *own;    /* stands in the job's own map */
    json_t *listed; /* the others, by key; NULL until there is one */
} triggers;

/* The trigger that has the job's key is its own, if no field would clash. */
static void add_trigger(void *context, qshm_item item)
{
    triggers *found = context;
    const qshm_trigger *trigger = item.trigger->trigger;
    json_t *fields = fields_of_trigger(trigger);
    json_object_del(fields, "job");
    if (item.trigger->state == QSHM_COMPLETE)
        json_object_set_new(fields, "complete", json_true());
    bool namesake = strcmp(trigger->key, trigger->job) == 0;
    if (namesake) {
        json_decrefp(&found->own);
        json_object_del(found->listed, trigger->key);
    }
    if (namesake && !trigger->description && !trigger->data.length) {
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

static void export_job(yaml_emitter_t *out, qshm_store *store, const char *key)
{
    qshm_job_info *info;
    qshm_error err;
    if (!is_there(qshm_get_job(store, key, &info, &err), &err))
        return;
    qshm_job declared = *info->job;
    declared.data = info->declared_data;
    json_t *job = fields_of_job(&declared);
    triggers found = {0};
    each_item(store, QSHM_TRIGGERS, &(qshm_filter){.size = sizeof(qshm_filter), .job = key},
              add_trigger, &found);
    if (found.own)
        json_object_update(job, found.own);
    if (json_object_size(found.listed))
        json_object_set_new(job, "triggers", in_order_of_key(found.listed));
    if (found.own || found.listed || declared.durable || !info->triggers)
        emit_entry(out, json_incref(job));
    json_decref(job);
    json_decref(found.own);
    json_decref(found.listed);
    qshm_free(info);
}

static int export(const request *asked)
{
    qshm_store *store = cli_open(request_dir(asked), QSHM_OPEN_VIEW);
    for (char **job = asked->operands; *job; job++)
        require(store, QSHM_JOBS, *job);
    size_t count = (size_t)asked->count;
    const char **jobs =
        count ? (const char **)asked->operands : sorted_keys(store, QSHM_JOBS, NULL, &count);
    yaml_emitter_t out;
    emit_begin(&out);
    if (!asked->count) {
        const char **calendars = sorted_keys(store, QSHM_CALENDARS, NULL, NULL);
        if (*calendars)
            export_calendars(&out, store, calendars);
        export_queues(&out, store);
    }
    emit_section(&out, "jobs");
    bool watched = isatty(STDOUT_FILENO);
    for (size_t i = 0; i < count; i++) {
        export_job(&out, store, jobs[i]);
        if (!watched)
            progress_show("exporting", i, count);
    }
    emit_section_end(&out);
    emit_end(&out);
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
