/* script.h - a list of packed requests, in memory or staged in a file of the store. */
#ifndef QSHM_STORE_SCRIPT_H
#define QSHM_STORE_SCRIPT_H

#include "store/change.h"

#define STAGED_FILE "staged"

struct step {
    size_t at; /* of its key, which has a NUL and is followed by the request */
    uint32_t length;
    uint16_t key_length;
    uint8_t action : 4, subject : 4;
    uint8_t outcome : 7;
    bool came_with_job : 1; /* a trigger that was given together with its job */
};

struct script {
    char *bytes;
    size_t used, size;
    struct step *steps;
    size_t count, capacity;
    struct request common; /* the source, flags and time of every step */
};

static inline const char *step_key(const struct script *script, const struct step *step)
{
    return script->bytes + step->at;
}

void script_free(struct script *script);
/* `key` is only for finding and reporting the step. */
qshm_status script_add(struct script *script, const struct request *request, qshm_bytes key,
                       qshm_error *err);
qshm_status script_prepare(qshm_store *store, const struct script *script, const struct step *step,
                           struct change *change, msgpack_zone *zone, qshm_error *err);
/* How many steps from `first` on are few and small enough for one hold. At least one. */
size_t script_span(const struct script *script, size_t first);

/* Writes the steps, durably. */
qshm_status script_stage(qshm_store *store, const struct script *script, qshm_error *err);
/* The common strings go to `zone`. */
qshm_status script_read_staged(qshm_store *store, struct script *script, msgpack_zone *zone,
                               qshm_error *err);

#endif
