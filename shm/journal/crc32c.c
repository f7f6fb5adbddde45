#include "journal/crc32c.h"

#include <endian.h>
#include <pthread.h>
#include <string.h>

#define POLYNOMIAL 0x82f63b78u

static uint32_t remainders[8][256]; /* [n][b]: of byte b followed by n zero bytes */

static void fill_remainders(void)
{
    for (uint32_t byte = 0; byte < 256; byte++) {
        uint32_t crc = byte;
        for (int zeros = 0; zeros < 8; zeros++) {
            for (int bit = 0; bit < 8; bit++)
                crc = crc >> 1 ^ (crc & 1 ? POLYNOMIAL : 0);
            remainders[zeros][byte] = crc;
        }
    }
}

static uint64_t word_at(const uint8_t *at)
{
    uint64_t word;
    memcpy(&word, at, sizeof word);
    return le64toh(word);
}

uint32_t crc32c_portable(uint32_t crc, const void *bytes, size_t length)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, fill_remainders);
    const uint8_t *at = bytes;
    for (crc = ~crc; length >= 8; at += 8, length -= 8) {
        uint64_t word = word_at(at) ^ crc;
        crc = 0;
        for (int zeros = 7; zeros >= 0; zeros--, word >>= 8)
            crc ^= remainders[zeros][word & 0xff];
    }
    while (length--)
        crc = crc >> 8 ^ remainders[0][(crc ^ *at++) & 0xff];
    return ~crc;
}

#ifdef __x86_64__
__attribute__((target("sse4.2"))) static uint32_t by_instruction(uint32_t crc, const uint8_t *at,
                                                                 size_t length)
{
    uint64_t wide = ~crc;
    for (; length >= 8; at += 8, length -= 8)
        wide = __builtin_ia32_crc32di(wide, word_at(at));
    for (crc = (uint32_t)wide; length; length--)
        crc = __builtin_ia32_crc32qi(crc, *at++);
    return ~crc;
}
#endif

uint32_t crc32c(uint32_t crc, const void *bytes, size_t length)
{
#ifdef __x86_64__
    if (__builtin_cpu_supports("sse4.2"))
        return by_instruction(crc, bytes, length);
#endif
    return crc32c_portable(crc, bytes, length);
}
