/* The power fails, or the disk does, under a real store. */
#include "journal/shared.h"
#include "store/layout.h"
#include "support/files.h"
#include "support/lasting.h"
#include "support/simdisk.h"
#include "support/suite.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define TICK_MS 1000
#define SEEDS 3

static char dir[512], copy[512];
static qshm_store *store;
static qshm_worker *worker;
static const qshm_run *run;
static int started; /* runs that were handed to the worker */

static qshm_job job_named(const char *key)
{
    return (qshm_job){
        .size = sizeof(qshm_job), .key = key, .handler = "work", .persist_data = true};
}

static const qshm_trigger each_tick = {.size = sizeof each_tick, .interval_ms = TICK_MS};

static qshm_status declare_tick(void)
{
    qshm_job job = job_named("tick");
    return qshm_declare(store, "test", &job, &each_tick, &lasting_err);
}

/* Too many for one hold. */
static qshm_status declare_many(void)
{
    qshm_batch *batch;
    qshm_trigger later = {.size = sizeof later, .start_ms = LASTING_EPOCH_MS + 1000 * TICK_MS};
    ck_assert_done(qshm_batch_open(store, "many", &batch, &lasting_err));
    for (int i = 0; i < 150; i++) {
        char key[32];
        snprintf(key, sizeof key, "many/%d", i);
        qshm_job job = job_named(key);
        ck_assert_done(qshm_batch_add(batch, &job, &later, &lasting_err));
    }
    qshm_status status = qshm_batch_commit(batch, 0, NULL, NULL, &lasting_err);
    qshm_batch_close(batch);
    return status;
}

static qshm_status pause_many(void)
{
    return qshm_pause_job_groups(store, QSHM_EQUALS, "many", &lasting_err);
}

static qshm_status remove_one(void)
{
    qshm_status status = qshm_remove_job(store, "many/7", &lasting_err);
    return status == QSHM_ENOTFOUND && simdisk.failures ? QSHM_OK : status;
}

static qshm_status compact(void)
{
    return qshm_compact(store, &lasting_err);
}

static qshm_status complete_with_data(void)
{
    qshm_result result = {.size = sizeof result, .data = {"\x81\xa1n\x01", 4}};
    qshm_status status = run ? qshm_complete(run, &result, &lasting_err) : QSHM_OK;
    run = status == QSHM_EDISK ? run : NULL;
    return status;
}

static qshm_status fire(void)
{
    int64_t due_ms = LASTING_EPOCH_MS + started * TICK_MS;
    lasting_now_ms = due_ms;
    qshm_status status = run ? qshm_complete_and_claim(&run, NULL, 0, &lasting_err)
                             : qshm_claim(worker, 0, &run, &lasting_err);
    if (status == QSHM_OK) {
        ck_assert_int_eq(run->scheduled_ms, due_ms);
        started++;
    }
    return status;
}

static qshm_status (*const steps[])(void) = {declare_tick,       fire,       fire,    declare_many,
                                             complete_with_data, fire,       compact, fire,
                                             pause_many,         remove_one, compact, fire};
enum { STEPS = sizeof steps / sizeof *steps };

static char *states[STEPS + 1]; /* after so many steps */
static int steps_done;

static void start(void)
{
    snprintf(dir, sizeof dir, "%s/store", test_dir());
    snprintf(copy, sizeof copy, "%s/copy", test_dir());
    lasting_now_ms = LASTING_EPOCH_MS;
    started = steps_done = 0;
    run = NULL;
    simdisk_stop();
    store = lasting_open(dir, QSHM_OPEN_NEW);
    ck_assert_done(qshm_worker_open(store, (const char *[]){"work", NULL}, &worker, &lasting_err));
    simdisk_start(dir);
}

static void finish(void)
{
    simdisk_stop();
    ck_assert_done(qshm_check(store, NULL, NULL, &lasting_err));
    ck_assert_done(qshm_worker_close(worker, &lasting_err));
    qshm_close(store);
    ck_assert_done(qshm_destroy(dir, &lasting_err));
}

static void learn_states(void)
{
    start();
    states[0] = lasting_text(store, false);
    for (int i = 0; i < STEPS; i++) {
        ck_assert_done(steps[i]());
        states[i + 1] = lasting_text(store, false);
    }
    finish();
}

/* Asserts that a reboot finds one of two states, and on record each run that was started. */
static void reboot_finds(unsigned seed, const char *state, const char *other_state)
{
    simdisk_cut(copy, seed);
    qshm_store *rebooted = lasting_open(copy, QSHM_OPEN_EXISTING);
    char *found = lasting_text(rebooted, false);
    ck_assert_msg(!strcmp(found, state) || !strcmp(found, other_state),
                  "after step %d, at call %ld, seed %u:\n%.1500s", steps_done, simdisk.calls, seed,
                  found);
    free(found);
    int ok = lasting_runs(rebooted, NULL, QSHM_OUTCOME_OK);
    int crashed = lasting_runs(rebooted, NULL, QSHM_OUTCOME_CRASHED);
    ck_assert_int_le(crashed, 1);
    ck_assert(ok + crashed == started || (state != other_state && ok + crashed == started + 1));
    ck_assert_done(qshm_check(rebooted, NULL, NULL, &lasting_err));
    qshm_close(rebooted);
    lasting_reboot(copy);
}

static void cut_power(void)
{
    for (unsigned seed = 0; seed < SEEDS; seed++)
        reboot_finds(seed, states[steps_done], states[steps_done + 1]);
}

/* A run that starts before its fire is on disk shows as one that is not on record. */
static void find_all_on_disk(void)
{
    reboot_finds(SIMDISK_LOSE_ALL, states[steps_done], states[steps_done]);
}

TEST(a_power_cut_at_any_call_leaves_what_was_acknowledged)
{
    learn_states();
    start();
    while (steps_done < STEPS) {
        simdisk.before_call = cut_power;
        ck_assert_done(steps[steps_done]());
        steps_done++;
        simdisk_aside(find_all_on_disk);
    }
    ck_assert_int_gt(simdisk.calls, 30);
    finish();
}

static const int errors[] = {ENOSPC, EIO};

TEST_EACH(a_failure_at_any_call_is_told_and_heals, errors)
{
    learn_states();
    for (long nth = 1, failures = 1; failures; nth++) {
        start();
        simdisk.fail_errno = errors[_i];
        simdisk.fail_from = simdisk.fail_until = nth;
        for (qshm_status status; steps_done < STEPS; steps_done++) {
            while ((status = steps[steps_done]()) != QSHM_OK) {
                ck_assert_msg(strstr(lasting_err.message, strerror(errors[_i])), "call %ld: %d, %s",
                              nth, status, lasting_err.message);
                ck_assert(status == QSHM_EDOUBT || status == QSHM_EDISK);
                store->journal_shared->failed_ms = 0; /* spares the wait */
            }
        }
        failures = simdisk.failures;
        ck_assert(failures || nth > 30);
        simdisk_aside(find_all_on_disk);
        finish();
    }
}

static int disk_errno(void)
{
    qshm_info info = {.size = sizeof info};
    ck_assert_done(qshm_get_info(store, &info, &lasting_err));
    return info.disk_errno;
}

static void fill_disk(void)
{
    simdisk.fail_errno = ENOSPC;
    simdisk.fail_until = LONG_MAX;
}

TEST(while_the_disk_is_full_runs_end_but_none_starts_and_then_it_heals)
{
    start();
    ck_assert_done(declare_tick());
    ck_assert_done(fire());
    fill_disk();
    qshm_job other = job_named("other");
    ck_assert_status(qshm_add(store, &other, &each_tick, 0, &lasting_err), QSHM_EDOUBT);
    ck_assert_ptr_nonnull(strstr(lasting_err.message, "in doubt"));
    ck_assert_int_eq(disk_errno(), ENOSPC);

    const qshm_run *next = NULL;
    qshm_status status = qshm_claim(worker, 0, &next, &lasting_err);
    ck_assert(status == QSHM_EDISK || status == QSHM_EDOUBT);
    status = qshm_complete(run, NULL, &lasting_err);
    ck_assert(status == QSHM_OK || status == QSHM_EDOUBT);
    ck_assert_int_eq(lasting_runs(store, "tick", QSHM_OUTCOME_OK), 1);
    ck_assert_int_eq(lasting_runs(store, NULL, QSHM_OUTCOME_RUNNING), 0);

    simdisk.fail_until = 0;
    while (qshm_claim(worker, 0, &next, &lasting_err) != QSHM_OK)
        usleep(10000);
    ck_assert_str_eq(next->job->key, "DEFAULT/other");
    ck_assert_int_eq(disk_errno(), 0);
    started++;
    states[0] = lasting_text(store, false);
    simdisk_aside(find_all_on_disk);
    finish();
}

TEST(a_claim_that_is_not_flushed_goes_back)
{
    start();
    ck_assert_done(declare_tick());
    fill_disk();
    qshm_status status = fire();
    ck_assert(status == QSHM_EDISK || status == QSHM_EDOUBT);
    ck_assert_int_eq(lasting_runs(store, NULL, QSHM_OUTCOME_RUNNING), 0);
    simdisk.fail_until = 0;
    while (fire() != QSHM_OK) /* which asserts that it is for the same time */
        usleep(10000);
    ck_assert_uint_eq(run->attempt, 1);
    states[0] = lasting_text(store, false);
    simdisk_aside(find_all_on_disk);
    finish();
}
