#include "store/names.h"

#include "store/definition.h"

void error_set_full(const qshm_store *store, unsigned tag, qshm_error *err)
{
    static const char *const nouns[] = {[TAG_JOB] = "job",
                                        [TAG_TRIGGER] = "trigger",
                                        [TAG_GROUP] = "group",
                                        [TAG_QUEUE] = "queue",
                                        [TAG_CALENDAR] = "calendar"};
    const struct settings *settings = &store->settings;
    uint32_t limit = tag == TAG_JOB       ? settings->jobs
                     : tag == TAG_TRIGGER ? settings->triggers
                                          : store->arenas[tag].capacity;
    if (tag == TAG_BLOB)
        error_set(
            err, QSHM_EFULL,
            "the store's %llu KiB for commands, data and long names are not enough\n"
            "Remove unused jobs, or enlarge the store with \"qctl resize --data-bytes SIZE\".",
            (unsigned long long)settings->data_bytes >> 10);
    else if (tag == TAG_ZONE)
        error_set(err, QSHM_EFULL,
                  "the store has met its limit of %d time zones\n"
                  "Give zones by their IANA names, of which there are fewer.",
                  ZONES_MAX);
    else
        error_set(err, QSHM_EFULL,
                  "the %s arena is full: the store has room for %u %ss\n"
                  "Remove unused %ss, or enlarge the store with \"qctl resize --%ss N\".",
                  nouns[tag], limit, nouns[tag], nouns[tag], nouns[tag]);
}

qshm_status bytes_keep(struct txn *txn, qshm_bytes bytes, uint32_t *blob, qshm_error *err)
{
    txn->steps += (uint32_t)(bytes.length / 512);
    if (!blob_put(&txn->undo, &txn->store->blobs, bytes, txn_spare(txn, TAG_BLOB), blob))
        return fail_full(txn->store, TAG_BLOB, err);
    return QSHM_OK;
}

qshm_status bytes_replace(struct txn *txn, qshm_bytes bytes, uint32_t *blob, qshm_error *err)
{
    uint32_t kept;
    TRY(bytes_keep(txn, bytes, &kept, err));
    txn_defer(txn, TAG_BLOB, *blob);
    *blob = kept;
    return QSHM_OK;
}

qshm_status record_make(struct txn *txn, enum tag tag, uint32_t scope, qshm_bytes text,
                        uint32_t *slot, qshm_error *err)
{
    const struct arena *arena = &txn->store->arenas[tag];
    union name name;
    if (arena->state->used + txn_spare(txn, tag) >= arena->capacity)
        return fail_full(txn->store, tag, err);
    if (!name_make(&txn->undo, arena->blobs, text, txn_spare(txn, TAG_BLOB), &name))
        return fail_full(txn->store, TAG_BLOB, err);
    *slot = arena_take(&txn->undo, arena, scope, &name);
    index_add(&txn->undo, arena, *slot);
    return QSHM_OK;
}

void source_stamp(struct txn *txn, enum tag tag, uint32_t slot, qshm_bytes definition,
                  size_t source_length)
{
    const char *source = (const char *)definition.bytes + definition.length - 1 - source_length;
    const uint8_t *stamp = &txn->store->source_stamps[tag][slot];
    uint8_t right = stamp_of_source(txn->store, (qshm_bytes){source, source_length});
    if (*stamp != right)
        *(uint8_t *)undo_bytes(&txn->undo, stamp, 1) = right;
}

/* The default group sorts first, and the rest bytewise. */
static uint64_t group_order(qshm_bytes name)
{
    uint64_t order = 0;
    for (size_t i = 0; i < sizeof order; i++)
        order = order << 8 | (i < name.length ? ((const uint8_t *)name.bytes)[i] : 0);
    return bytes_equal(name, bytes_of(DEFAULT_GROUP)) ? 0 : order;
}

qshm_status group_get(struct txn *txn, qshm_bytes name, uint32_t *slot, qshm_error *err)
{
    *slot = group_find(txn->store, name);
    if (!*slot) {
        TRY(record_make(txn, TAG_GROUP, 0, name, slot, err));
        group_edit(txn, group_at(txn->store, *slot))->order = group_order(name);
        txn_defer(txn, TAG_GROUP, *slot);
    }
    return QSHM_OK;
}

qshm_status queue_get(struct txn *txn, qshm_bytes name, uint32_t *slot, qshm_error *err)
{
    *slot = index_find(&txn->store->arenas[TAG_QUEUE], 0, name);
    if (!*slot) {
        TRY(record_make(txn, TAG_QUEUE, 0, name, slot, err));
        txn->store->duties[*slot] = (struct duty){0};
        txn_defer(txn, TAG_QUEUE, *slot);
    }
    return QSHM_OK;
}

static void record_free(struct txn *txn, enum tag tag, uint32_t slot)
{
    index_remove(&txn->undo, &txn->store->arenas[tag], slot);
    arena_free(&txn->undo, &txn->store->arenas[tag], slot);
}

void group_free_if_unused(struct txn *txn, uint32_t slot)
{
    const struct group *group = group_at(txn->store, slot);
    if (group->record.serial && !group->references && !group->marks) {
        blob_drop(&txn->undo, &txn->store->blobs, name_blob(&group->pivot));
        record_free(txn, TAG_GROUP, slot);
    }
}

void queue_free_if_unused(struct txn *txn, uint32_t slot)
{
    const struct queue *queue = queue_at(txn->store, slot);
    if (queue->record.serial && !queue->jobs && !queue->workers && !queue->runs && !queue->limit)
        record_free(txn, TAG_QUEUE, slot);
}

void calendar_free_if_removed(struct txn *txn, uint32_t slot)
{
    const struct named_calendar *calendar = calendar_at(txn->store, slot);
    if (calendar->record.serial && !calendar->definition) {
        blob_drop(&txn->undo, &txn->store->blobs, calendar->source);
        record_free(txn, TAG_CALENDAR, slot);
    }
}
