/* pool_rig.h - a real pool in a child process, for tests that watch it from outside. */
#ifndef QSHM_TESTS_POOL_RIG_H
#define QSHM_TESTS_POOL_RIG_H

#include "basics.h"
#include "qshm_pool.h"
#include "support/suite.h"

#include <sys/types.h>

#define RIG_PATIENCE_MS 30000

#define EVENTUALLY(condition)                                                                      \
    for (int64_t give_up_ms = monotonic_ms() + RIG_PATIENCE_MS; !(condition); pause_us(2000))      \
    ck_assert_msg(monotonic_ms() < give_up_ms, "never true: %s", #condition)

/* Takes a call that reports to `&rig_error`. */
#define RIG_OK(call) ck_assert_msg((call) == QSHM_OK, "%s: %s", #call, rig_error.message)
extern qshm_error rig_error;

/* The store in test_dir(). */
const char *rig_dir(void);
qshm_store *rig_store(qshm_durability durability);
qshm_info rig_info(qshm_store *store);
/* Zeroed memory that the pool's processes share with the test. */
void *rig_share(size_t size);

/* Returns the supervisor, which leads a process group that ends with the test. The child closes
 * its copy of `store`. */
pid_t rig_start(qshm_store *store, const qshm_handler *handlers, qshm_pool_options options);
/* Waits for the supervisor to exit with status 0. */
void rig_join(pid_t supervisor);
void rig_stop(pid_t supervisor);

/* The pids of up to `max` living workers; returns how many there are in all. */
size_t rig_workers(qshm_store *store, pid_t *pids, size_t max);
/* How many of the pool's notes so far contain `text`. Only the latest few hundred are kept. */
int rig_notes(const char *text);

#endif
