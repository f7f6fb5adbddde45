/* cursor.h - what the kinds of listing share. */
#ifndef QSHM_STORE_CURSOR_H
#define QSHM_STORE_CURSOR_H

#include "store/event.h"
#include "store/read.h"

struct qshm_cursor {
    qshm_store *store;
    qshm_subject subject;
    qshm_filter filter; /* its strings are the two below */
    char group[NAME_ROOM], job[KEY_ROOM];
    struct reading reading;
    qshm_status (*next)(qshm_cursor *cursor, qshm_error *err);
    uint32_t slot; /* the last one read */

    /* For a list through records: whose it is, and the place of the last one read. */
    uint32_t owner;
    uint64_t place;

    /* For the soonest triggers, their slots; for runs, the ids of those shown as going on. */
    uint64_t *numbers;
    size_t count, at;

    uint64_t sequence, missed;
    struct journal_log_cursor *log;
    qshm_event event;
    struct event_copy copy;
};

static inline bool cursor_wants_key(const qshm_cursor *cursor, const char *key)
{
    return cursor->filter.match == QSHM_ANY ||
           (key && matcher_accepts(cursor->filter.match, cursor->group,
                                   (qshm_bytes){key, strcspn(key, "/")}));
}

qshm_status history_list_runs(qshm_cursor *cursor, qshm_error *err);
void history_list_events(qshm_cursor *cursor);

#endif
