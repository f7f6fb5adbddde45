#include "store/open.h"

#include "base/hash.h"
#include "base/sized.h"
#include "store/build.h"
#include "store/directory.h"
#include "store/hold.h"
#include "store/settings.h"
#include "store/worker.h"

#include <fcntl.h>
#include <unistd.h>

#define DEFAULT_TIMEOUT_MS 10000
#define PASSING_MS 300 /* how long a process that is only looking in may hold the lock file */
#define NAP_MAX_US 20000

qshm_status store_make(const char *dir, const qshm_options *options, bool create, qshm_store **made,
                       qshm_error *err)
{
    qshm_store *store = *made = calloc(1, sizeof *store);
    if (!store)
        return fail_memory(err);
    store->dir_fd = store->lock_fd = store->mapping.fd = -1;
    store->uid = geteuid();
    TRY(SIZED_COPY(qshm_options, &store->options, options, err));
    if ((unsigned)store->options.mode > QSHM_OPEN_VIEW || store->options.timeout_ms < 0)
        return fail(err, QSHM_EINVAL,
                    "cannot open a store with mode %d and a timeout of %lld ms\nUse a value of "
                    "qshm_open_mode, and 0 or more.",
                    (int)store->options.mode, (long long)store->options.timeout_ms);
    if (!store->options.timeout_ms)
        store->options.timeout_ms = DEFAULT_TIMEOUT_MS;
    create = create &&
             (store->options.mode == QSHM_OPEN_OR_CREATE || store->options.mode == QSHM_OPEN_NEW);
    if (create) /* before a directory is made for nothing */
        TRY(settings_choose(&store->options, NULL, &store->settings, err));
    return directory_open(store, dir, create, err);
}

void qshm_close(qshm_store *store)
{
    /* Unmapping a mutex that a live thread holds would leave it locked for ever. */
    if (!store || (store->header && !store->viewer && store_has_workers(store)))
        return;
    store_unbind(store);
    if (store->lock_fd >= 0) /* not unlocked: a forked process may share it */
        close(store->lock_fd);
    if (store->dir_fd >= 0)
        close(store->dir_fd);
    free(store->workspace);
    free(store->dir);
    free(store);
}

enum access { AS_VIEWER, AS_MEMBER, AS_SOLE_USER };

static qshm_status adopt_mapping(qshm_store *store, enum access access, qshm_error *err)
{
    const struct header *header = (const struct header *)store->mapping.header;
    TRY(mapping_check_layout(&store->mapping, LAYOUT_VERSION, err));
    if (header->mapping.retired)
        return QSHM_NONE;
    if (access == AS_SOLE_USER)
        mapping_adopt(&store->mapping);
    else if (access == AS_MEMBER && !mapping_is_in_our_namespace(&store->mapping))
        return fail(
            err, QSHM_EVERSION,
            "the store in %s is in use in another PID namespace, where its locks would not hold\n"
            "Let the containers share one (Docker: --pid), or give each its own store.",
            store->dir);
    if (store->mapping.size < sizeof *header)
        return fail_damaged(store, "it has been cut short", err);
    store->settings = header->settings;
    if (settings_check(&store->settings, NULL) != QSHM_OK ||
        layout_size(&store->settings) != store->mapping.size)
        return fail_damaged(store, "its size does not match its header", err);
    TRY(store_bind(store, err));
    return store_open_journal(store, err);
}

/* QSHM_NONE if there is no segment in service. */
static qshm_status attach(qshm_store *store, enum access access, bool search, qshm_error *err)
{
    char name[MAPPING_NAME_BYTES];
    struct settings on_file = store->settings;
    if (!segment_name_read(store, SEGMENT_FILE, name))
        return QSHM_NONE;
    TRY(mapping_attach(&store->mapping, name, access != AS_VIEWER, search, err));
    qshm_status status = adopt_mapping(store, access, err);
    if (status == QSHM_OK && on_file.durability == QSHM_SYNC && !store->journal)
        status = QSHM_NONE; /* a change of durability was cut short, and the settings decide */
    if (status == QSHM_OK && store->journal && journal_is_replaced(&store->files))
        status = QSHM_NONE; /* a salvage or a restore was, and the new files decide */
    if (status == QSHM_OK)
        return QSHM_OK;
    if (status == QSHM_ECORRUPT && access == AS_MEMBER && on_file.durability == QSHM_SYNC)
        store->mapping.header->retired = true; /* so that its members leave */
    store->settings = on_file;
    store_unbind(store);
    return status;
}

static qshm_status read_settings(qshm_store *store, qshm_error *err)
{
    TRY(settings_read(store, &store->settings, err));
    if (store->options.mode == QSHM_OPEN_NEW)
        return fail(err, QSHM_EEXISTS,
                    "there is already a store in %s\nChange its sizes with \"qctl resize\", or "
                    "remove it with \"qctl destroy\".",
                    store->dir);
    return QSHM_OK;
}

static bool may_create(const qshm_store *store)
{
    return store->options.mode == QSHM_OPEN_OR_CREATE || store->options.mode == QSHM_OPEN_NEW;
}

/* Writing the settings is what creates the store. */
static qshm_status create(qshm_store *store, qshm_error *err)
{
    TRY(settings_choose(&store->options, NULL, &store->settings, err));
    TRY(directory_claim(store, err));
    bool had_files = !faccessat(store->dir_fd, "snapshot", F_OK, AT_EACCESS);
    qshm_status status = segment_build(store, &(struct origin){.may_be_empty = true}, err);
    if (status == QSHM_OK)
        status = store_flush(store, err) == QSHM_OK ? settings_write(store, err)
                                                    : error_recode(err, QSHM_EDISK);
    store->created = status == QSHM_OK;
    if (store->created)
        return segment_publish(store, err);
    store_unbind(store);
    segment_discard(store, NEW_SEGMENT_FILE);
    if (!had_files)
        directory_erase(store);
    return status;
}

qshm_status store_attach_alone(qshm_store *store, qshm_error *err)
{
    return attach(store, AS_SOLE_USER, false, err);
}

qshm_status store_open_alone(qshm_store *store, qshm_error *err)
{
    qshm_status status = read_settings(store, err);
    if (status == QSHM_ENOSTORE && may_create(store))
        return create(store, err);
    if (status != QSHM_OK)
        return status;
    status = store_attach_alone(store, err);
    if (status == QSHM_ECORRUPT && store->settings.durability == QSHM_MEMORY && err)
        memcpy(err->hint, MEMORY_STORE_IS_LOST, sizeof MEMORY_STORE_IS_LOST);
    /* The files of a durable store are the truth, but a segment is all that the other kind has. */
    bool is_unusable = status == QSHM_ECORRUPT || status == QSHM_EVERSION;
    if (status != QSHM_NONE && !(is_unusable && store->settings.durability == QSHM_SYNC))
        return status;
    segment_discard(store, SEGMENT_FILE);
    TRY(segment_build(store, &(struct origin){0}, err));
    return segment_publish(store, err);
}

struct patience {
    int64_t since_ms;
    unsigned naps;
};

/* Naps, unless it has been waiting that long already. Racing processes nap for different times. */
static bool has_patience(struct patience *patience, int64_t limit_ms)
{
    int64_t now_ms = clock_ms(CLOCK_MONOTONIC);
    if (!patience->naps)
        patience->since_ms = now_ms;
    if (now_ms - patience->since_ms >= limit_ms)
        return false;
    unsigned longest_us = ++patience->naps * 500 < NAP_MAX_US ? patience->naps * 500 : NAP_MAX_US;
    usleep(hash_to_range(hash_mix((uintptr_t)patience + (uint64_t)process_id + patience->naps),
                         longest_us));
    return true;
}

static qshm_status fail_busy(const qshm_store *store, qshm_status status, const char *what,
                             const char *remedy, qshm_error *err)
{
    char users[256];
    directory_users(store, users, sizeof users);
    return fail(err, status, "the store in %s %s (processes: %s)\n%s", store->dir, what, users,
                remedy);
}

/* `why` is what the last attempt to attach came to. */
static qshm_status fail_to_join(const qshm_store *store, qshm_status why, qshm_error *err)
{
    char users[256];
    if (directory_lock_held(store) == F_WRLCK)
        return fail_busy(store, QSHM_ETIMEOUT,
                         "is being built or changed by a process that has not finished",
                         "If that process is stopped, continue or kill it.", err);
    if (why == QSHM_NONE)
        return fail_busy(store, QSHM_ETIMEOUT,
                         "has lost its segment, and cannot be rebuilt while others still use that",
                         "Restart those processes.", err);
    directory_users(store, users, sizeof users);
    error_prefix(err, "cannot join the store's processes (%s)", users);
    return why;
}

static bool is_worth_waiting_for(qshm_status status)
{
    return status == QSHM_NONE || status == QSHM_ECORRUPT || status == QSHM_EVERSION;
}

static qshm_status open_as_member(qshm_store *store, qshm_error *err)
{
    for (struct patience patience = {0};;) {
        qshm_status found = read_settings(store, err);
        if (found != QSHM_OK && !(found == QSHM_ENOSTORE && may_create(store)))
            return found;
        qshm_status joined = found == QSHM_OK ? directory_lock(store, F_RDLCK, err) : QSHM_NONE;
        if (joined == QSHM_OK)
            joined = attach(store, AS_MEMBER, patience.naps, err);
        if (!is_worth_waiting_for(joined))
            return joined;
        directory_unlock(store);

        qshm_status alone = directory_lock(store, F_WRLCK, err);
        if (alone == QSHM_OK) {
            TRY(store_open_alone(store, err));
            return directory_lock(store, F_RDLCK, err);
        }
        if (alone != QSHM_NONE)
            return alone;
        directory_unlock(store);
        bool will_pass = joined == QSHM_NONE ||
                         (joined == QSHM_ECORRUPT && store->settings.durability == QSHM_SYNC);
        if (!has_patience(&patience, will_pass ? store->options.timeout_ms : PASSING_MS))
            return fail_to_join(store, joined, err);
    }
}

static qshm_status open_as_viewer(qshm_store *store, qshm_error *err)
{
    for (struct patience patience = {0};;) {
        int held = directory_lock_held(store);
        qshm_status status = read_settings(store, err);
        if (status == QSHM_OK)
            status = attach(store, AS_VIEWER, held == F_RDLCK, err);
        else if (status == QSHM_ENOSTORE && held == F_WRLCK)
            status = QSHM_NONE;
        else
            return status;
        bool files_will_do =
            store->settings.durability == QSHM_SYNC && status == QSHM_EVERSION && held == F_UNLCK;
        if (status != QSHM_NONE && !files_will_do)
            return status;
        if (held == F_WRLCK) {
            if (!has_patience(&patience, store->options.timeout_ms))
                return fail_to_join(store, status, err);
            continue;
        }
        char name[MAPPING_NAME_BYTES] = "";
        bool named = segment_name_read(store, SEGMENT_FILE, name);
        TRY(segment_build_private(store, &(struct origin){0}, err));
        memcpy(store->mapping.name, name, named ? sizeof name : 0); /* to notice a new one by */
        return QSHM_OK;
    }
}

qshm_status store_take_alone(qshm_store *store, qshm_error *err)
{
    for (struct patience patience = {0};;) {
        qshm_status status = directory_lock(store, F_WRLCK, err);
        if (status != QSHM_NONE)
            return status;
        if (!has_patience(&patience, PASSING_MS))
            return fail_busy(store, QSHM_EINUSE, "is in use", "Stop its pools and programs first.",
                             err);
    }
}

qshm_status qshm_open(const char *dir, const qshm_options *options, qshm_store **opened,
                      qshm_error *err)
{
    qshm_store *store;
    qshm_status status = store_make(dir, options, true, &store, err);
    bool views = status == QSHM_OK && store->options.mode == QSHM_OPEN_VIEW;
    if (status == QSHM_OK)
        status = views ? open_as_viewer(store, err) : open_as_member(store, err);
    *opened = status == QSHM_OK ? store : NULL;
    if (status == QSHM_OK) {
        store->viewer = views;
    } else if (store) {
        directory_unlock(store);
        qshm_close(store);
    }
    return status;
}
