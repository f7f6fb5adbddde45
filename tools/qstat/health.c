/* health.c - a verdict for monitors. Whatever keeps the store from being read is a problem too. */
#include "commands.h"

#include "cli/text.h"
#include "problems.h"
#include "record.h"

int command_health(view *v)
{
    findings found = v->error.status ? (findings){0} : problems_find(v, LOOK_THOROUGH);
    if (v->error.status)
        findings_add(&found, "store", NULL, "%s\n%s", v->error.message, v->error.hint);
    v->error.status = QSHM_OK;
    bool healthy = !found.count;
    if (v->request->json) {
        print_json(json_pack("{sbso}", "healthy", healthy, "problems", findings_json(&found)));
    } else if (healthy) {
        print_toned(TONE_GOOD, "ok");
        printf(": %s, %s%s\n", text_count(v->info.jobs.used, "job").text,
               text_count(v->info.workers.used, "worker").text,
               v->info.all_paused ? "; everything is paused" : "");
    } else {
        findings_print(&found, TONE_BAD);
    }
    findings_free(&found);
    return healthy ? EXIT_SUCCESS : EXIT_FAILURE;
}
