#include "store/data.h"

#include "base/error.h"
#include "base/hash.h"
#include "base/inline.h"
#include "base/packed.h"

#include <endian.h>

_Static_assert(QSHM_DATA_DEPTH_MAX == PACKED_DEPTH_MAX, "data is measured by packed_length");

#define MAP32_HEADER 5

qshm_status data_check(qshm_bytes data, qshm_error *err)
{
    uint32_t pairs;
    if (data.length > QSHM_DATA_MAX)
        return fail(err, QSHM_EINVAL,
                    "the data has %zu bytes, and at most %d are allowed\n"
                    "Keep large data elsewhere, and pass a reference to it.",
                    data.length, QSHM_DATA_MAX);
    if (data.length && (!data.bytes || packed_length(data.bytes, data.length) != data.length ||
                        !packed_map_header(data.bytes, &pairs)))
        return fail(err, QSHM_EINVAL,
                    "the data (%zu bytes) is not one whole MessagePack map\n"
                    "Pack a map, nested at most %d deep.",
                    data.length, QSHM_DATA_DEPTH_MAX);
    return QSHM_OK;
}

struct pairs {
    const char *at, *end;
    qshm_bytes key;
    size_t length; /* of key and value */
};

static struct pairs pairs_of(qshm_bytes map, uint32_t *count)
{
    const char *start = map.bytes;
    return (struct pairs){.at = start + packed_map_header(start, count), .end = start + map.length};
}

static bool next_pair(struct pairs *pairs)
{
    pairs->at += pairs->length;
    size_t left = (size_t)(pairs->end - pairs->at);
    pairs->key = (qshm_bytes){pairs->at, packed_length(pairs->at, left)};
    pairs->length = pairs->key.length;
    pairs->length += packed_length(pairs->at + pairs->length, left - pairs->length);
    return pairs->length;
}

/* A set of keys: their offsets in `map`, by open addressing. Returns the key's place. */
static uint16_t *place_of(uint16_t *set, uint32_t size, qshm_bytes map, qshm_bytes key)
{
    uint32_t at = hash_to_range(hash_bytes(0, key.bytes, key.length), size);
    while (set[at] && (key.length > map.length - set[at] ||
                       memcmp((const char *)map.bytes + set[at], key.bytes, key.length) != 0))
        at = at + 1 < size ? at + 1 : 0;
    return &set[at];
}

OUT_OF_LINE qshm_bytes data_merge_both(qshm_bytes below, qshm_bytes above, struct merge_room *room)
{
    uint32_t count, count_below;
    struct pairs upper = pairs_of(above, &count), lower = pairs_of(below, &count_below);
    qshm_bytes upper_pairs = {upper.at, (size_t)(upper.end - upper.at)};
    uint32_t size = 2 * count + 1;
    memset(room->keys, 0, size * sizeof *room->keys);
    while (next_pair(&upper))
        *place_of(room->keys, size, above, upper.key) =
            (uint16_t)(upper.at - (const char *)above.bytes);

    char *end = room->bytes + MAP32_HEADER;
    while (next_pair(&lower))
        if (!*place_of(room->keys, size, above, lower.key)) {
            end = mempcpy(end, lower.at, lower.length);
            count++;
        }
    end = mempcpy(end, upper_pairs.bytes, upper_pairs.length);

    size_t count_bytes = count < 16 ? 0 : count <= UINT16_MAX ? 2 : 4;
    char *start = room->bytes + MAP32_HEADER - count_bytes - 1;
    memcpy(room->bytes + 1, &(uint32_t){htobe32(count)}, sizeof count);
    *start = (char)(count_bytes == 4 ? 0xdf : count_bytes ? 0xde : 0x80 | count);
    return (qshm_bytes){start, (size_t)(end - start)};
}
