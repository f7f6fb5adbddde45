/* process.h - runs a program to its end, or ends its whole tree when it must stop. */
#ifndef QSHM_QPOOL_PROCESS_H
#define QSHM_QPOOL_PROCESS_H

#include "launch.h"
#include "log.h"
#include "output.h"

typedef struct {
    launch_plan plan;    /* but for its `output` */
    const qshm_run *run; /* may be NULL; else it is watched for a cancellation */
    int64_t timeout_ms;  /* 0: none */
    int64_t grace_ms;    /* from SIGTERM to SIGKILL */
    run_output *output;
} process_task;

/* What the program leaves running when it ends by itself is left alone. */
void process_run(process_task *task, run_ending *ending);

#endif
