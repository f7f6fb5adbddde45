/* Durations, times and descriptions, as people write and read them. */
#include "unit/time_case.h"

#include <stdlib.h>
#include <string.h>

#define NOW instant("2027-01-02T13:00+01:00") /* a Saturday */

static const struct {
    const char *text;
    int64_t ms;
} durations[] = {
    {"90s", 90000},
    {"1h30m", 5400000},
    {"1H30M", 5400000},
    {"1h 30min", 5400000},
    {"1 hour, 30 minutes", 5400000},
    {"1 hr and 30 mins", 5400000},
    {"PT1H30M", 5400000},
    {"PT5M", 300000},
    {"P1DT2H", 26 * HOUR_MS},
    {"1.5 days", 36 * HOUR_MS},
    {".5s", 500},
    {"0.001s", 1},
    {"250ms", 250},
    {"1m5s3MS", 65003},
    {"2 Weeks", 14 * DAY_MS},
    {"0s", 0},
    {"\ufeff 10 SEC\r\n", 10000},
    {"0.3333333333333h", 1200000},
};

TEST_EACH(durations_are_read_in_their_everyday_spellings, durations)
{
    int64_t ms;
    qshm_error err;
    ck_assert_msg(qshm_parse_duration(durations[_i].text, &ms, &err) == QSHM_OK, "%s", err.message);
    ck_assert_int_eq(ms, durations[_i].ms);
}

static const char *const bad_durations[][2] = {
    {"90", "without a unit"},
    {"1h30", "without a unit"},
    {"", "lacks a number"},
    {"h", "lacks a number"},
    {"1h and", "lacks a number"},
    {"-5s", "negative"},
    {"5 fortnights", "unknown unit"},
    {"5us", "unknown unit"},
    {"1e3s", "unknown unit"},
    {"1:30", "ambiguous"},
    {"5M", "minutes or months"},
    {" 5M\r", "minutes or months"},
    {"1,5h", "comma"},
    {"1.2.3s", "malformed"},
    {"3 months", "length varies"},
    {"1y", "length varies"},
    {"P3M", "length varies"},
    {"30m1h", "out of order"},
    {"1h1h", "twice"},
    {"0.5ms", "finer than"},
    {"99999999999999999999w", "too long"},
};

TEST_EACH(a_bad_duration_is_refused_with_its_cause, bad_durations)
{
    int64_t ms = 7;
    qshm_error err;
    ck_assert_int_eq(qshm_parse_duration(bad_durations[_i][0], &ms, &err), QSHM_EINVAL);
    then_error_says(&err, bad_durations[_i][0]);
    then_error_says(&err, bad_durations[_i][1]);
    ck_assert_int_eq(ms, 7);
}

static const char *const first_of_march_at_nine[] = {
    "2027-03-01T09:00:00+01:00",
    "2027-03-01 09:00",
    "2027-03-01t08:00z",
    "2027-03-01T09",
    "2027/3/1 9:00",
    "2027.03.01 09:00:00,000",
    "2027-03-01_09:00",
    "20270301T080000Z",
    "20270301T0900",
    "2027-03-01 08:00 UTC",
    "2027-03-01 03:00:00 -0500",
    "2027-03-01 13:30+05:30",
    "2027-03-01 10:00 GMT+2",
    "2027-03-01 17:00 Asia/Tokyo",
    "2027-03-01T09:00+01:00[Europe/Berlin]",
    "1 March 2027 9am",
    "March 1st, 2027 at 9:00\u202fAM",
    "9 a.m. on the 1st of Mar. 2027",
    "01-MAR-2027 09:00",
    "Mon, 01 Mar 2027 08:00:00 GMT",
    "Mon Mar  1 08:00:00 UTC 2027",
    "Mon 2027-03-01 09:00:00",
    "\ufeff\t2027-03-01  09:00\r\n",
    "@1803888000",
    "1803888000000",
};

static int64_t parsed(const char *text)
{
    int64_t ms;
    qshm_error err;
    ck_assert_msg(qshm_parse_time(text, "Europe/Berlin", NOW, &ms, &err) == QSHM_OK, "%s",
                  err.message);
    return ms;
}

TEST_EACH(a_time_is_read_in_its_everyday_spellings, first_of_march_at_nine)
{
    ck_assert_int_eq(parsed(first_of_march_at_nine[_i]), instant("2027-03-01T08:00Z"));
}

static const char *const times[][2] = {
    {"2027-07-01", "2027-07-01T00:00+02:00"},
    {"2027-07-01 24:00", "2027-07-02T00:00+02:00"},
    {"5 Sept 2027 12am", "2027-09-05T00:00+02:00"},
    {"2027-03-28 02:30", "2027-03-28T03:00+02:00"}, /* skipped */
    {"2027-10-31 02:30", "2027-10-31T02:30+02:00"}, /* repeated */
    {"NOW", "2027-01-02T13:00+01:00"},
    {"now + 1h", "2027-01-02T14:00+01:00"},
    {"+90m", "2027-01-02T14:30+01:00"},
    {"-1d", "2027-01-01T13:00+01:00"},
    {"in 2 hours", "2027-01-02T15:00+01:00"},
    {"1h 30m ago ", "2027-01-02T11:30+01:00"},
    {"today", "2027-01-02T00:00+01:00"},
    {"yesterday noon", "2027-01-01T12:00+01:00"},
    {"Tomorrow 09:00", "2027-01-03T09:00+01:00"},
    {"12:30pm tomorrow", "2027-01-03T12:30+01:00"},
    {"13:00", "2027-01-02T13:00+01:00"},
    {"12:59", "2027-01-03T12:59+01:00"},
    {"midnight", "2027-01-03T00:00+01:00"},
    {"12:30Z", "2027-01-02T12:30Z"},
    {"monday 9:00", "2027-01-04T09:00+01:00"},
    {"sat 9:00", "2027-01-09T09:00+01:00"},
};

TEST_EACH(a_time_is_completed_from_now_and_the_zone, times)
{
    ck_assert_int_eq(parsed(times[_i][0]), instant(times[_i][1]));
}

TEST(fractions_of_a_second_are_kept_to_the_millisecond)
{
    ck_assert_int_eq(parsed("1970-01-01T00:00:01.2Z"), 1200);
    ck_assert_int_eq(parsed("1970-01-01T00:00:01.234999999999Z"), 1234);
    ck_assert_int_eq(parsed("@1.5"), 1500);
}

static const char *const bad_times[][2] = {
    {"01/02/2027", "either way round"},
    {"1.2.27 9:00", "either way round"},
    {"27-03-01", "either way round"},
    {"", "no date"},
    {"UTC", "no date"},
    {"2027", "not a whole date"},
    {"9", "not a whole date"},
    {"2027-03", "a year, a month and a day"},
    {"March 1", "lacks a year"},
    {"1 March 27", "an hour or a year"},
    {"2027-02-29", "date that does not exist"},
    {"2027-13-01", "date that does not exist"},
    {"25:00", "does not exist"},
    {"09:60", "does not exist"},
    {"13pm", "1 to 12"},
    {"9:5", "from \"9:5\" on"},
    {"Tue 2027-03-01", "does not fall on"},
    {"2027-03-01 09:00 CST", "abbreviations"},
    {"9:00 10:00", "more than one"},
    {"today 2027-03-01", "more than one"},
    {"1803888000", "need an @"},
    {"soon", "from \"soon\" on"},
    {"1h ago x", "cannot be read"},
    {"1969-12-31", "between 1970 and 9999"},
    {"0001-01-01", "between 1970 and 9999"},
    {"@99999999999999999999", "between 1970 and 9999"},
    {"+5", "without a unit"},
    {"09:00 Mars/Olympus", "unknown time zone"},
};

TEST_EACH(a_bad_or_ambiguous_time_is_refused_with_its_cause, bad_times)
{
    int64_t ms = 7;
    qshm_error err;
    ck_assert_msg(qshm_parse_time(bad_times[_i][0], "UTC", NOW, &ms, &err) == QSHM_EINVAL, "%s",
                  bad_times[_i][0]);
    then_error_says(&err, bad_times[_i][1]);
    ck_assert_int_eq(ms, 7);
}

TEST(missing_or_overlong_text_is_refused)
{
    char text[400] = "1s";
    int64_t ms;
    qshm_error err;
    memset(text + 2, ' ', sizeof text - 3);
    ck_assert_int_eq(qshm_parse_duration(text, &ms, &err), QSHM_EINVAL);
    then_error_says(&err, "more than 200 bytes");
    ck_assert_int_eq(qshm_parse_time(text, NULL, NOW, &ms, &err), QSHM_EINVAL);
    then_error_says(&err, "more than 300 bytes");
    ck_assert_int_eq(qshm_parse_duration(NULL, &ms, NULL), QSHM_EINVAL);
    ck_assert_int_eq(qshm_parse_time(NULL, NULL, NOW, &ms, NULL), QSHM_EINVAL);
}

static const char *formatted(int64_t ms, const char *zone)
{
    static char text[40];
    ck_assert_int_eq(qshm_format_time(ms, zone, text, sizeof text, NULL), QSHM_OK);
    return text;
}

TEST(a_time_is_written_with_its_offset)
{
    ck_assert_str_eq(formatted(NOW, "Europe/Berlin"), "2027-01-02T13:00:00+01:00");
    ck_assert_str_eq(formatted(NOW + 7, "America/St_Johns"), "2027-01-02T08:30:00.007-03:30");
    ck_assert_str_eq(formatted(0, "Africa/Monrovia"), "1969-12-31T23:15:30-00:44:30");
    ck_assert_str_eq(formatted(TIME_MAX_MS, "Asia/Tokyo"), "10000-01-01T08:59:59.999+09:00");
    setenv("TZ", "UTC+2", 1);
    ck_assert_str_eq(formatted(NOW, NULL), "2027-01-02T10:00:00-02:00");
    setenv("TZ", "UTC", 1);
    ck_assert_str_eq(formatted(NOW, NULL), "2027-01-02T12:00:00+00:00");
    unsetenv("TZ");
    ck_assert_int_eq(parsed(formatted(NOW, NULL)), NOW);
    char text[26];
    ck_assert_int_eq(qshm_format_time(NOW, "UTC", text, 26, NULL), QSHM_OK);
    ck_assert_int_eq(qshm_format_time(NOW, "UTC", text, 25, NULL), QSHM_EINVAL);
    ck_assert_int_eq(qshm_format_time(-1, "UTC", text, 26, NULL), QSHM_EINVAL);
    ck_assert_int_eq(qshm_format_time(NOW, "Nowhere", text, 26, NULL), QSHM_EINVAL);
}

TEST(what_is_written_reads_back_the_same)
{
    uint64_t seed = 1;
    for (int i = 0; i < 2000; i++) {
        int64_t ms = draw(&seed, i % 2 ? TIME_MAX_MS - DAY_MS : NOW);
        ck_assert_int_eq(parsed(formatted(ms, i < 1000 ? "Africa/Monrovia" : "Pacific/Chatham")),
                         ms);
    }
}

static const struct {
    qshm_trigger trigger;
    const char *words, *warning;
} descriptions[] = {
    {{.cron = "* * * * *"}, "every minute", NULL},
    {{.cron = "@hourly"}, "every hour", NULL},
    {{.cron = "0 */2 * * *"}, "every 2 hours", NULL},
    {{.cron = "15 * * * *"}, "at minute 15 of every hour", NULL},
    {{.cron = "5 */2 * * *"}, "at minute 5 of every 2nd hour", NULL},
    {{.cron = "*/5 1,3,5,11-13 * * *"}, "every 5 minutes of hours 1, 3, 5 and 11 to 13", NULL},
    {{.cron = "*/15 9-11,14-17 * * 1-5"},
     "every 15 minutes from 09:00 to 11:59 and from 14:00 to 17:59 on Monday to Friday",
     NULL},
    {{.cron = "30 2,14 * * *"}, "at 02:30 and 14:30 every day", NULL},
    {{.cron = "0 0 * 6 0,6"}, "at 00:00 on Saturday and Sunday, in June", NULL},
    {{.cron = "0 9 29 2 *"}, "at 09:00 on the 29th of February", NULL},
    {{.cron = "*/5 * * * * *"}, "every 5 seconds", NULL},
    {{.cron = "17 * * * * ?"}, "at second 17 of every minute", NULL},
    {{.cron = "5 0 0 11,L-2 * ?"},
     "at 00:00:05 on the 11th and the 3rd to last day of every month",
     NULL},
    {{.cron = "0 0 9 LW * ?"}, "at 09:00 on the weekday nearest the last day of every month", NULL},
    {{.cron = "0 0 9 ? 3 6#3 2027-2030"},
     "at 09:00 on the third Friday of March, in 2027 to 2030",
     NULL},
    {{.cron = "0 0 */10 * FRI"},
     "at 00:00 on the 1st, 11th, 21st and 31st of every month if that falls on Friday",
     "calendar_interval"},
    {{.cron = "0 0 13 * FRI"},
     "at 00:00 on the 13th of every month and also on Friday",
     "match either"},
    {{.cron = "0 0 1-31 * FRI"}, "at 00:00 every day", "match either"},
    {{.cron = "*/60 * * * *"}, "every hour", "interval trigger, such as --every 60m"},
    {{.cron = "*/45 * * * *"}, "at minutes 0 and 45 of every hour", "not always 45 minutes apart"},
    {{.cron = "* 5 * * *"}, "every minute from 05:00 to 05:59", "Write 0 there"},
    {{.cron = "* 0 * * * ?"}, "every second of minute 0 of every hour", "60 times"},
    {{.cron = "0 0 31 * *"}, "at 00:00 on the 31st of every month", "passed over"},
    {{.interval_ms = 90000, .count = 5}, "every 90 seconds, 5 times in all", NULL},
    {{.interval_ms = DAY_MS, .end_ms = DAY_MS},
     "every 24 hours, until 1970-01-02T00:00:00+00:00",
     NULL},
    {{.start_ms = DAY_MS}, "once, at 1970-01-02T00:00:00+00:00", NULL},
    {{.unit = QSHM_MONTHS, .every = 2, .count = 1}, "every 2 months, once only", NULL},
    {{.weekdays = 0x3e, .from_ms = 9 * HOUR_MS, .interval_ms = HOUR_MS},
     "every hour from 09:00 to the end of the day on Monday to Friday",
     NULL},
    {{.to_ms = 1500, .interval_ms = 250},
     "every 250 milliseconds from 00:00 to 00:00:01.500",
     NULL},
    {{.after = "backup", .after_on = QSHM_ON_FAILURE}, "after backup fails", NULL},
    {{.kind = QSHM_BOOT}, "once in each boot", NULL},
};

TEST_EACH(a_trigger_is_put_into_words_with_a_warning_where_one_is_due, descriptions)
{
    char words[256], hint[256];
    qshm_trigger trigger = descriptions[_i].trigger;
    trigger.size = sizeof trigger;
    trigger.zone = "UTC";
    ck_assert_int_eq(qshm_describe(&trigger, words, hint, sizeof words, NULL), QSHM_OK);
    ck_assert_str_eq(words, descriptions[_i].words);
    const char *warning = descriptions[_i].warning;
    ck_assert_msg(warning ? strstr(hint, warning) != NULL : !*hint, "%s: %s", words, hint);
}

TEST(a_description_is_cut_to_its_buffer)
{
    char words[12];
    ck_assert_int_eq(
        qshm_describe(&TRIGGER(.cron = "0 0 1,3 * *"), words, NULL, sizeof words, NULL), QSHM_OK);
    ck_assert_str_eq(words, "at 00:00...");
    qshm_describe(&TRIGGER(.after = "f\u00fcllen"), words, NULL, sizeof words, NULL);
    ck_assert_str_eq(words, "after f...");
    ck_assert_int_eq(qshm_describe(&TRIGGER(.cron = "x"), words, NULL, sizeof words, NULL),
                     QSHM_EINVAL);
    ck_assert_int_eq(qshm_describe(NULL, words, NULL, sizeof words, NULL), QSHM_EINVAL);
}
