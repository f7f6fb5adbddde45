/* probe.h - looks for a trigger's fire times within a budget of steps.
 * A slot is a time that the schedule names; a fire time is a slot that no calendar excludes. */
#ifndef QSHM_TIME_PROBE_H
#define QSHM_TIME_PROBE_H

#include "time/schedule.h"

#define PROBE_STEPS 2048 /* each finds one slot or tests one calendar, in some 20 ns */

/* The values of progress.searching. */
enum searching {
    SEARCHING_ON = 1,   /* for the first fire time at or after next_ms */
    SEARCHING_COUNTING, /* likewise, and the slots passed count as fired */
    SEARCHING_BACK      /* for the last at or before next_ms; the earlier ones are skipped */
};

struct probe {
    const struct progress *progress; /* must be sound */
    const struct timeline *timeline;
    int steps;
};

/* Whether the numbers are small enough to compute with. Only damage makes them otherwise. */
static inline bool progress_is_sound(const struct progress *progress)
{
    return (uint64_t)progress->start_ms <= TIME_MAX_MS &&
           (uint64_t)progress->interval_ms <= TIME_MAX_MS &&
           (uint64_t)progress->next_ms <= TIME_MAX_MS &&
           (uint64_t)progress->times_fired <= INT64_MAX / 2;
}

/* The time after which there is no slot. A simple trigger's repeats set one too. */
static inline int64_t last_possible(const struct progress *progress,
                                    const struct schedule *schedule)
{
    int64_t last = schedule->end_ms > 0 ? earlier(schedule->end_ms, TIME_MAX_MS) : TIME_MAX_MS,
            span;
    if (schedule_needs_zone(schedule->kind) || progress->repeat_count < 0 ||
        __builtin_mul_overflow(progress->interval_ms, progress->repeat_count, &span))
        return last;
    return progress->start_ms + earlier(span, last - progress->start_ms);
}

/* How many of a simple trigger's slots are earlier than `ms`, leaving its end aside. */
static inline int64_t slots_before(const struct progress *progress, int64_t ms)
{
    if (ms <= progress->start_ms)
        return 0;
    return progress->interval_ms ? (ms - 1 - progress->start_ms) / progress->interval_ms + 1 : 1;
}

/* `ms` if the calendar allows it; else a later time, before which it allows nothing. */
int64_t probe_allowed_from(struct probe *probe, int64_t ms);
/* Moves `*ms` on to the first fire time up to `limit_ms`, or as far as the steps reach. */
enum search probe_first(struct probe *probe, int64_t *ms, int64_t limit_ms);
/* Moves `*ms` back to the last fire time later than `floor_ms`, or as far as the steps reach. */
enum search probe_last(struct probe *probe, int64_t *ms, int64_t floor_ms);

#endif
