/* Reading the log, and what its limits keep. */
#include "base/hash.h"
#include "journal/active.h"
#include "support/files.h"
#include "support/journal_rig.h"
#include "support/suite.h"

#include <stdio.h>
#include <stdlib.h>

#define HOUR_MS 3600000LL
#define NOW_MS 1800000000000
#define BUDGET 100000

static struct rig rig;
static uint64_t order;

static void log_entry(const char *key, int64_t time_ms)
{
    uint64_t value[8] = {++order};
    struct journal_frame frame;
    rig_begin(&rig, &frame);
    journal_log(&frame, rig_text(key), order, time_ms, (qshm_bytes){value, sizeof value});
    rig_end(&rig, &frame);
}

static void flush(void)
{
    ck_assert_rig(&rig, rig_flush(&rig, &rig.err), QSHM_OK);
}

static void compact_at(int64_t now_ms)
{
    flush();
    ck_assert_rig(&rig, journal_compact(rig.journal, now_ms, true, &rig.err), QSHM_OK);
}

static void given_limits(int64_t age_ms, uint64_t bytes)
{
    rig_init(&rig, test_dir());
    rig.options.log_age_ms = age_ms;
    rig.options.log_bytes = bytes;
    ck_assert_rig(&rig, rig_load(&rig), QSHM_OK);
}

struct listing {
    uint64_t count, newest, oldest;
    qshm_status end;
};

static struct listing drain(struct journal_log_cursor *cursor)
{
    struct listing listing = {.oldest = UINT64_MAX};
    for (qshm_bytes value; !(listing.end = journal_log_next(cursor, &value, &rig.err));) {
        uint64_t found;
        memcpy(&found, value.bytes, sizeof found);
        if (found >= listing.oldest)
            ck_abort_msg("entry %d is out of order", (int)found);
        listing.oldest = found;
        listing.newest = listing.count++ ? listing.newest : found;
    }
    journal_log_close(cursor);
    return listing;
}

static struct journal_log_cursor *open_log(const char *key, uint64_t before)
{
    struct journal_log_cursor *cursor;
    qshm_bytes bytes = rig_text(key ? key : "");
    ck_assert_rig(&rig,
                  journal_log_open(&rig.options, key ? &bytes : NULL, before, &cursor, &rig.err),
                  QSHM_OK);
    return cursor;
}

static struct listing list(const char *key)
{
    struct listing listing = drain(open_log(key, UINT64_MAX));
    ck_assert_rig(&rig, listing.end, QSHM_NONE);
    return listing;
}

/* 1,000 keys, each with an entry in the snapshot's blocks, in a sealed journal and the active one.
 */
static void given_entries_everywhere(void)
{
    given_limits(0, 0);
    for (int i = 0; i < 12000; i++) {
        char key[32];
        snprintf(key, sizeof key, "g/%d", i % 1000);
        log_entry(i == 7 ? "g/rare" : key, NOW_MS);
        if (i == 9999)
            compact_at(NOW_MS);
        if (i == 10499) { /* the filter must be rebuilt from the file */
            flush();
            ck_assert_rig(&rig, rig_load(&rig), QSHM_OK);
        }
        if (i == 10999) {
            flush();
            ck_assert(active_rotate(rig.journal, 0));
        }
    }
    flush();
}

TEST(entries_come_newest_first_by_key_and_below_a_bound)
{
    given_entries_everywhere();
    ck_assert_uint_eq(list(NULL).count, 12000);
    ck_assert_uint_eq(list("g/10").count, 12);
    ck_assert_uint_eq(list("g/999").count, 12);
    ck_assert_uint_eq(list("g/rare").newest, 8);
    ck_assert_uint_eq(list("g/none").count, 0);
    ck_assert_uint_eq(drain(open_log(NULL, 10500)).newest, 10499);
    ck_assert_uint_eq(drain(open_log("g/0", 3001)).count, 3);
    struct journal_log_cursor *cursor;
    static const char long_key[JOURNAL_KEY_MAX + 1];
    ck_assert_int_eq(
        journal_log_open(&rig.options, &(qshm_bytes){long_key, sizeof long_key}, 1, &cursor, NULL),
        QSHM_EINVAL);
    rig_close(&rig);
}

TEST(a_cursor_outlives_the_files_that_it_opened)
{
    given_entries_everywhere();
    struct journal_log_cursor *cursor = open_log(NULL, UINT64_MAX);
    compact_at(NOW_MS);
    ck_assert(!file_exists(rig.dir, "journal.2"));
    ck_assert_uint_eq(drain(cursor).count, 12000);
    rig_close(&rig);
}

TEST(a_search_reads_only_the_stretches_that_have_its_key)
{
    given_entries_everywhere();
    file_flip(rig.dir, "journal.2", file_used(rig.dir, "journal.2") - 5000);
    file_flip(rig.dir, "snapshot", file_used(rig.dir, "snapshot") - 5000);
    ck_assert_uint_eq(list("g/rare").count, 1);
    ck_assert_int_eq(drain(open_log("g/10", UINT64_MAX)).end, QSHM_ECORRUPT);
    file_zero(rig.dir, "snapshot", 64, 16);
    ck_assert_int_eq(drain(open_log("g/rare", UINT64_MAX)).end, QSHM_ECORRUPT);
    file_zero(rig.dir, "snapshot", 0, 16);
    struct journal_log_cursor *cursor;
    ck_assert_int_eq(journal_log_open(&rig.options, NULL, 1, &cursor, NULL), QSHM_ECORRUPT);
    rig_close(&rig);
}

TEST(entries_age_out)
{
    given_limits(24 * HOUR_MS, BUDGET);
    for (int hours = 47; hours >= -1; hours--)
        log_entry("g/hourly", NOW_MS - hours * HOUR_MS);
    compact_at(NOW_MS);
    ck_assert_uint_eq(list(NULL).count, 26);
    compact_at(NOW_MS + 100 * HOUR_MS);
    ck_assert_uint_eq(list(NULL).count, 0);
    rig_close(&rig);
}

static void one_key(char *key, unsigned number)
{
    sprintf(key, "DEFAULT/busy%s", number % 50 ? "" : "-too");
}

static void numbered_keys(char *key, unsigned number)
{
    sprintf(key, "DEFAULT/mail-%u", number);
}

static void retried_hex_keys(char *key, unsigned number)
{
    sprintf(key, "DEFAULT/%04x-%04x", (uint16_t)hash_mix(number / 2), number / 2);
}

static void numbered_groups(char *key, unsigned number)
{
    sprintf(key, "tenant%u/welcome", number);
}

static void word_keys(char *key, unsigned number)
{
    key += sprintf(key, "DEFAULT/");
    for (; number; number /= 20)
        *key++ = (char)('g' + number % 20);
    *key = 0;
}

static void (*const floods[])(char *, unsigned) = {one_key, numbered_keys, retried_hex_keys,
                                                   numbered_groups, word_keys};

TEST_EACH(a_flood_does_not_erase_last_nights_run, floods)
{
    given_limits(168 * HOUR_MS, BUDGET);
    for (int night = 3; night > 0; night--)
        log_entry("DEFAULT/nightly", NOW_MS - (24 * night - 14) * HOUR_MS);
    log_entry("DEFAULT/once", NOW_MS - 9 * HOUR_MS);
    bool recent_too = floods[_i] != word_keys; /* nothing but age tells those from any other key */
    log_entry("DEFAULT/recent", NOW_MS);
    for (unsigned number = 1; number <= 30000; number++) {
        char key[64];
        floods[_i](key, number);
        log_entry(key, NOW_MS + number);
        if (number % 6000 == 0)
            compact_at(NOW_MS + number);
    }
    ck_assert_uint_eq(list("DEFAULT/nightly").count, 3);
    ck_assert_uint_eq(list("DEFAULT/once").count, 1);
    ck_assert(!recent_too || list("DEFAULT/recent").count == 1);
    ck_assert_uint_eq(list(NULL).newest, order);
    size_t bytes = file_used(rig.dir, "snapshot");
    ck_assert(bytes > BUDGET * 9 / 10 && bytes < BUDGET * 11 / 10);
    rig_close(&rig);
}

TEST(busy_keys_keep_equal_shares_of_their_newest_entries)
{
    given_limits(0, BUDGET);
    for (int i = 0; i < 8000; i++)
        log_entry(i % 4 ? "g/job-1" : "g/job-2", NOW_MS);
    compact_at(NOW_MS);
    struct listing busier = list("g/job-1"), busy = list("g/job-2");
    ck_assert_int_le(labs((long)busier.count - (long)busy.count), 1);
    ck_assert_uint_eq(busy.newest, 7997);
    ck_assert_uint_eq(busy.newest - busy.oldest, 4 * (busy.count - 1));
    rig_close(&rig);
}
