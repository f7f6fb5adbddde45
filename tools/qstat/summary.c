/* summary.c - the store in three lines, from its counters alone, and its next jobs. */
#include "summary.h"

#include "describe.h"
#include "list.h"
#include "phrase.h"

#include <inttypes.h>

#define SMALL_STORE_JOBS 500

#define SAY(line, ...) phrase_add((line)->text, sizeof(line)->text, __VA_ARGS__)

static void say_count(summary_line *line, uint64_t count, const char *what)
{
    if (count)
        SAY(line, ", %" PRIu64 " %s", count, what);
}

summary_line summary_of(const view *v, int line)
{
    static const char *const labels[SUMMARY_LINES] = {"Store", "Jobs", "Workers"};
    const qshm_info *info = &v->info;
    summary_line said = {.label = labels[line]};
    if (line == 0) {
        SAY(&said, "%s (%s), at %s", info->dir,
            qshm_word(QSHM_WORDS_DURABILITY, (int)info->durability),
            phrase_time(info->now_ms).text);
    } else if (line == 1) {
        SAY(&said, "%s", text_count(info->jobs.used, "job").text);
        say_count(&said, info->failing_jobs, "failing");
        SAY(&said, "; %s", text_count(info->triggers.used, "trigger").text);
        say_count(&said, info->paused_triggers, "paused");
        say_count(&said, info->error_triggers, "in error");
        say_count(&said, info->complete_triggers, "complete");
        SAY(&said, "%s", info->all_paused ? "; everything is paused" : "");
    } else {
        SAY(&said, "%s", text_count(info->workers.used, "worker").text);
        if (!info->segment)
            return said;
        SAY(&said, "; %s in %s", text_count(info->fires, "fire").text,
            text_rough_duration(info->now_ms - info->built_ms).text);
        for (int outcome = 0; outcome < QSHM_OUTCOME_RUNNING; outcome++)
            say_count(&said, info->outcomes[outcome], qshm_word(QSHM_WORDS_OUTCOME, outcome));
    }
    return said;
}

table summary_jobs(view *v, const column *columns, uint32_t limit)
{
    if (v->info.jobs.used <= SMALL_STORE_JOBS)
        return list_table(v, QSHM_JOBS, FILTER(), columns, limit);
    table t = table_start(v, columns, limit);
    record r = {0};
    FOR_EACH (at, v, QSHM_TRIGGERS, FILTER(.soonest = limit, .extra_fires = true)) {
        qshm_job_info *job = view_job(v, at.item.trigger->trigger->job);
        if (job) {
            describe(v, QSHM_JOBS, (qshm_item){.job = job}, &r);
            table_add(&t, &r);
        }
        qshm_free(job);
    }
    record_clear(&r);
    table_finish(&t);
    return t;
}
