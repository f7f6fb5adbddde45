/* What a store keeps across a reboot, a backup, a resize and a salvage. */
#include "support/files.h"
#include "support/lasting.h"
#include "support/simdisk.h"
#include "support/suite.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define HOUR_MS INT64_C(3600000)

static char dir[512], backup[512];
static char *before;

static void name_paths(void)
{
    simdisk_stop(); /* spares the flushes */
    snprintf(dir, sizeof dir, "%s/store", test_dir());
    snprintf(backup, sizeof backup, "%s/backup", test_dir());
}

static qshm_store *given_store(qshm_options options)
{
    qshm_store *store;
    name_paths();
    ck_assert_done(qshm_open(dir, &options, &store, &lasting_err));
    return store;
}

static qshm_store *given_full_store(qshm_durability durability)
{
    qshm_options options = lasting_options(QSHM_OPEN_NEW);
    options.durability = durability;
    qshm_store *store = given_store(options);
    ck_assert_done(qshm_worker_close(lasting_populate(store), &lasting_err));
    ck_assert_done(qshm_limit_queue(store, "flushed", 1, &lasting_err));
    before = lasting_text(store, true);
    return store;
}

static void then_holds(const char *where, qshm_open_mode mode, const char *expected)
{
    qshm_store *store = lasting_open(where, mode);
    char *found = lasting_text(store, true);
    size_t same = 0, line = 0;
    for (; found[same] && found[same] == expected[same]; same++)
        line = found[same] == '\n' ? same + 1 : line;
    ck_assert_msg(found[same] == expected[same], "expected\n%.700s\nbut found\n%.700s",
                  expected + line, found + line);
    free(found);
    if (mode != QSHM_OPEN_VIEW)
        ck_assert_done(qshm_check(store, NULL, NULL, &lasting_err));
    qshm_close(store);
}

TEST_TIMES(a_reboot_loses_nothing_whether_or_not_it_was_compacted, 2)
{
    qshm_store *store = given_full_store(QSHM_SYNC);
    if (_i)
        ck_assert_done(qshm_compact(store, &lasting_err));
    qshm_close(store);
    for (int reboots = 0; reboots < 2; reboots++) {
        lasting_reboot(dir);
        struct content journal = file_content(dir, "journal");
        then_holds(dir, QSHM_OPEN_VIEW, before);
        ck_assert(file_has(dir, "journal", journal));
        free(journal.bytes);
        then_holds(dir, QSHM_OPEN_EXISTING, before);
    }
}

static void wait_for(pid_t child)
{
    int status;
    ck_assert_int_eq(waitpid(child, &status, 0), child);
    ck_assert_int_eq(status, 0);
}

/* Its process ends with a run open, and closes nothing. */
static void given_store_cut_short(void)
{
    name_paths();
    pid_t child = fork();
    if (!child) {
        lasting_populate(lasting_open(dir, QSHM_OPEN_NEW));
        _exit(0);
    }
    wait_for(child);
    lasting_reboot(dir);
}

TEST(racing_processes_rebuild_once_and_recover_the_run_once)
{
    enum { RACERS = 8 };
    given_store_cut_short();
    int gate[2];
    ck_assert_int_eq(pipe(gate), 0);
    pid_t racers[RACERS];
    for (int i = 0; i < RACERS; i++) {
        racers[i] = fork();
        if (racers[i])
            continue;
        char byte;
        qshm_info info = {.size = sizeof info};
        close(gate[1]);
        ssize_t got = read(gate[0], &byte, 1);
        qshm_store *store = lasting_open(dir, QSHM_OPEN_EXISTING);
        /* A queue for each segment that any of them saw. */
        _exit(got || qshm_get_info(store, &info, NULL) ||
              qshm_limit_queue(store, info.segment + 1, 77, NULL));
    }
    close(gate[1]);
    for (int i = 0; i < RACERS; i++)
        wait_for(racers[i]);
    qshm_store *store = lasting_open(dir, QSHM_OPEN_EXISTING);
    before = lasting_text(store, false);
    const char *first = strstr(before, "limit=77");
    ck_assert(first && !strstr(first + 1, "limit=77"));
    ck_assert_int_eq(lasting_runs(store, NULL, QSHM_OUTCOME_CRASHED), 1);

    qshm_worker *worker;
    const qshm_run *run, *none;
    ck_assert_done(qshm_worker_open(store, (const char *[]){"work", NULL}, &worker, &lasting_err));
    ck_assert_done(qshm_claim(worker, 0, &run, &lasting_err));
    ck_assert_str_eq(run->job->key, "app/running");
    ck_assert(run->cause == QSHM_CAUSE_RECOVERY && run->attempt == 2 && run->id == 6);
    ck_assert_done(qshm_complete(run, NULL, &lasting_err));
    ck_assert_status(qshm_claim(worker, 0, &none, &lasting_err), QSHM_NONE);
    qshm_worker_close(worker, NULL);
    qshm_close(store);
}

/* Set QSHM_WRITE_FIXTURE to a new directory to write the store of a new format. */
TEST(a_store_written_in_format_1_opens_whole)
{
    const char *fixture = getenv("QSHM_WRITE_FIXTURE");
    if (fixture) {
        given_store_cut_short();
        dir_copy(dir, fixture, NULL);
        unlink(path_in(fixture, "segment"));
        qshm_store *store = lasting_open(dir, QSHM_OPEN_VIEW);
        before = lasting_text(store, true);
        qshm_close(store);
        file_replace(fixture, "contents.txt",
                     (struct content){(unsigned char *)before, strlen(before)});
    } else {
        fixture = "tests/unit/format-1";
    }
    static struct content expected;
    expected = file_content(fixture, "contents.txt");
    const char *copy = path_in(test_dir(), "copy");
    dir_copy(fixture, copy, NULL);
    unlink(path_in(copy, "contents.txt"));
    then_holds(copy, QSHM_OPEN_EXISTING, (char *)expected.bytes);
}

static void run_many(qshm_store *store, const char *key, int count)
{
    qshm_worker *worker;
    qshm_job job = {.size = sizeof job, .key = key, .handler = key};
    qshm_trigger trigger = {.size = sizeof trigger, .interval_ms = 1, .count = count + 1};
    ck_assert_done(qshm_add(store, &job, &trigger, 0, &lasting_err));
    ck_assert_done(qshm_worker_open(store, (const char *[]){key, NULL}, &worker, &lasting_err));
    for (int i = 0; i < count; i++, lasting_now_ms++) {
        const qshm_run *run;
        if (qshm_claim(worker, 0, &run, &lasting_err) || qshm_complete(run, NULL, &lasting_err))
            ck_abort_msg("run %d: %s", i, lasting_err.message);
    }
    ck_assert_done(qshm_worker_close(worker, &lasting_err));
}

TEST(a_flood_leaves_the_files_small_and_last_nights_run_on_record)
{
    enum { FLOOD = 30000 };
    qshm_options options = lasting_options(QSHM_OPEN_NEW);
    options.history_bytes = 100000;
    qshm_store *store = given_store(options);
    run_many(store, "nightly", 1);
    lasting_now_ms += 8 * HOUR_MS;
    run_many(store, "flood", FLOOD);
    qshm_worker *idler;
    ck_assert_done(qshm_worker_open(store, (const char *[]){"none", NULL}, &idler, &lasting_err));
    for (const qshm_run *run; dir_bytes(dir) > 2 << 20;) /* an idle worker compacts unasked */
        ck_assert_status(qshm_claim(idler, 20, &run, &lasting_err), QSHM_NONE);
    ck_assert_done(qshm_worker_close(idler, &lasting_err));
    ck_assert_done(qshm_compact(store, &lasting_err));
    ck_assert_uint_lt(dir_bytes(dir), 3 * options.history_bytes);
    qshm_close(store);
    lasting_reboot(dir);

    store = lasting_open(dir, QSHM_OPEN_EXISTING);
    ck_assert_int_eq(lasting_runs(store, "nightly", QSHM_OUTCOME_OK), 1);
    int kept = lasting_runs(store, "flood", QSHM_OUTCOME_OK);
    ck_assert(kept > 500 && kept < FLOOD / 10);
    lasting_now_ms += 7 * 24 * HOUR_MS - HOUR_MS;
    ck_assert_done(qshm_compact(store, &lasting_err));
    ck_assert_int_eq(lasting_runs(store, "nightly", QSHM_OUTCOME_OK), 0);
    ck_assert_int_eq(lasting_runs(store, "flood", QSHM_OUTCOME_OK), kept);
    qshm_close(store);
}

TEST(each_run_is_listed_once_from_the_ring_or_from_disk)
{
    qshm_store *store = given_store(lasting_options(QSHM_OPEN_NEW));
    run_many(store, "first", 6000);
    ck_assert_int_eq(lasting_runs(store, NULL, QSHM_OUTCOME_OK), 6000);
    ck_assert_done(qshm_compact(store, &lasting_err));
    qshm_close(store);
    lasting_reboot(dir);
    store = lasting_open(dir, QSHM_OPEN_EXISTING);
    run_many(store, "second", 10);
    ck_assert_int_eq(lasting_runs(store, NULL, QSHM_OUTCOME_OK), 6010);
    qshm_close(store);
}

static const qshm_durability levels[] = {QSHM_SYNC, QSHM_MEMORY};

TEST_EACH(a_backup_of_an_open_store_restores_whole, levels)
{
    qshm_store *store = given_full_store(levels[_i]);
    ck_assert_done(qshm_backup(store, backup, &lasting_err));
    ck_assert_done(qshm_remove_job(store, "app/flaky", &lasting_err));
    qshm_restore_options options = {.size = sizeof options};
    ck_assert_status(qshm_restore(dir, backup, &options, &lasting_err), QSHM_EINUSE);
    qshm_close(store);
    ck_assert_status(qshm_restore(dir, backup, &options, &lasting_err), QSHM_EEXISTS);

    const char *other = path_in(test_dir(), "other");
    ck_assert_done(qshm_restore(other, backup, &options, &lasting_err));
    ck_assert(options.jobs == 5 && options.triggers == 9);
    then_holds(other, QSHM_OPEN_EXISTING, before);
    options.replace = true;
    ck_assert_done(qshm_restore(dir, backup, &options, &lasting_err));
    if (levels[_i] == QSHM_SYNC)
        lasting_reboot(dir);
    then_holds(dir, QSHM_OPEN_EXISTING, before);
}

TEST_TIMES(a_restore_counts_overdue_fires_and_runs_or_skips_them, 2)
{
    lasting_now_ms = 1000 * HOUR_MS; /* a restore goes by the system's clock */
    qshm_store *store = given_store(lasting_options(QSHM_OPEN_NEW));
    qshm_job job = {.size = sizeof job, .key = "late", .handler = "work"};
    ck_assert_done(qshm_add(store, &job, &(qshm_trigger){.size = sizeof(qshm_trigger)}, 0, NULL));
    ck_assert_done(qshm_backup(store, backup, &lasting_err));
    qshm_close(store);
    ck_assert_done(qshm_destroy(dir, &lasting_err));

    qshm_restore_options options = {.size = sizeof options, .dry_run = true};
    ck_assert_done(qshm_restore(dir, backup, &options, &lasting_err));
    ck_assert(options.overdue == 1 && !file_exists(dir, "settings"));
    options = (qshm_restore_options){.size = sizeof options, .skip_overdue = _i};
    ck_assert_done(qshm_restore(dir, backup, &options, &lasting_err));
    lasting_reboot(dir);
    qshm_worker *worker;
    const qshm_run *run;
    ck_assert_done(qshm_open(dir, NULL, &store, &lasting_err));
    ck_assert_done(qshm_worker_open(store, (const char *[]){"work", NULL}, &worker, &lasting_err));
    ck_assert_status(qshm_claim(worker, 0, &run, &lasting_err), _i ? QSHM_NONE : QSHM_OK);
    ck_assert_int_eq(lasting_runs(store, NULL, QSHM_OUTCOME_SKIPPED), _i);
    qshm_worker_close(worker, NULL);
    qshm_close(store);
}

TEST(a_damaged_backup_changes_nothing)
{
    qshm_store *store = given_full_store(QSHM_SYNC);
    ck_assert_done(qshm_backup(store, backup, &lasting_err));
    qshm_close(store);
    file_flip(test_dir(), "backup", file_used(test_dir(), "backup") - 9);
    qshm_restore_options options = {.size = sizeof options, .replace = true};
    ck_assert_status(qshm_restore(dir, backup, &options, &lasting_err), QSHM_ECORRUPT);
    then_holds(dir, QSHM_OPEN_EXISTING, before);
}

TEST_TIMES(a_resize_loses_nothing_from_and_to_either_durability, 4)
{
    qshm_store *store = given_full_store(levels[_i / 2]);
    qshm_options options = lasting_options(QSHM_OPEN_EXISTING);
    options.durability = levels[_i % 2];
    ck_assert_status(qshm_resize(dir, &options, &lasting_err), QSHM_EINUSE);
    qshm_close(store);
    options.jobs = 2;
    ck_assert_status(qshm_resize(dir, &options, &lasting_err), QSHM_EFULL);
    then_holds(dir, QSHM_OPEN_EXISTING, before);
    options.jobs = 3000;
    ck_assert_done(qshm_resize(dir, &options, &lasting_err));
    if (options.durability == QSHM_SYNC)
        lasting_reboot(dir);
    then_holds(dir, QSHM_OPEN_EXISTING, before);
    qshm_info info = {.size = sizeof info};
    store = lasting_open(dir, QSHM_OPEN_VIEW);
    ck_assert_done(qshm_get_info(store, &info, &lasting_err));
    ck_assert(info.jobs.limit == 3000 && info.durability == options.durability);
    qshm_close(store);
}

static void then_open_gives(qshm_status expected, const char *words)
{
    qshm_store *store;
    for (qshm_open_mode mode = QSHM_OPEN_OR_CREATE; mode <= QSHM_OPEN_VIEW; mode += 3) {
        qshm_options options = lasting_options(mode);
        ck_assert_status(qshm_open(dir, &options, &store, &lasting_err), expected);
        ck_assert_msg(strstr(lasting_err.message, words), "%s", lasting_err.message);
    }
}

static const char *const files[] = {"snapshot", "journal"};

TEST_TIMES(damage_anywhere_is_refused_and_a_salvage_gives_a_sound_store, 2 * 8)
{
    const char *name = files[_i % 2];
    qshm_close(given_full_store(QSHM_SYNC));
    lasting_reboot(dir);
    size_t used = file_used(dir, name), first = _i % 2 ? 16500 : 100;
    file_flip(dir, name, first + (used - first) * (size_t)(_i / 2) / 9);
    struct content damaged = file_content(dir, name);
    then_open_gives(QSHM_ECORRUPT, "is damaged at offset");
    ck_assert_done(qshm_salvage(dir, NULL, NULL, &lasting_err));
    ck_assert(file_has(path_in(dir, "damaged.1"), name, damaged));
    free(damaged.bytes);
    qshm_store *store = lasting_open(dir, QSHM_OPEN_EXISTING);
    ck_assert_done(qshm_check(store, NULL, NULL, &lasting_err));
    ck_assert(!qshm_get_job(store, "app/flaky", NULL, NULL) ||
              !qshm_get_job(store, "app/broken", NULL, NULL));
    qshm_close(store);
}

TEST(a_salvage_takes_from_a_sound_segment_what_the_files_have_lost)
{
    qshm_store *store = given_full_store(QSHM_SYNC);
    file_flip(dir, "snapshot", 100);
    ck_assert_status(qshm_check(store, NULL, NULL, &lasting_err), QSHM_ECORRUPT);
    qshm_close(store);
    ck_assert_done(qshm_salvage(dir, NULL, NULL, &lasting_err));
    lasting_reboot(dir);
    then_holds(dir, QSHM_OPEN_EXISTING, before);
}

TEST(a_store_that_has_lost_all_its_data_files_does_not_open_empty)
{
    qshm_close(given_full_store(QSHM_SYNC));
    lasting_reboot(dir);
    ck_assert(!unlink(path_in(dir, "snapshot")) && !unlink(path_in(dir, "journal")));
    then_open_gives(QSHM_ECORRUPT, "missing");
    ck_assert_done(qshm_salvage(dir, NULL, NULL, &lasting_err));
    then_holds(dir, QSHM_OPEN_EXISTING, "");
}

TEST_EACH(a_newer_format_is_refused_by_name_and_left_untouched, files)
{
    qshm_close(given_full_store(QSHM_SYNC));
    lasting_reboot(dir);
    file_flip(dir, files[_i], 8);
    struct content newer = file_content(dir, files[_i]);
    then_open_gives(QSHM_EVERSION, "format version 17");
    ck_assert_status(qshm_salvage(dir, NULL, NULL, &lasting_err), QSHM_EVERSION);
    ck_assert(file_has(dir, files[_i], newer));
    free(newer.bytes);
}
