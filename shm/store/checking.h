/* checking.h - what the stages of the checker share.
 * Each stage follows only what the stages before it have shown to be in bounds. */
#ifndef QSHM_STORE_CHECKING_H
#define QSHM_STORE_CHECKING_H

#include "store/codec.h"

#include <stdio.h>

#define NOTES_MAX 20
#define NOTE_BYTES 128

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

static const char *const record_nouns[] = {
    [TAG_JOB] = "job",     [TAG_TRIGGER] = "trigger",   [TAG_GROUP] = "group",
    [TAG_QUEUE] = "queue", [TAG_CALENDAR] = "calendar", [TAG_ZONE] = "zone",
    [TAG_RUN] = "run",     [TAG_WORKER] = "worker"};

static inline bool check_note(struct check *check, const char *what, uint32_t slot,
                              const char *fault)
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

static inline bool exists(const struct check *check, enum tag tag, uint32_t slot)
{
    const struct record *record = arena_peek(&check->store->arenas[tag], slot);
    return record->serial;
}

typedef const char *record_check_fn(struct check *check, uint32_t slot);

static inline void check_each(struct check *check, enum tag tag, record_check_fn *check_one)
{
    EACH_RECORD (slot, &check->store->arenas[tag])
        check_note(check, record_nouns[tag], slot, check_one(check, slot));
}

/* Each record by itself, counting what it uses; then the links between records. */
void check_fields(struct check *check);
void check_links(struct check *check);

#endif
