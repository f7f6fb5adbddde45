/* Looking: events, listings and counts, none of which takes the lock. */
#include "support/given.h"
#include "support/picture.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static const char *seen_events(const qshm_filter *filter)
{
    static char list[2048];
    list[0] = '\0';
    FILE *out = fmemopen(list, sizeof list, "w");
    FOR_EACH (item, QSHM_EVENTS, filter)
        fprintf(out, "[%s %s]", qshm_word(QSHM_WORDS_EVENT, item.event->kind),
                qshm_word(QSHM_WORDS_SUBJECT, item.event->subject));
    fclose(out);
    return list;
}

#define THEN_EVENTS(call, expected)                                                                \
    do {                                                                                           \
        uint64_t before = seen_info().last_event;                                                  \
        call;                                                                                      \
        ck_assert_str_eq(seen_events(FILTER(.after = before)), expected);                          \
    } while (0)

STORE_TEST(each_change_is_an_event)
{
    const qshm_run *run;
    THEN_EVENTS(ADD(JOB("g/j"), EVERY("g/t", 10)), "[scheduled job][scheduled trigger]");
    when_clock_is(25);
    THEN_EVENTS(run = when_claimed(), "[misfired trigger][fired run]");
    THEN_EVENTS(COMPLETE(run), "[completed run]");
    when_clock_is(30);
    when_claimed();
    THEN_EVENTS(when_worker_dies(), "[recovered run]");
    THEN_EVENTS(OK(qshm_pause_trigger(the.store, "g/t", &the.err)), "[paused trigger]");
    THEN_EVENTS(OK(qshm_resume_job(the.store, "g/j", &the.err)), "[resumed job]");
    THEN_EVENTS(OK(qshm_pause_job_groups(the.store, QSHM_EQUALS, "g", &the.err)), "[paused group]");
    THEN_EVENTS(OK(qshm_remove_job(the.store, "g/j", &the.err)), "[removed trigger][removed job]");
    THEN_EVENTS(OK(qshm_add_calendar(the.store, WINDOW("c", 1, 2), 0, &the.err)),
                "[scheduled calendar]");
    THEN_EVENTS(OK(qshm_remove_calendar(the.store, "c", &the.err)), "[removed calendar]");
    THEN_EVENTS(OK(qshm_limit_queue(the.store, "q", 2, &the.err)), "[scheduled queue]");
}

static void pause_the_job(void)
{
    OK(qshm_pause_job(the.store, "g/j", &the.err));
}

STORE_TEST(an_event_names_who_did_it_and_outlives_its_job)
{
    ADD(JOB("g/j"), EVERY("g/t", 10));
    qshm_cursor *cursor =
        seen_list(the.store, QSHM_EVENTS, FILTER(.after = seen_info().last_event));
    qshm_item item;
    GIVES(QSHM_NONE, qshm_cursor_next(cursor, &item, &the.err));
    when_clock_is(5);
    pid_t child = when_forked(pause_the_job);
    then_child_succeeds(child);
    OK(qshm_remove_job(the.store, "g/j", &the.err));
    ADD(JOB("g/takes-its-slot"), EVERY(NULL, 10));

    OK(qshm_cursor_next(cursor, &item, &the.err));
    const qshm_event *event = item.event;
    ck_assert(event->kind == QSHM_EVENT_PAUSED && event->pid == child && event->uid == geteuid());
    ck_assert(event->time_ms == AT(5) && !event->missed);
    ck_assert_str_eq(event->job, "g/j");
    qshm_cursor_close(cursor);
}

static void given_a_job_that_is_always_due(const char *key)
{
    ADD(JOB(key), TRIGGER(NULL, .start_ms = 1, .interval_ms = 1, .misfire = QSHM_MISFIRE_IGNORE));
}

static void when_it_runs(int times)
{
    const qshm_run *run = when_claimed();
    while (--times)
        OK(qshm_complete_and_claim(&run, NULL, 0, &the.err));
    COMPLETE(run);
}

MEMORY_TEST(a_slow_follower_is_told_how_many_events_it_missed)
{
    given_a_job_that_is_always_due("g/j");
    qshm_cursor *cursor = seen_list(the.store, QSHM_EVENTS, NULL);
    qshm_item item;
    OK(qshm_cursor_next(cursor, &item, &the.err));
    when_it_runs(100000);
    uint64_t sequence = 1, missed = 0;
    while (seen_next(cursor, &item)) {
        missed += item.event->missed;
        sequence += item.event->missed + 1;
        if (item.event->sequence != sequence)
            ck_abort_msg("event %ju follows %ju", (uintmax_t)item.event->sequence,
                         (uintmax_t)sequence);
    }
    ck_assert(missed > 0 && sequence == seen_info().last_event);
}

static void run_for_ever(void)
{
    the.worker = given_worker(the.store, "q");
    when_it_runs(INT32_MAX);
}

MEMORY_TEST(a_follower_of_a_busy_store_sees_only_whole_events)
{
    given_a_job_that_is_always_due("g/j");
    qshm_cursor *cursor = seen_list(the.store, QSHM_EVENTS, FILTER(.after = 2));
    pid_t child = when_forked(run_for_ever);
    for (uint64_t sequence = 2; sequence < 500000;) {
        qshm_item item;
        qshm_status status = qshm_cursor_next(cursor, &item, &the.err);
        if (status == QSHM_NONE)
            continue;
        OK(status);
        const qshm_event *event = item.event;
        sequence += event->missed + 1;
        if (event->sequence != sequence || event->run_id != (sequence - 1) / 2 ||
            event->scheduled_ms != (int64_t)event->run_id || strcmp(event->job, "g/j") != 0)
            ck_abort_msg("event %ju is not what was written", (uintmax_t)sequence);
    }
    when_killed(child);
    qshm_cursor_close(cursor);
}

TEST(a_flood_of_runs_does_not_erase_last_nights_from_the_history)
{
    the.durability = QSHM_SYNC;
    given_store(OPTIONS(.jobs = 16, .history_bytes = 64 << 10));
    ADD(JOB("g/nightly"), ONCE(NULL, 0));
    COMPLETE(when_claimed(), .message = "done");
    given_a_job_that_is_always_due("g/flood");
    when_it_runs(1500);
    OK(qshm_compact(the.store, &the.err));
    uint64_t last_event = seen_info().last_event;
    when_rebooted();
    ck_assert_str_eq(seen_last_run("g/nightly").message, "done");
    ck_assert_int_lt(seen_count(QSHM_RUNS, NULL), 1500);
    ck_assert_uint_eq(when_claimed()->id, 1502);
    ck_assert_uint_gt(seen_info().last_event, last_event);
    then_store_is_sound();
}

STORE_TEST(runs_are_listed_once_each_going_on_first_then_latest_first)
{
    ADD(JOB("g/a", .allow_overlap = true), EVERY(NULL, 10));
    ADD(JOB("h/b"), ONCE(NULL, 15));
    const qshm_run *open = NULL;
    for (int seconds = 10; seconds <= 40; seconds += 5) {
        when_clock_is(seconds);
        if (seconds == 20 && the.durability == QSHM_SYNC)
            when_rebooted();
        if (seconds == 30)
            open = when_claimed();
        when_all_run();
    }
    const char *ids = "";
    FOR_EACH (item, QSHM_RUNS, NULL)
        ids = given_text("%s%d", ids, (int)item.run->run_id);
    ck_assert_str_eq(ids, "45321");
    ck_assert_int_eq(seen_count(QSHM_RUNS, FILTER(.running = true)), 1);
    ck_assert_int_eq(seen_count(QSHM_RUNS, FILTER(.job = "g/a")), 4);
    ck_assert_int_eq(seen_count(QSHM_RUNS, FILTER(.match = QSHM_EQUALS, .group = "h")), 1);
    ck_assert_int_eq(seen_count(QSHM_RUNS, FILTER(.since_ms = AT(15))), 4);
    ck_assert_int_eq(seen_count(QSHM_EVENTS, FILTER(.job = "g/none")), 0);
    COMPLETE(open);
}

STORE_TEST(soonest_lists_the_earliest_trigger_of_each_job_in_order)
{
    for (int i = 0; i < 100; i++) {
        const char *key = given_text("g/%d", i);
        int seconds = 1 + i * 37 % 100;
        ADD(JOB(key, .queue = i % 2 ? "q" : "r"), EVERY(NULL, seconds));
        ADD(NULL, TRIGGER(given_text("later/%d", i), .job = key, .start_ms = AT(seconds) + 1));
    }
    OK(qshm_pause_job(the.store, "g/0", &the.err));
    int seconds = 2;
    FOR_EACH (item, QSHM_TRIGGERS, FILTER(.soonest = 20))
        ck_assert_int_eq(item.trigger->next_fire_ms, AT(seconds++));
    ck_assert_int_eq(seconds, 22);
    ck_assert_int_eq(seen_count(QSHM_TRIGGERS, FILTER(.soonest = 1000)), 99);
    ck_assert_int_eq(seen_job("g/1")->next_fire_ms, AT(38));
    ck_assert_int_eq(seen_job("g/0")->next_fire_ms, 0);
}

STORE_TEST(workers_queues_groups_and_totals_show_what_goes_on)
{
    OK(qshm_limit_queue(the.store, "q", 9, &the.err));
    given_many("g", 3, EVERY(NULL, 10));
    when_clock_is(10.003);
    COMPLETE(when_claimed(), .outcome = QSHM_OUTCOME_FAILED);
    when_claimed();
    FOR_EACH (item, QSHM_WORKERS, NULL) {
        const qshm_worker_info *worker = item.worker;
        ck_assert(worker->pid == getpid() && worker->tid == gettid() && worker->alive);
        ck_assert(worker->runs == 1 && worker->fires == 2 && worker->started_ms == T0);
        ck_assert(!strcmp(worker->queues[0], "q") && !worker->queues[1]);
    }
    FOR_EACH (item, QSHM_QUEUES, NULL)
        ck_assert(item.queue->jobs == 3 && item.queue->workers == 1 && item.queue->running == 1 &&
                  item.queue->limit == 9 && item.queue->next_due_ms == AT(10));
    FOR_EACH (item, QSHM_GROUPS, FILTER(.match = QSHM_EQUALS, .group = "g"))
        ck_assert(item.group->jobs == 3 && item.group->triggers == 3);
    ck_assert(seen_count(QSHM_WORKERS, NULL) == 1 && seen_count(QSHM_QUEUES, NULL) == 1 &&
              seen_count(QSHM_GROUPS, NULL) == 1);

    qshm_info info = seen_info();
    ck_assert(info.fires == 2 && info.outcomes[QSHM_OUTCOME_FAILED] == 1 && info.runs.used == 1);
    ck_assert(info.lateness[2] == 2 && info.lateness_sum_ms == 6 && info.now_ms == the.now_ms);
    ck_assert(info.created && !info.lock_holder && !info.repairs && info.workers.used == 1);
    ck_assert_str_eq(info.dir, the.dir);
}

STORE_TEST(a_viewer_sees_all_takes_no_lock_and_changes_nothing)
{
    given_many("g", 10, EVERY(NULL, 10));
    char *expected = picture_of(the.store, true);
    uint64_t holds = seen_info().holds;
    qshm_store *viewer = given_handle(QSHM_OPEN_VIEW);
    char *seen = picture_of(viewer, true);
    then_pictures_match(expected, seen, "to a viewer");
    qshm_worker *worker;
    GIVES(QSHM_EMISUSE, qshm_clear(viewer, &the.err));
    GIVES(QSHM_EMISUSE, qshm_add(viewer, JOB("g/j"), EVERY(NULL, 1), 0, &the.err));
    GIVES(QSHM_EMISUSE, qshm_worker_open(viewer, STRINGS("q"), &worker, &the.err));
    ck_assert_uint_eq(seen_info().holds, holds);
    qshm_close(viewer);
    free(expected);
    free(seen);
}

enum { STEADY = 200 };

/* Each steady job always has a description and data that agree. */
static void churn_for_ever(void)
{
    for (uint64_t random = 1;;) {
        char fill = (char)('a' + given_random(&random, 26));
        REPLACE(JOB(given_text("steady/%u", given_random(&random, STEADY)), .durable = true,
                    .description = given_text("%c", fill),
                    .data = given_data(9 + given_random(&random, 2000), fill)),
                EVERY("replaced/t", 10));
        OK((fill % 2 ? qshm_pause_trigger : qshm_resume_trigger)(
            the.store, given_text("steady/%u", given_random(&random, STEADY)), &the.err));
        REPLACE(NULL, EVERY(given_text("steady/%u", given_random(&random, STEADY)), fill,
                            .job = given_text("steady/%u", given_random(&random, 3))));
        const char *key = given_text("g%u/j", given_random(&random, 20));
        if (qshm_remove_job(the.store, key, NULL) == QSHM_ENOTFOUND)
            ADD(JOB(key), EVERY(NULL, 10));
    }
}

static bool is_whole(const qshm_job *job)
{
    const char *data = job->data.bytes;
    for (size_t i = 8; i < job->data.length; i++)
        if (!job->description || data[i] != job->description[0])
            return false;
    return true;
}

static void then_each_steady_one_is_listed_once(qshm_store *viewer, qshm_subject subject,
                                                const qshm_filter *filter)
{
    int times[STEADY] = {0};
    FOR_EACH_IN (viewer, item, subject, filter) {
        const char *key = subject == QSHM_JOBS ? item.job->job->key : item.trigger->trigger->key;
        if (subject == QSHM_JOBS && !is_whole(item.job->job))
            ck_abort_msg("%s is torn", key);
        if (!strncmp(key, "steady/", 7))
            times[strtol(key + 7, NULL, 10)]++;
    }
    for (int i = 0; i < STEADY; i++)
        if (times[i] != 1)
            ck_abort_msg("steady/%d was listed %d times", i, times[i]);
}

static void replace_for_ever(void)
{
    for (int64_t seconds = 1;; seconds = seconds % 100 + 1)
        REPLACE(NULL, EVERY("g/j", seconds, .job = "g/j"));
}

MEMORY_TEST(a_trigger_is_there_at_whatever_instruction_its_replacer_is_stopped)
{
    ADD(JOB("g/j"), EVERY(NULL, 1));
    pid_t child = when_forked(replace_for_ever);
    for (int stop = 0; stop < 2000; stop++) {
        usleep(1);
        kill(child, SIGSTOP);
        waitpid(child, NULL, WUNTRACED);
        qshm_status status = qshm_get_trigger(the.store, "g/j", NULL, &the.err);
        kill(child, status == QSHM_OK ? SIGCONT : SIGKILL);
        OK(status);
    }
    when_killed(child);
}

MEMORY_TEST(listings_under_change_have_each_steady_record_once_and_whole)
{
    for (int i = 0; i < STEADY; i++)
        ADD(JOB(given_text("steady/%d", i), .durable = true), EVERY(NULL, 10));
    ADD(NULL, EVERY("replaced/t", 10, .job = "steady/0"));
    qshm_store *viewer = given_handle(QSHM_OPEN_VIEW);
    pid_t child = when_forked(churn_for_ever);
    for (int round = 0; round < 100 || seen_info().last_event < 20000; round++) {
        then_each_steady_one_is_listed_once(viewer, QSHM_JOBS, NULL);
        then_each_steady_one_is_listed_once(viewer, QSHM_TRIGGERS, NULL);
        then_each_steady_one_is_listed_once(viewer, QSHM_TRIGGERS,
                                            FILTER(.match = QSHM_EQUALS, .group = "steady"));
        for (int i = 0; i < STEADY; i++)
            OK(qshm_get_trigger(viewer, "replaced/t", NULL, &the.err));
    }
    when_killed(child);
    qshm_close(viewer);
}

MEMORY_TEST(a_jobs_triggers_are_listed_once_each_while_they_fire_and_come_and_go)
{
    ADD(JOB("g/j", .durable = true), NULL);
    for (int i = 0; i < 100; i++)
        ADD(NULL, EVERY(given_text("steady/%d", i), 1, .job = "g/j"));
    int times[100] = {0}, step = 0;
    FOR_EACH (item, QSHM_TRIGGERS, FILTER(.job = "g/j")) {
        const char *key = item.trigger->trigger->key;
        if (!strncmp(key, "steady/", 7))
            times[strtol(key + 7, NULL, 10)]++;
        when_clock_is(++step);
        when_all_run();
        if (step < 50)
            ADD(NULL, ONCE(given_text("brief/%d", step), step + 2, .job = "g/j"));
    }
    for (int i = 0; i < 100; i++)
        ck_assert_int_eq(times[i], 1);
}

/* Some have a run, which keeps the old definition, and each replacement is made twice. */
STORE_TEST(a_trigger_that_is_replaced_during_a_listing_is_listed_once)
{
    enum { COUNT = 12 };
    const qshm_filter *filters[] = {NULL, FILTER(.job = "g/j"),
                                    FILTER(.match = QSHM_EQUALS, .group = "t")};
    ADD(JOB("g/j", .allow_overlap = true), EVERY("t/0", 1));
    for (int i = 1; i < COUNT; i++)
        ADD(NULL, EVERY(given_text("t/%d", i), 1 + i % 3, .job = "g/j"));
    when_clock_is(1);
    const qshm_run *run = when_claimed();
    for (int way = 0; way < 3; way++) {
        int times[COUNT] = {0}, step = 0;
        FOR_EACH (item, QSHM_TRIGGERS, filters[way]) {
            times[strtol(item.trigger->trigger->key + 2, NULL, 10)]++;
            if (++step > COUNT)
                continue;
            REPLACE(NULL, EVERY(given_text("t/%d", step / 2), 100 + step, .job = "g/j"));
            OK(qshm_declare(the.store, "app", NULL,
                            EVERY(given_text("t/%d", COUNT - step), 200 + step, .job = "g/j"),
                            &the.err));
        }
        for (int i = 0; i < COUNT; i++)
            ck_assert_msg(times[i] == 1, "way %d: t/%d was listed %d times", way, i, times[i]);
    }
    COMPLETE(run);
}

/* Each replacement differs from the one before in one thing. */
TEST(each_part_of_a_replacement_outlasts_a_reboot)
{
    the.durability = QSHM_SYNC;
    given_store(NULL);
    ADD(JOB("g/j", .durable = true), NULL);
    ADD(JOB("g/other", .durable = true), NULL);
    OK(qshm_add_calendar(the.store, WINDOW("c", 900, 999), 0, &the.err));
    qshm_trigger *trigger = EVERY("g/t", 10, .job = "g/j", .priority_set = true);
    for (int part = 0; part <= 7; part++) {
        trigger->job = part < 1 ? "g/j" : "g/other";
        trigger->calendar = part < 2 ? NULL : "c";
        trigger->priority = part < 3 ? 5 : 6;
        trigger->start_ms = AT(part < 4 ? 10 : 20);
        trigger->interval_ms = part < 5 ? MINUTE : HOUR;
        trigger->data = part < 6 ? DATA("k", "a") : DATA("k", "b");
        trigger->description = part < 7 ? NULL : "new";
        REPLACE(NULL, trigger);
        char *expected = picture_of(the.store, false);
        when_rebooted();
        char *seen = picture_of(the.store, false);
        then_pictures_match(expected, seen, given_text("part %d", part));
        free(expected);
        free(seen);
    }
    then_store_is_sound();
}
