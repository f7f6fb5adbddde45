/* batch.h - gathers changes, and makes all of them or none. */
#ifndef QSHM_STORE_BATCH_H
#define QSHM_STORE_BATCH_H

#include "base/census.h"
#include "store/script.h"

struct qshm_batch {
    qshm_store *store;
    char *source;
    msgpack_zone *zone;
    struct script script;
    struct census steps; /* by subject and key; the numbers count from 1 */
};

/* Checks a request and adds it. */
qshm_status batch_add(qshm_batch *batch, const struct request *request, qshm_error *err);
/* The step that has this key, in full, or NULL. */
const struct step *batch_find(const qshm_batch *batch, qshm_subject subject, qshm_bytes key);

/* Fills in up to two requests, which point to the copies, and tells how many. */
struct pair {
    qshm_job job;
    qshm_trigger trigger;
    struct request requests[2];
    size_t count;
};

qshm_status pair_adopt(const qshm_job *job, const qshm_trigger *trigger, struct pair *pair,
                       msgpack_zone *zone, qshm_error *err);

#endif
