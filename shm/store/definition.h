/* definition.h - the blobs that hold what was said of a job or a trigger.
 *
 * A job's terms and a trigger's plan hold what many are likely to share, so that it is kept once.
 * Each is a struct followed by strings with their NULs, the last being the source. So two that are
 * equal up to the source are the same definition. An empty string stands for none. */
#ifndef QSHM_STORE_DEFINITION_H
#define QSHM_STORE_DEFINITION_H

#include "base/hash.h"
#include "store/codec.h"
#include "store/key.h"

#define DEFAULT_PRIORITY 5

/* Then handler, queue, directory, path, user, mail_to, the environment and the source. */
struct terms {
    int64_t timeout_ms, retries, retry_delay_ms, retry_max_delay_ms;
    uint64_t variables;
};
/* The command blob has only strings: description, input and the arguments. */

/* Only as much of the schedule as is used; then description, cron, after and the source. */
struct plan {
    uint32_t jitter_ms;
    int32_t repeat_count;
    uint16_t zone, schedule_size;
    uint32_t after_on;
    struct schedule schedule;
};

#define PLAN_HEAD offsetof(struct plan, schedule)

_Static_assert(sizeof(struct terms) <= BLOB_HEAD_BYTES &&
                   PLAN_HEAD + offsetof(struct schedule, cron) <= BLOB_HEAD_BYTES,
               "all that a fire needs of most definitions is read in place");

static inline const struct terms *terms_of(const qshm_store *store, const struct job *job)
{
    return blob_head(&store->blobs, job->terms);
}

/* Of the schedule, only the fields before its union are there. */
static inline const struct plan *plan_of(const qshm_store *store, const struct trigger *trigger)
{
    return blob_head(&store->blobs, trigger->plan);
}

/* These take checked definitions. The bytes are NULL if there is no memory. */
qshm_bytes terms_pack(const qshm_job *job, const char *source, msgpack_zone *zone);
qshm_bytes command_pack(const qshm_job *job, msgpack_zone *zone);
qshm_bytes plan_pack(const struct plan *plan, const qshm_trigger *trigger, const char *source,
                     msgpack_zone *zone);

/* These point into the copied blobs, and return false if those are damaged. They leave alone what
 * the record holds: keys, data, flags, and a trigger's zone and calendar. */
bool job_unpack(qshm_bytes terms, qshm_bytes command, const char **pointers, size_t pointer_count,
                qshm_job *job, const char **source);
bool trigger_unpack(const struct trigger *record, qshm_bytes plan, qshm_trigger *trigger,
                    uint16_t *zone, const char **source);

unsigned job_options(const qshm_job *job);

static inline void job_set_options(qshm_job *job, unsigned flags)
{
    job->durable = flags & JOB_DURABLE;
    job->allow_overlap = flags & JOB_ALLOWS_OVERLAP;
    job->persist_data = flags & JOB_PERSISTS_DATA;
    job->recover = flags & JOB_RECOVERS;
}

/* 0 for no source. */
static inline uint8_t stamp_of_source(const qshm_store *store, qshm_bytes source)
{
    return source.length
               ? (uint8_t)(1 +
                           hash_bytes(store->blobs.seed, source.bytes, source.length) % UINT8_MAX)
               : 0;
}

/* The source at the end of copied terms or of a copied plan, which is empty if there is none. */
qshm_bytes source_at_end(qshm_bytes definition);

static inline qshm_bytes blob_read(const struct blobs *blobs, uint32_t blob, char *room,
                                   size_t size)
{
    size_t length = blob ? blob_length(blobs, blob) : 0;
    if (!length || length > size)
        return (qshm_bytes){0};
    blob_copy(blobs, blob, room, length);
    return (qshm_bytes){room, length};
}

#endif
