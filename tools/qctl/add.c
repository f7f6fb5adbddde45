/* add.c - qctl add: a job with a trigger, a job alone, or one more trigger for a job. */
#include "cli/advice.h"
#include "cli/text.h"
#include "definition.h"
#include "session.h"
#include "value.h"

#include <string.h>

typedef struct addition {
    const char *key;
    const qshm_job *job; /* either may be NULL */
    const qshm_trigger *trigger;
    unsigned flags;
} addition;

static void explain_refusal(qshm_store *store, const addition *what, qshm_error *err)
{
    if (err->status == QSHM_EEXISTS)
        snprintf(err->hint, sizeof err->hint, "Add --replace to replace it%s.",
                 what->job ? "" : ", or --trigger KEY for one more trigger");
    if (err->status == QSHM_ENOTFOUND && what->trigger && what->trigger->calendar)
        require(store, QSHM_CALENDARS, what->trigger->calendar);
    node_check(&(node){0}, err->status, err);
}

static bool is_paused(qshm_store *store, const qshm_trigger *trigger)
{
    qshm_trigger_info *info;
    if (!trigger || qshm_get_trigger(store, trigger->key, &info, NULL) != QSHM_OK)
        return false;
    bool paused = info->state == QSHM_PAUSED || info->state == QSHM_PAUSED_BLOCKED;
    qshm_free(info);
    return paused;
}

static void report(qshm_store *store, const addition *what, bool replaced, bool was_paused)
{
    char words[512] = "runs only when asked", next[40] = "";
    qshm_trigger_info *info = NULL;
    if (what->trigger) {
        qshm_describe(what->trigger, words, NULL, sizeof words, NULL);
        qshm_get_trigger(store, what->trigger->key, &info, NULL);
    }
    if (info && info->next_fire_ms)
        qshm_format_time(info->next_fire_ms, info->trigger->zone, next, sizeof next, NULL);
    char *rest = strstr(words, next) ? cli_format(": %s", words)
                                     : cli_format(": %s; next at %s", words, next);
    say(replaced ? (what->job ? "replaced job" : "replaced trigger")
                 : (what->job ? "added job" : "added trigger"),
        what->job || !what->trigger ? what->key : what->trigger->key, rest);
    free(rest);
    if (was_paused)
        cli_warn("it stays paused\n\"qctl resume\" lets it fire.");
    else if (is_paused(store, what->trigger))
        cli_warn("it starts paused, as its group or the whole store is\nSee \"qstat groups\".");
    else if (info && info->trigger->start_ms && info->next_fire_ms &&
             info->next_fire_ms + info->trigger->misfire_threshold_ms < wall_ms())
        cli_warn("%s is in the past, so it counts as missed: by default, it runs now", next);
    qshm_free(info);
}

static void store_addition(qshm_store *store, void *context)
{
    const addition *what = context;
    if (!what->job && qshm_get_job(store, what->key, NULL, NULL) == QSHM_ENOTFOUND)
        cli_misuse("there is no job \"%s\", and no command to make one of\n"
                   "Put the command at the end, after --.",
                   what->key);
    if (what->trigger && what->trigger->after)
        require(store, QSHM_JOBS, what->trigger->after);
    bool replaced = what->job || !what->trigger
                        ? qshm_get_job(store, what->key, NULL, NULL) == QSHM_OK
                        : qshm_get_trigger(store, what->trigger->key, NULL, NULL) == QSHM_OK;
    /* Only a declaration keeps a pause. To replace and then pause could let a fire slip through. */
    bool was_paused = what->flags & QSHM_REPLACE && is_paused(store, what->trigger);
    qshm_error err;
    if (UNSTOPPED(was_paused
                      ? qshm_declare(store, "qctl add", what->job, what->trigger, &err)
                      : qshm_add(store, what->job, what->trigger, what->flags, &err)) != QSHM_OK)
        explain_refusal(store, what, &err);
    report(store, what, replaced, was_paused);
    advice warnings = {0};
    if (what->job)
        advice_on_job(&warnings, what->job);
    if (what->trigger)
        advice_on_trigger(&warnings, what->trigger);
    advice_give(&warnings);
    advice_free(&warnings);
    warn_if_unserved(store, what->key);
}

static qshm_trigger trigger_of(const request *asked, const form *given)
{
    qshm_trigger trigger = define_trigger(given, asked->options);
    const char *key = request_text(asked, "trigger");
    const node *data = node_get(asked->options, "trigger-data");
    trigger.job = asked->operands[0];
    trigger.key = key ? key : trigger.job;
    trigger.description = request_text(asked, "trigger-description");
    if (data)
        trigger.data = value_data(data);
    return trigger;
}

static int add(const request *asked)
{
    form forms[] = {{.table = job_fields}, {.table = trigger_fields}};
    if (asked->words && !request_has(asked, "directory") && !request_has(asked, "dir"))
        node_append(asked->options, node_new(NODE_SCALAR, "directory", "."));
    form_fill(asked->options, forms, 2);
    qshm_job job = define_job(&forms[0], NULL);
    job.key = asked->operands[0];
    job.argv = (const char *const *)asked->words;
    if (job.argv && !job.path)
        job.path = getenv("PATH");
    bool has_job = job.argv || job.handler;
    bool has_trigger = forms[1].any || request_has(asked, "trigger") ||
                       request_has(asked, "trigger-data") ||
                       request_has(asked, "trigger-description");
    if (!has_job && (forms[0].any || !has_trigger))
        cli_misuse(
            "the job \"%s\" has no command\nPut it at the end, after --, or name a --handler.",
            job.key);
    if (!has_trigger && !job.durable)
        cli_misuse(
            "the job \"%s\" has no schedule\nGive one of --cron, --every, --at, --in, --after "
            "and --boot; or --durable, for a job that only \"qctl run\" starts.",
            job.key);
    qshm_trigger trigger = has_trigger ? trigger_of(asked, &forms[1]) : (qshm_trigger){0};
    addition what = {job.key, has_job ? &job : NULL, has_trigger ? &trigger : NULL,
                     request_has(asked, "replace") ? QSHM_REPLACE : 0};
    session_define(asked, store_addition, &what);
    return EXIT_SUCCESS;
}

const command add_command = {
    .name = "add",
    .summary = "Add a job, or another trigger for a job",
    .run = add,
    .options = "replace trigger= trigger-data= trigger-description=",
    .fields = {job_fields, trigger_fields},
    .operand = "a name for the job",
    .least = 1,
    .most = 1,
    .runs_program = true,
    .help = "Usage: qctl add JOB SCHEDULE [OPTION...] -- COMMAND [ARG...]\n"
            "       qctl add JOB SCHEDULE [OPTION...] --handler NAME\n"
            "       qctl add JOB SCHEDULE --trigger KEY      (one more trigger for JOB)\n"
            "JOB is NAME or GROUP/NAME. The command runs with no shell, in this directory\n"
            "and with this PATH.\n"
            "\nSchedule:\n"
            "  --cron EXPR              five fields for Unix cron, six or seven for Quartz\n"
            "  --every DURATION         90s, 1h30m, 2d; also '3 months', '1 year'\n"
            "    --between 09:00-17:00  only in these hours, starting afresh each day\n"
            "    --weekdays mon-fri     only on these days\n"
            "  --calendar-interval 'N days|weeks|months|years'   at the same local time\n"
            "  --at TIME, --in DURATION once; with another schedule, its start\n"
            "  --after JOB              when JOB ends; --on success (default), failure or end\n"
            "  --boot                   once in each boot of the host\n"
            "  --durable                keep the job with no trigger; it needs no schedule\n"
            "\nTrigger:\n"
            "  --tz ZONE                such as Europe/Berlin (default: the local zone)\n"
            "  --start TIME, --end TIME, --count FIRES\n"
            "  --calendar NAME          skip the times that this calendar excludes\n"
            "  --priority N             higher goes first among equal times (5)\n"
            "  --misfire POLICY         once (default), do-nothing, ignore, or Quartz's\n"
            "  --misfire-threshold DURATION   how late a fire must be to count as missed (5s)\n"
            "  --jitter DURATION        delay each fire by up to this\n"
            "  --trigger KEY            the trigger's key (default: the job's)\n"
            "  --trigger-data JSON, --trigger-description TEXT\n"
            "\nJob:\n"
            "  --replace                replace a job or trigger that has this key\n"
            "  --queue NAME             (default: commands, or the handler's name)\n"
            "  --allow-overlap          let it start while it is running\n"
            "  --recover                run it again if its worker dies\n"
            "  --timeout DURATION\n"
            "  --retries N              with --retry-delay (1s), doubled up to\n"
            "                           --retry-max-delay (1h)\n"
            "  --user NAME              needs a pool that runs as root\n"
            "  --env NAME=VALUE         may be repeated\n"
            "  --directory DIR, --path PATH, --input TEXT, --mail-to ADDRESS\n"
            "  --data JSON              an object; --persist-data keeps what a run returns\n"
            "  --description TEXT\n"
            "\nExamples:\n"
            "  qctl add tick --every 1s -- date\n"
            "  qctl add etl/load --cron '30 2 * * MON-FRI' --tz Europe/Berlin -- ./load.sh\n"
            "  qctl add etl/load --trigger etl/load-weekend --cron '0 6 * * SAT'\n"
            "  qctl add etl/alert --after etl/load --on failure -- sh -c 'echo failed | wall'\n"
            "  qctl add reminder --at '2030-03-01 09:00' --handler mail --data '{\"to\": 17}'\n",
};
