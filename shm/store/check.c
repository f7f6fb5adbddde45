/* The check stops after the first stage that finds a fault. The last stage reads as readers do. */
#include "store/check.h"

#include "store/checking.h"
#include "store/event.h"
#include "store/hold.h"
#include "store/read.h"

static const char *reads_well(struct check *check, read_fn *read, uint32_t slot)
{
    struct reading reading = {check->store, check->zone, {0}};
    qshm_status status = read(&reading, slot, NULL);
    REQUIRE(status != QSHM_ECORRUPT, "its definition makes no sense");
    struct calendar compiled;
    REQUIRE(read != read_calendar || status != QSHM_OK ||
                (calendar_compile(reading.item.calendar->calendar, &compiled, NULL) == QSHM_OK &&
                 !memcmp((const char *)&compiled,
                         (const char *)&check->store->compiled_calendars[slot], sizeof compiled)),
            "its compiled form does not fit its definition");
    return NULL;
}

static void check_events(struct check *check)
{
    const struct ring *ring = &check->store->header->events;
    struct event_copy copy;
    qshm_event event;
    uint64_t last = ring_published(ring);
    for (uint64_t sequence = last; sequence && last - sequence < RING_MESSAGES; sequence--) {
        size_t length = ring_read(ring, sequence, copy.bytes);
        if (length && !event_unpack((const struct event *)copy.bytes, length, sequence, &event))
            check_note(check, "events", 0, "one makes no sense");
    }
}

static void check_definitions(struct check *check)
{
    static read_fn *const readers[] = {
        [TAG_JOB] = read_job, [TAG_TRIGGER] = read_trigger, [TAG_CALENDAR] = read_calendar};
    for (unsigned tag = TAG_JOB; tag <= TAG_CALENDAR; tag++)
        EACH_RECORD (slot, &check->store->arenas[tag])
            if (readers[tag])
                check_note(check, record_nouns[tag], slot, reads_well(check, readers[tag], slot));
}

static void check_arenas(struct check *check)
{
    for (unsigned tag = TAG_JOB; tag < ARENA_COUNT; tag++)
        check_note(check, record_nouns[tag], 0,
                   arena_check(&check->store->arenas[tag], &check->indexed[tag]));
}

/* Not a hold: that would trust the segment, and write to it. */
static qshm_status check_locked(struct check *check, qshm_error *err)
{
    static void (*const stages[])(struct check *) = {check_arenas, check_fields, check_links,
                                                     check_definitions, check_events};
    qshm_store *store = check->store;
    struct mutex *lock = &store->header->lock;
    if (!check_note(check, "header", 0,
                    mutex_is_sound(lock) ? NULL : "the store's lock is damaged"))
        return QSHM_OK;
    qshm_status status = store_lock(store, err);
    if (status == QSHM_ECORRUPT)
        check_note(check, "undo log", 0, "it makes no sense");
    if (status != QSHM_OK)
        return status == QSHM_ECORRUPT ? QSHM_OK : status;
    for (size_t stage = 0; stage < sizeof stages / sizeof *stages && !check->faults; stage++) {
        stages[stage](check);
        mutex_show_progress(lock);
    }
    mutex_unlock(lock);
    return QSHM_OK;
}

static qshm_status fail_checked(const qshm_store *store, const char *fault, qshm_error *err)
{
    return fail(
        err, QSHM_ECORRUPT, "the segment of the store in %s is damaged (%s)\n%s", store->dir, fault,
        store->settings.durability == QSHM_SYNC
            ? "It is rebuilt from disk when the store is next opened; pools do that by themselves."
            : MEMORY_STORE_IS_LOST);
}

qshm_status store_check_segment(qshm_store *store, qshm_note_fn *report, void *context,
                                qshm_error *err)
{
    struct check check = {
        .store = store,
        .blob_uses = calloc(store->blobs.capacity + (size_t)1, sizeof *check.blob_uses),
        .group_uses = calloc(store->settings.groups + (size_t)1, sizeof *check.group_uses),
        .calendar_uses = calloc(store->settings.calendars + (size_t)1, sizeof *check.calendar_uses),
        .queue_uses = calloc(store->settings.queues + (size_t)1, sizeof *check.queue_uses),
        .trigger_has_run = calloc(store->arenas[TAG_TRIGGER].capacity + (size_t)1, 1),
        .zone = msgpack_zone_new(MSGPACK_ZONE_CHUNK_SIZE),
    };
    bool ready = check.blob_uses && check.group_uses && check.calendar_uses && check.queue_uses &&
                 check.trigger_has_run && check.zone;
    qshm_status status = ready ? check_locked(&check, err) : fail_memory(err);
    free(check.blob_uses);
    free(check.group_uses);
    free(check.calendar_uses);
    free(check.queue_uses);
    free(check.trigger_has_run);
    msgpack_zone_free(check.zone);
    for (uint32_t i = 0; report && i < check.faults && i < NOTES_MAX; i++)
        report(context, check.notes[i]);
    return status == QSHM_OK && check.faults ? fail_checked(store, check.notes[0], err) : status;
}

qshm_status qshm_check(qshm_store *store, qshm_note_fn *report, void *context, qshm_error *err)
{
    TRY(store_check_writable(store, err));
    qshm_status status = store_check_segment(store, report, context, err);
    if (status == QSHM_OK && store_flush(store, NULL) == QSHM_ECORRUPT)
        status = fail_checked(store, "journal: a frame that awaits its flush is broken", err);
    if (status == QSHM_ECORRUPT && store->journal)
        __atomic_store_n(&store->header->mapping.retired, true, __ATOMIC_RELEASE);
    if (status != QSHM_OK || !store->journal)
        return status;
    qshm_error found = {0};
    status = journal_verify(store->journal, &found);
    if (status == QSHM_ECORRUPT && report)
        report(context, found.message);
    if (status != QSHM_OK && err)
        *err = found;
    return status;
}
