/* state.h - a trigger's states, and its way through time. */
#ifndef QSHM_STORE_STATE_H
#define QSHM_STORE_STATE_H

#include "store/definition.h"
#include "store/txn.h"

enum trigger_event {
    ON_ACQUIRE,
    ON_RELEASE,
    ON_PAUSE,
    ON_RESUME,
    ON_RESET,
    ON_COMPLETE,
    ON_ERROR,
    EVENT_COUNT
};

/* The one place where a trigger's state or progress changes. It keeps the order and the counts
 * right. State 0 is for a trigger on its way in or out; with no next time, it becomes complete. */
void trigger_settle(struct txn *txn, const struct trigger *trigger, qshm_state state,
                    const struct progress *progress);
/* Settles a trigger with the result of a search. One that has ended is left complete. */
void trigger_advance(struct txn *txn, const struct trigger *trigger, qshm_state state,
                     const struct progress *progress, enum search result);
/* False if the event means nothing in the trigger's state. */
bool trigger_react(struct txn *txn, const struct trigger *trigger, enum trigger_event event);

/* What the trigger's times depend on. It points into the segment and into `room`. */
struct timeline_room {
    struct timeline timeline;
    struct plan plan;
};
const struct timeline *timeline_of(const qshm_store *store, const struct trigger *trigger,
                                   struct timeline_room *room);
bool trigger_uses_zone(const qshm_store *store, const struct trigger *trigger, uint32_t zone);
bool trigger_lacks_zone(const qshm_store *store, const struct trigger *trigger);

/* Whether its own group or its job's is paused. */
bool trigger_is_marked(const qshm_store *store, const struct trigger *trigger);

#endif
