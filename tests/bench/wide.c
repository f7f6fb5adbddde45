/* wide.c - times every public call, in microseconds, on a store of awkward definitions. Run it at
 * several sizes: a call on one record should cost the same at each. */
#include "bench/awkward.h"
#include "bench/measurements.h"

#include <err.h>
#include <limits.h>
#include <stdio.h>

enum { MANY = 1000, HALF = MANY / 2, FEW = 20 };

/* Reports the mean time of `step`, which is run with `i` from 0 to `times` - 1. */
#define TIME(name, times, step)                                                                    \
    do {                                                                                           \
        double start = seconds_now();                                                              \
        for (unsigned i = 0; i < (times); i++)                                                     \
            must(step);                                                                            \
        report((seconds_now() - start) * 1e6 / (times), "%s", name);                               \
    } while (0)

static qshm_store *store;
static unsigned size;
static struct awkward present[MANY], absent[MANY]; /* samples of what the store has, and lacks */

static qshm_status fill(qshm_batch **batch)
{
    must(qshm_batch_open(store, AWKWARD_SOURCE, batch, &failure));
    qshm_calendar calendar = awkward_calendar(AWKWARD_CALENDAR);
    qshm_status status = qshm_batch_add_calendar(*batch, &calendar, &failure);
    for (unsigned number = 0; number < size && status == QSHM_OK; number++) {
        struct awkward one;
        awkward_define(&one, number, size);
        status = qshm_batch_add(*batch, &one.tenant.job, &one.tenant.trigger, &failure);
    }
    return status;
}

static void time_batches(void)
{
    qshm_batch *batch;
    TIME("batch_add, all", 1, fill(&batch));
    TIME("batch_commit, all", 1, qshm_batch_commit(batch, 0, NULL, NULL, &failure));
    TIME("batch_commit, all unchanged, pruning", 1,
         qshm_batch_commit(batch, QSHM_PRUNE, NULL, NULL, &failure));
    qshm_batch_close(batch);

    must(qshm_batch_open(store, "small", &batch, &failure));
    must(qshm_batch_add(batch, &absent[0].tenant.job, &absent[0].tenant.trigger, &failure));
    TIME("batch_commit, one", FEW, qshm_batch_commit(batch, 0, NULL, NULL, &failure));
    TIME("batch_commit, one, pruning", 3,
         qshm_batch_commit(batch, QSHM_PRUNE, NULL, NULL, &failure));
    qshm_batch_close(batch);
    must(qshm_remove_job(store, absent[0].tenant.key, &failure));
}

static qshm_status add(const struct tenant *tenant, unsigned flags)
{
    return qshm_add(store, &tenant->job, &tenant->trigger, flags, &failure);
}

static qshm_status replace_trigger(const struct tenant *tenant)
{
    qshm_trigger trigger = tenant->trigger;
    trigger.job = trigger.key = tenant->key;
    return qshm_replace_trigger(store, tenant->key, &trigger, &failure);
}

static void time_definitions(void)
{
    TIME("add", MANY, add(&absent[i].tenant, 0));
    TIME("add, replacing", MANY, add(&absent[i].tenant, QSHM_REPLACE));
    TIME("add, replacing, 64 KiB of data", FEW, add(&absent[0].tenant, QSHM_REPLACE));
    TIME("replace_trigger", MANY, replace_trigger(&absent[i].tenant));
    TIME("remove_job", HALF, qshm_remove_job(store, absent[i].tenant.key, &failure));
    TIME("remove_trigger", HALF, qshm_remove_trigger(store, absent[HALF + i].tenant.key, &failure));
    TIME("declare, unchanged", MANY,
         qshm_declare(store, AWKWARD_SOURCE, &present[i].tenant.job, &present[i].tenant.trigger,
                      &failure));
    TIME("limit_queue", MANY, qshm_limit_queue(store, present[i].queue, 1000, &failure));

    qshm_calendar unused = awkward_calendar("unused"), used = awkward_calendar(AWKWARD_CALENDAR);
    TIME("add_calendar", FEW, qshm_add_calendar(store, &unused, QSHM_REPLACE, &failure));
    TIME("remove_calendar", 1, qshm_remove_calendar(store, unused.name, &failure));
    TIME("add_calendar, updating a quarter of all", 1,
         qshm_add_calendar(store, &used, QSHM_REPLACE | QSHM_UPDATE_TRIGGERS, &failure));
}

static void time_pauses(void)
{
    static const struct {
        const char *name;
        qshm_status (*call)(qshm_store *, const char *, qshm_error *);
    } by_key[] = {{"pause_job", qshm_pause_job},         {"resume_job", qshm_resume_job},
                  {"pause_trigger", qshm_pause_trigger}, {"resume_trigger", qshm_resume_trigger},
                  {"reset_job", qshm_reset_job},         {"reset_trigger", qshm_reset_trigger}};
    static const struct {
        const char *name;
        qshm_status (*call)(qshm_store *, qshm_match, const char *, qshm_error *);
    } by_group[] = {{"pause_job_groups, one", qshm_pause_job_groups},
                    {"resume_job_groups, one", qshm_resume_job_groups},
                    {"pause_trigger_groups, one", qshm_pause_trigger_groups},
                    {"resume_trigger_groups, one", qshm_resume_trigger_groups}};
    for (size_t n = 0; n < COUNT(by_key); n++)
        TIME(by_key[n].name, MANY, by_key[n].call(store, present[i].tenant.key, &failure));
    for (size_t n = 0; n < COUNT(by_group); n++)
        TIME(by_group[n].name, FEW,
             by_group[n].call(store, QSHM_EQUALS, present[i].group, &failure));
    TIME("pause_job_groups, a tenth", 1,
         qshm_pause_job_groups(store, QSHM_ENDS_WITH, "7", &failure));
    TIME("resume_job_groups, a tenth", 1,
         qshm_resume_job_groups(store, QSHM_ENDS_WITH, "7", &failure));
    TIME("pause_all", 1, qshm_pause_all(store, &failure));
    TIME("resume_all", 1, qshm_resume_all(store, &failure));
}

static qshm_status claim_and_complete(qshm_worker *worker)
{
    const qshm_run *run;
    must(qshm_claim(worker, 0, &run, &failure));
    return qshm_complete(run, NULL, &failure);
}

static qshm_status acquire(qshm_worker *worker, bool fire)
{
    const qshm_run *run;
    size_t count;
    must(qshm_acquire(worker, clock_ns(CLOCK_REALTIME) / 1000000, 0, &run, 1, &count, &failure));
    if (!count)
        return QSHM_NONE;
    if (!fire)
        return qshm_release(run, &failure);
    must(qshm_fire(run, &failure));
    return qshm_complete(run, NULL, &failure);
}

static void time_firing(void)
{
    enum { QUEUES = 64 };
    char names[QUEUES][32];
    const char *queues[QUEUES + 1] = {0};
    for (int i = 0; i < QUEUES; i++) {
        snprintf(names[i], sizeof names[i], "queue-%d", i);
        queues[i] = names[i];
    }
    qshm_worker *worker;
    const qshm_run *run;
    int fd;
    TIME("worker_open, 64 queues", 1, qshm_worker_open(store, queues, &worker, &failure));
    TIME("claim and complete", 10 * MANY, claim_and_complete(worker));
    must(qshm_claim(worker, 0, &run, &failure));
    TIME("complete_and_claim", 10 * MANY, qshm_complete_and_claim(&run, NULL, 0, &failure));
    TIME("run_poll", MANY, qshm_run_poll(run) == QSHM_OUTCOME_RUNNING ? QSHM_OK : QSHM_NONE);
    TIME("run_guard", 1, qshm_run_guard(run, &fd, &failure));
    must(qshm_complete(run, NULL, &failure));
    TIME("acquire, fire and complete", MANY, acquire(worker, true));
    TIME("acquire and release", MANY, acquire(worker, false));
    TIME("run_now", MANY, qshm_run_now(store, present[i].tenant.key, NULL, NULL, &failure));
    TIME("cancel", MANY, qshm_cancel(store, present[i].tenant.key, 0, NULL, &failure));
    TIME("recover", FEW, qshm_recover(store, &failure));
    TIME("worker_fd", 1, qshm_worker_fd(worker, &fd, &failure));
    TIME("worker_close", 1, qshm_worker_close(worker, &failure));
}

static qshm_status get(qshm_subject subject, const char *key)
{
    qshm_job_info *job = NULL;
    qshm_trigger_info *trigger = NULL;
    qshm_calendar_info *calendar = NULL;
    qshm_status status = subject == QSHM_JOBS ? qshm_get_job(store, key, &job, &failure)
                         : subject == QSHM_TRIGGERS
                             ? qshm_get_trigger(store, key, &trigger, &failure)
                             : qshm_get_calendar(store, key, &calendar, &failure);
    qshm_free(job);
    qshm_free(trigger);
    qshm_free(calendar);
    return status;
}

static qshm_status list(qshm_subject subject, qshm_filter filter)
{
    qshm_cursor *cursor;
    qshm_item item;
    qshm_status status;
    filter.size = sizeof filter;
    must(qshm_list(store, subject, &filter, &cursor, &failure));
    while ((status = qshm_cursor_next(cursor, &item, &failure)) == QSHM_OK)
        continue;
    qshm_cursor_close(cursor);
    return status == QSHM_NONE ? QSHM_OK : status;
}

static void time_looking(void)
{
    qshm_info info = {.size = sizeof info};
    TIME("get_info", MANY, qshm_get_info(store, &info, &failure));
    TIME("get_job", MANY, get(QSHM_JOBS, present[i].tenant.key));
    TIME("get_trigger", MANY, get(QSHM_TRIGGERS, present[i].tenant.key));
    TIME("get_calendar", MANY, get(QSHM_CALENDARS, AWKWARD_CALENDAR));
    TIME("list, triggers of a job", FEW,
         list(QSHM_TRIGGERS, (qshm_filter){.job = present[i].tenant.key}));
    TIME("list, runs of a job", FEW, list(QSHM_RUNS, (qshm_filter){.job = present[i].tenant.key}));
    TIME("list, jobs of a group", FEW,
         list(QSHM_JOBS, (qshm_filter){.match = QSHM_EQUALS, .group = present[i].group}));
    TIME("list, 10 soonest triggers", FEW, list(QSHM_TRIGGERS, (qshm_filter){.soonest = 10}));
    for (qshm_subject subject = QSHM_JOBS; subject <= QSHM_EVENTS; subject++) {
        char name[64];
        snprintf(name, sizeof name, "list, every %s", qshm_word(QSHM_WORDS_SUBJECT, subject));
        TIME(name, 1, list(subject, (qshm_filter){0}));
    }
}

static void time_words(void)
{
    qshm_calendar calendar = awkward_calendar(AWKWARD_CALENDAR);
    int64_t times[10], ms;
    size_t count;
    char text[512];
    TIME("preview, 10 sparse cron times", MANY,
         qshm_preview(&absent[2].tenant.trigger, NULL, times, 10, &count, &failure));
    TIME("preview, 10 times under a calendar", MANY,
         qshm_preview(&absent[0].tenant.trigger, &calendar, times, 10, &count, &failure));
    TIME("describe", MANY,
         qshm_describe(&absent[i].tenant.trigger, text, NULL, sizeof text, &failure));
    TIME("parse_duration", MANY, qshm_parse_duration("1h30m", &ms, &failure));
    TIME("parse_time", MANY, qshm_parse_time("2027-03-01 09:00", "Asia/Gaza", 1, &ms, &failure));
    TIME("format_time", MANY, qshm_format_time(ms, "Asia/Gaza", text, sizeof text, &failure));
    TIME("local_zone", MANY, qshm_local_zone(text, sizeof text, &failure));
}

static void time_upkeep(void)
{
    char backup[PATH_MAX];
    snprintf(backup, sizeof backup, "%s/backup", scratch_dir);
    qshm_restore_options restore = {.size = sizeof restore, .replace = true};
    qshm_options larger = awkward_sizes(size, 4 * MANY);
    TIME("check", 1, qshm_check(store, NULL, NULL, &failure));
    TIME("backup", 1, qshm_backup(store, backup, &failure));
    TIME("clear", 1, qshm_clear(store, &failure));
    qshm_close(store);
    TIME("restore", 1, qshm_restore(store_dir, backup, &restore, &failure));
    TIME("resize", 1, qshm_resize(store_dir, &larger, &failure));
    TIME("open", 1, qshm_open(store_dir, NULL, &store, &failure));
    qshm_close(store);
    TIME("destroy", 1, qshm_destroy(store_dir, &failure));
}

void measure_wide(const struct options *options)
{
    size = options->triggers;
    if (size < MANY)
        errx(2, "wide takes at least %d triggers", MANY);
    unsigned next_thousand = (size / 1000 + 1) * 1000; /* absent[0] has data, absent[2] is cron */
    for (unsigned i = 0; i < MANY; i++) {
        awkward_define(&present[i], i * (size / MANY) + random_below(size / MANY), size);
        awkward_define(&absent[i], next_thousand + i, size);
    }
    store = store_create(options, awkward_sizes(size, 2 * MANY));
    time_batches();
    time_firing();
    time_definitions();
    time_pauses();
    time_looking();
    time_words();
    time_upkeep();
}
