/* advice.c - looks at the host once for each user, program and schedule, however many jobs. */
#include "cli/advice.h"

#include "cli/crontab.h"
#include "cli/shellwords.h"

#include <limits.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

bool advice_is_new(advice *so_far, const char *topic, const char *value)
{
    if (so_far->count > ADVICE_MAX)
        return false;
    if (!so_far->seen)
        so_far->seen = cli_must(json_object());
    json_t *values = json_object_get(so_far->seen, topic);
    if (!values)
        json_object_set_new_nocheck(so_far->seen, topic, values = cli_must(json_object()));
    return !json_object_get(values, value) &&
           json_object_set_new_nocheck(values, value, json_null()) == 0;
}

void advice_add(advice *so_far, const char *format, ...)
{
    if (so_far->count++ >= ADVICE_MAX)
        return;
    qshm_error *warning = &so_far->warnings[so_far->count - 1];
    va_list arguments;
    va_start(arguments, format);
    cli_compose(warning, format, arguments);
    va_end(arguments);
    if (so_far->file)
        cli_prefix_error(warning, "%s: line %u", so_far->file, so_far->line);
}

static bool is_program(const char *directory, const char *path)
{
    char *whole = absolute_path(directory, path);
    struct stat status;
    bool found = whole && stat(whole, &status) == 0 && S_ISREG(status.st_mode) &&
                 (status.st_mode & (S_IXUSR | S_IXGRP | S_IXOTH));
    free(whole);
    return found;
}

static bool is_on_path(const char *directory, const char *search, const char *name)
{
    for (size_t length; search; search = search[length] ? search + length + 1 : NULL) {
        char path[PATH_MAX];
        length = strcspn(search, ":");
        snprintf(path, sizeof path, "%.*s%s%s", (int)length, search, length ? "/" : "", name);
        if (is_program(directory, path))
            return true;
    }
    return false;
}

static void advise_on_program(advice *so_far, const qshm_job *job, const char *name, bool in_shell)
{
    const char *search = crontab_variable(job->env, "PATH");
    search = search ? search : job->path ? job->path : getenv("PATH");
    bool bare = !strchr(name, '/');
    if ((bare && !search) || !advice_is_new(so_far, bare ? search : "program", name))
        return;
    const char *path = name + (in_shell && strncmp(name, "~/", 2) == 0 ? 2 : 0);
    if (!bare && *name != '/' && *name != '~' && !job->directory) {
        advice_add(so_far, "\"%s\" is a relative path, but the job has no directory", name);
        return;
    }
    if (bare ? is_on_path(job->directory, search, name) : is_program(job->directory, path))
        return;
    if (!in_shell && strpbrk(name, " |;>"))
        advice_add(so_far,
                   "there is no command \"%s\"\nNo shell reads it. Give its words one by one, or "
                   "use: sh -c '...'",
                   name);
    else if (in_shell && bare && getpwnam(name))
        advice_add(so_far,
                   "\"%s\" is a user, and no command\nIf the file has a user column, use --system.",
                   name);
    else if (bare)
        advice_add(so_far, "there is no command \"%s\" in the job's PATH, %s", name, search);
    else
        advice_add(so_far, "the command \"%s\" is missing on this host, or is not executable",
                   name);
}

static void advise_on_user(advice *so_far, const char *name)
{
    const struct passwd *user = getpwnam(name);
    if (!user)
        advice_add(so_far, "there is no user \"%s\" on this host, so the job will fail", name);
    else if (geteuid() != 0 && user->pw_uid != geteuid())
        advice_add(so_far, "only a pool of root's can run a job as \"%s\", so it will fail here",
                   name);
}

void advice_on_job(advice *so_far, const qshm_job *job)
{
    struct stat status;
    if (job->user && advice_is_new(so_far, "user", job->user))
        advise_on_user(so_far, job->user);
    if (job->directory && advice_is_new(so_far, "directory", job->directory) &&
        (stat(job->directory, &status) != 0 || !S_ISDIR(status.st_mode)))
        advice_add(so_far, "there is no directory %s on this host", job->directory);
    if (job->mail_to && *job->mail_to && advice_is_new(so_far, "mail", "") &&
        !is_on_path(NULL, "/usr/sbin:/usr/lib", "sendmail") &&
        !is_on_path(NULL, getenv("PATH"), "sendmail"))
        advice_add(so_far,
                   "this host has no sendmail, so output will not be mailed to %s\n"
                   "\"qstat logs JOB\" shows the output.",
                   job->mail_to);
    if (!job->argv || !job->argv[0])
        return;
    advise_on_program(so_far, job, job->argv[0], false);
    char program[PATH_MAX];
    size_t length = strlen(job->argv[0]);
    bool shell = length >= 2 && strcmp(job->argv[0] + length - 2, "sh") == 0;
    if (shell && job->argv[1] && strcmp(job->argv[1], "-c") == 0 && job->argv[2] &&
        shell_program(job->argv[2], program, sizeof program))
        advise_on_program(so_far, job, program, true);
}

void advice_on_trigger(advice *so_far, const qshm_trigger *trigger)
{
    char words[512], hint[sizeof words];
    if (trigger->cron && advice_is_new(so_far, "cron", trigger->cron) &&
        qshm_describe(trigger, words, hint, sizeof words, NULL) == QSHM_OK && *hint)
        advice_add(so_far, "%s", hint);
}

void advice_give(const advice *so_far)
{
    for (size_t i = 0; i < so_far->count && i < ADVICE_MAX; i++)
        cli_warn("%s\n%s", so_far->warnings[i].message, so_far->warnings[i].hint);
    if (so_far->count > ADVICE_MAX)
        cli_warn("only the first %d warnings are shown", ADVICE_MAX);
}

void advice_free(advice *so_far)
{
    json_decref(so_far->seen);
}
