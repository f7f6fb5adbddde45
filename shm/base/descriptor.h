/* descriptor.h - keeps a store's files off descriptors 0 to 2. A program that was started with one
 * of those closed would otherwise print into the store. */
#ifndef QSHM_BASE_DESCRIPTOR_H
#define QSHM_BASE_DESCRIPTOR_H

#include <errno.h>
#include <fcntl.h>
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

#endif
