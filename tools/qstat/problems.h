/* problems.h - what is wrong with a store. */
#ifndef QSTAT_PROBLEMS_H
#define QSTAT_PROBLEMS_H

#include "findings.h"
#include "view.h"

/* Those that stop every job: no segment, a failing disk, a stuck lock. */
void problems_of_store(view *v, findings *found);

/* That of a trigger in the error state. */
void problems_of_trigger(view *v, const qshm_trigger_info *trigger, findings *found);

/* All of them. A quick look costs the same in any store, but in a large one it may count failing
 * jobs and triggers in error without naming them. */
typedef enum look { LOOK_QUICK, LOOK_THOROUGH } look;
findings problems_find(view *v, look depth);

/* The workers of a queue that are alive, and how many of those are free to take a run. */
typedef struct crew {
    uint32_t alive, idle;
} crew;
crew queue_crew(view *v, const char *queue);

#endif
