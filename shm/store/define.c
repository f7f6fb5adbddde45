#include "store/define.h"

#include "base/sized.h"
#include "store/batch.h"
#include "store/bulk.h"
#include "store/hold.h"

#define ZONE_BYTES 1000 /* enough for most definitions, and small enough for malloc's fast path */

static qshm_status make_as_batch(qshm_store *store, const struct request *request, qshm_error *err)
{
    qshm_batch *batch;
    TRY(qshm_batch_open(store, NULL, &batch, err));
    qshm_status status = batch_add(batch, request, err);
    if (status == QSHM_OK)
        status = qshm_batch_commit(batch, 0, NULL, NULL, err);
    qshm_batch_close(batch);
    return status;
}

static bool same_key(const struct key *a, const struct key *b)
{
    return bytes_equal(a->name, b->name) && bytes_equal(a->group, b->group);
}

/* One request, or a job and a trigger. */
static qshm_status make(qshm_store *store, struct request *requests, size_t count,
                        msgpack_zone *zone, qshm_error *err)
{
    struct change changes[2];
    const qshm_trigger *trigger = requests[count - 1].trigger;
    key_prefetch(store, requests->job ? requests->job->key : NULL, trigger ? trigger->key : NULL);
    int64_t now_ms = store_now(store);
    for (size_t i = 0; i < count; i++) {
        requests[i].now_ms = now_ms;
        TRY(change_prepare(store, &requests[i], &changes[i], zone, err));
        change_foresee(store, &changes[i], NULL);
    }
    if (count == 2 && same_key(&changes[0].job.key, &changes[1].trigger.job))
        changes[1].job_fate = FATE_STORED;
    qshm_status status = changes_make_at_once(store, changes, count, err);
    if (status == QSHM_NONE)
        return make_as_batch(store, requests, err);
    if (status == QSHM_EFULL && (requests->job || requests->trigger))
        error_prefix(err, "could not store \"%s\"",
                     requests->job ? requests->job->key : requests->trigger->key);
    if (status == QSHM_OK)
        store_compact_if_due(store, JOURNAL_COMPACT_NOW);
    return status;
}

OUT_OF_LINE qshm_status request_make(qshm_store *store, struct request request, qshm_error *err)
{
    msgpack_zone zone;
    if (!msgpack_zone_init(&zone, ZONE_BYTES))
        return fail_memory(err);
    qshm_status status = request.action == DO_PUT_CALENDAR
                             ? calendar_adopt(request.calendar, &request.calendar, &zone, err)
                             : QSHM_OK;
    if (status == QSHM_OK)
        status = make(store, &request, 1, &zone, err);
    msgpack_zone_destroy(&zone);
    return status;
}

/* `like` has the source, the flags and the key of a trigger to replace. */
static qshm_status put_pair(qshm_store *store, const qshm_job *job, const qshm_trigger *trigger,
                            struct request like, qshm_error *err)
{
    struct pair pair;
    msgpack_zone zone;
    if (!msgpack_zone_init(&zone, ZONE_BYTES))
        return fail_memory(err);
    qshm_status status = pair_adopt(job, trigger, &pair, &zone, err);
    for (size_t i = 0; i < pair.count; i++) {
        pair.requests[i].source = like.source;
        pair.requests[i].flags = like.flags;
        pair.requests[i].key = like.key;
    }
    if (status == QSHM_OK)
        status = make(store, pair.requests, pair.count, &zone, err);
    msgpack_zone_destroy(&zone);
    return status;
}

qshm_status qshm_add(qshm_store *store, const qshm_job *job, const qshm_trigger *trigger,
                     unsigned flags, qshm_error *err)
{
    TRY(flags_check(flags, QSHM_REPLACE, err));
    return put_pair(store, job, trigger, (struct request){.flags = flags}, err);
}

qshm_status qshm_declare(qshm_store *store, const char *source, const qshm_job *job,
                         const qshm_trigger *trigger, qshm_error *err)
{
    TRY(source_check(source, err));
    return put_pair(store, job, trigger, (struct request){.source = source}, err);
}

qshm_status qshm_replace_trigger(qshm_store *store, const char *key, const qshm_trigger *given,
                                 qshm_error *err)
{
    qshm_trigger trigger;
    qshm_trigger_info *old;
    if (!given)
        return fail(err, QSHM_EINVAL,
                    "no trigger was given\nTo remove one, use qshm_remove_trigger.");
    TRY(SIZED_COPY(qshm_trigger, &trigger, given, err));
    TRY(qshm_get_trigger(store, key, &old, err));
    trigger.key = trigger.key ? trigger.key : key;
    trigger.job = trigger.job ? trigger.job : old->trigger->job;
    qshm_status status = put_pair(store, NULL, &trigger, (struct request){.key = key}, err);
    qshm_free(old);
    return status;
}

qshm_status qshm_add_calendar(qshm_store *store, const qshm_calendar *calendar, unsigned flags,
                              qshm_error *err)
{
    TRY(flags_check(flags, QSHM_REPLACE | QSHM_UPDATE_TRIGGERS, err));
    return request_make(
        store, (struct request){DO_PUT_CALENDAR, .calendar = calendar, .flags = flags}, err);
}

qshm_status qshm_limit_queue(qshm_store *store, const char *queue, uint32_t limit, qshm_error *err)
{
    return request_make(store, (struct request){DO_LIMIT_QUEUE, .key = queue, .limit = limit}, err);
}

#define CALL_ON_KEY(name, action, scope)                                                           \
    qshm_status name(qshm_store *store, const char *key, qshm_error *err)                          \
    {                                                                                              \
        return request_make(store, (struct request){action, scope, MUST_EXIST, .key = key}, err);  \
    }

#define CALL_ON_GROUPS(name, action, scope)                                                        \
    qshm_status name(qshm_store *store, qshm_match match, const char *group, qshm_error *err)      \
    {                                                                                              \
        return request_make(store, (struct request){action, scope, .match = match, .key = group},  \
                            err);                                                                  \
    }

#define CALL_ON_ALL(name, action)                                                                  \
    qshm_status name(qshm_store *store, qshm_error *err)                                           \
    {                                                                                              \
        return request_make(store, (struct request){action, .scope = OF_ALL}, err);                \
    }

CALL_ON_KEY(qshm_remove_job, DO_REMOVE_JOB, OF_JOB)
CALL_ON_KEY(qshm_remove_trigger, DO_REMOVE_TRIGGER, OF_TRIGGER)
CALL_ON_KEY(qshm_remove_calendar, DO_REMOVE_CALENDAR, OF_ALL)
CALL_ON_KEY(qshm_pause_job, DO_PAUSE, OF_JOB)
CALL_ON_KEY(qshm_pause_trigger, DO_PAUSE, OF_TRIGGER)
CALL_ON_KEY(qshm_resume_job, DO_RESUME, OF_JOB)
CALL_ON_KEY(qshm_resume_trigger, DO_RESUME, OF_TRIGGER)
CALL_ON_KEY(qshm_reset_job, DO_RESET, OF_JOB)
CALL_ON_KEY(qshm_reset_trigger, DO_RESET, OF_TRIGGER)
CALL_ON_GROUPS(qshm_pause_job_groups, DO_PAUSE, OF_JOB_GROUPS)
CALL_ON_GROUPS(qshm_pause_trigger_groups, DO_PAUSE, OF_TRIGGER_GROUPS)
CALL_ON_GROUPS(qshm_resume_job_groups, DO_RESUME, OF_JOB_GROUPS)
CALL_ON_GROUPS(qshm_resume_trigger_groups, DO_RESUME, OF_TRIGGER_GROUPS)
CALL_ON_ALL(qshm_pause_all, DO_PAUSE)
CALL_ON_ALL(qshm_resume_all, DO_RESUME)
CALL_ON_ALL(qshm_clear, DO_CLEAR)
