/* load.c - qctl import and qctl apply: a file declares its jobs, and is their source.
 * The file is read before the store is opened, so root may name one that the owner cannot read. */
#include "cli/declare.h"
#include "cli/import.h"
#include "cli/text.h"
#include "definition.h"
#include "document.h"
#include "session.h"
#include "value.h"

#include <libgen.h>
#include <pwd.h>
#include <string.h>
#include <unistd.h>

#define YAML_BYTES_MAX (1U << 30)

typedef struct loader {
    unsigned flags;
    const crontab *table; /* for import; the rest is for apply */
    textfile file;
    const char *source, *directory;
    declaration set;
    json_t *references; /* the first line of each name that the store lacks, quoted as in errors */
} loader;

static void import_table(qshm_store *store, void *context)
{
    const loader *self = context;
    qshm_error err;
    session_check(import_declare(store, self->table, self->flags, stdout, &err), &err);
    if (!(self->flags & QSHM_DRY_RUN))
        warn_if_unserved(store, NULL);
}

static int import(const request *asked)
{
    crontab_options options = {.system = request_has(asked, "system"),
                               .user = request_text(asked, "user"),
                               .queue = request_text(asked, "queue"),
                               .source = request_text(asked, "source")};
    if (options.system && options.user)
        cli_misuse(
            "--system and --user exclude each other\nUse --system if each line names a user.");
    if (!options.system && !options.user) {
        if (geteuid() == 0)
            cli_misuse("root must say whose crontab %s is, lest its commands run as root\nAdd "
                       "--user NAME, or --system if each line names a user.",
                       asked->operands[0]);
        const struct passwd *caller = getpwuid(geteuid());
        options.user = caller ? node_copy(caller->pw_name, strlen(caller->pw_name)) : NULL;
    }
    crontab *table = NULL;
    qshm_error err;
    cli_check(import_read(asked->operands[0], &options, &table, &err), &err);
    loader self = {.flags = request_has(asked, "dry-run") ? QSHM_DRY_RUN : 0, .table = table};
    session_define(asked, import_table, &self);
    crontab_free(table);
    return EXIT_SUCCESS;
}

/* Keys that only files have. */
static const field more_job_fields[] = {{.name = "triggers"}, {.name = "complete"}, {0}};
static const field more_trigger_fields[] = {{.name = "complete"}, {0}};
static const field queue_fields[] = {{.name = "name"}, {.name = "limit"}, {0}};

/* An entry is named by its own key or, in a map of entries, by the map's. */
static const char *name_of(const node *entry, const char *own, const char *subject)
{
    if (!own && !entry->key)
        node_die(entry, "the %s has no name\nAdd \"name: NAME\".", subject);
    if (own && entry->key && strcmp(own, entry->key) != 0)
        node_die(entry, "the %s has a second name, \"%s\"\nRemove one.", subject, own);
    return own ? own : entry->key;
}

static void check_declared(const node *entry, qshm_status status, qshm_error *err)
{
    node_check(&(node){.file = entry->file, .line = entry->line}, status, err);
}

/* The rest of the file may yet declare it, so only the commit can tell that it is missing. */
static void note_reference(loader *self, qshm_subject subject, const char *name, unsigned line)
{
    if (!name || (subject == QSHM_JOBS
                      ? qshm_get_job(self->set.store, name, NULL, NULL)
                      : qshm_get_calendar(self->set.store, name, NULL, NULL)) != QSHM_ENOTFOUND)
        return;
    char *quoted = cli_format("%s \"%s%s\"", qshm_word(QSHM_WORDS_SUBJECT, subject),
                              subject == QSHM_JOBS && !strchr(name, '/') ? "DEFAULT/" : "", name);
    if (!json_object_get(self->references, quoted))
        json_object_set_new_nocheck(self->references, quoted, json_integer(line));
    free(quoted);
}

static void check_commit(const loader *self, qshm_status status, qshm_error *err)
{
    if (status == QSHM_OK)
        return;
    for (void *at = json_object_iter(self->references); at && status == QSHM_ENOTFOUND;
         at = json_object_iter_next(self->references, at))
        if (strstr(err->message, json_object_iter_key(at))) {
            node where = {.file = self->file.name,
                          .line = (unsigned)json_integer_value(json_object_iter_value(at))};
            node_die(&where, "%s\nCorrect the name, or declare it in this file.", err->message);
        }
    cli_prefix_error(err, "%s", self->file.name);
    session_check(status, err);
}

/* A trigger that had finished when it was exported is kept where it is, and not made anew. */
static bool apply_trigger(loader *self, const node *entry, const qshm_trigger *trigger,
                          const node *complete)
{
    if (complete && value_flag(complete) &&
        qshm_get_trigger(self->set.store, trigger->key, NULL, NULL) == QSHM_ENOTFOUND)
        return false;
    qshm_error err;
    self->set.advice.line = entry->line;
    check_declared(entry, declare_trigger(&self->set, trigger, &err), &err);
    note_reference(self, QSHM_CALENDARS, trigger->calendar, entry->line);
    note_reference(self, QSHM_JOBS, trigger->after, entry->line);
    return true;
}

/* `job` is NULL for an entry of the top level, which names its own. */
static bool apply_listed_trigger(loader *self, const node *entry, const char *job)
{
    form forms[] = {{.table = trigger_fields}, {.table = more_trigger_fields}};
    form_fill(entry, forms, 2);
    qshm_trigger trigger = define_trigger(&forms[0], entry);
    if (!job && !trigger.job)
        node_die(entry, "the trigger has no job\nAdd \"job: NAME\".");
    if (job && trigger.job)
        node_die(form_get(&forms[0], "job"), "the trigger stands under its job\nRemove this.");
    note_reference(self, QSHM_JOBS, trigger.job, entry->line);
    if (job)
        trigger.job = job;
    else if (entry->key)
        trigger.key = name_of(entry, trigger.key, "trigger");
    trigger.key = trigger.key ? trigger.key : trigger.job;
    return apply_trigger(self, entry, &trigger, form_get(&forms[1], "complete"));
}

static void apply_lone_trigger(void *context, const node *entry)
{
    apply_listed_trigger(context, entry, NULL);
}

static void apply_job(void *context, const node *entry)
{
    loader *self = context;
    form forms[] = {{.table = job_fields}, {.table = trigger_fields}, {.table = more_job_fields}};
    form_fill(entry, forms, 3);
    qshm_job job = define_job(&forms[0], self->directory);
    job.key = name_of(entry, job.key, "job");
    const node *list = form_get(&forms[2], "triggers");
    if (list && list->kind != NODE_LIST)
        node_die(list, "a list must follow\nStart each trigger with \"- \".");
    if (form_get(&forms[1], "job"))
        node_die(form_get(&forms[1], "job"), "only a trigger has this key\nWrite \"name: NAME\".");
    size_t given = forms[1].any + (list ? node_count(list) : 0), declared = 0;
    if (forms[1].any) {
        qshm_trigger trigger = define_trigger(&forms[1], entry);
        trigger.key = trigger.job = job.key;
        declared += apply_trigger(self, entry, &trigger, form_get(&forms[2], "complete"));
    }
    for (const node *item = list ? list->first : NULL; item; item = item->next)
        declared += apply_listed_trigger(self, item, job.key);
    if (given && !declared && !job.durable) /* it would have gone with its last trigger */
        return;
    qshm_error err;
    self->set.advice.line = entry->line;
    check_declared(entry, declare_job(&self->set, &job, &err), &err);
    if (!given && !job.durable)
        advice_add(
            &self->set.advice,
            "the job \"%s\" has no schedule of its own\nIf that is meant, add \"durable: true\".",
            job.key);
}

static void apply_calendar(void *context, const node *entry)
{
    loader *self = context;
    qshm_calendar *calendar = define_calendar(entry, NULL);
    calendar->name = name_of(entry, calendar->name, "calendar");
    qshm_error err;
    check_declared(entry, declare_calendar(&self->set, calendar, &err), &err);
}

static void apply_queue(void *context, const node *entry)
{
    loader *self = context;
    form given = {.table = queue_fields};
    form_fill(entry, &given, 1);
    const node *own = form_get(&given, "name"), *limit = form_get(&given, "limit");
    const char *name = name_of(entry, own ? value_text(own) : NULL, "queue");
    if (!limit)
        node_die(entry, "the queue \"%s\" has no limit\nAdd \"limit: N\"; 0 means none.", name);
    qshm_error err;
    check_declared(
        entry, declare_queue(&self->set, name, (uint32_t)value_number(limit, 0, UINT32_MAX), &err),
        &err);
}

static void apply_file(qshm_store *store, void *context)
{
    static const section sections[] = {{"jobs", apply_job},
                                       {"triggers", apply_lone_trigger},
                                       {"calendars", apply_calendar},
                                       {"queues", apply_queue},
                                       {0}};
    loader *self = context;
    qshm_error err;
    cli_check(declare_begin(&self->set, store, self->source, &err), &err);
    self->set.advice.file = self->file.name;
    self->references = cli_must(json_object());
    document_read(&self->file, sections, self);
    check_commit(self, declare_commit(&self->set, self->flags, stdout, &err), &err);
    json_decref(self->references);
    declare_end(&self->set);
    if (!(self->flags & QSHM_DRY_RUN))
        warn_if_unserved(store, NULL);
}

static int apply(const request *asked)
{
    loader self = {.flags = QSHM_UPDATE_TRIGGERS |
                            (request_has(asked, "dry-run") ? QSHM_DRY_RUN : 0) |
                            (request_has(asked, "prune") ? QSHM_PRUNE : 0),
                   .source = request_text(asked, "source")};
    qshm_error err;
    cli_check(textfile_read(asked->operands[0], YAML_BYTES_MAX, &self.file, &err), &err);
    const char *path = self.file.path;
    if (!path && !self.source && (self.flags & QSHM_PRUNE))
        cli_misuse("a pipe has no name, so --prune cannot tell what it declared before\n"
                   "Give it one with --source NAME, each time.");
    self.source = self.source ? self.source : path ? path : "standard input";
    self.directory = path ? dirname(node_copy(path, strlen(path))) : NULL;
    session_define(asked, apply_file, &self);
    textfile_free(&self.file);
    return EXIT_SUCCESS;
}

const command import_command = {
    .name = "import",
    .summary = "Make the jobs follow a crontab",
    .run = import,
    .options = "system user= dry-run queue= source=",
    .operand = "a crontab file, or - for standard input",
    .least = 1,
    .most = 1,
    .help = "Usage: qctl import CRONTAB [--system | --user NAME] [--dry-run]\n"
            "Makes a job of each line, all or nothing, and shows the difference. Import it\n"
            "again after an edit: jobs change in place, and those of vanished lines go.\n"
            "A comment \"# qshm: name=NAME\" names the job of the next line.\n"
            "\n  --system        each line names its user, as in /etc/crontab and /etc/cron.d\n"
            "  --user NAME     whose crontab it is; root must give this or --system\n"
            "  --dry-run       show the difference, and change nothing\n"
            "  --queue NAME    (default: commands)\n"
            "  --source NAME   know the file by this name, rather than by its path\n"
            "\nExamples:\n"
            "  crontab -l | qctl import -\n"
            "  qctl import /etc/cron.d/backup --system --dry-run\n",
};

const command apply_command = {
    .name = "apply",
    .summary = "Make jobs, triggers, calendars and queues follow a YAML file",
    .run = apply,
    .options = "dry-run prune source=",
    .operand = "a YAML file, or - for standard input",
    .least = 1,
    .most = 1,
    .help = "Usage: qctl apply FILE [--dry-run] [--prune]\n"
            "Checks the whole file, applies it all or nothing, and shows the difference.\n"
            "Its keys are the options of \"qctl add\" and \"qctl calendar add\".\n"
            "\n  --dry-run       show the difference, and change nothing\n"
            "  --prune         remove what this file declared before, but does not now\n"
            "  --source NAME   know the file by this name, rather than by its path\n"
            "\nExample:\n"
            "  calendars:\n"
            "    - name: closed\n"
            "      weekly: [sat, sun]\n"
            "  queues:\n"
            "    - name: etl\n"
            "      limit: 2\n"
            "  jobs:\n"
            "    - name: report\n"
            "      command: [/srv/report.sh, --all]   # a string goes to /bin/sh -c\n"
            "      cron: \"30 2 * * *\"\n"
            "      tz: Europe/Berlin\n"
            "      calendar: closed\n"
            "      triggers:                          # any others\n"
            "        - name: report-once\n"
            "          at: 2030-03-01 09:00\n"
            "\n  qctl apply jobs.yaml --dry-run\n",
};
