/* trigger.h - the life of a trigger's record. */
#ifndef QSHM_STORE_TRIGGER_H
#define QSHM_STORE_TRIGGER_H

#include "store/draft.h"
#include "store/txn.h"

const struct trigger *trigger_find(const qshm_store *store, const struct key *key);
/* For a ghost or an extra fire: the trigger of its job that has its name now, or NULL. */
const struct trigger *trigger_namesake(const qshm_store *store, const struct trigger *keyless);
/* Whether the draft says the same, whatever its source. */
bool trigger_is_same(const qshm_store *store, const struct trigger *trigger,
                     const struct trigger_draft *draft);

/* One frame of the journal takes the fires of all a job's followers, data and all. So of the
 * QSHM_FOLLOWERS_MAX places after a job, a trigger with much data takes several. */
#define FOLLOWER_PLACE_BYTES 4096

static inline uint32_t follower_places(size_t data_length)
{
    return 1 + (uint32_t)(data_length / FOLLOWER_PLACE_BYTES);
}

uint32_t places_after(const qshm_store *store, const struct job *leader);
qshm_status fail_followers(const struct key *leader, qshm_error *err);

/* A job's list has its extra fires, the latest first, and then its triggers, the oldest first. So
 * either kind is added in one step, and the first is found without the second. Never 0. */
static inline uint64_t place_in_job(const struct trigger *trigger)
{
    uint64_t middle = UINT64_C(1) << 63, serial = trigger->record.serial;
    return trigger->flags & TRIGGER_EXTRA ? middle - serial : middle + serial;
}

#define LINKS_PER_STEP 64 /* that are only followed */

/* A recovery is one too. */
static inline bool trigger_is_pending_retry(const struct trigger *trigger)
{
    return trigger->flags & TRIGGER_EXTRA && trigger->extra.due_ms && trigger->extra.attempt > 1;
}

/* Gives a blank record, which has its name, to its group and to `job`. It has no state yet. */
void trigger_join(struct txn *txn, struct trigger *trigger, const struct job *job, unsigned flags);
/* Makes a record from a draft, in place of `old` (may be NULL), which has its key. It has no state
 * yet. */
qshm_status trigger_make(struct txn *txn, const struct trigger_draft *draft,
                         const struct trigger *old, struct trigger **trigger, qshm_error *err);
/* Stores and starts a trigger, in place of the one with its key, and of `replaced` (may be NULL).
 */
qshm_status trigger_put(struct txn *txn, const struct trigger_draft *draft,
                        const struct trigger *replaced, qshm_error *err);
uint32_t walk_next_trigger(const qshm_store *store, const struct walk *walk);
void trigger_remove(struct txn *txn, const struct trigger *trigger);
/* Only a hint: it will soon be removed, and its job too if that has no other. */
void trigger_prefetch_removal(const qshm_store *store, const struct trigger *trigger);
bool job_tries_again(const qshm_store *store, const struct job *job);
/* For one that has no fire left: removes it, unless it must be remembered, or has a run that may
 * yet be tried again. */
void trigger_finish(struct txn *txn, const struct trigger *trigger);

/* For the end of the hold. */
void trigger_free_if_unused(struct txn *txn, uint32_t slot);

#endif
