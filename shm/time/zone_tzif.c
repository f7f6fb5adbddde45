/* zone_tzif.c - reads a zone file, fat or slim, as tzfile(5) lays it out.
 * Only offsets are kept: names and summer-time flags say nothing about when a job is due. */
#include "time/zone_read.h"

#include <string.h>

#define HEADER_BYTES 44
#define TYPE_BYTES 6

static const char damaged[] = "is damaged or cut short";
static const char too_rich[] = "has more or later clock changes than qshm can hold";

/* A header and its data. Files of version 2 and later have a second one, with 64-bit times. */
struct block {
    const unsigned char *times, *type_indexes, *types, *end;
    size_t time_bytes, time_count, type_count, leap_count;
};

static uint32_t be32(const unsigned char *at)
{
    return (uint32_t)at[0] << 24 | (uint32_t)at[1] << 16 | (uint32_t)at[2] << 8 | at[3];
}

static bool read_block(const unsigned char *at, const unsigned char *end, size_t time_bytes,
                       struct block *block)
{
    if (end - at < HEADER_BYTES || memcmp(at, "TZif", 4) != 0)
        return false;
    uint64_t flags = (uint64_t)be32(at + 20) + be32(at + 24), leaps = be32(at + 28);
    uint64_t times = be32(at + 32), types = be32(at + 36), letters = be32(at + 40);
    uint64_t length =
        times * (time_bytes + 1) + types * TYPE_BYTES + letters + leaps * (time_bytes + 4) + flags;
    at += HEADER_BYTES;
    if (!types || length > (uint64_t)(end - at))
        return false;
    *block = (struct block){.times = at,
                            .type_indexes = at + times * time_bytes,
                            .types = at + times * (time_bytes + 1),
                            .end = at + length,
                            .time_bytes = time_bytes,
                            .time_count = times,
                            .type_count = types,
                            .leap_count = leaps};
    return true;
}

static int64_t time_at(const struct block *block, size_t i)
{
    const unsigned char *at = block->times + i * block->time_bytes;
    if (block->time_bytes == 4)
        return (int32_t)be32(at);
    return (int64_t)((uint64_t)be32(at) << 32 | be32(at + 4));
}

static bool offset_of_type(const struct block *block, size_t type, int32_t *offset_ms)
{
    if (type >= block->type_count)
        return false;
    int64_t ms = (int32_t)be32(block->types + type * TYPE_BYTES) * SECOND_MS;
    *offset_ms = (int32_t)ms;
    return ms >= -ZONE_OFFSET_MAX_MS && ms <= ZONE_OFFSET_MAX_MS;
}

static bool read_footer(const unsigned char *at, const unsigned char *end, struct zone *zone)
{
    char rule[ZONE_NAME_MAX + 1] = "";
    if (at == end || *at++ != '\n')
        return false;
    const unsigned char *line_end = memchr(at, '\n', (size_t)(end - at));
    if (!line_end || line_end - at > ZONE_NAME_MAX)
        return false;
    memcpy(rule, at, (size_t)(line_end - at));
    return !*rule || zone_read_rule(rule, zone);
}

static bool append_change(struct zone *zone, uint32_t *offset_count, int64_t second, int32_t offset)
{
    uint32_t index = 0;
    while (index < *offset_count && zone->offsets_ms[index] != offset)
        index++;
    if (index == ZONE_OFFSETS_MAX || zone->count == ZONE_CHANGES_MAX || second > UINT32_MAX)
        return false;
    *offset_count += index == *offset_count;
    zone->offsets_ms[index] = offset;
    zone->offset_of[zone->count] = (uint8_t)index;
    zone->changes_s[zone->count++] = (uint32_t)second;
    return true;
}

static const char *read_changes(const struct block *block, struct zone *zone)
{
    bool yearly = zone->yearly_offsets_ms[0] != zone->yearly_offsets_ms[1];
    uint32_t offset_count = 1;
    zone->count = 1;
    if (!offset_of_type(block, 0, &zone->offsets_ms[0]))
        return damaged;
    for (size_t i = 0; i < block->time_count; i++) {
        int64_t second = time_at(block, i);
        int32_t offset;
        if ((i && second <= time_at(block, i - 1)) ||
            !offset_of_type(block, block->type_indexes[i], &offset))
            return damaged;
        /* The last change may leave the offset alone, and still marks where the rule begins. */
        bool matters = offset != zone->offsets_ms[zone->offset_of[zone->count - 1]] ||
                       (yearly && i + 1 == block->time_count);
        if (second <= 0)
            zone->offsets_ms[0] = offset;
        else if (matters && !append_change(zone, &offset_count, second, offset))
            return too_rich;
    }
    for (uint32_t era = 0, i = 0; era < ZONE_ERAS; era++) {
        while (i + 1 < zone->count && zone->changes_s[i + 1] <= era << ZONE_ERA_SHIFT)
            i++;
        zone->change_at_era[era] = (uint16_t)i;
    }
    return NULL;
}

const char *zone_read_tzif(const unsigned char *bytes, size_t length, struct zone *zone)
{
    const unsigned char *end = bytes + length;
    struct block block;
    if (length < 4 || memcmp(bytes, "TZif", 4) != 0)
        return "is not a zone file";
    if (!read_block(bytes, end, 4, &block))
        return damaged;
    bool has_second_block = bytes[4];
    if (has_second_block &&
        (!read_block(block.end, end, 8, &block) || !read_footer(block.end, end, zone)))
        return damaged;
    if (block.leap_count)
        return "counts leap seconds, which the system clock does not";
    return read_changes(&block, zone);
}
