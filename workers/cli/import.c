/* import.c - turns the lines of a crontab into jobs that behave as they did under cron. */
#include "cli/import.h"

#include "cli/crontab.h"
#include "cli/declare.h"
#include "cli/dialect.h"
#include "cli/jobnames.h"
#include "cli/text.h"

#include <limits.h>
#include <pwd.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define CRONTAB_BYTES_MAX (256U << 20)
#define CRON_PATH "/usr/bin:/bin"
#define MISSED_MS 60000 /* cron wakes once a minute, and does not look back */

struct crontab {
    textfile file;
    crontab_options options;
};

typedef struct importer {
    const crontab *table;
    declaration set;
    jobnames *names;
    json_t *homes;          /* by user */
    char *own_name;         /* the caller's, for lines without a user; NULL if it has none */
    crontab_entry_fn *step; /* what the present pass over the file does with a line */
} importer;

static const char *user_of(const crontab *table, const crontab_entry *entry)
{
    return entry->user ? entry->user : table->options.user;
}

static const char *setting(const crontab_entry *entry, const char *name)
{
    const char *value = crontab_variable(entry->variables, name);
    return value && *value ? value : NULL;
}

static qshm_trigger trigger_of(const crontab_entry *entry)
{
    qshm_trigger trigger = {.size = sizeof trigger, .kind = QSHM_BOOT};
    if (entry->cron) {
        trigger.kind = QSHM_CRON;
        trigger.cron = entry->cron;
        trigger.zone = setting(entry, "CRON_TZ");
        trigger.misfire = QSHM_MISFIRE_DO_NOTHING;
        trigger.misfire_threshold_ms = MISSED_MS;
    }
    return trigger;
}

static qshm_status check_entry(void *context, const crontab_entry *entry, qshm_error *err)
{
    (void)context;
    if (!entry->cron)
        return QSHM_OK;
    translation plain;
    qshm_status status = dialect_translate(entry, &plain, err);
    qshm_trigger trigger = trigger_of(entry);
    trigger.cron = plain.cron ? plain.cron : entry->cron;
    trigger.start_ms = time(NULL) * 1000;
    int64_t first;
    size_t count;
    if (status == QSHM_OK)
        status = qshm_preview(&trigger, NULL, &first, 1, &count, err);
    free(plain.cron);
    if (status == QSHM_ENEVER)
        return cli_fail(err, status,
                        "\"%.80s\" can never fire\nCheck its day and month. To switch the line "
                        "off, start it with #.",
                        entry->cron);
    return status;
}

qshm_status import_read(const char *file, const crontab_options *options, crontab **table,
                        qshm_error *err)
{
    crontab *read = cli_must(malloc(sizeof *read));
    *read = (crontab){.options = *options};
    qshm_status status = textfile_read(file, CRONTAB_BYTES_MAX, &read->file, err);
    if (status == QSHM_OK)
        status = crontab_parse(&read->file, options->system, check_entry, NULL, err);
    if (status != QSHM_OK)
        crontab_free(read);
    *table = status == QSHM_OK ? read : NULL;
    return status;
}

void crontab_free(crontab *table)
{
    if (!table)
        return;
    textfile_free(&table->file);
    free(table);
}

static qshm_status check_name_is_free(const importer *state, const char *name, qshm_error *err)
{
    qshm_job_info *info;
    if (qshm_get_job(state->set.store, name, &info, NULL) != QSHM_OK)
        return QSHM_OK;
    qshm_status status = QSHM_OK;
    if (!info->source || strcmp(info->source, state->set.source) != 0)
        status = cli_fail(err, QSHM_EEXISTS,
                          "the name \"%s\" is taken by a job from %s\nChoose another, or remove "
                          "that job with \"qctl rm\".",
                          name, info->source ? info->source : "\"qctl add\" or a program");
    qshm_free(info);
    return status;
}

/* NULL if the host lacks the user. A system user's home may not exist, and cron goes on. */
static const char *home_of(importer *state, const char *name)
{
    json_t *home = json_object_get(state->homes, name ? name : "");
    if (!home) {
        const struct passwd *user = name ? getpwnam(name) : getpwuid(geteuid());
        const char *path = !name && getenv("HOME") ? getenv("HOME") : user ? user->pw_dir : NULL;
        home = !path ? json_null() : json_string_nocheck(access(path, F_OK) == 0 ? path : "/");
        json_object_set_new_nocheck(state->homes, name ? name : "", home);
    }
    return json_string_value(home);
}

static bool looks_cut(const crontab_entry *entry)
{
    bool open_quote = false;
    for (const char *at = entry->command; *at; at++)
        open_quote ^= strchr("'\"`()", *at) != NULL;
    return open_quote || strstr(entry->command, "date ") || strstr(entry->command, "://") ||
           strstr(entry->command, "printf ") || !*entry->input;
}

static void advise_on_entry(importer *state, const crontab_entry *entry)
{
    advice *so_far = &state->set.advice;
    if (entry->input && looks_cut(entry))
        advice_add(so_far,
                   "the command is cut at its first %%, after \"%.200s\"; as in cron, the rest is "
                   "its standard input\nWrite \\%% for a percent sign.",
                   entry->command);
    if (entry->doubled_backslash)
        advice_add(so_far, "as in Debian's cron, \\\\ in a command is one backslash\n"
                           "If the file is from cronie, which keeps both, write four.");
    const char *zone = setting(entry, "TZ");
    if (zone && entry->cron && !setting(entry, "CRON_TZ") && strcmp(zone, state->set.zone) != 0 &&
        advice_is_new(so_far, "TZ", zone))
        advice_add(so_far,
                   "TZ=%s is only passed to the command; the schedule is in %s\nTo schedule in "
                   "that zone, add CRON_TZ=%s.",
                   zone, state->set.zone, zone);
    if (setting(entry, "RANDOM_DELAY") && advice_is_new(so_far, "RANDOM_DELAY", ""))
        advice_add(so_far, "RANDOM_DELAY delays nothing here\nFor a random minute, write ~ as the "
                           "first field.");
    for (const char *const *variable = entry->variables; *variable; variable++)
        if (strncmp(*variable, "PATH=", 5) == 0 && strchr(*variable, '$') &&
            advice_is_new(so_far, "PATH", *variable))
            advice_add(so_far, "as in cron, the $ in %.200s is not expanded\nWrite it out in full.",
                       *variable);
}

/* As in cronie, the addresses in `*text` may name variables. It is left pointing to `*copy`. */
static qshm_status expand_addresses(const char *name, const char **text, const char *const *env,
                                    char **copy, qshm_error *err)
{
    if (!*text || !strchr(*text, '$') || (*text = *copy = crontab_expand(*text, env)))
        return QSHM_OK;
    return cli_fail(err, QSHM_EINVAL,
                    "with its variables filled in, %s is longer than %s\nUse a mailing list.", name,
                    text_size(QSHM_TEXT_MAX).text);
}

static qshm_status declare_command(importer *state, const crontab_entry *entry, const char *key,
                                   qshm_error *err)
{
    const char *user = user_of(state->table, entry), *shell = setting(entry, "SHELL");
    const char *mail_to =
        crontab_variable(entry->variables, "MAILTO") ? setting(entry, "MAILTO") : user;
    const char *home = setting(entry, "HOME");
    const char *env[CRONTAB_VARIABLES_MAX + 4] = {0}, **end = env, **sender = NULL;
    for (const char *const *variable = entry->variables; *variable; variable++) {
        if (strncmp(*variable, "MAILFROM=", 9) == 0)
            sender = end;
        if (strncmp(*variable, "LOGNAME=", 8) != 0) /* cron lets no crontab change it */
            *end++ = *variable;
    }
    if (!crontab_variable(entry->variables, "SHELL"))
        *end++ = "SHELL=/bin/sh";
    char logname[LOGIN_NAME_MAX + 8], user_variable[LOGIN_NAME_MAX + 8], *to = NULL, *from = NULL;
    const char *login = user ? user : state->own_name;
    if (login && snprintf(logname, sizeof logname, "LOGNAME=%s", login) > 0)
        *end++ = logname;
    if (login && snprintf(user_variable, sizeof user_variable, "USER=%s", login) > 0)
        *end = user_variable; /* for the addresses only */
    qshm_status status = expand_addresses("MAILTO", &mail_to, env, &to, err);
    if (status == QSHM_OK && sender)
        status = expand_addresses("MAILFROM", sender, env, &from, err);
    *end = NULL;
    qshm_job job = {
        .size = sizeof job,
        .key = key,
        .argv = (const char *[]){shell ? shell : "/bin/sh", "-c", entry->command, NULL},
        .queue = state->table->options.queue,
        .allow_overlap = true,
        .env = env,
        .directory = home && *home == '/' ? home : home_of(state, user),
        .path = user ? CRON_PATH : NULL,
        .user = user,
        .input = entry->input && *entry->input ? entry->input : NULL,
        .mail_to = mail_to && *mail_to ? mail_to : NULL,
    };
    if (status == QSHM_OK)
        status = declare_job(&state->set, &job, err);
    free(to);
    free(from);
    return status;
}

static qshm_status declare_entry(void *context, const crontab_entry *entry, qshm_error *err)
{
    importer *state = context;
    qshm_status status = entry->name ? check_name_is_free(state, entry->name, err) : QSHM_OK;
    qshm_trigger trigger = trigger_of(entry);
    trigger.key = trigger.job = entry->name ? entry->name : jobnames_next(state->names, entry);
    advise_on_entry(state, entry);
    if (status == QSHM_OK)
        status = declare_command(state, entry, trigger.key, err);
    return status == QSHM_OK ? declare_trigger(&state->set, &trigger, err) : status;
}

static qshm_status name_entry(void *context, const crontab_entry *entry, qshm_error *err)
{
    (void)err;
    const importer *state = context;
    if (!entry->name)
        jobnames_add(state->names, entry);
    return QSHM_OK;
}

static void advise_on_schedule(advice *so_far, const char *written, const translation *plain)
{
    if (plain->long_step && advice_is_new(so_far, "cron", plain->cron))
        advice_add(so_far,
                   "\"%.80s\" has a step longer than its field; as in cron, that leaves only the "
                   "first value\nFor a fixed interval, use \"qctl add --every 90m\" or the like.",
                   written);
}

/* Hands the line to the present step with its schedule translated. */
static qshm_status take_step(void *context, const crontab_entry *written, qshm_error *err)
{
    importer *state = context;
    translation plain;
    qshm_status status = dialect_translate(written, &plain, err);
    crontab_entry entry = *written;
    entry.cron = plain.cron ? plain.cron : written->cron;
    state->set.advice.line = entry.line;
    if (state->step == declare_entry)
        advise_on_schedule(&state->set.advice, written->cron, &plain);
    if (status == QSHM_OK)
        status = state->step(state, &entry, err);
    free(plain.cron);
    return status;
}

static qshm_status pass_over_file(importer *state, crontab_entry_fn *step, qshm_error *err)
{
    state->step = step;
    return crontab_parse(&state->table->file, state->table->options.system, take_step, state, err);
}

qshm_status import_declare(qshm_store *store, const crontab *table, unsigned flags, FILE *out,
                           qshm_error *err)
{
    /* What comes through a pipe replaces that user's last, as with "crontab -". */
    const crontab_options *options = &table->options;
    char *piped = cli_format("standard input/%s", options->user ? options->user : "crontab");
    const char *source = options->source    ? options->source
                         : table->file.path ? table->file.path
                                            : piped;
    const struct passwd *own = getpwuid(geteuid());
    importer state = {.table = table,
                      .homes = cli_must(json_object()),
                      .own_name = own ? cli_must(strdup(own->pw_name)) : NULL};
    qshm_status status = declare_begin(&state.set, store, source, err);
    state.set.advice.file = table->file.name;
    state.names = jobnames_open(state.set.source);
    if (status == QSHM_OK)
        status = pass_over_file(&state, name_entry, err);
    if (status == QSHM_OK)
        status = jobnames_match(state.names, store, err);
    if (status == QSHM_OK)
        status = pass_over_file(&state, declare_entry, err);
    if (status == QSHM_OK)
        status = declare_commit(&state.set, flags | QSHM_PRUNE, out, err);
    jobnames_close(state.names);
    declare_end(&state.set);
    json_decref(state.homes);
    free(state.own_name);
    free(piped);
    return status;
}
