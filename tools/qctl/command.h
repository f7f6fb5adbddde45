/* command.h - qctl's commands, and what each is told of its command line. */
#ifndef QCTL_COMMAND_H
#define QCTL_COMMAND_H

#include "cli/fields.h"
#include "node.h"

typedef struct request {
    const struct command *command;
    const char *store; /* as given by --store, or NULL */
    node *options;     /* a map by name; a flag's text is "true" */
    char **operands;
    int count;
    char **words; /* those after "--", if the command runs a program; else NULL */
} request;

typedef struct command {
    const char *name;    /* one word, or two as in "calendar add" */
    const char *aliases; /* each with a space on either side */
    const char *summary;
    int (*run)(const request *asked); /* returns the exit status */
    /* Names a space apart. "name=" takes a value, and "name*" a list of them, one each time. */
    const char *options;
    const field *fields[2]; /* more options */
    const char *operand;    /* what the operands are, such as "a job" */
    int least, most;        /* how many; -1: any number */
    bool runs_program;
    const char *help;
} command;

extern const command add_command, pause_command, resume_command, rm_command, reset_command,
    cancel_command, run_command, next_command, import_command, apply_command, export_command,
    calendar_add_command, calendar_rm_command, calendar_list_command, calendar_show_command,
    queue_limit_command, queue_list_command, init_command, resize_command, check_command,
    compact_command, clear_command, destroy_command, backup_command, restore_command;

/* `argv[0]` is the command's last word. Exits after --help, and on misuse. */
request request_parse(const command *which, int argc, char **argv, const char *store);
bool request_has(const request *asked, const char *option);
/* The option's value, or NULL. */
const char *request_text(const request *asked, const char *option);
const char *request_dir(const request *asked);

#endif
