#include "base/census.h"

#include "base/inline.h"

#include <stdlib.h>

struct __attribute__((packed, aligned(4))) census_entry {
    uint64_t hash; /* 0: free */
    uint32_t number;
};

static struct census_entry *place_of(const struct census *census, uint64_t hash)
{
    size_t mask = census->capacity - 1, at = hash & mask;
    while (census->entries[at].hash && census->entries[at].hash != hash)
        at = (at + 1) & mask;
    return &census->entries[at];
}

bool census_reserve(struct census *census, size_t more)
{
    struct census grown = {NULL, census->count, census->capacity ? census->capacity : 16};
    while (3 * (grown.count + more) > 2 * grown.capacity)
        grown.capacity *= 2;
    if (grown.capacity == census->capacity)
        return true;
    grown.entries = calloc(grown.capacity, sizeof *grown.entries);
    if (!grown.entries)
        return false;
    for (size_t i = 0; i < census->capacity; i++)
        if (census->entries[i].hash)
            *place_of(&grown, census->entries[i].hash) = census->entries[i];
    free(census->entries);
    *census = grown;
    return true;
}

uint32_t *census_at(struct census *census, uint64_t hash)
{
    hash += !hash;
    struct census_entry *entry = place_of(census, hash);
    census->count += !entry->hash;
    entry->hash = hash;
    return &entry->number;
}

uint32_t census_get(const struct census *census, uint64_t hash)
{
    return census->capacity ? place_of(census, hash + !hash)->number : 0;
}

void census_prefetch(const struct census *census, uint64_t hash)
{
    prefetch(&census->entries[hash & (census->capacity - 1)]);
}

void census_free(struct census *census)
{
    free(census->entries);
    *census = (struct census){0};
}
