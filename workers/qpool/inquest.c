/* inquest.c - a worker with no command going may yet have had a run: one that it had just claimed,
 * or not yet completed, or whose hook had not ended. Only the store's record can tell.
 * Invariant: a dead worker stays on the roster until the store has recovered it. */
#include "inquest.h"

#include "report.h"
#include "roster.h"

#include <stdio.h>
#include <stdlib.h>

#define STORE_PATIENCE_MS 100

/* Moves those that the store has recovered to the front, and returns their number. */
static size_t pick_recovered(qshm_store *store, dead_worker *dead, size_t count)
{
    qshm_cursor *cursor;
    if (qshm_recover(store, NULL) != QSHM_OK ||
        qshm_list(store, QSHM_WORKERS, NULL, &cursor, NULL) != QSHM_OK)
        return 0;
    for (qshm_item item; qshm_cursor_next(cursor, &item, NULL) == QSHM_OK;)
        for (size_t i = count; !item.worker->alive && i-- > 0;)
            if (dead[i].pid == item.worker->pid) {
                dead_worker waiting = dead[i];
                dead[i] = dead[--count];
                dead[count] = waiting;
            }
    qshm_cursor_close(cursor);
    return count;
}

static bool is_untold(const qshm_event *run, const dead_worker *dead, size_t count)
{
    if (run->outcome == QSHM_OUTCOME_OK || run->outcome == QSHM_OUTCOME_RUNNING || !run->run_id)
        return false;
    for (size_t i = 0; i < count; i++)
        if (run->pid == dead[i].pid && run->started_ms >= dead[i].since_ms &&
            (run->outcome == QSHM_OUTCOME_CRASHED || run->run_id == dead[i].owed_run))
            return true;
    return false;
}

static void tell(const qshm_event *run)
{
    run_label label = {.attempt = run->attempt,
                       .id = run->run_id,
                       .scheduled_ms = run->scheduled_ms,
                       .started_ms = run->started_ms};
    snprintf(label.job, sizeof label.job, "%s", run->job);
    if (run->outcome == QSHM_OUTCOME_CRASHED) {
        report_crash(&label);
    } else if (report_is_due_to_hook(run->outcome)) {
        run_ending ending = {.outcome = run->outcome, .exit_code = run->exit_code};
        snprintf(ending.message, sizeof ending.message, "%s", run->message ?: "");
        report_to_hook(&label, &ending, HOOK_DETACHED);
    }
}

static bool tell_of_runs(qshm_store *store, const dead_worker *dead, size_t count)
{
    qshm_filter theirs = {.size = sizeof theirs, .since_ms = INT64_MAX};
    for (size_t i = 0; i < count; i++)
        if (dead[i].since_ms < theirs.since_ms)
            theirs.since_ms = dead[i].since_ms;
    qshm_cursor *cursor;
    if (qshm_list(store, QSHM_RUNS, &theirs, &cursor, NULL) != QSHM_OK)
        return false;
    for (qshm_item item; qshm_cursor_next(cursor, &item, NULL) == QSHM_OK;)
        if (is_untold(item.run, dead, count))
            tell(item.run);
    qshm_cursor_close(cursor);
    return true;
}

void inquest_hold(const char *store_dir)
{
    dead_worker *dead;
    size_t count = roster_seize_dead(&dead), settled = 0;
    qshm_options options = {
        .size = sizeof options, .mode = QSHM_OPEN_EXISTING, .timeout_ms = STORE_PATIENCE_MS};
    qshm_store *store;
    if (count && qshm_open(store_dir, &options, &store, NULL) == QSHM_OK) {
        settled = pick_recovered(store, dead, count);
        if (settled && !tell_of_runs(store, dead, settled))
            settled = 0;
        qshm_close(store);
    }
    for (size_t i = 0; i < count; i++)
        roster_release(&dead[i], i < settled);
    free(dead);
}
