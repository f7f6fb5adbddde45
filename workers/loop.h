/* loop.h - what a pool sees of a worker loop, beyond qshm_pool.h. */
#ifndef QSHM_WORKERS_LOOP_H
#define QSHM_WORKERS_LOOP_H

#include "qshm_pool.h"

#include <stdatomic.h>

typedef enum { LOOP_STARTING, LOOP_IDLE, LOOP_BUSY } loop_state;

/* The loop sets `state` before it reads `stop`. So whoever sets `stop` and then finds the loop
 * busy need not interrupt it. */
typedef struct {
    _Atomic loop_state state;
    atomic_uint runs; /* that have ended */
    atomic_bool stop;
} loop_gauge;

/* Moves the loop's gauge, say to shared memory. `on_busy` is called whenever a wait ends in work.
 */
void loop_attach_gauge(qshm_loop *loop, loop_gauge *gauge, void (*on_busy)(void));

#endif
