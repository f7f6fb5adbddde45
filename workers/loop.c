/* loop.c - claims runs, calls their handlers and records the results.
 * Invariant: a result is offered to the store until it is taken, or the store is beyond use. */
#include "loop.h"

#include "basics.h"

#include <stdlib.h>
#include <string.h>

#define RETRY_PAUSE_US 100000

struct qshm_loop {
    qshm_worker *worker;
    const qshm_handler *handlers;
    notebook notes;
    loop_gauge *gauge;
    loop_gauge own_gauge;
    void (*on_busy)(void);
    qshm_error error;
};

static qshm_status list_queues(const qshm_handler *handlers, const char **queues, qshm_error *err)
{
    size_t count = 0;
    for (const qshm_handler *handler = handlers; handler && handler->function; handler++) {
        const char *queue = handler->queue ?: handler->name ?: "commands";
        size_t at = 0;
        while (at < count && strcmp(queues[at], queue) != 0)
            at++;
        if (at == QSHM_WORKER_QUEUES_MAX)
            return refuse(err, QSHM_EINVAL, "Let several handlers share a queue.",
                          "the handlers have more than %d queues", QSHM_WORKER_QUEUES_MAX);
        if (at == count)
            queues[count++] = queue;
    }
    queues[count] = NULL;
    if (!count)
        return refuse(err, QSHM_EINVAL, "Give at least one whose function is not NULL.",
                      "there are no handlers");
    return QSHM_OK;
}

qshm_status qshm_loop_open(qshm_store *store, const qshm_handler *handlers, qshm_note_fn *log,
                           void *context, qshm_loop **loop, qshm_error *err)
{
    *loop = NULL;
    const char *queues[QSHM_WORKER_QUEUES_MAX + 1];
    qshm_status status = list_queues(handlers, queues, err);
    if (status != QSHM_OK)
        return status;
    qshm_loop *opened = calloc(1, sizeof *opened);
    if (!opened)
        return refuse(err, QSHM_ESYSTEM, "", "out of memory");
    opened->handlers = handlers;
    opened->notes = (notebook){.log = log, .context = context};
    opened->gauge = &opened->own_gauge;
    status = qshm_worker_open(store, queues, &opened->worker, err);
    if (status == QSHM_OK)
        *loop = opened;
    else
        free(opened);
    return status;
}

void loop_attach_gauge(qshm_loop *loop, loop_gauge *gauge, void (*on_busy)(void))
{
    loop->gauge = gauge;
    loop->on_busy = on_busy;
}

void qshm_loop_stop(qshm_loop *loop)
{
    loop->gauge->stop = true;
    qshm_worker_interrupt(loop->worker);
}

void qshm_loop_close(qshm_loop *loop)
{
    if (loop && qshm_worker_close(loop->worker, NULL) != QSHM_EMISUSE)
        free(loop);
}

/* Returns QSHM_OK if the loop can go on after a call that gave `status`. */
static qshm_status wait_out(qshm_loop *loop, qshm_status status)
{
    switch (status) {
    case QSHM_OK:
    case QSHM_NONE:
    case QSHM_EINTR:
        loop->notes.trouble = QSHM_OK;
        return QSHM_OK;
    case QSHM_EDOUBT:
    case QSHM_EDISK:
    case QSHM_ETIMEOUT:
        note_trouble(&loop->notes, &loop->error);
        pause_us(RETRY_PAUSE_US);
        return QSHM_OK;
    default:
        return status;
    }
}

static const qshm_handler *find_handler(const qshm_handler *handler, const char *name)
{
    for (; handler->function; handler++)
        if (name && handler->name ? !strcmp(name, handler->name) : name == handler->name)
            return handler;
    return NULL;
}

static void call_handler(const qshm_loop *loop, qshm_call *call)
{
    const qshm_handler *handler = find_handler(loop->handlers, call->run->job->handler);
    qshm_result *result = call->result;
    if (!handler) {
        *result = (qshm_result){.size = sizeof *result,
                                .outcome = QSHM_OUTCOME_FAILED,
                                .message = "a worker of this job's queue has no handler for it"};
        return;
    }
    for (call->context = handler->context;; call->afterwards = NULL) {
        *result = (qshm_result){.size = sizeof *result};
        handler->function(call);
        if (result->instruction != QSHM_THEN_REEXECUTE)
            return;
        qshm_outcome verdict = qshm_run_poll(call->run);
        if (verdict != QSHM_OUTCOME_RUNNING) {
            result->outcome = verdict;
            return;
        }
    }
}

/* Leaves in `*run` the next run, if one is due and `go_on` allows it. */
static qshm_status record(qshm_loop *loop, const qshm_run **run, const qshm_result *result,
                          bool go_on)
{
    char reason[sizeof loop->error.message + 64];
    qshm_result refusal;
    for (;;) {
        qshm_status status;
        if (go_on && !loop->gauge->stop) {
            status = qshm_complete_and_claim(run, result, 0, &loop->error);
        } else {
            status = qshm_complete(*run, result, &loop->error);
            if (status != QSHM_EINVAL && status != QSHM_ETIMEOUT && status != QSHM_EDISK)
                *run = NULL;
        }
        if (status == QSHM_OK || !*run)
            return wait_out(loop, status);
        if (status == QSHM_EINVAL && result != &refusal) {
            snprintf(reason, sizeof reason, "the handler's result was refused: %s",
                     loop->error.message);
            refusal = (qshm_result){
                .size = sizeof refusal, .outcome = QSHM_OUTCOME_FAILED, .message = reason};
            result = &refusal;
        } else if (wait_out(loop, status) != QSHM_OK) {
            return status;
        }
    }
}

static qshm_status work_while_due(qshm_loop *loop, const qshm_run *run)
{
    loop_gauge *gauge = loop->gauge;
    gauge->state = LOOP_BUSY;
    if (loop->on_busy)
        loop->on_busy();
    qshm_status status = QSHM_OK;
    while (run && status == QSHM_OK) {
        qshm_result result;
        qshm_call call = {.run = run, .result = &result};
        call_handler(loop, &call);
        status = record(loop, &run, &result, !call.afterwards);
        if (call.afterwards)
            call.afterwards(call.context);
        unsigned runs = atomic_load_explicit(&gauge->runs, memory_order_relaxed);
        atomic_store_explicit(&gauge->runs, runs + 1, memory_order_relaxed);
    }
    return status;
}

qshm_status qshm_loop_run(qshm_loop *loop, qshm_error *err)
{
    qshm_status status = QSHM_OK;
    while (status == QSHM_OK) {
        loop->gauge->state = LOOP_IDLE;
        if (loop->gauge->stop)
            return QSHM_OK;
        const qshm_run *run;
        status = qshm_claim(loop->worker, QSHM_FOREVER, &run, &loop->error);
        status = status == QSHM_OK ? work_while_due(loop, run) : wait_out(loop, status);
    }
    if (err)
        *err = loop->error;
    return status;
}
