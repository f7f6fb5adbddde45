#include "store/run.h"

#include "base/process.h"
#include "store/extra.h"
#include "store/job.h"
#include "store/names.h"
#include "store/order.h"
#include "store/state.h"
#include "store/sweep.h"
#include "store/trigger.h"

static uint16_t run_slot(const qshm_store *store, const struct run *run)
{
    return (uint16_t)(run - store->runs);
}

const struct run *run_find_free(const qshm_store *store, uint16_t worker)
{
    if (worker && store->runs[worker].state == RUN_FREE)
        return &store->runs[worker];
    for (uint32_t slot = store->run_capacity; slot > (worker ? store->settings.workers : 0); slot--)
        if (store->runs[slot].state == RUN_FREE)
            return &store->runs[slot];
    return NULL;
}

struct run *run_open(struct txn *txn, const struct run *slot, uint16_t worker,
                     const struct trigger *trigger)
{
    const qshm_store *store = txn->store;
    struct job *job = job_edit(txn, job_at(store, trigger->job));
    struct run *run = run_edit(txn, slot);
    record_wipe(run, sizeof *run);
    run->job = trigger->job;
    run->trigger = trigger_slot(store, trigger);
    run->pid = process_id;
    run->worker = worker;
    run->queue = job->queue;
    run->next_of_job = job->first_run;
    run->state = RUN_ACQUIRED;
    job->first_run = run_slot(store, run);
    if (run->queue)
        queue_edit(txn, queue_at(store, run->queue))->runs++;
    return run;
}

static void run_close(struct txn *txn, const struct run *run)
{
    const qshm_store *store = txn->store;
    struct job *job = job_edit(txn, job_at(store, run->job));
    uint16_t slot = run_slot(store, run);
    if (job->first_run == slot)
        job->first_run = run->next_of_job;
    else
        EACH_RUN_OF (other, store, job)
            if (store->runs[other].next_of_job == slot)
                run_edit(txn, &store->runs[other])->next_of_job = run->next_of_job;
    if (run->queue) {
        struct queue *queue = queue_edit(txn, queue_at(store, run->queue));
        if (queue_is_at_limit(queue))
            txn_stir(txn, run->queue);
        queue->runs--;
        if (!queue->workers)
            txn_defer(txn, TAG_QUEUE, run->queue);
    }
    if (run->state == RUN_ORPHANED)
        counts_edit(txn)->orphans--;
    if (run->state >= RUN_RUNNING) {
        job->running--;
        job->busy -= run->exclusive;
        order_index(txn, job);
    }
    if (!(trigger_at(store, run->trigger)->flags & TRIGGER_LIVE))
        txn_defer(txn, TAG_TRIGGER, run->trigger);
    if (!(job->flags & JOB_LIVE))
        txn_defer(txn, TAG_JOB, run->job);
    run_edit(txn, run)->state = RUN_FREE;
}

void run_acquire(struct txn *txn, const struct run *run)
{
    const struct trigger *trigger = trigger_at(txn->store, run->trigger);
    trigger_edit(txn, trigger)->holder = run_slot(txn->store, run);
    trigger_react(txn, trigger, ON_ACQUIRE);
}

bool run_holds_trigger(const qshm_store *store, const struct run *run)
{
    const struct trigger *trigger = trigger_at(store, run->trigger);
    return trigger->state == QSHM_ACQUIRED && trigger->holder == run_slot(store, run);
}

void run_release(struct txn *txn, const struct run *run)
{
    if (run_holds_trigger(txn->store, run))
        trigger_react(txn, trigger_at(txn->store, run->trigger), ON_RELEASE);
    run_close(txn, run);
}

void run_occupy(struct txn *txn, struct run *run, bool exclusive)
{
    struct job *job = job_edit(txn, job_at(txn->store, run->job));
    run->state = RUN_RUNNING;
    run->exclusive = exclusive;
    run->job_replaced = false; /* a replacement while it was only acquired does not count */
    job->running++;
    job->busy += exclusive;
}

static enum search move_past_fire(struct txn *txn, const struct trigger *trigger,
                                  struct progress *progress)
{
    struct timeline_room room;
    if (trigger->flags & TRIGGER_EXTRA) {
        progress->next_ms = 0;
        return SEARCH_ENDED;
    }
    const struct timeline *timeline = timeline_of(txn->store, trigger, &room);
    enum search result = progress_fire(progress, timeline);
    if (!(trigger->flags & TRIGGER_OFF_GRID))
        return result;
    trigger_edit(txn, trigger)->flags &= ~TRIGGER_OFF_GRID;
    return progress_seek(progress, timeline, progress->previous_ms);
}

void run_start(struct txn *txn, const struct run *acquired, const struct keys *keys, qshm_run *told)
{
    const qshm_store *store = txn->store;
    const struct trigger *trigger = trigger_at(store, acquired->trigger);
    const struct job *job = job_at(store, acquired->job);
    struct extra attempt = extra_of(trigger, trigger->progress.next_ms);
    struct run *run = run_edit(txn, acquired);
    run->id = ++txn->totals->last_run;
    run->scheduled_ms = attempt.scheduled_ms;
    run->started_ms = txn->now_ms;
    run_occupy(txn, run, !(job->flags & JOB_ALLOWS_OVERLAP));
    if (run->exclusive)
        EACH_RUN_OF (other, store, job)
            if (&store->runs[other] != run && run_holds_trigger(store, &store->runs[other]))
                trigger_react(txn, trigger_at(store, store->runs[other].trigger), ON_RELEASE);

    told->id = run->id;
    told->scheduled_ms = attempt.scheduled_ms;
    told->due_ms = trigger_due_ms(trigger);
    told->started_ms = txn->now_ms;
    told->previous_ms = trigger->flags & TRIGGER_EXTRA ? 0 : trigger->progress.previous_ms;
    told->attempt = attempt.attempt;
    told->cause = attempt.cause;
    struct progress progress = trigger->progress;
    enum search result = move_past_fire(txn, trigger, &progress);
    trigger_advance(txn, trigger, QSHM_WAITING, &progress, result);
    told->next_ms = progress.next_ms;
    if (result == SEARCH_ENDED)
        trigger_prefetch_removal(store, trigger);

    struct event *event = event_add(txn, QSHM_EVENT_FIRED, QSHM_RUNS, keys, NULL);
    event_set_run(event, run, &attempt, QSHM_OUTCOME_RUNNING);
    event->late_ms = txn->now_ms - told->due_ms;
}

static int64_t retry_delay(const struct terms *terms, uint32_t retries_before)
{
    int64_t delay_ms = terms->retry_delay_ms;
    for (; retries_before && delay_ms < terms->retry_max_delay_ms; retries_before--)
        delay_ms *= 2;
    return delay_ms < terms->retry_max_delay_ms ? delay_ms : terms->retry_max_delay_ms;
}

/* Fills in the next attempt, if the job asks for one. */
static OUT_OF_LINE bool wants_another(const struct txn *txn, const struct run *run,
                                      const qshm_result *result, struct extra *attempt)
{
    const struct job *job = job_at(txn->store, run->job);
    const struct terms *terms = terms_of(txn->store, job);
    uint32_t retries_before = attempt->attempt - 1 - attempt->recoveries;
    if (run->cancelled || result->instruction > QSHM_THEN_REEXECUTE)
        return false;
    attempt->attempt++;
    if (result->outcome == QSHM_OUTCOME_CRASHED) {
        attempt->cause = QSHM_CAUSE_RECOVERY;
        attempt->due_ms = run->scheduled_ms < txn->now_ms ? run->scheduled_ms : txn->now_ms;
        return job->flags & JOB_RECOVERS && attempt->recoveries++ < QSHM_RECOVERIES_MAX;
    }
    attempt->cause = QSHM_CAUSE_RETRY;
    attempt->due_ms = txn->now_ms + retry_delay(terms, retries_before);
    return result->outcome != QSHM_OUTCOME_CANCELLED && retries_before < terms->retries;
}

/* The trigger to which an instruction of this run applies, or NULL. */
static const struct trigger *instructed_trigger(const qshm_store *store,
                                                const struct trigger *fired)
{
    if (fired->flags & TRIGGER_EXTRA)
        return trigger_namesake(store, fired);
    return fired->flags & TRIGGER_LIVE ? fired : NULL;
}

static OUT_OF_LINE bool obey(struct txn *txn, const struct run *run, qshm_instruction instruction)
{
    if (instruction >= QSHM_THEN_COMPLETE_ALL_TRIGGERS) {
        struct sweep sweep = {instruction == QSHM_THEN_ERROR_ALL_TRIGGERS ? DO_ERROR : DO_COMPLETE,
                              OF_JOB, run->job, QSHM_ANY, NULL};
        return sweep_step(txn, &sweep, &(struct walk){0});
    }
    const struct trigger *trigger =
        instructed_trigger(txn->store, trigger_at(txn->store, run->trigger));
    if (trigger && instruction == QSHM_THEN_DELETE_TRIGGER)
        trigger_remove(txn, trigger);
    else if (trigger)
        trigger_react(txn, trigger,
                      instruction == QSHM_THEN_ERROR_TRIGGER ? ON_ERROR : ON_COMPLETE);
    return true;
}

/* An extra fire goes with its run, and so does a trigger with the run of its last fire, or with the
 * last run that it waited for. The run has just been closed. */
static void finish_if_last(struct txn *txn, const struct run *run, bool instructed)
{
    const struct trigger *trigger = trigger_at(txn->store, run->trigger);
    if (trigger->progress.next_ms || !(trigger->flags & TRIGGER_LIVE))
        return;
    if (trigger->flags & TRIGGER_EXTRA ||
        (!instructed && trigger->state == QSHM_COMPLETE &&
         (trigger->progress.previous_ms == run->scheduled_ms ||
          job_tries_again(txn->store, job_at(txn->store, run->job)))))
        trigger_finish(txn, trigger);
}

static OUT_OF_LINE bool keep_data(struct txn *txn, const struct run *run, qshm_bytes data)
{
    const struct job *job = job_at(txn->store, run->job);
    return !(job->flags & JOB_PERSISTS_DATA) || run->job_replaced ||
           bytes_replace(txn, data, &job_edit(txn, job)->data, NULL) == QSHM_OK;
}

qshm_status run_end(struct txn *txn, const struct run *run, const qshm_result *result,
                    const struct keys *keys)
{
    const qshm_store *store = txn->store;
    const struct job *job = job_at(store, run->job);
    const struct trigger *trigger = trigger_at(store, run->trigger);
    qshm_result without_data;
    if (result->data.bytes && !keep_data(txn, run, result->data)) {
        without_data = *result;
        without_data.outcome = QSHM_OUTCOME_FAILED;
        without_data.message = "its data was not kept: the store's data arena is full";
        result = &without_data;
    }
    qshm_outcome outcome = result->outcome;
    struct extra attempt = extra_of(trigger, run->scheduled_ms);
    struct event *event = event_add(
        txn, outcome == QSHM_OUTCOME_CRASHED ? QSHM_EVENT_RECOVERED : QSHM_EVENT_COMPLETED,
        QSHM_RUNS, keys, result->message);
    event_set_run(event, run, &attempt, outcome);
    event->exit_code = result->exit_code;

    if (job->flags & JOB_LIVE && outcome == QSHM_OUTCOME_OK) {
        job_set_record(txn, job, txn->now_ms, job->last_failure_ms, 0);
    } else if (job->flags & JOB_LIVE && outcome != QSHM_OUTCOME_CANCELLED) {
        job_set_record(txn, job, job->last_success_ms, txn->now_ms, job->failures + 1u);
        event->will_retry = wants_another(txn, run, result, &attempt) &&
                            extra_add(txn, trigger, attempt, outcome == QSHM_OUTCOME_CRASHED);
    }
    bool instructed = result->instruction > QSHM_THEN_REEXECUTE;
    if (instructed && !obey(txn, run, result->instruction))
        return QSHM_NONE;
    if (job->first_follower && !event->will_retry)
        extra_add_followers(txn, job, outcome);
    run_close(txn, run);
    finish_if_last(txn, run, instructed);
    return QSHM_OK;
}

void run_put_back(struct txn *txn, const struct run *run)
{
    const struct trigger *trigger = trigger_at(txn->store, run->trigger);
    struct extra attempt = extra_of(trigger, run->scheduled_ms);
    attempt.due_ms = run->scheduled_ms;
    event_skip(txn, trigger, &(struct skipped){.first_ms = run->scheduled_ms},
               "put back: its start could not be written to disk");
    if (job_at(txn->store, run->job)->flags & JOB_LIVE)
        extra_add(txn, trigger, attempt, true);
    run_close(txn, run);
    finish_if_last(txn, run, false);
}
