#include "store/emit.h"

#include "store/event.h"
#include "store/extra.h"

#include <endian.h>

/* Exactly one of the two is set. An image takes one table at a time. */
struct sink {
    const qshm_store *store;
    struct journal_frame *frame;
    struct journal_image *image;
    enum table table;
};

static qshm_bytes pack(const struct sink *sink, const struct shape *shape, const void *record)
{
    struct workspace *workspace = sink->store->workspace;
    return codec_pack_into(workspace->packed, sizeof workspace->packed, shape, record);
}

static bool wants(const struct sink *sink, enum table table)
{
    return sink->frame || sink->table == table;
}

/* A NULL record deletes. */
static void put(struct sink *sink, enum table table, qshm_bytes key, const struct shape *shape,
                const void *record)
{
    if (sink->frame && !record)
        journal_delete(sink->frame, table, key);
    else if (sink->frame)
        journal_put(sink->frame, table, key, pack(sink, shape, record));
    else if (record && sink->table == table)
        journal_image_put(sink->image, table, key, pack(sink, shape, record));
}

static void put_number(struct sink *sink, enum table table, qshm_bytes key, uint64_t number)
{
    put(sink, table, key, &number_shape, number ? &(struct stored_number){number} : NULL);
}

static void put_fire(struct sink *sink, enum table table, uint64_t id,
                     const struct stored_fire *fire)
{
    put(sink, table, (qshm_bytes){&(uint64_t){htobe64(id)}, sizeof id}, &fire_shape, fire);
}

static void put_named_number(struct sink *sink, enum table table, const struct record *record,
                             uint64_t before, uint64_t number)
{
    char name[KEY_ROOM];
    if (number != before)
        put_number(sink, table, (qshm_bytes){name, name_of(sink->store, record, name)}, number);
}

static qshm_bytes read_blob(const struct sink *sink, uint32_t blob, int room)
{
    return blob_read(&sink->store->blobs, blob, sink->store->workspace->blobs[room], BLOB_MAX);
}

/* Each of these is given a record as it was, which may be all zeros, and as it is. */

static void emit_job_definition(struct sink *sink, qshm_bytes key, const struct job *record)
{
    qshm_job job = {.data = read_blob(sink, record->declared_data, 2)};
    struct request request = {.job = &job};
    job_unpack(read_blob(sink, record->terms, 0), read_blob(sink, record->command, 1),
               sink->store->workspace->pointers, JOB_POINTERS, &job, &request.source);
    job_set_options(&job, record->flags);
    if (job.handler && job.queue && !strcmp(job.handler, job.queue))
        job.queue = NULL;
    put(sink, TABLE_JOBS, key, &request_shape, &request);
}

static bool job_has_state(const struct job *job)
{
    return job->last_success_ms || job->last_failure_ms || job->flags & JOB_BEREFT;
}

static void emit_job(struct sink *sink, const struct job *old, const struct job *job)
{
    bool defined = (old->flags ^ job->flags) & (JOB_LIVE | JOB_OPTIONS) ||
                   old->terms != job->terms || old->command != job->command ||
                   old->declared_data != job->declared_data;
    bool ran = old->last_success_ms != job->last_success_ms || old->failures != job->failures ||
               old->last_failure_ms != job->last_failure_ms ||
               (old->flags ^ job->flags) & JOB_BEREFT;
    bool had_own_data = old->data != old->declared_data,
         has_own_data = job->data != job->declared_data;
    bool data_changed = had_own_data != has_own_data || (has_own_data && old->data != job->data);
    if (!defined && !ran && !data_changed)
        return;
    char text[KEY_ROOM];
    qshm_bytes key = {text, key_of(sink->store, NULL, &job->record, text)};
    if (defined && !(job->flags & JOB_LIVE))
        put(sink, TABLE_JOBS, key, NULL, NULL);
    else if (defined && wants(sink, TABLE_JOBS))
        emit_job_definition(sink, key, job);
    struct stored_job_state state = {job->last_success_ms, job->last_failure_ms, job->failures,
                                     job->flags & JOB_BEREFT};
    if (ran)
        put(sink, TABLE_JOB_STATES, key, &job_state_shape, job_has_state(job) ? &state : NULL);
    if (data_changed)
        put(sink, TABLE_JOB_DATA, key, &data_shape,
            has_own_data ? &(struct stored_data){read_blob(sink, job->data, 0)} : NULL);
}

static void emit_trigger_definition(struct sink *sink, qshm_bytes key, const struct trigger *record)
{
    const qshm_store *store = sink->store;
    char job[KEY_ROOM], zone_name[KEY_ROOM], calendar[KEY_ROOM];
    qshm_trigger trigger = {.data = read_blob(sink, record->data, 1)};
    struct request request = {.trigger = &trigger};
    uint16_t zone = 0;
    trigger_unpack(record, read_blob(sink, record->plan, 0), &trigger, &zone, &request.source);
    qshm_bytes job_key = {job, key_of(store, NULL, &job_at(store, record->job)->record, job)};
    trigger.job = bytes_equal(job_key, key) ? NULL : job;
    trigger.zone = name_of(store, &zone_at(store, zone)->record, zone_name) ? zone_name : NULL;
    trigger.calendar =
        name_of(store, &calendar_at(store, record->calendar)->record, calendar) ? calendar : NULL;
    put(sink, TABLE_TRIGGERS, key, &request_shape, &request);
}

/* An acquisition does not outlast its worker. */
static qshm_state lasting_state(const struct trigger *trigger)
{
    return trigger->state == QSHM_ACQUIRED ? QSHM_WAITING : trigger->state;
}

static struct stored_fire fire_of(const struct sink *sink, const struct trigger *trigger,
                                  struct keys *keys)
{
    struct extra extra = extra_of(trigger, 0);
    keys_of(sink->store, job_at(sink->store, trigger->job), trigger, keys);
    return (struct stored_fire){
        .job = keys->text,
        .trigger = keys->trigger_at ? keys_trigger(keys) : NULL,
        .extra = extra.id,
        .ticket = extra.ticket,
        .scheduled_ms = extra.scheduled_ms,
        .attempt = extra.attempt,
        .recoveries = extra.recoveries,
        .cause = extra.cause,
        .priority = trigger->priority,
        .pause_asked = trigger->flags & TRIGGER_PAUSE_ASKED,
    };
}

static void emit_run(struct sink *sink, const struct run *run)
{
    const struct trigger *trigger = trigger_at(sink->store, run->trigger);
    struct keys keys;
    struct stored_fire fire = fire_of(sink, trigger, &keys);
    fire.scheduled_ms = run->scheduled_ms;
    fire.started_ms = run->started_ms;
    fire.pid = run->pid;
    fire.exclusive = run->exclusive;
    fire.cancelled = run->cancelled;
    fire.trigger_gone = !(trigger->flags & TRIGGER_LIVE);
    if (fire.trigger_gone)
        fire.data = read_blob(sink, trigger->data, 0);
    put_fire(sink, TABLE_RUNS, run->id, &fire);
}

/* For writing runs again, which only refines their recovery, and which a hold may do to many. */
static bool has_room_to_spare(const struct sink *sink)
{
    return sink->frame->at - sink->frame->start < JOURNAL_FRAME_MAX / 4;
}

static void emit_run_change(struct sink *sink, const struct run *old, const struct run *run)
{
    uint64_t old_id = old->state >= RUN_RUNNING ? old->id : 0;
    uint64_t id = run->state >= RUN_RUNNING ? run->id : 0;
    if (old_id && old_id != id)
        put_fire(sink, TABLE_RUNS, old_id, NULL);
    bool refined = old->cancelled != run->cancelled || old->trigger != run->trigger;
    if (id && (id != old_id || (refined && has_room_to_spare(sink))))
        emit_run(sink, run);
}

static bool is_redefined(const struct trigger *old, const struct trigger *trigger)
{
    return old->plan != trigger->plan || old->data != trigger->data || old->job != trigger->job ||
           old->calendar != trigger->calendar || old->priority != trigger->priority ||
           old->declared_start_ms != trigger->declared_start_ms ||
           (!(trigger->flags & (TRIGGER_EXTRA | TRIGGER_FOLLOWS)) &&
            old->progress.interval_ms != trigger->progress.interval_ms);
}

static void emit_trigger(struct sink *sink, const struct trigger *old,
                         const struct trigger *trigger)
{
    const struct progress *progress = &trigger->progress;
    bool is_new = !(old->flags & TRIGGER_LIVE) || is_redefined(old, trigger);
    if (!(trigger->flags & TRIGGER_LIVE) ||
        (!is_new && lasting_state(old) == lasting_state(trigger) && old->flags == trigger->flags &&
         !memcmp(&old->progress, progress, sizeof *progress)))
        return;
    if (trigger->flags & TRIGGER_EXTRA) {
        struct keys keys;
        struct stored_fire fire = fire_of(sink, trigger, &keys);
        fire.due_ms = trigger->extra.due_ms;
        fire.state = lasting_state(trigger);
        fire.data = read_blob(sink, trigger->data, 0);
        put_fire(sink, TABLE_EXTRAS, trigger->extra.id, &fire);
        return;
    }
    char text[KEY_ROOM];
    qshm_bytes key = {text, key_of(sink->store, NULL, &trigger->record, text)};
    if (is_new && wants(sink, TABLE_TRIGGERS))
        emit_trigger_definition(sink, key, trigger);
    struct stored_trigger_state state = {
        .state = lasting_state(trigger),
        .reason = trigger->reason,
        .searching = progress->searching,
        .search_rounds = progress->search_rounds,
        .repeat_count = progress->repeat_count,
        .pause_asked = trigger->flags & TRIGGER_PAUSE_ASKED,
        .declared = trigger->flags & TRIGGER_DECLARED,
        .off_grid = trigger->flags & TRIGGER_OFF_GRID,
        .start_ms = progress->start_ms,
        .next_ms = progress->next_ms,
        .previous_ms = progress->previous_ms,
        .times_fired = progress->times_fired,
    };
    put(sink, TABLE_TRIGGER_STATES, key, &trigger_state_shape, &state);
}

static void emit_trigger_removal(struct sink *sink, const struct trigger *old,
                                 const struct trigger *trigger)
{
    const qshm_store *store = sink->store;
    if (!(old->flags & TRIGGER_LIVE) || trigger->flags & TRIGGER_LIVE)
        return;
    if (trigger->flags & TRIGGER_EXTRA) {
        put_fire(sink, TABLE_EXTRAS, trigger->extra.id, NULL);
    } else {
        char text[KEY_ROOM];
        qshm_bytes key = {text, key_of(store, NULL, &trigger->record, text)};
        put(sink, TABLE_TRIGGERS, key, NULL, NULL);
        put(sink, TABLE_TRIGGER_STATES, key, NULL, NULL);
    }
    /* Its runs now need its data for their recovery. */
    EACH_RUN_OF (slot, store, job_at(store, trigger->job)) {
        const struct run *run = &store->runs[slot];
        if (run->state >= RUN_RUNNING && trigger_at(store, run->trigger) == trigger &&
            has_room_to_spare(sink))
            emit_run(sink, run);
    }
}

static void emit_calendar(struct sink *sink, const struct named_calendar *old,
                          const struct named_calendar *calendar)
{
    char name[KEY_ROOM];
    if (old->definition == calendar->definition && old->source == calendar->source)
        return;
    struct stored_calendar stored = {read_blob(sink, calendar->definition, 0),
                                     read_blob(sink, calendar->source, 1)};
    put(sink, TABLE_CALENDARS, (qshm_bytes){name, name_of(sink->store, &calendar->record, name)},
        &stored_calendar_shape, calendar->definition ? &stored : NULL);
}

static void emit_host(struct sink *sink, const struct host *host)
{
    put(sink, TABLE_STORE, bytes_of(STORE_SETTINGS), &settings_shape, &sink->store->settings);
    put(sink, TABLE_STORE, bytes_of(STORE_BOOT), &data_shape,
        &(struct stored_data){bytes_of(host->boot_id)});
}

/* Counts from 1, so that 0 can mean none. */
static uint64_t bulk_number(const struct bulk *bulk)
{
    return bulk->phase == BULK_APPLYING ? bulk->done + 1 : 0;
}

static void emit_record(struct sink *sink, unsigned tag, const void *old, const void *now)
{
#define NUMBERS(type, field) ((const struct type *)old)->field, ((const struct type *)now)->field
    switch (tag) {
    case TAG_JOB:
        emit_job(sink, old, now);
        break;
    case TAG_TRIGGER:
        emit_trigger(sink, old, now);
        break;
    case TAG_RUN:
        emit_run_change(sink, old, now);
        break;
    case TAG_CALENDAR:
        emit_calendar(sink, old, now);
        break;
    case TAG_GROUP:
        put_named_number(sink, TABLE_GROUPS, now, NUMBERS(group, marks));
        break;
    case TAG_QUEUE:
        put_named_number(sink, TABLE_QUEUES, now, NUMBERS(queue, limit));
        break;
    case TAG_ZONE:
        put_named_number(sink, TABLE_ZONES, now, NUMBERS(named_zone, digest));
        break;
    case TAG_HOST:
        emit_host(sink, now);
        break;
    case TAG_COUNTS: {
        bool all_paused = ((const struct counts *)now)->all_paused;
        if (((const struct counts *)old)->all_paused != all_paused)
            put_number(sink, TABLE_STORE, bytes_of(STORE_ALL_PAUSED), all_paused);
        return;
    }
    case TAG_BULK:
        if (bulk_number(old) != bulk_number(now))
            put_number(sink, TABLE_STORE, bytes_of(STORE_BULK), bulk_number(now));
        return;
    default:
        return;
    }
}

static void emit_event(struct sink *sink, const struct event *event, size_t length,
                       uint64_t sequence)
{
    qshm_event unpacked;
    if (!length || !event_is_history(event) || !event_unpack(event, length, sequence, &unpacked))
        return;
    qshm_bytes key = bytes_of(unpacked.job), value = pack(sink, &event_shape, &unpacked);
    if (sink->frame)
        journal_log(sink->frame, key, sequence, event->time_ms, value);
    else
        journal_image_log(sink->image, key, sequence, event->time_ms, value);
}

OUT_OF_LINE qshm_status emit_changes(struct txn *txn, qshm_error *err)
{
    qshm_store *store = txn->store;
    const struct undo *undo = &txn->undo;
    struct journal_frame frame;
    struct sink sink = {.store = store, .frame = &frame};
    journal_frame_begin(store->journal, txn->totals->journal_head, &frame);

    /* Removals go first, since a new trigger may have the key of one. */
    EACH_UNDO_ENTRY (entry, undo->log)
        if (entry->tag == TAG_TRIGGER)
            emit_trigger_removal(&sink, (const void *)entry->saved,
                                 (const void *)(undo->base + entry->offset));
    /* Oldest first, so that a rebuild meets records in the order in which they were made. */
    for (uint32_t place = UNDO_START; place < undo->end;) {
        const struct undo_entry *entry = undo_entry_at(undo->log, place);
        emit_record(&sink, entry->tag, entry->saved, undo->base + entry->offset);
        place = undo_after(place, entry->length);
    }

    for (uint64_t at = txn->first_event.position; at < txn->totals->events.position;) {
        const struct ring_message *message = ring_at(&store->header->events, at);
        emit_event(&sink, (const void *)message->bytes, message->length, message->sequence);
        at = ring_after(at, message->length);
    }
    if (txn->totals->events.sequence != txn->first_event.sequence)
        put(&sink, TABLE_STORE, bytes_of(STORE_TOTALS), &totals_shape, txn->totals);
    if (frame.overflowed)
        return fail(err, QSHM_EDISK,
                    "the disk has been failing for so long that no more changes can wait for it\n"
                    "Free some room in %s.",
                    store->dir);
    txn->totals->journal_head = journal_frame_end(&frame);
    return QSHM_OK;
}

qshm_status emit_image(qshm_store *store, int dir_fd, const char *path, qshm_error *err)
{
    static const enum tag tag_of[TABLE_COUNT] = {[TABLE_ZONES] = TAG_ZONE,
                                                 [TABLE_CALENDARS] = TAG_CALENDAR,
                                                 [TABLE_QUEUES] = TAG_QUEUE,
                                                 [TABLE_GROUPS] = TAG_GROUP,
                                                 [TABLE_JOBS] = TAG_JOB,
                                                 [TABLE_JOB_STATES] = TAG_JOB,
                                                 [TABLE_JOB_DATA] = TAG_JOB,
                                                 [TABLE_TRIGGERS] = TAG_TRIGGER,
                                                 [TABLE_TRIGGER_STATES] = TAG_TRIGGER,
                                                 [TABLE_EXTRAS] = TAG_TRIGGER};
    const struct header *header = store->header;
    struct sink sink = {.store = store, .table = TABLE_STORE};
    TRY(journal_image_begin(dir_fd, path, &sink.image, err));
    emit_host(&sink, &header->host);
    put(&sink, TABLE_STORE, bytes_of(STORE_TOTALS), &totals_shape, &header->totals);
    put_number(&sink, TABLE_STORE, bytes_of(STORE_ALL_PAUSED), header->counts.all_paused);
    put_number(&sink, TABLE_STORE, bytes_of(STORE_BULK), bulk_number(&header->bulk));

    for (sink.table = TABLE_ZONES; sink.table < TABLE_RUNS; sink.table++) {
        const struct arena *arena = &store->arenas[tag_of[sink.table]];
        EACH_RECORD (slot, arena)
            emit_record(&sink, arena->tag, arena_at(arena, 0), arena_at(arena, slot));
    }
    for (uint32_t slot = 1; slot <= store->run_capacity; slot++)
        emit_run_change(&sink, &store->runs[0], &store->runs[slot]);

    struct event_copy copy;
    uint64_t last = header->totals.events.sequence;
    for (uint64_t sequence = last > RING_MESSAGES ? last - RING_MESSAGES : 1; sequence <= last;
         sequence++)
        emit_event(&sink, (const void *)copy.bytes,
                   ring_read(&header->events, sequence, copy.bytes), sequence);
    return journal_image_end(sink.image, true, err);
}
