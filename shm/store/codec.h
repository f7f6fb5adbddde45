/* codec.h - the records of the files, and their MessagePack form.
 * Each is a map from field numbers to the values that are not zero. Field and table numbers are
 * the file format: they are only ever added to. */
#ifndef QSHM_STORE_CODEC_H
#define QSHM_STORE_CODEC_H

#include "store/layout.h"

#include <msgpack.h>

#define FORMAT_VERSION 1

/* In the order of loading: each refers only to those before it. */
enum table {
    TABLE_STORE,          /* STORE_ keys below */
    TABLE_ZONES,          /* name: stored_number, the digest */
    TABLE_CALENDARS,      /* name: stored_calendar */
    TABLE_QUEUES,         /* name: stored_number, the limit */
    TABLE_GROUPS,         /* name: stored_number, the marks */
    TABLE_JOBS,           /* key: request */
    TABLE_JOB_STATES,     /* key: stored_job_state */
    TABLE_JOB_DATA,       /* key: stored_data, where a run has replaced the declared data */
    TABLE_TRIGGERS,       /* key: request */
    TABLE_TRIGGER_STATES, /* key: stored_trigger_state */
    TABLE_EXTRAS,         /* id: stored_fire */
    TABLE_RUNS,           /* id: stored_fire */
    TABLE_COUNT
};

#define STORE_SETTINGS "settings"     /* settings */
#define STORE_TOTALS "totals"         /* totals */
#define STORE_BOOT "boot"             /* stored_data */
#define STORE_ALL_PAUSED "all_paused" /* stored_number */
#define STORE_BULK "bulk"             /* stored_number: the next staged change, from 1 */

/* A batch applies its changes in the order of these. */
enum action {
    DO_NOTHING,
    DO_REMOVE_TRIGGER,
    DO_REMOVE_JOB,
    DO_PUT_CALENDAR,
    DO_LIMIT_QUEUE,
    DO_PUT_JOB,
    DO_PUT_TRIGGER,
    DO_REMOVE_CALENDAR,
    DO_UPDATE_ZONE,
    DO_CLEAR,
    DO_PAUSE,
    DO_RESUME,
    DO_RESET,
    DO_COMPLETE,
    DO_ERROR,
    DO_DROP_RETRIES,
    ACTION_COUNT
};

/* Which triggers DO_PAUSE and those after it are done to. */
enum scope { OF_TRIGGER, OF_JOB, OF_TRIGGER_GROUPS, OF_JOB_GROUPS, OF_ALL, SCOPE_COUNT };

enum { MUST_EXIST = 256 }; /* beside the flags of qshm.h */

/* One change, as a caller asked for it. */
struct request {
    uint32_t action, scope, flags, match, limit;
    const qshm_job *job;
    const qshm_trigger *trigger;
    const qshm_calendar *calendar;
    const char *key; /* or a name, or a group pattern; with a trigger, the one that it replaces */
    const char *source;
    int64_t now_ms;
};

struct stored_number {
    uint64_t number;
};

struct stored_data {
    qshm_bytes data;
};

struct stored_calendar {
    qshm_bytes definition; /* a packed request */
    qshm_bytes source;
};

struct stored_job_state {
    int64_t last_success_ms, last_failure_ms;
    uint32_t failures;
    bool bereft;
};

struct stored_trigger_state {
    uint32_t state, reason, searching, search_rounds;
    int32_t repeat_count;
    bool pause_asked, off_grid, declared;
    int64_t start_ms, next_ms, previous_ms, times_fired;
};

/* An extra fire, or a run. */
struct stored_fire {
    const char *job, *trigger;
    uint64_t extra, ticket;
    int64_t scheduled_ms, due_ms, started_ms;
    uint32_t attempt, recoveries, cause, state;
    int32_t priority, pid;
    qshm_bytes data;
    bool pause_asked, trigger_gone, exclusive, cancelled;
};

struct shape;
extern const struct shape request_shape, settings_shape, totals_shape, number_shape, data_shape,
    stored_calendar_shape, job_state_shape, trigger_state_shape, fire_shape, event_shape;

/* The bytes if they are one whole MessagePack value, and else none. */
qshm_bytes codec_if_whole(qshm_bytes packed);
/* Takes what codec_if_whole or codec_pack_into gave. Strings go to `zone`; bytes point into
 * `packed`. */
qshm_status codec_unpack_whole(qshm_bytes packed, const struct shape *shape, void *record,
                               msgpack_zone *zone, qshm_error *err);

/* Takes any bytes. */
static inline qshm_status codec_unpack(qshm_bytes packed, const struct shape *shape, void *record,
                                       msgpack_zone *zone, qshm_error *err)
{
    return codec_unpack_whole(codec_if_whole(packed), shape, record, zone, err);
}

/* Allocates nothing. The bytes are NULL if the buffer is too small. */
qshm_bytes codec_pack_into(char *buffer, size_t size, const struct shape *shape,
                           const void *record);

#endif
