/* The checker can fail: each invariant is broken in turn, and must be the one that is reported. */
#include "journal/shared.h"
#include "store/check.h"
#include "store/event.h"
#include "store/hold.h"
#include "store/trigger.h"
#include "support/given.h"

#include <linux/futex.h>
#include <stdio.h>
#include <stdlib.h>

#define LONG_NAME "a-name-too-long-to-lie-in-its-record"
#define NO_SUCH_SLOT 200

static void given_something_of_everything(void)
{
    the.durability = QSHM_SYNC;
    given_store(OPTIONS(.jobs = 96, .triggers = 96, .workers = 4, .data_bytes = 32768));
    OK(qshm_add_calendar(the.store, WINDOW("night", 100, 200), 0, &the.err));
    ADD(JOB("g/busy"), EVERY("g/busy", 1));
    ADD(JOB("g/taken"), EVERY("g/taken", 2));
    ADD(JOB("g/idle", .data = given_data(200, 'x')), EVERY("g/idle", 3, .calendar = "night"));
    ADD(NULL, EVERY("g/second", 4, .job = "g/idle"));
    ADD(JOB("g/follower"), TRIGGER("g/follower", .after = "g/idle"));
    ADD(JOB("h/" LONG_NAME), EVERY("h/paused", 5));
    OK(qshm_pause_trigger(the.store, "h/paused", &the.err));
    given_many("many", DUE_FANOUT + 8, EVERY(NULL, 60));
    OK(qshm_remove_job(the.store, "many/1", &the.err));
    when_clock_is(1);
    when_claimed();
    when_acquired(AT(2));
}

static void *record_of(enum tag tag, const char *text)
{
    struct key key;
    OK(key_parse(text, "record", &key, &the.err));
    uint32_t slot = key_find(the.store, tag, &key);
    ck_assert_uint_ne(slot, 0);
    return (void *)arena_at(&the.store->arenas[tag], slot);
}

static char notes[4096];
static void *pristine;

static void keep_note(void *context, const char *text)
{
    (void)context;
    snprintf(notes + strlen(notes), sizeof notes - strlen(notes), "%s\n", text);
}

/* Mends the segment afterwards. */
static void then_checker_says(const char *words, const char *damage)
{
    notes[0] = '\0';
    qshm_status status = store_check_segment(the.store, keep_note, NULL, &the.err);
    ck_assert_msg(status == QSHM_ECORRUPT && strstr(notes, words), "after %s, not \"%s\" but: %s",
                  damage, words, notes);
    memcpy(the.store->header, pristine, the.store->mapping.size);
}

#define BREAK(damage, words) ((void)(damage), then_checker_says(words, #damage))
#define WRITABLE(type, pointer) ((struct type *)(pointer))
#define THE_JOB(key) WRITABLE(job, record_of(TAG_JOB, key))
#define THE_TRIGGER(key) WRITABLE(trigger, record_of(TAG_TRIGGER, key))

#define DAMAGE_TEST(name)                                                                          \
    static void name##_body(struct header *header);                                                \
    TEST(name)                                                                                     \
    {                                                                                              \
        given_something_of_everything();                                                           \
        pristine = malloc(the.store->mapping.size);                                                \
        ck_assert_ptr_nonnull(pristine);                                                           \
        memcpy(pristine, the.store->header, the.store->mapping.size);                              \
        name##_body(the.store->header);                                                            \
        free(pristine);                                                                            \
        then_store_is_sound();                                                                     \
    }                                                                                              \
    static void name##_body(struct header *header)

DAMAGE_TEST(damage_to_an_arena_is_reported)
{
    struct arena_state *state = &header->arenas[TAG_JOB];
    struct job *job = THE_JOB("g/idle"), *freed = WRITABLE(job, job_at(the.store, state->free));
    BREAK(state->high = UINT32_MAX, "job: its bounds");
    BREAK(job->record.version++, "being written");
    BREAK(freed->terms = 1, "not blank");
    BREAK(job->record.serial = state->serial + 1, "serial or name");
    BREAK(freed->record.next = state->free, "free list");
    BREAK(state->free = 0, "neither used nor free");
    BREAK(job->record.next = job_slot(the.store, job), "key index is broken");
    BREAK(memset((void *)the.store->arenas[TAG_QUEUE].buckets, 0,
                 the.store->settings.queues * sizeof(uint32_t)),
          "too few or too many");
}

DAMAGE_TEST(damage_to_blobs_is_reported)
{
    struct job *job = THE_JOB("g/idle");
    union chunk *data = (union chunk *)&the.store->blobs.chunks[job->data];
    BREAK(header->blobs.high = UINT32_MAX, "bounds of the data arena");
    BREAK(header->blobs.used++, "chunks are neither used nor free");
    BREAK(data->next = job->data, "chain is broken");
    BREAK(data->head.bytes[20]++, "do not match their hash");
    BREAK(data->head.references++, "reference count is wrong");
    BREAK(job->command = data->next, "a record refers to a blob");
    BREAK(job->command = UINT32_MAX, "it refers to a blob");
}

DAMAGE_TEST(damage_to_a_job_is_reported)
{
    struct job *job = THE_JOB("g/idle"), *busy = THE_JOB("g/busy");
    BREAK(job->queue = NO_SUCH_SLOT, "a record that is not there");
    BREAK(job->flags &= ~JOB_LIVE, "half removed");
    BREAK((job->flags &= ~JOB_LIVE, job->queue = 0, job->terms = 0), "ghost that nothing needs");
    BREAK(job->flags |= JOB_BEREFT, "outlived its triggers");
    BREAK(busy->flags |= JOB_INDEXED, "wrongly in or out of the due index");
    BREAK(job->trigger_count++, "list of triggers");
    BREAK(job->head = trigger_slot(the.store, THE_TRIGGER("g/second")),
          "triggers are out of order");
    BREAK(job->first_run = busy->first_run, "list of runs");
    BREAK(busy->running++, "wrong about its runs");
    BREAK(job->first_follower = job->head, "list of followers");
    BREAK(job->first_follower = 0, "missing from its list");
    BREAK((job->command = job->data, job->data = 0), "definition makes no sense");
    BREAK(job->failures = 1, "header: its counts");
    (void)header;
}

DAMAGE_TEST(damage_to_a_trigger_is_reported)
{
    struct trigger *trigger = THE_TRIGGER("g/idle"), *paused = THE_TRIGGER("h/paused");
    BREAK(trigger->job = NO_SUCH_SLOT, "a record that is not there");
    BREAK(trigger->plan = 0, "a blob that is not there");
    BREAK(trigger->state = QSHM_BLOCKED, "no such state");
    BREAK(trigger->progress.next_ms = 0, "does not fit its next time");
    BREAK(trigger->progress.next_ms = -1, "out of range");
    BREAK(paused->left = 1, "has links");
    BREAK(trigger->rank++, "rank does not fit");
    BREAK(THE_TRIGGER("g/taken")->holder = 0, "acquired, but by no worker");
    BREAK(trigger->in_group.previous = 0, "list of members");
    BREAK(trigger->reason = REASON_COUNT, "definition makes no sense");
    BREAK(header->counts.paused++, "header: its counts");
}

DAMAGE_TEST(damage_to_groups_calendars_and_zones_is_reported)
{
    struct group *group = WRITABLE(group, group_at(the.store, 1));
    struct named_calendar *calendar = WRITABLE(named_calendar, calendar_at(the.store, 1));
    BREAK(group->marks = 4, "group 1: its fields");
    BREAK(group->references = 0, "nothing needs it");
    BREAK(group->references++, "group 1: its reference count");
    BREAK(calendar->definition = 0, "calendar 1: it refers to a blob");
    BREAK(calendar->zones[0] = NO_SUCH_SLOT, "zone is not there");
    BREAK(calendar->triggers++, "count of triggers");
    BREAK(WRITABLE(calendar, &the.store->compiled_calendars[1])->layers->daily.from_ms++,
          "compiled form");
    BREAK(WRITABLE(named_zone, zone_at(the.store, 1))->zone.offsets_ms[0]++, "rules are damaged");
    (void)header;
}

DAMAGE_TEST(damage_to_runs_and_workers_is_reported)
{
    struct run *run = WRITABLE(run, &the.store->runs[1]);
    struct worker *worker = WRITABLE(worker, &the.store->workers[1]);
    BREAK(run->state = RUN_ORPHANED + 1, "run 1: its fields");
    BREAK(run->job++, "run 1: it refers to a record");
    BREAK(run->started_ms = -1, "times are out of range");
    BREAK(run->worker = 2, "no worker");
    BREAK(header->totals.last_run = 0, "not been given out");
    BREAK(header->counts.workers_high = 0, "worker 1: its fields");
    BREAK(memset(&the.store->seats[2].life, 0, sizeof(struct mutex)), "mutex is damaged");
    BREAK(worker->queues[0] = NO_SUCH_SLOT, "queue that is not there");
    BREAK(WRITABLE(queue, queue_at(the.store, 1))->runs--, "queue 1: its counts");
}

DAMAGE_TEST(damage_to_the_due_index_is_reported)
{
    struct due_tree *tree = WRITABLE(due_tree, &the.store->due_trees[1]);
    struct due_node *nodes = WRITABLE(due_node, the.store->due.nodes);
    struct due_entry *inner = WRITABLE(due_entry, due_entry_at(&nodes[tree->root], 1));
    struct due_node *leaf = &nodes[inner->link];
    uint8_t *order = leaf->order;
    BREAK(tree->root = UINT32_MAX, "root is damaged");
    BREAK(tree->first_leaf = inner->link, "lost its first leaf");
    BREAK(inner->link = 0, "leads nowhere");
    BREAK(inner->when--, "inner entry differs");
    BREAK(leaf->level++, "size or level");
    BREAK(leaf->cells[order[3]].when++, "does not match its trigger");
    BREAK(leaf->cells[order[3]] = leaf->cells[order[2]], "entries are out of order");
    BREAK(order[3] = order[2], "list of its cells");
    BREAK(order[3] = UINT8_MAX, "list of its cells");
    BREAK(order[DUE_CELLS] = 1, "list of its cells");
    BREAK(leaf->count--, "list of its cells");
    BREAK(leaf->taken ^= (uint64_t)1 << DUE_FANOUT, "list of its cells");
    BREAK(leaf->cells[0].when--, "list of its cells");
    BREAK((leaf->taken ^= (uint64_t)1 << order[--leaf->count], order[leaf->count] = 0),
          "ready to run is not in it");
    BREAK(header->due.free = UINT32_MAX, "free list");
    BREAK((header->due.high++, header->due.free = inner->link), "free list");
    BREAK(header->due.high++, "nodes are neither used nor free");
    BREAK(nodes[header->due.high + 1].next_free = 1, "not blank");
}

DAMAGE_TEST(damage_to_the_header_the_logs_and_the_locks_is_reported)
{
    struct journal_shared *journal = the.store->journal_shared;
    BREAK(header->seed++, "header: its fields");
    BREAK(header->totals.last_run = UINT64_MAX, "header: its fields");
    BREAK(header->events.published++, "header: its fields");
    BREAK(header->bulk.phase = BULK_TIDYING + 1, "bulk work");
    BREAK(header->bulk.walk.job = 1, "left something behind");
    BREAK(memset(&header->lock, 0, sizeof header->lock), "the store's lock");
    BREAK(header->lock.posix.__data.__lock = FUTEX_TID_MASK, "the store's lock");
    BREAK(header->bulk_lock.posix.__data.__lock = (int)FUTEX_WAITERS, "lock for large changes");
    BREAK(header->undo.state = 1, "undo log");
    BREAK(WRITABLE(event, ring_at(&header->events, 0)->bytes)->kind = 0, "events");
    BREAK(journal->tails[journal->tail_index].offset--, "journal");
    BREAK(journal->tail_index ^= 1, "journal");
    BREAK(journal->durable++, "journal");
    BREAK(journal->salt++, "journal");
    BREAK(journal->failure = 1, "journal");
    BREAK(header->totals.journal_head--, "journal");
}

static void then_it_is_rebuilt_with(const char *trigger, const char *state)
{
    GIVES(QSHM_ECORRUPT, qshm_check(the.store, NULL, NULL, &the.err));
    GIVES(QSHM_ERETIRED, qshm_pause_all(the.store, &the.err));
    GIVES(QSHM_ERETIRED, qshm_worker_close(the.worker, &the.err));
    qshm_close(the.store);
    when_opened();
    THEN_STATE(trigger, state);
    then_store_is_sound();
}

TEST(a_journal_that_has_lost_its_place_overwrites_nothing)
{
    given_something_of_everything();
    struct journal_shared *journal = the.store->journal_shared;
    journal->tails[journal->tail_index].offset /= 2;
    GIVES(QSHM_ECORRUPT, qshm_resume_trigger(the.store, "h/paused", &the.err));
    then_it_is_rebuilt_with("h/paused", "paused");
}

TEST(a_damaged_frame_that_awaits_its_flush_is_found_by_the_check)
{
    struct txn txn;
    given_something_of_everything();
    OK(hold_begin(the.store, &txn, HOLD_BULK, &the.err));
    trigger_remove(&txn, THE_TRIGGER("g/second"));
    OK(hold_end(&txn, QSHM_OK, &the.err));
    struct journal_shared *journal = the.store->journal_shared;
    memset(journal->ring + journal->durable, 0xff, journal->published - journal->durable);
    then_it_is_rebuilt_with("g/second", "waiting");
}
