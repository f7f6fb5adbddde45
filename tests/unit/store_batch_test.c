/* Bulk work: batches and sweeps, at sizes on both sides of what one hold of the lock takes. */
#include "support/given.h"
#include "support/picture.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MANY 3000

static const int sizes[] = {1, 31, 32, 33, 64, 65, MANY};
static int reported[QSHM_REMOVED + 1];

static void given_room(void)
{
    given_store(OPTIONS(.jobs = 2 * MANY, .triggers = 2 * MANY));
}

static void count_change(void *context, qshm_subject subject, const char *key, qshm_change change)
{
    (void)context;
    (void)key;
    reported[change] += subject == QSHM_JOBS;
}

static qshm_status when_committed(qshm_batch *batch, unsigned flags)
{
    memset(reported, 0, sizeof reported);
    qshm_status status = qshm_batch_commit(batch, flags, count_change, NULL, &the.err);
    qshm_batch_close(batch);
    return status;
}

static qshm_batch *given_jobs(const char *source, int first, int count, int seconds)
{
    qshm_batch *batch = given_batch(source);
    for (int i = first; i < first + count; i++)
        OK(qshm_batch_add(batch, JOB(given_text("g/%d", i)), EVERY(NULL, seconds), &the.err));
    return batch;
}

static int seen_due_at(int seconds)
{
    int count = 0;
    FOR_EACH (item, QSHM_TRIGGERS, NULL)
        count += item.trigger->state == QSHM_WAITING && item.trigger->next_fire_ms == AT(seconds);
    return count;
}

#define FOR_EACH_SIZE(size)                                                                        \
    for (const int *at = sizes; at < sizes + sizeof sizes / sizeof *sizes && ((size) = *at); at++)

STORE_TEST(batches_add_replace_and_remove)
{
    given_room();
    int size;
    FOR_EACH_SIZE (size) {
        OK(when_committed(given_jobs(NULL, 0, size, 10), 0));
        ck_assert_int_eq(reported[QSHM_ADDED], size);
        OK(when_committed(given_jobs(NULL, 1, size, 20), QSHM_REPLACE));
        ck_assert(reported[QSHM_CHANGED] == size - 1 && reported[QSHM_ADDED] == 1);
        THEN_NEXT("g/0", 10);
        THEN_NEXT(given_text("g/%d", size), 20);
        then_check_passes();

        qshm_batch *batch = given_batch(NULL);
        OK(qshm_batch_remove_trigger(batch, "g/0", &the.err));
        for (int i = 1; i <= size + 1; i++)
            OK(qshm_batch_remove_job(batch, given_text("g/%d", i), &the.err));
        OK(when_committed(batch, 0));
        ck_assert(reported[QSHM_REMOVED] >= size && reported[QSHM_UNCHANGED] == 1);
        ck_assert(!seen_info().jobs.used && !seen_info().triggers.used);
    }
}

STORE_TEST(a_batch_with_one_bad_item_changes_nothing)
{
    given_room();
    ADD(JOB("g/taken"), EVERY(NULL, 10));
    OK(qshm_add_calendar(the.store, WINDOW("c", 5, 15), 0, &the.err));
    const struct {
        qshm_status status;
        const qshm_job *job;
        const qshm_trigger *trigger;
    } faults[] = {
        {QSHM_EEXISTS, JOB("g/taken"), NULL},
        {QSHM_EEXISTS, JOB("g/bad"), EVERY("g/taken", 10)},
        {QSHM_ENOTFOUND, NULL, EVERY("g/bad", 10, .job = "g/none")},
        {QSHM_ENOTFOUND, JOB("g/bad"), EVERY(NULL, 10, .calendar = "none")},
        {QSHM_ENEVER, JOB("g/bad"), ONCE(NULL, 10, .calendar = "c")},
    };
    char *before = picture_of(the.store, true);
    uint64_t data_bytes = seen_info().data_bytes.used;
    for (int size = 3; size <= 300; size *= 10)
        for (size_t i = 0; i < sizeof faults / sizeof *faults; i++) {
            qshm_batch *batch = given_jobs(NULL, 0, size, 10);
            OK(qshm_batch_add(batch, faults[i].job, faults[i].trigger, &the.err));
            GIVES(faults[i].status, when_committed(batch, 0));
            ck_assert_int_eq(reported[QSHM_ADDED], 0);
            char *after = picture_of(the.store, true);
            then_pictures_match(before, after, given_text("after fault %zu in %d", i, size));
            free(after);
        }
    ck_assert_uint_eq(seen_info().data_bytes.used, data_bytes);
    free(before);
}

STORE_TEST(a_batch_that_does_not_fit_changes_nothing_and_one_that_just_fits_is_taken)
{
    for (int room = 10; room <= 100; room *= 10) {
        given_store(OPTIONS(.jobs = room));
        ck_assert_uint_eq(seen_info().jobs.limit, room);
        GIVES(QSHM_EFULL, when_committed(given_jobs(NULL, 0, room + 1, 10), QSHM_DRY_RUN));
        GIVES(QSHM_EFULL, when_committed(given_jobs(NULL, 0, room + 1, 10), 0));
        ck_assert_uint_eq(seen_info().jobs.used, 0);
        OK(when_committed(given_jobs("app", 0, room, 10), 0));
        OK(when_committed(given_jobs("app", 0, room, 20), QSHM_PRUNE));
        THEN_NEXT("g/0", 20);
    }
}

STORE_TEST(a_batch_takes_its_items_in_any_order)
{
    int size;
    FOR_EACH_SIZE (size) {
        if (size == MANY)
            break;
        qshm_batch *batch = given_batch(NULL);
        for (int i = 0; i < size; i++)
            OK(qshm_batch_add(batch, NULL,
                              EVERY(given_text("g/%d", i), 10, .job = "g/j", .calendar = "c"),
                              &the.err));
        OK(qshm_batch_add(batch, JOB("g/j"), NULL, &the.err));
        OK(qshm_batch_add_calendar(batch, WINDOW("c", 5, 15), &the.err));
        OK(qshm_batch_limit_queue(batch, "q", 1, &the.err));
        OK(when_committed(batch, QSHM_REPLACE));
        ck_assert_uint_eq(seen_job("g/j")->triggers, size);
        THEN_NEXT("g/0", 20);
    }
}

MEMORY_TEST(a_key_given_twice_is_refused)
{
    qshm_batch *batch = given_jobs(NULL, 0, 100, 10);
    GIVES(QSHM_EEXISTS, qshm_batch_add(batch, JOB("g/7"), NULL, &the.err));
    THEN_SAYS("g/7");
    GIVES(QSHM_EEXISTS, qshm_batch_add(batch, JOB("g/new"), EVERY("g/7", 10), &the.err));
    GIVES(QSHM_EEXISTS, qshm_batch_remove_job(batch, "g/7", &the.err));
    OK(when_committed(batch, 0));
    ck_assert_uint_eq(seen_info().jobs.used, 100);
}

MEMORY_TEST(a_trigger_given_beside_one_job_still_needs_the_other_that_it_names)
{
    qshm_batch *batch = given_jobs(NULL, 0, 100, 10);
    OK(qshm_batch_add(batch, JOB("h/j"), EVERY("h/t", 10, .job = "h/absent"), &the.err));
    GIVES(QSHM_ENOTFOUND, when_committed(batch, 0));
    ck_assert_uint_eq(seen_info().jobs.used, 0);
}

STORE_TEST(a_batch_cannot_add_a_trigger_to_a_job_that_it_removes)
{
    for (int size = 1; size <= 100; size *= 100) {
        REPLACE(JOB("h/j", .durable = true), NULL);
        qshm_batch *batch = given_jobs(NULL, 0, size, 10);
        OK(qshm_batch_remove_job(batch, "h/j", &the.err));
        OK(qshm_batch_add(batch, NULL, EVERY("h/t", 10, .job = "h/j"), &the.err));
        GIVES(QSHM_ENOTFOUND, when_committed(batch, 0));
        ck_assert_uint_eq(seen_info().jobs.used, 1);
    }
}

STORE_TEST(a_batch_may_swap_the_only_trigger_of_a_job)
{
    for (int size = 1; size <= 100; size *= 100) {
        OK(qshm_clear(the.store, &the.err));
        ADD(JOB("h/j"), EVERY("h/old", 10));
        ADD(JOB("h/k"), EVERY("h/moves", 10));
        qshm_batch *batch = given_jobs(NULL, 0, size, 10);
        OK(qshm_batch_remove_trigger(batch, "h/old", &the.err));
        OK(qshm_batch_add(batch, NULL, EVERY("h/moves", 10, .job = "h/j"), &the.err));
        OK(qshm_batch_add(batch, NULL, EVERY("h/new", 10, .job = "h/k"), &the.err));
        OK(when_committed(batch, QSHM_REPLACE));
        ck_assert(seen_job("h/j")->triggers == 1 && seen_job("h/k")->triggers == 1);
    }
}

STORE_TEST(a_large_declaration_changes_and_prunes_only_the_difference)
{
    given_room();
    OK(when_committed(given_jobs("app", 0, MANY, 10), QSHM_PRUNE));
    uint64_t last_event = seen_info().last_event;
    OK(when_committed(given_jobs("app", 0, MANY, 10), QSHM_PRUNE));
    ck_assert(reported[QSHM_UNCHANGED] == MANY && seen_info().last_event == last_event);

    OK(when_committed(given_jobs("app", 1000, MANY, 10), QSHM_PRUNE));
    ck_assert(reported[QSHM_ADDED] == 1000 && reported[QSHM_REMOVED] == 1000);
    ck_assert(!seen_job_exists("g/999") && seen_job_exists("g/1000"));
    OK(when_committed(given_jobs("app", 1000, 1, 10), QSHM_PRUNE));
    ck_assert_uint_eq(seen_info().jobs.used, 1);
}

STORE_TEST(a_batch_of_few_but_large_items_is_taken)
{
    given_store(OPTIONS(.data_bytes = 16 << 20));
    qshm_batch *batch = given_batch(NULL);
    for (int i = 0; i < 30; i++)
        OK(qshm_batch_add(batch,
                          JOB(given_text("g/%d", i), .data = given_data(QSHM_DATA_MAX, (char)i)),
                          EVERY(NULL, 10, .data = given_data(QSHM_DATA_MAX, (char)i)), &the.err));
    OK(when_committed(batch, 0));
    THEN_DATA(seen_trigger("g/29")->trigger->data, given_data(QSHM_DATA_MAX, 29));
    then_check_passes();
    OK(qshm_pause_job_groups(the.store, QSHM_ANY, NULL, &the.err));
    ck_assert_uint_eq(seen_info().paused_triggers, 30);
}

STORE_TEST(groups_of_thousands_are_paused_and_resumed)
{
    given_room();
    given_many("etl-eu", MANY, EVERY(NULL, 10));
    given_many("mail", 10, EVERY(NULL, 10));
    OK(qshm_pause_trigger_groups(the.store, QSHM_ENDS_WITH, "-eu", &the.err));
    ck_assert_uint_eq(seen_info().paused_triggers, MANY);
    OK(qshm_pause_job_groups(the.store, QSHM_ANY, NULL, &the.err));
    OK(qshm_resume_job_groups(the.store, QSHM_CONTAINS, "l", &the.err));
    ck_assert_uint_eq(seen_info().paused_triggers, MANY);
    when_clock_is(100);
    ck_assert_int_eq(when_all_run(), 10);
    OK(qshm_resume_trigger_groups(the.store, QSHM_STARTS_WITH, "etl", &the.err));
    ck_assert_int_eq(seen_due_at(100), MANY);

    OK(qshm_pause_all(the.store, &the.err));
    ck_assert_uint_eq(seen_info().paused_triggers, MANY + 10);
    OK(qshm_resume_all(the.store, &the.err));
    ck_assert_uint_eq(seen_info().paused_triggers, 0);
}

STORE_TEST(thousands_of_groups_are_paused_and_cleared)
{
    given_store(OPTIONS(.jobs = MANY, .groups = MANY));
    qshm_batch *batch = given_batch(NULL);
    for (int i = 0; i < MANY; i++)
        OK(qshm_batch_add(batch, JOB(given_text("tenant-%d/j", i)), EVERY(NULL, 10), &the.err));
    OK(when_committed(batch, 0));
    OK(qshm_pause_job_groups(the.store, QSHM_ENDS_WITH, "7", &the.err));
    ck_assert_uint_eq(seen_info().paused_triggers, MANY / 10);
    OK(qshm_pause_all(the.store, &the.err));
    then_check_passes();
    OK(qshm_clear(the.store, &the.err));
    qshm_info info = seen_info();
    ck_assert(!info.jobs.used && !info.triggers.used && !info.groups.used && !info.paused_triggers);
}

static void given_one_job_with_many_triggers(void)
{
    given_room();
    qshm_batch *batch = given_batch(NULL);
    OK(qshm_batch_add_calendar(batch, WINDOW("c", 900, 999), &the.err));
    OK(qshm_batch_add(batch, JOB("g/j"), NULL, &the.err));
    for (int i = 0; i < MANY; i++)
        OK(qshm_batch_add(batch, NULL,
                          EVERY(given_text("g/%d", i), 10, .job = "g/j", .calendar = "c"),
                          &the.err));
    OK(when_committed(batch, 0));
}

STORE_TEST(a_job_of_thousands_is_paused_resumed_and_removed)
{
    given_one_job_with_many_triggers();
    OK(qshm_pause_job(the.store, "g/j", &the.err));
    ck_assert_uint_eq(seen_info().paused_triggers, MANY);
    OK(qshm_resume_job(the.store, "g/j", &the.err));
    ck_assert_uint_eq(seen_info().paused_triggers, 0);
    ck_assert_int_eq(seen_count(QSHM_TRIGGERS, FILTER(.job = "g/j")), MANY);
    OK(qshm_remove_job(the.store, "g/j", &the.err));
    ck_assert_uint_eq(seen_info().triggers.used, 0);
    OK(qshm_remove_calendar(the.store, "c", &the.err));
}

STORE_TEST(a_job_of_thousands_is_put_in_error_reset_and_completed)
{
    given_one_job_with_many_triggers();
    when_clock_is(10);
    COMPLETE(when_claimed(), .instruction = QSHM_THEN_ERROR_ALL_TRIGGERS);
    ck_assert_uint_eq(seen_info().error_triggers, MANY);
    THEN_RUNS("");
    OK(qshm_reset_job(the.store, "g/j", &the.err));
    ck_assert_uint_eq(seen_info().error_triggers, 0);
    const qshm_run *run = when_claimed();
    GIVES(QSHM_NONE,
          qshm_complete_and_claim(&run, RESULT(.instruction = QSHM_THEN_COMPLETE_ALL_TRIGGERS), 0,
                                  &the.err));
    ck_assert_uint_eq(seen_info().complete_triggers, MANY);
}

STORE_TEST(a_calendar_of_thousands_moves_them_all)
{
    given_one_job_with_many_triggers();
    OK(qshm_add_calendar(the.store, WINDOW("c", 5, 35), QSHM_REPLACE | QSHM_UPDATE_TRIGGERS,
                         &the.err));
    ck_assert_int_eq(seen_due_at(40), MANY);
}

STORE_TEST(thousands_of_misfires_do_not_hide_a_fire_that_is_due)
{
    given_room();
    given_many("g", MANY, EVERY(NULL, 60, .misfire = QSHM_MISFIRE_DO_NOTHING));
    ADD(JOB("h/j"), ONCE(NULL, 100));
    when_clock_is(100);
    THEN_RUNS("h/j@100");
    ck_assert_uint_eq(seen_info().outcomes[QSHM_OUTCOME_SKIPPED], MANY);
}

static void pause_and_resume_for_ever(void)
{
    for (;;) {
        OK(qshm_pause_trigger_groups(the.store, QSHM_EQUALS, "big", &the.err));
        OK(qshm_resume_trigger_groups(the.store, QSHM_EQUALS, "big", &the.err));
    }
}

MEMORY_TEST(other_groups_fire_in_the_middle_of_a_long_pause)
{
    enum { BIG = 50000 };
    given_store(OPTIONS(.jobs = BIG + 1));
    given_many("big", BIG, EVERY(NULL, 60));
    ADD(JOB("small/j"),
        TRIGGER(NULL, .start_ms = 1, .interval_ms = 1, .misfire = QSHM_MISFIRE_IGNORE));
    pid_t child = when_forked(pause_and_resume_for_ever);
    for (uint64_t before = 0, after = 0; !(0 < before && before < after && after < BIG);) {
        before = seen_info().paused_triggers;
        COMPLETE(when_claimed());
        after = seen_info().paused_triggers;
    }
    when_killed(child);
}

static int runs_in_between;

static void work_in_between(void *context, uint64_t done, uint64_t total)
{
    (void)context;
    ck_assert_uint_le(done, total);
    for (int i = 0; i < 150; i++) {
        const qshm_run *run = when_claimed_by(the.worker);
        if (run)
            COMPLETE(run, .outcome = runs_in_between++ % 7 ? QSHM_OUTCOME_OK : QSHM_OUTCOME_FAILED);
    }
}

/* The one-shots run, and so remove themselves and their jobs, right where the sweep stands. */
MEMORY_TEST(a_sweep_misses_nothing_while_triggers_vanish_under_it)
{
    qshm_status (*const pauses[])(qshm_store *, qshm_match, const char *, qshm_error *) = {
        qshm_pause_trigger_groups, qshm_pause_job_groups};
    for (int i = 0; i < 2; i++) {
        given_room();
        qshm_batch *batch = given_batch(NULL);
        for (int job = 0; job < MANY; job++)
            OK(qshm_batch_add(batch, JOB(given_text("g/%04d", job), .retries = 1),
                              ONCE(NULL, job % 3 ? 0 : 60), &the.err));
        OK(when_committed(batch, 0));
        qshm_options options = given_options(QSHM_OPEN_EXISTING);
        options.progress = work_in_between;
        qshm_store *sweeper;
        OK(qshm_open(the.dir, &options, &sweeper, &the.err));
        runs_in_between = 0;
        OK(pauses[i](sweeper, QSHM_EQUALS, "g", &the.err));
        qshm_close(sweeper);
        ck_assert_int_gt(runs_in_between, 0);
        FOR_EACH (item, QSHM_JOBS, NULL)
            ck_assert(item.job->triggers || item.job->failures);
        when_clock_is(1000);
        THEN_RUNS("");
        then_check_passes();
    }
}

STORE_TEST(hundreds_of_pending_retries_are_cancelled)
{
    ADD(JOB("g/j", .retries = 1), TRIGGER(NULL, .start_ms = 1, .interval_ms = 1, .count = 500,
                                          .misfire = QSHM_MISFIRE_IGNORE));
    for (const qshm_run *run = when_claimed(); run;)
        qshm_complete_and_claim(&run, RESULT(.outcome = QSHM_OUTCOME_FAILED), 0, &the.err);
    ck_assert_int_eq(seen_count(QSHM_TRIGGERS, FILTER(.extra_fires = true)), 500);
    uint32_t count;
    OK(qshm_cancel(the.store, "g/j", 0, &count, &the.err));
    ck_assert(!seen_job_exists("g/j"));
    ck_assert_uint_eq(count, 500);
    ck_assert_int_eq(seen_count(QSHM_RUNS, NULL), 2 * 500);
}

STORE_TEST(one_trigger_of_thousands_is_paused_with_its_retry_in_one_hold)
{
    given_store(OPTIONS(.triggers = 3000));
    qshm_batch *batch = given_batch(NULL);
    ADD(JOB("g/j", .retries = 1), EVERY("g/t", 10));
    when_clock_is(10);
    COMPLETE(when_claimed(), .outcome = QSHM_OUTCOME_FAILED);
    for (int i = 0; i < 2000; i++)
        OK(qshm_batch_add(batch, NULL, EVERY(given_text("far/%d", i), 9000, .job = "g/j"),
                          &the.err));
    OK(qshm_batch_commit(batch, 0, NULL, NULL, &the.err));
    qshm_batch_close(batch);
    uint64_t holds = seen_info().holds;
    OK(qshm_pause_trigger(the.store, "g/t", &the.err));
    ck_assert_uint_eq(seen_info().holds, holds + 1);
    when_clock_is(1000);
    THEN_RUNS("");
    holds = seen_info().holds;
    OK(qshm_cancel(the.store, "g/j", 0, NULL, &the.err));
    ck_assert_uint_eq(seen_info().holds, holds + 1);
}

STORE_TEST(a_large_batch_is_held_to_the_room_for_data_and_for_followers)
{
    given_store(OPTIONS(.jobs = 200, .data_bytes = 64 << 10));
    qshm_batch *batch = given_batch(NULL);
    for (int i = 0; i < 100; i++)
        OK(qshm_batch_add(
            batch, JOB(given_text("g/%d", i), .durable = true, .data = given_data(1000, (char)i)),
            NULL, &the.err));
    GIVES(QSHM_EFULL, when_committed(batch, 0));

    batch = given_jobs(NULL, 0, 1, 10);
    for (int i = 0; i <= QSHM_FOLLOWERS_MAX; i++)
        OK(qshm_batch_add(batch, JOB(given_text("h/%d", i)), TRIGGER(NULL, .after = "g/0"),
                          &the.err));
    GIVES(QSHM_EFULL, when_committed(batch, 0));
    GIVES(QSHM_EINVAL, when_committed(given_jobs(NULL, 0, 1, 10), QSHM_PRUNE));
    ck_assert_uint_eq(seen_info().jobs.used, 0);
}

static void add_own_group(void)
{
    char group[16];
    snprintf(group, sizeof group, "g%d", (int)getpid());
    given_many(group, 500, EVERY(NULL, 10));
    OK(qshm_pause_job_groups(the.store, QSHM_EQUALS, group, &the.err));
}

STORE_TEST(large_batches_of_several_processes_all_arrive)
{
    given_room();
    pid_t children[4];
    for (int i = 0; i < 4; i++)
        children[i] = when_forked(add_own_group);
    for (int i = 0; i < 4; i++)
        then_child_succeeds(children[i]);
    ck_assert_uint_eq(seen_info().paused_triggers, 2000);
}

MEMORY_TEST(one_job_drains_100000_due_one_shots_in_order_and_in_linear_work)
{
    enum { COUNT = 100000 };
    given_store(OPTIONS(.jobs = 1, .triggers = COUNT));
    qshm_batch *batch = given_batch(NULL);
    OK(qshm_batch_add(batch, JOB("g/j"), NULL, &the.err));
    for (int i = 0; i < COUNT; i++) {
        int shuffled = (int)((int64_t)i * 7919 % COUNT);
        OK(qshm_batch_add(batch, NULL,
                          TRIGGER(given_text("g/%06d", shuffled), .job = "g/j",
                                  .start_ms = T0 - COUNT + shuffled / 100),
                          &the.err));
    }
    OK(when_committed(batch, 0));
    uint64_t holds = seen_info().holds;
    int count = 0;
    for (const qshm_run *run = when_claimed(); run; count++) {
        if (strtol(run->trigger + 2, NULL, 10) != count)
            ck_abort_msg("run %d is of %s", count, run->trigger);
        GIVES(count + 1 < COUNT ? QSHM_OK : QSHM_NONE,
              qshm_complete_and_claim(&run, NULL, 0, &the.err));
    }
    ck_assert_int_eq(count, COUNT);
    ck_assert_uint_le(seen_info().holds - holds, 2 * COUNT);
    ck_assert(!seen_job_exists("g/j"));
}
