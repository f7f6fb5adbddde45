/* names.h - room in the arenas, and the groups and queues that exist for as long as something
 * refers to them. */
#ifndef QSHM_STORE_NAMES_H
#define QSHM_STORE_NAMES_H

#include "store/txn.h"

/* With TAG_BLOB, it is the data arena that is full. */
void error_set_full(const qshm_store *store, unsigned tag, qshm_error *err);
#define fail_full(store, tag, err) (error_set_full(store, tag, err), QSHM_EFULL)

/* These three return QSHM_EFULL. */
qshm_status bytes_keep(struct txn *txn, qshm_bytes bytes, uint32_t *blob, qshm_error *err);
/* Puts other bytes in `*blob`, which lies in a record that is open for writing. */
qshm_status bytes_replace(struct txn *txn, qshm_bytes bytes, uint32_t *blob, qshm_error *err);
/* A new record, open for writing, and in the key index. */
qshm_status record_make(struct txn *txn, enum tag tag, uint32_t scope, qshm_bytes name,
                        uint32_t *slot, qshm_error *err);

/* Notes the source of a job or trigger, which is at the end of its packed definition. */
void source_stamp(struct txn *txn, enum tag tag, uint32_t slot, qshm_bytes definition,
                  size_t source_length);

/* These find or make one. One that is given no use goes again at the end of the hold. */
qshm_status group_get(struct txn *txn, qshm_bytes name, uint32_t *slot, qshm_error *err);
qshm_status queue_get(struct txn *txn, qshm_bytes name, uint32_t *slot, qshm_error *err);

/* For the end of the hold. */
void group_free_if_unused(struct txn *txn, uint32_t slot);
void queue_free_if_unused(struct txn *txn, uint32_t slot);
void calendar_free_if_removed(struct txn *txn, uint32_t slot);

static inline bool queue_is_at_limit(const struct queue *queue)
{
    return queue->limit && queue->runs >= queue->limit;
}

#endif
