/* qshm_pool.h - runs a program's handlers, in one thread or in a pool of processes.
 *
 * The conventions on errors, structs and threads are those of qshm.h. */
#ifndef QSHM_POOL_H
#define QSHM_POOL_H

#include "qshm.h"

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

#define QSHM_POOL_WORKERS_MAX 4096

/* ---- Handlers ------------------------------------------------------------------------------ */

/* One call of a handler. A long handler asks qshm_run_poll(call->run) whether it should stop. */
typedef struct qshm_call {
    const qshm_run *run;
    void *context; /* the handler's */
    /* Success, unless the handler changes it. Its message and data must outlive the call: use
     * static or thread-local memory, or free them in `afterwards`. QSHM_THEN_REEXECUTE calls the
     * handler again within the same run, unless that is cancelled or has timed out. */
    qshm_result *result;
    /* If the last call of a run sets this, it is called once the run is on record. */
    void (*afterwards)(void *context);
} qshm_call;

/* An array of these ends with one whose `function` is NULL. */
typedef struct qshm_handler {
    const char *name; /* as in qshm_job.handler; NULL takes the jobs that are commands */
    void (*function)(qshm_call *call);
    void *context;
    const char *queue; /* the name, or "commands"; repeat the handler to serve several */
} qshm_handler;

/* ---- The worker loop ----------------------------------------------------------------------- */

typedef struct qshm_loop qshm_loop;

/* Makes the calling thread a worker of the handlers' queues. `handlers` must outlive the loop.
 * `log` (may be NULL) hears of trouble that the loop waits out. QSHM_EFULL. */
qshm_status qshm_loop_open(qshm_store *store, const qshm_handler *handlers, qshm_note_fn *log,
                           void *context, qshm_loop **loop, qshm_error *err);
/* Claims runs and calls their handlers, until the loop is stopped. It waits out a failing disk and
 * a stuck lock, and returns any other error. In the thread that opened the loop, as is close. */
qshm_status qshm_loop_run(qshm_loop *loop, qshm_error *err);
/* Makes qshm_loop_run return, now and from now on, once its present run is on record. Safe from
 * any thread of the process, and in a signal handler. */
void qshm_loop_stop(qshm_loop *loop);
void qshm_loop_close(qshm_loop *loop);

/* ---- The prefork pool ---------------------------------------------------------------------- */

typedef enum qshm_pool_event {
    QSHM_POOL_READY,     /* the workers take runs; again after each reload */
    QSHM_POOL_RELOADING, /* SIGHUP came; `declare` is next */
    QSHM_POOL_STOPPING,
    QSHM_POOL_RECOVERING /* qshm_recover is next: after a worker's death, and twice a second */
} qshm_pool_event;

typedef struct qshm_pool_options {
    uint32_t size;
    uint32_t workers;     /* always there (4, or `max_workers` if that is less) */
    uint32_t max_workers; /* while all are busy (64, or `workers` if that is more) */
    uint32_t reserved;
    int64_t shrink_ms; /* how long further workers stay after they were last needed (5 s) */
    int64_t cancel_ms; /* how long a cancelled pool waits before it kills its workers (10 s) */
    const qshm_options *store; /* for qshm_open */
    /* Called at the start, where an error ends the pool, on SIGHUP, and for a rebuilt segment. */
    qshm_status (*declare)(void *context, qshm_store *store, qshm_error *err);
    void (*on_event)(void *context, qshm_pool_event event);
    qshm_note_fn *log; /* workers call this too (a line on standard error) */
    void *context;
    /* Called in each worker: when it is starting, before it opens the store, and when it leaves in
     * good order, with all its runs on record. */
    void (*on_worker)(void *context, bool starting);
} qshm_pool_options;

/* Opens the store in `dir` (NULL: the default), forks workers that run `handlers`, and replaces
 * those that die. `options` may be NULL. After SIGTERM or SIGINT it returns once the runs in
 * progress have ended; a second signal cancels them. Errors as qshm_open and `declare`.
 *
 * Call it from a program's only thread. Until it returns, it reaps every child of the process and
 * handles SIGTERM, SIGINT, SIGHUP, SIGTSTP and SIGCHLD. */
qshm_status qshm_pool_run(const char *dir, const qshm_handler *handlers,
                          const qshm_pool_options *options, qshm_error *err);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
