/* list.c - cursors. A listing goes through an arena slot by slot, or, where the filter names one
 * job or group, along that record's list. */
#include "base/census.h"
#include "base/hash.h"
#include "base/sized.h"
#include "store/cursor.h"
#include "store/hold.h"
#include "store/order.h"
#include "store/trigger.h"

#define SOONEST_MAX 100000

static const struct {
    enum tag tag;
    read_fn *read;
} sources[] = {
    [QSHM_JOBS] = {TAG_JOB, read_job},
    [QSHM_TRIGGERS] = {TAG_TRIGGER, read_trigger},
    [QSHM_CALENDARS] = {TAG_CALENDAR, read_calendar},
    [QSHM_QUEUES] = {TAG_QUEUE, read_queue},
    [QSHM_GROUPS] = {TAG_GROUP, read_group},
    [QSHM_WORKERS] = {TAG_WORKER, read_worker},
};

static bool is_wanted(const qshm_cursor *cursor)
{
    qshm_item item = cursor->reading.item;
    switch (cursor->subject) {
    case QSHM_JOBS:
        return cursor_wants_key(cursor, item.job->job->key) &&
               (!cursor->filter.job || !strcmp(item.job->job->key, cursor->job));
    case QSHM_TRIGGERS:
        return cursor_wants_key(cursor, item.trigger->trigger->key) &&
               (cursor->filter.extra_fires || !item.trigger->attempt) &&
               (!cursor->filter.job || !strcmp(item.trigger->trigger->job, cursor->job));
    case QSHM_GROUPS:
        return cursor_wants_key(cursor, item.group->name);
    default:
        return true;
    }
}

static qshm_status read_if_wanted(qshm_cursor *cursor, uint32_t slot, qshm_error *err)
{
    TRY(sources[cursor->subject].read(&cursor->reading, slot, err));
    return is_wanted(cursor) ? QSHM_OK : QSHM_NONE;
}

static qshm_status next_in_arena(qshm_cursor *cursor, qshm_error *err)
{
    const qshm_store *store = cursor->store;
    enum tag tag = sources[cursor->subject].tag;
    qshm_status status = QSHM_NONE;
    while (status == QSHM_NONE &&
           cursor->slot <
               (tag == TAG_WORKER ? store->settings.workers : arena_high(&store->arenas[tag])))
        status = read_if_wanted(cursor, ++cursor->slot, err);
    return status;
}

/* One record of the cursor's list, as far as the walk needs it. */
struct member {
    uint64_t place; /* rises along the list; 0 if it is not in it */
    struct link link;
};

static struct member member_at(const qshm_cursor *cursor, uint32_t slot)
{
    const qshm_store *store = cursor->store;
    if (cursor->subject == QSHM_JOBS) {
        struct job job;
        view_record(&store->undo, &job, arena_peek(&store->arenas[TAG_JOB], slot), sizeof job);
        return (struct member){
            job.flags & JOB_LIVE && job.record.scope == cursor->owner ? job.record.serial : 0,
            job.in_group};
    }
    struct trigger trigger;
    view_record(&store->undo, &trigger, arena_peek(&store->arenas[TAG_TRIGGER], slot),
                sizeof trigger);
    bool belongs = trigger.flags & TRIGGER_LIVE &&
                   (cursor->filter.job ? trigger.job : trigger.record.scope) == cursor->owner;
    uint64_t place = cursor->filter.job ? place_in_job(&trigger) : trigger.record.serial;
    return (struct member){belongs ? place : 0,
                           cursor->filter.job ? trigger.in_job : trigger.in_group};
}

static uint32_t first_member(const qshm_cursor *cursor)
{
    const qshm_store *store = cursor->store;
    if (cursor->filter.job) {
        struct job job;
        view_record(&store->undo, &job, job_at(store, cursor->owner), sizeof job);
        return job.first_trigger;
    }
    struct group group;
    view_record(&store->undo, &group, group_at(store, cursor->owner), sizeof group);
    return cursor->subject == QSHM_JOBS ? group.first_job : group.first_trigger;
}

/* If the cursor's record has left the list, its place is found again from the start.
 * Returns the slot after the cursor's, or 0 at the end. */
static uint32_t step_along(qshm_cursor *cursor)
{
    uint32_t slot = cursor->slot, last_miss = 0;
    uint64_t place = cursor->place;
    for (int same_misses = 0; same_misses < 1000;) { /* or the list is damaged, not just busy */
        struct member here = member_at(cursor, slot);
        bool placed = slot && here.place == place;
        uint32_t next = placed ? here.link.next : first_member(cursor);
        if (!next && !placed)
            return 0;
        struct member after = member_at(cursor, next);
        if (!after.place ||
            (placed ? after.link.previous != slot || member_at(cursor, slot).place != place
                    : first_member(cursor) != next)) {
            same_misses = next == last_miss ? same_misses + 1 : 0;
            last_miss = next;
            continue;
        }
        if (placed && after.place <= place) /* round to the first again */
            return 0;
        slot = next;
        place = after.place;
        if (place > cursor->place) {
            cursor->place = place;
            return cursor->slot = slot;
        }
    }
    return 0;
}

static qshm_status next_in_list(qshm_cursor *cursor, qshm_error *err)
{
    qshm_status status = QSHM_NONE;
    while (status == QSHM_NONE && cursor->owner && step_along(cursor)) {
        status = read_if_wanted(cursor, cursor->slot, err);
        if (status == QSHM_OK && member_at(cursor, cursor->slot).place != cursor->place)
            status = QSHM_NONE; /* what was read may be the slot's next tenant */
    }
    return status;
}

static qshm_status next_of_soonest(qshm_cursor *cursor, qshm_error *err)
{
    qshm_status status = QSHM_NONE;
    while (status == QSHM_NONE && cursor->at < cursor->count &&
           cursor->slot < cursor->filter.soonest) {
        status = read_if_wanted(cursor, (uint32_t)cursor->numbers[cursor->at++], err);
        if (status == QSHM_OK && (cursor->reading.item.trigger->state > QSHM_BLOCKED ||
                                  !cursor->reading.item.trigger->due_ms))
            status = QSHM_NONE;
    }
    cursor->slot += status == QSHM_OK;
    return status;
}

static int by_time(const void *a, const void *b)
{
    const struct due_entry *first = a, *second = b;
    if (first->when != second->when)
        return first->when < second->when ? -1 : 1;
    return (first->link > second->link) - (first->link < second->link);
}

/* Keeps the `max` soonest. `link` is the order of arrival, which within a queue is that of keys. */
static size_t keep_soonest(struct due_entry *entries, size_t count, size_t max)
{
    for (size_t i = 0; i < count; i++)
        entries[i].link = (uint32_t)i;
    qsort(entries, count, sizeof *entries, by_time);
    return count < max ? count : max;
}

/* The due indexes lack the triggers of busy jobs and those acquired, but both belong to a run. */
static struct due_entry entry_of_run(const qshm_store *store, uint32_t slot)
{
    struct run run;
    struct job job;
    struct trigger trigger;
    view_record(&store->undo, &run, &store->runs[slot], sizeof run);
    view_record(&store->undo, &job, arena_peek(&store->arenas[TAG_JOB], run.job), sizeof job);
    uint32_t item = run.state == RUN_ACQUIRED           ? run.trigger
                    : run.state != RUN_FREE && job.busy ? job.head
                                                        : 0;
    view_record(&store->undo, &trigger, arena_peek(&store->arenas[TAG_TRIGGER], item),
                sizeof trigger);
    return (struct due_entry){.when = order_when(&trigger), .item = item};
}

static qshm_status list_soonest(qshm_cursor *cursor, qshm_error *err)
{
    const qshm_store *store = cursor->store;
    size_t max = (cursor->filter.soonest < SOONEST_MAX ? cursor->filter.soonest : SOONEST_MAX) +
                 DUE_FANOUT,
           count = 0;
    struct due_entry *entries = malloc((3 * max + store->run_capacity) * sizeof *entries);
    struct census seen = {0};
    cursor->numbers = malloc(max * sizeof *cursor->numbers);
    cursor->next = next_of_soonest;
    if (!entries || !cursor->numbers || !census_reserve(&seen, max)) {
        free(entries);
        return fail_memory(err);
    }
    uint64_t too_late = UINT64_MAX;
    EACH_RECORD (queue, &store->arenas[TAG_QUEUE]) {
        count += due_peek(&store->due, &store->due_trees[queue], too_late, entries + count, max);
        if (count >= 2 * max) {
            count = keep_soonest(entries, count, max);
            too_late = entries[max - 1].when;
        }
    }
    for (uint32_t slot = 1; slot <= store->run_capacity; slot++) {
        entries[count] = entry_of_run(store, slot);
        count += entries[count].item != 0;
    }
    count = keep_soonest(entries, count, max);
    for (size_t i = 0; i < count; i++)
        if (!(*census_at(&seen, hash_mix(entries[i].item)))++)
            cursor->numbers[cursor->count++] = entries[i].item;
    census_free(&seen);
    free(entries);
    return QSHM_OK;
}

static qshm_status start(qshm_cursor *cursor, const qshm_filter *given, qshm_error *err)
{
    const qshm_store *store = cursor->store;
    qshm_filter *filter = &cursor->filter;
    qshm_subject subject = cursor->subject;
    struct key job;
    TRY(SIZED_COPY(qshm_filter, filter, given, err));
    TRY(matcher_check(filter->match, filter->group, err));
    if (filter->group)
        filter->group = memcpy(cursor->group, filter->group, strlen(filter->group) + 1);
    if (filter->job) {
        TRY(key_parse(filter->job, "job", &job, err));
        key_format(&job, cursor->job);
        filter->job = cursor->job;
    }
    cursor->next = next_in_arena;
    if (subject == QSHM_RUNS)
        return history_list_runs(cursor, err);
    if (subject == QSHM_EVENTS) {
        history_list_events(cursor);
    } else if (subject == QSHM_TRIGGERS && filter->soonest) {
        return list_soonest(cursor, err);
    } else if (subject == QSHM_TRIGGERS && filter->job) {
        cursor->owner = key_look_up(store, TAG_JOB, &job);
        cursor->next = next_in_list;
    } else if (subject <= QSHM_TRIGGERS && filter->match == QSHM_EQUALS && !filter->job) {
        cursor->owner =
            index_look_up(&store->arenas[TAG_GROUP], &store->undo, 0, bytes_of(cursor->group));
        cursor->next = next_in_list;
    }
    return QSHM_OK;
}

qshm_status qshm_list(qshm_store *store, qshm_subject subject, const qshm_filter *filter,
                      qshm_cursor **opened, qshm_error *err)
{
    *opened = NULL;
    if (subject < QSHM_JOBS || subject > QSHM_EVENTS)
        return fail(err, QSHM_EINVAL,
                    "%d is nothing that can be listed\nUse a value of qshm_subject.", (int)subject);
    TRY(store_check_in_service(store, err));
    qshm_cursor *cursor = malloc(sizeof *cursor);
    if (!cursor)
        return fail_memory(err);
    memset(cursor, 0, offsetof(qshm_cursor, copy));
    cursor->store = store;
    cursor->subject = subject;
    cursor->reading = (struct reading){store, msgpack_zone_new(MSGPACK_ZONE_CHUNK_SIZE), {0}};
    qshm_status status = cursor->reading.zone ? start(cursor, filter, err) : fail_memory(err);
    if (status == QSHM_OK)
        *opened = cursor;
    else
        qshm_cursor_close(cursor);
    return status;
}

qshm_status qshm_cursor_next(qshm_cursor *cursor, qshm_item *item, qshm_error *err)
{
    qshm_status status = cursor->next(cursor, err);
    *item = status == QSHM_OK ? cursor->reading.item : (qshm_item){0};
    return status;
}

void qshm_cursor_close(qshm_cursor *cursor)
{
    if (!cursor)
        return;
    if (cursor->log)
        journal_log_close(cursor->log);
    msgpack_zone_free(cursor->reading.zone);
    free(cursor->numbers);
    free(cursor);
}
