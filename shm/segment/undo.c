#include "segment/undo.h"

#define VIEW_SPINS 256

static void close_records(struct undo *undo)
{
    struct undo_log *log = undo->log;
    char *base = undo->base;
    EACH_UNDO_ENTRY (entry, log) {
        if (!entry->tag)
            continue;
        KILLPOINT();
        uint32_t *version = (uint32_t *)(base + entry->offset);
        __atomic_store_n(version, (*version + 1) & ~1u, __ATOMIC_RELEASE);
    }
    KILLPOINT();
    __atomic_store_n(&log->state, 0, __ATOMIC_RELEASE);
    __atomic_thread_fence(__ATOMIC_RELEASE);
    undo->end = UNDO_START;
}

void undo_commit(struct undo *undo)
{
    KILLPOINT();
    __atomic_store_n(&undo->log->state, undo->log->state | UNDO_COMMITTED, __ATOMIC_RELEASE);
    close_records(undo);
}

OUT_OF_LINE void undo_rollback(struct undo *undo)
{
    EACH_UNDO_ENTRY (entry, undo->log) {
        size_t kept = entry->tag ? sizeof(uint32_t) : 0;
        KILLPOINT();
        memcpy(undo->base + entry->offset + kept, entry->saved + kept, entry->length - kept);
    }
    close_records(undo);
}

/* Copies an entry's header, trusting nothing. All the data that is logged lies after the log. */
static bool read_entry(const struct undo *undo, uint32_t place, struct undo_entry *entry)
{
    uint64_t first = (uint64_t)((const char *)(undo->log + 1) - undo->base);
    if (place < UNDO_START || place % 16 || place > sizeof *undo->log - sizeof *entry)
        return false;
    *entry = *undo_entry_at(undo->log, place);
    __atomic_signal_fence(__ATOMIC_ACQUIRE); /* check and use the same copy */
    return entry->previous < place && entry->length <= sizeof *undo->log - sizeof *entry - place &&
           entry->offset >= first && entry->offset < undo->size &&
           entry->length <= undo->size - entry->offset &&
           (!entry->tag || (entry->length >= sizeof(uint32_t) && entry->offset % 4 == 0));
}

bool undo_repair(struct undo *undo)
{
    struct undo_entry entry;
    for (uint32_t place = undo->log->state & ~UNDO_COMMITTED; place; place = entry.previous)
        if (!read_entry(undo, place, &entry))
            return false;
    if (undo->log->state & UNDO_COMMITTED)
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
    struct undo_entry entry;
    /* The log is read after the bytes, so it covers every change that the copy has seen. */
    __atomic_thread_fence(__ATOMIC_ACQUIRE);
    uint32_t place = __atomic_load_n(&undo->log->state, __ATOMIC_ACQUIRE) & ~UNDO_COMMITTED;
    for (; read_entry(undo, place, &entry); place = entry.previous) {
        uint64_t low = entry.offset > start ? entry.offset : start;
        uint64_t high = entry.offset + entry.length < end ? entry.offset + entry.length : end;
        if (low < high)
            memcpy((char *)copy + (low - start),
                   undo_entry_at(undo->log, place)->saved + (low - entry.offset), high - low);
    }
}
