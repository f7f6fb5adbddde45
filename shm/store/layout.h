/* layout.h - what lies in the segment, and one process's way to it.
 * Any change to a struct here, or to one that it contains, needs a new LAYOUT_VERSION. */
#ifndef QSHM_STORE_LAYOUT_H
#define QSHM_STORE_LAYOUT_H

#include "base/error.h"
#include "journal/journal.h"
#include "segment/arena.h"
#include "segment/due.h"
#include "segment/mapping.h"
#include "segment/mutex.h"
#include "segment/ring.h"
#include "time/schedule.h"

#include <limits.h>

#define LAYOUT_VERSION 1
#define SHARED_RUNS 1024 /* beyond each worker's own slot */
#define ZONES_MAX 640    /* more than tzdata has */
#define HOLD_CHANGES 64  /* definitions that one hold stores */
#define GROUP_BITS 23    /* of a trigger's rank */
#define BOOT_ID_BYTES 64

/* The undo log's tags. The first ARENA_COUNT are arenas. */
enum tag {
    TAG_JOB = 1,
    TAG_TRIGGER,
    TAG_GROUP,
    TAG_QUEUE,
    TAG_CALENDAR,
    TAG_ZONE,
    ARENA_COUNT,
    TAG_RUN = ARENA_COUNT,
    TAG_WORKER,
    TAG_COUNTS,
    TAG_BULK,
    TAG_HOST
};

enum job_flag {
    JOB_LIVE = 1, /* else it is a ghost, kept under its key for its runs and its followers */
    JOB_DURABLE = 2,
    JOB_ALLOWS_OVERLAP = 4,
    JOB_PERSISTS_DATA = 8,
    JOB_RECOVERS = 16,
    JOB_INDEXED = 32, /* `head` is in its queue's due index */
    JOB_BEREFT = 64,  /* has lost its last trigger, and goes after its last extra fire */
    JOB_OPTIONS = JOB_DURABLE | JOB_ALLOWS_OVERLAP | JOB_PERSISTS_DATA | JOB_RECOVERS
};

struct job {
    struct record record; /* its scope is its group */
    struct link in_group;
    uint32_t terms, command, data, declared_data; /* blobs; see definition.h */
    uint32_t first_trigger, trigger_count;        /* the list has extra fires, the count has not */
    uint32_t root, head; /* a treap of its waiting triggers, and the earliest of them */
    uint32_t first_follower;
    uint32_t failures : 24, flags : 8;
    uint16_t queue, first_run;
    uint16_t running, busy; /* runs, and those of them that exclude others */
    int64_t last_success_ms, last_failure_ms;
};

enum trigger_flag {
    TRIGGER_LIVE = 1,         /* else it is a ghost, kept without a key for its runs */
    TRIGGER_EXTRA = 2,        /* a fire outside any schedule; has its origin's name, but no key */
    TRIGGER_FOLLOWS = 4,      /* QSHM_AFTER */
    TRIGGER_DECLARED = 8,     /* so it stays when it has finished */
    TRIGGER_PAUSE_ASKED = 16, /* whatever its state; its retries start paused */
    TRIGGER_AT_BOOT = 32,
    TRIGGER_OFF_GRID = 64 /* its next time is one that an earlier declaration left due */
};

enum error_reason { REASON_NONE, REASON_BY_RUN, REASON_CALENDAR, REASON_ZONE, REASON_COUNT };

/* Overlays struct progress, with the due time as next_ms and the rest of that struct's end zero. */
struct extra {
    uint64_t id, ticket;
    int64_t due_ms, scheduled_ms;
    uint32_t attempt;
    uint16_t recoveries, cause;
};

struct trigger {
    struct record record; /* its scope is its group */
    struct link in_group;
    union {
        struct progress progress;
        struct extra extra;
        struct {
            int64_t start_ms;
            uint32_t leader, next_follower; /* a follower has no interval */
        } follows;
    };
    int64_t declared_start_ms;
    uint64_t rank; /* see order.c */
    uint32_t job;
    uint32_t plan, data; /* blobs */
    uint32_t left, right;
    struct link in_job;
    uint32_t delay_ms; /* this fire's jitter */
    uint16_t holder;   /* the run that acquired it last */
    uint16_t calendar;
    int16_t priority;
    uint8_t state : 4, reason : 4; /* a qshm_state, but never a blocked one: that is the job's */
    uint8_t flags;
};

enum group_mark { MARK_JOBS = 1, MARK_TRIGGERS = 2 };

/* The job group and the trigger group of one name. */
struct group {
    struct record record;
    uint64_t order; /* its first bytes, for comparing */
    uint32_t first_job, first_trigger;
    uint32_t jobs, triggers;
    uint32_t references; /* ghosts and extra fires too */
    uint32_t marks;      /* which of the two is paused */
    union name pivot;    /* see order.c */
};

struct queue {
    struct record record;
    uint32_t jobs, workers, runs, limit;
};

/* Its version also guards its compiled form. */
struct named_calendar {
    struct record record;
    uint32_t definition, source; /* blobs; no definition means that it has just been removed */
    uint32_t triggers;
    uint16_t zones[QSHM_CHAIN_MAX];
};

/* Never removed. */
struct named_zone {
    struct record record;
    uint64_t digest; /* of the rules by which its triggers' next times were found */
    uint64_t seal;   /* the digest of `zone` as it is, for the checker */
    bool missing;
    struct zone zone;
};

enum run_state { RUN_FREE, RUN_ACQUIRED, RUN_RUNNING, RUN_ORPHANED /* its worker is dead */ };

struct run {
    uint32_t version;
    uint32_t job, trigger;
    int32_t pid;
    uint64_t id;
    int64_t scheduled_ms, started_ms;
    uint16_t worker, queue, next_of_job;
    uint8_t state;
    bool exclusive, cancelled, job_replaced;
};

struct worker {
    uint32_t version;
    int32_t pid, tid; /* 0: the slot is free */
    uint32_t queue_count;
    uint64_t handle; /* which qshm_store of that process */
    int64_t started_ms;
    uint16_t queues[QSHM_WORKER_QUEUES_MAX]; /* in order */
};

/* The part of a worker that is outside the undo log. But for `life`, these are only hints. */
struct seat {
    _Alignas(64) struct mutex life; /* held for as long as the worker lives */
    _Atomic uint32_t signal;
    bool idle, called, pollable;
    int64_t wake_ms;
    uint64_t fires;
};

/* The idle workers that watch a queue's clock. Hints too. */
struct duty {
    uint16_t watcher, cover;
};

/* Changed by nearly every hold. */
struct totals {
    struct ring_place events;
    uint64_t journal_head;
    uint64_t last_run, last_extra;
};

struct counts {
    uint32_t version;
    uint32_t jobs, triggers, extras;
    uint32_t paused, errors, complete, failing;
    uint32_t workers, workers_high, orphans;
    uint8_t all_paused; /* no bool: readers load it unchecked */
};

struct host {
    uint32_t version;
    char boot_id[BOOT_ID_BYTES];
};

/* Where a sweep over many triggers stands. All zeros before it starts. */
struct walk {
    uint32_t group;
    uint32_t job, trigger; /* the next to visit */
    bool started;
    bool by_job; /* which list `trigger` is in */
};

enum bulk_phase { BULK_NONE, BULK_CHECKING, BULK_APPLYING, BULK_TIDYING };

struct bulk {
    uint32_t version;
    uint32_t phase;
    uint64_t done; /* changes of the staged file */
    struct walk walk;
    uint32_t spare[ARENA_COUNT]; /* slots that others must leave free; [0] is for chunks */
    bool left_bereft_jobs;
};

/* Outside the undo log: a death may leave these a little short. */
struct tally {
    uint64_t fires, repairs, outcomes[QSHM_OUTCOME_RUNNING];
    uint64_t lateness_sum_ms, lateness[QSHM_LATENESS_BUCKETS];
};

/* What a store's creator chose. */
struct settings {
    uint32_t format, durability;
    uint32_t jobs, triggers, workers, groups, queues, calendars;
    uint64_t data_bytes;
    int64_t history_ms;
    uint64_t history_bytes;
};

/* NOLINTNEXTLINE(*.Padding): what different processes contend for lies on different cache lines. */
struct header {
    struct mapping_header mapping;
    struct settings settings;
    uint64_t seed;
    int64_t built_ms;
    char dir[PATH_MAX]; /* only for a person who finds the segment */
    _Alignas(64) struct mutex bulk_lock;
    _Alignas(64) struct mutex lock;
    _Alignas(64) int64_t patrolled_ms;
    int64_t zones_checked_ms;
    uint32_t sleepers; /* at least as many as there are idle workers */
    struct tally tally;
    struct undo_log undo;
    _Alignas(64) struct totals totals;
    struct counts counts;
    struct host host;
    struct bulk bulk;
    struct arena_state arenas[ARENA_COUNT];
    struct blobs_state blobs;
    struct due_state due;
    struct ring events;
};

_Static_assert(sizeof(struct job) == 112 && sizeof(struct trigger) == 152,
               "the layout has changed: raise LAYOUT_VERSION");
_Static_assert(offsetof(struct extra, due_ms) == offsetof(struct progress, next_ms) &&
                   sizeof(struct extra) <= offsetof(struct progress, searching),
               "an extra fire must read as a trigger that is due at due_ms");

/* Work left for the end of a hold; see txn.h. */
struct deferred {
    uint32_t tag, slot;
};

#define DEFERRED_MAX 8192
#define JOB_POINTERS (QSHM_STRINGS_MAX + 2) /* for any job's argv and env */

/* Room to work in, since nothing is allocated under the lock. It belongs to whichever thread of the
 * process holds that. */
struct workspace {
    uint32_t last_found[TAG_GROUP + 1];
    struct deferred deferred[DEFERRED_MAX];
    _Alignas(8) char blobs[3][BLOB_MAX];
    const char *pointers[JOB_POINTERS];
    char packed[3 * BLOB_MAX];
};

struct qshm_store {
    struct header *header;
    struct undo undo;
    struct blobs blobs;
    struct due due;
    struct arena arenas[ARENA_COUNT];
    const struct calendar *compiled_calendars;
    /* For each job and trigger, a byte of its source's hash, so that pruning reads few records. */
    const uint8_t *source_stamps[TAG_TRIGGER + 1];
    const struct run *runs; /* 1 to run_capacity; the first are the workers' own */
    const struct worker *workers;
    struct seat *seats;
    const struct due_tree *due_trees; /* by queue, as are the duties */
    struct duty *duties;
    uint32_t run_capacity;
    struct settings settings;
    struct journal_shared *journal_shared;
    struct journal *journal; /* NULL unless changes go to disk */
    struct journal_options files;

    struct mapping mapping;
    int dir_fd, lock_fd;
    char *dir;
    bool viewer, created;
    _Atomic bool standby;
    uint32_t uid;
    qshm_options options;
    struct workspace *workspace;
};

#define RECORD_ACCESS(type, noun, tag)                                                             \
    static inline const struct type *noun##_at(const qshm_store *store, uint32_t slot)             \
    {                                                                                              \
        return (const struct type *)store->arenas[tag].records + slot;                             \
    }                                                                                              \
    static inline uint32_t noun##_slot(const qshm_store *store, const struct type *record)         \
    {                                                                                              \
        return (uint32_t)(record - noun##_at(store, 0));                                           \
    }

RECORD_ACCESS(job, job, TAG_JOB)
RECORD_ACCESS(trigger, trigger, TAG_TRIGGER)
RECORD_ACCESS(group, group, TAG_GROUP)
RECORD_ACCESS(queue, queue, TAG_QUEUE)
RECORD_ACCESS(named_calendar, calendar, TAG_CALENDAR)
RECORD_ACCESS(named_zone, zone, TAG_ZONE)

#define JOB_IN_GROUP offsetof(struct job, in_group)
#define TRIGGER_IN_GROUP offsetof(struct trigger, in_group)
#define TRIGGER_IN_JOB offsetof(struct trigger, in_job)

/* Each slot of an arena that is in use. */
#define EACH_RECORD(slot, arena)                                                                   \
    for (uint32_t slot = 1; (slot) <= arena_high(arena); (slot)++)                                 \
        if (arena_at(arena, slot)->serial)

#define EACH_RUN_OF(slot, store, job)                                                              \
    for (uint16_t slot = (job)->first_run; slot; (slot) = (store)->runs[slot].next_of_job)

uint64_t layout_size(const struct settings *settings);
/* Points the handle into its mapping, which has the size for its settings. */
void layout_bind(qshm_store *store);

#endif
