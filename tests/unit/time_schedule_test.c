/* The kinds of trigger: their slots, their ends, and what the clock changes do to them. */
#include "unit/time_case.h"

#include <stdlib.h>
#include <string.h>

#define BERLIN .zone = "Europe/Berlin"
#define UTC .zone = "UTC"
#define FROM(text) .start_ms = instant(text)

TEST(a_simple_trigger_without_an_interval_fires_once)
{
    for (int count = 0; count <= 1; count++)
        ck_assert_str_eq(first_fires(TRIGGER(FROM("2027-01-01"), .count = count), NULL, 5),
                         "2027-01-01T00:00:00Z");
    ck_assert_str_eq(first_fires(TRIGGER(FROM("2027-01-01"), .kind = QSHM_BOOT), NULL, 5),
                     "2027-01-01T00:00:00Z");
}

TEST(an_after_trigger_has_no_times)
{
    struct time_case *it = given_compiled(TRIGGER(.after = "backup"), NULL);
    ck_assert_int_eq(progress_seek(&it->progress, &it->timeline, 0), SEARCH_ENDED);
    then_preview_fails(TRIGGER(.after = "backup"), NULL, QSHM_ENEVER, "no times of its own");
}

static const qshm_trigger each_kind_daily[] = {
    {.size = sizeof(qshm_trigger), .interval_ms = DAY_MS},
    {.size = sizeof(qshm_trigger), UTC, .cron = "0 0 * * *"},
    {.size = sizeof(qshm_trigger), UTC, .unit = QSHM_DAYS},
    {.size = sizeof(qshm_trigger), UTC, .weekdays = 0x7f, .interval_ms = DAY_MS},
};

TEST_EACH(count_is_the_number_of_fires_in_all, each_kind_daily)
{
    qshm_trigger trigger = each_kind_daily[_i];
    trigger.start_ms = instant("2027-01-01");
    trigger.count = 2;
    ck_assert_str_eq(first_fires(trigger, NULL, 5), "2027-01-01T00:00:00Z 2027-01-02T00:00:00Z");
}

TEST_EACH(departure_end_tie, each_kind_daily)
{
    qshm_trigger trigger = each_kind_daily[_i];
    trigger.start_ms = instant("2027-01-01");
    trigger.end_ms = instant("2027-01-02");
    ck_assert_str_eq(first_fires(trigger, NULL, 5), "2027-01-01T00:00:00Z 2027-01-02T00:00:00Z");
    trigger.end_ms--;
    ck_assert_str_eq(first_fires(trigger, NULL, 5), "2027-01-01T00:00:00Z");
}

TEST_EACH(every_schedule_ends_with_the_year_9999, each_kind_daily)
{
    qshm_trigger trigger = each_kind_daily[_i];
    trigger.start_ms = instant("9999-12-30");
    ck_assert_str_eq(first_fires(trigger, NULL, 5), "9999-12-30T00:00:00Z 9999-12-31T00:00:00Z");
}

TEST_EACH(only_a_simple_trigger_loses_a_repeat_to_its_calendar, each_kind_daily)
{
    qshm_trigger trigger = each_kind_daily[_i];
    trigger.start_ms = instant("2027-01-01");
    trigger.count = 2;
    ck_assert_str_eq(first_fires(trigger, CALENDAR(MONTHLY, UTC, .days = 1 << 2), 5),
                     _i ? "2027-01-01T00:00:00Z 2027-01-03T00:00:00Z" : "2027-01-01T00:00:00Z");
}

TEST_EACH(a_seek_is_strict_and_respects_the_fires_already_made, each_kind_daily)
{
    qshm_trigger trigger = each_kind_daily[_i];
    trigger.start_ms = instant("2027-01-01");
    trigger.count = 100;
    struct time_case *it = given_compiled(trigger, NULL);
    it->progress.times_fired = 99;
    ck_assert_int_eq(progress_seek(&it->progress, &it->timeline, instant("2027-02-01")),
                     SEARCH_FOUND);
    ck_assert_int_eq(it->progress.next_ms, instant("2027-02-02"));
    ck_assert_int_eq(progress_fire(&it->progress, &it->timeline), SEARCH_ENDED);
    ck_assert_int_eq(it->progress.previous_ms, instant("2027-02-02"));
    ck_assert_int_eq(it->progress.next_ms, 0);
    ck_assert_int_eq(progress_seek(&it->progress, &it->timeline, 0), SEARCH_ENDED);
}

TEST(departure_daily_end)
{
    qshm_trigger trigger =
        TRIGGER(UTC, FROM("2027-01-01"), .end_ms = instant("2027-01-01T10:30Z"),
                .from_ms = 9 * HOUR_MS, .to_ms = 17 * HOUR_MS, .interval_ms = HOUR_MS);
    ck_assert_str_eq(first_fires(trigger, NULL, 5), "2027-01-01T09:00:00Z 2027-01-01T10:00:00Z");
}

TEST(departure_sub_second)
{
    int64_t nine = instant("2027-01-01T09:00Z");
    ck_assert_str_eq(
        first_fires(TRIGGER(UTC, .cron = "* * * * * ?", .start_ms = nine + 1), NULL, 1),
        "2027-01-01T09:00:01Z");
    qshm_trigger daily =
        TRIGGER(UTC, .start_ms = nine - 1, .to_ms = 9 * HOUR_MS, .interval_ms = HOUR_MS);
    ck_assert_str_eq(first_fires(daily, NULL, 2), "2027-01-01T09:00:00Z 2027-01-02T00:00:00Z");
    ck_assert_str_eq(first_fires(TRIGGER(UTC, .unit = QSHM_MONTHS, .start_ms = nine + 7), NULL, 2),
                     "2027-01-01T09:00:00.007Z 2027-02-01T09:00:00.007Z");
}

/* Berlin skips 02:00 to 03:00 on 28 March 2027, and has that hour twice on 31 October. */
TEST(departure_near_transition_for_calendar_intervals)
{
    ck_assert_str_eq(
        first_fires(TRIGGER(BERLIN, .unit = QSHM_DAYS, FROM("2027-03-27T02:30+01:00")), NULL, 3),
        "2027-03-27T01:30:00Z 2027-03-28T01:00:00Z 2027-03-29T00:30:00Z");
    ck_assert_str_eq(
        first_fires(TRIGGER(BERLIN, .unit = QSHM_DAYS, FROM("2027-10-30T02:30+02:00")), NULL, 3),
        "2027-10-30T00:30:00Z 2027-10-31T00:30:00Z 2027-11-01T01:30:00Z");
    ck_assert_str_eq(
        first_fires(TRIGGER(BERLIN, .unit = QSHM_WEEKS, FROM("2027-10-31T02:30+01:00")), NULL, 2),
        "2027-10-31T01:30:00Z 2027-11-07T01:30:00Z");
    ck_assert_str_eq(
        first_fires(TRIGGER(BERLIN, .unit = QSHM_MONTHS, FROM("2027-02-28T02:30+01:00")), NULL, 3),
        "2027-02-28T01:30:00Z 2027-03-28T01:00:00Z 2027-04-28T00:30:00Z");
}

TEST(departure_near_transition_for_daily_intervals)
{
    qshm_trigger trigger = TRIGGER(BERLIN, FROM("2027-03-28"), .from_ms = 90 * MINUTE_MS,
                                   .to_ms = 210 * MINUTE_MS, .interval_ms = 40 * MINUTE_MS);
    ck_assert_str_eq(first_fires(trigger, NULL, 3),
                     "2027-03-28T00:30:00Z 2027-03-28T01:00:00Z 2027-03-28T01:30:00Z");
    trigger.start_ms = instant("2027-10-31");
    ck_assert_str_eq(first_fires(trigger, NULL, 3),
                     "2027-10-31T00:10:00Z 2027-10-31T00:50:00Z 2027-10-31T02:30:00Z");
}

TEST(a_simple_trigger_counts_real_time_across_a_clock_change)
{
    ck_assert_str_eq(
        first_fires(TRIGGER(BERLIN, .interval_ms = DAY_MS, FROM("2027-03-27T12:00Z")), NULL, 2),
        "2027-03-27T12:00:00Z 2027-03-28T12:00:00Z");
}

TEST(a_day_that_a_month_has_cut_stays_cut)
{
    ck_assert_str_eq(first_fires(TRIGGER(UTC, .unit = QSHM_MONTHS, FROM("2027-01-31")), NULL, 3),
                     "2027-01-31T00:00:00Z 2027-02-28T00:00:00Z 2027-03-28T00:00:00Z");
    ck_assert_str_eq(
        first_fires(TRIGGER(UTC, .unit = QSHM_YEARS, .every = 4, FROM("2092-02-29")), NULL, 4),
        "2092-02-29T00:00:00Z 2096-02-29T00:00:00Z 2100-02-28T00:00:00Z 2104-02-28T00:00:00Z");
}

TEST_TIMES(a_far_month_is_where_stepping_one_by_one_leads, 60)
{
    int every = _i + 1;
    for (int start = 0; start < 48; start++) {
        int month = 2027 * 12 + start, day = month_length(month / 12, month % 12 + 1);
        struct time_case *it = given_at_first_fire(
            TRIGGER(.unit = QSHM_MONTHS, .every = every,
                    .start_ms = day_of(month / 12, month % 12 + 1, day) * DAY_MS),
            NULL);
        for (int step = 0; step < 100; step++) {
            month += every;
            day = (int)earlier(day, month_length(month / 12, month % 12 + 1));
            progress_fire(&it->progress, &it->timeline);
            if (it->progress.next_ms != day_of(month / 12, month % 12 + 1, day) * DAY_MS)
                ck_abort_msg("every %d months from month %d: step %d", every, start, step);
        }
    }
}

TEST(a_daily_window_defaults_to_the_rest_of_every_day)
{
    ck_assert_str_eq(first_fires(TRIGGER(UTC, FROM("2027-01-01"), .from_ms = 22 * HOUR_MS,
                                         .interval_ms = HOUR_MS),
                                 NULL, 3),
                     "2027-01-01T22:00:00Z 2027-01-01T23:00:00Z 2027-01-02T22:00:00Z");
    ck_assert_str_eq(first_fires(TRIGGER(UTC, FROM("2027-01-01"), .weekdays = 1 << 5,
                                         .to_ms = DAY_MS, .interval_ms = 12 * HOUR_MS),
                                 NULL, 3),
                     "2027-01-01T00:00:00Z 2027-01-01T12:00:00Z 2027-01-08T00:00:00Z");
}

TEST(a_trigger_without_a_zone_gets_the_callers)
{
    setenv("TZ", "Asia/Tokyo", 1);
    ck_assert_str_eq(first_fires(TRIGGER(.cron = "0 9 * * *", FROM("2027-01-01")),
                                 CALENDAR(DAILY, .to_ms = HOUR_MS), 1),
                     "2027-01-01T00:00:00Z");
}

TEST(triggers_that_differ_only_in_progress_share_their_schedule_bytewise)
{
    struct schedule a, b;
    struct progress progress;
    memset(&a, 0xff, sizeof a);
    schedule_compile(&TRIGGER(.interval_ms = 5, .count = 3), 77, &a, &progress, NULL);
    ck_assert_int_eq(progress.start_ms, 77);
    schedule_compile(&TRIGGER(.start_ms = 9, .misfire_threshold_ms = 5000), 77, &b, &progress,
                     NULL);
    ck_assert_mem_eq(&a, &b, sizeof a);
}

TEST(nothing_past_the_size_of_a_schedule_is_read)
{
    const qshm_trigger triggers[] = {each_kind_daily[0], each_kind_daily[1], each_kind_daily[2],
                                     each_kind_daily[3], TRIGGER(.cron = "0 0 0 * * ? 2027")};
    const size_t sizes[] = {24, 56, 36, 36, 88};
    for (int i = 0; i < 5; i++) {
        qshm_trigger trigger = triggers[i];
        trigger.start_ms = instant("2027-01-01");
        struct time_case *it = given_at_first_fire(trigger, NULL);
        ck_assert_uint_eq(schedule_size(&it->schedule), sizes[i]);
        memset((char *)&it->schedule + sizes[i], 0x55, sizeof it->schedule - sizes[i]);
        progress_fire(&it->progress, &it->timeline);
        ck_assert_int_eq(it->progress.next_ms, instant("2027-01-02"));
    }
}

static const struct {
    qshm_trigger trigger;
    const char *cause;
} bad_triggers[] = {
    {{.kind = QSHM_CRON}, "needs an expression"},
    {{.kind = QSHM_AFTER}, "needs a job to follow"},
    {{.every = 2}, "needs a unit"},
    {{.weekdays = 1}, "needs an interval"},
    {{.weekdays = 1, .interval_ms = DAY_MS + 1}, "at most a day"},
    {{.from_ms = 22 * HOUR_MS, .to_ms = 6 * HOUR_MS, .interval_ms = 1},
     "ends (06:00) before it begins (22:00)"},
    {{.count = 2}, "no interval"},
    {{.cron = "@daily", .interval_ms = 1}, "cron takes no interval"},
    {{.cron = "@daily", .after = "x"}, "takes no job to follow"},
    {{.kind = QSHM_SIMPLE, .cron = "@daily"}, "takes no cron expression"},
    {{.kind = QSHM_BOOT, .count = 1}, "takes no count"},
    {{.after = "x", .end_ms = TIME_MAX_MS}, "takes no end"},
    {{.unit = QSHM_DAYS, .weekdays = 1}, "takes no weekdays"},
    {{.start_ms = -1}, "start, -1, is out of range"},
    {{.end_ms = TIME_MAX_MS + 1}, "1970 to 9999"},
    {{.interval_ms = INT64_MIN}, "interval"},
    {{.jitter_ms = -1}, "jitter"},
    {{.misfire_threshold_ms = -1}, "threshold"},
    {{.interval_ms = 1, .count = INT64_C(1) << 31}, "count"},
    {{.weekdays = 0x80, .interval_ms = 1}, "weekdays"},
    {{.unit = (qshm_unit)9}, "unit"},
    {{.misfire = (qshm_misfire)10}, "misfire policy"},
    {{.kind = (qshm_kind)7}, "no kind of trigger"},
    {{.misfire = QSHM_MISFIRE_FIRE_ONCE_NOW}, "fire_once_now is not for simple triggers"},
    {{.cron = "@daily", .misfire = QSHM_MISFIRE_FIRE_NOW}, "fire_now is for simple triggers"},
    {{.cron = "@daily", .zone = "Mars/Olympus"}, "unknown time zone"},
};

TEST_EACH(a_bad_trigger_is_refused_with_its_cause, bad_triggers)
{
    qshm_trigger trigger = bad_triggers[_i].trigger;
    trigger.size = sizeof trigger;
    then_preview_fails(trigger, NULL, QSHM_EINVAL, bad_triggers[_i].cause);
}

TEST(a_trigger_with_no_first_fire_is_refused)
{
    then_preview_fails(TRIGGER(.end_ms = 1), NULL, QSHM_ENEVER, "end is before its start");
    then_preview_fails(TRIGGER(UTC, .cron = "0 0 0 1 1 ? 2020"), NULL, QSHM_ENEVER, "never fire");
    then_preview_fails(TRIGGER(BERLIN, .cron = "0 * 2 ? 3 SUNL"), NULL, QSHM_ENEVER, "never fire");
}

TEST(a_preview_checks_its_arguments)
{
    int64_t time;
    size_t count = 9;
    ck_assert_int_eq(qshm_preview(NULL, NULL, &time, 1, &count, NULL), QSHM_EINVAL);
    ck_assert_int_eq(qshm_preview(&TRIGGER(.start_ms = 0), NULL, &time, 1, &count, NULL),
                     QSHM_EINVAL);
    ck_assert_int_eq(qshm_preview(&TRIGGER(.start_ms = 1), NULL, NULL, 0, &count, NULL), QSHM_OK);
    ck_assert_uint_eq(count, 0);
}
