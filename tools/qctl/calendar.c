/* calendar.c - qctl calendar: named sets of times that triggers skip. */
#include "cli/text.h"
#include "dates.h"
#include "definition.h"
#include "export.h"
#include "session.h"
#include "value.h"

typedef struct addition {
    const request *asked;
    node *fields;
} addition;

/* On the command line, --holidays names files. Their dates join those of --dates. */
static node *with_dates_read(const node *options)
{
    node *fields = node_new(NODE_MAP, NULL, NULL), *dates = node_new(NODE_LIST, "dates", NULL);
    for (const node *option = options->first; option; option = option->next) {
        if (same_name(option->key, "holidays"))
            for (const node *file = option->first; file; file = file->next)
                dates_from_file(file->text, dates);
        else if (same_name(option->key, "dates"))
            for (const node *date = value_list(option)->first; date; date = date->next)
                node_append(dates, (node *)node_copy(date, sizeof *date));
        else
            node_append(fields, (node *)node_copy(option, sizeof *option));
    }
    if (dates->first)
        node_append(fields, dates);
    return fields;
}

static void store_calendar(qshm_store *store, void *context)
{
    const addition *what = context;
    const request *asked = what->asked;
    const char *base_name = request_text(asked, "base");
    qshm_calendar_info *stored = NULL;
    qshm_calendar base = {0};
    qshm_error err;
    if (base_name) {
        require(store, QSHM_CALENDARS, base_name);
        cli_check(qshm_get_calendar(store, base_name, &stored, &err), &err);
        base = *stored->calendar;
        base.name = base.description = NULL;
    }
    qshm_calendar *calendar = define_calendar(what->fields, stored ? &base : NULL);
    calendar->name = asked->operands[0];
    bool replaced = qshm_get_calendar(store, calendar->name, NULL, NULL) == QSHM_OK;
    unsigned flags = (request_has(asked, "replace") ? QSHM_REPLACE : 0) |
                     (request_has(asked, "keep-next-fires") ? 0 : QSHM_UPDATE_TRIGGERS);
    qshm_status status = UNSTOPPED(qshm_add_calendar(store, calendar, flags, &err));
    qshm_free(stored);
    if (status == QSHM_EEXISTS)
        snprintf(err.hint, sizeof err.hint, "Add --replace to replace it.");
    node_check(asked->options, status, &err);
    const node *dates = node_get(what->fields, "dates");
    char *rest = dates ? cli_format(" with %s", text_count(node_count(dates), "date").text) : NULL;
    say(replaced ? "replaced calendar" : "added calendar", calendar->name, rest ? rest : "");
    free(rest);
}

static int add(const request *asked)
{
    session_define(asked, store_calendar, &(addition){asked, with_dates_read(asked->options)});
    return EXIT_SUCCESS;
}

static int remove_calendar(const request *asked)
{
    qshm_store *store = session_open(asked);
    qshm_error err;
    require(store, QSHM_CALENDARS, asked->operands[0]);
    CHANGE(qshm_remove_calendar(store, asked->operands[0], &err), &err);
    say("removed calendar", asked->operands[0], "");
    session_close(store);
    return EXIT_SUCCESS;
}

static int list(const request *asked)
{
    qshm_store *store = cli_open(request_dir(asked), QSHM_OPEN_VIEW);
    for (const char **name = sorted_keys(store, QSHM_CALENDARS, NULL, NULL); *name; name++) {
        text_put(stdout, *name);
        putchar('\n');
    }
    qshm_close(store);
    return EXIT_SUCCESS;
}

static int show(const request *asked)
{
    qshm_store *store = cli_open(request_dir(asked), QSHM_OPEN_VIEW);
    require(store, QSHM_CALENDARS, asked->operands[0]);
    yaml_emitter_t out;
    emit_begin(&out);
    export_calendars(&out, store, (const char *const *)asked->operands);
    emit_end(&out);
    qshm_close(store);
    return EXIT_SUCCESS;
}

#define ONE_CALENDAR .operand = "the name of a calendar", .least = 1, .most = 1

const command calendar_add_command = {
    .name = "calendar add",
    .summary = "Add a calendar of times that triggers skip",
    .run = add,
    .options = "holidays* replace keep-next-fires",
    .fields = {calendar_fields},
    ONE_CALENDAR,
    .help = "Usage: qctl calendar add NAME EXCLUSION... [--tz ZONE] [--replace]\n"
            "A trigger that is added with --calendar NAME skips all that it excludes.\n"
            "\n  --holidays FILE       one date on each line, with or without a name beside it\n"
            "  --dates LIST          2030-12-24,2030-12-31\n"
            "  --annual LIST         01-01,12-25 in every year\n"
            "  --monthly LIST        1,15,28-31 of every month\n"
            "  --weekly LIST         sat,sun\n"
            "  --daily 22:00-06:00   with both ends; with --invert, the rest of the day\n"
            "  --cron EXPR           each time that it matches\n"
            "  --base NAME           also what that calendar excludes now\n"
            "  --tz ZONE, --description TEXT\n"
            "  --replace             and move the next fires of its triggers to suit,\n"
            "                        unless --keep-next-fires is given\n"
            "\nExample:\n"
            "  qctl calendar add closed --holidays holidays.txt --weekly sat,sun\n",
};

const command calendar_rm_command = {
    .name = "calendar rm",
    .aliases = " remove delete del ",
    .summary = "Remove a calendar that no trigger uses",
    .run = remove_calendar,
    ONE_CALENDAR,
    .help = "Usage: qctl calendar rm NAME\nRemoves a calendar that no trigger uses.\n"
            "\nExample:\n  qctl calendar rm closed\n",
};

const command calendar_list_command = {
    .name = "calendar list",
    .aliases = " ls ",
    .summary = "List the names of the calendars",
    .run = list,
    .help = "Usage: qctl calendar list\nLists their names. \"qstat calendars\" tells more.\n"
            "\nExample:\n  qctl calendar list\n",
};

const command calendar_show_command = {
    .name = "calendar show",
    .summary = "Write a calendar as YAML",
    .run = show,
    ONE_CALENDAR,
    .help = "Usage: qctl calendar show NAME\nWrites it as YAML, for \"qctl apply\".\n"
            "\nExample:\n  qctl calendar show closed\n",
};
