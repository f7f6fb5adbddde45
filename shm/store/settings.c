#include "store/settings.h"

#include "store/codec.h"
#include "store/directory.h"

#include <errno.h>

#define MIB ((uint64_t)1 << 20)
#define DEFAULT_JOBS 4096
#define DEFAULT_WORKERS 256
#define DEFAULT_QUEUES 256
#define DEFAULT_CALENDARS 64
#define DEFAULT_HISTORY_MS (INT64_C(7) * 86400000)
#define DEFAULT_HISTORY_BYTES (32 * MIB)
#define GROUP_EACH_UP_TO 16384 /* jobs; beyond that, they are expected to share groups */
#define RECORDS_MAX 100000000  /* leaves the buckets of arena.c five bits to filter with */
#define GROUPS_MAX ((1 << GROUP_BITS) - 1)
#define FILE_BYTES_MAX 512

static uint64_t least(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static uint64_t most(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

static uint64_t first_set(uint64_t given, uint64_t otherwise)
{
    return given ? given : otherwise;
}

qshm_status settings_check(const struct settings *settings, qshm_error *err)
{
    const struct {
        const char *name;
        uint64_t value, least, most;
    } limits[] = {
        {"durability", settings->durability, QSHM_SYNC, QSHM_MEMORY},
        {"jobs", settings->jobs, 1, RECORDS_MAX},
        {"triggers", settings->triggers, 1, RECORDS_MAX},
        {"workers", settings->workers, 1, 16384},
        {"groups", settings->groups, 1, GROUPS_MAX},
        {"queues", settings->queues, 1, UINT16_MAX},
        {"calendars", settings->calendars, 1, 16384},
        {"data bytes", settings->data_bytes, 1024, 131072 * MIB},
        {"history milliseconds", (uint64_t)settings->history_ms, 1, TIME_MAX_MS},
        {"history bytes", settings->history_bytes, 1024, 131072 * MIB},
    };
    for (size_t i = 0; i < sizeof limits / sizeof *limits; i++)
        if (limits[i].value < limits[i].least || limits[i].value > limits[i].most)
            return fail(err, QSHM_EINVAL, "a store cannot have %lld as its %s\nUse %llu to %llu.",
                        (long long)limits[i].value, limits[i].name,
                        (unsigned long long)limits[i].least, (unsigned long long)limits[i].most);
    return QSHM_OK;
}

qshm_status settings_choose(const qshm_options *options, const struct settings *before,
                            struct settings *settings, qshm_error *err)
{
    struct settings old = before ? *before : (struct settings){0};
    uint64_t jobs = first_set(options->jobs, first_set(old.jobs, DEFAULT_JOBS));
    uint64_t triggers = first_set(
        options->triggers,
        most(old.triggers,
             before && jobs <= old.jobs ? 0 : least(2 * most(jobs, DEFAULT_JOBS), RECORDS_MAX)));
    /* What is not given grows with the jobs and triggers, but is otherwise left as it was. */
    bool grows = jobs > old.jobs || triggers > old.triggers;
    uint64_t groups =
        least(least(jobs, GROUP_EACH_UP_TO) + 256 + (jobs + triggers) / 64, GROUPS_MAX);
    uint64_t queues = least(DEFAULT_QUEUES + jobs / 1024, UINT16_MAX);
    uint64_t data_bytes = 5 * MIB / 2 + 256 * jobs + 32 * triggers;
    *settings = (struct settings){
        .format = FORMAT_VERSION,
        .durability =
            (uint32_t)first_set(options->durability, first_set(old.durability, QSHM_SYNC)),
        .jobs = (uint32_t)jobs,
        .triggers = (uint32_t)triggers,
        .workers = (uint32_t)first_set(options->workers, first_set(old.workers, DEFAULT_WORKERS)),
        .groups = (uint32_t)first_set(options->groups, most(old.groups, grows ? groups : 0)),
        .queues = (uint32_t)first_set(options->queues, most(old.queues, grows ? queues : 0)),
        .calendars =
            (uint32_t)first_set(options->calendars, first_set(old.calendars, DEFAULT_CALENDARS)),
        .data_bytes = first_set(options->data_bytes, most(old.data_bytes, grows ? data_bytes : 0)),
        .history_ms = (int64_t)first_set((uint64_t)options->history_ms,
                                         first_set((uint64_t)old.history_ms, DEFAULT_HISTORY_MS)),
        .history_bytes =
            first_set(options->history_bytes, first_set(old.history_bytes, DEFAULT_HISTORY_BYTES)),
    };
    return settings_check(settings, err);
}

void settings_widen(struct settings *settings, const struct settings *other)
{
    settings->jobs = (uint32_t)most(settings->jobs, other->jobs);
    settings->triggers = (uint32_t)most(settings->triggers, other->triggers);
    settings->workers = (uint32_t)most(settings->workers, other->workers);
    settings->groups = (uint32_t)most(settings->groups, other->groups);
    settings->queues = (uint32_t)most(settings->queues, other->queues);
    settings->calendars = (uint32_t)most(settings->calendars, other->calendars);
    settings->data_bytes = most(settings->data_bytes, other->data_bytes);
}

qshm_status settings_read(const qshm_store *store, struct settings *settings, qshm_error *err)
{
    char bytes[FILE_BYTES_MAX];
    size_t length;
    qshm_status status = directory_read(store, SETTINGS_FILE, bytes, sizeof bytes, &length, err);
    if (status == QSHM_NONE)
        return fail_no_store(store->dir, err);
    if (status != QSHM_OK && errno != EISDIR)
        return status;
    /* The format is the first field, so it has been read even if a later one is unknown. */
    *settings = (struct settings){0};
    msgpack_zone *zone = msgpack_zone_new(MSGPACK_ZONE_CHUNK_SIZE);
    if (!zone)
        return fail_memory(err);
    bool whole =
        codec_unpack((qshm_bytes){bytes, length}, &settings_shape, settings, zone, NULL) == QSHM_OK;
    msgpack_zone_free(zone);
    if (settings->format > FORMAT_VERSION)
        return fail(err, QSHM_EVERSION,
                    "the store in %s has format %u, and this program knows formats up to %d\n"
                    "Use a newer qshm. The store has been left as it is.",
                    store->dir, settings->format, FORMAT_VERSION);
    if (whole && settings_check(settings, NULL) == QSHM_OK)
        return QSHM_OK;
    *settings = (struct settings){0};
    if (!directory_has_been_store(store))
        return fail_foreign_file(store, SETTINGS_FILE, err);
    return fail(err, QSHM_ECORRUPT,
                "%s/" SETTINGS_FILE " is damaged\nRun \"qctl check --salvage\".", store->dir);
}

qshm_status settings_write(const qshm_store *store, qshm_error *err)
{
    char bytes[FILE_BYTES_MAX];
    qshm_bytes packed = codec_pack_into(bytes, sizeof bytes, &settings_shape, &store->settings);
    TRY(directory_write(store, SETTINGS_FILE ".new", packed, true, err));
    return directory_rename(store, SETTINGS_FILE ".new", SETTINGS_FILE, true, err);
}
