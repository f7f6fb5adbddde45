/* time_format.c - writes an instant in ISO 8601, with the offset of its zone. */
#include "base/error.h"
#include "time/zone_read.h"

#include <inttypes.h>
#include <string.h>

/* Writes a separator, then the last `width` digits of `value`. */
static char *put(char *at, char separator, int64_t value, int width)
{
    *at++ = separator;
    for (int i = width; i--; value /= 10)
        at[i] = (char)('0' + value % 10);
    return at + width;
}

qshm_status qshm_format_time(int64_t ms, const char *zone, char *text, size_t size, qshm_error *err)
{
    if (ms < 0 || ms > TIME_MAX_MS)
        return fail(err, QSHM_EINVAL,
                    "the time %" PRId64 " is out of range\n"
                    "Times are Unix milliseconds, from 1970 to 9999.",
                    ms);
    struct zone rules;
    TRY(zone_load_or_local(zone, &rules, err));
    int64_t wall = zone_wall(&rules, ms), in_day = wall - day_at(wall) * DAY_MS;
    int64_t offset = wall < ms ? ms - wall : wall - ms;
    struct date date = date_of(day_at(wall));

    char buffer[40], *at = put(buffer, ' ', date.year, date.year > 9999 ? 5 : 4);
    at = put(at, '-', date.month, 2);
    at = put(at, '-', date.day, 2);
    at = put(at, 'T', in_day / HOUR_MS, 2);
    at = put(at, ':', in_day / MINUTE_MS % 60, 2);
    at = put(at, ':', in_day / SECOND_MS % 60, 2);
    if (in_day % SECOND_MS)
        at = put(at, '.', in_day, 3);
    at = put(at, wall < ms ? '-' : '+', offset / HOUR_MS, 2);
    at = put(at, ':', offset / MINUTE_MS % 60, 2);
    if (offset % MINUTE_MS)
        at = put(at, ':', offset / SECOND_MS % 60, 2);
    *at = 0;

    size_t needed = (size_t)(at - buffer); /* with the NUL, and without the first separator */
    if (!text || size < needed)
        return fail(err, QSHM_EINVAL, "a time does not fit in %zu bytes\nGive it 40.",
                    text ? size : 0);
    memcpy(text, buffer + 1, needed);
    return QSHM_OK;
}
