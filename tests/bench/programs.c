#include "bench/programs.h"

#include "bench/harness/measure.h"
#include "bench/harness/scratch.h"

#include <err.h>
#include <libgen.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

pid_t program_start(const char *command, const char *output, const char *errors)
{
    pid_t pid = fork_child();
    if (pid)
        return pid;
    char line[256], *argv[32] = {0}, self[PATH_MAX], path[PATH_MAX];
    snprintf(line, sizeof line, "%s", command);
    char *rest = line;
    for (size_t i = 0; rest && i < COUNT(argv) - 1; i++)
        argv[i] = strsep(&rest, " ");
    if (!realpath("/proc/self/exe", self) || setenv("QSHM_STORE", store_dir, 1) ||
        chdir(scratch_dir) || !freopen(output, "w", stdout))
        err(1, "could not prepare for %s", command);
    snprintf(path, sizeof path, "%s/%s", dirname(self), line);
    if (access(path, X_OK) || !freopen(errors, "w", stderr))
        err(1, "%s", path);
    execv(path, argv);
    _exit(127);
}

pid_t pool_start(unsigned workers)
{
    char command[64];
    snprintf(command, sizeof command, "qpool --workers %u --max-workers %u", workers, workers);
    return program_start(command, "/dev/null", "/dev/null");
}

void pool_stop(pid_t pool)
{
    kill(pool, SIGTERM);
    await_child(pool);
}
