#include "time/recent.h"

#include "base/hash.h"

#include <stdatomic.h>
#include <time.h>

#define PLACES 256 /* those that are never used take no memory */

static struct place {
    atomic_flag in_use;
    enum recent_kind kind;
    time_t second;
    char key[ZONE_NAME_MAX + 1];
    char value[sizeof(struct zone)];
} places[PLACES];

static size_t size_of(enum recent_kind kind)
{
    return kind == RECENT_ZONE ? sizeof(struct zone) : ZONE_NAME_MAX + 1;
}

static struct place *take_place(enum recent_kind kind, const char *key)
{
    size_t length = strnlen(key, ZONE_NAME_MAX + 1);
    struct place *place = &places[hash_to_range(hash_bytes(kind, key, length), PLACES)];
    return length > ZONE_NAME_MAX || atomic_flag_test_and_set(&place->in_use) ? NULL : place;
}

bool recent_recall(enum recent_kind kind, const char *key, void *value)
{
    struct place *place = take_place(kind, key);
    if (!place)
        return false;
    bool known = place->second == time(NULL) && place->kind == kind && !strcmp(place->key, key);
    if (known)
        memcpy(value, place->value, size_of(kind));
    atomic_flag_clear_explicit(&place->in_use, memory_order_release);
    return known;
}

void recent_keep(enum recent_kind kind, const char *key, const void *value)
{
    struct place *place = take_place(kind, key);
    if (!place)
        return;
    place->kind = kind;
    place->second = time(NULL);
    memcpy(place->key, key, strlen(key) + 1);
    memcpy(place->value, value, size_of(kind));
    atomic_flag_clear_explicit(&place->in_use, memory_order_release);
}
