/* intervene.c - starting a job by hand, and asking its runs to stop. */
#include "store/data.h"
#include "store/define.h"
#include "store/event.h"
#include "store/extra.h"
#include "store/hold.h"
#include "store/job.h"
#include "store/sweep.h"
#include "store/trigger.h"
#include "store/watch.h"

qshm_status qshm_run_now(qshm_store *store, const char *job_key, const qshm_bytes *given,
                         uint64_t *ticket, qshm_error *err)
{
    struct key key;
    struct txn txn;
    uint64_t unwanted;
    qshm_bytes data = given ? *given : (qshm_bytes){0};
    TRY(key_parse(job_key, "job", &key, err));
    TRY(data_check(data, err));
    TRY(hold_begin(store, &txn, HOLD_CHANGE, err));
    const struct job *job = job_find(store, &key);
    return hold_end(&txn,
                    job ? extra_add_manual(&txn, job, data, ticket ? ticket : &unwanted, err)
                        : fail_not_found("job", &key, err),
                    err);
}

/* A job that has been removed is still found while it runs. */
static qshm_status cancel(struct txn *txn, const struct key *key, uint64_t run_id,
                          struct calls *calls, uint32_t *count, qshm_error *err)
{
    qshm_store *store = txn->store;
    uint32_t slot = key_find(store, TAG_JOB, key);
    const struct job *job = job_at(store, slot);
    if (!(job->flags & JOB_LIVE) && !job->running)
        return fail_not_found("job", key, err);
    EACH_RUN_OF (run_slot, store, job) {
        const struct run *run = &store->runs[run_slot];
        if (run->state < RUN_RUNNING || (run_id && run->id != run_id))
            continue;
        run_edit(txn, run)->cancelled = true;
        calls_add(calls, run->worker);
        ++*count;
    }
    if (!run_id)
        EACH_EXTRA_OF (extra, store, job)
            *count += trigger_is_pending_retry(trigger_at(store, extra));
    struct sweep sweep = {DO_DROP_RETRIES, OF_JOB, slot, QSHM_ANY, NULL};
    bool whole = run_id || sweep_step(txn, &sweep, &(struct walk){0});
    if (*count)
        event_note(txn, QSHM_EVENT_REMOVED, QSHM_RUNS, job, NULL, "cancel");
    return whole ? QSHM_OK : QSHM_NONE;
}

qshm_status qshm_cancel(qshm_store *store, const char *job, uint64_t run_id, uint32_t *count,
                        qshm_error *err)
{
    struct key key;
    struct txn txn;
    struct calls calls = {0};
    uint32_t found = 0;
    TRY(key_parse(job, "job", &key, err));
    TRY(hold_begin(store, &txn, HOLD_CHANGE, err));
    qshm_status status = cancel(&txn, &key, run_id, &calls, &found, err);
    bool has_more = status == QSHM_NONE;
    status = hold_end(&txn, has_more ? QSHM_OK : status, err);
    watch_wake_all(store, &calls);
    if (count)
        *count = found;
    if (status == QSHM_OK && has_more)
        return request_make(store, (struct request){DO_DROP_RETRIES, OF_JOB, .key = job}, err);
    return status;
}
