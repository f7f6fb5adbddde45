/* zone.h - a time zone's offsets from 1970 on, as plain data that is zero wherever unused.
 * A "wall" time is a local clock's reading, counted in milliseconds like an instant.
 * Lookups stay in bounds and end, whatever bytes the struct holds. */
#ifndef QSHM_TIME_ZONE_H
#define QSHM_TIME_ZONE_H

#include "qshm.h"
#include "time/civil.h"

#define ZONE_NAME_MAX 200 /* bytes, without the NUL */
#define ZONE_CHANGES_MAX 384
#define ZONE_OFFSETS_MAX 32
#define ZONE_OFFSET_MAX_MS (26 * HOUR_MS) /* either way */
#define ZONE_ERA_SHIFT 25                 /* an era is 2^25 seconds, or about a year */
#define ZONE_ERAS (1 << (32 - ZONE_ERA_SHIFT))
#define YEAR_SHAPES 14 /* leap or not, times the weekday of 1 January */

struct zone {
    /* Listed change i sets offsets_ms[offset_of[i]] at second changes_s[i]. The first is at 0. */
    uint32_t count;
    uint32_t changes_s[ZONE_CHANGES_MAX];
    uint8_t offset_of[ZONE_CHANGES_MAX];
    int32_t offsets_ms[ZONE_OFFSETS_MAX];
    uint16_t change_at_era[ZONE_ERAS]; /* the one in force when the era begins */
    /* After the last, there are two changes a year, unless both would set the same offset. */
    int32_t yearly_offsets_ms[2];
    int32_t yearly_changes_s[YEAR_SHAPES][2]; /* after 1 January 00:00 UTC, in order */
};

/* The time around an instant in which the offset stays the same: from_ms <= instant < until_ms. */
struct span {
    int64_t from_ms, until_ms;
    int32_t offset_ms, offset_before_ms;
};

/* `name` is an IANA name, looked up in $TZDIR or /usr/share/zoneinfo; a POSIX TZ rule; or the
 * absolute path of a zone file. "UTC" needs no file. QSHM_EINVAL, QSHM_ESYSTEM. */
qshm_status zone_load(const char *name, struct zone *zone, qshm_error *err);

struct span zone_span(const struct zone *zone, int64_t ms);
/* The first instant at which the clock shows `wall` or later: the first of a repeated time, and
 * the end of the gap for a skipped one. */
int64_t zone_instant(const struct zone *zone, int64_t wall);

static inline int64_t zone_wall(const struct zone *zone, int64_t ms)
{
    return ms + zone_span(zone, ms).offset_ms;
}

static inline int year_shape(int year)
{
    return 7 * is_leap(year) + weekday_of(day_of(year, 1, 1));
}

#endif
