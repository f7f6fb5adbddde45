/* command.c - turns a run into a process, and the end of that into a result.
 * Invariant: no process of a crashed run of the same job is alive when a command starts. */
#include "command.h"

#include "basics.h"
#include "cli/crontab.h"
#include "process.h"
#include "report.h"
#include "roster.h"
#include "tree.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* A worker has one run at a time. These outlive the call, for its result and its reports. */
static run_label label;
static run_ending ending;
static envelope mail;

static void put_environment(identity *who, const qshm_run *run, const char *directory)
{
    const qshm_job *job = run->job;
    if (job->path)
        identity_putf(who, "PATH=%s", job->path);
    if (directory && *directory == '/')
        identity_putf(who, "PWD=%s", directory);
    for (const char *const *variable = job->env; variable && *variable; variable++)
        identity_put(who, *variable);
    report_name_run(who, &label);
    identity_putf(who, "QSHM_TRIGGER=%s", run->trigger ?: "");
    identity_putf(who, "QSHM_RECOVERING=%d", run->cause == QSHM_CAUSE_RECOVERY);
}

/* System users often have no home. Cron runs their jobs all the same. */
static const char *directory_of(const qshm_job *job, const identity *who)
{
    const char *directory = job->directory ?: who->foreign ? who->home : NULL;
    bool is_home = directory && who->home && !strcmp(directory, who->home);
    return is_home && access(directory, F_OK) != 0 && errno == ENOENT ? "/" : directory;
}

/* A file, unlike a pipe, needs no feeding. */
static qshm_status open_input(const char *text, int *fd, qshm_error *err)
{
    if (!text)
        return QSHM_OK;
    *fd = memfd_create("input", MFD_CLOEXEC);
    if (*fd < 0 || pwrite(*fd, text, strlen(text), 0) != (ssize_t)strlen(text))
        return cli_fail(err, QSHM_ESYSTEM, "could not prepare its input: %s", strerror(errno));
    return QSHM_OK;
}

/* The guard holds the job back only for processes that kept it open, so look for ourselves. */
static bool outlast_crashed_runs(const qshm_run *run)
{
    for (bool told = false; !roster_sweep(label.job, report_crash); told = true) {
        if (!told)
            log_note(&label, "waiting for the processes of a crashed run to end");
        qshm_outcome verdict = qshm_run_poll(run);
        if (verdict != QSHM_OUTCOME_RUNNING) {
            ending = (run_ending){.outcome = verdict,
                                  .message = "the processes of a crashed run would not end"};
            return false;
        }
    }
    return true;
}

static void execute(const qshm_run *run, int64_t grace_ms, run_output *output)
{
    const qshm_job *job = run->job;
    identity who;
    process_task task = {.plan = {.argv = job->argv, .who = &who, .input = -1},
                         .run = run,
                         .timeout_ms = job->timeout_ms,
                         .grace_ms = grace_ms,
                         .output = output};
    qshm_error err;
    if (identity_init(&who, job->user, &err) != QSHM_OK ||
        qshm_run_guard(run, &task.plan.guard, &err) != QSHM_OK ||
        open_input(job->input, &task.plan.input, &err) != QSHM_OK) {
        ending = (run_ending){.outcome = QSHM_OUTCOME_FAILED, .exit_code = 126};
        snprintf(ending.message, sizeof ending.message, "%.500s", err.message);
    } else if (outlast_crashed_runs(run)) {
        task.plan.directory = directory_of(job, &who);
        put_environment(&who, run, task.plan.directory);
        task.plan.mark = tree_new_mark();
        if (!roster_note_command(&label, task.plan.mark))
            log_note(&label, "could not note it in logs/running: %s", strerror(errno));
        process_run(&task, &ending);
        /* The guard is a file lock. Should we die before the run is on record, children that were
         * left on purpose must not hold the job back with it. */
        fcntl(task.plan.guard, F_OFD_SETLK, &(struct flock){.l_type = F_UNLCK});
        roster_note_command_ended();
    }
    if (task.plan.input >= 0)
        close(task.plan.input);
    identity_free(&who);
}

static void send_reports(void *context)
{
    (void)context;
    if (report_is_due_to_hook(ending.outcome)) {
        report_to_hook(&label, &ending, HOOK_AWAITED);
        roster_note_owed(0);
    }
    if (mail.to)
        report_by_mail(&label, &ending, &mail);
    free(mail.to);
    free(mail.from);
    free(mail.user);
    mail = (envelope){0};
}

static char *copy_if_given(const char *text)
{
    return text && *text ? cli_must(strdup(text)) : NULL;
}

void command_handle(qshm_call *call)
{
    const qshm_run *run = call->run;
    const qshm_job *job = run->job;
    label = (run_label){.attempt = run->attempt,
                        .id = run->id,
                        .scheduled_ms = run->scheduled_ms,
                        .started_ms = run->started_ms};
    snprintf(label.job, sizeof label.job, "%s", job->key);
    int64_t began_ms = monotonic_ms();
    log_start(&label);
    run_output output;
    output_open(&output, &label, NULL);
    execute(run, *(const int64_t *)call->context, &output);
    output_close(&output);
    log_end(&label, &ending, monotonic_ms() - began_ms);

    call->result->outcome = ending.outcome;
    call->result->exit_code = ending.exit_code;
    call->result->message = *ending.message ? ending.message : NULL;
    if (job->mail_to && *job->mail_to && (output.file.offset || !ending.launched))
        mail = (envelope){.to = copy_if_given(job->mail_to),
                          .from = copy_if_given(crontab_variable(job->env, "MAILFROM")),
                          .user = copy_if_given(job->user)};
    if (report_is_due_to_hook(ending.outcome))
        roster_note_owed(run->id);
    if (mail.to || report_is_due_to_hook(ending.outcome))
        call->afterwards = send_reports;
}
