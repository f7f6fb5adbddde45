/* blob.h - byte strings in chains of fixed-size chunks, which cannot fragment.
 * A blob never changes, and equal bytes are kept once and counted. Blob 0 is the empty string.
 * A free chunk is filled without logging, so a hold must drop blobs only after its last blob_put.
 * The functions that only read check every link, and are safe without the lock. */
#ifndef QSHM_SEGMENT_BLOB_H
#define QSHM_SEGMENT_BLOB_H

#include "qshm.h"
#include "segment/undo.h"

#define BLOB_HEAD_BYTES 40
#define BLOB_TAIL_BYTES 60
#define BLOB_MAX (QSHM_TEXT_MAX + 32768)

union chunk {
    uint32_t next;
    struct {
        uint32_t next, length, references, bucket_next;
        uint64_t hash;
        char bytes[BLOB_HEAD_BYTES];
    } head;
    struct {
        uint32_t next;
        char bytes[BLOB_TAIL_BYTES];
    } tail;
};

struct blobs_state {
    uint32_t used, high, free, unused;
    uint64_t drops; /* while this stands still, a blob's number means the same bytes */
};

struct blobs {
    const struct blobs_state *state;
    const union chunk *chunks; /* 1 to capacity */
    const uint32_t *buckets;
    uint32_t capacity, bucket_count;
    uint64_t seed;
};

static inline uint32_t blob_chunks_for(size_t length)
{
    return length
               ? (uint32_t)(1 + (length + BLOB_TAIL_BYTES - BLOB_HEAD_BYTES - 1) / BLOB_TAIL_BYTES)
               : 0;
}

/* The first BLOB_HEAD_BYTES, in place. */
static inline const void *blob_head(const struct blobs *blobs, uint32_t blob)
{
    return blobs->chunks[blob].head.bytes;
}

static inline size_t blob_length(const struct blobs *blobs, uint32_t blob)
{
    uint32_t length = blob <= blobs->capacity
                          ? __atomic_load_n(&blobs->chunks[blob].head.length, __ATOMIC_RELAXED)
                          : 0;
    return blob && length <= BLOB_MAX ? length : 0;
}

/* Copies the first `length` bytes, which the blob should have. */
void blob_copy(const struct blobs *blobs, uint32_t blob, void *to, size_t length);
bool blob_starts_with(const struct blobs *blobs, uint32_t blob, const void *bytes, size_t length);

static inline bool blob_equals(const struct blobs *blobs, uint32_t blob, qshm_bytes bytes)
{
    return blob_length(blobs, blob) == bytes.length &&
           blob_starts_with(blobs, blob, bytes.bytes, bytes.length);
}

/* The blob that has these bytes, or 0. */
uint32_t blob_find(const struct blobs *blobs, qshm_bytes bytes);
/* Takes a reference. False if that would leave fewer than `spare` chunks free. */
bool blob_put(struct undo *undo, const struct blobs *blobs, qshm_bytes bytes, uint32_t spare,
              uint32_t *blob);
uint32_t blob_share(struct undo *undo, const struct blobs *blobs, uint32_t blob);
void blob_drop(struct undo *undo, const struct blobs *blobs, uint32_t blob);

/* `references[blob]` is how many the caller found. Returns what is wrong, or NULL. */
const char *blobs_check(const struct blobs *blobs, const uint32_t *references);

#endif
