/* attach.c - finds and opens the store. Root never touches a file in another user's store: it
 * would leave files that the owner cannot open, and could be led astray by the owner's links. */
#include "cli/attach.h"

#include "cli/message.h"
#include "cli/progress.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <limits.h>
#include <pwd.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define NO_GROUP 65534

void cli_start(void)
{
    /* Write-only, so that a closed input is an error and not an empty file. */
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_WRONLY) != fd)
            cli_die("could not open /dev/null: %s", strerror(errno));
    umask(umask(0) & ~S_IRWXU);
}

const char *cli_store_option(int *argc, char **argv)
{
    const char *dir = NULL;
    int kept = 1;
    bool options = true;
    for (int i = 1; i < *argc; i++) {
        options = options && strcmp(argv[i], "--") != 0;
        if (options && strncmp(argv[i], "--store=", 8) == 0)
            dir = argv[i] + 8;
        else if (options && strcmp(argv[i], "--store") == 0)
            dir = ++i < *argc ? argv[i] : "";
        else
            argv[kept++] = argv[i];
    }
    argv[ *argc = kept] = NULL;
    if (dir && (!*dir || strncmp(dir, "--", 2) == 0))
        cli_misuse("--store needs a directory\nFor example: --store /var/lib/qshm");
    return dir;
}

const char *cli_default_dir(void)
{
    static char dir[PATH_MAX];
    qshm_error err;
    if (!*dir) /* asked once, as it changes when root becomes the owner */
        cli_check(qshm_default_dir(dir, sizeof dir, &err), &err);
    return dir;
}

const char *cli_store_dir(int *argc, char **argv)
{
    const char *dir = cli_store_option(argc, argv);
    return dir ? dir : cli_default_dir();
}

static sigset_t held_stops; /* those that were not blocked already */

void cli_hold_stops(void)
{
    static const int stops[] = {SIGTSTP, SIGTTIN, SIGTTOU};
    sigset_t blocked;
    sigprocmask(SIG_BLOCK, NULL, &blocked);
    for (size_t i = 0; i < sizeof stops / sizeof *stops; i++)
        if (!sigismember(&blocked, stops[i]))
            sigaddset(&held_stops, stops[i]);
    sigprocmask(SIG_BLOCK, &held_stops, NULL);
}

void cli_allow_stops(void)
{
    sigprocmask(SIG_UNBLOCK, &held_stops, NULL);
    sigemptyset(&held_stops);
}

qshm_status cli_after_call(qshm_status status)
{
    progress_clear();
    cli_allow_stops();
    return status;
}

bool cli_become_owner(const char *dir)
{
    struct stat status;
    if (geteuid() != 0 || stat(dir, &status) != 0 || status.st_uid == 0)
        return false;
    /* A container's user may have no entry in /etc/passwd. It never gets root's group. */
    const struct passwd *user = getpwuid(status.st_uid);
    gid_t group = user ? user->pw_gid : status.st_gid ? status.st_gid : NO_GROUP;
    if ((user ? initgroups(user->pw_name, group) : setgroups(0, NULL)) != 0 || setgid(group) != 0 ||
        setuid(status.st_uid) != 0)
        cli_die("could not become user %u, who owns the store %s: %s\nRun this as that user.",
                (unsigned)status.st_uid, dir, strerror(errno));
    user = getpwuid(status.st_uid);
    setenv("HOME", user ? user->pw_dir : "/", 1);
    if (user) {
        setenv("USER", user->pw_name, 1);
        setenv("LOGNAME", user->pw_name, 1);
    } else {
        unsetenv("USER");
        unsetenv("LOGNAME");
    }
    return true;
}

qshm_status cli_try_open(const char *dir, const qshm_options *options, qshm_store **store,
                         qshm_error *err)
{
    qshm_options chosen = *options;
    if (!chosen.progress && !chosen.context)
        chosen.progress = progress_show;
    cli_become_owner(dir);
    qshm_status status = UNSTOPPED(qshm_open(dir, &chosen, store, err));
    qshm_info info = {.size = sizeof info};
    if (status == QSHM_OK && chosen.mode == QSHM_OPEN_OR_CREATE &&
        qshm_get_info(*store, &info, NULL) == QSHM_OK && info.created)
        cli_note("created a store in %s", info.dir);
    return status;
}

qshm_store *cli_open(const char *dir, qshm_open_mode mode)
{
    qshm_options options = {.size = sizeof options, .mode = mode};
    qshm_store *store = NULL;
    qshm_error err;
    cli_check(cli_try_open(dir, &options, &store, &err), &err);
    return store;
}
