#include "store/hold.h"

#include "store/emit.h"
#include "store/event.h"
#include "store/job.h"
#include "store/names.h"
#include "store/timing.h"
#include "store/trigger.h"
#include "store/watch.h"

qshm_status fail_retired(const qshm_store *store, qshm_error *err)
{
    return fail(err, QSHM_ERETIRED,
                "the segment of the store in %s has been taken out of service\n"
                "Close the store and open it again.",
                store->dir);
}

qshm_status fail_damaged(const qshm_store *store, const char *what, qshm_error *err)
{
    return fail(err, QSHM_ECORRUPT,
                "the segment of the store in %s is damaged: %s\nRun \"qctl check\".", store->dir,
                what);
}

static void publish(qshm_store *store)
{
    struct header *header = store->header;
    KILLPOINT();
    ring_publish(&header->events, header->totals.events.sequence);
    if (store->journal)
        journal_publish(store->journal, header->totals.journal_head);
}

static OUT_OF_LINE qshm_status repair(qshm_store *store, qshm_error *err)
{
    struct undo undo = store->undo;
    TRY(store_check_in_service(store, err));
    if (!undo_repair(&undo))
        return fail_damaged(store, "its undo log makes no sense", err);
    store->header->tally.repairs++;
    publish(store);
    return QSHM_OK;
}

static qshm_status lock(qshm_store *store, int64_t *now_ms, qshm_error *err)
{
    struct header *header = store->header;
    if (!mutex_try(&header->lock)) {
        TRY(mutex_lock(&header->lock, store->options.timeout_ms, "the store's lock", err));
        if (!store->options.clock) /* the caller's clock must not be called under the lock */
            *now_ms = store_now(store);
    }
    if (__builtin_expect(header->undo.state || header->mapping.retired, 0)) {
        qshm_status status = repair(store, err);
        if (status != QSHM_OK)
            mutex_unlock(&header->lock);
        return status;
    }
    return QSHM_OK;
}

qshm_status store_lock(qshm_store *store, qshm_error *err)
{
    int64_t now_ms;
    return lock(store, &now_ms, err);
}

OUT_OF_LINE qshm_status fail_disk(const qshm_store *store, qshm_error *err)
{
    int cause = journal_failure(store->journal);
    if (!cause)
        return fail(
            err, QSHM_ETIMEOUT,
            "process %d is holding up the journal in %s\nIf it is stopped, continue or kill it.",
            journal_holder(store->journal), store->dir);
    return fail(err, QSHM_EDISK,
                "could not write to %s: %s; nothing is changed or started meanwhile\n"
                "Free some room or mend the disk, and the store will go on by itself.",
                store->dir, strerror(cause));
}

/* Sees that the ring can take a frame, and that the disk works. Holds the lock only on success. */
static OUT_OF_LINE qshm_status await_journal(struct txn *txn, qshm_error *err)
{
    qshm_store *store = txn->store;
    for (;;) {
        uint64_t head = store->header->totals.journal_head;
        if (!journal_failure(store->journal) &&
            journal_room(store->journal, head) >= JOURNAL_FRAME_MAX)
            return QSHM_OK;
        publish(store);
        mutex_unlock(&store->header->lock);
        txn->disk_failing =
            journal_flush(store->journal, head, NULL) != QSHM_OK || journal_failure(store->journal);
        if (txn->disk_failing && txn->kind != HOLD_WORK)
            return fail_disk(store, err);
        TRY(lock(store, &txn->now_ms, err));
        if (txn->disk_failing)
            return QSHM_OK;
    }
}

qshm_status hold_begin_at(qshm_store *store, struct txn *txn, enum hold_kind kind, int64_t now_ms,
                          qshm_error *err)
{
    TRY(store_check_writable(store, err));
    txn->store = store;
    txn->kind = kind;
    txn->flush = kind == HOLD_CHANGE ? FLUSH_WHAT_IT_SAW
                 : kind == HOLD_WORK ? FLUSH_IF_IT_WROTE
                                     : FLUSH_LATER;
    txn->now_ms = now_ms;
    txn->disk_failing = txn->worker_left = false;
    txn->steps = txn->deferred_count = txn->stirred_count = txn->search_count = 0;
    TRY(lock(store, &txn->now_ms, err));
    if (store->journal)
        TRY(await_journal(txn, err));
    txn->undo = store->undo;
    txn->totals = undo_bytes(&txn->undo, &store->header->totals, sizeof *txn->totals);
    txn->first_event = txn->totals->events;
    return QSHM_OK;
}

static OUT_OF_LINE void free_deferred(struct txn *txn)
{
    static void (*const free_if_unused[ARENA_COUNT])(struct txn *, uint32_t) = {
        [TAG_JOB] = job_free_if_unused,
        [TAG_TRIGGER] = trigger_free_if_unused,
        [TAG_GROUP] = group_free_if_unused,
        [TAG_QUEUE] = queue_free_if_unused,
        [TAG_CALENDAR] = calendar_free_if_removed};
    const struct deferred *deferred = txn->store->workspace->deferred;
    for (uint32_t i = 0; i < txn->deferred_count; i++)
        if (deferred[i].tag == TAG_BLOB)
            blob_drop(&txn->undo, &txn->store->blobs, deferred[i].slot);
        else
            free_if_unused[deferred[i].tag](txn, deferred[i].slot);
}

static qshm_status commit(struct txn *txn, qshm_error *err)
{
    qshm_store *store = txn->store;
    for (uint32_t i = 0; i < txn->deferred_count; i++)
        if (store->workspace->deferred[i].tag == TAG_JOB)
            job_remove_if_bereft(txn, store->workspace->deferred[i].slot);
    if (store->journal && txn->kind != HOLD_LOAD)
        TRY(emit_changes(txn, err));
    if (txn->deferred_count)
        free_deferred(txn);
    undo_commit(&txn->undo);
    publish(store);
    events_tally(txn);
    return QSHM_OK;
}

/* Ends the hold, and raises `*unflushed` to what its caller must see on disk. */
static qshm_status release(struct txn *txn, qshm_status status, uint64_t *unflushed,
                           qshm_error *err)
{
    qshm_store *store = txn->store;
    uint64_t head = txn->totals->journal_head;
    struct calls calls;
    calls.count = calls.everyone = 0;
    if (status == QSHM_OK)
        status = commit(txn, err);
    if (status != QSHM_OK) {
        undo_rollback(&txn->undo);
        txn->search_count = 0;
        publish(store);
    }
    if (txn->stirred_count)
        watch_staff(txn, &calls);
    if (txn->flush == FLUSH_WHAT_IT_SAW ||
        (txn->flush == FLUSH_IF_IT_WROTE && txn->totals->journal_head != head))
        *unflushed = txn->totals->journal_head;
    mutex_unlock(&store->header->lock);
    KILLPOINT();
    if (calls.count || calls.everyone)
        watch_wake_all(store, &calls);
    return status;
}

/* Whatever is left undone here, the next worker to reach the trigger does. */
static OUT_OF_LINE void finish_search(qshm_store *store, uint32_t slot, uint64_t serial,
                                      uint64_t *unflushed)
{
    const struct trigger *trigger = trigger_at(store, slot);
    struct txn txn;
    do {
        hold_give_way(store);
        if (hold_begin(store, &txn, HOLD_WORK, NULL) != QSHM_OK)
            return;
        if (trigger->record.serial == serial && trigger->flags & TRIGGER_LIVE &&
            trigger->progress.searching && !txn.disk_failing)
            trigger_search(&txn, trigger);
    } while (release(&txn, QSHM_OK, unflushed, NULL) == QSHM_OK && txn.search_count);
}

qshm_status hold_end(struct txn *txn, qshm_status status, qshm_error *err)
{
    qshm_store *store = txn->store;
    uint64_t unflushed = 0;
    status = release(txn, status, &unflushed, err);
    for (uint32_t i = 0; i < txn->search_count; i++)
        finish_search(store, txn->searches[i].slot, txn->searches[i].serial, &unflushed);
    if (!unflushed)
        return status;
    /* A refusal, too, rests on what it saw; but it has changed nothing, so it is not in doubt. */
    qshm_status flushed = journal_flush(store->journal, unflushed, status == QSHM_OK ? err : NULL);
    return status == QSHM_OK ? flushed : status;
}

void hold_give_way(qshm_store *store)
{
    mutex_give_way(&store->header->lock);
}

qshm_status store_flush(qshm_store *store, qshm_error *err)
{
    struct txn txn;
    if (!store->journal)
        return QSHM_OK;
    TRY(hold_begin(store, &txn, HOLD_WORK, err));
    txn.flush = FLUSH_WHAT_IT_SAW;
    return hold_end(&txn, QSHM_OK, err);
}

OUT_OF_LINE void store_compact_if_due(qshm_store *store, enum journal_need need)
{
    if (!store->journal || journal_need(store->journal) < need)
        return;
    /* Whoever is making a large change compacts at its end, and has no fires to be late for. */
    int32_t large_change = mutex_holder(&store->header->bulk_lock);
    if (!large_change || large_change == process_id)
        journal_compact(store->journal, store_now(store), false, NULL);
}
