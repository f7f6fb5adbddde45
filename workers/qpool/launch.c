/* launch.c - all that happens between fork and exec.
 *
 * The tripwire is a pipe that only this process holds. Each end asks for SIGKILL to be sent to the
 * command's process group when the other is closed. So the group dies with its worker, even if no
 * process of the pool is left, where PR_SET_PDEATHSIG would reach only its leader. */
#include "launch.h"

#include "tree.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

typedef enum { STARTED, AT_SETUP, AT_USER, AT_DIRECTORY, AT_EXEC } launch_step;

typedef struct {
    launch_step step;
    int error;
} launch_failure;

static launch_failure *failure; /* shared with the child */
static int tripwire[2];
static int null_device;

static void do_nothing(int signal)
{
    (void)signal;
}

void launch_prepare(void)
{
    if ((null_device = open("/dev/null", O_RDWR)) < 0)
        cli_die("could not open /dev/null: %s", strerror(errno));
    close_range(STDERR_FILENO + 1, ~0U, CLOSE_RANGE_CLOEXEC);
    /* Exec resets a signal that is caught, but not one that is ignored. */
    struct sigaction action, caught = {.sa_handler = do_nothing, .sa_flags = SA_RESTART};
    for (int signal = 1; signal < NSIG; signal++)
        if (sigaction(signal, NULL, &action) == 0 &&
            (action.sa_handler == SIG_IGN || signal == SIGPIPE || signal == SIGXFSZ))
            sigaction(signal, signal == SIGTTOU ? &(struct sigaction){0} : &caught, NULL);
}

static void aim_tripwire(pid_t group)
{
    fcntl(tripwire[0], F_SETOWN, -group);
    fcntl(tripwire[1], F_SETOWN, -group);
}

static bool prepare_worker(void)
{
    void *page =
        mmap(NULL, sizeof *failure, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (page == MAP_FAILED)
        return false;
    if (pipe2(tripwire, O_CLOEXEC) != 0) {
        munmap(page, sizeof *failure);
        return false;
    }
    for (int end = 0; end < 2; end++) {
        fcntl(tripwire[end], F_SETSIG, SIGKILL);
        fcntl(tripwire[end], F_SETFL, O_ASYNC);
    }
    failure = page;
    return true;
}

/* Returns only if it fails. It may be sharing the parent's memory, so it makes only system calls.
 */
static launch_step become(const launch_plan *plan)
{
    const identity *who = plan->who;
    int output = plan->output < 0 ? null_device : plan->output;
    pid_t session = setsid();
    if (plan->mark)
        aim_tripwire(session);
    if (dup2(plan->input < 0 ? null_device : plan->input, STDIN_FILENO) < 0 ||
        dup2(output, STDOUT_FILENO) < 0 || dup2(output, STDERR_FILENO) < 0 ||
        (plan->mark && !tree_join(plan->mark, plan->guard)))
        return AT_SETUP;
    if (who->foreign && (setgroups((size_t)who->group_count, who->groups) != 0 ||
                         setgid(who->gid) != 0 || setuid(who->uid) != 0))
        return AT_USER;
    if (plan->directory && chdir(plan->directory) != 0)
        return AT_DIRECTORY;
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    environ = who->env; /* execvp takes its PATH from there */
    execvp(plan->argv[0], (char *const *)plan->argv);
    return AT_EXEC;
}

/* Not marked _Noreturn: AddressSanitizer would then clear the state of the parent's stack. */
__attribute__((noinline, no_sanitize_address)) static void be_child(const launch_plan *plan)
{
    failure->step = become(plan);
    failure->error = errno;
    _exit(failure->step == AT_EXEC && errno == ENOENT ? 127 : 126);
}

pid_t launch(const launch_plan *plan)
{
    if (!failure && !prepare_worker())
        return -1;
    failure->step = STARTED;
    char **own_environment = environ;
    /* posix_spawn cannot take these steps, and fork is much slower. But another user's process
     * must never share our memory. */
    // NOLINTBEGIN(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork)
    pid_t pid = plan->who->foreign ? fork() : vfork();
    if (pid == 0)
        be_child(plan);
    // NOLINTEND(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork)
    environ = own_environment;
    return pid;
}

bool launch_release(const launch_plan *plan, char *why, size_t size)
{
    aim_tripwire(0);
    switch (failure->step) {
    case STARTED:
        return true;
    case AT_SETUP:
        snprintf(why, size, "could not set up its descriptors: %s", strerror(failure->error));
        break;
    case AT_USER:
        snprintf(why, size, "could not become user %u: %s", plan->who->uid,
                 strerror(failure->error));
        break;
    case AT_DIRECTORY:
        snprintf(why, size, "could not enter \"%.400s\": %s", plan->directory,
                 strerror(failure->error));
        break;
    case AT_EXEC:
        snprintf(why, size, "could not execute \"%.400s\": %s", plan->argv[0],
                 strerror(failure->error));
        break;
    }
    return false;
}

void launch_detached(const launch_plan *plan)
{
    pid_t middle = fork();
    if (middle == 0) {
        if (fork() == 0)
            become(plan);
        _exit(0);
    }
    if (middle > 0)
        waitpid(middle, NULL, 0);
}
