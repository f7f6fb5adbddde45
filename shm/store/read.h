/* read.h - copies records out of the segment without the lock, for qshm.h's info structs.
 * Each function clears `zone`, and leaves its result there. It returns QSHM_NONE if the slot holds
 * nothing to show. No byte of the segment is trusted. */
#ifndef QSHM_STORE_READ_H
#define QSHM_STORE_READ_H

#include "store/definition.h"

struct reading {
    const qshm_store *store;
    msgpack_zone *zone;
    qshm_item item;
};

typedef qshm_status read_fn(struct reading *reading, uint32_t slot, qshm_error *err);
read_fn read_job, read_trigger, read_calendar, read_group, read_queue, read_worker;
/* A run that is going on. */
read_fn read_run;

/* Goes through the jobs, triggers or calendars that one source has declared. */
struct declared {
    const qshm_store *store;
    enum tag tag;
    const char *source;
    msgpack_zone *zone;
    uint32_t slot;
};

/* Writes the next key, and returns its length; 0 at the end. */
size_t read_next_declared(struct declared *declared, char *key);

#endif
