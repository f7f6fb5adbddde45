/* marks.c - a hash table with linear probing.
 * Invariant: a slot is 0, or has the top of a key's hash above the key's place in the text, so few
 * probes read a key. At least a quarter of the slots are 0. */
#include "marks.h"

#include "cli/message.h"
#include "cli/text.h"

#include <stdlib.h>
#include <string.h>

#define PLACE_MASK ((UINT64_C(1) << 36) - 1)
#define FIRST_BITS 10

static uint64_t hash_of(const char *key)
{
    return text_hash(TEXT_HASH_START, key) * TEXT_HASH_MIX & ~PLACE_MASK;
}

static uint64_t *home_of(const marks *table, uint64_t hash)
{
    return table->slots + (hash >> (64 - table->bits));
}

/* The key's slot, or else the empty one where it would go. A NULL key is known to be absent. */
static uint64_t *find(const marks *table, uint64_t hash, const char *key)
{
    uint64_t *slot = home_of(table, hash), *end = table->slots + ((size_t)1 << table->bits);
    while (*slot && (!key || (*slot & ~PLACE_MASK) != hash ||
                     strcmp(table->text + (*slot & PLACE_MASK), key) != 0))
        if (++slot == end)
            slot = table->slots;
    return slot;
}

static void grow(marks *table)
{
    uint64_t *old = table->slots;
    size_t old_size = old ? (size_t)1 << table->bits : 0;
    table->bits = old ? table->bits + 1 : FIRST_BITS;
    table->slots = cli_must(calloc((size_t)1 << table->bits, sizeof *table->slots));
    for (size_t i = 0; i < old_size; i++)
        if (old[i])
            *find(table, old[i] & ~PLACE_MASK, NULL) = old[i];
    free(old);
}

char *marks_of(marks *table, const char *key)
{
    if (!table->slots || table->count >= (size_t)3 << (table->bits - 2))
        grow(table);
    uint64_t hash = hash_of(key), *slot = find(table, hash, key);
    if (!*slot) {
        size_t place = table->length + 1, size = strlen(key) + 1;
        table->length = place + size;
        if (table->length > table->room)
            table->text = cli_must(realloc(table->text, table->room = 2 * table->length));
        table->text[place - 1] = 0;
        memcpy(table->text + place, key, size);
        *slot = hash | place;
        table->count++;
    }
    return table->text + (*slot & PLACE_MASK) - 1;
}

void marks_expect(const marks *table, const char *key)
{
    if (table->slots)
        __builtin_prefetch(home_of(table, hash_of(key)));
}

void marks_free(marks *table)
{
    free(table->text);
    free(table->slots);
}
