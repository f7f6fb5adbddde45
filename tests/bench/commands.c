/* commands.c - the programs: how fast qpool runs commands, and qstat and qctl answer. */
#include "bench/measurements.h"
#include "bench/programs.h"

#include <err.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

static char *const nothing[] = {"/bin/true", NULL};

static void spawn_and_wait(struct member *self, void *unused)
{
    (void)unused;
    member_ready(self);
    do {
        pid_t pid;
        if (posix_spawn(&pid, nothing[0], NULL, NULL, nothing, environ))
            errx(1, "could not run %s", nothing[0]);
        await_child(pid);
    } while (member_goes_on(self));
}

void measure_commands(const struct options *options)
{
    struct crew crew = crew_start(options->processes, spawn_and_wait, NULL);
    report(crew_rate(crew, options->seconds), "bare_per_s");
    crew_stop(crew);

    qshm_store *store = tenants_store(options, options->triggers);
    for (unsigned i = 0; i < options->triggers; i++) {
        struct tenant tenant;
        tenant_define(&tenant, i, options->shape);
        tenant.job.handler = NULL;
        tenant.job.argv = (const char *const *)nothing;
        must(qshm_add(store, &tenant.job, &tenant.trigger, 0, &failure));
    }
    pid_t pool = pool_start(options->processes);
    sleep_seconds(0.3); /* it starts */
    double start = seconds_now();
    uint64_t before = store_info(store).outcomes[QSHM_OUTCOME_OK];
    sleep_seconds(options->seconds);
    uint64_t runs = store_info(store).outcomes[QSHM_OUTCOME_OK] - before;
    report((double)runs / (seconds_now() - start), "qpool_per_s");
    pool_stop(pool);
    store_destroy(store);
}

static const struct tool {
    const char *command;
    const char *output; /* else it is thrown away */
    int times;          /* 1 for what cannot be repeated, or takes long */
    int status;
} tools[] = {
    {"qstat", .times = 5},
    {"qstat --json", .times = 5},
    {"qstat show g0/tenant-0000000", .times = 5},
    {"qstat health", .times = 5, .status = 1}, /* every trigger is overdue */
    {"qstat metrics", .times = 5},
    {"qstat workers", .times = 5},
    {"qstat groups", .times = 5},
    {"qstat calendars", .times = 5},
    {"qstat runs", .times = 5},
    {"qstat events", .times = 5},
    {"qstat jobs", .times = 1},
    {"qstat triggers", .times = 1},
    {"qstat triggers --json", .times = 1},
    {"qstat dump", .times = 1},
    {"qctl next @daily", .times = 5},
    {"qctl add extra --every 1h -- true", .times = 1},
    {"qctl pause extra", .times = 1},
    {"qctl resume extra", .times = 1},
    {"qctl run extra", .times = 1},
    {"qctl cancel extra", .times = 1},
    {"qctl reset extra", .times = 1},
    {"qctl rm extra", .times = 1},
    {"qctl pause --group g1", .times = 1},
    {"qctl resume --group g1", .times = 1},
    {"qctl check", .times = 1},
    {"qctl backup backup", .times = 1},
    {"qctl export", .times = 1, .output = "jobs.yaml"},
    {"qctl apply jobs.yaml --dry-run", .times = 1},
    {"qctl rm --group g1", .times = 1},
};

static void time_tool(const struct tool *tool)
{
    double samples[5];
    for (int i = 0; i < tool->times; i++) {
        double start = seconds_now();
        pid_t pid =
            program_start(tool->command, tool->output ? tool->output : "/dev/null", "/dev/null");
        int status;
        if (waitpid(pid, &status, 0) != pid || status != W_EXITCODE(tool->status, 0))
            errx(1, "\"%s\" did not exit with status %d", tool->command, tool->status);
        samples[i] = (seconds_now() - start) * 1e3;
    }
    report(percentile(samples, (size_t)tool->times, 50), "%s", tool->command);
}

/* In milliseconds. */
void measure_tools(const struct options *options)
{
    qshm_store *store = tenants_store(options, options->triggers + 8);
    tenants_load(store, options, 1000);
    struct crew crew = crew_start(1, tenants_fire, store); /* leaves some history */
    sleep_seconds(0.1);
    crew_stop(crew);
    qshm_close(store);
    for (size_t i = 0; i < COUNT(tools); i++)
        time_tool(&tools[i]);
}
