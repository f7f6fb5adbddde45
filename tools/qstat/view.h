/* view.h - a store that is open for looking.
 *
 * The first error sticks to the view: whatever meets it ends early, the command prints what it
 * has, and main reports it. A follower calls view_refresh instead, and carries on. */
#ifndef QSTAT_VIEW_H
#define QSTAT_VIEW_H

#include "clocks.h"
#include "request.h"

typedef struct view {
    const request *request;
    qshm_store *store; /* NULL if it could not be opened */
    qshm_info info;
    qshm_error error;
    unsigned opens;    /* when this changes, the store may be another */
    int64_t reopen_ms; /* not before this, on the monotonic clock */
    uint64_t errors_explained;
} view;

/* These return whether the view is free of errors. */
bool view_open(view *v, const request *asked);
bool view_update_info(view *v);
/* Forgets the error and updates the info, from the segment that is in service now. */
bool view_refresh(view *v);
void view_close(view *v);

/* NULL if there is none; else a copy for qshm_free. */
qshm_job_info *view_job(view *v, const char *key);
qshm_calendar_info *view_calendar(view *v, const char *name);
/* Makes "no such job", with a suggestion, the view's error if the request names a job that is
 * neither in the store nor in what it keeps of `subject`. Returns whether the job is known. */
bool view_knows_job(view *v, qshm_subject subject);

/* A follower's pause. Flushes standard output, and exits if nobody reads that any more. */
void follow_pause(void);

typedef struct scan {
    view *view;
    qshm_cursor *cursor;
    qshm_item item;
} scan;

scan scan_open(view *v, qshm_subject subject, qshm_filter filter);
bool scan_next(scan *at);
void scan_close(scan *at);

/* FOR_EACH (at, v, QSHM_RUNS, FILTER(.running = true)) use(at.item.run); leave it in any way. */
#define FILTER(...) ((qshm_filter){.size = sizeof(qshm_filter), __VA_ARGS__})
/* NOLINTBEGIN(bugprone-macro-parentheses): `at` is declared here */
#define FOR_EACH(at, v, subject, filter)                                                           \
    for (scan at __attribute__((cleanup(scan_close))) = scan_open(v, subject, filter);             \
         scan_next(&at);)
/* NOLINTEND(bugprone-macro-parentheses) */

#endif
