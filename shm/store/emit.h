/* emit.h - the one place where records become what the files hold. */
#ifndef QSHM_STORE_EMIT_H
#define QSHM_STORE_EMIT_H

#include "store/definition.h"
#include "store/txn.h"

/* Writes one frame for all that the hold has changed. QSHM_EDISK if the ring has no room. */
qshm_status emit_changes(struct txn *txn, qshm_error *err);
/* Writes an image of a store that nobody is changing. */
qshm_status emit_image(qshm_store *store, int dir_fd, const char *path, qshm_error *err);

#endif
