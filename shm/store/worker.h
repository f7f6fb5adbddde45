/* worker.h - a worker's handle, and the handles of its runs. */
#ifndef QSHM_STORE_WORKER_H
#define QSHM_STORE_WORKER_H

#include "base/process.h"
#include "store/data.h"
#include "store/definition.h"
#include "store/event.h"

/* It has room for the largest of everything, since it is filled under the lock. Pages that are
 * never touched cost nothing. */
struct run_handle {
    qshm_run run; /* first, so that the caller's pointer is ours */
    qshm_worker *worker;
    struct run_handle *next_spare, *next_made;
    const struct run *record;
    enum run_state state;
    int guard_fd;
    qshm_job job;
    /* Which blobs `job` was unpacked from. Jobs often share them. */
    uint32_t terms_blob, command_blob;
    uint64_t blob_drops;
    bool needs_unpacking;
    qshm_bytes terms, command, trigger_data;
    struct keys keys;
    char terms_room[BLOB_MAX], command_room[BLOB_MAX];
    char job_data_room[QSHM_DATA_MAX], trigger_data_room[QSHM_DATA_MAX];
    const char *pointers[JOB_POINTERS];
    struct merge_room merged;
};

struct qshm_worker {
    qshm_store *store;
    const struct worker *record;
    struct seat *seat;
    uint16_t slot;
    int32_t pid, tid;
    uint64_t thread;
    _Atomic bool interrupted;
    struct run_handle *spare, *made;
    struct run_handle *unsent; /* started, but neither on disk nor put back yet */
    int epoll_fd, timer_fd;
    _Atomic int fifo_fd;
    bool timer_is_set;
};

/* Unlike a pthread_t, it is never given to a second thread. 0 until the thread opens a worker. */
extern _Thread_local uint64_t this_thread;

qshm_status fail_foreign_worker(qshm_error *err);

static inline qshm_status worker_check_owner(const qshm_worker *worker, qshm_error *err)
{
    return worker->thread == this_thread && worker->pid == process_id ? QSHM_OK
                                                                      : fail_foreign_worker(err);
}

/* Sees that there are at least so many spare handles. */
qshm_status worker_stock(qshm_worker *worker, size_t count, qshm_error *err);

static inline struct run_handle *handle_take(qshm_worker *worker)
{
    struct run_handle *handle = worker->spare;
    worker->spare = handle->next_spare;
    return handle;
}

static inline void handle_give_back(struct run_handle *handle)
{
    handle->state = RUN_FREE;
    handle->next_spare = handle->worker->spare;
    handle->worker->spare = handle;
}

/* For a worker with a descriptor: makes it unreadable, and then readable again after a while. */
void worker_quiet_fd(qshm_worker *worker);
void worker_set_timer(qshm_worker *worker, int64_t wait_ns);

/* Whether a live thread of this process has a worker open on the handle. */
bool store_has_workers(const qshm_store *store);

#endif
