/* files.h - small files and flat directories, for tests that copy and damage them. */
#ifndef QSHM_TESTS_FILES_H
#define QSHM_TESTS_FILES_H

#include <stdbool.h>
#include <stddef.h>

struct content {
    unsigned char *bytes; /* the caller frees them */
    size_t size;
};

/* Valid until a few dozen more have been made. */
const char *path_in(const char *dir, const char *name);

/* Grows the content with zeros, if need be. */
void content_write(struct content *content, const void *bytes, size_t length, size_t offset);
struct content file_content(const char *dir, const char *name);
void file_replace(const char *dir, const char *name, struct content content);
bool file_exists(const char *dir, const char *name);
bool file_has(const char *dir, const char *name, struct content content);
/* The size without the zeros at the end. */
size_t file_used(const char *dir, const char *name);
void file_flip(const char *dir, const char *name, size_t offset);
void file_zero(const char *dir, const char *name, size_t offset, size_t length);

/* Makes the directory, or removes its files. */
void dir_empty(const char *dir);
/* Leaves in `copy` only the regular files of `dir` that `wanted` (may be NULL) accepts. */
void dir_copy(const char *dir, const char *copy, bool (*wanted)(const char *name));
size_t dir_bytes(const char *dir);

#endif
