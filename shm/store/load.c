/* A record whose job, trigger or calendar is not there is passed over. Only a salvage leaves such,
 * and it has told of the loss. */
#include "store/load.h"

#include "store/calendars.h"
#include "store/data.h"
#include "store/event.h"
#include "store/extra.h"
#include "store/hold.h"
#include "store/job.h"
#include "store/names.h"
#include "store/order.h"
#include "store/recover.h"
#include "store/run.h"
#include "store/state.h"
#include "store/trigger.h"
#include "store/zones.h"

#include <endian.h>
#include <stdio.h>

#define PROGRESS_EVERY 16384

/* One record, unpacked. */
struct loaded {
    char name[JOURNAL_KEY_MAX + 1];
    struct key key;
    uint64_t id;
    union {
        struct request request;
        struct totals totals;
        struct settings settings;
        struct stored_number number;
        struct stored_data data;
        struct stored_calendar calendar;
        struct stored_job_state job_state;
        struct stored_trigger_state trigger_state;
        struct stored_fire fire;
    };
};

static qshm_status fail_senseless(qshm_error *err)
{
    return fail(err, QSHM_ECORRUPT, "a value is out of range");
}

static bool is_lasting_state(uint32_t state)
{
    return state == QSHM_WAITING || state == QSHM_PAUSED || state == QSHM_COMPLETE ||
           state == QSHM_ERROR;
}

static const struct shape *shape_of_store_record(const char *name)
{
    return !strcmp(name, STORE_TOTALS)     ? &totals_shape
           : !strcmp(name, STORE_SETTINGS) ? &settings_shape
           : !strcmp(name, STORE_BOOT)     ? &data_shape
                                           : &number_shape;
}

static qshm_status load_store(struct loader *loader, struct loaded *loaded, qshm_error *err)
{
    struct txn *txn = &loader->txn;
    struct host *host = &loader->store->header->host;
    if (!strcmp(loaded->name, STORE_TOTALS)) {
        if ((loaded->totals.events.sequence | loaded->totals.last_run |
             loaded->totals.last_extra) >>
            62)
            return fail_senseless(err);
        txn->totals->events.sequence = loaded->totals.events.sequence;
        txn->totals->last_run = loaded->totals.last_run;
        txn->totals->last_extra = loaded->totals.last_extra;
    } else if (!strcmp(loaded->name, STORE_BOOT) && loaded->data.data.length) {
        snprintf(host->boot_id, sizeof host->boot_id, "%.*s", (int)loaded->data.data.length,
                 (const char *)loaded->data.data.bytes);
    } else if (!strcmp(loaded->name, STORE_ALL_PAUSED)) {
        counts_edit(txn)->all_paused = true;
    } else if (!strcmp(loaded->name, STORE_BULK)) {
        bulk_edit(txn)->phase = BULK_APPLYING;
        bulk_edit(txn)->done = loaded->number.number - 1;
    }
    return QSHM_OK;
}

/* A digest of 0 is that of whatever rules are installed now. */
static qshm_status zone_named(struct loader *loader, const char *name, uint64_t digest,
                              uint16_t *slot, qshm_error *err)
{
    *slot = (uint16_t)index_find(&loader->store->arenas[TAG_ZONE], 0, bytes_of(name));
    if (*slot)
        return QSHM_OK;
    struct zone rules;
    TRY(name_check(name, "zone", err));
    qshm_status status = zone_load(name, &rules, err);
    if (status == QSHM_ESYSTEM || status == QSHM_EDISK)
        return status;
    digest = digest ? digest : status == QSHM_OK ? zone_digest(&rules) : 1;
    return zone_put(&loader->txn, name, status == QSHM_OK ? &rules : NULL, digest, slot, err);
}

static qshm_status load_zone(struct loader *loader, struct loaded *loaded, qshm_error *err)
{
    uint16_t slot;
    return zone_named(loader, loaded->name, loaded->number.number, &slot, err);
}

static qshm_status load_calendar(struct loader *loader, struct loaded *loaded, qshm_error *err)
{
    qshm_bytes packed = loaded->calendar.definition, source = loaded->calendar.source;
    struct request request;
    struct calendar_draft draft;
    if (source.length > QSHM_TEXT_MAX)
        return fail_senseless(err);
    TRY(codec_unpack(packed, &request_shape, &request, loader->zone, err));
    if (!request.calendar)
        return fail_senseless(err);
    TRY(calendar_draft(request.calendar, NULL, &draft, loader->zone, err));
    draft.source = source;
    for (int layer = 0; layer < QSHM_CHAIN_MAX && draft.zone_names[layer]; layer++)
        TRY(zone_named(loader, draft.zone_names[layer], 0, &draft.zones[layer], err));
    return calendar_put(&loader->txn, &draft, err);
}

static qshm_status load_queue(struct loader *loader, struct loaded *loaded, qshm_error *err)
{
    uint32_t slot;
    TRY(name_check(loaded->name, "queue", err));
    TRY(queue_get(&loader->txn, bytes_of(loaded->name), &slot, err));
    queue_edit(&loader->txn, queue_at(loader->store, slot))->limit =
        (uint32_t)loaded->number.number;
    return QSHM_OK;
}

static qshm_status load_group(struct loader *loader, struct loaded *loaded, qshm_error *err)
{
    uint32_t slot;
    TRY(matcher_check(QSHM_EQUALS, loaded->name, err));
    TRY(group_get(&loader->txn, bytes_of(loaded->name), &slot, err));
    group_edit(&loader->txn, group_at(loader->store, slot))->marks =
        loaded->number.number & (MARK_JOBS | MARK_TRIGGERS);
    return QSHM_OK;
}

static qshm_status load_job(struct loader *loader, struct loaded *loaded, qshm_error *err)
{
    struct job_draft draft;
    if (!loaded->request.job)
        return fail_senseless(err);
    if (loaded->request.source)
        TRY(source_check(loaded->request.source, err));
    qshm_job job = *loaded->request.job;
    job.key = loaded->name;
    TRY(job_draft(&job, loaded->request.source, &draft, loader->zone, err));
    return job_put(&loader->txn, &draft, err);
}

static qshm_status load_job_state(struct loader *loader, struct loaded *loaded, qshm_error *err)
{
    const struct stored_job_state *state = &loaded->job_state;
    const struct job *job = job_find(loader->store, &loaded->key);
    if (!is_time(state->last_success_ms) || !is_time(state->last_failure_ms))
        return fail_senseless(err);
    if (job)
        job_set_record(&loader->txn, job, state->last_success_ms, state->last_failure_ms,
                       state->failures);
    if (job && state->bereft) {
        job_edit(&loader->txn, job)->flags |= JOB_BEREFT;
        bulk_edit(&loader->txn)->left_bereft_jobs = true;
    }
    return QSHM_OK;
}

static qshm_status load_job_data(struct loader *loader, struct loaded *loaded, qshm_error *err)
{
    const struct job *job = job_find(loader->store, &loaded->key);
    TRY(data_check(loaded->data.data, err));
    return job ? bytes_replace(&loader->txn, loaded->data.data, &job_edit(&loader->txn, job)->data,
                               err)
               : QSHM_OK;
}

static qshm_status load_trigger(struct loader *loader, struct loaded *loaded, qshm_error *err)
{
    struct trigger_draft draft;
    struct trigger *made;
    if (!loaded->request.trigger)
        return fail_senseless(err);
    if (loaded->request.source)
        TRY(source_check(loaded->request.source, err));
    qshm_trigger trigger = *loaded->request.trigger;
    trigger.key = loaded->name;
    trigger.job = trigger.job ? trigger.job : loaded->name;
    TRY(trigger_draft(&trigger, loaded->request.source, loader->txn.now_ms, &draft, loader->zone,
                      err));
    if (draft.zone_name)
        TRY(zone_named(loader, draft.zone_name, 0, &draft_plan(&draft)->zone, err));
    if (trigger_find(loader->store, &draft.key))
        return fail_senseless(err);
    qshm_status status = trigger_make(&loader->txn, &draft, NULL, &made, err);
    loader->stateless_triggers += status == QSHM_OK;
    return status == QSHM_ENOTFOUND ? QSHM_OK : status;
}

static void settle(struct loader *loader, const struct trigger *trigger, qshm_state state,
                   const struct progress *progress)
{
    if (state < QSHM_COMPLETE && trigger_lacks_zone(loader->store, trigger)) {
        state = QSHM_ERROR;
        trigger_edit(&loader->txn, trigger)->reason = REASON_ZONE;
    }
    trigger_settle(&loader->txn, trigger, state, progress);
    loader->stateless_triggers--;
}

static qshm_status load_trigger_state(struct loader *loader, struct loaded *loaded, qshm_error *err)
{
    const struct stored_trigger_state *state = &loaded->trigger_state;
    const struct trigger *found = trigger_find(loader->store, &loaded->key);
    if (!is_lasting_state(state->state) || state->reason >= REASON_COUNT ||
        !is_time(state->start_ms) || !is_time(state->next_ms) || !is_time(state->previous_ms) ||
        state->times_fired < 0 || state->times_fired >> 62)
        return fail_senseless(err);
    if (!found || found->state)
        return QSHM_OK;
    struct trigger *trigger = trigger_edit(&loader->txn, found);
    bool follows = trigger->flags & TRIGGER_FOLLOWS;
    struct progress progress = {
        .start_ms = state->start_ms,
        .interval_ms = trigger->progress.interval_ms,
        .next_ms = follows ? 0 : state->next_ms,
        .previous_ms = state->previous_ms,
        .times_fired = state->times_fired,
        .repeat_count = state->repeat_count,
        .search_rounds = (uint16_t)state->search_rounds,
        .searching = (uint8_t)state->searching,
    };
    trigger->reason = state->reason;
    trigger->flags |= (state->pause_asked ? TRIGGER_PAUSE_ASKED : 0) |
                      (state->off_grid ? TRIGGER_OFF_GRID : 0) |
                      (state->declared ? TRIGGER_DECLARED : 0);
    settle(loader, trigger, state->state, &progress);
    return QSHM_OK;
}

/* Makes the extra fire that a record describes, or with flags of 0 the ghost of one. */
static qshm_status make_fire(struct loader *loader, const struct stored_fire *fire,
                             const struct job *job, unsigned flags, struct trigger **made,
                             qshm_error *err)
{
    struct txn *txn = &loader->txn;
    const struct arena *triggers = &loader->store->arenas[TAG_TRIGGER];
    struct key key;
    union name name;
    uint32_t group, data;
    TRY(key_parse(fire->trigger ? fire->trigger : fire->job, "trigger", &key, err));
    TRY(data_check(fire->data, err));
    if (triggers->state->used == triggers->capacity)
        return fail_full(loader->store, TAG_TRIGGER, err);
    TRY(group_get(txn, key.group, &group, err));
    TRY(bytes_keep(txn, fire->data, &data, err));
    if (!name_make(&txn->undo, triggers->blobs, key.name, 0, &name))
        return fail_full(loader->store, TAG_BLOB, err);
    *made = extra_make(txn, job, group, &name, data,
                       flags | (fire->pause_asked ? TRIGGER_PAUSE_ASKED : 0));
    (*made)->priority = (int16_t)fire->priority;
    (*made)->extra = (struct extra){fire->extra,          fire->ticket,  flags ? fire->due_ms : 0,
                                    fire->scheduled_ms,   fire->attempt, (uint16_t)fire->recoveries,
                                    (uint16_t)fire->cause};
    return QSHM_OK;
}

static qshm_status check_fire(const struct stored_fire *fire, struct key *job, qshm_error *err)
{
    if (!is_time(fire->scheduled_ms) || !is_time(fire->due_ms) || !is_time(fire->started_ms) ||
        fire->attempt <= fire->recoveries || fire->cause > QSHM_CAUSE_RECOVERY)
        return fail_senseless(err);
    return key_parse(fire->job, "job", job, err);
}

static qshm_status load_extra(struct loader *loader, struct loaded *loaded, qshm_error *err)
{
    struct trigger *trigger;
    TRY(check_fire(&loaded->fire, &loaded->key, err));
    const struct job *job = job_find(loader->store, &loaded->key);
    if (!is_lasting_state(loaded->fire.state))
        return fail_senseless(err);
    if (!job)
        return QSHM_OK;
    TRY(make_fire(loader, &loaded->fire, job, TRIGGER_LIVE, &trigger, err));
    trigger->reason = loaded->fire.state == QSHM_ERROR ? REASON_BY_RUN : REASON_NONE;
    trigger_settle(&loader->txn, trigger, loaded->fire.state, NULL);
    return QSHM_OK;
}

static const struct trigger *trigger_of_run(const qshm_store *store, const struct stored_fire *fire,
                                            const struct job *job)
{
    struct key key;
    if (fire->trigger_gone ||
        key_parse(fire->trigger ? fire->trigger : fire->job, "trigger", &key, NULL) != QSHM_OK)
        return NULL;
    if (!fire->extra) {
        const struct trigger *trigger = trigger_find(store, &key);
        return trigger && trigger->state && job_at(store, trigger->job) == job ? trigger : NULL;
    }
    EACH_EXTRA_OF (slot, store, job)
        if (trigger_at(store, slot)->extra.id == fire->extra)
            return trigger_at(store, slot);
    return NULL;
}

/* A run in the files has no worker any more. It is recovered like any other orphan. */
static qshm_status load_run(struct loader *loader, struct loaded *loaded, qshm_error *err)
{
    struct txn *txn = &loader->txn;
    const struct stored_fire *fire = &loaded->fire;
    const struct run *slot = run_find_free(loader->store, 0);
    const struct job *job;
    TRY(check_fire(fire, &loaded->key, err));
    if (!slot)
        return fail(err, QSHM_EFULL,
                    "more runs were going on than the store has room for\nGive it more workers.");
    TRY(job_get(txn, &loaded->key, &job, err));
    const struct trigger *trigger = trigger_of_run(loader->store, fire, job);
    if (!trigger) {
        struct trigger *ghost;
        TRY(make_fire(loader, fire, job, 0, &ghost, err));
        trigger = ghost;
    }
    struct run *run = run_open(txn, slot, 0, trigger);
    run->id = loaded->id;
    run->pid = fire->pid;
    run->scheduled_ms = fire->scheduled_ms;
    run->started_ms = fire->started_ms;
    run->cancelled = fire->cancelled;
    run_occupy(txn, run, fire->exclusive);
    run_orphan(txn, run);
    order_index(txn, job);
    return QSHM_OK;
}

static const struct {
    qshm_status (*load)(struct loader *, struct loaded *, qshm_error *);
    const struct shape *shape;
    bool parse_key;
} tables[TABLE_COUNT] = {
    [TABLE_STORE] = {load_store, NULL, false},
    [TABLE_ZONES] = {load_zone, &number_shape, false},
    [TABLE_CALENDARS] = {load_calendar, &stored_calendar_shape, false},
    [TABLE_QUEUES] = {load_queue, &number_shape, false},
    [TABLE_GROUPS] = {load_group, &number_shape, false},
    [TABLE_JOBS] = {load_job, &request_shape, false},
    [TABLE_JOB_STATES] = {load_job_state, &job_state_shape, true},
    [TABLE_JOB_DATA] = {load_job_data, &data_shape, true},
    [TABLE_TRIGGERS] = {load_trigger, &request_shape, false},
    [TABLE_TRIGGER_STATES] = {load_trigger_state, &trigger_state_shape, true},
    [TABLE_EXTRAS] = {load_extra, &fire_shape, false},
    [TABLE_RUNS] = {load_run, &fire_shape, false},
};

static qshm_status load(struct loader *loader, const struct journal_record *record,
                        struct loaded *loaded, qshm_error *err)
{
    unsigned table = record->table;
    loaded->name[0] = 0;
    if (table >= TABLE_COUNT || record->key.length > JOURNAL_KEY_MAX ||
        (table >= TABLE_EXTRAS && record->key.length != sizeof loaded->id))
        return fail_senseless(err);
    if (table >= TABLE_EXTRAS) {
        memcpy(&loaded->id, record->key.bytes, sizeof loaded->id);
        loaded->id = be64toh(loaded->id);
    } else {
        *(char *)mempcpy(loaded->name, record->key.bytes, record->key.length) = 0;
    }
    if (tables[table].parse_key)
        TRY(key_parse(loaded->name, "record", &loaded->key, err));
    if (table == TABLE_JOBS || table == TABLE_TRIGGERS)
        key_prefetch(loader->store, table == TABLE_JOBS ? loaded->name : NULL,
                     table == TABLE_JOBS ? NULL : loaded->name);
    msgpack_zone_clear(loader->zone);
    TRY(codec_unpack(record->value,
                     table == TABLE_STORE ? shape_of_store_record(loaded->name)
                                          : tables[table].shape,
                     &loaded->request, loader->zone, err));
    return tables[table].load(loader, loaded, err);
}

static qshm_status keep_holding(struct loader *loader, qshm_error *err)
{
    if (loader->holding && ++loader->txn.steps && !txn_is_spent(&loader->txn))
        return QSHM_OK;
    if (loader->holding)
        hold_end(&loader->txn, QSHM_OK, NULL);
    qshm_status status =
        hold_begin_at(loader->store, &loader->txn, HOLD_LOAD, loader->store->header->built_ms, err);
    loader->holding = status == QSHM_OK;
    return status;
}

qshm_status loader_begin(struct loader *loader, qshm_store *store, qshm_error *err)
{
    *loader = (struct loader){.store = store, .zone = msgpack_zone_new(MSGPACK_ZONE_CHUNK_SIZE)};
    return loader->zone ? keep_holding(loader, err) : fail_memory(err);
}

qshm_status loader_visit(void *context, const struct journal_record *record, qshm_error *err)
{
    struct loader *loader = context;
    const qshm_options *options = &loader->store->options;
    struct loaded loaded;
    TRY(keep_holding(loader, err));
    if (++loader->records % PROGRESS_EVERY == 0 && options->progress)
        options->progress(options->context, record->table, TABLE_COUNT);
    qshm_status status = load(loader, record, &loaded, err);
    if (status == QSHM_OK || status == QSHM_EFULL || status == QSHM_ESYSTEM || status == QSHM_EDISK)
        return status;
    error_prefix(err, "the record \"%s\" of table %u, stored for %s, cannot be used", loaded.name,
                 record->table, loader->store->dir);
    return error_recode(err, QSHM_ECORRUPT);
}

static void put_in_ring(struct txn *txn, const qshm_event *run, const struct keys *keys)
{
    uint64_t last = txn->totals->events.sequence;
    txn->totals->events.sequence = run->sequence - 1;
    struct event *event = event_add(txn, run->kind, run->subject, keys, run->message);
    txn->totals->events.sequence = last;
    txn->first_event = txn->totals->events; /* the tally is of this segment's own runs */
    event->time_ms = run->time_ms;
    event->run_id = run->run_id;
    event->ticket = run->ticket;
    event->scheduled_ms = run->scheduled_ms;
    event->started_ms = run->skipped ? run->skipped_until_ms : run->started_ms;
    event->skipped = run->skipped;
    event->pid = run->pid;
    event->uid = run->uid;
    event->exit_code = run->exit_code;
    event->attempt = run->attempt;
    event->outcome = (uint8_t)run->outcome;
    event->cause = (uint8_t)run->cause;
    event->will_retry = run->will_retry;
    event->skipped_more = run->skipped_more;
}

/* A run keeps its number, so the ring has gaps where the other events were. */
qshm_status loader_visit_run(void *context, const struct journal_record *record, qshm_error *err)
{
    struct loader *loader = context;
    struct keys keys;
    qshm_event run;
    TRY(keep_holding(loader, err));
    msgpack_zone_clear(loader->zone);
    TRY(codec_unpack(record->value, &event_shape, &run, loader->zone, err));
    qshm_bytes job = bytes_of(run.job), trigger = bytes_of(run.trigger);
    if (!event_is_sound(&run) || !job.length || job.length > QSHM_KEY_MAX ||
        trigger.length > QSHM_KEY_MAX)
        return fail(err, QSHM_ECORRUPT, "a run on record for %s makes no sense",
                    loader->store->dir);
    keys.trigger_at = bytes_equal(job, trigger) ? 0 : (uint16_t)(job.length + 1);
    keys.length = (uint16_t)(keys.trigger_at + trigger.length + 1);
    snprintf(keys.text, sizeof keys.text, "%s%c%s", run.job, 0, run.trigger ? run.trigger : "");
    if (loader->txn.totals->events.sequence - run.sequence < RING_MESSAGES)
        put_in_ring(&loader->txn, &run, &keys);
    return QSHM_OK;
}

/* One whose state was lost starts from now, since what it has already run is not known. */
static qshm_status start_stateless_triggers(struct loader *loader, qshm_error *err)
{
    const qshm_store *store = loader->store;
    EACH_RECORD (slot, &store->arenas[TAG_TRIGGER]) {
        const struct trigger *trigger = trigger_at(store, slot);
        if (trigger->state || !(trigger->flags & TRIGGER_LIVE))
            continue;
        TRY(keep_holding(loader, err));
        struct timeline_room room;
        struct progress progress = trigger->progress;
        if (!(trigger->flags & TRIGGER_FOLLOWS))
            progress_seek(&progress, timeline_of(store, trigger, &room), loader->txn.now_ms);
        settle(loader, trigger, QSHM_WAITING, &progress);
    }
    return QSHM_OK;
}

qshm_status loader_end(struct loader *loader, qshm_status status, qshm_error *err)
{
    const qshm_store *store = loader->store;
    const struct header *header = store->header;
    if (status == QSHM_OK && loader->stateless_triggers)
        status = start_stateless_triggers(loader, err);
    if (status == QSHM_OK && header->bulk.left_bereft_jobs && header->bulk.phase == BULK_NONE)
        bulk_edit(&loader->txn)->phase = BULK_TIDYING;
    if (status == QSHM_OK && header->counts.jobs > store->settings.jobs &&
        header->bulk.phase == BULK_NONE)
        status = fail_full(store, TAG_JOB, err);
    if (status == QSHM_OK && header->counts.triggers > store->settings.triggers)
        status = fail_full(store, TAG_TRIGGER, err);
    msgpack_zone_free(loader->zone);
    return loader->holding ? hold_end(&loader->txn, status, err) : status;
}
