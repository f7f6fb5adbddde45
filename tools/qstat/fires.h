/* fires.h - the times of a stored trigger's schedule, past or future. */
#ifndef QSTAT_FIRES_H
#define QSTAT_FIRES_H

#include "qshm.h"

#define FIRES_PAGE 64

typedef struct fires {
    size_t count;
    int64_t times[FIRES_PAGE];
} fires;

/* The first of them from `from_ms` on that `calendar` (may be NULL) lets through, whatever the
 * trigger's count. None for a trigger that does not go by the clock. */
fires fires_from(const qshm_trigger_info *trigger, const qshm_calendar *calendar, int64_t from_ms);
/* The last in a span, inclusive, with no calendar; or 0. */
int64_t fires_last(const qshm_trigger_info *trigger, int64_t from_ms, int64_t to_ms);

#endif
