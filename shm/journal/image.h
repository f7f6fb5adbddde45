/* image.h - writes a snapshot, which takes its name only once it is whole and on disk. */
#ifndef QSHM_JOURNAL_IMAGE_H
#define QSHM_JOURNAL_IMAGE_H

#include "journal/format.h"

/* Starts the store's next snapshot, which the journal with header `successor` continues; with NULL
 * it stands alone. One process at a time may do so. */
qshm_status image_begin_snapshot(const struct journal_options *options,
                                 const struct file_header *successor, struct journal_image **image,
                                 qshm_error *err);
/* A change_fn for decoded changes: the puts, and then the log. */
qshm_status image_add(void *image, const struct change *change, qshm_error *err);
/* Publishes the image if `status` is QSHM_OK, and returns how it all went. `size` may be NULL. */
qshm_status image_finish(struct journal_image *image, qshm_status status, uint64_t *size,
                         qshm_error *err);

#endif
