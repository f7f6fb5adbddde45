/* timing.h - what moves a trigger's next time other than a fire. Each may remove the trigger. */
#ifndef QSHM_STORE_TIMING_H
#define QSHM_STORE_TIMING_H

#include "store/definition.h"
#include "store/txn.h"

static inline bool trigger_is_late(const struct txn *txn, const struct trigger *trigger)
{
    const struct schedule *schedule = &plan_of(txn->store, trigger)->schedule;
    return schedule->misfire != QSHM_MISFIRE_IGNORE &&
           !(trigger->flags & (TRIGGER_EXTRA | TRIGGER_AT_BOOT)) && trigger->progress.next_ms &&
           !trigger->progress.searching &&
           trigger->progress.next_ms + trigger->delay_ms <=
               txn->now_ms - schedule->misfire_threshold_ms;
}

/* Applies the policy of a trigger that is late. False if that leaves it as it is. A NULL reason is
 * worked out from the job. */
bool trigger_misfire(struct txn *txn, const struct trigger *trigger, const char *reason);
/* Goes on with a pending search. */
void trigger_search(struct txn *txn, const struct trigger *trigger);
/* As far as its calendar goes. */
bool trigger_is_allowed_at(const qshm_store *store, const struct trigger *trigger, int64_t ms);
/* Finds the next time again, after its calendar or its zone has changed. */
void trigger_reschedule(struct txn *txn, const struct trigger *trigger);
/* Passes over the times that are due, whatever the policy. */
void trigger_skip_overdue(struct txn *txn, const struct trigger *trigger, const char *reason);

#endif
