#include "store/bulk.h"

#include "store/hold.h"

#include <unistd.h>

#define JOBS_PER_STEP 16

static enum bulk_phase phase_of(const qshm_store *store)
{
    struct bulk bulk;
    view_record(&store->undo, &bulk, &store->header->bulk, sizeof bulk);
    return bulk.phase;
}

void bulk_pause(qshm_store *store, uint64_t done, uint64_t total)
{
    mutex_show_progress(&store->header->bulk_lock);
    hold_give_way(store);
    if (store->options.progress && total)
        store->options.progress(store->options.context, done, total);
}

static uint32_t used_of(const qshm_store *store, unsigned tag)
{
    return tag == TAG_BLOB ? store->blobs.state->used : store->arenas[tag].state->used;
}

/* Applies changes from `*next` on, for one hold. A change that fails is left out from then on. */
static qshm_status roll_one_hold(qshm_store *store, struct change *changes, size_t count,
                                 size_t first, size_t *next, qshm_status *failure, qshm_error *err)
{
    struct txn txn;
    uint32_t used[ARENA_COUNT];
    TRY(hold_begin(store, &txn, HOLD_BULK, err));
    struct walk walk = store->header->bulk.walk;
    for (unsigned tag = 0; tag < ARENA_COUNT; tag++)
        used[tag] = used_of(store, tag);
    size_t at = *next;
    for (; at < count && !txn_is_spent(&txn); at++) {
        qshm_status status = change_apply(&txn, &changes[at], &walk, err);
        if (status == QSHM_NONE)
            break;
        if (status != QSHM_OK) {
            *failure = status;
            changes[at].outcome = QSHM_UNCHANGED;
            hold_end(&txn, status, NULL);
            return QSHM_OK;
        }
        walk = (struct walk){0};
    }
    struct bulk *bulk = bulk_edit(&txn);
    bulk->walk = walk;
    bulk->done = first + at;
    for (unsigned tag = 0; tag < ARENA_COUNT; tag++) {
        uint32_t taken = used_of(store, tag) - used[tag];
        bulk->spare[tag] -= taken < bulk->spare[tag] ? taken : bulk->spare[tag];
    }
    *next = at;
    return hold_end(&txn, QSHM_OK, err);
}

/* A change that was checked fails only if the host has changed, say by losing a zone file. Being
 * stuck would be worse than going on, so it is left out, and told of in `*failure`. */
static qshm_status roll_forward(qshm_store *store, struct script *script, size_t first,
                                qshm_status *failure, qshm_error *err)
{
    struct change *changes = malloc(HOLD_CHANGES * sizeof *changes);
    msgpack_zone *zone = msgpack_zone_new(MSGPACK_ZONE_CHUNK_SIZE);
    qshm_status status = changes && zone ? QSHM_OK : fail_memory(err);
    for (size_t count; status == QSHM_OK && first < script->count; first += count) {
        count = script_span(script, first);
        msgpack_zone_clear(zone);
        for (size_t i = 0; i < count && status == QSHM_OK; i++) {
            status =
                script_prepare(store, script, &script->steps[first + i], &changes[i], zone, err);
            if (status == QSHM_EINVAL || status == QSHM_ECORRUPT || status == QSHM_ENEVER ||
                status == QSHM_EFULL) {
                *failure = status;
                changes[i].outcome = QSHM_UNCHANGED;
                status = QSHM_OK;
            }
        }
        for (size_t next = 0; status == QSHM_OK && next < count;) {
            status = roll_one_hold(store, changes, count, first, &next, failure, err);
            bulk_pause(store, script->count + first + next, 2 * script->count);
        }
        for (size_t i = 0; i < count && status == QSHM_OK; i++)
            if (changes[i].outcome == QSHM_UNCHANGED)
                script->steps[first + i].outcome = QSHM_UNCHANGED;
    }
    msgpack_zone_free(zone);
    free(changes);
    return status;
}

/* Removes the jobs that lost their last trigger meanwhile, and lets other changes in again. */
static qshm_status tidy(qshm_store *store, qshm_error *err)
{
    for (uint32_t slot = 1;;) {
        struct txn txn;
        TRY(hold_begin(store, &txn, HOLD_WORK, err));
        struct bulk *bulk = bulk_edit(&txn);
        uint32_t high = bulk->left_bereft_jobs ? arena_high(&store->arenas[TAG_JOB]) : 0;
        bool is_last = slot > high;
        record_wipe(bulk, sizeof *bulk);
        bulk->phase = is_last ? BULK_NONE : BULK_TIDYING;
        bulk->left_bereft_jobs = !is_last;
        for (; slot <= high && !txn_is_spent(&txn); slot++) {
            txn.steps += slot % JOBS_PER_STEP == 0;
            if (job_at(store, slot)->flags & JOB_BEREFT) {
                txn_defer(&txn, TAG_JOB, slot);
                txn.steps += 2;
            }
        }
        txn.flush = is_last ? FLUSH_WHAT_IT_SAW : FLUSH_LATER;
        TRY(hold_end(&txn, QSHM_OK, err));
        if (is_last)
            break;
        bulk_pause(store, 0, 0);
    }
    KILLPOINT();
    if (store->mapping.fd >= 0) /* not when a viewer has only played it through */
        unlinkat(store->dir_fd, STAGED_FILE, 0);
    return QSHM_OK;
}

static qshm_status finish_abandoned(qshm_store *store, qshm_error *err)
{
    struct txn txn;
    if (phase_of(store) == BULK_NONE)
        return QSHM_OK;
    TRY(hold_begin(store, &txn, HOLD_BULK, err));
    struct bulk bulk = store->header->bulk;
    TRY(hold_end(&txn, QSHM_OK, err));
    if (bulk.phase == BULK_APPLYING) {
        struct script script = {0};
        msgpack_zone *zone = msgpack_zone_new(MSGPACK_ZONE_CHUNK_SIZE);
        qshm_status failure,
            status = zone ? script_read_staged(store, &script, zone, err) : fail_memory(err);
        if (status == QSHM_OK)
            status = roll_forward(store, &script, bulk.done, &failure, err);
        script_free(&script);
        msgpack_zone_free(zone);
        if (status == QSHM_ECORRUPT && store->mapping.fd >= 0) {
            error_prefix(err, "a batch of changes could not be finished, so make it again");
            tidy(store, NULL);
        }
        if (status != QSHM_OK && (status != QSHM_ECORRUPT || store->mapping.fd >= 0))
            return status;
    }
    return tidy(store, err);
}

OUT_OF_LINE qshm_status bulk_lock(qshm_store *store, qshm_error *err)
{
    TRY(store_check_writable(store, err));
    TRY(mutex_lock(&store->header->bulk_lock, store->options.timeout_ms,
                   "the store's lock for large changes", err));
    qshm_status status = finish_abandoned(store, err);
    if (status != QSHM_OK)
        bulk_unlock(store);
    return status == QSHM_EDOUBT ? fail_disk(store, err) : status; /* the doubt is not ours */
}

void bulk_unlock(qshm_store *store)
{
    mutex_unlock(&store->header->bulk_lock);
}

qshm_status bulk_take_over(qshm_store *store, qshm_error *err)
{
    if (phase_of(store) == BULK_NONE || !mutex_try(&store->header->bulk_lock))
        return QSHM_OK;
    qshm_status status = finish_abandoned(store, err);
    bulk_unlock(store);
    return status;
}

/* Flushes, so that no journal on disk still points into the staged file that is to be replaced. */
qshm_status bulk_begin(qshm_store *store, qshm_error *err)
{
    struct txn txn;
    TRY(hold_begin(store, &txn, HOLD_CHANGE, err));
    bulk_edit(&txn)->phase = BULK_CHECKING;
    qshm_status status = hold_end(&txn, QSHM_OK, err);
    return status == QSHM_EDOUBT ? fail_disk(store, err) : status;
}

static qshm_status set_aside(struct txn *txn, const struct needs *needs, qshm_error *err)
{
    TRY(needs_check(txn, needs, err));
    for (unsigned tag = 0; tag < ARENA_COUNT; tag++)
        bulk_edit(txn)->spare[tag] = needs->slots[tag] > 0 ? (uint32_t)needs->slots[tag] : 0;
    return QSHM_OK;
}

qshm_status bulk_commit(qshm_store *store, struct script *script, const struct needs *needs,
                        qshm_error *err)
{
    struct txn txn;
    TRY(hold_begin(store, &txn, HOLD_BULK, err));
    TRY(hold_end(&txn, set_aside(&txn, needs, err), err));
    if (!script->count)
        return QSHM_OK;
    TRY(script_stage(store, script, err));
    TRY(hold_begin(store, &txn, HOLD_BULK, err));
    bulk_edit(&txn)->phase = BULK_APPLYING;
    TRY(hold_end(&txn, QSHM_OK, err));

    qshm_status failure = QSHM_OK, status = roll_forward(store, script, 0, &failure, err);
    if (status != QSHM_OK) {
        error_prefix(
            err, "in doubt: the changes have begun, and the store's next user will finish them");
        return error_recode(err, QSHM_EDOUBT);
    }
    if (failure != QSHM_OK)
        error_prefix(err, "all the changes were made but this");
    return failure;
}

qshm_status bulk_end(qshm_store *store, qshm_status status, qshm_error *err)
{
    if (status == QSHM_EDOUBT)
        return status;
    if (tidy(store, status == QSHM_OK ? err : NULL) != QSHM_OK && status == QSHM_OK)
        return error_recode(err, QSHM_EDOUBT);
    return status;
}

static qshm_status begin_between_bulk_work(qshm_store *store, struct txn *txn, int64_t now_ms,
                                           qshm_error *err)
{
    for (;; now_ms = store_now(store)) {
        TRY(hold_begin_at(store, txn, HOLD_CHANGE, now_ms, err));
        if (store->header->bulk.phase == BULK_NONE)
            return QSHM_OK;
        txn->flush = FLUSH_LATER;
        hold_end(txn, QSHM_NONE, NULL);
        TRY(bulk_lock(store, err));
        bulk_unlock(store);
    }
}

static qshm_status check_and_apply(struct txn *txn, struct change *changes, size_t count,
                                   qshm_error *err)
{
    struct needs needs = {0};
    for (size_t i = 0; i < count; i++)
        TRY(change_check(txn, &changes[i], &needs, err));
    TRY(needs_check(txn, &needs, err));
    for (size_t i = 0; i < count; i++) {
        if (i >= 2 && txn_is_spent(txn)) /* a job with its trigger always fits */
            return QSHM_NONE;
        TRY(change_apply(txn, &changes[i], &(struct walk){0}, err));
    }
    return QSHM_OK;
}

IN_ONE_PIECE qshm_status changes_make_at_once(qshm_store *store, struct change *changes,
                                              size_t count, qshm_error *err)
{
    struct txn txn;
    TRY(begin_between_bulk_work(store, &txn, count ? changes->request.now_ms : store_now(store),
                                err));
    return hold_end(&txn, check_and_apply(&txn, changes, count, err), err);
}
