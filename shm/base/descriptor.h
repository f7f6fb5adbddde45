/* descriptor.h - keeps what a process has inherited from harming a store's files: a closed
 * descriptor 0 to 2, by which it would print into the store, and a umask that locks the owner out.
 */
#ifndef QSHM_BASE_DESCRIPTOR_H
#define QSHM_BASE_DESCRIPTOR_H

#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <sys/stat.h>
#include <unistd.h>

/* Takes the result of an open, and gives one to use in its place. */
static inline int off_stdio(int fd)
{
    if (fd < 0 || fd > STDERR_FILENO)
        return fd;
    int moved = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1), cause = errno;
    close(fd);
    errno = cause;
    return moved;
}

/* For what has just been made. The umask is not ours to change, since all threads share it. */
static inline bool grant_owner(int dir_fd, const char *name)
{
    struct stat status;
    if (fstatat(dir_fd, name, &status, AT_SYMLINK_NOFOLLOW))
        return false;
    mode_t needed = S_ISDIR(status.st_mode) ? S_IRWXU : S_IRUSR | S_IWUSR;
    return (status.st_mode & needed) == needed ||
           !fchmodat(dir_fd, name, (status.st_mode & 07777) | needed, 0);
}

/* Opens a file of the store, which it makes if need be. One that the owner may not open is mended,
 * since its maker has died or not got that far; but not in a directory that is read-only too. */
static inline int open_or_create(int dir_fd, const char *name, int flags)
{
    flags |= O_NOFOLLOW | O_CLOEXEC;
    int fd = openat(dir_fd, name, flags);
    if (fd < 0 && errno == ENOENT && (fd = openat(dir_fd, name, flags | O_CREAT, 0600)) >= 0)
        grant_owner(dir_fd, name);
    if (fd < 0 && errno == EACCES && !faccessat(dir_fd, ".", W_OK, AT_EACCESS) &&
        grant_owner(dir_fd, name))
        fd = openat(dir_fd, name, flags);
    return off_stdio(fd);
}

#endif
