/* A salvage from a sound segment, cut short by a kill or by a full disk at each of its steps. */
#include "base/killpoint.h"
#include "support/files.h"
#include "support/given.h"
#include "support/picture.h"
#include "support/simdisk.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define FILE_POINTS 50 /* the later ones are those of any rebuild */

static long points_left;

/* A killed process loses no page cache, so a disk would only add waiting. */
__attribute__((constructor(101))) static void set_up(void)
{
    setenv("TMPDIR", "/dev/shm", 1);
}

static void flip_the_snapshot(void)
{
    file_flip(the.dir, "snapshot", 100);
}

/* This passes for a torn write, so the files still open. */
static void lose_the_last_change(void)
{
    file_flip(the.dir, "journal", file_used(the.dir, "journal") - 1);
}

static void (*const damages[])(void) = {flip_the_snapshot, lose_the_last_change};

/* Returns the picture of the store, which is left closed. Its first run is only on disk. */
static char *given_damaged_files(void (*damage)(void))
{
    the.durability = QSHM_SYNC;
    simdisk_stop(); /* spares the flushes */
    given_store(OPTIONS(.jobs = 8, .triggers = 8, .workers = 2, .data_bytes = 4096));
    ADD(JOB("g/j"), EVERY(NULL, 10));
    when_clock_is(10);
    THEN_RUNS("g/j@10");
    OK(qshm_compact(the.store, &the.err));
    when_rebooted();
    when_clock_is(20);
    THEN_RUNS("g/j@20");
    ADD(JOB("g/last"), EVERY(NULL, 60));
    char *picture = picture_of(the.store, true);
    when_closed();
    damage();
    return picture;
}

/* Whether or not the salvage had got anywhere, nothing is lost, and new changes last. */
static void then_nothing_is_lost(char *expected)
{
    when_opened();
    for (int tries = 0; tries < 1000 && qshm_limit_queue(the.store, "q", 3, NULL); tries++)
        usleep(10000); /* a disk that has failed is not tried again at once */
    if (qshm_check(the.store, NULL, NULL, &the.err) == QSHM_OK) {
        when_rebooted();
    } else {
        ck_assert_msg(!strstr(the.err.message, "replaced"), "%s %s", the.occasion, the.err.message);
        when_closed();
        OK(qshm_salvage(the.dir, NULL, NULL, &the.err));
        when_rebooted();
    }
    uint32_t limit = 0;
    FOR_EACH (item, QSHM_QUEUES, NULL)
        limit = item.queue->limit;
    ck_assert_uint_eq(limit, 3);
    OK(qshm_limit_queue(the.store, "q", 0, &the.err));
    char *seen = picture_of(the.store, true);
    then_pictures_match(expected, seen, "after the salvage");
    free(seen);
    free(expected);
    when_destroyed();
}

static void count_or_die(void)
{
    if (!--points_left)
        raise(SIGKILL);
}

static void salvage_until_killed(void)
{
    killpoint_hook = count_or_die;
    OK(qshm_salvage(the.dir, NULL, NULL, &the.err));
}

TEST_EACH(a_salvage_that_is_killed_loses_nothing, damages)
{
    int status = 1;
    long point = 1;
    for (; status; point += point < FILE_POINTS || given_long_run() ? 1 : 7) {
        static char occasion[64];
        char *expected = given_damaged_files(damages[_i]);
        snprintf(occasion, sizeof occasion, "killed at point %ld:", point);
        the.occasion = occasion;
        points_left = point;
        waitpid(when_forked(salvage_until_killed), &status, 0);
        ck_assert(!status || WTERMSIG(status) == SIGKILL);
        then_nothing_is_lost(expected);
    }
    ck_assert_int_gt(point, FILE_POINTS);
}

TEST(a_salvage_that_meets_a_full_disk_says_so_and_loses_nothing)
{
    for (long call = 1, failures = 1; failures; call++) {
        char *expected = given_damaged_files(flip_the_snapshot);
        simdisk_start(the.dir);
        simdisk.fail_from = simdisk.fail_until = call;
        simdisk.fail_errno = ENOSPC;
        qshm_status status = qshm_salvage(the.dir, NULL, NULL, &the.err);
        failures = simdisk.failures;
        simdisk_stop();
        the.occasion = "after a full disk:";
        ck_assert_msg(status == QSHM_OK || (failures && status == QSHM_EDISK), "call %ld: %d, %s",
                      call, status, the.err.message);
        ck_assert(failures || call > 10);
        then_nothing_is_lost(expected);
    }
}

static void die_once_applying(void *context, uint64_t done, uint64_t total)
{
    (void)context;
    if (2 * done > total)
        raise(SIGKILL);
}

static void add_many_until_killed(void)
{
    qshm_options options = given_options(QSHM_OPEN_EXISTING);
    options.progress = die_once_applying;
    OK(qshm_open(the.dir, &options, &the.store, &the.err));
    given_many("new", 200, EVERY(NULL, 10));
}

TEST(a_salvage_finishes_the_batch_that_a_sound_segment_was_in)
{
    int status;
    the.durability = QSHM_SYNC;
    given_store(OPTIONS(.jobs = 300));
    ADD(JOB("g/j"), EVERY(NULL, 10));
    OK(qshm_compact(the.store, &the.err));
    when_closed();
    waitpid(when_forked(add_many_until_killed), &status, 0);
    ck_assert(WIFSIGNALED(status));
    flip_the_snapshot();
    OK(qshm_salvage(the.dir, NULL, NULL, &the.err));
    when_opened();
    ck_assert(seen_info().jobs.used == 201 && seen_info().triggers.used == 201);
    then_store_is_sound();
}
