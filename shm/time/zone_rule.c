/* zone_rule.c - reads a POSIX TZ rule, such as CET-1CEST,M3.5.0,M10.5.0/3, with the extensions of
 * tzfile(5). The rule is worked out here for each shape of year, so that no lookup needs it. */
#include "time/scan.h"
#include "time/zone_read.h"

#define DEFAULT_CHANGES ",M3.2.0,M11.1.0" /* those of the United States, as in libc */

struct change {
    enum { BY_WEEKDAY, BY_DAY_SKIPPING_LEAP_DAY, BY_DAY_FROM_ZERO } form;
    int month, week, day;
    int64_t time_ms;
};

static bool scan_abbreviation(const char **at)
{
    bool quoted = scan_char(at, '<');
    const char *start = *at;
    while (is_letter(**at) || (quoted && (is_digit(**at) || **at == '+' || **at == '-')))
        ++*at;
    return *at - start >= 3 && (!quoted || scan_char(at, '>'));
}

static bool scan_between(const char **at, int low, int high, int *value)
{
    int64_t number;
    if (!scan_number(at, &number) || number < low || number > high)
        return false;
    *value = (int)number;
    return true;
}

static bool scan_clock(const char **at, int hours_max, int64_t *ms)
{
    int hours, minutes = 0, seconds = 0;
    bool negative = !scan_char(at, '+') && scan_char(at, '-');
    if (!scan_between(at, 0, hours_max, &hours) ||
        (scan_char(at, ':') && !scan_between(at, 0, 59, &minutes)) ||
        (scan_char(at, ':') && !scan_between(at, 0, 59, &seconds)))
        return false;
    *ms = (negative ? -1 : 1) * (hours * HOUR_MS + minutes * MINUTE_MS + seconds * SECOND_MS);
    return true;
}

static bool scan_change_day(const char **at, struct change *change)
{
    if (scan_char(at, 'M')) {
        change->form = BY_WEEKDAY;
        return scan_between(at, 1, 12, &change->month) && scan_char(at, '.') &&
               scan_between(at, 1, 5, &change->week) && scan_char(at, '.') &&
               scan_between(at, 0, 6, &change->day);
    }
    bool julian = scan_char(at, 'J');
    change->form = julian ? BY_DAY_SKIPPING_LEAP_DAY : BY_DAY_FROM_ZERO;
    return scan_between(at, julian, 365, &change->day);
}

static bool scan_change(const char **at, struct change *change)
{
    *change = (struct change){.time_ms = 2 * HOUR_MS};
    return scan_char(at, ',') && scan_change_day(at, change) &&
           (!scan_char(at, '/') || scan_clock(at, 167, &change->time_ms));
}

static int64_t day_in_year(const struct change *change, int year)
{
    if (change->form == BY_DAY_FROM_ZERO)
        return change->day;
    if (change->form == BY_DAY_SKIPPING_LEAP_DAY)
        return change->day - 1 + (is_leap(year) && change->day >= 60);
    int64_t first = day_of(year, change->month, 1);
    int after_first = (change->day - weekday_of(first) + 7) % 7 + 7 * (change->week - 1);
    if (after_first >= month_length(year, change->month))
        after_first -= 7;
    return first + after_first - day_of(year, 1, 1);
}

/* Change i sets offsets_ms[i], at a time read from the clock as the other one set it. */
static bool tabulate(const struct change changes[2], const int64_t offsets_ms[2], struct zone *zone)
{
    int first = -1;
    bool all_year = true;
    for (int year = 2001; year <= 2028; year++) { /* these have every shape */
        int64_t at[2];
        for (int i = 0; i < 2; i++)
            at[i] = day_in_year(&changes[i], year) * DAY_MS + changes[i].time_ms - offsets_ms[!i];
        if (first < 0)
            first = at[1] < at[0];
        if (at[first] >= at[!first])
            return false;
        all_year &= at[!first] - at[first] >= (365 + is_leap(year)) * DAY_MS;
        for (int i = 0; i < 2; i++)
            zone->yearly_changes_s[year_shape(year)][i] = (int32_t)(at[i ^ first] / SECOND_MS);
    }
    zone->yearly_offsets_ms[0] = (int32_t)offsets_ms[first];
    zone->yearly_offsets_ms[1] = (int32_t)offsets_ms[all_year ? first : !first];
    return true;
}

bool zone_read_rule(const char *text, struct zone *zone)
{
    int64_t standard_west, summer_west;
    if (!scan_abbreviation(&text) || !scan_clock(&text, 24, &standard_west))
        return false;
    if (!*text) {
        zone->yearly_offsets_ms[0] = zone->yearly_offsets_ms[1] = (int32_t)-standard_west;
        return true;
    }
    summer_west = standard_west - HOUR_MS;
    if (!scan_abbreviation(&text) ||
        (*text && *text != ',' && !scan_clock(&text, 24, &summer_west)))
        return false;
    if (!*text)
        text = DEFAULT_CHANGES;
    struct change changes[2];
    return scan_change(&text, &changes[0]) && scan_change(&text, &changes[1]) && !*text &&
           tabulate(changes, (const int64_t[]){-summer_west, -standard_west}, zone);
}

bool zone_rule_misleads(const char *text)
{
    int64_t west;
    bool universal = scan_word(&text, "UTC") || scan_word(&text, "GMT");
    if (!universal && (*text == '<' || !scan_abbreviation(&text) || *text != '+'))
        return false;
    return scan_clock(&text, 24, &west) && west && !*text;
}
