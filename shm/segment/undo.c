#include "segment/undo.h"

#define VIEW_SPINS 256

static bool entry_is_sound(const struct undo *undo, const struct undo_entry *entry)
{
    return entry->offset < undo->size && entry->length <= undo->size - entry->offset &&
           entry->saved_at <= UNDO_BYTES && entry->length <= UNDO_BYTES - entry->saved_at &&
           (!entry->tag || (entry->length >= sizeof(uint32_t) && entry->offset % 4 == 0));
}

static void close_records(struct undo *undo)
{
    struct undo_log *log = undo->log;
    char *base = undo->base;
    for (const struct undo_entry *entry = log->entries, *end = entry + undo->count; entry < end;
         entry++) {
        if (!entry->tag)
            continue;
        KILLPOINT();
        uint32_t *version = (uint32_t *)(base + entry->offset);
        __atomic_store_n(version, (*version + 1) & ~1u, __ATOMIC_RELEASE);
    }
    KILLPOINT();
    __atomic_store_n(&log->state, 0, __ATOMIC_RELEASE);
    __atomic_thread_fence(__ATOMIC_RELEASE);
    undo->count = undo->saved = 0;
}

void undo_commit(struct undo *undo)
{
    KILLPOINT();
    __atomic_store_n(&undo->log->state, undo->count | UNDO_COMMITTED, __ATOMIC_RELEASE);
    close_records(undo);
}

void undo_rollback(struct undo *undo)
{
    for (uint32_t i = undo->count; i--;) {
        const struct undo_entry *entry = &undo->log->entries[i];
        size_t kept = entry->tag ? sizeof(uint32_t) : 0;
        KILLPOINT();
        memmove(undo->base + entry->offset + kept, undo->log->saved + entry->saved_at + kept,
                entry->length - kept);
    }
    close_records(undo);
}

bool undo_repair(struct undo *undo)
{
    uint32_t state = undo->log->state, count = state & ~UNDO_COMMITTED;
    uint64_t log_end = (uint64_t)((char *)(undo->log + 1) - undo->base);
    if (count > UNDO_ENTRIES)
        return false;
    for (const struct undo_entry *entry = undo->log->entries; entry < undo->log->entries + count;
         entry++)
        if (!entry_is_sound(undo, entry) || entry->offset < log_end) /* all data lies after it */
            return false;
    undo->count = count;
    if (state & UNDO_COMMITTED)
        close_records(undo);
    else
        undo_rollback(undo);
    return true;
}

void view_wait(struct view *view)
{
    for (int spin = 0; spin < VIEW_SPINS && view->seen & 1; spin++)
        view->seen = __atomic_load_n(view->version, __ATOMIC_ACQUIRE);
    uint32_t state = __atomic_load_n(&view->undo->log->state, __ATOMIC_ACQUIRE);
    view->through_log = view->seen & 1 && !(state & UNDO_COMMITTED);
}

void view_restore(const struct view *view, void *copy, const void *from, size_t length)
{
    const struct undo *undo = view->undo;
    uint64_t start = (uint64_t)((const char *)from - undo->base), end = start + length;
    /* The count is read after the bytes, so it covers every change that the copy has seen. */
    __atomic_thread_fence(__ATOMIC_ACQUIRE);
    uint32_t count = __atomic_load_n(&undo->log->state, __ATOMIC_ACQUIRE) & ~UNDO_COMMITTED;
    for (uint32_t i = count <= UNDO_ENTRIES ? count : 0; i--;) {
        struct undo_entry entry = undo->log->entries[i];
        __atomic_signal_fence(__ATOMIC_ACQUIRE); /* check and use the same copy */
        uint64_t low = entry.offset > start ? entry.offset : start;
        uint64_t high = entry.offset + entry.length < end ? entry.offset + entry.length : end;
        if (low < high && entry_is_sound(undo, &entry))
            memcpy((char *)copy + (low - start),
                   undo->log->saved + entry.saved_at + (low - entry.offset), high - low);
    }
}
