/* A store as a whole: opening, checking, backup, restore, resizing, salvage and destruction. */
#include "journal/disk.h"
#include "support/given.h"
#include "support/picture.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define RESTORE(...) SIZED(qshm_restore_options, __VA_ARGS__)

static char *expected;

static void given_some_of_everything(void)
{
    OK(qshm_add_calendar(the.store, WINDOW("c", 900, 999), 0, &the.err));
    OK(qshm_limit_queue(the.store, "q", 3, &the.err));
    OK(qshm_pause_job_groups(the.store, QSHM_EQUALS, "paused", &the.err));
    given_many("paused", 40, TRIGGER(NULL, .cron = "0 9 * * *", .zone = "Asia/Tokyo"));
    OK(qshm_declare(the.store, "app", JOB("g/j", .retries = 1, .persist_data = true),
                    EVERY(NULL, 10, .calendar = "c"), &the.err));
    when_clock_is(10);
    COMPLETE(when_claimed(), .outcome = QSHM_OUTCOME_FAILED, .data = DATA("k", "v"));
    expected = picture_of(the.store, true);
}

static void then_it_is_all_there(qshm_store *store, const char *occasion)
{
    char *seen = picture_of(store, true);
    then_pictures_match(expected, seen, occasion);
    free(seen);
}

static const char *beside_the_store(const char *name)
{
    return given_text("%s/%s", test_dir(), name);
}

static qshm_status when_tried(const char *dir, qshm_open_mode mode)
{
    qshm_store *store;
    qshm_status status = qshm_open(dir, OPTIONS(.mode = mode, .jobs = 8), &store, &the.err);
    if (status == QSHM_OK)
        qshm_close(store);
    return status;
}

STORE_TEST(each_mode_of_opening_does_as_it_says)
{
    GIVES(QSHM_EEXISTS, when_tried(the.dir, QSHM_OPEN_NEW));
    GIVES(QSHM_ENOSTORE, when_tried(beside_the_store("none"), QSHM_OPEN_EXISTING));
    GIVES(QSHM_ENOSTORE, when_tried(test_dir(), QSHM_OPEN_VIEW));
    GIVES(QSHM_ENOSTORE, qshm_destroy(beside_the_store("none"), &the.err));
    ck_assert_int_ne(access(beside_the_store("none"), F_OK), 0);
    GIVES(QSHM_EINVAL, when_tried(the.dir, 99));

    OK(when_tried(beside_the_store("two/levels"), QSHM_OPEN_OR_CREATE));
    struct stat status;
    ck_assert(!stat(beside_the_store("two/levels"), &status) && (status.st_mode & 0777) == 0700);
    OK(qshm_destroy(beside_the_store("two/levels"), &the.err));

    ck_assert_int_eq(chmod(the.dir, 0707), 0);
    GIVES(QSHM_EPERM, when_tried(the.dir, QSHM_OPEN_EXISTING));
    ck_assert_int_eq(chmod(the.dir, 0700), 0);
}

MEMORY_TEST(the_default_directory_comes_from_the_environment)
{
    char dir[sizeof the.dir];
    setenv("QSHM_STORE", the.dir, 1);
    OK(qshm_default_dir(dir, sizeof dir, &the.err));
    ck_assert_str_eq(dir, the.dir);
    GIVES(QSHM_EEXISTS, when_tried(NULL, QSHM_OPEN_NEW));
    GIVES(QSHM_EINVAL, qshm_default_dir(dir, 4, &the.err));
    unsetenv("QSHM_STORE");
    setenv("XDG_STATE_HOME", "/state", 1);
    OK(qshm_default_dir(dir, sizeof dir, &the.err));
    ck_assert_str_eq(dir, geteuid() ? "/state/qshm" : "/var/lib/qshm");
}

STORE_TEST(a_salvage_of_a_sound_store_changes_nothing_and_replaces_lost_settings)
{
    given_some_of_everything();
    for (int round = 0; round < 2; round++) {
        when_closed();
        if (round)
            ck_assert_int_eq(truncate(given_text("%s/settings", the.dir), 3), 0);
        OK(qshm_salvage(the.dir, NULL, NULL, &the.err));
        when_opened();
        ck_assert_int_eq(seen_info().durability, the.durability);
        then_it_is_all_there(the.store, "salvaged");
    }
}

STORE_TEST(a_store_outlives_its_processes)
{
    given_some_of_everything();
    when_closed();
    when_opened();
    then_it_is_all_there(the.store, "opened again");
}

STORE_TEST(a_store_in_use_is_not_destroyed_resized_restored_or_salvaged)
{
    OK(qshm_backup(the.store, beside_the_store("backup"), &the.err));
    GIVES(QSHM_EINUSE, qshm_destroy(the.dir, &the.err));
    GIVES(QSHM_EINUSE, qshm_resize(the.dir, OPTIONS(.jobs = 999), &the.err));
    GIVES(QSHM_EINUSE, qshm_restore(the.dir, beside_the_store("backup"), RESTORE(), &the.err));
    GIVES(QSHM_EINUSE, qshm_salvage(the.dir, NULL, NULL, &the.err));
}

STORE_TEST(destroying_leaves_no_segment_and_retires_viewers)
{
    const char *segment = given_text("%s", seen_info().segment);
    qshm_store *viewer = given_handle(QSHM_OPEN_VIEW);
    when_closed();
    OK(qshm_destroy(the.dir, &the.err));
    ck_assert_int_eq(shm_open(segment, O_RDONLY, 0), -1);
    GIVES(QSHM_ERETIRED, qshm_get_job(viewer, "g/j", NULL, &the.err));
    qshm_close(viewer);
    GIVES(QSHM_ENOSTORE, when_tried(the.dir, QSHM_OPEN_EXISTING));
    the.dir[0] = '\0';
    given_store(NULL);
}

STORE_TEST(resizing_loses_nothing_and_refuses_too_little_room)
{
    given_some_of_everything();
    when_closed();
    GIVES(QSHM_EFULL, qshm_resize(the.dir, OPTIONS(.jobs = 40), &the.err));
    OK(qshm_resize(the.dir, OPTIONS(.jobs = 41), &the.err));
    when_opened();
    then_it_is_all_there(the.store, "resized");
    ck_assert(seen_info().jobs.limit == 41 && seen_info().workers.limit == 32);
}

STORE_TEST(resizing_changes_the_durability)
{
    given_some_of_everything();
    when_closed();
    qshm_durability other = the.durability == QSHM_SYNC ? QSHM_MEMORY : QSHM_SYNC;
    OK(qshm_resize(the.dir, OPTIONS(.durability = other), &the.err));
    when_opened();
    ck_assert(seen_info().durability == other && seen_info().jobs.used == 41);
    when_rebooted();
    ck_assert_uint_eq(seen_info().jobs.used, other == QSHM_SYNC ? 41 : 0);
}

STORE_TEST(a_backup_is_restored_only_over_nothing_or_when_asked)
{
    given_some_of_everything();
    OK(qshm_backup(the.store, beside_the_store("backup"), &the.err));
    ADD(JOB("g/later"), EVERY(NULL, 60));
    when_closed();
    GIVES(QSHM_EEXISTS, qshm_restore(the.dir, beside_the_store("backup"), RESTORE(), &the.err));
    ck_assert(qshm_restore(the.dir, beside_the_store("none"), RESTORE(.replace = true), NULL));
    qshm_restore_options *options = RESTORE(.replace = true, .dry_run = true);
    OK(qshm_restore(the.dir, beside_the_store("backup"), options, &the.err));
    ck_assert(options->jobs == 41 && options->triggers == 41);
    when_opened();
    ck_assert(seen_job_exists("g/later"));

    when_closed();
    OK(qshm_restore(the.dir, beside_the_store("backup"), RESTORE(.replace = true), &the.err));
    when_opened();
    then_it_is_all_there(the.store, "restored");
}

STORE_TEST(a_restore_counts_overdue_fires_and_skips_them_if_asked)
{
    /* A restore goes by the system's clock, so these are overdue on any day. */
    ADD(JOB("g/j"),
        TRIGGER(NULL, .start_ms = DAY, .interval_ms = DAY, .misfire = QSHM_MISFIRE_IGNORE));
    ADD(JOB("g/far"), TRIGGER(NULL, .start_ms = T0 + 1000 * 365 * DAY));
    OK(qshm_backup(the.store, beside_the_store("backup"), &the.err));
    when_closed();
    OK(qshm_destroy(the.dir, &the.err));
    qshm_restore_options *options = RESTORE(.skip_overdue = true);
    OK(qshm_restore(the.dir, beside_the_store("backup"), options, &the.err));
    ck_assert_uint_eq(options->overdue, 1);
    when_opened();
    ck_assert_int_gt(seen_trigger("g/j")->next_fire_ms, (time(NULL) - 3600) * SECOND);
}

#define SYNC_TEST(name)                                                                            \
    static void name##_body(void);                                                                 \
    TEST(name)                                                                                     \
    {                                                                                              \
        the.durability = QSHM_SYNC;                                                                \
        given_store(NULL);                                                                         \
        given_some_of_everything();                                                                \
        name##_body();                                                                             \
        then_store_is_sound();                                                                     \
    }                                                                                              \
    static void name##_body(void)

SYNC_TEST(a_viewer_shows_the_files_when_there_is_no_segment)
{
    OK(qshm_compact(the.store, &the.err));
    when_closed();
    when_segment_is_removed();
    the.store = given_handle(QSHM_OPEN_VIEW);
    ck_assert_ptr_null(seen_info().segment);
    then_it_is_all_there(the.store, "from the files");
    when_closed();
    when_opened();
}

SYNC_TEST(a_segment_unlinked_in_use_never_gives_two_stores)
{
    when_segment_is_removed();
    ck_assert(seen_info().unlinked);
    qshm_store *newcomer;
    qshm_options options = given_options(QSHM_OPEN_OR_CREATE);
    options.timeout_ms = 100;
    if (qshm_open(the.dir, &options, &newcomer, &the.err) == QSHM_OK) {
        OK(qshm_add(newcomer, JOB("g/new"), EVERY(NULL, 60), 0, &the.err));
        OK(qshm_remove_job(the.store, "g/new", &the.err));
        qshm_close(newcomer);
    }
    when_closed();
    when_opened();
    then_it_is_all_there(the.store, "after the unlink");
}

/* Spoils each copy of `text` in a file, and counts them. */
static int when_damaged(int fd, const char *text)
{
    size_t size = (size_t)lseek(fd, 0, SEEK_END);
    char *bytes = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    int count = 0;
    for (char *at; bytes != MAP_FAILED && (at = memmem(bytes, size, text, strlen(text))); count++)
        *at ^= 1;
    munmap(bytes, size);
    close(fd);
    return count;
}

static void count_note(void *count, const char *text)
{
    *(int *)count += text[0] != '\0';
}

SYNC_TEST(a_damaged_segment_is_retired_and_rebuilt_from_disk)
{
    ck_assert_int_gt(when_damaged(shm_open(seen_info().segment, O_RDWR, 0), "paused"), 0);
    int notes = 0;
    GIVES(QSHM_ECORRUPT, qshm_check(the.store, count_note, &notes, &the.err));
    ck_assert_int_gt(notes, 0);
    const qshm_run *run;
    GIVES(QSHM_ERETIRED, qshm_claim(the.worker, 0, &run, &the.err));
    GIVES(QSHM_ERETIRED, qshm_worker_close(the.worker, &the.err));
    the.worker = NULL;
    when_closed();
    when_opened();
    then_it_is_all_there(the.store, "rebuilt");
}

SYNC_TEST(damaged_files_are_refused_until_they_are_salvaged)
{
    ADD(JOB("g/victim", .description = "to be damaged"), NULL);
    ADD(NULL, EVERY("g/orphan", 60, .job = "g/victim"));
    ADD(JOB("g/after"), EVERY(NULL, 60));
    when_closed();
    when_segment_is_removed();
    glob_t files;
    int damaged = 0, notes = 0;
    ck_assert_int_eq(glob(given_text("%s/journal*", the.dir), 0, NULL, &files), 0);
    for (size_t i = 0; i < files.gl_pathc; i++)
        damaged += when_damaged(open(files.gl_pathv[i], O_RDWR), "to be damaged");
    globfree(&files);
    ck_assert_int_gt(damaged, 0);

    GIVES(QSHM_ECORRUPT, when_tried(the.dir, QSHM_OPEN_EXISTING));
    OK(qshm_salvage(the.dir, count_note, &notes, &the.err));
    when_opened();
    ck_assert(notes > 0 && seen_job_exists("g/j") && seen_job_exists("g/after"));
}

SYNC_TEST(a_resize_to_memory_keeps_the_runs_that_were_only_on_disk)
{
    when_rebooted();
    when_closed();
    OK(qshm_resize(the.dir, OPTIONS(.durability = QSHM_MEMORY), &the.err));
    the.durability = QSHM_MEMORY;
    when_opened();
    then_it_is_all_there(the.store, "in memory");
}

/* Leaves the room that the journal has set aside. */
static long fill_the_disk(const struct disk_call *call, long (*perform)(const struct disk_call *))
{
    struct stat status;
    if (call->action != DISK_WRITE ||
        (!fstat(call->fd, &status) && call->offset + call->length <= (uint64_t)status.st_size))
        return perform(call);
    errno = ENOSPC;
    return -1;
}

SYNC_TEST(a_full_disk_is_told_as_that_by_whatever_meets_it)
{
    qshm_batch *batch = given_batch(NULL);
    for (int i = 0; i < 100; i++)
        OK(qshm_batch_add(batch, JOB(given_text("new/%d", i), .durable = true), NULL, &the.err));
    OK(qshm_backup(the.store, beside_the_store("backup"), &the.err));
    disk_hook = fill_the_disk;
    GIVES(QSHM_EDISK, qshm_batch_commit(batch, 0, NULL, NULL, &the.err));
    THEN_SAYS("No space left");
    qshm_batch_close(batch);
    GIVES(QSHM_EDISK, qshm_compact(the.store, &the.err));
    GIVES(QSHM_EDISK, qshm_backup(the.store, beside_the_store("backup"), &the.err));
    when_closed();
    GIVES(QSHM_EDISK, qshm_resize(the.dir, OPTIONS(.durability = QSHM_MEMORY), &the.err));
    GIVES(QSHM_EDISK,
          qshm_restore(the.dir, beside_the_store("backup"), RESTORE(.replace = true), &the.err));
    GIVES(QSHM_EDISK, when_tried(beside_the_store("new"), QSHM_OPEN_NEW));
    disk_hook = NULL;
    when_opened();
    then_it_is_all_there(the.store, "with room again");
}

static int then_owner_may_use(const char *path, const struct stat *status, int kind, struct FTW *at)
{
    mode_t needed = kind == FTW_D ? 0700 : 0600;
    ck_assert_msg(!at->level || (status->st_mode & 07777) == needed, "%s has mode %o", path,
                  (unsigned)status->st_mode);
    return 0;
}

TEST(no_umask_keeps_the_owner_out_of_what_the_library_makes)
{
    int fd;
    const char *nested = beside_the_store("two/levels"); /* makes the test's own directory */
    umask(0377);
    OK(when_tried(nested, QSHM_OPEN_NEW));
    the.durability = QSHM_SYNC;
    given_store(NULL);
    given_some_of_everything();
    when_clock_is(20);
    OK(qshm_run_guard(when_claimed(), &fd, &the.err));
    OK(qshm_worker_fd(the.worker, &fd, &the.err));
    OK(qshm_compact(the.store, &the.err));
    OK(qshm_backup(the.store, beside_the_store("backup"), &the.err));
    ck_assert_int_eq(nftw(test_dir(), then_owner_may_use, 8, FTW_PHYS), 0);
    when_closed();
    ck_assert_int_eq(unlink(given_text("%s/journal", the.dir)), 0);
    OK(qshm_salvage(the.dir, NULL, NULL, &the.err));
    ck_assert_int_eq(nftw(test_dir(), then_owner_may_use, 8, FTW_PHYS), 0);
    when_opened();
    then_store_is_sound();
}

/* More runs than the ring has room for, and skipped times, which lie there differently. */
MEMORY_TEST(a_restored_memory_store_has_the_runs_that_its_backup_had_and_adds_to_them)
{
    ADD(JOB("g/j"), EVERY(NULL, 1, .misfire = QSHM_MISFIRE_IGNORE));
    when_clock_is(20000);
    ck_assert_int_eq(when_all_run(), 20000);
    ADD(JOB("g/late"), EVERY(NULL, 20001, .misfire = QSHM_MISFIRE_DO_NOTHING));
    OK(qshm_remove_job(the.store, "g/j", &the.err));
    when_clock_is(70000);
    when_all_run();
    qshm_event skipped = seen_last_run("g/late");
    int runs = seen_count(QSHM_RUNS, NULL);
    expected = picture_of(the.store, true);
    OK(qshm_backup(the.store, beside_the_store("backup"), &the.err));
    when_closed();
    OK(qshm_restore(the.dir, beside_the_store("backup"), RESTORE(.replace = true), &the.err));
    when_opened();
    then_it_is_all_there(the.store, "restored");
    ck_assert(runs > 5000 && skipped.skipped == 3 && !seen_info().outcomes[QSHM_OUTCOME_OK]);
    ck_assert_int_eq(seen_last_run("g/late").skipped_until_ms, skipped.skipped_until_ms);
    when_clock_is(80004);
    THEN_RUNS("g/late@80004");
    ck_assert_int_eq(seen_count(QSHM_RUNS, FILTER(.job = "g/late")), 2);
}

TEST(a_run_whose_trigger_was_replaced_is_recovered_with_the_old_data_from_the_files)
{
    the.durability = QSHM_SYNC;
    given_store(NULL);
    ADD(JOB("g/j", .recover = true), EVERY(NULL, 10, .data = DATA("k", "a")));
    when_clock_is(10);
    when_claimed();
    REPLACE(NULL, EVERY("g/j", 60, .job = "g/j", .data = DATA("k", "b")));
    OK(qshm_backup(the.store, beside_the_store("backup"), &the.err));
    when_closed();
    OK(qshm_restore(the.dir, beside_the_store("backup"), RESTORE(.replace = true), &the.err));
    when_opened();
    THEN_DATA(when_claimed()->data, DATA("k", "a"));
    then_store_is_sound();
}

STORE_TEST(an_overdue_retry_that_a_restore_skips_is_on_record_once)
{
    uint64_t ticket;
    the.now_ms = DAY; /* a restore goes by the system's clock */
    ADD(JOB("g/j", .durable = true, .retries = 1), NULL);
    OK(qshm_run_now(the.store, "g/j", NULL, &ticket, &the.err));
    COMPLETE(when_claimed(), .outcome = QSHM_OUTCOME_FAILED);
    OK(qshm_backup(the.store, beside_the_store("backup"), &the.err));
    when_closed();
    OK(qshm_restore(the.dir, beside_the_store("backup"),
                    RESTORE(.replace = true, .skip_overdue = true), &the.err));
    when_opened();
    ck_assert_int_eq(seen_count(QSHM_RUNS, NULL), 2);
    qshm_event last = seen_last_run("g/j");
    ck_assert(last.outcome == QSHM_OUTCOME_CANCELLED && last.attempt == 2 && last.ticket == ticket);
}

static int calls_left;

static long fail_from_then_on(const struct disk_call *call,
                              long (*perform)(const struct disk_call *))
{
    if (calls_left-- > 0)
        return perform(call);
    errno = EIO;
    return -1;
}

SYNC_TEST(a_restore_that_the_disk_stops_tells_whether_it_has_replaced_the_store)
{
    char backup[sizeof the.dir];
    snprintf(backup, sizeof backup, "%s", beside_the_store("backup"));
    OK(qshm_backup(the.store, backup, &the.err));
    qshm_status status = QSHM_EDISK;
    for (int calls = 0; status != QSHM_OK; calls++) {
        REPLACE(JOB("g/since", .durable = true), NULL);
        when_closed();
        calls_left = calls;
        disk_hook = fail_from_then_on;
        status = qshm_restore(the.dir, backup, RESTORE(.replace = true), &the.err);
        disk_hook = NULL;
        when_opened();
        ck_assert_msg(seen_job_exists("g/since") ? status == QSHM_EDISK
                                                 : status == QSHM_OK || status == QSHM_EDOUBT,
                      "status %d after %d calls", status, calls);
    }
}
