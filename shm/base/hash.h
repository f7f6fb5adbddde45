/* hash.h - a fast hash for tables. Not for checksums. */
#ifndef QSHM_BASE_HASH_H
#define QSHM_BASE_HASH_H

#include "base/bytes.h"

static inline uint64_t hash_mix(uint64_t word)
{
    word = (word ^ (word >> 32)) * 0x9e3779b97f4a7c15u;
    word = (word ^ (word >> 29)) * 0xd1342543de82ef95u;
    return word ^ (word >> 32);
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
        hash = hash_pair(word_at(at) ^ key, word_at(at + 8) ^ hash);
    hash = left > 8 ? hash_pair(word_at(at) ^ key, word_at(at + left - 8) ^ hash)
                    : hash_pair((left ? word_of_few(at, left) : 0) ^ key, hash);
    return hash_pair(hash, 0x9e3779b97f4a7c15u + 2 * length);
}

static inline uint32_t hash_to_range(uint64_t hash, uint32_t count)
{
    return (uint32_t)((hash >> 32) * count >> 32);
}

#endif
