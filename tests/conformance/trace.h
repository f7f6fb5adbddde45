/* trace.h - replays a trace of Quartz's JobStore, step by step. */
#ifndef QSHM_CONFORMANCE_TRACE_H
#define QSHM_CONFORMANCE_TRACE_H

#include "conformance/stage.h"

#define TRACE_RUNS_MAX 1024

/* Zeroed, it has not begun. */
struct trace {
    struct stage stage;
    int64_t misfire_threshold_ms;
    const qshm_run *acquired[TRACE_RUNS_MAX]; /* the latest of each key, in no order */
    size_t acquired_count;
    const qshm_run *running[TRACE_RUNS_MAX]; /* by id */
};

/* NULL if qshm agrees with the step and the store is sound, and otherwise what qshm did. */
json_t *trace_replay(struct trace *trace, const json_t *step);

#endif
