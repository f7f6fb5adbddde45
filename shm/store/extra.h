/* extra.h - fires outside any schedule: retries, recoveries, manual fires, and fires that follow
 * another job. Each is a one-shot trigger without a key. It shares its origin's name and data, so
 * it needs nothing but a slot, and slots are set aside for it. */
#ifndef QSHM_STORE_EXTRA_H
#define QSHM_STORE_EXTRA_H

#include "store/txn.h"

/* Whether another fits. Those that are `owed`, for a run that was started, get further room. */
bool extra_fits(const struct txn *txn, bool owed);
/* Makes one without a state, under the name of `origin`. It takes over the data's blob. */
struct trigger *extra_make(struct txn *txn, const struct job *job, uint32_t group,
                           const union name *name, uint32_t data, unsigned flags);
/* Adds a fire of the origin's job, like one of the origin's own, or else records it as skipped. */
bool extra_add(struct txn *txn, const struct trigger *origin, struct extra extra, bool owed);
/* For a fire of `leader` that has had its last attempt. */
void extra_add_followers(struct txn *txn, const struct job *leader, qshm_outcome outcome);
qshm_status extra_add_manual(struct txn *txn, const struct job *job, qshm_bytes data,
                             uint64_t *ticket, qshm_error *err);

/* They lead the job's list. */
#define EACH_EXTRA_OF(slot, store, job)                                                            \
    for (uint32_t slot = (job)->first_trigger; trigger_at(store, slot)->flags & TRIGGER_EXTRA;     \
         (slot) =                                                                                  \
             list_next(&(store)->arenas[TAG_TRIGGER], TRIGGER_IN_JOB, (job)->first_trigger, slot))

/* What a fire of the trigger is an attempt at. */
static inline struct extra extra_of(const struct trigger *trigger, int64_t scheduled_ms)
{
    return trigger->flags & TRIGGER_EXTRA ? trigger->extra
                                          : (struct extra){.scheduled_ms = scheduled_ms,
                                                           .attempt = 1,
                                                           .cause = QSHM_CAUSE_SCHEDULE};
}

#endif
