/* main.c - qpool: the library's pool, with one handler that runs commands. */
#include "cli/attach.h"
#include "cli/import.h"
#include "cli/text.h"
#include "command.h"
#include "inquest.h"
#include "launch.h"
#include "output.h"
#include "report.h"
#include "roster.h"
#include "service.h"
#include "settings.h"
#include "tree.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#define CANCEL_MARGIN_MS 5000 /* for workers to record their runs, after the grace period */

static settings chosen;
static crontab *table; /* the last that was good */

static qshm_status read_crontab(qshm_error *err)
{
    bool default_queue = !strcmp(chosen.queues[0], "commands");
    crontab_options options = {.system = chosen.system_crontab,
                               .queue = default_queue ? NULL : chosen.queues[0]};
    struct stat file;
    bool is_stream = !strcmp(chosen.crontab, "-") ||
                     (stat(chosen.crontab, &file) == 0 && !S_ISREG(file.st_mode));
    if (table && is_stream) /* it would seem empty now, and every job would be removed */
        return cli_fail(err, QSHM_EINVAL, "%s is no file, so it cannot be read again",
                        chosen.crontab);
    crontab *fresh;
    qshm_status status = import_read(chosen.crontab, &options, &fresh, err);
    if (status == QSHM_OK) {
        if (table)
            crontab_free(table);
        table = fresh;
    }
    return status;
}

static qshm_status declare_crontab(void *context, qshm_store *store, qshm_error *err)
{
    (void)context;
    char *difference, *rest;
    size_t length;
    FILE *out = cli_must(open_memstream(&difference, &length));
    qshm_status status = import_declare(store, table, 0, out, err);
    fclose(out);
    for (char *at = difference, *line; (line = strtok_r(at, "\n", &rest)); at = NULL)
        log_note(NULL, "%s", line);
    free(difference);
    return status;
}

static void on_event(void *context, qshm_pool_event event)
{
    (void)context;
    static bool greeted;
    qshm_error err;
    service_notify(event);
    if (event == QSHM_POOL_READY && !greeted) {
        greeted = true;
        log_note(NULL, "ready: pid %d serves %s%s in %s", getpid(),
                 chosen.queue_count == 1 ? "queue " : "",
                 chosen.queue_count == 1 ? chosen.queues[0]
                                         : text_count(chosen.queue_count, "queue").text,
                 chosen.store);
    } else if (event == QSHM_POOL_RECOVERING) {
        roster_sweep(NULL, report_crash);
        inquest_hold(chosen.store);
        output_expire();
    } else if (event == QSHM_POOL_RELOADING && chosen.crontab && read_crontab(&err) != QSHM_OK) {
        log_note(NULL, "keeping the old schedule: %s%s%s", err.message, *err.hint ? ". " : "",
                 err.hint);
    }
}

static void on_worker(void *context, bool starting)
{
    (void)context;
    (starting ? roster_join : roster_leave)();
}

static void on_note(void *context, const char *text)
{
    (void)context;
    log_note(NULL, "%s", text);
}

/* Leaves the store created, and this process as its owner. */
static void settle_in(void)
{
    if (cli_become_owner(chosen.store))
        identity_withhold_environment();
    qshm_store *store;
    qshm_error err;
    qshm_info info = {.size = sizeof info};
    cli_check(qshm_open(chosen.store, NULL, &store, &err), &err);
    if (qshm_get_info(store, &info, NULL) == QSHM_OK && info.created)
        log_note(NULL, "created a store in %s", info.dir);
    qshm_close(store);

    static char dir[PATH_MAX];
    chosen.store = realpath(chosen.store, dir) ?: chosen.store;
    setenv("QSHM_STORE", chosen.store, 1); /* for jobs and hooks that call qctl or qstat */
    output_configure(chosen.store, chosen.log_age_ms, chosen.log_bytes);
    const char *obstacle = tree_obstacle();
    if (obstacle)
        log_note(NULL, "processes that leave a job's process group may escape, as %s", obstacle);
    if (!roster_open(chosen.store))
        log_note(NULL, "could not open %s/logs/running: %s", chosen.store, strerror(errno));
}

int main(int argc, char **argv)
{
    qshm_error err;
    cli_start();
    settings_read(&chosen, argc, argv);
    launch_prepare();
    log_configure(chosen.json, chosen.quiet);
    report_configure(chosen.hook);
    service_connect();
    if (chosen.crontab)
        cli_check(read_crontab(&err), &err);
    settle_in();
    prctl(PR_SET_CHILD_SUBREAPER,
          1); /* so that what we kill leaves no zombies, whatever init does */

    qshm_handler handlers[QSHM_WORKER_QUEUES_MAX + 1] = {0};
    for (size_t i = 0; i < chosen.queue_count; i++)
        handlers[i] = (qshm_handler){NULL, command_handle, &chosen.grace_ms, chosen.queues[i]};
    qshm_pool_options options = {.size = sizeof options,
                                 .workers = chosen.workers,
                                 .max_workers = chosen.max_workers,
                                 .shrink_ms = chosen.shrink_ms,
                                 .cancel_ms = chosen.grace_ms + CANCEL_MARGIN_MS,
                                 .declare = chosen.crontab ? declare_crontab : NULL,
                                 .on_event = on_event,
                                 .log = on_note,
                                 .on_worker = on_worker};
    cli_check(qshm_pool_run(chosen.store, handlers, &options, &err), &err);
    log_note(NULL, "stopped");
    return EXIT_SUCCESS;
}
