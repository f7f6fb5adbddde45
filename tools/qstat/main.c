/* main.c - reads the command line, opens the store and runs one command. An option that the command
 * would ignore is misuse, so that no listing looks filtered when it is not. */
#include "commands.h"

#include "cli/attach.h"
#include "cli/message.h"
#include "cli/pattern.h"
#include "cli/suggest.h"
#include "help.h"
#include "phrase.h"
#include "terminal.h"

#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define INTERVAL_MIN_MS 50
#define INTERVAL_MAX_MS 3600000

/* Each option has a letter; only those in SHORT_OPTIONS can be typed as one. */
#define SHORT_OPTIONS ":ag:fhn:q:V"
static const struct option options[] = {
    {"after", required_argument, NULL, 'A'},    {"all", no_argument, NULL, 'a'},
    {"color", required_argument, NULL, 'c'},    {"failed", no_argument, NULL, 'x'},
    {"failing", no_argument, NULL, 'X'},        {"follow", no_argument, NULL, 'f'},
    {"format", required_argument, NULL, 'F'},   {"grace", required_argument, NULL, 'G'},
    {"group", required_argument, NULL, 'g'},    {"help", no_argument, NULL, 'h'},
    {"interval", required_argument, NULL, 'i'}, {"job", required_argument, NULL, 'J'},
    {"json", no_argument, NULL, 'j'},           {"kind", required_argument, NULL, 'k'},
    {"limit", required_argument, NULL, 'n'},    {"msgpack", no_argument, NULL, 'm'},
    {"names", no_argument, NULL, 'N'},          {"outcome", required_argument, NULL, 'o'},
    {"queue", required_argument, NULL, 'q'},    {"raw", no_argument, NULL, 'R'},
    {"run", required_argument, NULL, 'r'},      {"show-env", no_argument, NULL, 'e'},
    {"since", required_argument, NULL, 'S'},    {"state", required_argument, NULL, 's'},
    {"version", no_argument, NULL, 'V'},        {0}};

typedef struct command {
    const char *name;
    int (*run)(view *);
    const char *letters; /* of the options that it takes; with J, it takes a job */
    const char *words;   /* what its --state, --outcome or --kind may be */
    qshm_subject subject;
    bool needs_job, needs_no_store;
} command;

static const command commands[] = {
    {"overview", command_overview, .letters = "je"},
    {"jobs", command_list, "jnagqsXeN",
     ",waiting,running,acquired,paused,error,complete,unscheduled,", .subject = QSHM_JOBS},
    {"triggers", command_list, "jnagqsJN",
     ",waiting,acquired,blocked,paused,paused_blocked,complete,error,", .subject = QSHM_TRIGGERS},
    {"runs", command_list, "jnagoxSJ", ",running,ok,failed,timeout,cancelled,crashed,skipped,",
     .subject = QSHM_RUNS},
    {"workers", command_list, "jnaqs", ",idle,busy,stopped,dead,", .subject = QSHM_WORKERS},
    {"groups", command_list, "jnagN", .subject = QSHM_GROUPS},
    {"calendars", command_list, "jnaN", .subject = QSHM_CALENDARS},
    {"queues", command_list, "jnaN", .subject = QSHM_QUEUES},
    {"show", command_show, "jnaSeJ", .needs_job = true},
    {"logs", command_logs, "nafrRSJ", .needs_job = true},
    {"events", command_events, "jnafgkASJ",
     ",scheduled,fired,completed,misfired,paused,resumed,recovered,removed,",
     .subject = QSHM_EVENTS},
    {"top", command_top, .letters = "i"},
    {"health", command_health, "jG", .needs_no_store = true},
    {"metrics", command_metrics, "nag", .needs_no_store = true},
    {"dump", command_dump, .letters = "jmFe"},
};

static const command *find_command(const char *name)
{
    suggestion near = {.typed = name};
    for (size_t i = 0; i < sizeof commands / sizeof *commands; i++) {
        if (strcasecmp(name, commands[i].name) == 0)
            return &commands[i];
        suggest_offer(&near, commands[i].name);
    }
    if (*near.best)
        cli_misuse("unknown command \"%s\"\nDid you mean \"%s\"?", name, near.best);
    cli_misuse("unknown command \"%s\"\nFor a job, use: qstat show JOB. See: qstat --help", name);
}

static uint64_t parse_number(const char *option, const char *text, uint64_t least)
{
    char *end;
    errno = 0;
    uint64_t number = strtoull(text, &end, 10);
    if (!isdigit((unsigned char)*text) || *end || errno || number < least)
        cli_misuse("--%s needs a whole number from %d up, not \"%s\"", option, (int)least, text);
    return number;
}

static int64_t parse_duration(const char *option, const char *text, int64_t least, int64_t most)
{
    int64_t ms;
    qshm_error err;
    if (qshm_parse_duration(text, &ms, &err) != QSHM_OK)
        cli_misuse("--%s: %s\n%s", option, err.message, err.hint);
    if (ms < least || ms > most)
        cli_misuse("--%s: \"%s\" is too %s\nGive at %s %s.", option, text,
                   ms < least ? "short" : "long", ms < least ? "least" : "most",
                   text_duration(ms < least ? least : most).text);
    return ms;
}

static int64_t parse_since(const char *text)
{
    int64_t now_ms = wall_ms(), ms;
    size_t length = strlen(text);
    if (length > 3 && strcasecmp(text + length - 3, "ago") == 0)
        length -= 3;
    char *span = cli_must(strndup(text, length));
    bool relative = qshm_parse_duration(span + (*span == '-'), &ms, NULL) == QSHM_OK;
    free(span);
    if (relative)
        return ms < now_ms ? now_ms - ms : 1;
    qshm_error err;
    if (qshm_parse_time(text, NULL, now_ms, &ms, &err) != QSHM_OK)
        cli_misuse(
            "--since: %s\nGive a time, such as '2027-03-01 09:00', or a duration, such as 12h.",
            err.message);
    /* A bare time of day is read as the next one, but here it means the last. */
    if (ms > now_ms)
        qshm_parse_time(text, NULL, now_ms - 86400000, &ms, NULL);
    if (ms > now_ms)
        cli_misuse("--since: \"%s\" is in the future", text);
    return ms;
}

/* Adds the words of "Paused,error" to those that the request wants. */
static void parse_words(request *asked, const command *c, const char *option, const char *text)
{
    static char chosen[256] = ",";
    for (const char *rest = text;; rest++) {
        char word[32];
        int length = (int)strcspn(rest, ",");
        snprintf(word, sizeof word, ",%.*s,", length, rest);
        for (char *letter = word; *letter; letter++)
            *letter = (char)(*letter == '-' ? '_' : tolower((unsigned char)*letter));
        if (!strstr(c->words, word))
            cli_misuse("unknown %s \"%.*s\"\nUse some of: %.*s", option, length, rest,
                       (int)strlen(c->words) - 2, c->words + 1);
        if (!strstr(chosen, word))
            phrase_add(chosen, sizeof chosen, "%s", word + 1);
        rest += length;
        if (!*rest)
            break;
    }
    asked->word_field = option;
    asked->words = chosen;
}

static void parse_group(request *asked, char *pattern)
{
    qshm_error err;
    if (pattern_parse(pattern, &asked->groups, &err) != QSHM_OK)
        cli_misuse("--group: %s\n%s", err.message, err.hint);
}

/* Returns the place of `text` among the choices. */
static int parse_choice(const char *option, const char *text, const char *const *choices)
{
    char known[64] = "";
    for (int i = 0; choices[i]; i++) {
        if (strcasecmp(text, choices[i]) == 0)
            return i;
        phrase_add(known, sizeof known, "%s%s", i ? ", " : "", choices[i]);
    }
    cli_misuse("--%s cannot be \"%s\"\nUse one of: %s.", option, text, known);
}

static void apply(request *asked, const command *c, const struct option *option, char *value)
{
    const char *name = option->name;
    switch (option->val) {
    case 'A':
        asked->after = parse_number(name, value, 0);
        asked->after_given = true;
        break;
    case 'a':
        asked->limit = UINT64_MAX;
        break;
    case 'c':
        asked->colour =
            parse_choice(name, value, (const char *[]){"auto", "always", "never", NULL});
        break;
    case 'e':
        asked->show_env = true;
        break;
    case 'f':
        asked->follow = true;
        break;
    case 'F':
        asked->msgpack = parse_choice(name, value, (const char *[]){"json", "msgpack", NULL});
        break;
    case 'g':
        parse_group(asked, value);
        break;
    case 'G':
        asked->grace_ms = parse_duration(name, value, 1, INT64_MAX);
        break;
    case 'i':
        asked->interval_ms = parse_duration(name, value, INTERVAL_MIN_MS, INTERVAL_MAX_MS);
        break;
    case 'j':
        asked->json = true;
        break;
    case 'J':
        asked->job = value;
        break;
    case 'm':
        asked->msgpack = true;
        break;
    case 'n':
        asked->limit = parse_number(name, value, 1);
        break;
    case 'N':
        asked->names = true;
        break;
    case 'q':
        asked->queue = value;
        break;
    case 'r':
        asked->run_id = parse_number(name, value, 1);
        break;
    case 'R':
        asked->raw = true;
        break;
    case 'S':
        asked->since_ms = parse_since(value);
        break;
    case 'x':
        parse_words(asked, c, "outcome", "failed,timeout,crashed");
        break;
    case 'X':
        asked->failing = true;
        break;
    default:
        parse_words(asked, c, name, value);
    }
}

static const struct option *next_option(int argc, char **argv)
{
    int letter = getopt_long(argc, argv, SHORT_OPTIONS, options, NULL);
    if (letter == '?' || letter == ':')
        suggest_option(letter, argv, options, "qstat --help");
    for (const struct option *option = options; option->name; option++)
        if (option->val == letter)
            return option;
    return NULL;
}

/* Options may stand before their command, so they are read twice: first only to find it. */
static const command *parse(int argc, char **argv, request *asked)
{
    bool help = false;
    for (const struct option *option; (option = next_option(argc, argv));) {
        help |= option->val == 'h';
        if (option->val == 'V') {
            printf("qstat %s\n", qshm_version());
            exit(cli_finish(EXIT_SUCCESS));
        }
    }
    char **words = argv + optind;
    if (help || (*words && strcmp(*words, "help") == 0)) {
        fputs(help_text, stdout);
        exit(cli_finish(EXIT_SUCCESS));
    }
    const command *c = find_command(*words ? *words++ : "overview");
    optind = 0;
    for (const struct option *option; (option = next_option(argc, argv));) {
        if (option->val != 'c' && !strchr(c->letters, option->val))
            cli_misuse("%s does not take --%s\nSee: qstat --help", c->name, option->name);
        apply(asked, c, option, optarg);
    }
    if (*words && !asked->job && strchr(c->letters, 'J'))
        asked->job = *words++;
    if (*words)
        cli_misuse("%s does not take the argument \"%s\"\nSee: qstat --help", c->name, *words);
    if (c->needs_job && !asked->job)
        cli_misuse("%s needs a job\nFor example: qstat %s backup", c->name, c->name);
    if (asked->json && (asked->msgpack || asked->names))
        cli_misuse("--json and --%s exclude each other\nGive only one of the two.",
                   asked->names ? "names" : "msgpack");
    asked->subject = c->subject;
    return c;
}

int main(int argc, char **argv)
{
    cli_start();
    signal(SIGPIPE, SIG_DFL); /* a reader that has had enough is no error, whatever was inherited */
    request asked = {.dir = cli_store_dir(&argc, argv)};
    const command *c = parse(argc, argv, &asked);
    terminal_setup(asked.colour);
    view v;
    int status = view_open(&v, &asked) || c->needs_no_store ? c->run(&v) : EXIT_FAILURE;
    if (v.error.status) {
        cli_report(&v.error);
        status = EXIT_FAILURE;
    }
    view_close(&v);
    return cli_finish(status);
}
