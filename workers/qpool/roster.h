/* roster.h - a store's workers and their commands, known to all its pools, present and future. */
#ifndef QSHM_QPOOL_ROSTER_H
#define QSHM_QPOOL_ROSTER_H

#include "log.h"

#include <sys/types.h>

/* Once, before the workers are forked. If this or roster_note_command fails (with errno), commands
 * still run, with only their process group and their guard to keep them apart. */
bool roster_open(const char *store_dir);

/* A worker joins before its first claim, and leaves when its last run is on record. */
void roster_join(void);
void roster_leave(void);
bool roster_note_command(const run_label *run, uint64_t mark);
void roster_note_command_ended(void);
/* The run whose failure the hook has yet to hear of, or 0. */
void roster_note_owed(uint64_t run_id);

/* Kills what is left of the commands of dead workers (only those of `job`, unless it is NULL).
 * Just one process calls `report` for each, when it is gone. Returns whether all are. */
bool roster_sweep(const char *job, void (*report)(const run_label *run));

/* One that had no command going. */
typedef struct {
    off_t place;
    pid_t pid;
    int64_t since_ms; /* it has nothing to tell of runs that started earlier */
    uint64_t owed_run;
} dead_worker;

/* Returns how many it found. They are the caller's alone until each is released, either as
 * `settled` or to be found again. The caller frees the array. */
size_t roster_seize_dead(dead_worker **found);
void roster_release(const dead_worker *worker, bool settled);

#endif
