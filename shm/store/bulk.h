/* bulk.h - changes that are too large for one hold.
 *
 * One goes on at a time, under the bulk lock. It is checked, has room set aside, and is staged in a
 * file; setting the phase to BULK_APPLYING commits it; then it is rolled forward in short holds.
 * Fires go on meanwhile, and other changes wait. Whoever finds a phase set but the bulk lock free
 * finishes what was committed, and forgets what was not. */
#ifndef QSHM_STORE_BULK_H
#define QSHM_STORE_BULK_H

#include "store/script.h"

/* Makes the changes in one hold, or returns QSHM_NONE, having made none, if they need more. */
qshm_status changes_make_at_once(qshm_store *store, struct change *changes, size_t count,
                                 qshm_error *err);

/* Takes the bulk lock, and finishes what a dead holder left. */
qshm_status bulk_lock(qshm_store *store, qshm_error *err);
void bulk_unlock(qshm_store *store);
/* The rest need that lock. The first keeps other changes out, until the last is called. */
qshm_status bulk_begin(qshm_store *store, qshm_error *err);
qshm_status bulk_commit(qshm_store *store, struct script *script, const struct needs *needs,
                        qshm_error *err);
qshm_status bulk_end(qshm_store *store, qshm_status status, qshm_error *err);

/* Finishes abandoned work, if there is any and nobody else is at it. */
qshm_status bulk_take_over(qshm_store *store, qshm_error *err);
/* For between the holds. */
void bulk_pause(qshm_store *store, uint64_t done, uint64_t total);

#endif
