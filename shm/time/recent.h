/* recent.h - what the process has learnt from the zone files within the present second.
 * An import or a listing asks for the same few zones a million times. Nobody waits here: a place
 * that another thread is using, or was using at a fork, counts as empty. */
#ifndef QSHM_TIME_RECENT_H
#define QSHM_TIME_RECENT_H

#include "time/zone.h"

enum recent_kind {
    RECENT_ZONE,      /* a name: its struct zone */
    RECENT_LOCAL_NAME /* a path: the name of its zone, in ZONE_NAME_MAX + 1 bytes */
};

bool recent_recall(enum recent_kind kind, const char *key, void *value);
void recent_keep(enum recent_kind kind, const char *key, const void *value);

#endif
