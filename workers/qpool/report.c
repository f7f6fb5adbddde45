/* report.c - runs sendmail and the failure hook, with the run's output on their standard input.
 * Invariant: users' text reaches them as variables, arguments or escaped headers, never as code. */
#include "report.h"

#include "cli/text.h"
#include "process.h"
#include "tree.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define HELPER_TIMEOUT_MS 60000
#define HELPER_GRACE_MS 1000
#define ADDRESS_BYTES 900 /* a line of mail has at most 998 */
#define HEADER_COLUMNS 76

static const char *hook_argv[] = {"/bin/sh", "-c", NULL, NULL};

void report_configure(const char *hook)
{
    hook_argv[2] = hook;
}

void report_name_run(identity *who, const run_label *run)
{
    identity_putf(who, "QSHM_JOB=%s", run->job);
    identity_putf(who, "QSHM_RUN_ID=%" PRIu64, run->id);
    identity_putf(who, "QSHM_SCHEDULED_MS=%" PRId64, run->scheduled_ms);
    identity_putf(who, "QSHM_ATTEMPT=%u", run->attempt);
}

/* Completes a helper's input with the run's output. */
static int with_output(int input, const run_label *run)
{
    output_copy(run, input);
    lseek(input, 0, SEEK_SET);
    return input;
}

static void run_helper(const char *name, const launch_plan *plan, const run_label *run)
{
    run_output output;
    run_ending ending;
    process_task task = {*plan, NULL, HELPER_TIMEOUT_MS, HELPER_GRACE_MS, &output};
    task.plan.guard = -1;
    task.plan.mark = tree_new_mark();
    output_open(&output, run, name);
    process_run(&task, &ending);
    output_close(&output);
    if (ending.outcome != QSHM_OUTCOME_OK)
        log_note(run, "%s failed: %s", name, ending.message);
}

bool report_is_due_to_hook(qshm_outcome outcome)
{
    return hook_argv[2] && outcome != QSHM_OUTCOME_OK && outcome != QSHM_OUTCOME_CANCELLED;
}

void report_to_hook(const run_label *run, const run_ending *ending, hook_manner manner)
{
    identity who;
    qshm_error err;
    identity_init(&who, NULL, &err); /* cannot fail for the pool's own user */
    report_name_run(&who, run);
    identity_putf(&who, "QSHM_OUTCOME=%s", qshm_word(QSHM_WORDS_OUTCOME, (int)ending->outcome));
    identity_putf(&who, "QSHM_EXIT_CODE=%d", ending->exit_code);
    identity_putf(&who, "QSHM_MESSAGE=%s", ending->message);
    int input = with_output(memfd_create("output", MFD_CLOEXEC), run);
    launch_plan plan = {.argv = hook_argv, .who = &who, .input = input, .output = -1};
    if (manner == HOOK_DETACHED)
        launch_detached(&plan);
    else
        run_helper("hook", &plan, run);
    close(input);
    identity_free(&who);
}

void report_crash(const run_label *run)
{
    run_ending ending = {.outcome = QSHM_OUTCOME_CRASHED, .message = "its worker died"};
    log_end(run, &ending, -1);
    if (report_is_due_to_hook(ending.outcome))
        report_to_hook(run, &ending, HOOK_DETACHED);
}

static void write_recipients(int mail, const char *const *to)
{
    char address[ADDRESS_BYTES];
    int column = dprintf(mail, "To:");
    for (const char *const *at = to; *at; at++) {
        text_escape(address, sizeof address, *at);
        if (at != to && column + (int)strlen(address) > HEADER_COLUMNS)
            column = dprintf(mail, "\n");
        column += dprintf(mail, " %s%s", address, at[1] ? "," : "");
    }
    dprintf(mail, "\n");
}

static int compose_mail(const run_label *run, const run_ending *ending, const char *from,
                        const char *const *to)
{
    char host[HOST_NAME_MAX + 1] = "", address[ADDRESS_BYTES], job[2 * QSHM_KEY_MAX];
    gethostname(host, sizeof host - 1);
    int mail = memfd_create("mail", MFD_CLOEXEC);
    if (from)
        dprintf(mail, "From: %s\n", text_escape(address, sizeof address, from));
    write_recipients(mail, to);
    dprintf(mail,
            "Subject: qshm on %s: %s (run %" PRIu64 ", %s)\n"
            "MIME-Version: 1.0\nContent-Type: text/plain; charset=UTF-8\n"
            "Content-Transfer-Encoding: 8bit\nAuto-Submitted: auto-generated\n\n",
            host, text_escape(job, sizeof job, text_key(run->job)), run->id,
            qshm_word(QSHM_WORDS_OUTCOME, (int)ending->outcome));
    if (!ending->launched)
        dprintf(mail, "%s\n", ending->message);
    return with_output(mail, run);
}

void report_by_mail(const run_label *run, const run_ending *ending, const envelope *cover)
{
    identity who;
    qshm_error err;
    if (identity_init(&who, cover->user, &err) != QSHM_OK) {
        identity_free(&who);
        return;
    }
    /* The pool's PATH, not the job's, which may well lack sendmail. */
    identity_putf(&who, "PATH=%s:/usr/sbin:/usr/lib", getenv("PATH") ?: "/usr/bin:/bin");
    char *list = cli_must(strdup(cover->to)), *rest;
    const char **argv = cli_must(calloc(strlen(list) + 6, sizeof *argv));
    size_t count = 0;
    argv[count++] = "sendmail";
    argv[count++] = "-i";
    if (cover->from) {
        argv[count++] = "-f";
        argv[count++] = cover->from;
    }
    argv[count++] = "--";
    const char **to = argv + count;
    for (char *at = list; (argv[count] = strtok_r(at, ", \t\r\n", &rest)); at = NULL)
        count++;
    int input = compose_mail(run, ending, cover->from, to);
    run_helper("sendmail", &(launch_plan){.argv = argv, .who = &who, .input = input}, run);
    close(input);
    free(argv);
    free(list);
    identity_free(&who);
}
