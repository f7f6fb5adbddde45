/* Files that are torn, damaged, missing, foreign or too new, and what salvage makes of them. */
#include "journal/shared.h"
#include "support/files.h"
#include "support/journal_rig.h"
#include "support/simdisk.h"
#include "support/suite.h"

#include "journal/active.h"
#include "journal/format.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define STEPS 30

static struct rig rig;
static const char *const files[] = {"snapshot", "journal.2", "journal"};
static char notes[4096];

/* Ten steps in each of `files`. */
static void given_three_files(void)
{
    rig_value_max = 60;
    rig_open(&rig, test_dir());
    rig_run(&rig, 10, 1);
    rig_compact(&rig);
    rig_run(&rig, 10, 1);
    ck_assert(active_rotate(rig.journal, 0));
    rig_run(&rig, 10, 1);
    journal_close(rig.journal);
    rig.journal = NULL;
}

static qshm_status read_files(void)
{
    return journal_load(&rig.options, NULL, NULL, NULL, &rig.err);
}

static void then_refused(qshm_status expected, const char *name, const char *words)
{
    ck_assert_rig(&rig, read_files(), expected);
    ck_assert_rig(&rig, rig_load(&rig), expected);
    ck_assert_msg(strstr(rig.err.message, path_in(rig.dir, name)) && strstr(rig.err.message, words),
                  "%s", rig.err.message);
    if (expected == QSHM_ECORRUPT)
        ck_assert_ptr_nonnull(strstr(rig.err.hint, "qctl check --salvage"));
}

static void take_note(void *context, const char *text)
{
    (void)context;
    snprintf(notes + strlen(notes), sizeof notes - strlen(notes), "%s\n", text);
}

/* Returns how many steps the log still has. */
static int when_salvaged(void)
{
    ck_assert_rig(&rig, journal_salvage(&rig.options, take_note, NULL, &rig.err), QSHM_OK);
    ck_assert_rig(&rig, rig_load(&rig), QSHM_OK);
    struct journal_log_cursor *cursor;
    ck_assert_int_eq(journal_log_open(&rig.options, NULL, UINT64_MAX, &cursor, NULL), QSHM_OK);
    int entries = 0;
    for (qshm_bytes value; journal_log_next(cursor, &value, NULL) == QSHM_OK;)
        entries++;
    journal_log_close(cursor);
    return entries;
}

TEST_EACH(no_flipped_byte_goes_unnoticed_before_the_last_frame, files)
{
    given_three_files();
    const char *name = files[_i];
    size_t used = file_used(rig.dir, name), dropped = 0;
    for (size_t at = 0; at < used; at += at < 128 || used - at < 1500 ? 1 : 257) {
        file_flip(rig.dir, name, at);
        qshm_status status = read_files();
        if (status == QSHM_OK && _i && at >= HEADER_BYTES && at < JOURNAL_START) {
            ck_assert_uint_eq(rig_steps_on_disk(rig.dir), STEPS); /* the mark is only a help */
        } else if (status == QSHM_OK) {
            ck_assert_msg(_i == 2 && used - at < 160, "byte %zu of %s", at, name);
            ck_assert_uint_eq(rig_steps_on_disk(rig.dir), STEPS - 1);
            dropped++;
        } else if (at >= 8 && at < 12) {
            ck_assert_int_eq(status, QSHM_EVERSION);
        } else {
            const char *offset = strstr(rig.err.message, "at offset ");
            ck_assert(status == QSHM_ECORRUPT && offset && strstr(rig.err.message, name));
            ck_assert_uint_le(strtoul(offset + 10, NULL, 10), at);
        }
        file_flip(rig.dir, name, at);
    }
    ck_assert(_i != 2 || dropped);
    rig_close(&rig);
}

TEST_EACH(a_missing_file_is_refused_and_the_others_are_salvaged, files)
{
    given_three_files();
    unlink(path_in(rig.dir, files[_i]));
    then_refused(QSHM_ECORRUPT, files[_i], "is missing");
    ck_assert_int_eq(when_salvaged(), 20);
    ck_assert_ptr_nonnull(strstr(notes, "lost"));
    rig_close(&rig);
}

TEST_EACH(a_truncated_file_is_refused, files)
{
    given_three_files();
    size_t used = file_used(rig.dir, files[_i]);
    for (const size_t *size = (size_t[]){used - 300, used / 2, 70, 20, 0, 1}; *size != 1; size++) {
        ck_assert_int_eq(truncate(path_in(rig.dir, files[_i]), (off_t)*size), 0);
        then_refused(QSHM_ECORRUPT, files[_i], "at offset");
    }
    ck_assert_int_eq(when_salvaged(), 20);
    rig_close(&rig);
}

TEST_EACH(a_zeroed_file_is_refused, files)
{
    given_three_files();
    size_t used = file_used(rig.dir, files[_i]);
    file_zero(rig.dir, files[_i], used - 300, 300);
    then_refused(QSHM_ECORRUPT, files[_i], "at offset");
    file_zero(rig.dir, files[_i], 0, used);
    then_refused(QSHM_ECORRUPT, files[_i], "at offset 0");
    rig_close(&rig);
}

TEST_EACH(a_newer_format_is_refused_by_name_and_left_untouched, files)
{
    given_three_files();
    struct content newer = file_content(rig.dir, files[_i]);
    newer.bytes[8] = FORMAT_VERSION + 1;
    file_replace(rig.dir, files[_i], newer);
    then_refused(QSHM_EVERSION, files[_i], "format version 2");
    ck_assert_rig(&rig, journal_salvage(&rig.options, NULL, NULL, &rig.err), QSHM_EVERSION);
    if (_i != 1)
        ck_assert_rig(&rig, journal_install(&rig.options, AT_FDCWD, "none", &rig.err),
                      QSHM_EVERSION);
    ck_assert(file_has(rig.dir, files[_i], newer));
    free(newer.bytes);
    rig_close(&rig);
}

TEST_EACH(a_symbolic_link_or_a_pipe_is_refused, files)
{
    given_three_files();
    ck_assert_int_eq(rename(path_in(rig.dir, files[_i]), path_in(rig.dir, "elsewhere")), 0);
    ck_assert_int_eq(symlink("elsewhere", path_in(rig.dir, files[_i])), 0);
    then_refused(QSHM_EPERM, files[_i], "symbolic link");
    unlink(path_in(rig.dir, files[_i]));
    ck_assert_int_eq(mkfifo(path_in(rig.dir, files[_i]), 0600), 0);
    then_refused(QSHM_EPERM, files[_i], "no regular file");
    rig_close(&rig);
}

TEST_EACH(files_are_private, files)
{
    umask(0);
    given_three_files();
    struct stat status;
    ck_assert_int_eq(stat(path_in(rig.dir, files[_i]), &status), 0);
    ck_assert_int_eq(status.st_mode & 0777, 0600);
    rig_close(&rig);
}

TEST(a_journal_from_elsewhere_is_refused)
{
    given_three_files();
    struct content active = file_content(rig.dir, "journal");
    file_replace(rig.dir, "journal.2", active);
    then_refused(QSHM_ECORRUPT, "journal.2", "does not continue");
    rig_close(&rig);
    dir_empty(test_dir());
    given_three_files();
    file_replace(rig.dir, "journal", active);
    then_refused(QSHM_ECORRUPT, "journal", "does not continue");
    free(active.bytes);
    rig_close(&rig);
}

TEST(a_hole_in_the_last_flush_is_a_torn_tail_and_what_follows_never_returns)
{
    rig_open(&rig, test_dir());
    rig_run(&rig, 5, 1);
    size_t start = rig.memory->tails[rig.memory->tail_index].offset;
    rig_run(&rig, 8, 8);
    rig_abandon(&rig);
    file_zero(rig.dir, "journal", start, 40);
    ck_assert_rig(&rig, rig_load(&rig), QSHM_OK);
    ck_assert_uint_eq(rig_steps(&rig), 5);
    rig_run(&rig, 1, 1); /* the same bytes as before, which the seventh frame followed */
    ck_assert_uint_eq(rig_steps_on_disk(rig.dir), 6);
    rig_close(&rig);
}

TEST(a_later_flush_proves_damage_when_nobody_closed_the_journal)
{
    rig_open(&rig, test_dir());
    rig_run(&rig, 20, 5);
    rig_abandon(&rig);
    file_flip(rig.dir, "journal", file_used(rig.dir, "journal") / 3);
    then_refused(QSHM_ECORRUPT, "journal", "at offset");
    rig_close(&rig);
}

TEST(damage_in_one_large_flush_is_refused)
{
    rig_open(&rig, test_dir());
    rig_run(&rig, 500, 500);
    rig_abandon(&rig);
    file_zero(rig.dir, "journal", 8192, 4096);
    then_refused(QSHM_ECORRUPT, "journal", "at offset");
    rig_close(&rig);
}

TEST(garbage_after_the_last_frame_and_a_cut_through_it_are_dropped)
{
    given_three_files();
    struct content content = file_content(rig.dir, "journal");
    content_write(&content, "\x55\x55\x55\x55\x20\0\0\1garbage!\xdd\0\0\0\1", 21, content.size);
    file_replace(rig.dir, "journal", content);
    free(content.bytes);
    ck_assert_rig(&rig, rig_load(&rig), QSHM_OK);
    ck_assert_uint_eq(rig_steps(&rig), STEPS);
    ck_assert(!truncate(path_in(rig.dir, "journal"), (off_t)file_used(rig.dir, "journal") - 9));
    ck_assert_rig(&rig, rig_load(&rig), QSHM_OK);
    rig_run(&rig, 5, 2);
    ck_assert_uint_eq(rig_steps_on_disk(rig.dir), STEPS - 1 + 5);
    rig_close(&rig);
}

static const char *const malformed[] = {"\x93\x01\xc4\x01k",
                                        "\x92\x7f\xc4\x01k",
                                        "\x92\x01\xa1k",
                                        "\x92\x01\xc5\xff\xffk",
                                        "\x94\x01\xc4\x01k\xcf\xff",
                                        "\x92\x01\xc4\x01kx",
                                        "\x94\x01\xc4\x01k\xce\xff\xff\xff\xff"};

TEST_EACH(a_malformed_record_with_a_good_checksum_is_refused, malformed)
{
    rig_open(&rig, test_dir());
    rig_run(&rig, 3, 1);
    struct journal_tail tail = journal_tail(rig.memory);
    struct content content = file_content(rig.dir, "journal");
    size_t length = strlen(malformed[_i]);
    frame_prefix(content.bytes + tail.offset, FRAME_PREFIX_BYTES + length, 0, 1);
    content_write(&content, malformed[_i], length, tail.offset + FRAME_PREFIX_BYTES);
    frame_stamp(content.bytes + tail.offset, rig.memory->salt, tail.sequence, 0);
    file_replace(rig.dir, "journal", content);
    free(content.bytes);
    then_refused(QSHM_ECORRUPT, "journal", "malformed");
    ck_assert_int_eq(when_salvaged(), 3);
    rig_close(&rig);
}

TEST_EACH(salvage_loses_only_the_damaged_frame_and_keeps_the_originals, files)
{
    given_three_files();
    file_flip(rig.dir, files[_i], _i ? file_used(rig.dir, files[_i]) - 400 : 100);
    struct content damaged = file_content(rig.dir, files[_i]);
    ck_assert_int_eq(when_salvaged(), _i ? STEPS - 1 : STEPS);
    ck_assert_uint_eq(rig_steps(&rig), STEPS);
    ck_assert_msg(strstr(notes, files[_i]) && strstr(notes, "lost at offset") &&
                      strstr(notes, "damaged.1"),
                  "%s", notes);
    rig_run(&rig, 3, 1);
    rig_compact(&rig);
    when_salvaged();
    ck_assert(file_has(path_in(rig.dir, "damaged.1"), files[_i], damaged));
    ck_assert(file_exists(rig.dir, "damaged.2/snapshot"));
    free(damaged.bytes);
    rig_close(&rig);
}

TEST_EACH(salvage_needs_no_header, files)
{
    given_three_files();
    file_zero(rig.dir, files[_i], 0, HEADER_BYTES);
    when_salvaged();
    ck_assert_uint_eq(rig_steps_on_disk(rig.dir), STEPS);
    rig_close(&rig);
}

TEST(salvage_tells_of_a_lost_end)
{
    given_three_files();
    ck_assert(!truncate(path_in(rig.dir, "journal"), (off_t)file_used(rig.dir, "journal") - 500));
    ck_assert(!truncate(path_in(rig.dir, "snapshot"), (off_t)file_used(rig.dir, "snapshot") - 20));
    ck_assert_int_lt(when_salvaged(), 20);
    ck_assert_msg(strstr(notes, "/journal: ") && strstr(notes, "/snapshot: "), "%s", notes);
    rig_close(&rig);
}

TEST(a_salvage_that_fails_at_any_call_can_be_repeated)
{
    for (long nth = 1;; nth++) {
        char dir[32];
        snprintf(dir, sizeof dir, "%ld", nth);
        rig_open(&rig, path_in(test_dir(), dir));
        rig_run(&rig, 10, 1);
        rig_abandon(&rig);
        file_flip(rig.dir, "journal", 200);
        simdisk_start(rig.dir);
        simdisk.fail_errno = ENOSPC;
        simdisk.fail_from = simdisk.fail_until = nth;
        qshm_status status = journal_salvage(&rig.options, NULL, NULL, &rig.err);
        simdisk_stop();
        ck_assert_int_eq(status, simdisk.failures ? QSHM_EDISK : QSHM_OK);
        ck_assert_int_eq(when_salvaged(), 9);
        rig_close(&rig);
        if (status == QSHM_OK)
            break;
    }
}

TEST(verify_and_backup_notice_that_flushed_frames_are_gone)
{
    rig_open(&rig, test_dir());
    rig_run(&rig, 5, 1);
    file_zero(rig.dir, "journal", file_used(rig.dir, "journal") - 20, 20);
    ck_assert_rig(&rig, journal_verify(rig.journal, &rig.err), QSHM_ECORRUPT);
    ck_assert_ptr_nonnull(strstr(rig.err.message, "flushed are gone"));
    ck_assert_rig(&rig,
                  journal_backup(rig.journal, 1, AT_FDCWD, path_in(rig.dir, "image"), &rig.err),
                  QSHM_ECORRUPT);
    dir_empty(rig.dir);
    ck_assert_rig(&rig, journal_verify(rig.journal, &rig.err), QSHM_ECORRUPT);
    rig_close(&rig);
}

TEST(a_compaction_that_meets_damage_neither_hides_it_nor_piles_up_files)
{
    given_three_files();
    ck_assert_rig(&rig, rig_load(&rig), QSHM_OK);
    rig_run(&rig, 8000, 1000);
    file_flip(rig.dir, "snapshot", 100);
    ck_assert_rig(&rig, journal_verify(rig.journal, &rig.err), QSHM_ECORRUPT);
    ck_assert_int_ne(journal_need(rig.journal), JOURNAL_LEAN);
    ck_assert_rig(&rig, journal_compact(rig.journal, 1, true, &rig.err), QSHM_ECORRUPT);
    ck_assert_int_ne(rig.memory->compaction_failed_ms, 0);
    size_t bytes = dir_bytes(rig.dir);
    for (int retry = 0; retry < 3; retry++)
        ck_assert_rig(&rig, journal_compact(rig.journal, 1, false, &rig.err), QSHM_ECORRUPT);
    ck_assert_uint_eq(dir_bytes(rig.dir), bytes);
    file_flip(rig.dir, "snapshot", 100);
    ck_assert_rig(&rig, journal_compact(rig.journal, 1, false, &rig.err), QSHM_OK);
    ck_assert_int_eq(journal_need(rig.journal), JOURNAL_LEAN);
    ck_assert_uint_eq(rig_steps_on_disk(rig.dir), STEPS + 8000);
    rig_close(&rig);
}

TEST(a_damaged_ring_never_reaches_the_disk)
{
    rig_open(&rig, test_dir());
    rig_step(&rig);
    for (const int *at = (int[]){6, 7, 16, 21, 0}; *at; at++) {
        rig.memory->ring[*at] ^= 1;
        ck_assert_rig(&rig, rig_flush(&rig, &rig.err), QSHM_ECORRUPT);
        rig.memory->ring[*at] ^= 1;
    }
    ck_assert_uint_eq(rig_steps_on_disk(rig.dir), 0);
    rig.memory->published = UINT64_MAX / 2;
    ck_assert_rig(&rig, journal_flush(rig.journal, 1, &rig.err), QSHM_ECORRUPT);
    rig_close(&rig);
}

TEST(nothing_is_written_to_a_file_that_took_the_journals_name)
{
    rig_open(&rig, test_dir());
    struct content foreign = {(unsigned char[]){"somebody's notes"}, 16};
    file_replace(rig.dir, "journal", foreign);
    rig_step(&rig);
    ck_assert_rig(&rig, rig_flush(&rig, &rig.err), QSHM_EDOUBT);
    ck_assert_rig(&rig, journal_compact(rig.journal, 1, true, &rig.err), QSHM_ESYSTEM);
    ck_assert(file_has(rig.dir, "journal", foreign));
    rig_close(&rig);
}
