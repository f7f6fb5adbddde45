#include "base/packed.h"

/* What follows each type byte from 0xc0 to 0xdf. */
static const struct form {
    uint8_t count_bytes; /* a big-endian count, */
    uint8_t fixed_bytes; /* then so many bytes, */
    uint8_t values;      /* then per count so many values, or with 0 one byte */
} forms[32] = {
    [0x04] = {1, 0, 0},  [0x05] = {2, 0, 0}, [0x06] = {4, 0, 0},                     /* bin */
    [0x07] = {1, 1, 0},  [0x08] = {2, 1, 0}, [0x09] = {4, 1, 0},                     /* ext */
    [0x0a] = {0, 4, 0},  [0x0b] = {0, 8, 0},                                         /* float */
    [0x0c] = {0, 1, 0},  [0x0d] = {0, 2, 0}, [0x0e] = {0, 4, 0}, [0x0f] = {0, 8, 0}, /* uint */
    [0x10] = {0, 1, 0},  [0x11] = {0, 2, 0}, [0x12] = {0, 4, 0}, [0x13] = {0, 8, 0}, /* int */
    [0x14] = {0, 2, 0},  [0x15] = {0, 3, 0}, [0x16] = {0, 5, 0}, [0x17] = {0, 9, 0}, /* fixext */
    [0x18] = {0, 17, 0},                                                             /* fixext */
    [0x19] = {1, 0, 0},  [0x1a] = {2, 0, 0}, [0x1b] = {4, 0, 0},                     /* str */
    [0x1c] = {2, 0, 1},  [0x1d] = {4, 0, 1},                                         /* array */
    [0x1e] = {2, 0, 2},  [0x1f] = {4, 0, 2},                                         /* map */
};

static uint64_t big_endian(const uint8_t *at, size_t length)
{
    uint64_t number = 0;
    while (length--)
        number = number << 8 | *at++;
    return number;
}

size_t packed_length(const void *bytes, size_t length)
{
    const uint8_t *start = bytes;
    uint64_t left[PACKED_DEPTH_MAX + 1], at = 0;
    unsigned depth = 0;
    left[0] = 1;
    do {
        if (at >= length || start[at] == 0xc1)
            return 0;
        uint8_t type = start[at++];
        uint64_t values = 0;
        bool nests = type >= 0x80 && type < 0xa0;
        if (nests) {
            values = (uint64_t)(type & 15) * (type < 0x90 ? 2 : 1);
        } else if (type >= 0xa0 && type < 0xc0) {
            at += type & 31;
        } else if (type >= 0xc0 && type < 0xe0) {
            struct form form = forms[type - 0xc0];
            if (form.count_bytes > length - at)
                return 0;
            uint64_t count = big_endian(start + at, form.count_bytes);
            nests = form.values;
            values = count * form.values;
            at += form.count_bytes + form.fixed_bytes + (nests ? 0 : count);
        }
        left[depth]--;
        if (nests && depth == PACKED_DEPTH_MAX)
            return 0;
        if (nests)
            left[++depth] = values;
        while (depth && !left[depth])
            depth--;
    } while (depth);
    return at <= length ? (size_t)at : 0;
}

size_t packed_map_header(const void *bytes, uint32_t *pairs)
{
    const uint8_t *start = bytes;
    size_t count_bytes = *start == 0xde ? 2 : *start == 0xdf ? 4 : 0;
    *pairs = count_bytes ? (uint32_t)big_endian(start + 1, count_bytes) : *start & 15;
    return count_bytes || (*start & 0xf0) == 0x80 ? 1 + count_bytes : 0;
}
