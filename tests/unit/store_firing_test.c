/* Firing: order, misfires, data, and the extra fires that retries, followers and users ask for. */
#include "support/given.h"

#include <string.h>
#include <unistd.h>

#define RUN_NOW(job) OK(qshm_run_now(the.store, job, NULL, NULL, &the.err))
#define FAIL(run) COMPLETE(run, .outcome = QSHM_OUTCOME_FAILED)

static int seen_extra_fires(void)
{
    return seen_count(QSHM_TRIGGERS, FILTER(.extra_fires = true)) - seen_count(QSHM_TRIGGERS, NULL);
}

/* ---- Order and time ---- */

STORE_TEST(order_is_time_then_priority_then_key)
{
    ADD(JOB("a/late"), ONCE(NULL, 2, .priority = 32767));
    ADD(JOB("a/low"), ONCE(NULL, 1, .priority = -32768));
    ADD(JOB("a-b/a"), ONCE(NULL, 1));
    ADD(JOB("a/long-name-that-differs-at-its-end-2"), ONCE(NULL, 1));
    ADD(JOB("a/long-name-that-differs-at-its-end-1"), ONCE(NULL, 1));
    ADD(JOB("a/long"), ONCE(NULL, 1));
    ADD(JOB("z"), ONCE(NULL, 1));
    ADD(JOB("z/high"), ONCE(NULL, 1, .priority = 6));
    when_clock_is(2);
    THEN_RUNS("z/high@1 DEFAULT/z@1 a/long@1 a/long-name-that-differs-at-its-end-1@1 "
              "a/long-name-that-differs-at-its-end-2@1 a-b/a@1 a/low@1 a/late@2");
}

MEMORY_TEST(a_worker_of_several_queues_takes_the_earliest_of_all)
{
    OK(qshm_worker_close(the.worker, &the.err));
    OK(qshm_worker_open(the.store, STRINGS("x", "y", "x"), &the.worker, &the.err));
    ADD(JOB("g/a", .queue = "y"), EVERY(NULL, 2));
    ADD(JOB("g/b", .queue = "x"), EVERY(NULL, 3));
    ADD(JOB("g/c"), EVERY(NULL, 1));
    when_clock_is(6);
    THEN_RUNS("g/a@2 g/b@3 g/a@4 g/a@6 g/b@6");
}

STORE_TEST(once_runs_the_latest_missed_time_of_every_kind_and_keeps_the_grid)
{
    ADD(JOB("g/simple"), TRIGGER(NULL, .interval_ms = DAY));
    ADD(JOB("g/cron"), TRIGGER(NULL, .cron = "@daily", .zone = "UTC"));
    ADD(JOB("g/days"), TRIGGER(NULL, .every = 1, .unit = QSHM_DAYS, .zone = "UTC"));
    ADD(JOB("g/daily"),
        TRIGGER(NULL, .weekdays = 0x7f, .to_ms = 1, .interval_ms = HOUR, .zone = "UTC"));
    the.now_ms = T0 + 3 * DAY + HOUR;
    THEN_RUNS("g/cron@259200 g/daily@259200 g/days@259200 g/simple@259200");
    ck_assert_int_eq(seen_skips(), 4 * 3);
    FOR_EACH (item, QSHM_TRIGGERS, NULL)
        ck_assert_int_eq(item.trigger->next_fire_ms, T0 + 4 * DAY);
}

MEMORY_TEST(a_trigger_ten_years_behind_is_settled_by_one_claim)
{
    const qshm_calendar *weekends = SIZED(qshm_calendar, .name = "c", .kind = QSHM_CALENDAR_WEEKLY,
                                          .days = 0x41, .zone = "UTC");
    OK(qshm_add_calendar(the.store, weekends, 0, &the.err));
    ADD(JOB("g/cron"), TRIGGER(NULL, .cron = "* * * * * ?", .zone = "Europe/Berlin"));
    ADD(JOB("g/excluding"), TRIGGER(NULL, .interval_ms = SECOND, .calendar = "c"));
    ADD(JOB("g/simple"), TRIGGER(NULL, .interval_ms = 1));
    uint64_t holds = seen_info().holds;
    the.now_ms = T0 + 522 * 7 * DAY;
    THEN_RUNS("g/cron@315705600 g/excluding@315705600 g/simple@315705600");
    ck_assert_uint_lt(seen_info().holds - holds, 1000);
    FOR_EACH (item, QSHM_RUNS, FILTER(.job = "g/simple"))
        if (item.run->outcome == QSHM_OUTCOME_SKIPPED)
            ck_assert_int_eq(item.run->skipped, 522 * 7 * DAY);
}

#define CRON_CALENDAR(expression)                                                                  \
    SIZED(qshm_calendar, .name = "c", .kind = QSHM_CALENDAR_CRON, .cron = (expression),            \
          .zone = "UTC")

MEMORY_TEST(a_schedule_that_a_calendar_excludes_for_ever_is_refused)
{
    OK(qshm_add_calendar(the.store, CRON_CALENDAR("0/2 * * * * ?"), 0, &the.err));
    GIVES(QSHM_ENEVER,
          qshm_add(the.store, JOB("g/j"), EVERY(NULL, 2, .calendar = "c"), 0, &the.err));
    OK(qshm_add_calendar(the.store, CRON_CALENDAR("* * * * * ?"), QSHM_REPLACE, &the.err));
    GIVES(QSHM_ENEVER,
          qshm_add(the.store, JOB("g/j"), EVERY(NULL, 1, .calendar = "c"), 0, &the.err));
}

STORE_TEST(a_calendar_that_comes_to_exclude_for_ever_stops_only_its_trigger)
{
    OK(qshm_add_calendar(the.store, WINDOW("c", 900, 999), 0, &the.err));
    ADD(JOB("g/j"), EVERY(NULL, 2, .calendar = "c"));
    ADD(JOB("g/other"), EVERY(NULL, 3));
    OK(qshm_add_calendar(the.store, CRON_CALENDAR("0/2 * * * * ?"), QSHM_REPLACE, &the.err));
    when_clock_is(3);
    THEN_RUNS("g/j@2 g/other@3");
    then_check_passes();
    the.now_ms = T0 + 36500 * DAY;
    THEN_RUNS("g/other@3153600000");
    THEN_STATE("g/j", "error");
    OK(qshm_reset_job(the.store, "g/j", &the.err));
    THEN_STATE("g/j", "error");
    OK(qshm_add_calendar(the.store, WINDOW("c", 900, 999), QSHM_REPLACE, &the.err));
    OK(qshm_reset_job(the.store, "g/j", &the.err));
    THEN_STATE("g/j", "waiting");
}

STORE_TEST(a_long_search_goes_on_in_later_holds_and_finds_the_fire)
{
    OK(qshm_add_calendar(the.store, CRON_CALENDAR("0/2 * * 4 1 ? 2027"), 0, &the.err));
    ADD(JOB("g/j"), EVERY(NULL, 2, .calendar = "c"));
    THEN_NEXT("g/j", 86400);
    OK(qshm_add_calendar(the.store, CRON_CALENDAR("2/2,0 * * 5 1 ? 2027"), QSHM_REPLACE, &the.err));
    when_clock_is(86400);
    THEN_RUNS("g/j@86400");
    if (the.durability == QSHM_SYNC)
        when_rebooted();
    when_clock_is(2 * 86400 - 1);
    THEN_RUNS("");
    when_clock_is(2 * 86400);
    THEN_RUNS("g/j@172800");
}

STORE_TEST(a_long_search_that_finds_nothing_leaves_the_trigger_to_its_last_run)
{
    OK(qshm_add_calendar(the.store, CRON_CALENDAR("2/2 * * * * ?"), 0, &the.err));
    ADD(JOB("g/j"), EVERY(NULL, 60, .calendar = "c", .end_ms = T0 + 30 * DAY));
    OK(qshm_add_calendar(the.store, CRON_CALENDAR("0/2 * * * * ?"), QSHM_REPLACE, &the.err));
    when_clock_is(60);
    const qshm_run *run = when_claimed();
    ck_assert_int_eq(run->next_ms, 0);
    THEN_STATE("g/j", "complete");
    COMPLETE(run);
    ck_assert(!seen_job_exists("g/j"));
}

STORE_TEST(jitter_longer_than_the_threshold_is_no_misfire)
{
    ADD(JOB("g/j"), EVERY("g/t", 600, .jitter_ms = 5 * MINUTE, .misfire = QSHM_MISFIRE_DO_NOTHING));
    for (int slot = 1; slot <= 20; slot++) {
        the.now_ms = seen_trigger("g/t")->due_ms;
        const qshm_run *run = when_claimed();
        ck_assert(run->scheduled_ms == AT(600 * slot) && run->due_ms == the.now_ms);
        COMPLETE(run);
    }
}

/* ---- Data ---- */

STORE_TEST(trigger_data_is_laid_over_job_data)
{
    qshm_bytes two = {"\x82\xa1k\xa1j\xa1m\xa1j", 9};
    ADD(JOB("g/j", .data = two), ONCE(NULL, 0, .data = DATA("k", "t")));
    const qshm_run *run = when_claimed();
    ck_assert(run->data.length == 9 && *(const unsigned char *)run->data.bytes == 0x82);
    ck_assert_ptr_nonnull(memmem(run->data.bytes, 9, "\xa1k\xa1t", 4));
    ck_assert_ptr_nonnull(memmem(run->data.bytes, 9, "\xa1m\xa1j", 4));
    THEN_DATA(run->job->data, two);
}

STORE_TEST(returned_data_is_kept_only_if_the_job_asks_and_it_is_well_formed)
{
    ADD(JOB("g/keeps", .durable = true, .persist_data = true, .data = DATA("k", "a")), NULL);
    ADD(JOB("g/forgets", .durable = true, .data = DATA("k", "a")), NULL);
    RUN_NOW("g/forgets");
    COMPLETE(when_claimed(), .data = DATA("k", "b"));
    THEN_DATA(seen_job("g/forgets")->job->data, DATA("k", "a"));

    RUN_NOW("g/keeps");
    COMPLETE(when_claimed(), .data = DATA("k", "b"));
    RUN_NOW("g/keeps");
    COMPLETE(when_claimed());
    RUN_NOW("g/keeps");
    const qshm_run *run = when_claimed();
    THEN_DATA(run->data, DATA("k", "b"));
    COMPLETE(run, .data = {"\x81\xa1k", 3});
    ck_assert_int_eq(seen_last_run("g/keeps").outcome, QSHM_OUTCOME_FAILED);
    THEN_DATA(seen_job("g/keeps")->job->data, DATA("k", "b"));
}

STORE_TEST(a_job_that_is_removed_and_added_again_is_still_busy)
{
    ADD(JOB("g/j", .retries = 1), ONCE(NULL, 0));
    const qshm_run *run = when_claimed();
    OK(qshm_remove_job(the.store, "g/j", &the.err));
    ck_assert(!seen_job_exists("g/j") && !seen_info().jobs.used);
    ADD(JOB("g/j"), ONCE(NULL, 0));
    THEN_STATE("g/j", "blocked");
    FAIL(run);
    when_clock_is(2);
    THEN_RUNS("g/j@0");
}

/* ---- Retries and recoveries ---- */

STORE_TEST(a_retry_is_hidden_keeps_its_job_and_its_data_and_never_misfires)
{
    ADD(JOB("g/j", .retries = 1),
        ONCE(NULL, 0, .data = DATA("k", "t"), .misfire = QSHM_MISFIRE_DO_NOTHING));
    COMPLETE(when_claimed(), .outcome = QSHM_OUTCOME_TIMEOUT);
    ck_assert(seen_job_exists("g/j") && !seen_info().triggers.used && seen_extra_fires() == 1);
    if (the.durability == QSHM_SYNC)
        when_rebooted();
    when_clock_is(86400);
    const qshm_run *run = when_claimed();
    ck_assert(run->attempt == 2 && run->scheduled_ms == T0 && run->due_ms == AT(1));
    ck_assert_str_eq(run->trigger, "g/j");
    THEN_DATA(run->data, DATA("k", "t"));
    FAIL(run);
    ck_assert(!seen_job_exists("g/j"));
}

STORE_TEST(a_retry_is_paused_and_removed_with_its_job)
{
    ADD(JOB("g/j", .retries = 5), ONCE("t/t", 0));
    FAIL(when_claimed());
    when_clock_is(100);
    OK(qshm_pause_job(the.store, "g/j", &the.err));
    THEN_RUNS("");
    OK(qshm_resume_job(the.store, "g/j", &the.err));
    FAIL(when_claimed());

    when_clock_is(200);
    OK(qshm_pause_job_groups(the.store, QSHM_EQUALS, "g", &the.err));
    THEN_RUNS("");
    OK(qshm_resume_all(the.store, &the.err));
    FAIL(when_claimed());
    OK(qshm_remove_job(the.store, "g/j", &the.err));
    ck_assert_int_eq(seen_extra_fires(), 0);
}

STORE_TEST(a_job_paused_during_its_run_is_not_retried_until_it_is_resumed)
{
    ADD(JOB("g/j", .retries = 1), EVERY(NULL, 600));
    when_clock_is(600);
    const qshm_run *run = when_claimed();
    OK(qshm_pause_job(the.store, "g/j", &the.err));
    FAIL(run);
    when_clock_is(700);
    THEN_RUNS("");
    OK(qshm_resume_job(the.store, "g/j", &the.err));
    THEN_RUNS("g/j@600:retry#2");
}

STORE_TEST(a_retrys_instruction_reaches_its_trigger_but_a_manual_fires_does_not)
{
    ADD(JOB("g/j", .retries = 1), EVERY(NULL, 60));
    RUN_NOW("g/j");
    COMPLETE(when_claimed(), .instruction = QSHM_THEN_ERROR_TRIGGER);
    THEN_STATE("g/j", "waiting");
    when_clock_is(60);
    FAIL(when_claimed());
    when_clock_is(61);
    COMPLETE(when_claimed(), .instruction = QSHM_THEN_ERROR_TRIGGER);
    THEN_STATE("g/j", "error");
}

static void claim_and_remove_the_trigger(void)
{
    when_claimed();
    OK(qshm_remove_trigger(the.store, "g/j", &the.err));
}

STORE_TEST(a_run_whose_trigger_was_removed_is_recovered_with_its_data)
{
    ADD(JOB("g/j", .recover = true, .durable = true), ONCE(NULL, 0, .data = DATA("k", "t")));
    pid_t child = when_child_works(claim_and_remove_the_trigger);
    when_closed();
    when_killed(child);
    if (the.durability == QSHM_SYNC)
        when_segment_is_removed();
    when_opened();
    OK(qshm_recover(the.store, &the.err));
    THEN_DATA(when_claimed()->data, DATA("k", "t"));
}

MEMORY_TEST(the_backoff_stays_at_its_cap_however_many_retries_there_are)
{
    ADD(JOB("g/j", .retries = 100), ONCE(NULL, 0));
    for (int64_t i = 0, delay_ms = SECOND; i < 100; i++) {
        FAIL(when_claimed());
        the.now_ms += delay_ms - 1;
        ck_assert_ptr_null(when_claimed_by(the.worker));
        the.now_ms++;
        delay_ms = 2 * delay_ms < HOUR ? 2 * delay_ms : HOUR;
    }
    THEN_RUNS("g/j@0:retry#101");
}

STORE_TEST(a_fire_is_recovered_a_bounded_number_of_times)
{
    ADD(JOB("g/j", .recover = true), ONCE(NULL, 0));
    for (unsigned attempt = 1; attempt <= QSHM_RECOVERIES_MAX + 1; attempt++) {
        ck_assert_uint_eq(when_claimed()->attempt, attempt);
        if (the.durability == QSHM_SYNC && attempt % 2)
            when_rebooted();
        else
            when_worker_dies();
    }
    THEN_RUNS("");
    ck_assert(!seen_job_exists("g/j"));
}

STORE_TEST(a_guard_holds_recovery_back_while_it_is_open)
{
    ADD(JOB("g/j", .recover = true), ONCE(NULL, 0));
    int guard;
    OK(qshm_run_guard(when_claimed(), &guard, &the.err));
    int inherited = dup(guard);
    when_worker_dies();
    OK(qshm_recover(the.store, &the.err));
    THEN_RUNS("");
    then_check_passes();
    close(inherited);
    OK(qshm_recover(the.store, &the.err));
    THEN_RUNS("g/j@0:recovery#2");
}

STORE_TEST(completion_lifts_the_guard_of_a_child_that_lingers)
{
    ADD(JOB("g/j", .recover = true), EVERY(NULL, 10));
    int guard;
    when_clock_is(10);
    const qshm_run *run = when_claimed();
    OK(qshm_run_guard(run, &guard, &the.err));
    int lingering = dup(guard);
    COMPLETE(run);
    when_clock_is(20);
    OK(qshm_run_guard(when_claimed(), &guard, &the.err));
    when_worker_dies();
    THEN_RUNS("g/j@20:recovery#2");
    close(lingering);
}

/* ---- Following another job, and the boot ---- */

static void given_three_followers_of(const qshm_job *leader, const qshm_trigger *trigger)
{
    ADD(leader, trigger);
    ADD(JOB("g/success"), TRIGGER(NULL, .after = "g/a"));
    ADD(JOB("g/failure"), TRIGGER(NULL, .after = "g/a", .after_on = QSHM_ON_FAILURE));
    ADD(JOB("g/end"), TRIGGER(NULL, .after = "g/a", .after_on = QSHM_ON_END));
}

STORE_TEST(followers_run_as_their_leader_ends)
{
    given_three_followers_of(JOB("g/a", .durable = true), NULL);
    static const char *const expected[] = {
        [QSHM_OUTCOME_OK] = "g/end@0:after#1 g/success@0:after#1",
        [QSHM_OUTCOME_FAILED] = "g/end@0:after#1 g/failure@0:after#1",
        [QSHM_OUTCOME_TIMEOUT] = "g/end@0:after#1 g/failure@0:after#1",
        [QSHM_OUTCOME_CANCELLED] = "g/end@0:after#1",
        [QSHM_OUTCOME_CRASHED] = "g/end@0:after#1 g/failure@0:after#1",
    };
    for (qshm_outcome outcome = QSHM_OUTCOME_OK; outcome <= QSHM_OUTCOME_CRASHED; outcome++) {
        RUN_NOW("g/a");
        const qshm_run *run = when_claimed();
        if (outcome == QSHM_OUTCOME_CRASHED)
            when_worker_dies();
        else
            COMPLETE(run, .outcome = outcome);
        THEN_RUNS(expected[outcome]);
    }
}

STORE_TEST(followers_wait_for_the_last_attempt)
{
    given_three_followers_of(JOB("g/a", .retries = 1), ONCE(NULL, 0));
    FAIL(when_claimed());
    THEN_RUNS("");
    when_clock_is(1);
    FAIL(when_claimed());
    THEN_RUNS("g/end@1:after#1 g/failure@1:after#1");
}

STORE_TEST(a_busy_follower_runs_once_for_each_success)
{
    ADD(JOB("g/a", .durable = true), NULL);
    ADD(JOB("g/b", .queue = "slow"), TRIGGER(NULL, .after = "g/a", .data = DATA("k", "t")));
    for (int i = 0; i < 3; i++)
        RUN_NOW("g/a");
    ck_assert_int_eq(when_all_run(), 3);
    qshm_worker *slow = given_worker(the.store, "slow");
    for (int i = 0; i < 3; i++) {
        const qshm_run *run = when_claimed_by(slow);
        THEN_DATA(run->data, DATA("k", "t"));
        ck_assert_ptr_null(when_claimed_by(slow));
        COMPLETE(run);
    }
    ck_assert_ptr_null(when_claimed_by(slow));
    OK(qshm_worker_close(slow, &the.err));
}

STORE_TEST(a_paused_or_removed_follower_does_not_run)
{
    given_three_followers_of(JOB("g/a"), ONCE(NULL, 0));
    OK(qshm_pause_trigger(the.store, "g/success", &the.err));
    OK(qshm_remove_trigger(the.store, "g/end", &the.err));
    THEN_RUNS("g/a@0");
}

STORE_TEST(a_boot_trigger_fires_once_in_a_boot_however_often_it_is_declared)
{
    const qshm_trigger *boot = TRIGGER(NULL, .kind = QSHM_BOOT);
    OK(qshm_declare(the.store, "crontab", JOB("g/j"), boot, &the.err));
    when_clock_is(100);
    ck_assert_int_eq(when_all_run(), 1);
    if (the.durability == QSHM_SYNC)
        when_rebooted(); /* the segment is new, but the host's boot is the same */
    OK(qshm_declare(the.store, "crontab", JOB("g/j"), boot, &the.err));
    THEN_RUNS("");
    ck_assert_str_ne(seen_state("g/j"), "absent");
}

/* ---- Run now, cancel, standby and limits ---- */

STORE_TEST(run_now_fires_a_paused_job_and_its_ticket_follows_each_attempt)
{
    ADD(JOB("g/j", .retries = 1, .data = DATA("k", "j")), EVERY(NULL, 60));
    OK(qshm_pause_all(the.store, &the.err));
    uint64_t ticket = 0, other = 0;
    OK(qshm_run_now(the.store, "g/j", &DATA("k", "m"), &ticket, &the.err));
    const qshm_run *run = when_claimed();
    ck_assert_int_eq(run->cause, QSHM_CAUSE_MANUAL);
    THEN_DATA(run->data, DATA("k", "m"));
    FAIL(run);
    ck_assert(ticket && seen_last_run("g/j").ticket == ticket);

    OK(qshm_resume_all(the.store, &the.err));
    when_clock_is(1);
    THEN_RUNS("g/j@0:retry#2");
    ck_assert_uint_eq(seen_last_run("g/j").ticket, ticket);
    THEN_NEXT("g/j", 60);
    OK(qshm_run_now(the.store, "g/j", NULL, &other, &the.err));
    ck_assert_uint_ne(other, ticket);
    GIVES(QSHM_ENOTFOUND, qshm_run_now(the.store, "g/none", NULL, NULL, &the.err));
}

STORE_TEST(cancel_asks_one_run_or_all_to_stop)
{
    ADD(JOB("g/j", .durable = true, .allow_overlap = true, .retries = 9), NULL);
    const qshm_run *runs[3];
    for (int i = 0; i < 3; i++) {
        RUN_NOW("g/j");
        runs[i] = when_claimed();
    }
    FAIL(runs[2]);
    uint32_t count;
    OK(qshm_cancel(the.store, "g/j", runs[0]->id, &count, &the.err));
    ck_assert(count == 1 && seen_extra_fires() == 1);
    ck_assert_int_eq(qshm_run_poll(runs[0]), QSHM_OUTCOME_CANCELLED);
    ck_assert_int_eq(qshm_run_poll(runs[1]), QSHM_OUTCOME_RUNNING);
    COMPLETE(runs[0], .outcome = QSHM_OUTCOME_CANCELLED);

    OK(qshm_cancel(the.store, "g/j", 0, &count, &the.err));
    ck_assert_int_eq(qshm_run_poll(runs[1]), QSHM_OUTCOME_CANCELLED);
    FAIL(runs[1]);
    ck_assert_int_eq(seen_extra_fires(), 0);
    RUN_NOW("g/j");
    ck_assert_int_eq(qshm_run_poll(when_claimed()), QSHM_OUTCOME_RUNNING);
    GIVES(QSHM_ENOTFOUND, qshm_cancel(the.store, "g/none", 0, NULL, &the.err));
}

STORE_TEST(a_cancelled_retry_ends_its_fire_as_a_cancelled_run_does)
{
    uint64_t ticket;
    uint32_t count;
    ADD(JOB("g/j", .durable = true, .retries = 1), NULL);
    ADD(JOB("g/tidy"), TRIGGER(NULL, .after = "g/j", .after_on = QSHM_ON_END));
    ADD(JOB("g/alarm"), TRIGGER(NULL, .after = "g/j", .after_on = QSHM_ON_FAILURE));
    OK(qshm_run_now(the.store, "g/j", NULL, &ticket, &the.err));
    FAIL(when_claimed());
    OK(qshm_cancel(the.store, "g/j", 0, &count, &the.err));
    qshm_event last = seen_last_run("g/j");
    ck_assert_int_eq(last.outcome, QSHM_OUTCOME_CANCELLED);
    ck_assert(count == 1 && last.attempt == 2 && last.ticket == ticket && last.scheduled_ms == T0);
    ck_assert(!last.will_retry && !last.run_id && last.started_ms == last.time_ms);
    ck_assert_uint_eq(seen_info().outcomes[QSHM_OUTCOME_CANCELLED], 1);
    THEN_RUNS("g/tidy@0:after#1");
}

STORE_TEST(a_retry_that_goes_with_its_job_is_on_record_as_cancelled)
{
    ADD(JOB("g/j", .retries = 1), ONCE(NULL, 0));
    FAIL(when_claimed());
    OK(qshm_remove_job(the.store, "g/j", &the.err));
    ck_assert_int_eq(seen_last_run("g/j").outcome, QSHM_OUTCOME_CANCELLED);
}

STORE_TEST(standby_stops_one_handle_and_lets_its_runs_end)
{
    given_many("g", 3, ONCE(NULL, 0));
    const qshm_run *run = when_claimed();
    qshm_standby(the.store);
    GIVES(QSHM_NONE, qshm_complete_and_claim(&run, NULL, 0, &the.err));
    size_t count;
    OK(qshm_acquire(the.worker, AT(60), 0, &run, 1, &count, &the.err));
    ck_assert_uint_eq(count, 0);

    qshm_store *other = given_handle(QSHM_OPEN_EXISTING);
    qshm_worker *worker = given_worker(other, "q");
    COMPLETE(when_claimed_by(worker));
    OK(qshm_worker_close(worker, &the.err));
    qshm_close(other);
    qshm_start(the.store);
    THEN_RUNS("g/2@0");
}

STORE_TEST(acquired_runs_count_against_a_queue_limit_until_it_is_lifted)
{
    given_many("g", 5, ONCE(NULL, 0));
    OK(qshm_limit_queue(the.store, "q", 2, &the.err));
    const qshm_run *runs[5];
    size_t count;
    OK(qshm_acquire(the.worker, T0, 0, runs, 5, &count, &the.err));
    ck_assert_uint_eq(count, 2);
    THEN_RUNS("");
    OK(qshm_release(runs[1], &the.err));
    OK(qshm_fire(runs[0], &the.err));
    OK(qshm_limit_queue(the.store, "q", 1, &the.err));
    THEN_RUNS("");
    OK(qshm_limit_queue(the.store, "q", 0, &the.err));
    ck_assert_int_eq(when_all_run(), 4);
    OK(qshm_limit_queue(the.store, "idle", 7, &the.err));
}

MEMORY_TEST(a_run_is_refused_the_steps_that_are_not_its_next)
{
    ADD(JOB("g/j"), ONCE(NULL, 0));
    const qshm_run *run = when_acquired(T0);
    GIVES(QSHM_EMISUSE, qshm_complete(run, NULL, &the.err));
    OK(qshm_fire(run, &the.err));
    GIVES(QSHM_EMISUSE, qshm_fire(run, &the.err));
    GIVES(QSHM_EMISUSE, qshm_release(run, &the.err));
    GIVES(QSHM_EINVAL, qshm_complete(run, RESULT(.outcome = QSHM_OUTCOME_CRASHED), &the.err));
    const qshm_run *same = run;
    GIVES(QSHM_EINVAL, qshm_complete_and_claim(&same, RESULT(.instruction = 99), 0, &the.err));
    ck_assert_ptr_eq(same, run);
    COMPLETE(run);
    GIVES(QSHM_EMISUSE, qshm_complete(run, NULL, &the.err));
}
