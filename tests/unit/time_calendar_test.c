/* The six calendars, their chains, and the bounds on a search through them. */
#include "unit/time_case.h"

#include <stdlib.h>
#include <time.h>

#define UTC .zone = "UTC"
#define EVERY(ms, from) TRIGGER(.interval_ms = (ms), .start_ms = instant(from))

TEST(departure_daily_calendar_midnight)
{
    qshm_calendar *calendar = CALENDAR(DAILY, UTC, .from_ms = 8 * HOUR_MS, .to_ms = 16 * HOUR_MS);
    ck_assert_str_eq(first_fires(EVERY(8 * HOUR_MS, "2027-01-01"), calendar, 2),
                     "2027-01-01T00:00:00Z 2027-01-02T00:00:00Z");
    calendar->invert = true;
    ck_assert_str_eq(first_fires(EVERY(8 * HOUR_MS, "2027-01-01"), calendar, 2),
                     "2027-01-01T08:00:00Z 2027-01-01T16:00:00Z");
}

TEST(departure_an_annual_day_that_the_base_excludes_is_kept)
{
    qshm_calendar *calendar =
        CALENDAR(ANNUAL, UTC, DATES({2027, 12, 25}), .base = CALENDAR(WEEKLY, UTC, .days = 1 << 6));
    ck_assert_str_eq(first_fires(EVERY(DAY_MS, "2028-12-24"), calendar, 2),
                     "2028-12-24T00:00:00Z 2028-12-26T00:00:00Z");
}

TEST(a_cron_calendar_excludes_whole_seconds_or_with_five_fields_whole_minutes)
{
    ck_assert_str_eq(
        first_fires(EVERY(1, "2027-01-01"), CALENDAR(CRON, UTC, .cron = "0 0 0 * * ?"), 1),
        "2027-01-01T00:00:01Z");
    ck_assert_str_eq(
        first_fires(EVERY(1, "2027-01-01"), CALENDAR(CRON, UTC, .cron = "0 0 * * *"), 1),
        "2027-01-01T00:01:00Z");
}

/* Each calendar beside what it means, in the terms of libc's local time. */
static bool is_excluded(int which, const struct tm *at)
{
    int minute = at->tm_hour * 60 + at->tm_min, month = at->tm_mon + 1;
    switch (which) {
    case 0:
        return (month == 2 && at->tm_mday == 29) || (month == 3 && at->tm_mday <= 2);
    case 1:
        return at->tm_mday >= 30 || at->tm_mday == 2;
    case 2:
        return at->tm_wday == 6 || at->tm_wday == 0;
    case 3:
        return minute >= 60 && minute < 150;
    case 4:
        return minute >= 22 * 60 || minute < 135;
    case 5:
        return at->tm_year == 128 && month == 10 &&
               (at->tm_mday == 1 || at->tm_mday == 29 || at->tm_mday == 31);
    case 6:
        return at->tm_hour == 2 && at->tm_min < 45;
    case 7:
        return at->tm_hour >= 23 || at->tm_hour <= 1;
    case 8:
        return at->tm_year == 128 && month <= 4 && at->tm_mday >= 20;
    default:
        return is_excluded(2, at) || at->tm_sec < 30;
    }
}

static const char *const zones[] = {"Europe/Berlin", "America/Santiago", "Australia/Lord_Howe"};

TEST_EACH(skipping_a_stretch_agrees_with_testing_each_slot_across_clock_changes, zones)
{
    qshm_calendar *weekend = CALENDAR(WEEKLY, .days = 0x41);
    qshm_calendar *calendars[] = {
        CALENDAR(ANNUAL, DATES({0, 2, 29}, {0, 3, 1}, {0, 3, 2})),
        CALENDAR(MONTHLY, .days = 3u << 30 | 1 << 2),
        weekend,
        CALENDAR(DAILY, .from_ms = HOUR_MS, .to_ms = 150 * MINUTE_MS - 1),
        CALENDAR(DAILY, .from_ms = 22 * HOUR_MS, .to_ms = 135 * MINUTE_MS - 1),
        CALENDAR(HOLIDAY, DATES({2028, 10, 31}, {2028, 10, 1}, {2027, 10, 2}, {2028, 10, 29},
                                {2028, 10, 1})),
        CALENDAR(CRON, .cron = "0-44 2 * * *"),
        CALENDAR(CRON, .cron = "* * 23-1 ? * *"),
        CALENDAR(CRON, .cron = "* * * 20-31 1-4 ? 2028"),
        CALENDAR(CRON, .cron = "0-29 * * * * ?", .base = weekend),
    };
    setenv("TZ", zones[_i], 1);
    tzset();
    qshm_trigger trigger = EVERY(607 * SECOND_MS, "2028-01-01");
    for (int which = 0; which < 10; which++) {
        calendars[which]->zone = zones[_i];
        struct time_case *it = given_at_first_fire(trigger, calendars[which]);
        for (int64_t slot = trigger.start_ms, end = instant("2029-02-01"); slot < end;
             slot += trigger.interval_ms) {
            struct tm local;
            if (is_excluded(which, localtime_r(&(time_t){slot / 1000}, &local)))
                continue;
            if (it->progress.next_ms != slot)
                ck_abort_msg("calendar %d: %lld, and not %lld", which,
                             (long long)it->progress.next_ms, (long long)slot);
            settle(it, progress_fire(&it->progress, &it->timeline));
        }
    }
}

TEST(each_layer_has_its_own_zone)
{
    qshm_calendar *calendar =
        CALENDAR(HOLIDAY, .zone = "Asia/Tokyo", DATES({2027, 1, 1}),
                 .base = CALENDAR(HOLIDAY, .zone = "America/New_York", DATES({2027, 1, 1})));
    ck_assert_str_eq(first_fires(EVERY(HOUR_MS, "2026-12-31T14:00Z"), calendar, 2),
                     "2026-12-31T14:00:00Z 2027-01-02T05:00:00Z");
}

TEST(years_of_excluded_milliseconds_are_skipped_in_one_call)
{
    struct time_case *it = given_at_first_fire(EVERY(1, "2027-01-01"),
                                               CALENDAR(CRON, .cron = "* * * * * ? 2027-2050"));
    ck_assert_int_eq(it->progress.next_ms, instant("2051-01-01"));
    ck_assert_int_eq(it->calls, 1);
}

TEST(a_long_search_is_cut_into_calls_and_finds_its_time)
{
    qshm_calendar *calendar =
        CALENDAR(CRON, .cron = "0 * * * 1,2 ?",
                 .base = CALENDAR(MONTHLY, .base = CALENDAR(WEEKLY, .days = 0)));
    struct time_case *it = given_compiled(EVERY(MINUTE_MS, "2027-01-01"), calendar);
    ck_assert_int_eq(progress_seek(&it->progress, &it->timeline, 0), SEARCH_PENDING);
    ck_assert_int_gt(it->progress.next_ms, instant("2027-01-01"));
    ck_assert_int_eq(settle(it, SEARCH_PENDING), SEARCH_FOUND);
    ck_assert_int_eq(it->progress.next_ms, instant("2027-03-01"));
    ck_assert_int_eq(it->progress.searching, 0);
    ck_assert_int_eq(it->progress.search_rounds, 0);
}

TEST(a_trigger_that_is_excluded_for_ever_is_settled_in_a_bounded_number_of_calls)
{
    const qshm_calendar *calendars[] = {
        CALENDAR(WEEKLY, UTC, .days = 0x7f),
        CALENDAR(MONTHLY, UTC, .days = ~1u),
        CALENDAR(DAILY, UTC, .to_ms = DAY_MS),
        CALENDAR(CRON, UTC, .cron = "0 * * * * ?"),
        CALENDAR(WEEKLY, UTC, .days = 0x41, .base = CALENDAR(CRON, UTC, .cron = "* * * * MON-FRI")),
    };
    qshm_trigger trigger =
        TRIGGER(.cron = "* * * * *", .zone = "Europe/Berlin", .start_ms = instant("2027-01-01"));
    for (int i = 0; i < 5; i++) {
        struct time_case *it = given_compiled(trigger, calendars[i]);
        enum search result = settle(it, progress_seek(&it->progress, &it->timeline, 0));
        ck_assert(result == SEARCH_ENDED || result == SEARCH_GAVE_UP);
        ck_assert_int_eq(it->progress.next_ms, 0);
        ck_assert_int_le(it->calls, 401);
    }
    then_preview_fails(trigger, calendars[3], QSHM_ENEVER, "no time that its calendar allows");
}

static void then_refused(const qshm_calendar *calendar, const char *cause)
{
    then_preview_fails(TRIGGER(.interval_ms = 1), calendar, QSHM_EINVAL, cause);
}

TEST(a_bad_calendar_is_refused_with_its_cause)
{
    then_refused(&(qshm_calendar){.size = sizeof(qshm_calendar)}, "no kind of calendar");
    then_refused(&(qshm_calendar){.kind = QSHM_CALENDAR_WEEKLY}, "has size 0");
    then_refused(CALENDAR(WEEKLY, .days = 0x80), "does not exist");
    then_refused(CALENDAR(MONTHLY, .days = 1), "does not exist");
    then_refused(CALENDAR(WEEKLY, .invert = true), "weekly takes no invert");
    then_refused(CALENDAR(HOLIDAY, .days = 2), "takes no days");
    then_refused(CALENDAR(MONTHLY, DATES({2027, 1, 1})), "takes no dates");
    then_refused(CALENDAR(ANNUAL, .cron = "@daily"), "takes no cron expression");
    then_refused(CALENDAR(ANNUAL, DATES({0, 2, 30})), "no year has the date 02-30");
    then_refused(CALENDAR(HOLIDAY, DATES({2027, 2, 29})), "2027-02-29 is not a date");
    then_refused(CALENDAR(HOLIDAY, DATES({27, 1, 1})), "from 1970 to 9999");
    then_refused(CALENDAR(HOLIDAY, .date_count = 1), "no dates");
    then_refused(CALENDAR(DAILY, .to_ms = 0), "no part of a day");
    then_refused(CALENDAR(DAILY, .to_ms = DAY_MS + 1), "no part of a day");
    then_refused(CALENDAR(CRON, .cron = NULL), "needs an expression");
    then_refused(CALENDAR(CRON, .cron = "* * 30 2 *"), "has such a day");
    then_refused(CALENDAR(WEEKLY, .base = CALENDAR(WEEKLY, .zone = "Nowhere")),
                 "unknown time zone");
}

TEST(a_chain_has_limits_on_its_length_and_its_dates)
{
    static qshm_date dates[QSHM_DATES_MAX];
    qshm_calendar chain[QSHM_CHAIN_MAX + 1];
    for (int i = 0; i < QSHM_DATES_MAX; i++) {
        struct date date = date_of(day_of(2027, 1, 1) + i);
        dates[i] = (qshm_date){(int16_t)date.year, (uint8_t)date.month, (uint8_t)date.day};
    }
    const size_t share = QSHM_DATES_MAX / QSHM_CHAIN_MAX;
    for (size_t i = 0; i < QSHM_CHAIN_MAX; i++)
        chain[i] = *CALENDAR(HOLIDAY, UTC, .dates = dates + i * share, .date_count = share,
                             .base = &chain[i + 1]);
    chain[QSHM_CHAIN_MAX] = *CALENDAR(WEEKLY, UTC);
    then_refused(chain, "more than 8 calendars");
    chain[QSHM_CHAIN_MAX - 1].base = NULL;
    ck_assert_int_eq(given_at_first_fire(EVERY(1, "2027-01-01"), chain)->progress.next_ms,
                     instant("2027-01-01") + QSHM_DATES_MAX * DAY_MS);
    chain[0].date_count++;
    then_refused(chain, "more than 2048 dates");
    chain[QSHM_CHAIN_MAX].base = &chain[QSHM_CHAIN_MAX];
    then_refused(&chain[QSHM_CHAIN_MAX], "circle");
}
