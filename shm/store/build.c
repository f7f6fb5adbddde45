#include "store/build.h"

#include "store/bulk.h"
#include "store/directory.h"
#include "store/emit.h"
#include "store/hold.h"
#include "store/load.h"
#include "store/order.h"
#include "store/state.h"

#include <stdio.h>

const struct journal_options *store_files(qshm_store *store)
{
    store->files =
        (struct journal_options){store->dir_fd, store->dir, store->options.timeout_ms,
                                 store->settings.history_ms, store->settings.history_bytes};
    return &store->files;
}

qshm_status store_bind(qshm_store *store, qshm_error *err)
{
    layout_bind(store);
    store->due.tie = order_tie;
    store->due.context = store;
    store_files(store);
    if (!store->workspace)
        store->workspace = malloc(sizeof *store->workspace);
    if (!store->workspace)
        return fail_memory(err);
    memset(store->workspace->last_found, 0, sizeof store->workspace->last_found);
    return QSHM_OK;
}

qshm_status store_open_journal(qshm_store *store, qshm_error *err)
{
    if (store->settings.durability != QSHM_SYNC)
        return QSHM_OK;
    return journal_open(&store->files, store->journal_shared, &store->journal, err);
}

void store_unbind(qshm_store *store)
{
    if (store->journal)
        journal_close(store->journal);
    mapping_close(&store->mapping);
    store->journal = NULL;
    store->header = NULL;
}

/* Containers share the host's boot id, so the start of the first process is part of it. */
static void read_boot_id(char id[BOOT_ID_BYTES])
{
    char host[40] = "", status[1024] = "";
    FILE *file = fopen("/proc/sys/kernel/random/boot_id", "re");
    if (file) {
        (void)!fscanf(file, "%39s", host);
        fclose(file);
    }
    file = fopen("/proc/1/stat", "re");
    if (file) {
        (void)!fread(status, 1, sizeof status - 1, file);
        fclose(file);
    }
    const char *field = strrchr(status, ')');
    for (int skipped = 0; field && skipped < 20; skipped++) /* to the 22nd: its start time */
        field = strchr(field + 1, ' ');
    snprintf(id, BOOT_ID_BYTES, "%s/%llu", host, field ? strtoull(field, NULL, 10) : 0);
}

static void arm_for_boot(struct txn *txn, const struct trigger *trigger)
{
    struct timeline_room room;
    struct progress progress = {.start_ms = trigger->declared_start_ms > txn->now_ms
                                                ? trigger->declared_start_ms
                                                : txn->now_ms,
                                .previous_ms = trigger->progress.previous_ms};
    enum search result = progress_seek(&progress, timeline_of(txn->store, trigger, &room), 0);
    trigger_advance(txn, trigger, trigger->flags & TRIGGER_PAUSE_ASKED ? QSHM_PAUSED : QSHM_WAITING,
                    &progress, result);
}

/* The boot goes on record last, so that a crash on the way only repeats this. */
static qshm_status note_boot(qshm_store *store, qshm_error *err)
{
    const struct arena *triggers = &store->arenas[TAG_TRIGGER];
    struct host *host = &store->header->host;
    char id[BOOT_ID_BYTES] = "";
    read_boot_id(id);
    uint32_t slot = 1, high = strcmp(id, host->boot_id) != 0 ? arena_high(triggers) : 0;
    for (bool done = false; !done;) {
        struct txn txn;
        TRY(hold_begin(store, &txn, HOLD_WORK, err));
        for (; slot <= high && !txn_is_spent(&txn); slot++) {
            const struct trigger *trigger = trigger_at(store, slot);
            if (trigger->flags & TRIGGER_AT_BOOT && trigger->state != QSHM_ERROR)
                arm_for_boot(&txn, trigger);
        }
        done = slot > high;
        if (done)
            memcpy(((struct host *)undo_record(&txn.undo, host, sizeof *host, TAG_HOST))->boot_id,
                   id, sizeof id);
        txn.flush = FLUSH_LATER;
        TRY(hold_end(&txn, QSHM_OK, err));
    }
    return QSHM_OK;
}

static qshm_status lay_out(qshm_store *store, const char *name, uint64_t seed, qshm_error *err)
{
    TRY(mapping_create(&store->mapping, name, layout_size(&store->settings), LAYOUT_VERSION, err));
    struct header *header = (struct header *)store->mapping.header;
    header->settings = store->settings;
    header->seed = seed;
    header->built_ms = store_now(store);
    snprintf(header->dir, sizeof header->dir, "%s", store->dir);
    TRY(store_bind(store, err));
    mutex_init(&header->lock);
    mutex_init(&header->bulk_lock);
    for (uint32_t slot = 1; slot <= store->settings.workers; slot++)
        mutex_init(&store->seats[slot].life);
    return QSHM_OK;
}

static qshm_status fill(qshm_store *store, const struct origin *origin, bool shared,
                        qshm_error *err)
{
    struct header *header = store->header;
    struct loader loader;
    if (origin->predecessor) {
        header->events = origin->predecessor->header->events;
        header->totals.events = origin->predecessor->header->totals.events;
    }
    qshm_status status = loader_begin(&loader, store, err);
    if (status == QSHM_OK && origin->image)
        status =
            journal_image_read(origin->image_dir_fd, origin->image, loader_visit, &loader, err);
    else if (status == QSHM_OK && store->settings.durability == QSHM_SYNC)
        status = journal_load(&store->files, shared ? store->journal_shared : NULL, loader_visit,
                              &loader, err);
    if (status == QSHM_OK && origin->image && !origin->predecessor &&
        store->settings.durability == QSHM_MEMORY)
        status = journal_image_read_log(origin->image_dir_fd, origin->image, loader_visit_run,
                                        &loader, err);
    if (status == QSHM_OK && !loader.records && store->settings.durability == QSHM_SYNC &&
        !origin->may_be_empty)
        status =
            fail(err, QSHM_ECORRUPT,
                 "the snapshot and the journal are missing from %s\n"
                 "Restore a backup, or start again from nothing with \"qctl check --salvage\".",
                 store->dir);
    TRY(loader_end(&loader, status, err));
    if (shared)
        TRY(store_open_journal(store, err));
    TRY(note_boot(store, err));
    /* Whatever the disk does now, the segment is right, and its frames can wait in the ring. */
    status = qshm_recover(store, err);
    store_flush(store, NULL);
    return status == QSHM_EDOUBT || status == QSHM_EDISK ? QSHM_OK : status;
}

qshm_status segment_build(qshm_store *store, const struct origin *origin, qshm_error *err)
{
    char name[MAPPING_NAME_BYTES];
    uint64_t seed;
    qshm_status status = segment_name_make(store, name, &seed, err);
    if (status == QSHM_OK)
        status = lay_out(store, name, seed, err);
    if (status == QSHM_OK)
        status = fill(store, origin, true, err);
    if (status != QSHM_OK) {
        store_unbind(store);
        segment_discard(store, NEW_SEGMENT_FILE);
    }
    return status;
}

qshm_status segment_publish(qshm_store *store, qshm_error *err)
{
    char old[MAPPING_NAME_BYTES];
    bool had_one = segment_name_read(store, SEGMENT_FILE, old);
    if (had_one) /* its name stays on record until it is gone */
        TRY(directory_write(store, OLD_SEGMENT_FILE, bytes_of(old), false, err));
    TRY(directory_rename(store, NEW_SEGMENT_FILE, SEGMENT_FILE, false, err));
    segment_discard(store, OLD_SEGMENT_FILE);
    return QSHM_OK;
}

qshm_status segment_build_private(qshm_store *store, const struct origin *origin, qshm_error *err)
{
    qshm_status status = lay_out(store, NULL, (uintptr_t)store, err);
    if (status == QSHM_OK)
        status = fill(store, origin, false, err);
    if (status != QSHM_OK)
        store_unbind(store);
    return status;
}
