#include "segment/blob.h"

#include "base/hash.h"

#include <stdlib.h>

/* Walks a chain piece by piece. A bad link leads to chunk 0, which is all zeros. */
struct pieces {
    const struct blobs *blobs;
    const union chunk *chunk;
    const char *bytes;
    size_t length, left;
};

static const union chunk *chunk_at(const struct blobs *blobs, const uint32_t *link)
{
    uint32_t slot = __atomic_load_n(link, __ATOMIC_RELAXED);
    return &blobs->chunks[slot <= blobs->capacity ? slot : 0];
}

static struct pieces first_piece(const struct blobs *blobs, uint32_t blob, size_t total)
{
    const union chunk *chunk = chunk_at(blobs, &blob);
    size_t length = total < BLOB_HEAD_BYTES ? total : BLOB_HEAD_BYTES;
    return (struct pieces){blobs, chunk, chunk->head.bytes, length, total - length};
}

static void next_piece(struct pieces *piece)
{
    piece->chunk = chunk_at(piece->blobs, &piece->chunk->next);
    piece->bytes = piece->chunk->tail.bytes;
    piece->length = piece->left < BLOB_TAIL_BYTES ? piece->left : BLOB_TAIL_BYTES;
    piece->left -= piece->length;
}

#define EACH_PIECE(piece, blobs, blob, total)                                                      \
    for (struct pieces piece = first_piece(blobs, blob, total); (piece).length;                    \
         next_piece(&(piece)))

OUT_OF_LINE void blob_copy(const struct blobs *blobs, uint32_t blob, void *to, size_t length)
{
    EACH_PIECE (piece, blobs, blob, length)
        to = mempcpy(to, piece.bytes, piece.length);
}

bool blob_starts_with(const struct blobs *blobs, uint32_t blob, const void *bytes, size_t length)
{
    const char *at = bytes;
    if (blob_length(blobs, blob) < length)
        return false;
    EACH_PIECE (piece, blobs, blob, length) {
        if (memcmp(at, piece.bytes, piece.length) != 0)
            return false;
        at += piece.length;
    }
    return true;
}

static const uint32_t *bucket_of(const struct blobs *blobs, uint64_t hash)
{
    return &blobs->buckets[hash_to_range(hash, blobs->bucket_count)];
}

static uint32_t find_hashed(const struct blobs *blobs, qshm_bytes bytes, uint64_t hash)
{
    uint32_t blob = *bucket_of(blobs, hash);
    while (blob && !(blobs->chunks[blob].head.hash == hash && blob_equals(blobs, blob, bytes)))
        blob = blobs->chunks[blob].head.bucket_next;
    return blob;
}

uint32_t blob_find(const struct blobs *blobs, qshm_bytes bytes)
{
    return find_hashed(blobs, bytes, hash_bytes(blobs->seed, bytes.bytes, bytes.length));
}

static uint32_t take_chain(struct undo *undo, const struct blobs *blobs, uint32_t count)
{
    struct blobs_state *state = undo_bytes(undo, blobs->state, sizeof *state);
    uint32_t first = state->free, last = 0;
    state->used += count;
    for (; count && state->free; count--) {
        last = state->free;
        state->free = blobs->chunks[last].next;
    }
    uint32_t fresh = count ? state->high + 1 : 0;
    while (count--) {
        union chunk *chunk = (union chunk *)&blobs->chunks[++state->high];
        chunk->next = count ? state->high + 1 : 0;
    }
    if (!last)
        return fresh;
    undo_set(undo, &blobs->chunks[last].next, fresh);
    return first;
}

bool blob_put(struct undo *undo, const struct blobs *blobs, qshm_bytes bytes, uint32_t spare,
              uint32_t *blob)
{
    *blob = 0;
    if (!bytes.length)
        return true;
    uint64_t hash = hash_bytes(blobs->seed, bytes.bytes, bytes.length);
    *blob = blob_share(undo, blobs, find_hashed(blobs, bytes, hash));
    if (*blob)
        return true;
    uint32_t count = blob_chunks_for(bytes.length);
    if ((uint64_t)blobs->state->used + count + spare > blobs->capacity)
        return false;

    *blob = take_chain(undo, blobs, count);
    const uint32_t *bucket = bucket_of(blobs, hash);
    union chunk *first = (union chunk *)&blobs->chunks[*blob];
    first->head.length = (uint32_t)bytes.length;
    first->head.references = 1;
    first->head.bucket_next = *bucket;
    first->head.hash = hash;
    const char *at = bytes.bytes;
    EACH_PIECE (piece, blobs, *blob, bytes.length) {
        memcpy((char *)piece.bytes, at, piece.length);
        at += piece.length;
    }
    undo_set(undo, bucket, *blob);
    return true;
}

uint32_t blob_share(struct undo *undo, const struct blobs *blobs, uint32_t blob)
{
    const uint32_t *references = &blobs->chunks[blob].head.references;
    if (blob)
        undo_set(undo, references, *references + 1);
    return blob;
}

void blob_drop(struct undo *undo, const struct blobs *blobs, uint32_t blob)
{
    if (!blob)
        return;
    const union chunk *first = &blobs->chunks[blob], *last = first;
    undo_set(undo, &first->head.references, first->head.references - 1);
    if (first->head.references)
        return;
    const uint32_t *link = bucket_of(blobs, first->head.hash);
    while (*link != blob)
        link = &blobs->chunks[*link].head.bucket_next;
    undo_set(undo, link, first->head.bucket_next);

    while (last->next)
        last = &blobs->chunks[last->next];
    struct blobs_state *state = undo_bytes(undo, blobs->state, sizeof *state);
    undo_set(undo, &last->next, state->free);
    state->free = blob;
    state->used -= blob_chunks_for(first->head.length);
    state->drops++;
}

enum mark { UNSEEN, SEEN, SEEN_AS_HEAD };

/* The length of a chain, or -1 if it strays or meets a chunk that was seen before. */
static int64_t mark_chain(const struct blobs *blobs, uint32_t slot, char *marks)
{
    int64_t count = 0;
    for (; slot; slot = blobs->chunks[slot].next, count++) {
        if (slot > blobs->state->high || marks[slot])
            return -1;
        marks[slot] = SEEN;
    }
    return count;
}

static const char *check_marking(const struct blobs *blobs, const uint32_t *references, char *marks,
                                 char *bytes)
{
    int64_t used = 0;
    for (const uint32_t *bucket = blobs->buckets; bucket < blobs->buckets + blobs->bucket_count;
         bucket++)
        for (uint32_t blob = *bucket; blob; blob = blobs->chunks[blob].head.bucket_next) {
            size_t length = blob_length(blobs, blob);
            int64_t count = mark_chain(blobs, blob, marks);
            if (count != blob_chunks_for(length) || !length)
                return "a blob's chain is broken";
            const union chunk *first = &blobs->chunks[blob];
            blob_copy(blobs, blob, bytes, length);
            if (first->head.hash != hash_bytes(blobs->seed, bytes, length) ||
                bucket != bucket_of(blobs, first->head.hash))
                return "a blob's bytes do not match their hash";
            if (!references[blob] || first->head.references != references[blob])
                return "a blob's reference count is wrong";
            marks[blob] = SEEN_AS_HEAD;
            used += count;
        }
    for (uint32_t blob = 1; blob <= blobs->capacity; blob++)
        if (references[blob] && marks[blob] != SEEN_AS_HEAD)
            return "a record refers to a blob that is not there";
    if (used != blobs->state->used ||
        used + mark_chain(blobs, blobs->state->free, marks) != blobs->state->high)
        return "chunks are neither used nor free";
    return NULL;
}

const char *blobs_check(const struct blobs *blobs, const uint32_t *references)
{
    static const union chunk zeros;
    if (blobs->state->high > blobs->capacity ||
        memcmp((const char *)blobs->chunks, (const char *)&zeros, sizeof zeros) != 0)
        return "the bounds of the data arena are damaged";
    char *marks = calloc(blobs->capacity + 1 + BLOB_MAX, 1);
    if (!marks)
        return NULL; /* unchecked is not damaged */
    const char *fault = check_marking(blobs, references, marks, marks + blobs->capacity + 1);
    free(marks);
    return fault;
}
