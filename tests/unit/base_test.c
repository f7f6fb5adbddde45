/* The helpers that read strings a word at a time, at every length and position. */
#include "base/hash.h"
#include "store/key.h"
#include "support/suite.h"

#include <stdio.h>
#include <stdlib.h>

#define LONGEST 40

/* On the heap, so that a sanitizer sees a read past its end. */
static char *text_of(size_t length)
{
    return memset(malloc(length), 'a', length);
}

TEST(a_difference_in_any_byte_is_seen_by_the_comparison_and_the_hash)
{
    for (size_t length = 1; length <= LONGEST; length++) {
        char *one = text_of(length), *other = text_of(length);
        ck_assert(few_bytes_equal(one, other, length));
        ck_assert_uint_eq(hash_bytes(1, one, length), hash_bytes(1, other, length));
        ck_assert_uint_ne(hash_bytes(1, one, length), hash_bytes(2, one, length));
        ck_assert_uint_ne(hash_bytes(1, one, length), hash_bytes(1, one, length - 1));
        for (size_t at = 0; at < length; other[at++] = 'a') {
            other[at] = 'b';
            ck_assert(!few_bytes_equal(one, other, length));
            ck_assert_uint_ne(hash_bytes(1, one, length), hash_bytes(1, other, length));
        }
        free(one);
        free(other);
    }
}

static const char *const patterns[] = {"%x", "tenant-%07d", "%099d",
                                       "%d and then a long common end"};

TEST_EACH(keys_that_are_alike_fill_a_table_evenly, patterns)
{
    enum { BUCKETS = 1 << 16 };
    static uint8_t by_high_bits[BUCKETS], by_low_bits[BUCKETS];
    int collisions[2] = {0};
    for (int i = 0; i < BUCKETS; i++) {
        char key[128];
        uint64_t hash = hash_bytes(0, key, (size_t)snprintf(key, sizeof key, patterns[_i], i));
        collisions[0] += by_high_bits[hash_to_range(hash, BUCKETS)]++;
        collisions[1] += by_low_bits[hash % BUCKETS]++;
    }
    /* Chance alone gives half as many pairs as there are keys. */
    ck_assert_int_lt(collisions[0], BUCKETS * 55 / 100);
    ck_assert_int_lt(collisions[1], BUCKETS * 55 / 100);
}

TEST(a_byte_that_is_not_printable_is_refused_anywhere_in_a_name)
{
    for (size_t length = 1; length <= LONGEST; length++) {
        char *name = text_of(length + 1);
        name[length] = 0;
        for (size_t at = 0; at < length; name[at++] = 'a')
            for (int byte = 1; byte <= UINT8_MAX; byte++) {
                name[at] = (char)byte;
                if ((name_check(name, "queue", NULL) == QSHM_OK) != (byte >= ' ' && byte <= '~'))
                    ck_abort_msg("byte %d at %zu of %zu", byte, at, length);
            }
        free(name);
    }
}
