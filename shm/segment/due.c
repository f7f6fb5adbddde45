#include "segment/due.h"

#include <stddef.h>

#define FAR_AHEAD 2
#define HALF (DUE_FANOUT / 2)
#define HEADER_BYTES offsetof(struct due_node, entries)

/* The way down to a leaf. Index 0 is the leaf. */
struct path {
    const struct due_node *node[DUE_DEPTH_MAX];
    unsigned at[DUE_DEPTH_MAX];
    unsigned top;
};

static unsigned count_of(const struct due_node *node)
{
    return (unsigned)(node->end - node->first);
}

static struct due_node *edit_header(struct undo *undo, const struct due_node *node)
{
    return undo_bytes(undo, node, HEADER_BYTES);
}

static struct due_entry *edit_entries(struct undo *undo, const struct due_node *node, unsigned from,
                                      unsigned to)
{
    return undo_bytes(undo, &node->entries[from], (to - from) * sizeof(struct due_entry));
}

static void fill(struct undo *undo, const struct due_node *node, const struct due_entry *entries,
                 unsigned count)
{
    struct due_node *edited = undo_bytes(undo, node, HEADER_BYTES + count * sizeof *entries);
    memcpy(edited->entries, entries, count * sizeof *entries);
    edited->first = 0;
    edited->end = (uint8_t)count;
}

static uint32_t make_node(struct undo *undo, const struct due *due, unsigned level,
                          const struct due_entry *entries, unsigned count)
{
    struct due_state *state = undo_bytes(undo, due->state, sizeof *state);
    uint32_t slot = state->free ? state->free : ++state->high;
    struct due_node *node = (struct due_node *)&due->nodes[slot];
    fill(undo, node, entries, count);
    state->free = node->next_free;
    node->next_free = 0;
    node->level = (uint8_t)level;
    return slot;
}

static void free_node(struct undo *undo, const struct due *due, const struct due_node *node)
{
    struct due_state *state = undo_bytes(undo, due->state, sizeof *state);
    struct due_node *freed = edit_header(undo, node);
    freed->next_free = state->free;
    freed->end = 0; /* which no node in a tree has */
    state->free = (uint32_t)(node - due->nodes);
}

static struct due_entry leading_to(struct due_entry first, uint32_t child)
{
    first.link = child;
    return first;
}

/* The place, from `low` on, of the first entry that is greater than `key`. */
static inline unsigned place_after(const struct due *due, const struct due_node *node, unsigned low,
                                   const struct due_entry *key)
{
    const struct due_entry *entries = node->entries, *at = entries + low;
    uint64_t when = key->when;
    unsigned count = node->end - low;
    if (!count)
        return low;
    for (; count > 1; count -= count / 2) /* without a branch that depends on the times */
        at = at[count / 2].when <= when ? at + count / 2 : at;
    unsigned high = (unsigned)(at - entries) + (at->when <= when);
    /* What fires together arrives at its next time in order, so the last tie is tried first. */
    if (at->when != when || due->tie(due->context, at, key) <= 0)
        return high;
    for (high--; low < high;) {
        unsigned middle = (low + high) / 2;
        if (entries[middle].when < when || due->tie(due->context, &entries[middle], key) <= 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Leaves path->at[0] just after the last entry that is not greater than `key`. */
static void descend(const struct due *due, uint32_t root, const struct due_entry *key,
                    struct path *path)
{
    const struct due_node *node = &due->nodes[root];
    path->top = node->level;
    for (unsigned level = path->top; level; level--) {
        unsigned at = place_after(due, node, node->first + 1u, key) - 1;
        path->node[level] = node;
        path->at[level] = at;
        node = &due->nodes[node->entries[at].link];
        if (path->top >=
            DUE_LARGE_LEVEL) /* too large for the cache: fetch all of the search's lines at once */
            for (size_t byte = 64; byte < sizeof *node; byte += 64)
                __builtin_prefetch((const char *)node + byte);
    }
    path->node[0] = node;
    path->at[0] = place_after(due, node, node->first, key);
}

static void insert_with_room(struct undo *undo, const struct due_node *node, unsigned at,
                             const struct due_entry *entry)
{
    struct due_node *header = edit_header(undo, node);
    if (node->end < DUE_FANOUT) {
        struct due_entry *moved = edit_entries(undo, node, at, node->end + 1u);
        memmove(moved + 1, moved, (node->end - at) * sizeof *moved);
        *moved = *entry;
        header->end++;
    } else {
        struct due_entry *moved = edit_entries(undo, node, node->first - 1u, at);
        memmove(moved, moved + 1, (at - node->first) * sizeof *moved);
        header->entries[at - 1] = *entry;
        header->first--;
    }
}

/* Moves the upper half of a full node to a new one, and returns the entry that leads there. */
static OUT_OF_LINE struct due_entry split(struct undo *undo, const struct due *due,
                                          const struct due_node *node, unsigned at,
                                          const struct due_entry *entry)
{
    uint32_t right = make_node(undo, due, node->level, node->entries + HALF, HALF);
    edit_header(undo, node)->end = HALF;
    if (at > HALF)
        insert_with_room(undo, &due->nodes[right], at - HALF, entry);
    else
        insert_with_room(undo, node, at, entry);
    return leading_to(due->nodes[right].entries[0], right);
}

void due_insert(struct undo *undo, const struct due *due, const struct due_tree *tree,
                const struct due_entry *entry)
{
    const uint32_t *root = &tree->root;
    if (!*root) {
        undo_set(undo, root, make_node(undo, due, 0, entry, 1));
        undo_set(undo, &tree->first_leaf, *root);
        return;
    }
    struct path path;
    descend(due, *root, entry, &path);
    struct due_entry rising;
    for (unsigned level = 0; level <= path.top; level++) {
        const struct due_node *node = path.node[level];
        unsigned at = path.at[level] + (level > 0);
        if (count_of(node) < DUE_FANOUT) {
            insert_with_room(undo, node, at, entry);
            return;
        }
        rising = split(undo, due, node, at, entry);
        entry = &rising;
    }
    struct due_entry halves[] = {{.link = *root}, *entry};
    undo_set(undo, root, make_node(undo, due, path.top + 1, halves, 2));
}

static void set_inner(struct undo *undo, const struct due_node *parent, unsigned at,
                      const struct due_node *child)
{
    *edit_entries(undo, parent, at, at + 1) =
        leading_to(child->entries[child->first], parent->entries[at].link);
}

static bool leads_to_first(const struct path *path, unsigned level)
{
    while (++level <= path->top)
        if (path->at[level] != path->node[level]->first)
            return false;
    return true;
}

static void remove_in_node(struct undo *undo, const struct path *path, unsigned level)
{
    const struct due_node *node = path->node[level];
    unsigned at = path->at[level];
    struct due_node *header = edit_header(undo, node);
    if (at != node->first) {
        struct due_entry *moved = edit_entries(undo, node, at, header->end--);
        memmove(moved, moved + 1, (node->end - at) * sizeof *moved);
        return;
    }
    header->first++;
    if (leads_to_first(path, level))
        return;
    do {
        level++;
        set_inner(undo, path->node[level], path->at[level], path->node[level - 1]);
    } while (path->at[level] == path->node[level]->first);
}

/* Evens out the children at `at` and `at + 1`. True if the second was merged into the first. */
static bool rebalance(struct undo *undo, const struct due *due, const struct due_node *parent,
                      unsigned at)
{
    const struct due_node *left = &due->nodes[parent->entries[at].link];
    const struct due_node *right = &due->nodes[parent->entries[at + 1].link];
    struct due_entry all[2 * DUE_FANOUT];
    unsigned count = count_of(left) + count_of(right);
    memcpy(all, left->entries + left->first, count_of(left) * sizeof *all);
    memcpy(all + count_of(left), right->entries + right->first, count_of(right) * sizeof *all);
    if (count <= DUE_FANOUT) {
        fill(undo, left, all, count);
        free_node(undo, due, right);
        return true;
    }
    fill(undo, left, all, count / 2);
    fill(undo, right, all + count / 2, count - count / 2);
    set_inner(undo, parent, at + 1, right);
    return false;
}

static void remove_at(struct undo *undo, const struct due *due, const uint32_t *root,
                      struct path *path)
{
    for (unsigned level = 0;; level++) {
        const struct due_node *node = path->node[level];
        remove_in_node(undo, path, level);
        if (level == path->top)
            break;
        if (leads_to_first(path, level)) {
            if (count_of(node))
                return;
            free_node(undo, due, node);
            continue;
        }
        const struct due_node *parent = path->node[level + 1];
        unsigned left = path->at[level + 1] - (path->at[level + 1] != parent->first);
        if (count_of(node) >= HALF || !rebalance(undo, due, parent, left))
            return;
        path->at[level + 1] = left + 1;
    }
    for (const struct due_node *top = &due->nodes[*root];
         *root && count_of(top) == (top->level ? 1 : 0); top = &due->nodes[*root]) {
        undo_set(undo, root, top->level ? top->entries[top->first].link : 0);
        free_node(undo, due, top);
    }
}

/* The node at that level on the way to the first entry. */
static uint32_t first_at_level(const struct due *due, uint32_t slot, unsigned level)
{
    while (due->nodes[slot].level > level)
        slot = due->nodes[slot].entries[due->nodes[slot].first].link;
    return slot;
}

static OUT_OF_LINE void remove_anywhere(struct undo *undo, const struct due *due,
                                        const struct due_tree *tree, const struct due_entry *entry)
{
    struct path path;
    descend(due, tree->root, entry, &path);
    path.at[0]--;
    remove_at(undo, due, &tree->root, &path);
    undo_set(undo, &tree->first_leaf, first_at_level(due, tree->root, 0));
}

void due_remove(struct undo *undo, const struct due *due, const struct due_tree *tree,
                const struct due_entry *entry)
{
    const struct due_node *leaf = &due->nodes[tree->first_leaf];
    if (leaf->entries[leaf->first].item == entry->item && count_of(leaf) > 1)
        edit_header(undo, leaf)->first++;
    else
        remove_anywhere(undo, due, tree, entry);
}

OUT_OF_LINE const struct due_entry *due_far_ahead(const struct due *due,
                                                  const struct due_tree *tree)
{
    const struct due_node *leaf = &due->nodes[tree->first_leaf];
    const struct due_node *parent = &due->nodes[first_at_level(due, tree->root, 1)];
    unsigned at = leaf->first + FAR_AHEAD;
    if (count_of(parent) == 1)
        return at < leaf->end ? &leaf->entries[at] : NULL;
    const struct due_node *next = &due->nodes[parent->entries[parent->first + 1].link];
    if (at >= leaf->end)
        return &next->entries[next->first + at - leaf->end];
    __builtin_prefetch((const char *)next + (size_t)(leaf->end - at - 1) * 64);
    return &leaf->entries[at];
}

struct peek {
    const struct due *due;
    uint64_t until;
    struct due_entry *entries;
    size_t count, max;
};

static void peek_below(struct peek *peek, uint32_t slot, unsigned above)
{
    if (!slot || slot > peek->due->capacity)
        return;
    const volatile struct due_node *node = &peek->due->nodes[slot];
    unsigned level = node->level, first = node->first, end = node->end;
    for (unsigned at = first;
         level < above && at < end && at < DUE_FANOUT && peek->count < peek->max; at++) {
        struct due_entry entry = node->entries[at];
        size_t before = peek->count;
        if (level)
            peek_below(peek, entry.link, level);
        else if (entry.when < peek->until)
            peek->entries[peek->count++] = entry;
        /* The first child may just have been used up. After that: too late, or damaged. */
        if (peek->count == before && (at > first || !level))
            return;
    }
}

size_t due_peek(const struct due *due, uint32_t root, uint64_t until, struct due_entry *entries,
                size_t max)
{
    struct peek peek = {due, until, entries, 0, max};
    peek_below(&peek, root, DUE_DEPTH_MAX);
    return peek.count;
}

struct tree_check {
    const struct due *due;
    due_entry_fn *is_right;
    void *context;
    const struct due_entry *last;
    uint32_t nodes;
};

static const char *check_node(struct tree_check *check, uint32_t slot, unsigned level)
{
    const struct due *due = check->due;
    if (!slot || slot > due->state->high || ++check->nodes > due->state->high)
        return "a link leads nowhere";
    const struct due_node *node = &due->nodes[slot];
    if (node->level != level || node->first >= node->end || node->end > DUE_FANOUT ||
        node->next_free || (check->last && count_of(node) < HALF))
        return "a node's size or level is wrong";
    for (const struct due_entry *entry = node->entries + node->first;
         entry < node->entries + node->end; entry++) {
        const struct due_entry *last = check->last;
        if (level) {
            const char *fault = check_node(check, entry->link, level - 1);
            if (fault)
                return fault;
            const struct due_node *child = &due->nodes[entry->link];
            if (last &&
                memcmp(entry, &child->entries[child->first], offsetof(struct due_entry, link)) != 0)
                return "an inner entry differs from the first below it";
        } else if (!check->is_right(check->context, entry)) {
            return "an entry does not match its trigger";
        } else if (last && (last->when == entry->when ? due->tie(due->context, last, entry) >= 0
                                                      : last->when > entry->when)) {
            return "entries are out of order";
        } else {
            check->last = entry;
        }
    }
    return NULL;
}

const char *due_check_tree(const struct due *due, const struct due_tree *tree,
                           due_entry_fn *is_right, void *context, uint32_t *nodes)
{
    uint32_t root = tree->root;
    if (due->state->high > due->capacity || root > due->state->high ||
        (root && due->nodes[root].level >= DUE_DEPTH_MAX))
        return "its root is damaged";
    struct tree_check check = {due, is_right, context, NULL, *nodes};
    const char *fault = root ? check_node(&check, root, due->nodes[root].level) : NULL;
    *nodes = check.nodes;
    if (!fault && (due->nodes[0].level || tree->first_leaf != first_at_level(due, root, 0)))
        return "it has lost its first leaf";
    return fault;
}

const char *due_check_pool(const struct due *due, uint32_t nodes)
{
    uint32_t high = due->state->high;
    if (high > due->capacity)
        return "its bounds are damaged";
    for (uint32_t slot = due->state->free; slot; slot = due->nodes[slot].next_free)
        if (slot > high || due->nodes[slot].end || ++nodes > high)
            return "the free list is broken";
    for (uint32_t slot = high + 1; slot <= due->capacity; slot++)
        if (due->nodes[slot].next_free)
            return "a free node is not blank";
    return nodes == high ? NULL : "nodes are neither used nor free";
}
