/* Cron expressions: what they mean, and what is refused. */
#include "unit/time_case.h"

#include <string.h>

struct cron_case {
    const char *expression, *zone, *after, *fires; /* three of them, or NULL if it is refused */
};

static const struct cron_case field_cases[] = {
    /* C1 */ {"* * * 30 2 ?", "UTC", "2027-01-01T00:00:00+00:00", NULL},
    /* C2 */ {"0 0 31 4 *", "UTC", "2027-01-01T00:00:00+00:00", NULL},
    /* C3 */
    {"0 9 29 2 *", "UTC", "2028-02-29T09:00:00+00:00",
     "2032-02-29T09:00:00Z 2036-02-29T09:00:00Z 2040-02-29T09:00:00Z"},
    /* C4 */
    {"0 9 29 2 *", "UTC", "2092-03-01T00:00:00+00:00",
     "2096-02-29T09:00:00Z 2104-02-29T09:00:00Z 2108-02-29T09:00:00Z"},
    /* C5 */
    {"0 16 1,2,3 * FRI", "UTC", "2023-05-02T17:00:00+00:00",
     "2023-05-03T16:00:00Z 2023-05-05T16:00:00Z 2023-05-12T16:00:00Z"},
    /* C6 */
    {"0 16 */2 * FRI", "UTC", "2023-05-01T00:00:00+00:00",
     "2023-05-05T16:00:00Z 2023-05-19T16:00:00Z 2023-06-09T16:00:00Z"},
    /* C7 */
    {"0 0 * * sat-sun", "UTC", "2025-03-13T12:00:00+00:00",
     "2025-03-15T00:00:00Z 2025-03-16T00:00:00Z 2025-03-22T00:00:00Z"},
    /* C8 */
    {"0 6 * * 1-7/2", "UTC", "2026-07-23T00:00:00+00:00",
     "2026-07-24T06:00:00Z 2026-07-26T06:00:00Z 2026-07-27T06:00:00Z"},
    /* C9 */
    {"30 7 * * 4", "UTC", "2027-01-01T00:00:00+00:00",
     "2027-01-07T07:30:00Z 2027-01-14T07:30:00Z 2027-01-21T07:30:00Z"},
    /* C10 */
    {"0 30 7 ? * 4", "UTC", "2027-01-01T00:00:00+00:00",
     "2027-01-06T07:30:00Z 2027-01-13T07:30:00Z 2027-01-20T07:30:00Z"},
    /* C11 */
    {"0 30 15 1W * ?", "UTC", "2025-05-02T00:00:00+00:00",
     "2025-06-02T15:30:00Z 2025-07-01T15:30:00Z 2025-08-01T15:30:00Z"},
    /* C12 */
    {"0 30 15 1W * ?", "UTC", "2025-10-02T00:00:00+00:00",
     "2025-11-03T15:30:00Z 2025-12-01T15:30:00Z 2026-01-01T15:30:00Z"},
    /* C13 */
    {"0 0 5 LW * ?", "UTC", "2025-04-30T00:00:00+00:00",
     "2025-04-30T05:00:00Z 2025-05-30T05:00:00Z 2025-06-30T05:00:00Z"},
    /* C14 */
    {"0 15 23 L 9 ? *", "Africa/Johannesburg", "2025-07-09T12:13:00+02:00",
     "2025-09-30T21:15:00Z 2026-09-30T21:15:00Z 2027-09-30T21:15:00Z"},
    /* C15 */
    {"0 15 23 L 2 ? *", "Africa/Johannesburg", "2026-07-09T12:13:00+02:00",
     "2027-02-28T21:15:00Z 2028-02-29T21:15:00Z 2029-02-28T21:15:00Z"},
    /* C16 */
    {"0 0 0 ? * L *", "UTC", "2016-12-22T00:00:00+00:00",
     "2016-12-24T00:00:00Z 2016-12-31T00:00:00Z 2017-01-07T00:00:00Z"},
    /* C17 */
    {"0 0 0 ? * 6L", "UTC", "2016-12-22T00:00:00+00:00",
     "2016-12-30T00:00:00Z 2017-01-27T00:00:00Z 2017-02-24T00:00:00Z"},
    /* C18 */
    {"0 0 0 ? * 1#5", "UTC", "2021-01-01T00:00:00+00:00",
     "2021-01-31T00:00:00Z 2021-05-30T00:00:00Z 2021-08-29T00:00:00Z"},
    /* C19 */ {"0 0 0 8-9 * 1#2", "UTC", "2021-01-01T00:00:00+00:00", NULL},
    /* C20 */ {"*/0 * * * *", "UTC", "2027-01-01T00:00:00+00:00", NULL},
    /* C21 */
    {"0 2 * * *", "America/Los_Angeles", "2014-03-09T01:00:00-08:00",
     "2014-03-09T10:00:00Z 2014-03-10T09:00:00Z 2014-03-11T09:00:00Z"},
    /* C22 */
    {"0 15,45 2 * * ?", "America/Los_Angeles", "2014-03-09T01:00:00-08:00",
     "2014-03-09T10:00:00Z 2014-03-10T09:15:00Z 2014-03-10T09:45:00Z"},
    /* C23 */
    {"0 1 * * *", "America/Los_Angeles", "2014-11-02T00:30:00-07:00",
     "2014-11-02T08:00:00Z 2014-11-03T09:00:00Z 2014-11-04T09:00:00Z"},
    /* C24 */
    {"30 1 * * *", "America/Los_Angeles", "2014-11-02T01:10:00-08:00",
     "2014-11-03T09:30:00Z 2014-11-04T09:30:00Z 2014-11-05T09:30:00Z"},
    /* C25 */
    {"0 * * * *", "America/Los_Angeles", "2014-11-02T00:30:00-07:00",
     "2014-11-02T08:00:00Z 2014-11-02T09:00:00Z 2014-11-02T10:00:00Z"},
    /* C26 */
    {"2 * * * * ?", "Europe/Athens", "2024-03-31T02:59:02+02:00",
     "2024-03-31T01:00:02Z 2024-03-31T01:01:02Z 2024-03-31T01:02:02Z"},
    /* C27 */
    {"0 6 * * *", "America/Santiago", "2018-08-12T03:00:00-03:00",
     "2018-08-12T09:00:00Z 2018-08-13T09:00:00Z 2018-08-14T09:00:00Z"},
    /* C28 */
    {"0 0 * * *", "America/Santiago", "2018-08-11T12:00:00-04:00",
     "2018-08-12T04:00:00Z 2018-08-13T03:00:00Z 2018-08-14T03:00:00Z"},
};

static void then_fires_as_listed(const struct cron_case *given)
{
    qshm_trigger trigger = TRIGGER(.cron = given->expression, .zone = given->zone,
                                   .start_ms = instant(given->after) + 1);
    struct cron cron;
    if (given->fires)
        ck_assert_str_eq(first_fires(trigger, NULL, 3), given->fires);
    else
        ck_assert_int_ne(cron_compile(given->expression, &cron, NULL), QSHM_OK);
}

TEST_EACH(cases_that_have_hurt_other_schedulers, field_cases)
{
    then_fires_as_listed(&field_cases[_i]);
}

static const struct cron_case nearest_cases[] = {
    /* several times a day, from within that day */
    {"0 0 8,16 15W * ?", "UTC", "2027-05-14T09:00Z",
     "2027-05-14T16:00:00Z 2027-06-15T08:00:00Z 2027-06-15T16:00:00Z"},
    /* no such day, no fire that month */
    {"0 0 0 31W * ?", "UTC", "2027-04-01",
     "2027-05-31T00:00:00Z 2027-07-30T00:00:00Z 2027-08-31T00:00:00Z"},
    /* the last day is a Sunday */
    {"0 0 0 31W 10 ?", "UTC", "2027-01-01",
     "2027-10-29T00:00:00Z 2028-10-31T00:00:00Z 2029-10-31T00:00:00Z"},
    {"0 0 0 L-30W * ?", "UTC", "2027-04-01",
     "2027-05-03T00:00:00Z 2027-07-01T00:00:00Z 2027-08-02T00:00:00Z"},
    /* lists are unions */
    {"0 0 0 1W,15W * ?", "UTC", "2027-04-30",
     "2027-05-03T00:00:00Z 2027-05-14T00:00:00Z 2027-06-01T00:00:00Z"},
    {"0 0 0 1,L * ?", "UTC", "2027-02-02",
     "2027-02-28T00:00:00Z 2027-03-01T00:00:00Z 2027-03-31T00:00:00Z"},
};

TEST_EACH(departure_cron_w, nearest_cases)
{
    then_fires_as_listed(&nearest_cases[_i]);
}

static const struct cron_case far_cases[] = {
    {"0 0 0 ? 2 MON#5", "Europe/Berlin", "2027-01-01",
     "2044-02-28T23:00:00Z 2072-02-28T23:00:00Z 2112-02-28T23:00:00Z"},
    {"*/30 12 29 2 *", "Europe/Berlin", "2096-03-01",
     "2104-02-29T11:00:00Z 2104-02-29T11:30:00Z 2108-02-29T11:00:00Z"},
    {"0 0 0 1 1 ? 2030,2100,2199", "UTC", "2027-01-01",
     "2030-01-01T00:00:00Z 2100-01-01T00:00:00Z 2199-01-01T00:00:00Z"},
    {"0 12 1 7 *", "America/New_York", "9998-01-01", "9998-07-01T16:00:00Z 9999-07-01T16:00:00Z"},
    {"0 20 * * *", "America/New_York", "1970-01-01",
     "1970-01-01T01:00:00Z 1970-01-02T01:00:00Z 1970-01-03T01:00:00Z"},
    /* the second pass of an hour, though the first has nothing left for a year */
    {"*/40 1 7 11 *", "America/New_York", "2027-11-07T01:50-04:00",
     "2027-11-07T06:00:00Z 2027-11-07T06:40:00Z 2028-11-07T06:00:00Z"},
};

TEST_EACH(sparse_and_distant_times_are_found, far_cases)
{
    then_fires_as_listed(&far_cases[_i]);
}

static const char *const synonyms[][2] = {
    {"*/5 * * * * *", "*/5 * * * * ?"},
    {"0 0 9 * * MON-FRI", "0 0 9 ? * 2-6"},
    {"0 0 9 15 * *", "0 0 9 15 * ? *"},
    {"0 0 9 * * FRI#3", "0 0 9 ? * 6#3"},
    {"0 0 9 ? * MON-FRI/2", "0 0 9 ? * 2,4,6"},
    {"0 0 9 ? * fril", "0 0 9 ? * 6L"},
    {"0 0 9 lw * ?", "0 0 9 L-0W * ?"},
    {"0 0 22-3/2 ? NOV-FEB FRI-MON", "0 0 0,2,22 ? 1,2,11,12 1,2,6,7"},
    {"0 0 0 28-3/3 * ?", "0 0 0 3,28,31 * ?"},
    {"0 9 * January,july Monday-wed", "0 9 * 1,7 1-3"},
    {"5/20 22-1 * * fri-mon", "5,25,45 0,1,22,23 * * 0,1,5,6"},
    {"0 0 * * 7-2", "0 0 * * 0-2"},
    {"09 08 01 * *", "9 8 1 * *"},
    {"\ufeff 30\t2  *\u00a0* 1\r\n", "30 2 * * 1"},
    {"@YEARLY", "0 0 1 1 *"},
    {"@annually", "0 0 1 1 *"},
    {"@monthly", "0 0 1 * *"},
    {" @Weekly\r", "0 0 * * SUN"},
    {"@daily", "0 0 * * *"},
    {"@midnight", "0 0 * * *"},
    {"@hourly", "0 * * * *"},
};

TEST_EACH(spellings_of_one_schedule_compile_to_the_same_bytes, synonyms)
{
    struct cron a, b;
    memset(&a, 0xff, sizeof a);
    ck_assert_int_eq(cron_compile(synonyms[_i][0], &a, NULL), QSHM_OK);
    ck_assert_int_eq(cron_compile(synonyms[_i][1], &b, NULL), QSHM_OK);
    ck_assert_mem_eq(&a, &b, sizeof a);
}

static void then_refused(const char *const expression_and_cause[2], qshm_status status)
{
    qshm_trigger trigger = TRIGGER(.cron = expression_and_cause[0], .zone = "UTC");
    then_preview_fails(trigger, NULL, status, expression_and_cause[0]);
    then_preview_fails(trigger, NULL, status, expression_and_cause[1]);
}

static const char *const lenient[][2] = {
    {"5x 0 0 * * ?", "second field \"5x\" is malformed"},
    {"0/0 0 0 * * ?", "step of 0"},
    {"1,,2 0 0 * * ?", "lacks a value"},
    {"0 0 0 ? * MONDAYS", "unknown name"},
    {"0 L 0 * * ?", "minute field \"L\" has a misplaced L"},
    {"0 0 0 * * ? 2030 x", "8 fields"},
};

TEST_EACH(departure_cron_lenient, lenient)
{
    then_refused(lenient[_i], QSHM_EINVAL);
}

static const char *const malformed[][2] = {
    {"", "0 fields"},
    {"* * * *", "4 fields"},
    {"60 * * * *", "minute field \"60\" is out of range"},
    {"0 0 * * 8", "0 and 7 are Sunday"},
    {"0 0 0 ? * 0", "1 is Sunday"},
    {"0 99999999999999999999999 * * *", "out of range"},
    {"0 0 0 * * ? 2200", "1970-2199"},
    {"0 0 0 * * ? 2040-2030", "backwards"},
    {"*/ * * * *", "needs a number"},
    {"1- * * * *", "lacks a value"},
    {"*/90 * * * *", "interval trigger"},
    {"0 */36 * * *", "interval trigger"},
    {"0 0 9 * * 1-5", "Quartz numbers Sunday 1"},
    {"0 0 9 * * */2", "Quartz numbers Sunday 1"},
    {"0 0 9 * * 6L 2030", "Quartz numbers Sunday 1"},
    {"0 0 9 1 * MON", "only one can count"},
    {"0 0 9 ? * ?", "both day fields"},
    {"0 0 12 * ?", "has a ?"},
    {"0 0 L * *", "need six fields"},
    {"0 0 * * 5#2", "need six fields"},
    {"0 0 0 L-31 * ?", "up to 30"},
    {"0 0 0 1-5W * ?", "misplaced W"},
    {"0 0 0 1W,15 * ?", "only some"},
    {"0 0 0 ? * 2#6", "from 1 to 5"},
    {"0 0 0 ? * 2#1,3", "misplaced #"},
    {"0 0 0 ? * 2,6L", "misplaced L"},
    {"0 0 0 ? * 2-6L", "misplaced L"},
    {"@reboot", "kind boot"},
    {"@every 5m", "interval trigger"},
    {"@daily now", "no such macro"},
    {"@dayly", "no such macro"},
};

TEST_EACH(a_bad_expression_is_refused_with_its_cause, malformed)
{
    then_refused(malformed[_i], QSHM_EINVAL);
}

static const char *const impossible[][2] = {
    {"0 0 30,31 2 *", "never fire"},
    {"0 0 0 31W 4,6 ?", "never fire"},
    {"0 0 0 L-29 2 ?", "never fire"},
    {"0 0 0 29 2 ? 2029-2031,2100", "never fire"},
    {"0 0 0 ? 2 MON#5 2027-2043", "never fire"},
};

TEST_EACH(an_expression_that_matches_no_date_is_refused, impossible)
{
    struct cron cron;
    ck_assert_int_eq(cron_compile(impossible[_i][0], &cron, NULL), QSHM_ENEVER);
    then_refused(impossible[_i], QSHM_ENEVER);
}

TEST(an_expression_may_be_as_long_as_the_limit_and_no_longer)
{
    char text[CRON_TEXT_MAX + 2] = "* * * * *";
    memset(text + 9, ' ', CRON_TEXT_MAX - 9);
    struct cron cron;
    ck_assert_int_eq(cron_compile(text, &cron, NULL), QSHM_OK);
    text[CRON_TEXT_MAX] = ' ';
    then_preview_fails(TRIGGER(.cron = text), NULL, QSHM_EINVAL, "longer than 2048 bytes");
}
