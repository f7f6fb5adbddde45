/* simdisk.h - follows the journal's calls on one directory, to know what a power cut could leave
 * of it, and to make calls fail. Files that the journal does not write are taken as they are. */
#ifndef QSHM_TESTS_SIMDISK_H
#define QSHM_TESTS_SIMDISK_H

struct simdisk {
    long calls;
    long fail_from, fail_until; /* the calls with these numbers, from 1 and inclusive, fail */
    int fail_errno;
    long failures;
    void (*before_call)(void); /* is done aside */
};

extern struct simdisk simdisk;

enum { SIMDISK_LOSE_ALL, SIMDISK_KEEP_ALL }; /* any other seed keeps sectors and names at random */

/* Starts afresh: what `dir` has now is on disk. */
void simdisk_start(const char *dir);
/* From now on flushes are skipped, and no call is followed. */
void simdisk_stop(void);
/* Does something whose calls are not followed, such as using another directory. */
void simdisk_aside(void (*work)(void));
/* Makes `copy` a directory with what the power, cut now, leaves. */
void simdisk_cut(const char *copy, unsigned seed);

#endif
