/* flush.c - group commit: whoever gets flush_lock flushes for all, and the others sleep.
 * Invariant: a frame leaves the ring only once a flush that covers it has succeeded.
 * After a failure: the kernel may have dropped the pages, so that file is never flushed again. The
 * frames go to a new one, whose header cuts off whatever the old one holds of them. */
#include "base/error.h"
#include "base/inline.h"
#include "base/killpoint.h"
#include "journal/active.h"
#include "journal/format.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define SEAL_AT_BYTES (4 << 20) /* bounds what a search of the log must read without a filter */
#define HEAL_EVERY_MS 100
#define FOLLOW_NS 10000000 /* then look whether the flusher has died */

qshm_status journal_open(const struct journal_options *options, struct journal_shared *shared,
                         struct journal **journal, qshm_error *err)
{
    *journal = calloc(1, sizeof **journal);
    if (!*journal)
        return fail_memory(err);
    (*journal)->options = *options;
    (*journal)->shared = shared;
    return QSHM_OK;
}

void journal_close(struct journal *journal)
{
    if (!journal)
        return;
    active_close(journal);
    free(journal->staging);
    free(journal);
}

int journal_failure(const struct journal *journal)
{
    return atomic_load_explicit(&journal->shared->failure, memory_order_relaxed);
}

int32_t journal_holder(const struct journal *journal)
{
    return mutex_holder(&journal->shared->flush_lock);
}

bool journal_is_sound(const struct journal *journal, uint64_t head)
{
    const struct journal_shared *shared = journal->shared;
    bool sound = false;
    for (int tries = 0; !sound && tries < 4; tries++) /* a flusher may be moving the tail */
        sound = journal_tail_is_sound(shared) &&
                shared->durable_sequence <= journal_tail(shared).sequence;
    return sound && shared->published <= head && head - shared->durable <= JOURNAL_RING_BYTES &&
           (shared->durable < head || !shared->failure) &&
           *(const uint8_t *)&shared->must_rotate <= 1 &&
           *(const uint8_t *)&shared->has_followers <= 1 && mutex_is_sound(&shared->flush_lock) &&
           mutex_is_sound(&shared->compact_lock);
}

static qshm_status in_doubt(const struct journal *journal, int cause, qshm_error *err)
{
    return fail(err, QSHM_EDOUBT,
                "in doubt: the change may not be on disk: could not write %s/" JOURNAL_NAME ": %s\n"
                "%s The store then heals by itself, and repeating the call is safe.",
                journal->options.dir, strerror(cause),
                cause == ENOSPC || cause == EDQUOT ? "Make room on that file system."
                                                   : "Check the disk and the store's directory.");
}

static qshm_status ring_is_damaged(qshm_error *err)
{
    return fail(err, QSHM_ECORRUPT,
                "the journal's ring in the segment is damaged\n"
                "Run \"qctl check\" to have the segment rebuilt from disk.");
}

struct batch {
    size_t length;
    uint64_t frames;
    uint64_t deleted_bytes;
};

/* Also keeps a frame that was damaged in memory from getting a good checksum. */
static bool survey(struct journal_shared *shared, struct frame frame, struct batch *batch)
{
    for (struct change change; frame.count--;) {
        if (!change_decode(&frame.content, &change))
            return false;
        if (change.kind == CHANGE_LOG)
            filter_add(shared->filter, sizeof shared->filter, change.record.key);
        else if (change.kind == CHANGE_DELETE)
            batch->deleted_bytes += shared->record_bytes[change.record.table];
    }
    return !frame.flags && !frame.content.length;
}

/* Copies the batch out of the ring, and stamps its frames. */
static bool stage(struct journal *journal, const struct journal_tail *tail, struct batch *batch)
{
    struct journal_shared *shared = journal->shared;
    size_t from = tail->position % JOURNAL_RING_BYTES, before_end = JOURNAL_RING_BYTES - from;
    size_t first = batch->length < before_end ? batch->length : before_end;
    memcpy(journal->staging, shared->ring + from, first);
    memcpy(journal->staging + first, shared->ring, batch->length - first);
    struct frame frame;
    for (size_t at = 0; at < batch->length; at += frame.size) {
        if (!frame_decode(journal->staging + at, batch->length - at, &frame) ||
            !survey(shared, frame, batch))
            return false;
        frame_stamp(journal->staging + at, shared->salt, tail->sequence + batch->frames++,
                    at ? 0 : FRAME_LEADS_FLUSH);
    }
    return true;
}

static qshm_status record_failure(struct journal *journal, qshm_error *err)
{
    int cause = errno;
    journal->shared->must_rotate = true;
    journal->shared->failed_ms = clock_ms(CLOCK_MONOTONIC);
    journal->shared->failure = cause;
    return in_doubt(journal, cause, err);
}

static qshm_status write_published(struct journal *journal, qshm_error *err)
{
    struct journal_shared *shared = journal->shared;
    struct journal_tail tail = journal_tail(shared);
    uint64_t length = shared->published - tail.position;
    if (!length)
        return QSHM_OK;
    if (length > JOURNAL_RING_BYTES || !journal_tail_is_sound(shared))
        return ring_is_damaged(err);
    if (!journal->staging && !(journal->staging = malloc(JOURNAL_RING_BYTES)))
        return in_doubt(journal, ENOMEM, err);
    /* To heal, a file must have room for the batch; else each try would leave an empty one. */
    if ((shared->must_rotate || tail.offset >= SEAL_AT_BYTES) &&
        !active_rotate(journal, shared->failure ? length : 0))
        return record_failure(journal, err);
    struct batch batch = {.length = length};
    if (!stage(journal, &tail, &batch))
        return ring_is_damaged(err);
    if (!active_append(journal, journal->staging, batch.length, batch.frames))
        return record_failure(journal, err);
    shared->debt += batch.length + DEBT_PER_DELETED_BYTE * batch.deleted_bytes;
    return QSHM_OK;
}

static qshm_status flush_locked(struct journal *journal, uint64_t position, qshm_error *err)
{
    struct journal_shared *shared = journal->shared;
    if (shared->durable >= position)
        return QSHM_OK;
    if (shared->failure && journal_is_recent(shared->failed_ms, HEAL_EVERY_MS))
        return in_doubt(journal, shared->failure, err);
    TRY(write_published(journal, err));
    struct journal_tail tail = journal_tail(shared);
    /* In this order: only a position that is not durable brings anyone here to heal. */
    shared->failure = 0;
    shared->durable_sequence = tail.sequence;
    KILLPOINT();
    shared->durable = tail.position;
    return tail.position >= position ? QSHM_OK : ring_is_damaged(err);
}

static qshm_status lead(struct journal *journal, uint64_t position, qshm_error *err)
{
    qshm_status status = flush_locked(journal, position, err);
    KILLPOINT();
    journal_unlock_flushing(journal->shared);
    return status;
}

OUT_OF_LINE qshm_status journal_flush(struct journal *journal, uint64_t position, qshm_error *err)
{
    struct journal_shared *shared = journal->shared;
    int64_t timeout_ms = journal->options.timeout_ms, since_ms = 0;
    while (shared->durable < position) {
        /* Read before the lock is tried: an unlock in between then cuts our sleep short. */
        uint32_t seen = shared->flushes;
        if (mutex_try(&shared->flush_lock))
            return lead(journal, position, err);
        int holder = mutex_holder(&shared->flush_lock);
        if (!since_ms)
            since_ms = clock_ms(CLOCK_MONOTONIC);
        else if (!journal_is_recent(since_ms, (uint64_t)timeout_ms))
            return fail(err, QSHM_EDOUBT,
                        "in doubt: the change may not be on disk: process %d has been flushing "
                        "the journal for over %lld ms\n"
                        "If it is stopped, continue it (kill -CONT %d) or kill it. "
                        "Repeating the call is safe.",
                        holder, (long long)timeout_ms, holder);
        shared->has_followers = true;
        if (shared->durable < position)
            futex_wait(&shared->flushes, seen, FOLLOW_NS);
    }
    return QSHM_OK;
}
