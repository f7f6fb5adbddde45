/* output.h - takes a program's output to its file under the store, and by lines to the log. */
#ifndef QSHM_QPOOL_OUTPUT_H
#define QSHM_QPOOL_OUTPUT_H

#include "cli/runlog.h"
#include "log.h"

typedef struct {
    const run_label *run;
    const char *helper; /* such as "sendmail", whose output is only logged; NULL for the command */
    runlog file;
    bool file_failed;
    size_t logged;
    size_t line_length;
    char line[8192]; /* a longer one is split */
} run_output;

/* Once, before the workers are forked. 0 for `max_bytes` picks what suits the file system. */
void output_configure(const char *store_dir, int64_t max_age_ms, uint64_t max_bytes);
/* Removes old files, if that is due. Call it now and then. */
void output_expire(void);

void output_open(run_output *output, const run_label *run, const char *helper);
void output_add(run_output *output, const char *bytes, size_t length);
void output_close(run_output *output);

/* Writes what was kept of a run's output to `fd`. */
void output_copy(const run_label *run, int fd);

#endif
