/* What becomes of missed fire times. */
#include "unit/time_case.h"

#include <string.h>

#define START INT64_C(1798761600000) /* Friday 2027-01-01T00:00:00Z */
#define AT(minutes) (START + (minutes)*MINUTE_MS)
#define EACH_10_MINUTES .start_ms = START, .interval_ms = 10 * MINUTE_MS

static struct skipped skipped;

/* Also checks that doing it again changes nothing. */
static enum search when_picked_up_at(struct time_case *it, int64_t now_ms)
{
    enum search result =
        settle(it, progress_misfire(&it->progress, &it->timeline, now_ms, &skipped));
    struct progress again = it->progress;
    struct skipped none;
    ck_assert_int_eq(progress_misfire(&again, &it->timeline, now_ms, &none), result);
    ck_assert_mem_eq(&again, &it->progress, sizeof again);
    ck_assert(!none.count && !none.more);
    return result;
}

static void then_skipped(int64_t count, int64_t first_ms, int64_t until_ms)
{
    ck_assert_int_eq(skipped.count, count);
    ck_assert_int_eq(skipped.first_ms, first_ms);
    ck_assert_int_eq(skipped.until_ms, until_ms);
    ck_assert(!skipped.more);
}

/* Fired at minute 0, and picked up at 35, having missed 10, 20 and 30. */
static const struct {
    qshm_misfire policy;
    int count, next, then, times_fired, repeats, skipped;
} simple_cases[] = {
    {QSHM_MISFIRE_ONCE, 10, 30, 40, 1, 9, 2},
    {QSHM_MISFIRE_ONCE, 3, 20, 0, 1, 2, 1},
    {QSHM_MISFIRE_IGNORE, 10, 10, 20, 1, 9, 0},
    {QSHM_MISFIRE_DO_NOTHING, 10, 40, 50, 1, 9, 3},
    {QSHM_MISFIRE_DO_NOTHING, 3, 0, 0, 1, 2, 2},
    {QSHM_MISFIRE_NEXT_WITH_EXISTING_COUNT, 10, 40, 50, 1, 9, 3},
    {QSHM_MISFIRE_NEXT_WITH_REMAINING_COUNT, 10, 40, 50, 4, 9, 3},
    {QSHM_MISFIRE_NEXT_WITH_REMAINING_COUNT, 4, 0, 0, 1, 3, 3},
    {QSHM_MISFIRE_NOW_WITH_EXISTING_COUNT, 10, 35, 45, 0, 8, 0},
    {QSHM_MISFIRE_NOW_WITH_EXISTING_COUNT, 0, 35, 45, 1, -1, 2},
    {QSHM_MISFIRE_NOW_WITH_REMAINING_COUNT, 10, 35, 45, 0, 6, 2},
    {QSHM_MISFIRE_NOW_WITH_REMAINING_COUNT, 3, 35, 0, 0, 0, 1},
    {QSHM_MISFIRE_FIRE_NOW, 10, 35, 45, 0, 6, 2},
    {QSHM_MISFIRE_SMART, 10, 35, 45, 0, 8, 0},
    {QSHM_MISFIRE_SMART, 0, 40, 50, 4, -1, 3},
};

TEST_EACH(each_policy_on_a_simple_trigger, simple_cases)
{
    __typeof__(*simple_cases) want = simple_cases[_i];
    struct time_case *it = given_at_first_fire(
        TRIGGER(EACH_10_MINUTES, .misfire = want.policy, .count = want.count), NULL);
    progress_fire(&it->progress, &it->timeline);
    ck_assert_int_eq(when_picked_up_at(it, AT(35)), want.next ? SEARCH_FOUND : SEARCH_ENDED);
    ck_assert_int_eq(it->progress.next_ms, want.next ? AT(want.next) : 0);
    ck_assert_int_eq(it->progress.times_fired, want.times_fired);
    ck_assert_int_eq(it->progress.repeat_count, want.repeats);
    then_skipped(want.skipped, want.skipped ? AT(10) : 0, want.skipped ? AT(10 * want.skipped) : 0);
    if (want.next) {
        progress_fire(&it->progress, &it->timeline);
        ck_assert_int_eq(it->progress.next_ms, want.then ? AT(want.then) : 0);
    }
}

static const struct {
    qshm_misfire policy;
    int next, then, skipped;
} cron_cases[] = {
    {QSHM_MISFIRE_ONCE, 30, 40, 3},       {QSHM_MISFIRE_IGNORE, 0, 10, 0},
    {QSHM_MISFIRE_SMART, 35, 40, 3},      {QSHM_MISFIRE_FIRE_ONCE_NOW, 35, 40, 3},
    {QSHM_MISFIRE_DO_NOTHING, 40, 50, 4},
};

TEST_EACH(each_policy_on_a_cron_trigger, cron_cases)
{
    __typeof__(*cron_cases) want = cron_cases[_i];
    struct time_case *it = given_at_first_fire(
        TRIGGER(.start_ms = START, .cron = "*/10 * * * *", .misfire = want.policy), NULL);
    ck_assert_int_eq(when_picked_up_at(it, AT(35)), SEARCH_FOUND);
    ck_assert_int_eq(it->progress.next_ms, AT(want.next));
    then_skipped(want.skipped, want.skipped ? START : 0,
                 want.skipped ? AT(10 * (want.skipped - 1)) : 0);
    progress_fire(&it->progress, &it->timeline);
    ck_assert_int_eq(it->progress.next_ms, AT(want.then));
}

TEST(a_late_one_shot_is_run_unless_its_policy_skips)
{
    const qshm_misfire policies[] = {QSHM_MISFIRE_ONCE, QSHM_MISFIRE_SMART,
                                     QSHM_MISFIRE_DO_NOTHING};
    const int64_t next[] = {START, AT(99), 0};
    for (int i = 0; i < 3; i++) {
        struct time_case *it =
            given_at_first_fire(TRIGGER(.start_ms = START, .misfire = policies[i]), NULL);
        when_picked_up_at(it, AT(99));
        ck_assert_int_eq(it->progress.next_ms, next[i]);
        ck_assert_int_eq(skipped.count, !next[i]);
    }
}

TEST(a_fire_kept_from_an_earlier_schedule_is_missed_along_with_the_new_slots)
{
    for (int slots = 0; slots < 3; slots++) {
        struct time_case *it = given_compiled(TRIGGER(EACH_10_MINUTES), NULL);
        it->progress.next_ms = AT(3);
        when_picked_up_at(it, AT(10 * slots + 5));
        ck_assert_int_eq(it->progress.next_ms, slots ? AT(10 * slots) : AT(3));
        then_skipped(slots, slots ? AT(3) : 0, (int64_t[]){0, AT(3), AT(10)}[slots]);
    }
}

TEST(a_fire_is_missed_from_the_threshold_on)
{
    struct time_case *it =
        given_at_first_fire(TRIGGER(EACH_10_MINUTES, .misfire = QSHM_MISFIRE_DO_NOTHING), NULL);
    when_picked_up_at(it, START + 4999);
    ck_assert_int_eq(it->progress.next_ms, START);
    when_picked_up_at(it, START + 5000);
    ck_assert_int_eq(it->progress.next_ms, AT(10));
}

TEST(fires_that_are_late_by_less_than_a_long_threshold_all_run)
{
    qshm_trigger trigger =
        TRIGGER(.start_ms = START, .interval_ms = 15000, .misfire = QSHM_MISFIRE_DO_NOTHING,
                .misfire_threshold_ms = 60000);
    struct time_case *it = given_at_first_fire(trigger, NULL);
    for (int64_t slot = START; slot <= START + 45000; slot += 15000) {
        when_picked_up_at(it, START + 45000);
        ck_assert_int_eq(it->progress.next_ms, slot);
        progress_fire(&it->progress, &it->timeline);
    }
}

static const qshm_misfire catching_up[] = {
    QSHM_MISFIRE_ONCE, QSHM_MISFIRE_FIRE_NOW, QSHM_MISFIRE_NOW_WITH_EXISTING_COUNT,
    QSHM_MISFIRE_NOW_WITH_REMAINING_COUNT, QSHM_MISFIRE_FIRE_ONCE_NOW};

TEST_EACH(departure_catch_up, catching_up)
{
    qshm_trigger trigger = catching_up[_i] == QSHM_MISFIRE_FIRE_ONCE_NOW
                               ? TRIGGER(.start_ms = START, .cron = "*/10 * * * *")
                               : TRIGGER(EACH_10_MINUTES);
    trigger.misfire = catching_up[_i];
    struct time_case *it = given_at_first_fire(trigger, CALENDAR(CRON, .cron = "30-45 * * * *"));
    ck_assert_int_eq(when_picked_up_at(it, AT(35)), SEARCH_FOUND);
    ck_assert_int_eq(it->progress.next_ms, AT(50));
    then_skipped(3, START, AT(20));

    trigger.end_ms = AT(25);
    ck_assert_int_eq(when_picked_up_at(given_at_first_fire(trigger, NULL), AT(25) + 1),
                     SEARCH_ENDED);
    then_skipped(3, START, AT(20));
    ck_assert_int_eq(when_picked_up_at(given_at_first_fire(trigger, NULL), AT(25)), SEARCH_FOUND);
}

TEST(a_trigger_ten_years_behind_is_settled_in_one_call)
{
    int64_t now = instant("2037-01-01T12:00:30Z") + 500;
    const struct {
        qshm_trigger trigger;
        int64_t latest;
    } cases[] = {
        {TRIGGER(.interval_ms = 1), now},
        {TRIGGER(.cron = "* * * * * ?", .zone = "Europe/Berlin"), now - 500},
        {TRIGGER(.cron = "* * * 29 2 ?"), instant("2036-02-29T23:59:59Z")},
        {TRIGGER(.cron = "* * * * * ? 2027"), instant("2027-12-31T23:59:59Z")},
        {TRIGGER(.unit = QSHM_DAYS), instant("2037-01-01")},
        {TRIGGER(.weekdays = 1, .interval_ms = 1), instant("2036-12-29") - 1},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        qshm_trigger trigger = cases[i].trigger;
        trigger.start_ms = START;
        struct time_case *it = given_at_first_fire(trigger, NULL);
        ck_assert_int_eq(when_picked_up_at(it, now), SEARCH_FOUND);
        ck_assert_int_eq(it->calls, 1);
        ck_assert_int_eq(it->progress.next_ms, cases[i].latest);
        ck_assert_int_eq(skipped.until_ms, cases[i].latest - 1);
        ck_assert_int_eq(skipped.more, i > 0);
        ck_assert_int_ge(skipped.count, i ? 1000 : now - START);
    }
}

/* This calendar can only be crossed slot by slot, from 2 January until February. */
#define PICKET CALENDAR(CRON, .cron = "0 * * 2-31 1 ?")

TEST(the_search_for_the_latest_missed_time_can_take_several_calls)
{
    struct time_case *it =
        given_at_first_fire(TRIGGER(.start_ms = START, .interval_ms = MINUTE_MS), PICKET);
    ck_assert_int_eq(when_picked_up_at(it, instant("2027-01-30T12:00:30Z")), SEARCH_FOUND);
    ck_assert_int_gt(it->calls, 1);
    ck_assert_int_eq(it->progress.next_ms, instant("2027-01-01T23:59Z"));
    ck_assert(skipped.more);
    ck_assert_int_eq(settle(it, progress_fire(&it->progress, &it->timeline)), SEARCH_FOUND);
    ck_assert_int_eq(it->progress.next_ms, instant("2027-02-01"));
}

TEST(a_missed_time_that_a_new_calendar_excludes_in_mid_search_is_given_up)
{
    qshm_trigger trigger = TRIGGER(.start_ms = START, .interval_ms = MINUTE_MS);
    struct time_case *it = given_at_first_fire(trigger, PICKET);
    ck_assert_int_eq(
        progress_misfire(&it->progress, &it->timeline, instant("2027-01-30T12:00:30Z"), &skipped),
        SEARCH_PENDING);
    calendar_compile(CALENDAR(CRON, .cron = "* * * 1 *"), &it->calendar, NULL);
    ck_assert_int_eq(settle(it, SEARCH_PENDING), SEARCH_FOUND);
    ck_assert_int_eq(it->progress.next_ms, instant("2027-02-01"));
}

TEST(the_count_of_slots_passed_survives_a_search_of_several_calls)
{
    qshm_trigger trigger = TRIGGER(.start_ms = START, .interval_ms = MINUTE_MS,
                                   .misfire = QSHM_MISFIRE_NEXT_WITH_REMAINING_COUNT);
    struct time_case *it = given_at_first_fire(trigger, PICKET);
    ck_assert_int_eq(when_picked_up_at(it, instant("2027-01-03T12:00:30Z")), SEARCH_FOUND);
    ck_assert_int_gt(it->calls, 1);
    ck_assert_int_eq(it->progress.next_ms, instant("2027-02-01"));
    ck_assert_int_eq(it->progress.times_fired, 31 * 24 * 60);
}

TEST_TIMES(once_lands_where_firing_every_time_would, 40)
{
    static const char *const expressions[] = {"*/7 * * * *", "30 2 * * *", "0 15,45 1-3 ? * SUN",
                                              "* * 2 L * ?"};
    uint64_t seed = (uint64_t)_i << 32;
    qshm_trigger kinds[] = {
        TRIGGER(.interval_ms = MINUTE_MS + draw(&seed, HOUR_MS)),
        TRIGGER(.cron = expressions[draw(&seed, 4)]), TRIGGER(.unit = QSHM_DAYS),
        TRIGGER(.weekdays = 0x0b, .to_ms = 5 * HOUR_MS, .interval_ms = 5 * MINUTE_MS)};
    qshm_trigger trigger = kinds[_i % 4];
    trigger.start_ms = START + draw(&seed, 300 * DAY_MS);
    trigger.zone = "Europe/Berlin";
    const qshm_calendar *calendar =
        CALENDAR(MONTHLY, .zone = "America/Havana", .days = (uint32_t)draw(&seed, 1 << 26) << 1);
    for (int round = 0; round < 20; round++) {
        struct time_case *it = given_at_first_fire(trigger, round % 2 ? calendar : NULL);
        int64_t now = it->progress.next_ms + 5000 + draw(&seed, (400 * DAY_MS) >> round / 2),
                missed = 0;
        struct progress first = it->progress;
        for (; it->progress.next_ms <= now; missed++)
            settle(it, progress_fire(&it->progress, &it->timeline));
        struct progress walked = it->progress;
        bool allowed = given_at_first_fire(TRIGGER(.start_ms = now, .interval_ms = 1),
                                           round % 2 ? calendar : NULL)
                           ->progress.next_ms == now;
        it = given_compiled(trigger, round % 2 ? calendar : NULL);
        it->progress = first;
        when_picked_up_at(it, now);
        ck_assert_int_eq(it->progress.next_ms, allowed ? walked.previous_ms : walked.next_ms);
        ck_assert(skipped.more ? skipped.count <= missed - allowed
                               : skipped.count == missed - allowed);
    }
}

static void scramble(void *bytes, size_t size, uint64_t *seed)
{
    static const unsigned char likely[] = {0, 1, 0x7f, 0x80, 0xff};
    unsigned char *at = bytes;
    int64_t how = draw(seed, 8);
    for (int64_t i = how < 3 ? 0 : how < 7 ? 1 + draw(seed, 3) : (int64_t)size; i--;)
        at[draw(seed, (int64_t)size)] =
            draw(seed, 2) ? likely[draw(seed, 5)] : (unsigned char)draw(seed, 256);
}

/* The sanitizers judge the rest. */
TEST_TIMES(damaged_data_gives_times_in_range_that_never_go_back, 8)
{
    uint64_t seed = (uint64_t)_i << 32;
    const qshm_trigger kinds[] = {
        TRIGGER(.interval_ms = 1000, .count = 9), TRIGGER(.cron = "0 30 2 LW * ? 2027-2090"),
        TRIGGER(.unit = QSHM_MONTHS), TRIGGER(.weekdays = 3, .interval_ms = HOUR_MS)};
    qshm_trigger trigger = kinds[_i % 4];
    trigger.start_ms = instant(_i < 4 ? "2027-01-31" : "2060-01-31");
    trigger.zone = "Europe/Berlin";
    struct time_case *it =
        given_at_first_fire(trigger, CALENDAR(HOLIDAY, .zone = "Asia/Gaza", DATES({2027, 5, 1}),
                                              .base = CALENDAR(CRON, .cron = "* 7 * * *")));
    static struct time_case sound;
    sound = *it;
    for (int round = 0; round < 3000; round++) {
        *it = sound;
        it->schedule.misfire = (uint8_t)draw(&seed, 10);
        scramble(&it->progress, sizeof it->progress, &seed);
        scramble(&it->schedule, sizeof it->schedule, &seed);
        scramble(&it->zone, sizeof it->zone, &seed);
        scramble(&it->calendar, offsetof(struct calendar, layers[2]), &seed);
        scramble(&it->calendar_zones[0], sizeof it->zone, &seed);
        it->timeline.calendar = round % 3 ? &it->calendar : NULL;
        it->timeline.zone = round % 50 ? &it->zone : NULL;
        if (round % 2)
            progress_misfire(&it->progress, &it->timeline,
                             trigger.start_ms + draw(&seed, 900 * DAY_MS), &skipped);
        int64_t fired = it->progress.next_ms;
        enum search result = progress_fire(&it->progress, &it->timeline);
        int64_t next = it->progress.next_ms;
        if (next < 0 || next > TIME_MAX_MS || (result == SEARCH_FOUND && next <= fired))
            ck_abort_msg("round %d: %lld after %lld", round, (long long)next, (long long)fired);
    }
}
