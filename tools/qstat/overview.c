/* overview.c - plain `qstat`: the state of the store on one screen, at once in a store of any size.
 */
#include "commands.h"

#include "columns.h"
#include "describe.h"
#include "list.h"
#include "problems.h"
#include "summary.h"

#include <inttypes.h>

#define JOBS_SHOWN 20
#define WORKERS_SHOWN 16
#define RUNS_SHOWN 10

static void print_section(const table *t, uint64_t total, const char *listing)
{
    if (!t->count && !total)
        return;
    putchar('\n');
    table_print(t);
    if (total > t->count)
        printf("and %" PRIu64 " more: qstat %s\n", total - t->count, listing);
}

int command_overview(view *v)
{
    bool json = v->request->json;
    findings found = problems_find(v, LOOK_QUICK);
    table jobs = summary_jobs(v, json ? NULL : brief_job_columns, JOBS_SHOWN);
    table workers =
        list_table(v, QSHM_WORKERS, FILTER(), json ? NULL : brief_worker_columns, WORKERS_SHOWN);
    table runs = list_table(v, QSHM_RUNS, FILTER(), json ? NULL : brief_run_columns, RUNS_SHOWN);
    if (json) {
        record r = {0};
        describe_store(v, &r);
        json_t *document = record_json(&r);
        record_clear(&r);
        json_object_set_new(document, "problems", findings_json(&found));
        json_object_set_new(document, "jobs", table_json(&jobs));
        json_object_set_new(document, "workers", table_json(&workers));
        json_object_set_new(document, "runs", table_json(&runs));
        print_json(document);
    } else {
        for (int i = 0; i < SUMMARY_LINES; i++) {
            summary_line line = summary_of(v, i);
            print_tone(TONE_STRONG);
            printf("%-*s", SUMMARY_INDENT, line.label);
            print_tone(TONE_PLAIN);
            print_toned(TONE_PLAIN, line.text);
            putchar('\n');
        }
        if (found.count)
            putchar('\n');
        findings_print(&found, TONE_BAD);
        if (!v->info.jobs.used && !runs.count)
            puts("\nThere are no jobs. Add one: qctl add tick --every 1m -- date");
        print_section(&jobs, v->info.jobs.used, "jobs");
        print_section(&workers, workers.offered, "workers");
        print_section(&runs, 0, "runs");
    }
    table_free(&runs);
    table_free(&workers);
    table_free(&jobs);
    findings_free(&found);
    return EXIT_SUCCESS;
}
