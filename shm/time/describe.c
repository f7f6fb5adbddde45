/* describe.c - says in English when a trigger fires, and warns of what is seldom meant.
 * It reads the compiled schedule, so the words are true of what will happen. */
#include "base/sized.h"
#include "time/schedule.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#define VALUES_MAX (CRON_LAST_YEAR - CRON_FIRST_YEAR + 1)
#define TIMES_LISTED_MAX 8

/* Text that is cut short when its buffer is full. */
struct prose {
    char *text;
    size_t size, used;
};

__attribute__((format(printf, 2, 3))) static void say(struct prose *out, const char *format, ...)
{
    if (out->used >= out->size)
        return;
    va_list args;
    va_start(args, format);
    out->used += (size_t)vsnprintf(out->text + out->used, out->size - out->used, format, args);
    va_end(args);
}

static void mark_cut(const struct prose *out)
{
    if (out->used < out->size || out->size <= sizeof "...")
        return;
    char *at = out->text + out->size - sizeof "...";
    while (at > out->text && (*at & 0xc0) == 0x80) /* keep UTF-8 whole */
        at--;
    memcpy(at, "...", sizeof "...");
}

static void say_separator(struct prose *out, int index, int count)
{
    say(out, "%s", !index ? "" : index == count - 1 ? " and " : ", ");
}

static void say_clock(struct prose *out, int64_t ms)
{
    say(out, "%02d:%02d", (int)(ms / HOUR_MS), (int)(ms / MINUTE_MS % 60));
    if (ms % MINUTE_MS)
        say(out, ":%02d", (int)(ms / SECOND_MS % 60));
    if (ms % SECOND_MS)
        say(out, ".%03d", (int)(ms % SECOND_MS));
}

static void say_every(struct prose *out, int64_t count, const char *unit)
{
    if (count == 1)
        say(out, "every %s", unit);
    else
        say(out, "every %" PRId64 " %ss", count, unit);
}

static void say_interval(struct prose *out, int64_t ms)
{
    static const char *const names[] = {"day", "hour", "minute", "second", "millisecond"};
    static const int64_t lengths[] = {DAY_MS, HOUR_MS, MINUTE_MS, SECOND_MS, 1};
    int unit = ms == DAY_MS; /* "every day" would promise a time of day */
    while (ms % lengths[unit])
        unit++;
    say_every(out, ms / lengths[unit], names[unit]);
}

/* ---- Sets of values ------------------------------------------------------------------------ */

struct values {
    int count, at[VALUES_MAX];
};

static struct values values_of(uint64_t set)
{
    struct values values = {0};
    for (; set; set &= set - 1)
        values.at[values.count++] = __builtin_ctzll(set);
    return values;
}

typedef void say_fn(struct prose *out, int value);

static void say_number(struct prose *out, int value)
{
    say(out, "%d", value);
}

static void say_ordinal(struct prose *out, int value)
{
    static const char *const endings[] = {"th", "st", "nd", "rd"};
    say(out, "%d%s", value, endings[value % 10 > 3 || value / 10 == 1 ? 0 : value % 10]);
}

static void say_month(struct prose *out, int value)
{
    say(out, "%s", month_names[value - 1]);
}

static void say_weekday(struct prose *out, int value)
{
    say(out, "%s", weekday_names[value % 7]);
}

/* The index of the last value of the item that starts at `first`. Three in a row make a range. */
static int item_end(const struct values *values, int first)
{
    int last = first;
    while (last + 1 < values->count && values->at[last + 1] == values->at[last] + 1)
        last++;
    return last - first >= 2 ? last : first;
}

static void say_list(struct prose *out, struct values values, say_fn *say_value)
{
    int items = 0;
    for (int i = 0; i < values.count; i = item_end(&values, i) + 1)
        items++;
    for (int item = 0, i = 0; item < items; item++, i++) {
        say_separator(out, item, items);
        say_value(out, values.at[i]);
        if (item_end(&values, i) > i) {
            say(out, " to ");
            i = item_end(&values, i);
            say_value(out, values.at[i]);
        }
    }
}

static void say_weekdays(struct prose *out, uint32_t set)
{
    say_list(out, values_of((set & ~1u) | (set & 1) << 7), say_weekday); /* from Monday */
}

/* The n for which `set` is 0, n, 2n and so on, evenly all the way round; else 0. */
static int even_step(uint64_t set, int period)
{
    struct values values = values_of(set);
    int step = period / values.count;
    for (int i = 0; i < values.count; i++)
        if (values.at[i] != i * step)
            return 0;
    return values.count > 1 && period % values.count == 0 ? step : 0;
}

/* ---- Cron ---------------------------------------------------------------------------------- */

static void say_at(struct prose *out, const char *unit, uint64_t set)
{
    say(out, "%s%s ", unit, set & (set - 1) ? "s" : "");
    say_list(out, values_of(set), say_number);
}

/* `of_each` follows minutes that are named, and so belong to each hour. */
static void say_hours(struct prose *out, uint32_t hours, bool of_each)
{
    struct values firsts = values_of(hours & ~(hours << 1));
    struct values lasts = values_of(hours & ~(hours >> 1));
    int step = even_step(hours, 24);
    if (firsts.count > 3 && step) {
        say(out, " of every ");
        say_ordinal(out, step);
        say(out, " hour");
    } else if (firsts.count > 3) {
        say(out, " of ");
        say_at(out, "hour", hours);
    } else {
        say(out, "%s%s", of_each ? " of every hour" : "", step == 1 ? "" : " ");
        for (int i = 0; step != 1 && i < firsts.count; i++) {
            say_separator(out, i, firsts.count);
            say(out, "from %02d:00 to %02d:59", firsts.at[i], lasts.at[i]);
        }
    }
}

/* Returns false if there are too many to list. */
static bool say_each_time(struct prose *out, const struct cron *cron)
{
    int count = __builtin_popcount(cron->hours) * __builtin_popcountll(cron->minutes) *
                __builtin_popcountll(cron->seconds);
    if (count > TIMES_LISTED_MAX)
        return false;
    struct cron daily = *cron;
    daily.flags = CRON_EVERY_DAY;
    say(out, "at ");
    int64_t wall = 0;
    for (int i = 0; i < count && cron_next(&daily, &wall); i++, wall++) {
        say_separator(out, i, count);
        say_clock(out, wall);
    }
    return true;
}

static void say_recurring_times(struct prose *out, const struct cron *cron)
{
    int second_step = even_step(cron->seconds, 60), minute_step = even_step(cron->minutes, 60);
    int hour_step = even_step(cron->hours, 24);
    bool on_the_minute = cron->seconds == 1;
    if (second_step) {
        say_every(out, second_step, "second");
    } else if (!on_the_minute) {
        say(out, "at ");
        say_at(out, "second", cron->seconds);
    }
    if (on_the_minute && cron->minutes == 1 && hour_step) {
        say_every(out, hour_step, "hour");
        return;
    }
    bool minutes_named = on_the_minute ? !minute_step : minute_step != 1;
    if (minutes_named) {
        say(out, on_the_minute ? "at " : " of ");
        say_at(out, "minute", cron->minutes);
    } else if (on_the_minute) {
        say_every(out, minute_step, "minute");
    } else if (!second_step) {
        say(out, " of every minute");
    }
    say_hours(out, cron->hours, minutes_named);
}

static void say_days_of_month(struct prose *out, const struct cron *cron)
{
    struct values before = values_of(cron->days_before_last);
    say(out, "%s", cron->flags & CRON_NEAREST ? "the weekday nearest " : "");
    if (cron->days) {
        say(out, "the ");
        say_list(out, values_of(cron->days), say_ordinal);
    }
    for (int i = 0; i < before.count; i++) {
        say(out, "%sthe ", cron->days || i ? " and " : "");
        if (before.at[i]) {
            say_ordinal(out, before.at[i] + 1);
            say(out, " to ");
        }
        say(out, "last day");
    }
}

static void say_days(struct prose *out, const struct cron *cron, bool times_listed)
{
    static const char *const weeks[] = {"first", "second", "third", "fourth", "fifth", "last"};
    bool by_date = cron->days != CRON_ALL_DAYS || cron->flags & CRON_NEAREST;
    bool by_weekday = cron->weekdays != CRON_ALL_WEEKDAYS, either = cron->flags & CRON_EITHER_DAY;
    if (either && !(by_date && by_weekday))
        by_date = by_weekday = false;
    if (by_date || cron->week) {
        say(out, " on ");
        if (by_date)
            say_days_of_month(out, cron);
        else
            say(out, "the %s %s", weeks[cron->week - 1],
                weekday_names[__builtin_ctz(cron->weekdays)]);
        say(out, "%s", cron->months == CRON_ALL_MONTHS ? " of every month" : "");
    } else if (!by_weekday && times_listed) {
        say(out, " every day");
    }
    if (by_weekday && !cron->week) {
        say(out, "%s", !by_date ? " on " : either ? " and also on " : " if that falls on ");
        say_weekdays(out, cron->weekdays);
    }
    if (cron->months != CRON_ALL_MONTHS) {
        say(out, "%s", (by_date && !by_weekday) || cron->week ? " of " : ", in ");
        say_list(out, values_of(cron->months), say_month);
    }
}

static void say_cron(struct prose *out, const struct cron *cron)
{
    bool times_listed = say_each_time(out, cron);
    if (!times_listed)
        say_recurring_times(out, cron);
    say_days(out, cron, times_listed);
    if (cron->flags & CRON_YEARS) {
        struct values years = {0};
        for (int year = cron_year_from(cron, 0); year; year = cron_year_from(cron, year + 1))
            years.at[years.count++] = year;
        say(out, ", in ");
        say_list(out, years, say_number);
    }
}

static bool warn_of_steps(struct prose *out, const int steps[CRON_FIELDS])
{
    static const struct {
        const char *unit, *cycle;
        int period;
    } fields[] = {[CRON_SECOND] = {"second", "minute", 60},
                  [CRON_MINUTE] = {"minute", "hour", 60},
                  [CRON_HOUR] = {"hour", "day", 24},
                  [CRON_DAY] = {"day", "month", 0},
                  [CRON_MONTH] = {"month", "year", 12}};
    for (int i = CRON_SECOND; i <= CRON_MONTH; i++) {
        int step = steps[i], period = fields[i].period;
        if (step < 2 || (period && period % step == 0 && step < 60))
            continue;
        say(out, "A step of %d in the %s field starts over each %s, ", step, fields[i].unit,
            fields[i].cycle);
        if (step == period)
            say(out, "so it only means %s 0.", fields[i].unit);
        else
            say(out, "so the fires are not always %d %ss apart.", step, fields[i].unit);
        if (i < CRON_DAY)
            say(out, " For a fixed interval use an interval trigger, such as --every %d%c.", step,
                *fields[i].unit);
        else
            say(out, " For even gaps use a calendar_interval trigger.");
        return true;
    }
    return false;
}

static void warn_of_cron(struct prose *out, const char *text)
{
    struct cron cron;
    int steps[CRON_FIELDS];
    if (cron_parse(text, &cron, steps, NULL) != QSHM_OK || warn_of_steps(out, steps))
        return;
    bool one_hour = __builtin_popcount(cron.hours) == 1 || steps[CRON_HOUR] > 1;
    if (cron.seconds == CRON_ALL_MINUTES && cron.minutes != CRON_ALL_MINUTES)
        say(out, "The first of six fields is the second, so this fires 60 times in each minute "
                 "that matches. Write 0 there to fire once.");
    else if (cron.minutes == CRON_ALL_MINUTES && one_hour)
        say(out, "The minute field matches every minute, so this fires all through each hour that "
                 "matches. Write 0 there to fire once.");
    else if (cron.flags & CRON_EITHER_DAY)
        say(out, "With both a day of month and a weekday, cron fires on days that match either. "
                 "For a day such as the first Monday, write \"0 0 9 ? * MON#1\".");
    else if (cron.months == CRON_ALL_MONTHS && !cron.days_before_last && !(cron.days << 3))
        say(out, "Months that lack this day are passed over. For the last day of each month, "
                 "write L, as in \"0 0 9 L * ?\".");
}

/* ---- Triggers ------------------------------------------------------------------------------ */

static void say_daily(struct prose *out, const struct schedule *schedule, int64_t interval_ms)
{
    say_interval(out, interval_ms);
    say(out, " from ");
    say_clock(out, schedule->daily_interval.from_ms);
    say(out, " to ");
    if (schedule->daily_interval.to_ms == DAY_MS - 1)
        say(out, "the end of the day");
    else
        say_clock(out, schedule->daily_interval.to_ms);
    if (schedule->daily_interval.weekdays != CRON_ALL_WEEKDAYS) {
        say(out, " on ");
        say_weekdays(out, schedule->daily_interval.weekdays);
    }
}

static qshm_status say_instant(struct prose *out, const char *lead, int64_t ms, const char *zone,
                               qshm_error *err)
{
    char text[40];
    if (ms) {
        TRY(qshm_format_time(ms, zone, text, sizeof text, err));
        say(out, "%s%s", lead, text);
    }
    return QSHM_OK;
}

static qshm_status say_trigger(struct prose *out, const qshm_trigger *trigger,
                               const struct schedule *schedule, qshm_error *err)
{
    static const char *const endings[] = {"succeeds", "fails", "ends"};
    if (schedule->kind == QSHM_CRON)
        say_cron(out, &schedule->cron);
    else if (schedule->kind == QSHM_CALENDAR_INTERVAL)
        say_every(out, schedule->calendar_interval.every,
                  qshm_word(QSHM_WORDS_UNIT, (int)trigger->unit));
    else if (schedule->kind == QSHM_DAILY_INTERVAL)
        say_daily(out, schedule, trigger->interval_ms);
    else if (schedule->kind == QSHM_AFTER)
        say(out, "after %s %s", trigger->after, endings[trigger->after_on]);
    else if (schedule->kind == QSHM_BOOT)
        say(out, "once in each boot");
    else if (trigger->interval_ms && trigger->count != 1)
        say_interval(out, trigger->interval_ms);
    else {
        say(out, "once");
        return say_instant(out, ", at ", trigger->start_ms, trigger->zone, err);
    }
    if (trigger->count == 1)
        say(out, ", once only");
    else if (trigger->count)
        say(out, ", %" PRId64 " times in all", trigger->count);
    return say_instant(out, ", until ", trigger->end_ms, trigger->zone, err);
}

qshm_status qshm_describe(const qshm_trigger *trigger, char *text, char *hint, size_t size,
                          qshm_error *err)
{
    if (!trigger || !text || !size)
        return fail(err, QSHM_EINVAL, "qshm_describe needs a trigger and room for the text");
    struct prose words = {text, size, 0}, warning = {hint, hint ? size : 0, 0};
    *text = 0;
    if (hint)
        *hint = 0;
    qshm_trigger ours;
    struct schedule schedule;
    struct progress progress;
    TRY(SIZED_COPY(qshm_trigger, &ours, trigger, err));
    TRY(schedule_compile(&ours, 0, &schedule, &progress, err));
    TRY(say_trigger(&words, &ours, &schedule, err));
    mark_cut(&words);
    if (hint && ours.cron)
        warn_of_cron(&warning, ours.cron);
    mark_cut(&warning);
    return QSHM_OK;
}
