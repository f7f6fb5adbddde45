#include "store/read.h"

#include "store/data.h"
#include "store/extra.h"
#include "store/hold.h"
#include "store/order.h"

/* Repeats its body until that has seen one version of the record from start to end. */
#define READ_CONSISTENTLY(view, store, record)                                                     \
    for (bool view##_done = false;                                                                 \
         !view##_done && (view_begin(&(view), &(store)->undo, (const uint32_t *)(record)), true);  \
         view##_done = view_end(&(view)))

static void *make(msgpack_zone *zone, size_t size)
{
    void *made = msgpack_zone_malloc(zone, size);
    return made ? memset(made, 0, size) : NULL;
}

/* A copy has a NUL after its bytes. Without memory it is empty, and `*failed` is set. */
static qshm_bytes copy_blob(const struct reading *reading, uint32_t blob, bool *failed)
{
    size_t length = blob_length(&reading->store->blobs, blob);
    char *copy = length ? msgpack_zone_malloc(reading->zone, length + 1) : NULL;
    *failed |= length && !copy;
    if (!copy)
        return (qshm_bytes){0};
    blob_copy(&reading->store->blobs, blob, copy, length);
    copy[length] = 0;
    return (qshm_bytes){copy, length};
}

/* The name of a record that the viewed one keeps in use, or NULL for slot 0. */
static const char *name_at(const qshm_store *store, const struct view *view, enum tag tag,
                           uint32_t slot, char *text)
{
    struct record record;
    view_copy(view, &record, arena_peek(&store->arenas[tag], slot), sizeof record);
    return name_of(store, &record, text) ? text : NULL;
}

static uint32_t marks_of(const qshm_store *store, uint32_t slot)
{
    struct group group;
    view_record(&store->undo, &group, arena_peek(&store->arenas[TAG_GROUP], slot), sizeof group);
    return group.marks;
}

static int64_t sane_time(int64_t ms)
{
    return ms < 0 ? 0 : ms > TIME_MAX_MS ? TIME_MAX_MS : ms;
}

static size_t count_strings(qshm_bytes bytes)
{
    size_t count = 0;
    for (size_t i = 0; i < bytes.length; i++)
        count += !((const char *)bytes.bytes)[i];
    return count;
}

qshm_status read_job(struct reading *reading, uint32_t slot, qshm_error *err)
{
    const qshm_store *store = reading->store;
    const struct job *at = arena_peek(&store->arenas[TAG_JOB], slot);
    struct {
        qshm_job_info info;
        qshm_job job;
        char key[KEY_ROOM];
    } *out = NULL;
    struct job job = {0};
    struct view view;
    qshm_bytes terms = {0}, command = {0};
    bool failed = false;
    READ_CONSISTENTLY(view, store, at)
    {
        view_copy(&view, &job, at, sizeof job);
        if (!(job.flags & JOB_LIVE))
            continue;
        msgpack_zone_clear(reading->zone);
        out = make(reading->zone, sizeof *out);
        if (!out)
            return fail_memory(err);
        struct trigger head;
        view_copy(&view, &head, arena_peek(&store->arenas[TAG_TRIGGER], job.head), sizeof head);
        out->info.next_fire_ms = sane_time(head.progress.next_ms);
        key_of(store, &view, &job.record, out->key);
        terms = copy_blob(reading, job.terms, &failed);
        command = copy_blob(reading, job.command, &failed);
        out->job.data = copy_blob(reading, job.data, &failed);
        out->info.declared_data = job.data == job.declared_data
                                      ? out->job.data
                                      : copy_blob(reading, job.declared_data, &failed);
    }
    if (!(job.flags & JOB_LIVE))
        return QSHM_NONE;
    size_t count = count_strings(terms) + count_strings(command) + 2;
    const char **pointers = msgpack_zone_malloc(reading->zone, count * sizeof *pointers);
    if (failed || !pointers)
        return fail_memory(err);
    if (!job_unpack(terms, command, pointers, count, &out->job, &out->info.source) ||
        data_check(out->job.data, NULL) ||
        (job.data != job.declared_data && data_check(out->info.declared_data, NULL)))
        return fail_damaged(store, "a job's definition makes no sense", err);
    job_set_options(&out->job, job.flags);
    out->job.key = out->key;
    out->info.job = &out->job;
    out->info.last_success_ms = sane_time(job.last_success_ms);
    out->info.last_failure_ms = sane_time(job.last_failure_ms);
    out->info.failures = job.failures;
    out->info.running = job.running;
    out->info.triggers = job.trigger_count;
    out->info.group_paused = marks_of(store, job.record.scope) & MARK_JOBS;
    reading->item.job = &out->info;
    return QSHM_OK;
}

struct trigger_out {
    qshm_trigger_info info;
    qshm_trigger trigger;
    char key[KEY_ROOM], job[KEY_ROOM];
    char queue[NAME_ROOM + 1], calendar[NAME_ROOM + 1], zone[NAME_ROOM + 1];
};

static void read_job_of(const qshm_store *store, const struct trigger *trigger, struct job *job,
                        struct trigger_out *out)
{
    const struct job *at = arena_peek(&store->arenas[TAG_JOB], trigger->job);
    struct view view;
    READ_CONSISTENTLY(view, store, at)
    {
        view_copy(&view, job, at, sizeof *job);
        key_of(store, &view, &job->record, out->job);
        name_at(store, &view, TAG_QUEUE, job->queue, out->queue);
    }
}

static bool describe_extra(const struct trigger *record, struct trigger_out *out)
{
    out->trigger = (qshm_trigger){.size = sizeof out->trigger,
                                  .kind = QSHM_SIMPLE,
                                  .count = 1,
                                  .misfire = QSHM_MISFIRE_IGNORE,
                                  .priority = record->priority,
                                  .priority_set = true,
                                  .data = out->trigger.data};
    out->info.start_ms = out->trigger.start_ms = sane_time(record->extra.scheduled_ms);
    out->info.cause = record->extra.cause;
    out->info.attempt = record->extra.attempt;
    return record->extra.cause <= QSHM_CAUSE_RECOVERY;
}

static bool describe_schedule(const qshm_store *store, const struct trigger *record,
                              qshm_bytes plan, struct trigger_out *out)
{
    uint16_t zone;
    if (!trigger_unpack(record, plan, &out->trigger, &zone, &out->info.source))
        return false;
    out->trigger.zone = name_at(store, NULL, TAG_ZONE, zone, out->zone);
    out->info.start_ms = sane_time(record->progress.start_ms);
    out->info.previous_fire_ms = sane_time(record->progress.previous_ms);
    out->info.times_fired = record->progress.times_fired;
    return true;
}

qshm_status read_trigger(struct reading *reading, uint32_t slot, qshm_error *err)
{
    static const char *const reasons[REASON_COUNT] = {
        [REASON_BY_RUN] = "a run of its job asked for that",
        [REASON_CALENDAR] = "its calendar seems to exclude every one of its times",
        [REASON_ZONE] = "its time zone is not installed on this host"};
    const qshm_store *store = reading->store;
    const struct trigger *at = arena_peek(&store->arenas[TAG_TRIGGER], slot);
    struct trigger_out *out = NULL;
    struct trigger trigger = {0};
    struct job job = {0};
    struct view view;
    qshm_bytes plan = {0};
    bool failed = false;
    READ_CONSISTENTLY(view, store, at)
    {
        view_copy(&view, &trigger, at, sizeof trigger);
        if (!(trigger.flags & TRIGGER_LIVE))
            continue;
        msgpack_zone_clear(reading->zone);
        out = msgpack_zone_malloc(reading->zone, sizeof *out);
        if (!out)
            return fail_memory(err);
        memset(out, 0, offsetof(struct trigger_out, key));
        key_of(store, &view, &trigger.record, out->key);
        read_job_of(store, &trigger, &job, out);
        out->trigger.calendar =
            name_at(store, &view, TAG_CALENDAR, trigger.calendar, out->calendar);
        out->trigger.data = copy_blob(reading, trigger.data, &failed);
        plan = copy_blob(reading, trigger.plan, &failed);
    }
    bool is_extra = trigger.flags & TRIGGER_EXTRA;
    if (!(trigger.flags & TRIGGER_LIVE) || (is_extra && !trigger.extra.due_ms))
        return QSHM_NONE;
    if (failed)
        return fail_memory(err);
    if (!(is_extra ? describe_extra(&trigger, out)
                   : describe_schedule(store, &trigger, plan, out)) ||
        !qshm_word(QSHM_WORDS_STATE, trigger.state) || trigger.reason >= REASON_COUNT ||
        data_check(out->trigger.data, NULL))
        return fail_damaged(store, "a trigger's definition makes no sense", err);
    qshm_trigger_info *info = &out->info;
    out->trigger.key = out->key;
    out->trigger.job = out->job;
    info->trigger = &out->trigger;
    info->queue = out->queue;
    info->state = !job.busy                       ? trigger.state
                  : trigger.state == QSHM_WAITING ? QSHM_BLOCKED
                  : trigger.state == QSHM_PAUSED  ? QSHM_PAUSED_BLOCKED
                                                  : trigger.state;
    info->reason = trigger.state == QSHM_ERROR ? reasons[trigger.reason] : NULL;
    info->next_fire_ms = sane_time(trigger.progress.next_ms);
    info->due_ms = info->next_fire_ms ? sane_time(info->next_fire_ms + trigger.delay_ms) : 0;
    info->group_paused = marks_of(store, trigger.record.scope) & MARK_TRIGGERS;
    info->job_group_paused = marks_of(store, job.record.scope) & MARK_JOBS;
    reading->item.trigger = info;
    return QSHM_OK;
}

static bool calendar_is_sound(const qshm_calendar *calendar)
{
    if (!calendar || !calendar->name)
        return false;
    for (; calendar; calendar = calendar->base)
        if (!calendar->zone || !qshm_word(QSHM_WORDS_CALENDAR_KIND, (int)calendar->kind) ||
            !calendar->cron != (calendar->kind != QSHM_CALENDAR_CRON))
            return false;
    return true;
}

qshm_status read_calendar(struct reading *reading, uint32_t slot, qshm_error *err)
{
    const qshm_store *store = reading->store;
    const struct named_calendar *at = arena_peek(&store->arenas[TAG_CALENDAR], slot);
    struct named_calendar calendar = {0};
    struct view view;
    qshm_bytes definition = {0}, source = {0};
    bool failed = false;
    READ_CONSISTENTLY(view, store, at)
    {
        msgpack_zone_clear(reading->zone);
        view_copy(&view, &calendar, at, sizeof calendar);
        definition = copy_blob(reading, calendar.definition, &failed);
        source = copy_blob(reading, calendar.source, &failed);
    }
    if (!calendar.definition)
        return QSHM_NONE;
    struct request request;
    qshm_calendar_info *info = make(reading->zone, sizeof *info);
    if (failed || !info)
        return fail_memory(err);
    if (codec_unpack(definition, &request_shape, &request, reading->zone, NULL) ||
        !calendar_is_sound(request.calendar))
        return fail_damaged(store, "a calendar's definition makes no sense", err);
    *info = (qshm_calendar_info){request.calendar, source.bytes, calendar.triggers};
    reading->item.calendar = info;
    return QSHM_OK;
}

/* Copies a record, and makes room for its info followed by its name. NULL if there is no memory. */
static void *read_named(struct reading *reading, enum tag tag, uint32_t slot, struct record *copy,
                        size_t info_size)
{
    const struct arena *arena = &reading->store->arenas[tag];
    struct view view;
    msgpack_zone_clear(reading->zone);
    char *info = msgpack_zone_malloc(reading->zone, info_size + KEY_ROOM);
    READ_CONSISTENTLY(view, reading->store, arena_peek(arena, slot))
    {
        view_copy(&view, copy, arena_peek(arena, slot), arena->record_size);
        if (info)
            name_of(reading->store, copy, info + info_size);
    }
    return info;
}

qshm_status read_group(struct reading *reading, uint32_t slot, qshm_error *err)
{
    struct group group = {0};
    qshm_group_info *info = read_named(reading, TAG_GROUP, slot, &group.record, sizeof *info);
    if (!info)
        return fail_memory(err);
    *info = (qshm_group_info){(const char *)(info + 1), group.jobs, group.triggers,
                              group.marks & MARK_JOBS, group.marks & MARK_TRIGGERS};
    reading->item.group = info;
    return group.jobs || group.triggers || group.marks ? QSHM_OK : QSHM_NONE;
}

qshm_status read_queue(struct reading *reading, uint32_t slot, qshm_error *err)
{
    struct queue queue = {0};
    struct due_entry first = {0};
    qshm_queue_info *info = read_named(reading, TAG_QUEUE, slot, &queue.record, sizeof *info);
    if (!info)
        return fail_memory(err);
    due_peek(&reading->store->due, &reading->store->due_trees[slot], UINT64_MAX, &first, 1);
    *info = (qshm_queue_info){(const char *)(info + 1),
                              sane_time(entry_due_ms(&first)),
                              queue.jobs,
                              queue.workers,
                              queue.runs,
                              queue.limit};
    reading->item.queue = info;
    return queue.record.serial ? QSHM_OK : QSHM_NONE;
}

qshm_status read_worker(struct reading *reading, uint32_t slot, qshm_error *err)
{
    const qshm_store *store = reading->store;
    struct worker worker = {0};
    struct view view;
    qshm_worker_info *info = NULL;
    READ_CONSISTENTLY(view, store, &store->workers[slot])
    {
        view_copy(&view, &worker, &store->workers[slot], sizeof worker);
        uint32_t count = worker.queue_count <= QSHM_WORKER_QUEUES_MAX ? worker.queue_count : 0;
        msgpack_zone_clear(reading->zone);
        info = make(reading->zone, sizeof *info + (count + 1) * (sizeof(char *) + NAME_ROOM + 1));
        if (!info)
            return fail_memory(err);
        const char **queues = (const char **)(info + 1);
        char *text = (char *)(queues + count + 1);
        for (uint32_t i = 0; i < count; i++, text += NAME_ROOM + 1)
            queues[i] = name_at(store, &view, TAG_QUEUE, worker.queues[i], text) ? text : "";
        info->queues = queues;
    }
    if (!worker.pid || !info)
        return QSHM_NONE;
    info->id = slot;
    info->pid = worker.pid;
    info->tid = worker.tid;
    info->started_ms = sane_time(worker.started_ms);
    info->fires = store->seats[slot].fires;
    info->alive = mutex_holder(&store->seats[slot].life);
    for (uint32_t shared = store->settings.workers; shared <= store->run_capacity; shared++) {
        struct run run; /* its own slot stands in for the one before the shared ones */
        view_record(&store->undo, &run,
                    &store->runs[shared > store->settings.workers ? shared : slot], sizeof run);
        info->runs += run.state != RUN_FREE && run.worker == slot;
    }
    reading->item.worker = info;
    return QSHM_OK;
}

/* For a record that the viewed run keeps, but that may change on its own. */
static void read_kept(const qshm_store *store, enum tag tag, uint32_t slot, struct record *copy,
                      char *key)
{
    const struct arena *arena = &store->arenas[tag];
    struct view view;
    READ_CONSISTENTLY(view, store, arena_peek(arena, slot))
    {
        view_copy(&view, copy, arena_peek(arena, slot), arena->record_size);
        key_of(store, &view, copy, key);
    }
}

qshm_status read_run(struct reading *reading, uint32_t slot, qshm_error *err)
{
    const qshm_store *store = reading->store;
    struct {
        qshm_event event;
        char job[KEY_ROOM], trigger[KEY_ROOM];
    } * out;
    struct run run = {0};
    struct job job;
    struct trigger trigger = {0};
    struct view view;
    msgpack_zone_clear(reading->zone);
    out = msgpack_zone_malloc(reading->zone, sizeof *out);
    if (!out)
        return fail_memory(err);
    READ_CONSISTENTLY(view, store, &store->runs[slot])
    {
        view_copy(&view, &run, &store->runs[slot], sizeof run);
        if (run.state < RUN_RUNNING)
            continue;
        read_kept(store, TAG_JOB, run.job, &job.record, out->job);
        read_kept(store, TAG_TRIGGER, run.trigger, &trigger.record, out->trigger);
    }
    if (run.state < RUN_RUNNING)
        return QSHM_NONE;
    struct extra attempt = extra_of(&trigger, 0);
    out->event = (qshm_event){
        .kind = QSHM_EVENT_FIRED,
        .subject = QSHM_RUNS,
        .job = out->job,
        .trigger = out->trigger,
        .message =
            run.state == RUN_ORPHANED ? "its worker died; waiting for its processes to end" : NULL,
        .time_ms = sane_time(run.started_ms),
        .pid = run.pid,
        .uid = store->uid,
        .run_id = run.id,
        .ticket = attempt.ticket,
        .scheduled_ms = sane_time(run.scheduled_ms),
        .started_ms = sane_time(run.started_ms),
        .outcome = QSHM_OUTCOME_RUNNING,
        .cause = attempt.cause <= QSHM_CAUSE_RECOVERY ? attempt.cause : QSHM_CAUSE_SCHEDULE,
        .attempt = attempt.attempt,
    };
    reading->item.run = &out->event;
    return QSHM_OK;
}

union declarable {
    struct trigger trigger;
    struct job job;
    struct named_calendar calendar;
    struct record record;
};

static uint32_t blob_with_source(enum tag tag, const union declarable *record)
{
    if (tag == TAG_JOB)
        return record->job.terms;
    if (tag == TAG_CALENDAR)
        return record->calendar.source;
    return record->trigger.flags & TRIGGER_DECLARED ? record->trigger.plan : 0;
}

static size_t key_if_declared(struct declared *declared, const void *at, char *key)
{
    const qshm_store *store = declared->store;
    enum tag tag = declared->tag;
    struct reading reading = {store, declared->zone, {0}};
    union declarable copy = {0};
    struct view view;
    size_t length = 0;
    bool failed = false, is_ours = false;
    READ_CONSISTENTLY(view, store, at)
    {
        msgpack_zone_clear(declared->zone);
        view_copy(&view, &copy, at, store->arenas[tag].record_size);
        qshm_bytes found = copy_blob(&reading, blob_with_source(tag, &copy), &failed);
        is_ours = bytes_equal(tag == TAG_CALENDAR ? found : source_at_end(found),
                              bytes_of(declared->source));
        length = tag == TAG_CALENDAR ? name_of(store, &copy.record, key)
                                     : key_of(store, &view, &copy.record, key);
    }
    return is_ours && (tag != TAG_TRIGGER || copy.trigger.flags & TRIGGER_LIVE) ? length : 0;
}

size_t read_next_declared(struct declared *declared, char *key)
{
    const qshm_store *store = declared->store;
    const struct arena *arena = &store->arenas[declared->tag];
    uint8_t stamp = stamp_of_source(store, bytes_of(declared->source));
    size_t length = 0;
    for (uint32_t high; !length && declared->slot < (high = arena_high(arena));) {
        declared->slot++;
        if (declared->tag <= TAG_TRIGGER) {
            const uint8_t *stamps = store->source_stamps[declared->tag];
            const uint8_t *found =
                memchr(stamps + declared->slot, stamp, high - declared->slot + 1);
            declared->slot = found ? (uint32_t)(found - stamps) : high;
        }
        length = key_if_declared(declared, arena_at(arena, declared->slot), key);
    }
    return length;
}
