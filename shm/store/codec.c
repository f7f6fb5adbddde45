#include "store/codec.h"

#include "base/packed.h"

#define NESTING_MAX (QSHM_CHAIN_MAX + 1)

enum field_type { FLAG, UINT32, INT32, INT64, UINT64, TEXT, TEXTS, BYTES, DATES, NESTED };

struct field {
    size_t offset;
    enum field_type type;
    const struct shape *shape; /* of what a NESTED field points to */
};

struct shape {
    const struct field *fields; /* by number */
    size_t count, size;
    bool sized; /* starts with its size, as the structs of qshm.h do */
};

#define FIELD(name, type)                                                                          \
    {                                                                                              \
        offsetof(RECORD, name), type, NULL                                                         \
    }
#define POINTER(name, shape)                                                                       \
    {                                                                                              \
        offsetof(RECORD, name), NESTED, &(shape)                                                   \
    }
#define SHAPE(fields, sized)                                                                       \
    {                                                                                              \
        fields, sizeof(fields) / sizeof *(fields), sizeof(RECORD), sized                           \
    }

/* clang-format off */
#define RECORD qshm_job
static const struct field job_fields[] = {
    [0] = FIELD(key, TEXT),             [1] = FIELD(description, TEXT),
    [2] = FIELD(handler, TEXT),         [3] = FIELD(argv, TEXTS),
    [4] = FIELD(queue, TEXT),           [5] = FIELD(data, BYTES),
    [6] = FIELD(durable, FLAG),         [7] = FIELD(allow_overlap, FLAG),
    [8] = FIELD(persist_data, FLAG),    [9] = FIELD(recover, FLAG),
    [10] = FIELD(timeout_ms, INT64),    [11] = FIELD(retries, INT64),
    [12] = FIELD(retry_delay_ms, INT64), [13] = FIELD(retry_max_delay_ms, INT64),
    [14] = FIELD(env, TEXTS),           [15] = FIELD(directory, TEXT),
    [16] = FIELD(path, TEXT),           [17] = FIELD(user, TEXT),
    [18] = FIELD(input, TEXT),          [19] = FIELD(mail_to, TEXT),
};
static const struct shape job_shape = SHAPE(job_fields, true);
#undef RECORD

#define RECORD qshm_trigger
static const struct field trigger_fields[] = {
    [0] = FIELD(key, TEXT),          [1] = FIELD(job, TEXT),
    [2] = FIELD(kind, UINT32),       [3] = FIELD(description, TEXT),
    [4] = FIELD(cron, TEXT),         [5] = FIELD(zone, TEXT),
    [6] = FIELD(calendar, TEXT),     [7] = FIELD(after, TEXT),
    [8] = FIELD(after_on, UINT32),   [9] = FIELD(start_ms, INT64),
    [10] = FIELD(end_ms, INT64),     [11] = FIELD(interval_ms, INT64),
    [12] = FIELD(count, INT64),      [13] = FIELD(every, INT64),
    [14] = FIELD(unit, UINT32),      [15] = FIELD(weekdays, UINT32),
    [16] = FIELD(from_ms, INT64),    [17] = FIELD(to_ms, INT64),
    [18] = FIELD(misfire, UINT32),   [19] = FIELD(misfire_threshold_ms, INT64),
    [20] = FIELD(jitter_ms, INT64),  [21] = FIELD(data, BYTES),
    [22] = FIELD(priority, INT32),   [23] = FIELD(priority_set, FLAG),
    [24] = FIELD(to_set, FLAG),
};
static const struct shape trigger_shape = SHAPE(trigger_fields, true);
#undef RECORD

#define RECORD qshm_calendar
static const struct shape calendar_shape;
static const struct field calendar_fields[] = {
    [0] = FIELD(name, TEXT),      [1] = FIELD(description, TEXT),
    [2] = FIELD(kind, UINT32),    [3] = FIELD(zone, TEXT),
    [4] = FIELD(cron, TEXT),      [5] = FIELD(dates, DATES),
    [6] = FIELD(days, UINT32),    [7] = FIELD(from_ms, INT64),
    [8] = FIELD(to_ms, INT64),    [9] = FIELD(invert, FLAG),
    [10] = POINTER(base, calendar_shape),
};
static const struct shape calendar_shape = SHAPE(calendar_fields, true);
#undef RECORD

#define RECORD struct request
static const struct field request_fields[] = {
    [0] = POINTER(job, job_shape),           [1] = POINTER(trigger, trigger_shape),
    [2] = POINTER(calendar, calendar_shape), [3] = FIELD(source, TEXT),
    [4] = FIELD(action, UINT32),             [5] = FIELD(scope, UINT32),
    [6] = FIELD(flags, UINT32),              [7] = FIELD(key, TEXT),
    [8] = FIELD(match, UINT32),              [9] = FIELD(limit, UINT32),
    [10] = FIELD(now_ms, INT64),
};
const struct shape request_shape = SHAPE(request_fields, false);
#undef RECORD

#define RECORD struct settings
static const struct field settings_fields[] = {
    [0] = FIELD(format, UINT32),     [1] = FIELD(durability, UINT32),
    [2] = FIELD(jobs, UINT32),       [3] = FIELD(triggers, UINT32),
    [4] = FIELD(workers, UINT32),    [5] = FIELD(groups, UINT32),
    [6] = FIELD(queues, UINT32),     [7] = FIELD(calendars, UINT32),
    [8] = FIELD(data_bytes, UINT64), [9] = FIELD(history_ms, INT64),
    [10] = FIELD(history_bytes, UINT64),
};
const struct shape settings_shape = SHAPE(settings_fields, false);
#undef RECORD

#define RECORD struct totals
static const struct field totals_fields[] = {
    [0] = FIELD(events.sequence, UINT64), [1] = FIELD(last_run, UINT64),
    [2] = FIELD(last_extra, UINT64),
};
const struct shape totals_shape = SHAPE(totals_fields, false);
#undef RECORD

#define RECORD struct stored_number
static const struct field number_fields[] = {[0] = FIELD(number, UINT64)};
const struct shape number_shape = SHAPE(number_fields, false);
#undef RECORD

#define RECORD struct stored_data
static const struct field data_fields[] = {[0] = FIELD(data, BYTES)};
const struct shape data_shape = SHAPE(data_fields, false);
#undef RECORD

#define RECORD struct stored_calendar
static const struct field stored_calendar_fields[] = {
    [0] = FIELD(definition, BYTES), [1] = FIELD(source, BYTES),
};
const struct shape stored_calendar_shape = SHAPE(stored_calendar_fields, false);
#undef RECORD

#define RECORD struct stored_job_state
static const struct field job_state_fields[] = {
    [0] = FIELD(last_success_ms, INT64), [1] = FIELD(last_failure_ms, INT64),
    [2] = FIELD(failures, UINT32),       [3] = FIELD(bereft, FLAG),
};
const struct shape job_state_shape = SHAPE(job_state_fields, false);
#undef RECORD

#define RECORD struct stored_trigger_state
static const struct field trigger_state_fields[] = {
    [0] = FIELD(state, UINT32),       [1] = FIELD(start_ms, INT64),
    [2] = FIELD(next_ms, INT64),      [3] = FIELD(previous_ms, INT64),
    [4] = FIELD(times_fired, INT64),  [5] = FIELD(repeat_count, INT32),
    [6] = FIELD(pause_asked, FLAG),   [7] = FIELD(reason, UINT32),
    [8] = FIELD(searching, UINT32),   [9] = FIELD(search_rounds, UINT32),
    [10] = FIELD(off_grid, FLAG),     [11] = FIELD(declared, FLAG),
};
const struct shape trigger_state_shape = SHAPE(trigger_state_fields, false);
#undef RECORD

#define RECORD struct stored_fire
static const struct field fire_fields[] = {
    [0] = FIELD(job, TEXT),            [1] = FIELD(trigger, TEXT),
    [2] = FIELD(scheduled_ms, INT64),  [3] = FIELD(extra, UINT64),
    [4] = FIELD(ticket, UINT64),       [5] = FIELD(due_ms, INT64),
    [6] = FIELD(attempt, UINT32),      [7] = FIELD(recoveries, UINT32),
    [8] = FIELD(cause, UINT32),        [9] = FIELD(state, UINT32),
    [10] = FIELD(priority, INT32),     [11] = FIELD(data, BYTES),
    [12] = FIELD(pause_asked, FLAG),   [13] = FIELD(started_ms, INT64),
    [14] = FIELD(pid, INT32),          [15] = FIELD(trigger_gone, FLAG),
    [16] = FIELD(exclusive, FLAG),     [17] = FIELD(cancelled, FLAG),
};
const struct shape fire_shape = SHAPE(fire_fields, false);
#undef RECORD

#define RECORD qshm_event
static const struct field event_fields[] = {
    [0] = FIELD(sequence, UINT64),      [1] = FIELD(kind, UINT32),
    [2] = FIELD(subject, UINT32),       [3] = FIELD(job, TEXT),
    [4] = FIELD(trigger, TEXT),         [5] = FIELD(message, TEXT),
    [6] = FIELD(time_ms, INT64),        [7] = FIELD(pid, INT32),
    [8] = FIELD(uid, UINT32),           [9] = FIELD(run_id, UINT64),
    [10] = FIELD(ticket, UINT64),       [11] = FIELD(scheduled_ms, INT64),
    [12] = FIELD(started_ms, INT64),    [13] = FIELD(skipped, INT64),
    [14] = FIELD(skipped_until_ms, INT64), [15] = FIELD(outcome, UINT32),
    [16] = FIELD(cause, UINT32),        [17] = FIELD(attempt, UINT32),
    [18] = FIELD(exit_code, INT32),     [19] = FIELD(will_retry, FLAG),
    [20] = FIELD(skipped_more, FLAG),
};
const struct shape event_shape = SHAPE(event_fields, false);
#undef RECORD
/* clang-format on */

/* A list of dates: the two fields of qshm_calendar that make it up. */
struct dates {
    const qshm_date *dates;
    size_t count;
};

_Static_assert(offsetof(qshm_calendar, date_count) - offsetof(qshm_calendar, dates) ==
                   offsetof(struct dates, count),
               "a calendar's dates are followed by their count");

/* Any field, copied out of its record or on its way in. */
union value {
    bool flag;
    uint32_t uint32;
    int32_t int32;
    int64_t int64;
    uint64_t uint64;
    const char *text;
    const char *const *texts;
    const void *nested;
    qshm_bytes bytes;
    struct dates dates;
};

/* False if the field is zero or empty. */
static inline bool get_field(const struct field *field, const void *record, union value *value)
{
    const char *at = (const char *)record + field->offset;
    switch (field->type) {
    case FLAG:
        return value->flag = *(const bool *)at;
    case UINT32:
    case INT32:
        memcpy(value, at, sizeof value->uint32);
        return value->uint32;
    case INT64:
    case UINT64:
        memcpy(value, at, sizeof value->uint64);
        return value->uint64;
    case BYTES:
    case DATES:
        memcpy(value, at, sizeof value->bytes);
        return value->bytes.length;
    default:
        memcpy(value, at, sizeof value->nested);
        return value->nested;
    }
}

struct fixed_buffer {
    char *at, *end; /* `at` is NULL once it has overflowed */
};

static int write_fixed(void *context, const char *bytes, size_t length)
{
    struct fixed_buffer *buffer = context;
    bool fits = buffer->at && length <= (size_t)(buffer->end - buffer->at);
    buffer->at = fits ? mempcpy(buffer->at, bytes, length) : NULL;
    return 0;
}

static void pack_record(struct fixed_buffer *buffer, const struct shape *shape, const void *record);

static void pack_text(msgpack_packer *packer, const char *text)
{
    msgpack_pack_str_with_body(packer, text, strlen(text));
}

static void pack_value(msgpack_packer *packer, const struct field *field, const union value *value)
{
    size_t count = 0;
    switch (field->type) {
    case FLAG:
        msgpack_pack_true(packer);
        break;
    case UINT32:
    case UINT64:
        msgpack_pack_uint64(packer, field->type == UINT32 ? value->uint32 : value->uint64);
        break;
    case INT32:
    case INT64:
        msgpack_pack_int64(packer, field->type == INT32 ? value->int32 : value->int64);
        break;
    case TEXT:
        pack_text(packer, value->text);
        break;
    case TEXTS:
        while (value->texts[count])
            count++;
        msgpack_pack_array(packer, count);
        for (size_t i = 0; i < count; i++)
            pack_text(packer, value->texts[i]);
        break;
    case BYTES:
        msgpack_pack_bin_with_body(packer, value->bytes.bytes, value->bytes.length);
        break;
    case DATES:
        msgpack_pack_array(packer, value->dates.count);
        for (const qshm_date *date = value->dates.dates; count < value->dates.count;
             count++, date++)
            msgpack_pack_uint32(packer,
                                (uint16_t)date->year * 10000u + date->month * 100u + date->day);
        break;
    case NESTED:
        pack_record(packer->data, field->shape, value->nested);
        break;
    }
}

/* Each record has a packer of its own, so that the compiler sees what that calls. */
static IN_ONE_PIECE void pack_record(struct fixed_buffer *buffer, const struct shape *shape,
                                     const void *record)
{
    msgpack_packer packer = {buffer, write_fixed};
    union value values[32];
    uint8_t numbers[32], count = 0;
    for (uint8_t number = 0; number < shape->count; number++) {
        numbers[count] = number;
        count += get_field(&shape->fields[number], record, &values[count]);
    }
    msgpack_pack_map(&packer, count);
    for (uint8_t i = 0; i < count; i++) {
        msgpack_pack_uint8(&packer, numbers[i]);
        pack_value(&packer, &shape->fields[numbers[i]], &values[i]);
    }
}

qshm_bytes codec_pack_into(char *buffer, size_t size, const struct shape *shape, const void *record)
{
    struct fixed_buffer fixed = {buffer, buffer + size};
    pack_record(&fixed, shape, record);
    return fixed.at ? (qshm_bytes){buffer, (size_t)(fixed.at - buffer)} : (qshm_bytes){0};
}

static const char *unpack_text(const msgpack_object *object, msgpack_zone *zone)
{
    char *text = object->type == MSGPACK_OBJECT_STR
                     ? msgpack_zone_malloc_no_align(zone, object->via.str.size + (size_t)1)
                     : NULL;
    if (text)
        *(char *)mempcpy(text, object->via.str.ptr, object->via.str.size) = 0;
    return text;
}

static bool unpack_texts(const msgpack_object_array *array, msgpack_zone *zone, void *at)
{
    const char **texts = msgpack_zone_malloc(zone, (array->size + (size_t)1) * sizeof *texts);
    if (!texts)
        return false;
    for (uint32_t i = 0; i < array->size; i++) {
        texts[i] = unpack_text(&array->ptr[i], zone);
        if (!texts[i])
            return false;
    }
    texts[array->size] = NULL;
    memcpy(at, &texts, sizeof texts);
    return true;
}

static bool unpack_dates(const msgpack_object_array *array, msgpack_zone *zone, void *at)
{
    qshm_date *dates = msgpack_zone_malloc(zone, (array->size + (size_t)1) * sizeof *dates);
    for (uint32_t i = 0; dates && i < array->size; i++) {
        if (array->ptr[i].type != MSGPACK_OBJECT_POSITIVE_INTEGER)
            return false;
        uint64_t date = array->ptr[i].via.u64;
        dates[i] = (qshm_date){(int16_t)(date / 10000), date / 100 % 100, date % 100};
    }
    memcpy(at, &(struct dates){dates, array->size}, sizeof(struct dates));
    return dates;
}

static bool unpack_record(const msgpack_object *object, const struct shape *shape, void *record,
                          msgpack_zone *zone, int depth);

static bool unpack_value(const msgpack_object *object, const struct field *field, void *at,
                         msgpack_zone *zone, int depth)
{
    bool is_array = object->type == MSGPACK_OBJECT_ARRAY;
    bool is_integer = object->type == MSGPACK_OBJECT_POSITIVE_INTEGER ||
                      object->type == MSGPACK_OBJECT_NEGATIVE_INTEGER;
    const void *pointer;
    switch (field->type) {
    case FLAG:
        return *(bool *)at = object->type == MSGPACK_OBJECT_BOOLEAN && object->via.boolean;
    case UINT32:
    case INT32:
        memcpy(at, &(uint32_t){(uint32_t)object->via.u64}, sizeof(uint32_t));
        return is_integer;
    case INT64:
    case UINT64:
        memcpy(at, &object->via.u64, sizeof(uint64_t));
        return is_integer;
    case TEXTS:
        return is_array && unpack_texts(&object->via.array, zone, at);
    case DATES:
        return is_array && unpack_dates(&object->via.array, zone, at);
    case BYTES:
        *(qshm_bytes *)at = (qshm_bytes){object->via.bin.ptr, object->via.bin.size};
        return object->type == MSGPACK_OBJECT_BIN;
    case TEXT:
        pointer = unpack_text(object, zone);
        break;
    default:
        pointer = msgpack_zone_malloc(zone, field->shape->size);
        if (pointer && !unpack_record(object, field->shape, (void *)pointer, zone, depth + 1))
            return false;
    }
    memcpy(at, &pointer, sizeof pointer);
    return pointer;
}

static bool unpack_record(const msgpack_object *object, const struct shape *shape, void *record,
                          msgpack_zone *zone, int depth)
{
    memset(record, 0, shape->size);
    if (shape->sized)
        *(uint32_t *)record = (uint32_t)shape->size;
    if (object->type != MSGPACK_OBJECT_MAP || depth > NESTING_MAX)
        return false;
    for (uint32_t i = 0; i < object->via.map.size; i++) {
        const msgpack_object_kv *pair = &object->via.map.ptr[i];
        if (pair->key.type != MSGPACK_OBJECT_POSITIVE_INTEGER || pair->key.via.u64 >= shape->count)
            return false;
        const struct field *field = &shape->fields[pair->key.via.u64];
        if (!unpack_value(&pair->val, field, (char *)record + field->offset, zone, depth))
            return false;
    }
    return true;
}

qshm_status codec_unpack_whole(qshm_bytes packed, const struct shape *shape, void *record,
                               msgpack_zone *zone, qshm_error *err)
{
    msgpack_object object = {.type = MSGPACK_OBJECT_NIL};
    if (packed.length)
        msgpack_unpack(packed.bytes, packed.length, NULL, zone, &object);
    if (!unpack_record(&object, shape, record, zone, 0))
        return fail(err, QSHM_ECORRUPT, "a stored record has a field that makes no sense");
    return QSHM_OK;
}

/* msgpack-c allocates what a count claims, before it has seen that so much follows. */
qshm_bytes codec_if_whole(qshm_bytes packed)
{
    return packed_length(packed.bytes, packed.length) == packed.length ? packed : (qshm_bytes){0};
}
