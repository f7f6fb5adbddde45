/* schedule_case.h - replays the vectors that are about times alone.
 * Each call returns NULL if qshm agrees with the vector, and otherwise what qshm did. */
#ifndef QSHM_CONFORMANCE_SCHEDULE_CASE_H
#define QSHM_CONFORMANCE_SCHEDULE_CASE_H

#include "conformance/stage.h"

/* Whether this host's tzdata has the transition that the case is about, if it is about one. */
bool schedule_case_applies(const json_t *vector);
/* Asks qshm_preview, and then lets a store on `stage` fire the trigger. */
json_t *schedule_case_replay(struct stage *stage, const json_t *vector);
json_t *invalid_cron_replay(const json_t *vector);

#endif
