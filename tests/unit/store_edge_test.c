/* Rules that only matter where two features meet, at a limit, or beside files of others. */
#include "base/killpoint.h"
#include "support/files.h"
#include "support/given.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define FAILED .outcome = QSHM_OUTCOME_FAILED

static const struct content diary = {(unsigned char *)"dear diary\n", 11};

static const char *given_folder_with(const char *file)
{
    static char dir[256];
    snprintf(dir, sizeof dir, "%s/%s.d", test_dir(), file);
    ck_assert_int_eq(mkdir(dir, 0700), 0);
    file_replace(dir, file, diary);
    ck_assert_int_eq(chmod(path_in(dir, file), 0600), 0);
    return dir;
}

STORE_TEST(a_backup_replaces_only_a_regular_file_that_is_not_of_the_store)
{
    ADD(JOB("g/j"), EVERY(NULL, 10));
    for (const char *const *name = STRINGS("settings", "lock", "segment", "guards", "staged",
                                           "snapshot", "journal", "journal.7", "../store/lock");
         *name; name++) {
        GIVES(QSHM_EINVAL, qshm_backup(the.store, path_in(the.dir, *name), &the.err));
        THEN_SAYS("of the store itself");
    }
    ck_assert_int_eq(mkfifo(path_in(test_dir(), "pipe"), 0600), 0);
    GIVES(QSHM_EINVAL, qshm_backup(the.store, path_in(test_dir(), "pipe"), &the.err));
    GIVES(QSHM_EINVAL, qshm_backup(the.store, "", &the.err));
    GIVES(QSHM_EINVAL, qshm_backup(the.store, NULL, &the.err));
    OK(qshm_backup(the.store, path_in(test_dir(), "settings"), &the.err));
}

TEST(a_store_is_not_made_over_files_of_others)
{
    for (const char *const *name =
             STRINGS("journal", "journal.1", "snapshot", "segment", "staged", "lock", "wake.1");
         *name; name++) {
        const char *dir = given_folder_with(*name);
        qshm_store *store;
        GIVES(QSHM_EINVAL, qshm_open(dir, OPTIONS(.jobs = 8), &store, &the.err));
        THEN_SAYS(*name);
        ck_assert(file_has(dir, *name, diary));
    }
}

TEST(destroying_a_store_spares_files_whose_names_are_only_like_its_own)
{
    for (const char *const *name = STRINGS("settings.old", "settings.1", "journal.tmpl", "lock.");
         *name; name++) {
        const char *dir = given_folder_with(*name);
        qshm_store *store;
        OK(qshm_open(dir, OPTIONS(.jobs = 8), &store, &the.err));
        qshm_close(store);
        OK(qshm_destroy(dir, &the.err));
        ck_assert(file_exists(dir, *name));
    }
}

TEST_TIMES(a_folder_with_the_settings_of_another_program_is_no_damaged_store, 2)
{
    const char *dir = given_folder_with(_i ? "settings" : "readme");
    ck_assert_int_eq(mkdir(path_in(dir, "logs"), 0700), 0);
    ck_assert(_i || !mkdir(path_in(dir, "settings"), 0700));
    file_replace(dir, "logs/monday", diary);
    GIVES(QSHM_EINVAL, qshm_destroy(dir, &the.err));
    GIVES(QSHM_EINVAL, qshm_salvage(dir, NULL, NULL, &the.err));
    ck_assert(file_has(dir, "logs/monday", diary));
    ck_assert(!_i || file_has(dir, "settings", diary));
    ck_assert(!file_exists(dir, "lock"));
}

/* ---- Replacing a store's content ---- */

static int points_left;

/* Counts only the points at which one of the deciding files has been replaced. */
static void count_down(void)
{
    static ino_t before;
    ino_t files = 0;
    struct stat status;
    for (const char *const *name = STRINGS("settings", "snapshot", "segment"); *name; name++)
        files = 31 * files + (stat(path_in(the.dir, *name), &status) ? 0 : status.st_ino);
    if (files != before && !--points_left)
        raise(SIGKILL);
    before = files;
}

static void restore(void)
{
    killpoint_hook = count_down;
    OK(qshm_restore(the.dir, path_in(test_dir(), "backup"),
                    SIZED(qshm_restore_options, .replace = true), &the.err));
}

static void change_durability(void)
{
    killpoint_hook = count_down;
    OK(qshm_resize(the.dir, OPTIONS(.durability = QSHM_SYNC + QSHM_MEMORY - the.durability),
                   &the.err));
}

TEST_TIMES(a_store_that_says_it_is_durable_is_so_after_a_restore_or_resize_was_killed, 3)
{
    for (int point = 1, status = 1; status; point++) {
        the.durability = _i == 2 ? QSHM_MEMORY : QSHM_SYNC;
        given_store(OPTIONS(.jobs = 4, .triggers = 4, .workers = 1, .data_bytes = 4096));
        OK(qshm_backup(the.store, path_in(test_dir(), "backup"), &the.err));
        ADD(JOB("g/old"), NULL);
        when_closed();
        points_left = point;
        waitpid(when_forked(_i ? change_durability : restore), &status, 0);
        ck_assert(!status || WIFSIGNALED(status));

        when_opened();
        ADD(JOB("g/new"), NULL);
        qshm_info before = seen_info();
        ck_assert(!_i || seen_job_exists("g/old"));
        when_rebooted();
        ck_assert_int_eq(seen_info().jobs.used,
                         before.durability == QSHM_SYNC ? before.jobs.used : 0);
    }
    when_destroyed();
}

/* ---- Extra fires ---- */

STORE_TEST(pending_fires_with_large_data_can_be_paused_and_resumed)
{
    qshm_bytes data = given_data(QSHM_DATA_MAX, 'x');
    ADD(JOB("g/j"), NULL);
    for (int i = 0; i < 20; i++)
        OK(qshm_run_now(the.store, "g/j", &data, NULL, &the.err));
    OK(qshm_pause_job(the.store, "g/j", &the.err));
    ck_assert_int_eq(when_all_run(), 0);
    OK(qshm_resume_job(the.store, "g/j", &the.err));
    ck_assert_int_eq(when_all_run(), 20);
}

STORE_TEST(a_job_takes_no_more_followers_than_its_end_can_fire)
{
    qshm_bytes data = given_data(QSHM_DATA_MAX, 'x');
    ADD(JOB("g/leader", .durable = true), ONCE(NULL, 0));
    qshm_batch *batch = given_batch(NULL);
    for (int i = 0; i < 20; i++)
        OK(qshm_batch_add(batch, JOB(given_text("b/%d", i)),
                          TRIGGER(NULL, .after = "g/leader", .data = data), &the.err));
    GIVES(QSHM_EFULL, qshm_batch_commit(batch, 0, NULL, NULL, &the.err));
    qshm_batch_close(batch);
    ck_assert_int_eq(seen_info().jobs.used, 1);

    int added = 0;
    while (qshm_add(the.store, JOB(given_text("g/%d", added)),
                    TRIGGER(NULL, .after = "g/leader", .data = data), 0, &the.err) == QSHM_OK)
        added++;
    THEN_SAYS("follow it");
    ck_assert_int_gt(added, 1);
    ck_assert_int_eq(when_all_run(), 1 + added);
}

STORE_TEST(many_runs_with_large_data_can_be_cancelled)
{
    uint32_t count;
    ADD(JOB("g/j", .allow_overlap = true, .durable = true),
        EVERY("g/t", 1, .misfire = QSHM_MISFIRE_IGNORE, .data = given_data(QSHM_DATA_MAX, 'x')));
    when_clock_is(20);
    for (int i = 0; i < 20; i++)
        when_claimed();
    OK(qshm_remove_trigger(the.store, "g/t", &the.err));
    OK(qshm_cancel(the.store, "g/j", 0, &count, &the.err));
    ck_assert_int_eq(count, 20);
}

STORE_TEST(a_retry_is_paused_and_resumed_with_its_trigger)
{
    ADD(JOB("g/j", .retries = 2), EVERY("g/t", 100));
    ADD(NULL, EVERY("g/other", 500, .job = "g/j"));
    when_clock_is(100);
    const qshm_run *run = when_claimed();
    OK(qshm_pause_trigger(the.store, "g/t", &the.err));
    COMPLETE(run, FAILED);
    when_clock_is(110);
    THEN_RUNS("");
    OK(qshm_resume_trigger(the.store, "g/t", &the.err));
    COMPLETE(when_claimed(), FAILED);

    OK(qshm_pause_trigger(the.store, "g/t", &the.err));
    THEN_STATE("g/other", "waiting");
    when_clock_is(120);
    THEN_RUNS("");
    OK(qshm_resume_trigger(the.store, "g/t", &the.err));
    THEN_RUNS("g/j@100:retry#3");
}

STORE_TEST(a_retry_heeds_the_pause_of_a_trigger_that_was_changed_during_the_run)
{
    OK(qshm_declare(the.store, "app", JOB("g/j", .retries = 1), EVERY(NULL, 100), &the.err));
    when_clock_is(100);
    const qshm_run *run = when_claimed();
    OK(qshm_declare(the.store, "app", JOB("g/j", .retries = 1), EVERY(NULL, 100, .priority = 9),
                    &the.err));
    OK(qshm_pause_job(the.store, "g/j", &the.err));
    COMPLETE(run, FAILED);
    when_clock_is(110);
    THEN_RUNS("");
    OK(qshm_resume_trigger(the.store, "g/j", &the.err));
    THEN_RUNS("g/j@100:retry#2");
}

STORE_TEST(a_run_is_recovered_although_a_later_and_last_run_has_ended)
{
    ADD(JOB("g/j", .allow_overlap = true, .recover = true), EVERY("g/t", 1, .count = 2));
    when_clock_is(2);
    when_claimed();
    COMPLETE(when_claimed(), .outcome = QSHM_OUTCOME_OK);
    when_worker_dies();
    THEN_RUNS("g/j@1:recovery#2");
    ck_assert(!seen_job_exists("g/j"));
}

STORE_TEST(a_run_is_retried_although_a_misfire_has_ended_its_trigger)
{
    ADD(JOB("g/j", .allow_overlap = true, .retries = 1),
        EVERY("g/t", 1, .count = 2, .misfire = QSHM_MISFIRE_DO_NOTHING));
    when_clock_is(1);
    const qshm_run *run = when_claimed();
    when_clock_is(60);
    THEN_RUNS("");
    COMPLETE(run, FAILED);
    when_clock_is(61);
    THEN_RUNS("g/j@1:retry#2");
    ck_assert(!seen_job_exists("g/j"));
}

STORE_TEST(a_follower_does_not_fire_at_a_time_that_its_calendar_excludes)
{
    OK(qshm_add_calendar(the.store, WINDOW("c", 5, 15), 0, &the.err));
    ADD(JOB("g/a"), EVERY(NULL, 10));
    ADD(JOB("g/b"), TRIGGER(NULL, .after = "g/a", .calendar = "c"));
    when_clock_is(10);
    ck_assert_int_eq(when_all_run(), 1);
    when_clock_is(20);
    ck_assert_int_eq(when_all_run(), 2);
}

STORE_TEST(a_changed_follower_keeps_its_counts)
{
    ADD(JOB("g/a"), EVERY(NULL, 10));
    OK(qshm_declare(the.store, "app", JOB("g/b"), TRIGGER(NULL, .after = "g/a"), &the.err));
    when_clock_is(10);
    ck_assert_int_eq(when_all_run(), 2);
    OK(qshm_declare(the.store, "app", JOB("g/b"), TRIGGER(NULL, .after = "g/a", .priority = 9),
                    &the.err));
    ck_assert_int_eq(seen_trigger("g/b")->times_fired, 1);
    ck_assert_int_eq(seen_trigger("g/b")->previous_fire_ms, AT(10));
}

/* ---- Declaring and looking ---- */

STORE_TEST(a_changed_interval_keeps_the_fires_that_are_left)
{
    OK(qshm_declare(the.store, "app", JOB("g/j"), TRIGGER(NULL, .interval_ms = HOUR, .count = 3),
                    &the.err));
    THEN_RUNS("g/j@0");
    when_clock_is(630);
    OK(qshm_declare(the.store, "app", JOB("g/j"), TRIGGER(NULL, .interval_ms = MINUTE, .count = 3),
                    &the.err));
    int runs = 0;
    for (int minute = 11; minute < 20; minute++) {
        when_clock_is(60 * minute);
        runs += when_all_run();
    }
    ck_assert_int_eq(runs, 2);
}

MEMORY_TEST(a_dry_run_sees_that_the_data_would_not_fit)
{
    given_store(OPTIONS(.jobs = 8, .data_bytes = 4096));
    qshm_batch *batch = given_batch(NULL);
    OK(qshm_batch_add(batch, JOB("g/j", .data = given_data(8192, 'x')), NULL, &the.err));
    GIVES(QSHM_EFULL, qshm_batch_commit(batch, QSHM_DRY_RUN, NULL, NULL, &the.err));
    qshm_batch_close(batch);
}

static void open_and_print_without_stdio(void)
{
    static char noise[4096];
    memset(noise, 'x', sizeof noise);
    close_range(STDIN_FILENO, STDERR_FILENO, 0);
    qshm_store *store = given_handle(QSHM_OPEN_EXISTING);
    OK(qshm_add(store, JOB("g/j"), EVERY(NULL, 10), 0, &the.err));
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (write(fd, noise, sizeof noise) >= 0)
            _exit(1);
}

STORE_TEST(a_program_without_stdio_does_not_print_into_the_store)
{
    then_child_succeeds(when_forked(open_and_print_without_stdio));
    THEN_NEXT("g/j", 10);
}
