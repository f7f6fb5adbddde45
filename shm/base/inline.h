/* inline.h - keeps the paths that matter most in one piece.
 * A fire runs through some forty small functions in a dozen files, and calling them costs a fifth
 * of its time. So the top of such a path is marked IN_ONE_PIECE, which inlines all that it reaches,
 * and whatever it seldom reaches is marked OUT_OF_LINE; a link that takes minutes means that one
 * of those is missing. None of these changes what the code does. */
#ifndef QSHM_BASE_INLINE_H
#define QSHM_BASE_INLINE_H

#define IN_ONE_PIECE __attribute__((flatten, noinline))
#define OUT_OF_LINE __attribute__((noinline))
#define ALWAYS_INLINE inline __attribute__((always_inline))
/* For a short loop of known length. A table that it walks then need not be built. */
#define UNROLLED_FOR _Pragma("GCC unroll 32") for

/* GCC drops a call to a function that only prefetches, unless something in it is volatile. */
static inline void prefetch(const void *address)
{
    __builtin_prefetch(address);
    __asm__ volatile("");
}

#endif
