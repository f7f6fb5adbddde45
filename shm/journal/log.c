/* log.c - reads the log backwards, a stretch at a time: each journal, then each block of the
 * snapshot. A stretch whose filter lacks the key is not read at all. */
#include "journal/fileset.h"

struct journal_log_cursor {
    struct fileset set;
    uint64_t before;
    bool has_key;
    qshm_bytes key;
    uint8_t key_bytes[JOURNAL_KEY_MAX];
    size_t journals;      /* not yet read */
    bool has_blocks;      /* whether they have been looked for */
    struct vector blocks; /* not yet read, as struct place */
    struct vector values; /* of the present stretch and not yet given, as qshm_bytes */
};

qshm_status journal_log_open(const struct journal_options *options, const qshm_bytes *key,
                             uint64_t before, struct journal_log_cursor **result, qshm_error *err)
{
    *result = NULL;
    if (key && key->length > JOURNAL_KEY_MAX)
        return fail(err, QSHM_EINVAL, "a key of %zu bytes is too long", key->length);
    struct journal_log_cursor *cursor = calloc(1, sizeof *cursor);
    if (!cursor)
        return fail_memory(err);
    cursor->before = before;
    cursor->has_key = key;
    cursor->key = (qshm_bytes){cursor->key_bytes, key ? key->length : 0};
    if (key && key->length)
        memcpy(cursor->key_bytes, key->bytes, key->length);
    qshm_status status = fileset_open(&cursor->set, options, err);
    if (status != QSHM_OK) {
        journal_log_close(cursor);
        return status;
    }
    cursor->journals = cursor->set.journals.count;
    *result = cursor;
    return QSHM_OK;
}

void journal_log_close(struct journal_log_cursor *cursor)
{
    if (!cursor)
        return;
    fileset_close(&cursor->set);
    free(cursor->blocks.items);
    free(cursor->values.items);
    free(cursor);
}

static bool may_match(const struct journal_log_cursor *cursor, const struct frame *filter)
{
    return !cursor->has_key || filter_may_have(filter->content, cursor->key);
}

static qshm_status collect(void *context, const struct change *change, qshm_error *err)
{
    struct journal_log_cursor *cursor = context;
    if (change->kind != CHANGE_LOG || change->order >= cursor->before ||
        (cursor->has_key && !keys_equal(change->record.key, cursor->key)))
        return QSHM_OK;
    return vector_push(&cursor->values, &change->record.value, sizeof(qshm_bytes), err);
}

static qshm_status read_journal(struct journal_log_cursor *cursor, size_t index, qshm_error *err)
{
    if (index + 1 < cursor->set.journals.count) {
        struct frame filter;
        TRY(reader_journal_filter(fileset_journal(&cursor->set, index + 1), &filter, err));
        if (!may_match(cursor, &filter))
            return QSHM_OK;
    }
    struct journal_end end;
    return fileset_walk(&cursor->set, index, collect, cursor, &end, err);
}

/* Hops from filter to filter. A wrong length is caught by the checksum of what it leads to. */
static qshm_status find_blocks(struct journal_log_cursor *cursor, qshm_error *err)
{
    const struct reader *snapshot = &cursor->set.snapshot;
    struct place place = {.offset = snapshot->header.log_offset};
    cursor->has_blocks = true;
    for (struct frame frame; place.offset != snapshot->header.size; place.offset += frame.size) {
        TRY(reader_peek(snapshot, place.offset, &frame, err));
        place.sequence = frame.sequence;
        TRY(reader_take(snapshot, &place, true, &frame, err));
        if (may_match(cursor, &frame))
            TRY(vector_push(&cursor->blocks, &place, sizeof place, err));
        TRY(reader_peek(snapshot, place.offset, &frame, err));
    }
    return QSHM_OK;
}

static qshm_status read_stretch(struct journal_log_cursor *cursor, qshm_error *err)
{
    if (cursor->journals)
        return read_journal(cursor, --cursor->journals, err);
    if (!cursor->has_blocks)
        return find_blocks(cursor, err);
    if (!cursor->blocks.count)
        return QSHM_NONE;
    struct frame block;
    struct place *place = (struct place *)cursor->blocks.items + --cursor->blocks.count;
    TRY(reader_take(&cursor->set.snapshot, place, false, &block, err));
    return reader_visit(&cursor->set.snapshot, &block, collect, cursor, err);
}

qshm_status journal_log_next(struct journal_log_cursor *cursor, qshm_bytes *value, qshm_error *err)
{
    while (!cursor->values.count)
        TRY(read_stretch(cursor, err));
    *value = ((const qshm_bytes *)cursor->values.items)[--cursor->values.count];
    return QSHM_OK;
}
