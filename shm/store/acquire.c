/* acquire.c - Quartz's acquire, fire and release, as separate calls. */
#include "store/chores.h"
#include "store/extra.h"
#include "store/fire.h"
#include "store/hold.h"
#include "store/order.h"
#include "store/run.h"
#include "store/state.h"

#define PASSES_MAX 64 /* over further triggers of jobs that the batch already has */

struct acquisition {
    qshm_worker *worker;
    int64_t limit_ms, window_ms;
    const qshm_run **runs;
    size_t max, count;
};

static bool has_run_of(const struct acquisition *taken, uint32_t job)
{
    for (size_t i = 0; i < taken->count; i++)
        if (((const struct run_handle *)taken->runs[i])->record->job == job)
            return true;
    return false;
}

/* Returns whether there is more to do before the first can be taken. */
static bool acquire_some(struct txn *txn, struct acquisition *taken, qshm_status *status,
                         qshm_error *err)
{
    const qshm_store *store = txn->store;
    const struct trigger *passed[PASSES_MAX], *trigger;
    size_t passes = 0;
    bool more = false;
    while (taken->count < taken->max && passes < PASSES_MAX && !undo_is_filling(&txn->undo) &&
           (trigger = fire_pick(txn, taken->worker, taken->limit_ms, &more))) {
        int64_t due_ms = trigger_due_ms(trigger);
        if (!(job_at(store, trigger->job)->flags & JOB_ALLOWS_OVERLAP) &&
            has_run_of(taken, trigger->job)) {
            passed[passes++] = trigger;
            trigger_react(txn, trigger, ON_ACQUIRE); /* out of the way, until the hold ends */
            continue;
        }
        struct run_handle *handle = taken->worker->spare;
        if (!fire_open(txn, handle, trigger)) {
            *status = taken->count ? QSHM_OK : fail_no_run_slot(err);
            break;
        }
        handle->run.scheduled_ms = extra_of(trigger, trigger->progress.next_ms).scheduled_ms;
        handle->run.due_ms = due_ms;
        handle->state = RUN_ACQUIRED;
        run_acquire(txn, handle->record);
        if (!taken->count)
            taken->limit_ms = (due_ms > txn->now_ms ? due_ms : txn->now_ms) + taken->window_ms;
        taken->runs[taken->count++] = &handle_take(taken->worker)->run;
    }
    while (passes)
        trigger_react(txn, passed[--passes], ON_RELEASE);
    return !taken->count && *status == QSHM_OK && (more || undo_is_filling(&txn->undo));
}

qshm_status qshm_acquire(qshm_worker *worker, int64_t no_later_than_ms, int64_t window_ms,
                         const qshm_run **runs, size_t max, size_t *count, qshm_error *err)
{
    qshm_store *store = worker->store;
    *count = 0;
    TRY(worker_check_owner(worker, err));
    if (!max || max > QSHM_ACQUIRE_MAX || window_ms < 0 || window_ms > TIME_MAX_MS)
        return fail(err, QSHM_EINVAL,
                    "cannot acquire %zu runs in a window of %lld ms\nAsk for 1 to %d, and a window "
                    "of 0 or more.",
                    max, (long long)window_ms, QSHM_ACQUIRE_MAX);
    TRY(worker_stock(worker, max, err));
    if (worker->unsent)
        TRY(fire_put_back(worker, err));
    int64_t now_ms = store_now(store);
    if (chores_are_due(store, now_ms))
        TRY(chores_do(store, now_ms, err));
    struct acquisition taken = {worker, no_later_than_ms, window_ms, runs, max, 0};
    for (bool more = !store->standby; more;) {
        struct txn txn;
        TRY(hold_begin(store, &txn, HOLD_WORK, err));
        qshm_status status = txn.disk_failing ? fail_disk(store, err) : QSHM_OK;
        more = status == QSHM_OK && acquire_some(&txn, &taken, &status, err);
        txn.flush = FLUSH_LATER; /* what it has skipped goes to disk with the first fire */
        TRY(hold_end(&txn, status, err));
        if (more)
            hold_give_way(store);
    }
    *count = taken.count;
    return QSHM_OK;
}

static qshm_status fire(struct txn *txn, struct run_handle *handle, bool *stale, qshm_error *err)
{
    const qshm_store *store = txn->store;
    const struct run *run = handle->record;
    *stale = !run_holds_trigger(store, run) || job_at(store, run->job)->queue != run->queue;
    if (*stale) {
        run_release(txn, run);
        return QSHM_OK;
    }
    if (txn->disk_failing)
        return fail_disk(store, err);
    if (txn->now_ms < handle->run.due_ms)
        return fail(err, QSHM_EEARLY,
                    "trigger \"%s\" is not due for another %lld ms\nWait until the run's due_ms.",
                    handle->run.trigger, (long long)(handle->run.due_ms - txn->now_ms));
    fire_start(txn, handle);
    return QSHM_OK;
}

qshm_status qshm_fire(const qshm_run *run, qshm_error *err)
{
    struct run_handle *handle;
    struct txn txn;
    bool stale;
    TRY(handle_of(run, RUN_ACQUIRED, &handle, err));
    if (handle->worker->unsent)
        TRY(fire_put_back(handle->worker, err));
    TRY(hold_begin(handle->worker->store, &txn, HOLD_WORK, err));
    qshm_status status = hold_end(&txn, fire(&txn, handle, &stale, err), err);
    if (status != QSHM_OK && status != QSHM_EDOUBT)
        return status;
    if (!stale)
        return fire_deliver(&txn, handle, status);
    handle_give_back(handle);
    return fail(err, QSHM_ESTALE,
                "trigger \"%s\" was paused, blocked, changed or removed after it was "
                "acquired\nAcquire again.",
                handle->run.trigger);
}

qshm_status qshm_release(const qshm_run *run, qshm_error *err)
{
    struct run_handle *handle;
    struct txn txn;
    TRY(handle_of(run, RUN_ACQUIRED, &handle, err));
    TRY(hold_begin(handle->worker->store, &txn, HOLD_WORK, err));
    run_release(&txn, handle->record);
    TRY(hold_end(&txn, QSHM_OK, err));
    handle_give_back(handle);
    return QSHM_OK;
}
