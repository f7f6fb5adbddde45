/* member.h - one worker process of a pool, and the memory that it shares with its supervisor. */
#ifndef QSHM_WORKERS_MEMBER_H
#define QSHM_WORKERS_MEMBER_H

#include "basics.h"
#include "loop.h"

#include <sys/types.h>

typedef struct {
    /* While this is set, the worker that leaves none idle clears it and rings the bell. */
    atomic_bool ring_when_full;
    struct {
        _Alignas(64) loop_gauge gauge;
    } seats[];
} pool_board;

/* What all the processes of a pool know. */
typedef struct {
    const char *dir;
    qshm_options store_options;
    const qshm_handler *handlers;
    notebook notes;
    void (*on_worker)(void *context, bool starting); /* gets the context of `notes` */
    pid_t supervisor;
    int bell; /* an eventfd that wakes the supervisor */
    uint32_t seats;
    pool_board *board;
} pool_plan;

/* The whole life of a worker, from just after the fork with all signals blocked. Returns its exit
 * status. SIGTERM, SIGINT and the supervisor's death end it once its present run is on record. */
int member_main(const pool_plan *plan, uint32_t seat);

#endif
