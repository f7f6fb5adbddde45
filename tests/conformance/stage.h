/* stage.h - a private store with one worker, whose clock the vectors move. */
#ifndef QSHM_CONFORMANCE_STAGE_H
#define QSHM_CONFORMANCE_STAGE_H

#include "qshm.h"

#include <jansson.h>
#include <limits.h>

/* Zeroed, it is closed. It must not move while it is open. */
struct stage {
    qshm_store *store;
    qshm_worker *worker;
    int64_t now_ms;
    qshm_error err;
    char dir[PATH_MAX];
};

/* Opens an empty store, in place of the one that was there. Exits if it cannot. */
void stage_open(struct stage *stage, int64_t now_ms);
void stage_close(struct stage *stage);
/* NULL if qshm_check passes, and otherwise a list of the faults. */
json_t *stage_faults(struct stage *stage);
/* What a vector would say of a call that failed: {"error": ...}. */
json_t *stage_error(const struct stage *stage, qshm_status status);

#endif
