/* journal_rig.h - a journal with a writers' lock, and a workload whose state after any number of
 * steps is known. Each step is a frame: it counts itself, puts one key, deletes one, and logs. */
#ifndef QSHM_TESTS_JOURNAL_RIG_H
#define QSHM_TESTS_JOURNAL_RIG_H

#include "journal/journal.h"
#include "segment/mutex.h"

#include <string.h>

#define RIG_LOG_KEYS 7

struct rig_shared {
    struct mutex lock;
    _Atomic uint64_t committed; /* the head above the count of steps, so that both move at once */
    _Atomic uint64_t acknowledged;
};

struct rig {
    char dir[512];
    struct journal_options options;
    struct rig_shared *shared;
    struct journal_shared *memory;
    struct journal *journal;
    qshm_error err;
};

extern size_t rig_value_max; /* 900 */

static inline qshm_bytes rig_text(const char *text)
{
    return (qshm_bytes){text, strlen(text)};
}

/* Names the directory, which is made if need be, and reads nothing. */
void rig_init(struct rig *rig, const char *dir);
/* Loads the directory as after a reboot, into new shared memory. */
qshm_status rig_load(struct rig *rig);
void rig_open(struct rig *rig, const char *dir);
/* Unloads without a word to the disk, as a death does. */
void rig_abandon(struct rig *rig);
void rig_close(struct rig *rig);

/* These two, and rig_steps, assert nothing, so children and threads may call them. */
void rig_step(struct rig *rig);
qshm_status rig_flush(struct rig *rig, qshm_error *err);
uint64_t rig_steps(const struct rig *rig);
/* Takes steps, with a flush after each `group` of them. */
void rig_run(struct rig *rig, int steps, int group);
void rig_compact(struct rig *rig);

/* For frames that are not steps: ending one commits it, and flushes if room is short. */
void rig_begin(struct rig *rig, struct journal_frame *frame);
void rig_end(struct rig *rig, struct journal_frame *frame);

/* Reads the files without changing them, and asserts that their map and log are those after some
 * number of steps, which it returns. */
uint64_t rig_steps_on_disk(const char *dir);
/* The same for a directory that is being written: the log may be ahead of the map. */
uint64_t rig_steps_in_map(struct rig *rig);

#define ck_assert_rig(rig, call, expected)                                                         \
    do {                                                                                           \
        qshm_status rig_status = (call);                                                           \
        ck_assert_msg(rig_status == (expected), "%s gave %d: %s", #call, rig_status,               \
                      (rig)->err.message);                                                         \
    } while (0)

#endif
