/* record.c - records, and their JSON. That is pure ASCII, so no terminal can act on it. */
#include "record.h"

#include "cli/data.h"
#include "cli/message.h"

#include <assert.h>
#include <string.h>

void record_clear(record *r)
{
    for (size_t i = 0; i < r->count; i++)
        if (r->fields[i].kind == FIELD_JSON)
            json_decref(r->fields[i].json);
    r->count = 0;
    r->rank = 0;
    r->name = "";
}

static field *append(record *r, const char *name, field_kind kind)
{
    assert(r->count < RECORD_FIELDS_MAX);
    r->fields[r->count] = (field){.name = name, .kind = kind};
    return &r->fields[r->count++];
}

void put_text(record *r, const char *name, const char *text)
{
    append(r, name, text ? FIELD_TEXT : FIELD_NULL)->text = text;
}

void put_number(record *r, const char *name, int64_t number)
{
    append(r, name, FIELD_NUMBER)->number = number;
}

void put_if(record *r, const char *name, bool applies, int64_t number)
{
    append(r, name, applies ? FIELD_NUMBER : FIELD_NULL)->number = applies ? number : 0;
}

void put_optional(record *r, const char *name, int64_t number)
{
    put_if(r, name, number != 0, number);
}

void put_flag(record *r, const char *name, bool flag)
{
    append(r, name, FIELD_FLAG)->number = flag;
}

void put_words(record *r, const char *name, const char *const *words)
{
    append(r, name, words ? FIELD_WORDS : FIELD_NULL)->words = words;
}

void put_data(record *r, const char *name, const qshm_bytes *data)
{
    append(r, name, data->length ? FIELD_DATA : FIELD_NULL)->data = data;
}

void put_env(record *r, const char *name, const char *const *env, bool with_values)
{
    field *f = append(r, name, env && *env ? FIELD_ENV : FIELD_NULL);
    f->words = env;
    f->number = with_values;
}

void put_json(record *r, const char *name, json_t *json)
{
    append(r, name, json ? FIELD_JSON : FIELD_NULL)->json = json;
}

const field *record_field(const record *r, const char *name)
{
    static const field none = {.name = ""};
    for (size_t i = 0; i < r->count; i++)
        if (r->fields[i].name[0] == name[0] && strcmp(r->fields[i].name, name) == 0)
            return &r->fields[i];
    return &none;
}

static json_t *env_json(const char *const *env, bool with_values)
{
    json_t *object = json_object();
    for (; *env; env++) {
        const char *equals = strchrnul(*env, '=');
        json_t *name = data_stringn(*env, equals - *env);
        json_object_set_new(object, json_string_value(name),
                            data_string(with_values && *equals ? equals + 1 : NULL));
        json_decref(name);
    }
    return object;
}

json_t *field_json(const field *f)
{
    switch (f->kind) {
    case FIELD_TEXT:
        return data_string(f->text);
    case FIELD_NUMBER:
        return json_integer(f->number);
    case FIELD_FLAG:
        return json_boolean(f->number);
    case FIELD_WORDS: {
        json_t *array = json_array();
        for (const char *const *word = f->words; *word; word++)
            json_array_append_new(array, data_string(*word));
        return array;
    }
    case FIELD_DATA:
        return data_to_json(*f->data);
    case FIELD_ENV:
        return env_json(f->words, f->number);
    case FIELD_JSON:
        return json_incref(f->json);
    default:
        return json_null();
    }
}

json_t *record_json(const record *r)
{
    json_t *object = cli_must(json_object());
    for (size_t i = 0; i < r->count; i++)
        json_object_set_new_nocheck(object, r->fields[i].name, cli_must(field_json(&r->fields[i])));
    return object;
}

void print_json(json_t *document)
{
    json_dumpf(document, stdout, JSON_INDENT(2) | JSON_ENSURE_ASCII);
    putchar('\n');
    json_decref(document);
}

/* Makes the last record's value into this one's, if that takes no new one. */
static bool reuse(json_t *last, const field *f)
{
    if (f->kind == FIELD_NUMBER)
        return json_integer_set(last, f->number) == 0;
    if (f->kind == FIELD_TEXT)
        return json_is_string(last) && strcmp(json_string_value(last), f->text) == 0;
    return f->kind == FIELD_NULL && json_is_null(last);
}

void json_writer_put(json_writer *writer, const record *r)
{
    /* One object serves all records, so its keys are hashed and allocated once. */
    if (!writer->object)
        writer->object = record_json(r);
    void *at = json_object_iter(writer->object);
    for (size_t i = 0; i < r->count; i++, at = json_object_iter_next(writer->object, at))
        if (!reuse(json_object_iter_value(at), &r->fields[i]))
            json_object_iter_set_new(writer->object, at, cli_must(field_json(&r->fields[i])));
    size_t length;
    while ((length = json_dumpb(writer->object, writer->text, writer->size,
                                JSON_COMPACT | JSON_ENSURE_ASCII)) > writer->size)
        writer->text = cli_must(realloc(writer->text, writer->size = 2 * length));
    fwrite(length ? writer->text : cli_must(NULL), 1, length, stdout);
}

void json_writer_close(json_writer *writer)
{
    json_decref(writer->object);
    free(writer->text);
}
