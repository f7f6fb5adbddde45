/* claim.c - the usual way to take fires: end the last run and start the next in one hold, and
 * sleep when nothing is due. */
#include "store/chores.h"
#include "store/fire.h"
#include "store/hold.h"
#include "store/run.h"
#include "store/watch.h"

#include <stdatomic.h>

#define NS_PER_MS 1000000
#define IDLE_ENOUGH_MS 100 /* to compact before sleeping */
#define DISK_NAP_MS 100

struct claim {
    qshm_worker *worker;
    struct run_handle *handle;
    qshm_result *ending; /* of the handle's last run, until that has ended */
    bool may_rest;
    /* What the last hold came to. */
    bool started, more;
    int64_t now_ms, wake_ms;
};

static qshm_status take_turn(struct txn *txn, struct claim *claim, qshm_error *err)
{
    qshm_worker *worker = claim->worker;
    qshm_store *store = txn->store;
    if (claim->ending)
        TRY(run_end(txn, claim->handle->record, claim->ending, &claim->handle->keys));
    bool wants = !worker->interrupted && !store->standby && !txn->disk_failing;
    const struct trigger *trigger = NULL;
    claim->more = wants && txn_is_spent(txn);
    if (wants && !claim->more)
        trigger = fire_pick(txn, worker, txn->now_ms, &claim->more);
    claim->now_ms = txn->now_ms;
    claim->wake_ms = txn->now_ms + WATCH_MS;
    if (trigger) {
        if (!fire_open(txn, claim->handle, trigger)) /* not after an ending, which frees a slot */
            return fail_no_run_slot(err);
        fire_start(txn, claim->handle);
        claim->started = true;
    } else if (wants && !claim->more && claim->may_rest) {
        claim->wake_ms = watch_rest(txn, worker->slot);
    } else {
        watch_leave(txn, worker->slot);
    }
    return QSHM_OK;
}

/* Ends the last run by itself, when that cannot share a hold with the next. */
static OUT_OF_LINE qshm_status end_alone(struct claim *claim, qshm_error *err)
{
    qshm_status status = fire_complete(claim->handle, claim->ending, err);
    if (claim->handle->state == RUN_FREE) {
        claim->ending = NULL;
        claim->handle = handle_take(claim->worker);
    }
    return status;
}

static qshm_status try_once(struct claim *claim, qshm_error *err)
{
    qshm_store *store = claim->worker->store;
    int64_t now_ms = store_now(store);
    if (__builtin_expect(chores_are_due(store, now_ms), 0)) {
        if (claim->ending)
            TRY(end_alone(claim, err));
        TRY(chores_do(store, now_ms, err));
        now_ms = store_now(store);
    }
    struct txn txn;
    TRY(hold_begin_at(store, &txn, HOLD_WORK, now_ms, err));
    qshm_status status = hold_end(&txn, take_turn(&txn, claim, err), err);
    if (status == QSHM_NONE) {
        claim->more = true;
        return end_alone(claim, err);
    }
    if (status != QSHM_OK && status != QSHM_EDOUBT) {
        claim->started = false; /* rolled back */
        return status;
    }
    if (claim->ending) {
        handle_lift_guard(claim->handle);
        claim->ending = NULL;
    }
    if (claim->started)
        return fire_deliver(&txn, claim->handle, status);
    return txn.disk_failing && status == QSHM_OK ? fail_disk(store, err) : status;
}

/* Sleeps are relative and short, so that a step of the clock, or a suspend, is soon seen. */
static int64_t time_to_sleep(const struct claim *claim)
{
    int64_t planned_ns = (claim->wake_ms - claim->now_ms) * NS_PER_MS;
    if (claim->worker->store->options.clock)
        return planned_ns;
    int64_t left_ns = claim->wake_ms * NS_PER_MS - clock_ns(CLOCK_REALTIME);
    return left_ns < planned_ns ? left_ns : planned_ns;
}

static qshm_status wait_for_run(struct claim *claim, int64_t wait_ms, qshm_error *err)
{
    qshm_worker *worker = claim->worker;
    bool pollable = worker->epoll_fd >= 0, may_wait = wait_ms != 0;
    int64_t deadline_ns = 0;
    for (;;) {
        /* Read before looking, so that a call made in between cuts the sleep short. */
        uint32_t signal = worker->seat->signal;
        if (pollable)
            worker_quiet_fd(worker);
        claim->may_rest = may_wait || pollable;
        qshm_status status = try_once(claim, err);
        if (claim->started)
            return status;
        if (status != QSHM_OK) {
            /* So that a caller who just tries again does not spin, and an event loop does try. */
            if (status == QSHM_EDISK && may_wait)
                futex_wait(&worker->seat->signal, signal,
                           (wait_ms > 0 && wait_ms < DISK_NAP_MS ? wait_ms : DISK_NAP_MS) *
                               NS_PER_MS);
            if (pollable)
                worker_set_timer(worker, (int64_t)DISK_NAP_MS * NS_PER_MS);
            return status;
        }
        if (claim->more) {
            hold_give_way(worker->store);
            continue;
        }
        if (worker->interrupted && !worker->seat->idle &&
            atomic_exchange(&worker->interrupted, false))
            return fail(err, QSHM_EINTR, "the wait for a fire was interrupted");
        if (claim->wake_ms - claim->now_ms >= IDLE_ENOUGH_MS)
            store_compact_if_due(worker->store, JOURNAL_COMPACT_IF_IDLE);
        int64_t sleep_ns = time_to_sleep(claim);
        if (!may_wait) {
            if (pollable)
                worker_set_timer(worker, sleep_ns);
            return QSHM_NONE;
        }
        if (wait_ms > 0 && wait_ms < INT64_MAX / NS_PER_MS / 2) {
            int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
            deadline_ns = deadline_ns ? deadline_ns : now_ns + wait_ms * NS_PER_MS;
            sleep_ns = sleep_ns < deadline_ns - now_ns ? sleep_ns : deadline_ns - now_ns;
        }
        if (sleep_ns > 0)
            futex_wait(&worker->seat->signal, signal, sleep_ns);
        may_wait = !deadline_ns || clock_ns(CLOCK_MONOTONIC) < deadline_ns;
    }
}

static qshm_status claim_with(struct run_handle *handle, qshm_result *ending, int64_t wait_ms,
                              const qshm_run **run, qshm_error *err)
{
    struct claim claim = {.worker = handle->worker, .handle = handle, .ending = ending};
    qshm_status status = claim.worker->unsent ? fire_put_back(claim.worker, err) : QSHM_OK;
    if (status == QSHM_OK)
        status = wait_for_run(&claim, wait_ms, err);
    if (status == QSHM_ERETIRED && claim.ending) { /* the segment takes the run with it */
        handle_lift_guard(claim.handle);
        claim.ending = NULL;
    }
    *run = NULL;
    if (status == QSHM_OK || claim.ending)
        *run = &claim.handle->run;
    else if (!claim.started) /* one that started but is in doubt has been put back */
        handle_give_back(claim.handle);
    return status;
}

IN_ONE_PIECE qshm_status qshm_claim(qshm_worker *worker, int64_t wait_ms, const qshm_run **run,
                                    qshm_error *err)
{
    *run = NULL;
    TRY(worker_check_owner(worker, err));
    TRY(worker_stock(worker, 1, err));
    return claim_with(handle_take(worker), NULL, wait_ms, run, err);
}

IN_ONE_PIECE qshm_status qshm_complete_and_claim(const qshm_run **run, const qshm_result *given,
                                                 int64_t wait_ms, qshm_error *err)
{
    struct run_handle *handle;
    qshm_result result;
    qshm_error complaint;
    TRY(handle_of(*run, RUN_RUNNING, &handle, err));
    TRY(result_adopt(handle, given, &result, &complaint, err));
    return claim_with(handle, &result, wait_ms, run, err);
}
