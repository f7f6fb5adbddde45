/* recover.h - what becomes of the runs of a worker that has died.
 * They are orphaned first, and recorded as crashed only once no process holds their guard. */
#ifndef QSHM_STORE_RECOVER_H
#define QSHM_STORE_RECOVER_H

#include "store/txn.h"

#define GUARDS_FILE "guards"

/* Frees a worker's slot, releasing or orphaning its runs. False if the hold was spent first. */
bool worker_dismiss(struct txn *txn, uint16_t worker);
void run_orphan(struct txn *txn, const struct run *run);

/* A guard is a shared lock on the byte of the guards file that has the run's id. */
qshm_status guard_take(const qshm_store *store, uint64_t run_id, int *fd, qshm_error *err);
void guard_lift(int fd);

#endif
