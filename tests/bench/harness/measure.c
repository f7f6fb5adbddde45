#include "bench/harness/measure.h"

#include <err.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

int64_t clock_ns(clockid_t clock)
{
    struct timespec now;
    if (clock_gettime(clock, &now))
        err(1, "clock_gettime");
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

double seconds_now(void)
{
    return (double)clock_ns(CLOCK_MONOTONIC) / 1e9;
}

void sleep_seconds(double seconds)
{
    int64_t ns = (int64_t)(seconds * 1e9);
    nanosleep(&(struct timespec){.tv_sec = ns / 1000000000, .tv_nsec = ns % 1000000000}, NULL);
}

void report(double value, const char *name_format, ...)
{
    va_list arguments;
    va_start(arguments, name_format);
    vprintf(name_format, arguments);
    va_end(arguments);
    printf(value >= 100 ? "=%.0f\n" : "=%.4g\n", value);
    fflush(stdout);
}

static int compare_samples(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

double percentile(double *samples, size_t count, double percent)
{
    if (!count)
        errx(1, "the run was too short to take a sample");
    qsort(samples, count, sizeof *samples, compare_samples);
    size_t rank = (size_t)((double)count * percent / 100);
    return samples[rank < count ? rank : count - 1];
}

void *shared_memory(size_t bytes)
{
    void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        err(1, "could not map %zu bytes", bytes);
    return memory;
}

pid_t fork_child(void)
{
    pid_t parent = getpid(), pid = fork();
    if (pid < 0)
        err(1, "fork");
    if (!pid && (prctl(PR_SET_PDEATHSIG, SIGKILL) || getppid() != parent))
        _exit(1);
    return pid;
}

void await_child(pid_t pid)
{
    int status;
    if (waitpid(pid, &status, 0) != pid)
        err(1, "waitpid");
    if (WIFSIGNALED(status))
        errx(1, "process %d died of signal %d", pid, WTERMSIG(status));
    if (WEXITSTATUS(status))
        errx(1, "process %d exited with status %d", pid, WEXITSTATUS(status));
}

void kill_child(pid_t pid)
{
    if (kill(pid, SIGKILL) || waitpid(pid, NULL, 0) != pid)
        err(1, "could not kill process %d", pid);
}

struct crew crew_start(unsigned size, crew_work *work, void *context)
{
    struct crew crew = {size, shared_memory(size * sizeof *crew.members)};
    for (struct member *member = crew.members; member < crew.members + size; member++) {
        pid_t pid = fork_child();
        if (!pid) {
            work(member, context);
            _exit(0);
        }
        member->pid = pid;
    }
    for (struct member *member = crew.members; member < crew.members + size; member++)
        for (; !member->ready; sleep_seconds(0.001))
            if (waitpid(member->pid, NULL, WNOHANG))
                errx(1, "process %d ended before it began its work", member->pid);
    return crew;
}

uint64_t crew_done(struct crew crew)
{
    uint64_t done = 0;
    for (unsigned i = 0; i < crew.size; i++)
        done += crew.members[i].done;
    return done;
}

double crew_rate(struct crew crew, double seconds)
{
    double start = seconds_now();
    uint64_t before = crew_done(crew);
    sleep_seconds(seconds);
    uint64_t done = crew_done(crew) - before;
    return (double)done / (seconds_now() - start);
}

uint64_t crew_stop(struct crew crew)
{
    for (unsigned i = 0; i < crew.size; i++)
        crew.members[i].stop = true;
    for (unsigned i = 0; i < crew.size; i++)
        await_child(crew.members[i].pid);
    uint64_t done = crew_done(crew);
    munmap(crew.members, crew.size * sizeof *crew.members);
    return done;
}

uint32_t random_below(uint32_t limit)
{
    static unsigned short state[3] = {1};
    return (uint32_t)nrand48(state) % limit;
}
