/* arena.h - a fixed array of records, with an index by name and lists through them.
 * Slots count from 1; slot 0 means none, and its record stays all zeros. */
#ifndef QSHM_SEGMENT_ARENA_H
#define QSHM_SEGMENT_ARENA_H

#include "base/bytes.h"
#include "segment/blob.h"

#define NAME_INLINE 19
#define ARENA_STATE_TAG 0xffff

/* Up to QSHM_NAME_MAX bytes. A long name is a blob. */
union name {
    struct {
        uint8_t length;
        char bytes[NAME_INLINE];
    };
    struct {
        uint32_t length_is_here, blob;
    };
};

/* Starts each record of an arena. */
struct record {
    uint32_t version;
    uint32_t next;   /* in its bucket, or in the free list */
    uint64_t serial; /* rises with each record made, and is never used again; 0: free */
    uint32_t scope;  /* the key is scope and name */
    union name name;
};

/* Its version guards the index. */
struct arena_state {
    uint32_t version;
    uint32_t used, high, free;
    uint64_t serial;
};

struct arena {
    const struct arena_state *state;
    const char *records;
    const uint32_t *buckets; /* as many as the capacity */
    const struct blobs *blobs;
    uint32_t record_size, capacity;
    uint16_t tag;
};

static inline const struct record *arena_at(const struct arena *arena, uint32_t slot)
{
    return (const struct record *)(arena->records + (size_t)slot * arena->record_size);
}

/* For readers without the lock, who trust no slot number. */
static inline const void *arena_peek(const struct arena *arena, uint32_t slot)
{
    return arena_at(arena, slot <= arena->capacity ? slot : 0);
}

/* A hint that the record will soon be changed. */
static inline void record_prefetch(const void *record, size_t size)
{
    for (size_t byte = 0; byte < size; byte += 64)
        prefetch((const char *)record + byte);
    prefetch((const char *)record + size - 1);
}

/* No record beyond this slot is in use. */
static inline uint32_t arena_high(const struct arena *arena)
{
    uint32_t high = __atomic_load_n(&arena->state->high, __ATOMIC_RELAXED);
    return high < arena->capacity ? high : arena->capacity;
}

static inline uint32_t name_blob(const union name *name)
{
    return name->length > NAME_INLINE ? name->blob : 0;
}

/* Returns the end of the copy. May write to any of the NAME_ROOM bytes at `to`. */
#define NAME_ROOM 256
static inline char *name_copy(const struct blobs *blobs, const union name *name, char *to)
{
    size_t length = name->length;
    if (__builtin_expect(length <= NAME_INLINE, 1))
        memcpy(to, name->bytes, NAME_INLINE);
    else
        blob_copy(blobs, name->blob, to, length);
    return to + length;
}

int name_compare(const struct blobs *blobs, const union name *a, const union name *b);
/* Fills in a name that is not in the segment yet. False as for blob_put. */
bool name_make(struct undo *undo, const struct blobs *blobs, qshm_bytes text, uint32_t spare,
               union name *name);

/* The slot of a zeroed record that takes over the name's blob. One must be free. */
uint32_t arena_take(struct undo *undo, const struct arena *arena, uint32_t scope,
                    const union name *name);
/* Gives a record the serial of a new one. */
void arena_renew(struct undo *undo, const struct arena *arena, uint32_t slot);
/* Frees a record that is not in the index, and drops its name. */
void arena_free(struct undo *undo, const struct arena *arena, uint32_t slot);

static ALWAYS_INLINE bool record_has_key(const struct arena *arena, const struct record *record,
                                         uint32_t scope, qshm_bytes name)
{
    if (record->scope != scope || record->name.length != name.length)
        return false;
    return name.length > NAME_INLINE ? blob_equals(arena->blobs, record->name.blob, name)
                                     : few_bytes_equal(record->name.bytes, name.bytes, name.length);
}

void index_add(struct undo *undo, const struct arena *arena, uint32_t slot);
void index_remove(struct undo *undo, const struct arena *arena, uint32_t slot);
/* Equal long names are one blob, and short ones are padded with zeros. */
static inline bool records_share_key(const struct record *a, const struct record *b)
{
    return a->scope == b->scope && a->name.length == b->name.length &&
           !memcmp(a->name.bytes, b->name.bytes, NAME_INLINE);
}

/* For the lock's holder: the slot with this key, or 0. */
uint32_t index_find(const struct arena *arena, uint32_t scope, qshm_bytes name);
void index_prefetch(const struct arena *arena, uint32_t scope, qshm_bytes name);
void index_prefetch_removal(const struct arena *arena, uint32_t slot);
/* Finds it for a reader, who must then see for itself that the slot still has this key. */
uint32_t index_look_up(const struct arena *arena, const struct undo *undo, uint32_t scope,
                       qshm_bytes name);

/* A ring through records. `offset` is where in a record its link lies. */
struct link {
    uint32_t previous, next;
};

static inline const struct link *link_at(const struct arena *arena, size_t offset, uint32_t slot)
{
    return (const struct link *)((const char *)arena_at(arena, slot) + offset);
}

static inline uint32_t list_next(const struct arena *arena, size_t offset, uint32_t first,
                                 uint32_t slot)
{
    uint32_t next = link_at(arena, offset, slot)->next;
    return next == first ? 0 : next;
}

/* These write to `*first` without logging it. A record is added last, which is before `*first`. */
void list_add(struct undo *undo, const struct arena *arena, size_t offset, uint32_t *first,
              uint32_t slot);
void list_remove(struct undo *undo, const struct arena *arena, size_t offset, uint32_t *first,
                 uint32_t slot);

static inline void list_prefetch_removal(const struct arena *arena, const struct link *link)
{
    record_prefetch(arena_at(arena, link->previous), arena->record_size);
    record_prefetch(arena_at(arena, link->next), arena->record_size);
}

/* Checks the free list, the versions and the index, whose size it gives. What is wrong, or NULL. */
const char *arena_check(const struct arena *arena, uint32_t *indexed);

#endif
