/* fires.c - previews a schedule from any time on, by moving its start without moving its grid. */
#include "fires.h"

#include "cli/message.h"

#include <stdlib.h>

#define DAY_MS 86400000

static size_t preview(const qshm_trigger *trigger, const qshm_calendar *calendar, int64_t *times,
                      size_t max)
{
    size_t count = 0;
    return qshm_preview(trigger, calendar, times, max, &count, NULL) == QSHM_OK ? count : 0;
}

fires fires_from(const qshm_trigger_info *trigger, const qshm_calendar *calendar, int64_t from_ms)
{
    fires found = {0};
    qshm_trigger t = *trigger->trigger;
    t.key = t.job = t.calendar = NULL;
    t.count = 0;
    t.start_ms = trigger->start_ms;
    int64_t behind_ms = from_ms > t.start_ms ? from_ms - t.start_ms : 0;
    size_t passed = 0; /* at most this many times come before `from_ms` */
    if (t.kind == QSHM_CRON || t.kind == QSHM_DAILY_INTERVAL)
        t.start_ms += behind_ms;
    else if (t.kind == QSHM_SIMPLE && t.interval_ms)
        t.start_ms += (behind_ms + t.interval_ms - 1) / t.interval_ms * t.interval_ms;
    else if (t.kind == QSHM_CALENDAR_INTERVAL) /* its grid hangs on the start */
        passed = behind_ms / DAY_MS + 2;
    else if (t.kind != QSHM_SIMPLE)
        return found;
    int64_t *times = cli_must(calloc(passed + FIRES_PAGE, sizeof *times));
    size_t count = preview(&t, calendar, times, passed + FIRES_PAGE);
    for (size_t i = 0; i < count && found.count < FIRES_PAGE; i++)
        if (times[i] >= from_ms)
            found.times[found.count++] = times[i];
    free(times);
    return found;
}

/* A schedule can only be walked forward, so this bisects; a sparse one takes a single page. */
int64_t fires_last(const qshm_trigger_info *trigger, int64_t from_ms, int64_t to_ms)
{
    int64_t last_ms = 0;
    for (int64_t probe_ms = from_ms; from_ms <= to_ms; probe_ms = from_ms + (to_ms - from_ms) / 2) {
        fires page = fires_from(trigger, NULL, probe_ms);
        size_t within = 0;
        while (within < page.count && page.times[within] <= to_ms)
            last_ms = page.times[within++];
        if (within && within < FIRES_PAGE)
            break;
        if (within)
            from_ms = last_ms + 1;
        else
            to_ms = probe_ms - 1;
    }
    return last_ms;
}
