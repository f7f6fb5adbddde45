#include "store/state.h"

#include "base/hash.h"
#include "store/order.h"

#define LONG_SEARCH_STEPS 8

/* 0 means no change. Blocked is waiting, and paused_blocked is paused, while the job is busy. A
 * fire takes a waiting or acquired trigger to waiting. */
/* clang-format off */
static const qshm_state next_state[QSHM_ERROR + 1][EVENT_COUNT] = {
    [QSHM_WAITING]  = {[ON_ACQUIRE] = QSHM_ACQUIRED,  [ON_PAUSE] = QSHM_PAUSED,
                       [ON_COMPLETE] = QSHM_COMPLETE, [ON_ERROR] = QSHM_ERROR},
    [QSHM_ACQUIRED] = {[ON_RELEASE] = QSHM_WAITING,   [ON_PAUSE] = QSHM_PAUSED,
                       [ON_COMPLETE] = QSHM_COMPLETE, [ON_ERROR] = QSHM_ERROR},
    [QSHM_PAUSED]   = {[ON_RESUME] = QSHM_WAITING,
                       [ON_COMPLETE] = QSHM_COMPLETE, [ON_ERROR] = QSHM_ERROR},
    [QSHM_COMPLETE] = {[ON_ERROR] = QSHM_ERROR},
    [QSHM_ERROR]    = {[ON_RESET] = QSHM_WAITING,     [ON_COMPLETE] = QSHM_COMPLETE},
};
/* clang-format on */

static void count_state(struct txn *txn, const struct trigger *trigger, int change)
{
    if (trigger->state < QSHM_PAUSED || trigger->flags & TRIGGER_EXTRA)
        return;
    struct counts *counts = counts_edit(txn);
    *(trigger->state == QSHM_PAUSED  ? &counts->paused
      : trigger->state == QSHM_ERROR ? &counts->errors
                                     : &counts->complete) += (uint32_t)change;
}

static uint32_t jitter_for(const qshm_store *store, const struct trigger *trigger)
{
    uint32_t jitter_ms = plan_of(store, trigger)->jitter_ms;
    if (!jitter_ms)
        return 0;
    uint64_t trigger_seed = hash_mix(store->header->seed + trigger->record.serial);
    return hash_to_range(hash_mix(trigger_seed + (uint64_t)trigger->progress.next_ms),
                         jitter_ms + 1);
}

void trigger_settle(struct txn *txn, const struct trigger *trigger, qshm_state state,
                    const struct progress *progress)
{
    const struct job *job = job_at(txn->store, trigger->job);
    struct trigger *edited = trigger_edit(txn, trigger);
    if (trigger_is_queued(trigger))
        order_leave(txn, job, trigger);
    count_state(txn, trigger, -1);
    if (progress) {
        edited->progress = *progress;
        edited->delay_ms = jitter_for(txn->store, trigger);
    }
    bool has_future = trigger->progress.next_ms || trigger->flags & TRIGGER_FOLLOWS;
    edited->state = has_future || !state || state == QSHM_ERROR ? state : QSHM_COMPLETE;
    count_state(txn, trigger, 1);
    if (trigger_is_queued(trigger))
        order_enter(txn, job, trigger);
    order_index(txn, job);
    txn->steps++;
}

void trigger_advance(struct txn *txn, const struct trigger *trigger, qshm_state state,
                     const struct progress *progress, enum search result)
{
    if (__builtin_expect(result == SEARCH_GAVE_UP, 0)) {
        trigger_edit(txn, trigger)->reason = REASON_CALENDAR;
        state = QSHM_ERROR;
    } else if (__builtin_expect(result == SEARCH_PENDING, 0) && txn->search_count < SEARCHES_MAX) {
        txn->searches[txn->search_count].slot = trigger_slot(txn->store, trigger);
        txn->searches[txn->search_count++].serial = trigger->record.serial;
    }
    if (result >= SEARCH_PENDING)
        txn->steps += HOLD_STEPS;
    else if (trigger->calendar)
        txn->steps += HOLD_STEPS / LONG_SEARCH_STEPS;
    trigger_settle(txn, trigger, state, progress);
}

OUT_OF_LINE bool trigger_react(struct txn *txn, const struct trigger *trigger,
                               enum trigger_event event)
{
    qshm_state state = next_state[trigger->state][event];
    bool pause_asked = trigger->flags & TRIGGER_PAUSE_ASKED;
    if (event == ON_RESET && state) {
        if (trigger_lacks_zone(txn->store, trigger))
            return false;
        pause_asked = trigger_is_marked(txn->store, trigger);
        state = pause_asked ? QSHM_PAUSED : state;
    } else if (event == ON_PAUSE || event == ON_RESUME) {
        pause_asked = event == ON_PAUSE;
    }
    if (pause_asked != !!(trigger->flags & TRIGGER_PAUSE_ASKED))
        trigger_edit(txn, trigger)->flags ^= TRIGGER_PAUSE_ASKED;
    if (!state)
        return false;
    trigger_edit(txn, trigger)->reason = event == ON_ERROR ? REASON_BY_RUN : REASON_NONE;
    trigger_settle(txn, trigger, state, NULL);
    return true;
}

const struct timeline *timeline_of(const qshm_store *store, const struct trigger *trigger,
                                   struct timeline_room *room)
{
    struct timeline *timeline = &room->timeline;
    const struct plan *plan = plan_of(store, trigger);
    size_t size = PLAN_HEAD + plan->schedule_size;
    if (size > BLOB_HEAD_BYTES) {
        blob_copy(&store->blobs, trigger->plan, &room->plan, size);
        plan = &room->plan;
    }
    timeline->schedule = &plan->schedule;
    timeline->zone = plan->zone ? &zone_at(store, plan->zone)->zone : NULL;
    timeline->calendar = NULL;
    if (trigger->calendar) {
        const uint16_t *zones = calendar_at(store, trigger->calendar)->zones;
        timeline->calendar = &store->compiled_calendars[trigger->calendar];
        for (int layer = 0; layer < QSHM_CHAIN_MAX; layer++)
            timeline->calendar_zones[layer] = &zone_at(store, zones[layer])->zone;
    }
    return timeline;
}

/* The zones of its calendar's layers, and then its own; 0 where there is none. */
static uint32_t nth_zone(const qshm_store *store, const struct trigger *trigger, int nth)
{
    return nth < QSHM_CHAIN_MAX ? calendar_at(store, trigger->calendar)->zones[nth]
                                : plan_of(store, trigger)->zone;
}

bool trigger_uses_zone(const qshm_store *store, const struct trigger *trigger, uint32_t zone)
{
    for (int nth = 0; nth <= QSHM_CHAIN_MAX; nth++)
        if (nth_zone(store, trigger, nth) == zone)
            return true;
    return false;
}

bool trigger_lacks_zone(const qshm_store *store, const struct trigger *trigger)
{
    for (int nth = 0; nth <= QSHM_CHAIN_MAX; nth++)
        if (zone_at(store, nth_zone(store, trigger, nth))->missing)
            return true;
    return false;
}

bool trigger_is_marked(const qshm_store *store, const struct trigger *trigger)
{
    return group_at(store, trigger->record.scope)->marks & MARK_TRIGGERS ||
           group_at(store, job_at(store, trigger->job)->record.scope)->marks & MARK_JOBS;
}
