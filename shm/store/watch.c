#include "store/watch.h"

#include "store/names.h"
#include "store/order.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#define COVER_MS 20
#define OFF_DUTY_MS 4000
#define OVERSLEPT_MS 200 /* a worker this far past its time is stopped or dead */

static bool is_resting(const struct txn *txn, uint16_t worker)
{
    const struct seat *seat = &txn->store->seats[worker];
    return seat->idle && seat->wake_ms >= txn->now_ms - OVERSLEPT_MS;
}

static struct duty *duty_of(struct txn *txn, uint16_t queue)
{
    struct duty *duty = &txn->store->duties[queue];
    if (!is_resting(txn, duty->cover))
        duty->cover = 0;
    if (!is_resting(txn, duty->watcher))
        *duty = (struct duty){.watcher = duty->cover};
    return duty;
}

/* When the queue's watcher should wake. */
static int64_t next_look_ms(const struct txn *txn, uint16_t slot)
{
    const struct queue *queue = queue_at(txn->store, slot);
    const struct due_entry *first =
        queue_is_at_limit(queue) ? NULL : due_first(&txn->store->due, &txn->store->due_trees[slot]);
    int64_t latest_ms = txn->now_ms + WATCH_MS;
    return first && entry_due_ms(first) < latest_ms ? entry_due_ms(first) : latest_ms;
}

OUT_OF_LINE int64_t watch_rest(struct txn *txn, uint16_t slot)
{
    qshm_store *store = txn->store;
    const struct worker *worker = &store->workers[slot];
    struct seat *seat = &store->seats[slot];
    store->header->sleepers += !seat->idle;
    seat->idle = true;
    seat->called = false;
    seat->wake_ms = txn->now_ms + OFF_DUTY_MS;
    for (const uint16_t *queue = worker->queues; queue < worker->queues + worker->queue_count;
         queue++) {
        struct duty *duty = duty_of(txn, *queue);
        if (!duty->watcher)
            duty->watcher = slot;
        else if (!duty->cover && duty->watcher != slot)
            duty->cover = slot;
        if (duty->watcher != slot && duty->cover != slot)
            continue;
        if (!duty->cover && store->header->sleepers > 1)
            txn_stir(txn, *queue);
        int64_t wake_ms = next_look_ms(txn, *queue) + (duty->cover == slot ? COVER_MS : 0);
        if (wake_ms < seat->wake_ms)
            seat->wake_ms = wake_ms;
    }
    return seat->wake_ms;
}

OUT_OF_LINE void watch_leave_idle(struct txn *txn, uint16_t slot)
{
    qshm_store *store = txn->store;
    const struct worker *worker = &store->workers[slot];
    store->seats[slot].idle = false;
    store->header->sleepers -= store->header->sleepers > 0;
    for (const uint16_t *queue = worker->queues; queue < worker->queues + worker->queue_count;
         queue++) {
        duty_of(txn, *queue);
        txn_stir(txn, *queue); /* it may have been called for this one, and taken from another */
    }
}

static bool serves(const struct worker *worker, uint16_t queue)
{
    uint32_t low = 0, high = worker->queue_count;
    while (low < high) {
        uint32_t middle = (low + high) / 2;
        if (worker->queues[middle] < queue)
            low = middle + 1;
        else
            high = middle;
    }
    return low < worker->queue_count && worker->queues[low] == queue;
}

static uint16_t find_resting(const struct txn *txn, uint16_t queue, uint16_t other_than)
{
    const qshm_store *store = txn->store;
    for (uint32_t slot = 1; slot <= store->header->counts.workers_high; slot++)
        if (is_resting(txn, (uint16_t)slot) && slot != other_than &&
            serves(&store->workers[slot], queue))
            return (uint16_t)slot;
    return 0;
}

static void call_by(struct txn *txn, uint16_t worker, int64_t needed_ms, struct calls *calls)
{
    struct seat *seat = &txn->store->seats[worker];
    if (!worker || seat->called || seat->wake_ms <= needed_ms)
        return;
    seat->called = true;
    seat->wake_ms = txn->now_ms;
    calls_add(calls, worker);
}

OUT_OF_LINE void watch_staff(struct txn *txn, struct calls *calls)
{
    calls->everyone |= txn->stirred_count == STIRRED_MAX;
    for (const uint16_t *queue = txn->stirred; queue < txn->stirred + txn->stirred_count; queue++) {
        if (!queue_at(txn->store, *queue)->workers)
            continue;
        struct duty *duty = duty_of(txn, *queue);
        if (!duty->watcher)
            duty->watcher = find_resting(txn, *queue, 0);
        /* One who has just left is likely to be back soon; if not, the watcher will see to it. */
        if (duty->watcher && !duty->cover && !txn->worker_left)
            duty->cover = find_resting(txn, *queue, duty->watcher);
        /* Clocks that are read a moment apart are no reason to wake anyone. */
        int64_t needed_ms = next_look_ms(txn, *queue);
        needed_ms += needed_ms == txn->now_ms + WATCH_MS ? 2 * COVER_MS : 0;
        call_by(txn, duty->watcher, needed_ms, calls);
        call_by(txn, duty->cover, needed_ms + COVER_MS, calls);
    }
}

void watch_recount(struct txn *txn)
{
    qshm_store *store = txn->store;
    uint32_t sleepers = 0;
    for (uint32_t slot = 1; slot <= store->header->counts.workers_high; slot++)
        sleepers += store->seats[slot].idle;
    store->header->sleepers = sleepers;
}

void watch_fifo_name(uint32_t worker, char name[WAKE_NAME_BYTES])
{
    snprintf(name, WAKE_NAME_BYTES, "wake.%u", worker);
}

void watch_wake(qshm_store *store, uint32_t worker)
{
    futex_wake(&store->seats[worker].signal);
    if (!store->seats[worker].pollable)
        return;
    char name[WAKE_NAME_BYTES];
    watch_fifo_name(worker, name);
    /* Opened for reading too, so that a dead reader can cause no SIGPIPE. */
    int fifo = openat(store->dir_fd, name, O_RDWR | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC);
    if (fifo >= 0) {
        (void)!write(fifo, "", 1);
        close(fifo);
    }
}

OUT_OF_LINE void watch_wake_all(qshm_store *store, const struct calls *calls)
{
    if (calls->everyone) {
        for (uint32_t slot = 1; slot <= store->settings.workers; slot++)
            if (store->workers[slot].pid)
                watch_wake(store, slot);
        return;
    }
    for (uint32_t i = 0; i < calls->count; i++)
        watch_wake(store, calls->workers[i]);
}
