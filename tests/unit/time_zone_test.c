/* The zone reader, against zdump and libc; and the names of zones. */
#include "time/zone_read.h"
#include "unit/time_case.h"

#include <ftw.h>
#include <limits.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define INSTALLED "/usr/share/zoneinfo"
#define BERLIN INSTALLED "/Europe/Berlin"
#define JANUARY instant("2027-01-15")
#define JULY instant("2027-07-15")

static struct zone zone;

static char *in_test_dir(const char *name)
{
    static char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", test_dir(), name);
    return path;
}

static void load(const char *name)
{
    qshm_error err;
    if (zone_load(name, &zone, &err) != QSHM_OK)
        ck_abort_msg("%s", err.message);
}

/* Runs a program and returns its output. */
static FILE *output_of(char *const argv[])
{
    FILE *output = tmpfile();
    posix_spawn_file_actions_t actions;
    pid_t pid;
    int status;
    ck_assert_ptr_nonnull(output);
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, fileno(output), STDOUT_FILENO);
    ck_assert_int_eq(posix_spawn(&pid, argv[0], &actions, NULL, argv, environ), 0);
    posix_spawn_file_actions_destroy(&actions);
    ck_assert_int_eq(waitpid(pid, &status, 0), pid);
    ck_assert_int_eq(status, 0);
    rewind(output);
    return output;
}

/* zdump's 02, 02:30, +0530 and -004430. */
static int64_t clock_ms(const char *text)
{
    int64_t ms = 0, sign = *text == '-' ? -1 : 1;
    for (int64_t unit = HOUR_MS; *(text += strspn(text, "+-:")); text += 2, unit /= 60)
        ms += ((text[0] - '0') * 10 + text[1] - '0') * unit;
    return sign * ms;
}

static void then_offset_holds(const char *path, int64_t from, int64_t until, int64_t offset)
{
    for (int64_t ms = from; ms < until; ms = zone_span(&zone, ms).until_ms) {
        struct span span = zone_span(&zone, ms),
                    last = zone_span(&zone, earlier(span.until_ms, until) - 1);
        if (span.offset_ms != offset || last.offset_ms != offset || span.from_ms > ms ||
            span.until_ms <= ms ||
            (span.from_ms > 0 &&
             span.offset_before_ms != zone_span(&zone, span.from_ms - 1).offset_ms))
            ck_abort_msg("%s at %lld: offset %d, and not %lld", path, (long long)ms, span.offset_ms,
                         (long long)offset);
    }
}

static void then_agrees_with_zdump(const char *path)
{
    load(path);
    FILE *dump =
        output_of((char *[]){"/usr/bin/zdump", "-i", "-c", "1970,2101", (char *)path, NULL});
    char line[PATH_MAX], date[16], clock[16], shift[16];
    int64_t from = 0, offset = INT64_MAX;
    while (fgets(line, sizeof line, dump)) {
        if (!strchr(line, '\t') || sscanf(line, "%15s %15s %15s", date, clock, shift) != 3)
            continue;
        int64_t at = *date == '-' ? 0 : instant(date) + clock_ms(clock) - clock_ms(shift);
        then_offset_holds(path, from, at, offset);
        from = at;
        offset = clock_ms(shift);
    }
    fclose(dump);
    then_offset_holds(path, from, instant("2101-01-01"), offset);
}

static int zones_checked;

/* By default, the zones with the oddest rules and a seeded sample of the rest. */
static int check_zone_file(const char *path, const struct stat *status, int type, struct FTW *place)
{
    static uint64_t seed;
    const char *name = path + place->base;
    char word[NAME_MAX + 3];
    (void)status;
    if (!strcmp(name, "right") || !strcmp(name, "posix"))
        return FTW_SKIP_SUBTREE;
    snprintf(word, sizeof word, " %s ", name);
    bool odd =
        strstr(" Berlin Dublin Gaza Nuuk Lord_Howe Casablanca Monrovia Apia Troll Santiago ", word);
    if (type == FTW_F && *name >= 'A' && *name <= 'Z' &&
        (getenv("QSHM_LONG") || odd || !draw(&seed, 80))) {
        then_agrees_with_zdump(path);
        zones_checked++;
    }
    return FTW_CONTINUE;
}

static char *const forms[] = {NULL, "fat", "slim"};

TEST_EACH(zones_agree_with_zdump_from_1970_to_2100, forms)
{
    char *directory = forms[_i] ? in_test_dir("zones") : INSTALLED,
         source[] = INSTALLED "/tzdata.zi";
    if (forms[_i])
        fclose(
            output_of((char *[]){"/usr/sbin/zic", "-b", forms[_i], "-d", directory, source, NULL}));
    ck_assert_int_eq(nftw(directory, check_zone_file, 8, FTW_PHYS | FTW_ACTIONRETVAL), 0);
    ck_assert_int_ge(zones_checked, getenv("QSHM_LONG") ? 300 : 8);
}

static const char *const rules[] = {
    "EST5EDT,M3.2.0,M11.1.0",
    "UTC0",
    "JST-9",
    "<+0330>-3:30",
    "IST-1GMT0,M10.5.0,M3.5.0/1",
    "AAA3:15:20BBB1:30,J59/0,J60/23:59:59",
    "AAA-2BBB,59/-1,300/50",
    "UTC+2",
    "GMT-3",
    "EST+5",
};

TEST_EACH(a_rule_in_TZ_means_what_it_means_to_libc, rules)
{
    char name[ZONE_NAME_MAX + 1];
    setenv("TZ", rules[_i], 1);
    tzset();
    ck_assert_int_eq(qshm_local_zone(name, sizeof name, NULL), QSHM_OK);
    load(name);
    for (int64_t ms = instant("2095-01-01"), end = instant("2105-01-01"); ms < end;
         ms += 3 * HOUR_MS + 1000) {
        struct tm local;
        localtime_r(&(time_t){ms / 1000}, &local);
        if (zone_wall(&zone, ms) != ms + local.tm_gmtoff * 1000)
            ck_abort_msg("%s at %lld", name, (long long)ms);
    }
}

static const struct {
    const char *name;
    int january_minutes, july_minutes;
} spelled_out[] = {
    {"UTC", 0, 0},           {"utc", 0, 0},
    {"Etc/UTC", 0, 0},       {"Z", 0, 0},
    {"+05:30", 330, 330},    {"-0800", -480, -480},
    {"AAA5BBB", -300, -240}, {"EST5EDT,0/0,J365/25", -240, -240},
};

TEST_EACH(some_zones_need_no_tzdata, spelled_out)
{
    setenv("TZDIR", in_test_dir("none"), 1);
    load(spelled_out[_i].name);
    ck_assert_int_eq(zone_span(&zone, JANUARY).offset_ms,
                     spelled_out[_i].january_minutes * MINUTE_MS);
    ck_assert_int_eq(zone_span(&zone, JULY).offset_ms, spelled_out[_i].july_minutes * MINUTE_MS);
}

static void then_refused(const char *name, const char *cause)
{
    qshm_error err;
    ck_assert_msg(zone_load(name, &zone, &err) == QSHM_EINVAL, "%s", name);
    then_error_says(&err, cause);
}

static const char *const bad_names[][2] = {
    {"Mars/Olympus", "tzdata-legacy"},
    {"europe/berlin", "Did you mean Europe/Berlin?"},
    {"new york", "Did you mean America/New_York?"},
    {"Europe/Berlin\r", "Did you mean Europe/Berlin?"},
    {"Europe", "unknown"},
    {"", "unknown"},
    {"Europe/../Europe/Berlin", "unknown"},
    {"zone.tab", "not a zone file"},
    {"UTC+2", "ambiguous"},
    {"GMT-5", "ambiguous"},
    {"+24:00", "unknown"},
    {"+02:5", "unknown"},
    {"AAA25", "unknown"},
    {"AAA5B", "unknown"},
    {"AAA5BBB,M13.1.0,M3.1.0", "unknown"},
    {"AAA5BBB,M3.2.0,M3.2.3", "unknown"},
};

TEST_EACH(an_unknown_zone_is_an_error_with_a_remedy, bad_names)
{
    then_refused(bad_names[_i][0], bad_names[_i][1]);
}

TEST(a_name_past_the_limit_or_without_tzdata_is_refused)
{
    char name[ZONE_NAME_MAX + 2] = "";
    then_refused(memset(name, 'a', ZONE_NAME_MAX + 1), "longer than 200 bytes");
    setenv("TZDIR", in_test_dir("none"), 1);
    then_refused("Europe/Berlin", "Install the tzdata package");
}

static size_t read_berlin(unsigned char bytes[4096])
{
    FILE *file = fopen(BERLIN, "rb");
    ck_assert_ptr_nonnull(file);
    size_t length = fread(bytes, 1, 4096, file);
    fclose(file);
    return length;
}

static char *written(const char *name, const void *bytes, size_t length)
{
    FILE *file = fopen(in_test_dir(name), "wb");
    ck_assert_ptr_nonnull(file);
    ck_assert_uint_eq(fwrite(bytes, 1, length, file), length);
    fclose(file);
    return in_test_dir(name);
}

TEST(a_zone_file_cut_at_any_byte_is_refused)
{
    unsigned char bytes[4096];
    for (size_t length = read_berlin(bytes); length--;) {
        memset(&zone, 0, sizeof zone);
        ck_assert_ptr_nonnull(zone_read_tzif(bytes, length, &zone));
    }
    then_refused(written("cut", bytes, 100), "damaged");
}

/* A file of version 1, in which type 0 is UTC and type 1 is `offset` seconds ahead. */
static char *given_old_file(int changes, int32_t step, int32_t offset, int leaps)
{
    static unsigned char bytes[8192] = "TZif";
    const uint32_t counts[] = {htobe32(leaps), htobe32(changes), htobe32(2), htobe32(1)};
    unsigned char *at = mempcpy(bytes + 28, counts, sizeof counts);
    memset(at, 0, sizeof bytes - 44);
    for (int i = 1; i <= changes; i++)
        at = mempcpy(at, &(uint32_t){htobe32(i * step)}, 4);
    for (int i = 1; i <= changes; i++)
        *at++ = i % 2;
    memcpy(at + 6, &(uint32_t){htobe32(offset)}, 4);
    return written("old", bytes, sizeof bytes);
}

TEST(a_zone_file_is_read_only_if_all_of_it_can_be_honoured)
{
    load(given_old_file(ZONE_CHANGES_MAX - 1, 1000000, 3600, 0));
    ck_assert_int_eq(zone_span(&zone, 999999999).offset_ms, 0);
    ck_assert_int_eq(zone_span(&zone, 1000000000).offset_ms, HOUR_MS);
    then_refused(given_old_file(ZONE_CHANGES_MAX, 1000000, 3600, 0), "more or later clock changes");
    then_refused(given_old_file(2, 0, 3600, 0), "damaged");
    then_refused(given_old_file(2, 1000, 27 * 3600, 0), "damaged");
    then_refused(given_old_file(2, 1000, 3600, 1), "leap seconds");
}

TEST(a_zone_loads_to_the_same_bytes_every_time)
{
    static struct zone other;
    memset(&other, 0xff, sizeof other);
    zone_load(BERLIN, &other, NULL);
    load("Europe/Berlin");
    ck_assert_mem_eq(&zone, &other, sizeof zone);
}

static const char *local_zone_with(const char *tz)
{
    static char name[PATH_MAX];
    setenv("TZ", tz, 1);
    ck_assert_int_eq(qshm_local_zone(name, sizeof name, NULL), QSHM_OK);
    return name;
}

TEST(the_local_zone_is_named_from_TZ)
{
    ck_assert_str_eq(local_zone_with("Asia/Tokyo"), "Asia/Tokyo");
    ck_assert_str_eq(local_zone_with(":Europe/Berlin"), "Europe/Berlin");
    ck_assert_str_eq(local_zone_with(":" BERLIN), "Europe/Berlin");
    ck_assert_str_eq(local_zone_with(""), "UTC");
    ck_assert_str_eq(local_zone_with(":"), "UTC");
    char small[3];
    ck_assert_int_eq(qshm_local_zone(small, sizeof small, NULL), QSHM_EINVAL);
}

TEST(a_link_is_named_by_its_target_and_a_copy_by_its_path)
{
    unsigned char bytes[4096];
    ck_assert_int_eq(symlink("/../usr/share/zoneinfo/Europe/Berlin", in_test_dir("link")), 0);
    ck_assert_str_eq(local_zone_with(in_test_dir("link")), "Europe/Berlin");
    load(local_zone_with(written("copy", bytes, read_berlin(bytes))));
    ck_assert_int_eq(zone_span(&zone, JULY).offset_ms, 2 * HOUR_MS);
    ck_assert_int_eq(symlink("copy", in_test_dir("link to copy")), 0);
    ck_assert_str_eq(local_zone_with(in_test_dir("link to copy")), in_test_dir("link to copy"));
    then_refused(local_zone_with(in_test_dir("missing")), "unknown time zone");
}

TEST(without_TZ_the_local_zone_is_libcs_even_if_it_is_not_installed_by_name)
{
    struct tm local;
    unsetenv("TZ");
    tzset();
    localtime_r(&(time_t){JULY / 1000}, &local);
    for (int round = 0; round < 2; round++) {
        ck_assert_int_eq(zone_load_or_local(NULL, &zone, NULL), QSHM_OK);
        ck_assert_int_eq(zone_span(&zone, JULY).offset_ms, local.tm_gmtoff * 1000);
        setenv("TZDIR", in_test_dir("none"), 1);
    }
}

TEST(dates_agree_with_libc_from_1969_to_10000)
{
    for (int64_t day = -365; day <= TIME_MAX_MS / DAY_MS + 2; day++) {
        struct tm parts;
        struct date date = date_of(day);
        gmtime_r(&(time_t){day * 86400}, &parts);
        if (date.year != parts.tm_year + 1900 || date.month != parts.tm_mon + 1 ||
            date.day != parts.tm_mday || weekday_of(day) != parts.tm_wday ||
            day_of(date.year, date.month, date.day) != day ||
            (date.day == month_length(date.year, date.month)) != (date_of(day + 1).day == 1))
            ck_abort_msg("day %lld", (long long)day);
    }
}

static int32_t recent_offset_ms(const char *name)
{
    ck_assert_int_eq(zone_load_or_local(name, &zone, NULL), QSHM_OK);
    return zone_span(&zone, JANUARY).offset_ms;
}

TEST(recent_zones_are_never_taken_for_each_other)
{
    for (int minutes = 0; minutes < 2 * 720; minutes++) { /* more than there are places, twice */
        char name[16];
        snprintf(name, sizeof name, "+%02d:%02d", minutes % 720 / 60, minutes % 60);
        ck_assert_int_eq(recent_offset_ms(name), minutes % 720 * MINUTE_MS);
    }
}

TEST(a_recent_zone_follows_its_file_and_the_local_zone_its_link)
{
    char *path = in_test_dir("localtime");
    setenv("TZ", path, 1);
    ck_assert_int_eq(symlink(BERLIN, path), 0);
    ck_assert_int_eq(recent_offset_ms(NULL), HOUR_MS);
    ck_assert_int_eq(recent_offset_ms(path), HOUR_MS);
    ck_assert_int_eq(unlink(path), 0);
    ck_assert_int_eq(symlink(INSTALLED "/Asia/Tokyo", path), 0);
    for (time_t then = time(NULL); time(NULL) == then;)
        usleep(10000);
    ck_assert_int_eq(recent_offset_ms(NULL), 9 * HOUR_MS);
    ck_assert_int_eq(recent_offset_ms(path), 9 * HOUR_MS);
}
