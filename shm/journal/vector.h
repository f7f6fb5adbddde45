/* vector.h - an array that grows. A zeroed one is empty; free its `items`. */
#ifndef QSHM_JOURNAL_VECTOR_H
#define QSHM_JOURNAL_VECTOR_H

#include "base/error.h"

#include <stdlib.h>
#include <string.h>

struct vector {
    void *items;
    size_t count, capacity;
};

/* Holds fewer than 2^31 items, so that 32 bits can index it. */
static inline qshm_status vector_push(struct vector *vector, const void *item, size_t size,
                                      qshm_error *err)
{
    if (vector->count == vector->capacity) {
        size_t capacity = vector->capacity ? 2 * vector->capacity : 16;
        void *items = capacity <= INT32_MAX ? reallocarray(vector->items, capacity, size) : NULL;
        if (!items)
            return fail_memory(err);
        vector->items = items;
        vector->capacity = capacity;
    }
    memcpy((char *)vector->items + vector->count++ * size, item, size);
    return QSHM_OK;
}

#endif
