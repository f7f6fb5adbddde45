/* order.h - the order in which triggers fire: by time, then priority, then key.
 * A job keeps its waiting triggers in a treap. Its queue's due index has the earliest of them,
 * unless the job is busy. So a job blocks or unblocks any number of triggers in one step. */
#ifndef QSHM_STORE_ORDER_H
#define QSHM_STORE_ORDER_H

#include "store/txn.h"

#define PRIORITY_BITS 16

static inline bool trigger_is_queued(const struct trigger *trigger)
{
    return trigger->state == QSHM_WAITING && trigger->progress.next_ms;
}

/* A trigger whose next time is still to be found comes first, so that a worker will find it. */
static inline int64_t trigger_due_ms(const struct trigger *trigger)
{
    return trigger->progress.searching
               ? 0
               : (int64_t)((uint64_t)trigger->progress.next_ms + trigger->delay_ms);
}

static inline int64_t entry_due_ms(const struct due_entry *entry)
{
    return (int64_t)(entry->when >> PRIORITY_BITS);
}

static inline uint64_t order_when(const struct trigger *trigger)
{
    return (uint64_t)trigger_due_ms(trigger) << PRIORITY_BITS |
           (uint16_t)(INT16_MAX - trigger->priority);
}

/* The item is the trigger, and the link is its job. */
static inline struct due_entry order_entry(const qshm_store *store, const struct trigger *trigger)
{
    return (struct due_entry){order_when(trigger), trigger->rank, trigger_slot(store, trigger),
                              trigger->job};
}

/* For struct due, with the store as context. */
due_tie_fn order_tie;
bool order_precedes(const qshm_store *store, const struct trigger *a, const struct trigger *b);
uint32_t order_weight(uint32_t slot);
/* For a new trigger of the group. */
uint64_t order_rank(struct txn *txn, uint32_t group, const union name *name);
uint64_t order_rank_in(const qshm_store *store, uint32_t group, const union name *name);

/* A queued trigger leaves before its time or its state changes, and enters afterwards. Either may
 * take its job out of the due index, so order_index must follow. */
void order_leave(struct txn *txn, const struct job *job, const struct trigger *trigger);
void order_enter(struct txn *txn, const struct job *job, const struct trigger *trigger);
/* Puts the job in its queue's due index, or takes it out, as it now should be. */
void order_index(struct txn *txn, const struct job *job);
void order_unindex(struct txn *txn, const struct job *job);

#endif
