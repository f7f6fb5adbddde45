#include "store/trigger.h"

#include "base/process.h"
#include "store/calendars.h"
#include "store/event.h"
#include "store/job.h"
#include "store/names.h"
#include "store/order.h"
#include "store/state.h"

const struct trigger *trigger_find(const qshm_store *store, const struct key *key)
{
    uint32_t slot = key_find(store, TAG_TRIGGER, key);
    return slot ? trigger_at(store, slot) : NULL;
}

const struct trigger *trigger_namesake(const qshm_store *store, const struct trigger *keyless)
{
    char name[KEY_ROOM];
    qshm_bytes text = {name, name_of(store, &keyless->record, name)};
    const struct trigger *found =
        trigger_at(store, index_find(&store->arenas[TAG_TRIGGER], keyless->record.scope, text));
    bool is_manual = keyless->flags & TRIGGER_EXTRA && keyless->extra.ticket;
    return found->job == keyless->job && !is_manual ? found : NULL;
}

static uint32_t calendar_named(const qshm_store *store, qshm_bytes name)
{
    const struct named_calendar *calendar = calendar_find(store, name);
    return calendar ? calendar_slot(store, calendar) : 0;
}

bool trigger_is_same(const qshm_store *store, const struct trigger *trigger,
                     const struct trigger_draft *draft)
{
    uint32_t calendar = calendar_named(store, draft->calendar);
    return same_but_for_source(store, trigger->plan, draft->plan, draft->source_length) &&
           trigger->job == key_find(store, TAG_JOB, &draft->job) && trigger->calendar == calendar &&
           !calendar == !draft->calendar.length && trigger->priority == draft->priority &&
           trigger->declared_start_ms == draft->declared_start_ms &&
           (trigger->flags & TRIGGER_FOLLOWS ||
            trigger->progress.interval_ms == draft->progress.interval_ms) &&
           blob_equals(&store->blobs, trigger->data, draft->data);
}

uint32_t places_after(const qshm_store *store, const struct job *leader)
{
    uint32_t places = 0;
    for (const struct trigger *follower = trigger_at(store, leader->first_follower);
         follower->record.serial; follower = trigger_at(store, follower->follows.next_follower))
        places += follower_places(blob_length(&store->blobs, follower->data));
    return places;
}

qshm_status fail_followers(const struct key *leader, qshm_error *err)
{
    return fail(err, QSHM_EFULL,
                "job \"" KEY_FORMAT "\" can have at most %d triggers that follow it, less one for "
                "each %d bytes of their data\n"
                "Let some follow one of the others instead, or give the data to their jobs.",
                KEY_ARGUMENTS(leader), QSHM_FOLLOWERS_MAX, FOLLOWER_PLACE_BYTES);
}

static OUT_OF_LINE qshm_status follow(struct txn *txn, struct trigger *trigger,
                                      const struct trigger_draft *draft, qshm_error *err)
{
    const struct job *leader;
    TRY(job_get(txn, &draft->leader, &leader, err));
    if (places_after(txn->store, leader) + follower_places(draft->data.length) > QSHM_FOLLOWERS_MAX)
        return fail_followers(&draft->leader, err);
    trigger->follows.leader = job_slot(txn->store, leader);
    trigger->follows.next_follower = leader->first_follower;
    job_edit(txn, leader)->first_follower = trigger_slot(txn->store, trigger);
    return QSHM_OK;
}

static void unfollow(struct txn *txn, const struct trigger *trigger)
{
    const uint32_t *link = &job_at(txn->store, trigger->follows.leader)->first_follower;
    while (trigger_at(txn->store, *link) != trigger)
        link = &trigger_at(txn->store, *link)->follows.next_follower;
    undo_set(&txn->undo, link, trigger->follows.next_follower);
    txn_defer(txn, TAG_JOB, trigger->follows.leader);
}

static void count_member(struct txn *txn, const struct trigger *trigger, uint32_t change)
{
    const qshm_store *store = txn->store;
    if (trigger->flags & TRIGGER_EXTRA) {
        counts_edit(txn)->extras += change;
        return;
    }
    counts_edit(txn)->triggers += change;
    group_edit(txn, group_at(store, trigger->record.scope))->triggers += change;
    job_edit(txn, job_at(store, trigger->job))->trigger_count += change;
    if (trigger->calendar)
        calendar_edit(txn, calendar_at(store, trigger->calendar))->triggers += change;
}

/* Only a trigger that comes from another job has its place looked for. */
static void enter_job(struct txn *txn, const struct trigger *trigger, struct job *job)
{
    const qshm_store *store = txn->store;
    uint32_t slot = trigger_slot(store, trigger), next = job->first_trigger;
    uint64_t place = place_in_job(trigger);
    bool leads = !next || place < place_in_job(trigger_at(store, next));
    for (uint32_t passed = 1; !leads; txn->steps += ++passed % LINKS_PER_STEP == 0) {
        uint32_t previous = trigger_at(store, next)->in_job.previous;
        if (place_in_job(trigger_at(store, previous)) < place)
            break;
        next = previous;
    }
    list_add(&txn->undo, &store->arenas[TAG_TRIGGER], TRIGGER_IN_JOB, &next, slot);
    if (leads)
        job->first_trigger = slot;
}

/* For one that is no longer counted. */
static void leave_job(struct txn *txn, const struct trigger *trigger)
{
    const qshm_store *store = txn->store;
    struct job *job = job_edit(txn, job_at(store, trigger->job));
    list_remove(&txn->undo, &store->arenas[TAG_TRIGGER], TRIGGER_IN_JOB, &job->first_trigger,
                trigger_slot(store, trigger));
    if (!job->trigger_count && !(trigger->flags & TRIGGER_EXTRA) && !(job->flags & JOB_DURABLE))
        job->flags |= JOB_BEREFT;
    if (job->flags & JOB_BEREFT)
        txn_defer(txn, TAG_JOB, trigger->job);
}

void trigger_join(struct txn *txn, struct trigger *trigger, const struct job *found, unsigned flags)
{
    const qshm_store *store = txn->store;
    struct group *group = group_edit(txn, group_at(store, trigger->record.scope));
    struct job *job = job_edit(txn, found);
    uint32_t job_before = trigger->job;
    if (job_before && job_before != job_slot(store, job))
        leave_job(txn, trigger);
    trigger->job = job_slot(store, job);
    trigger->flags = (uint8_t)flags;
    trigger->rank = order_rank(txn, trigger->record.scope, &trigger->record.name);
    group->references++;
    if (flags & TRIGGER_LIVE) {
        if (!job_before)
            list_add(&txn->undo, &store->arenas[TAG_TRIGGER], TRIGGER_IN_GROUP,
                     &group->first_trigger, trigger_slot(store, trigger));
        if (job_before != trigger->job)
            enter_job(txn, trigger, job);
        if (!(flags & TRIGGER_EXTRA))
            job->flags &= ~JOB_BEREFT;
        count_member(txn, trigger, 1);
    }
}

/* Makes a ghost of it, but for its key and its places in lists. */
static void retire(struct txn *txn, struct trigger *trigger)
{
    trigger_settle(txn, trigger, 0, NULL);
    count_member(txn, trigger, -1u);
    if (trigger->flags & TRIGGER_FOLLOWS)
        unfollow(txn, trigger);
    trigger->flags &= ~TRIGGER_LIVE;
    trigger->calendar = 0;
    txn->steps += (uint32_t)(blob_length(&txn->store->blobs, trigger->data) / 512);
}

/* A key keeps its slot and its places in lists when it is replaced, so that a listing meets it
 * once. It is the old trigger that moves out, with its runs. */
static OUT_OF_LINE qshm_status vacate(struct txn *txn, uint32_t slot, qshm_error *err)
{
    const qshm_store *store = txn->store;
    const struct arena *triggers = &store->arenas[TAG_TRIGGER];
    if (triggers->state->used == triggers->capacity)
        return fail_full(store, TAG_TRIGGER, err);
    struct trigger *trigger = trigger_edit(txn, trigger_at(store, slot));
    retire(txn, trigger);
    blob_share(&txn->undo, &store->blobs, name_blob(&trigger->record.name));
    uint32_t moved = arena_take(&txn->undo, triggers, trigger->record.scope, &trigger->record.name);
    struct trigger *ghost = trigger_edit(txn, trigger_at(store, moved)), old = *trigger;
    record_wipe(trigger, sizeof *trigger);
    trigger->record = old.record;
    trigger->in_group = old.in_group;
    trigger->in_job = old.in_job;
    trigger->job = old.job;
    old.record = ghost->record;
    old.in_group = old.in_job = (struct link){0};
    *ghost = old;
    EACH_RUN_OF (run, store, job_at(store, old.job))
        if (store->runs[run].trigger == slot)
            run_edit(txn, &store->runs[run])->trigger = moved;
    txn_defer(txn, TAG_TRIGGER, moved);
    return QSHM_OK;
}

qshm_status trigger_make(struct txn *txn, const struct trigger_draft *draft,
                         const struct trigger *old, struct trigger **made, qshm_error *err)
{
    const qshm_store *store = txn->store;
    const struct job *job = job_find(store, &draft->job);
    uint32_t calendar = calendar_named(store, draft->calendar), group;
    uint32_t slot = old ? trigger_slot(store, old) : 0;
    if (!job)
        return fail_not_found("job", &draft->job, err);
    if (draft->calendar.length && !calendar)
        return fail_not_found("calendar", &(struct key){.name = draft->calendar}, err);
    TRY(group_get(txn, draft->key.group, &group, err));
    TRY(old ? vacate(txn, slot, err)
            : record_make(txn, TAG_TRIGGER, group, draft->key.name, &slot, err));
    struct trigger *trigger = *made = trigger_edit(txn, trigger_at(store, slot));
    trigger->progress = draft->progress;
    trigger->declared_start_ms = draft->declared_start_ms;
    trigger->priority = draft->priority;
    trigger->calendar = (uint16_t)calendar;
    trigger_join(txn, trigger, job, draft->flags);
    source_stamp(txn, TAG_TRIGGER, slot, draft->plan, draft->source_length);
    TRY(bytes_keep(txn, draft->plan, &trigger->plan, err));
    TRY(bytes_keep(txn, draft->data, &trigger->data, err));
    return draft->flags & TRIGGER_FOLLOWS ? follow(txn, trigger, draft, err) : QSHM_OK;
}

/* A count limits a simple trigger's slots. A finer grid must not use them up in the past. */
static void keep_slots_left(const struct progress *before, struct progress *progress,
                            int64_t now_ms)
{
    if (progress->repeat_count < 0 || !before->next_ms ||
        progress->interval_ms >= before->interval_ms)
        return;
    int64_t used = (before->next_ms - before->start_ms) / before->interval_ms;
    int64_t past = (now_ms - before->start_ms + progress->interval_ms - 1) / progress->interval_ms;
    if (past > used && used >= 0)
        progress->start_ms += (past - used) * progress->interval_ms;
}

/* A changed declaration carries on from where the old one stood, and repeats none of its times. */
static enum search carry_on(const struct txn *txn, const struct trigger *old,
                            const struct timeline *timeline, struct trigger *trigger,
                            struct progress *progress)
{
    const struct progress *before = &old->progress;
    qshm_kind kind = timeline->schedule->kind;
    bool fires_once = kind == QSHM_BOOT || (kind == QSHM_SIMPLE && !progress->interval_ms);
    bool same_origin = kind == plan_of(txn->store, old)->schedule.kind &&
                       !progress->interval_ms == !before->interval_ms &&
                       trigger->declared_start_ms == old->declared_start_ms;
    progress->previous_ms = before->previous_ms;
    if (same_origin) {
        progress->start_ms = before->start_ms;
        progress->times_fired = before->times_fired;
        if (kind == QSHM_SIMPLE)
            keep_slots_left(before, progress, txn->now_ms);
    }
    bool is_due = before->next_ms && before->next_ms <= txn->now_ms && !before->searching &&
                  old->state < QSHM_COMPLETE;
    if (is_due && (same_origin || !fires_once)) {
        progress->next_ms = before->next_ms;
        trigger->flags |= TRIGGER_OFF_GRID;
        return SEARCH_FOUND;
    }
    int64_t after_ms = fires_once ? 0 : txn->now_ms - 1;
    return progress_seek(progress, timeline,
                         after_ms > before->previous_ms ? after_ms : before->previous_ms);
}

IN_ONE_PIECE qshm_status trigger_put(struct txn *txn, const struct trigger_draft *draft,
                                     const struct trigger *replaced, qshm_error *err)
{
    const qshm_store *store = txn->store;
    const struct trigger *old = trigger_find(store, &draft->key);
    struct trigger before = old ? *old : (struct trigger){0}, *trigger;
    bool carries_on = old && draft->flags & TRIGGER_DECLARED;
    if (replaced && replaced != old)
        trigger_remove(txn, replaced);
    TRY(trigger_make(txn, draft, old, &trigger, err));

    const struct group *group = group_at(store, trigger->record.scope);
    if (store->header->counts.all_paused && !carries_on)
        group_edit(txn, group)->marks |= MARK_TRIGGERS;
    bool paused =
        carries_on ? before.flags & TRIGGER_PAUSE_ASKED : trigger_is_marked(store, trigger);
    trigger->flags |= paused ? TRIGGER_PAUSE_ASKED : 0;

    struct progress progress = trigger->progress;
    enum search result = SEARCH_FOUND;
    if (!(trigger->flags & TRIGGER_FOLLOWS)) {
        struct timeline_room room;
        const struct timeline *timeline = timeline_of(store, trigger, &room);
        result = carries_on ? carry_on(txn, &before, timeline, trigger, &progress)
                            : progress_seek(&progress, timeline, 0);
    } else if (carries_on && before.flags & TRIGGER_FOLLOWS) {
        progress.previous_ms = before.progress.previous_ms;
        progress.times_fired = before.progress.times_fired;
    }
    trigger_advance(txn, trigger, paused ? QSHM_PAUSED : QSHM_WAITING, &progress, result);
    event_note(txn, QSHM_EVENT_SCHEDULED, QSHM_TRIGGERS, NULL, trigger, NULL);
    if (result == SEARCH_ENDED)
        trigger_finish(txn, trigger);
    return QSHM_OK;
}

uint32_t walk_next_trigger(const qshm_store *store, const struct walk *walk)
{
    const struct arena *triggers = &store->arenas[TAG_TRIGGER];
    const struct trigger *trigger = trigger_at(store, walk->trigger);
    if (walk->by_job) /* backwards, so that it ends with the extra fires that arise meanwhile */
        return walk->trigger == job_at(store, trigger->job)->first_trigger
                   ? 0
                   : trigger->in_job.previous;
    return list_next(triggers, TRIGGER_IN_GROUP,
                     group_at(store, trigger->record.scope)->first_trigger, walk->trigger);
}

/* The attempt before it is on record as one that will be tried again. */
static void record_as_cancelled(struct txn *txn, const struct trigger *retry)
{
    struct keys keys;
    struct run run = {
        .pid = process_id, .scheduled_ms = retry->extra.scheduled_ms, .started_ms = txn->now_ms};
    keys_of(txn->store, job_at(txn->store, retry->job), retry, &keys);
    event_set_run(event_add(txn, QSHM_EVENT_COMPLETED, QSHM_RUNS, &keys, "dropped while it waited"),
                  &run, &retry->extra, QSHM_OUTCOME_CANCELLED);
}

OUT_OF_LINE void trigger_remove(struct txn *txn, const struct trigger *found)
{
    qshm_store *store = txn->store;
    const struct arena *triggers = &store->arenas[TAG_TRIGGER];
    uint32_t slot = trigger_slot(store, found);
    struct trigger *trigger = trigger_edit(txn, found);
    struct group *group = group_edit(txn, group_at(store, trigger->record.scope));
    if (!(trigger->flags & TRIGGER_EXTRA)) {
        event_note(txn, QSHM_EVENT_REMOVED, QSHM_TRIGGERS, NULL, trigger, NULL);
        index_remove(&txn->undo, triggers, slot);
    } else if (trigger_is_pending_retry(trigger)) {
        record_as_cancelled(txn, trigger);
    }
    retire(txn, trigger);

    const struct walk *walk = &store->header->bulk.walk;
    if (walk->trigger == slot)
        bulk_edit(txn)->walk.trigger = walk_next_trigger(store, walk);
    list_remove(&txn->undo, triggers, TRIGGER_IN_GROUP, &group->first_trigger, slot);
    leave_job(txn, trigger);
    txn_defer(txn, TAG_TRIGGER, slot);
}

OUT_OF_LINE void trigger_prefetch_removal(const qshm_store *store, const struct trigger *trigger)
{
    const struct arena *jobs = &store->arenas[TAG_JOB], *triggers = &store->arenas[TAG_TRIGGER];
    const struct job *job = job_at(store, trigger->job);
    index_prefetch_removal(triggers, trigger_slot(store, trigger));
    list_prefetch_removal(triggers, &trigger->in_group);
    if (job->trigger_count > 1) {
        list_prefetch_removal(triggers, &trigger->in_job);
    } else {
        index_prefetch_removal(jobs, trigger->job);
        list_prefetch_removal(jobs, &job->in_group);
    }
}

bool job_tries_again(const qshm_store *store, const struct job *job)
{
    return job->flags & JOB_RECOVERS || terms_of(store, job)->retries;
}

/* Its job might go with it, and with the job that run's retry or recovery. */
static bool has_run_to_wait_for(const qshm_store *store, const struct trigger *trigger)
{
    const struct job *job = job_at(store, trigger->job);
    EACH_RUN_OF (run, store, job)
        if (store->runs[run].state >= RUN_RUNNING &&
            store->runs[run].trigger == trigger_slot(store, trigger))
            return job_tries_again(store, job);
    return false;
}

OUT_OF_LINE void trigger_finish(struct txn *txn, const struct trigger *trigger)
{
    if (!(trigger->flags & (TRIGGER_DECLARED | TRIGGER_AT_BOOT)) &&
        !has_run_to_wait_for(txn->store, trigger))
        trigger_remove(txn, trigger);
}

void trigger_free_if_unused(struct txn *txn, uint32_t slot)
{
    qshm_store *store = txn->store;
    const struct trigger *trigger = trigger_at(store, slot);
    uint32_t group = trigger->record.scope;
    if (!trigger->record.serial || trigger->flags & TRIGGER_LIVE)
        return;
    EACH_RUN_OF (run, store, job_at(store, trigger->job))
        if (store->runs[run].trigger == slot)
            return;
    blob_drop(&txn->undo, &store->blobs, trigger->plan);
    blob_drop(&txn->undo, &store->blobs, trigger->data);
    arena_free(&txn->undo, &store->arenas[TAG_TRIGGER], slot);
    group_edit(txn, group_at(store, group))->references--;
    group_free_if_unused(txn, group);
}
