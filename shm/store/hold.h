/* hold.h - takes and releases the store's lock. Every change to the segment lies between these. */
#ifndef QSHM_STORE_HOLD_H
#define QSHM_STORE_HOLD_H

#include "base/process.h"
#include "store/txn.h"

static inline int64_t store_now(const qshm_store *store)
{
    return store->options.clock ? store->options.clock(store->options.context)
                                : clock_ms(CLOCK_REALTIME);
}

#define MEMORY_STORE_IS_LOST                                                                       \
    "A memory store has no other copy: restore a backup, or \"qctl destroy\" it and declare its "  \
    "jobs again."

qshm_status fail_retired(const qshm_store *store, qshm_error *err);
qshm_status fail_damaged(const qshm_store *store, const char *what, qshm_error *err);
/* For a hold that found `disk_failing`. */
qshm_status fail_disk(const qshm_store *store, qshm_error *err);

static inline qshm_status store_check_in_service(const qshm_store *store, qshm_error *err)
{
    return store->header->mapping.retired ? fail_retired(store, err) : QSHM_OK;
}

static inline qshm_status store_check_writable(const qshm_store *store, qshm_error *err)
{
    if (store->viewer)
        return fail(err, QSHM_EMISUSE,
                    "the store was opened only to be looked at\nOpen it without QSHM_OPEN_VIEW.");
    return QSHM_OK;
}

/* Locks, and repairs what a dead holder left; for one who will change nothing. */
qshm_status store_lock(qshm_store *store, qshm_error *err);
/* The same, as the start of a hold. `now_ms` is what store_now has just said. */
qshm_status hold_begin_at(qshm_store *store, struct txn *txn, enum hold_kind kind, int64_t now_ms,
                          qshm_error *err);

static inline qshm_status hold_begin(qshm_store *store, struct txn *txn, enum hold_kind kind,
                                     qshm_error *err)
{
    return hold_begin_at(store, txn, kind, store_now(store), err);
}

/* Commits if `status` is QSHM_OK, else rolls back. Then unlocks, wakes and flushes. Returns
 * `status`, or QSHM_EDISK having rolled back, or QSHM_EDOUBT having committed. */
qshm_status hold_end(struct txn *txn, qshm_status status, qshm_error *err);
/* Between the holds of long work. */
void hold_give_way(qshm_store *store);
/* Waits until all that has been committed is on disk. */
qshm_status store_flush(qshm_store *store, qshm_error *err);
/* Compacts if the need is at least `need`. A failure is left for a later call to meet. */
void store_compact_if_due(qshm_store *store, enum journal_need need);

#endif
