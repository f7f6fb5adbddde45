/* process.c - waits on a program's exit, its output, its deadline and its cancellation at once.
 * Invariant: the program is reaped last, so until then its pid names its group and its session. */
#include "process.h"

#include "basics.h"
#include "cli/text.h"
#include "tree.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#define CANCEL_POLL_MS 100
#define TREE_POLL_MS 25
#define KILL_PATIENCE_MS 5000

typedef struct {
    const process_task *task;
    pid_t pid;
    int pipe;
    siginfo_t exit; /* si_pid is 0 until it has ended */
} child;

static int child_signals = -1;

static bool watch_children(void)
{
    if (child_signals < 0) {
        sigset_t set;
        sigemptyset(&set);
        sigaddset(&set, SIGCHLD);
        sigprocmask(SIG_BLOCK, &set, NULL);
        child_signals = signalfd(-1, &set, SFD_CLOEXEC);
    }
    return child_signals >= 0;
}

static ssize_t pass_output(const child *program)
{
    static char bytes[65536];
    ssize_t length = read(program->pipe, bytes, sizeof bytes);
    if (length > 0)
        output_add(program->task->output, bytes, (size_t)length);
    return length;
}

/* Passes output on until `until_ms`, or until the moment that the program ends. */
static void attend(child *program, int64_t until_ms)
{
    for (int64_t left_ms; (left_ms = until_ms - monotonic_ms()) > 0;) {
        struct pollfd ready[] = {{program->pipe, POLLIN, 0}, {child_signals, POLLIN, 0}};
        poll(ready, 2, (int)left_ms);
        if (ready[0].revents)
            pass_output(program);
        struct signalfd_siginfo signal;
        if (ready[1].revents && read(child_signals, &signal, sizeof signal) > 0) {
            waitid(P_PID, (id_t)program->pid, &program->exit, WEXITED | WNOHANG | WNOWAIT);
            if (program->exit.si_pid)
                return;
        }
    }
}

/* Returns QSHM_OUTCOME_RUNNING if the program ended by itself; else why it must stop. */
static qshm_outcome await_end(child *program)
{
    const process_task *task = program->task;
    int64_t now_ms = monotonic_ms();
    for (int64_t started_ms = now_ms;; now_ms = monotonic_ms()) {
        int64_t left_ms = task->timeout_ms ? task->timeout_ms - (now_ms - started_ms) : INT64_MAX;
        if (left_ms <= 0)
            return QSHM_OUTCOME_TIMEOUT;
        attend(program, now_ms + MIN(left_ms, CANCEL_POLL_MS));
        if (program->exit.si_pid)
            return QSHM_OUTCOME_RUNNING;
        if (task->run && qshm_run_poll(task->run) == QSHM_OUTCOME_CANCELLED)
            return QSHM_OUTCOME_CANCELLED;
    }
}

/* Returns only when all are gone, or the job's next run could overlap them. */
static void end_tree(child *program)
{
    process_tree tree = {.mark = program->task->plan.mark, .leader = program->pid};
    tree_signal(&tree, SIGTERM);
    tree_signal(&tree, SIGCONT);
    int64_t kill_ms = monotonic_ms() + program->task->grace_ms;
    while (monotonic_ms() < kill_ms && (!program->exit.si_pid || tree_signal(&tree, 0)))
        attend(program, monotonic_ms() + TREE_POLL_MS);
    for (bool told = false; !tree_kill(&tree, KILL_PATIENCE_MS); told = true)
        if (!told)
            log_note(program->task->output->run, "waiting for %s that SIGKILL has not ended",
                     tree.count == 1 ? "a process" : "processes");
    tree_forget(&tree);
}

/* Children that were left running on purpose would die of SIGPIPE if nobody read their output. */
static void discard_later_output(int pipe)
{
    static char *env[] = {"PATH=/usr/bin:/bin", NULL};
    launch_detached(&(launch_plan){.argv = (const char *[]){"cat", NULL},
                                   .who = &(identity){.env = env},
                                   .directory = "/",
                                   .input = pipe,
                                   .output = -1});
}

static void collect_last_output(const child *program)
{
    int waiting = 0;
    ioctl(program->pipe, FIONREAD, &waiting);
    for (ssize_t length; waiting > 0 && (length = pass_output(program)) > 0;)
        waiting -= (int)length;
    struct pollfd writers = {.fd = program->pipe};
    if (poll(&writers, 1, 0) == 0)
        discard_later_output(program->pipe);
}

static void describe_end(const process_task *task, int status, qshm_outcome verdict,
                         run_ending *ending)
{
    char how[96] = "", *message = ending->message;
    ending->exit_code = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
    if (WIFSIGNALED(status))
        snprintf(how, sizeof how, "killed by signal %d (%s)", WTERMSIG(status),
                 strsignal(WTERMSIG(status)));
    else if (status || verdict != QSHM_OUTCOME_RUNNING)
        snprintf(how, sizeof how, "exit status %d", ending->exit_code);
    if (verdict == QSHM_OUTCOME_RUNNING)
        verdict = status ? QSHM_OUTCOME_FAILED : QSHM_OUTCOME_OK;
    ending->outcome = verdict;
    ending->launched = launch_release(&task->plan, message, sizeof ending->message);
    if (ending->launched && verdict == QSHM_OUTCOME_TIMEOUT)
        snprintf(message, sizeof ending->message, "ran past its timeout of %s; %s",
                 text_duration(task->timeout_ms).text, how);
    else if (ending->launched)
        snprintf(message, sizeof ending->message, "%s", how);
}

void process_run(process_task *task, run_ending *ending)
{
    const identity *who = task->plan.who;
    int ends[2] = {-1, -1};
    child program = {.task = task, .pid = -1};
    /* Only the pipe's owner may open it again as /dev/stdout. */
    if (watch_children() && pipe2(ends, O_CLOEXEC) == 0 &&
        (!who->foreign || fchown(ends[1], who->uid, who->gid) == 0)) {
        program.pipe = ends[0];
        task->plan.output = ends[1];
        program.pid = launch(&task->plan);
    }
    if (program.pid < 0) {
        *ending = (run_ending){.outcome = QSHM_OUTCOME_FAILED, .exit_code = 126};
        snprintf(ending->message, sizeof ending->message, "could not start a process: %s",
                 strerror(errno));
        close(ends[0]);
        close(ends[1]);
        return;
    }
    /* Our own writing end stays open meanwhile, so that the exit wakes us once, not twice. */
    qshm_outcome verdict = await_end(&program);
    if (verdict != QSHM_OUTCOME_RUNNING)
        end_tree(&program);
    int status = 0;
    waitpid(program.pid, &status, 0);
    describe_end(task, status, verdict, ending);
    close(ends[1]);
    collect_last_output(&program);
    close(ends[0]);
}
