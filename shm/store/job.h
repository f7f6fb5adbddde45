/* job.h - the life of a job's record. */
#ifndef QSHM_STORE_JOB_H
#define QSHM_STORE_JOB_H

#include "store/draft.h"
#include "store/txn.h"

/* NULL unless it is live. */
const struct job *job_find(const qshm_store *store, const struct key *key);
/* Finds the record that has the key, or makes a ghost, which goes again unless it is given a use.
 */
qshm_status job_get(struct txn *txn, const struct key *key, const struct job **job,
                    qshm_error *err);
/* Whether the draft says the same, whatever its source. */
bool job_is_same(const qshm_store *store, const struct job *job, const struct job_draft *draft);
qshm_status job_put(struct txn *txn, const struct job_draft *draft, qshm_error *err);
/* It must have no triggers. */
void job_remove(struct txn *txn, const struct job *job);
void job_set_record(struct txn *txn, const struct job *job, int64_t last_success_ms,
                    int64_t last_failure_ms, uint32_t failures);

/* For the end of the hold: the first before the journal is written, the second after. */
void job_remove_if_bereft(struct txn *txn, uint32_t slot);
void job_free_if_unused(struct txn *txn, uint32_t slot);

/* Whether a blob, up to its source, is these bytes up to theirs. */
static inline bool same_but_for_source(const qshm_store *store, uint32_t blob, qshm_bytes bytes,
                                       size_t source_length)
{
    return blob_starts_with(&store->blobs, blob, bytes.bytes, bytes.length - source_length - 1);
}

#endif
