/* runlog.c - one bounded file for each run's output.
 *
 * Up to RUNLOG_HEAD_BYTES a file is plain text. Past that come the length of the whole output and
 * a ring with its end. Invariant: the length counts only bytes that are in place, and the writer
 * is at most WRITE_MAX ahead of it, so the last RUNLOG_TAIL_BYTES before it are always intact. */
#include "cli/runlog.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#define WRITE_MAX 65536UL
#define RING_BYTES (RUNLOG_TAIL_BYTES + WRITE_MAX)
#define LENGTH_AT RUNLOG_HEAD_BYTES
#define RING_AT (LENGTH_AT + sizeof(uint64_t))
#define BLOCK_BYTES 4096
#define JOB_DIGITS 16 /* a file's name starts with a hash of its job's key */

void runlog_init(runlog *log, const char *store_dir, const char *job, uint64_t run_id,
                 int64_t started_ms)
{
    uint64_t hash = 0xcbf29ce484222325; /* FNV-1a */
    for (; *job; job++)
        hash = (hash ^ (unsigned char)*job) * 0x100000001b3;
    snprintf(log->path, sizeof log->path, "%s/logs/%0*" PRIx64 "-%015" PRId64 "-%09" PRIu64 ".log",
             store_dir, JOB_DIGITS, hash, started_ms, run_id);
    log->fd = -1;
    log->offset = 0;
}

void runlog_close(runlog *log)
{
    if (log->fd >= 0)
        close(log->fd);
    log->fd = -1;
}

/* Where the byte at `offset` of the output lies. Cuts `*length` to what is contiguous there. */
static off_t place(uint64_t offset, size_t *length)
{
    if (offset < RUNLOG_HEAD_BYTES) {
        *length = MIN(*length, RUNLOG_HEAD_BYTES - offset);
        return (off_t)offset;
    }
    uint64_t in_ring = (offset - RUNLOG_HEAD_BYTES) % RING_BYTES;
    *length = MIN(*length, RING_BYTES - in_ring);
    return (off_t)(RING_AT + in_ring);
}

static uint64_t output_length(const runlog *log)
{
    uint64_t length;
    return pread(log->fd, &length, sizeof length, LENGTH_AT) == sizeof length ? length : 0;
}

ssize_t runlog_read(runlog *log, char *buffer, size_t size)
{
    if (size < RUNLOG_READ_MIN) {
        errno = EINVAL;
        return -1;
    }
    if (log->fd < 0 && (log->fd = open(log->path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW)) < 0)
        return errno == ENOENT ? 0 : -1;
    bool in_ring = log->offset >= RUNLOG_HEAD_BYTES;
    size_t wanted = size;
    if (in_ring) {
        uint64_t length = output_length(log);
        if (length <= log->offset)
            return 0;
        wanted = MIN(wanted, length - log->offset);
    }
    off_t at = place(log->offset, &wanted);
    ssize_t got = pread(log->fd, buffer, wanted, at);
    /* Ask again after reading: the writer may have lapped us meanwhile. */
    uint64_t length = in_ring ? output_length(log) : 0;
    if (length > log->offset + RUNLOG_TAIL_BYTES) {
        uint64_t cut = length - RUNLOG_TAIL_BYTES - log->offset;
        log->offset += cut;
        return snprintf(buffer, size, "\n[qshm: %" PRIu64 " bytes cut]\n", cut);
    }
    if (got > 0)
        log->offset += (uint64_t)got;
    return got;
}

static bool create(runlog *log)
{
    int flags = O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOFOLLOW;
    log->fd = open(log->path, flags, 0600);
    if (log->fd < 0 && errno == ENOENT) {
        char *last_slash = strrchr(log->path, '/');
        *last_slash = '\0';
        mkdir(log->path, 0700);
        *last_slash = '/';
        log->fd = open(log->path, flags, 0600);
    }
    return log->fd >= 0;
}

bool runlog_write(runlog *log, const char *bytes, size_t length)
{
    if (log->fd < 0 && !create(log))
        return false;
    while (length) {
        size_t part = MIN(length, WRITE_MAX);
        off_t at = place(log->offset, &part);
        ssize_t written = pwrite(log->fd, bytes, part, at);
        if (written < 0)
            return false;
        bytes += written;
        length -= (size_t)written;
        log->offset += (uint64_t)written;
        if (log->offset > RUNLOG_HEAD_BYTES &&
            pwrite(log->fd, &log->offset, sizeof log->offset, LENGTH_AT) < 0)
            return false;
    }
    return true;
}

uint64_t runlog_disk_bytes(const runlog *log)
{
    return roundup(MIN(log->offset, RING_AT + RING_BYTES), BLOCK_BYTES);
}

typedef struct {
    char name[64];
    uint64_t bytes;
    uint64_t with_newer; /* and those of its job's newer files */
} log_file;

typedef struct {
    log_file *files;
    size_t count, room;
    uint64_t bytes;
} inventory;

static int by_job_newest_first(const void *a, const void *b)
{
    return strcmp(((const log_file *)b)->name, ((const log_file *)a)->name);
}

static int most_dispensable_first(const void *a, const void *b)
{
    uint64_t first = ((const log_file *)a)->with_newer, second = ((const log_file *)b)->with_newer;
    return (first < second) - (first > second);
}

static bool remove_old_and_list_rest(DIR *dir, int64_t oldest_ms, inventory *kept)
{
    for (struct dirent *entry; (entry = readdir(dir));) {
        struct stat status;
        size_t name_size = strlen(entry->d_name) + 1;
        if (name_size > sizeof kept->files->name || !strstr(entry->d_name, ".log") ||
            fstatat(dirfd(dir), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) ||
            !S_ISREG(status.st_mode))
            continue;
        if (status.st_mtim.tv_sec * 1000 + status.st_mtim.tv_nsec / 1000000 < oldest_ms) {
            unlinkat(dirfd(dir), entry->d_name, 0);
            continue;
        }
        if (kept->count == kept->room) {
            kept->room = 2 * kept->room + 256;
            log_file *larger = reallocarray(kept->files, kept->room, sizeof *larger);
            if (!larger)
                return false;
            kept->files = larger;
        }
        log_file *file = &kept->files[kept->count++];
        memcpy(file->name, entry->d_name, name_size);
        file->bytes = file->with_newer = roundup((uint64_t)status.st_size, BLOCK_BYTES);
        kept->bytes += file->bytes;
    }
    return true;
}

static void remove_surplus(DIR *dir, inventory *kept, uint64_t max_bytes)
{
    log_file *files = kept->files;
    qsort(files, kept->count, sizeof *files, by_job_newest_first);
    for (size_t i = 1; i < kept->count; i++)
        if (!strncmp(files[i].name, files[i - 1].name, JOB_DIGITS))
            files[i].with_newer += files[i - 1].with_newer;
    qsort(files, kept->count, sizeof *files, most_dispensable_first);
    for (size_t i = 0; i < kept->count && kept->bytes > max_bytes; i++) {
        unlinkat(dirfd(dir), files[i].name, 0);
        kept->bytes -= files[i].bytes;
    }
}

bool runlog_prune(const char *store_dir, int64_t oldest_ms, uint64_t max_bytes)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/logs", store_dir);
    DIR *dir = opendir(path);
    if (!dir)
        return errno == ENOENT;
    inventory kept = {0};
    bool listed = remove_old_and_list_rest(dir, oldest_ms, &kept);
    if (listed && kept.bytes > max_bytes)
        remove_surplus(dir, &kept, max_bytes);
    free(kept.files);
    closedir(dir);
    return listed;
}
