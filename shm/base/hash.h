/* hash.h - a fast hash for tables. Not for checksums. */
#ifndef QSHM_BASE_HASH_H
#define QSHM_BASE_HASH_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

static inline uint64_t hash_mix(uint64_t word)
{
    word = (word ^ (word >> 32)) * 0x9e3779b97f4a7c15u;
    word = (word ^ (word >> 29)) * 0xd1342543de82ef95u;
    return word ^ (word >> 32);
}

/* Holds each of up to eight bytes at least once. */
static inline uint64_t hash_short_word(const unsigned char *at, size_t length)
{
    uint32_t low, high;
    if (length < 4)
        return length ? (uint64_t)at[0] << 16 | (uint64_t)at[length / 2] << 8 | at[length - 1] : 0;
    memcpy(&low, at, 4);
    memcpy(&high, at + length - 4, 4);
    return (uint64_t)high << 32 | low;
}

static inline uint64_t hash_word_at(const unsigned char *at)
{
    uint64_t word;
    memcpy(&word, at, 8);
    return word;
}

static inline uint64_t hash_pair(uint64_t a, uint64_t b)
{
#ifdef __SIZEOF_INT128__
    unsigned __int128 product = (unsigned __int128)a * b;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
#else
    return hash_mix(hash_mix(a) ^ b);
#endif
}

static inline uint64_t hash_bytes(uint64_t seed, const void *bytes, size_t length)
{
    const unsigned char *at = bytes;
    uint64_t key = seed ^ 0xd1342543de82ef95u, hash = key * 0x9e3779b97f4a7c15u;
    size_t left = length;
    for (; left > 16; at += 16, left -= 16)
        hash = hash_pair(hash_word_at(at) ^ key, hash_word_at(at + 8) ^ hash);
    hash = left > 8 ? hash_pair(hash_word_at(at) ^ key, hash_word_at(at + left - 8) ^ hash)
                    : hash_pair(hash_short_word(at, left) ^ key, hash);
    return hash_pair(hash, 0x9e3779b97f4a7c15u + 2 * length);
}

static inline uint32_t hash_to_range(uint64_t hash, uint32_t count)
{
    return (uint32_t)((hash >> 32) * count >> 32);
}

#endif
