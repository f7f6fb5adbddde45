/* sweep.h - work on many triggers, a hold's worth at a time.
 * Each function returns false when the hold is spent, and goes on from `walk` in the next. Doing a
 * sweep again from its start is harmless. */
#ifndef QSHM_STORE_SWEEP_H
#define QSHM_STORE_SWEEP_H

#include "store/codec.h"
#include "store/txn.h"

struct sweep {
    enum action action; /* DO_PUT_CALENDAR and DO_UPDATE_ZONE find next times again */
    enum scope scope;
    uint32_t slot; /* of the trigger, job, calendar or zone; for QSHM_EQUALS, of the group */
    qshm_match match;
    const char *pattern;
};

bool sweep_step(struct txn *txn, const struct sweep *sweep, struct walk *walk);
bool sweep_remove_job(struct txn *txn, const struct job *job);
bool sweep_clear(struct txn *txn, struct walk *walk);

#endif
