/* calendar.c - compiles the six kinds of calendar, and tells how far an exclusion reaches. */
#include "time/calendar.h"

#include "base/sized.h"
#include "time/civil.h"
#include "time/fields.h"

#include <inttypes.h>
#include <stdlib.h>

#define LEAP_YEAR 2000

static qshm_status check_fields(const qshm_calendar *given, qshm_error *err)
{
    const char *word = qshm_word(QSHM_WORDS_CALENDAR_KIND, (int)given->kind);
    if (!word)
        return fail(err, QSHM_EINVAL,
                    "%d is no kind of calendar\n"
                    "Use annual, monthly, weekly, daily, holiday or cron.",
                    (int)given->kind);
    const struct field_use fields[] = {
        {"cron expression", given->cron != NULL, KIND(QSHM_CALENDAR_CRON)},
        {"dates", given->date_count != 0, KIND(QSHM_CALENDAR_ANNUAL) | KIND(QSHM_CALENDAR_HOLIDAY)},
        {"days", given->days != 0, KIND(QSHM_CALENDAR_MONTHLY) | KIND(QSHM_CALENDAR_WEEKLY)},
        {"times of day", given->from_ms || given->to_ms, KIND(QSHM_CALENDAR_DAILY)},
        {"invert", given->invert, KIND(QSHM_CALENDAR_DAILY)},
    };
    return refuse_unused(fields, sizeof fields / sizeof *fields, given->kind, word, "calendar",
                         err);
}

static int compare_days(const void *a, const void *b)
{
    return *(const int32_t *)a - *(const int32_t *)b;
}

static qshm_status compile_dates(const qshm_calendar *given, struct calendar *calendar,
                                 struct calendar_layer *layer, qshm_error *err)
{
    bool annual = given->kind == QSHM_CALENDAR_ANNUAL;
    int32_t *days = calendar->holidays + calendar->holiday_count;
    if (given->date_count && !given->dates)
        return fail(err, QSHM_EINVAL, "the calendar has a date_count but no dates\nSet its dates.");
    if (given->date_count > QSHM_DATES_MAX - (annual ? 0 : calendar->holiday_count))
        return fail(err, QSHM_EINVAL,
                    "the calendar and its bases have more than %d dates\n"
                    "Drop those that are past, and put yearly ones in an annual calendar.",
                    QSHM_DATES_MAX);
    for (size_t i = 0; i < given->date_count; i++) {
        qshm_date given_date = given->dates[i];
        struct date date = {annual ? LEAP_YEAR : given_date.year, given_date.month, given_date.day};
        if (annual && !date_exists(date))
            return fail(err, QSHM_EINVAL,
                        "no year has the date %02d-%02d\nGive the month first, then the day.",
                        date.month, date.day);
        if (!date_exists(date) || date.year < 1970 || date.year > 9999)
            return fail(err, QSHM_EINVAL,
                        "%04d-%02d-%02d is not a date from 1970 to 9999\n"
                        "Give the year, the month, then the day.",
                        date.year, date.month, date.day);
        if (annual)
            layer->annual[date.month - 1] |= 1u << date.day;
        else
            days[i] = (int32_t)day_of(date.year, date.month, date.day);
    }
    if (!annual) {
        qsort(days, given->date_count, sizeof *days, compare_days);
        layer->holiday.first = calendar->holiday_count;
        layer->holiday.count = (uint32_t)given->date_count;
        calendar->holiday_count += layer->holiday.count;
    }
    return QSHM_OK;
}

static qshm_status compile_daily(const qshm_calendar *given, struct calendar_layer *layer,
                                 qshm_error *err)
{
    int64_t from = given->from_ms, to = given->to_ms;
    if (from < 0 || from >= DAY_MS || to < 0 || to > DAY_MS || (!from && !to))
        return fail(err, QSHM_EINVAL,
                    "from %" PRId64 " to %" PRId64 " ms after midnight is no part of a day\n"
                    "Give a daily calendar two times from 00:00 to 24:00.",
                    from, to);
    int64_t length = (earlier(to, DAY_MS - 1) - from + DAY_MS) % DAY_MS + 1;
    layer->daily.from_ms = (uint32_t)(given->invert ? (from + length) % DAY_MS : from);
    layer->daily.length_ms = (uint32_t)(given->invert ? DAY_MS - length : length);
    return QSHM_OK;
}

static qshm_status compile_cron(const char *text, struct cron *cron, qshm_error *err)
{
    if (!text)
        return fail(err, QSHM_EINVAL,
                    "a cron calendar needs an expression\n"
                    "For example, \"* 0-7 * * *\" excludes the time from 00:00 until 08:00.");
    if (cron_compile(text, cron, err) != QSHM_OK)
        return err ? err->status = QSHM_EINVAL : QSHM_EINVAL; /* ENEVER is said of triggers */
    if (cron->flags & CRON_UNIX)
        cron->seconds = CRON_ALL_MINUTES;
    return QSHM_OK;
}

static qshm_status compile_layer(const qshm_calendar *given, struct calendar *calendar,
                                 struct calendar_layer *layer, qshm_error *err)
{
    TRY(check_fields(given, err));
    layer->kind = given->kind;
    switch (given->kind) {
    case QSHM_CALENDAR_MONTHLY:
    case QSHM_CALENDAR_WEEKLY:
        layer->days = given->days;
        if (given->days &
            ~(given->kind == QSHM_CALENDAR_WEEKLY ? CRON_ALL_WEEKDAYS : CRON_ALL_DAYS))
            return fail(err, QSHM_EINVAL,
                        "the calendar's days, 0x%x, include one that does not exist\n"
                        "Weekdays run from 0 (Sunday) to 6, and days of the month from 1 to 31.",
                        given->days);
        return QSHM_OK;
    case QSHM_CALENDAR_DAILY:
        return compile_daily(given, layer, err);
    case QSHM_CALENDAR_CRON:
        return compile_cron(given->cron, &layer->cron, err);
    default:
        return compile_dates(given, calendar, layer, err);
    }
}

qshm_status calendar_compile(const qshm_calendar *given, struct calendar *calendar, qshm_error *err)
{
    memset(calendar, 0, sizeof *calendar);
    for (qshm_calendar link; given; given = link.base) {
        if (calendar->layer_count == QSHM_CHAIN_MAX)
            return fail(err, QSHM_EINVAL,
                        "the chain has more than %d calendars, or runs in a circle\n"
                        "Merge calendars of one kind, and end the chain with one that has no base.",
                        QSHM_CHAIN_MAX);
        TRY(SIZED_COPY(qshm_calendar, &link, given, err));
        TRY(compile_layer(&link, calendar, &calendar->layers[calendar->layer_count++], err));
    }
    return QSHM_OK;
}

static bool is_holiday(const struct calendar *calendar, const struct calendar_layer *layer,
                       int32_t day)
{
    uint32_t first = layer->holiday.first % QSHM_DATES_MAX;
    uint32_t count = (uint32_t)earlier(layer->holiday.count, QSHM_DATES_MAX - first);
    const int32_t *days = calendar->holidays + first;
    for (; count > 1; count -= count / 2)
        days += days[count / 2] <= day ? count / 2 : 0;
    return count && *days == day;
}

/* How many days in a row, from the one of bit `first`, are in `set`. */
static int run_of(uint64_t set, int first)
{
    return __builtin_ctzll(~set >> first);
}

static int excluded_days(const struct calendar *calendar, const struct calendar_layer *layer,
                         int64_t day)
{
    if (layer->kind == QSHM_CALENDAR_WEEKLY) {
        uint32_t week = layer->days & CRON_ALL_WEEKDAYS;
        return run_of(week | week << 7, weekday_of(day));
    }
    if (layer->kind == QSHM_CALENDAR_HOLIDAY)
        return is_holiday(calendar, layer, (int32_t)day);
    struct date date = date_of(day);
    uint32_t set =
        layer->kind == QSHM_CALENDAR_ANNUAL ? layer->annual[date.month - 1] : layer->days;
    return (int)earlier(run_of(set, date.day), month_length(date.year, date.month) + 1 - date.day);
}

int64_t calendar_excludes_until(const struct calendar *calendar, const struct calendar_layer *layer,
                                int64_t wall)
{
    if (layer->kind == QSHM_CALENDAR_CRON)
        return cron_matches_until(&layer->cron, wall);
    if (layer->kind == QSHM_CALENDAR_DAILY) {
        int64_t from = day_at(wall - layer->daily.from_ms) * DAY_MS + layer->daily.from_ms;
        return later(wall, from + layer->daily.length_ms);
    }
    int64_t day = day_at(wall);
    return later(wall, (day + excluded_days(calendar, layer, day)) * DAY_MS);
}
