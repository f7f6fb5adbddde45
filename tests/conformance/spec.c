#include "conformance/spec.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A map of one entry: the key "data", then a str 8, whose length byte comes next. */
static const unsigned char data_prefix[] = {0x81, 0xa4, 'd', 'a', 't', 'a', 0xd9};

static void require_room(bool fits, const char *what)
{
    if (!fits) {
        fprintf(stderr, "qshm-conform: a vector has %s than can be replayed\n", what);
        exit(1);
    }
}

const char *text_at(const json_t *object, const char *field)
{
    return json_string_value(json_object_get(object, field));
}

int64_t number_at(const json_t *object, const char *field)
{
    return json_integer_value(json_object_get(object, field));
}

bool flag_at(const json_t *object, const char *field)
{
    return json_is_true(json_object_get(object, field));
}

int word_at(const json_t *object, const char *field, qshm_vocabulary vocabulary)
{
    const char *word = text_at(object, field);
    int value = 0;
    return word && qshm_parse_word(vocabulary, word, &value, NULL) != QSHM_OK ? -1 : value;
}

static uint32_t bits_at(const json_t *object, const char *field)
{
    const json_t *numbers = json_object_get(object, field);
    uint32_t bits = 0;
    for (size_t i = 0; i < json_array_size(numbers); i++)
        bits |= 1u << (json_integer_value(json_array_get(numbers, i)) & 31);
    return bits;
}

qshm_bytes spec_data(struct data_spec *spec, const char *text)
{
    if (!text)
        return (qshm_bytes){0};
    size_t length = strlen(text), header = sizeof data_prefix + 1;
    require_room(header + length < sizeof spec->packed, "longer data");
    memcpy(spec->packed, data_prefix, sizeof data_prefix);
    spec->packed[header - 1] = (unsigned char)length;
    memcpy(spec->packed + header, text, length + 1);
    return (qshm_bytes){spec->packed, header + length};
}

json_t *data_to_json(qshm_bytes data)
{
    const char *bytes = data.bytes;
    size_t header = sizeof data_prefix + 1;
    if (!data.length)
        return json_null();
    if (data.length < header || memcmp(bytes, data_prefix, sizeof data_prefix) != 0)
        return json_string("(other data than was stored)");
    return json_stringn(bytes + header, data.length - header);
}

const qshm_job *spec_job(struct job_spec *spec, const json_t *job)
{
    spec->job = (qshm_job){
        .size = sizeof(qshm_job),
        .key = text_at(job, "key"),
        .handler = SPEC_QUEUE,
        .durable = flag_at(job, "durable"),
        .allow_overlap = !flag_at(job, "disallow_concurrent"),
        .persist_data = flag_at(job, "persist_data"),
        .data = spec_data(&spec->data, text_at(job, "data")),
    };
    return &spec->job;
}

qshm_trigger spec_trigger(const json_t *trigger, int64_t misfire_threshold_ms)
{
    bool counted = json_object_get(trigger, "repeat_count");
    return (qshm_trigger){
        .size = sizeof(qshm_trigger),
        .kind = word_at(trigger, "kind", QSHM_WORDS_KIND),
        .key = text_at(trigger, "key"),
        .job = text_at(trigger, "job"),
        .cron = text_at(trigger, "expr"),
        .zone = text_at(trigger, "zone"),
        .calendar = text_at(trigger, "calendar"),
        .start_ms = number_at(trigger, "start"),
        .end_ms = number_at(trigger, "end"),
        .interval_ms = number_at(trigger, "interval"),
        .count = counted ? number_at(trigger, "repeat_count") + 1 : 0,
        .every = number_at(trigger, "every"),
        .unit = word_at(trigger, "unit", QSHM_WORDS_UNIT),
        .weekdays = bits_at(trigger, "weekdays"),
        .from_ms = number_at(trigger, "from"),
        .to_ms = number_at(trigger, "to"),
        .to_set = true,
        .misfire = word_at(trigger, "misfire", QSHM_WORDS_MISFIRE),
        .misfire_threshold_ms = misfire_threshold_ms,
        .priority = (int32_t)number_at(trigger, "priority"),
        .priority_set = json_object_get(trigger, "priority"),
    };
}

/* [month, day] or [year, month, day]. */
static qshm_date spec_date(const json_t *date)
{
    size_t parts = json_array_size(date);
    return (qshm_date){
        .year = (int16_t)(parts == 3 ? json_integer_value(json_array_get(date, 0)) : 0),
        .month = (uint8_t)json_integer_value(json_array_get(date, parts - 2)),
        .day = (uint8_t)json_integer_value(json_array_get(date, parts - 1)),
    };
}

const qshm_calendar *spec_calendar(struct calendar_spec *spec, const json_t *calendar,
                                   const char *name)
{
    if (!calendar)
        return NULL;
    size_t dates_used = 0;
    for (size_t depth = 0; calendar; depth++) {
        int kind = word_at(calendar, "kind", QSHM_WORDS_CALENDAR_KIND);
        const json_t *base = json_object_get(calendar, "base");
        const json_t *dates =
            json_object_get(calendar, kind == QSHM_CALENDAR_ANNUAL ? "days" : "dates");
        size_t date_count = json_array_size(dates);
        require_room(depth < QSHM_CHAIN_MAX, "more calendars in a chain");
        require_room(dates_used + date_count <= QSHM_DATES_MAX, "more dates");
        spec->chain[depth] = (qshm_calendar){
            .size = sizeof(qshm_calendar),
            .kind = kind,
            .name = depth ? NULL : name,
            .zone = text_at(calendar, "zone"),
            .cron = text_at(calendar, "expr"),
            .dates = date_count ? spec->dates + dates_used : NULL,
            .date_count = date_count,
            .days = bits_at(calendar, kind == QSHM_CALENDAR_MONTHLY ? "days" : "weekdays"),
            .from_ms = number_at(calendar, "from"),
            .to_ms = number_at(calendar, "to"),
            .invert = flag_at(calendar, "invert"),
            .base = base ? spec->chain + depth + 1 : NULL,
        };
        for (size_t i = 0; i < date_count; i++)
            spec->dates[dates_used++] = spec_date(json_array_get(dates, i));
        calendar = base;
    }
    return spec->chain;
}
