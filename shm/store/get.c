/* get.c - looks at one thing: a job, a trigger, a calendar, or the store as a whole. */
#include "base/sized.h"
#include "store/directory.h"
#include "store/hold.h"
#include "store/read.h"

#define ZONE_BYTES 4000

/* What qshm_free is given: the info, after the zone that holds all that it points to. */
struct owned {
    msgpack_zone *zone;
    union {
        qshm_job_info job;
        qshm_trigger_info trigger;
        qshm_calendar_info calendar;
    } info;
};

static const struct kind {
    const char *noun;
    read_fn *read;
    size_t info_size;
} kinds[] = {
    [TAG_JOB] = {"job", read_job, sizeof(qshm_job_info)},
    [TAG_TRIGGER] = {"trigger", read_trigger, sizeof(qshm_trigger_info)},
    [TAG_CALENDAR] = {"calendar", read_calendar, sizeof(qshm_calendar_info)},
};

static qshm_status find_and_read(struct reading *reading, enum tag tag, const struct key *key,
                                 qshm_error *err)
{
    const qshm_store *store = reading->store;
    char wanted[KEY_ROOM];
    if (tag != TAG_CALENDAR)
        key_format(key, wanted);
    /* The slot may be given to another between finding and reading it. */
    for (uint32_t slot, tried = 0, misses = 0; misses < 3;
         misses = slot == tried ? misses + 1 : 0, tried = slot) {
        slot = tag == TAG_CALENDAR ? index_look_up(&store->arenas[tag], &store->undo, 0, key->name)
                                   : key_look_up(store, tag, key);
        if (!slot)
            break;
        qshm_status status = kinds[tag].read(reading, slot, err);
        if (status == QSHM_NONE)
            continue;
        qshm_item item = reading->item;
        if (status != QSHM_OK ||
            (tag == TAG_CALENDAR ? bytes_equal(bytes_of(item.calendar->calendar->name), key->name)
             : tag == TAG_JOB
                 ? !strcmp(item.job->job->key, wanted)
                 : !strcmp(item.trigger->trigger->key, wanted) && !item.trigger->attempt))
            return status;
    }
    return fail_not_found(kinds[tag].noun, key, err);
}

static qshm_status get(qshm_store *store, enum tag tag, const char *text, void *info,
                       qshm_error *err)
{
    struct key key = {.name = bytes_of(text)};
    void *result = NULL;
    if (info)
        memcpy(info, &result, sizeof result);
    TRY(tag == TAG_CALENDAR ? name_check(text, kinds[tag].noun, err)
                            : key_parse(text, kinds[tag].noun, &key, err));
    TRY(store_check_in_service(store, err));
    struct reading reading = {store, msgpack_zone_new(ZONE_BYTES), {0}};
    qshm_status status = reading.zone ? find_and_read(&reading, tag, &key, err) : fail_memory(err);
    struct owned *owned =
        status == QSHM_OK && info ? msgpack_zone_malloc(reading.zone, sizeof *owned) : NULL;
    if (!owned) {
        msgpack_zone_free(reading.zone);
        return status == QSHM_OK && info ? fail_memory(err) : status;
    }
    owned->zone = reading.zone;
    result = memcpy(&owned->info, reading.item.job, kinds[tag].info_size);
    memcpy(info, &result, sizeof result);
    return QSHM_OK;
}

qshm_status qshm_get_job(qshm_store *store, const char *key, qshm_job_info **info, qshm_error *err)
{
    return get(store, TAG_JOB, key, info, err);
}

qshm_status qshm_get_trigger(qshm_store *store, const char *key, qshm_trigger_info **info,
                             qshm_error *err)
{
    return get(store, TAG_TRIGGER, key, info, err);
}

qshm_status qshm_get_calendar(qshm_store *store, const char *name, qshm_calendar_info **info,
                              qshm_error *err)
{
    return get(store, TAG_CALENDAR, name, info, err);
}

void qshm_free(void *info)
{
    if (info)
        msgpack_zone_free(((struct owned *)((char *)info - offsetof(struct owned, info)))->zone);
}

static qshm_usage usage_of(const qshm_store *store, enum tag tag)
{
    struct arena_state state;
    view_record(&store->undo, &state, store->arenas[tag].state, sizeof state);
    return (qshm_usage){state.used, store->arenas[tag].capacity};
}

qshm_status qshm_get_info(qshm_store *store, qshm_info *given, qshm_error *err)
{
    const struct header *header = store->header;
    const struct settings *settings = &store->settings;
    struct tally tally = header->tally;
    struct counts counts;
    if (given->size < offsetof(qshm_info, dir) || given->size > 4096)
        return fail(err, QSHM_EINVAL, "qshm_info has size %u\nSet .size = sizeof(qshm_info).",
                    given->size);
    TRY(store_check_current(store, err));
    view_record(&store->undo, &counts, &header->counts, sizeof counts);
    qshm_info info = {
        .size = given->size,
        .durability = settings->durability,
        .dir = store->dir,
        .segment = store->mapping.fd >= 0 ? store->mapping.name : NULL,
        .segment_bytes = store->mapping.size,
        .now_ms = store_now(store),
        .jobs = {counts.jobs, settings->jobs},
        .triggers = {counts.triggers, settings->triggers},
        .calendars = usage_of(store, TAG_CALENDAR),
        .groups = usage_of(store, TAG_GROUP),
        .queues = usage_of(store, TAG_QUEUE),
        .workers = {counts.workers, settings->workers},
        .runs = {0, store->run_capacity},
        .data_bytes = {header->blobs.used * sizeof(union chunk),
                       store->blobs.capacity * sizeof(union chunk)},
        .paused_triggers = counts.paused,
        .error_triggers = counts.errors,
        .complete_triggers = counts.complete,
        .failing_jobs = counts.failing,
        .last_event = ring_published(&header->events),
        .built_ms = header->built_ms,
        .fires = tally.fires,
        .repairs = tally.repairs,
        .lateness_sum_ms = tally.lateness_sum_ms,
        .lock_holder = mutex_holder(&header->lock),
        .holds = header->lock.holds,
        .created = store->created,
        .all_paused = counts.all_paused,
        .unlinked = mapping_is_unlinked(&store->mapping),
    };
    memcpy(info.outcomes, tally.outcomes, sizeof info.outcomes);
    memcpy(info.lateness, tally.lateness, sizeof info.lateness);
    for (uint32_t slot = 1; slot <= store->run_capacity; slot++) {
        struct run run;
        view_record(&store->undo, &run, &store->runs[slot], sizeof run);
        info.runs.used += run.state != RUN_FREE;
    }
    if (store->journal) {
        info.disk_errno = journal_failure(store->journal);
        if (!info.lock_holder)
            info.lock_holder = journal_holder(store->journal);
    }
    memcpy(given, &info, given->size < sizeof info ? given->size : sizeof info);
    return QSHM_OK;
}
