/* preview.c - lists a trigger's fire times without a store, by the steps that a store takes. */
#include "base/sized.h"
#include "time/schedule.h"
#include "time/zone_read.h"

struct preview {
    struct timeline timeline;
    struct progress progress;
    struct schedule schedule;
    struct calendar calendar;
    struct zone zone, calendar_zones[QSHM_CHAIN_MAX];
};

static qshm_status prepare(struct preview *preview, const qshm_trigger *trigger,
                           const qshm_calendar *calendar, qshm_error *err)
{
    preview->timeline = (struct timeline){.schedule = &preview->schedule};
    TRY(schedule_compile(trigger, 0, &preview->schedule, &preview->progress, err));
    if (!trigger->start_ms)
        return fail(err, QSHM_EINVAL, "a preview needs a start\nSet the trigger's start_ms.");
    if (schedule_needs_zone(preview->schedule.kind)) {
        TRY(zone_load_or_local(trigger->zone, &preview->zone, err));
        preview->timeline.zone = &preview->zone;
    }
    if (calendar) {
        TRY(calendar_compile(calendar, &preview->calendar, err));
        preview->timeline.calendar = &preview->calendar;
    }
    qshm_calendar link;
    for (int i = 0; calendar; i++, calendar = link.base) {
        TRY(SIZED_COPY(qshm_calendar, &link, calendar, err));
        TRY(zone_load_or_local(link.zone, &preview->calendar_zones[i], err));
        preview->timeline.calendar_zones[i] = &preview->calendar_zones[i];
    }
    return QSHM_OK;
}

static enum search finish(struct preview *preview, enum search result)
{
    while (result == SEARCH_PENDING)
        result = progress_search(&preview->progress, &preview->timeline);
    return result;
}

static qshm_status fail_never(const struct timeline *timeline, qshm_error *err)
{
    if (timeline->schedule->kind == QSHM_AFTER)
        return fail(err, QSHM_ENEVER,
                    "an after trigger has no times of its own\nLook at the job that it follows.");
    if (timeline->calendar)
        return fail(err, QSHM_ENEVER,
                    "the trigger would never fire: it has no time that its calendar allows\n"
                    "A calendar lists the times to leave out. Check it, the start and the end.");
    return fail(err, QSHM_ENEVER,
                "the trigger would never fire: it has no time from its start to its end\n"
                "Check the start, the end and any years in its expression.");
}

static qshm_status list(struct preview *preview, int64_t *times, size_t max, size_t *count,
                        qshm_error *err)
{
    enum search result = finish(preview, progress_seek(&preview->progress, &preview->timeline, 0));
    if (result != SEARCH_FOUND)
        return fail_never(&preview->timeline, err);
    while (result == SEARCH_FOUND && *count < max) {
        times[(*count)++] = preview->progress.next_ms;
        if (*count < max)
            result = finish(preview, progress_fire(&preview->progress, &preview->timeline));
    }
    return QSHM_OK;
}

qshm_status qshm_preview(const qshm_trigger *trigger, const qshm_calendar *calendar, int64_t *times,
                         size_t max, size_t *count, qshm_error *err)
{
    if (!trigger || !count || (max && !times))
        return fail(err, QSHM_EINVAL, "qshm_preview needs a trigger, room for times, and a count");
    *count = 0;
    qshm_trigger ours;
    TRY(SIZED_COPY(qshm_trigger, &ours, trigger, err));
    struct preview *preview = malloc(sizeof *preview);
    if (!preview)
        return fail_memory(err);
    qshm_status status = prepare(preview, &ours, calendar, err);
    if (status == QSHM_OK)
        status = list(preview, times, max, count, err);
    free(preview);
    return status;
}
