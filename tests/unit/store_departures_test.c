/* One test for each Store row of tests/conformance/DEPARTURES.md, starting with the row's name. */
#include "support/given.h"
#include "support/picture.h"

#include <stdlib.h>

#define UPDATE_CALENDAR(calendar)                                                                  \
    OK(qshm_add_calendar(the.store, calendar, QSHM_REPLACE | QSHM_UPDATE_TRIGGERS, &the.err))

static void given_error_at_10(const qshm_job *job)
{
    ADD(job, EVERY("g/t", 10));
    when_clock_is(10);
    COMPLETE(when_claimed(), .instruction = QSHM_THEN_ERROR_TRIGGER);
    THEN_STATE("g/t", "error");
}

STORE_TEST(pause_all_covers_groups_still_to_come)
{
    OK(qshm_pause_all(the.store, &the.err));
    ADD(JOB("g/j"), EVERY("new/t", 10));
    THEN_STATE("new/t", "paused");
    ck_assert(seen_trigger("new/t")->group_paused);
    when_clock_is(10);
    THEN_RUNS("");
    OK(qshm_resume_all(the.store, &the.err));
    ADD(NULL, ONCE("newer/t", 10, .job = "g/j"));
    THEN_RUNS("new/t@10 newer/t@10");
}

STORE_TEST(partial_failure_changes_nothing)
{
    ADD(JOB("g/j"), EVERY("g/t", 10));
    ADD(JOB("g/k"), EVERY("g/u", 10));
    OK(qshm_pause_trigger(the.store, "g/t", &the.err));
    char *before = picture_of(the.store, true);
    uint64_t last_event = seen_info().last_event;

    GIVES(QSHM_EEXISTS, qshm_add(the.store, JOB("g/new"), EVERY("g/t", 20), 0, &the.err));
    GIVES(QSHM_ENOTFOUND,
          qshm_add(the.store, NULL, EVERY("g/t", 20, .job = "g/none"), QSHM_REPLACE, &the.err));
    GIVES(QSHM_EEXISTS,
          qshm_replace_trigger(the.store, "g/t", EVERY("g/u", 20, .job = "g/j"), &the.err));
    GIVES(QSHM_EMISMATCH,
          qshm_replace_trigger(the.store, "g/t", EVERY("g/t", 20, .job = "g/k"), &the.err));

    char *after = picture_of(the.store, true);
    then_pictures_match(before, after, "after four failed calls");
    ck_assert_uint_eq(seen_info().last_event, last_event);
    free(before);
    free(after);
}

STORE_TEST(acquired_sibling_is_blocked_by_the_first_fire)
{
    ADD(JOB("g/j"), EVERY("g/a", 10));
    ADD(NULL, EVERY("g/b", 10, .job = "g/j"));
    when_clock_is(10);
    const qshm_run *first = when_acquired(AT(10)), *second = when_acquired(AT(10));
    OK(qshm_fire(first, &the.err));
    THEN_STATE("g/b", "blocked");
    GIVES(QSHM_ESTALE, qshm_fire(second, &the.err));
    COMPLETE(first);
    THEN_RUNS("g/b@10");
}

STORE_TEST(early_fire_is_refused)
{
    ADD(JOB("g/j"), EVERY("g/t", 10));
    const qshm_run *run = when_acquired(AT(10));
    when_clock_is(9.999);
    GIVES(QSHM_EEARLY, qshm_fire(run, &the.err));
    THEN_STATE("g/t", "acquired");
    when_clock_is(10);
    OK(qshm_fire(run, &the.err));
    ck_assert_int_eq(run->started_ms, AT(10));
}

STORE_TEST(error_fires_never)
{
    given_error_at_10(JOB("g/j"));
    when_clock_is(20);
    THEN_RUNS("");
    OK(qshm_pause_trigger_groups(the.store, QSHM_EQUALS, "g", &the.err));
    OK(qshm_reset_trigger(the.store, "g/t", &the.err));
    THEN_STATE("g/t", "paused");
    THEN_RUNS("");
}

STORE_TEST(reset_error_respects_a_busy_job)
{
    given_error_at_10(JOB("g/j"));
    ADD(NULL, ONCE("g/u", 10, .job = "g/j"));
    const qshm_run *run = when_claimed();
    OK(qshm_reset_trigger(the.store, "g/t", &the.err));
    THEN_STATE("g/t", "blocked");
    when_clock_is(20);
    THEN_RUNS("");
    COMPLETE(run);
    THEN_RUNS("g/t@20");
}

STORE_TEST(reset_error_respects_a_paused_job_group)
{
    given_error_at_10(JOB("jobs/j"));
    OK(qshm_pause_job_groups(the.store, QSHM_EQUALS, "jobs", &the.err));
    OK(qshm_reset_job(the.store, "jobs/j", &the.err));
    THEN_STATE("g/t", "paused");
}

STORE_TEST(pause_state_leaves_error_and_paused_blocked)
{
    given_error_at_10(JOB("g/j"));
    OK(qshm_pause_trigger(the.store, "g/t", &the.err));
    THEN_STATE("g/t", "error");

    ADD(NULL, EVERY("g/u", 10, .job = "g/j"));
    when_claimed();
    for (int i = 0; i < 2; i++) {
        OK(qshm_pause_trigger(the.store, "g/u", &the.err));
        THEN_STATE("g/u", "paused_blocked");
    }
}

STORE_TEST(pause_again_reaches_a_resumed_member)
{
    ADD(JOB("jobs/j"), EVERY("g/t", 10));
    OK(qshm_pause_trigger_groups(the.store, QSHM_EQUALS, "g", &the.err));
    OK(qshm_resume_trigger(the.store, "g/t", &the.err));
    THEN_STATE("g/t", "waiting");
    OK(qshm_pause_trigger_groups(the.store, QSHM_EQUALS, "g", &the.err));
    THEN_STATE("g/t", "paused");

    OK(qshm_pause_job_groups(the.store, QSHM_EQUALS, "jobs", &the.err));
    OK(qshm_resume_job(the.store, "jobs/j", &the.err));
    THEN_STATE("g/t", "waiting");
    OK(qshm_pause_job_groups(the.store, QSHM_EQUALS, "jobs", &the.err));
    THEN_STATE("g/t", "paused");
}

STORE_TEST(pattern_pause_marks_each_matching_group)
{
    ADD(JOB("g/j"), EVERY("etl-eu/t", 10));
    ADD(NULL, EVERY("etl-us/t", 10, .job = "g/j"));
    OK(qshm_pause_trigger_groups(the.store, QSHM_STARTS_WITH, "etl", &the.err));
    ADD(NULL, EVERY("etl-us/later", 10, .job = "g/j"));
    ADD(NULL, EVERY("etl/t", 10, .job = "g/j"));
    when_clock_is(10);
    THEN_RUNS("etl/t@10");
}

STORE_TEST(paused_job_group_pauses_a_new_job)
{
    OK(qshm_pause_job_groups(the.store, QSHM_EQUALS, "jobs", &the.err));
    ADD(JOB("jobs/j"), EVERY("g/t", 10));
    THEN_STATE("g/t", "paused");
    ck_assert(seen_trigger("g/t")->job_group_paused && seen_job("jobs/j")->group_paused);
}

STORE_TEST(resume_jobs_respects_a_paused_trigger_group)
{
    ADD(JOB("jobs/j"), EVERY("g/t", 10));
    OK(qshm_pause_job_groups(the.store, QSHM_EQUALS, "jobs", &the.err));
    OK(qshm_pause_trigger_groups(the.store, QSHM_EQUALS, "g", &the.err));
    OK(qshm_resume_job_groups(the.store, QSHM_EQUALS, "jobs", &the.err));
    THEN_STATE("g/t", "paused");
    OK(qshm_resume_trigger_groups(the.store, QSHM_EQUALS, "g", &the.err));
    THEN_STATE("g/t", "waiting");
}

STORE_TEST(empty_mark_is_cleared_by_resume_all)
{
    OK(qshm_pause_trigger_groups(the.store, QSHM_EQUALS, "g", &the.err));
    OK(qshm_pause_job_groups(the.store, QSHM_EQUALS, "jobs", &the.err));
    OK(qshm_resume_all(the.store, &the.err));
    ck_assert_int_eq(seen_count(QSHM_GROUPS, NULL), 0);
    ADD(JOB("jobs/j"), EVERY("g/t", 10));
    THEN_STATE("g/t", "waiting");
}

STORE_TEST(clear_forgets_every_pause)
{
    ADD(JOB("jobs/j"), EVERY("g/t", 10));
    OK(qshm_pause_job_groups(the.store, QSHM_EQUALS, "jobs", &the.err));
    OK(qshm_pause_all(the.store, &the.err));
    OK(qshm_clear(the.store, &the.err));
    ck_assert(!seen_info().all_paused);
    ADD(JOB("jobs/j"), EVERY("g/t", 10));
    THEN_STATE("g/t", "waiting");
}

STORE_TEST(calendar_update_paused_stays_paused)
{
    UPDATE_CALENDAR(WINDOW("c", 900, 999));
    ADD(JOB("g/j"), EVERY("g/t", 10, .calendar = "c"));
    OK(qshm_pause_trigger(the.store, "g/t", &the.err));
    UPDATE_CALENDAR(WINDOW("c", 5, 25));
    THEN_STATE("g/t", "paused");
    THEN_NEXT("g/t", 30);
}

STORE_TEST(calendar_update_keeps_a_due_time_that_is_allowed)
{
    UPDATE_CALENDAR(WINDOW("c", 900, 999));
    ADD(JOB("g/j"), ONCE("g/once", 10, .calendar = "c"));
    ADD(JOB("g/k"), EVERY("g/moved", 11, .calendar = "c", .misfire = QSHM_MISFIRE_IGNORE));
    when_clock_is(12);
    UPDATE_CALENDAR(WINDOW("c", 11, 30));
    THEN_NEXT("g/moved", 33);
    THEN_RUNS("g/once@10");
}

STORE_TEST(calendar_update_settles_an_acquired_trigger_whose_time_changes)
{
    UPDATE_CALENDAR(WINDOW("c", 900, 999));
    ADD(JOB("g/j"), EVERY("g/kept", 10, .calendar = "c"));
    ADD(JOB("g/k"), EVERY("g/moved", 20, .calendar = "c"));
    const qshm_run *kept = when_acquired(AT(20)), *moved = when_acquired(AT(20));
    UPDATE_CALENDAR(WINDOW("c", 15, 25));
    THEN_STATE("g/kept", "acquired");
    THEN_STATE("g/moved", "waiting");
    THEN_NEXT("g/moved", 40);
    when_clock_is(20);
    GIVES(QSHM_ESTALE, qshm_fire(moved, &the.err));
    OK(qshm_fire(kept, &the.err));
}

STORE_TEST(last_fire_leaves_complete_until_its_run_ends)
{
    ADD(JOB("g/j"), ONCE("g/t", 0));
    const qshm_run *run = when_claimed();
    THEN_STATE("g/t", "complete");
    COMPLETE(run);
    THEN_STATE("g/t", "absent");
    ck_assert(!seen_job_exists("g/j"));
}

STORE_TEST(misfire_ends_a_trigger_and_its_job)
{
    ADD(JOB("g/j"), EVERY("g/t", 10, .count = 3, .misfire = QSHM_MISFIRE_DO_NOTHING));
    when_clock_is(100);
    THEN_RUNS("");
    THEN_STATE("g/t", "absent");
    ck_assert(!seen_job_exists("g/j"));
    ck_assert_int_eq(seen_skips(), 3);
}

STORE_TEST(misfire_ends_likewise_after_a_calendar_update)
{
    UPDATE_CALENDAR(WINDOW("c", 900, 999));
    ADD(JOB("g/j"), ONCE("g/t", 10, .calendar = "c"));
    UPDATE_CALENDAR(WINDOW("c", 5, 15));
    THEN_STATE("g/t", "absent");
    ck_assert(!seen_job_exists("g/j"));
}

STORE_TEST(catch_up_is_not_after_the_end_or_at_an_excluded_time)
{
    UPDATE_CALENDAR(WINDOW("c", 95, 125));
    ADD(JOB("g/j"), TRIGGER("g/ended", .cron = "0/10 * * * * ?", .zone = "UTC", .end_ms = AT(50),
                            .misfire = QSHM_MISFIRE_FIRE_ONCE_NOW));
    ADD(JOB("g/k"), TRIGGER("g/excluded", .cron = "0/10 * * * * ?", .zone = "UTC", .calendar = "c",
                            .misfire = QSHM_MISFIRE_FIRE_ONCE_NOW));
    when_clock_is(101);
    THEN_RUNS("");
    THEN_STATE("g/ended", "absent");
    THEN_NEXT("g/excluded", 130);
}

STORE_TEST(lazy_misfire_never_lets_a_missed_time_run)
{
    ADD(JOB("g/j"), ONCE("g/older", 1, .misfire = QSHM_MISFIRE_IGNORE));
    ADD(JOB("g/k"), EVERY("g/behind", 60, .misfire = QSHM_MISFIRE_DO_NOTHING));
    when_clock_is(100);
    const qshm_run *run = when_acquired(AT(100));
    ck_assert_str_eq(run->trigger, "g/older");
    OK(qshm_release(run, &the.err));
    THEN_RUNS("g/older@1");
    THEN_NEXT("g/behind", 120);
}

STORE_TEST(missing_calendar_is_refused)
{
    GIVES(QSHM_ENOTFOUND,
          qshm_add(the.store, JOB("g/j"), EVERY("g/t", 10, .calendar = "holidays"), 0, &the.err));
    THEN_SAYS("holidays");
    ck_assert(!seen_job_exists("g/j"));
}

STORE_TEST(never_fires_is_refused)
{
    UPDATE_CALENDAR(WINDOW("c", 5, 15));
    GIVES(QSHM_ENEVER,
          qshm_add(the.store, JOB("g/j"), ONCE("g/t", 10, .calendar = "c"), 0, &the.err));
    ck_assert(!seen_job_exists("g/j"));
}

STORE_TEST(moved_trigger_takes_its_old_job_away)
{
    ADD(JOB("g/old"), EVERY("g/t", 10));
    ADD(JOB("g/new", .durable = true), NULL);
    REPLACE(NULL, EVERY("g/t", 10, .job = "g/new"));
    ck_assert(!seen_job_exists("g/old"));
    ck_assert_uint_eq(seen_job("g/new")->triggers, 1);
}

STORE_TEST(trigger_replaced_is_spared_by_the_old_run)
{
    static const qshm_instruction instructions[] = {QSHM_THEN_NOTHING, QSHM_THEN_DELETE_TRIGGER,
                                                    QSHM_THEN_COMPLETE_TRIGGER,
                                                    QSHM_THEN_ERROR_TRIGGER};
    for (size_t i = 0; i < sizeof instructions / sizeof *instructions; i++) {
        REPLACE(JOB("g/j"), ONCE("g/t", 0));
        const qshm_run *run = when_claimed();
        REPLACE(NULL, ONCE("g/t", 60, .job = "g/j"));
        COMPLETE(run, .instruction = instructions[i]);
        THEN_STATE("g/t", "waiting");
    }
}

STORE_TEST(trigger_removed_does_not_stop_set_all)
{
    ADD(JOB("g/j"), ONCE("g/t", 0));
    ADD(NULL, EVERY("g/other", 60, .job = "g/j"));
    const qshm_run *run = when_claimed();
    OK(qshm_remove_trigger(the.store, "g/t", &the.err));
    COMPLETE(run, .instruction = QSHM_THEN_ERROR_ALL_TRIGGERS);
    THEN_STATE("g/other", "error");
}

STORE_TEST(job_replaced_keeps_its_own_data)
{
    ADD(JOB("g/j", .persist_data = true, .data = DATA("k", "a")), EVERY("g/t", 10));
    when_clock_is(10);
    const qshm_run *run = when_claimed();
    REPLACE(JOB("g/j", .persist_data = true, .data = DATA("k", "b")), NULL);
    THEN_DATA(run->job->data, DATA("k", "a"));
    COMPLETE(run, .data = DATA("k", "c"));
    THEN_DATA(seen_job("g/j")->job->data, DATA("k", "b"));
}

STORE_TEST(job_replaced_is_busy_by_the_flag_at_fire_time)
{
    ADD(JOB("g/j"), EVERY("g/t", 10));
    when_clock_is(10);
    const qshm_run *run = when_claimed();
    REPLACE(JOB("g/j", .allow_overlap = true), NULL);
    THEN_STATE("g/t", "blocked");
    COMPLETE(run);
    THEN_STATE("g/t", "waiting");

    when_clock_is(20);
    when_claimed();
    REPLACE(JOB("g/j"), NULL);
    THEN_STATE("g/t", "waiting");
}

STORE_TEST(acquired_again_leaves_the_first_holder_powerless)
{
    ADD(JOB("g/j"), EVERY("g/t", 10));
    when_clock_is(10);
    const qshm_run *holders[3];
    for (int i = 0; i < 3; i++) {
        OK(qshm_pause_trigger(the.store, "g/t", &the.err));
        OK(qshm_resume_trigger(the.store, "g/t", &the.err));
        holders[i] = when_acquired(AT(10));
    }
    OK(qshm_release(holders[0], &the.err));
    GIVES(QSHM_ESTALE, qshm_fire(holders[1], &the.err));
    THEN_STATE("g/t", "acquired");
    OK(qshm_fire(holders[2], &the.err));
}
