/* cron.c - matches wall times against a compiled expression, a month of days at a time. */
#include "time/cron.h"

#include "time/civil.h"

#define NO_BIT 63 /* past every field's range */
#define MONTHS_PER_CALL 3

/* The first member of `set` that is at least `from` (at most NO_BIT), or NO_BIT. */
static inline int first_from(uint64_t set, int from)
{
    return from + __builtin_ctzll((set | UINT64_C(1) << NO_BIT) >> from);
}

static uint32_t nearest_workdays(uint32_t days, int length, int first_weekday)
{
    uint32_t moved = 0;
    for (; days; days &= days - 1) {
        int day = __builtin_ctz(days), weekday = (first_weekday + day - 1) % 7;
        if (weekday == 6)
            day += day == 1 ? 2 : -1;
        else if (weekday == 0)
            day += day == length ? -2 : 1;
        moved |= 1u << day;
    }
    return moved;
}

static inline uint32_t days_by_weekday(const struct cron *cron, int length, int first_weekday)
{
    uint64_t weekly =
        (cron->weekdays & CRON_ALL_WEEKDAYS) * UINT64_C(0x810204081); /* six weeks of them */
    uint32_t days = (uint32_t)(weekly >> first_weekday << 1);
    if (!cron->week)
        return days;
    return days & 0x7fu << (cron->week < CRON_LAST_WEEK ? 7 * cron->week - 6 : length - 6);
}

uint32_t cron_days(const struct cron *cron, int year, int month)
{
    int length = month_length(year, month), first_weekday = weekday_of(day_of(year, month, 1));
    uint32_t whole_month = (uint32_t)((UINT64_C(2) << length) - 2), days = cron->days;
    for (uint32_t before = cron->days_before_last; before; before &= before - 1)
        days |= 1u << length >> __builtin_ctz(before);
    if (cron->flags & CRON_NEAREST)
        days = nearest_workdays(days & whole_month, length, first_weekday);
    uint32_t weekdays = days_by_weekday(cron, length, first_weekday);
    return whole_month & (cron->flags & CRON_EITHER_DAY ? days | weekdays : days & weekdays);
}

int cron_year_from(const struct cron *cron, int year)
{
    if (!(cron->flags & CRON_YEARS))
        return year;
    for (int bit = (int)later(year - CRON_FIRST_YEAR, 0); bit < 256; bit = (bit | 63) + 1) {
        uint64_t rest = cron->years[bit / 64] >> bit % 64;
        if (rest)
            return CRON_FIRST_YEAR + bit + __builtin_ctzll(rest);
    }
    return 0;
}

/* Like cron_next, for days. */
static bool next_day(const struct cron *cron, int64_t *day)
{
    struct date date = date_of(*day);
    for (int tries = MONTHS_PER_CALL; tries; tries--) {
        int month = first_from(cron->months, date.month);
        int year = cron_year_from(cron, date.year + (month > 12));
        if (!year) {
            *day = TIME_NEVER / DAY_MS;
            return false;
        }
        if (year != date.year)
            date = (struct date){year, (int)earlier(first_from(cron->months, 1), 12), 1};
        else if (month != date.month)
            date = (struct date){year, month, 1};
        date.day = first_from(cron_days(cron, date.year, date.month), date.day);
        if (date.day != NO_BIT) {
            *day = day_of(date.year, date.month, date.day);
            return true;
        }
        date = (struct date){date.year + date.month / 12, date.month % 12 + 1, 1};
    }
    *day = day_of(date.year, date.month, 1);
    return false;
}

/* The first matching second of a day at or after `from`; past the day's end if there is none. */
static inline int next_in_day(const struct cron *cron, uint32_t from)
{
    int hour = (int)(from / 3600), minute = (int)(from / 60 % 60);
    int next_hour = hour + 1, first_second = first_from(cron->seconds, 0);
    if (cron->hours >> hour & 1) {
        int second = first_from(cron->seconds, (int)(from % 60));
        if (cron->minutes >> minute & 1 && second < 60)
            return hour * 3600 + minute * 60 + second;
        minute = first_from(cron->minutes, minute + 1);
        if (minute < 60)
            return hour * 3600 + minute * 60 + first_second;
    }
    return first_from(cron->hours, next_hour) * 3600 + first_from(cron->minutes, 0) * 60 +
           first_second;
}

bool cron_next(const struct cron *cron, int64_t *wall)
{
    int64_t rounded_up = *wall + SECOND_MS - 1, today = day_at(rounded_up);
    int second = next_in_day(cron, (uint32_t)(rounded_up - today * DAY_MS) / 1000);
    int64_t day = today + (second >= 24 * 3600);
    if (!(cron->flags & CRON_EVERY_DAY) && !next_day(cron, &day)) {
        *wall = day * DAY_MS;
        return false;
    }
    *wall = day * DAY_MS + (day == today ? second : next_in_day(cron, 0)) * SECOND_MS;
    return true;
}

int64_t cron_matches_until(const struct cron *cron, int64_t wall)
{
    int64_t day = day_at(wall), midnight = day * DAY_MS;
    uint32_t in_day = (uint32_t)(wall - midnight) / 1000;
    int hour = (int)(in_day / 3600), minute = (int)(in_day / 60 % 60), second = (int)(in_day % 60);
    if (!(cron->seconds >> second & cron->minutes >> minute & cron->hours >> hour & 1))
        return wall;
    struct date date = date_of(day);
    uint32_t days = cron_days(cron, date.year, date.month);
    if (!(days >> date.day & cron->months >> date.month & 1) ||
        cron_year_from(cron, date.year) != date.year)
        return wall;
    /* The finest field that is not full ends the run, at the latest where it starts over. */
    if (~cron->seconds & CRON_ALL_MINUTES)
        return midnight + hour * HOUR_MS + minute * MINUTE_MS +
               first_from(~(cron->seconds & CRON_ALL_MINUTES), second) * SECOND_MS;
    if (~cron->minutes & CRON_ALL_MINUTES)
        return midnight + hour * HOUR_MS +
               first_from(~(cron->minutes & CRON_ALL_MINUTES), minute) * MINUTE_MS;
    if (cron->hours != CRON_ALL_HOURS)
        return midnight + first_from(~(uint64_t)cron->hours, hour) * HOUR_MS;
    return midnight + (first_from(~(uint64_t)days, date.day) - date.day) * DAY_MS;
}
