/* log.h - qpool's log on standard error, as lines of text or of JSON. */
#ifndef QSHM_QPOOL_LOG_H
#define QSHM_QPOOL_LOG_H

#include "cli/message.h"

/* What is told of a run, in a form that outlives the run and its worker. */
typedef struct {
    char job[QSHM_KEY_MAX + 1];
    uint32_t attempt;
    uint64_t id;
    int64_t scheduled_ms, started_ms;
} run_label;

typedef struct {
    qshm_outcome outcome;
    int exit_code;
    bool launched;
    char message[512];
} run_ending;

/* When `quiet`, runs that start or succeed, and their output, are left out. */
void log_configure(bool json, bool quiet);

/* `run` may be NULL. */
void log_note(const run_label *run, const char *format, ...) CLI_PRINTF(2);
void log_start(const run_label *run);
/* Returns how much it added to the log. */
size_t log_output(const run_label *run, const char *line, size_t length);
/* `duration_ms` is negative if unknown. */
void log_end(const run_label *run, const run_ending *ending, int64_t duration_ms);
bool log_wants_output(void);

#endif
