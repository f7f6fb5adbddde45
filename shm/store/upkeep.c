/* upkeep.c - work on a store as a whole: compact, back up, restore, resize, salvage, destroy. */
#include "base/sized.h"
#include "store/build.h"
#include "store/bulk.h"
#include "store/check.h"
#include "store/directory.h"
#include "store/emit.h"
#include "store/hold.h"
#include "store/open.h"
#include "store/order.h"
#include "store/settings.h"
#include "store/timing.h"

#include <fcntl.h>
#include <unistd.h>

#define RESIZED_FILE "resized"

qshm_status qshm_compact(qshm_store *store, qshm_error *err)
{
    TRY(store_check_writable(store, err));
    TRY(store_flush(store, err));
    return store->journal ? journal_compact(store->journal, store_now(store), true, err) : QSHM_OK;
}

/* With no files to merge, one instant is had by copying the segment under the lock. */
static qshm_status back_up_memory(qshm_store *store, const char *file, qshm_error *err)
{
    qshm_store copy = {.settings = store->settings, .dir = store->dir};
    struct txn txn;
    TRY(mapping_create(&copy.mapping, NULL, store->mapping.size, LAYOUT_VERSION, err));
    memset(copy.mapping.header, 0, copy.mapping.size); /* takes the page faults before the lock */
    qshm_status status = hold_begin(store, &txn, HOLD_WORK, err);
    if (status == QSHM_OK) {
        memcpy(copy.mapping.header, store->header, copy.mapping.size);
        status = hold_end(&txn, QSHM_OK, err);
    }
    if (status == QSHM_OK)
        status = store_bind(&copy, err);
    if (status == QSHM_OK)
        status = emit_image(&copy, AT_FDCWD, file, err);
    store_unbind(&copy);
    free(copy.workspace);
    return status;
}

qshm_status qshm_backup(qshm_store *store, const char *file, qshm_error *err)
{
    TRY(directory_check_target(store, file, err));
    TRY(bulk_lock(store, err)); /* an image must not catch a batch half way */
    qshm_status status = store_flush(store, err);
    if (status == QSHM_OK)
        status = store->journal
                     ? journal_backup(store->journal, store_now(store), AT_FDCWD, file, err)
                     : back_up_memory(store, file, err);
    bulk_unlock(store);
    return status;
}

/* Closes the handle, having let go of the directory even if some thread has forked meanwhile. */
static qshm_status done_alone(qshm_store *store, qshm_status status)
{
    if (store)
        directory_unlock(store);
    qshm_close(store);
    return status;
}

static qshm_status make_alone(const char *dir, const qshm_options *given, qshm_store **store,
                              qshm_error *err)
{
    TRY(store_make(dir, given, false, store, err));
    (*store)->options.mode = QSHM_OPEN_EXISTING;
    if (settings_read(*store, &(*store)->settings, NULL) == QSHM_EINVAL) /* leave no lock there */
        return fail_foreign_file(*store, SETTINGS_FILE, err);
    return store_take_alone(*store, err);
}

/* A second handle on the same directory, under the first one's lock. */
static qshm_status make_twin(const qshm_store *store, const struct settings *settings,
                             qshm_store **twin, qshm_error *err)
{
    TRY(store_make(store->dir, &store->options, false, twin, err));
    (*twin)->settings = *settings;
    return QSHM_OK;
}

static qshm_status fail_if_too_small(qshm_status status, qshm_error *err)
{
    if (status == QSHM_EFULL)
        error_prefix(err, "the store was left as it is, since it would not fit");
    return status;
}

/* Puts in place the one thing that has the store's content: new files, or else a new segment. */
static qshm_status begin_replacing(qshm_store *store, const struct origin *origin, qshm_error *err)
{
    if (store->settings.durability == QSHM_MEMORY) {
        TRY(segment_build(store, origin, err));
        return segment_publish(store, err);
    }
    return origin->image
               ? journal_install(store_files(store), origin->image_dir_fd, origin->image, err)
               : QSHM_OK;
}

static qshm_status finish_replacing(qshm_store *store, const struct origin *origin, qshm_error *err)
{
    TRY(settings_write(store, err));
    if (store->settings.durability == QSHM_MEMORY) /* until now, any files were the truth */
        return journal_erase(store_files(store), err);
    /* The files are the truth, and any open will rebuild from them. */
    segment_discard(store, SEGMENT_FILE);
    TRY(segment_build(store, &(struct origin){.may_be_empty = origin->may_be_empty}, err));
    return segment_publish(store, err);
}

/* A trial in private memory, and of /dev/shm, so that a store is never left unable to open. */
static qshm_status try_out(qshm_store *store, const struct origin *origin, qshm_error *err)
{
    char name[MAPPING_NAME_BYTES];
    uint64_t seed;
    struct mapping room;
    TRY(segment_build_private(store, origin, err));
    store_unbind(store);
    TRY(segment_name_make(store, name, &seed, err));
    qshm_status status =
        mapping_create(&room, name, layout_size(&store->settings), LAYOUT_VERSION, err);
    mapping_close(&room);
    segment_discard(store, NEW_SEGMENT_FILE);
    return status;
}

static qshm_status resize(qshm_store *old, qshm_store **resized, qshm_error *err)
{
    struct settings settings;
    TRY(settings_read(old, &old->settings, err));
    TRY(settings_choose(&old->options, &old->settings, &settings, err));
    /* One that no longer fits its own settings, or /dev/shm, needs only its files. */
    qshm_status status = store_open_alone(old, err);
    if (status != QSHM_OK && !(status == QSHM_EFULL && old->settings.durability == QSHM_SYNC &&
                               settings.durability == QSHM_SYNC))
        return status;
    if (status == QSHM_OK) {
        TRY(qshm_recover(old, err));
        TRY(store_flush(old, err));
    }
    TRY(make_twin(old, &settings, resized, err));
    struct origin origin = {0};
    if (settings.durability == QSHM_MEMORY || old->settings.durability == QSHM_MEMORY) {
        /* A durable store's files have runs that its segment has not. */
        origin =
            (struct origin){old->dir_fd, RESIZED_FILE, .predecessor = old->journal ? NULL : old};
        TRY(old->journal
                ? journal_backup(old->journal, store_now(old), old->dir_fd, RESIZED_FILE, err)
                : emit_image(old, old->dir_fd, RESIZED_FILE, err));
    }
    if (settings.durability == QSHM_SYNC)
        TRY(fail_if_too_small(try_out(*resized, &origin, err), err));
    TRY(fail_if_too_small(begin_replacing(*resized, &origin, err), err));
    return fail_if_too_small(finish_replacing(*resized, &origin, err), err);
}

qshm_status qshm_resize(const char *dir, const qshm_options *options, qshm_error *err)
{
    qshm_store *old, *resized = NULL;
    qshm_status status = make_alone(dir, options, &old, err);
    if (status == QSHM_OK) {
        status = resize(old, &resized, err);
        unlinkat(old->dir_fd, RESIZED_FILE, 0);
    }
    qshm_close(resized);
    return done_alone(old, status);
}

static qshm_status take_settings(void *context, const struct journal_record *record,
                                 qshm_error *err)
{
    if (record->table != TABLE_STORE || !bytes_equal(record->key, bytes_of(STORE_SETTINGS)))
        return QSHM_OK;
    msgpack_zone *zone = msgpack_zone_new(MSGPACK_ZONE_CHUNK_SIZE);
    qshm_status status =
        zone ? codec_unpack(record->value, &settings_shape, context, zone, err) : fail_memory(err);
    msgpack_zone_free(zone);
    return status;
}

static bool is_overdue(const struct trigger *trigger, int64_t now_ms)
{
    return trigger->state == QSHM_WAITING && trigger->progress.next_ms &&
           trigger->progress.next_ms <= now_ms && !(trigger->flags & TRIGGER_AT_BOOT);
}

static qshm_status skip_overdue(qshm_store *store, qshm_error *err)
{
    for (uint32_t slot = 1; slot <= arena_high(&store->arenas[TAG_TRIGGER]);) {
        struct txn txn;
        TRY(hold_begin(store, &txn, HOLD_BULK, err));
        for (; slot <= arena_high(&store->arenas[TAG_TRIGGER]) && !txn_is_spent(&txn); slot++)
            if (is_overdue(trigger_at(store, slot), txn.now_ms))
                trigger_skip_overdue(&txn, trigger_at(store, slot),
                                     "it was overdue in a backup that was restored");
        TRY(hold_end(&txn, QSHM_OK, err));
    }
    return store_flush(store, err);
}

static qshm_status survey_backup(const struct origin *backup, const struct settings *settings,
                                 qshm_restore_options *options, qshm_error *err)
{
    qshm_store *store = calloc(1, sizeof *store);
    if (!store)
        return fail_memory(err);
    *store = (qshm_store){.settings = *settings,
                          .dir = strdup(backup->image),
                          .dir_fd = -1,
                          .lock_fd = -1,
                          .mapping.fd = -1};
    qshm_status status = store->dir ? segment_build_private(store, backup, err) : fail_memory(err);
    if (status == QSHM_OK) {
        int64_t now_ms = store_now(store);
        options->jobs = store->header->counts.jobs;
        options->triggers = store->header->counts.triggers;
        options->overdue = 0;
        EACH_RECORD (slot, &store->arenas[TAG_TRIGGER])
            options->overdue += is_overdue(trigger_at(store, slot), now_ms);
    }
    qshm_close(store);
    return status;
}

/* Sets the handle's settings to those that the restored store will have. */
static qshm_status make_way(qshm_store *store, const struct settings *of_backup, bool replace,
                            qshm_error *err)
{
    qshm_status status = settings_read(store, &store->settings, err);
    if (status == QSHM_ENOSTORE || (status == QSHM_ECORRUPT && replace)) {
        store->settings = *of_backup;
        return status == QSHM_ENOSTORE ? directory_claim(store, err) : QSHM_OK;
    }
    if (status == QSHM_OK && !replace)
        status = store_open_alone(store, err);
    if (status != QSHM_OK)
        return status;
    uint32_t jobs = store->header ? store->header->counts.jobs : 0;
    store_unbind(store);
    settings_widen(&store->settings, of_backup);
    if (jobs)
        return fail(err, QSHM_EEXISTS,
                    "the store in %s has %u job%s, which a restore would replace\nAsk for that, or "
                    "restore into another store.",
                    store->dir, jobs, jobs == 1 ? "" : "s");
    return QSHM_OK;
}

/* Once the old content is gone, a failing disk can no longer be told as "nothing was changed". */
static qshm_status restore_content(qshm_store *store, const struct origin *backup, bool skips,
                                   qshm_error *err)
{
    qshm_status status = begin_replacing(store, backup, err);
    bool replaced = status == QSHM_OK || journal_is_replaced(store_files(store));
    if (status == QSHM_OK)
        status = finish_replacing(store, backup, err);
    if (status == QSHM_OK && skips)
        status = skip_overdue(store, err);
    if (status != QSHM_EDISK || !replaced)
        return status;
    error_prefix(err,
                 "in doubt: the restore has replaced the store's content, but is not finished");
    return error_recode(err, QSHM_EDOUBT);
}

static qshm_status restore(const char *dir, const char *file, qshm_restore_options *options,
                           qshm_store **store, qshm_error *err)
{
    struct origin backup = {.image_dir_fd = AT_FDCWD, .image = file};
    struct settings settings = {0};
    TRY(journal_image_read(AT_FDCWD, file, take_settings, &settings, err));
    if (settings.format > FORMAT_VERSION)
        return fail(err, QSHM_EVERSION,
                    "%s has format %u, and this program knows formats up to %d\nUse a newer qshm.",
                    file, settings.format, FORMAT_VERSION);
    if (settings_check(&settings, NULL) != QSHM_OK)
        return fail(err, QSHM_ECORRUPT,
                    "%s is not the backup of a store\nGive a file that \"qctl backup\" wrote.",
                    file);
    TRY(survey_backup(&backup, &settings, options, err));
    if (options->dry_run)
        return QSHM_OK;
    TRY(store_make(dir, NULL, true, store, err));
    TRY(store_take_alone(*store, err));
    TRY(make_way(*store, &settings, options->replace, err));
    return restore_content(*store, &backup, options->skip_overdue, err);
}

qshm_status qshm_restore(const char *dir, const char *file, qshm_restore_options *given,
                         qshm_error *err)
{
    qshm_restore_options options;
    qshm_store *store = NULL;
    TRY(SIZED_COPY(qshm_restore_options, &options, given, err));
    qshm_status status = restore(dir, file, &options, &store, err);
    if (given && given->size >= sizeof options) {
        given->jobs = options.jobs;
        given->triggers = options.triggers;
        given->overdue = options.overdue;
    }
    return done_alone(store, status);
}

/* Until one rename has put the new files in place, the segment stays in service. */
static qshm_status rewrite_files(qshm_store *store, qshm_note_fn *report, void *context,
                                 qshm_error *err)
{
    qshm_status status = emit_image(store, store->dir_fd, RESIZED_FILE, err);
    if (status == QSHM_OK)
        status = journal_salvage_log(store->journal, RESIZED_FILE, report, context, err);
    unlinkat(store->dir_fd, RESIZED_FILE, 0);
    if (status == QSHM_OK && report)
        report(context, "the segment was sound, so no job or trigger is lost: the files were "
                        "written again from it");
    return status;
}

static qshm_status salvage(qshm_store *store, qshm_note_fn *report, void *context, qshm_error *err)
{
    qshm_status status = settings_read(store, &store->settings, err);
    if (status != QSHM_OK && status != QSHM_ECORRUPT)
        return status;
    bool settings_lost = status == QSHM_ECORRUPT;
    /* A sound segment has all that damaged files have lost. */
    bool is_live = store_attach_alone(store, NULL) == QSHM_OK &&
                   store_check_segment(store, NULL, NULL, NULL) == QSHM_OK;
    if (settings_lost && !store->header)
        TRY(settings_choose(&store->options, NULL, &store->settings, err));
    if (is_live && store->settings.durability == QSHM_MEMORY)
        return settings_lost ? settings_write(store, err) : QSHM_OK;
    if (is_live && !settings_lost && store_flush(store, NULL) == QSHM_OK &&
        journal_verify(store->journal, NULL) == QSHM_OK)
        return QSHM_OK;
    if (is_live)
        TRY(rewrite_files(store, report, context, err));
    store_unbind(store);
    if (!is_live && store->settings.durability == QSHM_SYNC)
        TRY(journal_salvage(store_files(store), report, context, err));
    if (!is_live && settings_lost)
        TRY(journal_load(store_files(store), NULL, take_settings, &store->settings, err));
    struct origin files = {.may_be_empty = true};
    TRY(begin_replacing(store, &files, err));
    return finish_replacing(store, &files, err);
}

qshm_status qshm_salvage(const char *dir, qshm_note_fn *report, void *context, qshm_error *err)
{
    qshm_store *store;
    qshm_status status = make_alone(dir, NULL, &store, err);
    return done_alone(store, status == QSHM_OK ? salvage(store, report, context, err) : status);
}

static qshm_status destroy(qshm_store *store, qshm_error *err)
{
    qshm_status status = settings_read(store, &store->settings, err);
    if (status != QSHM_OK && status != QSHM_ECORRUPT && status != QSHM_ENOSTORE)
        return status;
    segment_discard(store, NEW_SEGMENT_FILE); /* of a creator that died, perhaps */
    if (status == QSHM_ENOSTORE)
        return status;
    segment_discard(store, SEGMENT_FILE);
    segment_discard(store, OLD_SEGMENT_FILE);
    TRY(journal_erase(store_files(store), err));
    directory_erase(store);
    return QSHM_OK;
}

qshm_status qshm_destroy(const char *dir, qshm_error *err)
{
    qshm_store *store;
    qshm_status status = make_alone(dir, NULL, &store, err);
    return done_alone(store, status == QSHM_OK ? destroy(store, err) : status);
}
