/* Limits: bad input is refused and changes nothing, and a full arena stops only new definitions. */
#include "support/given.h"

#include <stdlib.h>
#include <string.h>

#define REFUSED(call) GIVES(QSHM_EINVAL, call)
#define JOB_REFUSED(job) REFUSED(qshm_add(the.store, job, NULL, 0, &the.err))
#define TRIGGER_REFUSED(trigger) REFUSED(qshm_add(the.store, JOB("g/j"), trigger, 0, &the.err))
#define CALENDAR_REFUSED(...)                                                                      \
    REFUSED(qshm_add_calendar(the.store, SIZED(qshm_calendar, __VA_ARGS__), 0, &the.err))

static const char *letters(size_t count)
{
    static char text[QSHM_TEXT_MAX + 2];
    memset(text, 'x', sizeof text - 1);
    return text + sizeof text - 1 - count;
}

static qshm_bytes nested(size_t depth)
{
    static char bytes[2 * QSHM_DATA_DEPTH_MAX + 8];
    for (size_t i = 0; i < depth; i++) {
        bytes[2 * i] = '\x81';
        bytes[2 * i + 1] = '\xa0';
    }
    bytes[2 * depth] = '\xc0';
    return (qshm_bytes){bytes, 2 * depth + 1};
}

static void then_nothing_was_stored(void)
{
    qshm_info info = seen_info();
    ck_assert(!info.last_event && !info.jobs.used && !info.groups.used && !info.calendars.used);
}

MEMORY_TEST(malformed_keys_are_refused_by_every_call)
{
    const char *too_long = letters(QSHM_NAME_MAX + 1);
    char long_group[QSHM_KEY_MAX];
    strcat(strcpy(long_group, too_long), "/j"); /* NOLINT(clang-analyzer-security.*) */
    const char *keys[] = {NULL,     "",         "g/",           "/j",        "g/a\n",  "g/\x7f",
                          "g/\xff", "\xc0\xaf", "\xed\xa0\x80", "a\xc2\x85", too_long, long_group};
    qshm_status (*const calls[])(qshm_store *, const char *, qshm_error *) = {
        qshm_remove_job, qshm_remove_trigger, qshm_reset_job,     qshm_reset_trigger,
        qshm_pause_job,  qshm_resume_job,     qshm_pause_trigger, qshm_resume_trigger};
    for (size_t i = 0; i < sizeof keys / sizeof *keys; i++) {
        JOB_REFUSED(JOB(keys[i], .durable = true));
        REFUSED(qshm_get_job(the.store, keys[i], NULL, &the.err));
        REFUSED(qshm_run_now(the.store, keys[i], NULL, NULL, &the.err));
        for (size_t call = 0; call < sizeof calls / sizeof *calls; call++) {
            REFUSED(calls[call](the.store, keys[i], &the.err));
            GIVES(QSHM_ENOTFOUND, calls[call](the.store, "g/none", NULL));
        }
    }
    then_nothing_was_stored();
}

MEMORY_TEST(malformed_jobs_are_refused)
{
    REFUSED(qshm_add(the.store, NULL, NULL, 0, &the.err));
    REFUSED(qshm_add(the.store, JOB("g/j"), EVERY(NULL, 1), 1u << 20, &the.err));
    JOB_REFUSED(&(qshm_job){.key = "g/j"});
    JOB_REFUSED(SIZED(qshm_job, .key = "g/j"));
    JOB_REFUSED(SIZED(qshm_job, .key = "g/j", .argv = (const char *const[]){NULL}));
    JOB_REFUSED(JOB("g/j", .argv = STRINGS("true")));
    JOB_REFUSED(JOB("g/j", .env = STRINGS("NO_VALUE")));
    JOB_REFUSED(JOB("g/j", .queue = letters(QSHM_NAME_MAX + 1)));
    JOB_REFUSED(JOB("g/j", .description = letters(QSHM_TEXT_MAX + 1)));
    static const char *arguments[QSHM_STRINGS_MAX + 2];
    for (int i = 0; i <= QSHM_STRINGS_MAX; i++)
        arguments[i] = "a";
    JOB_REFUSED(SIZED(qshm_job, .key = "g/j", .argv = arguments));
    JOB_REFUSED(JOB("g/j", .timeout_ms = -1));
    JOB_REFUSED(JOB("g/j", .retries = -1));
    JOB_REFUSED(JOB("g/j", .retry_delay_ms = -1));
    JOB_REFUSED(JOB("g/j", .data = given_data(QSHM_DATA_MAX + 1, 0)));
    JOB_REFUSED(JOB("g/j", .data = nested(QSHM_DATA_DEPTH_MAX + 1)));
    JOB_REFUSED(JOB("g/j", .data = {"\x90", 1}));
    JOB_REFUSED(JOB("g/j", .data = {"\x80\x80", 2}));
    JOB_REFUSED(JOB("g/j", .data = {"\xdf\xff\xff\xff\xff", 5}));
    JOB_REFUSED(JOB("g/j", .data = {NULL, 5}));
    REFUSED(qshm_declare(the.store, "", JOB("g/j"), EVERY(NULL, 1), &the.err));
    then_nothing_was_stored();
}

MEMORY_TEST(malformed_triggers_and_calendars_are_refused)
{
    REFUSED(qshm_add(the.store, NULL, EVERY("g/t", 1), 0, &the.err));
    TRIGGER_REFUSED(TRIGGER(NULL, .cron = "61 * * * *"));
    THEN_SAYS("61");
    TRIGGER_REFUSED(TRIGGER(NULL, .cron = "0 * * * *", .zone = "Mars/Olympus"));
    THEN_SAYS("Mars/Olympus");
    TRIGGER_REFUSED(TRIGGER(NULL, .cron = "0 * * * *", .interval_ms = 1));
    TRIGGER_REFUSED(TRIGGER(NULL, .kind = 99));
    TRIGGER_REFUSED(TRIGGER(NULL, .kind = QSHM_AFTER));
    TRIGGER_REFUSED(TRIGGER(NULL, .after = "g/a", .after_on = 9));
    TRIGGER_REFUSED(TRIGGER(NULL, .interval_ms = -1));
    TRIGGER_REFUSED(TRIGGER(NULL, .start_ms = INT64_MAX));
    TRIGGER_REFUSED(EVERY(NULL, 1, .priority = 32768));
    TRIGGER_REFUSED(EVERY(NULL, 1, .jitter_ms = -1));
    TRIGGER_REFUSED(EVERY(NULL, 1, .misfire = 99));
    TRIGGER_REFUSED(EVERY(NULL, 1, .data = given_data(QSHM_DATA_MAX + 1, 0)));
    TRIGGER_REFUSED(EVERY(NULL, 1, .calendar = letters(QSHM_NAME_MAX + 1)));
    CALENDAR_REFUSED(.kind = QSHM_CALENDAR_WEEKLY, .days = 1);
    CALENDAR_REFUSED(.name = "c");
    CALENDAR_REFUSED(.name = "c", .kind = QSHM_CALENDAR_WEEKLY, .days = 1, .zone = "Mars/Olympus");
    REFUSED(qshm_pause_job_groups(the.store, 99, "g", &the.err));
    REFUSED(qshm_pause_job_groups(the.store, QSHM_EQUALS, NULL, &the.err));
    REFUSED(qshm_limit_queue(the.store, "", 1, &the.err));
    REFUSED(qshm_add_calendar(the.store, NULL, 0, &the.err));
    REFUSED(qshm_replace_trigger(the.store, "g/t", NULL, &the.err));
    REFUSED(qshm_get_info(the.store, &(qshm_info){0}, &the.err));
    GIVES(QSHM_EMISUSE, qshm_complete(NULL, NULL, &the.err));
    qshm_store *store;
    REFUSED(qshm_open(given_text("%s/other", test_dir()), OPTIONS(.workers = UINT32_MAX), &store,
                      &the.err));
    qshm_cursor *cursor;
    REFUSED(qshm_list(the.store, 99, NULL, &cursor, &the.err));
    then_nothing_was_stored();
}

STORE_TEST(definitions_right_at_the_limits_are_kept_and_run)
{
    char key[QSHM_KEY_MAX + 1];
    memcpy(key, letters(QSHM_KEY_MAX), sizeof key);
    key[QSHM_NAME_MAX] = '/';
    ADD(JOB(key, .recover = true, .persist_data = true, .data = given_data(QSHM_DATA_MAX, 'd'),
            .description = letters(QSHM_TEXT_MAX - 1000)),
        EVERY(NULL, 10, .data = nested(QSHM_DATA_DEPTH_MAX),
              .description = letters(QSHM_TEXT_MAX - 1000)));
    when_clock_is(10);
    when_claimed();
    when_worker_dies();
    const qshm_run *run = when_claimed();
    ck_assert_str_eq(run->trigger, key);
    ck_assert_uint_eq(run->data.length, QSHM_DATA_MAX + 2 * QSHM_DATA_DEPTH_MAX);
    COMPLETE(run, .data = given_data(QSHM_DATA_MAX, 'e'), .message = letters(QSHM_TEXT_MAX));
    THEN_DATA(seen_job(key)->job->data, given_data(QSHM_DATA_MAX, 'e'));
    FOR_EACH (item, QSHM_RUNS, NULL)
        if (item.run->outcome == QSHM_OUTCOME_OK)
            ck_assert_uint_eq(strlen(item.run->message), QSHM_MESSAGE_MAX);
}

STORE_TEST(chains_and_dates_are_taken_up_to_their_limits)
{
    static qshm_date dates[QSHM_DATES_MAX + 1];
    for (int i = 0; i <= QSHM_DATES_MAX; i++)
        dates[i] = (qshm_date){(int16_t)(2028 + i / 28), 1, (uint8_t)(1 + i % 28)};
    qshm_calendar chain[QSHM_CHAIN_MAX + 1];
    for (int i = 0; i <= QSHM_CHAIN_MAX; i++)
        chain[i] = *SIZED(qshm_calendar, .kind = QSHM_CALENDAR_MONTHLY, .days = 2u << i,
                          .zone = "UTC", .base = i < QSHM_CHAIN_MAX ? chain + i + 1 : NULL);
    chain[0].name = "chain";
    REFUSED(qshm_add_calendar(the.store, chain, 0, &the.err));
    chain[QSHM_CHAIN_MAX - 1].base = chain;
    REFUSED(qshm_add_calendar(the.store, chain, 0, &the.err));
    chain[QSHM_CHAIN_MAX - 1].base = NULL;
    OK(qshm_add_calendar(the.store, chain, 0, &the.err));

    qshm_calendar holidays = *SIZED(qshm_calendar, .name = "holidays", .dates = dates,
                                    .kind = QSHM_CALENDAR_HOLIDAY, .date_count = QSHM_DATES_MAX);
    OK(qshm_add_calendar(the.store, &holidays, 0, &the.err));
    holidays.date_count++;
    REFUSED(qshm_add_calendar(the.store, &holidays, QSHM_REPLACE, &the.err));
}

STORE_TEST(a_job_has_followers_up_to_the_limit)
{
    ADD(JOB("h/a"), ONCE(NULL, 0));
    given_many("g", QSHM_FOLLOWERS_MAX, TRIGGER(NULL, .after = "h/a", .data = DATA("k", "v")));
    GIVES(QSHM_EFULL,
          qshm_add(the.store, JOB("g/more"), TRIGGER(NULL, .after = "h/a"), 0, &the.err));
    THEN_SAYS("64");

    ck_assert_int_eq(when_all_run(), 1 + QSHM_FOLLOWERS_MAX);
}

MEMORY_TEST(a_worker_serves_queues_and_acquires_runs_up_to_the_limits)
{
    given_store(OPTIONS(.queues = 2 * QSHM_WORKER_QUEUES_MAX));
    static char names[QSHM_WORKER_QUEUES_MAX + 1][2 + QSHM_NAME_MAX];
    const char *queues[QSHM_WORKER_QUEUES_MAX + 2] = {0};
    qshm_worker *worker;
    REFUSED(qshm_worker_open(the.store, queues, &worker, &the.err));
    for (int i = 0; i <= QSHM_WORKER_QUEUES_MAX; i++) {
        memcpy(names[i], given_text("%0*d", QSHM_NAME_MAX, i), QSHM_NAME_MAX);
        queues[i] = names[i];
        ADD(JOB(given_text("g/%d", i), .queue = names[i]), ONCE(NULL, 0));
    }
    REFUSED(qshm_worker_open(the.store, queues, &worker, &the.err));
    OK(qshm_worker_open(the.store, queues + 1, &worker, &the.err));
    const qshm_run *runs[QSHM_ACQUIRE_MAX + 1];
    size_t count;
    REFUSED(qshm_acquire(worker, T0, 0, runs, QSHM_ACQUIRE_MAX + 1, &count, &the.err));
    OK(qshm_acquire(worker, T0, 0, runs, QSHM_ACQUIRE_MAX, &count, &the.err));
    ck_assert_uint_eq(count, QSHM_ACQUIRE_MAX);
    OK(qshm_worker_close(worker, &the.err));
    THEN_STATE("g/1", "waiting");
}

#define UNTIL_FULL(i, call)                                                                        \
    do {                                                                                           \
        qshm_status status = QSHM_OK;                                                              \
        for (int(i) = 0; status == QSHM_OK; (i)++)                                                 \
            status = (call);                                                                       \
        GIVES(QSHM_EFULL, status);                                                                 \
    } while (0)

#define THEN_FULL(arena)                                                                           \
    ck_assert(seen_info().arena.used == seen_info().arena.limit && the.err.hint[0])

STORE_TEST(each_full_arena_says_so_and_has_room_again_after_a_removal)
{
    given_store(OPTIONS(.jobs = 20, .triggers = 30, .groups = 5, .queues = 6, .calendars = 3));
    UNTIL_FULL(i, qshm_add(the.store, JOB(given_text("g/%d", i)), EVERY(NULL, 1), 0, &the.err));
    THEN_FULL(jobs);
    THEN_SAYS("20 jobs");
    UNTIL_FULL(
        i, qshm_add(the.store, NULL, EVERY(given_text("g/t%d", i), 1, .job = "g/0"), 0, &the.err));
    THEN_FULL(triggers);
    UNTIL_FULL(i, qshm_pause_job_groups(the.store, QSHM_EQUALS, given_text("h%d", i), &the.err));
    THEN_FULL(groups);
    UNTIL_FULL(i, qshm_limit_queue(the.store, given_text("q%d", i), 1, &the.err));
    THEN_FULL(queues);
    UNTIL_FULL(i, qshm_add_calendar(the.store, WINDOW(given_text("c%d", i), 1, 2), 0, &the.err));
    THEN_FULL(calendars);

    REPLACE(JOB("g/1", .description = "replaced while full"), EVERY(NULL, 2));
    OK(qshm_replace_trigger(the.store, "g/t0", EVERY("g/renamed", 1, .job = "g/0"), &the.err));
    OK(qshm_remove_job(the.store, "g/2", &the.err));
    OK(qshm_resume_job_groups(the.store, QSHM_EQUALS, "h0", &the.err));
    OK(qshm_limit_queue(the.store, "q0", 0, &the.err));
    OK(qshm_remove_calendar(the.store, "c0", &the.err));
    OK(qshm_add_calendar(the.store, WINDOW("new", 5, 6), 0, &the.err));
    ADD(JOB("new/j", .queue = "new"), EVERY(NULL, 1, .calendar = "new"));
}

MEMORY_TEST(workers_fill_their_arena_and_each_can_still_start_a_run)
{
    given_store(OPTIONS(.workers = 4));
    ADD(JOB("g/j", .allow_overlap = true),
        TRIGGER(NULL, .start_ms = 1, .interval_ms = 1, .misfire = QSHM_MISFIRE_IGNORE));
    const qshm_run *run;
    UNTIL_FULL(i, qshm_claim(the.worker, 0, &run, &the.err));
    GIVES(QSHM_EFULL, qshm_acquire(the.worker, T0, 0, &run, 1, &(size_t){0}, &the.err));
    qshm_worker *workers[4];
    UNTIL_FULL(i, qshm_worker_open(the.store, STRINGS("q"), workers + i, &the.err));
    THEN_FULL(workers);
    for (int i = 0; i < 3; i++)
        ck_assert_ptr_nonnull(when_claimed_by(workers[i]));
    for (int i = 0; i < 3; i++)
        OK(qshm_worker_close(workers[i], &the.err));
}

/* Leaves no room for data, nor for any trigger. */
static void given_all_is_full(void)
{
    for (size_t length = 8192; length >= 8; length /= 2)
        UNTIL_FULL(i, qshm_add(the.store, NULL,
                               ONCE(given_text("g/fill-%zu-%d", length, i), 9999, .job = "g/filler",
                                    .data = given_data(length, (char)i)),
                               0, &the.err));
    UNTIL_FULL(i, qshm_add(the.store, NULL, ONCE(given_text("g/%d", i), 9999, .job = "g/filler"), 0,
                           &the.err));
}

STORE_TEST(a_full_store_still_fires_completes_retries_and_recovers)
{
    given_store(OPTIONS(.jobs = 4, .triggers = 200, .workers = 4, .data_bytes = 256 << 10));
    ADD(JOB("g/filler", .durable = true, .queue = "unserved"), NULL);
    ADD(JOB("g/j", .recover = true, .retries = 3, .persist_data = true, .data = DATA("k", "a")),
        EVERY("g/a-trigger-whose-name-is-too-long-to-be-kept-in-its-slot", 10,
              .data = given_data(5000, 't')));
    ADD(JOB("g/follower"), TRIGGER(NULL, .after = "g/j"));
    given_all_is_full();

    when_clock_is(10);
    when_claimed();
    when_worker_dies();
    const qshm_run *run = when_claimed();
    ck_assert(run->cause == QSHM_CAUSE_RECOVERY && run->data.length > 5000);
    COMPLETE(run, .data = given_data(QSHM_DATA_MAX, 'r'));
    ck_assert_int_eq(seen_last_run("g/j").outcome, QSHM_OUTCOME_FAILED);
    THEN_DATA(seen_job("g/j")->job->data, DATA("k", "a"));
    when_clock_is(19);
    THEN_RUNS("g/j@10:retry#3 g/follower@19:after#1");

    UNTIL_FULL(i, qshm_run_now(the.store, "g/filler", NULL, NULL, &the.err));
    when_clock_is(20);
    when_claimed();
    when_worker_dies();
    run = when_claimed();
    ck_assert_int_eq(run->cause, QSHM_CAUSE_RECOVERY);
    COMPLETE(run, .instruction = QSHM_THEN_ERROR_ALL_TRIGGERS, .message = letters(3000));
    ck_assert_uint_eq(seen_info().error_triggers, 1);
}

MEMORY_TEST(replacing_data_of_random_sizes_leaks_nothing_and_never_fragments)
{
    enum { JOBS = 16 };
    given_store(OPTIONS(.jobs = JOBS, .data_bytes = (JOBS + 8) * (QSHM_DATA_MAX * 5 / 4)));
    uint64_t empty = seen_info().data_bytes.used, random = 1;
    for (int i = given_long_run() ? 1000000 : 20000; i--;) {
        const char *key = given_text("g/%u", given_random(&random, JOBS));
        size_t length = 8 + given_random(&random, (QSHM_DATA_MAX - 7) >> given_random(&random, 8));
        qshm_bytes data = given_data(length, (char)i);
        if (i % 2) {
            REPLACE(JOB(key, .durable = true, .persist_data = true, .data = data), NULL);
        } else {
            REPLACE(JOB(key, .durable = true, .persist_data = true), ONCE(NULL, 0));
            COMPLETE(when_claimed(), .data = data);
        }
        if (!seen_same_data(seen_job(key)->job->data, data))
            ck_abort_msg("%s lost its %zu bytes, %d rounds from the end", key, length, i);
    }
    OK(qshm_clear(the.store, &the.err));
    ck_assert_uint_eq(seen_info().data_bytes.used, empty);
}

MEMORY_TEST(zones_are_let_go_with_their_triggers)
{
    static const char *const regions[] = {"Etc/GMT+%d", "Etc/GMT-%d"};
    uint64_t empty = seen_info().data_bytes.used;
    for (int i = 0; i < 24; i++)
        ADD(JOB(given_text("g/%d", i)),
            TRIGGER(NULL, .cron = "0 12 * * *", .zone = given_text(regions[i % 2], 1 + i / 2)));
    THEN_NEXT("g/0", 13 * 3600);
    OK(qshm_clear(the.store, &the.err));
    ck_assert_uint_eq(seen_info().data_bytes.used, empty);
}

MEMORY_TEST(the_default_store_has_the_promised_room_within_16_mib)
{
    given_store(OPTIONS());
    qshm_info info = seen_info();
    ck_assert(info.jobs.limit >= 4096 && info.triggers.limit >= 8192);
    ck_assert_uint_le(info.segment_bytes, 16 << 20);
}
