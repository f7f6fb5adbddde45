/* player.h - does the model's ops to a real store, and reads back the same view. */
#ifndef QSHM_TESTS_PLAYER_H
#define QSHM_TESTS_PLAYER_H

#include "crash/model.h"

/* On a new store, of `the.durability`. */
void player_begin(void);
void player_apply(const struct op *op, struct view *view);
void player_end(void);

#endif
