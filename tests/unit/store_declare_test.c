/* Definitions: they come back as they were given, and declaring them again is harmless. */
#include "support/given.h"

#include <stdio.h>
#include <string.h>

#define DECLARE(source, job, trigger) OK(qshm_declare(the.store, source, job, trigger, &the.err))

static char changes[1024];

static void note_change(void *context, qshm_subject subject, const char *key, qshm_change change)
{
    (void)context;
    size_t used = strlen(changes);
    snprintf(changes + used, sizeof changes - used, "[%s %s %s]",
             qshm_word(QSHM_WORDS_SUBJECT, subject), key, qshm_word(QSHM_WORDS_CHANGE, change));
}

static void when_committed(qshm_batch *batch, unsigned flags)
{
    changes[0] = '\0';
    OK(qshm_batch_commit(batch, flags, note_change, NULL, &the.err));
    qshm_batch_close(batch);
}

#define THEN_REPORTED(change) ck_assert_msg(strstr(changes, "[" change "]"), "reported %s", changes)

static void when_reopened(void)
{
    if (the.durability == QSHM_SYNC)
        when_rebooted();
}

STORE_TEST(a_command_job_comes_back_as_it_was_given)
{
    ADD(SIZED(qshm_job, .key = "report", .description = "Über \"alles\"", .durable = true,
              .allow_overlap = true, .persist_data = true, .recover = true,
              .argv = STRINGS("sh", "", "a b"), .data = DATA("k", "v"), .timeout_ms = 7,
              .retries = 2, .retry_delay_ms = 30, .retry_max_delay_ms = 40,
              .env = STRINGS("A=1", "B="), .directory = "/srv", .path = "/bin", .user = "nobody",
              .input = "a\nb\n", .mail_to = "ops"),
        NULL);
    when_reopened();
    const qshm_job *job = seen_job("report")->job;
    ck_assert_str_eq(given_text("%s|%s|%s|%s|%s|%s|%s|%s", job->key, job->description, job->queue,
                                job->directory, job->path, job->user, job->input, job->mail_to),
                     "DEFAULT/report|Über \"alles\"|commands|/srv|/bin|nobody|a\nb\n|ops");
    ck_assert_str_eq(given_text("%s|%s|%s|%s|%s", job->argv[0], job->argv[1], job->argv[2],
                                job->env[0], job->env[1]),
                     "sh||a b|A=1|B=");
    ck_assert(!job->argv[3] && !job->env[2] && !job->handler);
    ck_assert(job->durable && job->allow_overlap && job->persist_data && job->recover);
    ck_assert(job->timeout_ms == 7 && job->retries == 2 && job->retry_delay_ms == 30 &&
              job->retry_max_delay_ms == 40);
    THEN_DATA(job->data, DATA("k", "v"));
}

STORE_TEST(each_kind_of_trigger_comes_back_with_its_defaults_filled_in)
{
    ADD(JOB("g/j"), TRIGGER(NULL, .interval_ms = HOUR, .count = 4, .description = "hourly"));
    ADD(NULL, TRIGGER("g/cron", .job = "g/j", .cron = "30 2 * * MON", .zone = "Europe/Berlin",
                      .end_ms = T0 + 30 * DAY, .priority_set = true, .jitter_ms = 9));
    ADD(NULL, TRIGGER("g/months", .job = "g/j", .every = 3, .unit = QSHM_MONTHS, .zone = "UTC",
                      .priority = -7, .data = DATA("k", "v")));
    ADD(NULL, TRIGGER("g/office", .job = "g/j", .weekdays = 0x3e, .from_ms = 9 * HOUR,
                      .to_ms = 17 * HOUR, .interval_ms = HOUR, .zone = "UTC",
                      .misfire = QSHM_MISFIRE_SMART, .misfire_threshold_ms = 77));
    ADD(JOB("leader", .durable = true), NULL);
    ADD(NULL, TRIGGER("g/then", .job = "g/j", .after = "leader", .after_on = QSHM_ON_END));
    when_reopened();

    const qshm_trigger *t = seen_trigger("g/j")->trigger;
    ck_assert(t->kind == QSHM_SIMPLE && t->interval_ms == HOUR && t->count == 4 && !t->start_ms);
    ck_assert(t->priority == 5 && t->misfire_threshold_ms == 5000 && !strcmp(t->job, "g/j"));
    ck_assert_str_eq(t->description, "hourly");
    ck_assert_int_eq(seen_trigger("g/j")->start_ms, T0);
    t = seen_trigger("g/cron")->trigger;
    ck_assert(t->kind == QSHM_CRON && !t->priority && t->end_ms == T0 + 30 * DAY);
    ck_assert(!strcmp(t->cron, "30 2 * * MON") && !strcmp(t->zone, "Europe/Berlin"));
    ck_assert_int_eq(t->jitter_ms, 9);
    t = seen_trigger("g/months")->trigger;
    ck_assert(t->kind == QSHM_CALENDAR_INTERVAL && t->every == 3 && t->unit == QSHM_MONTHS);
    ck_assert_int_eq(t->priority, -7);
    THEN_DATA(t->data, DATA("k", "v"));
    t = seen_trigger("g/office")->trigger;
    ck_assert(t->kind == QSHM_DAILY_INTERVAL && t->weekdays == 0x3e && t->from_ms == 9 * HOUR);
    ck_assert(t->to_ms == 17 * HOUR && t->misfire == QSHM_MISFIRE_SMART);
    ck_assert_int_eq(t->misfire_threshold_ms, 77);
    t = seen_trigger("g/then")->trigger;
    ck_assert(t->kind == QSHM_AFTER && t->after_on == QSHM_ON_END);
    ck_assert_str_eq(t->after, "DEFAULT/leader");
}

STORE_TEST(a_chain_of_calendars_comes_back_and_excludes_all_of_it)
{
    const qshm_calendar *weekend =
        SIZED(qshm_calendar, .kind = QSHM_CALENDAR_WEEKLY, .days = 0x41, .zone = "UTC");
    const qshm_calendar *fridays = SIZED(qshm_calendar, .kind = QSHM_CALENDAR_CRON,
                                         .cron = "* * * * FRI", .zone = "UTC", .base = weekend);
    const qshm_date dates[] = {{2027, 1, 5}, {2027, 1, 6}};
    OK(qshm_add_calendar(the.store,
                         SIZED(qshm_calendar, .name = "off", .description = "days off",
                               .kind = QSHM_CALENDAR_HOLIDAY, .dates = dates, .date_count = 2,
                               .zone = "Europe/London", .base = fridays),
                         0, &the.err));
    ADD(JOB("g/j"),
        TRIGGER("g/t", .interval_ms = DAY, .calendar = "off", .misfire = QSHM_MISFIRE_IGNORE));
    when_reopened();

    qshm_calendar_info *info;
    OK(qshm_get_calendar(the.store, "off", &info, &the.err));
    const qshm_calendar *off = info->calendar;
    ck_assert(info->triggers == 1 && off->date_count == 2 && off->dates[1].day == 6);
    ck_assert(!strcmp(off->description, "days off") && !strcmp(off->zone, "Europe/London"));
    ck_assert(!strcmp(off->base->cron, "* * * * FRI") && off->base->base->days == 0x41);
    ck_assert_ptr_null(off->base->base->base);
    qshm_free(info);
    GIVES(QSHM_ENOTFOUND, qshm_get_calendar(the.store, "on", NULL, &the.err));
    the.now_ms = T0 + 7 * DAY;
    THEN_RUNS("g/t@0 g/t@259200 g/t@604800");
}

STORE_TEST(the_same_declaration_changes_nothing_even_later)
{
    DECLARE("app", JOB("g/j"), TRIGGER(NULL, .interval_ms = MINUTE));
    THEN_RUNS("g/j@0");
    uint64_t last_event = seen_info().last_event;
    when_clock_is(30);
    DECLARE("app", JOB("g/j"), TRIGGER(NULL, .interval_ms = MINUTE));
    DECLARE("app", JOB("g/j", .queue = "q"),
            TRIGGER("g/j", .kind = QSHM_SIMPLE, .interval_ms = MINUTE, .priority = 5));
    ck_assert_uint_eq(seen_info().last_event, last_event);
    THEN_NEXT("g/j", 60);
    ck_assert_str_eq(seen_job("g/j")->source, "app");
}

STORE_TEST(the_same_declaration_from_another_source_keeps_its_owner)
{
    DECLARE("first", JOB("g/j"), EVERY(NULL, 10));
    qshm_batch *batch = given_batch("second");
    OK(qshm_batch_add(batch, JOB("g/j"), EVERY(NULL, 10), &the.err));
    when_committed(batch, 0);
    THEN_REPORTED("job g/j unchanged");
    THEN_REPORTED("trigger g/j unchanged");
    ck_assert_str_eq(seen_trigger("g/j")->source, "first");
}

STORE_TEST(a_changed_declaration_keeps_the_pause_and_the_counts)
{
    DECLARE("app", JOB("g/j"), EVERY(NULL, 10));
    when_clock_is(10);
    COMPLETE(when_claimed(), .outcome = QSHM_OUTCOME_FAILED);
    OK(qshm_pause_job(the.store, "g/j", &the.err));
    DECLARE("app", JOB("g/j", .description = "new"), ONCE(NULL, 10, .interval_ms = 50 * SECOND));
    const qshm_trigger_info *info = seen_trigger("g/j");
    ck_assert(info->state == QSHM_PAUSED && info->times_fired == 1);
    ck_assert(info->previous_fire_ms == AT(10) && info->next_fire_ms == AT(60));
    ck_assert_uint_eq(seen_job("g/j")->failures, 1);
    ck_assert_str_eq(seen_job("g/j")->job->description, "new");
}

STORE_TEST(a_changed_declaration_keeps_a_fire_that_is_due)
{
    DECLARE("app", JOB("g/j"), TRIGGER(NULL, .cron = "1 * * * *", .zone = "UTC"));
    when_clock_is(61);
    DECLARE("app", JOB("g/j"), TRIGGER(NULL, .cron = "30 * * * *", .zone = "UTC"));
    THEN_RUNS("g/j@60");
    THEN_NEXT("g/j", 1800);
}

STORE_TEST(a_changed_declaration_does_not_repeat_a_time_that_has_run)
{
    DECLARE("app", JOB("g/j"), EVERY(NULL, 10));
    when_clock_is(10);
    THEN_RUNS("g/j@10");
    DECLARE("app", JOB("g/j"), EVERY(NULL, 10, .priority = 9));
    THEN_RUNS("");
    THEN_NEXT("g/j", 20);
}

STORE_TEST(a_declared_one_shot_that_has_run_is_not_run_again)
{
    DECLARE("app", JOB("g/j"), ONCE(NULL, 0));
    THEN_RUNS("g/j@0");
    when_reopened();
    DECLARE("app", JOB("g/j"), ONCE(NULL, 0));
    DECLARE("app", JOB("g/j"), ONCE(NULL, 0, .description = "reworded"));
    THEN_STATE("g/j", "complete");
    ck_assert_uint_eq(seen_info().complete_triggers, 1);
    THEN_RUNS("");

    DECLARE("app", JOB("g/j"), ONCE(NULL, 5));
    when_clock_is(5);
    THEN_RUNS("g/j@5");
}

STORE_TEST(a_one_shot_that_was_added_and_then_declared_is_not_run_again)
{
    ADD(JOB("g/j"), ONCE(NULL, 0));
    DECLARE("app", JOB("g/j"), ONCE(NULL, 0));
    if (the.durability == QSHM_SYNC)
        when_rebooted();
    THEN_RUNS("g/j@0");
    DECLARE("app", JOB("g/j"), ONCE(NULL, 0));
    THEN_RUNS("");
}

STORE_TEST(a_declaration_that_has_ended_can_still_be_repeated)
{
    const qshm_trigger *trigger = TRIGGER(NULL, .cron = "1 * * * *", .end_ms = AT(100));
    DECLARE("app", JOB("g/j"), trigger);
    when_clock_is(60);
    ck_assert_int_eq(when_all_run(), 1);
    when_clock_is(200);
    DECLARE("app", JOB("g/j"), trigger);
    THEN_STATE("g/j", "complete");
}

STORE_TEST(declaring_again_keeps_the_data_that_runs_have_persisted)
{
    const qshm_job *job = JOB("g/j", .persist_data = true, .data = DATA("k", "a"));
    DECLARE("app", job, EVERY(NULL, 10));
    when_clock_is(10);
    COMPLETE(when_claimed(), .data = DATA("k", "b"));
    when_reopened();
    DECLARE("app", job, EVERY(NULL, 10));
    THEN_DATA(seen_job("g/j")->job->data, DATA("k", "b"));
    THEN_DATA(seen_job("g/j")->declared_data, DATA("k", "a"));

    DECLARE("app", JOB("g/j", .persist_data = true, .data = DATA("k", "c")), NULL);
    THEN_DATA(seen_job("g/j")->job->data, DATA("k", "c"));
}

STORE_TEST(a_job_that_moves_to_another_queue_takes_its_triggers_along)
{
    DECLARE("app", JOB("g/j"), EVERY(NULL, 10));
    when_clock_is(10);
    const qshm_run *run = when_claimed();
    DECLARE("app", JOB("g/j", .queue = "other"), EVERY(NULL, 10));
    qshm_worker *other = given_worker(the.store, "other");
    when_clock_is(20);
    ck_assert_ptr_null(when_claimed_by(other));
    COMPLETE(run);
    THEN_RUNS("");
    ck_assert_ptr_nonnull(when_claimed_by(other));
    OK(qshm_worker_close(other, &the.err));
}

static qshm_batch *given_declared_set(void)
{
    qshm_batch *batch = given_batch("app");
    OK(qshm_batch_add(batch, JOB("g/kept"), EVERY(NULL, 10), &the.err));
    OK(qshm_batch_add(batch, NULL, EVERY("g/second", 10, .job = "g/kept"), &the.err));
    OK(qshm_batch_add(batch, JOB("g/gone"), EVERY(NULL, 10, .calendar = "c"), &the.err));
    OK(qshm_batch_add_calendar(batch, WINDOW("c", 900, 999), &the.err));
    OK(qshm_batch_limit_queue(batch, "q", 3, &the.err));
    when_committed(batch, QSHM_PRUNE);
    DECLARE("other", JOB("g/others"), EVERY(NULL, 10));
    ADD(JOB("g/added"), EVERY(NULL, 10));

    batch = given_batch("app");
    OK(qshm_batch_add(batch, JOB("g/kept"), EVERY(NULL, 20), &the.err));
    return batch;
}

STORE_TEST(pruning_removes_only_what_its_source_no_longer_declares)
{
    when_committed(given_declared_set(), QSHM_PRUNE);
    THEN_REPORTED("job g/kept unchanged");
    THEN_REPORTED("trigger g/kept changed");
    THEN_REPORTED("trigger g/second removed");
    THEN_REPORTED("job g/gone removed");
    THEN_REPORTED("calendar c removed");
    ck_assert(seen_job_exists("g/others") && seen_job_exists("g/added"));
    qshm_info info = seen_info();
    ck_assert(info.jobs.used == 3 && info.triggers.used == 3 && info.calendars.used == 0);
}

STORE_TEST(nothing_is_pruned_unless_asked)
{
    when_committed(given_declared_set(), 0);
    ck_assert_ptr_null(strstr(changes, "removed"));
    ck_assert_uint_eq(seen_info().triggers.used, 5);
}

STORE_TEST(a_dry_run_reports_the_same_and_changes_nothing)
{
    qshm_batch *batch = given_declared_set();
    uint64_t last_event = seen_info().last_event;
    changes[0] = '\0';
    OK(qshm_batch_commit(batch, QSHM_PRUNE | QSHM_DRY_RUN, note_change, NULL, &the.err));
    ck_assert_uint_eq(seen_info().last_event, last_event);
    const char *foretold = given_text("%s", changes);
    when_committed(batch, QSHM_PRUNE);
    ck_assert_str_eq(changes, foretold);
}

STORE_TEST(pruning_leaves_a_calendar_that_another_source_uses)
{
    qshm_batch *batch = given_declared_set();
    DECLARE("other", JOB("g/others"), EVERY(NULL, 10, .calendar = "c"));
    when_committed(batch, QSHM_PRUNE);
    OK(qshm_get_calendar(the.store, "c", NULL, &the.err));
    ck_assert(!seen_job_exists("g/gone"));
}

STORE_TEST(a_declared_calendar_that_changes_moves_its_triggers)
{
    for (int last = 15; last <= 25; last += 10) {
        qshm_batch *batch = given_batch("app");
        OK(qshm_batch_add_calendar(batch, WINDOW("c", 5, last), &the.err));
        OK(qshm_batch_add(batch, JOB("g/j"), EVERY(NULL, 10, .calendar = "c"), &the.err));
        when_committed(batch, QSHM_UPDATE_TRIGGERS);
        THEN_NEXT("g/j", last + 5);
    }
    THEN_REPORTED("calendar c changed");
}

STORE_TEST(replacing_starts_a_trigger_afresh)
{
    ADD(JOB("g/j"), EVERY(NULL, 10));
    when_clock_is(10);
    THEN_RUNS("g/j@10");
    OK(qshm_pause_job(the.store, "g/j", &the.err));
    REPLACE(JOB("g/j"), EVERY(NULL, 10));
    const qshm_trigger_info *info = seen_trigger("g/j");
    ck_assert(info->state == QSHM_WAITING && !info->times_fired && !info->previous_fire_ms);
}
