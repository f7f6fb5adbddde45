#include "segment/due.h"

#include <stddef.h>

#define FAR_AHEAD 2
#define NODES_IN_CACHE 128
#define HEAD_BYTES offsetof(struct due_node, cells)

/* The way down to a leaf. Index 0 is the leaf. */
struct path {
    const struct due_node *node[DUE_DEPTH_MAX];
    unsigned at[DUE_DEPTH_MAX];
    unsigned top;
};

static struct due_node *edit_head(struct undo *undo, const struct due_node *node)
{
    return undo_bytes(undo, node, HEAD_BYTES);
}

static void set_cell(struct undo *undo, const struct due_entry *cell, struct due_entry entry)
{
    *(struct due_entry *)undo_bytes(undo, cell, sizeof *cell) = entry;
}

/* From place `from` on, gives each place the cell of the place `by` further. Has no branches. */
static inline void shift_order(struct due_node *node, unsigned from, int by)
{
    typedef int8_t lanes __attribute__((vector_size(16)));
    lanes places = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    char *order = (char *)node + offsetof(struct due_node, order);
    UNROLLED_FOR (size_t done = 0; done < DUE_CELLS; done += sizeof(lanes)) {
        size_t at = by > 0 ? done : DUE_CELLS - sizeof(lanes) - done;
        lanes own, other, stays = places + (int8_t)at < (int8_t)from;
        memcpy(&own, order + at, sizeof own);
        memcpy(&other, order + at + by, sizeof other);
        own = (own & stays) | (other & ~stays);
        memcpy(order + at, &own, sizeof own);
    }
}

static void put_in_node(struct undo *undo, const struct due_node *node, unsigned at,
                        const struct due_entry *entry)
{
    struct due_node *head = edit_head(undo, node);
    int cell = __builtin_ctzll(~node->taken);
    set_cell(undo, &node->cells[cell], *entry);
    head->taken |= (uint64_t)1 << cell;
    head->count++;
    shift_order(head, at, -1);
    head->order[at] = (uint8_t)cell;
}

static void take_from_node(struct undo *undo, const struct due_node *node, unsigned at)
{
    struct due_node *head = edit_head(undo, node);
    head->taken &= ~((uint64_t)1 << node->order[at]);
    head->count--;
    shift_order(head, at, 1);
}

/* Copies the entries from place `from` on, and returns the end of the copy. */
static struct due_entry *gather(const struct due_node *node, unsigned from, struct due_entry *to)
{
    for (; from < node->count; from++)
        *to++ = *due_entry_at(node, from);
    return to;
}

static void fill(struct undo *undo, const struct due_node *node, const struct due_entry *entries,
                 unsigned count)
{
    struct due_node *edited = undo_bytes(undo, node, HEAD_BYTES + (1 + count) * sizeof *entries);
    edited->cells[0] = (struct due_entry){.when = UINT64_MAX};
    memcpy(edited->cells + 1, entries, count * sizeof *entries);
    edited->taken = UINT64_MAX >> (DUE_FANOUT - count);
    edited->count = (uint8_t)count;
    for (uint8_t place = 0; place < DUE_CELLS; place++)
        edited->order[place] = place < (uint8_t)count ? place + 1 : 0;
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
    struct due_node *freed = edit_head(undo, node);
    freed->next_free = state->free;
    freed->count = 0; /* which no node in a tree has */
    state->free = (uint32_t)(node - due->nodes);
}

static const struct due_node *child_at(const struct due *due, const struct due_node *parent,
                                       unsigned at)
{
    return &due->nodes[due_entry_at(parent, at)->link];
}

static struct due_entry leading_to(const struct due *due, const struct due_node *child)
{
    struct due_entry first = *due_entry_at(child, 0);
    first.link = (uint32_t)(child - due->nodes);
    return first;
}

static bool precedes(const struct due *due, const struct due_entry *a, const struct due_entry *b)
{
    return a->when != b->when ? a->when < b->when : due->tie(due->context, a, b) < 0;
}

/* The entry at `high` is greater than `key`, and so may be those before it that have its time. */
static OUT_OF_LINE unsigned place_among_ties(const struct due *due, const struct due_node *node,
                                             unsigned low, unsigned high,
                                             const struct due_entry *key)
{
    for (unsigned count = high - low; count; count /= 2) {
        const struct due_entry *entry = due_entry_at(node, low + count / 2);
        unsigned is_before = entry->when < key->when || due->tie(due->context, entry, key) <= 0;
        low += is_before * (count / 2 + 1);
        count -= is_before;
    }
    return low;
}

/* The place, from `low` on, of the first entry that is greater than `key`. Each round reads three
 * entries at once, and no branch depends on their times. */
static inline unsigned place_after(const struct due *due, const struct due_node *node, unsigned low,
                                   const struct due_entry *key)
{
    uint64_t when = key->when;
    size_t at = low;
    UNROLLED_FOR (size_t step = DUE_CELLS / 4; step; step /= 4)
        at += step * ((size_t)(due_entry_at(node, at + step - 1)->when <= when) +
                      (due_entry_at(node, at + 2 * step - 1)->when <= when) +
                      (due_entry_at(node, at + 3 * step - 1)->when <= when));
    const struct due_entry *last = due_entry_at(node, at - (at > 0));
    /* What fires together arrives at its next time in order, so the last tie is tried first. */
    if (last->when != when || at == low || due->tie(due->context, last, key) <= 0)
        return (unsigned)at;
    return place_among_ties(due, node, low, (unsigned)at - 1, key);
}

static void fetch(const struct due_node *node)
{
    UNROLLED_FOR (size_t byte = 0; byte < sizeof *node; byte += 64)
        prefetch((const char *)node + byte);
}

/* Fills in all but the place in the leaf, and does not wait for the leaf to reach the cache. */
static void find_leaf(const struct due *due, uint32_t root, const struct due_entry *key,
                      struct path *path)
{
    const struct due_node *node = &due->nodes[root];
    bool is_cold = due->state->high > NODES_IN_CACHE;
    path->top = node->level;
    if (is_cold && path->top < DUE_LARGE_LEVEL) /* one of many small trees */
        fetch(node);
    for (unsigned level = path->top; level; level--) {
        unsigned at = place_after(due, node, 1, key) - 1;
        path->node[level] = node;
        path->at[level] = at;
        node = child_at(due, node, at);
        if (is_cold && level <= DUE_LARGE_LEVEL) /* the levels above stay in the cache */
            fetch(node);
    }
    path->node[0] = node;
}

/* Adds an entry to a full node, and moves half to a new one. Returns the entry that leads there. */
static struct due_entry split(struct undo *undo, const struct due *due, const struct due_node *node,
                              unsigned at, const struct due_entry *entry)
{
    struct due_entry upper[DUE_HALF];
    unsigned kept = at < DUE_HALF ? DUE_HALF - 1 : DUE_HALF;
    gather(node, kept, upper);
    const struct due_node *right =
        &due->nodes[make_node(undo, due, node->level, upper, DUE_FANOUT - kept)];
    struct due_node *left = edit_head(undo, node);
    uint64_t taken = 1;
    for (unsigned place = 0; place < kept; place++)
        taken |= (uint64_t)1 << node->order[place];
    left->taken = taken;
    left->count = (uint8_t)kept;
    left->order[DUE_HALF - 1] = kept == DUE_HALF ? left->order[DUE_HALF - 1] : 0;
    memset(left->order + DUE_HALF, 0, DUE_HALF);
    put_in_node(undo, at < DUE_HALF ? left : right, at % DUE_HALF, entry);
    return leading_to(due, right);
}

static OUT_OF_LINE void insert_by_splitting(struct undo *undo, const struct due *due,
                                            const uint32_t *root, struct due_entry entry)
{
    struct path path;
    find_leaf(due, *root, &entry, &path);
    for (unsigned level = 0; level <= path.top; level++) {
        const struct due_node *node = path.node[level];
        unsigned at = level ? path.at[level] + 1 : place_after(due, node, 0, &entry);
        if (node->count < DUE_FANOUT) {
            put_in_node(undo, node, at, &entry);
            return;
        }
        entry = split(undo, due, node, at, &entry);
    }
    struct due_entry halves[] = {{.link = *root}, entry};
    undo_set(undo, root, make_node(undo, due, path.top + 1, halves, 2));
}

static OUT_OF_LINE void plant(struct undo *undo, const struct due *due, const struct due_tree *tree,
                              const struct due_entry *entry)
{
    undo_set(undo, &tree->root, make_node(undo, due, 0, entry, 1));
    undo_set(undo, &tree->first_leaf, tree->root);
}

static void insert_in_leaf(struct undo *undo, const struct due *due, const struct due_tree *tree,
                           const struct due_node *leaf, const struct due_entry *entry)
{
    if (leaf->count < DUE_FANOUT)
        put_in_node(undo, leaf, place_after(due, leaf, 0, entry), entry);
    else
        insert_by_splitting(undo, due, &tree->root, *entry);
}

static OUT_OF_LINE void move_in(struct undo *undo, const struct due *due,
                                const struct due_tree *tree)
{
    struct due_waiting *waiting = undo_bytes(undo, &tree->waiting, sizeof *waiting);
    insert_in_leaf(undo, due, tree, &due->nodes[waiting->leaf], &waiting->entry);
    waiting->leaf = 0;
}

void due_insert(struct undo *undo, const struct due *due, const struct due_tree *tree,
                const struct due_entry *entry)
{
    struct path path;
    if (!tree->root) {
        plant(undo, due, tree, entry);
        return;
    }
    if (tree->waiting.leaf)
        move_in(undo, due, tree);
    find_leaf(due, tree->root, entry, &path);
    const struct due_node *leaf = path.node[0];
    if (path.top < DUE_LARGE_LEVEL || leaf == &due->nodes[tree->first_leaf])
        insert_in_leaf(undo, due, tree, leaf, entry);
    else
        *(struct due_waiting *)undo_bytes(undo, &tree->waiting, sizeof tree->waiting) =
            (struct due_waiting){*entry, (uint32_t)(leaf - due->nodes)};
}

static void set_inner(struct undo *undo, const struct due *due, const struct due_node *parent,
                      unsigned at)
{
    set_cell(undo, due_entry_at(parent, at), leading_to(due, child_at(due, parent, at)));
}

static bool leads_to_first(const struct path *path, unsigned level)
{
    while (++level <= path->top)
        if (path->at[level])
            return false;
    return true;
}

static void remove_in_node(struct undo *undo, const struct due *due, const struct path *path,
                           unsigned level)
{
    take_from_node(undo, path->node[level], path->at[level]);
    if (leads_to_first(path, level))
        return;
    for (; !path->at[level]; level++)
        set_inner(undo, due, path->node[level + 1], path->at[level + 1]);
}

/* Evens out the children at `at` and `at + 1`. True if the second was merged into the first. */
static bool rebalance(struct undo *undo, const struct due *due, const struct due_node *parent,
                      unsigned at)
{
    const struct due_node *left = child_at(due, parent, at), *right = child_at(due, parent, at + 1);
    struct due_entry all[2 * DUE_FANOUT];
    unsigned count = (unsigned)(gather(right, 0, gather(left, 0, all)) - all);
    if (count <= DUE_FANOUT) {
        fill(undo, left, all, count);
        free_node(undo, due, right);
        return true;
    }
    fill(undo, left, all, count / 2);
    fill(undo, right, all + count / 2, count - count / 2);
    set_inner(undo, due, parent, at + 1);
    return false;
}

static void remove_at(struct undo *undo, const struct due *due, const uint32_t *root,
                      struct path *path)
{
    for (unsigned level = 0;; level++) {
        const struct due_node *node = path->node[level];
        remove_in_node(undo, due, path, level);
        if (level == path->top)
            break;
        if (leads_to_first(path, level)) {
            if (node->count)
                return;
            free_node(undo, due, node);
            continue;
        }
        unsigned left = path->at[level + 1] - (path->at[level + 1] > 0);
        if (node->count >= DUE_HALF || !rebalance(undo, due, path->node[level + 1], left))
            return;
        path->at[level + 1] = left + 1;
    }
    for (const struct due_node *top = &due->nodes[*root];
         *root && top->count == (top->level ? 1 : 0); top = &due->nodes[*root]) {
        undo_set(undo, root, top->level ? due_entry_at(top, 0)->link : 0);
        free_node(undo, due, top);
    }
}

/* The node at that level on the way to the first entry. */
static uint32_t first_at_level(const struct due *due, uint32_t slot, unsigned level)
{
    while (due->nodes[slot].level > level)
        slot = due_entry_at(&due->nodes[slot], 0)->link;
    return slot;
}

OUT_OF_LINE void due_remove(struct undo *undo, const struct due *due, const struct due_tree *tree,
                            struct due_entry entry)
{
    struct path path;
    if (tree->waiting.leaf)
        move_in(undo, due, tree);
    find_leaf(due, tree->root, &entry, &path);
    path.at[0] = place_after(due, path.node[0], 0, &entry) - 1;
    remove_at(undo, due, &tree->root, &path);
    undo_set(undo, &tree->first_leaf, first_at_level(due, tree->root, 0));
}

bool due_remove_first(struct undo *undo, const struct due *due, const struct due_tree *tree,
                      uint32_t item)
{
    const struct due_node *leaf = &due->nodes[tree->first_leaf];
    if (due_entry_at(leaf, 0)->item != item || leaf->count == 1)
        return false;
    take_from_node(undo, leaf, 0);
    return true;
}

OUT_OF_LINE const struct due_entry *due_far_ahead(const struct due *due,
                                                  const struct due_tree *tree)
{
    const struct due_node *leaf = &due->nodes[tree->first_leaf];
    const struct due_node *parent = &due->nodes[first_at_level(due, tree->root, 1)];
    if (parent->count == 1)
        return leaf->count > FAR_AHEAD ? due_entry_at(leaf, FAR_AHEAD) : NULL;
    const struct due_node *next = child_at(due, parent, 1);
    if (leaf->count <= FAR_AHEAD)
        return due_entry_at(next, FAR_AHEAD - leaf->count);
    size_t byte = (leaf->count - FAR_AHEAD - (size_t)1) * 64;
    prefetch((const char *)next + (byte < sizeof *next ? byte : 0));
    return due_entry_at(leaf, FAR_AHEAD);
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
    unsigned level = node->level, count = node->count;
    for (unsigned at = 0; level < above && at < count && at < DUE_FANOUT && peek->count < peek->max;
         at++) {
        struct due_entry entry = node->cells[node->order[at] % DUE_CELLS];
        size_t before = peek->count;
        if (level)
            peek_below(peek, entry.link, level);
        else if (entry.when < peek->until)
            peek->entries[peek->count++] = entry;
        /* The first child may just have been used up. After that: too late, or damaged. */
        if (peek->count == before && (at || !level))
            return;
    }
}

size_t due_peek(const struct due *due, const struct due_tree *tree, uint64_t until,
                struct due_entry *entries, size_t max)
{
    struct due_waiting waiting = ((const volatile struct due_tree *)tree)->waiting;
    struct peek peek = {due, until, entries, 0, max};
    peek_below(&peek, tree->root, DUE_DEPTH_MAX);
    if (!waiting.leaf || waiting.entry.when >= until)
        return peek.count;
    size_t at = peek.count;
    while (at && precedes(due, &waiting.entry, &entries[at - 1]))
        at--;
    if (at < max) {
        peek.count += peek.count < max;
        memmove(entries + at + 1, entries + at, (peek.count - at - 1) * sizeof *entries);
        entries[at] = waiting.entry;
    }
    return peek.count;
}

struct tree_check {
    const struct due *due;
    due_entry_fn *is_right;
    void *context;
    const struct due_entry *last;
    uint32_t nodes;
};

static bool order_is_sound(const struct due_node *node)
{
    uint64_t listed = 1;
    for (size_t place = 0; place < sizeof node->order; place++) {
        unsigned cell = node->order[place];
        if (place < node->count ? cell >= DUE_CELLS || listed >> cell & 1 : cell)
            return false;
        listed |= (uint64_t)1 << cell;
    }
    return listed == node->taken && node->cells[0].when == UINT64_MAX;
}

static const char *check_node(struct tree_check *check, uint32_t slot, unsigned level)
{
    const struct due *due = check->due;
    if (!slot || slot > due->state->high || ++check->nodes > due->state->high)
        return "a link leads nowhere";
    const struct due_node *node = &due->nodes[slot];
    if (node->level != level || node->next_free || node->count < (check->last ? DUE_HALF : 1))
        return "a node's size or level is wrong";
    if (!order_is_sound(node))
        return "a node's list of its cells is wrong";
    for (unsigned at = 0; at < node->count; at++) {
        const struct due_entry *entry = due_entry_at(node, at), *last = check->last;
        if (level) {
            const char *fault = check_node(check, entry->link, level - 1);
            if (fault)
                return fault;
            const struct due_node *child = &due->nodes[entry->link];
            if (last &&
                memcmp(entry, due_entry_at(child, 0), offsetof(struct due_entry, link)) != 0)
                return "an inner entry differs from the first below it";
        } else if (!check->is_right(check->context, entry)) {
            return "an entry does not match its trigger";
        } else if (last && !precedes(due, last, entry)) {
            return "entries are out of order";
        } else {
            check->last = entry;
        }
    }
    return NULL;
}

/* For a tree whose nodes are sound. */
static bool waits_for_its_leaf(const struct tree_check *check, const struct due_tree *tree)
{
    const struct due *due = check->due;
    const struct due_waiting *waiting = &tree->waiting;
    struct path path;
    if (!tree->root || waiting->leaf == tree->first_leaf ||
        !check->is_right(check->context, &waiting->entry))
        return false;
    find_leaf(due, tree->root, &waiting->entry, &path);
    unsigned at = place_after(due, path.node[0], 0, &waiting->entry);
    return path.node[0] - due->nodes == waiting->leaf && at &&
           precedes(due, due_entry_at(path.node[0], at - 1), &waiting->entry);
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
    if (!fault && tree->waiting.leaf && !waits_for_its_leaf(&check, tree))
        return "the entry that waits for its leaf is wrong";
    return fault;
}

const char *due_check_pool(const struct due *due, uint32_t nodes)
{
    uint32_t high = due->state->high;
    if (high > due->capacity)
        return "its bounds are damaged";
    for (uint32_t slot = due->state->free; slot; slot = due->nodes[slot].next_free)
        if (slot > high || due->nodes[slot].count || ++nodes > high)
            return "the free list is broken";
    for (uint32_t slot = high + 1; slot <= due->capacity; slot++)
        if (due->nodes[slot].next_free)
            return "a free node is not blank";
    return nodes == high ? NULL : "nodes are neither used nor free";
}
