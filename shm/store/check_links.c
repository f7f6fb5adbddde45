/* check_links.c - checks the lists, treaps and due indexes, and the counts that go with them. */
#include "store/checking.h"
#include "store/order.h"
#include "store/trigger.h"

#define TREAP_DEPTH_MAX 256

struct members {
    uint32_t all, extras, queued;
};

/* `owner_at` is where a member has the slot of the list's owner. */
static bool count_list(const struct check *check, enum tag tag, size_t link, size_t owner_at,
                       uint32_t owner, uint32_t first, struct members *members)
{
    const struct arena *arena = &check->store->arenas[tag];
    uint64_t before = 0;
    *members = (struct members){0};
    for (uint32_t slot = first; slot; slot = list_next(arena, link, first, slot)) {
        const struct record *record = arena_peek(arena, slot);
        bool in_job = tag == TAG_TRIGGER && link == TRIGGER_IN_JOB;
        uint64_t place = in_job ? place_in_job((const struct trigger *)record) : record->serial;
        if (!record->serial || place <= before ||
            *(const uint32_t *)((const char *)record + owner_at) != owner)
            return false;
        uint32_t next = link_at(arena, link, slot)->next;
        bool live = tag == TAG_JOB ? job_at(check->store, slot)->flags & JOB_LIVE
                                   : trigger_at(check->store, slot)->flags & TRIGGER_LIVE;
        if (!live || !exists(check, tag, next) || link_at(arena, link, next)->previous != slot)
            return false;
        before = place;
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
            check_note(check, record_nouns[TAG_QUEUE], slot, "its counts are wrong");
        check->queue = slot;
        check_note(
            check, "the due index of queue", slot,
            due_check_tree(&store->due, &store->due_trees[slot], entry_is_right, check, &nodes));
    }
    if (!check->faults)
        check_note(check, "due index", 0,
                   check->jobs_due ? "a job that is ready to run is not in it"
                                   : due_check_pool(&store->due, nodes));
}

void check_links(struct check *check)
{
    struct counts counted = check->counts, *left = &check->counts;
    const struct counts *counts = &check->store->header->counts;
    check_each(check, TAG_JOB, job_links);
    check_each(check, TAG_GROUP, group_links);
    check_each(check, TAG_CALENDAR, calendar_links);
    check_each(check, TAG_TRIGGER, trigger_links);
    if (!check->faults &&
        (left->jobs || left->triggers || left->extras || check->runs || check->followers))
        check_note(check, "lists", 0, "a record is missing from its list");
    for (unsigned tag = TAG_JOB; tag < ARENA_COUNT; tag++)
        check_note(check, record_nouns[tag], 0,
                   check->indexed[tag] ? "the key index has too few or too many" : NULL);
    if (counted.jobs != counts->jobs || counted.triggers != counts->triggers ||
        counted.extras != counts->extras || counted.paused != counts->paused ||
        counted.errors != counts->errors || counted.complete != counts->complete ||
        counted.failing != counts->failing || counted.workers != counts->workers ||
        counted.orphans != counts->orphans)
        check_note(check, "header", 0, "its counts are wrong");
    if (!check->faults)
        check_queues(check);
}
