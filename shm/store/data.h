/* data.h - the MessagePack maps that users attach to jobs and triggers. */
#ifndef QSHM_STORE_DATA_H
#define QSHM_STORE_DATA_H

#include "qshm.h"

struct merge_room {
    char bytes[2 * QSHM_DATA_MAX + 8];
    uint16_t keys[QSHM_DATA_MAX + 1];
};

/* Accepts nothing at all, or one whole map within the limits. Allocates nothing. */
qshm_status data_check(qshm_bytes data, qshm_error *err);
qshm_bytes data_merge_both(qshm_bytes below, qshm_bytes above, struct merge_room *room);

/* Lays one checked map over another. The result is one of the two, or lies in `room`. */
static inline qshm_bytes data_merge(qshm_bytes below, qshm_bytes above, struct merge_room *room)
{
    return !above.length ? below : !below.length ? above : data_merge_both(below, above, room);
}

#endif
