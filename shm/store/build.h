/* build.h - makes a segment, with the handle's settings, from what was stored. */
#ifndef QSHM_STORE_BUILD_H
#define QSHM_STORE_BUILD_H

#include "store/layout.h"

/* The store's own files if it has durability sync, else nothing; unless there is an image. */
struct origin {
    int image_dir_fd;
    const char *image;
    bool may_be_empty;             /* else a durable store whose files are all gone is refused */
    const qshm_store *predecessor; /* whose recent events to keep, or NULL */
};

/* How to reach the journal, under the handle's present settings. */
const struct journal_options *store_files(qshm_store *store);
/* Gives a handle that has a mapping all the rest that it needs. */
qshm_status store_bind(qshm_store *store, qshm_error *err);
qshm_status store_open_journal(qshm_store *store, qshm_error *err);
void store_unbind(qshm_store *store);

/* With the directory to oneself. Nobody can attach until it is published, in place of the old. */
qshm_status segment_build(qshm_store *store, const struct origin *origin, qshm_error *err);
qshm_status segment_publish(qshm_store *store, qshm_error *err);
/* In this process's own memory. No file is changed. */
qshm_status segment_build_private(qshm_store *store, const struct origin *origin, qshm_error *err);

#endif
