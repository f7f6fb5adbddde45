/* probe.c - the slots of the four schedules, and the search among them.
 * No step moves back, so a search that is cut off can go on from where it stands. */
#include "time/probe.h"

#define ZONE_SHIFT_MAX_MS (2 * ZONE_OFFSET_MAX_MS)

/* The first of origin, origin + step, ... that is at least `from`. */
static int64_t on_grid(int64_t origin, int64_t step, int64_t from)
{
    if (from <= origin)
        return origin;
    return step > 0 ? origin + (from - origin + step - 1) / step * step : TIME_NEVER;
}

static int64_t daily_wall(const struct probe *probe, int64_t wall)
{
    const struct schedule *schedule = probe->timeline->schedule;
    int64_t day = day_at(wall), from = schedule->daily_interval.from_ms;
    int64_t time = on_grid(from, probe->progress->interval_ms, wall - day * DAY_MS);
    uint32_t week = schedule->daily_interval.weekdays & CRON_ALL_WEEKDAYS;
    uint32_t coming = (week | week << 7) >> weekday_of(day);
    if (time > schedule->daily_interval.to_ms)
        coming &= ~1u;
    if (!coming)
        return TIME_NEVER;
    return (day + __builtin_ctz(coming)) * DAY_MS + (coming & 1 ? time : from);
}

/* The day of `month`, counted from the year 0, that is left of `start` after passing through each
 * `every`th month: once a short month has cut it, it stays cut. */
static int64_t sticky_day(struct probe *probe, struct date start, int64_t every, int64_t month)
{
    int day = start.day;
    int64_t passed = start.year * 12 + start.month - 1 + every;
    /* Twelve steps visit every month that will be visited. After that only February varies. */
    for (int i = 0; i < 12 && day > 28 && passed <= month; i++, passed += every) {
        day = (int)earlier(day, month_length((int)(passed / 12), (int)(passed % 12) + 1));
        for (int64_t year = passed / 12; passed % 12 == 1 && day > 28 && year * 12 < month;
             year += every, probe->steps--)
            day = is_leap((int)year) ? day : 28;
    }
    return day_of((int)(month / 12), (int)(month % 12) + 1, day);
}

static int64_t calendar_interval_wall(struct probe *probe, int64_t wall)
{
    const struct schedule *schedule = probe->timeline->schedule;
    int64_t start = zone_wall(probe->timeline->zone, probe->progress->start_ms);
    uint32_t unit = schedule->calendar_interval.unit;
    int64_t every = later(schedule->calendar_interval.every, 1);
    wall = later(wall, start + 1);
    if (unit != QSHM_MONTHS && unit != QSHM_YEARS)
        return earlier(on_grid(start, every * (unit == QSHM_WEEKS ? 7 : 1) * DAY_MS, wall),
                       TIME_NEVER);
    every *= unit == QSHM_YEARS ? 12 : 1;
    struct date first = date_of(day_at(start)), date = date_of(day_at(wall));
    int64_t time = start - day_at(start) * DAY_MS;
    int64_t month =
        on_grid(first.year * 12 + first.month - 1, every, date.year * 12 + date.month - 1);
    for (; month / 12 <= 10000; month += every) {
        int64_t slot = sticky_day(probe, first, every, month) * DAY_MS + time;
        if (slot >= wall)
            return slot;
    }
    return TIME_NEVER;
}

/* A fixed time is due when the clock first reaches or passes it. */
static bool next_fixed_time(struct probe *probe, struct span span, int64_t *ms)
{
    const struct schedule *schedule = probe->timeline->schedule;
    int64_t wall = *ms + span.offset_ms, left_off = span.from_ms + span.offset_before_ms;
    if (*ms == span.from_ms || wall < left_off) /* times skipped are due; times repeated are not */
        wall = left_off;
    bool found = true;
    if (schedule->kind == QSHM_CRON)
        found = cron_next(&schedule->cron, &wall);
    else if (schedule->kind == QSHM_DAILY_INTERVAL)
        wall = daily_wall(probe, wall);
    else
        wall = calendar_interval_wall(probe, wall);
    int64_t instant = wall - span.offset_ms;
    *ms = later(*ms, instant < span.until_ms ? instant : zone_instant(probe->timeline->zone, wall));
    return found;
}

/* Any other time is due whenever the clock shows it. */
static bool next_shown_time(const struct cron *cron, struct span span, int64_t *ms)
{
    int64_t wall = *ms + span.offset_ms;
    bool found = cron_next(cron, &wall);
    int64_t instant = wall - span.offset_ms;
    if (instant < span.until_ms) {
        *ms = later(*ms, instant);
        return found;
    }
    /* The offset changes first. Unless that is so soon that the clock may go back to times before
     * the present one, no change can bring the match nearer by more than its size. */
    bool soon = span.until_ms - *ms <= ZONE_SHIFT_MAX_MS;
    *ms = later(later(*ms, span.until_ms), soon ? 0 : instant - ZONE_SHIFT_MAX_MS);
    return false;
}

/* Moves `*ms` to the first slot at or after it, or returns false and has moved it part way. */
static bool next_slot(struct probe *probe, int64_t *ms)
{
    const struct progress *progress = probe->progress;
    const struct schedule *schedule = probe->timeline->schedule;
    if (!schedule_needs_zone(schedule->kind) || !probe->timeline->zone) {
        bool timed = schedule->kind == QSHM_SIMPLE || schedule->kind == QSHM_BOOT;
        *ms = timed ? on_grid(progress->start_ms, progress->interval_ms, *ms) : TIME_NEVER;
        return true;
    }
    if (schedule->kind == QSHM_CALENDAR_INTERVAL && *ms == progress->start_ms)
        return true;
    struct span span = zone_span(probe->timeline->zone, *ms);
    if (schedule->kind == QSHM_CRON && !(schedule->cron.flags & CRON_FIXED_TIME))
        return next_shown_time(&schedule->cron, span, ms);
    return next_fixed_time(probe, span, ms);
}

int64_t probe_allowed_from(struct probe *probe, int64_t ms)
{
    const struct calendar *calendar = probe->timeline->calendar;
    int64_t allowed = ms;
    for (uint32_t i = 0; calendar && i < calendar->layer_count && i < QSHM_CHAIN_MAX; i++) {
        const struct zone *zone = probe->timeline->calendar_zones[i];
        struct span span = zone ? zone_span(zone, ms) : (struct span){.until_ms = TIME_NEVER};
        int64_t wall = calendar_excludes_until(calendar, &calendar->layers[i], ms + span.offset_ms);
        allowed = later(allowed, earlier(wall - span.offset_ms, span.until_ms));
        probe->steps--;
    }
    return allowed;
}

enum search probe_first(struct probe *probe, int64_t *ms, int64_t limit_ms)
{
    limit_ms = earlier(limit_ms, last_possible(probe->progress, probe->timeline->schedule));
    for (*ms = later(*ms, later(probe->progress->start_ms, 1)); *ms <= limit_ms;) {
        if (probe->steps-- <= 0)
            return SEARCH_PENDING;
        if (!next_slot(probe, ms) || *ms > limit_ms)
            continue;
        int64_t slot = *ms;
        if (!probe->timeline->calendar || (*ms = probe_allowed_from(probe, slot)) == slot)
            return SEARCH_FOUND;
    }
    return SEARCH_ENDED;
}

/* Schedules only run forward. So this looks ever further back until it finds some fire time, and
 * then halves the distance between that and `*ms`, after which there is known to be none. */
enum search probe_last(struct probe *probe, int64_t *ms, int64_t floor_ms)
{
    enum search result = SEARCH_ENDED;
    for (int64_t reach = SECOND_MS; floor_ms < *ms;) {
        int64_t from =
            result == SEARCH_FOUND ? *ms - (*ms - floor_ms) / 2 : later(*ms - reach, floor_ms + 1);
        int64_t fire = from;
        switch (probe_first(probe, &fire, *ms)) {
        case SEARCH_FOUND:
            result = SEARCH_FOUND;
            floor_ms = fire;
            break;
        case SEARCH_ENDED:
            *ms = from - 1;
            reach = earlier(2 * reach, TIME_MAX_MS);
            break;
        default:
            return SEARCH_PENDING;
        }
    }
    return result;
}
