#include "store/job.h"

#include "store/event.h"
#include "store/names.h"
#include "store/order.h"

#define FAILURES_MAX 0xffffff

const struct job *job_find(const qshm_store *store, const struct key *key)
{
    const struct job *job = job_at(store, key_find(store, TAG_JOB, key));
    return job->flags & JOB_LIVE ? job : NULL;
}

qshm_status job_get(struct txn *txn, const struct key *key, const struct job **job, qshm_error *err)
{
    uint32_t group;
    TRY(group_get(txn, key->group, &group, err));
    uint32_t slot = key_find_in(txn->store, TAG_JOB, group, key->name);
    if (!slot) {
        TRY(record_make(txn, TAG_JOB, group, key->name, &slot, err));
        group_edit(txn, group_at(txn->store, group))->references++;
        txn_defer(txn, TAG_JOB, slot);
    }
    *job = job_at(txn->store, slot);
    return QSHM_OK;
}

bool job_is_same(const qshm_store *store, const struct job *job, const struct job_draft *draft)
{
    return (job->flags & JOB_OPTIONS) == draft->options &&
           same_but_for_source(store, job->terms, draft->terms, draft->source_length) &&
           blob_equals(&store->blobs, job->command, draft->command) &&
           blob_equals(&store->blobs, job->declared_data, draft->data);
}

static OUT_OF_LINE void set_queue(struct txn *txn, struct job *job, uint32_t queue)
{
    if (job->queue == queue)
        return;
    order_unindex(txn, job);
    if (job->queue)
        queue_edit(txn, queue_at(txn->store, job->queue))->jobs--;
    if (queue)
        queue_edit(txn, queue_at(txn->store, queue))->jobs++;
    txn_defer(txn, TAG_QUEUE, job->queue);
    job->queue = (uint16_t)queue;
    order_index(txn, job);
}

static void set_live(struct txn *txn, struct job *job, bool live)
{
    qshm_store *store = txn->store;
    const struct arena *jobs = &store->arenas[TAG_JOB];
    struct group *group = group_edit(txn, group_at(store, job->record.scope));
    if (live) {
        arena_renew(&txn->undo, jobs, job_slot(store, job)); /* lists are in order of serial */
        list_add(&txn->undo, jobs, JOB_IN_GROUP, &group->first_job, job_slot(store, job));
    } else {
        list_remove(&txn->undo, jobs, JOB_IN_GROUP, &group->first_job, job_slot(store, job));
    }
    group->jobs += live ? 1 : -1u;
    counts_edit(txn)->jobs += live ? 1 : -1u;
    job->flags = live ? JOB_LIVE : 0;
}

IN_ONE_PIECE qshm_status job_put(struct txn *txn, const struct job_draft *draft, qshm_error *err)
{
    qshm_store *store = txn->store;
    const struct job *found;
    uint32_t queue;
    TRY(job_get(txn, &draft->key, &found, err));
    TRY(queue_get(txn, draft->queue, &queue, err));
    struct job *job = job_edit(txn, found);
    if (!(job->flags & JOB_LIVE))
        set_live(txn, job, true);
    job->flags = (job->flags & ~(JOB_OPTIONS | JOB_BEREFT)) | draft->options;
    source_stamp(txn, TAG_JOB, job_slot(store, job), draft->terms, draft->source_length);
    set_queue(txn, job, queue);

    uint32_t declared_before = job->declared_data;
    TRY(bytes_replace(txn, draft->terms, &job->terms, err));
    TRY(bytes_replace(txn, draft->command, &job->command, err));
    TRY(bytes_replace(txn, draft->data, &job->declared_data, err));
    /* A declaration that says the same of the data leaves alone what runs have made of it. */
    if (!draft->source_length || job->declared_data != declared_before ||
        !(job->flags & JOB_PERSISTS_DATA)) {
        txn_defer(txn, TAG_BLOB, job->data);
        job->data = blob_share(&txn->undo, &store->blobs, job->declared_data);
        EACH_RUN_OF (run, store, job)
            run_edit(txn, &store->runs[run])->job_replaced = true;
    }
    event_note(txn, QSHM_EVENT_SCHEDULED, QSHM_JOBS, job, NULL, NULL);
    return QSHM_OK;
}

void job_set_record(struct txn *txn, const struct job *job, int64_t last_success_ms,
                    int64_t last_failure_ms, uint32_t failures)
{
    struct job *edited = job_edit(txn, job);
    if (!failures != !job->failures)
        counts_edit(txn)->failing += failures ? 1 : -1u;
    edited->failures = failures < FAILURES_MAX ? failures : FAILURES_MAX;
    edited->last_success_ms = last_success_ms;
    edited->last_failure_ms = last_failure_ms;
}

void job_remove(struct txn *txn, const struct job *found)
{
    struct job *job = job_edit(txn, found);
    uint32_t *blobs[] = {&job->terms, &job->command, &job->data, &job->declared_data};
    for (size_t i = 0; i < sizeof blobs / sizeof *blobs; i++) {
        txn_defer(txn, TAG_BLOB, *blobs[i]);
        *blobs[i] = 0;
    }
    job_set_record(txn, job, 0, 0, 0);
    set_queue(txn, job, 0);
    set_live(txn, job, false);
    EACH_RUN_OF (run, txn->store, job)
        run_edit(txn, &txn->store->runs[run])->job_replaced = true;
    txn_defer(txn, TAG_JOB, job_slot(txn->store, job));
    event_note(txn, QSHM_EVENT_REMOVED, QSHM_JOBS, job, NULL, NULL);
}

OUT_OF_LINE void job_remove_if_bereft(struct txn *txn, uint32_t slot)
{
    const struct job *job = job_at(txn->store, slot);
    const struct bulk *bulk = &txn->store->header->bulk;
    if (!(job->flags & JOB_BEREFT) || job->first_trigger || txn->kind == HOLD_LOAD)
        return;
    /* Bulk work counts on jobs staying where they are: it may have a trigger for this one yet. */
    if (bulk->phase == BULK_NONE || bulk->phase == BULK_TIDYING)
        job_remove(txn, job);
    else if (!bulk->left_bereft_jobs)
        bulk_edit(txn)->left_bereft_jobs = true;
}

void job_free_if_unused(struct txn *txn, uint32_t slot)
{
    qshm_store *store = txn->store;
    const struct job *job = job_at(store, slot);
    uint32_t group = job->record.scope;
    if (!job->record.serial || job->flags & JOB_LIVE || job->first_run || job->first_follower)
        return;
    index_remove(&txn->undo, &store->arenas[TAG_JOB], slot);
    arena_free(&txn->undo, &store->arenas[TAG_JOB], slot);
    group_edit(txn, group_at(store, group))->references--;
    group_free_if_unused(txn, group);
}
