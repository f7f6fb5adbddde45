/* salvage.c - makes a new snapshot of every frame that still passes its checksum, wherever it is.
 * Invariant: the originals have their second name, on disk, before the snapshot is replaced. */
#include "base/descriptor.h"
#include "journal/active.h"
#include "journal/disk.h"
#include "journal/image.h"
#include "journal/merge.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

struct salvage {
    const struct journal_options *options;
    qshm_note_fn *report;
    void *context;
    struct vector files; /* of struct reader: the snapshot, then journals, oldest first */
    struct reader sound; /* an image that has the map, or else all zeros */
    struct merge merge;
    struct vector log;
    uint32_t salt;
    uint64_t sequence; /* of the next journal frame, or 0 if that is unknown */
};

__attribute__((format(printf, 2, 3))) static void tell(const struct salvage *salvage,
                                                       const char *format, ...)
{
    char text[PATH_MAX + 256];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    if (salvage->report)
        salvage->report(salvage->context, text);
}

static bool has_header(const struct reader *file)
{
    return file->header.version;
}

static qshm_status add_file(struct salvage *salvage, const char *name, enum file_kind kind,
                            qshm_error *err)
{
    struct reader file;
    qshm_error cause;
    qshm_status status = reader_open(&file, salvage->options, name, kind, &cause);
    file.header.kind = kind;
    if (status == QSHM_NONE) {
        const struct reader *first = salvage->files.items;
        if (!first || !has_header(first) || first->header.generation != STANDALONE)
            tell(salvage, "%s/%s is missing: what it held is lost", salvage->options->dir, name);
        return QSHM_OK;
    }
    if (status == QSHM_ECORRUPT)
        tell(salvage, "%s", cause.message);
    if (status == QSHM_OK || status == QSHM_ECORRUPT)
        status = vector_push(&salvage->files, &file, sizeof file, err);
    else
        error_set(err, status, "%s\n%s", cause.message, cause.hint);
    if (status != QSHM_OK)
        reader_close(&file);
    return status;
}

static qshm_status open_files(struct salvage *salvage, qshm_error *err)
{
    TRY(add_file(salvage, SNAPSHOT_NAME, FILE_SNAPSHOT, err));
    struct vector sealed = {0};
    qshm_status status = fileset_list_sealed(salvage->options, &sealed, err);
    for (size_t i = 0; status == QSHM_OK && i < sealed.count; i++) {
        char name[FILE_NAME_BYTES];
        sealed_name(((const uint64_t *)sealed.items)[i], name);
        status = add_file(salvage, name, FILE_JOURNAL, err);
    }
    free(sealed.items);
    TRY(status);
    return add_file(salvage, JOURNAL_NAME, FILE_JOURNAL, err);
}

static void tell_lost(const struct salvage *salvage, const struct reader *file, size_t offset,
                      uint64_t count)
{
    tell(salvage, "%s/%s: %llu %s%s lost at offset %zu", file->dir, file->name,
         (unsigned long long)count, file->header.kind == FILE_SNAPSHOT ? "byte" : "change",
         count == 1 ? "" : "s", offset);
}

/* Whether the frame is one that we have not had; a sealed file may repeat some. */
static bool is_next(struct salvage *salvage, const struct reader *file, size_t offset,
                    const struct frame *frame)
{
    if (frame->sequence < salvage->sequence)
        return false;
    if (salvage->sequence && frame->sequence > salvage->sequence)
        tell_lost(salvage, file, offset, frame->sequence - salvage->sequence);
    salvage->sequence = frame->sequence + 1;
    return true;
}

static qshm_status take(void *context, const struct change *change, qshm_error *err)
{
    struct salvage *salvage = context;
    return salvage->sound.bytes && change->kind != CHANGE_LOG
               ? QSHM_OK
               : merge_add(&salvage->merge, change, err);
}

static qshm_status scan(struct salvage *salvage, const struct reader *file, qshm_error *err)
{
    bool is_snapshot = file->header.kind == FILE_SNAPSHOT;
    size_t expected = is_snapshot ? HEADER_BYTES : JOURNAL_START;
    struct frame frame;
    for (size_t offset = expected; reader_search(file, salvage->salt, &offset, &frame);
         expected = offset += frame.size) {
        if (is_snapshot && offset > expected)
            tell_lost(salvage, file, expected, offset - expected);
        if (frame.flags == FRAME_FILTER ||
            (!is_snapshot && !is_next(salvage, file, expected, &frame)))
            continue;
        qshm_status status = reader_visit(file, &frame, take, salvage, NULL);
        if (status == QSHM_ECORRUPT)
            tell(salvage, "%s/%s: malformed records are lost at offset %zu", file->dir, file->name,
                 offset);
        else if (status != QSHM_OK)
            return fail_memory(err);
    }
    size_t size = has_header(file) ? file->header.size : file->size;
    if (is_snapshot && size > expected)
        tell_lost(salvage, file, expected, size - expected);
    if (salvage->sequence && file->mark > salvage->sequence) {
        tell_lost(salvage, file, expected, file->mark - salvage->sequence);
        salvage->sequence = file->mark;
    }
    return QSHM_OK;
}

static qshm_status scan_files(struct salvage *salvage, qshm_error *err)
{
    const struct reader *files = salvage->files.items;
    size_t count = salvage->files.count;
    for (size_t i = count; i--;) /* the oldest good header has the say */
        if (has_header(&files[i]) && !salvage->sound.bytes)
            salvage->salt = files[i].header.salt;
    if (has_header(files) && files->header.salt == salvage->salt) {
        salvage->sequence = files->header.sequence;
        if (files->header.kind == FILE_SNAPSHOT && files->header.generation == STANDALONE)
            count = 1;
    }
    for (size_t i = 0; i < count; i++)
        TRY(scan(salvage, &files[i], err));
    return QSHM_OK;
}

static qshm_status keep_originals(const struct salvage *salvage, qshm_error *err)
{
    const struct journal_options *options = salvage->options;
    char dir[FILE_NAME_BYTES], path[2 * FILE_NAME_BYTES];
    unsigned number = 0;
    bool made;
    do {
        snprintf(dir, sizeof dir, "damaged.%u", ++number);
        made = !mkdirat(options->dir_fd, dir, 0700) && grant_owner(options->dir_fd, dir);
    } while (!made && errno == EEXIST);
    int fd = made ? openat(options->dir_fd, dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    bool kept = fd >= 0;
    const struct reader *files = salvage->files.items;
    for (size_t i = 0; kept && i < salvage->files.count; i++) {
        snprintf(path, sizeof path, "%s/%s", dir, files[i].name);
        kept = disk_link(options->dir_fd, files[i].name, path);
    }
    qshm_status status = QSHM_OK;
    if (kept && disk_sync_dir(fd) && disk_sync_dir(options->dir_fd))
        tell(salvage, "the original files are kept in %s/%s", options->dir, dir);
    else
        status = fail_errno(err, "could not keep the original files in %s/%s", options->dir, dir);
    if (fd >= 0)
        close(fd);
    return status;
}

static struct change entry_at(const void *encoded)
{
    struct change change = {0};
    qshm_bytes rest = *(const qshm_bytes *)encoded;
    change_decode(&rest, &change);
    return change;
}

static int by_order(const void *one, const void *other)
{
    uint64_t a = entry_at(one).order, b = entry_at(other).order;
    return (a > b) - (a < b);
}

/* An entry may have been found twice: in the sound image too, or in a stale journal beside a
 * snapshot without a header. */
static qshm_status write_log(const struct salvage *salvage, struct journal_image *image,
                             qshm_error *err)
{
    qshm_bytes *entries = salvage->log.items;
    if (salvage->log.count)
        qsort(entries, salvage->log.count, sizeof *entries, by_order);
    for (size_t i = 0; i < salvage->log.count; i++) {
        struct change change = entry_at(&entries[i]);
        if (!i || by_order(&entries[i - 1], &entries[i]))
            TRY(image_add(image, &change, err));
    }
    return QSHM_OK;
}

static qshm_status replace_files(struct salvage *salvage, qshm_error *err)
{
    TRY(open_files(salvage, err));
    if (salvage->files.count)
        TRY(scan_files(salvage, err));
    struct journal_image *image;
    TRY(image_begin_snapshot(salvage->options, NULL, &image, err));
    salvage->merge.context = image;
    qshm_status status =
        merge_finish(&salvage->merge, salvage->sound.bytes ? &salvage->sound : NULL, err);
    if (status == QSHM_OK)
        status = write_log(salvage, image, err);
    if (status == QSHM_OK && salvage->files.count)
        status = keep_originals(salvage, err);
    TRY(image_finish(image, status, NULL, err));
    return fileset_remove_journals(salvage->options, err);
}

static qshm_status carry_out(struct salvage *salvage, const char *image, qshm_error *err)
{
    salvage->merge = (struct merge){.visit = image_add, .log = &salvage->log};
    qshm_status status =
        image ? reader_open_image(&salvage->sound, salvage->options->dir_fd, image, err) : QSHM_OK;
    if (status == QSHM_OK)
        status = replace_files(salvage, err);
    merge_free(&salvage->merge);
    free(salvage->log.items);
    reader_close(&salvage->sound);
    for (size_t i = 0; i < salvage->files.count; i++)
        reader_close((struct reader *)salvage->files.items + i);
    free(salvage->files.items);
    return status;
}

qshm_status journal_salvage(const struct journal_options *options, qshm_note_fn *report,
                            void *context, qshm_error *err)
{
    return carry_out(&(struct salvage){.options = options, .report = report, .context = context},
                     NULL, err);
}

/* By the journal's own salt, the frames of another store's files do not pass. */
qshm_status journal_salvage_log(const struct journal *journal, const char *image,
                                qshm_note_fn *report, void *context, qshm_error *err)
{
    return carry_out(&(struct salvage){.options = &journal->options,
                                       .report = report,
                                       .context = context,
                                       .salt = journal->shared->salt},
                     image, err);
}
