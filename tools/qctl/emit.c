/* emit.c - JSON values as libyaml's events. A string that is not UTF-8 is written as !hex. */
#include "emit.h"

#include "cli/data.h"
#include "cli/message.h"
#include "cli/text.h"

#include <ctype.h>
#include <errno.h>

#define FLOW_ITEMS_MAX 12

static void put(yaml_emitter_t *out, int made, yaml_event_t *event)
{
    if (!made || !yaml_emitter_emit(out, event))
        cli_die("could not write to standard output: %s", strerror(errno));
}

static void put_scalar(yaml_emitter_t *out, const char *tag, const char *text, size_t length,
                       bool quoted)
{
    yaml_event_t event;
    put(out,
        yaml_scalar_event_initialize(
            &event, NULL, (yaml_char_t *)tag, (yaml_char_t *)text, (int)length, !tag, !tag,
            quoted ? YAML_DOUBLE_QUOTED_SCALAR_STYLE : YAML_ANY_SCALAR_STYLE),
        &event);
}

/* Errs towards yes, for the sake of readers of YAML 1.1, with its dates and its base 60. */
static bool needs_quotes(const char *text, size_t length)
{
    static const char *const words[] = {"~",  "null", "true", "false", "yes",  "no",    "y",   "n",
                                        "on", "off",  "<<",   "=",     ".inf", "-.inf", ".nan"};
    for (size_t i = 0; length <= 5 && i < sizeof words / sizeof *words; i++)
        if (tolower((unsigned char)*text) == *words[i] && strcasecmp(text, words[i]) == 0)
            return true;
    bool numeric = isdigit((unsigned char)text[strspn(text, "+-.")]);
    return !length || memchr(text, '\n', length) || memchr(text, '*', length) ||
           (numeric && (strspn(text, "0123456789+-._:eETZ ") == length ||
                        (*text == '0' && strchr("xob", text[1]))));
}

static void put_string(yaml_emitter_t *out, const char *text, size_t length)
{
    if (text_is_utf8(text, length)) {
        put_scalar(out, NULL, text, length, needs_quotes(text, length));
        return;
    }
    json_t *digits = data_hex(text, length);
    put_scalar(out, "!hex", json_string_value(digits), json_string_length(digits), false);
    json_decref(digits);
}

/* A real gets the fewest digits that read back as the same. */
static void put_literal(yaml_emitter_t *out, const json_t *value)
{
    char text[40];
    int digits = 15;
    do {
        size_t length =
            json_dumpb(value, text, sizeof text - 1, JSON_ENCODE_ANY | JSON_REAL_PRECISION(digits));
        text[length] = '\0';
    } while (json_is_real(value) && strtod(text, NULL) != json_real_value(value) && digits++ < 17);
    put_scalar(out, NULL, text, strlen(text), false);
}

static void start_list(yaml_emitter_t *out, bool flow)
{
    yaml_event_t event;
    put(out,
        yaml_sequence_start_event_initialize(
            &event, NULL, NULL, 1, flow ? YAML_FLOW_SEQUENCE_STYLE : YAML_ANY_SEQUENCE_STYLE),
        &event);
}

static void start_map(yaml_emitter_t *out)
{
    yaml_event_t event;
    put(out, yaml_mapping_start_event_initialize(&event, NULL, NULL, 1, YAML_ANY_MAPPING_STYLE),
        &event);
}

static void put_value(yaml_emitter_t *out, json_t *value)
{
    yaml_event_t event;
    if (json_is_object(value)) {
        start_map(out);
        for (void *at = json_object_iter(value); at; at = json_object_iter_next(value, at)) {
            put_string(out, json_object_iter_key(at), strlen(json_object_iter_key(at)));
            put_value(out, json_object_iter_value(at));
        }
        put(out, yaml_mapping_end_event_initialize(&event), &event);
    } else if (json_is_array(value)) {
        start_list(out, json_array_size(value) <= FLOW_ITEMS_MAX &&
                            !json_is_object(json_array_get(value, 0)));
        for (size_t i = 0; i < json_array_size(value); i++)
            put_value(out, json_array_get(value, i));
        emit_section_end(out);
    } else if (json_is_string(value)) {
        put_string(out, json_string_value(value), json_string_length(value));
    } else {
        put_literal(out, value);
    }
}

void emit_begin(yaml_emitter_t *out)
{
    yaml_event_t event;
    cli_must(yaml_emitter_initialize(out) ? out : NULL);
    yaml_emitter_set_output_file(out, stdout);
    yaml_emitter_set_unicode(out, 1);
    yaml_emitter_set_width(out, -1);
    put(out, yaml_stream_start_event_initialize(&event, YAML_UTF8_ENCODING), &event);
    put(out, yaml_document_start_event_initialize(&event, NULL, NULL, NULL, 1), &event);
    start_map(out);
}

void emit_section(yaml_emitter_t *out, const char *name)
{
    put_string(out, name, strlen(name));
    start_list(out, false);
}

void emit_entry(yaml_emitter_t *out, json_t *entry)
{
    put_value(out, entry);
    json_decref(entry);
}

void emit_section_end(yaml_emitter_t *out)
{
    yaml_event_t event;
    put(out, yaml_sequence_end_event_initialize(&event), &event);
}

void emit_end(yaml_emitter_t *out)
{
    yaml_event_t event;
    put(out, yaml_mapping_end_event_initialize(&event), &event);
    put(out, yaml_document_end_event_initialize(&event, 1), &event);
    put(out, yaml_stream_end_event_initialize(&event), &event);
    yaml_emitter_delete(out);
}
