/* reader.c - the one place that tells a torn tail from damage.
 * Files are mapped. That is safe beside writers, since none is ever truncated, and a frame that has
 * passed its checksum is only ever overwritten with the same bytes. */
#include "journal/reader.h"

#include "base/error.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#ifndef MADV_POPULATE_READ
#define MADV_POPULATE_READ 22
#endif

/* Arguments for "%s%s%s". */
#define PATH_OF(reader)                                                                            \
    (reader)->dir ? (reader)->dir : (reader)->path, (reader)->dir ? "/" : "", (reader)->name

qshm_status reader_damaged(const struct reader *reader, size_t offset, const char *what,
                           qshm_error *err)
{
    return fail(err, QSHM_ECORRUPT, "%s%s%s is damaged at offset %zu: %s\n%s", PATH_OF(reader),
                offset, what, reader->dir ? DAMAGE_HINT : "Use another backup.");
}

static qshm_status unreadable(const struct reader *reader, qshm_error *err)
{
    return fail_errno(err, "could not read %s%s%s", PATH_OF(reader));
}

static qshm_status not_regular(const struct reader *reader, qshm_error *err)
{
    return fail(err, reader->dir ? QSHM_EPERM : QSHM_EINVAL,
                "%s%s%s is %s\nPut the file itself there.", PATH_OF(reader),
                reader->dir ? "a symbolic link, or otherwise no regular file" : "no regular file");
}

static qshm_status take_header(struct reader *reader, const uint8_t start[JOURNAL_START],
                               enum file_kind kind, qshm_error *err)
{
    struct file_header header;
    enum header_verdict verdict = header_decode(start, kind, &header);
    if (verdict == HEADER_NEWER)
        return fail(err, QSHM_EVERSION,
                    "%s%s%s has file format version %u, but qshm " QSHM_VERSION
                    " reads only up to version %d\n"
                    "Use the newer qshm that wrote it. The file has not been changed.",
                    PATH_OF(reader), header.version, FORMAT_VERSION);
    if (verdict == HEADER_FOREIGN && !reader->dir)
        return fail(err, QSHM_ECORRUPT,
                    "%s is not a qshm backup\nGive a file that \"qctl backup\" wrote.",
                    reader->path);
    if (reader->size < (kind == FILE_JOURNAL ? JOURNAL_START : HEADER_BYTES))
        return reader_damaged(reader, reader->size, "the file is cut short", err);
    if (verdict != HEADER_GOOD)
        return reader_damaged(reader, 0, "its header is wrong", err);
    reader->header = header;
    reader->mark = kind == FILE_JOURNAL ? mark_decode(start + HEADER_BYTES) : 0;
    return QSHM_OK;
}

static qshm_status map_open_file(struct reader *reader, int fd, enum file_kind kind,
                                 qshm_error *err)
{
    /* The mark is read before the size, so that the frames which it promises are within that. */
    uint8_t start[JOURNAL_START] = {0};
    struct stat status;
    bool read_failed = pread(fd, start, sizeof start, 0) < 0;
    if (fstat(fd, &status) || !S_ISREG(status.st_mode))
        return not_regular(reader, err);
    if (read_failed)
        return unreadable(reader, err);
    if (status.st_size) {
        void *bytes = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_SHARED, fd, 0);
        if (bytes == MAP_FAILED)
            return unreadable(reader, err);
        reader->bytes = bytes;
        reader->size = (size_t)status.st_size;
    }
    return take_header(reader, start, kind, err);
}

static qshm_status map_file(struct reader *reader, int dir_fd, enum file_kind kind, qshm_error *err)
{
    int flags = O_RDONLY | O_CLOEXEC | O_NONBLOCK;
    int fd = reader->dir ? openat(dir_fd, reader->name, flags | O_NOFOLLOW)
                         : openat(dir_fd, reader->path, flags);
    if (fd < 0 && reader->dir && errno == ENOENT)
        return QSHM_NONE;
    if (fd < 0)
        return errno == ELOOP ? not_regular(reader, err) : unreadable(reader, err);
    qshm_status status = map_open_file(reader, fd, kind, err);
    close(fd);
    return status;
}

qshm_status reader_open(struct reader *reader, const struct journal_options *options,
                        const char *name, enum file_kind kind, qshm_error *err)
{
    *reader = (struct reader){.dir = options->dir};
    snprintf(reader->name, sizeof reader->name, "%s", name);
    return map_file(reader, options->dir_fd, kind, err);
}

qshm_status reader_open_image(struct reader *reader, int dir_fd, const char *path, qshm_error *err)
{
    *reader = (struct reader){.path = path};
    return map_file(reader, dir_fd, FILE_SNAPSHOT, err);
}

void reader_close(struct reader *reader)
{
    if (reader->bytes)
        munmap((void *)reader->bytes, reader->size);
    reader->bytes = NULL;
}

qshm_status reader_fetch(const struct reader *reader, qshm_error *err)
{
    if (!madvise((void *)reader->bytes, reader->size, MADV_POPULATE_READ) || errno != EFAULT)
        return QSHM_OK;
    errno = EIO;
    return unreadable(reader, err);
}

static bool frame_at(const struct reader *reader, const struct place *place, bool filter,
                     struct frame *frame)
{
    return place->offset < reader->size &&
           frame_check(reader->bytes + place->offset, reader->size - place->offset,
                       reader->header.salt, frame) &&
           frame->sequence == place->sequence && (frame->flags == FRAME_FILTER) == filter;
}

static qshm_status bad_frame(const struct reader *reader, size_t offset, qshm_error *err)
{
    return reader_damaged(reader, offset,
                          "the frame there is missing, cut short or fails its checksum", err);
}

static void step_over(struct place *place, const struct frame *frame)
{
    place->offset += frame->size;
    place->sequence++;
}

qshm_status reader_take(const struct reader *reader, struct place *place, bool filter,
                        struct frame *frame, qshm_error *err)
{
    if (!frame_at(reader, place, filter, frame))
        return bad_frame(reader, place->offset, err);
    step_over(place, frame);
    return QSHM_OK;
}

qshm_status reader_peek(const struct reader *reader, size_t offset, struct frame *frame,
                        qshm_error *err)
{
    if (offset > reader->size ||
        !frame_decode(reader->bytes + offset, reader->size - offset, frame))
        return bad_frame(reader, offset, err);
    return QSHM_OK;
}

static size_t offset_of(const struct reader *reader, qshm_bytes bytes)
{
    return (size_t)((const uint8_t *)bytes.bytes - reader->bytes);
}

qshm_status reader_visit(const struct reader *reader, const struct frame *frame, change_fn *visit,
                         void *context, qshm_error *err)
{
    qshm_bytes rest = frame->content;
    uint32_t left = frame->count;
    for (struct change change; left && change_decode(&rest, &change); left--)
        TRY(visit(context, &change, err));
    if (left || rest.length)
        return reader_damaged(reader, offset_of(reader, rest), "a record is malformed", err);
    return QSHM_OK;
}

size_t reader_used(const struct reader *reader)
{
    static const uint8_t zeros[256];
    size_t used = reader->size;
    while (used >= sizeof zeros &&
           !memcmp(reader->bytes + used - sizeof zeros, zeros, sizeof zeros))
        used -= sizeof zeros;
    while (used && !reader->bytes[used - 1])
        used--;
    return used;
}

bool reader_search(const struct reader *reader, uint32_t salt, size_t *offset, struct frame *frame)
{
    for (size_t used = reader_used(reader); *offset < used; ++*offset)
        if (frame_check(reader->bytes + *offset, reader->size - *offset, salt, frame))
            return true;
    return false;
}

struct snapshot_walk {
    const struct reader *reader;
    enum change_kind kind;
    unsigned table;
    change_fn *visit;
    void *context;
};

static qshm_status visit_in_order(void *context, const struct change *change, qshm_error *err)
{
    struct snapshot_walk *walk = context;
    if (change->kind != walk->kind || change->record.table < walk->table)
        return reader_damaged(walk->reader, offset_of(walk->reader, change->encoded),
                              "a record is out of order", err);
    walk->table = change->record.table;
    return walk->visit(walk->context, change, err);
}

qshm_status reader_walk_snapshot(const struct reader *reader, change_fn *visit, void *context,
                                 qshm_error *err)
{
    if (reader->size < reader->header.size)
        return reader_damaged(reader, reader->size, "the file is cut short", err);
    TRY(reader_fetch(reader, err));
    struct snapshot_walk walk = {reader, CHANGE_PUT, 0, visit, context};
    struct place place = {HEADER_BYTES, 1};
    while (place.offset < reader->header.size) {
        struct frame frame;
        if (place.offset >= reader->header.log_offset) {
            walk.kind = CHANGE_LOG;
            walk.table = 0;
            TRY(reader_take(reader, &place, true, &frame, err));
        }
        TRY(reader_take(reader, &place, false, &frame, err));
        TRY(reader_visit(reader, &frame, visit_in_order, &walk, err));
    }
    return QSHM_OK;
}

qshm_status reader_journal_filter(const struct reader *reader, struct frame *filter,
                                  qshm_error *err)
{
    return reader_take(reader, &(struct place){JOURNAL_START, 0}, true, filter, err);
}

/* The sectors of one flush land in any order, so intact frames after a hole prove nothing. Only the
 * mark does, or a later flush. */
static bool was_flushed(const struct reader *reader, struct place place)
{
    if (reader->mark > place.sequence)
        return true;
    for (struct frame frame; reader_search(reader, reader->header.salt, &place.offset, &frame);
         place.offset += frame.size)
        if (frame.flags == FRAME_LEADS_FLUSH && frame.sequence > place.sequence)
            return true;
    return false;
}

qshm_status reader_walk_journal(const struct reader *reader, const struct reader *successor,
                                change_fn *visit, void *context, struct journal_end *end,
                                qshm_error *err)
{
    struct frame frame;
    TRY(reader_fetch(reader, err));
    TRY(reader_journal_filter(reader, &frame, err));
    struct place *place = &end->place;
    *place = (struct place){JOURNAL_START + frame.size, reader->header.sequence};
    end->last_flush = place->offset;
    while (!successor || place->sequence != successor->header.sequence) {
        if (frame_at(reader, place, false, &frame)) {
            step_over(place, &frame);
        } else if (successor || was_flushed(reader, *place)) {
            /* Look again: a writer may have finished the frame while we searched past it. */
            atomic_thread_fence(memory_order_acquire);
            TRY(reader_take(reader, place, false, &frame, err));
        } else {
            break;
        }
        if (frame.flags == FRAME_LEADS_FLUSH)
            end->last_flush = place->offset - frame.size;
        TRY(reader_visit(reader, &frame, visit, context, err));
    }
    return QSHM_OK;
}
