/* main.c - qctl changes a store: finds the command, and runs it. */
#include "cli/attach.h"
#include "cli/suggest.h"
#include "command.h"

#include <string.h>

/* A NULL is a blank line in the help. */
static const command *const commands[] = {
    &add_command,
    &rm_command,
    &pause_command,
    &resume_command,
    &run_command,
    &cancel_command,
    &reset_command,
    &next_command,
    NULL,
    &import_command,
    &apply_command,
    &export_command,
    NULL,
    &calendar_add_command,
    &calendar_rm_command,
    &calendar_list_command,
    &calendar_show_command,
    &queue_limit_command,
    &queue_list_command,
    NULL,
    &init_command,
    &resize_command,
    &check_command,
    &compact_command,
    &backup_command,
    &restore_command,
    &clear_command,
    &destroy_command,
};
#define COMMAND_COUNT (sizeof commands / sizeof(const command *))

/* The second word of a command whose first is `family`; else NULL. */
static const char *within(const command *which, const char *family)
{
    size_t length = strlen(family);
    return which && strncasecmp(which->name, family, length) == 0 && which->name[length] == ' '
               ? which->name + length + 1
               : NULL;
}

static void write_help(FILE *out, const char *family)
{
    fprintf(out, "Usage: qctl [--store DIR] %s%sCOMMAND [ARGUMENT...]\n\n", family ? family : "",
            family ? " " : "");
    for (size_t i = 0; i < COMMAND_COUNT; i++)
        if (commands[i] && (!family || within(commands[i], family)))
            fprintf(out, "  %-15s%s\n", commands[i]->name, commands[i]->summary);
        else if (!family)
            fputc('\n', out);
    if (family) {
        fputc('\n', out);
        for (size_t i = 0; i < COMMAND_COUNT; i++)
            if (within(commands[i], family))
                fprintf(out, "%s\n", commands[i]->help);
        return;
    }
    fputs("\nThe store is DIR, else $QSHM_STORE, else /var/lib/qshm for root and\n"
          "$XDG_STATE_HOME/qshm for others. qpool runs its jobs, and qstat shows them.\n"
          "\"qctl COMMAND --help\" gives the options.\n"
          "\nExamples:\n"
          "  qctl add tick --every 1s -- date\n"
          "  qctl add report --cron '30 2 * * MON-FRI' --tz Europe/Berlin -- ./report.sh\n"
          "  qctl run report --wait\n"
          "  qctl import /etc/cron.d/backup --system --dry-run\n",
          out);
}

static bool is_listed(const char *list, const char *word)
{
    char padded[32];
    return list && !strchr(word, ' ') &&
           snprintf(padded, sizeof padded, " %s ", word) < (int)sizeof padded &&
           strcasestr(list, padded);
}

static bool is_family(const char *word)
{
    for (size_t i = 0; i < COMMAND_COUNT; i++)
        if (within(commands[i], word))
            return true;
    return false;
}

static const command *find_command(const char *family, const char *word)
{
    suggestion nearest = {.typed = word};
    for (size_t i = 0; i < COMMAND_COUNT; i++) {
        const command *which = commands[i];
        const char *name = !which ? NULL : family ? within(which, family) : which->name;
        if (!name)
            continue;
        if (!strchr(name, ' ') && (same_name(name, word) || is_listed(which->aliases, word)))
            return which;
        suggest_offer(&nearest, node_copy(name, strcspn(name, " ")));
    }
    if (!family && is_listed(" list ls status show jobs triggers runs logs top stat ", word))
        cli_misuse("unknown command \"%s\"\nqctl changes a store; \"qstat\" shows it.", word);
    const char *space = family ? " " : "";
    family = family ? family : "";
    if (*nearest.best)
        cli_misuse("unknown command \"%s%s%s\"\nDid you mean \"%s%s%s\"?", family, space, word,
                   family, space, nearest.best);
    cli_misuse("%s \"%s%s%s\"\nSee \"qctl %s%s--help\".",
               *word == '-' ? "a command must come before" : "unknown command", family, space, word,
               family, space);
}

int main(int argc, char **argv)
{
    cli_start();
    const char *store = cli_store_option(&argc, argv), *family = NULL;
    if (argc > 1 && is_listed(" --version -V version ", argv[1])) {
        printf("qctl %s\n", qshm_version());
        return cli_finish(EXIT_SUCCESS);
    }
    int at = 1;
    bool help = at < argc && is_listed(" --help -h help ", argv[at]);
    at += help;
    if (at < argc && is_family(argv[at]))
        family = argv[at++];
    if (family && at < argc && is_listed(" --help -h help ", argv[at])) {
        help = true;
        at++;
    }
    if (at >= argc) {
        write_help(help ? stdout : stderr, family);
        return cli_finish(help ? EXIT_SUCCESS : EXIT_MISUSE);
    }
    const command *which = find_command(family, argv[at]);
    if (help) {
        fputs(which->help, stdout);
        return cli_finish(EXIT_SUCCESS);
    }
    request asked = request_parse(which, argc - at, argv + at, store);
    return cli_finish(which->run(&asked));
}
