/* compact.c - reads the files of a live store, to fold them into a snapshot or a backup or to check
 * them.
 * Invariant: a journal is removed only once a snapshot that covers it is on disk under its name.
 * After a death: files that the snapshot does not lead to are ignored, and removed next time. */
#include "base/killpoint.h"
#include "journal/active.h"
#include "journal/image.h"
#include "journal/merge.h"
#include "journal/retain.h"

/* A compaction rewrites the snapshot, so it waits for a debt in proportion to that. */
#define IDLE_DEBT (512 << 10)
#define URGENT_DEBT (2 << 20)
#define PAUSE_MIN_MS 2000 /* after one that failed */
#define PAUSE_PER_MS_WASTED 20

enum journal_need journal_need(const struct journal *journal)
{
    const struct journal_shared *shared = journal->shared;
    uint64_t debt = shared->debt, snapshot_bytes = shared->snapshot_bytes;
    if (debt < IDLE_DEBT + snapshot_bytes / 2 || mutex_holder(&shared->compact_lock) ||
        journal_is_recent(shared->compaction_failed_ms, shared->compaction_pause_ms))
        return JOURNAL_LEAN;
    return debt < URGENT_DEBT + snapshot_bytes ? JOURNAL_COMPACT_IF_IDLE : JOURNAL_COMPACT_NOW;
}

struct fold {
    struct journal_image *image;
    struct mutex *lock; /* that others may be waiting for */
    struct merge merge;
    struct vector log;
    uint64_t size;
};

static qshm_status write_change(void *context, const struct change *change, qshm_error *err)
{
    struct fold *fold = context;
    if (fold->lock)
        mutex_show_progress(fold->lock);
    return image_add(fold->image, change, err);
}

/* Fills and ends the fold's image with the snapshot and the first `journals` of a set. */
static qshm_status fold_files(struct fold *fold, const struct journal_options *options,
                              const struct fileset *set, size_t journals, int64_t now_ms,
                              qshm_error *err)
{
    struct journal_end end;
    fold->merge = (struct merge){.visit = write_change, .context = fold, .log = &fold->log};
    qshm_status status = merge_files(&fold->merge, set, journals, &end, err);
    merge_free(&fold->merge);
    if (status == QSHM_OK)
        status = retain_log(&fold->log, options, now_ms, write_change, fold, err);
    free(fold->log.items);
    return image_finish(fold->image, status, &fold->size, err);
}

/* Opens the files, which must still be those that the journal writes. */
static qshm_status open_own(const struct journal *journal, struct fileset *set, qshm_error *err)
{
    TRY(fileset_open(set, &journal->options, err));
    if (!set->journals.count || set->snapshot.header.salt != journal->shared->salt)
        return fail(err, QSHM_ECORRUPT,
                    "%s/" SNAPSHOT_NAME " was removed or replaced while the store was in use\n"
                    "Put the store's own files back, or restore a backup.",
                    journal->options.dir);
    return QSHM_OK;
}

static qshm_status ignore(void *context, const struct change *change, qshm_error *err)
{
    (void)context, (void)change, (void)err;
    return QSHM_OK;
}

/* Starts a new journal, and tells its generation. A retry makes do with what the last attempt
 * sealed, or a compaction that keeps failing would fill the disk with journals. */
static qshm_status seal_flushed(struct journal *journal, bool all, uint64_t *generation,
                                qshm_error *err)
{
    struct journal_shared *shared = journal->shared;
    TRY(mutex_lock(&shared->flush_lock, journal->options.timeout_ms, "the journal's flush lock",
                   err));
    qshm_status status = QSHM_OK;
    if (all || !shared->sealed_debt) {
        if (active_rotate(journal, 0))
            shared->sealed_debt = shared->debt;
        else
            status = fail_errno(err, "could not write %s/" NEW_JOURNAL_NAME, journal->options.dir);
    }
    *generation = journal_tail(shared).generation;
    journal_unlock_flushing(shared);
    return status;
}

static qshm_status replace_snapshot(struct journal *journal, const struct fileset *set,
                                    uint64_t generation, int64_t now_ms, qshm_error *err)
{
    struct journal_shared *shared = journal->shared;
    uint64_t sealed = generation - set->snapshot.header.generation;
    if (sealed >= set->journals.count)
        return reader_damaged(&set->snapshot, 0, "it is not the one that the store wrote", err);
    struct fold fold = {.lock = &shared->compact_lock};
    TRY(image_begin_snapshot(&journal->options, &fileset_journal(set, sealed)->header, &fold.image,
                             err));
    TRY(fold_files(&fold, &journal->options, set, sealed, now_ms, err));
    KILLPOINT();
    shared->snapshot_bytes = fold.size;
    for (unsigned table = 0; table < JOURNAL_TABLES; table++)
        shared->record_bytes[table] = merge_record_bytes(&fold.merge, table);
    return QSHM_OK;
}

static qshm_status compact_locked(struct journal *journal, int64_t now_ms, bool all,
                                  qshm_error *err)
{
    uint64_t generation;
    TRY(seal_flushed(journal, all, &generation, err));
    struct fileset set;
    qshm_status status = open_own(journal, &set, err);
    if (status == QSHM_OK)
        status = replace_snapshot(journal, &set, generation, now_ms, err);
    fileset_close(&set);
    TRY(status);
    TRY(fileset_remove_sealed(&journal->options, generation, err));
    journal->shared->debt -= atomic_exchange(&journal->shared->sealed_debt, 0);
    return QSHM_OK;
}

qshm_status journal_compact(struct journal *journal, int64_t now_ms, bool wait, qshm_error *err)
{
    struct journal_shared *shared = journal->shared;
    if (wait)
        TRY(mutex_lock(&shared->compact_lock, journal->options.timeout_ms, "the compaction lock",
                       err));
    else if (!mutex_try(&shared->compact_lock))
        return QSHM_OK;
    int64_t started_ms = clock_ms(CLOCK_MONOTONIC);
    qshm_status status = compact_locked(journal, now_ms, wait, err);
    int64_t ended_ms = clock_ms(CLOCK_MONOTONIC);
    shared->compaction_pause_ms = PAUSE_MIN_MS + PAUSE_PER_MS_WASTED * (ended_ms - started_ms);
    shared->compaction_failed_ms = status == QSHM_OK ? 0 : ended_ms;
    mutex_unlock(&shared->compact_lock);
    return status;
}

/* Fails unless the active journal reaches `sequence`, which was flushed before the set was opened.
 */
static qshm_status expect_flushed(const struct fileset *set, uint64_t sequence, qshm_error *err)
{
    struct journal_end end;
    size_t last = set->journals.count - 1;
    TRY(fileset_walk(set, last, ignore, NULL, &end, err));
    if (end.place.sequence < sequence)
        return reader_damaged(fileset_journal(set, last), end.place.offset,
                              "frames that were flushed are gone", err);
    return QSHM_OK;
}

static qshm_status open_flushed(const struct journal *journal, struct fileset *set, qshm_error *err)
{
    uint64_t sequence = journal->shared->durable_sequence;
    TRY(open_own(journal, set, err));
    return expect_flushed(set, sequence, err);
}

qshm_status journal_backup(struct journal *journal, int64_t now_ms, int dir_fd, const char *path,
                           qshm_error *err)
{
    struct fileset set;
    struct fold fold = {0};
    qshm_status status = open_flushed(journal, &set, err);
    if (status == QSHM_OK)
        status = journal_image_begin(dir_fd, path, &fold.image, err);
    if (status == QSHM_OK)
        status = fold_files(&fold, &journal->options, &set, set.journals.count, now_ms, err);
    fileset_close(&set);
    return status;
}

qshm_status journal_verify(struct journal *journal, qshm_error *err)
{
    struct fileset set;
    struct journal_end end;
    qshm_status status = open_flushed(journal, &set, err);
    if (status == QSHM_OK)
        status = reader_walk_snapshot(&set.snapshot, ignore, NULL, err);
    for (size_t i = 0; status == QSHM_OK && i + 1 < set.journals.count; i++)
        status = fileset_walk(&set, i, ignore, NULL, &end, err);
    fileset_close(&set);
    return status;
}
