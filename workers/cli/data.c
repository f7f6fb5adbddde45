/* data.c - MessagePack to JSON and back. Recursion ends at QSHM_DATA_DEPTH_MAX. */
#include "cli/data.h"

#include "cli/message.h"
#include "cli/text.h"

#include <math.h>
#include <msgpack.h>

json_t *data_stringn(const char *text, size_t length)
{
    json_t *string = json_stringn(length ? text : "", length);
    if (string)
        return string;
    static const char replacement[3] = {'\xef', '\xbf', '\xbd'};
    char *mended = cli_must(malloc(sizeof replacement * length + 1));
    size_t used = 0;
    for (size_t at = 0; at < length;) {
        uint32_t code;
        size_t size = text_decode(text + at, length - at, &code);
        memcpy(mended + used, size ? text + at : replacement, size ? size : sizeof replacement);
        used += size ? size : sizeof replacement;
        at += size ? size : 1;
    }
    string = json_stringn(mended, used);
    free(mended);
    return cli_must(string);
}

json_t *data_string(const char *text)
{
    return text ? data_stringn(text, strlen(text)) : json_null();
}

json_t *data_hex(const char *bytes, size_t length)
{
    char *digits = cli_must(malloc(2 * length + 1));
    for (size_t i = 0; i < length; i++)
        snprintf(digits + 2 * i, 3, "%02x", (unsigned char)bytes[i]);
    json_t *string = json_stringn(digits, 2 * length);
    free(digits);
    return string;
}

static json_t *to_json(const msgpack_object *value);

static json_t *map_to_json(const msgpack_object_map *map)
{
    json_t *object = json_object();
    for (uint32_t i = 0; i < map->size; i++) {
        json_t *key = to_json(&map->ptr[i].key);
        /* A key that is a container is not spelled out: nested ones would double at each level. */
        bool scalar = !json_is_string(key) && !json_is_array(key) && !json_is_object(key);
        char *name = json_is_string(key) ? strdup(json_string_value(key))
                     : scalar            ? json_dumps(key, JSON_ENCODE_ANY)
                                         : cli_format("<key %u>", (unsigned)i + 1);
        json_object_set_new(object, cli_must(name), to_json(&map->ptr[i].val));
        free(name);
        json_decref(key);
    }
    return object;
}

static json_t *to_json(const msgpack_object *value)
{
    switch (value->type) {
    case MSGPACK_OBJECT_BOOLEAN:
        return json_boolean(value->via.boolean);
    case MSGPACK_OBJECT_POSITIVE_INTEGER:
        return value->via.u64 > INT64_MAX ? json_sprintf("%llu", (unsigned long long)value->via.u64)
                                          : json_integer(value->via.i64);
    case MSGPACK_OBJECT_NEGATIVE_INTEGER:
        return json_integer(value->via.i64);
    case MSGPACK_OBJECT_FLOAT32:
    case MSGPACK_OBJECT_FLOAT64:
        return isfinite(value->via.f64) ? json_real(value->via.f64)
                                        : json_sprintf("%f", value->via.f64);
    case MSGPACK_OBJECT_STR:
        return data_stringn(value->via.str.ptr, value->via.str.size);
    case MSGPACK_OBJECT_BIN:
        return data_hex(value->via.bin.ptr, value->via.bin.size);
    case MSGPACK_OBJECT_EXT:
        return data_hex(value->via.ext.ptr, value->via.ext.size);
    case MSGPACK_OBJECT_MAP:
        return map_to_json(&value->via.map);
    case MSGPACK_OBJECT_ARRAY: {
        json_t *array = json_array();
        for (uint32_t i = 0; i < value->via.array.size; i++)
            json_array_append_new(array, to_json(&value->via.array.ptr[i]));
        return array;
    }
    default:
        return json_null();
    }
}

json_t *data_to_json(qshm_bytes data)
{
    msgpack_unpacked unpacked;
    msgpack_unpacked_init(&unpacked);
    bool whole = data.length && msgpack_unpack_next(&unpacked, data.bytes, data.length, NULL) ==
                                    MSGPACK_UNPACK_SUCCESS;
    json_t *json = whole ? to_json(&unpacked.data) : json_object();
    msgpack_unpacked_destroy(&unpacked);
    return cli_must(json);
}

static int pack_string(msgpack_packer *packer, const char *text, size_t length)
{
    return msgpack_pack_str(packer, length) || msgpack_pack_str_body(packer, text, length);
}

/* Returns nonzero if the value is too deep, or memory ran out. */
static int pack(msgpack_packer *packer, json_t *value, int depth)
{
    int failed = 0;
    switch (json_typeof(value)) {
    case JSON_OBJECT:
        failed = depth > QSHM_DATA_DEPTH_MAX || msgpack_pack_map(packer, json_object_size(value));
        for (void *at = json_object_iter(value); at && !failed;
             at = json_object_iter_next(value, at)) {
            const char *key = json_object_iter_key(at);
            failed = pack_string(packer, key, strlen(key)) ||
                     pack(packer, json_object_iter_value(at), depth + 1);
        }
        return failed;
    case JSON_ARRAY:
        failed = depth > QSHM_DATA_DEPTH_MAX || msgpack_pack_array(packer, json_array_size(value));
        for (size_t i = 0; i < json_array_size(value) && !failed; i++)
            failed = pack(packer, json_array_get(value, i), depth + 1);
        return failed;
    case JSON_STRING:
        return pack_string(packer, json_string_value(value), json_string_length(value));
    case JSON_INTEGER:
        return msgpack_pack_int64(packer, json_integer_value(value));
    case JSON_REAL:
        return msgpack_pack_double(packer, json_real_value(value));
    case JSON_TRUE:
        return msgpack_pack_true(packer);
    case JSON_FALSE:
        return msgpack_pack_false(packer);
    default:
        return msgpack_pack_nil(packer);
    }
}

qshm_status data_from_json(const json_t *object, qshm_bytes *data, qshm_error *err)
{
    if (!json_is_object(object))
        return cli_fail(err, QSHM_EINVAL,
                        "the data is not a JSON object\nName each value: {\"name\": 1}.");
    msgpack_sbuffer buffer;
    msgpack_packer packer;
    msgpack_sbuffer_init(&buffer);
    msgpack_packer_init(&packer, &buffer, msgpack_sbuffer_write);
    if (pack(&packer, (json_t *)object, 1)) {
        msgpack_sbuffer_destroy(&buffer);
        return cli_fail(err, QSHM_EINVAL,
                        "the data is nested more than %d levels deep\nFlatten it.",
                        QSHM_DATA_DEPTH_MAX);
    }
    data->length = buffer.size;
    data->bytes = msgpack_sbuffer_release(&buffer);
    return QSHM_OK;
}
