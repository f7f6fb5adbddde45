/* run.h - the life of a run's record, under the lock. A run keeps its job and its trigger in the
 * segment, as ghosts if need be. */
#ifndef QSHM_STORE_RUN_H
#define QSHM_STORE_RUN_H

#include "store/event.h"

/* The worker's own slot, or a shared one, or NULL. */
const struct run *run_find_free(const qshm_store *store, uint16_t worker);
/* Ties a free slot to a trigger, as acquired. The trigger's state is left to the caller. */
struct run *run_open(struct txn *txn, const struct run *slot, uint16_t worker,
                     const struct trigger *trigger);
void run_acquire(struct txn *txn, const struct run *run);
/* Whether the acquisition is still its trigger's latest. */
bool run_holds_trigger(const qshm_store *store, const struct run *run);
void run_release(struct txn *txn, const struct run *run);

/* Counts the run against its job. */
void run_occupy(struct txn *txn, struct run *run, bool exclusive);
/* Fires the trigger, and tells of it in all the fields of `told` that are numbers. */
void run_start(struct txn *txn, const struct run *run, const struct keys *keys, qshm_run *told);
/* QSHM_NONE if its instruction reaches more triggers than a hold can; the hold must then fail. */
qshm_status run_end(struct txn *txn, const struct run *run, const qshm_result *result,
                    const struct keys *keys);
/* For one that could not be handed to its worker: it is offered again as the same attempt. */
void run_put_back(struct txn *txn, const struct run *run);

#endif
