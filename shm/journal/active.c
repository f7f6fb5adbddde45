/* active.c - appends to the active journal, and replaces it.
 * Invariant: the name "journal" always exists, and its header tells which sealed files must.
 * After a death: the next flusher writes the same bytes at the same offset or, if a rotation may
 * have begun, rotates again. */
#include "journal/active.h"

#include "base/descriptor.h"
#include "base/killpoint.h"
#include "journal/disk.h"
#include "journal/format.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Frames overwrite zeros that are on disk already, so that most flushes write no metadata. */
#define PADDING_MIN (32 << 10)
#define PADDING_MAX (512 << 10)
#define LARGE_FLUSH (64 << 10) /* beside which metadata and a mark cost little */

static uint64_t padded(uint64_t end)
{
    return (end + (end < PADDING_MAX ? end : PADDING_MAX) + PADDING_MIN - 1) / PADDING_MIN *
           PADDING_MIN;
}

static void move_tail(struct journal_shared *shared, const struct journal_tail *tail)
{
    uint32_t other = ~shared->tail_index & 1;
    shared->tails[other] = *tail;
    shared->tails[other].seal = journal_seal(shared, tail);
    KILLPOINT();
    shared->tail_index = other;
    KILLPOINT();
}

/* Returns a descriptor of the active file, if that is one of ours. */
static int open_active(const struct journal *journal, uint64_t *generation)
{
    int fd =
        off_stdio(openat(journal->options.dir_fd, JOURNAL_NAME, O_RDWR | O_NOFOLLOW | O_CLOEXEC));
    if (fd < 0)
        return -1;
    uint8_t bytes[HEADER_BYTES];
    struct file_header header;
    if (pread(fd, bytes, sizeof bytes, 0) == sizeof bytes &&
        header_decode(bytes, FILE_JOURNAL, &header) == HEADER_GOOD &&
        header.salt == journal->shared->salt) {
        *generation = header.generation;
        return fd;
    }
    close(fd);
    errno = EBADMSG;
    return -1;
}

/* A forked child may have closed the descriptor that it inherited, and reused its number. */
static void forget_file(struct journal *journal)
{
    struct stat status;
    if (journal->file.pid && !fstat(journal->file.fd, &status) &&
        status.st_dev == journal->file.device && status.st_ino == journal->file.inode)
        close(journal->file.fd);
    memset(&journal->file, 0, sizeof journal->file);
}

static bool use_file(struct journal *journal, uint64_t generation)
{
    if (journal->file.pid == process_id && journal->file.generation == generation)
        return true;
    forget_file(journal);
    struct stat status;
    int fd = open_active(journal, &journal->file.generation);
    if (fd < 0)
        return false;
    if (fstat(fd, &status) || journal->file.generation != generation) {
        close(fd);
        errno = ESTALE;
        return false;
    }
    journal->file.fd = fd;
    journal->file.device = status.st_dev;
    journal->file.inode = status.st_ino;
    journal->file.pid = process_id;
    return true;
}

/* A mark only helps to tell damage from a torn tail. It is true whenever it reaches the disk, and
 * nothing is lost if it never does. */
static void write_mark(struct journal *journal)
{
    uint8_t bytes[MARK_BYTES];
    if (pread(journal->file.fd, bytes, sizeof bytes, HEADER_BYTES) == sizeof bytes &&
        mark_decode(bytes) < journal->file.mark) {
        mark_encode(journal->file.mark, bytes);
        disk_write(journal->file.fd, bytes, sizeof bytes, HEADER_BYTES);
    }
    journal->file.mark = 0;
}

void active_close(struct journal *journal)
{
    if (journal->file.pid == process_id && journal->file.mark)
        write_mark(journal);
    forget_file(journal);
}

bool active_append(struct journal *journal, const uint8_t *frames, size_t length, uint64_t count)
{
    struct journal_tail tail = journal_tail(journal->shared);
    if (!use_file(journal, tail.generation))
        return false;
    int fd = journal->file.fd;
    uint64_t end = tail.offset + length;
    bool grows = end > tail.file_size, large = length >= LARGE_FLUSH;
    if (grows)
        tail.file_size = large ? end : padded(end);
    journal->file.mark = 0;
    if (!disk_write(fd, frames, length, tail.offset) ||
        (grows && !disk_write_zeros(fd, end, tail.file_size)) || !disk_sync(fd))
        return false;
    tail.offset = end;
    tail.sequence += count;
    tail.position += length;
    move_tail(journal->shared, &tail);
    journal->file.mark = tail.sequence - 1; /* the last frame is the tail, however it was cut */
    if (grows || large)
        write_mark(journal);
    return true;
}

/* Leaves on disk, under a name of its own, the journal that `tail` is the start of. */
static bool prepare(int dir_fd, uint32_t salt, qshm_bytes filter, size_t reserve,
                    struct journal_tail *tail)
{
    uint8_t start[JOURNAL_START + FRAME_PREFIX_BYTES + JOURNAL_FILTER_BYTES];
    uint8_t *frame = start + JOURNAL_START;
    header_encode(&(struct file_header){.kind = FILE_JOURNAL,
                                        .salt = salt,
                                        .generation = tail->generation,
                                        .sequence = tail->sequence},
                  start);
    mark_encode(tail->sequence, start + HEADER_BYTES);
    frame_prefix(frame, FRAME_PREFIX_BYTES + filter.length, FRAME_FILTER, (uint32_t)filter.length);
    memcpy(frame + FRAME_PREFIX_BYTES, filter.bytes, filter.length);
    frame_stamp(frame, salt, 0, 0);
    tail->offset = JOURNAL_START + FRAME_PREFIX_BYTES + filter.length;
    tail->file_size = padded(tail->offset + reserve);

    int fd = disk_create(dir_fd, NEW_JOURNAL_NAME);
    if (fd < 0)
        return false;
    if (!disk_write(fd, start, tail->offset, 0) ||
        !disk_write_zeros(fd, tail->offset, tail->file_size) || !disk_sync(fd)) {
        disk_discard(dir_fd, NEW_JOURNAL_NAME, fd);
        return false;
    }
    close(fd);
    return true;
}

static bool activate(int dir_fd)
{
    return disk_rename(dir_fd, NEW_JOURNAL_NAME, JOURNAL_NAME) && disk_sync_dir(dir_fd);
}

bool active_create(int dir_fd, uint32_t salt, struct journal_tail *tail)
{
    *tail = (struct journal_tail){.generation = 1, .sequence = 1};
    return prepare(dir_fd, salt, (qshm_bytes){"", 1}, 0, tail) && activate(dir_fd);
}

/* Gives the file of `generation` its sealed name, unless an earlier try got further than that. */
static bool seal(const struct journal *journal, uint64_t generation)
{
    uint64_t found;
    int dir_fd = journal->options.dir_fd, fd = open_active(journal, &found);
    if (fd < 0)
        return false;
    close(fd);
    char name[FILE_NAME_BYTES];
    sealed_name(generation, name);
    return found != generation || (disk_unlink(dir_fd, name) &&
                                   disk_link(dir_fd, JOURNAL_NAME, name) && disk_sync_dir(dir_fd));
}

bool active_rotate(struct journal *journal, size_t reserve)
{
    struct journal_shared *shared = journal->shared;
    struct journal_tail tail = journal_tail(shared);
    int dir_fd = journal->options.dir_fd;
    uint64_t sealed = tail.generation++;
    errno = EBADMSG;
    if (!journal_tail_is_sound(shared) ||
        !prepare(dir_fd, shared->salt, (qshm_bytes){shared->filter, sizeof shared->filter}, reserve,
                 &tail) ||
        !seal(journal, sealed))
        return false;
    shared->must_rotate = true;
    if (!activate(dir_fd))
        return false;
    move_tail(shared, &tail);
    shared->must_rotate = false;
    memset(shared->filter, 0, sizeof shared->filter);
    shared->debt += tail.file_size;
    forget_file(journal);
    return true;
}
