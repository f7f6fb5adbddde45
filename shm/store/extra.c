#include "store/extra.h"

#include "base/hash.h"
#include "store/event.h"
#include "store/names.h"
#include "store/state.h"
#include "store/timing.h"
#include "store/trigger.h"

bool extra_fits(const struct txn *txn, bool owed)
{
    const qshm_store *store = txn->store;
    const struct counts *counts = &store->header->counts;
    uint64_t taken = (uint64_t)counts->triggers + counts->extras + txn_spare(txn, TAG_TRIGGER);
    return taken < store->settings.triggers + (owed ? 2 : 1) * (uint64_t)store->run_capacity &&
           store->arenas[TAG_TRIGGER].state->used < store->arenas[TAG_TRIGGER].capacity;
}

struct trigger *extra_make(struct txn *txn, const struct job *job, uint32_t group,
                           const union name *name, uint32_t data, unsigned flags)
{
    qshm_store *store = txn->store;
    uint32_t slot = arena_take(&txn->undo, &store->arenas[TAG_TRIGGER], group, name);
    struct trigger *trigger = trigger_edit(txn, trigger_at(store, slot));
    trigger->data = data;
    trigger->priority = DEFAULT_PRIORITY;
    trigger_join(txn, trigger, job, TRIGGER_EXTRA | flags);
    return trigger;
}

static struct trigger *make_like(struct txn *txn, const struct job *job,
                                 const struct record *origin, uint32_t data, struct extra extra)
{
    blob_share(&txn->undo, &txn->store->blobs, name_blob(&origin->name));
    struct trigger *trigger =
        extra_make(txn, job, origin->scope, &origin->name, data, TRIGGER_LIVE);
    trigger->extra = extra;
    trigger->extra.id = ++txn->totals->last_extra;
    return trigger;
}

/* No pause reaches a ghost, so the trigger that carries on for it is asked. */
static unsigned pause_of(const qshm_store *store, const struct trigger *origin)
{
    const struct trigger *heir =
        origin->flags & TRIGGER_LIVE ? NULL : trigger_namesake(store, origin);
    return (heir && heir->progress.previous_ms ? heir : origin)->flags & TRIGGER_PAUSE_ASKED;
}

OUT_OF_LINE bool extra_add(struct txn *txn, const struct trigger *origin, struct extra extra,
                           bool owed)
{
    qshm_store *store = txn->store;
    if (!extra_fits(txn, owed)) {
        struct skipped skipped = {1, extra.scheduled_ms, extra.scheduled_ms, false};
        event_skip(txn, origin, &skipped, "the trigger arena had no room for another pending fire");
        return false;
    }
    struct trigger *trigger = make_like(txn, job_at(store, origin->job), &origin->record,
                                        blob_share(&txn->undo, &store->blobs, origin->data), extra);
    trigger->priority = origin->priority;
    trigger->flags |= pause_of(store, origin);
    trigger_settle(txn, trigger, trigger->flags & TRIGGER_PAUSE_ASKED ? QSHM_PAUSED : QSHM_WAITING,
                   NULL);
    return true;
}

OUT_OF_LINE void extra_add_followers(struct txn *txn, const struct job *leader,
                                     qshm_outcome outcome)
{
    const qshm_store *store = txn->store;
    qshm_after_on event = outcome == QSHM_OUTCOME_OK          ? QSHM_ON_SUCCESS
                          : outcome == QSHM_OUTCOME_CANCELLED ? QSHM_ON_END
                                                              : QSHM_ON_FAILURE;
    int64_t now_ms = txn->now_ms;
    for (const struct trigger *follower = trigger_at(store, leader->first_follower);
         follower->record.serial; follower = trigger_at(store, follower->follows.next_follower)) {
        const struct plan *plan = plan_of(store, follower);
        if ((plan->after_on != QSHM_ON_END && plan->after_on != event) ||
            now_ms < follower->declared_start_ms || !trigger_is_allowed_at(store, follower, now_ms))
            continue;
        uint32_t delay_ms = hash_to_range(hash_mix(follower->record.serial + (uint64_t)now_ms),
                                          plan->jitter_ms + 1);
        struct extra fire = {.due_ms = now_ms + delay_ms,
                             .scheduled_ms = now_ms,
                             .attempt = 1,
                             .cause = QSHM_CAUSE_AFTER};
        if (follower->state == QSHM_PAUSED) {
            event_skip(txn, follower, &(struct skipped){1, now_ms, now_ms, false}, "it was paused");
        } else if (follower->state == QSHM_WAITING && extra_add(txn, follower, fire, false)) {
            struct progress *progress = &trigger_edit(txn, follower)->progress;
            progress->previous_ms = now_ms;
            progress->times_fired++;
        }
    }
}

qshm_status extra_add_manual(struct txn *txn, const struct job *job, qshm_bytes data,
                             uint64_t *ticket, qshm_error *err)
{
    uint32_t blob;
    if (!extra_fits(txn, false))
        return fail_full(txn->store, TAG_TRIGGER, err);
    TRY(bytes_keep(txn, data, &blob, err));
    struct extra extra = {.due_ms = txn->now_ms,
                          .scheduled_ms = txn->now_ms,
                          .attempt = 1,
                          .cause = QSHM_CAUSE_MANUAL};
    struct trigger *trigger = make_like(txn, job, &job->record, blob, extra);
    *ticket = trigger->extra.ticket = trigger->extra.id;
    trigger_settle(txn, trigger, QSHM_WAITING, NULL);
    event_note(txn, QSHM_EVENT_SCHEDULED, QSHM_RUNS, job, NULL, "run now");
    return QSHM_OK;
}
