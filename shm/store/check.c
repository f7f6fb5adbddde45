/* Each stage follows only what the stages before it have shown to be in bounds, and the check stops
 * after the first stage that finds a fault. */
#include "store/check.h"

#include "store/event.h"
#include "store/hold.h"
#include "store/key.h"
#include "store/order.h"
#include "store/read.h"
#include "store/zones.h"

#include <stdio.h>

#define NOTES_MAX 20
#define NOTE_BYTES 128
#define TREAP_DEPTH_MAX 256

struct check {
    qshm_store *store;
    uint32_t faults;
    char notes[NOTES_MAX][NOTE_BYTES]; /* told only after the lock is released */
    /* What each record should say that it is used by, as counted from those that use it. */
    uint32_t *blob_uses, *group_uses, *calendar_uses;
    struct queue *queue_uses;
    uint8_t *trigger_has_run;
    uint32_t indexed[ARENA_COUNT];
    struct counts counts;
    uint32_t jobs_due, followers, runs, queue;
    msgpack_zone *zone;
};

static const char *const nouns[] = {
    [TAG_JOB] = "job",     [TAG_TRIGGER] = "trigger",   [TAG_GROUP] = "group",
    [TAG_QUEUE] = "queue", [TAG_CALENDAR] = "calendar", [TAG_ZONE] = "zone",
    [TAG_RUN] = "run",     [TAG_WORKER] = "worker"};

static bool note(struct check *check, const char *what, uint32_t slot, const char *fault)
{
    if (!fault)
        return true;
    if (check->faults < NOTES_MAX && slot)
        snprintf(check->notes[check->faults], NOTE_BYTES, "%s %u: %s", what, slot, fault);
    else if (check->faults < NOTES_MAX)
        snprintf(check->notes[check->faults], NOTE_BYTES, "%s: %s", what, fault);
    check->faults++;
    return false;
}

#define REQUIRE(condition, fault)                                                                  \
    do {                                                                                           \
        if (!(condition))                                                                          \
            return fault;                                                                          \
    } while (0)

static bool exists(const struct check *check, enum tag tag, uint32_t slot)
{
    const struct record *record = arena_peek(&check->store->arenas[tag], slot);
    return record->serial;
}

static bool is_none_or_exists(const struct check *check, enum tag tag, uint32_t slot)
{
    return !slot || exists(check, tag, slot);
}

static bool use_blob(struct check *check, uint32_t blob)
{
    if (blob && blob <= check->store->blobs.capacity)
        check->blob_uses[blob]++;
    return blob <= check->store->blobs.capacity;
}

static bool is_flag(const bool *flag)
{
    return *(const uint8_t *)flag <= 1;
}

static bool is_time(int64_t ms)
{
    return ms >= 0 && ms <= TIME_MAX_MS;
}

/* ---- Stage one: each record by itself ---- */

static const char *job_fields(struct check *check, uint32_t slot)
{
    const struct job *job = job_at(check->store, slot);
    bool live = job->flags & JOB_LIVE;
    REQUIRE(exists(check, TAG_GROUP, job->record.scope) &&
                is_none_or_exists(check, TAG_QUEUE, job->queue) &&
                is_none_or_exists(check, TAG_TRIGGER, job->head) &&
                job->first_run <= check->store->run_capacity,
            "it refers to a record that is not there");
    REQUIRE(use_blob(check, job->terms) && use_blob(check, job->command) &&
                use_blob(check, job->data) && use_blob(check, job->declared_data),
            "it refers to a blob that is not there");
    REQUIRE(live == (job->queue != 0) && live == (job->terms != 0), "it is half removed");
    REQUIRE(live || (!job->first_trigger && (job->first_run || job->first_follower)),
            "it is a ghost that nothing needs");
    REQUIRE(!(job->flags & JOB_BEREFT) ||
                (!job->trigger_count &&
                 (job->first_trigger || check->store->header->bulk.left_bereft_jobs)),
            "it has outlived its triggers");
    REQUIRE(!(job->flags & JOB_INDEXED) == (!job->head || job->busy),
            "it is wrongly in or out of the due index");
    check->group_uses[job->record.scope]++;
    check->queue_uses[job->queue].jobs++;
    check->counts.jobs += live;
    check->counts.failing += job->failures != 0;
    check->jobs_due += !!(job->flags & JOB_INDEXED);
    check->indexed[TAG_JOB]--;
    return NULL;
}

static const char *trigger_fields(struct check *check, uint32_t slot)
{
    const qshm_store *store = check->store;
    const struct trigger *trigger = trigger_at(store, slot);
    bool live = trigger->flags & TRIGGER_LIVE, extra = trigger->flags & TRIGGER_EXTRA;
    bool follows = live && trigger->flags & TRIGGER_FOLLOWS;
    REQUIRE(exists(check, TAG_GROUP, trigger->record.scope) &&
                exists(check, TAG_JOB, trigger->job) &&
                is_none_or_exists(check, TAG_CALENDAR, trigger->calendar) &&
                trigger->holder <= store->run_capacity &&
                (!follows || exists(check, TAG_JOB, trigger->follows.leader)),
            "it refers to a record that is not there");
    REQUIRE(use_blob(check, trigger->plan) && use_blob(check, trigger->data) &&
                extra == !trigger->plan,
            "it refers to a blob that is not there");
    REQUIRE(is_none_or_exists(check, TAG_ZONE, plan_of(store, trigger)->zone),
            "its zone is not there");
    REQUIRE(live ? trigger->state && trigger->state <= QSHM_ERROR &&
                       trigger->state != QSHM_BLOCKED && trigger->state != QSHM_PAUSED_BLOCKED
                 : !trigger->state,
            "it has no such state");
    REQUIRE(!live || trigger->state >= QSHM_COMPLETE || follows == !trigger->progress.next_ms,
            "its state does not fit its next time");
    REQUIRE(trigger->progress.next_ms >= 0 && trigger->progress.next_ms <= 2 * TIME_MAX_MS,
            "its next time is out of range");
    REQUIRE(!extra || (is_time(trigger->extra.scheduled_ms) &&
                       trigger->extra.id <= store->header->totals.last_extra &&
                       trigger->extra.cause <= QSHM_CAUSE_RECOVERY),
            "its fields are damaged");
    REQUIRE(trigger_is_queued(trigger) || (!trigger->left && !trigger->right),
            "it is out of order, but has links");
    REQUIRE(trigger->rank == order_rank_in(store, trigger->record.scope, &trigger->record.name),
            "its rank does not fit its key");
    const struct run *holder = &store->runs[trigger->holder];
    REQUIRE(trigger->state != QSHM_ACQUIRED ||
                (holder->state == RUN_ACQUIRED && holder->trigger == slot &&
                 !job_at(store, trigger->job)->busy),
            "it is acquired, but by no worker, or while its job is busy");
    check->group_uses[trigger->record.scope]++;
    check->calendar_uses[trigger->calendar]++;
    check->followers += follows;
    check->counts.extras += live && extra;
    if (live && !extra) {
        check->indexed[TAG_TRIGGER]--;
        check->counts.triggers++;
        check->counts.paused += trigger->state == QSHM_PAUSED;
        check->counts.errors += trigger->state == QSHM_ERROR;
        check->counts.complete += trigger->state == QSHM_COMPLETE;
    }
    return NULL;
}

static const char *group_fields(struct check *check, uint32_t slot)
{
    const struct group *group = group_at(check->store, slot);
    REQUIRE(use_blob(check, name_blob(&group->pivot)) &&
                group->marks <= (MARK_JOBS | MARK_TRIGGERS),
            "its fields are damaged");
    REQUIRE(group->references || group->marks, "nothing needs it");
    return NULL;
}

static const char *calendar_fields(struct check *check, uint32_t slot)
{
    const struct named_calendar *calendar = calendar_at(check->store, slot);
    REQUIRE(calendar->definition && use_blob(check, calendar->definition) &&
                use_blob(check, calendar->source),
            "it refers to a blob that is not there");
    for (int layer = 0; layer < QSHM_CHAIN_MAX; layer++)
        REQUIRE(is_none_or_exists(check, TAG_ZONE, calendar->zones[layer]),
                "its zone is not there");
    return NULL;
}

static const char *zone_fields(struct check *check, uint32_t slot)
{
    const struct named_zone *zone = zone_at(check->store, slot);
    REQUIRE(is_flag(&zone->missing) && zone->seal == zone_digest(&zone->zone),
            "its rules are damaged");
    return NULL;
}

static const char *run_fields(struct check *check, uint32_t slot)
{
    const qshm_store *store = check->store;
    const struct run *run = &store->runs[slot];
    REQUIRE(!(run->version & 1) && run->state <= RUN_ORPHANED && is_flag(&run->exclusive) &&
                is_flag(&run->cancelled) && is_flag(&run->job_replaced),
            "its fields are damaged");
    if (run->state == RUN_FREE)
        return NULL;
    REQUIRE(slot && exists(check, TAG_TRIGGER, run->trigger) &&
                trigger_at(store, run->trigger)->job == run->job &&
                is_none_or_exists(check, TAG_QUEUE, run->queue) &&
                run->next_of_job <= store->run_capacity && run->worker <= store->settings.workers,
            "it refers to a record that is not there");
    REQUIRE((run->state == RUN_ORPHANED) == !store->workers[run->worker].pid,
            "it has no worker, or should have none");
    REQUIRE(run->state == RUN_ACQUIRED || run->id <= store->header->totals.last_run,
            "its id has not been given out");
    REQUIRE(is_time(run->scheduled_ms) && is_time(run->started_ms), "its times are out of range");
    check->queue_uses[run->queue].runs++;
    check->trigger_has_run[run->trigger] = true;
    check->counts.orphans += run->state == RUN_ORPHANED;
    check->runs++;
    return NULL;
}

static const char *worker_fields(struct check *check, uint32_t slot)
{
    const qshm_store *store = check->store;
    const struct worker *worker = &store->workers[slot];
    const struct seat *seat = &store->seats[slot];
    REQUIRE(!(worker->version & 1) &&
                worker->queue_count <= (worker->pid ? QSHM_WORKER_QUEUES_MAX : 0) &&
                (!worker->pid || (slot && slot <= store->header->counts.workers_high)) &&
                is_flag(&seat->idle) && is_flag(&seat->called) && is_flag(&seat->pollable),
            "its fields are damaged");
    REQUIRE(!slot || mutex_is_sound(&seat->life), "its mutex is damaged");
    for (uint32_t i = 0; i < worker->queue_count; i++) {
        REQUIRE(exists(check, TAG_QUEUE, worker->queues[i]) &&
                    (!i || worker->queues[i - 1] < worker->queues[i]),
                "it serves a queue that is not there");
        check->queue_uses[worker->queues[i]].workers++;
    }
    check->counts.workers += worker->pid != 0;
    return NULL;
}

static const char *header_fields(const struct check *check)
{
    const qshm_store *store = check->store;
    const struct header *header = store->header;
    const struct walk *walk = &header->bulk.walk;
    REQUIRE(!((header->counts.version | header->bulk.version | header->host.version) & 1) &&
                is_flag(&header->counts.all_paused) &&
                header->counts.workers_high <= store->settings.workers &&
                header->totals.events.position % 8 == 0 &&
                header->totals.events.position <= header->events.touched &&
                header->events.published <= header->totals.events.sequence &&
                !((header->totals.events.sequence | header->totals.last_run |
                   header->totals.last_extra) >>
                  62) &&
                header->seed == store->blobs.seed,
            "its fields are damaged");
    REQUIRE(header->bulk.phase <= BULK_TIDYING && is_flag(&header->bulk.left_bereft_jobs) &&
                is_flag(&walk->started) && is_flag(&walk->by_job) &&
                walk->group <= store->arenas[TAG_GROUP].capacity + 1 &&
                is_none_or_exists(check, TAG_JOB, walk->job) &&
                is_none_or_exists(check, TAG_TRIGGER, walk->trigger),
            "its bulk work makes no sense");
    for (unsigned tag = 0; tag < ARENA_COUNT; tag++)
        REQUIRE(header->bulk.phase != BULK_NONE ||
                    !(header->bulk.spare[tag] | walk->group | walk->job | walk->trigger),
                "bulk work that is over has left something behind");
    REQUIRE(mutex_is_sound(&header->bulk_lock), "the lock for large changes is damaged");
    REQUIRE(!store->journal || journal_is_sound(store->journal, header->totals.journal_head),
            "the journal has lost its place");
    return NULL;
}

typedef const char *record_check_fn(struct check *check, uint32_t slot);

static void check_each(struct check *check, enum tag tag, record_check_fn *check_one)
{
    EACH_RECORD (slot, &check->store->arenas[tag])
        note(check, nouns[tag], slot, check_one(check, slot));
}

static void check_fields(struct check *check)
{
    const qshm_store *store = check->store;
    for (unsigned tag = TAG_JOB; tag < ARENA_COUNT; tag++)
        EACH_RECORD (slot, &store->arenas[tag]) {
            const struct record *record = arena_at(&store->arenas[tag], slot);
            if (!use_blob(check, name_blob(&record->name)))
                note(check, nouns[tag], slot, "its name is not there");
            check->indexed[tag] -= tag > TAG_TRIGGER;
        }
    note(check, "header", 0, header_fields(check));
    check_each(check, TAG_GROUP, group_fields);
    check_each(check, TAG_CALENDAR, calendar_fields);
    check_each(check, TAG_ZONE, zone_fields);
    check_each(check, TAG_JOB, job_fields);
    check_each(check, TAG_TRIGGER, trigger_fields);
    for (uint32_t slot = 0; slot <= store->run_capacity; slot++)
        note(check, nouns[TAG_RUN], slot, run_fields(check, slot));
    for (uint32_t slot = 0; slot <= store->settings.workers; slot++)
        note(check, nouns[TAG_WORKER], slot, worker_fields(check, slot));
    if (!check->faults)
        note(check, "data", 0, blobs_check(&store->blobs, check->blob_uses));
}

/* ---- Stage two: the links between records ---- */

struct members {
    uint32_t all, extras, queued;
};

/* `owner_at` is where a member has the slot of the list's owner. */
static bool count_list(const struct check *check, enum tag tag, size_t link, size_t owner_at,
                       uint32_t owner, uint32_t first, struct members *members)
{
    const struct arena *arena = &check->store->arenas[tag];
    uint64_t serial = 0;
    *members = (struct members){0};
    for (uint32_t slot = first; slot; slot = list_next(arena, link, first, slot)) {
        const struct record *record = arena_peek(arena, slot);
        if (record->serial <= serial ||
            *(const uint32_t *)((const char *)record + owner_at) != owner)
            return false;
        uint32_t next = link_at(arena, link, slot)->next;
        bool live = tag == TAG_JOB ? job_at(check->store, slot)->flags & JOB_LIVE
                                   : trigger_at(check->store, slot)->flags & TRIGGER_LIVE;
        if (!live || !exists(check, tag, next) || link_at(arena, link, next)->previous != slot)
            return false;
        serial = record->serial;
        members->all++;
        members->extras +=
            tag == TAG_TRIGGER && trigger_at(check->store, slot)->flags & TRIGGER_EXTRA;
        members->queued += tag == TAG_TRIGGER && trigger_is_queued(trigger_at(check->store, slot));
    }
    return true;
}

struct treap_walk {
    uint32_t job, count;
    const struct trigger *first, *last;
};

static bool treap_is_sound(const struct check *check, struct treap_walk *walk, uint32_t slot,
                           uint32_t above, int depth)
{
    if (!slot)
        return true;
    const struct trigger *trigger = arena_peek(&check->store->arenas[TAG_TRIGGER], slot);
    if (trigger->job != walk->job || !trigger_is_queued(trigger) || depth > TREAP_DEPTH_MAX ||
        order_weight(slot) > above ||
        !treap_is_sound(check, walk, trigger->left, order_weight(slot), depth + 1) ||
        (walk->last && !order_precedes(check->store, walk->last, trigger)))
        return false;
    walk->first = walk->first ? walk->first : trigger;
    walk->last = trigger;
    walk->count++;
    return treap_is_sound(check, walk, trigger->right, order_weight(slot), depth + 1);
}

static const char *job_links(struct check *check, uint32_t slot)
{
    const qshm_store *store = check->store;
    const struct job *job = job_at(store, slot);
    struct members triggers;
    struct treap_walk treap = {.job = slot};
    REQUIRE(count_list(check, TAG_TRIGGER, TRIGGER_IN_JOB, offsetof(struct trigger, job), slot,
                       job->first_trigger, &triggers) &&
                triggers.all - triggers.extras == job->trigger_count,
            "its list of triggers is broken");
    REQUIRE(treap_is_sound(check, &treap, job->root, UINT32_MAX, 0) &&
                treap.count == triggers.queued &&
                job->head == (treap.first ? trigger_slot(store, treap.first) : 0),
            "its triggers are out of order");
    check->counts.triggers -= job->trigger_count;
    check->counts.extras -= triggers.extras;

    uint32_t running = 0, busy = 0, followers = 0;
    EACH_RUN_OF (run_slot, store, job) {
        const struct run *run = &store->runs[run_slot];
        REQUIRE(run->state != RUN_FREE && run->job == slot && check->runs--,
                "its list of runs is broken");
        running += run->state >= RUN_RUNNING;
        busy += run->state >= RUN_RUNNING && run->exclusive;
    }
    REQUIRE(running == job->running && busy == job->busy && busy <= 1,
            "it is wrong about its runs, or they overlap");
    for (uint32_t follower = job->first_follower; follower;
         follower = trigger_at(store, follower)->follows.next_follower) {
        const struct trigger *trigger = arena_peek(&store->arenas[TAG_TRIGGER], follower);
        REQUIRE(trigger->flags & TRIGGER_LIVE && trigger->flags & TRIGGER_FOLLOWS &&
                    trigger->follows.leader == slot && ++followers <= QSHM_FOLLOWERS_MAX,
                "its list of followers is broken");
    }
    check->followers -= followers;
    return NULL;
}

static const char *group_links(struct check *check, uint32_t slot)
{
    const struct group *group = group_at(check->store, slot);
    struct members jobs, triggers;
    size_t scope = offsetof(struct record, scope);
    REQUIRE(count_list(check, TAG_JOB, JOB_IN_GROUP, scope, slot, group->first_job, &jobs) &&
                jobs.all == group->jobs &&
                count_list(check, TAG_TRIGGER, TRIGGER_IN_GROUP, scope, slot, group->first_trigger,
                           &triggers) &&
                triggers.all - triggers.extras == group->triggers,
            "its list of members is broken");
    REQUIRE(group->references == check->group_uses[slot], "its reference count is wrong");
    check->counts.jobs -= jobs.all;
    return NULL;
}

static const char *calendar_links(struct check *check, uint32_t slot)
{
    REQUIRE(calendar_at(check->store, slot)->triggers == check->calendar_uses[slot],
            "its count of triggers is wrong");
    return NULL;
}

static const char *trigger_links(struct check *check, uint32_t slot)
{
    const struct trigger *trigger = trigger_at(check->store, slot);
    bool is_spent = !(trigger->flags & TRIGGER_LIVE) ||
                    (trigger->flags & TRIGGER_EXTRA && !trigger->extra.due_ms);
    REQUIRE(!is_spent || check->trigger_has_run[slot], "it is a ghost that no run needs");
    return NULL;
}

static bool entry_is_right(void *context, const struct due_entry *entry)
{
    struct check *check = context;
    const qshm_store *store = check->store;
    const struct job *job = arena_peek(&store->arenas[TAG_JOB], entry->link);
    if (!(job->flags & JOB_INDEXED) || job->queue != check->queue || job->head != entry->item)
        return false;
    struct due_entry right = order_entry(store, trigger_at(store, job->head));
    check->jobs_due--;
    return entry->when == right.when && entry->rank == right.rank;
}

static void check_queues(struct check *check)
{
    const qshm_store *store = check->store;
    uint32_t nodes = 0;
    EACH_RECORD (slot, &store->arenas[TAG_QUEUE]) {
        const struct queue *queue = queue_at(store, slot), *uses = &check->queue_uses[slot];
        const struct duty *duty = &store->duties[slot];
        if (queue->jobs != uses->jobs || queue->workers != uses->workers ||
            queue->runs != uses->runs ||
            !(queue->jobs || queue->workers || queue->runs || queue->limit) ||
            duty->watcher > store->settings.workers || duty->cover > store->settings.workers)
            note(check, nouns[TAG_QUEUE], slot, "its counts are wrong");
        check->queue = slot;
        note(check, "the due index of queue", slot,
             due_check_tree(&store->due, &queue->due, entry_is_right, check, &nodes));
    }
    if (!check->faults)
        note(check, "due index", 0,
             check->jobs_due ? "a job that is ready to run is not in it"
                             : due_check_pool(&store->due, nodes));
}

static void check_links(struct check *check)
{
    struct counts counted = check->counts, *left = &check->counts;
    const struct counts *counts = &check->store->header->counts;
    check_each(check, TAG_JOB, job_links);
    check_each(check, TAG_GROUP, group_links);
    check_each(check, TAG_CALENDAR, calendar_links);
    check_each(check, TAG_TRIGGER, trigger_links);
    if (!check->faults &&
        (left->jobs || left->triggers || left->extras || check->runs || check->followers))
        note(check, "lists", 0, "a record is missing from its list");
    for (unsigned tag = TAG_JOB; tag < ARENA_COUNT; tag++)
        note(check, nouns[tag], 0,
             check->indexed[tag] ? "the key index has too few or too many" : NULL);
    if (counted.jobs != counts->jobs || counted.triggers != counts->triggers ||
        counted.extras != counts->extras || counted.paused != counts->paused ||
        counted.errors != counts->errors || counted.complete != counts->complete ||
        counted.failing != counts->failing || counted.workers != counts->workers ||
        counted.orphans != counts->orphans)
        note(check, "header", 0, "its counts are wrong");
    if (!check->faults)
        check_queues(check);
}

/* ---- Stage three: what readers would make of it ---- */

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
            note(check, "events", 0, "one makes no sense");
    }
}

static void check_definitions(struct check *check)
{
    static read_fn *const readers[] = {
        [TAG_JOB] = read_job, [TAG_TRIGGER] = read_trigger, [TAG_CALENDAR] = read_calendar};
    for (unsigned tag = TAG_JOB; tag <= TAG_CALENDAR; tag++)
        EACH_RECORD (slot, &check->store->arenas[tag])
            if (readers[tag])
                note(check, nouns[tag], slot, reads_well(check, readers[tag], slot));
}

static void check_arenas(struct check *check)
{
    for (unsigned tag = TAG_JOB; tag < ARENA_COUNT; tag++)
        note(check, nouns[tag], 0, arena_check(&check->store->arenas[tag], &check->indexed[tag]));
}

/* Not a hold: that would trust the segment, and write to it. */
static qshm_status check_locked(struct check *check, qshm_error *err)
{
    static void (*const stages[])(struct check *) = {check_arenas, check_fields, check_links,
                                                     check_definitions, check_events};
    qshm_store *store = check->store;
    struct mutex *lock = &store->header->lock;
    if (!note(check, "header", 0, mutex_is_sound(lock) ? NULL : "the store's lock is damaged"))
        return QSHM_OK;
    qshm_status status = store_lock(store, err);
    if (status == QSHM_ECORRUPT)
        note(check, "undo log", 0, "it makes no sense");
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
