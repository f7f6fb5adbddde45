/* commit.c - commits a batch: adds what pruning removes, checks the whole, and makes it in one hold
 * if it is small, else as bulk work. The batch itself is left as it was. */
#include "base/hash.h"
#include "store/batch.h"
#include "store/bulk.h"
#include "store/hold.h"
#include "store/job.h"
#include "store/read.h"
#include "store/trigger.h"

#define NAMES_PER_CHANGE 10 /* the most that one change adds to `seen` */

struct commit {
    qshm_batch *batch;
    qshm_store *store;
    struct script ordered; /* borrows the batch's bytes */
    struct census pruned;  /* the keys of jobs that pruning removes */
    struct census used;    /* the calendars that the batch's triggers name */
    struct census seen;    /* what has been counted in `needs` */
    struct needs needs;
    struct change changes[HOLD_CHANGES];
    struct change calendar; /* the last of the batch's own that a trigger named */
    const struct step *calendar_step;
    msgpack_zone *zone, *calendar_zone;
};

static uint64_t hash_of(const struct commit *commit, unsigned kind, qshm_bytes bytes)
{
    return hash_bytes(commit->store->blobs.seed + kind, bytes.bytes, bytes.length);
}

static qshm_status prune(struct commit *commit, enum tag tag, enum action action, qshm_error *err)
{
    qshm_batch *batch = commit->batch;
    char text[KEY_ROOM];
    struct request request = {action, .key = text};
    struct declared declared = {commit->store, tag, batch->source, commit->zone, 0};
    for (qshm_bytes key = {text, 0}; (key.length = read_next_declared(&declared, text));) {
        if (batch_find(batch, change_subject(&request), key))
            continue;
        if (!census_reserve(&commit->pruned, 1))
            return fail_memory(err);
        if (tag == TAG_JOB)
            *census_at(&commit->pruned, hash_of(commit, TAG_JOB, key)) = 1;
        TRY(script_add(&batch->script, &request, key, err));
    }
    return QSHM_OK;
}

static qshm_status put_in_order(struct commit *commit, qshm_error *err)
{
    const struct script *script = &commit->batch->script;
    size_t starts[ACTION_COUNT + 1] = {0};
    commit->ordered.bytes = script->bytes;
    commit->ordered.count = script->count;
    commit->ordered.steps = calloc(script->count + 1, sizeof *script->steps);
    if (!commit->ordered.steps)
        return fail_memory(err);
    for (size_t i = 0; i < script->count; i++)
        starts[script->steps[i].action + 1]++;
    for (size_t action = 1; action < ACTION_COUNT; action++)
        starts[action] += starts[action - 1];
    for (size_t i = 0; i < script->count; i++)
        commit->ordered.steps[starts[script->steps[i].action]++] = script->steps[i];
    return QSHM_OK;
}

static enum fate fate_of_job(const struct commit *commit, const struct key *key)
{
    char text[KEY_ROOM];
    qshm_bytes full = {text, key_format(key, text)};
    const struct step *step = batch_find(commit->batch, QSHM_JOBS, full);
    if (step)
        return step->action == DO_PUT_JOB ? FATE_STORED : FATE_REMOVED;
    return census_get(&commit->pruned, hash_of(commit, TAG_JOB, full)) ? FATE_REMOVED
                                                                       : FATE_UNTOUCHED;
}

/* Tells a trigger what the rest of the batch does to the things that it needs. */
static qshm_status acquaint(struct commit *commit, struct change *change, bool came_with_job,
                            qshm_error *err)
{
    const struct trigger_draft *draft = &change->trigger;
    change->job_fate = came_with_job ? FATE_STORED : fate_of_job(commit, &draft->job);
    if (draft->flags & TRIGGER_FOLLOWS)
        change->leader_fate = fate_of_job(commit, &draft->leader);
    const struct step *step = NULL;
    if (draft->calendar.length) {
        if (!census_reserve(&commit->used, 1))
            return fail_memory(err);
        *census_at(&commit->used, hash_of(commit, TAG_CALENDAR, draft->calendar)) = 1;
        step = batch_find(commit->batch, QSHM_CALENDARS, draft->calendar);
    }
    if (step && step != commit->calendar_step) {
        msgpack_zone_clear(commit->calendar_zone);
        TRY(script_prepare(commit->store, &commit->ordered, step, &commit->calendar,
                           commit->calendar_zone, err));
        commit->calendar_step = step;
    }
    change->calendar_fate = step ? FATE_STORED : FATE_UNTOUCHED;
    change_foresee(commit->store, change, step ? &commit->calendar.calendar : NULL);
    return QSHM_OK;
}

static qshm_status prepare(struct commit *commit, size_t first, size_t count, qshm_error *err)
{
    msgpack_zone_clear(commit->zone);
    for (size_t i = 0; i < count; i++) {
        const struct step *step = &commit->ordered.steps[first + i];
        TRY(script_prepare(commit->store, &commit->ordered, step, &commit->changes[i], commit->zone,
                           err));
        if (step->action == DO_PUT_TRIGGER)
            TRY(acquaint(commit, &commit->changes[i], step->came_with_job, err));
    }
    return QSHM_OK;
}

static void record_outcomes(struct commit *commit, size_t first, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const struct change *change = &commit->changes[i];
        bool spared = change->request.action == DO_REMOVE_CALENDAR &&
                      census_get(&commit->used, hash_of(commit, TAG_CALENDAR, change->key.name));
        commit->ordered.steps[first + i].outcome = spared ? QSHM_UNCHANGED : change->outcome;
    }
}

static void need_bytes(struct commit *commit, qshm_bytes bytes)
{
    if (bytes.length && !(*census_at(&commit->seen, hash_of(commit, TAG_BLOB, bytes)))++ &&
        !blob_find(&commit->store->blobs, bytes))
        commit->needs.slots[TAG_BLOB] += blob_chunks_for(bytes.length);
}

static void need_name(struct commit *commit, qshm_bytes name)
{
    if (name.length > NAME_INLINE)
        need_bytes(commit, name);
}

static void need_record(struct commit *commit, enum tag tag, qshm_bytes name)
{
    if (!index_find(&commit->store->arenas[tag], 0, name) &&
        !(*census_at(&commit->seen, hash_of(commit, tag, name)))++) {
        commit->needs.slots[tag]++;
        need_name(commit, name);
    }
}

static qshm_status need_place_after(struct commit *commit, const struct trigger_draft *draft,
                                    qshm_error *err)
{
    const qshm_store *store = commit->store;
    const struct trigger *old = trigger_find(store, &draft->key);
    uint32_t leader = key_find(store, TAG_JOB, &draft->leader);
    char text[KEY_ROOM];
    uint32_t *added =
        census_at(&commit->seen,
                  hash_of(commit, TAG_JOB, (qshm_bytes){text, key_format(&draft->leader, text)}));
    *added += follower_places(draft->data.length);
    if (old && old->flags & TRIGGER_FOLLOWS && old->follows.leader == leader)
        *added -= follower_places(blob_length(&store->blobs, old->data));
    if (*added + places_after(store, job_at(store, leader)) > QSHM_FOLLOWERS_MAX)
        return fail_followers(&draft->leader, err);
    return QSHM_OK;
}

/* Bulk work cannot find out by trying, as one hold does, so it counts all that it will take. */
static qshm_status count_needs(struct commit *commit, const struct change *change, qshm_error *err)
{
    switch (change->outcome == QSHM_UNCHANGED ? DO_NOTHING : change->request.action) {
    case DO_PUT_JOB:
        need_record(commit, TAG_GROUP, change->job.key.group);
        need_record(commit, TAG_QUEUE, change->job.queue);
        need_name(commit, change->job.key.name);
        need_bytes(commit, change->job.terms);
        need_bytes(commit, change->job.command);
        need_bytes(commit, change->job.data);
        return QSHM_OK;
    case DO_PUT_TRIGGER:
        need_record(commit, TAG_GROUP, change->trigger.key.group);
        need_name(commit, change->trigger.key.name);
        need_bytes(commit, change->trigger.plan);
        need_bytes(commit, change->trigger.data);
        return change->trigger.flags & TRIGGER_FOLLOWS
                   ? need_place_after(commit, &change->trigger, err)
                   : QSHM_OK;
    case DO_PUT_CALENDAR:
        need_name(commit, change->calendar.name);
        need_bytes(commit, change->calendar.definition);
        need_bytes(commit, change->calendar.source);
        return QSHM_OK;
    case DO_LIMIT_QUEUE:
        need_record(commit, TAG_QUEUE, change->key.name);
        return QSHM_OK;
    default:
        return QSHM_OK;
    }
}

static qshm_status check_span(struct commit *commit, struct txn *txn, size_t count, qshm_error *err)
{
    for (size_t i = 0; i < count; i++) {
        TRY(change_check(txn, &commit->changes[i], &commit->needs, err));
        TRY(count_needs(commit, &commit->changes[i], err));
    }
    return QSHM_OK;
}

static qshm_status check_in_bulk(struct commit *commit, qshm_error *err)
{
    const struct script *script = &commit->ordered;
    for (size_t first = 0, count; first < script->count; first += count) {
        struct txn txn;
        count = script_span(script, first);
        TRY(prepare(commit, first, count, err));
        if (!census_reserve(&commit->seen, count * NAMES_PER_CHANGE))
            return fail_memory(err);
        TRY(hold_begin(commit->store, &txn, HOLD_BULK, err));
        TRY(hold_end(&txn, check_span(commit, &txn, count, err), err));
        record_outcomes(commit, first, count);
        bulk_pause(commit->store, first + count, 2 * script->count);
    }
    return QSHM_OK;
}

/* Stages only the steps that change something; the others are moved behind those. */
static qshm_status make_in_bulk(struct commit *commit, bool dry_run, qshm_error *err)
{
    struct script changing = commit->ordered;
    TRY(bulk_begin(commit->store, err));
    TRY(check_in_bulk(commit, err));
    changing.count = 0;
    for (size_t i = 0; i < commit->ordered.count && !dry_run; i++) {
        struct step step = changing.steps[i];
        if (step.outcome != QSHM_UNCHANGED) {
            changing.steps[i] = changing.steps[changing.count];
            changing.steps[changing.count++] = step;
        }
    }
    return bulk_commit(commit->store, &changing, &commit->needs, err);
}

static qshm_status make(struct commit *commit, unsigned flags, qshm_error *err)
{
    qshm_store *store = commit->store;
    bool dry_run = flags & QSHM_DRY_RUN;
    if (flags & QSHM_PRUNE) {
        TRY(prune(commit, TAG_TRIGGER, DO_REMOVE_TRIGGER, err));
        TRY(prune(commit, TAG_JOB, DO_REMOVE_JOB, err));
        TRY(prune(commit, TAG_CALENDAR, DO_REMOVE_CALENDAR, err));
    }
    TRY(put_in_order(commit, err));
    size_t count = commit->ordered.count;
    /* One hold finds out what fits by trying, which a dry run may not do. */
    if (!dry_run && script_span(&commit->ordered, 0) == count) {
        TRY(prepare(commit, 0, count, err));
        qshm_status status = changes_make_at_once(store, commit->changes, count, err);
        record_outcomes(commit, 0, count);
        if (status != QSHM_NONE)
            return status;
    }
    TRY(bulk_lock(store, err));
    qshm_status status = bulk_end(store, make_in_bulk(commit, dry_run, err), err);
    store_compact_if_due(store, JOURNAL_COMPACT_NOW); /* before a worker is held up by that */
    bulk_unlock(store);
    return status;
}

qshm_status qshm_batch_commit(qshm_batch *batch, unsigned flags, qshm_change_fn *report,
                              void *context, qshm_error *err)
{
    TRY(flags_check(flags, QSHM_REPLACE | QSHM_UPDATE_TRIGGERS | QSHM_PRUNE | QSHM_DRY_RUN, err));
    if (flags & QSHM_PRUNE && !batch->source)
        return fail(err, QSHM_EINVAL,
                    "only a batch with a source can prune\nName one in qshm_batch_open.");
    struct commit *commit = calloc(1, sizeof *commit);
    if (!commit)
        return fail_memory(err);
    commit->batch = batch;
    commit->store = batch->store;
    commit->zone = batch->zone;
    commit->calendar_zone = msgpack_zone_new(MSGPACK_ZONE_CHUNK_SIZE);
    commit->ordered.common = (struct request){.source = batch->source,
                                              .flags = flags & ~(unsigned)QSHM_PRUNE,
                                              .now_ms = store_now(batch->store)};
    size_t own_count = batch->script.count, own_bytes = batch->script.used;
    qshm_status status = commit->calendar_zone ? make(commit, flags, err) : fail_memory(err);
    for (size_t i = 0; report && status == QSHM_OK && i < commit->ordered.count; i++) {
        const struct step *step = &commit->ordered.steps[i];
        report(context, step->subject, step_key(&commit->ordered, step), step->outcome);
    }
    batch->script.count = own_count;
    batch->script.used = own_bytes;
    msgpack_zone_clear(batch->zone);
    msgpack_zone_free(commit->calendar_zone);
    census_free(&commit->pruned);
    census_free(&commit->used);
    census_free(&commit->seen);
    free(commit->ordered.steps);
    free(commit);
    if (status == QSHM_OK)
        store_compact_if_due(batch->store, JOURNAL_COMPACT_NOW);
    return status;
}
