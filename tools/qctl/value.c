/* value.c - numbers, times, days and data, as people type them. */
#include "value.h"

#include "cli/data.h"
#include "cli/fields.h"
#include "cli/text.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <time.h>

#define DAY_MS 86400000

static const char *skip_blanks(const char *text)
{
    return text + strspn(text, " \t");
}

const char *value_text(const node *value)
{
    if (value->kind != NODE_SCALAR)
        node_die(value,
                 "this is a %s, where one value belongs\nQuote text that holds \": \" or "
                 "starts with { or [.",
                 value->kind == NODE_LIST ? "list" : "map");
    if (strlen(value->text) != value->length)
        node_die(value, "\"%.80s\" is followed by a NUL byte\nRemove it.", value->text);
    return value->text;
}

bool value_flag(const node *value)
{
    static const char *const words[] = {"false", "true", "no", "yes", "off", "on", "0", "1"};
    for (size_t i = 0; i < sizeof words / sizeof *words; i++)
        if (strcasecmp(value_text(value), words[i]) == 0)
            return i % 2;
    node_die(value, "\"%.80s\" is neither true nor false\nWrite one of those.", value->text);
}

int64_t value_number(const node *value, int64_t least, int64_t most)
{
    char *end;
    errno = 0;
    int64_t number = strtoll(value_text(value), &end, 10);
    if (end == value->text || *skip_blanks(end))
        node_die(value, "\"%.80s\" is not a whole number\nWrite digits alone.", value->text);
    if (number < least)
        node_die(value, "%.80s is too small\nThe least is %" PRId64 ".", value->text, least);
    if (number > most || errno)
        node_die(value, "%.80s is too large\nThe most is %" PRId64 ".", value->text, most);
    return number;
}

uint64_t value_bytes(const node *value)
{
    uint64_t bytes;
    if (!text_read_size(value_text(value), &bytes))
        node_die(value, "\"%.80s\" is not a size\nFor example: 64MiB", value->text);
    return bytes;
}

int64_t value_duration(const node *value, int64_t least)
{
    int64_t ms = 0;
    qshm_error err;
    node_check(value, qshm_parse_duration(value_text(value), &ms, &err), &err);
    if (ms < least)
        node_die(value, "\"%.80s\" is too short\nThe least is %s.", value->text,
                 text_duration(least).text);
    return ms;
}

int64_t value_time(const node *value, const char *zone)
{
    int64_t ms = 0, later_ms = 0, now = wall_ms();
    qshm_error err;
    node_check(value, qshm_parse_time(value_text(value), zone, now, &ms, &err), &err);
    bool dated = strspn(value->text, "0123456789") == 4 && value->text[4] == '-';
    if (value->file && !dated &&
        qshm_parse_time(value->text, zone, now + 400LL * DAY_MS, &later_ms, NULL) == QSHM_OK &&
        later_ms != ms)
        node_die(value,
                 "\"%.80s\" would mean another time whenever the file is applied\n"
                 "Give the date too: 2030-03-01 09:00",
                 value->text);
    return ms;
}

int value_word(const node *value, qshm_vocabulary vocabulary)
{
    int word = 0;
    qshm_error err;
    node_check(value, qshm_parse_word(vocabulary, value_text(value), &word, &err), &err);
    return word;
}

bool value_period(const node *value, int64_t *count, qshm_unit *unit)
{
    char *end;
    *count = strtoll(value_text(value), &end, 10);
    if (end == value->text)
        *count = 1;
    const char *word = skip_blanks(end);
    size_t length = strcspn(word, " \t");
    bool alone = !*skip_blanks(word + length);
    length -= length > 2 && tolower((unsigned char)word[length - 1]) == 's';
    for (*unit = QSHM_DAYS; *unit <= QSHM_YEARS; ++*unit) /* "m" is a minute */
        if (length > (*unit == QSHM_MONTHS) &&
            strncasecmp(word, qshm_word(QSHM_WORDS_UNIT, *unit), length) == 0)
            return alone && *count > 0;
    return false;
}

/* Returns -1 unless the first `length` bytes are a time of day. */
static int64_t time_of_day(const char *text, size_t length)
{
    text = node_copy(text, length);
    if (strncmp(skip_blanks(text), "24:00", 5) == 0)
        return DAY_MS - 1;
    char *whole = cli_format("1970-01-02 %s", skip_blanks(text));
    int64_t ms = 0;
    bool good = *skip_blanks(text) && !strpbrk(text, "+-zZ") &&
                qshm_parse_time(whole, "UTC", 0, &ms, NULL) == QSHM_OK;
    free(whole);
    return good ? ms - DAY_MS : -1;
}

void value_window(const node *value, int64_t *from_ms, int64_t *to_ms)
{
    const char *text = value_text(value), *dash = strchr(text, '-');
    *from_ms = dash ? time_of_day(text, (size_t)(dash - text)) : -1;
    *to_ms = dash ? time_of_day(dash + 1, strlen(dash + 1)) : -1;
    if (*from_ms < 0 || *to_ms < 0)
        node_die(value, "\"%.80s\" is not a range of times of day\nFor example: 09:00-17:30", text);
    if (*to_ms == 0 && *from_ms > 0)
        *to_ms = DAY_MS - 1;
}

const node *value_list(const node *value)
{
    if (value->kind == NODE_LIST)
        return value;
    node *list = node_new(NODE_LIST, value->key, NULL);
    char *rest, *text = node_copy(value_text(value), value->length);
    for (char *word = strtok_r(text, ",", &rest); word; word = strtok_r(NULL, ",", &rest)) {
        node *item = (node *)node_copy(value, sizeof *value);
        item->text = skip_blanks(word);
        item->length = strlen(item->text);
        node_append(list, item);
    }
    if (!list->first)
        node_die(value, "the list is empty\nGive at least one item.");
    return list;
}

/* Weekdays go by name alone, as crons disagree about their numbers. Returns -1 if it is no day. */
static int day_number(const char *text, bool of_week)
{
    text = skip_blanks(text);
    size_t length = strcspn(text, " \t-");
    const char *rest = skip_blanks(text + length);
    if (*rest && *rest != '-')
        return -1;
    for (int day = 0; of_week && day < 7; day++)
        if (length >= 2 && strncasecmp(text, field_weekdays[day], length) == 0)
            return day;
    long day = strspn(text, "0123456789") == length ? strtol(text, NULL, 10) : 0;
    return !of_week && day >= 1 && day <= 31 ? (int)day : -1;
}

uint32_t value_days(const node *value, bool of_week)
{
    uint32_t days = 0;
    for (const node *item = value_list(value)->first; item; item = item->next) {
        const char *text = value_text(item), *dash = strchr(text, '-');
        int day = day_number(text, of_week), last = dash ? day_number(dash + 1, of_week) : day;
        if (day < 0 || last < 0 || dash != strrchr(text, '-') || (!of_week && last < day))
            node_die(item, "\"%.80s\" is not a day of the %s\nFor example: %s", text,
                     of_week ? "week" : "month", of_week ? "mon-fri,sun" : "1,15,28-31");
        for (days |= 1U << last; day != last; day = (day + 1) % (of_week ? 7 : 32))
            days |= 1U << day;
    }
    return days;
}

const char *const *value_command(const node *value)
{
    const char **words = node_alloc((node_count(value) + 4) * sizeof *words), **end = words;
    if (value->kind != NODE_LIST) {
        *end++ = "/bin/sh";
        *end++ = "-c";
        *end++ = value_text(value);
    }
    for (const node *word = value->first; word; word = word->next)
        *end++ = value_text(word);
    return words;
}

/* Whether `child` is to be added to `object`, which holds those before it in its map. */
static bool is_new_key(const json_t *object, const node *child)
{
    if (json_object_get(object, child->key) && !child->merged)
        node_die(child, "this is given twice\nRemove one.");
    return !json_object_get(object, child->key);
}

const char *const *value_env(const node *value)
{
    if (value->kind == NODE_SCALAR)
        node_die(value, "\"%.80s\" is not a map\nWrite {NAME: value}.", value->text);
    const char **variables = node_alloc((node_count(value) + 1) * sizeof *variables);
    const char **end = variables;
    json_t *names = cli_must(json_object());
    for (const node *child = value->first; child; child = child->next) {
        const char *text = value_text(child);
        if (value->kind == NODE_LIST) {
            if (!strchr(text, '=') || *text == '=')
                node_die(child, "\"%.80s\" is not a name and a value\nWrite NAME=value.", text);
            *end++ = text;
        } else if (is_new_key(names, child)) {
            json_object_set_new_nocheck(names, child->key, json_null());
            char *variable = node_alloc(strlen(child->key) + child->length + 2);
            sprintf(variable, "%s=%s", child->key, text);
            *end++ = variable;
        }
    }
    json_decref(names);
    return variables;
}

json_t *plain_meaning(const char *text)
{
    if (node_is_null(&(node){.plain = true, .text = text}))
        return json_null();
    if (strcasecmp(text, "true") == 0 || strcasecmp(text, "false") == 0)
        return json_boolean(tolower((unsigned char)*text) == 't');
    return *text == '-' || isdigit((unsigned char)*text) ? json_loads(text, JSON_DECODE_ANY, NULL)
                                                         : NULL;
}

static json_t *to_json(const node *value)
{
    if (value->kind == NODE_SCALAR) {
        json_t *meaning = value->plain ? plain_meaning(value->text) : NULL;
        return meaning ? meaning : json_stringn_nocheck(value->text, value->length);
    }
    json_t *json = cli_must(value->kind == NODE_MAP ? json_object() : json_array());
    for (const node *child = value->first; child; child = child->next)
        if (value->kind == NODE_LIST)
            json_array_append_new(json, to_json(child));
        else if (is_new_key(json, child))
            json_object_set_new_nocheck(json, child->key, to_json(child));
    return json;
}

qshm_bytes value_data(const node *value)
{
    if (value->raw)
        return (qshm_bytes){value->text, value->length};
    json_error_t problem = {0};
    json_t *json =
        value->kind != NODE_SCALAR
            ? to_json(value)
            : json_loads(value->text, JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL | JSON_DECODE_ANY,
                         &problem);
    if (!json)
        node_die(value, "\"%.80s\" is not JSON: %s\nFor example: '{\"name\": \"value\"}'",
                 value->text, problem.text);
    qshm_bytes packed = {0};
    qshm_error err;
    qshm_status status = data_from_json(json, &packed, &err);
    json_decref(json);
    node_check(value, status, &err);
    qshm_bytes kept = {node_copy(packed.bytes, packed.length), packed.length};
    free((void *)packed.bytes);
    return kept;
}
