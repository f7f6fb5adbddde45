/* civil.h - the Gregorian calendar. Days are counted from 1970-01-01, and may be negative. */
#ifndef QSHM_TIME_CIVIL_H
#define QSHM_TIME_CIVIL_H

#include <stdbool.h>
#include <stdint.h>

#define SECOND_MS INT64_C(1000)
#define MINUTE_MS INT64_C(60000)
#define HOUR_MS INT64_C(3600000)
#define DAY_MS INT64_C(86400000)
#define TIME_MAX_MS INT64_C(253402300799999) /* the end of 9999 */
#define TIME_NEVER (2 * TIME_MAX_MS)         /* past the end in any zone, yet safe to add to */

/* Counting from 1 March of the year 0 keeps every number positive, and puts leap days last. */
#define DAYS_BEFORE_1970 719468

struct date {
    int year, month, day;
};

extern const char *const month_names[12];
extern const char *const weekday_names[7]; /* from Sunday */

static inline bool is_time(int64_t ms)
{
    return ms >= 0 && ms <= TIME_MAX_MS;
}

static inline int64_t day_at(int64_t ms)
{
    return (int64_t)((uint64_t)(ms + DAYS_BEFORE_1970 * DAY_MS) / DAY_MS) - DAYS_BEFORE_1970;
}

/* 0 is Sunday. */
static inline int weekday_of(int64_t day)
{
    return (int)((uint32_t)(day + DAYS_BEFORE_1970 + 3) % 7);
}

static inline bool is_leap(int year)
{
    return !(year & (year % 25 ? 3 : 15));
}

static inline int month_length(int year, int month)
{
    return month == 2 ? 28 + is_leap(year) : 30 + ((month + month / 8) & 1);
}

static inline bool date_exists(struct date date)
{
    return date.month >= 1 && date.month <= 12 && date.day >= 1 &&
           date.day <= month_length(date.year, date.month);
}

static inline int64_t day_of(int year, int month, int day)
{
    uint32_t years = (uint32_t)(year - (month < 3));
    uint32_t months = (uint32_t)(month < 3 ? month + 9 : month - 3);
    uint32_t days = 365 * years + years / 4 - years / 100 + years / 400 + (153 * months + 2) / 5;
    return (int64_t)days + day - 1 - DAYS_BEFORE_1970;
}

static inline struct date date_of(int64_t day)
{
    /* In quarter days, a century lasts 146097, a year in it 1461, and five months 153 days. */
    uint32_t quarters = 4 * (uint32_t)(day + DAYS_BEFORE_1970) + 3;
    uint32_t in_century = quarters % 146097 | 3;
    uint32_t years = quarters / 146097 * 100 + in_century / 1461;
    uint32_t fifths = in_century % 1461 / 4 * 5 + 2;
    int months = (int)(fifths / 153);
    return (struct date){(int)years + (months >= 10), months >= 10 ? months - 9 : months + 3,
                         (int)(fifths % 153 / 5) + 1};
}

static inline int64_t earlier(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static inline int64_t later(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

#endif
