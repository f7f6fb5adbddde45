/* control.c - pause, resume, rm, reset and cancel. All that is named must exist before any of it
 * is touched. */
#include "cli/pattern.h"
#include "cli/suggest.h"
#include "cli/text.h"
#include "session.h"
#include "value.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

typedef qshm_status key_call(qshm_store *store, const char *key, qshm_error *err);
typedef qshm_status group_call(qshm_store *store, qshm_match match, const char *group,
                               qshm_error *err);

/* The one way in which the command line chose what to act on. */
typedef struct selection {
    qshm_subject subject; /* jobs or triggers */
    const char **keys;    /* ended by NULL; or else */
    const char *pattern;  /* a pattern of groups, which is NULL for --all */
    qshm_filter groups;
} selection;

static qshm_filter parse_pattern(const node *value)
{
    qshm_filter filter = {.size = sizeof filter};
    qshm_error err;
    char *text = node_copy(value->text, strlen(value->text));
    node_check(value, pattern_parse(text, &filter, &err), &err);
    return filter;
}

static selection select_targets(const request *asked)
{
    const node *triggers = node_get(asked->options, "trigger");
    const node *job_group = node_get(asked->options, "group");
    const node *trigger_group = node_get(asked->options, "trigger-group");
    int ways =
        !!asked->count + !!triggers + !!job_group + !!trigger_group + request_has(asked, "all");
    if (ways != 1)
        cli_misuse("%s %s\nSee \"qctl %s --help\".", asked->command->name,
                   ways ? "takes either jobs, or one option in their place" : "needs a job",
                   asked->command->name);
    selection chosen = {.subject = triggers || trigger_group ? QSHM_TRIGGERS : QSHM_JOBS,
                        .groups.size = sizeof chosen.groups};
    if (asked->count || triggers)
        chosen.keys = (const char **)(triggers ? value_command(triggers)
                                               : (const char *const *)asked->operands);
    if (job_group || trigger_group) {
        chosen.groups = parse_pattern(job_group ? job_group : trigger_group);
        chosen.pattern = (job_group ? job_group : trigger_group)->text;
    }
    return chosen;
}

static qshm_store *open_for(const request *asked, const selection *chosen)
{
    qshm_store *store = session_open(asked);
    for (const char **key = chosen->keys; key && *key; key++)
        require(store, chosen->subject, *key);
    return store;
}

static void say_done(const char *done, qshm_subject subject, const char *key, const char *rest)
{
    char before[32];
    snprintf(before, sizeof before, "%s %s", done, qshm_word(QSHM_WORDS_SUBJECT, subject));
    say(before, key, rest);
}

static void act_on_keys(qshm_store *store, const selection *chosen, key_call *call,
                        const char *done)
{
    qshm_error err;
    for (const char **key = chosen->keys; key && *key; key++) {
        CHANGE(call(store, *key, &err), &err);
        say_done(done, chosen->subject, *key, "");
    }
}

static void warn_of_targets(qshm_store *store, const selection *chosen)
{
    bool one_job = chosen->keys && chosen->subject == QSHM_JOBS && !chosen->keys[1];
    warn_if_unserved(store, one_job ? chosen->keys[0] : NULL);
}

typedef struct census {
    qshm_subject subject;
    uint64_t members, groups; /* groups count if they have members, or are paused */
} census;

static void count_group(void *context, qshm_item item)
{
    census *so_far = context;
    bool of_jobs = so_far->subject == QSHM_JOBS;
    uint32_t members = of_jobs ? item.group->jobs : item.group->triggers;
    so_far->members += members;
    so_far->groups += members || (of_jobs ? item.group->jobs_paused : item.group->triggers_paused);
}

static qshm_error no_such_group(qshm_store *store, const selection *chosen)
{
    qshm_error err;
    cli_set_error(&err, QSHM_ENOTFOUND,
                  "no %s is in a group that matches \"%s\"\n"
                  "\"qstat groups\" lists the groups.",
                  qshm_word(QSHM_WORDS_SUBJECT, chosen->subject), chosen->pattern);
    suggestion nearest = {.typed = chosen->groups.group};
    for (const char **name = sorted_keys(store, QSHM_GROUPS, NULL, NULL); *name; name++)
        if (strcmp(*name, chosen->pattern) != 0)
            suggest_offer(&nearest, *name);
    suggest_hint(&nearest, &err);
    return err;
}

/* A group may be paused by name before it has members, so that they start paused. */
static void act_on_groups(qshm_store *store, const selection *chosen, group_call *call,
                          bool pausing)
{
    census found = {.subject = chosen->subject};
    each_item(store, QSHM_GROUPS, &chosen->groups, count_group, &found);
    qshm_error err = found.groups ? (qshm_error){0} : no_such_group(store, chosen);
    if (!found.groups && !(pausing && chosen->groups.match == QSHM_EQUALS))
        cli_check(err.status, &err);
    if (!found.groups)
        cli_warn("%s; any that are added will start paused\n%s", err.message, err.hint);
    CHANGE(call(store, chosen->groups.match, chosen->groups.group, &err), &err);
    char *rest = cli_format(
        " (%s)", text_count(found.members, qshm_word(QSHM_WORDS_SUBJECT, chosen->subject)).text);
    say(pausing ? "paused group" : "resumed group", chosen->pattern, rest);
    free(rest);
}

static int pause_or_resume(const request *asked)
{
    static key_call *const key_calls[2][2] = {{qshm_resume_job, qshm_resume_trigger},
                                              {qshm_pause_job, qshm_pause_trigger}};
    static group_call *const group_calls[2][2] = {
        {qshm_resume_job_groups, qshm_resume_trigger_groups},
        {qshm_pause_job_groups, qshm_pause_trigger_groups}};
    selection chosen = select_targets(asked);
    qshm_store *store = open_for(asked, &chosen);
    bool pausing = strcmp(asked->command->name, "pause") == 0;
    bool triggers = chosen.subject == QSHM_TRIGGERS;
    qshm_error err;
    if (chosen.keys) {
        act_on_keys(store, &chosen, key_calls[pausing][triggers], pausing ? "paused" : "resumed");
    } else if (chosen.pattern) {
        act_on_groups(store, &chosen, group_calls[pausing][triggers], pausing);
    } else {
        CHANGE((pausing ? qshm_pause_all : qshm_resume_all)(store, &err), &err);
        puts(pausing ? "paused everything, and all that is added until \"qctl resume --all\""
                     : "resumed everything");
    }
    if (!pausing)
        warn_of_targets(store, &chosen);
    session_close(store);
    return EXIT_SUCCESS;
}

static void say_removed(void *context, qshm_subject subject, const char *key, qshm_change change)
{
    cli_allow_stops();
    if (change == QSHM_REMOVED && (subject == QSHM_JOBS || subject == *(qshm_subject *)context))
        say_done("removed", subject, key, "");
}

static int remove_targets(const request *asked)
{
    selection chosen = select_targets(asked);
    qshm_store *store = open_for(asked, &chosen);
    if (request_has(asked, "all") && isatty(STDIN_FILENO))
        confirm(asked, "remove every job");
    if (!chosen.keys)
        chosen.keys = sorted_keys(store, chosen.subject, &chosen.groups, NULL);
    qshm_error err;
    if (chosen.pattern && !*chosen.keys) {
        err = no_such_group(store, &chosen);
        cli_check(err.status, &err);
    }
    qshm_batch *batch = NULL;
    cli_check(qshm_batch_open(store, NULL, &batch, &err), &err);
    for (const char **key = chosen.keys; *key; key++) {
        qshm_status status = chosen.subject == QSHM_JOBS
                                 ? qshm_batch_remove_job(batch, *key, &err)
                                 : qshm_batch_remove_trigger(batch, *key, &err);
        cli_check(status == QSHM_EEXISTS ? QSHM_OK : status, &err); /* it was named twice */
    }
    CHANGE(qshm_batch_commit(batch, 0, say_removed, &chosen.subject, &err), &err);
    qshm_batch_close(batch);
    session_close(store);
    return EXIT_SUCCESS;
}

static int reset(const request *asked)
{
    selection chosen = select_targets(asked);
    qshm_store *store = open_for(asked, &chosen);
    act_on_keys(store, &chosen, chosen.subject == QSHM_JOBS ? qshm_reset_job : qshm_reset_trigger,
                "reset");
    warn_of_targets(store, &chosen);
    session_close(store);
    return EXIT_SUCCESS;
}

static void count_item(void *context, qshm_item item)
{
    (void)item;
    ++*(size_t *)context;
}

static int cancel(const request *asked)
{
    const node *run = node_get(asked->options, "run");
    uint64_t run_id = run ? (uint64_t)value_number(run, 1, INT64_MAX) : 0;
    qshm_store *store = session_open(asked);
    for (char **job = asked->operands; *job; job++) {
        size_t running = 0; /* a run outlives the removal of its job */
        each_item(store, QSHM_RUNS,
                  &(qshm_filter){sizeof(qshm_filter), .job = *job, .running = true}, count_item,
                  &running);
        if (!running)
            require(store, QSHM_JOBS, *job);
    }
    for (char **job = asked->operands; *job; job++) {
        uint32_t count = 0;
        qshm_error err;
        CHANGE(qshm_cancel(store, *job, run_id, &count, &err), &err);
        if (run && !count)
            cli_die("the job \"%s\" has no run %" PRIu64
                    " going on\n\"qstat runs\" lists the runs.",
                    *job, run_id);
        char before[80];
        snprintf(before, sizeof before, "cancelled %s of job", text_count(count, "run").text);
        say(count ? before : "nothing is running for job", *job, "");
    }
    session_close(store);
    return EXIT_SUCCESS;
}

#define CHOOSING "trigger* group= trigger-group= all"
#define CHOOSING_HELP(name)                                                                        \
    "Usage: qctl " name " JOB...\n"                                                                \
    "       qctl " name " --trigger KEY | --all\n"                                                 \
    "       qctl " name " --group PATTERN | --trigger-group PATTERN\n"
#define PATTERN_HELP                                                                               \
    "\n--group chooses groups of jobs, and --trigger-group groups of triggers. PATTERN\n"          \
    "is a name, or has a * at either end: etl, 'etl*', '*-eu', '*daily*'.\n\nExamples:\n"

const command pause_command = {
    .name = "pause",
    .aliases = " disable suspend ",
    .summary = "Stop firing jobs, triggers or groups",
    .run = pause_or_resume,
    .options = CHOOSING,
    .most = -1,
    .help = CHOOSING_HELP("pause") "Runs that have started go on. What is added to a paused group "
                                   "starts paused.\n" PATTERN_HELP "  qctl pause report\n"
                                   "  qctl pause --group 'etl*'\n",
};

const command resume_command = {
    .name = "resume",
    .aliases = " enable unpause ",
    .summary = "Fire them again",
    .run = pause_or_resume,
    .options = CHOOSING,
    .most = -1,
    .help = CHOOSING_HELP("resume") "Times that were missed meanwhile follow each trigger's "
                                    "misfire policy.\n" PATTERN_HELP "  qctl resume report\n"
                                    "  qctl resume --all\n",
};

const command rm_command = {
    .name = "rm",
    .aliases = " remove delete del ",
    .summary = "Remove jobs, triggers or groups",
    .run = remove_targets,
    .options = CHOOSING " yes y",
    .most = -1,
    .help = CHOOSING_HELP("rm") "A job takes its triggers along, and goes with its last one unless "
                                "it is durable.\nRuns that have started go on. On a terminal, "
                                "--all asks first, unless --yes.\n" PATTERN_HELP
                                "  qctl rm report tick\n"
                                "  qctl rm --trigger etl/load-weekend\n",
};

const command reset_command = {
    .name = "reset",
    .summary = "Let a job's triggers out of the error state",
    .run = reset,
    .options = "trigger*",
    .most = -1,
    .help = "Usage: qctl reset JOB... | --trigger KEY\n"
            "Lets triggers out of the error state. \"qstat show JOB\" tells how they got there.\n"
            "\nExample:\n  qctl reset report\n",
};

const command cancel_command = {
    .name = "cancel",
    .aliases = " kill stop ",
    .summary = "Stop the runs of a job",
    .run = cancel,
    .options = "run=",
    .operand = "a job",
    .least = 1,
    .most = -1,
    .help = "Usage: qctl cancel JOB... [--run ID]\n"
            "Stops the job's runs and drops its pending retries; its schedule goes on.\n"
            "A command gets TERM, then KILL. A handler is only asked to stop.\n"
            "\n  --run ID   only this run\n"
            "\nExample:\n  qctl cancel report\n",
};
