#include "store/batch.h"

#include "base/hash.h"
#include "base/sized.h"

qshm_status qshm_batch_open(qshm_store *store, const char *source, qshm_batch **opened,
                            qshm_error *err)
{
    *opened = NULL;
    if (source)
        TRY(source_check(source, err));
    qshm_batch *batch = calloc(1, sizeof *batch);
    if (!batch)
        return fail_memory(err);
    batch->store = store;
    batch->source = source ? strdup(source) : NULL;
    batch->zone = msgpack_zone_new(MSGPACK_ZONE_CHUNK_SIZE);
    if (!batch->zone || (source && !batch->source)) {
        qshm_batch_close(batch);
        return fail_memory(err);
    }
    *opened = batch;
    return QSHM_OK;
}

void qshm_batch_close(qshm_batch *batch)
{
    if (!batch)
        return;
    script_free(&batch->script);
    census_free(&batch->steps);
    msgpack_zone_free(batch->zone);
    free(batch->source);
    free(batch);
}

/* Leaves in `*hash` the one under which the key is, or would be, counted. */
static const struct step *find(const qshm_batch *batch, qshm_subject subject, qshm_bytes key,
                               uint64_t *hash)
{
    for (*hash = hash_bytes(batch->store->blobs.seed + subject, key.bytes, key.length);; ++*hash) {
        uint32_t number = census_get(&batch->steps, *hash);
        if (!number)
            return NULL;
        const struct step *step = &batch->script.steps[number - 1];
        if (step->subject == subject &&
            bytes_equal(key, (qshm_bytes){step_key(&batch->script, step), step->key_length}))
            return step;
    }
}

const struct step *batch_find(const qshm_batch *batch, qshm_subject subject, qshm_bytes key)
{
    uint64_t hash;
    return find(batch, subject, key, &hash);
}

struct entry {
    char key[KEY_ROOM];
    size_t length;
    uint64_t hash;
};

static qshm_status screen(qshm_batch *batch, const struct request *request, struct entry *entry,
                          qshm_error *err)
{
    struct change change;
    struct request checked = *request;
    checked.now_ms = 1;
    TRY(change_prepare(batch->store, &checked, &change, batch->zone, err));
    qshm_subject subject = change_subject(request);
    const struct key *key = request->job       ? &change.job.key
                            : request->trigger ? &change.trigger.key
                                               : &change.key;
    const char *name = request->calendar ? request->calendar->name : request->key;
    if (subject == QSHM_JOBS || subject == QSHM_TRIGGERS)
        entry->length = key_format(key, entry->key);
    else
        entry->length = (size_t)(stpcpy(entry->key, name ? name : "") - entry->key);
    if (find(batch, subject, (qshm_bytes){entry->key, entry->length}, &entry->hash))
        return fail(err, QSHM_EEXISTS, "%s \"%s\" is given twice\nGive each a name of its own.",
                    qshm_word(QSHM_WORDS_SUBJECT, (int)subject), entry->key);
    return QSHM_OK;
}

/* Adds all of up to two requests, or neither. */
static qshm_status add_all(qshm_batch *batch, const struct request *requests, size_t count,
                           qshm_error *err)
{
    struct entry entries[2];
    size_t before = batch->script.count;
    qshm_status status = census_reserve(&batch->steps, count) ? QSHM_OK : fail_memory(err);
    for (size_t i = 0; i < count && status == QSHM_OK; i++) {
        status = screen(batch, &requests[i], &entries[i], err);
        if (status == QSHM_OK)
            status = script_add(&batch->script, &requests[i],
                                (qshm_bytes){entries[i].key, entries[i].length}, err);
    }
    for (size_t i = 0; i < count && status == QSHM_OK; i++)
        *census_at(&batch->steps, entries[i].hash) = (uint32_t)(before + i + 1);
    if (status != QSHM_OK)
        batch->script.count = before;
    msgpack_zone_clear(batch->zone);
    return status;
}

qshm_status batch_add(qshm_batch *batch, const struct request *request, qshm_error *err)
{
    return add_all(batch, request, 1, err);
}

qshm_status pair_adopt(const qshm_job *job, const qshm_trigger *trigger, struct pair *pair,
                       msgpack_zone *zone, qshm_error *err)
{
    pair->count = 0;
    if (!job && !trigger)
        return fail(err, QSHM_EINVAL, "neither a job nor a trigger was given\nGive one or both.");
    if (job) {
        TRY(SIZED_COPY(qshm_job, &pair->job, job, err));
        pair->requests[pair->count++] = (struct request){DO_PUT_JOB, .job = &pair->job};
    }
    if (trigger) {
        TRY(trigger_adopt(trigger, job ? pair->job.key : NULL, &pair->trigger, zone, err));
        pair->requests[pair->count++] = (struct request){DO_PUT_TRIGGER, .trigger = &pair->trigger};
    }
    return QSHM_OK;
}

qshm_status qshm_batch_add(qshm_batch *batch, const qshm_job *job, const qshm_trigger *trigger,
                           qshm_error *err)
{
    struct pair pair;
    TRY(pair_adopt(job, trigger, &pair, batch->zone, err));
    return add_all(batch, pair.requests, pair.count, err);
}

qshm_status qshm_batch_add_calendar(qshm_batch *batch, const qshm_calendar *calendar,
                                    qshm_error *err)
{
    struct request request = {.action = DO_PUT_CALENDAR};
    TRY(calendar_adopt(calendar, &request.calendar, batch->zone, err));
    return batch_add(batch, &request, err);
}

qshm_status qshm_batch_limit_queue(qshm_batch *batch, const char *queue, uint32_t limit,
                                   qshm_error *err)
{
    return batch_add(batch, &(struct request){DO_LIMIT_QUEUE, .key = queue, .limit = limit}, err);
}

qshm_status qshm_batch_remove_job(qshm_batch *batch, const char *key, qshm_error *err)
{
    return batch_add(batch, &(struct request){DO_REMOVE_JOB, .key = key}, err);
}

qshm_status qshm_batch_remove_trigger(qshm_batch *batch, const char *key, qshm_error *err)
{
    return batch_add(batch, &(struct request){DO_REMOVE_TRIGGER, .key = key}, err);
}
