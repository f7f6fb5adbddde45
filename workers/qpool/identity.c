/* identity.c - looks up a job's user and builds its environment.
 * Invariant: a job that names a user runs as that user or not at all. */
#include "identity.h"

#include <grp.h>
#include <pwd.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define CLEAN_PATH "/usr/local/bin:/usr/bin:/bin"

static bool withheld;

void identity_withhold_environment(void)
{
    withheld = true;
}

static void append(identity *who, const char *variable)
{
    if (who->env_count + 2 > who->env_room) {
        who->env_room = 2 * who->env_room + 128;
        who->env = cli_must(reallocarray(who->env, who->env_room, sizeof *who->env));
    }
    who->env[who->env_count++] = (char *)variable;
    who->env[who->env_count] = NULL;
}

void identity_put(identity *who, const char *variable)
{
    size_t prefix = strcspn(variable, "=") + 1;
    for (size_t i = 0; i < who->env_count; i++) {
        if (!strncmp(who->env[i], variable, prefix)) {
            who->env[i] = (char *)variable;
            return;
        }
    }
    append(who, variable);
}

void identity_putf(identity *who, const char *format, ...)
{
    char *variable;
    va_list arguments;
    va_start(arguments, format);
    if (vasprintf(&variable, format, arguments) < 0)
        variable = NULL;
    va_end(arguments);
    who->owned = cli_must(reallocarray(who->owned, who->owned_count + 1, sizeof *who->owned));
    identity_put(who, who->owned[who->owned_count++] = cli_must(variable));
}

static const struct passwd *look_up(const char *user)
{
    if (!user)
        return getpwuid(geteuid());
    const struct passwd *entry = getpwnam(user);
    size_t digits = strspn(user, "0123456789");
    if (!entry && digits && digits < 10 && !user[digits])
        entry = getpwuid((uid_t)strtoul(user, NULL, 10));
    return entry;
}

static void take_ids(identity *who, const struct passwd *entry)
{
    who->foreign = true;
    who->uid = entry->pw_uid;
    who->gid = entry->pw_gid;
    who->group_count = 32;
    do
        who->groups = cli_must(reallocarray(who->groups, (size_t)who->group_count, sizeof(gid_t)));
    while (getgrouplist(entry->pw_name, who->gid, who->groups, &who->group_count) < 0);
}

static void put_environment(identity *who, const struct passwd *entry, bool clean)
{
    if (clean) {
        identity_put(who, "PATH=" CLEAN_PATH);
        identity_put(who, "SHELL=/bin/sh");
    } else {
        for (char **variable = environ; variable && *variable; variable++)
            append(who, *variable);
    }
    /* Also for the pool's own user: systemd gives root's services no HOME, and cron gave one. */
    if (entry) {
        identity_putf(who, "HOME=%s", entry->pw_dir);
        identity_putf(who, "USER=%s", entry->pw_name);
        identity_putf(who, "LOGNAME=%s", entry->pw_name);
    }
}

qshm_status identity_init(identity *who, const char *user, qshm_error *err)
{
    *who = (identity){0};
    const struct passwd *entry = user || withheld || !getenv("HOME") ? look_up(user) : NULL;
    if (user && !entry)
        return cli_fail(err, QSHM_ENOTFOUND, "there is no user \"%s\" on this host", user);
    bool foreign = entry && entry->pw_uid != geteuid();
    if (foreign && geteuid() != 0)
        return cli_fail(err, QSHM_EPERM, "only a root pool can run a job as user \"%s\"", user);
    if (entry)
        who->home = cli_must(strdup(entry->pw_dir));
    put_environment(who, entry, foreign || withheld);
    if (foreign)
        take_ids(who, entry);
    return QSHM_OK;
}

void identity_free(identity *who)
{
    for (size_t i = 0; i < who->owned_count; i++)
        free(who->owned[i]);
    free(who->owned);
    free(who->env);
    free(who->home);
    free(who->groups);
    *who = (identity){0};
}
