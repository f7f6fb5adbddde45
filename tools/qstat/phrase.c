/* phrase.c - words for values. Local times come from libc, which reads the zone only once. */
#include "phrase.h"

#include <inttypes.h>
#include <pwd.h>
#include <stdarg.h>
#include <string.h>
#include <time.h>

#define TIMES_KEPT 1021         /* a prime, as times are often whole minutes or hours apart */
#define LAST_SECOND_MS 86399000 /* of a day */

static struct tm local(int64_t ms)
{
    time_t seconds = ms / 1000;
    struct tm fields = {0};
    localtime_r(&seconds, &fields);
    return fields;
}

/* Many rows of a listing have the same few times, so the latest are kept. */
short_text phrase_time(int64_t ms)
{
    static struct {
        int64_t second;
        short_text words;
    } known[TIMES_KEPT];
    int64_t second = ms / 1000;
    size_t slot = (uint64_t)second % TIMES_KEPT;
    if (known[slot].second != second || !*known[slot].words.text) {
        struct tm fields = local(ms);
        known[slot].second = second;
        if (!strftime(known[slot].words.text, sizeof(short_text), "%F %T %Z", &fields))
            *known[slot].words.text = '\0';
    }
    return known[slot].words;
}

short_text phrase_brief_time(int64_t ms, int64_t now_ms)
{
    short_text result = {""};
    struct tm then = local(ms), now = local(now_ms);
    bool today = then.tm_year == now.tm_year && then.tm_yday == now.tm_yday;
    strftime(result.text, sizeof result.text, today ? "%T" : "%F %R", &then);
    return result;
}

short_text phrase_relative(int64_t ms, int64_t now_ms)
{
    short_text result;
    if (ms > now_ms)
        snprintf(result.text, sizeof result.text, "in %.40s",
                 text_rough_duration(ms - now_ms).text);
    else
        snprintf(result.text, sizeof result.text, "%.40s ago",
                 text_rough_duration(now_ms - ms).text);
    return result;
}

long_text phrase_when(int64_t ms, int64_t now_ms)
{
    long_text result;
    snprintf(result.text, sizeof result.text, "%s (%s)", phrase_time(ms).text,
             phrase_relative(ms, now_ms).text);
    return result;
}

long_text phrase_actor(uint32_t uid, int32_t pid)
{
    long_text result;
    const struct passwd *user = getpwuid(uid);
    snprintf(result.text, sizeof result.text, "%.64s (uid %u, pid %d)",
             user ? user->pw_name : "a user", uid, pid);
    return result;
}

void phrase_add(char *text, size_t size, const char *format, ...)
{
    size_t used = strlen(text);
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(text + used, size - used, format, arguments);
    va_end(arguments);
    if (length < 0 || (size_t)length < size - used)
        return;
    /* It was cut: say so, in place of whole characters. */
    size_t end = size - sizeof "...";
    while (end > 0 && (text[end] & 0xc0) == 0x80)
        end--;
    memset(text + end, '.', size - 1 - end);
}

static void add_weekdays(char *text, size_t size, uint32_t days)
{
    static const char names[7][4] = {"Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"};
    uint32_t from_monday = days >> 1 | (days & 1) << 6;
    const char *comma = "";
    for (int first = 0; first < 7; first++) {
        int length = __builtin_ctz(~((from_monday & 0x7f) >> first));
        if (!length)
            continue;
        phrase_add(text, size, "%s%s", comma, names[first]);
        if (length > 1)
            phrase_add(text, size, "%c%s", length > 2 ? '-' : ',', names[first + length - 1]);
        first += length;
        comma = ",";
    }
}

static void add_hours(char *text, size_t size, int64_t from_ms, int64_t to_ms)
{
    for (int i = 0; i < 2; i++) {
        int seconds = (int)((i ? to_ms : from_ms) / 1000);
        phrase_add(text, size, "%s%02d:%02d", i ? "-" : "", seconds / 3600, seconds / 60 % 60);
        if (seconds % 60)
            phrase_add(text, size, ":%02d", seconds % 60);
    }
}

/* An expression means something only with its zone; the reader's own goes without saying. */
static void add_zone(char *text, size_t size, const char *zone)
{
    static char own[QSHM_NAME_MAX + 1];
    if (!*own && qshm_local_zone(own, sizeof own, NULL) != QSHM_OK)
        strcpy(own, "?");
    if (zone && strcmp(zone, own) != 0)
        phrase_add(text, size, " %s", zone);
}

void phrase_schedule(char *text, size_t size, const qshm_trigger_info *trigger)
{
    const qshm_trigger *t = trigger->trigger;
    if (trigger->cause != QSHM_CAUSE_SCHEDULE) {
        phrase_add(text, size, "%s, attempt %u", qshm_word(QSHM_WORDS_CAUSE, (int)trigger->cause),
                   trigger->attempt);
        return;
    }
    switch (t->kind) {
    case QSHM_CRON:
        phrase_add(text, size, "%s", t->cron);
        add_zone(text, size, t->zone);
        break;
    case QSHM_CALENDAR_INTERVAL:
        phrase_add(text, size, "every %s",
                   text_count(t->every, qshm_word(QSHM_WORDS_UNIT, (int)t->unit)).text);
        break;
    case QSHM_DAILY_INTERVAL:
        phrase_add(text, size, "every %s", text_duration(t->interval_ms).text);
        if (t->from_ms || t->to_ms < LAST_SECOND_MS) {
            phrase_add(text, size, " ");
            add_hours(text, size, t->from_ms, t->to_ms);
        }
        if (t->weekdays && t->weekdays != 0x7f) {
            phrase_add(text, size, " ");
            add_weekdays(text, size, t->weekdays);
        }
        add_zone(text, size, t->zone);
        break;
    case QSHM_AFTER:
        phrase_add(text, size, "on %s of %s", qshm_word(QSHM_WORDS_AFTER_ON, (int)t->after_on),
                   text_key(t->after));
        break;
    case QSHM_BOOT:
        phrase_add(text, size, "at boot");
        break;
    default:
        if (!t->interval_ms) {
            phrase_add(text, size, "once");
            return;
        }
        phrase_add(text, size, "every %s", text_duration(t->interval_ms).text);
    }
    if (t->count)
        phrase_add(text, size, ", %s", text_count(t->count, "time").text);
    if (t->calendar)
        phrase_add(text, size, ", except %s", t->calendar);
}

void phrase_exclusions(char *text, size_t size, const qshm_calendar *calendar)
{
    switch (calendar->kind) {
    case QSHM_CALENDAR_WEEKLY:
        add_weekdays(text, size, calendar->days);
        break;
    case QSHM_CALENDAR_MONTHLY:
        phrase_add(text, size, "day");
        for (int day = 1; day <= 31; day++)
            if (calendar->days >> day & 1)
                phrase_add(text, size, " %d", day);
        break;
    case QSHM_CALENDAR_DAILY:
        if (calendar->invert && calendar->from_ms % 1000 == 1) { /* a span across midnight */
            add_hours(text, size, calendar->to_ms + 1, calendar->from_ms - 1);
            break;
        }
        phrase_add(text, size, "%s", calendar->invert ? "all but " : "");
        add_hours(text, size, calendar->from_ms, calendar->to_ms);
        break;
    case QSHM_CALENDAR_CRON:
        phrase_add(text, size, "%s", calendar->cron);
        break;
    default:
        phrase_add(text, size, "%s%s", text_count(calendar->date_count, "date").text,
                   calendar->kind == QSHM_CALENDAR_ANNUAL ? " a year" : "");
    }
    add_zone(text, size, calendar->zone);
    if (calendar->base) {
        phrase_add(text, size, "; ");
        phrase_exclusions(text, size, calendar->base);
    }
}

void phrase_command(char *text, size_t size, const char *const *argv)
{
    for (const char *const *word = argv; *word && strlen(text) < size - 1; word++) {
        bool plain = **word && !strpbrk(*word, " \t\n'\"\\$`!*?[]{}()<>|&;#~");
        const char *quote = plain ? "" : "'", *rest = *word;
        phrase_add(text, size, "%s%s", word == argv ? "" : " ", quote);
        for (const char *inner; (inner = strchr(rest, '\'')); rest = inner + 1)
            phrase_add(text, size, "%.*s'\\''", (int)(inner - rest), rest);
        phrase_add(text, size, "%s%s", rest, quote);
    }
}

void phrase_last_line(char *text, size_t size, const char *message)
{
    size_t end = strlen(message);
    while (end && strchr(" \r\n", message[end - 1]))
        end--;
    const char *newline = memrchr(message, '\n', end), *line = newline ? newline + 1 : message;
    phrase_add(text, size, "%.*s", (int)(message + end - line), line);
}

void phrase_run(char *text, size_t size, const qshm_event *run)
{
    size_t before = strlen(text);
    if (run->outcome == QSHM_OUTCOME_SKIPPED)
        phrase_add(text, size, "%s%s", run->skipped_more ? "at least " : "",
                   text_count(run->skipped, "time").text);
    else if (run->attempt > 1)
        phrase_add(text, size, "attempt %u", run->attempt);
    else if (run->cause != QSHM_CAUSE_SCHEDULE)
        phrase_add(text, size, "%s", qshm_word(QSHM_WORDS_CAUSE, (int)run->cause));
    if (run->message && *run->message) {
        phrase_add(text, size, "%s", text[before] ? ": " : "");
        phrase_last_line(text, size, run->message);
    } else if (run->exit_code) {
        phrase_add(text, size, "%sexit status %d", text[before] ? ": " : "", run->exit_code);
    }
    if (run->will_retry)
        phrase_add(text, size, "%swill be tried again", text[before] ? "; " : "");
}
