#include "store/change.h"

#include "store/calendars.h"
#include "store/event.h"
#include "store/job.h"
#include "store/names.h"
#include "store/sweep.h"
#include "store/trigger.h"
#include "store/zones.h"

#include <stdio.h>

qshm_subject change_subject(const struct request *request)
{
    switch (request->action) {
    case DO_REMOVE_TRIGGER:
    case DO_PUT_TRIGGER:
        return QSHM_TRIGGERS;
    case DO_REMOVE_JOB:
    case DO_PUT_JOB:
        return QSHM_JOBS;
    case DO_PUT_CALENDAR:
    case DO_REMOVE_CALENDAR:
        return QSHM_CALENDARS;
    case DO_LIMIT_QUEUE:
        return QSHM_QUEUES;
    default:
        return request->scope == OF_TRIGGER ? QSHM_TRIGGERS
               : request->scope == OF_JOB   ? QSHM_JOBS
                                            : QSHM_GROUPS;
    }
}

static qshm_status draft_target(struct change *change, qshm_error *err)
{
    const struct request *request = &change->request;
    qshm_subject subject = change_subject(request);
    const char *noun = qshm_word(QSHM_WORDS_SUBJECT, (int)subject);
    if (subject == QSHM_JOBS || subject == QSHM_TRIGGERS)
        return key_parse(request->key, noun, &change->key, err);
    TRY(subject == QSHM_GROUPS ? matcher_check(request->match, request->key, err)
                               : name_check(request->key, noun, err));
    change->key = (struct key){.name = bytes_of(request->key)};
    return QSHM_OK;
}

qshm_status change_draft(const struct request *request, struct change *change, msgpack_zone *zone,
                         qshm_error *err)
{
    change->request = *request;
    change->job_fate = change->leader_fate = change->calendar_fate = FATE_UNTOUCHED;
    change->never_fires = false;
    change->outcome = QSHM_CHANGED;
    enum action action = request->action;
    if (action == DO_PUT_JOB && request->job)
        return job_draft(request->job, request->source, &change->job, zone, err);
    if (action == DO_PUT_CALENDAR && request->calendar)
        return calendar_draft(request->calendar, request->source, &change->calendar, zone, err);
    if (action == DO_PUT_TRIGGER && request->trigger) {
        if (request->key)
            TRY(draft_target(change, err));
        return trigger_draft(request->trigger, request->source, request->now_ms, &change->trigger,
                             zone, err);
    }
    if (action == DO_UPDATE_ZONE) {
        change->zone = msgpack_zone_malloc(zone, sizeof *change->zone);
        TRY(name_check(request->key, "zone", err));
        return change->zone ? zone_load(request->key, change->zone, err) : fail_memory(err);
    }
    if (action == DO_PUT_JOB || action == DO_PUT_CALENDAR || action == DO_PUT_TRIGGER ||
        action == DO_NOTHING || action >= ACTION_COUNT || request->scope >= SCOPE_COUNT)
        return fail(err, QSHM_ECORRUPT, "a stored change makes no sense");
    return draft_target(change, err);
}

qshm_status change_prepare(qshm_store *store, const struct request *request, struct change *change,
                           msgpack_zone *zone, qshm_error *err)
{
    TRY(change_draft(request, change, zone, err));
    if (request->action == DO_PUT_TRIGGER && change->trigger.zone_name)
        TRY(zone_resolve(store, change->trigger.zone_name, &draft_plan(&change->trigger)->zone,
                         err));
    for (int layer = 0; request->action == DO_PUT_CALENDAR && layer < QSHM_CHAIN_MAX; layer++)
        if (change->calendar.zone_names[layer])
            TRY(zone_resolve(store, change->calendar.zone_names[layer],
                             &change->calendar.zones[layer], err));
    return QSHM_OK;
}

static bool ever_fires(const qshm_store *store, const struct trigger_draft *draft,
                       const struct calendar *calendar, const uint16_t *calendar_zones)
{
    const struct plan *plan = draft_plan(draft);
    struct timeline timeline = {
        &plan->schedule, plan->zone ? &zone_at(store, plan->zone)->zone : NULL, calendar, {0}};
    for (int layer = 0; calendar && layer < QSHM_CHAIN_MAX; layer++) {
        const struct named_zone *zone = arena_peek(&store->arenas[TAG_ZONE], calendar_zones[layer]);
        timeline.calendar_zones[layer] = &zone->zone;
    }
    struct progress progress = draft->progress;
    enum search result = progress_seek(&progress, &timeline, 0);
    while (result == SEARCH_PENDING)
        result = progress_search(&progress, &timeline);
    return result == SEARCH_FOUND;
}

void change_foresee(const qshm_store *store, struct change *change,
                    const struct calendar_draft *calendar)
{
    const struct trigger_draft *draft = &change->trigger;
    if (change->request.action != DO_PUT_TRIGGER || draft->flags & TRIGGER_FOLLOWS)
        return;
    const struct schedule *schedule = &draft_plan(draft)->schedule;
    if (schedule->kind == QSHM_SIMPLE && !schedule->end_ms && !draft->calendar.length)
        return; /* nothing keeps it from firing at its start */
    if (schedule->misfire == QSHM_MISFIRE_ONCE && schedule->end_ms &&
        schedule->end_ms <= change->request.now_ms - schedule->misfire_threshold_ms) {
        change->never_fires = true; /* every time is missed, and none is caught up after the end */
    } else if (calendar) {
        change->never_fires = !ever_fires(store, draft, calendar->compiled, calendar->zones);
    } else if (!draft->calendar.length) {
        change->never_fires = !ever_fires(store, draft, NULL, NULL);
    } else {
        uint32_t slot =
            index_look_up(&store->arenas[TAG_CALENDAR], &store->undo, 0, draft->calendar);
        const struct named_calendar *stored = calendar_at(store, slot);
        uint32_t definition;
        do {
            definition = __atomic_load_n(&stored->definition, __ATOMIC_ACQUIRE);
            change->never_fires =
                slot && !ever_fires(store, draft, &store->compiled_calendars[slot], stored->zones);
        } while (definition != __atomic_load_n(&stored->definition, __ATOMIC_ACQUIRE));
    }
}

static qshm_status fail_exists(const char *what, const struct key *key, qshm_error *err)
{
    return fail(
        err, QSHM_EEXISTS,
        "there is already a %s \"%.*s%s%.*s\"\nChoose another name, or ask for it to be replaced.",
        what, (int)key->group.length, key->group.length ? (const char *)key->group.bytes : "",
        key->group.length ? "/" : "", (int)key->name.length, (const char *)key->name.bytes);
}

/* The outcome of storing something where there may be one already. */
static qshm_status check_put(struct change *change, bool exists, bool is_same,
                             const struct key *key, qshm_error *err)
{
    const struct request *request = &change->request;
    if (exists && !request->source && !(request->flags & QSHM_REPLACE))
        return fail_exists(qshm_word(QSHM_WORDS_SUBJECT, (int)change_subject(request)), key, err);
    change->outcome = !exists ? QSHM_ADDED : is_same ? QSHM_UNCHANGED : QSHM_CHANGED;
    return QSHM_OK;
}

static bool will_exist(enum fate fate, const void *found)
{
    return fate == FATE_STORED || (fate == FATE_UNTOUCHED && found);
}

static qshm_status check_trigger(struct txn *txn, struct change *change, struct needs *needs,
                                 qshm_error *err)
{
    const qshm_store *store = txn->store;
    const struct trigger_draft *draft = &change->trigger;
    const struct trigger *old = trigger_find(store, &draft->key);
    const struct trigger *replaced = change->request.key ? trigger_find(store, &change->key) : NULL;
    const struct job *job =
        change->job_fate == FATE_UNTOUCHED ? job_find(store, &draft->job) : NULL;
    if (change->request.key && !replaced)
        return fail_not_found("trigger", &change->key, err);
    if (replaced && job_at(store, replaced->job) != job)
        return fail(err, QSHM_EMISMATCH,
                    "trigger \"" KEY_FORMAT "\" is not for job \"" KEY_FORMAT
                    "\", as its replacement is\n"
                    "Remove the one and add the other.",
                    KEY_ARGUMENTS(&change->key), KEY_ARGUMENTS(&draft->job));
    if (!replaced || old != replaced)
        TRY(check_put(change, old,
                      old && change->request.source && trigger_is_same(store, old, draft),
                      &draft->key, err));
    if (!will_exist(change->job_fate, job))
        return fail_not_found("job", &draft->job, err);
    if (draft->calendar.length &&
        !will_exist(change->calendar_fate, calendar_find(store, draft->calendar)))
        return fail_not_found("calendar", &(struct key){.name = draft->calendar}, err);
    if (change->outcome == QSHM_UNCHANGED) {
        /* However it came to be there, this declaration will be made again after it has finished.
         */
        if (old && !(old->flags & TRIGGER_DECLARED) && !(change->request.flags & QSHM_DRY_RUN))
            trigger_edit(txn, old)->flags |= TRIGGER_DECLARED;
        return QSHM_OK;
    }
    if (draft->flags & TRIGGER_FOLLOWS &&
        !will_exist(change->leader_fate, job_find(store, &draft->leader)))
        return fail_not_found("job", &draft->leader, err);
    if (change->never_fires)
        return fail(err, QSHM_ENEVER,
                    "trigger \"" KEY_FORMAT
                    "\" would never fire: %s\nCheck its schedule, start and end%s.",
                    KEY_ARGUMENTS(&draft->key),
                    draft->calendar.length ? "none of its times is left that its calendar allows"
                                           : "none of its times is left",
                    draft->calendar.length ? ", and the calendar" : "");
    needs->slots[TAG_TRIGGER] += !old && !replaced;
    return QSHM_OK;
}

static qshm_status check_target(struct change *change, const void *found, qshm_error *err)
{
    const struct request *request = &change->request;
    if (!found && request->flags & MUST_EXIST)
        return fail_not_found(qshm_word(QSHM_WORDS_SUBJECT, (int)change_subject(request)),
                              &change->key, err);
    change->outcome = !found                        ? QSHM_UNCHANGED
                      : request->action >= DO_PAUSE ? QSHM_CHANGED
                                                    : QSHM_REMOVED;
    return QSHM_OK;
}

static OUT_OF_LINE qshm_status check_calendar(const qshm_store *store, struct change *change,
                                              struct needs *needs, qshm_error *err)
{
    const struct calendar_draft *draft = &change->calendar;
    if (change->request.action == DO_PUT_CALENDAR) {
        const struct named_calendar *old = calendar_find(store, draft->name);
        needs->slots[TAG_CALENDAR] += !old;
        return check_put(change, old,
                         old && draft->source.length &&
                             blob_equals(&store->blobs, old->definition, draft->definition),
                         &(struct key){.name = draft->name}, err);
    }
    const struct named_calendar *calendar = calendar_find(store, change->key.name);
    if (calendar && calendar->triggers && change->request.flags & MUST_EXIST)
        return fail(
            err, QSHM_EINUSE,
            "calendar \"%s\" is used by %u trigger%s\nRemove those first, or give them another.",
            change->request.key, calendar->triggers, calendar->triggers == 1 ? "" : "s");
    return check_target(change, calendar, err);
}

static qshm_status check_job(const qshm_store *store, struct change *change, struct needs *needs,
                             qshm_error *err)
{
    bool puts = change->request.action == DO_PUT_JOB;
    const struct job *job =
        job_at(store, key_find(store, TAG_JOB, puts ? &change->job.key : &change->key));
    bool live = job->flags & JOB_LIVE;
    if (puts) {
        needs->slots[TAG_JOB] += !job->record.serial;
        return check_put(change, live,
                         live && change->request.source && job_is_same(store, job, &change->job),
                         &change->job.key, err);
    }
    needs->slots[TAG_JOB] -=
        change->request.action == DO_REMOVE_JOB && live && !job->first_run && !job->first_follower;
    return check_target(change, live ? job : NULL, err);
}

IN_ONE_PIECE qshm_status change_check(struct txn *txn, struct change *change, struct needs *needs,
                                      qshm_error *err)
{
    const qshm_store *store = txn->store;
    const struct request *request = &change->request;
    txn->steps++;
    if (request->action == DO_PUT_TRIGGER)
        return check_trigger(txn, change, needs, err);
    switch (change_subject(request)) {
    case QSHM_JOBS:
        return check_job(store, change, needs, err);
    case QSHM_CALENDARS:
        return check_calendar(store, change, needs, err);
    case QSHM_TRIGGERS: {
        const struct trigger *trigger = trigger_find(store, &change->key);
        needs->slots[TAG_TRIGGER] -= trigger && request->action == DO_REMOVE_TRIGGER;
        return check_target(change, trigger, err);
    }
    case QSHM_QUEUES: {
        uint32_t limit =
            queue_at(store, index_find(&store->arenas[TAG_QUEUE], 0, change->key.name))->limit;
        change->outcome = limit == request->limit ? QSHM_UNCHANGED : QSHM_CHANGED;
        return QSHM_OK;
    }
    default:
        return QSHM_OK;
    }
}

qshm_status needs_check(const struct txn *txn, const struct needs *needs, qshm_error *err)
{
    const qshm_store *store = txn->store;
    const struct counts *counts = &store->header->counts;
    UNROLLED_FOR (unsigned tag = TAG_JOB; tag < ARENA_COUNT; tag++) {
        if (needs->slots[tag] <= 0)
            continue;
        int64_t room = (tag == TAG_JOB ? store->settings.jobs : store->arenas[tag].capacity) -
                       (int64_t)store->arenas[tag].state->used;
        if (tag == TAG_TRIGGER) /* extra fires count only once they have outgrown their own room */
            room =
                (int64_t)store->settings.triggers - counts->triggers -
                (counts->extras > store->run_capacity ? counts->extras - store->run_capacity : 0);
        if (needs->slots[tag] > room)
            return fail_full(store, tag, err);
    }
    if (needs->slots[TAG_BLOB] > (int64_t)store->blobs.capacity - store->blobs.state->used)
        return fail_full(store, TAG_BLOB, err);
    return QSHM_OK;
}

static void note_sweep(struct txn *txn, const struct request *request, const struct job *job,
                       const struct trigger *trigger)
{
    char text[KEY_ROOM] = "";
    if (request->action > DO_RESET)
        return;
    if (request->scope == OF_ALL)
        snprintf(text, sizeof text, "all");
    else if (request->scope >= OF_TRIGGER_GROUPS)
        snprintf(text, sizeof text, "%s group %s%s%s",
                 request->scope == OF_JOB_GROUPS ? "job" : "trigger",
                 request->match == QSHM_EQUALS || request->match == QSHM_STARTS_WITH ? "" : "*",
                 request->key ? request->key : "",
                 request->match == QSHM_STARTS_WITH || request->match == QSHM_CONTAINS ? "*" : "");
    event_note(txn, request->action == DO_PAUSE ? QSHM_EVENT_PAUSED : QSHM_EVENT_RESUMED,
               change_subject(request), job, trigger, request->action == DO_RESET ? "reset" : text);
}

static qshm_status apply_sweep(struct txn *txn, const struct change *change, struct walk *walk,
                               qshm_error *err)
{
    const qshm_store *store = txn->store;
    const struct request *request = &change->request;
    struct sweep sweep = {request->action, request->scope, 0, request->match, request->key};
    const struct job *job = request->scope == OF_JOB ? job_find(store, &change->key) : NULL;
    const struct trigger *trigger =
        request->scope == OF_TRIGGER ? trigger_find(store, &change->key) : NULL;
    if (request->scope <= OF_JOB && !job && !trigger)
        return QSHM_OK;
    if (job || trigger)
        sweep.slot = job ? job_slot(store, job) : trigger_slot(store, trigger);
    else if (request->match == QSHM_EQUALS && request->action == DO_PAUSE)
        TRY(group_get(txn, change->key.name, &sweep.slot, err));
    else if (request->match == QSHM_EQUALS)
        sweep.slot = group_find(store, change->key.name);
    if (!walk->started)
        note_sweep(txn, request, job, trigger);
    return sweep_step(txn, &sweep, walk) ? QSHM_OK : QSHM_NONE;
}

static qshm_status apply_calendar(struct txn *txn, const struct change *change, struct walk *walk,
                                  qshm_error *err)
{
    if (!walk->started)
        TRY(calendar_put(txn, &change->calendar, err));
    const struct named_calendar *calendar = calendar_find(txn->store, change->calendar.name);
    struct sweep sweep = {DO_PUT_CALENDAR, OF_ALL, calendar_slot(txn->store, calendar), QSHM_ANY,
                          NULL};
    bool updates = change->request.flags & QSHM_UPDATE_TRIGGERS || change->request.source;
    return !updates || !calendar->triggers || sweep_step(txn, &sweep, walk) ? QSHM_OK : QSHM_NONE;
}

static qshm_status apply_zone(struct txn *txn, const struct change *change, struct walk *walk,
                              qshm_error *err)
{
    uint16_t slot;
    TRY(zone_put(txn, change->request.key, change->zone, zone_digest(change->zone), &slot, err));
    struct sweep sweep = {DO_UPDATE_ZONE, OF_ALL, slot, QSHM_ANY, NULL};
    return sweep_step(txn, &sweep, walk) ? QSHM_OK : QSHM_NONE;
}

static qshm_status apply_limit(struct txn *txn, const struct change *change, qshm_error *err)
{
    uint32_t slot;
    TRY(queue_get(txn, change->key.name, &slot, err));
    queue_edit(txn, queue_at(txn->store, slot))->limit = change->request.limit;
    txn_defer(txn, TAG_QUEUE, slot);
    txn_stir(txn, (uint16_t)slot);
    event_note(txn, QSHM_EVENT_SCHEDULED, QSHM_QUEUES, NULL, NULL, change->request.key);
    return QSHM_OK;
}

static qshm_status apply_removal(struct txn *txn, struct change *change)
{
    const qshm_store *store = txn->store;
    if (change->request.action == DO_REMOVE_JOB) {
        const struct job *job = job_find(store, &change->key);
        return !job || sweep_remove_job(txn, job) ? QSHM_OK : QSHM_NONE;
    }
    if (change->request.action == DO_REMOVE_TRIGGER) {
        const struct trigger *trigger = trigger_find(store, &change->key);
        if (trigger)
            trigger_remove(txn, trigger);
        return QSHM_OK;
    }
    const struct named_calendar *calendar = calendar_find(store, change->key.name);
    if (calendar && !calendar->triggers)
        calendar_remove(txn, calendar);
    else
        change->outcome = QSHM_UNCHANGED; /* pruning spares one that others still use */
    return QSHM_OK;
}

OUT_OF_LINE qshm_status change_apply(struct txn *txn, struct change *change, struct walk *walk,
                                     qshm_error *err)
{
    const struct request *request = &change->request;
    if (change->outcome == QSHM_UNCHANGED)
        return QSHM_OK;
    switch (request->action) {
    case DO_PUT_JOB:
        return job_put(txn, &change->job, err);
    case DO_PUT_TRIGGER:
        return trigger_put(txn, &change->trigger,
                           request->key ? trigger_find(txn->store, &change->key) : NULL, err);
    case DO_PUT_CALENDAR:
        return apply_calendar(txn, change, walk, err);
    case DO_LIMIT_QUEUE:
        return apply_limit(txn, change, err);
    case DO_UPDATE_ZONE:
        return apply_zone(txn, change, walk, err);
    case DO_REMOVE_JOB:
    case DO_REMOVE_TRIGGER:
    case DO_REMOVE_CALENDAR:
        return apply_removal(txn, change);
    case DO_CLEAR:
        return sweep_clear(txn, walk) ? QSHM_OK : QSHM_NONE;
    default:
        return apply_sweep(txn, change, walk, err);
    }
}
