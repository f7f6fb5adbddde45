/* shared.h - what the processes of one journal share, and what each keeps for itself.
 * Invariant: durable <= published <= the writers' head <= durable + JOURNAL_RING_BYTES. */
#ifndef QSHM_JOURNAL_SHARED_H
#define QSHM_JOURNAL_SHARED_H

#include "base/hash.h"
#include "base/process.h"
#include "journal/journal.h"
#include "segment/mutex.h"

#include <stdatomic.h>
#include <sys/types.h>

#define JOURNAL_FILTER_BYTES (16 << 10)
#define DEBT_PER_DELETED_BYTE 2 /* it is a byte more of waste, and a byte less to rewrite */

/* The end of what has been flushed. */
struct journal_tail {
    uint64_t generation;
    uint64_t offset, file_size;
    uint64_t sequence; /* of the next frame */
    uint64_t position; /* in the ring */
    uint64_t seal;     /* a tail that was damaged in memory would have good frames overwritten */
};

struct journal_shared {
    _Atomic uint64_t published;
    _Atomic uint64_t durable, durable_sequence; /* the tail's, for those without flush_lock */
    _Atomic uint32_t flushes;                   /* a futex that followers sleep on */
    _Atomic bool has_followers;
    _Atomic int32_t failure; /* an errno */
    _Atomic int64_t failed_ms;
    uint32_t salt;

    struct mutex flush_lock;
    struct journal_tail tails[2]; /* changed by writing the other one, then `tail_index` */
    _Atomic uint32_t tail_index;
    _Atomic bool must_rotate;             /* the file failed, or may no longer be the active one */
    uint8_t filter[JOURNAL_FILTER_BYTES]; /* has at least the keys logged in the active file */

    struct mutex compact_lock;
    _Atomic int64_t compaction_failed_ms, compaction_pause_ms;
    /* Estimates, which only decide when to compact. */
    _Atomic uint64_t snapshot_bytes;
    _Atomic uint64_t debt; /* bytes in journals, and those of the snapshot that they delete */
    _Atomic uint64_t sealed_debt; /* the part that an unfinished compaction has sealed */
    _Atomic uint32_t record_bytes[JOURNAL_TABLES]; /* the mean, in each table */

    uint8_t ring[JOURNAL_RING_BYTES];
};

struct journal {
    struct journal_options options;
    struct journal_shared *shared;
    /* The rest is used under flush_lock. */
    uint8_t *staging;
    struct {
        int fd;
        int32_t pid; /* of the process that opened it, or 0 */
        dev_t device;
        ino_t inode;
        uint64_t generation;
        uint64_t mark; /* that our flushes would justify, or 0 */
    } file;
};

static inline struct journal_tail journal_tail(const struct journal_shared *shared)
{
    return shared->tails[shared->tail_index & 1];
}

static inline uint64_t journal_seal(const struct journal_shared *shared,
                                    const struct journal_tail *tail)
{
    return hash_bytes(shared->salt, tail, offsetof(struct journal_tail, seal));
}

static inline bool journal_tail_is_sound(const struct journal_shared *shared)
{
    uint64_t durable = shared->durable;
    struct journal_tail tail = journal_tail(shared);
    return tail.seal == journal_seal(shared, &tail) && durable <= tail.position &&
           tail.position <= shared->published;
}

static inline void journal_unlock_flushing(struct journal_shared *shared)
{
    mutex_unlock(&shared->flush_lock);
    shared->flushes++; /* for one who is about to sleep, and has not said so yet */
    if (atomic_exchange(&shared->has_followers, false))
        futex_wake(&shared->flushes);
}

/* Whether a monotonic time, 0 for never, is less than `span_ms` ago. */
static inline bool journal_is_recent(int64_t then_ms, uint64_t span_ms)
{
    return then_ms && (uint64_t)clock_ms(CLOCK_MONOTONIC) - (uint64_t)then_ms < span_ms;
}

#endif
