/* history.c - lists events, and runs: first those going on, then the ring, then the disk. */
#include "store/cursor.h"
#include "store/directory.h"
#include "store/hold.h"

static bool is_wanted(const qshm_cursor *cursor, const qshm_event *event)
{
    return cursor->filter.job ? event->job && !strcmp(event->job, cursor->job)
                              : cursor_wants_key(cursor, event->job);
}

/* Its length, or 0 if the ring no longer has it. */
static size_t copy_event(qshm_cursor *cursor, uint64_t sequence)
{
    return ring_read(&cursor->store->header->events, sequence, cursor->copy.bytes);
}

static qshm_status unpack_copy(qshm_cursor *cursor, size_t length, uint64_t sequence,
                               qshm_error *err)
{
    if (!event_unpack((const struct event *)cursor->copy.bytes, length, sequence, &cursor->event))
        return fail_damaged(cursor->store, "an event makes no sense", err);
    cursor->reading.item.event = &cursor->event;
    return QSHM_OK;
}

static qshm_status next_event(qshm_cursor *cursor, qshm_error *err)
{
    uint64_t last = ring_published(&cursor->store->header->events);
    while (cursor->sequence < last) {
        uint64_t before = cursor->sequence;
        cursor->sequence = last - before > RING_MESSAGES ? last - RING_MESSAGES + 1 : before + 1;
        size_t length = copy_event(cursor, cursor->sequence);
        /* Asking for all that are kept misses nothing, until the first has been seen. */
        if (cursor->filter.after || cursor->at)
            cursor->missed += cursor->sequence - before - (length != 0);
        if (!length)
            continue;
        qshm_status status = unpack_copy(cursor, length, cursor->sequence, err);
        cursor->at++;
        if (status != QSHM_OK || is_wanted(cursor, &cursor->event)) {
            cursor->event.missed = cursor->missed;
            cursor->missed = 0;
            return status;
        }
    }
    cursor->at++;
    TRY(store_check_current(cursor->store, err));
    return QSHM_NONE;
}

void history_list_events(qshm_cursor *cursor)
{
    uint64_t last = ring_published(&cursor->store->header->events);
    cursor->sequence = cursor->filter.after < last ? cursor->filter.after : last;
    cursor->next = next_event;
}

static qshm_status next_none(qshm_cursor *cursor, qshm_error *err)
{
    (void)cursor, (void)err;
    return QSHM_NONE;
}

/* Holds read the clock before they lock, so times are only nearly in order. */
#define DISORDER_MS 60000

static bool is_past_the_end(qshm_cursor *cursor, int64_t time_ms)
{
    if (cursor->filter.since_ms > DISORDER_MS && time_ms < cursor->filter.since_ms - DISORDER_MS)
        cursor->next = next_none;
    return cursor->next == next_none;
}

static bool is_run_to_show(const qshm_cursor *cursor)
{
    const qshm_event *event = &cursor->event;
    if (event->time_ms < cursor->filter.since_ms || !is_wanted(cursor, event))
        return false;
    for (size_t i = 0; i < cursor->count; i++)
        if (cursor->numbers[i] == event->run_id)
            return false;
    return true;
}

static qshm_status next_on_disk(qshm_cursor *cursor, qshm_error *err)
{
    qshm_bytes value, job = bytes_of(cursor->job);
    if (!cursor->log)
        TRY(journal_log_open(&cursor->store->files, cursor->filter.job ? &job : NULL,
                             cursor->sequence + 1, &cursor->log, err));
    do {
        msgpack_zone_clear(cursor->reading.zone);
        TRY(journal_log_next(cursor->log, &value, err));
        TRY(codec_unpack(value, &event_shape, &cursor->event, cursor->reading.zone, err));
        if (!event_is_sound(&cursor->event) || !cursor->event.job)
            return fail(err, QSHM_ECORRUPT, "a run on record in %s makes no sense",
                        cursor->store->dir);
        if (is_past_the_end(cursor, cursor->event.time_ms))
            return QSHM_NONE;
    } while (!is_run_to_show(cursor));
    cursor->reading.item.run = &cursor->event;
    return QSHM_OK;
}

static qshm_status next_in_ring(qshm_cursor *cursor, qshm_error *err)
{
    bool has_files = cursor->store->settings.durability == QSHM_SYNC;
    uint64_t last = ring_published(&cursor->store->header->events);
    for (; cursor->sequence && last - cursor->sequence < RING_MESSAGES; cursor->sequence--) {
        const struct event *copy = (const struct event *)cursor->copy.bytes;
        size_t length = copy_event(cursor, cursor->sequence);
        if (!length && has_files)
            break;
        if (!length) /* a restore leaves gaps */
            continue;
        if (is_past_the_end(cursor, copy->time_ms))
            return QSHM_NONE;
        /* Most are passed over, and need not be unpacked for that. */
        if (!event_is_history(copy) || (cursor->filter.job && strcmp(copy->text, cursor->job) != 0))
            continue;
        qshm_status status = unpack_copy(cursor, length, cursor->sequence, err);
        if (status != QSHM_OK || is_run_to_show(cursor)) {
            cursor->sequence--;
            return status;
        }
    }
    cursor->next = cursor->sequence && has_files ? next_on_disk : next_none;
    return cursor->next(cursor, err);
}

/* The ring's end is read after these, so a run that ends meanwhile is not lost; its id, noted
 * here, keeps it from being shown twice. */
static qshm_status next_running(qshm_cursor *cursor, qshm_error *err)
{
    while (cursor->slot < cursor->store->run_capacity) {
        qshm_status status = read_run(&cursor->reading, ++cursor->slot, err);
        if (status == QSHM_NONE ||
            (status == QSHM_OK && !is_wanted(cursor, cursor->reading.item.run)))
            continue;
        if (status == QSHM_OK)
            cursor->numbers[cursor->count++] = cursor->reading.item.run->run_id;
        return status;
    }
    cursor->sequence = ring_published(&cursor->store->header->events);
    cursor->next = cursor->filter.running ? next_none : next_in_ring;
    return cursor->next(cursor, err);
}

qshm_status history_list_runs(qshm_cursor *cursor, qshm_error *err)
{
    cursor->numbers = malloc(cursor->store->run_capacity * sizeof *cursor->numbers);
    cursor->next = next_running;
    return cursor->numbers ? QSHM_OK : fail_memory(err);
}
