/* open.h - the steps of opening a store, for those who need it to themselves. */
#ifndef QSHM_STORE_OPEN_H
#define QSHM_STORE_OPEN_H

#include "store/layout.h"

/* A handle with a directory, but no segment yet. qshm_close frees it, also after a failure. */
qshm_status store_make(const char *dir, const qshm_options *options, bool create,
                       qshm_store **store, qshm_error *err);
/* Takes the directory's lock exclusively. QSHM_EINUSE if others have the store open. */
qshm_status store_take_alone(qshm_store *store, qshm_error *err);
/* These need that lock. The first gives QSHM_NONE if there is no segment; the second builds one. */
qshm_status store_attach_alone(qshm_store *store, qshm_error *err);
qshm_status store_open_alone(qshm_store *store, qshm_error *err);

#endif
