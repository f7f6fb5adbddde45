/* bytes.h - reads short strings a word at a time, and never past their ends. */
#ifndef QSHM_BASE_BYTES_H
#define QSHM_BASE_BYTES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

static inline uint64_t word_at(const unsigned char *at)
{
    uint64_t word;
    memcpy(&word, at, 8);
    return word;
}

/* Of 1 to 8 bytes: holds each at least once, and nothing else. */
static inline uint64_t word_of_few(const unsigned char *at, size_t length)
{
    uint32_t low, high;
    if (length < 4) {
        low = high = at[0] * 0x01010000u | (uint32_t)at[length / 2] << 8 | at[length - 1];
    } else {
        memcpy(&low, at, 4);
        memcpy(&high, at + length - 4, 4);
    }
    return (uint64_t)high << 32 | low;
}

/* For a name, this is done before memcmp would have begun. */
static inline bool few_bytes_equal(const void *one, const void *other, size_t length)
{
    const unsigned char *a = one, *b = other;
    if (length < 8)
        return !length || word_of_few(a, length) == word_of_few(b, length);
    uint64_t difference = word_at(a + length - 8) ^ word_at(b + length - 8);
    for (size_t at = 0; at < length - 8; at += 8)
        difference |= word_at(a + at) ^ word_at(b + at);
    return !difference;
}

#endif
