/* due.h - the due index: B+ trees that share one pool of nodes.
 *
 * An entry stays in the cell where it was put, and a node lists its cells in order. So adding or
 * removing an entry moves and logs a few bytes, always as many, whatever its place.
 *
 * Every node is at least half full, except those on the way to the first entry, so due_nodes_for()
 * nodes always suffice. An inner entry is a copy of the first entry below it; on that same way it
 * is never consulted.
 *
 * The leaves of a large tree are seldom in the cache. So its newest entry waits beside the root
 * while its leaf is fetched, and moves in before anything else changes but the first leaf. */
#ifndef QSHM_SEGMENT_DUE_H
#define QSHM_SEGMENT_DUE_H

#include "segment/undo.h"

#define DUE_CELLS 64
#define DUE_FANOUT (DUE_CELLS - 1)
#define DUE_HALF (DUE_CELLS / 2)
#define DUE_DEPTH_MAX 8
#define DUE_LARGE_LEVEL 2

struct due_entry {
    uint64_t when; /* the order; what follows is for the tie-breaker */
    uint64_t rank;
    uint32_t item;
    uint32_t link; /* in a leaf, the caller's; in an inner node, the child */
};

/* Cell 0 is later than any entry, and `order` ends in zeros, so a search needs no bounds. */
struct due_node {
    uint64_t taken; /* a bit for each cell */
    uint32_t next_free;
    uint8_t count;
    uint8_t level; /* 0: a leaf */
    uint8_t order[DUE_CELLS + 2];
    struct due_entry cells[DUE_CELLS];
};

/* All zeros is an empty tree. */
struct due_tree {
    uint32_t root, first_leaf;
    struct due_waiting {
        struct due_entry entry;
        uint32_t leaf; /* 0: none waits */
    } waiting;
};

struct due_state {
    uint32_t high, free;
};

/* Orders two entries of equal `when`. It is 0 only for the same item. It must be safe with
 * any entries, since due_peek calls it without the lock. */
typedef int due_tie_fn(const void *context, const struct due_entry *a, const struct due_entry *b);

struct due {
    const struct due_state *state;
    const struct due_node *nodes; /* 1 to capacity */
    uint32_t capacity;
    due_tie_fn *tie;
    const void *context;
};

/* The way to the first entry takes a node in each tree, and one more for each level below its root.
 */
static inline uint32_t due_nodes_for(uint32_t entries, uint32_t trees)
{
    uint32_t branching = entries / DUE_HALF < trees ? entries / DUE_HALF : trees;
    return entries / (DUE_HALF - 1) + trees + branching + entries / (DUE_HALF * DUE_HALF) +
           2 * DUE_DEPTH_MAX;
}

static inline const struct due_entry *due_entry_at(const struct due_node *node, size_t place)
{
    return &node->cells[node->order[place]];
}

/* NULL for an empty tree. */
static inline const struct due_entry *due_first(const struct due *due, const struct due_tree *tree)
{
    return tree->first_leaf ? due_entry_at(&due->nodes[tree->first_leaf], 0) : NULL;
}

const struct due_entry *due_far_ahead(const struct due *due, const struct due_tree *tree);

/* An entry that will soon be the first, or NULL: the second, or in a tree that has outgrown the
 * processor's cache a later one. */
static inline const struct due_entry *due_ahead(const struct due *due, const struct due_tree *tree)
{
    const struct due_node *leaf = &due->nodes[tree->first_leaf];
    if (due->nodes[tree->root].level >= DUE_LARGE_LEVEL)
        return due_far_ahead(due, tree);
    return leaf->count > 1 ? due_entry_at(leaf, 1) : NULL;
}

/* `tree` lies in the segment. */
void due_insert(struct undo *undo, const struct due *due, const struct due_tree *tree,
                const struct due_entry *entry);
void due_remove(struct undo *undo, const struct due *due, const struct due_tree *tree,
                struct due_entry entry);
/* Mostly succeeds if the item is the first; else changes nothing, and leaves it to due_remove. */
bool due_remove_first(struct undo *undo, const struct due *due, const struct due_tree *tree,
                      uint32_t item);

/* Without the lock: copies about the first `max` entries before `until`, as hints. Returns how
 * many. */
size_t due_peek(const struct due *due, const struct due_tree *tree, uint64_t until,
                struct due_entry *entries, size_t max);

/* Tells whether a leaf's entry is right; only then is it given to the tie-breaker. */
typedef bool due_entry_fn(void *context, const struct due_entry *entry);

/* These return what is wrong, or NULL. The first adds the tree's nodes to `*nodes`. */
const char *due_check_tree(const struct due *due, const struct due_tree *tree,
                           due_entry_fn *is_right, void *context, uint32_t *nodes);
const char *due_check_pool(const struct due *due, uint32_t nodes);

#endif
