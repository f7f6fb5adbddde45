/* cron_parse.c - reads Unix cron (five fields) and Quartz cron (six or seven).
 * Nothing is guessed: what the dialects read differently, or would silently drop, is refused. */
#include "base/error.h"
#include "base/inline.h"
#include "time/civil.h"
#include "time/cron.h"
#include "time/scan.h"

#include <string.h>

#define QUOTED_MAX 100 /* bytes of the caller's text in a message */

static const struct field_rule {
    const char *noun;
    int low, high;
    const char *const *names; /* the first stands for `low` */
    const char *usage;
} rules[] =
    {
        [CRON_SECOND] = {"second", 0, 59, NULL, "0-59"},
        [CRON_MINUTE] = {"minute", 0, 59, NULL, "0-59"},
        [CRON_HOUR] = {"hour", 0, 23, NULL, "0-23"},
        [CRON_DAY] = {"day of month", 1, 31, NULL, "1-31"},
        [CRON_MONTH] = {"month", 1, 12, month_names, "1-12 or JAN-DEC"},
        [CRON_WEEKDAY] = {"weekday", 1, 7, weekday_names, "SUN-SAT or 1-7 (1 is Sunday)"},
        [CRON_YEAR] = {"year", CRON_FIRST_YEAR, CRON_LAST_YEAR, NULL, "1970-2199"},
},
  unix_weekday = {"weekday", 0, 7, weekday_names, "SUN-SAT or 0-7 (0 and 7 are Sunday)"};

struct field {
    enum cron_field which;
    const struct field_rule *rule;
    const char *text, *end, *at;
    uint64_t set[4]; /* bit 0 is the rule's lowest value */
    int step;        /* if the field is one step through its whole range */
    bool has_number; /* where a name could stand */
};

static int shown(const struct field *field)
{
    return (int)earlier(field->end - field->text, QUOTED_MAX);
}

static bool is(const struct field *field, char c)
{
    return field->end - field->text == 1 && *field->text == c;
}

static qshm_status refuse(const struct field *field, const char *cause, qshm_error *err)
{
    return fail(err, QSHM_EINVAL,
                "the %s field \"%.*s\" %s\n"
                "This field takes %s, as *, a, a-b, */n, a-b/n or a list of these with commas.",
                field->rule->noun, shown(field), field->text, cause, field->rule->usage);
}

static qshm_status refuse_next(const struct field *field, qshm_error *err)
{
    int next = lower_case(*field->at);
    if (next == '?')
        return refuse(field, "has a ?, which can only be a whole day field of six or seven", err);
    if (next == '#' || ((next == 'l' || next == 'w') && !is_letter(field->at[1])))
        return fail(err, QSHM_EINVAL,
                    "the %s field \"%.*s\" has a misplaced %c\n"
                    "L, W and # need six fields, the first for seconds: \"0 0 9 L * ?\". The day "
                    "of month takes L, L-3, 15W or LW; the weekday takes FRIL or FRI#3 alone.",
                    field->rule->noun, shown(field), field->text, *field->at);
    if (is_letter(*field->at) && (field->at == field->text || !is_digit(field->at[-1])))
        return refuse(field, "has an unknown name", err);
    if (field->at == field->end || next == ',')
        return refuse(field, "lacks a value", err);
    return refuse(field, "is malformed", err);
}

static qshm_status read_value(struct field *field, int *value, qshm_error *err)
{
    const struct field_rule *rule = field->rule;
    int64_t number;
    if (scan_number(&field->at, &number)) {
        if (number < rule->low || number > rule->high)
            return refuse(field, "is out of range", err);
        field->has_number = true;
        *value = (int)number;
        return QSHM_OK;
    }
    int index =
        rule->names ? scan_name(&field->at, rule->names, field->which == CRON_MONTH ? 12 : 7) : -1;
    *value = rule->low + index;
    return index < 0 ? refuse_next(field, err) : QSHM_OK;
}

static qshm_status read_step(struct field *field, int *step, qshm_error *err)
{
    int64_t number;
    int values = field->rule->high - field->rule->low + 1;
    if (!scan_number(&field->at, &number))
        return refuse(field, "needs a number after its /", err);
    if (!number)
        return refuse(field, "has a step of 0", err);
    if (number > values)
        return fail(err, QSHM_EINVAL,
                    "the %s field \"%.*s\" has a step longer than the field, and cron counts "
                    "from %d again each time round\n"
                    "For a fixed interval use an interval trigger, such as --every 90m.",
                    field->rule->noun, shown(field), field->text, field->rule->low);
    *step = (int)number;
    return QSHM_OK;
}

static qshm_status read_range(struct field *field, qshm_error *err)
{
    const struct field_rule *rule = field->rule;
    const char *start = field->at;
    int first = rule->low, last = rule->high, step = 1;
    if (!scan_char(&field->at, '*')) {
        TRY(read_value(field, &first, err));
        if (scan_char(&field->at, '-'))
            TRY(read_value(field, &last, err));
        else if (*field->at != '/')
            last = first;
    }
    if (scan_char(&field->at, '/'))
        TRY(read_step(field, &step, err));
    if (start == field->text && field->at == field->end && first == rule->low && last == rule->high)
        field->step = step;
    if (first > last && field->which == CRON_YEAR)
        return refuse(field, "runs backwards", err);
    int period = field->which == CRON_WEEKDAY ? 7 : rule->high - rule->low + 1;
    for (int value = first; value <= last + (first > last ? period : 0); value += step) {
        int bit = (value - rule->low) % period;
        field->set[bit / 64] |= UINT64_C(1) << bit % 64;
    }
    return QSHM_OK;
}

/* Quartz's day of month: also L, L-n, and W after either or after one day. */
static qshm_status read_day(struct field *field, struct cron *cron, qshm_error *err)
{
    const char *start = field->at;
    bool one_day = true;
    if (lower_case(*start) == 'l' && (!is_letter(start[1]) || lower_case(start[1]) == 'w')) {
        int64_t before = 0;
        field->at++;
        if (scan_char(&field->at, '-') && (!scan_number(&field->at, &before) || before > 30))
            return refuse(field, "needs a number up to 30 after L-", err);
        cron->days_before_last |= 1u << before;
    } else {
        TRY(read_range(field, err));
        one_day = start + strspn(start, "0123456789") == field->at;
    }
    bool nearest = one_day && scan_char(&field->at, 'W');
    if (start != field->text && nearest != !!(cron->flags & CRON_NEAREST))
        return fail(err, QSHM_EINVAL,
                    "the day of month field \"%.*s\" has W on only some of its days\n"
                    "Put W on all of them, or use two triggers.",
                    shown(field), field->text);
    cron->flags |= nearest ? CRON_NEAREST : 0;
    return QSHM_OK;
}

/* Quartz's weekday: also L, and one weekday with L or #n. These stand alone. */
static qshm_status read_weekday(struct field *field, struct cron *cron, qshm_error *err)
{
    const char *start = field->at;
    if (is(field, 'L') || is(field, 'l')) {
        field->at++;
        field->set[0] = 1 << 6;
        return QSHM_OK;
    }
    TRY(read_range(field, err));
    size_t length = (size_t)(field->at - start);
    const char *mark = field->at;
    int64_t week = CRON_LAST_WEEK;
    if (start != field->text || strcspn(start, "*-/") < length)
        return QSHM_OK;
    if (scan_char(&field->at, '#')) {
        if (!scan_number(&field->at, &week) || week < 1 || week > 5)
            return refuse(field, "needs a number from 1 to 5 after its #", err);
    } else if (!scan_char(&field->at, 'L')) {
        return QSHM_OK;
    }
    cron->week = (uint8_t)week;
    if (field->at != field->end)
        field->at = mark; /* where the caller finds it misplaced */
    return QSHM_OK;
}

static qshm_status read_field(struct field *field, struct cron *cron, qshm_error *err)
{
    bool quartz = !(cron->flags & CRON_UNIX);
    bool day = quartz && field->which == CRON_DAY, weekday = quartz && field->which == CRON_WEEKDAY;
    if ((day || weekday) && is(field, '?')) {
        field->set[0] = day ? CRON_ALL_DAYS >> 1 : CRON_ALL_WEEKDAYS;
        return QSHM_OK;
    }
    field->at = field->text;
    do {
        if (day)
            TRY(read_day(field, cron, err));
        else if (weekday)
            TRY(read_weekday(field, cron, err));
        else
            TRY(read_range(field, err));
    } while (scan_char(&field->at, ','));
    return field->at == field->end ? QSHM_OK : refuse_next(field, err);
}

static qshm_status check_quartz_days(const struct field *day, const struct field *weekday,
                                     qshm_error *err)
{
    if (is(day, '?') && is(weekday, '?'))
        return fail(err, QSHM_EINVAL,
                    "both day fields are ?\nWrite * in one of them to mean every day.");
    if (is(day, '?') || is(weekday, '?') || is(weekday, '*'))
        return QSHM_OK;
    if (!is(day, '*'))
        return fail(err, QSHM_EINVAL,
                    "it has both a day of month (%.*s) and a weekday (%.*s), but with six or seven "
                    "fields only one can count\n"
                    "Write ? for one of them. To fire on either, use five fields or two triggers.",
                    shown(day), day->text, shown(weekday), weekday->text);
    if (weekday->has_number || memchr(weekday->text, '*', (size_t)(weekday->end - weekday->text)))
        return fail(err, QSHM_EINVAL,
                    "the weekday \"%.*s\" is ambiguous without a ?: Quartz numbers Sunday 1, "
                    "while Unix cron and Spring number it 0\n"
                    "Name the days, as in MON-FRI, or write ? as the day of month for Quartz's "
                    "numbers.",
                    shown(weekday), weekday->text);
    return QSHM_OK;
}

static bool is_wild(const struct field *field)
{
    return *field->text == '*' || !strncmp(field->text, "0/", 2) ||
           __builtin_popcountll(field->set[0]) == field->rule->high + 1;
}

static void assemble(const struct field fields[CRON_FIELDS], struct cron *cron)
{
    cron->seconds = fields[CRON_SECOND].set[0];
    cron->minutes = fields[CRON_MINUTE].set[0];
    cron->hours = fields[CRON_HOUR].set[0] & CRON_ALL_HOURS;
    cron->days = (uint32_t)fields[CRON_DAY].set[0] << 1;
    cron->months = (uint16_t)(fields[CRON_MONTH].set[0] << 1);
    cron->weekdays = fields[CRON_WEEKDAY].set[0] & CRON_ALL_WEEKDAYS;
    if (!is_wild(&fields[CRON_MINUTE]) && !is_wild(&fields[CRON_HOUR]))
        cron->flags |= CRON_FIXED_TIME;
    if (cron->flags & CRON_UNIX && *fields[CRON_DAY].text != '*' &&
        *fields[CRON_WEEKDAY].text != '*')
        cron->flags |= CRON_EITHER_DAY;
    if (fields[CRON_YEAR].text && !is(&fields[CRON_YEAR], '*')) {
        cron->flags |= CRON_YEARS;
        memcpy(cron->years, fields[CRON_YEAR].set, sizeof cron->years);
    }
    if (cron->days == CRON_ALL_DAYS && cron->weekdays == CRON_ALL_WEEKDAYS &&
        cron->months == CRON_ALL_MONTHS && !(cron->flags & (CRON_YEARS | CRON_NEAREST)))
        cron->flags |= CRON_EVERY_DAY;
}

static bool matches_some_date(const struct cron *cron)
{
    for (int year = CRON_FIRST_YEAR; year <= CRON_LAST_YEAR; year++)
        for (int month = 1; month <= 12 && cron_year_from(cron, year) == year; month++)
            if (cron->months >> month & 1 && cron_days(cron, year, month))
                return true;
    return false;
}

static qshm_status expand_macro(const char **text, qshm_error *err)
{
    static const char *const macros[][2] = {{"@yearly", "0 0 1 1 *"},  {"@annually", "0 0 1 1 *"},
                                            {"@monthly", "0 0 1 * *"}, {"@weekly", "0 0 * * 0"},
                                            {"@daily", "0 0 * * *"},   {"@midnight", "0 0 * * *"},
                                            {"@hourly", "0 * * * *"}};
    const char *at = *text;
    if (scan_word(&at, "@reboot"))
        return fail(err, QSHM_EINVAL, "@reboot names no time\nUse a trigger of the kind boot.");
    if (scan_word(&at, "@every"))
        return fail(err, QSHM_EINVAL,
                    "@every is not cron\nUse an interval trigger, such as --every 90m.");
    for (size_t i = 0; i < sizeof macros / sizeof *macros; i++)
        if (scan_word(&at, macros[i][0])) {
            scan_blanks(&at);
            if (*at)
                break;
            *text = macros[i][1];
            return QSHM_OK;
        }
    return fail(err, QSHM_EINVAL,
                "there is no such macro\n"
                "Use @yearly, @monthly, @weekly, @daily or @hourly, with nothing after it.");
}

/* Finds the fields, and counts them even if there are too many. */
static int split(const char *at, struct field fields[CRON_FIELDS])
{
    int count = 0;
    for (; *at; count++) {
        const char *text = at, *end;
        do
            end = ++at;
        while (*at && !scan_blanks(&at));
        if (count < CRON_FIELDS)
            fields[count] = (struct field){.text = text, .end = end};
    }
    return count;
}

static qshm_status parse(const char *text, struct cron *cron, int steps[CRON_FIELDS],
                         qshm_error *err)
{
    struct field fields[CRON_FIELDS] = {0};
    scan_blanks(&text);
    if (*text == '@')
        TRY(expand_macro(&text, err));
    int count = split(text, fields);
    if (count < 5 || count > CRON_FIELDS)
        return fail(
            err, QSHM_EINVAL,
            "it has %d field%s, and needs 5, 6 or 7\n"
            "Write minute, hour, day of month, month and weekday, as in \"30 2 * * MON-FRI\"; "
            "Quartz's form has seconds first, and may end with years. In a shell, quote it.",
            count, count == 1 ? "" : "s");
    if (count == 5) {
        static const char zero[] = "0";
        cron->flags = CRON_UNIX;
        memmove(fields + 1, fields, (size_t)count++ * sizeof *fields);
        fields[CRON_SECOND] = (struct field){.text = zero, .end = zero + 1};
    }
    for (int i = 0; i < count; i++) {
        fields[i].which = (enum cron_field)i;
        fields[i].rule = i == CRON_WEEKDAY && cron->flags & CRON_UNIX ? &unix_weekday : &rules[i];
        TRY(read_field(&fields[i], cron, err));
        steps[i] = fields[i].step;
    }
    if (!(cron->flags & CRON_UNIX))
        TRY(check_quartz_days(&fields[CRON_DAY], &fields[CRON_WEEKDAY], err));
    assemble(fields, cron);
    if (!matches_some_date(cron))
        return fail(err, QSHM_ENEVER,
                    "it can never fire, since none of its months has such a day\n"
                    "Check the day and the month. For the last day of a month use L, as in "
                    "\"0 0 0 L * ?\".");
    return QSHM_OK;
}

qshm_status cron_parse(const char *text, struct cron *cron, int steps[CRON_FIELDS], qshm_error *err)
{
    memset(cron, 0, sizeof *cron);
    memset(steps, 0, CRON_FIELDS * sizeof *steps);
    size_t length = strnlen(text, CRON_TEXT_MAX + 1);
    qshm_status status =
        length > CRON_TEXT_MAX
            ? fail(err, QSHM_EINVAL, "it is longer than %d bytes\nUse ranges and steps.",
                   CRON_TEXT_MAX)
            : parse(text, cron, steps, err);
    if (status != QSHM_OK)
        error_prefix(err, "cron expression \"%.*s%s\"", QUOTED_MAX, text,
                     length > QUOTED_MAX ? "..." : "");
    return status;
}

OUT_OF_LINE qshm_status cron_compile(const char *text, struct cron *cron, qshm_error *err)
{
    int steps[CRON_FIELDS];
    return cron_parse(text, cron, steps, err);
}
