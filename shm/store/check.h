/* check.h - verifies every invariant of the segment. */
#ifndef QSHM_STORE_CHECK_H
#define QSHM_STORE_CHECK_H

#include "qshm.h"

qshm_status store_check_segment(qshm_store *store, qshm_note_fn *report, void *context,
                                qshm_error *err);

#endif
