/* merge.c - only the changes are indexed, one table at a time; the snapshot streams past them. So
 * time is linear in the files, memory is linear in the changes, and nothing is sorted. */
#include "journal/merge.h"

#include "base/hash.h"
#include "base/inline.h"

#define PREFETCH_AHEAD 16

struct pending {
    const void *bytes;
    uint32_t length; /* 0 once a newer change to its key is found */
    uint32_t hash;
};

static uint32_t hash_of(qshm_bytes key)
{
    return (uint32_t)hash_bytes(0, key.bytes, key.length);
}

static bool decode(const struct pending *pending, struct change *change)
{
    return change_decode(&(qshm_bytes){pending->bytes, pending->length}, change);
}

qshm_status merge_add(void *context, const struct change *change, qshm_error *err)
{
    struct merge *merge = context;
    if (change->kind == CHANGE_LOG)
        return merge->log
                   ? vector_push(&merge->later_log, &change->encoded, sizeof(qshm_bytes), err)
                   : QSHM_OK;
    struct pending pending = {change->encoded.bytes, (uint32_t)change->encoded.length,
                              hash_of(change->record.key)};
    return vector_push(&merge->changes[change->record.table], &pending, sizeof pending, err);
}

static bool same_key(const struct pending *one, const struct pending *other)
{
    struct change a, b;
    return decode(one, &a) && decode(other, &b) && keys_equal(a.record.key, b.record.key);
}

/* A slot holds a hash above an index plus one. Returns the key's, or the empty one where it goes.
 */
static uint64_t *find_slot(const struct merge *merge, const struct pending *sought)
{
    const struct pending *changes = merge->changes[merge->table].items;
    for (size_t at = sought->hash;; at++) {
        uint64_t *slot = &merge->slots[at & merge->mask];
        if (!*slot ||
            (*slot >> 32 == sought->hash && same_key(&changes[(uint32_t)*slot - 1], sought)))
            return slot;
    }
}

static qshm_status index_table(struct merge *merge, qshm_error *err)
{
    struct pending *changes = merge->changes[merge->table].items;
    size_t count = merge->changes[merge->table].count, slots = 2;
    if (!count)
        return QSHM_OK;
    while (slots <= count + count / 2)
        slots *= 2;
    merge->mask = slots - 1;
    merge->slots = calloc(slots, sizeof *merge->slots);
    if (!merge->slots)
        return fail_memory(err);
    for (size_t i = count; i--;) {
        if (i >= PREFETCH_AHEAD)
            prefetch(&merge->slots[changes[i - PREFETCH_AHEAD].hash & merge->mask]);
        uint64_t *slot = find_slot(merge, &changes[i]);
        if (*slot)
            changes[i].length = 0;
        else
            *slot = (uint64_t)changes[i].hash << 32 | (i + 1);
    }
    return QSHM_OK;
}

static qshm_status give(struct merge *merge, const struct change *change, qshm_error *err)
{
    merge->given[merge->table].count++;
    merge->given[merge->table].bytes += change->encoded.length;
    return merge->visit(merge->context, change, err);
}

/* Gives the changes to each table before `table`, which the snapshot has no more of. */
static qshm_status advance(struct merge *merge, unsigned table, qshm_error *err)
{
    while (merge->table < table) {
        struct vector *changes = &merge->changes[merge->table];
        free(merge->slots);
        merge->slots = NULL;
        for (size_t i = 0; i < changes->count; i++) {
            const struct pending *pending = (const struct pending *)changes->items + i;
            struct change change;
            if (pending->length && decode(pending, &change) && change.kind == CHANGE_PUT)
                TRY(give(merge, &change, err));
        }
        free(changes->items);
        *changes = (struct vector){0};
        if (++merge->table < JOURNAL_TABLES)
            TRY(index_table(merge, err));
    }
    return QSHM_OK;
}

static qshm_status take_from_snapshot(void *context, const struct change *change, qshm_error *err)
{
    struct merge *merge = context;
    if (change->kind == CHANGE_LOG)
        return merge->log ? vector_push(merge->log, &change->encoded, sizeof(qshm_bytes), err)
                          : QSHM_OK;
    TRY(advance(merge, change->record.table, err));
    if (merge->slots &&
        *find_slot(merge, &(struct pending){change->encoded.bytes, (uint32_t)change->encoded.length,
                                            hash_of(change->record.key)}))
        return QSHM_OK;
    return give(merge, change, err);
}

qshm_status merge_finish(struct merge *merge, const struct reader *snapshot, qshm_error *err)
{
    TRY(index_table(merge, err));
    if (snapshot)
        TRY(reader_walk_snapshot(snapshot, take_from_snapshot, merge, err));
    TRY(advance(merge, JOURNAL_TABLES, err));
    const qshm_bytes *entries = merge->later_log.items;
    for (size_t i = 0; i < merge->later_log.count; i++)
        TRY(vector_push(merge->log, &entries[i], sizeof *entries, err));
    return QSHM_OK;
}

qshm_status merge_files(struct merge *merge, const struct fileset *set, size_t journals,
                        struct journal_end *end, qshm_error *err)
{
    for (size_t i = 0; i < journals; i++)
        TRY(fileset_walk(set, i, merge_add, merge, end, err));
    return merge_finish(merge, set->snapshot.bytes ? &set->snapshot : NULL, err);
}

uint32_t merge_record_bytes(const struct merge *merge, unsigned table)
{
    uint64_t count = merge->given[table].count;
    return count ? (uint32_t)(merge->given[table].bytes / count) : 0;
}

void merge_free(struct merge *merge)
{
    for (unsigned table = 0; table < JOURNAL_TABLES; table++)
        free(merge->changes[table].items);
    free(merge->later_log.items);
    free(merge->slots);
}
