/* duration.c - reads "90s", "1h30m", "1.5 days" and "PT1H30M". A day is 24 hours. */
#include "base/error.h"
#include "time/civil.h"
#include "time/scan.h"

#include <string.h>

#define DURATION_TEXT_MAX 200
#define BILLION INT64_C(1000000000)

static const struct unit {
    int64_t ms; /* 0: it varies */
    const char *names[4];
} units[] = {
    {0, {"y", "yr", "year"}},
    {0, {"mo", "mon", "month"}},
    {7 * DAY_MS, {"w", "wk", "week"}},
    {DAY_MS, {"d", "day"}},
    {HOUR_MS, {"h", "hr", "hour"}},
    {MINUTE_MS, {"m", "min", "minute"}},
    {SECOND_MS, {"s", "sec", "second"}},
    {1, {"ms", "msec", "milli", "millisecond"}},
};

static const char usage[] = "Write a number and a unit (ms, s, m, h, d or w), as in 90s or 1h30m.";

static qshm_status refuse(const char *text, const char *cause, const char *remedy, qshm_error *err)
{
    return fail(err, QSHM_EINVAL, "duration \"%.*s\" %s\n%s", DURATION_TEXT_MAX, text, cause,
                remedy);
}

static const struct unit *scan_unit(const char **at)
{
    for (const struct unit *unit = units; unit < units + sizeof units / sizeof *units; unit++)
        for (int i = 0; i < 4 && unit->names[i]; i++) {
            const char *end = *at;
            if (!scan_text(&end, unit->names[i]))
                continue;
            if (i)
                scan_char(&end, 's');
            bool time_follows = lower_case(*end) == 't' && is_digit(end[1]); /* as in P1DT2H */
            if (!is_letter(*end) || time_follows) {
                *at = end;
                return unit;
            }
        }
    return NULL;
}

struct reading {
    const char *text, *at;
    bool iso;
    bool in_iso_date;     /* after P and before T, where M is months */
    int64_t last_unit_ms; /* 0 at first */
    int64_t ms;
};

static qshm_status refuse_unit(const struct reading *reading, qshm_error *err)
{
    const char *cause = "is malformed";
    if (!*reading->at)
        cause = "has a number without a unit";
    else if (*reading->at == ':')
        cause = "is ambiguous: it could be hours and minutes, or minutes and seconds";
    else if (*reading->at == ',')
        cause = "has a comma in a number, which could mark decimals or thousands";
    else if (is_letter(*reading->at))
        cause = "has an unknown unit";
    return refuse(reading->text, cause, usage, err);
}

static qshm_status read_part(struct reading *reading, qshm_error *err)
{
    const char *text = reading->text;
    int64_t whole, billionths = 0;
    bool any = scan_number(&reading->at, &whole);
    if (*reading->at == '.' && is_digit(reading->at[1])) {
        any = scan_char(&reading->at, '.');
        billionths = scan_billionths(&reading->at);
    }
    if (!any)
        return refuse(text, *reading->at == '-' ? "is negative" : "lacks a number", usage, err);
    scan_blanks(&reading->at);
    const char *unit_text = reading->at;
    const struct unit *unit = scan_unit(&reading->at);
    if (!unit)
        return refuse_unit(reading, err);
    if (*unit_text == 'M' && reading->at == unit_text + 1 && !reading->iso &&
        !reading->last_unit_ms && !strpbrk(reading->at, "Ss"))
        return refuse(text, "is ambiguous: M could be minutes or months",
                      "Write m or min for minutes.", err);
    if (!unit->ms || (reading->in_iso_date && unit->ms == MINUTE_MS))
        return refuse(text, "has months or years, whose length varies",
                      "Write days, as in 30d. To fire by the month or year, use a cron or "
                      "calendar_interval trigger.",
                      err);
    if (reading->last_unit_ms && unit->ms >= reading->last_unit_ms)
        return refuse(text, "has a unit twice or out of order",
                      "Put larger units first, as in 1h30m.", err);
    reading->last_unit_ms = unit->ms;
    int64_t part = earlier(whole, TIME_NEVER / unit->ms) * unit->ms +
                   (billionths * unit->ms + BILLION / 2) / BILLION;
    if (billionths && !whole && billionths * unit->ms < BILLION)
        return refuse(text, "is finer than a millisecond", "The least is 1ms.", err);
    reading->ms += part;
    if (reading->ms > TIME_MAX_MS)
        return refuse(text, "is too long", "The most is about 8,000 years.", err);
    return QSHM_OK;
}

qshm_status qshm_parse_duration(const char *text, int64_t *ms, qshm_error *err)
{
    if (!text || !ms)
        return fail(err, QSHM_EINVAL,
                    "qshm_parse_duration needs a text and a place for the result");
    if (strnlen(text, DURATION_TEXT_MAX + 1) > DURATION_TEXT_MAX)
        return refuse(text, "goes on for more than 200 bytes", usage, err);
    struct reading reading = {.text = text, .at = text};
    scan_blanks(&reading.at);
    reading.iso = reading.in_iso_date = scan_char(&reading.at, 'P');
    for (bool more = true; more;) {
        if (reading.in_iso_date && scan_char(&reading.at, 'T'))
            reading.in_iso_date = false;
        TRY(read_part(&reading, err));
        more = scan_char(&reading.at, ',');
        scan_blanks(&reading.at);
        more |= scan_word(&reading.at, "and");
        scan_blanks(&reading.at);
        more |= *reading.at != 0;
    }
    *ms = reading.ms;
    return QSHM_OK;
}
