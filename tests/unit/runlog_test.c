/* runlog_test.c - what is kept of a run's output, and what pruning takes. */
#include "cli/runlog.h"
#include "support/suite.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define KEPT (RUNLOG_HEAD_BYTES + RUNLOG_TAIL_BYTES)

static char byte_at(size_t offset)
{
    return (char)('a' + offset % 251 % 26);
}

static void write_up_to(runlog *log, size_t end)
{
    static char bytes[100003];
    while (log->offset < end) {
        size_t length = end - log->offset < sizeof bytes ? end - log->offset : sizeof bytes;
        for (size_t i = 0; i < length; i++)
            bytes[i] = byte_at(log->offset + i);
        ck_assert(runlog_write(log, bytes, length));
    }
}

/* Checks all that there is to read from `*offset` on. Returns how much of it was cut. */
static size_t read_on(runlog *log, size_t *offset)
{
    char bytes[5000];
    size_t cut = 0;
    for (ssize_t length; (length = runlog_read(log, bytes, sizeof bytes));) {
        ck_assert_int_gt(length, 0);
        if (*bytes == '\n') {
            size_t gap = strtoul(bytes + strlen("\n[qshm: "), NULL, 10);
            cut += gap;
            *offset += gap;
            continue;
        }
        for (ssize_t i = 0; i < length; i++)
            if (bytes[i] != byte_at((*offset)++))
                ck_abort_msg("wrong byte at %zu", *offset - 1);
    }
    return cut;
}

static const size_t lengths[] = {0,    1,        RUNLOG_HEAD_BYTES, RUNLOG_HEAD_BYTES + 1,
                                 KEPT, KEPT + 1, 3 * KEPT + 7};

TEST_EACH(the_start_and_the_end_are_kept, lengths)
{
    runlog writer, reader;
    size_t offset = 0;
    runlog_init(&writer, test_dir(), "g/job", 7, 1000);
    runlog_init(&reader, test_dir(), "g/job", 7, 1000);
    write_up_to(&writer, lengths[_i]);
    ck_assert_uint_eq(read_on(&reader, &offset), lengths[_i] > KEPT ? lengths[_i] - KEPT : 0);
    ck_assert_uint_eq(offset, lengths[_i]);
    ck_assert_uint_le(runlog_disk_bytes(&writer), KEPT + KEPT / 10);
}

TEST(a_follower_that_keeps_up_misses_nothing)
{
    runlog writer, reader;
    size_t offset = 0;
    runlog_init(&writer, test_dir(), "g/job", 7, 1000);
    runlog_init(&reader, test_dir(), "g/job", 7, 1000);
    for (size_t end = 0; end < 3 * KEPT; end += 77777) {
        write_up_to(&writer, end);
        ck_assert_uint_eq(read_on(&reader, &offset), 0);
        ck_assert_uint_eq(offset, end);
    }
}

static runlog given_output(const char *job, uint64_t id, int64_t started_ms)
{
    runlog log;
    runlog_init(&log, test_dir(), job, id, started_ms);
    write_up_to(&log, 10);
    runlog_close(&log);
    return log;
}

static bool is_kept(const char *job, uint64_t id, int64_t started_ms)
{
    runlog log;
    runlog_init(&log, test_dir(), job, id, started_ms);
    return access(log.path, F_OK) == 0;
}

TEST(a_run_id_that_is_used_again_names_other_output)
{
    given_output("g/job", 1, 1000);
    ck_assert(!is_kept("g/job", 1, 2000));
}

TEST(a_flood_loses_its_own_oldest_output_first)
{
    given_output("g/nightly", 1, 999);
    for (int id = 2; id <= 101; id++)
        given_output("g/flood", (uint64_t)id, 999);
    ck_assert(runlog_prune(test_dir(), 0, 11 * 4096));
    ck_assert(is_kept("g/nightly", 1, 999));
    for (int id = 2; id <= 101; id++)
        ck_assert_int_eq(is_kept("g/flood", (uint64_t)id, 999), id > 91);
}

TEST(a_buffer_too_small_for_the_note_of_a_cut_is_refused)
{
    runlog log = given_output("g/job", 1, 1000);
    char bytes[RUNLOG_READ_MIN];
    runlog_init(&log, test_dir(), "g/job", 1, 1000);
    ck_assert_int_eq(runlog_read(&log, bytes, sizeof bytes - 1), -1);
    ck_assert_int_eq(runlog_read(&log, bytes, sizeof bytes), 10);
    runlog_close(&log);
}

TEST(old_output_expires_and_other_files_stay)
{
    runlog other = given_output("g/job", 1, 1000);
    char *name = strrchr(other.path, '/') + 1;
    snprintf(name, 16, "running");
    fclose(fopen(other.path, "w"));
    ck_assert(runlog_prune(test_dir(), (time(NULL) - 60) * 1000, UINT64_MAX));
    ck_assert(is_kept("g/job", 1, 1000));
    ck_assert(runlog_prune(test_dir(), (time(NULL) + 60) * 1000, UINT64_MAX));
    ck_assert(!is_kept("g/job", 1, 1000));
    ck_assert_int_eq(access(other.path, F_OK), 0);
}
