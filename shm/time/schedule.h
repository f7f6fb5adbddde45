/* schedule.h - when a trigger fires.
 * Every struct here but `timeline` is plain data with no pointers, and is compiled into zeroed
 * memory, so that it can live in the segment and be compared bytewise. Nothing that takes a
 * timeline allocates, does I/O or reads a clock, and none of it trusts the data with its safety. */
#ifndef QSHM_TIME_SCHEDULE_H
#define QSHM_TIME_SCHEDULE_H

#include "qshm.h"
#include "time/calendar.h"
#include "time/cron.h"
#include "time/zone.h"

/* What many triggers can share. Only the first schedule_size() bytes matter, but a damaged one
 * may be read to its end. */
struct schedule {
    int64_t end_ms; /* 0: none */
    int64_t misfire_threshold_ms;
    uint8_t kind;    /* qshm_kind; QSHM_BOOT fires once, like a simple trigger; QSHM_AFTER never */
    uint8_t misfire; /* qshm_misfire */
    uint8_t unused[6];
    union {
        struct cron cron;
        struct {
            uint32_t every, unit;
        } calendar_interval;
        struct {
            uint32_t weekdays, from_ms, to_ms;
        } daily_interval;
    };
};

/* Where one trigger stands. If next_ms is set to a time that is no slot, such as a fire kept from
 * an earlier schedule, progress_fire must be followed by progress_seek. */
struct progress {
    int64_t start_ms;
    int64_t interval_ms;
    int64_t next_ms; /* 0: none. While searching, only the time that the search has reached. */
    int64_t previous_ms;
    int64_t times_fired;
    int32_t repeat_count; /* -1: no limit */
    uint16_t search_rounds;
    uint8_t searching; /* not 0: call progress_search to go on */
    uint8_t caught_up; /* a search of several calls has shown next_ms to be the latest missed */
};

struct timeline {
    const struct schedule *schedule;
    const struct zone *zone;         /* NULL unless the kind needs one */
    const struct calendar *calendar; /* or NULL */
    const struct zone *calendar_zones[QSHM_CHAIN_MAX];
};

enum search {
    SEARCH_FOUND,
    SEARCH_ENDED,   /* there is no further fire; next_ms is 0 */
    SEARCH_PENDING, /* the step budget of one call is spent */
    SEARCH_GAVE_UP  /* so is that of many calls: every slot seems excluded; next_ms is 0 */
};

/* Times that a misfire passed over. */
struct skipped {
    int64_t count, first_ms, until_ms;
    bool more; /* count is a lower bound, perhaps 0, and until_ms an upper one */
};

/* The kind that `trigger` names or implies. */
qshm_kind schedule_kind(const qshm_trigger *trigger);
static inline bool schedule_needs_zone(qshm_kind kind)
{
    return kind == QSHM_CRON || kind == QSHM_CALENDAR_INTERVAL || kind == QSHM_DAILY_INTERVAL;
}
size_t schedule_size(const struct schedule *schedule);

/* Checks each field that bears on time, and refuses those that the kind does not use. A start of
 * 0 becomes `now_ms`. No search is made: next_ms is 0. */
qshm_status schedule_compile(const qshm_trigger *trigger, int64_t now_ms, struct schedule *schedule,
                             struct progress *progress, qshm_error *err);

/* Each of these takes a bounded number of steps, about 100 microseconds at most. */

/* Moves to the first fire time later than `after_ms`; 0 gives the very first. */
enum search progress_seek(struct progress *progress, const struct timeline *timeline,
                          int64_t after_ms);
/* Counts a fire at next_ms, and moves to the one after it. */
enum search progress_fire(struct progress *progress, const struct timeline *timeline);
/* Goes on with a search that was left pending. */
enum search progress_search(struct progress *progress, const struct timeline *timeline);
/* Applies the misfire policy to a trigger that is late by its threshold. Afterwards a next_ms that
 * is not in the future is to be run; applying it again at the same `now_ms` changes nothing. */
enum search progress_misfire(struct progress *progress, const struct timeline *timeline,
                             int64_t now_ms, struct skipped *skipped);

#endif
