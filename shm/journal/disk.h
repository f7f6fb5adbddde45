/* disk.h - every call by which the journal changes the disk, so that a test can record it, fail it,
 * or die beside it. Each returns false (or -1) and sets errno on failure. */
#ifndef QSHM_JOURNAL_DISK_H
#define QSHM_JOURNAL_DISK_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Makes a new private file, in place of any that has the name. */
int disk_create(int dir_fd, const char *name);
bool disk_write(int fd, const void *bytes, size_t length, uint64_t offset);
bool disk_write_zeros(int fd, uint64_t from, uint64_t to);
bool disk_sync(int fd);
bool disk_sync_dir(int dir_fd);
bool disk_rename(int dir_fd, const char *name, const char *new_name);
bool disk_link(int dir_fd, const char *name, const char *new_name);
/* A name that is not there is no failure. */
bool disk_unlink(int dir_fd, const char *name);
/* Cleans up after a failure, and so leaves errno as it was. */
void disk_discard(int dir_fd, const char *name, int fd);

enum disk_action {
    DISK_CREATE,
    DISK_WRITE,
    DISK_SYNC,
    DISK_SYNC_DIR,
    DISK_RENAME,
    DISK_LINK,
    DISK_UNLINK
};

struct disk_call {
    enum disk_action action;
    int fd; /* of the file, or of the directory that has the names */
    const char *name, *new_name;
    const void *bytes;
    size_t length;
    uint64_t offset;
};

#ifdef QSHM_TESTING
/* Called in place of `perform`, which makes the system call. */
extern long (*disk_hook)(const struct disk_call *call, long (*perform)(const struct disk_call *));
#endif

#endif
