#include "store/fire.h"

#include "base/sized.h"
#include "store/define.h"
#include "store/hold.h"
#include "store/names.h"
#include "store/order.h"
#include "store/recover.h"
#include "store/run.h"
#include "store/timing.h"
#include "store/watch.h"

static const struct due_tree *first_tree(const qshm_store *store, const struct worker *worker,
                                         const struct due_entry **first)
{
    const struct due_tree *found = NULL;
    *first = NULL;
    for (uint32_t i = 0; i < worker->queue_count; i++) {
        const struct queue *queue = queue_at(store, worker->queues[i]);
        const struct due_tree *tree = &store->due_trees[worker->queues[i]];
        const struct due_entry *entry =
            queue_is_at_limit(queue) ? NULL : due_first(&store->due, tree);
        if (entry && (!found || entry->when < (*first)->when ||
                      (entry->when == (*first)->when && order_tie(store, entry, *first) < 0))) {
            *first = entry;
            found = tree;
        }
    }
    return found;
}

/* The records of a fire are seldom in the cache, but it is known which come next. */
static void fetch_ahead(const qshm_store *store, const struct due_tree *tree)
{
    const struct due_entry *entry = due_ahead(&store->due, tree);
    if (!entry)
        return;
    record_prefetch(trigger_at(store, entry->item), sizeof(struct trigger));
    record_prefetch(job_at(store, entry->link), sizeof(struct job));
}

const struct trigger *fire_pick(struct txn *txn, const qshm_worker *worker, int64_t limit_ms,
                                bool *more)
{
    const qshm_store *store = txn->store;
    do {
        const struct due_entry *first;
        const struct due_tree *tree = first_tree(store, worker->record, &first);
        *more = false;
        if (!tree)
            return NULL;
        const struct trigger *trigger = trigger_at(store, first->item);
        bool is_due = entry_due_ms(first) <= limit_ms;
        fetch_ahead(store, tree);
        if (trigger->progress.searching)
            trigger_search(txn, trigger);
        else if (!trigger_is_late(txn, trigger) || !trigger_misfire(txn, trigger, NULL))
            return is_due ? trigger : NULL;
    } while (!txn_is_spent(txn));
    *more = true;
    return NULL;
}

qshm_status fail_no_run_slot(qshm_error *err)
{
    return fail(err, QSHM_EFULL,
                "all %d slots for a worker's second and further runs are in use\n"
                "Complete or release a run first.",
                SHARED_RUNS);
}

bool fire_open(struct txn *txn, struct run_handle *handle, const struct trigger *trigger)
{
    const qshm_store *store = txn->store;
    const struct run *slot = run_find_free(store, handle->worker->slot);
    if (!slot)
        return false;
    handle->record = run_open(txn, slot, handle->worker->slot, trigger);
    keys_of(store, job_at(store, trigger->job), trigger, &handle->keys);
    handle->run.trigger = keys_trigger(&handle->keys);
    return true;
}

void fire_start(struct txn *txn, struct run_handle *handle)
{
    const struct blobs *blobs = &txn->store->blobs;
    const struct job *job = job_at(txn->store, handle->record->job);
    const struct trigger *trigger = trigger_at(txn->store, handle->record->trigger);
    if (job->terms != handle->terms_blob || job->command != handle->command_blob ||
        blobs->state->drops != handle->blob_drops) {
        handle->terms_blob = job->terms;
        handle->command_blob = job->command;
        handle->blob_drops = blobs->state->drops;
        handle->terms = blob_read(blobs, job->terms, handle->terms_room, BLOB_MAX);
        handle->command = blob_read(blobs, job->command, handle->command_room, BLOB_MAX);
        handle->needs_unpacking = true;
    }
    job_set_options(&handle->job, job->flags);
    handle->job.data = blob_read(blobs, job->data, handle->job_data_room, QSHM_DATA_MAX);
    handle->trigger_data =
        blob_read(blobs, trigger->data, handle->trigger_data_room, QSHM_DATA_MAX);
    run_start(txn, handle->record, &handle->keys, &handle->run);
    txn->worker_left = handle->worker->seat->idle;
    watch_leave(txn, handle->worker->slot);
}

OUT_OF_LINE qshm_status fire_put_back(qshm_worker *worker, qshm_error *err)
{
    struct txn txn;
    TRY(hold_begin(worker->store, &txn, HOLD_WORK, err));
    run_put_back(&txn, worker->unsent->record);
    txn.flush = FLUSH_LATER; /* there is no point in waiting for the disk again */
    TRY(hold_end(&txn, QSHM_OK, err));
    handle_give_back(worker->unsent);
    worker->unsent = NULL;
    return QSHM_OK;
}

qshm_status fire_deliver(const struct txn *txn, struct run_handle *handle, qshm_status status)
{
    qshm_worker *worker = handle->worker;
    const qshm_store *store = worker->store;
    if (status == QSHM_EDOUBT) {
        handle->state = RUN_FREE;
        worker->unsent = handle;
        fire_put_back(worker, NULL);
        return status;
    }
    if (handle->needs_unpacking) {
        const char *source;
        job_unpack(handle->terms, handle->command, handle->pointers, JOB_POINTERS, &handle->job,
                   &source);
        handle->needs_unpacking = false;
    }
    if (txn->search_count) {
        struct trigger trigger;
        view_record(&store->undo, &trigger, trigger_at(store, handle->record->trigger),
                    sizeof trigger);
        handle->run.next_ms = trigger.progress.next_ms;
    }
    handle->run.data = data_merge(handle->job.data, handle->trigger_data, &handle->merged);
    handle->state = RUN_RUNNING;
    worker->seat->fires++;
    return QSHM_OK;
}

qshm_status handle_of(const qshm_run *run, enum run_state state, struct run_handle **handle,
                      qshm_error *err)
{
    *handle = (struct run_handle *)run;
    if (!run)
        return fail(err, QSHM_EMISUSE, "no run was given\nPass one that a claim has returned.");
    TRY(worker_check_owner((*handle)->worker, err));
    if ((*handle)->state != state)
        return fail(err, QSHM_EMISUSE,
                    "the run %s\nA run is claimed, or acquired and fired, and then completed once.",
                    (*handle)->state == RUN_FREE ? "is over"
                    : state == RUN_RUNNING       ? "has not been fired"
                                                 : "has been fired");
    return QSHM_OK;
}

qshm_status result_adopt(const struct run_handle *handle, const qshm_result *given,
                         qshm_result *result, qshm_error *complaint, qshm_error *err)
{
    TRY(SIZED_COPY(qshm_result, result, given, err));
    if ((unsigned)result->outcome > QSHM_OUTCOME_CANCELLED ||
        (unsigned)result->instruction > QSHM_THEN_ERROR_ALL_TRIGGERS)
        return fail(err, QSHM_EINVAL,
                    "a run cannot end with outcome %d and instruction %d\n"
                    "Use ok, failed, timeout or cancelled, and a value of qshm_instruction.",
                    (int)result->outcome, (int)result->instruction);
    if (!handle->job.persist_data) {
        result->data.bytes = NULL;
    } else if (result->data.bytes && data_check(result->data, complaint) != QSHM_OK) {
        error_prefix(complaint, "its data was not kept");
        result->outcome = QSHM_OUTCOME_FAILED;
        result->message = complaint->message;
        result->data.bytes = NULL;
    }
    return QSHM_OK;
}

void handle_lift_guard(struct run_handle *handle)
{
    if (handle->guard_fd >= 0)
        guard_lift(handle->guard_fd);
    handle->guard_fd = -1;
}

static qshm_status end_in_one_hold(struct run_handle *handle, const qshm_result *result,
                                   qshm_error *err)
{
    struct txn txn;
    TRY(hold_begin(handle->worker->store, &txn, HOLD_WORK, err));
    return hold_end(&txn, run_end(&txn, handle->record, result, &handle->keys), err);
}

qshm_status fire_complete(struct run_handle *handle, qshm_result *result, qshm_error *err)
{
    qshm_status status = end_in_one_hold(handle, result, err);
    if (status == QSHM_NONE) {
        enum action action =
            result->instruction == QSHM_THEN_ERROR_ALL_TRIGGERS ? DO_ERROR : DO_COMPLETE;
        status = request_make(handle->worker->store,
                              (struct request){action, OF_JOB, .key = handle->job.key}, err);
        if (status != QSHM_OK && status != QSHM_EDOUBT)
            return status;
        result->instruction =
            action == DO_ERROR ? QSHM_THEN_ERROR_TRIGGER : QSHM_THEN_COMPLETE_TRIGGER;
        status = end_in_one_hold(handle, result, err);
    }
    if (status == QSHM_OK || status == QSHM_EDOUBT || status == QSHM_ERETIRED) {
        handle_lift_guard(handle);
        handle_give_back(handle);
    }
    return status;
}

IN_ONE_PIECE qshm_status qshm_complete(const qshm_run *run, const qshm_result *given,
                                       qshm_error *err)
{
    struct run_handle *handle;
    qshm_result result;
    qshm_error complaint;
    TRY(handle_of(run, RUN_RUNNING, &handle, err));
    TRY(result_adopt(handle, given, &result, &complaint, err));
    return fire_complete(handle, &result, err);
}

qshm_outcome qshm_run_poll(const qshm_run *run)
{
    const struct run_handle *handle = (const struct run_handle *)run;
    if (__atomic_load_n(&handle->record->cancelled, __ATOMIC_RELAXED))
        return QSHM_OUTCOME_CANCELLED;
    if (handle->job.timeout_ms &&
        store_now(handle->worker->store) - run->started_ms >= handle->job.timeout_ms)
        return QSHM_OUTCOME_TIMEOUT;
    return QSHM_OUTCOME_RUNNING;
}

qshm_status qshm_run_guard(const qshm_run *run, int *fd, qshm_error *err)
{
    struct run_handle *handle;
    TRY(handle_of(run, RUN_RUNNING, &handle, err));
    if (handle->guard_fd < 0)
        TRY(guard_take(handle->worker->store, run->id, &handle->guard_fd, err));
    *fd = handle->guard_fd;
    return QSHM_OK;
}
