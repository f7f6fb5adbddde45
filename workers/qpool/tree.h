/* tree.h - finds all the processes of one run, even when whoever started them is dead. */
#ifndef QSHM_QPOOL_TREE_H
#define QSHM_QPOOL_TREE_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#define TREE_GUARD_FD 57 /* clear of the descriptors that scripts like to use */

typedef struct tree_process tree_process;

typedef struct {
    uint64_t mark;
    pid_t leader; /* of its session, if that is our child and not yet reaped; else 0 */
    tree_process *members;
    size_t count;
} process_tree;

/* Why trees cannot be followed past their process group on this host, or NULL if they can. */
const char *tree_obstacle(void);

uint64_t tree_new_mark(void);
/* Marks the calling process and all that will descend from it, and gives them `guard` (unless it is
 * -1) as TREE_GUARD_FD. Safe after vfork. */
bool tree_join(uint64_t mark, int guard);

/* Sends `signal` (may be 0) to every living member, and returns how many there were. */
size_t tree_signal(process_tree *tree, int signal);
/* Returns whether all were gone within `patience_ms`. */
bool tree_kill(process_tree *tree, int64_t patience_ms);
void tree_forget(process_tree *tree);

#endif
