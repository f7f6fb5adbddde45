/* member.c - runs the worker loop in a pool's child, across replacements of the segment. */
#include "member.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <unistd.h>

#define REOPEN_PAUSE_US 50000

static const pool_plan *pool;
static loop_gauge *gauge;
static qshm_loop *_Atomic running_loop;

static void on_signal(int number)
{
    if (number != SIGTERM && number != SIGINT)
        return;
    gauge->stop = true;
    qshm_loop *loop = running_loop;
    if (loop)
        qshm_loop_stop(loop);
}

static void handle_signals(void)
{
    /* SIGHUP is the supervisor's business, and Ctrl-Z must not stop a holder of the store's lock.
     * They are caught, not ignored, so that programs which a handler starts inherit nothing. */
    static const int caught[] = {SIGTERM, SIGINT, SIGHUP, SIGTSTP};
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART};
    for (size_t i = 0; i < sizeof caught / sizeof *caught; i++)
        sigaction(caught[i], &action, NULL);
    signal(SIGCHLD, SIG_DFL);
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    if (getppid() != pool->supervisor)
        gauge->stop = true;
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
}

static void ring_if_none_is_idle(void)
{
    pool_board *board = pool->board;
    if (!board->ring_when_full)
        return;
    for (uint32_t seat = 0; seat < pool->seats; seat++)
        if (board->seats[seat].gauge.state == LOOP_IDLE)
            return;
    if (atomic_exchange(&board->ring_when_full, false))
        eventfd_write(pool->bell, 1);
}

static qshm_status serve(qshm_store *store, qshm_error *err)
{
    qshm_loop *loop;
    qshm_status status =
        qshm_loop_open(store, pool->handlers, pool->notes.log, pool->notes.context, &loop, err);
    if (status != QSHM_OK)
        return status;
    loop_attach_gauge(loop, gauge, ring_if_none_is_idle);
    running_loop = loop;
    status = qshm_loop_run(loop, err);
    running_loop = NULL;
    gauge->state = LOOP_STARTING;
    qshm_loop_close(loop);
    return status;
}

int member_main(const pool_plan *plan, uint32_t seat)
{
    pool = plan;
    gauge = &plan->board->seats[seat].gauge;
    handle_signals();
    notebook notes = {.log = plan->notes.log, .context = plan->notes.context};
    if (plan->on_worker)
        plan->on_worker(notes.context, true);
    while (!gauge->stop) {
        qshm_store *store;
        qshm_error err;
        qshm_status status = qshm_open(plan->dir, &plan->store_options, &store, &err);
        if (status == QSHM_OK) {
            status = serve(store, &err);
            qshm_close(store);
        }
        if (status == QSHM_OK)
            break;
        if (!needs_reopening(status) && status != QSHM_ETIMEOUT && status != QSHM_EDISK) {
            note(&notes, "worker %d gives up: %s", getpid(), err.message);
            return EXIT_FAILURE;
        }
        if (status != QSHM_ERETIRED)
            note_trouble(&notes, &err);
        pause_us(REOPEN_PAUSE_US);
    }
    if (getppid() != plan->supervisor)
        note(&notes, "worker %d leaves, as its supervisor %d is gone", getpid(), plan->supervisor);
    if (plan->on_worker)
        plan->on_worker(notes.context, false);
    return EXIT_SUCCESS;
}
