#include "store/sweep.h"

#include "store/calendars.h"
#include "store/extra.h"
#include "store/job.h"
#include "store/state.h"
#include "store/timing.h"
#include "store/trigger.h"

#define LOOKS_PER_STEP 16 /* at groups that turn out not to matter */

static bool held_by_other_mark(const qshm_store *store, enum scope scope,
                               const struct trigger *trigger)
{
    if (scope == OF_TRIGGER_GROUPS)
        return group_at(store, job_at(store, trigger->job)->record.scope)->marks & MARK_JOBS;
    return scope == OF_JOB_GROUPS && group_at(store, trigger->record.scope)->marks & MARK_TRIGGERS;
}

static void resume(struct txn *txn, const struct trigger *trigger)
{
    if (trigger->state == QSHM_PAUSED && trigger_is_late(txn, trigger))
        trigger_misfire(txn, trigger, "it was paused");
    if (trigger->flags & TRIGGER_LIVE)
        trigger_react(txn, trigger, ON_RESUME);
}

static void reset(struct txn *txn, const struct trigger *trigger)
{
    if (trigger->state == QSHM_ERROR && trigger->reason == REASON_CALENDAR)
        trigger_reschedule(txn, trigger);
    /* One that has given up again would only turn complete. */
    if (trigger->flags & TRIGGER_LIVE &&
        (trigger->reason != REASON_CALENDAR || trigger->progress.next_ms))
        trigger_react(txn, trigger, ON_RESET);
}

static void cancel_retry(struct txn *txn, const struct trigger *retry)
{
    const struct job *job = job_at(txn->store, retry->job);
    trigger_remove(txn, retry);
    if (job->first_follower) {
        extra_add_followers(txn, job, QSHM_OUTCOME_CANCELLED);
        txn->steps += HOLD_STEPS; /* a frame has room for them only once */
    }
}

static void act(struct txn *txn, const struct sweep *sweep, const struct trigger *trigger)
{
    const qshm_store *store = txn->store;
    txn->steps++;
    if (trigger->flags & TRIGGER_EXTRA) /* each change to it journals its data */
        txn->steps += (uint32_t)(blob_length(&store->blobs, trigger->data) / 512);
    switch (sweep->action) {
    case DO_PAUSE:
        trigger_react(txn, trigger, ON_PAUSE);
        break;
    case DO_RESUME:
        if (!held_by_other_mark(store, sweep->scope, trigger))
            resume(txn, trigger);
        break;
    case DO_RESET:
        reset(txn, trigger);
        break;
    case DO_ERROR:
        trigger_react(txn, trigger, ON_ERROR);
        break;
    case DO_COMPLETE:
        if (trigger->flags & TRIGGER_EXTRA && trigger->extra.due_ms)
            trigger_remove(txn, trigger);
        else
            trigger_react(txn, trigger, ON_COMPLETE);
        break;
    case DO_DROP_RETRIES:
        if (trigger_is_pending_retry(trigger))
            cancel_retry(txn, trigger);
        break;
    default:
        if (sweep->action == DO_PUT_CALENDAR ? trigger->calendar == sweep->slot
                                             : trigger_uses_zone(store, trigger, sweep->slot))
            trigger_reschedule(txn, trigger);
    }
}

static void set_marks(struct txn *txn, const struct group *group, uint32_t marks)
{
    if (group->marks != marks) {
        group_edit(txn, group)->marks = marks;
        txn_defer(txn, TAG_GROUP, group_slot(txn->store, group));
    }
}

static void enter_group(struct txn *txn, const struct sweep *sweep, const struct group *group,
                        struct walk *walk)
{
    walk->by_job = sweep->scope == OF_JOB_GROUPS;
    walk->job = walk->by_job ? group->first_job : 0;
    walk->trigger = walk->by_job ? 0 : group->first_trigger;
    uint32_t mark = walk->by_job ? MARK_JOBS : MARK_TRIGGERS;
    bool has_members = walk->by_job ? group->jobs : group->triggers;
    if (sweep->action == DO_PAUSE && (has_members || sweep->match == QSHM_EQUALS))
        set_marks(txn, group, group->marks | mark);
    else if (sweep->action == DO_RESUME)
        set_marks(txn, group, sweep->scope == OF_ALL ? 0 : group->marks & ~mark);
    txn->steps++;
}

/* A walk through a job's list goes backwards, so it starts at one of these two. */
static uint32_t last_trigger(const qshm_store *store, uint32_t job)
{
    return trigger_at(store, job_at(store, job)->first_trigger)->in_job.previous;
}

static uint32_t last_extra(struct txn *txn, uint32_t job)
{
    uint32_t last = 0, passed = 0;
    EACH_EXTRA_OF (slot, txn->store, job_at(txn->store, job)) {
        last = slot;
        txn->steps += ++passed % LINKS_PER_STEP == 0;
    }
    return last;
}

/* Moves on by one job or one group. False when there is none left. */
static bool walk_on(struct txn *txn, const struct sweep *sweep, struct walk *walk)
{
    const qshm_store *store = txn->store;
    if (walk->job) {
        walk->trigger = last_trigger(store, walk->job);
        walk->job = list_next(&store->arenas[TAG_JOB], JOB_IN_GROUP,
                              group_at(store, walk->group)->first_job, walk->job);
        txn->steps++;
        return true;
    }
    if (sweep->scope <= OF_JOB || sweep->match == QSHM_EQUALS ||
        walk->group == arena_high(&store->arenas[TAG_GROUP]))
        return false;
    const struct group *group = group_at(store, ++walk->group);
    char name[KEY_ROOM];
    txn->steps += walk->group % LOOKS_PER_STEP == 0;
    if (group->record.serial &&
        matcher_accepts(sweep->match, sweep->pattern,
                        (qshm_bytes){name, name_of(store, &group->record, name)}))
        enter_group(txn, sweep, group, walk);
    return true;
}

static void start(struct txn *txn, const struct sweep *sweep, struct walk *walk)
{
    const qshm_store *store = txn->store;
    walk->started = true;
    if (sweep->scope == OF_TRIGGER) {
        const struct trigger *origin = trigger_at(store, sweep->slot);
        walk->by_job = true;
        if (origin->progress.previous_ms)
            walk->trigger = last_extra(txn, origin->job);
    } else if (sweep->scope == OF_JOB) {
        walk->by_job = true;
        walk->trigger = sweep->action == DO_DROP_RETRIES ? last_extra(txn, sweep->slot)
                                                         : last_trigger(store, sweep->slot);
    } else if (sweep->match == QSHM_EQUALS && sweep->slot) {
        walk->group = sweep->slot;
        enter_group(txn, sweep, group_at(store, sweep->slot), walk);
    } else if (sweep->scope == OF_ALL &&
               (sweep->action == DO_PAUSE || sweep->action == DO_RESUME)) {
        counts_edit(txn)->all_paused = sweep->action == DO_PAUSE;
    }
}

/* For two triggers of one job. */
static bool stems_from(const qshm_store *store, const struct trigger *fire,
                       const struct trigger *origin)
{
    return fire->flags & TRIGGER_EXTRA && !fire->extra.ticket &&
           fire->record.scope == origin->record.scope &&
           !name_compare(&store->blobs, &fire->record.name, &origin->record.name);
}

/* One trigger is swept with its extra fires, and after them, since the sweep may remove it. */
bool sweep_step(struct txn *txn, const struct sweep *sweep, struct walk *walk)
{
    const qshm_store *store = txn->store;
    bool of_one = sweep->scope == OF_TRIGGER;
    if (!walk->started)
        start(txn, sweep, walk);
    while (walk->trigger || walk_on(txn, sweep, walk)) {
        if (txn_is_spent(txn))
            return false;
        if (walk->trigger) {
            const struct trigger *trigger = trigger_at(store, walk->trigger);
            walk->trigger = walk_next_trigger(store, walk);
            if (!of_one || stems_from(store, trigger, trigger_at(store, sweep->slot)))
                act(txn, sweep, trigger);
            else
                txn->steps++;
        }
    }
    if (of_one)
        act(txn, sweep, trigger_at(store, sweep->slot));
    return true;
}

bool sweep_remove_job(struct txn *txn, const struct job *job)
{
    while (job->first_trigger) {
        if (txn_is_spent(txn))
            return false;
        trigger_remove(txn, trigger_at(txn->store, job->first_trigger));
    }
    job_remove(txn, job);
    return true;
}

bool sweep_clear(struct txn *txn, struct walk *walk)
{
    const qshm_store *store = txn->store;
    for (; walk->group <= arena_high(&store->arenas[TAG_GROUP]); walk->group++) {
        const struct group *group = group_at(store, walk->group);
        txn->steps += walk->group % LOOKS_PER_STEP == 0;
        do
            if (txn_is_spent(txn))
                return false;
        while (group->first_job && sweep_remove_job(txn, job_at(store, group->first_job)));
        if (group->first_job)
            return false;
        set_marks(txn, group, 0);
    }
    EACH_RECORD (slot, &store->arenas[TAG_CALENDAR]) {
        if (txn_is_spent(txn))
            return false;
        if (calendar_at(store, slot)->definition)
            calendar_remove(txn, calendar_at(store, slot));
    }
    counts_edit(txn)->all_paused = false;
    return true;
}
