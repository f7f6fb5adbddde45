/* declare.h - declares what a file holds as one batch, and shows the difference that it makes. */
#ifndef QSHM_CLI_DECLARE_H
#define QSHM_CLI_DECLARE_H

#include "cli/advice.h"

#include <stdio.h>

typedef struct declaration {
    qshm_store *store;
    char *source;
    qshm_batch *batch;
    advice advice;
    char zone[QSHM_NAME_MAX + 1];     /* what a definition gets if it names none */
    json_t *details[QSHM_QUEUES + 1]; /* by subject and key: what to say if it is changed */
    size_t detail_count;
} declaration;

/* If `source` is the path of a file that the store knows by another, it takes that name. Call
 * declare_end whatever this returns. */
qshm_status declare_begin(declaration *set, qshm_store *store, const char *source, qshm_error *err);
void declare_end(declaration *set);

qshm_status declare_job(declaration *set, const qshm_job *job, qshm_error *err);
/* The trigger has its `kind`, `key` and `job` set. */
qshm_status declare_trigger(declaration *set, const qshm_trigger *trigger, qshm_error *err);
qshm_status declare_calendar(declaration *set, const qshm_calendar *calendar, qshm_error *err);
qshm_status declare_queue(declaration *set, const char *queue, uint32_t limit, qshm_error *err);

/* Commits, then writes the difference and a summary to `out`, and gives the advice. */
qshm_status declare_commit(declaration *set, unsigned flags, FILE *out, qshm_error *err);

#endif
