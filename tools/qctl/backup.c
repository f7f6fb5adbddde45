/* backup.c - qctl backup and qctl restore.
 * The library takes a file's name and runs as the store's owner. A file that only root can reach,
 * or a pipe, is therefore opened here, and copied to or from one that the library can name. */
#include "cli/text.h"
#include "session.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct transfer {
    const request *asked;
    int fd;
    char *temporary; /* the name of `fd`, until the backup is whole */
    struct stat owner;
} transfer;

static void copy(int from, int to, const char *name)
{
    char buffer[65536];
    for (ssize_t got; (got = read(from, buffer, sizeof buffer)) != 0;)
        for (ssize_t done = 0, put; done != got; done += put)
            if (got < 0 || (put = write(to, buffer + done, (size_t)(got - done))) < 0)
                cli_die("could not copy %s: %s", name, strerror(errno));
}

static void back_up(const request *asked, const char *file)
{
    qshm_store *store = session_open(asked);
    qshm_error err;
    CHANGE(qshm_backup(store, file, &err), &err);
    session_close(store);
}

static void back_up_to_descriptor(void *context)
{
    const transfer *out = context;
    char *staged = cli_format("%s/backup.%d", request_dir(out->asked), (int)getpid());
    back_up(out->asked, staged);
    int in = open(staged, O_RDONLY | O_CLOEXEC);
    unlink(staged);
    free(staged);
    copy(in, out->fd, out->asked->operands[0]);
    close(in);
}

static const char *folder_of(const char *file)
{
    return dirname(node_copy(file, strlen(file)));
}

static int publish(void *context, int status)
{
    const transfer *out = context;
    const char *file = out->asked->operands[0];
    int parent = open(folder_of(file), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (status == EXIT_SUCCESS &&
        (parent < 0 || fchown(out->fd, out->owner.st_uid, out->owner.st_gid) != 0 ||
         fsync(out->fd) != 0 || rename(out->temporary, file) != 0 || fsync(parent) != 0)) {
        cli_note("could not write %s: %s", file, strerror(errno));
        status = EXIT_FAILURE;
    }
    if (status != EXIT_SUCCESS)
        unlink(out->temporary);
    if (parent >= 0)
        close(parent);
    return status;
}

/* Only the child becomes the owner; root stays to put the file in place. */
static int back_up_for_owner(const request *asked, const char *file, const struct stat *owner)
{
    transfer out = {asked, .temporary = cli_format("%s.XXXXXX", file), .owner = *owner};
    if ((out.fd = mkostemp(out.temporary, O_CLOEXEC)) < 0)
        cli_die("could not write %s: %s", file, strerror(errno));
    int status = in_child(back_up_to_descriptor, publish, &out);
    close(out.fd);
    free(out.temporary);
    return status;
}

static int backup(const request *asked)
{
    const char *file = asked->operands[0];
    struct stat status, store;
    if (strcmp(file, "-") == 0) {
        if (isatty(STDOUT_FILENO))
            cli_misuse("a backup is not for a terminal\nName a file, or pipe it.");
        back_up_to_descriptor(&(transfer){asked, .fd = STDOUT_FILENO});
        return EXIT_SUCCESS;
    }
    if (stat(file, &status) == 0 && !S_ISREG(status.st_mode))
        cli_die("%s is not a regular file\nName one, or - for standard output.", file);
    bool found = stat(request_dir(asked), &store) == 0;
    if (found && stat(folder_of(file), &status) == 0 && status.st_dev == store.st_dev &&
        status.st_ino == store.st_ino)
        cli_die(
            "%s is in the store, where it could replace one of its files\nName a file elsewhere.",
            file);
    int result = EXIT_SUCCESS;
    if (found && geteuid() == 0 && store.st_uid != 0)
        result = back_up_for_owner(asked, file, &store);
    else
        back_up(asked, file);
    if (result == EXIT_SUCCESS)
        say("wrote a backup to", file, "");
    return result;
}

/* Becomes the store's owner, and returns a name by which it can read `file`. */
static const char *open_for_owner(const request *asked, const char *file)
{
    bool standard = strcmp(file, "-") == 0;
    int in = standard ? STDIN_FILENO : open(file, O_RDONLY | O_CLOEXEC);
    struct stat status;
    if (in < 0 || fstat(in, &status) != 0)
        cli_die("could not open %s: %s", file, strerror(errno));
    if (!S_ISREG(status.st_mode) && !S_ISFIFO(status.st_mode) && !S_ISSOCK(status.st_mode))
        cli_die("%s is neither a file nor a pipe\nName what \"qctl backup\" wrote.", file);
    if (cli_become_owner(request_dir(asked)) || standard || !S_ISREG(status.st_mode)) {
        int kept = memfd_create("backup", MFD_CLOEXEC);
        copy(in, kept, file);
        char *name = node_alloc(32);
        sprintf(name, "/proc/self/fd/%d", kept);
        file = name;
    }
    if (!standard)
        close(in);
    return file;
}

static void restore_from(const request *asked, const char *path, qshm_restore_options *options)
{
    qshm_error err;
    qshm_status status = UNSTOPPED(qshm_restore(request_dir(asked), path, options, &err));
    const char *named = status == QSHM_OK ? NULL : strstr(err.message, path);
    if (named)
        cli_set_error(&err, status, "%.*s%s%s\n%s", (int)(named - err.message), err.message,
                      asked->operands[0], named + strlen(path), err.hint);
    if (status == QSHM_EEXISTS)
        snprintf(err.hint, sizeof err.hint, "Add --replace to put the backup in their place.");
    cli_check(status, &err);
}

/* The restore will then be refused, so there is no point in asking anything first. */
static bool has_jobs(const request *asked)
{
    qshm_options options = {.size = sizeof options, .mode = QSHM_OPEN_VIEW};
    qshm_info info = {.size = sizeof info};
    qshm_store *store = NULL;
    qshm_error err;
    if (cli_try_open(request_dir(asked), &options, &store, &err) != QSHM_OK)
        return false;
    bool found = qshm_get_info(store, &info, &err) == QSHM_OK && info.jobs.used;
    qshm_close(store);
    return found;
}

static bool wants_to_skip(uint64_t overdue)
{
    const char *are = overdue == 1 ? "is" : "are";
    char *question = cli_format("%s %s overdue. Run, skip, or abort? [r/s/A] ",
                                text_count(overdue, "fire").text, are);
    char answer = ask(question);
    free(question);
    if (!answer)
        cli_misuse("%s in the backup %s overdue, so nothing was restored\nAdd --run-overdue to "
                   "follow each trigger's misfire policy, or --skip-overdue.",
                   text_count(overdue, "fire").text, are);
    if (answer != 'r' && answer != 's')
        cli_die("nothing was changed");
    return answer == 's';
}

static int restore(const request *asked)
{
    bool run = request_has(asked, "run-overdue"), dry_run = request_has(asked, "dry-run");
    qshm_restore_options options = {.size = sizeof options,
                                    .dry_run = true,
                                    .skip_overdue = request_has(asked, "skip-overdue"),
                                    .replace = request_has(asked, "replace")};
    if (run && options.skip_overdue)
        cli_misuse("--run-overdue and --skip-overdue exclude each other\nKeep one.");
    const char *path = open_for_owner(asked, asked->operands[0]);
    restore_from(asked, path, &options);
    if (!dry_run) {
        if (options.overdue && !run && !options.skip_overdue &&
            (options.replace || !has_jobs(asked)))
            options.skip_overdue = wants_to_skip(options.overdue);
        options.dry_run = false;
        restore_from(asked, path, &options);
    }
    char *before = cli_format("%s %s and %s to", dry_run ? "would restore" : "restored",
                              text_count(options.jobs, "job").text,
                              text_count(options.triggers, "trigger").text);
    char *rest = cli_format("; %s overdue%s", text_count(options.overdue, "fire").text,
                            options.overdue && options.skip_overdue ? ", skipped" : "");
    say(before, request_dir(asked), rest);
    free(before);
    free(rest);
    return EXIT_SUCCESS;
}

const command backup_command = {
    .name = "backup",
    .summary = "Write the store to one file, while it runs",
    .run = backup,
    .operand = "a file, or - for standard output",
    .least = 1,
    .most = 1,
    .help = "Usage: qctl backup FILE\n"
            "Writes a consistent copy of the store while it runs. FILE may be - for a pipe.\n"
            "\nExample:\n  qctl backup /var/backups/jobs.qshm\n",
};

const command restore_command = {
    .name = "restore",
    .summary = "Make a store of a backup",
    .run = restore,
    .options = "run-overdue skip-overdue replace dry-run",
    .operand = "a backup file, or - for standard input",
    .least = 1,
    .most = 1,
    .help = "Usage: qctl restore FILE [--run-overdue | --skip-overdue] [OPTION...]\n"
            "Stop the workers first. If fires are overdue, it asks what to do about them.\n"
            "\n  --run-overdue    follow each trigger's misfire policy: by default, run once\n"
            "  --skip-overdue   record them as skipped\n"
            "  --replace        replace a store that has jobs\n"
            "  --dry-run        only say what the backup holds\n"
            "\nExample:\n  qctl restore /var/backups/jobs.qshm --skip-overdue\n",
};
