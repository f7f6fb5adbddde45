/* The parts of shm/segment, each against a simple model, with seeded steps that are committed or
 * rolled back at random. The segment is plain memory here. */
#include "segment/arena.h"
#include "segment/due.h"
#include "segment/ring.h"
#include "support/given.h"

#include <stdio.h>
#include <stdlib.h>

#define SEEDS 4
#define ITEMS 60000
#define TREES 3
#define CHUNKS 200
#define SLOTS 48
#define WORDS 15

struct member {
    struct record record;
    struct link link;
};

struct versioned {
    uint32_t version, words[WORDS];
};

static struct segment {
    struct undo_log log;
    struct versioned records[4];
    uint32_t plain[WORDS];
    struct due_state due;
    struct due_tree trees[TREES];
    struct due_node nodes[ITEMS / 16];
    struct blobs_state blobs;
    union chunk chunks[CHUNKS + 1];
    uint32_t blob_buckets[4]; /* few, so that their chains are long */
    struct arena_state arena;
    struct member members[SLOTS + 1];
    uint32_t buckets[SLOTS];
    struct versioned owner;
    struct ring ring;
} segment;

static struct undo undo = {(char *)&segment, sizeof segment, &segment.log, UNDO_START};
static const struct blobs blobs = {
    &segment.blobs, segment.chunks, segment.blob_buckets, CHUNKS, 4, 7};
static uint64_t random_state;

static uint32_t below(uint32_t bound)
{
    return given_random(&random_state, bound);
}

/* Unlike ck_assert, these cost nothing when they pass. */
#define EXPECT(condition) expect((condition) ? NULL : #condition, __LINE__)
#define EXPECT_SOUND(fault) expect(fault, __LINE__)
static void expect(const char *fault, int line)
{
    if (fault)
        ck_abort_msg("line %d: %s", line, fault);
}

/* Makes `before` the same as `model`, or the other way round. */
static void commit_or_roll_back(void *model, void *before, size_t size)
{
    if (below(4)) {
        undo_commit(&undo);
        memcpy(before, model, size);
    } else {
        undo_rollback(&undo);
        memcpy(model, before, size);
    }
}

/* ---- The undo log ---- */

struct values {
    uint32_t records[4][WORDS], plain[WORDS];
};

static void scribble(struct values *model)
{
    uint32_t record = below(5), word = below(WORDS), count = 1 + below(WORDS - word);
    uint32_t *words = record == 4 ? undo_bytes(&undo, segment.plain + word, count * sizeof *words)
                                  : (uint32_t *)undo_record(&undo, &segment.records[record],
                                                            sizeof(struct versioned), 1) +
                                        1 + word;
    for (uint32_t i = 0; i < count; i++)
        words[i] = (record == 4 ? model->plain : model->records[record])[word + i] = below(1000);
}

static void expect_readers_see(const struct values *model)
{
    for (int i = 0; i < 4; i++) {
        struct versioned copy;
        view_record(&undo, &copy, &segment.records[i], sizeof copy);
        EXPECT(!memcmp(copy.words, model->records[i], sizeof copy.words));
    }
}

TEST_TIMES(overlapping_writes_are_all_kept_or_all_undone_and_hidden_until_then, SEEDS)
{
    struct values model = {0}, before = {0};
    random_state = (uint64_t)_i;
    for (int hold = 0; hold < 2000; hold++) {
        for (uint32_t writes = below(12); writes; writes--)
            scribble(&model);
        expect_readers_see(&before);
        if (below(4)) {
            commit_or_roll_back(&model, &before, sizeof model);
        } else { /* its holder dies, just before or just after the commit point */
            bool committed = below(2);
            segment.log.state |= committed ? UNDO_COMMITTED : 0;
            model = before = committed ? model : before;
            expect_readers_see(&model);
            undo.end = UNDO_START;
            EXPECT(undo_repair(&undo));
        }
        expect_readers_see(&model);
        EXPECT(!segment.log.state && !memcmp(segment.plain, model.plain, sizeof model.plain));
    }
}

TEST_TIMES(a_read_that_a_hold_overlaps_is_repeated_even_if_that_is_undone, 2)
{
    struct view early, midway;
    struct versioned *record = segment.records;
    view_begin(&early, &undo, &record->version);
    ck_assert(view_end(&early));
    undo_record(&undo, record, sizeof *record, 1);
    ck_assert(!view_end(&early));
    view_begin(&midway, &undo, &record->version);
    ck_assert(view_end(&midway));
    (_i ? undo_commit : undo_rollback)(&undo);
    ck_assert(!view_end(&early) && !view_end(&midway));
    ck_assert_uint_eq(record->version, 2);
}

static const struct undo_entry wild_entries[] = {
    {.offset = sizeof segment, .length = 4},
    {.offset = sizeof segment - 2, .length = 4},
    {.offset = UNDO_START, .length = 4},
    {.offset = offsetof(struct segment, plain), .length = 4, .previous = UNDO_START},
    {.offset = offsetof(struct segment, plain), .length = 2, .tag = 1},
    {.offset = offsetof(struct segment, plain) + 1, .length = 4, .tag = 1}};

TEST_EACH(a_damaged_log_is_not_applied_even_in_part, wild_entries)
{
    undo_set(&undo, &segment.plain[0], 1);
    undo_set(&undo, &segment.plain[1], 2);
    *undo_entry_at(&segment.log, UNDO_START) = wild_entries[_i];
    ck_assert(!undo_repair(&undo));
    ck_assert_uint_eq(segment.plain[1], 2);
}

/* ---- The due index ---- */

static int by_rank_then_item(const void *context, const struct due_entry *a,
                             const struct due_entry *b)
{
    (void)context;
    return a->rank != b->rank ? (a->rank < b->rank ? -1 : 1) : (int)a->item - (int)b->item;
}

static int in_due_order(const void *a, const void *b)
{
    const struct due_entry *first = a, *second = b;
    return first->when != second->when ? (first->when < second->when ? -1 : 1)
                                       : by_rank_then_item(NULL, a, b);
}

static struct due due = {&segment.due, segment.nodes, 0, by_rank_then_item, NULL};
/* By item. Its link is its tree plus one, or 0 if it is in none. */
static struct due_entry entries[ITEMS];

static void insert(uint32_t item, uint32_t tree, uint64_t when)
{
    entries[item] = (struct due_entry){when, below(3), item, tree + 1};
    due_insert(&undo, &due, &segment.trees[tree], &entries[item]);
    EXPECT(segment.due.high <= due.capacity);
}

static void take_out(uint32_t item)
{
    const struct due_tree *tree = &segment.trees[entries[item].link - 1];
    if (!due_remove_first(&undo, &due, tree, item))
        due_remove(&undo, &due, tree, entries[item]);
    entries[item].link = 0;
}

static bool is_in_model(void *context, const struct due_entry *entry)
{
    (void)context;
    return !memcmp(entry, &entries[entry->item], sizeof *entry);
}

static void expect_trees_match(uint32_t items)
{
    static struct due_entry sorted[ITEMS], found[ITEMS];
    uint32_t nodes = 0;
    for (const struct due_tree *tree = segment.trees; tree < segment.trees + TREES; tree++) {
        size_t count = 0;
        for (uint32_t item = 0; item < items; item++)
            if (entries[item].link == tree - segment.trees + 1)
                sorted[count++] = entries[item];
        qsort(sorted, count, sizeof *sorted, in_due_order);
        EXPECT_SOUND(due_check_tree(&due, tree, is_in_model, NULL, &nodes));
        EXPECT(due_peek(&due, tree, UINT64_MAX, found, ITEMS) == count);
        EXPECT(!memcmp(found, sorted, count * sizeof *found));
        size_t fewer = below((uint32_t)count + 1);
        EXPECT(due_peek(&due, tree, UINT64_MAX, found, fewer) == fewer);
        EXPECT(!memcmp(found, sorted, fewer * sizeof *found));
        EXPECT(count ? due_first(&due, tree)->item == sorted->item : !due_first(&due, tree));
    }
    EXPECT_SOUND(due_check_pool(&due, nodes));
}

static void change_a_tree(uint32_t items, uint32_t times, bool growing)
{
    uint32_t item = below(items), tree = below(8) ? 0 : below(TREES);
    const struct due_entry *first = due_first(&due, &segment.trees[tree]);
    if (first && !below(8))
        item = first->item;
    else if (!entries[item].link == !growing && below(8))
        return;
    if (entries[item].link)
        take_out(item);
    else
        insert(item, tree, below(times));
}

TEST_TIMES(the_due_index_keeps_order_through_ties_and_any_removals, SEEDS)
{
    enum { FEW = 6000 };
    static struct due_entry before[FEW];
    static const uint32_t times[SEEDS] = {1, 7, 300, UINT32_MAX};
    random_state = (uint64_t)_i;
    due.capacity = due_nodes_for(FEW, TREES);
    unsigned tallest = 0;
    for (int hold = 0; hold < 2000; hold++) {
        for (uint32_t changes = below(90); changes; changes--)
            change_a_tree(FEW, times[_i], hold / 500 % 2 == 0);
        commit_or_roll_back(entries, before, sizeof before);
        if (hold % 40 == 0)
            expect_trees_match(FEW);
        tallest |= 1u << segment.nodes[segment.trees->root].level;
    }
    ck_assert_uint_eq(tallest, 7);
}

/* Rising or falling times leave each node half full, which is the most room that a tree can take.
 * Three levels are also where due_ahead looks across leaves. */
TEST_TIMES(the_promised_nodes_suffice_for_the_sparsest_trees, 3)
{
    due.capacity = due_nodes_for(ITEMS, 1);
    for (uint32_t item = 0; item < ITEMS; item++) {
        insert(item, 0, _i == 0 ? item : _i == 1 ? ITEMS - item : item % 2 * ITEMS + item);
        undo_commit(&undo);
    }
    ck_assert_uint_gt(segment.due.high, due.capacity * 9 / 10);
    ck_assert_uint_eq(segment.nodes[segment.trees->root].level, DUE_LARGE_LEVEL);
    for (uint32_t fire = 0; fire < 2 * ITEMS; fire++) { /* each comes round once more */
        struct due_entry first = *due_first(&due, segment.trees);
        const struct due_entry *ahead = due_ahead(&due, segment.trees);
        EXPECT(!ahead || (is_in_model(NULL, ahead) && in_due_order(&first, ahead) < 0));
        take_out(first.item);
        if (fire < ITEMS)
            insert(first.item, 0, 2 * ITEMS + fire);
        undo_commit(&undo);
        if (fire == ITEMS / 2)
            expect_trees_match(ITEMS);
    }
    expect_trees_match(ITEMS);
}

TEST(damage_to_an_entry_that_waits_for_its_leaf_is_reported)
{
    struct due_tree *tree = segment.trees;
    uint32_t nodes = 0, item = 0;
    due.capacity = due_nodes_for(ITEMS, 1);
    for (; !tree->waiting.leaf; item++) {
        insert(item, 0, item);
        undo_commit(&undo);
    }
    struct due_waiting sound = tree->waiting;
    const struct due_waiting damaged[] = {{sound.entry, tree->first_leaf},
                                          {sound.entry, tree->root},
                                          {sound.entry, UINT32_MAX},
                                          {entries[item - 2], sound.leaf},
                                          {{.item = 1}, sound.leaf}};
    EXPECT_SOUND(due_check_tree(&due, tree, is_in_model, NULL, &nodes));
    for (size_t i = 0; i < sizeof damaged / sizeof *damaged; i++) {
        tree->waiting = damaged[i];
        nodes = 0;
        ck_assert_pstr_eq(due_check_tree(&due, tree, is_in_model, NULL, &nodes),
                          "the entry that waits for its leaf is wrong");
    }
}

/* A node for one entry is what the way to the first costs at worst, in each of many trees. */
TEST_TIMES(the_promised_nodes_suffice_for_trees_that_have_just_split, 2)
{
    uint32_t size = _i ? DUE_CELLS * DUE_HALF : DUE_CELLS;
    uint32_t slack = due_nodes_for(0, 0), left = size, nodes = 0;
    due.capacity = due_nodes_for(size, 1);
    for (uint32_t item = 0; item < size; item++) {
        insert(item, 0, item);
        undo_commit(&undo);
    }
    for (; left; left--, nodes = 0) {
        EXPECT_SOUND(due_check_tree(&due, segment.trees, is_in_model, NULL, &nodes));
        if (1000 * nodes > due_nodes_for(1000 * left, 1000) - slack)
            ck_abort_msg("1000 trees of %u entries take %u nodes each", left, nodes);
        take_out(due_first(&due, segment.trees)->item);
        undo_commit(&undo);
    }
}

/* ---- Blobs ---- */

#define TEXTS 24

/* Texts differ late or only in length, and end on both sides of a chunk's end. */
static qshm_bytes text_number(uint32_t number)
{
    static const size_t lengths[TEXTS / 2] = {1,   39,  40,  41,  99,   100,
                                              101, 160, 161, 900, 2000, 5000};
    static char bytes[5000];
    size_t length = lengths[number / 2];
    for (size_t i = 0; i < length; i++)
        bytes[i] = (char)(i % 251);
    bytes[length - 1] = (char)(bytes[length - 1] ^ number % 2);
    return (qshm_bytes){bytes, length};
}

struct shelf {
    uint32_t blob[TEXTS], references[TEXTS], chunks;
};

static void put_text(struct shelf *shelf, uint32_t number)
{
    qshm_bytes text = text_number(number);
    uint32_t blob, spare = below(20);
    uint32_t needed = shelf->references[number] ? 0 : blob_chunks_for(text.length);
    bool fits = !needed || shelf->chunks + needed + spare <= CHUNKS;
    EXPECT(blob_put(&undo, &blobs, text, spare, &blob) == fits);
    if (!fits)
        return;
    EXPECT(needed || blob == shelf->blob[number]);
    shelf->blob[number] = blob;
    shelf->references[number]++;
    shelf->chunks += needed;
}

static void expect_blobs_match(const struct shelf *shelf)
{
    uint32_t references[CHUNKS + 1] = {0};
    char copy[5000];
    for (uint32_t number = 0; number < TEXTS; number++) {
        qshm_bytes text = text_number(number);
        uint32_t blob = shelf->references[number] ? shelf->blob[number] : 0;
        references[blob] = shelf->references[number];
        EXPECT(blob_find(&blobs, text) == blob);
        blob_copy(&blobs, blob, copy, blob_length(&blobs, blob));
        EXPECT(!blob || seen_same_data((qshm_bytes){copy, blob_length(&blobs, blob)}, text));
        EXPECT(!blob_equals(&blobs, blob, text_number(number ^ 1)));
    }
    EXPECT(segment.blobs.used == shelf->chunks);
    EXPECT_SOUND(blobs_check(&blobs, references));
}

TEST_TIMES(blobs_are_shared_and_fit_whenever_enough_chunks_are_free, SEEDS)
{
    struct shelf shelf = {0}, before = {0};
    random_state = (uint64_t)_i;
    for (int hold = 0; hold < 600; hold++) {
        for (uint32_t puts = below(4); puts; puts--)
            put_text(&shelf, below(TEXTS));
        for (uint32_t drops = below(8); drops; drops--) {
            uint32_t number = below(TEXTS);
            if (!shelf.references[number])
                continue;
            blob_drop(&undo, &blobs, shelf.blob[number]);
            if (!--shelf.references[number])
                shelf.chunks -= blob_chunks_for(text_number(number).length);
        }
        commit_or_roll_back(&shelf, &before, sizeof shelf);
        expect_blobs_match(&shelf);
    }
}

/* ---- Arenas ---- */

#define KEYS (2 * SLOTS)
#define LINK offsetof(struct member, link)

static const struct arena arena = {&segment.arena,
                                   (const char *)segment.members,
                                   segment.buckets,
                                   &blobs,
                                   sizeof(struct member),
                                   SLOTS,
                                   1};

struct roll {
    uint32_t slot_of[KEYS], in_order[SLOTS], count;
};

/* Key n has the scope n % 2. Names lie on both sides of NAME_INLINE. */
static qshm_bytes name_number(uint32_t key)
{
    const char *name = given_text("%0*u", NAME_INLINE - 1 + (int)key / 2 % 3, key / 2);
    return (qshm_bytes){name, strlen(name)};
}

static uint32_t *edit_first(void)
{
    return ((struct versioned *)undo_record(&undo, &segment.owner, sizeof segment.owner, 2))->words;
}

static void enrol(struct roll *roll, uint32_t key)
{
    union name name;
    EXPECT(name_make(&undo, &blobs, name_number(key), 0, &name));
    uint32_t slot = arena_take(&undo, &arena, key % 2, &name);
    index_add(&undo, &arena, slot);
    list_add(&undo, &arena, LINK, edit_first(), slot);
    roll->slot_of[key] = roll->in_order[roll->count++] = slot;
}

static void strike_off(struct roll *roll, uint32_t key)
{
    uint32_t slot = roll->slot_of[key], at = 0;
    list_remove(&undo, &arena, LINK, edit_first(), slot);
    index_remove(&undo, &arena, slot);
    arena_free(&undo, &arena, slot);
    while (roll->in_order[at] != slot)
        at++;
    memmove(roll->in_order + at, roll->in_order + at + 1, (--roll->count - at) * sizeof slot);
    roll->slot_of[key] = 0;
}

static void expect_readers_find(const struct roll *roll)
{
    for (uint32_t key = 0; key < KEYS; key++)
        EXPECT(index_look_up(&arena, &undo, key % 2, name_number(key)) == roll->slot_of[key]);
}

TEST_TIMES(an_arena_finds_its_records_and_lists_them_oldest_first, SEEDS)
{
    struct roll roll = {0}, before = {0};
    random_state = (uint64_t)_i;
    for (int hold = 0; hold < 600; hold++) {
        bool growing = hold / 100 % 2 == 0;
        for (uint32_t key, tries = below(6); tries; tries--)
            if (!roll.slot_of[key = below(KEYS)] && roll.count < SLOTS && growing)
                enrol(&roll, key);
        for (uint32_t key, tries = below(growing ? 3 : 16); tries; tries--)
            if (roll.slot_of[key = below(KEYS)])
                strike_off(&roll, key);
        expect_readers_find(&before);
        commit_or_roll_back(&roll, &before, sizeof roll);
        expect_readers_find(&roll);

        uint32_t indexed, at = 0, first = segment.owner.words[0];
        EXPECT_SOUND(arena_check(&arena, &indexed));
        for (uint32_t slot = first; slot; slot = list_next(&arena, LINK, first, slot))
            EXPECT(at < roll.count && roll.in_order[at++] == slot);
        EXPECT(at == roll.count && indexed == roll.count);
    }
    ck_assert_uint_eq(segment.arena.high, SLOTS);
}

/* ---- The ring ---- */

static size_t length_of(uint64_t sequence, uint32_t longest)
{
    return 1 + given_random(&sequence, longest);
}

/* Short messages run out of numbers first, and long ones out of bytes. */
TEST_TIMES(the_ring_gives_a_message_whole_or_not_at_all_and_keeps_the_latest, 2)
{
    uint32_t longest = _i ? RING_MESSAGE_MAX : 64, gone = 0;
    char copy[RING_MESSAGE_MAX], expected[RING_MESSAGE_MAX];
    struct ring_place place = {0};
    while (place.sequence < 3 * RING_MESSAGES) {
        struct ring_place before = place;
        if (!below(8)) /* a hold that is rolled back */
            memset(ring_add(&segment.ring, &before, longest), 0xff, longest);
        size_t length = length_of(place.sequence + 1, longest);
        void *message = ring_add(&segment.ring, &place, length);
        memset((char *)message + length, 0xff, RING_SLACK);
        memset(message, (int)(place.sequence % 255), length);
        ring_publish(&segment.ring, place.sequence);

        uint32_t kept = _i ? RING_BYTES / ring_after(0, longest) - 1 : RING_MESSAGES;
        uint64_t age = below(4 * kept) % place.sequence, sequence = place.sequence - age;
        length = ring_read(&segment.ring, sequence, copy);
        memset(expected, (int)(sequence % 255), length);
        EXPECT(length ? length == length_of(sequence, longest) && !memcmp(copy, expected, length)
                      : age >= kept);
        gone += !length;
    }
    ck_assert_uint_gt(gone, 0);
}
