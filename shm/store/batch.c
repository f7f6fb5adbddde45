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

static uint64_t first_hash(const qshm_batch *batch, qshm_subject subject, qshm_bytes key)
{
    return hash_bytes(batch->store->blobs.seed + subject, key.bytes, key.length);
}

/* Raises `*hash` to the one under which the key is, or would be, counted. */
static const struct step *find(const qshm_batch *batch, qshm_subject subject, qshm_bytes key,
                               uint64_t *hash)
{
    for (;; ++*hash) {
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
    uint64_t hash = first_hash(batch, subject, key);
    return find(batch, subject, key, &hash);
}

struct entry {
    qshm_subject subject;
    qshm_bytes key;
    uint64_t hash;
    char text[KEY_ROOM];
};

static qshm_status screen(qshm_batch *batch, const struct request *request, struct entry *entry,
                          qshm_error *err)
{
    struct change change;
    struct request checked = *request;
    checked.now_ms = 1;
    TRY(change_prepare(batch->store, &checked, &change, batch->zone, err));
    const struct key *key = request->job       ? &change.job.key
                            : request->trigger ? &change.trigger.key
                                               : &change.key;
    const char *name = request->calendar ? request->calendar->name : request->key;
    entry->subject = change_subject(request);
    entry->key = entry->subject == QSHM_JOBS || entry->subject == QSHM_TRIGGERS
                     ? (qshm_bytes){entry->text, key_format(key, entry->text)}
                     : bytes_of(name ? name : "");
    entry->hash = first_hash(batch, entry->subject, entry->key);
    census_prefetch(&batch->steps, entry->hash);
    return QSHM_OK;
}

/* Leaves steps behind when it fails. Packing comes first, while the census is fetched. */
static qshm_status add_each(qshm_batch *batch, const struct request *requests, size_t count,
                            qshm_error *err)
{
    struct script *script = &batch->script;
    struct entry entries[2];
    if (!census_reserve(&batch->steps, count))
        return fail_memory(err);
    for (size_t i = 0; i < count; i++)
        TRY(screen(batch, &requests[i], &entries[i], err));
    for (size_t i = 0; i < count; i++)
        TRY(script_add(script, &requests[i], entries[i].key, err));
    for (struct entry *entry = entries; entry < entries + count; entry++)
        if (find(batch, entry->subject, entry->key, &entry->hash))
            return fail(err, QSHM_EEXISTS, "%s \"%s\" is given twice\nGive each a name of its own.",
                        qshm_word(QSHM_WORDS_SUBJECT, (int)entry->subject),
                        (const char *)entry->key.bytes);
    for (size_t i = 0; i < count; i++)
        *census_at(&batch->steps, entries[i].hash) = (uint32_t)(script->count - count + i + 1);
    script->steps[script->count - 1].came_with_job =
        count == 2 && !strcmp(requests[0].job->key, requests[1].trigger->job);
    return QSHM_OK;
}

/* Adds one request, or a job and a trigger; or else nothing. */
static qshm_status add_all(qshm_batch *batch, const struct request *requests, size_t count,
                           qshm_error *err)
{
    size_t count_before = batch->script.count, used_before = batch->script.used;
    qshm_status status = add_each(batch, requests, count, err);
    if (status != QSHM_OK) {
        batch->script.count = count_before;
        batch->script.used = used_before;
    }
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
