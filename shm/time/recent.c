#include "time/recent.h"

#include "base/hash.h"
#include "time/zone_read.h"

#include <stdatomic.h>
#include <time.h>

#define PLACES 256 /* those that are never used take no memory */

static struct place {
    uint64_t context;
    time_t second;
    atomic_flag in_use;
    char key[ZONE_NAME_MAX + 1];
    char value[sizeof(struct zone)];
} places[PLACES];

static size_t size_of(enum recent_kind kind)
{
    return kind == RECENT_ZONE ? sizeof(struct zone) : ZONE_NAME_MAX + 1;
}

/* All that a key's meaning depends on. */
static uint64_t context_of(enum recent_kind kind)
{
    const char *directory = zone_directory();
    return hash_bytes(kind, directory, strlen(directory));
}

static struct place *take_place(uint64_t context, const char *key)
{
    size_t length = strnlen(key, ZONE_NAME_MAX + 1);
    struct place *place = &places[hash_to_range(hash_bytes(context, key, length), PLACES)];
    return length > ZONE_NAME_MAX || atomic_flag_test_and_set(&place->in_use) ? NULL : place;
}

bool recent_recall(enum recent_kind kind, const char *key, void *value)
{
    uint64_t context = context_of(kind);
    struct place *place = take_place(context, key);
    if (!place)
        return false;
    bool known =
        place->second == time(NULL) && place->context == context && !strcmp(place->key, key);
    if (known)
        memcpy(value, place->value, size_of(kind));
    atomic_flag_clear_explicit(&place->in_use, memory_order_release);
    return known;
}

void recent_keep(enum recent_kind kind, const char *key, const void *value)
{
    uint64_t context = context_of(kind);
    struct place *place = take_place(context, key);
    if (!place)
        return;
    place->context = context;
    place->second = time(NULL);
    memcpy(place->key, key, strlen(key) + 1);
    memcpy(place->value, value, size_of(kind));
    atomic_flag_clear_explicit(&place->in_use, memory_order_release);
}
