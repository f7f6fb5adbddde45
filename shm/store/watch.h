/* watch.h - which idle workers sleep until when.
 *
 * For each queue one idle worker watches the clock, and a second covers for it a little later. The
 * rest sleep until called. All of this is hints outside the undo log: every sleep is capped, and a
 * worker that wakes looks for itself, so a death here costs time and nothing else. */
#ifndef QSHM_STORE_WATCH_H
#define QSHM_STORE_WATCH_H

#include "store/txn.h"

#define WATCH_MS 250 /* the longest sleep on duty, which bounds the time to notice a death */
#define CALLS_MAX 16

/* Workers to wake once the lock is released. */
struct calls {
    uint32_t count;
    bool everyone;
    uint16_t workers[CALLS_MAX];
};

static inline void calls_add(struct calls *calls, uint16_t worker)
{
    if (calls->count < CALLS_MAX)
        calls->workers[calls->count++] = worker;
    else
        calls->everyone = true;
}

/* Makes a worker idle, and returns when it should wake. */
int64_t watch_rest(struct txn *txn, uint16_t worker);
void watch_leave_idle(struct txn *txn, uint16_t worker);

static inline void watch_leave(struct txn *txn, uint16_t worker)
{
    if (txn->store->seats[worker].idle)
        watch_leave_idle(txn, worker);
}

/* After the commit: sees that each stirred queue is watched, by workers who will wake in time. */
void watch_staff(struct txn *txn, struct calls *calls);
void watch_recount(struct txn *txn);

/* These are for outside the lock. */
void watch_wake_all(qshm_store *store, const struct calls *calls);
void watch_wake(qshm_store *store, uint32_t worker);

#define WAKE_NAME_BYTES 16
/* The FIFO, in the store's directory, of a worker that has a descriptor. */
void watch_fifo_name(uint32_t worker, char name[WAKE_NAME_BYTES]);

#endif
