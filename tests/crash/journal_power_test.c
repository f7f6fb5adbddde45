/* The power fails, or the disk does, at each call that the journal makes. */
#include "journal/shared.h"
#include "support/files.h"
#include "support/journal_rig.h"
#include "support/simdisk.h"
#include "support/suite.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

static struct rig rig;
static char dir[512], copy[512];
static uint64_t acknowledged, written;
static const unsigned seeds = 4;

static void start(void)
{
    snprintf(dir, sizeof dir, "%s/store", test_dir());
    snprintf(copy, sizeof copy, "%s/copy", test_dir());
    dir_empty(dir);
    simdisk_start(dir);
    rig_init(&rig, dir);
    acknowledged = written = 0;
}

/* What comes up must be a prefix with all that was acknowledged, and must take more. */
static void cut_power(void)
{
    for (unsigned seed = 0; seed < seeds; seed++) {
        simdisk_cut(copy, seed);
        uint64_t steps = rig_steps_on_disk(copy);
        ck_assert_msg(steps >= acknowledged && steps <= written,
                      "call %ld, seed %u: %d steps, of which %d were acknowledged", simdisk.calls,
                      seed, (int)steps, (int)acknowledged);
        struct rig rebooted;
        rig_open(&rebooted, copy);
        rig_run(&rebooted, 1, 1);
        if (seed % 2)
            rig_compact(&rebooted);
        rig_close(&rebooted);
        ck_assert_uint_eq(rig_steps_on_disk(copy), steps + 1);
    }
}

static void cut_power_at_the_end(void)
{
    simdisk.before_call = NULL;
    simdisk.fail_until = 0;
    simdisk_cut(copy, SIMDISK_LOSE_ALL);
    simdisk_stop();
    ck_assert_uint_eq(rig_steps_on_disk(copy), written);
}

static void flush_until_healed(void)
{
    for (qshm_status status; (status = rig_flush(&rig, &rig.err)) != QSHM_OK;) {
        ck_assert_int_eq(status, QSHM_EDOUBT);
        ck_assert_ptr_nonnull(strstr(rig.err.message, strerror(simdisk.fail_errno)));
        ck_assert_int_eq(journal_failure(rig.journal), simdisk.fail_errno);
        rig.memory->failed_ms = 0; /* spares the wait */
        rig_step(&rig);
        written++;
    }
    ck_assert_int_eq(journal_failure(rig.journal), 0);
    acknowledged = written;
}

static void write_group(int steps)
{
    for (int i = 0; i < steps; i++, written++)
        rig_step(&rig);
    flush_until_healed();
}

static void retry_if_injected(qshm_status (*call)(void))
{
    for (long failures = simdisk.failures; call() != QSHM_OK; failures = simdisk.failures)
        ck_assert_msg(simdisk.failures > failures, "%s", rig.err.message);
}

static qshm_status load(void)
{
    return rig_load(&rig);
}

static void compact_once(void)
{
    long failures = simdisk.failures;
    if (journal_compact(rig.journal, 1, true, &rig.err))
        ck_assert_msg(simdisk.failures > failures, "%s", rig.err.message);
}

static void workload(void)
{
    for (int boot = 0; boot < 2; boot++) {
        retry_if_injected(load);
        for (int round = 0; round < 2; round++) {
            write_group(1);
            write_group(5);
            compact_once();
            write_group(round ? 160 : 2); /* outgrows the file */
            write_group(round ? 3 : 40);
        }
    }
    rig_close(&rig);
}

TEST(a_power_cut_at_any_call_loses_nothing_acknowledged)
{
    start();
    simdisk.before_call = cut_power;
    workload();
    ck_assert_int_gt(simdisk.calls, 100);
    cut_power_at_the_end();
}

static const struct {
    int error, calls;
} faults[] = {{ENOSPC, 1}, {EIO, 1}, {ENOSPC, 3}};

TEST_EACH(a_failure_at_any_call_heals_and_loses_nothing, faults)
{
    for (long nth = 1;; nth++) {
        start();
        simdisk.fail_errno = faults[_i].error;
        simdisk.fail_from = nth;
        simdisk.fail_until = nth + faults[_i].calls - 1;
        workload();
        long failures = simdisk.failures;
        ck_assert_uint_eq(rig_steps_on_disk(dir), written);
        cut_power_at_the_end();
        if (!failures) {
            ck_assert_int_gt(nth, 100);
            break;
        }
    }
}

static const long first_calls[] = {1, 2};

TEST_EACH(a_power_cut_while_healing_loses_nothing_acknowledged, first_calls)
{
    start();
    retry_if_injected(load);
    write_group(3);
    simdisk.fail_errno = EIO;
    simdisk.fail_from = simdisk.fail_until = simdisk.calls + first_calls[_i];
    simdisk.before_call = cut_power;
    write_group(6);
    ck_assert(file_exists(dir, "journal.1")); /* the file that failed was given up */
    write_group(2);
    compact_once();
    ck_assert_int_eq(simdisk.failures, 1);
    rig_close(&rig);
    cut_power_at_the_end();
}

TEST(frames_whose_flush_failed_are_on_disk_once_a_rebuild_has_shown_them)
{
    start();
    retry_if_injected(load);
    simdisk.fail_errno = EIO;
    simdisk.fail_from = simdisk.fail_until = simdisk.calls + 2;
    for (; written < 20; written++)
        rig_step(&rig);
    ck_assert_int_eq(rig_flush(&rig, NULL), QSHM_EDOUBT);
    retry_if_injected(load);
    ck_assert_uint_eq(rig_steps(&rig), 20);
    rig_close(&rig);
    cut_power_at_the_end();
}

TEST(a_failing_disk_is_tried_at_a_bounded_rate_and_heals_by_itself)
{
    start();
    retry_if_injected(load);
    write_group(2);
    size_t bytes = dir_bytes(dir);
    simdisk.fail_errno = ENOSPC;
    simdisk.fail_until = LONG_MAX;
    rig_step(&rig);
    int64_t since_ms = clock_ms(CLOCK_MONOTONIC);
    for (int i = 0; i < 2000; i++)
        ck_assert_int_eq(rig_flush(&rig, &rig.err), QSHM_EDOUBT);
    ck_assert_int_le(simdisk.failures, 1 + (clock_ms(CLOCK_MONOTONIC) - since_ms + 1) / 100);
    ck_assert_ptr_nonnull(strstr(rig.err.message, "in doubt"));
    ck_assert_ptr_nonnull(strstr(rig.err.hint, "Make room"));
    ck_assert_uint_eq(dir_bytes(dir), bytes);
    simdisk.fail_until = 0;
    while (rig_flush(&rig, NULL))
        usleep(5000);
    written++;
    rig_close(&rig);
    cut_power_at_the_end();
}

static void expect_old_or_new(void)
{
    for (unsigned seed = 0; seed < seeds; seed++) {
        struct rig rebooted;
        simdisk_cut(copy, seed);
        rig_open(&rebooted, copy);
        rig_close(&rebooted);
        uint64_t steps = rig_steps_on_disk(copy);
        ck_assert(steps == acknowledged || steps == written);
    }
}

TEST(installing_an_image_is_atomic)
{
    char image[512];
    snprintf(image, sizeof image, "%s/image", test_dir());
    start();
    retry_if_injected(load);
    write_group(10);
    simdisk_stop();
    ck_assert_rig(&rig, journal_backup(rig.journal, 1, AT_FDCWD, image, &rig.err), QSHM_OK);
    rig_compact(&rig);
    write_group(10);
    rig_abandon(&rig);

    simdisk_start(dir);
    simdisk.before_call = expect_old_or_new;
    written = 10;
    ck_assert_rig(&rig, journal_install(&rig.options, AT_FDCWD, image, &rig.err), QSHM_OK);
    acknowledged = 10;
    retry_if_injected(load);
    rig_close(&rig);
    cut_power_at_the_end();
}
