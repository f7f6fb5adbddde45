#include "crash/death_calls.h"

#include "support/given.h"

#include <signal.h>
#include <sys/wait.h>

#define BULK 70 /* more than one hold of the lock takes */
#define LONG_NAME "a-name-that-is-too-long-to-be-kept-in-the-slot-of-its-record"

static const qshm_run *run;

static const char *backup_file(void)
{
    return given_text("%s/backup", test_dir());
}

static void given_bulk(void)
{
    qshm_batch *batch = given_batch("bulk");
    OK(qshm_batch_add(batch, JOB("bulk/j", .queue = "bulk"), NULL, &the.err));
    for (int i = 0; i < BULK; i++)
        OK(qshm_batch_add(batch, NULL,
                          EVERY(given_text("bulk/%d", i), 10, .job = "bulk/j", .calendar = "c"),
                          &the.err));
    OK(qshm_batch_commit(batch, 0, NULL, NULL, &the.err));
    qshm_batch_close(batch);
}

/* At its end, "g/j" and then "g/k" are due. */
void death_scene(const struct death_call *call)
{
    given_store(OPTIONS(.jobs = 2 * BULK, .triggers = 3 * BULK, .workers = 4, .groups = 16,
                        .queues = 8, .calendars = 4, .data_bytes = 256 << 10));
    OK(qshm_add_calendar(the.store, WINDOW("c", 900, 999), 0, &the.err));
    OK(qshm_add_calendar(the.store, WINDOW("unused", 900, 999), 0, &the.err));
    ADD(JOB("g/broken"), EVERY(NULL, 1));
    ADD(JOB("g/retrying", .retries = 1, .retry_delay_ms = HOUR), ONCE(NULL, 1));
    when_clock_is(1);
    COMPLETE(when_claimed(), .instruction = QSHM_THEN_ERROR_TRIGGER, .message = "broken");
    COMPLETE(when_claimed(), .outcome = QSHM_OUTCOME_FAILED);
    OK(qshm_declare(the.store, "app",
                    JOB("g/j", .recover = true, .retries = 1, .persist_data = true,
                        .data = given_data(300, 'j')),
                    EVERY(NULL, 10, .calendar = "c", .data = DATA("k", "t")), &the.err));
    ADD(NULL, TRIGGER("h/" LONG_NAME, .job = "g/j", .cron = "0 9 * * *", .zone = "Asia/Tokyo"));
    OK(qshm_declare(the.store, "app", JOB("g/k"), ONCE(NULL, 10), &the.err));
    ADD(JOB("h/follower"), TRIGGER(NULL, .after = "g/j", .after_on = QSHM_ON_END));
    ADD(JOB("paused/j"), EVERY(NULL, 2));
    OK(qshm_pause_job_groups(the.store, QSHM_EQUALS, "paused", &the.err));
    if (call->on_closed_store)
        OK(qshm_backup(the.store, backup_file(), &the.err));
    ADD(JOB("also-paused/j"), EVERY(NULL, 2));
    OK(qshm_pause_trigger_groups(the.store, QSHM_EQUALS, "also-paused", &the.err));
    if (call->in_steps)
        given_bulk();
    when_clock_is(10);
}

/* ---- What the child does first ---- */

static void open_worker(void)
{
    the.worker = given_worker(the.store, "q");
}

static void acquire(void)
{
    open_worker();
    run = when_acquired(AT(10));
}

static void claim(void)
{
    open_worker();
    run = when_claimed();
}

static void claim_both(void)
{
    claim();
    run = when_claimed();
}

static void fall_behind(void)
{
    open_worker();
    OK(qshm_remove_job(the.store, "g/k", &the.err));
    when_clock_is(45);
}

static void claim_and_lose_the_job(void)
{
    claim();
    OK(qshm_remove_job(the.store, "g/j", &the.err));
}

static void claim_bulk(void)
{
    run = when_claimed_by(given_worker(the.store, "bulk"));
}

static void pause_bulk(void)
{
    OK(qshm_pause_job_groups(the.store, QSHM_EQUALS, "bulk", &the.err));
}

static void claim_and_stop(void)
{
    claim_both();
    raise(SIGKILL);
}

static void let_another_die(void)
{
    waitpid(when_forked(claim_and_stop), NULL, 0);
}

/* ---- The calls ---- */

#define CALL(name, call)                                                                           \
    static void name(void)                                                                         \
    {                                                                                              \
        OK(call);                                                                                  \
    }
#define STORE_CALL(name, function, ...) CALL(name, function(the.store, ##__VA_ARGS__, &the.err))

STORE_CALL(add, qshm_add, JOB("new/" LONG_NAME, .queue = "new", .data = given_data(200, 'n')),
           TRIGGER(NULL, .cron = "0 1 * * *", .zone = "Etc/GMT+5", .calendar = "c"), 0)
STORE_CALL(replace, qshm_add, JOB("g/j", .queue = "new"), EVERY("g/k", 20), QSHM_REPLACE)
STORE_CALL(declare, qshm_declare, "app", JOB("g/j", .description = "new"), EVERY(NULL, 20))
STORE_CALL(replace_trigger, qshm_replace_trigger, "g/k", EVERY("new/t", 20, .job = "g/k"))
STORE_CALL(add_calendar, qshm_add_calendar, WINDOW("new", 5, 25), 0)
STORE_CALL(update_calendar, qshm_add_calendar, WINDOW("c", 5, 25),
           QSHM_REPLACE | QSHM_UPDATE_TRIGGERS)
STORE_CALL(remove_calendar, qshm_remove_calendar, "unused")
STORE_CALL(limit_queue, qshm_limit_queue, "new", 2)
STORE_CALL(remove_job, qshm_remove_job, "g/j")
STORE_CALL(remove_bulk_job, qshm_remove_job, "bulk/j")
STORE_CALL(remove_trigger, qshm_remove_trigger, "h/follower")
STORE_CALL(reset_job, qshm_reset_job, "g/broken")
STORE_CALL(reset_trigger, qshm_reset_trigger, "g/broken")
STORE_CALL(clear, qshm_clear)
STORE_CALL(pause_job, qshm_pause_job, "g/j")
STORE_CALL(pause_bulk_job, qshm_pause_job, "bulk/j")
STORE_CALL(resume_job, qshm_resume_job, "paused/j")
STORE_CALL(pause_trigger, qshm_pause_trigger, "g/j")
STORE_CALL(resume_trigger, qshm_resume_trigger, "paused/j")
STORE_CALL(pause_job_groups, qshm_pause_job_groups, QSHM_ANY, NULL)
STORE_CALL(resume_job_groups, qshm_resume_job_groups, QSHM_CONTAINS, "u")
STORE_CALL(pause_trigger_groups, qshm_pause_trigger_groups, QSHM_EQUALS, "bulk")
STORE_CALL(resume_trigger_groups, qshm_resume_trigger_groups, QSHM_ENDS_WITH, "paused")
STORE_CALL(pause_all, qshm_pause_all)
STORE_CALL(resume_all, qshm_resume_all)
STORE_CALL(run_now, qshm_run_now, "g/j", &DATA("k", "m"), NULL)
STORE_CALL(cancel, qshm_cancel, "g/retrying", 0, NULL)
STORE_CALL(recover, qshm_recover)
STORE_CALL(compact, qshm_compact)
CALL(close_worker, qshm_worker_close(the.worker, &the.err))
CALL(claim_next, qshm_claim(the.worker, 0, &run, &the.err))
CALL(acquire_two,
     qshm_acquire(the.worker, AT(10), 0, (const qshm_run *[2]){0}, 2, &(size_t){0}, &the.err))
CALL(fire, qshm_fire(run, &the.err))
CALL(release, qshm_release(run, &the.err))
CALL(complete, qshm_complete(run, NULL, &the.err))
CALL(succeed, qshm_complete(run, RESULT(.data = given_data(400, 'r')), &the.err))
CALL(fail_run,
     qshm_complete(run, RESULT(.outcome = QSHM_OUTCOME_FAILED, .message = "no"), &the.err))
CALL(fail_all, qshm_complete(run, RESULT(.instruction = QSHM_THEN_ERROR_ALL_TRIGGERS), &the.err))
CALL(complete_and_claim, qshm_complete_and_claim(&run, NULL, 0, &the.err))
CALL(resize, qshm_resize(the.dir, OPTIONS(.jobs = 20), &the.err))
CALL(restore,
     qshm_restore(the.dir, backup_file(), SIZED(qshm_restore_options, .replace = true), &the.err))

static void commit_batch(const char *source, int count)
{
    qshm_batch *batch = given_batch(source);
    OK(qshm_batch_add_calendar(batch, WINDOW("new", 5, 25), &the.err));
    OK(qshm_batch_limit_queue(batch, "q", 5, &the.err));
    OK(qshm_batch_remove_job(batch, "g/broken", &the.err));
    for (int i = 0; i < count; i++)
        OK(qshm_batch_add(batch, JOB(given_text("new/%d", i)), EVERY(NULL, 10, .calendar = "new"),
                          &the.err));
    OK(qshm_batch_commit(batch, source ? QSHM_PRUNE : 0, NULL, NULL, &the.err));
    qshm_batch_close(batch);
}

static void small_batch(void)
{
    commit_batch(NULL, 2);
}

static void large_batch(void)
{
    commit_batch("bulk", BULK);
}

static void rebuild(void)
{
    if (the.durability == QSHM_SYNC)
        when_segment_is_removed();
    when_opened();
}

#define NAMED(function) #function, .make = function

const struct death_call death_calls[] = {
    {NAMED(add)},
    {NAMED(replace)},
    {NAMED(declare)},
    {NAMED(replace_trigger)},
    {NAMED(add_calendar)},
    {NAMED(update_calendar), .in_steps = true},
    {NAMED(remove_calendar)},
    {NAMED(limit_queue)},
    {NAMED(remove_job)},
    {NAMED(remove_bulk_job), .in_steps = true},
    {NAMED(remove_trigger)},
    {NAMED(reset_job)},
    {NAMED(reset_trigger)},
    {NAMED(clear), .in_steps = true},
    {NAMED(pause_job)},
    {NAMED(pause_bulk_job), .in_steps = true},
    {NAMED(resume_job)},
    {NAMED(pause_trigger)},
    {NAMED(resume_trigger)},
    {NAMED(pause_job_groups), .in_steps = true},
    {NAMED(resume_job_groups), pause_bulk, .in_steps = true},
    {NAMED(pause_trigger_groups), .in_steps = true},
    {NAMED(resume_trigger_groups), .in_steps = true},
    {NAMED(pause_all), .in_steps = true},
    {NAMED(resume_all), .in_steps = true},
    {NAMED(run_now)},
    {NAMED(cancel)},
    {NAMED(small_batch)},
    {NAMED(large_batch), .in_steps = true},
    {NAMED(open_worker), .leaves_no_trace = true},
    {NAMED(close_worker), claim},
    {NAMED(claim_next), open_worker},
    {"claim after a misfire", claim_next, .prepare = fall_behind},
    {NAMED(acquire_two), open_worker},
    {NAMED(fire), acquire},
    {NAMED(release), acquire},
    {NAMED(succeed), claim},
    {"succeed at the last fire", succeed, .prepare = claim_both},
    {"succeed without a job", succeed, .prepare = claim_and_lose_the_job},
    {NAMED(fail_run), claim},
    {NAMED(fail_all), claim_bulk, .in_steps = true},
    {NAMED(complete_and_claim), claim, .halfway = complete},
    {NAMED(recover), let_another_die, .in_steps = true},
    {NAMED(compact), .leaves_no_trace = true},
    {NAMED(rebuild), .on_closed_store = true, .leaves_no_trace = true},
    {NAMED(resize), .on_closed_store = true, .leaves_no_trace = true},
    {NAMED(restore), .on_closed_store = true},
};
_Static_assert(sizeof death_calls / sizeof *death_calls == DEATH_CALLS, "count the calls again");
