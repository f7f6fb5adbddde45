/* zones.h - the time zones that the segment keeps, so that all its users compute alike. */
#ifndef QSHM_STORE_ZONES_H
#define QSHM_STORE_ZONES_H

#include "store/txn.h"

uint64_t zone_digest(const struct zone *rules);
/* Adds or replaces a zone. Without rules it is marked as missing. */
qshm_status zone_put(struct txn *txn, const char *name, const struct zone *rules, uint64_t digest,
                     uint16_t *slot, qshm_error *err);
/* Outside the lock: finds a zone, reading it from disk the first time. */
qshm_status zone_resolve(qshm_store *store, const char *name, uint16_t *slot, qshm_error *err);

#endif
