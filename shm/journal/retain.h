/* retain.h - chooses the log entries that outlive a compaction. */
#ifndef QSHM_JOURNAL_RETAIN_H
#define QSHM_JOURNAL_RETAIN_H

#include "journal/format.h"
#include "journal/vector.h"

/* Visits those of `log` (encoded entries as qshm_bytes, oldest first) that the options' limits
 * keep, in that order. A limit of 0 is none. */
qshm_status retain_log(const struct vector *log, const struct journal_options *options,
                       int64_t now_ms, change_fn *visit, void *context, qshm_error *err);

#endif
