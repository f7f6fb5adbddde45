#include "conformance/query.h"

#include "conformance/spec.h"

#include <stdlib.h>
#include <string.h>

/* What to list of an item; NULL leaves it out. */
typedef json_t *view_fn(qshm_item item);

json_t *time_to_json(int64_t ms)
{
    return ms ? json_integer(ms) : json_null();
}

static json_t *job_key(qshm_item item)
{
    return json_string(item.job->job->key);
}

static json_t *job_with_data(qshm_item item)
{
    return json_pack("[so]", item.job->job->key, data_to_json(item.job->job->data));
}

static json_t *trigger_key(qshm_item item)
{
    return json_string(item.trigger->trigger->key);
}

static json_t *trigger_row(qshm_item item)
{
    const qshm_trigger_info *info = item.trigger;
    return json_pack("[ss?ooo]", info->trigger->key, qshm_word(QSHM_WORDS_STATE, info->state),
                     time_to_json(info->next_fire_ms), time_to_json(info->previous_fire_ms),
                     info->trigger->kind == QSHM_CRON ? json_null()
                                                      : json_integer(info->times_fired));
}

static json_t *calendar_name(qshm_item item)
{
    return json_string(item.calendar->calendar->name);
}

static json_t *group_with_jobs(qshm_item item)
{
    return item.group->jobs ? json_string(item.group->name) : NULL;
}

static json_t *group_with_triggers(qshm_item item)
{
    return item.group->triggers ? json_string(item.group->name) : NULL;
}

static json_t *paused_job_group(qshm_item item)
{
    return item.group->jobs_paused ? json_string(item.group->name) : NULL;
}

static json_t *paused_trigger_group(qshm_item item)
{
    return item.group->triggers_paused ? json_string(item.group->name) : NULL;
}

/* An entry is a key, or a row that starts with one. */
static const char *key_of(const json_t *entry)
{
    return json_string_value(json_is_array(entry) ? json_array_get(entry, 0) : entry);
}

static json_t *listing(struct stage *stage, qshm_subject subject, const qshm_filter *filter,
                       view_fn *view)
{
    qshm_cursor *cursor;
    qshm_status status = qshm_list(stage->store, subject, filter, &cursor, &stage->err);
    if (status != QSHM_OK)
        return stage_error(stage, status);
    json_t *sorted = json_array();
    qshm_item item;
    while ((status = qshm_cursor_next(cursor, &item, &stage->err)) == QSHM_OK) {
        json_t *entry = view(item);
        if (!entry)
            continue;
        size_t at = json_array_size(sorted);
        while (at && strcmp(key_of(json_array_get(sorted, at - 1)), key_of(entry)) > 0)
            at--;
        json_array_insert_new(sorted, at, entry);
    }
    qshm_cursor_close(cursor);
    if (status != QSHM_NONE)
        json_array_append_new(sorted, stage_error(stage, status));
    return sorted;
}

static json_t *get_job(struct stage *stage, const char *key)
{
    qshm_job_info *info;
    qshm_status status = qshm_get_job(stage->store, key, &info, &stage->err);
    if (status != QSHM_OK)
        return status == QSHM_ENOTFOUND ? json_null() : stage_error(stage, status);
    const qshm_job *job = info->job;
    json_t *result = json_pack("{sssbsbsbso}", "key", job->key, "durable", job->durable,
                               "disallow_concurrent", !job->allow_overlap, "persist_data",
                               job->persist_data, "data", data_to_json(job->data));
    qshm_free(info);
    return result;
}

static json_t *get_trigger(struct stage *stage, const char *key)
{
    qshm_trigger_info *info;
    qshm_status status = qshm_get_trigger(stage->store, key, &info, &stage->err);
    if (status != QSHM_OK)
        return status == QSHM_ENOTFOUND ? json_null() : stage_error(stage, status);
    json_t *row = trigger_row((qshm_item){.trigger = info});
    qshm_free(info);
    return row;
}

static json_t *existence(struct stage *stage, qshm_status status)
{
    return status == QSHM_OK || status == QSHM_ENOTFOUND ? json_boolean(status == QSHM_OK)
                                                         : stage_error(stage, status);
}

static json_t *counts(struct stage *stage)
{
    qshm_info info = {.size = sizeof info};
    qshm_status status = qshm_get_info(stage->store, &info, &stage->err);
    if (status != QSHM_OK)
        return stage_error(stage, status);
    return json_pack("{sisisi}", "jobs", (int)info.jobs.used, "triggers", (int)info.triggers.used,
                     "calendars", (int)info.calendars.used);
}

static json_t *state(struct stage *stage)
{
    json_t *all = json_object();
    json_object_set_new(all, "jobs", listing(stage, QSHM_JOBS, NULL, job_with_data));
    json_object_set_new(all, "triggers", listing(stage, QSHM_TRIGGERS, NULL, trigger_row));
    json_object_set_new(all, "calendars", listing(stage, QSHM_CALENDARS, NULL, calendar_name));
    json_object_set_new(all, "paused_trigger_groups",
                        listing(stage, QSHM_GROUPS, NULL, paused_trigger_group));
    json_object_set_new(all, "paused_job_groups",
                        listing(stage, QSHM_GROUPS, NULL, paused_job_group));
    return all;
}

json_t *query_answer(struct stage *stage, const json_t *step)
{
    static const struct {
        const char *op;
        qshm_subject subject;
        view_fn *view;
    } listings[] = {
        {"job_keys", QSHM_JOBS, job_key},
        {"trigger_keys", QSHM_TRIGGERS, trigger_key},
        {"triggers_of_job", QSHM_TRIGGERS, trigger_key},
        {"job_groups", QSHM_GROUPS, group_with_jobs},
        {"trigger_groups", QSHM_GROUPS, group_with_triggers},
    };
    const char *op = text_at(step, "op"), *key = text_at(step, "key");
    qshm_filter filter = {.size = sizeof filter,
                          .match = word_at(step, "match", QSHM_WORDS_MATCH),
                          .group = text_at(step, "group"),
                          .job = key};
    for (size_t i = 0; i < sizeof listings / sizeof *listings; i++)
        if (!strcmp(op, listings[i].op))
            return listing(stage, listings[i].subject, &filter, listings[i].view);
    if (!strcmp(op, "get_job"))
        return get_job(stage, key);
    if (!strcmp(op, "get_trigger"))
        return get_trigger(stage, key);
    if (!strcmp(op, "job_exists"))
        return existence(stage, qshm_get_job(stage->store, key, NULL, &stage->err));
    if (!strcmp(op, "trigger_exists"))
        return existence(stage, qshm_get_trigger(stage->store, key, NULL, &stage->err));
    if (!strcmp(op, "counts"))
        return counts(stage);
    return !strcmp(op, "state") ? state(stage) : NULL;
}
