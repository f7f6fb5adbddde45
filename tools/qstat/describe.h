/* describe.h - the fields of everything that qstat lists. */
#ifndef QSTAT_DESCRIBE_H
#define QSTAT_DESCRIBE_H

#include "record.h"
#include "view.h"

/* Replaces what is in `r`. Items of one subject all get the same fields, in the same order. */
void describe(view *v, qshm_subject subject, qshm_item item, record *r);
/* The same for the store as a whole. */
void describe_store(const view *v, record *r);

/* Why a trigger is in the error state, with the last words of the run that put it there. */
void describe_error_state(view *v, const qshm_trigger_info *trigger, char *text, size_t size);

typedef struct arena {
    const char *name;
    qshm_usage usage;
    const char *option; /* of "qctl resize", or NULL */
} arena;

#define ARENA_COUNT 8
arena store_arena(const qshm_info *info, int index);

/* "idle", "busy", "stopped" or "dead". */
const char *worker_state(const qshm_worker_info *worker);

#endif
