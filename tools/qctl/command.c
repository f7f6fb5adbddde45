/* command.c - reads a command's options into nodes, which gives them YAML's names and checks. */
#include "command.h"

#include "cli/attach.h"
#include "cli/suggest.h"

#include <getopt.h>
#include <string.h>

#define OPTIONS_MAX 80
#define FIRST_LONG 256

typedef struct option_table {
    struct option options[OPTIONS_MAX + 1];
    bool repeats[OPTIONS_MAX];
    int count;
} option_table;

static void add_option(option_table *table, const char *name, size_t length, int mark)
{
    char *spelled = node_copy(name, length);
    for (char *at = spelled; (at = strchr(at, '_'));)
        *at = '-';
    for (int i = 0; i < table->count; i++)
        if (strcmp(table->options[i].name, spelled) == 0)
            return;
    bool valued = mark == '=' || mark == '*';
    table->repeats[table->count] = mark == '*';
    table->options[table->count] =
        (struct option){spelled, valued, NULL, FIRST_LONG + table->count};
    table->count++;
}

/* Keys and commands are operands. */
static void add_fields(option_table *table, const field *part)
{
    for (; part && part->name; part++) {
        if (part->type == FIELD_COMMAND || same_name(part->name, "name") ||
            same_name(part->name, "job"))
            continue;
        int mark = part->type == FIELD_FLAG || part->type == FIELD_BOOT ? ' '
                   : part->type == FIELD_ENV                            ? '*'
                                                                        : '=';
        add_option(table, part->name, strlen(part->name), mark);
        if (part->alias)
            add_option(table, part->alias, strlen(part->alias), mark);
    }
}

static void keep_option(node *options, const option_table *table, int index)
{
    const char *name = table->options[index].name;
    node *earlier = (node *)node_get(options, name);
    node *value = node_new(NODE_SCALAR, name, table->options[index].has_arg ? optarg : "true");
    if (!table->repeats[index] && earlier && table->options[index].has_arg)
        node_die(value, "this is given twice\nRemove one.");
    if (!earlier)
        node_append(options,
                    earlier = table->repeats[index] ? node_new(NODE_LIST, name, NULL) : value);
    if (table->repeats[index])
        node_append(earlier, value);
}

static void check_operands(const request *asked, const char *help)
{
    const command *which = asked->command;
    if (asked->count < which->least)
        cli_misuse("%s needs %s\nSee \"%s\".", which->name, which->operand, help);
    if (which->most < 0 || asked->count <= which->most)
        return;
    const char *extra = asked->operands[which->most];
    if (which->fields[0])
        cli_misuse("unexpected argument \"%s\"\n%suote a value that has spaces: '0 9 * * *'", extra,
                   which->runs_program ? "Put -- before the command, and q" : "Q");
    cli_misuse("unexpected argument \"%s\"\nSee \"%s\".", extra, help);
}

request request_parse(const command *which, int argc, char **argv, const char *store)
{
    option_table table = {0};
    add_option(&table, "help", 4, ' ');
    for (const char *at = which->options; at && *at; at += strspn(at, "=* ")) {
        size_t length = strcspn(at, "=* ");
        add_option(&table, at, length, at[length]);
        at += length;
    }
    add_fields(&table, which->fields[0]);
    add_fields(&table, which->fields[1]);
    /* An option of one letter also goes with one dash. */
    char letters[16] = "-:h", *end = letters + 3, help[64];
    for (const struct option *option = table.options; option->name; option++)
        if (!option->name[1])
            end += sprintf(end, "%s%s", option->name, option->has_arg ? ":" : "");
    snprintf(help, sizeof help, "qctl %s --help", which->name);

    request asked = {.command = which,
                     .store = store,
                     .options = node_new(NODE_MAP, NULL, NULL),
                     .operands = node_alloc((size_t)argc * sizeof *argv)};
    for (int result; (result = getopt_long(argc, argv, letters, table.options, NULL)) != -1;) {
        if (result == 'h' || result == FIRST_LONG) {
            fputs(which->help, stdout);
            exit(cli_finish(EXIT_SUCCESS));
        }
        if (result == '?' || result == ':') {
            check_operands(&(request){which, .operands = asked.operands,
                                      .count = asked.count ? asked.count : which->least},
                           help);
            suggest_option(result, argv, table.options, help);
        }
        if (result == 1)
            asked.operands[asked.count++] = optarg;
        for (int i = 0; table.options[i].name; i++)
            if (result == FIRST_LONG + i ||
                (result == *table.options[i].name && !table.options[i].name[1]))
                keep_option(asked.options, &table, i);
    }
    if (which->runs_program && optind < argc)
        asked.words = argv + optind;
    while (!asked.words && optind < argc)
        asked.operands[asked.count++] = argv[optind++];
    check_operands(&asked, help);
    return asked;
}

bool request_has(const request *asked, const char *option)
{
    return node_get(asked->options, option);
}

const char *request_text(const request *asked, const char *option)
{
    const node *value = node_get(asked->options, option);
    return value ? value->text : NULL;
}

const char *request_dir(const request *asked)
{
    return asked->store ? asked->store : cli_default_dir();
}
