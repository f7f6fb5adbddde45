/* inline.h - keeps the path of a fire in one piece.
 * That path runs through some forty small functions in a dozen files, and calling them costs a
 * fifth of its time. So its top is marked IN_ONE_PIECE, which inlines all that it reaches, and
 * whatever an ordinary fire does not reach is marked OUT_OF_LINE. Neither changes what the code
 * does. */
#ifndef QSHM_BASE_INLINE_H
#define QSHM_BASE_INLINE_H

#define IN_ONE_PIECE __attribute__((flatten, noinline))
#define OUT_OF_LINE __attribute__((noinline))

#endif
