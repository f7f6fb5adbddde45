/* fire.h - the steps of which claiming and Quartz's acquire, fire and complete are all made. */
#ifndef QSHM_STORE_FIRE_H
#define QSHM_STORE_FIRE_H

#include "store/worker.h"

/* Under the lock. */

/* The first trigger in the worker's queues that is due by `limit_ms`, misfires having been dealt
 * with. NULL if there is none, or with `*more` if the hold was spent on the way. */
const struct trigger *fire_pick(struct txn *txn, const qshm_worker *worker, int64_t limit_ms,
                                bool *more);
/* Ties the handle to a new run of the trigger. False if there is no slot for it. */
bool fire_open(struct txn *txn, struct run_handle *handle, const struct trigger *trigger);
void fire_start(struct txn *txn, struct run_handle *handle);

/* Outside it. */

qshm_status fail_no_run_slot(qshm_error *err);
/* Checks that the run is the calling thread's, and in that state. */
qshm_status handle_of(const qshm_run *run, enum run_state state, struct run_handle **handle,
                      qshm_error *err);
/* Given how the hold that started it ended, makes the run ready for the caller, or puts it back. */
qshm_status fire_deliver(const struct txn *txn, struct run_handle *handle, qshm_status status);
/* Puts back a run that could not be put back before. */
qshm_status fire_put_back(qshm_worker *worker, qshm_error *err);
/* Copies and checks a caller's result. `complaint` is where a message about its data goes. */
qshm_status result_adopt(const struct run_handle *handle, const qshm_result *given,
                         qshm_result *result, qshm_error *complaint, qshm_error *err);
/* Ends a run in a hold of its own. */
qshm_status fire_complete(struct run_handle *handle, qshm_result *result, qshm_error *err);
/* For a handle whose run has ended. */
void handle_lift_guard(struct run_handle *handle);

#endif
