/* document.c - libyaml's events as nodes. An alias shares the children of its anchor, but counts
 * towards the limits as if it were written out, so a small file cannot stand for a huge one. */
#include "document.h"

#include "cli/progress.h"
#include "cli/suggest.h"
#include "cli/text.h"

#include <ctype.h>
#include <jansson.h>
#include <yaml.h>

#define DEPTH_MAX (QSHM_DATA_DEPTH_MAX + 8)
#define EXPANSION_MAX 64          /* aliases may add this many times the file's length, */
#define EXPANSION_FREE (4U << 20) /* and this much in any file */
#define NODE_WEIGHT 8
#define LIST_WEIGHT_MAX (4U << 20) /* far more than any definition can hold */

typedef struct anchor {
    const node *value;
    size_t weight;
    int depth;
} anchor;

typedef struct reader {
    const textfile *file;
    yaml_parser_t parser;
    yaml_event_t event;   /* the next one to use */
    json_t *anchor_names; /* indexes into `anchors` */
    anchor *anchors;
    size_t anchor_count;
    size_t weight, alias_weight; /* of all that was read, and of the aliases in it */
    int deepest;
} reader;

static node place(const reader *in, size_t line)
{
    return (node){.file = in->file->name, .line = (unsigned)line + 1};
}

/* Lines count from 0, as in libyaml. */
static const char *line_text(const textfile *file, size_t line)
{
    size_t start = 0, end;
    for (; start < file->length && line > 0; start++)
        line -= file->bytes[start] == '\n';
    for (end = start; end < file->length && !strchr("\r\n", file->bytes[end]);)
        end++;
    return node_copy(file->bytes + start, end - start);
}

_Noreturn static void die_of_syntax(const reader *in)
{
    const yaml_parser_t *parser = &in->parser;
    node where = place(in, parser->problem_mark.line);
    if (parser->error == YAML_MEMORY_ERROR)
        cli_die("out of memory");
    if (parser->error == YAML_READER_ERROR) {
        for (size_t i = 0; i < parser->problem_offset && i < in->file->length; i++)
            where.line += in->file->bytes[i] == '\n';
        node_die(&where, "this is not UTF-8 text: %s\nSave the file as UTF-8.", parser->problem);
    }
    char within[64] = "";
    if (parser->context && parser->context_mark.line != parser->problem_mark.line)
        snprintf(within, sizeof within, ", within what starts on line %zu",
                 parser->context_mark.line + 1);
    const char *text = line_text(in->file, parser->problem_mark.line);
    if (parser->buffer.pointer && *parser->buffer.pointer == '\t')
        node_die(&where, "YAML allows no tab here\nIndent with spaces.");
    if (strncmp(text, "```", 3) == 0)
        node_die(&where, "\"%.80s\" is Markdown, and no YAML\nRemove the fences.", text);
    for (size_t line = parser->problem_mark.line, tries = 3; tries-- > 0; line -= line > 0)
        if (strstr(line_text(in->file, line), "\xc2\xa0")) {
            where = place(in, line);
            node_die(&where,
                     "there is a no-break space (U+00A0), as on web pages\nRetype the spaces.");
        }
    node_die(&where,
             "%s in \"%.80s\"%s\nCheck the indentation. Quote a value that starts with a sign such "
             "as * or @, or that holds \": \" or \" #\".",
             parser->problem, text + strspn(text, " "), within);
}

static yaml_event_type_t advance(reader *in)
{
    yaml_event_delete(&in->event);
    if (!yaml_parser_parse(&in->parser, &in->event))
        die_of_syntax(in);
    return in->event.type;
}

static void decode_hex(node *value)
{
    char *bytes = node_alloc(value->length / 2 + 1);
    size_t digits = 0;
    for (const char *at = value->text; *at; at++) {
        if (isspace((unsigned char)*at))
            continue;
        if (!isxdigit((unsigned char)*at) || !isxdigit((unsigned char)at[1]))
            node_die(value, "\"%.20s\" is not in hex\nAfter !hex, write two digits for each byte.",
                     at);
        bytes[digits++] = (char)strtol((char[]){at[0], at[1], '\0'}, NULL, 16);
        at++;
    }
    value->text = bytes;
    value->length = digits;
    value->raw = true;
}

static void read_scalar(reader *in, node *value)
{
    const char *tag = (const char *)in->event.data.scalar.tag;
    value->length = in->event.data.scalar.length;
    value->text = node_copy(in->event.data.scalar.value, value->length);
    value->plain = !tag && in->event.data.scalar.style == YAML_PLAIN_SCALAR_STYLE;
    in->weight += value->length;
    if (tag && strcmp(tag, "!hex") == 0)
        decode_hex(value);
    else if (tag && strcmp(tag, YAML_STR_TAG) != 0)
        node_die(value, "unknown tag \"%.80s\"\nQuote a value that starts with !.", tag);
}

static void reach_depth(reader *in, const node *value, int depth)
{
    if (depth > DEPTH_MAX)
        node_die(value, "this is nested too deeply: data may have %d levels\nFlatten it.",
                 QSHM_DATA_DEPTH_MAX);
    if (depth > in->deepest)
        in->deepest = depth;
}

static void read_alias(reader *in, node *value, int depth)
{
    const char *name = (const char *)in->event.data.alias.anchor;
    const json_t *index = json_object_get(in->anchor_names, name);
    if (!index || !in->anchors)
        node_die(value, "there is no anchor &%.80s above\nQuote a value that starts with *.", name);
    const anchor *target = &in->anchors[json_integer_value(index)];
    in->weight += target->weight;
    in->alias_weight += target->weight;
    if (in->alias_weight > EXPANSION_FREE + EXPANSION_MAX * in->event.end_mark.index)
        node_die(value, "aliases make the file more than %d times as large\nUse fewer.",
                 EXPANSION_MAX);
    reach_depth(in, value, depth + target->depth);
    node alias = *value;
    *value = *target->value;
    value->key = alias.key;
    value->line = alias.line;
}

static void keep_anchor(reader *in, const char *name, anchor kept)
{
    if ((in->anchor_count & (in->anchor_count - 1)) == 0)
        in->anchors = cli_must(reallocarray(in->anchors, 2 * in->anchor_count + 1, sizeof kept));
    json_object_set_new_nocheck(in->anchor_names, name, json_integer((json_int_t)in->anchor_count));
    in->anchors[in->anchor_count++] = kept;
}

static void merge(node *map, const node *source)
{
    if (source->kind == NODE_SCALAR)
        node_die(source, "only a map, or a list of maps, can be merged\nWrite <<: *anchor");
    for (const node *child = source->first; child; child = child->next) {
        if (source->kind == NODE_LIST) {
            merge(map, child);
            continue;
        }
        node *copy = (node *)node_copy(child, sizeof *child);
        copy->merged = true;
        node_append(map, copy);
    }
}

static node *compose(reader *in, const char *key, int depth);

static const node *compose_key(reader *in, int depth)
{
    const node *key = compose(in, NULL, depth);
    if (key->kind != NODE_SCALAR || strlen(key->text) != key->length)
        node_die(key, "a key must be plain text\nQuote a value that starts with { or [.");
    return key;
}

/* A value is found by the line of its key. */
static node *compose_pair(reader *in, int depth)
{
    const node *key = compose_key(in, depth);
    node *value = compose(in, key->text, depth);
    value->line = key->line;
    return value;
}

/* Lists and maps take far more memory than their text, so one that is too long is not read to its
 * end. */
static void check_length(const reader *in, const node *value, int depth, size_t weight_before)
{
    bool unbounded = (depth < 3 && value->kind == NODE_MAP) ||
                     (depth == 3 && value->key && same_name(value->key, "triggers"));
    if (!unbounded && in->weight - weight_before > LIST_WEIGHT_MAX)
        node_die(value, "the %s is too long: data may have %s\nShorten it.",
                 value->kind == NODE_MAP ? "map" : "list", text_size(QSHM_DATA_MAX).text);
}

static void read_map(reader *in, node *map, int depth)
{
    size_t weight_before = in->weight;
    node *merges = node_new(NODE_LIST, NULL, NULL);
    for (advance(in); in->event.type != YAML_MAPPING_END_EVENT;) {
        bool plain = in->event.type == YAML_SCALAR_EVENT && in->event.data.scalar.plain_implicit;
        node *value = compose_pair(in, depth + 1);
        node_append(plain && strcmp(value->key, "<<") == 0 ? merges : map, value);
        check_length(in, map, depth, weight_before);
    }
    merge(map, merges);
}

static void read_list(reader *in, node *list, int depth)
{
    size_t weight_before = in->weight;
    for (advance(in); in->event.type != YAML_SEQUENCE_END_EVENT;) {
        node_append(list, compose(in, list->key, depth + 1));
        check_length(in, list, depth, weight_before);
    }
}

static node *compose(reader *in, const char *key, int depth)
{
    node *value = node_alloc(sizeof *value);
    *value = place(in, in->event.start_mark.line);
    value->key = key;
    const yaml_event_t *event = &in->event;
    const yaml_char_t *label =
        event->type == YAML_SCALAR_EVENT           ? event->data.scalar.anchor
        : event->type == YAML_SEQUENCE_START_EVENT ? event->data.sequence_start.anchor
        : event->type == YAML_MAPPING_START_EVENT  ? event->data.mapping_start.anchor
                                                   : NULL;
    const char *name = label ? node_copy(label, strlen((const char *)label)) : NULL;
    size_t weight_before = in->weight;
    int deepest_before = in->deepest;
    in->weight += NODE_WEIGHT;
    in->deepest = 0;
    reach_depth(in, value, depth);
    if (event->type == YAML_SCALAR_EVENT) {
        read_scalar(in, value);
    } else if (event->type == YAML_ALIAS_EVENT) {
        read_alias(in, value, depth);
    } else if (event->type == YAML_MAPPING_START_EVENT) {
        value->kind = NODE_MAP;
        read_map(in, value, depth);
    } else {
        value->kind = NODE_LIST;
        read_list(in, value, depth);
    }
    if (name)
        keep_anchor(in, name, (anchor){value, in->weight - weight_before, in->deepest - depth});
    reach_depth(in, value, deepest_before);
    advance(in);
    return value;
}

static void read_section(reader *in, const section *kind, void *context)
{
    bool keyed = in->event.type == YAML_MAPPING_START_EVENT;
    if (!keyed && in->event.type != YAML_SEQUENCE_START_EVENT) {
        const node *value = compose(in, kind->name, 1);
        if (!node_is_null(value))
            node_die(value, "a list must follow\nStart each entry with \"- \".");
        return;
    }
    for (advance(in);
         in->event.type != (keyed ? YAML_MAPPING_END_EVENT : YAML_SEQUENCE_END_EVENT);) {
        void *mark = node_alloc(1);
        size_t anchors = in->anchor_count;
        kind->each(context, keyed ? compose_pair(in, 2) : compose(in, NULL, 2));
        if (in->anchor_count == anchors)
            node_free_from(mark);
        progress_show("reading", in->event.start_mark.index, in->file->length);
    }
    advance(in);
}

static const section *find_section(const section *sections, const node *key)
{
    suggestion nearest = {.typed = key->text};
    for (; sections->name; sections++) {
        if (same_name(sections->name, key->text))
            return sections;
        suggest_offer(&nearest, sections->name);
    }
    qshm_error err;
    cli_set_error(&err, QSHM_EINVAL,
                  "unknown key \"%.80s\"\nThe top level has jobs, triggers, calendars and queues.",
                  key->text);
    suggest_hint(&nearest, &err);
    node_check(key, strncmp(key->text, "x-", 2) == 0 ? QSHM_OK : err.status, &err);
    return NULL;
}

/* Returns how many sections it had. */
static size_t read_top_level(reader *in, const section *sections, void *context)
{
    if (in->event.type != YAML_MAPPING_START_EVENT) {
        node where = place(in, in->event.start_mark.line);
        if (in->event.type != YAML_SCALAR_EVENT || in->event.data.scalar.length)
            node_die(&where, "the file must be a map\nStart it with \"jobs:\". For a crontab, use "
                             "\"qctl import\".");
        advance(in);
        return 0;
    }
    size_t count = 0;
    for (advance(in); in->event.type != YAML_MAPPING_END_EVENT;) {
        const node *key = compose_key(in, 1);
        const section *kind = find_section(sections, key);
        if (kind)
            read_section(in, kind, context);
        else
            compose(in, key->text, 1);
        count += kind != NULL;
    }
    advance(in);
    return count;
}

void document_read(const textfile *file, const section *sections, void *context)
{
    reader in = {.file = file, .anchor_names = cli_must(json_object())};
    cli_must(yaml_parser_initialize(&in.parser) ? &in : NULL);
    yaml_parser_set_input_string(&in.parser, (const unsigned char *)file->bytes, file->length);
    size_t count = 0;
    advance(&in);
    while (advance(&in) == YAML_DOCUMENT_START_EVENT) {
        advance(&in);
        count += read_top_level(&in, sections, context);
    }
    /* With --prune, a file that was cut to nothing would remove every job. */
    if (!count)
        cli_die("%s declares nothing\nIf that is meant, write \"jobs: []\".", file->name);
    yaml_event_delete(&in.event);
    yaml_parser_delete(&in.parser);
    json_decref(in.anchor_names);
    free(in.anchors);
}
