/* retain.c - shares the log's budget, so that a flood pushes out nothing but itself.
 *
 * Keys are put in classes, those in smaller classes, and so on down to the single key, which keeps
 * its newest entries. At each level the classes get equal shares, and what one does not need goes
 * to the others. Shares by key alone would let a million keys that log once starve a nightly job.
 */
#include "journal/retain.h"

#include "base/hash.h"

#define MINUTE_MS 60000

enum level {
    BY_GROUP, /* the shape of the key up to its slash */
    BY_AGE,   /* of its newest entry, in powers of two */
    BY_SHAPE,
    BY_KEY,
    LEVELS
};

struct log_key {
    uint64_t class[LEVELS];
    uint64_t bytes;
    uint32_t newest, oldest; /* entries, counted from 1 */
};

struct entry {
    uint32_t older; /* of the same key, counted from 1 */
    bool kept;
};

struct retention {
    const qshm_bytes *log;
    struct entry *entries;
    struct vector keys;
};

struct class
{
    struct log_key *keys;
    size_t count;
    uint64_t bytes;
    uint32_t newest;
};

static bool is_digit(uint8_t byte)
{
    return byte >= '0' && byte <= '9';
}

static bool is_letter(uint8_t byte)
{
    return (byte | 0x20) >= 'a' && (byte | 0x20) <= 'z';
}

/* Hashes a text without its words that have a digit or might be hexadecimal, so that "mail-17" and
 * "mail-4f2a" are alike. */
static uint64_t shape_of(const uint8_t *text, size_t length)
{
    uint64_t hash = 0;
    for (size_t start = 0, end; start < length; start = end + 1) {
        bool digit = false, beyond_hex = false;
        for (end = start; end < length && (is_digit(text[end]) || is_letter(text[end])); end++) {
            digit |= is_digit(text[end]);
            beyond_hex |= (text[end] | 0x20) > 'f';
        }
        if (beyond_hex && !digit)
            hash = hash_bytes(hash, text + start, end - start);
        if (end < length)
            hash = hash_mix(hash + text[end]);
    }
    return hash;
}

static uint64_t age_of(int64_t time_ms, int64_t now_ms)
{
    return time_ms < now_ms ? (uint64_t)now_ms - (uint64_t)time_ms : 0;
}

static struct log_key classify(const struct change *newest, uint64_t hash, int64_t now_ms)
{
    const uint8_t *key = newest->record.key.bytes;
    const uint8_t *slash = memchr(key, '/', newest->record.key.length);
    return (struct log_key){.class = {[BY_GROUP] = shape_of(key, slash ? (size_t)(slash - key) : 0),
                                      [BY_AGE] = (uint64_t)__builtin_clzll(
                                          age_of(newest->time_ms, now_ms) / MINUTE_MS | 1),
                                      [BY_SHAPE] = shape_of(key, newest->record.key.length),
                                      [BY_KEY] = hash}};
}

/* Chains the kept entries by key. Keys with one 64-bit hash would only share a budget. */
static qshm_status chain_by_key(struct retention *retention, uint32_t count, uint32_t *slots,
                                size_t mask, int64_t now_ms, qshm_error *err)
{
    for (uint32_t number = count; number; number--) {
        struct change change;
        qshm_bytes encoded = retention->log[number - 1];
        if (!retention->entries[number - 1].kept || !change_decode(&encoded, &change))
            continue;
        retention->entries[number - 1].kept = false;
        uint64_t hash = hash_bytes(0, change.record.key.bytes, change.record.key.length);
        struct log_key *keys = retention->keys.items;
        size_t at = hash & mask;
        while (keys && slots[at] && keys[slots[at] - 1].class[BY_KEY] != hash)
            at = (at + 1) & mask;
        if (keys && slots[at]) {
            struct log_key *key = &keys[slots[at] - 1];
            retention->entries[key->oldest - 1].older = number;
            key->oldest = number;
            key->bytes += change.encoded.length;
        } else {
            struct log_key key = classify(&change, hash, now_ms);
            key.newest = key.oldest = number;
            key.bytes = change.encoded.length;
            TRY(vector_push(&retention->keys, &key, sizeof key, err));
            slots[at] = (uint32_t)retention->keys.count;
        }
    }
    return QSHM_OK;
}

static int compare(uint64_t one, uint64_t other)
{
    return (one > other) - (one < other);
}

/* No two keys are alike at the last level, so that needs no order. */
static int by_class(const void *one, const void *other)
{
    const struct log_key *a = one, *b = other;
    enum level level = BY_GROUP;
    while (level + 1 < BY_KEY && a->class[level] == b->class[level])
        level++;
    return compare(a->class[level], b -> class[level]);
}

static int by_need(const void *one, const void *other)
{
    return compare(((const struct class *)one)->bytes, ((const struct class *)other)->bytes);
}

static int newest_first(const void *one, const void *other)
{
    return compare(((const struct class *)other)->newest, ((const struct class *)one)->newest);
}

static bool keep(struct retention *retention, uint32_t number, uint64_t *budget)
{
    if (!number || retention->log[number - 1].length > *budget)
        return false;
    *budget -= retention->log[number - 1].length;
    retention->entries[number - 1].kept = true;
    return true;
}

static size_t divide(const struct class *whole, enum level level, struct class *classes)
{
    size_t count = 0;
    for (struct log_key *key = whole->keys; key < whole->keys + whole->count; key++) {
        if (!count || key->class[level] != key[-1].class[level])
            classes[count++] = (struct class){.keys = key};
        struct class *class = &classes[count - 1];
        class->count++;
        class->bytes += key->bytes;
        class->newest = key->newest > class->newest ? key->newest : class->newest;
    }
    return count;
}

/* Spends of `*budget` on keys that are alike above `level`. `classes` has room for as many classes
 * as there are keys, at this level and each below. */
static void share(struct retention *retention, const struct class *whole, enum level level,
                  struct class *classes, uint64_t *budget)
{
    if (whole->count == 1 || whole->bytes <= *budget || level == LEVELS) {
        for (size_t i = 0; i < whole->count; i++)
            for (uint32_t number = whole->keys[i].newest; keep(retention, number, budget);)
                number = retention->entries[number - 1].older;
        return;
    }
    size_t count = divide(whole, level, classes);
    uint64_t one_entry_each = 0;
    for (size_t i = 0; i < count; i++)
        one_entry_each += retention->log[classes[i].newest - 1].length;
    if (one_entry_each > *budget) {
        qsort(classes, count, sizeof *classes, newest_first);
        for (size_t i = 0; i < count; i++)
            keep(retention, classes[i].newest, budget);
        return;
    }
    /* Each class is sure of its newest entry, however large, and the rest is shared. */
    *budget -= one_entry_each;
    qsort(classes, count, sizeof *classes, by_need);
    for (size_t i = 0; i < count; i++) {
        uint64_t portion = *budget / (count - i);
        *budget -= portion;
        portion += retention->log[classes[i].newest - 1].length;
        share(retention, &classes[i], level + 1, classes + count, &portion);
        *budget += portion;
    }
}

static qshm_status cut_to_budget(struct retention *retention, uint32_t count, uint64_t bytes,
                                 uint64_t budget, int64_t now_ms, qshm_error *err)
{
    size_t slot_count = 2;
    while (slot_count < 2 * (size_t)count)
        slot_count *= 2;
    uint32_t *slots = calloc(slot_count, sizeof *slots);
    qshm_status status = slots ? chain_by_key(retention, count, slots, slot_count - 1, now_ms, err)
                               : fail_memory(err);
    free(slots);
    struct class all = {
        .keys = retention->keys.items, .count = retention->keys.count, .bytes = bytes};
    if (status != QSHM_OK || !all.count)
        return status;
    struct class *classes = calloc(all.count, LEVELS * sizeof *classes);
    if (!classes)
        return fail_memory(err);
    qsort(all.keys, all.count, sizeof *all.keys, by_class);
    share(retention, &all, BY_GROUP, classes, &budget);
    free(classes);
    return QSHM_OK;
}

qshm_status retain_log(const struct vector *log, const struct journal_options *options,
                       int64_t now_ms, change_fn *visit, void *context, qshm_error *err)
{
    if (!log->count)
        return QSHM_OK;
    struct retention retention = {.log = log->items,
                                  .entries = calloc(log->count, sizeof(struct entry))};
    if (!retention.entries)
        return fail_memory(err);
    struct change change;
    uint64_t bytes = 0;
    for (size_t i = 0; i < log->count; i++) {
        qshm_bytes encoded = retention.log[i];
        retention.entries[i].kept = change_decode(&encoded, &change) &&
                                    (!options->log_age_ms || age_of(change.time_ms, now_ms) <=
                                                                 (uint64_t)options->log_age_ms);
        bytes += retention.entries[i].kept ? retention.log[i].length : 0;
    }
    qshm_status status = QSHM_OK;
    if (options->log_bytes && bytes > options->log_bytes)
        status =
            cut_to_budget(&retention, (uint32_t)log->count, bytes, options->log_bytes, now_ms, err);
    for (size_t i = 0; status == QSHM_OK && i < log->count; i++) {
        qshm_bytes encoded = retention.log[i];
        if (retention.entries[i].kept && change_decode(&encoded, &change))
            status = visit(context, &change, err);
    }
    free(retention.entries);
    free(retention.keys.items);
    return status;
}
