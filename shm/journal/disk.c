#include "journal/disk.h"

#include "base/descriptor.h"
#include "base/killpoint.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

static long perform(const struct disk_call *call)
{
    switch (call->action) {
    case DISK_CREATE:
        return off_stdio(
            openat(call->fd, call->name, O_RDWR | O_CREAT | O_EXCL | O_NOFOLLOW | O_CLOEXEC, 0600));
    case DISK_WRITE:
        return pwrite(call->fd, call->bytes, call->length, (off_t)call->offset);
    case DISK_SYNC:
        return fdatasync(call->fd);
    case DISK_SYNC_DIR:
        return fsync(call->fd);
    case DISK_RENAME:
        return renameat(call->fd, call->name, call->fd, call->new_name);
    case DISK_LINK:
        return linkat(call->fd, call->name, call->fd, call->new_name, 0);
    default:
        return unlinkat(call->fd, call->name, 0);
    }
}

#ifdef QSHM_TESTING
long (*disk_hook)(const struct disk_call *call, long (*perform)(const struct disk_call *));
#define PERFORM(call) (disk_hook ? disk_hook(call, perform) : perform(call))
#else
#define PERFORM(call) perform(call)
#endif

static long run(struct disk_call call)
{
    long result;
    KILLPOINT();
    do
        result = PERFORM(&call);
    while (result < 0 && errno == EINTR);
    return result;
}

int disk_create(int dir_fd, const char *name)
{
    struct disk_call call = {.action = DISK_CREATE, .fd = dir_fd, .name = name};
    long fd = run(call);
    if (fd < 0 && errno == EEXIST && disk_unlink(dir_fd, name))
        fd = run(call);
    if (fd >= 0) /* whatever the umask */
        fchmod((int)fd, 0600);
    return (int)fd;
}

bool disk_write(int fd, const void *bytes, size_t length, uint64_t offset)
{
    for (size_t done = 0; done < length;) {
        long written = run((struct disk_call){.action = DISK_WRITE,
                                              .fd = fd,
                                              .bytes = (const char *)bytes + done,
                                              .length = length - done,
                                              .offset = offset + done});
        if (written < 0)
            return false;
        done += (size_t)written;
    }
    return true;
}

bool disk_write_zeros(int fd, uint64_t from, uint64_t to)
{
    static char zeros[32 << 10]; /* not const, which would put it in the library's file */
    for (; from < to; from += sizeof zeros)
        if (!disk_write(fd, zeros, to - from < sizeof zeros ? to - from : sizeof zeros, from))
            return false;
    return true;
}

bool disk_sync(int fd)
{
    return !run((struct disk_call){.action = DISK_SYNC, .fd = fd});
}

bool disk_sync_dir(int dir_fd)
{
    return !run((struct disk_call){.action = DISK_SYNC_DIR, .fd = dir_fd});
}

bool disk_rename(int dir_fd, const char *name, const char *new_name)
{
    return !run((struct disk_call){
        .action = DISK_RENAME, .fd = dir_fd, .name = name, .new_name = new_name});
}

bool disk_link(int dir_fd, const char *name, const char *new_name)
{
    return !run(
        (struct disk_call){.action = DISK_LINK, .fd = dir_fd, .name = name, .new_name = new_name});
}

bool disk_unlink(int dir_fd, const char *name)
{
    return !run((struct disk_call){.action = DISK_UNLINK, .fd = dir_fd, .name = name}) ||
           errno == ENOENT;
}

void disk_discard(int dir_fd, const char *name, int fd)
{
    int cause = errno;
    close(fd);
    disk_unlink(dir_fd, name);
    errno = cause;
}
