/* time_parse.c - reads ISO 8601 and the everyday spellings of a time.
 * A time is a row of parts in any order, each given at most once. What could be read in two ways
 * is refused. */
#include "base/error.h"
#include "time/scan.h"
#include "time/zone_read.h"

#include <string.h>

#define TIME_TEXT_MAX 300

enum part {
    YEAR = 1,
    MONTH = 2,
    DAY = 4,
    DATE = YEAR | MONTH | DAY,
    WEEKDAY = 8,
    CLOCK = 16,
    OFFSET = 32,
    ZONE = 64,
    NEAR_DAY = 128 /* today, tomorrow or yesterday */
};

struct reading {
    const char *text, *at;
    qshm_error *err;
    unsigned parts;
    struct date date;
    int weekday, days_from_today;
    int64_t clock_ms, offset_ms;
    char zone[ZONE_NAME_MAX + 2];
};

static qshm_status refuse(const struct reading *reading, const char *cause)
{
    return fail(reading->err, QSHM_EINVAL,
                "time \"%.*s\" %s\n"
                "Write it like 2027-03-01 09:00, 2027-03-01T09:00:00+01:00 or tomorrow 09:00.",
                TIME_TEXT_MAX, reading->text, cause);
}

static qshm_status refuse_rest(const struct reading *reading, const char *rest)
{
    error_set(reading->err, QSHM_EINVAL,
              "time \"%s\" cannot be read from \"%s\" on\n"
              "Write it like 2027-03-01 09:00 or tomorrow 09:00. A zone is Z, an offset such as "
              "+01:00, or a name such as Europe/Berlin: abbreviations such as CST are ambiguous.",
              reading->text, rest);
    return QSHM_EINVAL;
}

static qshm_status take(struct reading *reading, unsigned parts)
{
    if (reading->parts & parts)
        return refuse(reading, "has more than one date, time of day or zone");
    reading->parts |= parts;
    return QSHM_OK;
}

/* Moves past a separator if a digit follows it. */
static bool scan_before_digit(const char **at, char separator)
{
    return lower_case(**at) == separator && is_digit((*at)[1]) && scan_char(at, separator);
}

/* Returns 0 for a.m., 12 for p.m., and else -1. */
static int scan_half_day(const char **at)
{
    const char *end = *at;
    scan_blanks(&end);
    bool after_noon = scan_word(&end, "pm") || scan_text(&end, "p.m.");
    if (!after_noon && !scan_word(&end, "am") && !scan_text(&end, "a.m."))
        return -1;
    *at = end;
    return after_noon ? 12 : 0;
}

/* 9:00, 09:00:30.5 or 9pm; after ISO 8601's T, also 09, 0900 and 090030. */
static qshm_status read_clock(struct reading *reading)
{
    const char *start = reading->at;
    int64_t hour, minute = 0, second = 0, billionths = 0;
    int digits = scan_number(&reading->at, &hour);
    bool has_seconds = digits == 6;
    if (digits == 4 || digits == 6) {
        int64_t packed = digits == 4 ? hour * 100 : hour;
        hour = packed / 10000;
        minute = packed / 100 % 100;
        second = packed % 100;
    } else if (digits > 2 ||
               (scan_char(&reading->at, ':') && scan_number(&reading->at, &minute) != 2) ||
               ((has_seconds = scan_char(&reading->at, ':')) &&
                scan_number(&reading->at, &second) != 2)) {
        return refuse_rest(reading, start);
    }
    if (has_seconds &&
        (scan_before_digit(&reading->at, '.') || scan_before_digit(&reading->at, ',')))
        billionths = scan_billionths(&reading->at);
    int half = scan_half_day(&reading->at);
    if (half >= 0 && (hour < 1 || hour > 12))
        return refuse(reading, "has am or pm with an hour that is not from 1 to 12");
    reading->clock_ms = (half < 0 ? hour : hour % 12 + half) * HOUR_MS + minute * MINUTE_MS +
                        second * SECOND_MS + billionths / 1000000;
    if (minute > 59 || second > 59 || reading->clock_ms > DAY_MS)
        return refuse(reading, "has a time of day that does not exist");
    return take(reading, CLOCK);
}

static qshm_status take_date(struct reading *reading, int64_t year, int64_t month, int64_t day)
{
    reading->date = (struct date){(int)year, (int)earlier(month, 99), (int)earlier(day, 99)};
    TRY(take(reading, DATE));
    return scan_before_digit(&reading->at, 't') || scan_before_digit(&reading->at, '_')
               ? read_clock(reading)
               : QSHM_OK;
}

/* Whatever starts with a digit. */
static qshm_status read_numbers(struct reading *reading)
{
    const char *start = reading->at;
    int64_t first, month, day;
    int digits = scan_number(&reading->at, &first);
    char separator = *reading->at;
    if (digits <= 2 && (separator == ':' || scan_half_day(&reading->at) >= 0)) {
        reading->at = start;
        return read_clock(reading);
    }
    if (digits == 8)
        return take_date(reading, first / 10000, first / 100 % 100, first % 100);
    if (separator && strchr("-/.", separator) && scan_before_digit(&reading->at, separator)) {
        if (digits != 4)
            return refuse(reading, "is ambiguous: unless a four-digit year comes first, the day "
                                   "and the month could be either way round");
        scan_number(&reading->at, &month);
        if (!scan_before_digit(&reading->at, separator))
            return refuse(reading, "needs a year, a month and a day");
        scan_number(&reading->at, &day);
        return take_date(reading, first, month, day);
    }
    if (digits == 4) {
        reading->date.year = (int)first;
        return take(reading, YEAR);
    }
    if (digits > 2)
        return refuse(reading, "has a bare number; Unix seconds need an @ before them");
    if (reading->parts & DAY)
        return refuse(reading, "has a number that could be an hour or a year");
    (void)(scan_word(&reading->at, "st") || scan_word(&reading->at, "nd") ||
           scan_word(&reading->at, "rd") || scan_word(&reading->at, "th") ||
           scan_char(&reading->at, '.') || scan_char(&reading->at, '-'));
    reading->date.day = (int)first;
    return take(reading, DAY);
}

/* A whole word that names a month or a weekday, with the point or dash that may follow it. */
static int scan_whole_name(const char **at, const char *const *names, int count)
{
    const char *end = *at;
    int index = scan_name(&end, names, count);
    if (index < 0 || is_letter(*end))
        return -1;
    *at = end + (*end == '.' || *end == '-');
    return index;
}

static qshm_status read_words(struct reading *reading)
{
    static const char *const near_days[] = {"yesterday", "today", "tomorrow"};
    const char **at = &reading->at;
    for (int i = 0; i < 3; i++)
        if (scan_word(at, near_days[i])) {
            reading->days_from_today = i - 1;
            return take(reading, DATE | NEAR_DAY);
        }
    if (scan_word(at, "at") || scan_word(at, "on") || scan_word(at, "the") || scan_word(at, "of"))
        return QSHM_OK;
    bool noon = scan_word(at, "noon");
    if (noon || scan_word(at, "midnight")) {
        reading->clock_ms = noon ? 12 * HOUR_MS : 0;
        return take(reading, CLOCK);
    }
    int index = scan_word(at, "Sept") ? 8 : scan_whole_name(at, month_names, 12);
    if (index >= 0) {
        reading->date.month = index + 1;
        return take(reading, MONTH);
    }
    if ((index = scan_whole_name(at, weekday_names, 7)) >= 0) {
        reading->weekday = index;
        return take(reading, WEEKDAY);
    }
    if (scan_word(at, "Z") || scan_word(at, "UTC") || scan_word(at, "GMT")) {
        scan_offset(at, &reading->offset_ms);
        return take(reading, OFFSET);
    }
    const char *start = *at, *name = start + (*start == '[');
    size_t length = strcspn(name, "], \t\r\n");
    if (length > ZONE_NAME_MAX || !is_letter(*name) ||
        (name == start && !memchr(name, '/', length)))
        return refuse_rest(reading, start);
    memcpy(reading->zone, name, length);
    *at = name + length + (name != start && name[length] == ']');
    return take(reading, ZONE);
}

static qshm_status read_parts(struct reading *reading)
{
    while (*reading->at) {
        if (is_digit(*reading->at))
            TRY(read_numbers(reading));
        else if (reading->parts & CLOCK && scan_offset(&reading->at, &reading->offset_ms))
            TRY(take(reading, OFFSET));
        else
            TRY(read_words(reading));
        scan_char(&reading->at, ',');
        scan_blanks(&reading->at);
    }
    unsigned date = reading->parts & DATE;
    if (date && date != DATE)
        return refuse(reading, date == (MONTH | DAY) ? "lacks a year"
                                                     : "is not a whole date or time of day");
    if (!(reading->parts & (DATE | WEEKDAY | CLOCK)))
        return refuse(reading, "has no date and no time of day");
    if (date && !(reading->parts & NEAR_DAY) &&
        (!date_exists(reading->date) || !reading->date.year))
        return refuse(reading, "has a date that does not exist");
    return QSHM_OK;
}

static qshm_status resolve(const struct reading *reading, const char *zone_name, int64_t now_ms,
                           int64_t *ms)
{
    struct zone zone = {.count = 1, .offsets_ms = {(int32_t)reading->offset_ms}};
    if (!(reading->parts & OFFSET))
        TRY(zone_load_or_local(reading->parts & ZONE ? reading->zone : zone_name, &zone,
                               reading->err));
    int64_t day = day_at(zone_wall(&zone, now_ms)) + reading->days_from_today;
    if (!(reading->parts & DATE)) { /* the next time that the clock shows this */
        while ((reading->parts & WEEKDAY && weekday_of(day) != reading->weekday) ||
               zone_instant(&zone, day * DAY_MS + reading->clock_ms) < now_ms)
            day++;
    } else if (!(reading->parts & NEAR_DAY)) {
        day = day_of(reading->date.year, reading->date.month, reading->date.day);
    }
    if (reading->parts & WEEKDAY && weekday_of(day) != reading->weekday)
        return refuse(reading, "names a weekday that its date does not fall on");
    *ms = zone_instant(&zone, later(day, -3) * DAY_MS + reading->clock_ms);
    return QSHM_OK;
}

/* Where a last word "ago" begins, or NULL. */
static const char *find_ago(const char *at)
{
    for (; *at; at++) {
        const char *end = at;
        if (scan_blanks(&end) && scan_word(&end, "ago")) {
            scan_blanks(&end);
            return *end ? NULL : at;
        }
    }
    return NULL;
}

/* "now", "now+1h", "+1h", "-1h", "in 1h" and "1h ago"; QSHM_NONE for anything else. */
static qshm_status read_relative(const struct reading *reading, int64_t now_ms, int64_t *ms)
{
    const char *at = reading->at;
    bool now = scan_word(&at, "now");
    scan_blanks(&at);
    *ms = now_ms;
    if (now && !*at)
        return QSHM_OK;
    int sign = scan_char(&at, '+') || scan_word(&at, "in") ? 1 : -scan_char(&at, '-');
    const char *ago = sign || now ? NULL : find_ago(at);
    if (!sign && !ago)
        return QSHM_NONE;
    char duration[TIME_TEXT_MAX + 1] = "";
    int64_t distance;
    scan_blanks(&at);
    strncat(duration, at, ago ? (size_t)(ago - at) : TIME_TEXT_MAX);
    TRY(qshm_parse_duration(duration, &distance, reading->err));
    *ms += (ago ? -1 : sign) * distance;
    return QSHM_OK;
}

/* "@" and Unix seconds, or the 13 digits of Unix milliseconds. */
static bool read_unix(const char *at, int64_t *ms)
{
    bool seconds = scan_char(&at, '@');
    int digits = scan_number(&at, ms);
    if (seconds)
        *ms = *ms * SECOND_MS + (scan_before_digit(&at, '.') ? scan_billionths(&at) / 1000000 : 0);
    scan_blanks(&at);
    return !*at && (seconds ? digits > 0 : digits == 13);
}

qshm_status qshm_parse_time(const char *text, const char *zone, int64_t now_ms, int64_t *ms,
                            qshm_error *err)
{
    if (!text || !ms || now_ms < 0 || now_ms > TIME_MAX_MS)
        return fail(err, QSHM_EINVAL,
                    "qshm_parse_time needs a text, the present time and a place for the result");
    struct reading reading = {.text = text, .at = text, .err = err};
    if (strnlen(text, TIME_TEXT_MAX + 1) > TIME_TEXT_MAX)
        return refuse(&reading, "goes on for more than 300 bytes");
    scan_blanks(&reading.at);
    int64_t time;
    qshm_status status =
        read_unix(reading.at, &time) ? QSHM_OK : read_relative(&reading, now_ms, &time);
    if (status == QSHM_NONE) {
        TRY(read_parts(&reading));
        status = resolve(&reading, zone, now_ms, &time);
    }
    TRY(status);
    if (time < 0 || time > TIME_MAX_MS)
        return refuse(&reading, "is not between 1970 and 9999");
    *ms = time;
    return QSHM_OK;
}
