/* suite.h - declares Check tests without a list to keep. A test file needs no main.
 *
 *     TEST(a_paused_trigger_does_not_fire) { ck_assert(...); }
 *     TEST_EACH(bad_keys_are_refused, bad_keys) { ... bad_keys[_i] ... }
 */
#ifndef QSHM_TESTS_SUITE_H
#define QSHM_TESTS_SUITE_H

#include <check.h>

void suite_register(const TTest *test, int rounds);
/* An empty directory for the running test. After the run it is removed, with the segment of any
 * store below it, even if the test failed or was killed. */
const char *test_dir(void);

#define TEST_TIMES(name, rounds)                                                                   \
    static void name(int _i __attribute__((unused)));                                              \
    __attribute__((constructor)) static void register_##name(void)                                 \
    {                                                                                              \
        static const TTest test = {#name, name, __FILE__, __LINE__};                               \
        suite_register(&test, rounds);                                                             \
    }                                                                                              \
    static void name(int _i __attribute__((unused)))

#define TEST(name) TEST_TIMES(name, 1)
#define TEST_EACH(name, array) TEST_TIMES(name, (int)(sizeof(array) / sizeof *(array)))

#endif
