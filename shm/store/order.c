#include "store/order.h"

#include "base/hash.h"

/* Cron makes equal times the usual case, and reading two keys for each tie costs cache misses. So
 * a trigger has a rank, which orders nearly all names of a group without them: the group, then on
 * which side and at which byte the name departs from the group's pivot, then its next four bytes.
 * The pivot is the group's first name, so a prefix that names share costs no bits. */
#define RANK_GROUP_SHIFT (64 - GROUP_BITS)
#define RANK_AT_PIVOT 256

uint64_t order_rank_in(const qshm_store *store, uint32_t group, const union name *name)
{
    char text[NAME_ROOM + 4], pivot[NAME_ROOM];
    memset(name_copy(&store->blobs, name, text), 0, 4);
    *name_copy(&store->blobs, &group_at(store, group)->pivot, pivot) = 0;
    size_t shared = 0;
    while (text[shared] && text[shared] == pivot[shared])
        shared++;
    uint8_t ours = (uint8_t)text[shared], theirs = (uint8_t)pivot[shared];
    uint64_t rank = ours == theirs  ? RANK_AT_PIVOT
                    : ours < theirs ? shared
                                    : 2 * RANK_AT_PIVOT - 1 - shared;
    for (size_t i = 0; i < 4; i++)
        rank = rank << 8 | (uint8_t)text[shared + i];
    return (uint64_t)group << RANK_GROUP_SHIFT | rank;
}

uint64_t order_rank(struct txn *txn, uint32_t slot, const union name *name)
{
    const struct group *group = group_at(txn->store, slot);
    if (!group->pivot.length) {
        group_edit(txn, group)->pivot = *name;
        blob_share(&txn->undo, &txn->store->blobs, name_blob(name));
    }
    return order_rank_in(txn->store, slot, name);
}

static int compare(uint64_t a, uint64_t b)
{
    return (a > b) - (a < b);
}

static const struct group *group_of(const qshm_store *store, const struct due_entry *entry)
{
    uint64_t slot = entry->rank >> RANK_GROUP_SHIFT;
    return group_at(store, slot <= store->arenas[TAG_GROUP].capacity ? (uint32_t)slot : 0);
}

static OUT_OF_LINE int compare_keys(const qshm_store *store, const struct due_entry *a,
                                    const struct due_entry *b)
{
    const struct group *a_group = group_of(store, a), *b_group = group_of(store, b);
    if (a_group != b_group)
        return name_compare(&store->blobs, &a_group->record.name, &b_group->record.name);
    const struct record *a_record = arena_peek(&store->arenas[TAG_TRIGGER], a->item);
    const struct record *b_record = arena_peek(&store->arenas[TAG_TRIGGER], b->item);
    int by_name = name_compare(&store->blobs, &a_record->name, &b_record->name);
    return by_name ? by_name : compare(a_record->serial, b_record->serial);
}

int order_tie(const void *context, const struct due_entry *a, const struct due_entry *b)
{
    const qshm_store *store = context;
    const struct group *a_group = group_of(store, a), *b_group = group_of(store, b);
    int order =
        compare(a_group->order, b_group->order) | (a_group == b_group) * compare(a->rank, b->rank);
    return order ? order : compare_keys(store, a, b);
}

bool order_precedes(const qshm_store *store, const struct trigger *a, const struct trigger *b)
{
    struct due_entry first = order_entry(store, a), second = order_entry(store, b);
    return first.when != second.when ? first.when < second.when
                                     : order_tie(store, &first, &second) < 0;
}

uint32_t order_weight(uint32_t slot)
{
    return (uint32_t)hash_mix(slot);
}

static OUT_OF_LINE void treap_insert(struct txn *txn, const uint32_t *link,
                                     const struct trigger *trigger)
{
    const qshm_store *store = txn->store;
    uint32_t slot = trigger_slot(store, trigger);
    while (*link && order_weight(*link) > order_weight(slot)) {
        const struct trigger *above = trigger_at(store, *link);
        link = order_precedes(store, trigger, above) ? &above->left : &above->right;
    }
    const uint32_t *left = &trigger->left, *right = &trigger->right;
    for (uint32_t rest = *link; rest;) {
        const struct trigger *below = trigger_at(store, rest);
        bool goes_left = order_precedes(store, below, trigger);
        undo_set(&txn->undo, goes_left ? left : right, rest);
        if (goes_left)
            left = &below->right;
        else
            right = &below->left;
        rest = goes_left ? below->right : below->left;
    }
    undo_set(&txn->undo, left, 0);
    undo_set(&txn->undo, right, 0);
    undo_set(&txn->undo, link, slot);
}

static OUT_OF_LINE void treap_remove(struct txn *txn, struct job *job,
                                     const struct trigger *trigger)
{
    const qshm_store *store = txn->store;
    const uint32_t *link = &job->root;
    uint32_t slot = trigger_slot(store, trigger), parent = 0;
    while (*link != slot) {
        const struct trigger *above = trigger_at(store, parent = *link);
        link = slot == job->head || order_precedes(store, trigger, above) ? &above->left
                                                                          : &above->right;
    }
    if (slot == job->head) {
        job->head = parent;
        for (uint32_t next = trigger->right; next; next = trigger_at(store, next)->left)
            job->head = next;
    }
    uint32_t left = trigger->left, right = trigger->right;
    while (left && right) {
        bool left_rises = order_weight(left) > order_weight(right);
        undo_set(&txn->undo, link, left_rises ? left : right);
        link = left_rises ? &trigger_at(store, left)->right : &trigger_at(store, right)->left;
        *(left_rises ? &left : &right) = *link;
    }
    undo_set(&txn->undo, link, left | right);
    struct trigger *edited = trigger_edit(txn, trigger);
    edited->left = edited->right = 0;
}

void order_unindex(struct txn *txn, const struct job *job)
{
    if (!(job->flags & JOB_INDEXED))
        return;
    qshm_store *store = txn->store;
    const struct due_tree *tree = &store->due_trees[job->queue];
    if (!due_remove_first(&txn->undo, &store->due, tree, job->head))
        due_remove(&txn->undo, &store->due, tree, order_entry(store, trigger_at(store, job->head)));
    job_edit(txn, job)->flags &= ~JOB_INDEXED;
}

void order_index(struct txn *txn, const struct job *job)
{
    if (!job->head || job->busy) {
        order_unindex(txn, job);
    } else if (!(job->flags & JOB_INDEXED)) {
        qshm_store *store = txn->store;
        struct due_entry entry = order_entry(store, trigger_at(store, job->head));
        due_insert(&txn->undo, &store->due, &store->due_trees[job->queue], &entry);
        job_edit(txn, job)->flags |= JOB_INDEXED;
        txn_stir(txn, job->queue);
    }
}

void order_leave(struct txn *txn, const struct job *found, const struct trigger *trigger)
{
    const qshm_store *store = txn->store;
    struct job *job = job_edit(txn, found);
    uint32_t slot = trigger_slot(store, trigger);
    if (job->head == slot)
        order_unindex(txn, job);
    if (job->root == slot && !trigger->left && !trigger->right) {
        job->root = job->head = 0;
        return;
    }
    treap_remove(txn, job, trigger);
}

void order_enter(struct txn *txn, const struct job *found, const struct trigger *trigger)
{
    const qshm_store *store = txn->store;
    struct job *job = job_edit(txn, found);
    uint32_t slot = trigger_slot(store, trigger);
    if (!job->root) {
        job->root = job->head = slot;
        return;
    }
    treap_insert(txn, &job->root, trigger);
    if (order_precedes(store, trigger, trigger_at(store, job->head))) {
        order_unindex(txn, job);
        job->head = slot;
    }
}
