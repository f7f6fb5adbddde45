/* metrics.c - the Prometheus text format. The samples of a family must stand together, so queues
 * and jobs are listed once for each. Keys are labelled `key`, as Prometheus sets `job` itself. */
#include "commands.h"

#include "describe.h"
#include "list.h"
#include "problems.h"

#include <inttypes.h>
#include <string.h>

#define SERIES_MAX 1000 /* jobs, and queues, that get series of their own unless asked */

static void family(const char *name, const char *type, const char *help)
{
    printf("# HELP qshm_%s %s\n# TYPE qshm_%s %s\n", name, help, name, type);
}

static void sample(const char *name, const char *label, const char *text, double value)
{
    printf("qshm_%s", name);
    if (label) {
        printf("{%s=\"", label);
        for (; *text; text++) {
            if (strchr("\\\"\n", *text))
                putchar('\\');
            putchar(*text == '\n' ? 'n' : *text);
        }
        fputs("\"}", stdout);
    }
    printf(" %.15g\n", value);
}

static void single(const char *name, const char *type, double value, const char *help)
{
    family(name, type, help);
    sample(name, NULL, NULL, value);
}

static void print_arenas(const qshm_info *info)
{
    for (int limits = 0; limits < 2; limits++) {
        const char *name = limits ? "arena_limit" : "arena_used";
        family(name, "gauge", limits ? "What an arena can hold." : "What an arena holds.");
        for (int i = 0; i < ARENA_COUNT; i++) {
            arena a = store_arena(info, i);
            sample(name, "arena", a.name, (double)(limits ? a.usage.limit : a.usage.used));
        }
    }
}

static void print_fires(const qshm_info *info)
{
    single("fires_total", "counter", (double)info->fires, "Runs started.");
    family("runs_total", "counter", "Runs ended or skipped, by outcome.");
    for (int i = 0; i < QSHM_OUTCOME_RUNNING; i++)
        sample("runs_total", "outcome", qshm_word(QSHM_WORDS_OUTCOME, i),
               (double)info->outcomes[i]);
    family("lateness_seconds", "histogram", "From the time a run was due to its start.");
    uint64_t count = 0;
    for (int i = 0; i < QSHM_LATENESS_BUCKETS; i++) {
        char bound[32] = "+Inf";
        if (i < QSHM_LATENESS_BUCKETS - 1)
            snprintf(bound, sizeof bound, "%g", (1 << i) / 1000.0);
        count += info->lateness[i];
        sample("lateness_seconds_bucket", "le", bound, (double)count);
    }
    sample("lateness_seconds_sum", NULL, NULL, (double)info->lateness_sum_ms / 1000);
    sample("lateness_seconds_count", NULL, NULL, (double)count);
}

static void print_problems(view *v)
{
    static const char *const kinds[] = {"segment",  "disk",  "lock",  "arena",   "worker",
                                        "unserved", "stuck", "error", "failing", "overdue"};
    findings found = problems_find(v, LOOK_QUICK);
    family("problem", "gauge", "Whether qstat health has a problem of this kind to report.");
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++)
        sample("problem", "kind", kinds[i], findings_count(&found, kinds[i]) > 0);
    findings_free(&found);
}

typedef struct series {
    qshm_subject subject;
    const char *name, *field, *help;
    uint64_t left;
} series;

static bool print_sample(void *context, const record *r)
{
    series *s = context;
    const field *f = record_field(r, s->field);
    double divisor = strstr(s->field, "_ms") ? 1000 : 1;
    if (f->kind != FIELD_NULL)
        sample(s->name, s->subject == QSHM_JOBS ? "key" : "queue", r->name,
               (double)f->number / divisor);
    return --s->left > 0;
}

static void print_series(view *v)
{
    static const series all[] = {
        {QSHM_QUEUES, "queue_jobs", "jobs", "Jobs in a queue.", 0},
        {QSHM_QUEUES, "queue_workers", "workers", "Workers that serve a queue.", 0},
        {QSHM_QUEUES, "queue_running", "running", "Runs going on in a queue.", 0},
        {QSHM_QUEUES, "queue_limit", "limit", "The most runs that a queue allows at once.", 0},
        {QSHM_QUEUES, "queue_next_due_timestamp_seconds", "next_due_ms",
         "When the next run of a queue is due.", 0},
        {QSHM_JOBS, "job_running", "running", "Runs of a job going on.", 0},
        {QSHM_JOBS, "job_consecutive_failures", "failures", "Failures since the last success.", 0},
        {QSHM_JOBS, "job_last_success_timestamp_seconds", "last_success_ms",
         "When a job last succeeded.", 0},
        {QSHM_JOBS, "job_last_failure_timestamp_seconds", "last_failure_ms",
         "When a job last failed.", 0},
        {QSHM_JOBS, "job_next_fire_timestamp_seconds", "next_fire_ms", "When a job fires next.", 0},
    };
    const request *asked = v->request;
    uint64_t limit = asked->limit ? asked->limit : asked->groups.group ? UINT64_MAX : SERIES_MAX;
    for (size_t i = 0; i < sizeof all / sizeof *all; i++) {
        series s = all[i];
        s.left = limit;
        family(s.name, "gauge", s.help);
        list_each(v, s.subject, s.subject == QSHM_JOBS ? list_filter(asked) : FILTER(),
                  print_sample, &s);
    }
    single("series_cut", "gauge", v->info.jobs.used > limit || v->info.queues.used > limit,
           "Whether the store has more jobs or queues than get series; see --limit.");
}

int command_metrics(view *v)
{
    const qshm_info *info = &v->info;
    single("up", "gauge", !v->error.status, "Whether the store could be opened.");
    if (v->error.status)
        return EXIT_FAILURE;
    print_problems(v);
    print_arenas(info);
    single("segment_bytes", "gauge", (double)info->segment_bytes, "The size of the segment.");
    single("paused_triggers", "gauge", (double)info->paused_triggers, "Triggers that are paused.");
    single("error_triggers", "gauge", (double)info->error_triggers, "Triggers in the error state.");
    single("failing_jobs", "gauge", (double)info->failing_jobs, "Jobs whose last run failed.");
    single("repairs_total", "counter", (double)info->repairs,
           "Repairs after a process died holding the lock.");
    print_fires(info);
    print_series(v);
    return EXIT_SUCCESS;
}
