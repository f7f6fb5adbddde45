/* schedule.c - checks the fields of a trigger that bear on time, and compiles them. */
#include "time/schedule.h"

#include "time/fields.h"

#include <inttypes.h>
#include <string.h>

#define DEFAULT_THRESHOLD_MS 5000
#define EVERY_MAX 1000000

#define ZONED (KIND(QSHM_CRON) | KIND(QSHM_CALENDAR_INTERVAL) | KIND(QSHM_DAILY_INTERVAL))

_Static_assert(sizeof(struct progress) == 48, "the layout of the segment changed");

qshm_kind schedule_kind(const qshm_trigger *trigger)
{
    if (trigger->kind)
        return trigger->kind;
    if (trigger->cron)
        return QSHM_CRON;
    if (trigger->unit || trigger->every)
        return QSHM_CALENDAR_INTERVAL;
    if (trigger->weekdays || trigger->from_ms || trigger->to_ms)
        return QSHM_DAILY_INTERVAL;
    return trigger->after ? QSHM_AFTER : QSHM_SIMPLE;
}

size_t schedule_size(const struct schedule *schedule)
{
    size_t common = offsetof(struct schedule, cron);
    if (schedule->kind == QSHM_CRON)
        return common + cron_size(&schedule->cron);
    return common + (schedule_needs_zone(schedule->kind) ? sizeof schedule->daily_interval : 0);
}

static qshm_status check_fields(const qshm_trigger *trigger, qshm_kind kind, qshm_error *err)
{
    const char *word = qshm_word(QSHM_WORDS_KIND, (int)kind);
    if (!word)
        return fail(err, QSHM_EINVAL, "%d is no kind of trigger\nUse a value of qshm_kind.",
                    (int)kind);
    const struct field_use fields[] = {
        {"cron expression", trigger->cron != NULL, KIND(QSHM_CRON)},
        {"interval", trigger->interval_ms != 0, KIND(QSHM_SIMPLE) | KIND(QSHM_DAILY_INTERVAL)},
        {"every or unit", trigger->every || trigger->unit, KIND(QSHM_CALENDAR_INTERVAL)},
        {"weekdays", trigger->weekdays != 0, KIND(QSHM_DAILY_INTERVAL)},
        {"times of day", trigger->from_ms || trigger->to_ms, KIND(QSHM_DAILY_INTERVAL)},
        {"job to follow", trigger->after || trigger->after_on, KIND(QSHM_AFTER)},
        {"count", trigger->count != 0, KIND(QSHM_SIMPLE) | ZONED},
        {"end", trigger->end_ms != 0, ~KIND(QSHM_AFTER)},
    };
    return refuse_unused(fields, sizeof fields / sizeof *fields, kind, word, "trigger", err);
}

static qshm_status check_ranges(const qshm_trigger *trigger, qshm_error *err)
{
    static const char instant[] = "Times are Unix milliseconds, from 1970 to 9999.";
    static const char length[] = "Give a positive number of milliseconds, under 8,000 years.";
    static const char of_day[] = "Give milliseconds after midnight, from 00:00 to 24:00.";
    const struct {
        const char *name;
        int64_t value, max;
        const char *remedy;
    } fields[] = {
        {"start", trigger->start_ms, TIME_MAX_MS, instant},
        {"end", trigger->end_ms, TIME_MAX_MS, instant},
        {"interval", trigger->interval_ms, TIME_MAX_MS, length},
        {"misfire threshold", trigger->misfire_threshold_ms, TIME_MAX_MS, length},
        {"jitter", trigger->jitter_ms, TIME_MAX_MS, length},
        {"count", trigger->count, INT32_MAX, "Give 1 to 2147483647 fires, or none for no limit."},
        {"every", trigger->every, EVERY_MAX, "Give 1 to 1000000 units."},
        {"unit", trigger->unit, QSHM_YEARS, "Use day, week, month or year."},
        {"set of weekdays", trigger->weekdays, CRON_ALL_WEEKDAYS, "Set bits 0 (Sunday) to 6."},
        {"from", trigger->from_ms, DAY_MS - 1, of_day},
        {"to", trigger->to_ms, DAY_MS, of_day},
        {"after_on", trigger->after_on, QSHM_ON_END, "Use success, failure or end."},
        {"misfire policy", trigger->misfire, QSHM_MISFIRE_NEXT_WITH_REMAINING_COUNT,
         "Use a value of qshm_misfire."},
    };
    UNROLLED_FOR (size_t i = 0; i < sizeof fields / sizeof *fields; i++)
        if (fields[i].value < 0 || fields[i].value > fields[i].max)
            return fail(err, QSHM_EINVAL, "the trigger's %s, %" PRId64 ", is out of range\n%s",
                        fields[i].name, fields[i].value, fields[i].remedy);
    if (trigger->end_ms && trigger->end_ms < trigger->start_ms)
        return fail(err, QSHM_ENEVER,
                    "the trigger would never fire: its end is before its start\n"
                    "Move the end, or leave it out.");
    return QSHM_OK;
}

static qshm_status check_misfire(qshm_misfire policy, qshm_kind kind, qshm_error *err)
{
    if (schedule_needs_zone(kind) && policy >= QSHM_MISFIRE_FIRE_NOW)
        return fail(err, QSHM_EINVAL,
                    "the misfire policy %s is for simple triggers, and this one is %s\n"
                    "Use once, ignore, smart, do_nothing or fire_once_now.",
                    qshm_word(QSHM_WORDS_MISFIRE, (int)policy),
                    qshm_word(QSHM_WORDS_KIND, (int)kind));
    if (!schedule_needs_zone(kind) && policy == QSHM_MISFIRE_FIRE_ONCE_NOW)
        return fail(err, QSHM_EINVAL,
                    "the misfire policy fire_once_now is not for %s triggers\n"
                    "Use once, which keeps the schedule, or fire_now, which restarts it from now.",
                    qshm_word(QSHM_WORDS_KIND, (int)kind));
    return QSHM_OK;
}

static qshm_status compile_daily(const qshm_trigger *trigger, struct schedule *schedule,
                                 qshm_error *err)
{
    int64_t to =
        trigger->to_ms || trigger->to_set ? earlier(trigger->to_ms, DAY_MS - 1) : DAY_MS - 1;
    if (!trigger->interval_ms || trigger->interval_ms > DAY_MS)
        return fail(err, QSHM_EINVAL,
                    "a daily_interval trigger needs an interval of at most a day, not %" PRId64
                    " ms\nFor longer ones use a calendar_interval trigger.",
                    trigger->interval_ms);
    if (trigger->from_ms > to)
        return fail(err, QSHM_EINVAL,
                    "the trigger's daily window ends (%02d:%02d) before it begins (%02d:%02d)\n"
                    "For a window across midnight, use one trigger on each side of it.",
                    (int)(to / HOUR_MS), (int)(to / MINUTE_MS % 60),
                    (int)(trigger->from_ms / HOUR_MS), (int)(trigger->from_ms / MINUTE_MS % 60));
    schedule->daily_interval.weekdays = trigger->weekdays ? trigger->weekdays : CRON_ALL_WEEKDAYS;
    schedule->daily_interval.from_ms = (uint32_t)trigger->from_ms;
    schedule->daily_interval.to_ms = (uint32_t)to;
    return QSHM_OK;
}

static qshm_status compile_kind(const qshm_trigger *trigger, struct schedule *schedule,
                                qshm_error *err)
{
    switch (schedule->kind) {
    case QSHM_CRON:
        if (!trigger->cron)
            return fail(err, QSHM_EINVAL,
                        "a cron trigger needs an expression\nFor example, \"30 2 * * MON-FRI\".");
        return cron_compile(trigger->cron, &schedule->cron, err);
    case QSHM_CALENDAR_INTERVAL:
        if (!trigger->unit)
            return fail(err, QSHM_EINVAL,
                        "a calendar_interval trigger needs a unit\nUse day, week, month or year.");
        schedule->calendar_interval.every = (uint32_t)later(trigger->every, 1);
        schedule->calendar_interval.unit = trigger->unit;
        return QSHM_OK;
    case QSHM_DAILY_INTERVAL:
        return compile_daily(trigger, schedule, err);
    case QSHM_AFTER:
        if (!trigger->after)
            return fail(err, QSHM_EINVAL,
                        "an after trigger needs a job to follow\nGive that job's key as after.");
        return QSHM_OK;
    default:
        if (trigger->count > 1 && !trigger->interval_ms)
            return fail(err, QSHM_EINVAL,
                        "the trigger has a count of %" PRId64 " but no interval, so it fires once\n"
                        "Give it an interval, or leave the count out.",
                        trigger->count);
        return QSHM_OK;
    }
}

qshm_status schedule_compile(const qshm_trigger *trigger, int64_t now_ms, struct schedule *schedule,
                             struct progress *progress, qshm_error *err)
{
    qshm_kind kind = schedule_kind(trigger);
    TRY(check_fields(trigger, kind, err));
    TRY(check_ranges(trigger, err));
    TRY(check_misfire(trigger->misfire, kind, err));
    memset(schedule, 0, sizeof *schedule);
    schedule->kind = (uint8_t)kind;
    schedule->misfire = (uint8_t)trigger->misfire;
    schedule->end_ms = trigger->end_ms;
    schedule->misfire_threshold_ms =
        trigger->misfire_threshold_ms ? trigger->misfire_threshold_ms : DEFAULT_THRESHOLD_MS;
    bool once = (kind == QSHM_SIMPLE || kind == QSHM_BOOT) && !trigger->interval_ms;
    *progress =
        (struct progress){.start_ms = trigger->start_ms ? trigger->start_ms : later(now_ms, 1),
                          .interval_ms = trigger->interval_ms,
                          .repeat_count = once ? 0 : (int32_t)(trigger->count - 1)};
    return compile_kind(trigger, schedule, err);
}
