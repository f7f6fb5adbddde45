/* cron.h - cron expressions of both dialects, compiled into sets of bits.
 * They match wall times and know nothing of zones. Any bytes are safe to match against. */
#ifndef QSHM_TIME_CRON_H
#define QSHM_TIME_CRON_H

#include "qshm.h"

#define CRON_TEXT_MAX 2048
#define CRON_FIRST_YEAR 1970
#define CRON_LAST_YEAR 2199 /* that a year field can name */
#define CRON_LAST_WEEK 6

#define CRON_ALL_MINUTES ((UINT64_C(1) << 60) - 1) /* or seconds */
#define CRON_ALL_HOURS 0xffffffu
#define CRON_ALL_DAYS 0xfffffffeu
#define CRON_ALL_MONTHS 0x1ffeu
#define CRON_ALL_WEEKDAYS 0x7fu

enum {
    CRON_UNIX = 1,       /* was written with five fields */
    CRON_FIXED_TIME = 2, /* keeps its times when the clock changes; else it follows the clock */
    CRON_EVERY_DAY = 4,  /* no date field restricts it */
    CRON_EITHER_DAY = 8, /* a day needs to match only one of the two day fields */
    CRON_NEAREST = 16,   /* W: each day of the month moves to the nearest Monday to Friday */
    CRON_YEARS = 32      /* `years` is in use */
};

/* Bit n stands for the value n. */
struct cron {
    uint64_t seconds, minutes;
    uint32_t hours : 24, weekdays : 8; /* 0 is Sunday */
    uint32_t days, days_before_last;
    uint16_t months;
    uint8_t week; /* only the 1st to 5th such weekday of a month, or CRON_LAST_WEEK; 0: all */
    uint8_t flags;
    uint64_t years[4]; /* from CRON_FIRST_YEAR */
};

/* Without CRON_YEARS, nothing past these bytes is read. */
static inline size_t cron_size(const struct cron *cron)
{
    return cron->flags & CRON_YEARS ? sizeof *cron : offsetof(struct cron, years);
}

enum cron_field {
    CRON_SECOND,
    CRON_MINUTE,
    CRON_HOUR,
    CRON_DAY,
    CRON_MONTH,
    CRON_WEEKDAY,
    CRON_YEAR,
    CRON_FIELDS
};

/* QSHM_EINVAL, or QSHM_ENEVER if no date matches. */
qshm_status cron_compile(const char *text, struct cron *cron, qshm_error *err);
/* Also gives the step of each field that is one step through its whole range, and 0 for others. */
qshm_status cron_parse(const char *text, struct cron *cron, int steps[CRON_FIELDS],
                       qshm_error *err);

/* The first year that matches at or after `year`, or 0. */
int cron_year_from(const struct cron *cron, int year);
/* The set of the days of one month that match the two day fields. */
uint32_t cron_days(const struct cron *cron, int year, int month);
/* Moves `*wall` to the first match at or after it. If that is far off, returns false, and has
 * moved it only part of the way, or to TIME_NEVER. */
bool cron_next(const struct cron *cron, int64_t *wall);
/* `wall` if its second does not match; else a later time, up to which every second does. */
int64_t cron_matches_until(const struct cron *cron, int64_t wall);

#endif
