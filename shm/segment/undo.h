/* undo.h - makes each locked change to the segment all-or-nothing, and lets others read meanwhile.
 *
 * Invariant: old bytes are in the log before they change. Setting UNDO_COMMITTED is the one commit
 * point. After a crash the next locker restores what is not committed; doing so twice is harmless.
 *
 * A record starts with a 32-bit version, which is never restored. It is odd from the record's first
 * change until the hold ends, and then even and higher. */
#ifndef QSHM_SEGMENT_UNDO_H
#define QSHM_SEGMENT_UNDO_H

#include "base/inline.h"
#include "base/killpoint.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* Holds stop taking on work at an eighth of this; the rest is for the largest single step. */
#define UNDO_BYTES (1792 << 10)
#define UNDO_COMMITTED 0x80000000u

/* Entries are named by their place in the log, which is never 0. */
struct undo_entry {
    uint64_t offset;
    uint32_t previous;
    uint16_t length;
    uint16_t tag; /* 0 for plain bytes; for a record, whatever tells the caller its type */
    char saved[];
};

struct undo_log {
    uint32_t state; /* the newest entry, or 0, and UNDO_COMMITTED */
    _Alignas(64) char entries[UNDO_BYTES];
};

/* One process's way to the log. */
struct undo {
    char *base;
    uint64_t size;
    struct undo_log *log;
    uint32_t end; /* the lock holder's next entry */
};

#define UNDO_START ((uint32_t)offsetof(struct undo_log, entries))

static inline struct undo_entry *undo_entry_at(const struct undo_log *log, uint32_t place)
{
    return (struct undo_entry *)((char *)log + place);
}

/* For the holder: newest first. */
#define EACH_UNDO_ENTRY(entry, log)                                                                \
    for (const struct undo_entry *(entry) = undo_entry_at(log, (log)->state & ~UNDO_COMMITTED);    \
         (const void *)(entry) != (log); (entry) = undo_entry_at(log, (entry)->previous))

static inline uint32_t undo_after(uint32_t place, size_t length)
{
    return place + (uint32_t)(sizeof(struct undo_entry) + ((length + 15) & ~(size_t)15));
}

static inline void undo_note(struct undo *undo, const void *at, size_t length, uint16_t tag)
{
    struct undo_log *log = undo->log;
    uint32_t place = undo->end;
    KILLPOINT();
    undo->end = undo_after(place, length);
    if (__builtin_expect(undo->end > sizeof *log, 0))
        __builtin_trap(); /* only a damaged segment leads here, and a death is repaired */
    struct undo_entry *entry = undo_entry_at(log, place);
    *entry = (struct undo_entry){(uint64_t)((const char *)at - undo->base), log->state,
                                 (uint16_t)length, tag};
    memcpy(entry->saved, at, length);
    __atomic_store_n(&log->state, place, __ATOMIC_RELEASE);
    __atomic_thread_fence(__ATOMIC_RELEASE);
}

/* The segment is reached through pointers to const. These three are the ways to write to it. */

static inline void *undo_bytes(struct undo *undo, const void *at, size_t length)
{
    undo_note(undo, at, length, 0);
    return (void *)at;
}

static inline void undo_set(struct undo *undo, const uint32_t *word, uint32_t value)
{
    *(uint32_t *)undo_bytes(undo, word, sizeof *word) = value;
}

static inline void *undo_record(struct undo *undo, const void *record, size_t length, uint16_t tag)
{
    uint32_t *version = (uint32_t *)record, seen = *version;
    if (!(seen & 1)) {
        undo_note(undo, record, length, tag);
        __atomic_store_n(version, seen + 1, __ATOMIC_RELEASE);
        __atomic_thread_fence(__ATOMIC_RELEASE);
    }
    return version;
}

/* Zeroes all of an open record but its version. Assigning a compound literal will not do: that may
 * zero the version too for an instant, in which a reader would take the record for whole. */
static inline void record_wipe(void *record, size_t length)
{
    memset((char *)record + sizeof(uint32_t), 0, length - sizeof(uint32_t));
}

static inline bool undo_is_filling(const struct undo *undo)
{
    return undo->end > UNDO_BYTES / 8;
}

void undo_commit(struct undo *undo);
void undo_rollback(struct undo *undo);
/* Ends what a dead holder left. False if the log itself is damaged. */
bool undo_repair(struct undo *undo);

/* Reads without the lock whatever a version guards:
 *
 *     do { view_begin(&view, undo, &record->version); view_copy(...); } while (!view_end(&view));
 *
 * If the version stays odd, the writer may be stopped or dead, and the old bytes are taken from the
 * log. What is copied means nothing, and must be checked before it is followed, until view_end. */
struct view {
    const struct undo *undo;
    const uint32_t *version;
    uint32_t seen;
    bool through_log;
};

void view_wait(struct view *view);
void view_restore(const struct view *view, void *copy, const void *from, size_t length);

static inline void view_begin(struct view *view, const struct undo *undo, const uint32_t *version)
{
    *view = (struct view){undo, version, __atomic_load_n(version, __ATOMIC_ACQUIRE), false};
    if (view->seen & 1)
        view_wait(view);
}

/* A NULL view is for the lock's holder, who sees its own changes. */
static inline void view_copy(const struct view *view, void *copy, const void *from, size_t length)
{
    memcpy(copy, from, length);
    if (view && view->through_log)
        view_restore(view, copy, from, length);
}

static inline bool view_end(const struct view *view)
{
    __atomic_thread_fence(__ATOMIC_ACQUIRE);
    if (view->through_log &&
        __atomic_load_n(&view->undo->log->state, __ATOMIC_ACQUIRE) & UNDO_COMMITTED)
        return false;
    return __atomic_load_n(view->version, __ATOMIC_RELAXED) == view->seen;
}

/* Copies one record that refers to nothing else of interest. */
static inline void view_record(const struct undo *undo, void *copy, const void *record,
                               size_t length)
{
    struct view view;
    do {
        view_begin(&view, undo, record);
        view_copy(&view, copy, record, length);
    } while (!view_end(&view));
}

#endif
