/* feed.h - follows the events of a store, across the segments that it may have. */
#ifndef QSTAT_FEED_H
#define QSTAT_FEED_H

#include "view.h"

typedef struct feed {
    view *view;
    qshm_filter filter; /* its `after` is the last event that was seen */
} feed;

/* Gives `take` each event that is new. */
typedef void event_fn(void *context, const qshm_event *event);
void feed_read(feed *f, event_fn *take, void *context);
/* Pauses, and goes on pausing for as long as the store cannot be read. */
void feed_wait(feed *f);

#endif
