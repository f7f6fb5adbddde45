#include "store/timing.h"

#include "store/event.h"
#include "store/state.h"
#include "store/trigger.h"

static void move(struct txn *txn, const struct trigger *trigger, qshm_state state,
                 const struct progress *progress, enum search result)
{
    trigger_advance(txn, trigger, state, progress, result);
    if (result == SEARCH_ENDED)
        trigger_finish(txn, trigger);
}

static const char *reason_for_delay(const qshm_store *store, const struct trigger *trigger)
{
    const struct job *job = job_at(store, trigger->job);
    int64_t missed_ms = trigger->progress.next_ms;
    if (!(job->flags & JOB_ALLOWS_OVERLAP) &&
        (job->last_success_ms > missed_ms || job->last_failure_ms > missed_ms))
        return "the previous run was still going on";
    if (missed_ms < store->header->built_ms)
        return "the time had passed when the store was opened";
    return "no worker took it in time";
}

static bool apply_policy(struct txn *txn, const struct trigger *trigger,
                         const struct timeline *timeline, int64_t now_ms, const char *reason)
{
    struct progress progress = trigger->progress;
    struct skipped skipped = {0};
    enum search result = progress_misfire(&progress, timeline, now_ms, &skipped);
    if (progress.next_ms == trigger->progress.next_ms && result == SEARCH_FOUND)
        return false;
    if (!skipped.count)
        skipped.first_ms = trigger->progress.next_ms;
    event_skip(txn, trigger, &skipped, reason);
    txn->steps += HOLD_STEPS / 32; /* counting what was skipped can take a while */
    move(txn, trigger, trigger->state, &progress, result);
    return true;
}

OUT_OF_LINE bool trigger_misfire(struct txn *txn, const struct trigger *trigger, const char *reason)
{
    struct timeline_room room;
    return apply_policy(txn, trigger, timeline_of(txn->store, trigger, &room), txn->now_ms,
                        reason ? reason : reason_for_delay(txn->store, trigger));
}

void trigger_skip_overdue(struct txn *txn, const struct trigger *trigger, const char *reason)
{
    if (trigger->flags & TRIGGER_EXTRA) {
        int64_t scheduled_ms = trigger->extra.scheduled_ms;
        struct skipped skipped = {1, scheduled_ms, scheduled_ms, false};
        if (!trigger_is_pending_retry(trigger)) /* which its removal puts on record */
            event_skip(txn, trigger, &skipped, reason);
        trigger_remove(txn, trigger);
        return;
    }
    struct timeline_room room;
    struct timeline timeline = *timeline_of(txn->store, trigger, &room);
    struct schedule skipping = {0};
    memcpy(&skipping, timeline.schedule, plan_of(txn->store, trigger)->schedule_size);
    skipping.misfire = QSHM_MISFIRE_DO_NOTHING;
    skipping.misfire_threshold_ms = 0;
    timeline.schedule = &skipping;
    apply_policy(txn, trigger, &timeline, txn->now_ms, reason);
}

static bool last_fire_is_running(const qshm_store *store, const struct trigger *trigger)
{
    EACH_RUN_OF (slot, store, job_at(store, trigger->job)) {
        const struct run *run = &store->runs[slot];
        if (trigger_at(store, run->trigger) == trigger && run->state != RUN_ACQUIRED &&
            run->scheduled_ms == trigger->progress.previous_ms)
            return true;
    }
    return false;
}

OUT_OF_LINE void trigger_search(struct txn *txn, const struct trigger *trigger)
{
    struct timeline_room room;
    struct progress progress = trigger->progress;
    enum search result = progress_search(&progress, timeline_of(txn->store, trigger, &room));
    trigger_advance(txn, trigger, trigger->state, &progress, result);
    if (result == SEARCH_ENDED && !last_fire_is_running(txn->store, trigger))
        trigger_finish(txn, trigger);
}

bool trigger_is_allowed_at(const qshm_store *store, const struct trigger *trigger, int64_t ms)
{
    if (!trigger->calendar)
        return true;
    struct timeline_room room;
    struct timeline timeline = *timeline_of(store, trigger, &room);
    struct progress one_shot = {.start_ms = ms};
    timeline.schedule = &(struct schedule){.kind = QSHM_SIMPLE};
    return progress_seek(&one_shot, &timeline, 0) == SEARCH_FOUND;
}

void trigger_reschedule(struct txn *txn, const struct trigger *trigger)
{
    struct timeline_room room;
    const struct timeline *timeline = timeline_of(txn->store, trigger, &room);
    struct progress progress = trigger->progress;
    bool gave_up = trigger->state == QSHM_ERROR && trigger->reason == REASON_CALENDAR;
    bool is_due = progress.next_ms && progress.next_ms <= txn->now_ms;
    if ((!progress.next_ms && !gave_up) || trigger_lacks_zone(txn->store, trigger) ||
        (is_due && !progress.searching &&
         trigger_is_allowed_at(txn->store, trigger, progress.next_ms)))
        return;
    int64_t after_ms = is_due ? progress.next_ms - 1 : txn->now_ms;
    enum search result = progress_seek(
        &progress, timeline, after_ms > progress.previous_ms ? after_ms : progress.previous_ms);
    if (result != SEARCH_FOUND || progress.next_ms != trigger->progress.next_ms ||
        trigger->progress.searching)
        move(txn, trigger, trigger->state == QSHM_ACQUIRED ? QSHM_WAITING : trigger->state,
             &progress, result);
    else
        txn->steps += HOLD_STEPS / 32;
}
