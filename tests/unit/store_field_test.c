/* Situations that have hurt the users of other schedulers. */
#include "base/process.h"
#include "support/given.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define HOURS(count) ((count)*3600)

static void claim_one(void)
{
    when_claimed();
}

static void acquire_one(void)
{
    when_acquired(AT(60));
}

static struct {
    _Atomic int fires[16];
    _Atomic int workers_done[16];
} * ledger;

/* The workers move their clocks in step, so that none finds a time misfired. */
static void declare_and_work(void)
{
    qshm_store *store = given_handle(QSHM_OPEN_EXISTING);
    OK(qshm_declare(store, "app", JOB("tick"), EVERY(NULL, 1), &the.err));
    qshm_worker *worker = given_worker(store, "q");
    for (int second = 1; second <= 15; second++) {
        when_clock_is(second);
        for (const qshm_run *run; (run = when_claimed_by(worker));) {
            ledger->fires[(run->scheduled_ms - T0) / SECOND]++;
            COMPLETE(run);
        }
        for (ledger->workers_done[second]++; ledger->workers_done[second] < 4;)
            usleep(100);
    }
}

STORE_TEST(b1_four_workers_that_declare_one_job_fire_each_time_once)
{
    ledger = mmap(NULL, sizeof *ledger, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pid_t children[4];
    for (int i = 0; i < 4; i++)
        children[i] = when_forked(declare_and_work);
    for (int i = 0; i < 4; i++)
        then_child_succeeds(children[i]);
    ck_assert_uint_eq(seen_info().jobs.used, 1);
    for (int second = 1; second <= 15; second++)
        ck_assert_int_eq(ledger->fires[second], 1);
}

STORE_TEST(b2_a_worker_that_saw_a_time_due_cannot_fire_it_after_another)
{
    ADD(JOB("g/j"), EVERY("g/t", 10));
    when_clock_is(10);
    qshm_worker *other = given_worker(the.store, "q");
    const qshm_run *seen_due = when_acquired(AT(10));
    ck_assert_ptr_null(when_claimed_by(other));

    OK(qshm_pause_job(the.store, "g/j", &the.err));
    OK(qshm_resume_job(the.store, "g/j", &the.err));
    COMPLETE(when_claimed_by(other));
    THEN_STATE("g/t", "waiting");
    when_clock_is(20);
    GIVES(QSHM_ESTALE, qshm_fire(seen_due, &the.err));
    THEN_RUNS("g/t@20");
    OK(qshm_worker_close(other, &the.err));
}

STORE_TEST(b3_a_long_run_is_never_recovered_while_its_worker_lives)
{
    ADD(JOB("g/j", .recover = true), EVERY("g/t", 10));
    when_clock_is(10);
    pid_t child = when_child_works(claim_one);
    for (int day = 1; day <= 10; day++) {
        when_clock_is(HOURS(24 * day));
        OK(qshm_recover(the.store, &the.err));
        THEN_RUNS("");
    }
    ck_assert_int_eq(seen_last_run("g/j").outcome, QSHM_OUTCOME_RUNNING);
    when_killed(child);
}

STORE_TEST(b4_jitter_only_delays_and_the_slots_do_not_drift)
{
    ADD(JOB("g/j"), EVERY("g/t", 10, .jitter_ms = 5 * SECOND));
    int64_t least = INT64_MAX, most = 0;
    for (int slot = 1; slot <= 100; slot++) {
        int64_t due_ms = seen_trigger("g/t")->due_ms, delay = due_ms - AT(10 * slot);
        least = delay < least ? delay : least;
        most = delay > most ? delay : most;
        the.now_ms = due_ms - 1;
        THEN_RUNS("");
        the.now_ms = due_ms;
        THEN_RUNS(given_text("g/t@%d", 10 * slot));
    }
    ck_assert(least >= 0 && least < 1500 && most > 3500 && most <= 5000);
}

static void add_a_trigger_due_soon(void)
{
    usleep(50000);
    ADD(JOB("g/soon"), TRIGGER(NULL, .start_ms = clock_ms(CLOCK_REALTIME) + 50));
}

MEMORY_TEST(b5_a_sleeping_worker_takes_a_trigger_that_another_process_adds)
{
    given_real_clock();
    ADD(JOB("g/far"), TRIGGER(NULL, .start_ms = clock_ms(CLOCK_REALTIME) + HOUR));
    pid_t child = when_forked(add_a_trigger_due_soon);
    const qshm_run *run;
    OK(qshm_claim(the.worker, 30 * SECOND, &run, &the.err));
    ck_assert_str_eq(run->job->key, "g/soon");
    ck_assert_int_ge(clock_ms(CLOCK_REALTIME), run->scheduled_ms);
    then_child_succeeds(child);
}

static void claim_two(void)
{
    when_claimed();
    when_claimed();
}

STORE_TEST(b6_a_killed_run_is_recorded_and_rerun_only_if_it_asked)
{
    ADD(JOB("g/asked", .recover = true), EVERY(NULL, 60));
    ADD(JOB("g/plain"), EVERY(NULL, 60));
    when_clock_is(60);
    pid_t child = when_child_works(claim_two);
    when_killed(child);
    when_clock_is(90);
    OK(qshm_recover(the.store, &the.err));
    ck_assert_int_eq(seen_last_run("g/asked").outcome, QSHM_OUTCOME_CRASHED);
    ck_assert(seen_last_run("g/asked").will_retry && !seen_last_run("g/plain").will_retry);
    ck_assert_int_eq(seen_last_run("g/plain").outcome, QSHM_OUTCOME_CRASHED);
    ck_assert_int_eq(seen_last_run("g/plain").pid, child);
    THEN_RUNS("g/asked@60:recovery#2");
}

STORE_TEST(b7_a_time_that_passes_while_all_workers_are_down_fires_once)
{
    ADD(JOB("g/j"), TRIGGER("g/t", .cron = "0 12 * * *", .zone = "UTC"));
    when_clock_is(HOURS(12) - 5);
    when_closed();
    when_clock_is(HOURS(12) + 10);
    when_opened();
    THEN_RUNS("g/t@43200");
    THEN_NEXT("g/t", HOURS(36));
}

STORE_TEST(b8_a_trigger_whose_acquirer_dies_fires_once_elsewhere)
{
    ADD(JOB("g/j"), EVERY("g/t", 60));
    when_killed(when_child_works(acquire_one));
    when_clock_is(60);
    const qshm_run *run;
    OK(qshm_claim(the.worker, 30 * SECOND, &run, &the.err));
    ck_assert(run->scheduled_ms == AT(60) && run->cause == QSHM_CAUSE_SCHEDULE);
    COMPLETE(run);
    THEN_RUNS("");
}

STORE_TEST(b9_triggers_blocked_by_a_dead_worker_are_freed_unaided)
{
    ADD(JOB("g/j"), ONCE("g/first", 0));
    ADD(NULL, ONCE("g/second", 0, .job = "g/j"));
    pid_t child = when_child_works(claim_one);
    THEN_STATE("g/second", "blocked");
    when_killed(child);
    const qshm_run *run;
    OK(qshm_claim(the.worker, 30 * SECOND, &run, &the.err));
    ck_assert_str_eq(run->trigger, "g/second");
}

STORE_TEST(b10_a_dead_workers_acquisition_is_released_while_others_are_busy)
{
    ADD(JOB("g/j"), ONCE("g/held", 0));
    when_killed(when_child_works(acquire_one));
    THEN_STATE("g/held", "acquired");
    THEN_NEXT("g/held", 0);

    ADD(JOB("g/busy"), TRIGGER(NULL, .start_ms = T0 - 3650 * DAY, .interval_ms = 1,
                               .misfire = QSHM_MISFIRE_IGNORE));
    int64_t deadline = clock_ms(CLOCK_MONOTONIC) + 30 * SECOND;
    while (!strcmp(seen_state("g/held"), "acquired") && clock_ms(CLOCK_MONOTONIC) < deadline) {
        COMPLETE(when_claimed());
        usleep(1000);
    }
    THEN_STATE("g/held", "waiting");
}

STORE_TEST(b11_an_error_has_a_reason_and_one_call_resets_it)
{
    ADD(JOB("g/j"), EVERY("g/t", 10));
    when_clock_is(10);
    when_claimed();
    when_worker_dies();
    THEN_STATE("g/t", "waiting");

    when_clock_is(20);
    COMPLETE(when_claimed(), .outcome = QSHM_OUTCOME_FAILED, .message = "no such table",
             .instruction = QSHM_THEN_ERROR_TRIGGER);
    THEN_STATE("g/t", "error");
    ck_assert_str_ne(seen_trigger("g/t")->reason, "");
    ck_assert_str_eq(seen_last_run("g/j").message, "no such table");
    ck_assert_uint_eq(seen_info().error_triggers, 1);
    OK(qshm_reset_job(the.store, "g/j", &the.err));
    THEN_STATE("g/t", "waiting");
    ck_assert_uint_eq(seen_info().error_triggers, 0);
}

STORE_TEST(b12_a_job_waits_for_a_worker_that_has_its_handler)
{
    ADD(SIZED(qshm_job, .key = "g/j", .handler = "new"), ONCE("g/t", 0));
    THEN_RUNS("");
    THEN_STATE("g/t", "waiting");
    qshm_worker *updated = given_worker(the.store, "new");
    ck_assert_ptr_nonnull(when_claimed_by(updated));
    OK(qshm_worker_close(updated, &the.err));
}

STORE_TEST(b13_an_unserved_queue_shows_and_delays_no_other)
{
    ADD(JOB("g/big", .queue = "big"), ONCE(NULL, 0));
    ADD(JOB("g/small"), ONCE(NULL, 1));
    when_clock_is(1);
    THEN_RUNS("g/small@1");
    int unserved = 0;
    FOR_EACH (item, QSHM_QUEUES, NULL)
        if (!item.queue->workers) {
            ck_assert_str_eq(item.queue->name, seen_trigger("g/big")->queue);
            ck_assert_int_eq(item.queue->next_due_ms, AT(0));
            unserved++;
        }
    ck_assert_int_eq(unserved, 1);
}

STORE_TEST(b14_late_fires_burst_under_the_threshold_and_are_dropped_past_it)
{
    ADD(JOB("g/lax"),
        EVERY(NULL, 15, .misfire = QSHM_MISFIRE_DO_NOTHING, .misfire_threshold_ms = MINUTE));
    ADD(JOB("g/strict"), EVERY(NULL, 15, .misfire = QSHM_MISFIRE_DO_NOTHING));
    when_clock_is(55);
    THEN_RUNS("g/lax@15 g/lax@30 g/lax@45");
    ck_assert_int_eq(seen_last_run("g/strict").outcome, QSHM_OUTCOME_SKIPPED);
    ck_assert_int_eq(seen_last_run("g/strict").skipped, 3);
    THEN_NEXT("g/strict", 60);
}

STORE_TEST(b15_a_cron_trigger_that_ended_in_the_past_is_refused)
{
    const qshm_trigger *over =
        TRIGGER("g/t", .cron = "0 * * * *", .start_ms = T0 - 2 * DAY, .end_ms = T0 - DAY);
    GIVES(QSHM_ENEVER, qshm_add(the.store, JOB("g/j"), over, 0, &the.err));
    THEN_RUNS("");
}

STORE_TEST(b16_the_misfire_policy_decides_what_a_resume_runs)
{
    when_clock_is(HOURS(9) + 600);
    ADD(JOB("g/once"), TRIGGER(NULL, .cron = "0 * * * *", .zone = "UTC"));
    ADD(JOB("g/nothing"),
        TRIGGER(NULL, .cron = "0 * * * *", .zone = "UTC", .misfire = QSHM_MISFIRE_DO_NOTHING));
    OK(qshm_pause_job_groups(the.store, QSHM_EQUALS, "g", &the.err));
    when_clock_is(HOURS(12.5));
    OK(qshm_resume_job_groups(the.store, QSHM_EQUALS, "g", &the.err));
    THEN_RUNS("g/once@43200");
    THEN_NEXT("g/once", HOURS(13));
    THEN_NEXT("g/nothing", HOURS(13));
    ck_assert_int_eq(seen_skips(), 2 + 3);
}

STORE_TEST(b17_a_job_picked_up_two_seconds_late_runs)
{
    ADD(JOB("g/j"), TRIGGER("g/t", .cron = "0 1 * * *", .zone = "UTC"));
    when_clock_is(3602);
    THEN_RUNS("g/t@3600");
    ck_assert_int_eq(seen_skips(), 0);
}

STORE_TEST(b18_a_clock_set_back_repeats_nothing_and_kills_nobody)
{
    ADD(JOB("g/long", .recover = true), ONCE(NULL, 0));
    pid_t child = when_child_works(claim_one);
    ADD(JOB("g/j"), EVERY("g/t", 2));
    when_clock_is(2);
    THEN_RUNS("g/t@2");
    when_clock_is(2 - HOURS(1));
    OK(qshm_recover(the.store, &the.err));
    THEN_RUNS("");
    when_clock_is(6);
    THEN_RUNS("g/t@4 g/t@6");
    ck_assert_uint_eq(seen_job("g/long")->running, 1);
    when_killed(child);
}

static void wake_up_at_seven(int signal_number)
{
    (void)signal_number;
    the.now_ms = AT(HOURS(7));
}

STORE_TEST(b19_a_suspend_is_a_misfire_on_waking)
{
    when_clock_is(HOURS(1));
    ADD(JOB("g/j"), TRIGGER("g/t", .cron = "0 3 * * *", .zone = "UTC"));
    signal(SIGALRM, wake_up_at_seven);
    ualarm(20000, 0);
    const qshm_run *run;
    OK(qshm_claim(the.worker, QSHM_FOREVER, &run, &the.err));
    ck_assert(run->scheduled_ms == AT(HOURS(3)) && run->started_ms == AT(HOURS(7)));
    THEN_NEXT("g/t", HOURS(27));
}

STORE_TEST(b20_a_suspend_under_do_nothing_counts_the_skipped_fire)
{
    ADD(JOB("g/j"),
        TRIGGER("g/t", .cron = "0 3 * * *", .zone = "UTC", .misfire = QSHM_MISFIRE_DO_NOTHING));
    when_clock_is(HOURS(7));
    THEN_RUNS("");
    qshm_event skip = seen_last_run("g/j");
    ck_assert(skip.outcome == QSHM_OUTCOME_SKIPPED && skip.skipped == 1 && skip.message[0]);
    ck_assert_int_eq(skip.scheduled_ms, AT(HOURS(3)));
}

STORE_TEST(b21_each_trigger_keeps_its_zone_whoever_fires_it)
{
    setenv("TZ", "Europe/Berlin", 1);
    ADD(JOB("g/berlin"), TRIGGER(NULL, .cron = "0 9 * * *"));
    ADD(JOB("g/new_york"), TRIGGER(NULL, .cron = "0 9 * * *", .zone = "America/New_York"));
    setenv("TZ", "Asia/Tokyo", 1);
    when_closed();
    when_opened();
    when_clock_is(HOURS(14));
    THEN_RUNS("g/berlin@28800 g/new_york@50400");
    THEN_NEXT("g/berlin", HOURS(24 + 8));
    THEN_NEXT("g/new_york", HOURS(24 + 14));
}

STORE_TEST(b22_a_run_that_outlasts_ten_slots_is_followed_by_one)
{
    ADD(JOB("g/j"), EVERY("g/t", 60));
    when_clock_is(60);
    const qshm_run *run = when_claimed();
    when_clock_is(670);
    THEN_RUNS("");
    COMPLETE(run);
    THEN_RUNS("g/t@660");
    ck_assert_int_eq(seen_skips(), 9);
    THEN_NEXT("g/t", 720);
}

STORE_TEST(b23_a_run_past_its_timeout_is_told_to_stop_and_the_next_fire_runs)
{
    ADD(JOB("g/j", .timeout_ms = 2 * SECOND), EVERY("g/t", 10));
    when_clock_is(10);
    const qshm_run *run = when_claimed();
    when_clock_is(11.999);
    ck_assert_int_eq(qshm_run_poll(run), QSHM_OUTCOME_RUNNING);
    when_clock_is(12);
    ck_assert_int_eq(qshm_run_poll(run), QSHM_OUTCOME_TIMEOUT);
    COMPLETE(run, .outcome = QSHM_OUTCOME_TIMEOUT);
    ck_assert_int_eq(seen_last_run("g/j").outcome, QSHM_OUTCOME_TIMEOUT);
    when_clock_is(20);
    THEN_RUNS("g/t@20");
}

STORE_TEST(b27_retries_back_off_to_a_cap_and_leave_the_schedule_alone)
{
    ADD(JOB("g/j", .retries = 3, .retry_max_delay_ms = 3 * SECOND), EVERY("g/t", 60));
    static const int starts[] = {60, 61, 63, 66};
    for (unsigned i = 0; i < 4; i++) {
        when_clock_is(starts[i] - 0.001);
        THEN_RUNS("");
        when_clock_is(starts[i]);
        const qshm_run *run = when_claimed();
        ck_assert(run->attempt == i + 1 && run->scheduled_ms == AT(60));
        ck_assert_int_eq(run->cause, i ? QSHM_CAUSE_RETRY : QSHM_CAUSE_SCHEDULE);
        COMPLETE(run, .outcome = QSHM_OUTCOME_FAILED);
        ck_assert_int_eq(seen_last_run("g/j").will_retry, i < 3);
    }
    when_clock_is(120);
    THEN_RUNS("g/t@120");
}

STORE_TEST(b28_a_follower_outlives_the_replacement_of_its_leader)
{
    ADD(JOB("g/a"), EVERY(NULL, 10));
    ADD(JOB("g/b"), TRIGGER(NULL, .after = "g/a"));
    when_clock_is(10);
    THEN_RUNS("g/a@10 g/b@10:after#1");
    REPLACE(JOB("g/a", .description = "second edition"), EVERY(NULL, 20));
    when_clock_is(20);
    THEN_RUNS("g/a@20 g/b@20:after#1");
    when_clock_is(40);
    COMPLETE(when_claimed(), .outcome = QSHM_OUTCOME_FAILED);
    THEN_RUNS("");
}

STORE_TEST(b29_a_queue_limit_holds_and_a_killed_worker_frees_its_place)
{
    OK(qshm_limit_queue(the.store, "q", 2, &the.err));
    given_many("g", 10, ONCE(NULL, 0));
    ADD(JOB("g/other", .queue = "free"), ONCE(NULL, 1));
    when_clock_is(1);
    pid_t child = when_child_works(claim_one);
    const qshm_run *run = when_claimed();
    THEN_RUNS("");

    qshm_worker *both;
    OK(qshm_worker_open(the.store, STRINGS("q", "free"), &both, &the.err));
    ck_assert_str_eq(when_claimed_by(both)->job->key, "g/other");
    ck_assert_ptr_null(when_claimed_by(both));
    OK(qshm_worker_close(both, &the.err));

    when_killed(child);
    OK(qshm_recover(the.store, &the.err));
    ck_assert_int_eq(when_all_run(), 8);
    COMPLETE(run);
}

STORE_TEST(b30_last_nights_run_is_on_record)
{
    ADD(JOB("g/nightly"), TRIGGER(NULL, .cron = "0 3 * * *", .zone = "UTC"));
    when_clock_is(HOURS(3) + 1);
    const qshm_run *run = when_claimed();
    when_clock_is(HOURS(4));
    COMPLETE(run, .outcome = QSHM_OUTCOME_FAILED, .exit_code = 3, .message = "disk full");
    if (the.durability == QSHM_SYNC)
        when_rebooted();
    qshm_event record = seen_last_run("g/nightly");
    ck_assert(record.scheduled_ms == AT(HOURS(3)) && record.started_ms == AT(HOURS(3) + 1));
    ck_assert(record.time_ms == AT(HOURS(4)) && record.pid == getpid() && record.run_id == 1);
    ck_assert(record.outcome == QSHM_OUTCOME_FAILED && record.exit_code == 3);
    ck_assert_str_eq(record.message, "disk full");
}

STORE_TEST(b31_a_job_remembers_its_failures_and_its_last_success)
{
    ADD(JOB("g/j"), EVERY("g/t", 10));
    for (int i = 1; i <= 4; i++) {
        when_clock_is(10 * i);
        COMPLETE(when_claimed(), .outcome = i == 1 ? QSHM_OUTCOME_OK : QSHM_OUTCOME_FAILED);
    }
    const qshm_job_info *job = seen_job("g/j");
    ck_assert(job->failures == 3 && job->last_success_ms == AT(10) &&
              job->last_failure_ms == AT(40));
    ck_assert_uint_eq(seen_info().failing_jobs, 1);
    when_clock_is(50);
    THEN_RUNS("g/t@50");
    ck_assert(!seen_job("g/j")->failures && !seen_info().failing_jobs);
}
