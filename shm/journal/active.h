/* active.h - the file named "journal", which takes new frames. Callers hold flush_lock, or have the
 * directory to themselves. Each call that returns false sets errno. */
#ifndef QSHM_JOURNAL_ACTIVE_H
#define QSHM_JOURNAL_ACTIVE_H

#include "journal/shared.h"

/* Starts the first journal of a snapshot. */
bool active_create(int dir_fd, uint32_t salt, struct journal_tail *tail);
/* Seals the file at the tail and goes on in a new one, which has room for `reserve` bytes. */
bool active_rotate(struct journal *journal, size_t reserve);
/* Writes and flushes the stamped frames that follow the tail, and moves the tail past them. */
bool active_append(struct journal *journal, const uint8_t *frames, size_t length, uint64_t count);
/* Needs neither the lock nor the shared memory. */
void active_close(struct journal *journal);

#endif
