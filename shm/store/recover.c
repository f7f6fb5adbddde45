#include "store/recover.h"

#include "base/descriptor.h"
#include "store/bulk.h"
#include "store/hold.h"
#include "store/run.h"
#include "store/watch.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

static struct flock guard_of(uint64_t run_id, short type)
{
    return (struct flock){
        .l_type = type, .l_start = (off_t)(run_id & (UINT64_MAX >> 2)), .l_len = 1};
}

qshm_status guard_take(const qshm_store *store, uint64_t run_id, int *fd, qshm_error *err)
{
    /* Read-only, since a command of another user may inherit it. */
    struct flock guard = guard_of(run_id, F_RDLCK);
    *fd = open_or_create(store->dir_fd, GUARDS_FILE, O_RDONLY);
    if (*fd >= 0 && !fcntl(*fd, F_OFD_SETLK, &guard))
        return QSHM_OK;
    qshm_status status = fail_errno(err, "could not lock %s/" GUARDS_FILE, store->dir);
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    return status;
}

OUT_OF_LINE void guard_lift(int fd)
{
    fcntl(fd, F_OFD_SETLK, &(struct flock){.l_type = F_UNLCK}); /* for all who share it */
    close(fd);
}

/* When it cannot be told, it is: a late recovery is better than an overlap. */
static bool is_guarded(const qshm_store *store, uint64_t run_id)
{
    struct flock guard = guard_of(run_id, F_WRLCK);
    int fd = openat(store->dir_fd, GUARDS_FILE, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return errno != ENOENT && store->dir_fd >= 0;
    bool guarded = fcntl(fd, F_OFD_GETLK, &guard) || guard.l_type != F_UNLCK;
    close(fd);
    return guarded;
}

void run_orphan(struct txn *txn, const struct run *run)
{
    struct run *edited = run_edit(txn, run);
    edited->state = RUN_ORPHANED;
    edited->worker = 0;
    counts_edit(txn)->orphans++;
}

bool worker_dismiss(struct txn *txn, uint16_t slot)
{
    qshm_store *store = txn->store;
    for (const struct run *run = store->runs + 1; run <= store->runs + store->run_capacity; run++) {
        if (run->worker != slot || run->state == RUN_FREE)
            continue;
        if (txn_is_spent(txn))
            return false;
        if (run->state == RUN_ACQUIRED)
            run_release(txn, run);
        else
            run_orphan(txn, run);
    }
    watch_leave(txn, slot);
    struct worker *worker = worker_edit(txn, &store->workers[slot]);
    for (uint32_t i = 0; i < worker->queue_count; i++) {
        queue_edit(txn, queue_at(store, worker->queues[i]))->workers--;
        txn_defer(txn, TAG_QUEUE, worker->queues[i]);
    }
    record_wipe(worker, sizeof *worker);
    counts_edit(txn)->workers--;
    txn->steps += HOLD_STEPS / 32;
    return true;
}

/* The kernel marks a dead thread's mutexes, which no reuse of its pid can undo. */
static bool dismiss_the_dead(struct txn *txn)
{
    qshm_store *store = txn->store;
    for (uint32_t slot = 1; slot <= store->header->counts.workers_high; slot++)
        if (store->workers[slot].pid && !mutex_holder(&store->seats[slot].life) &&
            (txn_is_spent(txn) || !worker_dismiss(txn, (uint16_t)slot)))
            return false;
    watch_recount(txn);
    return true;
}

static qshm_status record_crash(qshm_store *store, const struct run *run, qshm_error *err)
{
    struct txn txn;
    struct keys keys;
    uint64_t id = run->id;
    if (is_guarded(store, id))
        return QSHM_OK;
    TRY(hold_begin(store, &txn, HOLD_WORK, err));
    if (run->state == RUN_ORPHANED && run->id == id) {
        qshm_result crash = {.outcome = QSHM_OUTCOME_CRASHED, .message = "its worker died"};
        keys_of(store, job_at(store, run->job), trigger_at(store, run->trigger), &keys);
        run_end(&txn, run, &crash, &keys);
    }
    txn.flush = FLUSH_LATER; /* one flush will do for all */
    return hold_end(&txn, QSHM_OK, err);
}

/* A segment that has been wiped looks like one with nothing to do, so its users must be told. */
static qshm_status check_not_overwritten(qshm_store *store, qshm_error *err)
{
    TRY(store_check_writable(store, err));
    if (mapping_check_layout(&store->mapping, LAYOUT_VERSION, NULL) == QSHM_OK)
        return QSHM_OK;
    if (store->journal)
        __atomic_store_n(&store->header->mapping.retired, true, __ATOMIC_RELEASE);
    return fail_damaged(store, "it has been overwritten", err);
}

qshm_status qshm_recover(qshm_store *store, qshm_error *err)
{
    uint32_t orphans = 0;
    TRY(check_not_overwritten(store, err));
    for (bool done = false; !done;) {
        struct txn txn;
        TRY(hold_begin(store, &txn, HOLD_WORK, err));
        done = dismiss_the_dead(&txn);
        orphans = store->header->counts.orphans;
        TRY(hold_end(&txn, QSHM_OK, err));
    }
    for (const struct run *run = store->runs + 1;
         orphans && run <= store->runs + store->run_capacity; run++)
        if (run->state == RUN_ORPHANED)
            TRY(record_crash(store, run, err));
    TRY(bulk_take_over(store, err));
    return orphans ? store_flush(store, err) : QSHM_OK;
}
