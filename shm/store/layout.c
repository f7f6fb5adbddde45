#include "store/layout.h"

struct placer {
    char *base;
    uint64_t size;
};

static void *place(struct placer *placer, uint64_t count, size_t size)
{
    uint64_t at = placer->size;
    placer->size += (count * size + 63) & ~(uint64_t)63;
    return placer->base ? placer->base + at : NULL;
}

static void place_arena(qshm_store *store, struct placer *placer, enum tag tag, uint32_t capacity,
                        uint32_t record_size)
{
    struct arena *arena = &store->arenas[tag];
    *arena = (struct arena){
        .blobs = &store->blobs, .record_size = record_size, .capacity = capacity, .tag = tag};
    arena->records = place(placer, capacity + 1, record_size);
    arena->buckets = place(placer, capacity, sizeof *arena->buckets);
    arena->state = store->header ? &store->header->arenas[tag] : NULL;
}

/* Without a mapping it only measures. */
static uint64_t place_all(qshm_store *store)
{
    const struct settings *settings = &store->settings;
    struct placer placer = {(char *)store->mapping.header, 0};
    struct header *header = store->header = place(&placer, 1, sizeof *header);
    uint32_t runs = store->run_capacity = settings->workers + SHARED_RUNS;

    /* Beyond the user's limits, there is room for what a hold has removed but not yet freed, for a
     * ghost of each run's job and trigger, and for two extra fires for each run; see extra.c. */
    uint32_t jobs = settings->jobs + runs + HOLD_CHANGES;
    place_arena(store, &placer, TAG_JOB, jobs, sizeof(struct job));
    place_arena(store, &placer, TAG_TRIGGER, settings->triggers + 3 * runs + 2 * HOLD_CHANGES,
                sizeof(struct trigger));
    place_arena(store, &placer, TAG_GROUP, settings->groups, sizeof(struct group));
    place_arena(store, &placer, TAG_QUEUE, settings->queues, sizeof(struct queue));
    place_arena(store, &placer, TAG_CALENDAR, settings->calendars, sizeof(struct named_calendar));
    place_arena(store, &placer, TAG_ZONE, ZONES_MAX, sizeof(struct named_zone));
    for (unsigned tag = TAG_JOB; tag <= TAG_TRIGGER; tag++)
        store->source_stamps[tag] = place(&placer, store->arenas[tag].capacity + 1, 1);
    store->compiled_calendars = place(&placer, settings->calendars + 1, sizeof(struct calendar));
    store->runs = place(&placer, runs + 1, sizeof(struct run));
    store->workers = place(&placer, settings->workers + 1, sizeof(struct worker));
    store->seats = place(&placer, settings->workers + 1, sizeof(struct seat));
    store->due_trees = place(&placer, settings->queues + 1, sizeof(struct due_tree));
    store->duties = place(&placer, settings->queues + 1, sizeof(struct duty));

    struct due *due = &store->due;
    due->capacity = due_nodes_for(jobs, settings->queues);
    due->nodes = place(&placer, due->capacity + 1, sizeof *due->nodes);

    struct blobs *blobs = &store->blobs;
    blobs->capacity = (uint32_t)(settings->data_bytes / sizeof(union chunk));
    blobs->bucket_count = blobs->capacity / 2;
    blobs->chunks = place(&placer, blobs->capacity + 1, sizeof *blobs->chunks);
    blobs->buckets = place(&placer, blobs->bucket_count, sizeof *blobs->buckets);

    if (settings->durability == QSHM_SYNC)
        store->journal_shared = place(&placer, 1, journal_shared_size());
    if (header) {
        store->undo = (struct undo){placer.base, placer.size, &header->undo, UNDO_START};
        due->state = &header->due;
        blobs->state = &header->blobs;
        blobs->seed = header->seed;
    }
    return placer.size;
}

uint64_t layout_size(const struct settings *settings)
{
    qshm_store unmapped = {.settings = *settings};
    return place_all(&unmapped);
}

void layout_bind(qshm_store *store)
{
    place_all(store);
}
