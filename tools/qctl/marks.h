/* marks.h - a byte of flags for each of millions of keys, at little more than their text's cost. */
#ifndef QCTL_MARKS_H
#define QCTL_MARKS_H

#include <stddef.h>
#include <stdint.h>

/* It starts zeroed. */
typedef struct marks {
    char *text; /* each key, after its byte */
    size_t length, room;
    uint64_t *slots;
    size_t count;
    unsigned bits; /* of a slot's number */
} marks;

/* The key's byte, which is 0 at first. It is valid until the next call. */
char *marks_of(marks *table, const char *key);
/* Has the processor fetch what marks_of will read for that key. */
void marks_expect(const marks *table, const char *key);
void marks_free(marks *table);

#endif
