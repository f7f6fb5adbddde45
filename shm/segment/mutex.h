/* mutex.h - a robust, process-shared mutex that never waits without a deadline.
 * A holder's death just frees it: whoever locks next must tell from the data what was left undone.
 */
#ifndef QSHM_SEGMENT_MUTEX_H
#define QSHM_SEGMENT_MUTEX_H

#include "qshm.h"

#include <pthread.h>

struct mutex {
    pthread_mutex_t posix;
    _Atomic int32_t holder;  /* a pid, for messages only */
    _Atomic uint32_t holds;  /* goes up with each hold, and with mutex_show_progress */
    _Atomic uint32_t wanted; /* someone has had to wait */
    _Atomic uint32_t turn;   /* the futex on which they nap */
};

void mutex_init(struct mutex *mutex);
bool mutex_try(struct mutex *mutex);
/* Gives up once `holds` has stood still for `timeout_ms`. `what` names the lock in the error. */
qshm_status mutex_lock(struct mutex *mutex, int64_t timeout_ms, const char *what, qshm_error *err);
void mutex_unlock(struct mutex *mutex);
/* Called between the holds of long work, to let in those who waited. */
void mutex_give_way(struct mutex *mutex);
/* Tells waiters that a long hold is getting somewhere. */
void mutex_show_progress(struct mutex *mutex);
/* The pid of the live holder, or 0. Writes nothing. */
int32_t mutex_holder(const struct mutex *mutex);

/* False if the bytes cannot be those of a mutex, or its holder is a process that is not there. */
bool mutex_is_sound(const struct mutex *mutex);

/* Sleeps while `*word` is `seen`, for at most `wait_ns`. May return early. */
void futex_wait(_Atomic uint32_t *word, uint32_t seen, int64_t wait_ns);
/* Changes `*word` and wakes all who sleep on it. Safe in a signal handler. */
void futex_wake(_Atomic uint32_t *word);

#endif
