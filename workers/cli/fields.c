/* fields.c - the tables, and definitions as fields. Reading them back gives the same definition. */
#include "cli/fields.h"

#include "cli/data.h"
#include "cli/message.h"
#include "cli/text.h"

#include <string.h>

#define JOB(member) .offset = offsetof(qshm_job, member)
#define TRIGGER(member) .offset = offsetof(qshm_trigger, member)
#define CALENDAR(member) .offset = offsetof(qshm_calendar, member)
#define LAST_MS_OF_DAY 86399999

const field job_fields[] = {
    {"name", FIELD_KEY, JOB(key), .alias = "key"},
    {"description", FIELD_TEXT, JOB(description)},
    {"command", FIELD_COMMAND, JOB(argv)},
    {"handler", FIELD_TEXT, JOB(handler)},
    {"queue", FIELD_QUEUE, JOB(queue)},
    {"user", FIELD_TEXT, JOB(user)},
    {"directory", FIELD_DIRECTORY, JOB(directory), .alias = "dir"},
    {"path", FIELD_TEXT, JOB(path)},
    {"env", FIELD_ENV, JOB(env), .alias = "environment"},
    {"input", FIELD_TEXT, JOB(input)},
    {"mail_to", FIELD_TEXT, JOB(mail_to), .alias = "mailto"},
    {"timeout", FIELD_DURATION, JOB(timeout_ms)},
    {"retries", FIELD_NUMBER, JOB(retries)},
    {"retry_delay", FIELD_DURATION, JOB(retry_delay_ms), .least = 1, .usual = 1000},
    {"retry_max_delay", FIELD_DURATION, JOB(retry_max_delay_ms), .least = 1, .usual = 3600000},
    {"durable", FIELD_FLAG, JOB(durable)},
    {"allow_overlap", FIELD_FLAG, JOB(allow_overlap)},
    {"recover", FIELD_FLAG, JOB(recover)},
    {"persist_data", FIELD_FLAG, JOB(persist_data)},
    {"data", FIELD_DATA, JOB(data)},
    {0},
};

/* The zone comes before the times that are read in it. */
const field trigger_fields[] = {
    {"name", FIELD_KEY, TRIGGER(key), .alias = "key"},
    {"job", FIELD_KEY, TRIGGER(job)},
    {"description", FIELD_TEXT, TRIGGER(description)},
    {"cron", FIELD_TEXT, TRIGGER(cron)},
    {"every", FIELD_EVERY, TRIGGER(interval_ms), .least = 1},
    {"calendar_interval", .type = FIELD_CALENDAR_INTERVAL},
    {"between", .type = FIELD_BETWEEN},
    {"weekdays", .type = FIELD_WEEKDAYS},
    {"after", FIELD_KEY, TRIGGER(after)},
    {"after_on", FIELD_AFTER_ON, .alias = "on"},
    {"boot", FIELD_BOOT, .alias = "reboot"},
    {"tz", FIELD_TEXT, TRIGGER(zone), .alias = "timezone"},
    {"at", FIELD_AT, TRIGGER(start_ms)},
    {"in", FIELD_IN, TRIGGER(start_ms)},
    {"start", FIELD_TIME, TRIGGER(start_ms)},
    {"end", FIELD_TIME, TRIGGER(end_ms)},
    {"count", FIELD_COUNT, TRIGGER(count), .least = 1},
    {"calendar", FIELD_TEXT, TRIGGER(calendar)},
    {"priority", FIELD_PRIORITY, .least = INT16_MIN, .usual = 5},
    {"misfire", .type = FIELD_MISFIRE},
    {"misfire_threshold", FIELD_DURATION, TRIGGER(misfire_threshold_ms), .least = 1, .usual = 5000},
    {"jitter", FIELD_DURATION, TRIGGER(jitter_ms)},
    {"data", FIELD_DATA, TRIGGER(data)},
    {0},
};

const field calendar_fields[] = {
    {"name", FIELD_TEXT, CALENDAR(name)},
    {"description", FIELD_TEXT, CALENDAR(description)},
    {"tz", FIELD_TEXT, CALENDAR(zone), .alias = "timezone"},
    {"dates", FIELD_EXCLUSION, .kind = QSHM_CALENDAR_HOLIDAY, .alias = "holidays"},
    {"annual", FIELD_EXCLUSION, .kind = QSHM_CALENDAR_ANNUAL},
    {"monthly", FIELD_EXCLUSION, .kind = QSHM_CALENDAR_MONTHLY},
    {"weekly", FIELD_EXCLUSION, .kind = QSHM_CALENDAR_WEEKLY},
    {"daily", FIELD_EXCLUSION, .kind = QSHM_CALENDAR_DAILY},
    {"cron", FIELD_EXCLUSION, .kind = QSHM_CALENDAR_CRON},
    {"invert", FIELD_FLAG, CALENDAR(invert)},
    {"base", .type = FIELD_BASE},
    {0},
};

const char *const field_weekdays[7] = {"sunday",   "monday", "tuesday", "wednesday",
                                       "thursday", "friday", "saturday"};

static json_t *show_text(const char *text)
{
    return text ? json_string_nocheck(text) : NULL;
}

static json_t *show_texts(const char *const *texts)
{
    json_t *list = texts && *texts ? json_array() : NULL;
    for (; list && *texts; texts++)
        json_array_append_new(list, show_text(*texts));
    return list;
}

static json_t *show_data(qshm_bytes data)
{
    if (!data.length)
        return NULL;
    json_t *json = data_to_json(data);
    qshm_bytes again = {0};
    qshm_error err;
    bool exact = data_from_json(json, &again, &err) == QSHM_OK && again.length == data.length &&
                 memcmp(again.bytes, data.bytes, data.length) == 0;
    free((void *)again.bytes);
    if (exact)
        return json;
    json_decref(json);
    return json_stringn_nocheck(data.bytes, data.length);
}

static json_t *show_time(int64_t ms, const char *zone)
{
    char text[40];
    if (!ms)
        return NULL;
    if (qshm_format_time(ms, zone, text, sizeof text, NULL) != QSHM_OK &&
        qshm_format_time(ms, "UTC", text, sizeof text, NULL) != QSHM_OK)
        return json_integer(ms);
    return json_string(text);
}

static short_text time_of_day(int64_t ms)
{
    short_text result;
    snprintf(result.text, sizeof result.text, "%02d:%02d:%02d.%03d", (int)(ms / 3600000),
             (int)(ms / 60000 % 60), (int)(ms / 1000 % 60), (int)(ms % 1000));
    result.text[ms % 1000 ? 12 : ms % 60000 ? 8 : 5] = '\0';
    return result;
}

static json_t *show_window(int64_t from_ms, int64_t to_ms)
{
    return json_sprintf("%s-%s", time_of_day(from_ms).text,
                        to_ms == LAST_MS_OF_DAY ? "24:00" : time_of_day(to_ms).text);
}

static json_t *show_days(uint32_t days, bool of_week)
{
    json_t *list = json_array();
    for (int day = 0; day < (of_week ? 7 : 32); day++)
        if (days >> day & 1)
            json_array_append_new(list, of_week ? json_stringn(field_weekdays[day], 3)
                                                : json_integer(day));
    return list;
}

static json_t *show_exclusion(const qshm_calendar *calendar)
{
    if (calendar->kind == QSHM_CALENDAR_CRON)
        return show_text(calendar->cron);
    if (calendar->kind == QSHM_CALENDAR_DAILY)
        return show_window(calendar->from_ms, calendar->to_ms);
    if (calendar->kind == QSHM_CALENDAR_WEEKLY || calendar->kind == QSHM_CALENDAR_MONTHLY)
        return show_days(calendar->days, calendar->kind == QSHM_CALENDAR_WEEKLY);
    json_t *list = json_array();
    for (size_t i = 0; i < calendar->date_count; i++) {
        qshm_date date = calendar->dates[i];
        json_array_append_new(
            list, date.year ? json_sprintf("%04d-%02d-%02d", date.year, date.month, date.day)
                            : json_sprintf("%02d-%02d", date.month, date.day));
    }
    return list;
}

static bool is_once(const qshm_trigger *trigger)
{
    return trigger->kind == QSHM_SIMPLE && !trigger->interval_ms;
}

static json_t *show_schedule_part(const field *part, const qshm_trigger *trigger)
{
    bool once = is_once(trigger);
    bool daily = trigger->kind == QSHM_DAILY_INTERVAL;
    switch (part->type) {
    case FIELD_AT:
        if (!once)
            return NULL;
        return trigger->start_ms ? show_time(trigger->start_ms, trigger->zone) : json_string("now");
    case FIELD_TIME:
        if (part->offset == offsetof(qshm_trigger, end_ms))
            return show_time(trigger->end_ms, trigger->zone);
        return once ? NULL : show_time(trigger->start_ms, trigger->zone);
    case FIELD_CALENDAR_INTERVAL:
        if (!trigger->unit)
            return NULL;
        return show_text(
            text_count((uint64_t)trigger->every, qshm_word(QSHM_WORDS_UNIT, trigger->unit)).text);
    case FIELD_COUNT: /* the store fills in 1 for a one-shot */
        return trigger->count && !once ? json_integer(trigger->count) : NULL;
    case FIELD_BOOT:
        return trigger->kind == QSHM_BOOT ? json_true() : NULL;
    case FIELD_BETWEEN:
        if (!daily || (!trigger->to_ms && !trigger->to_set) ||
            (!trigger->from_ms && trigger->to_ms == LAST_MS_OF_DAY))
            return NULL;
        return show_window(trigger->from_ms, trigger->to_ms);
    case FIELD_WEEKDAYS:
        return daily ? show_days(trigger->weekdays ? trigger->weekdays : 0x7f, true) : NULL;
    case FIELD_AFTER_ON:
        return trigger->after_on ? show_text(qshm_word(QSHM_WORDS_AFTER_ON, trigger->after_on))
                                 : NULL;
    case FIELD_MISFIRE:
        return trigger->misfire ? show_text(qshm_word(QSHM_WORDS_MISFIRE, trigger->misfire)) : NULL;
    case FIELD_PRIORITY:
        return (trigger->priority || trigger->priority_set) && trigger->priority != part->usual
                   ? json_integer(trigger->priority)
                   : NULL;
    default:
        return NULL;
    }
}

json_t *field_show(const field *part, const void *record)
{
    const void *member = (const char *)record + part->offset;
    const char *const *text = member;
    const int64_t *number = member;
    const qshm_job *job = record;
    const qshm_calendar *calendar = record;
    switch (part->type) {
    case FIELD_TEXT:
    case FIELD_DIRECTORY:
        return show_text(*text);
    case FIELD_QUEUE:
        return *text && strcmp(*text, job->handler ? job->handler : "commands") != 0
                   ? show_text(*text)
                   : NULL;
    case FIELD_KEY:
        return *text ? show_text(text_key(*text)) : NULL;
    case FIELD_FLAG:
        return *(const bool *)member ? json_true() : NULL;
    case FIELD_NUMBER:
        return *number ? json_integer(*number) : NULL;
    case FIELD_DURATION:
    case FIELD_EVERY:
        return *number && *number != part->usual ? show_text(text_duration(*number).text) : NULL;
    case FIELD_DATA:
        return show_data(*(const qshm_bytes *)member);
    case FIELD_COMMAND:
    case FIELD_ENV:
        return show_texts(*(const char *const *const *)member);
    case FIELD_EXCLUSION:
        return calendar->kind == part->kind ? show_exclusion(calendar) : NULL;
    case FIELD_BASE:
        return calendar->base ? fields_of_calendar(calendar->base) : NULL;
    default:
        return show_schedule_part(part, record);
    }
}

static bool same_text(const char *a, const char *b)
{
    return a && b ? strcmp(a, b) == 0 : a == b;
}

static bool same_texts(const char *const *a, const char *const *b)
{
    for (; a && b && *a && same_text(*a, *b); a++)
        b++;
    return a && b ? !*a && !*b : a == b;
}

static bool same_bytes(const qshm_bytes *a, const qshm_bytes *b)
{
    return a->length == b->length && (!a->length || memcmp(a->bytes, b->bytes, a->length) == 0);
}

static bool same_zone(const qshm_trigger *a, const qshm_trigger *b)
{
    return same_text(a->zone, b->zone);
}

bool field_is_alike(const field *part, const void *first, const void *second)
{
    const void *a = (const char *)first + part->offset, *b = (const char *)second + part->offset;
    switch (part->type) {
    case FIELD_TEXT:
    case FIELD_KEY:
    case FIELD_DIRECTORY:
        return same_text(*(const char *const *)a, *(const char *const *)b);
    case FIELD_COMMAND:
    case FIELD_ENV:
        return same_texts(*(const char *const *const *)a, *(const char *const *const *)b);
    case FIELD_DATA:
        return same_bytes(a, b);
    case FIELD_NUMBER:
    case FIELD_DURATION:
    case FIELD_EVERY:
        return *(const int64_t *)a == *(const int64_t *)b;
    case FIELD_AT:
    case FIELD_TIME:
        return *(const int64_t *)a == *(const int64_t *)b && same_zone(first, second) &&
               is_once(first) == is_once(second);
    default:
        return false;
    }
}

static json_t *show_all(const field *table, const void *record)
{
    json_t *object = cli_must(json_object());
    for (const field *part = table; part->name; part++) {
        json_t *value = field_show(part, record);
        if (value)
            json_object_set_new_nocheck(object, part->name, value);
    }
    return object;
}

json_t *fields_of_job(const qshm_job *job)
{
    return show_all(job_fields, job);
}

json_t *fields_of_trigger(const qshm_trigger *trigger)
{
    return show_all(trigger_fields, trigger);
}

json_t *fields_of_calendar(const qshm_calendar *calendar)
{
    return show_all(calendar_fields, calendar);
}
