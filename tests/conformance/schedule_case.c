#include "conformance/schedule_case.h"

#include "conformance/spec.h"

#include <stdlib.h>
#include <time.h>

#define FIRES_MAX 1024

/* From libc, so that a fault in qshm's own zone reader cannot excuse a case. */
static int64_t utc_offset_ms(const char *zone, int64_t at_ms)
{
    time_t at = at_ms / 1000;
    struct tm local;
    setenv("TZ", zone, 1);
    tzset();
    return localtime_r(&at, &local) ? local.tm_gmtoff * 1000 : 0;
}

bool schedule_case_applies(const json_t *vector)
{
    const json_t *transition = json_object_get(vector, "transition");
    const char *zone = text_at(json_object_get(vector, "trigger"), "zone");
    int64_t at_ms = number_at(transition, "at");
    return !transition || !zone ||
           (utc_offset_ms(zone, at_ms - 1) == number_at(transition, "before") &&
            utc_offset_ms(zone, at_ms) == number_at(transition, "after"));
}

/* One more than the vector lists if it says that the trigger ends, to see that it does. */
static size_t fires_wanted(const json_t *vector)
{
    return json_array_size(json_object_get(vector, "fires")) + flag_at(vector, "ends");
}

static json_t *previewed(const json_t *vector)
{
    static struct calendar_spec spec;
    qshm_trigger trigger = spec_trigger(json_object_get(vector, "trigger"), 0);
    const qshm_calendar *calendar = spec_calendar(&spec, json_object_get(vector, "calendar"), NULL);
    int64_t times[FIRES_MAX];
    size_t wanted = fires_wanted(vector), count = 0;
    if (wanted > FIRES_MAX)
        return json_string("too many fires to replay");
    qshm_error err;
    qshm_status status = qshm_preview(&trigger, calendar, times, wanted, &count, &err);
    if (status != QSHM_OK)
        return status == QSHM_ENEVER ? json_array() : json_string(err.message);
    json_t *fires = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(fires, json_integer(times[i]));
    return fires;
}

static qshm_status store_case(struct stage *stage, const json_t *vector)
{
    static struct calendar_spec spec;
    const qshm_calendar *calendar = spec_calendar(&spec, json_object_get(vector, "calendar"), "c");
    qshm_job job = {.size = sizeof job, .key = "case", .handler = SPEC_QUEUE};
    qshm_trigger trigger = spec_trigger(json_object_get(vector, "trigger"), 0);
    trigger.calendar = calendar ? calendar->name : NULL;
    stage->now_ms = trigger.start_ms - 1;
    qshm_status status = qshm_clear(stage->store, &stage->err);
    if (status == QSHM_OK && calendar)
        status = qshm_add_calendar(stage->store, calendar, 0, &stage->err);
    return status == QSHM_OK ? qshm_add(stage->store, &job, &trigger, 0, &stage->err) : status;
}

/* Appends the scheduled time of a run that can be claimed at `now_ms`, if there is one. */
static qshm_status claim_at(struct stage *stage, int64_t now_ms, json_t *fires)
{
    const qshm_run *run;
    stage->now_ms = now_ms;
    qshm_status status = qshm_claim(stage->worker, 0, &run, &stage->err);
    if (status != QSHM_OK)
        return status == QSHM_NONE ? QSHM_OK : status;
    json_array_append_new(fires,
                          run->scheduled_ms == now_ms
                              ? json_integer(now_ms)
                              : json_pack("{sIsI}", "scheduled", (json_int_t)run->scheduled_ms,
                                          "started", (json_int_t)now_ms));
    return qshm_complete(run, NULL, &stage->err);
}

/* Stops the clock just before each expected time, and on it. */
static json_t *fired(struct stage *stage, const json_t *vector)
{
    const json_t *expected = json_object_get(vector, "fires");
    json_t *fires = json_array();
    qshm_status status = store_case(stage, vector);
    if (status == QSHM_ENEVER)
        return fires;
    for (size_t i = 0; status == QSHM_OK && i < json_array_size(expected); i++) {
        int64_t at_ms = json_integer_value(json_array_get(expected, i));
        status = claim_at(stage, at_ms - 1, fires);
        if (status == QSHM_OK)
            status = claim_at(stage, at_ms, fires);
    }
    if (status == QSHM_OK && flag_at(vector, "ends")) {
        status = claim_at(stage, INT64_C(253402300799999), fires); /* the end of 9999 */
        if (qshm_get_trigger(stage->store, "case", NULL, NULL) != QSHM_ENOTFOUND)
            json_array_append_new(fires, json_string("the trigger is still there"));
    }
    if (status != QSHM_OK)
        json_array_append_new(fires, stage_error(stage, status));
    return fires;
}

static json_t *unless_expected(const json_t *vector, const char *source, json_t *fires)
{
    if (!json_equal(fires, json_object_get(vector, "fires")))
        return json_pack("{so}", source, fires);
    json_decref(fires);
    return NULL;
}

json_t *schedule_case_replay(struct stage *stage, const json_t *vector)
{
    json_t *mismatch = unless_expected(vector, "preview", previewed(vector));
    if (mismatch)
        return mismatch;
    if (!stage->store)
        stage_open(stage, number_at(json_object_get(vector, "trigger"), "start"));
    return unless_expected(vector, "store", fired(stage, vector));
}

json_t *invalid_cron_replay(const json_t *vector)
{
    qshm_trigger trigger = {.size = sizeof trigger,
                            .kind = QSHM_CRON,
                            .cron = text_at(vector, "expr"),
                            .zone = "UTC",
                            .start_ms = 1};
    int64_t first;
    size_t count;
    qshm_status status = qshm_preview(&trigger, NULL, &first, 1, &count, NULL);
    if (status == QSHM_EINVAL || status == QSHM_ENEVER)
        return NULL;
    return json_string(qshm_status_text(status));
}
