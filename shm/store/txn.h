/* txn.h - one hold of the store's lock, as the code that changes records sees it.
 *
 * Records are const until an _edit function has logged them. Nothing is freed during a hold: what
 * may have become garbage is deferred, so that the end of the hold can still read it, to journal
 * its removal, and so that no chunk is used again before the commit. */
#ifndef QSHM_STORE_TXN_H
#define QSHM_STORE_TXN_H

#include "store/layout.h"

#define HOLD_STEPS 256 /* of about a microsecond each */
#define STIRRED_MAX (2 * QSHM_WORKER_QUEUES_MAX)
#define SEARCHES_MAX 4
#define TAG_BLOB 0

enum hold_kind {
    HOLD_CHANGE, /* refused while the disk fails; starts with FLUSH_WHAT_IT_SAW */
    HOLD_WORK,   /* always allowed; starts with FLUSH_IF_IT_WROTE */
    HOLD_BULK,   /* refused while the disk fails; may use the spare slots */
    HOLD_LOAD    /* replays the files: no journal, no events */
};

enum flush { FLUSH_LATER, FLUSH_IF_IT_WROTE, FLUSH_WHAT_IT_SAW };

struct txn {
    struct undo undo;
    qshm_store *store;
    struct totals *totals;
    int64_t now_ms;
    struct ring_place first_event;
    enum hold_kind kind;
    enum flush flush; /* what its end waits for */
    bool disk_failing;
    bool worker_left; /* an idle worker has started a run */
    uint32_t steps, deferred_count, stirred_count, search_count;
    struct {
        uint32_t slot;
        uint64_t serial;
    } searches[SEARCHES_MAX];      /* triggers whose next time is still to be found */
    uint16_t stirred[STIRRED_MAX]; /* queues whose idle workers may need waking */
};

#define RECORD_EDIT(type, noun, tag)                                                               \
    static inline struct type *noun##_edit(struct txn *txn, const struct type *record)             \
    {                                                                                              \
        return undo_record(&txn->undo, record, sizeof *record, tag);                               \
    }

RECORD_EDIT(job, job, TAG_JOB)
RECORD_EDIT(trigger, trigger, TAG_TRIGGER)
RECORD_EDIT(group, group, TAG_GROUP)
RECORD_EDIT(queue, queue, TAG_QUEUE)
RECORD_EDIT(named_calendar, calendar, TAG_CALENDAR)
RECORD_EDIT(named_zone, zone, TAG_ZONE)
RECORD_EDIT(run, run, TAG_RUN)
RECORD_EDIT(worker, worker, TAG_WORKER)

static inline struct counts *counts_edit(struct txn *txn)
{
    return undo_record(&txn->undo, &txn->store->header->counts, sizeof(struct counts), TAG_COUNTS);
}

static inline struct bulk *bulk_edit(struct txn *txn)
{
    return undo_record(&txn->undo, &txn->store->header->bulk, sizeof(struct bulk), TAG_BULK);
}

/* Asks the end of the hold to drop a blob, or to free a record if nothing needs it by then. */
static inline void txn_defer(struct txn *txn, unsigned tag, uint32_t slot)
{
    if (slot)
        txn->store->workspace->deferred[txn->deferred_count++] = (struct deferred){tag, slot};
}

static inline void txn_stir(struct txn *txn, uint16_t queue)
{
    uint32_t count = txn->stirred_count;
    if (txn->store->header->sleepers && count < STIRRED_MAX &&
        !(count && txn->stirred[count - 1] == queue))
        txn->stirred[txn->stirred_count++] = queue;
}

/* Whether the hold should end before it takes on more work. */
static inline bool txn_is_spent(const struct txn *txn)
{
    return txn->steps >= HOLD_STEPS || undo_is_filling(&txn->undo) ||
           txn->deferred_count > DEFERRED_MAX / 4;
}

/* How many slots of an arena, or with TAG_BLOB how many chunks, are kept for a batch. */
static inline uint32_t txn_spare(const struct txn *txn, unsigned tag)
{
    return txn->kind == HOLD_BULK ? 0 : txn->store->header->bulk.spare[tag];
}

#endif
