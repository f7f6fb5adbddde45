/* chores.h - what workers do for the store between fires, since there is no daemon to do it. */
#ifndef QSHM_STORE_CHORES_H
#define QSHM_STORE_CHORES_H

#include "base/process.h"
#include "store/layout.h"

#include <stdlib.h>

#define PATROL_MS 100

/* Chores go by the system's clock, whatever the store's says. */
static inline int64_t chores_clock(const qshm_store *store, int64_t now_ms)
{
    return store->options.clock ? clock_ms(CLOCK_REALTIME_COARSE) : now_ms;
}

static inline bool chores_are_due(const qshm_store *store, int64_t now_ms)
{
    int64_t since_ms = chores_clock(store, now_ms) -
                       __atomic_load_n(&store->header->patrolled_ms, __ATOMIC_RELAXED);
    return since_ms >= PATROL_MS || since_ms <= -PATROL_MS;
}

/* Recovers the dead, follows changes to zone files, and compacts if that cannot wait. */
qshm_status chores_do(qshm_store *store, int64_t now_ms, qshm_error *err);

#endif
