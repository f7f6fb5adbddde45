/* roster.h - which commands are running for a store, known to all its pools, present and future. */
#ifndef QSHM_QPOOL_ROSTER_H
#define QSHM_QPOOL_ROSTER_H

#include "log.h"

/* Once, before the workers are forked. If this or roster_enter fails (with errno), commands still
 * run, with only their process group and their guard to keep them apart. */
bool roster_open(const char *store_dir);

bool roster_enter(const run_label *run, uint64_t mark);
void roster_leave(void);

/* Kills what is left of the commands of dead workers (only those of `job`, unless it is NULL).
 * Just one process calls `report` for each, when it is gone. Returns whether all are. */
bool roster_sweep(const char *job, void (*report)(const run_label *run));
/* A crash may be found both here and in the store's record. True for just one of the finders. */
bool roster_is_first_to_tell(const run_label *run);

#endif
