/* zone.c - looks up a zone's offset, in constant time at any date. */
#include "time/zone.h"

#define MEAN_YEAR_MS INT64_C(31556952000)
#define CHANGES_NEARBY_MAX 8 /* more than any real zone has in a few days */

static inline int64_t listed_change(const struct zone *zone, uint32_t i)
{
    return i ? zone->changes_s[i] * SECOND_MS : -TIME_NEVER;
}

static inline int32_t listed_offset(const struct zone *zone, uint32_t i)
{
    return zone->offsets_ms[zone->offset_of[i] % ZONE_OFFSETS_MAX];
}

/* Yearly changes are numbered from the year 0, two to a year. */
static inline int64_t yearly_change(const struct zone *zone, uint32_t number)
{
    int year = (int)(number / 2);
    return day_of(year, 1, 1) * DAY_MS +
           zone->yearly_changes_s[year_shape(year)][number % 2] * SECOND_MS;
}

static inline struct span yearly_span(const struct zone *zone, int64_t ms)
{
    uint32_t number = 2 * (uint32_t)(1970 + ms / MEAN_YEAR_MS);
    int64_t from = yearly_change(zone, number), until = yearly_change(zone, number + 1);
    for (int tries = 3; tries && ms < from; tries--) {
        until = from;
        from = yearly_change(zone, --number);
    }
    for (int tries = 3; tries && ms >= until; tries--) {
        from = until;
        until = yearly_change(zone, ++number + 1);
    }
    return (struct span){from, until, zone->yearly_offsets_ms[number % 2],
                         zone->yearly_offsets_ms[(number + 1) % 2]};
}

struct span zone_span(const struct zone *zone, int64_t ms)
{
    uint32_t last = (zone->count - 1) % ZONE_CHANGES_MAX;
    if (last && ms < listed_change(zone, last)) {
        uint32_t second = (uint32_t)((uint64_t)later(ms, 0) / SECOND_MS);
        uint32_t i = (uint32_t)earlier(zone->change_at_era[second >> ZONE_ERA_SHIFT], last - 1);
        while (listed_change(zone, i + 1) <= ms)
            i++;
        return (struct span){listed_change(zone, i), listed_change(zone, i + 1),
                             listed_offset(zone, i), listed_offset(zone, i ? i - 1 : 0)};
    }
    struct span span = {-TIME_NEVER, TIME_NEVER, listed_offset(zone, last), 0};
    if (zone->yearly_offsets_ms[0] != zone->yearly_offsets_ms[1])
        span = yearly_span(zone, ms);
    if (span.from_ms <= listed_change(zone, last)) {
        span.from_ms = listed_change(zone, last);
        span.offset_before_ms = listed_offset(zone, last ? last - 1 : 0);
    }
    return span;
}

int64_t zone_instant(const struct zone *zone, int64_t wall)
{
    struct span span = zone_span(zone, wall - ZONE_OFFSET_MAX_MS);
    for (int tries = CHANGES_NEARBY_MAX; tries && wall - span.offset_ms >= span.until_ms; tries--)
        span = zone_span(zone, earlier(span.until_ms, TIME_NEVER));
    return later(wall - span.offset_ms, span.from_ms);
}
