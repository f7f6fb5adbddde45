/* check_fields.c - checks each record by itself. */
#include "store/checking.h"
#include "store/definition.h"
#include "store/order.h"
#include "store/zones.h"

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
                header->counts.all_paused <= 1 &&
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

void check_fields(struct check *check)
{
    const qshm_store *store = check->store;
    for (unsigned tag = TAG_JOB; tag < ARENA_COUNT; tag++)
        EACH_RECORD (slot, &store->arenas[tag]) {
            const struct record *record = arena_at(&store->arenas[tag], slot);
            if (!use_blob(check, name_blob(&record->name)))
                check_note(check, record_nouns[tag], slot, "its name is not there");
            check->indexed[tag] -= tag > TAG_TRIGGER;
        }
    check_note(check, "header", 0, header_fields(check));
    check_each(check, TAG_GROUP, group_fields);
    check_each(check, TAG_CALENDAR, calendar_fields);
    check_each(check, TAG_ZONE, zone_fields);
    check_each(check, TAG_JOB, job_fields);
    check_each(check, TAG_TRIGGER, trigger_fields);
    for (uint32_t slot = 0; slot <= store->run_capacity; slot++)
        check_note(check, record_nouns[TAG_RUN], slot, run_fields(check, slot));
    for (uint32_t slot = 0; slot <= store->settings.workers; slot++)
        check_note(check, record_nouns[TAG_WORKER], slot, worker_fields(check, slot));
    if (!check->faults)
        check_note(check, "data", 0, blobs_check(&store->blobs, check->blob_uses));
}
