/* calendar.h - a chain of calendars, as plain data that is zero wherever unused.
 * Each layer excludes wall times of its own zone. Any bytes are safe to look up in. */
#ifndef QSHM_TIME_CALENDAR_H
#define QSHM_TIME_CALENDAR_H

#include "qshm.h"
#include "time/cron.h"

struct calendar_layer {
    uint32_t kind; /* qshm_calendar_kind */
    uint32_t unused;
    union {
        uint32_t annual[12]; /* the days of each month */
        uint32_t days;       /* of the month, or of the week */
        struct {
            uint32_t from_ms, length_ms; /* may run past midnight */
        } daily;
        struct {
            uint32_t first, count; /* in the chain's `holidays` */
        } holiday;
        struct cron cron;
    };
};

struct calendar {
    uint32_t layer_count;
    uint32_t holiday_count;
    struct calendar_layer layers[QSHM_CHAIN_MAX]; /* the calendar itself, then each base */
    int32_t holidays[QSHM_DATES_MAX];             /* days from 1970; each layer's are in order */
};

/* Checks everything but the names, the descriptions and the zones. */
qshm_status calendar_compile(const qshm_calendar *given, struct calendar *calendar,
                             qshm_error *err);

/* `wall` if the layer allows it; else a later time, up to which the layer excludes everything. */
int64_t calendar_excludes_until(const struct calendar *calendar, const struct calendar_layer *layer,
                                int64_t wall);

#endif
