#include "segment/arena.h"

#include "base/hash.h"

OUT_OF_LINE int name_compare(const struct blobs *blobs, const union name *a, const union name *b)
{
    if (a->length <= NAME_INLINE && b->length <= NAME_INLINE)
        return memcmp(a->bytes, b->bytes, NAME_INLINE); /* they are padded with zeros */
    char a_text[NAME_ROOM], b_text[NAME_ROOM];
    *name_copy(blobs, a, a_text) = 0;
    *name_copy(blobs, b, b_text) = 0;
    return strcmp(a_text, b_text);
}

bool name_make(struct undo *undo, const struct blobs *blobs, qshm_bytes text, uint32_t spare,
               union name *name)
{
    memset(name, 0, sizeof *name);
    name->length = (uint8_t)text.length;
    if (text.length > NAME_INLINE)
        return blob_put(undo, blobs, text, spare, &name->blob);
    memcpy(name->bytes, text.bytes, text.length);
    return true;
}

static struct arena_state *edit_state(struct undo *undo, const struct arena *arena)
{
    return undo_record(undo, arena->state, sizeof *arena->state, ARENA_STATE_TAG);
}

static struct record *edit(struct undo *undo, const struct arena *arena, uint32_t slot)
{
    return undo_record(undo, arena_at(arena, slot), arena->record_size, arena->tag);
}

uint32_t arena_take(struct undo *undo, const struct arena *arena, uint32_t scope,
                    const union name *name)
{
    struct arena_state *state = edit_state(undo, arena);
    uint32_t slot = state->free ? state->free : ++state->high;
    struct record *record = edit(undo, arena, slot);
    state->free = record->next;
    state->used++;
    record->next = 0; /* the rest of a free record is zero already */
    record->serial = ++state->serial;
    record->scope = scope;
    record->name = *name;
    /* The next record to be taken has not been touched for a long time. */
    record_prefetch(arena_peek(arena, state->free ? state->free : state->high + 1),
                    arena->record_size);
    return slot;
}

void arena_renew(struct undo *undo, const struct arena *arena, uint32_t slot)
{
    edit(undo, arena, slot)->serial = ++edit_state(undo, arena)->serial;
}

void arena_free(struct undo *undo, const struct arena *arena, uint32_t slot)
{
    struct arena_state *state = edit_state(undo, arena);
    struct record *record = edit(undo, arena, slot);
    blob_drop(undo, arena->blobs, name_blob(&record->name));
    record_wipe(record, arena->record_size);
    record->next = state->free;
    state->free = slot;
    state->used--;
}

/* A bucket has the first slot of its chain, and above that two bits for each key that has been in
 * it since it was last empty. So looking for a new key seldom has to fetch a record. */
static unsigned slot_bits(const struct arena *arena)
{
    return 32 - (unsigned)__builtin_clz(arena->capacity | 1);
}

static uint32_t slot_in(const struct arena *arena, uint32_t word)
{
    return word & ((1u << slot_bits(arena)) - 1);
}

struct bucket {
    const uint32_t *word;
    uint32_t bits;
};

static inline struct bucket bucket_for(const struct arena *arena, uint32_t scope, qshm_bytes name)
{
    uint64_t hash = hash_bytes(arena->blobs->seed ^ (uint64_t)scope << 32, name.bytes, name.length);
    unsigned spare = 32 - slot_bits(arena);
    return (struct bucket){&arena->buckets[hash_to_range(hash, arena->capacity)],
                           0x80000000u >> hash_to_range(hash << 32, spare) |
                               0x80000000u >> hash_to_range(hash << 48, spare)};
}

static struct bucket bucket_of(const struct arena *arena, const struct record *record)
{
    char text[NAME_ROOM];
    const union name *name = &record->name;
    if (name_blob(name))
        name_copy(arena->blobs, name, text);
    return bucket_for(arena, record->scope,
                      (qshm_bytes){name_blob(name) ? text : name->bytes, name->length});
}

void index_add(struct undo *undo, const struct arena *arena, uint32_t slot)
{
    edit_state(undo, arena);
    struct record *record = edit(undo, arena, slot);
    struct bucket bucket = bucket_of(arena, record);
    record->next = slot_in(arena, *bucket.word);
    undo_set(undo, bucket.word, (*bucket.word - record->next + slot) | bucket.bits);
}

void index_remove(struct undo *undo, const struct arena *arena, uint32_t slot)
{
    edit_state(undo, arena);
    const struct record *record = arena_at(arena, slot);
    const uint32_t *link = bucket_of(arena, record).word;
    while (slot_in(arena, *link) != slot)
        link = &arena_at(arena, slot_in(arena, *link))->next;
    undo_set(undo, link, record->next ? *link - slot + record->next : 0);
}

/* A reader passes a view of the arena's state. */
static ALWAYS_INLINE uint32_t find(const struct arena *arena, const struct view *view,
                                   uint32_t scope, qshm_bytes name)
{
    struct bucket bucket = bucket_for(arena, scope, name);
    uint32_t word;
    view_copy(view, &word, bucket.word, sizeof word);
    uint32_t slot = (word & bucket.bits) == bucket.bits ? slot_in(arena, word) : 0;
    for (uint32_t steps = arena->capacity; slot && slot <= arena->capacity && steps; steps--) {
        const struct record *record = arena_at(arena, slot);
        struct record copy;
        if (view) {
            view_copy(view, &copy, record, sizeof copy);
            record = &copy;
        }
        if (record_has_key(arena, record, scope, name))
            return slot;
        slot = record->next;
    }
    return 0;
}

uint32_t index_find(const struct arena *arena, uint32_t scope, qshm_bytes name)
{
    return find(arena, NULL, scope, name);
}

void index_prefetch(const struct arena *arena, uint32_t scope, qshm_bytes name)
{
    prefetch(bucket_for(arena, scope, name).word);
}

void index_prefetch_removal(const struct arena *arena, uint32_t slot)
{
    prefetch(bucket_of(arena, arena_at(arena, slot)).word);
}

uint32_t index_look_up(const struct arena *arena, const struct undo *undo, uint32_t scope,
                       qshm_bytes name)
{
    struct view view;
    uint32_t slot;
    do {
        view_begin(&view, undo, &arena->state->version);
        slot = find(arena, &view, scope, name);
    } while (!view_end(&view));
    return slot;
}

static struct link *edit_link(struct undo *undo, const struct arena *arena, size_t offset,
                              uint32_t slot)
{
    return (struct link *)((char *)edit(undo, arena, slot) + offset);
}

void list_add(struct undo *undo, const struct arena *arena, size_t offset, uint32_t *first,
              uint32_t slot)
{
    uint32_t last = *first ? link_at(arena, offset, *first)->previous : slot;
    if (!*first)
        *first = slot;
    *edit_link(undo, arena, offset, slot) = (struct link){last, *first};
    edit_link(undo, arena, offset, last)->next = slot;
    edit_link(undo, arena, offset, *first)->previous = slot;
}

void list_remove(struct undo *undo, const struct arena *arena, size_t offset, uint32_t *first,
                 uint32_t slot)
{
    struct link link = *link_at(arena, offset, slot);
    edit_link(undo, arena, offset, link.previous)->next = link.next;
    edit_link(undo, arena, offset, link.next)->previous = link.previous;
    *edit_link(undo, arena, offset, slot) = (struct link){0, 0};
    if (*first == slot)
        *first = link.next == slot ? 0 : link.next;
}

static bool is_blank(const struct arena *arena, const struct record *record)
{
    const char *rest = (const char *)&record->serial;
    return !*rest &&
           !memcmp(rest, rest + 1, arena->record_size - offsetof(struct record, serial) - 1);
}

static bool is_in_bucket(const struct arena *arena, uint32_t slot, const uint32_t *word)
{
    struct bucket bucket = bucket_of(arena, arena_at(arena, slot));
    return bucket.word == word && (*word & bucket.bits) == bucket.bits;
}

const char *arena_check(const struct arena *arena, uint32_t *indexed)
{
    const struct arena_state *state = arena->state;
    uint32_t used = 0, unused = 0;
    if (state->high > arena->capacity || state->version & 1)
        return "its bounds are damaged";
    for (uint32_t slot = 0; slot <= arena->capacity; slot++) {
        const struct record *record = arena_at(arena, slot);
        bool never_used = !slot || slot > state->high;
        if (record->version & 1)
            return "a record is marked as being written";
        if (never_used ? record->next || !is_blank(arena, record)
                       : !record->serial && !is_blank(arena, record))
            return "a free record is not blank";
        if (record->serial && (record->serial > state->serial || !record->name.length ||
                               record->name.length > QSHM_NAME_MAX))
            return "a record's serial or name is damaged";
        used += record->serial != 0;
    }
    for (uint32_t slot = state->free; slot; slot = arena_at(arena, slot)->next)
        if (slot > state->high || arena_at(arena, slot)->serial || ++unused > state->high)
            return "the free list is broken";
    if (used != state->used || used + unused != state->high)
        return "records are neither used nor free";

    *indexed = 0;
    for (const uint32_t *bucket = arena->buckets; bucket < arena->buckets + arena->capacity;
         bucket++)
        for (uint32_t slot = slot_in(arena, *bucket); slot; slot = arena_at(arena, slot)->next)
            if (slot > state->high || !arena_at(arena, slot)->serial || ++*indexed > used ||
                !is_in_bucket(arena, slot, bucket))
                return "the key index is broken";
    return NULL;
}
