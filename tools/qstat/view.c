/* view.c - the one place that opens the store, and only ever as a viewer. */
#include "view.h"

#include "cli/attach.h"
#include "cli/message.h"
#include "cli/suggest.h"

#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

#define FOLLOW_PAUSE_MS 50
#define REOPEN_PAUSE_MS 200

void follow_pause(void)
{
    cli_finish(EXIT_SUCCESS);
    struct pollfd reader_gone = {.fd = STDOUT_FILENO};
    if (poll(&reader_gone, 1, FOLLOW_PAUSE_MS) > 0)
        exit(EXIT_SUCCESS);
}

static bool succeeded(view *v, qshm_status status, const qshm_error *err)
{
    if (status != QSHM_OK && status != QSHM_NONE && !v->error.status)
        v->error = *err;
    return status == QSHM_OK;
}

bool view_update_info(view *v)
{
    qshm_error err;
    qshm_info info = {.size = sizeof info};
    if (v->store && succeeded(v, qshm_get_info(v->store, &info, &err), &err))
        v->info = info;
    return !v->error.status;
}

void view_close(view *v)
{
    qshm_close(v->store);
    v->store = NULL;
    v->info = (qshm_info){.dir = v->request->dir};
}

static bool reopen(view *v)
{
    view_close(v);
    v->error.status = QSHM_OK;
    int64_t began = monotonic_ms();
    qshm_options options = {.size = sizeof options, .mode = QSHM_OPEN_VIEW};
    qshm_error err;
    if (succeeded(v, cli_try_open(v->request->dir, &options, &v->store, &err), &err))
        v->opens++;
    /* Without a segment, opening reads all the files: spend a tenth of the time on that at most. */
    v->reopen_ms = began + REOPEN_PAUSE_MS + 10 * (monotonic_ms() - began);
    return view_update_info(v);
}

bool view_open(view *v, const request *asked)
{
    *v = (view){.request = asked};
    return reopen(v);
}

bool view_refresh(view *v)
{
    if (v->store && v->error.status != QSHM_ERETIRED)
        v->error.status = QSHM_OK;
    bool live = view_update_info(v) && v->info.segment && !v->info.unlinked;
    if (v->store && v->error.status == QSHM_ERETIRED)
        return reopen(v);
    return !live && monotonic_ms() >= v->reopen_ms ? reopen(v) : !v->error.status;
}

qshm_job_info *view_job(view *v, const char *key)
{
    qshm_error err;
    qshm_job_info *job = NULL;
    qshm_status status = qshm_get_job(v->store, key, &job, &err);
    return status != QSHM_ENOTFOUND && succeeded(v, status, &err) ? job : NULL;
}

qshm_calendar_info *view_calendar(view *v, const char *name)
{
    qshm_error err;
    qshm_calendar_info *calendar = NULL;
    qshm_status status = qshm_get_calendar(v->store, name, &calendar, &err);
    return status != QSHM_ENOTFOUND && succeeded(v, status, &err) ? calendar : NULL;
}

bool view_knows_job(view *v, qshm_subject subject)
{
    const char *job = v->request->job;
    qshm_error err;
    qshm_status status = job ? qshm_get_job(v->store, job, NULL, &err) : QSHM_OK;
    if (status == QSHM_ENOTFOUND) {
        FOR_EACH (at, v, subject, FILTER(.job = job))
            return true;
        suggest_key(v->store, QSHM_JOBS, job, &err);
    }
    return succeeded(v, status, &err);
}

scan scan_open(view *v, qshm_subject subject, qshm_filter filter)
{
    qshm_error err;
    scan at = {.view = v};
    if (v->store)
        succeeded(v, qshm_list(v->store, subject, &filter, &at.cursor, &err), &err);
    return at;
}

bool scan_next(scan *at)
{
    qshm_error err;
    return at->cursor && succeeded(at->view, qshm_cursor_next(at->cursor, &at->item, &err), &err);
}

void scan_close(scan *at)
{
    qshm_cursor_close(at->cursor);
    at->cursor = NULL;
}
