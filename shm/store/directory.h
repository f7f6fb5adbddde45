/* directory.h - the store's directory: that it is private, its lock, and the name of its segment.
 *
 * Every process that can write to the segment holds the lock file shared. Only one that gets it
 * exclusively may build a segment, so a store never has two. */
#ifndef QSHM_STORE_DIRECTORY_H
#define QSHM_STORE_DIRECTORY_H

#include "store/layout.h"

#define LOCK_FILE "lock"
#define SEGMENT_FILE "segment"
#define NEW_SEGMENT_FILE "segment.new" /* these name segments on their way in and out, */
#define OLD_SEGMENT_FILE "segment.old" /* lest a crash leak them */

qshm_status fail_no_store(const char *dir, qshm_error *err);
qshm_status fail_foreign_file(const qshm_store *store, const char *name, qshm_error *err);

/* Sets `dir` and `dir_fd`. */
qshm_status directory_open(qshm_store *store, const char *dir, bool create, qshm_error *err);
/* Makes ready a directory that is about to become a store. */
qshm_status directory_claim(const qshm_store *store, qshm_error *err);
/* Whether it has a file that only a store writes. Other programs have settings and logs too. */
bool directory_has_been_store(const qshm_store *store);
/* Checks that a file at `path` would take the place of nothing of the store. */
qshm_status directory_check_target(const qshm_store *store, const char *path, qshm_error *err);
/* Removes the store's files, and the directory if that empties it. */
void directory_erase(const qshm_store *store);

/* QSHM_NONE if there is no such file. */
qshm_status directory_read(const qshm_store *store, const char *file, char *bytes, size_t size,
                           size_t *length, qshm_error *err);
qshm_status directory_write(const qshm_store *store, const char *file, qshm_bytes bytes,
                            bool durably, qshm_error *err);
qshm_status directory_rename(const qshm_store *store, const char *from, const char *to,
                             bool durably, qshm_error *err);

/* Tries for F_RDLCK or F_WRLCK, without waiting: QSHM_NONE if it is not to be had. */
qshm_status directory_lock(qshm_store *store, short type, qshm_error *err);
void directory_unlock(qshm_store *store);
/* How others hold the lock: F_UNLCK, F_RDLCK or F_WRLCK. Takes nothing. */
int directory_lock_held(const qshm_store *store);
/* The pids that have it open, as text. */
void directory_users(const qshm_store *store, char *text, size_t size);

/* A name tells which directory it was made for, so a copy of the directory does not own it. */
bool segment_name_read(const qshm_store *store, const char *file, char name[MAPPING_NAME_BYTES]);
qshm_status segment_name_make(const qshm_store *store, char name[MAPPING_NAME_BYTES],
                              uint64_t *seed, qshm_error *err);
/* Retires and unlinks the segment that the file names, and removes the file. */
void segment_discard(const qshm_store *store, const char *file);
/* QSHM_ERETIRED if the handle's segment is no longer the store's. Only a viewer can be left so. */
qshm_status store_check_current(const qshm_store *store, qshm_error *err);

#endif
