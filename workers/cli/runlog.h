/* runlog.h - the output of runs, kept under the store's logs/ directory.
 *
 * A run that prints something gets one file, with standard output and error as they were
 * interleaved. Of long output, the start and the end are kept. All output is in the file before
 * the run is completed, so to follow a run: note whether it has ended, read until there is nothing
 * more, and unless it had ended, pause and repeat. */
#ifndef QSHM_CLI_RUNLOG_H
#define QSHM_CLI_RUNLOG_H

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#define RUNLOG_HEAD_BYTES (512 * 1024L)
#define RUNLOG_TAIL_BYTES (512 * 1024L)
#define RUNLOG_READ_MIN 128 /* the smallest buffer for runlog_read: a note of a cut must fit */

/* Either a reader or a writer. */
typedef struct {
    char path[PATH_MAX];
    int fd;          /* -1 until the file is there */
    uint64_t offset; /* in the output, of which the file may hold only a part */
} runlog;

/* Touches no file. The start time tells apart runs whose id was used again after a rebuild. */
void runlog_init(runlog *log, const char *store_dir, const char *job, uint64_t run_id,
                 int64_t started_ms);
void runlog_close(runlog *log);

/* Gives the next bytes, as the job wrote them, with a line "[qshm: N bytes cut]" in place of any
 * that were not kept. Returns 0 if there are no more for now (also if the run has printed nothing,
 * or its file has expired), and -1 with errno on failure. */
ssize_t runlog_read(runlog *log, char *buffer, size_t size);

/* These two return false with errno on failure. */
bool runlog_write(runlog *log, const char *bytes, size_t length);
/* Removes the files last written before `oldest_ms`, and then more until the rest take at most
 * `max_bytes`: always the oldest of the job that takes the most room. */
bool runlog_prune(const char *store_dir, int64_t oldest_ms, uint64_t max_bytes);

/* The room that a writer's file takes. */
uint64_t runlog_disk_bytes(const runlog *log);

#endif
