/* sized.h - reads the structs of qshm.h that start with their size. */
#ifndef QSHM_BASE_SIZED_H
#define QSHM_BASE_SIZED_H

#include "base/error.h"

#include <string.h>

/* Copies the caller's struct, which may be older and shorter than ours, or NULL for defaults.
 * A newer one is accepted as long as it sets nothing that we do not know. */
static inline qshm_status sized_copy(void *ours, uint32_t our_size, const void *theirs,
                                     const char *type, qshm_error *err)
{
    uint32_t size = theirs ? *(const uint32_t *)theirs : 0;
    if (size == our_size) {
        memcpy(ours, theirs, our_size);
        return QSHM_OK;
    }
    memset(ours, 0, our_size);
    if (theirs) {
        bool known = size >= 8 && size <= 4096;
        for (uint32_t i = our_size; known && i < size; i++)
            known = !((const char *)theirs)[i];
        if (!known)
            return fail(err, QSHM_EINVAL,
                        "%s has size %u, which this library does not know\n"
                        "Set .size = sizeof(%s) and zero the fields that you do not use.",
                        type, size, type);
        memcpy(ours, theirs, size < our_size ? size : our_size);
    }
    memcpy(ours, &our_size, sizeof our_size);
    return QSHM_OK;
}

#define SIZED_COPY(type, ours, theirs, err) sized_copy(ours, sizeof(type), theirs, #type, err)

#endif
