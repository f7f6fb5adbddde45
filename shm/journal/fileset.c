#include "journal/fileset.h"

#include "base/process.h"
#include "journal/disk.h"

#include <dirent.h>
#include <fcntl.h>
#include <unistd.h>

const struct reader *fileset_journal(const struct fileset *set, size_t index)
{
    return (const struct reader *)set->journals.items + index;
}

qshm_status fileset_walk(const struct fileset *set, size_t index, change_fn *visit, void *context,
                         struct journal_end *end, qshm_error *err)
{
    const struct reader *journal = fileset_journal(set, index);
    return reader_walk_journal(journal, index + 1 < set->journals.count ? journal + 1 : NULL, visit,
                               context, end, err);
}

void fileset_close(struct fileset *set)
{
    reader_close(&set->snapshot);
    for (size_t i = 0; i < set->journals.count; i++)
        reader_close((struct reader *)set->journals.items + i);
    free(set->journals.items);
    *set = (struct fileset){0};
}

static qshm_status missing(const struct journal_options *options, const char *name, qshm_error *err)
{
    return fail(err, QSHM_ECORRUPT, "%s/%s is missing\n" DAMAGE_HINT, options->dir, name);
}

static qshm_status out_of_place(const struct reader *journal, qshm_error *err)
{
    return reader_damaged(journal, 0, "it does not continue the snapshot", err);
}

static qshm_status open_journal(const struct fileset *set, const struct journal_options *options,
                                const char *name, struct reader *journal, qshm_error *err)
{
    qshm_status status = reader_open(journal, options, name, FILE_JOURNAL, err);
    if (status == QSHM_NONE)
        return missing(options, name, err);
    TRY(status);
    const struct file_header *base = &set->snapshot.header, *header = &journal->header;
    if (header->salt != base->salt || header->generation < base->generation ||
        (header->generation == base->generation && header->sequence != base->sequence))
        return out_of_place(journal, err);
    return QSHM_OK;
}

static qshm_status add_sealed(struct fileset *set, const struct journal_options *options,
                              uint64_t generation, qshm_error *err)
{
    char name[FILE_NAME_BYTES];
    struct reader journal;
    sealed_name(generation, name);
    qshm_status status = open_journal(set, options, name, &journal, err);
    if (status == QSHM_OK && journal.header.generation != generation)
        status = out_of_place(&journal, err);
    if (status == QSHM_OK)
        status = vector_push(&set->journals, &journal, sizeof journal, err);
    if (status != QSHM_OK)
        reader_close(&journal);
    return status;
}

static qshm_status add_journals(struct fileset *set, const struct journal_options *options,
                                qshm_error *err)
{
    struct reader active;
    qshm_status status = open_journal(set, options, JOURNAL_NAME, &active, err);
    for (uint64_t generation = set->snapshot.header.generation;
         status == QSHM_OK && generation < active.header.generation; generation++)
        status = add_sealed(set, options, generation, err);
    if (status == QSHM_OK)
        status = vector_push(&set->journals, &active, sizeof active, err);
    if (status != QSHM_OK)
        reader_close(&active);
    return status;
}

static qshm_status expect_no_journal(const struct journal_options *options, qshm_error *err)
{
    struct vector sealed = {0};
    qshm_status status = fileset_list_sealed(options, &sealed, err);
    free(sealed.items);
    TRY(status);
    if (sealed.count || !faccessat(options->dir_fd, JOURNAL_NAME, F_OK, 0))
        return missing(options, SNAPSHOT_NAME, err);
    return QSHM_OK;
}

static qshm_status open_once(struct fileset *set, const struct journal_options *options,
                             qshm_error *err)
{
    *set = (struct fileset){0};
    qshm_status status = reader_open(&set->snapshot, options, SNAPSHOT_NAME, FILE_SNAPSHOT, err);
    if (status == QSHM_NONE)
        return expect_no_journal(options, err);
    TRY(status);
    return set->snapshot.header.generation == STANDALONE ? QSHM_OK
                                                         : add_journals(set, options, err);
}

static bool snapshot_changed(const struct fileset *set, const struct journal_options *options)
{
    struct reader now;
    bool changed = reader_open(&now, options, SNAPSHOT_NAME, FILE_SNAPSHOT, NULL) == QSHM_OK &&
                   (now.header.salt != set->snapshot.header.salt ||
                    now.header.generation != set->snapshot.header.generation);
    reader_close(&now);
    return changed;
}

qshm_status fileset_open(struct fileset *set, const struct journal_options *options,
                         qshm_error *err)
{
    /* A journal is removed only after the snapshot has been replaced. So a gap is damage if the
     * snapshot is still the one that we opened. */
    int64_t since_ms = clock_ms(CLOCK_MONOTONIC);
    qshm_status status;
    while ((status = open_once(set, options, err)) == QSHM_ECORRUPT &&
           snapshot_changed(set, options)) {
        fileset_close(set);
        if (clock_ms(CLOCK_MONOTONIC) - since_ms > options->timeout_ms)
            return fail(err, QSHM_ETIMEOUT, "the files in %s kept changing\nTry again.",
                        options->dir);
    }
    if (status == QSHM_ECORRUPT)
        TRY(fileset_refuse_newer(options, err));
    return status;
}

qshm_status fileset_refuse_newer(const struct journal_options *options, qshm_error *err)
{
    static const char *const names[] = {
        [FILE_SNAPSHOT] = SNAPSHOT_NAME, [FILE_JOURNAL] = JOURNAL_NAME};
    for (enum file_kind kind = FILE_SNAPSHOT; kind <= FILE_JOURNAL; kind++) {
        struct reader reader;
        qshm_error cause;
        qshm_status status = reader_open(&reader, options, names[kind], kind, &cause);
        reader_close(&reader);
        if (status == QSHM_EVERSION)
            return fail(err, status, "%s\n%s", cause.message, cause.hint);
    }
    return QSHM_OK;
}

static int by_generation(const void *one, const void *other)
{
    uint64_t a = *(const uint64_t *)one, b = *(const uint64_t *)other;
    return (a > b) - (a < b);
}

qshm_status fileset_list_sealed(const struct journal_options *options, struct vector *generations,
                                qshm_error *err)
{
    int fd = openat(options->dir_fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *dir = fd < 0 ? NULL : fdopendir(fd);
    if (!dir) {
        qshm_status failure = fail_errno(err, "could not list %s", options->dir);
        if (fd >= 0)
            close(fd);
        return failure;
    }
    qshm_status status = QSHM_OK;
    for (const struct dirent *entry; status == QSHM_OK && (entry = readdir(dir));) {
        uint64_t generation = sealed_generation(entry->d_name);
        if (generation)
            status = vector_push(generations, &generation, sizeof generation, err);
    }
    closedir(dir);
    if (generations->count)
        qsort(generations->items, generations->count, sizeof(uint64_t), by_generation);
    return status;
}

qshm_status fileset_remove(const struct journal_options *options, const char *name, qshm_error *err)
{
    if (!disk_unlink(options->dir_fd, name))
        return fail_errno(err, "could not remove %s/%s", options->dir, name);
    return QSHM_OK;
}

qshm_status fileset_remove_sealed(const struct journal_options *options, uint64_t before,
                                  qshm_error *err)
{
    struct vector sealed = {0};
    qshm_status status = fileset_list_sealed(options, &sealed, err);
    const uint64_t *generations = sealed.items;
    for (size_t i = 0; status == QSHM_OK && i < sealed.count && generations[i] < before; i++) {
        char name[FILE_NAME_BYTES];
        sealed_name(generations[i], name);
        status = fileset_remove(options, name, err);
    }
    free(sealed.items);
    return status;
}

qshm_status fileset_remove_journals(const struct journal_options *options, qshm_error *err)
{
    TRY(fileset_remove_sealed(options, UINT64_MAX, err));
    return fileset_remove(options, JOURNAL_NAME, err);
}
