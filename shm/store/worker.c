#include "store/worker.h"

#include "base/descriptor.h"
#include "store/hold.h"
#include "store/names.h"
#include "store/recover.h"
#include "store/watch.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/stat.h>
#include <sys/timerfd.h>
#include <unistd.h>

_Thread_local uint64_t this_thread;

qshm_status fail_foreign_worker(qshm_error *err)
{
    return fail(err, QSHM_EMISUSE,
                "the worker belongs to another thread or process\n"
                "Open a worker in each thread that takes fires, after any fork.");
}

qshm_status worker_stock(qshm_worker *worker, size_t count, qshm_error *err)
{
    for (const struct run_handle *handle = worker->spare; handle && count;
         handle = handle->next_spare)
        count--;
    while (count--) {
        struct run_handle *handle = malloc(sizeof *handle);
        if (!handle)
            return fail_memory(err);
        memset(handle, 0, offsetof(struct run_handle, keys));
        handle->worker = worker;
        handle->guard_fd = -1;
        handle->run.job = &handle->job;
        handle->job.size = sizeof handle->job;
        handle->job.key = handle->keys.text;
        handle->next_made = worker->made;
        worker->made = handle;
        handle_give_back(handle);
    }
    return QSHM_OK;
}

static qshm_status add_queue(struct txn *txn, struct worker *record, const char *name,
                             qshm_error *err)
{
    uint32_t slot, at = 0;
    TRY(queue_get(txn, bytes_of(name), &slot, err));
    while (at < record->queue_count && record->queues[at] < slot)
        at++;
    if (at < record->queue_count && record->queues[at] == slot)
        return QSHM_OK;
    memmove(record->queues + at + 1, record->queues + at,
            (record->queue_count++ - at) * sizeof *record->queues);
    record->queues[at] = (uint16_t)slot;
    queue_edit(txn, queue_at(txn->store, slot))->workers++;
    return QSHM_OK;
}

static qshm_status enrol(struct txn *txn, qshm_worker *worker, const char *const *queues,
                         qshm_error *err)
{
    qshm_store *store = txn->store;
    uint32_t slot = 1;
    /* Its own run slot may still hold an orphan, and its seat a worker that is just closing. */
    while (slot <= store->settings.workers &&
           (store->workers[slot].pid || store->runs[slot].state != RUN_FREE ||
            !mutex_try(&store->seats[slot].life)))
        slot++;
    if (slot > store->settings.workers)
        return fail(err, QSHM_EFULL,
                    "the worker arena is full: the store has room for %u workers\n"
                    "Run fewer, or enlarge the store with \"qctl resize --workers N\".",
                    store->settings.workers);
    worker->slot = (uint16_t)slot;
    worker->record = &store->workers[slot];
    worker->seat = &store->seats[slot];
    worker->seat->idle = worker->seat->pollable = false;
    worker->seat->fires = 0;
    struct worker *record = worker_edit(txn, worker->record);
    record->pid = worker->pid;
    record->tid = worker->tid;
    record->handle = (uintptr_t)store;
    record->started_ms = txn->now_ms;
    for (; *queues; queues++)
        TRY(add_queue(txn, record, *queues, err));
    struct counts *counts = counts_edit(txn);
    counts->workers++;
    counts->workers_high = slot > counts->workers_high ? slot : counts->workers_high;
    /* Its first claim looks for the dead, and for new zone rules. */
    store->header->patrolled_ms = store->header->zones_checked_ms = 0;
    return QSHM_OK;
}

static qshm_status try_to_enrol(qshm_worker *worker, const char *const *queues, qshm_error *err)
{
    struct txn txn;
    TRY(hold_begin(worker->store, &txn, HOLD_WORK, err));
    qshm_status status = hold_end(&txn, enrol(&txn, worker, queues, err), err);
    if (status != QSHM_OK && worker->seat) {
        mutex_unlock(&worker->seat->life);
        worker->seat = NULL;
    }
    return status;
}

static qshm_status queues_check(const char *const *queues, qshm_error *err)
{
    size_t count = 0;
    for (; queues && queues[count] && count <= QSHM_WORKER_QUEUES_MAX; count++)
        TRY(name_check(queues[count], "queue", err));
    if (!count || count > QSHM_WORKER_QUEUES_MAX)
        return fail(err, QSHM_EINVAL,
                    "the worker has %s\nGive it 1 to %d, in a list that ends with NULL.",
                    count ? "too many queues" : "no queue", QSHM_WORKER_QUEUES_MAX);
    return QSHM_OK;
}

qshm_status qshm_worker_open(qshm_store *store, const char *const *queues, qshm_worker **opened,
                             qshm_error *err)
{
    static _Atomic uint64_t threads;
    *opened = NULL;
    TRY(queues_check(queues, err));
    qshm_worker *worker = malloc(sizeof *worker);
    if (!worker)
        return fail_memory(err);
    if (!this_thread)
        this_thread = ++threads;
    *worker = (qshm_worker){.store = store,
                            .pid = process_id,
                            .tid = gettid(),
                            .thread = this_thread,
                            .epoll_fd = -1,
                            .timer_fd = -1,
                            .fifo_fd = -1};
    qshm_status status = try_to_enrol(worker, queues, err);
    if (status == QSHM_EFULL) { /* of the dead, perhaps */
        qshm_recover(store, NULL);
        status = try_to_enrol(worker, queues, err);
    }
    if (status == QSHM_OK)
        *opened = worker;
    else
        free(worker);
    return status;
}

static void close_descriptors(qshm_worker *worker)
{
    int fds[] = {worker->epoll_fd, worker->timer_fd, worker->fifo_fd};
    worker->epoll_fd = worker->timer_fd = -1;
    worker->fifo_fd = -1;
    for (size_t i = 0; i < sizeof fds / sizeof *fds; i++)
        if (fds[i] >= 0)
            close(fds[i]);
}

static bool is_alive_here(const qshm_store *store, uint32_t slot)
{
    const struct worker *record = &store->workers[slot];
    return record->handle == (uintptr_t)store &&
           mutex_holder(&store->seats[slot].life) == process_id;
}

/* To the store, a worker that closes is one that has died. */
qshm_status qshm_worker_close(qshm_worker *worker, qshm_error *err)
{
    if (!worker)
        return QSHM_OK;
    qshm_store *store = worker->store;
    bool is_ours = worker_check_owner(worker, NULL) == QSHM_OK;
    if (!is_ours && worker->pid == process_id && worker->record->tid == worker->tid &&
        is_alive_here(store, worker->slot))
        return fail_foreign_worker(err);
    if (is_ours && worker->fifo_fd >= 0) {
        char name[WAKE_NAME_BYTES];
        watch_fifo_name(worker->slot, name);
        unlinkat(store->dir_fd, name, 0);
    }
    if (is_ours)
        mutex_unlock(&worker->seat->life);
    close_descriptors(worker);
    for (struct run_handle *handle = worker->made, *next; handle; handle = next) {
        next = handle->next_made;
        if (handle->guard_fd >= 0)
            close(handle->guard_fd);
        free(handle);
    }
    free(worker);
    return is_ours ? qshm_recover(store, err) : QSHM_OK;
}

bool store_has_workers(const qshm_store *store)
{
    for (uint32_t slot = 1;
         slot <= store->settings.workers && slot <= store->header->counts.workers_high; slot++)
        if (is_alive_here(store, slot))
            return true;
    return false;
}

static void set_standby(qshm_store *store, bool standby)
{
    store->standby = standby;
    for (uint32_t slot = 1; !store->viewer && slot <= store->settings.workers; slot++)
        if (is_alive_here(store, slot))
            watch_wake(store, slot);
}

void qshm_standby(qshm_store *store)
{
    set_standby(store, true);
}

void qshm_start(qshm_store *store)
{
    set_standby(store, false);
}

void qshm_worker_interrupt(qshm_worker *worker)
{
    if (worker->pid != process_id)
        return;
    int saved = errno, fifo = worker->fifo_fd;
    worker->interrupted = true;
    futex_wake(&worker->seat->signal);
    if (fifo >= 0)
        (void)!write(fifo, "", 1);
    errno = saved;
}

/* A futex cannot be polled. So others write to a FIFO, a timer keeps the worker's own time, and one
 * epoll descriptor stands for both. */
static bool open_descriptors(qshm_worker *worker)
{
    int dir_fd = worker->store->dir_fd;
    char name[WAKE_NAME_BYTES];
    struct epoll_event readable = {.events = EPOLLIN};
    watch_fifo_name(worker->slot, name);
    unlinkat(dir_fd, name, 0);
    if (mkfifoat(dir_fd, name, 0600) || !grant_owner(dir_fd, name))
        return false;
    worker->fifo_fd = off_stdio(openat(dir_fd, name, O_RDWR | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC));
    if (worker->fifo_fd >= 0)
        worker->timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC);
    if (worker->timer_fd >= 0)
        worker->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    return worker->epoll_fd >= 0 &&
           !epoll_ctl(worker->epoll_fd, EPOLL_CTL_ADD, worker->fifo_fd, &readable) &&
           !epoll_ctl(worker->epoll_fd, EPOLL_CTL_ADD, worker->timer_fd, &readable);
}

qshm_status qshm_worker_fd(qshm_worker *worker, int *fd, qshm_error *err)
{
    TRY(worker_check_owner(worker, err));
    if (worker->epoll_fd < 0 && !open_descriptors(worker)) {
        qshm_status status =
            fail_errno(err, "could not make the worker's descriptor in %s", worker->store->dir);
        close_descriptors(worker);
        return status;
    }
    worker->seat->pollable = true;
    *fd = worker->epoll_fd;
    return QSHM_OK;
}

void worker_quiet_fd(qshm_worker *worker)
{
    char bytes[256];
    while (read(worker->fifo_fd, bytes, sizeof bytes) == sizeof bytes)
        continue;
    if (worker->timer_is_set)
        timerfd_settime(worker->timer_fd, 0, &(struct itimerspec){0}, NULL);
    worker->timer_is_set = false;
}

void worker_set_timer(qshm_worker *worker, int64_t wait_ns)
{
    wait_ns = wait_ns > 0 ? wait_ns : 1; /* 0 would stop it */
    struct itimerspec once = {.it_value = {wait_ns / 1000000000, wait_ns % 1000000000}};
    timerfd_settime(worker->timer_fd, 0, &once, NULL);
    worker->timer_is_set = true;
}
