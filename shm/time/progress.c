/* progress.c - moves a trigger from one fire time to the next.
 * All that an unfinished search needs is in the struct, so any process can take it up. */
#include "base/inline.h"
#include "time/probe.h"

#define SEARCH_ROUNDS_MAX 400

static enum search stop(struct progress *progress, enum search why)
{
    progress->next_ms = 0;
    progress->searching = 0;
    progress->search_rounds = 0;
    return why;
}

static bool has_fires_left(const struct progress *progress)
{
    return progress_is_sound(progress) &&
           (progress->repeat_count < 0 || progress->times_fired <= progress->repeat_count);
}

/* Records where a probe got to. */
static enum search arrive(struct progress *progress, enum search result, int64_t ms, uint8_t how)
{
    if (result == SEARCH_ENDED)
        return stop(progress, SEARCH_ENDED);
    if (result == SEARCH_PENDING && progress->search_rounds >= SEARCH_ROUNDS_MAX)
        return stop(progress, SEARCH_GAVE_UP);
    progress->next_ms = ms;
    progress->searching = result == SEARCH_PENDING ? how : 0;
    progress->search_rounds = result == SEARCH_PENDING ? progress->search_rounds + 1 : 0;
    return result;
}

static enum search search_on(struct progress *progress, const struct timeline *timeline, int64_t ms,
                             uint8_t how)
{
    struct probe probe = {progress, timeline, PROBE_STEPS};
    enum search result = probe_first(&probe, &ms, TIME_MAX_MS);
    return arrive(progress, result, ms, how);
}

static enum search search_counting(struct progress *progress, const struct timeline *timeline)
{
    int64_t from = progress->next_ms;
    enum search result = search_on(progress, timeline, from, SEARCHING_COUNTING);
    if (progress->next_ms)
        progress->times_fired +=
            slots_before(progress, progress->next_ms) - slots_before(progress, from);
    return result;
}

static enum search search_back(struct progress *progress, const struct timeline *timeline)
{
    struct probe probe = {progress, timeline, PROBE_STEPS};
    int64_t ms = progress->next_ms;
    enum search result = probe_last(&probe, &ms, later(progress->previous_ms, 0));
    if (result == SEARCH_ENDED) /* the calendar has changed since the time was missed */
        return search_on(progress, timeline, later(ms, progress->next_ms) + 1, SEARCHING_ON);
    progress->caught_up = result == SEARCH_FOUND;
    return arrive(progress, result, ms, SEARCHING_BACK);
}

enum search progress_search(struct progress *progress, const struct timeline *timeline)
{
    if (!progress->next_ms || !progress_is_sound(progress))
        return stop(progress, SEARCH_ENDED);
    switch (progress->searching) {
    case 0:
        return SEARCH_FOUND;
    case SEARCHING_COUNTING:
        return search_counting(progress, timeline);
    case SEARCHING_BACK:
        return search_back(progress, timeline);
    default:
        return search_on(progress, timeline, progress->next_ms, SEARCHING_ON);
    }
}

OUT_OF_LINE enum search progress_seek(struct progress *progress, const struct timeline *timeline,
                                      int64_t after_ms)
{
    progress->search_rounds = 0;
    progress->caught_up = 0;
    if (!has_fires_left(progress))
        return stop(progress, SEARCH_ENDED);
    return search_on(progress, timeline, earlier(after_ms, TIME_MAX_MS) + 1, SEARCHING_ON);
}

enum search progress_fire(struct progress *progress, const struct timeline *timeline)
{
    progress->previous_ms = progress->next_ms;
    progress->times_fired = (int64_t)((uint64_t)progress->times_fired + 1);
    if (timeline->schedule->kind != QSHM_SIMPLE || timeline->calendar)
        return progress_seek(progress, timeline, progress->next_ms);
    if (!has_fires_left(progress) || !progress->interval_ms)
        return stop(progress, SEARCH_ENDED);
    progress->next_ms += progress->interval_ms;
    if (progress->next_ms > last_possible(progress, timeline->schedule))
        return stop(progress, SEARCH_ENDED);
    return SEARCH_FOUND;
}
