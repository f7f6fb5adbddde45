#include "unit/time_case.h"

#include "base/hash.h"

#include <stdio.h>
#include <string.h>
#include <time.h>

#define FIRES_MAX 32

int64_t instant(const char *text)
{
    static const char *const forms[] = {"%FT%T%z", "%FT%R%z", "%F"};
    for (size_t i = 0; i < sizeof forms / sizeof *forms; i++) {
        struct tm parts = {0};
        const char *end = strptime(text, forms[i], &parts);
        int64_t offset = parts.tm_gmtoff;
        if (end && !*end)
            return (timegm(&parts) - offset) * 1000;
    }
    ck_abort_msg("the test has a bad time: %s", text);
    return 0;
}

const char *first_fires(qshm_trigger trigger, const qshm_calendar *calendar, size_t count)
{
    static char text[FIRES_MAX * 32];
    int64_t times[FIRES_MAX];
    qshm_error err;
    ck_assert_uint_le(count, FIRES_MAX);
    if (qshm_preview(&trigger, calendar, times, count, &count, &err) != QSHM_OK)
        ck_abort_msg("%s", err.message);
    char *at = text;
    for (size_t i = 0; i < count; i++) {
        struct tm parts;
        at +=
            strftime(at, 24, i ? " %FT%T" : "%FT%T", gmtime_r(&(time_t){times[i] / 1000}, &parts));
        if (times[i] % 1000)
            at += sprintf(at, ".%03d", (int)(times[i] % 1000));
        at = stpcpy(at, "Z");
    }
    return text;
}

void then_error_says(const qshm_error *err, const char *words)
{
    ck_assert_msg(strstr(err->message, words) || strstr(err->hint, words),
                  "\"%s\" is not in: %s / %s", words, err->message, err->hint);
}

void then_preview_fails(qshm_trigger trigger, const qshm_calendar *calendar, qshm_status status,
                        const char *cause)
{
    int64_t time;
    size_t count;
    qshm_error err = {0};
    trigger.start_ms = trigger.start_ms ? trigger.start_ms : instant("2027-01-01");
    qshm_status got = qshm_preview(&trigger, calendar, &time, 1, &count, &err);
    ck_assert_msg(got == status, "status %d, and not %d for \"%s\": %s", got, status, cause,
                  err.message);
    ck_assert_int_eq(err.status, status);
    ck_assert_str_ne(err.hint, "");
    then_error_says(&err, cause);
    ck_assert_int_eq(qshm_preview(&trigger, calendar, &time, 1, &count, NULL), status);
}

struct time_case *given_compiled(qshm_trigger trigger, const qshm_calendar *calendar)
{
    static struct time_case it;
    qshm_error err;
    it.timeline = (struct timeline){&it.schedule, &it.zone, calendar ? &it.calendar : NULL, {0}};
    if (schedule_compile(&trigger, 0, &it.schedule, &it.progress, &err) ||
        zone_load(trigger.zone ? trigger.zone : "UTC", &it.zone, &err) ||
        calendar_compile(calendar, &it.calendar, &err))
        ck_abort_msg("%s", err.message);
    for (int i = 0; calendar; i++, calendar = calendar->base) {
        const char *zone = calendar->zone ? calendar->zone : "UTC";
        ck_assert_int_eq(zone_load(zone, &it.calendar_zones[i], NULL), QSHM_OK);
        it.timeline.calendar_zones[i] = &it.calendar_zones[i];
    }
    return &it;
}

struct time_case *given_at_first_fire(qshm_trigger trigger, const qshm_calendar *calendar)
{
    struct time_case *it = given_compiled(trigger, calendar);
    ck_assert_int_eq(settle(it, progress_seek(&it->progress, &it->timeline, 0)), SEARCH_FOUND);
    return it;
}

enum search settle(struct time_case *it, enum search result)
{
    for (it->calls = 1; result == SEARCH_PENDING; it->calls++) {
        if (!it->progress.searching || it->calls > 1000)
            ck_abort_msg("the search is lost after %d calls", it->calls);
        result = progress_search(&it->progress, &it->timeline);
    }
    return result;
}

int64_t draw(uint64_t *seed, int64_t bound)
{
    return (int64_t)(hash_mix(++*seed) % (uint64_t)bound);
}
