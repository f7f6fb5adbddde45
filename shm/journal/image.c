/* image.c - after a crash, the name has the old file or the new one; a temporary one may be left.
 */
#include "journal/image.h"

#include "base/error.h"
#include "journal/disk.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#define BLOCK_BYTES (256 << 10) /* a frame ends once it is this long */
#define FILTER_BYTES_PER_ENTRY 2
#define FILTER_BYTES_MAX (8 << 10)

struct journal_image {
    int dir_fd, fd;
    int failure; /* the first errno */
    char path[PATH_MAX];
    const char *name; /* the end of `path` */
    char temporary[FILE_NAME_BYTES];
    struct file_header header; /* its size is what has been written, and 0 is no log_offset yet */
    uint64_t sequence;
    unsigned table;
    uint32_t count; /* of changes in `frame` */
    size_t used;
    uint8_t filter[FRAME_PREFIX_BYTES + FILTER_BYTES_MAX];
    uint8_t frame[BLOCK_BYTES + JOURNAL_FRAME_MAX];
};

static qshm_status failed(const struct journal_image *image, qshm_error *err)
{
    errno = image->failure;
    return fail_errno(err, "could not write %s", image->path);
}

static void note(struct journal_image *image, bool succeeded)
{
    if (!succeeded && !image->failure)
        image->failure = errno;
}

static void write_frame(struct journal_image *image, uint8_t *frame, size_t size, unsigned flags,
                        uint32_t count)
{
    frame_prefix(frame, size, flags, count);
    frame_stamp(frame, image->header.salt, ++image->sequence, 0);
    note(image, image->failure || disk_write(image->fd, frame, size, image->header.size));
    image->header.size += size;
}

static void write_filter(struct journal_image *image)
{
    uint8_t *filter = image->filter + FRAME_PREFIX_BYTES;
    uint32_t length = image->count * FILTER_BYTES_PER_ENTRY;
    length = length < FILTER_BYTES_MAX ? length : FILTER_BYTES_MAX;
    memset(filter, 0, length);
    qshm_bytes rest = {image->frame + FRAME_PREFIX_BYTES, image->used - FRAME_PREFIX_BYTES};
    for (struct change change; change_decode(&rest, &change);)
        filter_add(filter, length, change.record.key);
    write_frame(image, image->filter, FRAME_PREFIX_BYTES + length, FRAME_FILTER, length);
}

static void end_block(struct journal_image *image)
{
    if (!image->count)
        return;
    if (image->header.log_offset)
        write_filter(image);
    write_frame(image, image->frame, image->used, 0, image->count);
    image->count = 0;
    image->used = FRAME_PREFIX_BYTES;
}

static void end_records(struct journal_image *image)
{
    if (image->header.log_offset)
        return;
    end_block(image);
    image->header.log_offset = image->header.size;
}

static void refuse(struct journal_image *image)
{
    errno = EINVAL;
    note(image, false);
}

static void append(struct journal_image *image, const struct change *change, qshm_bytes head,
                   qshm_bytes rest)
{
    bool is_log = change->kind == CHANGE_LOG;
    if (head.length + rest.length > JOURNAL_FRAME_MAX ||
        (!is_log && (image->header.log_offset || change->record.table < image->table))) {
        refuse(image);
        return;
    }
    if (is_log)
        end_records(image);
    image->table = change->record.table;
    memcpy(image->frame + image->used, head.bytes, head.length);
    if (rest.length)
        memcpy(image->frame + image->used + head.length, rest.bytes, rest.length);
    image->used += head.length + rest.length;
    image->count++;
    if (image->used >= BLOCK_BYTES)
        end_block(image);
}

qshm_status image_add(void *context, const struct change *change, qshm_error *err)
{
    struct journal_image *image = context;
    append(image, change, change->encoded, (qshm_bytes){0});
    return image->failure ? failed(image, err) : QSHM_OK;
}

static void encode(struct journal_image *image, const struct change *change)
{
    struct change_head head;
    if (change_encode(change, &head))
        append(image, change, (qshm_bytes){head.bytes, head.length}, change->record.value);
    else
        refuse(image);
}

void journal_image_put(struct journal_image *image, unsigned table, qshm_bytes key,
                       qshm_bytes value)
{
    encode(image, &(struct change){.kind = CHANGE_PUT, .record = {table, key, value}});
}

void journal_image_log(struct journal_image *image, qshm_bytes key, uint64_t order, int64_t time_ms,
                       qshm_bytes value)
{
    encode(image, &(struct change){CHANGE_LOG, {0, key, value}, order, time_ms, {0}});
}

qshm_status journal_image_end(struct journal_image *image, bool keep, qshm_error *err)
{
    qshm_status status = image_finish(image, keep ? QSHM_OK : QSHM_NONE, NULL, err);
    return keep ? status : QSHM_OK;
}

static void write_rest(struct journal_image *image)
{
    uint8_t header[HEADER_BYTES];
    end_records(image);
    end_block(image);
    header_encode(&image->header, header);
    note(image, image->failure ||
                    (disk_write(image->fd, header, sizeof header, 0) && disk_sync(image->fd) &&
                     disk_rename(image->dir_fd, image->temporary, image->name) &&
                     disk_sync_dir(image->dir_fd)));
}

qshm_status image_finish(struct journal_image *image, qshm_status status, uint64_t *size,
                         qshm_error *err)
{
    if (status == QSHM_OK)
        write_rest(image);
    if (status == QSHM_OK && image->failure)
        status = failed(image, err);
    if (size)
        *size = image->header.size;
    if (status == QSHM_OK)
        close(image->fd);
    else if (image->fd >= 0)
        disk_discard(image->dir_fd, image->temporary, image->fd);
    if (image->dir_fd >= 0)
        close(image->dir_fd);
    free(image);
    return status;
}

static qshm_status start(struct journal_image *image, int dir_fd, const char *parent,
                         qshm_error *err)
{
    struct stat status;
    image->dir_fd = openat(dir_fd, parent, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    note(image, image->dir_fd >= 0);
    if (image->failure)
        return failed(image, err);
    /* The rename would replace a device or a link, where the user meant to write through it. */
    if (!*image->name || (!fstatat(image->dir_fd, image->name, &status, AT_SYMLINK_NOFOLLOW) &&
                          !S_ISREG(status.st_mode)))
        return fail(err, QSHM_EINVAL,
                    "could not write %s: it is not a regular file\n"
                    "Name a new file, or one to replace.",
                    image->path);
    image->fd = disk_create(image->dir_fd, image->temporary);
    note(image, image->fd >= 0);
    return image->failure ? failed(image, err) : QSHM_OK;
}

static qshm_status allocate(const char *dir, const char *path, struct journal_image **result,
                            qshm_error *err)
{
    struct journal_image *image = *result = calloc(1, sizeof *image);
    if (!image)
        return fail_memory(err);
    image->dir_fd = image->fd = -1;
    image->used = FRAME_PREFIX_BYTES;
    image->header = (struct file_header){
        .kind = FILE_SNAPSHOT, .generation = STANDALONE, .sequence = 1, .size = HEADER_BYTES};
    int length = snprintf(image->path, sizeof image->path, "%s%s%s", dir, *dir ? "/" : "", path);
    if (length >= (int)sizeof image->path)
        image->failure = ENAMETOOLONG;
    const char *slash = strrchr(image->path, '/');
    image->name = slash ? slash + 1 : image->path;
    note(image, !getentropy(&image->header.salt, sizeof image->header.salt));
    return QSHM_OK;
}

static qshm_status start_or_free(struct journal_image **image, int dir_fd, const char *parent,
                                 qshm_error *err)
{
    qshm_status status = start(*image, dir_fd, parent, err);
    if (status != QSHM_OK) {
        image_finish(*image, status, NULL, err);
        *image = NULL;
    }
    return status;
}

qshm_status image_begin_snapshot(const struct journal_options *options,
                                 const struct file_header *successor, struct journal_image **image,
                                 qshm_error *err)
{
    TRY(allocate(options->dir, SNAPSHOT_NAME, image, err));
    memcpy((*image)->temporary, NEW_SNAPSHOT_NAME, sizeof NEW_SNAPSHOT_NAME);
    if (successor) {
        (*image)->header.salt = successor->salt;
        (*image)->header.generation = successor->generation;
        (*image)->header.sequence = successor->sequence;
    }
    return start_or_free(image, options->dir_fd, ".", err);
}

qshm_status journal_image_begin(int dir_fd, const char *path, struct journal_image **image,
                                qshm_error *err)
{
    TRY(allocate("", path, image, err));
    if (dir_fd == AT_FDCWD)
        snprintf((*image)->temporary, FILE_NAME_BYTES, ".qshm-%08x.new", (*image)->header.salt);
    else /* so that what a death leaves is found again */
        memcpy((*image)->temporary, NEW_IMAGE_NAME, sizeof NEW_IMAGE_NAME);
    char parent[PATH_MAX + 1];
    snprintf(parent, sizeof parent, "%.*s.", (int)((*image)->name - (*image)->path), path);
    return start_or_free(image, dir_fd, parent, err);
}
