/* load.c - reads a directory and makes it ready for writing; installs and erases its files.
 *
 * A directory's content is replaced by one rename, of a snapshot that stands alone. The next load
 * gives that a journal, and only then says so in its header. A new directory starts the same way,
 * so a snapshot never names a journal that was not there. */
#include "journal/active.h"
#include "journal/disk.h"
#include "journal/image.h"
#include "journal/merge.h"

#include <fcntl.h>
#include <unistd.h>

struct visitor {
    journal_visit_fn *visit;
    void *context;
    enum change_kind kind;
};

static qshm_status visit_record(void *context, const struct change *change, qshm_error *err)
{
    const struct visitor *visitor = context;
    if (change->kind != visitor->kind || !visitor->visit)
        return QSHM_OK;
    return visitor->visit(visitor->context, &change->record, err);
}

static qshm_status add_to_filter(void *context, const struct change *change, qshm_error *err)
{
    (void)err;
    if (change->kind == CHANGE_LOG)
        filter_add(context, JOURNAL_FILTER_BYTES, change->record.key);
    return QSHM_OK;
}

/* Writes `bytes` at `offset` and zeros from there to `zero_until`, and flushes. */
static qshm_status overwrite(const struct journal_options *options, const char *name,
                             qshm_bytes bytes, size_t offset, size_t zero_until, qshm_error *err)
{
    qshm_status status = QSHM_OK;
    int fd = openat(options->dir_fd, name, O_WRONLY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0 || !disk_write(fd, bytes.bytes, bytes.length, offset) ||
        !disk_write_zeros(fd, offset + bytes.length, zero_until) || !disk_sync(fd))
        status = fail_errno(err, "could not write %s/%s", options->dir, name);
    if (fd >= 0)
        close(fd);
    return status;
}

static qshm_status start_journal(const struct journal_options *options, struct file_header header,
                                 struct journal_tail *tail, qshm_error *err)
{
    TRY(fileset_remove_sealed(options, UINT64_MAX, err));
    if (!active_create(options->dir_fd, header.salt, tail))
        return fail_errno(err, "could not write %s/" JOURNAL_NAME, options->dir);
    uint8_t bytes[HEADER_BYTES];
    header.generation = tail->generation;
    header.sequence = tail->sequence;
    header_encode(&header, bytes);
    return overwrite(options, SNAPSHOT_NAME, (qshm_bytes){bytes, sizeof bytes}, 0, 0, err);
}

/* Needs no room on the disk. What is left of a torn tail is wiped, lest a part of it pass for a
 * later frame. The last flush is written again, since it may have reached only the page cache. */
static qshm_status resume_journal(const struct journal_options *options, const struct fileset *set,
                                  struct journal_shared *shared, qshm_error *err)
{
    struct journal_end end;
    size_t last = set->journals.count - 1;
    const struct reader *active = fileset_journal(set, last);
    TRY(fileset_walk(set, last, add_to_filter, shared->filter, &end, err));
    shared->tails[0] = (struct journal_tail){.generation = active->header.generation,
                                             .offset = end.place.offset,
                                             .file_size = active->size,
                                             .sequence = end.place.sequence};
    shared->debt = end.place.offset;
    for (size_t i = 0; i < last; i++)
        shared->debt += fileset_journal(set, i)->size;

    size_t length = end.place.offset - end.last_flush;
    void *copy = malloc(length + 1);
    if (!copy)
        return fail_memory(err);
    memcpy(copy, active->bytes + end.last_flush, length);
    qshm_status status = overwrite(options, JOURNAL_NAME, (qshm_bytes){copy, length},
                                   end.last_flush, reader_used(active), err);
    free(copy);
    TRY(status);
    return fileset_remove_sealed(options, set->snapshot.header.generation, err);
}

static qshm_status remove_unfinished(const struct journal_options *options, qshm_error *err)
{
    TRY(fileset_remove(options, NEW_SNAPSHOT_NAME, err));
    TRY(fileset_remove(options, NEW_IMAGE_NAME, err));
    return fileset_remove(options, NEW_JOURNAL_NAME, err);
}

static qshm_status create_files(const struct journal_options *options, struct fileset *set,
                                qshm_error *err)
{
    struct journal_image *image;
    TRY(image_begin_snapshot(options, NULL, &image, err));
    TRY(image_finish(image, QSHM_OK, NULL, err));
    fileset_close(set);
    return fileset_open(set, options, err);
}

static qshm_status prepare(const struct journal_options *options, struct fileset *set,
                           const struct merge *merge, struct journal_shared *shared,
                           qshm_error *err)
{
    if (!set->snapshot.bytes)
        TRY(create_files(options, set, err));
    else if (!disk_sync_dir(options->dir_fd)) /* a process may have died after a rename */
        return fail_errno(err, "could not flush %s", options->dir);
    if (set->journals.count)
        TRY(resume_journal(options, set, shared, err));
    else
        TRY(start_journal(options, set->snapshot.header, &shared->tails[0], err));
    TRY(remove_unfinished(options, err));

    mutex_init(&shared->flush_lock);
    mutex_init(&shared->compact_lock);
    shared->salt = set->snapshot.header.salt;
    shared->tails[0].seal = journal_seal(shared, &shared->tails[0]);
    shared->durable_sequence = shared->tails[0].sequence;
    uint64_t live_bytes = set->snapshot.size - set->snapshot.header.log_offset;
    for (unsigned table = 0; table < JOURNAL_TABLES; table++) {
        shared->record_bytes[table] = merge_record_bytes(merge, table);
        live_bytes += merge->given[table].bytes;
    }
    shared->snapshot_bytes = set->snapshot.size;
    if (live_bytes < set->snapshot.size)
        shared->debt += DEBT_PER_DELETED_BYTE * (set->snapshot.size - live_bytes);
    return QSHM_OK;
}

size_t journal_shared_size(void)
{
    return sizeof(struct journal_shared);
}

qshm_status journal_load(const struct journal_options *options, struct journal_shared *shared,
                         journal_visit_fn *visit, void *context, qshm_error *err)
{
    struct fileset set;
    struct journal_end end;
    struct merge merge = {.visit = visit_record,
                          .context = &(struct visitor){visit, context, CHANGE_PUT}};
    qshm_status status = fileset_open(&set, options, err);
    if (status == QSHM_OK)
        status = merge_files(&merge, &set, set.journals.count, &end, err);
    merge_free(&merge);
    if (status == QSHM_OK && shared)
        status = prepare(options, &set, &merge, shared, err);
    fileset_close(&set);
    return status;
}

static qshm_status read_image(int dir_fd, const char *path, struct visitor visitor, qshm_error *err)
{
    struct reader image;
    qshm_status status = reader_open_image(&image, dir_fd, path, err);
    if (status == QSHM_OK)
        status = reader_walk_snapshot(&image, visit_record, &visitor, err);
    reader_close(&image);
    return status;
}

qshm_status journal_image_read(int dir_fd, const char *path, journal_visit_fn *visit, void *context,
                               qshm_error *err)
{
    return read_image(dir_fd, path, (struct visitor){visit, context, CHANGE_PUT}, err);
}

qshm_status journal_image_read_log(int dir_fd, const char *path, journal_visit_fn *visit,
                                   void *context, qshm_error *err)
{
    return read_image(dir_fd, path, (struct visitor){visit, context, CHANGE_LOG}, err);
}

bool journal_is_replaced(const struct journal_options *options)
{
    uint8_t bytes[HEADER_BYTES];
    struct file_header header;
    int fd = openat(options->dir_fd, SNAPSHOT_NAME, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return false;
    bool whole = read(fd, bytes, sizeof bytes) == sizeof bytes;
    close(fd);
    return whole && header_decode(bytes, FILE_SNAPSHOT, &header) == HEADER_GOOD &&
           header.generation == STANDALONE;
}

qshm_status journal_install(const struct journal_options *options, int image_dir_fd,
                            const char *path, qshm_error *err)
{
    TRY(fileset_refuse_newer(options, err));
    struct reader original;
    struct journal_image *copy;
    qshm_status status = reader_open_image(&original, image_dir_fd, path, err);
    if (status == QSHM_OK)
        status = image_begin_snapshot(options, NULL, &copy, err);
    if (status == QSHM_OK)
        status =
            image_finish(copy, reader_walk_snapshot(&original, image_add, copy, err), NULL, err);
    reader_close(&original);
    if (status == QSHM_OK)
        fileset_remove_journals(options, NULL); /* which mean nothing now, removed or not */
    return status;
}

qshm_status journal_erase(const struct journal_options *options, qshm_error *err)
{
    TRY(fileset_remove_journals(options, err));
    TRY(remove_unfinished(options, err));
    TRY(fileset_remove(options, SNAPSHOT_NAME, err));
    if (!disk_sync_dir(options->dir_fd))
        return fail_errno(err, "could not flush %s", options->dir);
    return QSHM_OK;
}
