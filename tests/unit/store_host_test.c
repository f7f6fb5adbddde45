/* What the host does to a store: new zone rules, a new boot, stopped processes and damaged bytes.
 */
#include "base/killpoint.h"
#include "base/process.h"
#include "store/layout.h"
#include "support/given.h"
#include "support/picture.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

/* ---- Zones ---- */

/* Gives the zone "Here" the rules of a real one, or with NULL removes it. */
static void when_our_zone_is(const char *real)
{
    const char *path = given_text("%s/Here", test_dir());
    setenv("TZDIR", test_dir(), 1);
    unlink(path);
    if (!real)
        return;
    int from = open(given_text("/usr/share/zoneinfo/%s", real), O_RDONLY);
    int to = open(path, O_WRONLY | O_CREAT, 0644);
    ck_assert_int_gt(sendfile(to, from, NULL, 1 << 20), 0);
    close(from);
    close(to);
}

/* Workers look at the files every few seconds. */
static void when_a_worker_does_its_chores(void)
{
    the.store->header->patrolled_ms = the.store->header->zones_checked_ms = 0;
    THEN_RUNS("");
}

static void given_triggers_in_our_zone(void)
{
    when_our_zone_is("Etc/GMT-1");
    OK(qshm_add_calendar(the.store,
                         SIZED(qshm_calendar, .name = "early", .kind = QSHM_CALENDAR_DAILY,
                               .zone = "Here", .to_ms = 9 * HOUR - 1),
                         0, &the.err));
    given_many("g", 200, TRIGGER(NULL, .cron = "0 9 * * *", .zone = "Here"));
    ADD(JOB("h/by-calendar"), EVERY(NULL, 3600, .calendar = "early"));
    ADD(JOB("h/utc"), TRIGGER(NULL, .cron = "0 9 * * *", .zone = "UTC"));
    THEN_NEXT("g/199", 8 * 3600);
}

STORE_TEST(new_rules_of_a_zone_move_its_triggers)
{
    given_triggers_in_our_zone();
    when_our_zone_is("Etc/GMT-3");
    when_a_worker_does_its_chores();
    THEN_NEXT("g/199", 6 * 3600);
    THEN_NEXT("h/by-calendar", 6 * 3600);
    THEN_NEXT("h/utc", 9 * 3600);
}

TEST(a_zone_that_is_gone_after_a_reboot_never_means_utc)
{
    the.durability = QSHM_SYNC;
    given_store(NULL);
    given_triggers_in_our_zone();
    when_our_zone_is(NULL);
    when_rebooted();
    OK(qshm_reset_job(the.store, "g/0", &the.err));
    ck_assert_uint_eq(seen_info().error_triggers, 201);
    ck_assert_ptr_nonnull(strstr(seen_trigger("g/0")->reason, "zone"));

    when_our_zone_is("Etc/GMT-3");
    when_a_worker_does_its_chores();
    OK(qshm_reset_job(the.store, "g/0", &the.err));
    THEN_STATE("g/0", "waiting");
    THEN_NEXT("g/0", 6 * 3600);
    then_store_is_sound();
}

/* ---- A new boot ---- */

MEMORY_TEST(a_boot_trigger_fires_again_in_another_boot_unless_it_is_paused)
{
    ADD(JOB("g/j"), TRIGGER(NULL, .kind = QSHM_BOOT));
    ADD(JOB("g/paused"), TRIGGER(NULL, .kind = QSHM_BOOT));
    ck_assert_int_eq(when_all_run(), 2);
    OK(qshm_pause_job(the.store, "g/paused", &the.err));
    the.store->header->host.boot_id[0] ^= 1;
    const char *backup = given_text("%s/backup", test_dir());
    OK(qshm_backup(the.store, backup, &the.err));
    when_closed();
    OK(qshm_restore(the.dir, backup, SIZED(qshm_restore_options, .replace = true), &the.err));
    the.now_ms = clock_ms(CLOCK_REALTIME) + HOUR; /* a restore goes by the system's clock */
    when_opened();
    ck_assert_int_eq(when_all_run(), 1);
    THEN_STATE("g/paused", "paused");
}

/* ---- Stopped processes ---- */

static bool (*is_the_moment)(void);

static void stop_at_the_moment(void)
{
    if (is_the_moment()) {
        killpoint_hook = NULL;
        raise(SIGSTOP);
    }
}

static bool job_is_half_written(void)
{
    return the.store->header->counts.jobs == 2;
}

static bool batch_is_half_applied(void)
{
    return the.store->header->bulk.done && !mutex_holder(&the.store->header->lock);
}

static void add_200_jobs(void)
{
    killpoint_hook = stop_at_the_moment;
    given_many("new", 200, EVERY(NULL, 10));
}

static qshm_store *given_impatient_handle(void)
{
    qshm_options options = given_options(QSHM_OPEN_EXISTING);
    options.timeout_ms = 50;
    qshm_store *store;
    OK(qshm_open(the.dir, &options, &store, &the.err));
    return store;
}

STORE_TEST(a_stopped_holder_of_the_lock_is_named_and_stops_no_reader)
{
    ADD(JOB("g/j"), ONCE(NULL, 0));
    char *before = picture_of(the.store, true);
    is_the_moment = job_is_half_written;
    pid_t child = when_child_works(add_200_jobs);
    qshm_store *impatient = given_impatient_handle();
    GIVES(QSHM_ETIMEOUT, qshm_pause_job(impatient, "g/j", &the.err));
    THEN_SAYS(given_text("%d", (int)child));
    ck_assert_int_eq(seen_info().lock_holder, child);
    char *seen = picture_of(impatient, true);
    then_pictures_match(before, seen, "while the holder is stopped");
    when_killed(child);
    OK(qshm_pause_job(impatient, "g/j", &the.err));
    ck_assert(seen_info().repairs == 1 && seen_info().jobs.used == 201);
    qshm_close(impatient);
    free(before);
    free(seen);
}

STORE_TEST(a_batch_that_is_stopped_between_holds_delays_changes_but_no_fire)
{
    ADD(JOB("g/j"), ONCE(NULL, 0));
    is_the_moment = batch_is_half_applied;
    pid_t child = when_child_works(add_200_jobs);
    qshm_store *impatient = given_impatient_handle();
    GIVES(QSHM_ETIMEOUT, qshm_remove_job(impatient, "new/0", &the.err));
    THEN_SAYS(given_text("%d", (int)child));
    THEN_RUNS("g/j@0");
    when_killed(child);
    OK(qshm_remove_job(impatient, "new/199", &the.err));
    ck_assert_uint_eq(seen_info().jobs.used, 199);
    qshm_close(impatient);
}

STORE_TEST(an_abandoned_batch_whose_file_is_lost_is_told_of_and_blocks_nothing)
{
    is_the_moment = batch_is_half_applied;
    when_killed(when_child_works(add_200_jobs));
    ck_assert_int_eq(unlink(given_text("%s/staged", the.dir)), 0);
    GIVES(QSHM_ECORRUPT, qshm_recover(the.store, &the.err));
    THEN_SAYS("batch");
    ADD(JOB("g/j"), EVERY(NULL, 10));
}

/* ---- Files that are not private, or not what they were ---- */

static qshm_status when_opening_is_tried(qshm_open_mode mode)
{
    qshm_options options = given_options(mode);
    options.timeout_ms = 50;
    qshm_store *store;
    qshm_status status = qshm_open(the.dir, &options, &store, &the.err);
    if (status == QSHM_OK)
        qshm_close(store);
    return status;
}

STORE_TEST(a_store_with_a_part_that_others_could_write_is_refused)
{
    const char *parts[] = {given_text("%s/settings", the.dir),
                           given_text("/dev/shm%s", seen_info().segment)};
    for (int i = 0; i < 2; i++) {
        ck_assert_int_eq(chmod(parts[i], 0620), 0);
        GIVES(QSHM_EPERM, when_opening_is_tried(QSHM_OPEN_EXISTING));
        ck_assert_int_eq(chmod(parts[i], 0600), 0);
    }
    const char *link = given_text("%s/journal.77", the.dir);
    ck_assert_int_eq(symlink("settings", link), 0);
    GIVES(QSHM_EPERM, when_opening_is_tried(QSHM_OPEN_EXISTING));
    unlink(link);
    GIVES(QSHM_EINVAL, qshm_open(parts[0], NULL, &(qshm_store *){NULL}, &the.err));
    GIVES(QSHM_EINVAL, qshm_open("", NULL, &(qshm_store *){NULL}, &the.err));
}

STORE_TEST(a_segment_of_another_layout_is_refused_by_its_number)
{
    the.store->header->mapping.layout++;
    GIVES(QSHM_EVERSION, when_opening_is_tried(QSHM_OPEN_EXISTING));
    THEN_SAYS(given_text("layout %d", LAYOUT_VERSION + 1));
    GIVES(QSHM_EVERSION, when_opening_is_tried(QSHM_OPEN_VIEW));
    the.store->header->mapping.layout--;
}

static void when_everything_is_listed(void)
{
    for (qshm_subject subject = QSHM_JOBS; subject <= QSHM_EVENTS; subject++) {
        const qshm_filter *filters[] = {FILTER(.extra_fires = true), FILTER(.soonest = 50),
                                        FILTER(.job = "g/1"),
                                        FILTER(.match = QSHM_EQUALS, .group = "g")};
        for (size_t i = 0; i < sizeof filters / sizeof(void *); i++) {
            qshm_cursor *cursor = seen_list(the.store, subject, filters[i]);
            qshm_item item;
            while (qshm_cursor_next(cursor, &item, NULL) == QSHM_OK)
                continue;
            qshm_cursor_close(cursor);
        }
    }
}

/* From the counts on. What lies before them is locks, which are the C library's. */
MEMORY_TEST(damaged_bytes_give_an_error_and_never_a_crash_or_a_hang)
{
    given_store(OPTIONS(.jobs = 64, .workers = 2, .calendars = 2, .data_bytes = 64 << 10));
    OK(qshm_add_calendar(the.store, WINDOW("c", 900, 999), 0, &the.err));
    given_many("g", 50, EVERY(NULL, 10, .calendar = "c", .data = given_data(200, 'd')));
    ADD(NULL, TRIGGER("h/follows-under-a-long-name", .job = "g/1", .after = "g/0"));
    ADD(SIZED(qshm_job, .key = "h/command", .argv = STRINGS("a", "b"), .env = STRINGS("A=1")),
        TRIGGER(NULL, .cron = "0 9 * * *", .zone = "UTC"));
    when_clock_is(10);
    COMPLETE(when_claimed());
    when_claimed();
    OK(qshm_remove_job(the.store, "g/7", &the.err));

    unsigned char *first = (unsigned char *)&the.store->header->counts;
    size_t size = (size_t)((unsigned char *)the.store->header + seen_info().segment_bytes - first);
    size_t seats = (size_t)((unsigned char *)the.store->seats - first);
    size_t seats_end = (size_t)((unsigned char *)the.store->duties - first);
    int tried = 0, found = 0;
    uint64_t random = 1;
    for (size_t at = 0; at < size; at++) {
        if (!first[at] || (at >= seats && at < seats_end) ||
            given_random(&random, given_long_run() ? 1 : 12))
            continue;
        unsigned char damage = (unsigned char)(1u << given_random(&random, 8));
        first[at] ^= damage;
        when_everything_is_listed();
        found += qshm_check(the.store, NULL, NULL, NULL) == QSHM_ECORRUPT;
        first[at] ^= damage;
        tried++;
    }
    ck_assert_int_gt(found, tried / 4);
}

#if defined(__x86_64__) && defined(__GLIBC__)
/* Two builds that differ here must not take each other's segments for damaged ones. */
TEST(a_layout_of_another_size_has_another_version)
{
    struct settings settings = {1, QSHM_SYNC, 1000, 1000, 1000, 1000, 1000, 1000, 64000, 1, 1024};
    static const uint64_t size_of_version[] = {[1] = 21159040};
    ck_assert_uint_eq(layout_size(&settings), size_of_version[LAYOUT_VERSION]);
}
#endif
