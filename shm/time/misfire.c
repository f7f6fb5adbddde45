/* misfire.c - decides what becomes of the fire times that a trigger has missed.
 * Each of them is run, or has a run at the present time stand in for it, or is reported skipped. */
#include "time/probe.h"

/* The fire times from next_ms to now. */
struct missed {
    int64_t count, last_ms, last_but_one_ms;
    bool more; /* the count stopped short, at last_ms */
};

static struct missed count_missed(const struct progress *progress, const struct timeline *timeline,
                                  int64_t now_ms)
{
    struct missed missed = {.count = 1, .last_ms = progress->next_ms};
    if (timeline->schedule->kind == QSHM_SIMPLE && !timeline->calendar && progress->interval_ms) {
        int64_t until = earlier(now_ms, last_possible(progress, timeline->schedule));
        int64_t slots = slots_before(progress, until + 1);
        missed.count += later(slots - slots_before(progress, progress->next_ms + 1), 0);
        if (missed.count > 1)
            missed.last_ms = progress->start_ms + (slots - 1) * progress->interval_ms;
        missed.last_but_one_ms =
            missed.count > 2 ? missed.last_ms - progress->interval_ms : progress->next_ms;
        return missed;
    }
    struct probe probe = {progress, timeline, PROBE_STEPS};
    for (;;) {
        int64_t ms = missed.last_ms + 1;
        enum search result = probe_first(&probe, &ms, now_ms);
        missed.more = result == SEARCH_PENDING;
        if (result != SEARCH_FOUND)
            return missed;
        missed = (struct missed){missed.count + 1, ms, missed.last_ms, false};
    }
}

static void report(struct skipped *skipped, const struct progress *progress, int64_t count,
                   int64_t until_ms, bool more)
{
    if (count || more)
        *skipped = (struct skipped){count, progress->next_ms, until_ms, more};
}

static void report_all_but_last(struct skipped *skipped, const struct progress *progress,
                                struct missed missed, int64_t now_ms)
{
    report(skipped, progress, missed.count - 1, missed.more ? now_ms : missed.last_but_one_ms,
           missed.more);
}

static enum search run_latest(struct progress *progress, const struct timeline *timeline,
                              struct missed missed, int64_t now_ms, struct skipped *skipped)
{
    struct probe probe = {progress, timeline, PROBE_STEPS};
    int64_t ms = now_ms;
    enum search result = missed.more ? probe_last(&probe, &ms, missed.last_ms) : SEARCH_ENDED;
    if (result == SEARCH_PENDING && progress->caught_up)
        return SEARCH_FOUND; /* searching again would only come back here */
    if (result == SEARCH_FOUND) {
        report(skipped, progress, missed.count, ms - 1, true);
    } else {
        missed.more = result == SEARCH_PENDING;
        report_all_but_last(skipped, progress, missed, ms);
    }
    progress->next_ms = result == SEARCH_ENDED ? missed.last_ms : ms;
    if (result != SEARCH_PENDING)
        return SEARCH_FOUND;
    progress->searching = SEARCHING_BACK;
    return SEARCH_PENDING;
}

/* Makes the slots of a simple trigger count from now. */
static void restart(struct progress *progress, int64_t now_ms, bool lose_missed)
{
    if (progress->repeat_count > 0) {
        int64_t lost =
            lose_missed ? (now_ms - progress->next_ms) / later(progress->interval_ms, 1) : 0;
        progress->repeat_count =
            (int32_t)later(progress->repeat_count - progress->times_fired - lost, 0);
        progress->times_fired = 0;
    }
    progress->start_ms = now_ms;
}

static enum search run_now(struct progress *progress, qshm_misfire policy, struct missed missed,
                           int64_t now_ms, struct skipped *skipped)
{
    bool keep_count = policy == QSHM_MISFIRE_NOW_WITH_EXISTING_COUNT;
    if (!keep_count || progress->repeat_count < 0) /* else the fires are only put off */
        report_all_but_last(skipped, progress, missed, now_ms);
    if (policy != QSHM_MISFIRE_FIRE_ONCE_NOW &&
        (policy != QSHM_MISFIRE_FIRE_NOW || progress->repeat_count))
        restart(progress, now_ms, !keep_count);
    progress->next_ms = now_ms;
    return SEARCH_FOUND;
}

static enum search skip_all(struct progress *progress, const struct timeline *timeline,
                            bool count_as_fired, int64_t now_ms)
{
    if (!count_as_fired || now_ms >= last_possible(progress, timeline->schedule))
        return progress_seek(progress, timeline, now_ms);
    progress->times_fired +=
        slots_before(progress, now_ms + 1) - slots_before(progress, progress->next_ms);
    progress->next_ms = now_ms + 1;
    progress->searching = SEARCHING_COUNTING;
    return progress_search(progress, timeline);
}

static qshm_misfire policy_of(const struct progress *progress, const struct schedule *schedule)
{
    if (schedule->misfire != QSHM_MISFIRE_SMART)
        return schedule->misfire;
    if (schedule_needs_zone(schedule->kind))
        return QSHM_MISFIRE_FIRE_ONCE_NOW;
    if (progress->repeat_count < 0)
        return QSHM_MISFIRE_NEXT_WITH_REMAINING_COUNT;
    return progress->repeat_count ? QSHM_MISFIRE_NOW_WITH_EXISTING_COUNT : QSHM_MISFIRE_FIRE_NOW;
}

/* No policy catches up after the end, or at a time that the calendar excludes. */
static bool may_run_at(const struct progress *progress, const struct timeline *timeline, int64_t ms)
{
    struct probe probe = {progress, timeline, PROBE_STEPS};
    int64_t end_ms = timeline->schedule->end_ms;
    return (!end_ms || ms <= end_ms) && probe_allowed_from(&probe, ms) == ms;
}

static bool is_late(const struct progress *progress, const struct schedule *schedule,
                    int64_t now_ms)
{
    return schedule->misfire != QSHM_MISFIRE_IGNORE &&
           now_ms - progress->next_ms >= later(schedule->misfire_threshold_ms, 1);
}

enum search progress_misfire(struct progress *progress, const struct timeline *timeline,
                             int64_t now_ms, struct skipped *skipped)
{
    *skipped = (struct skipped){0};
    now_ms = earlier(later(now_ms, 0), TIME_MAX_MS);
    enum search result = progress_search(progress, timeline);
    if (result != SEARCH_FOUND || !is_late(progress, timeline->schedule, now_ms))
        return result;

    qshm_misfire policy = policy_of(progress, timeline->schedule);
    struct missed missed = count_missed(progress, timeline, now_ms);
    bool counts = policy == QSHM_MISFIRE_NEXT_WITH_REMAINING_COUNT;
    if (counts || policy == QSHM_MISFIRE_DO_NOTHING ||
        policy == QSHM_MISFIRE_NEXT_WITH_EXISTING_COUNT ||
        !may_run_at(progress, timeline, now_ms)) {
        report(skipped, progress, missed.count, missed.more ? now_ms : missed.last_ms, missed.more);
        return skip_all(progress, timeline, counts, now_ms);
    }
    if (policy == QSHM_MISFIRE_ONCE)
        return run_latest(progress, timeline, missed, now_ms, skipped);
    return run_now(progress, policy, missed, now_ms, skipped);
}
