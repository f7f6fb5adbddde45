/* launch.h - starts a program in a session of its own, with nothing of the pool's left in it. */
#ifndef QSHM_QPOOL_LAUNCH_H
#define QSHM_QPOOL_LAUNCH_H

#include "identity.h"

typedef struct {
    const char *const *argv; /* looked for on the PATH of `who` */
    const identity *who;
    const char *directory; /* NULL: ours */
    int input;             /* these three are descriptors, or -1 for none */
    int output;
    int guard;
    uint64_t mark; /* see tree.h */
} launch_plan;

/* Once, at the start of the program. */
void launch_prepare(void);

/* Returns a child's pid, or -1 with errno. If we die before launch_release, the kernel kills its
 * process group. One at a time. */
pid_t launch(const launch_plan *plan);
/* When the child has ended. Returns whether the program ever started; if not, `why` says so. */
bool launch_release(const launch_plan *plan, char *why, size_t size);

/* Starts a program that is no child of ours and outlives us. It bears no mark. */
void launch_detached(const launch_plan *plan);

#endif
