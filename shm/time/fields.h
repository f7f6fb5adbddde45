/* fields.h - refuses a field that a kind of trigger or calendar would silently ignore. */
#ifndef QSHM_TIME_FIELDS_H
#define QSHM_TIME_FIELDS_H

#include "base/error.h"
#include "base/inline.h"

#define KIND(kind) (1u << (kind))

struct field_use {
    const char *name;
    bool given;
    unsigned kinds; /* that use it */
};

static ALWAYS_INLINE qshm_status refuse_unused(const struct field_use *fields, size_t count,
                                               unsigned kind, const char *kind_word,
                                               const char *noun, qshm_error *err)
{
    UNROLLED_FOR (size_t i = 0; i < count; i++)
        if (fields[i].given && !(fields[i].kinds & KIND(kind)))
            return fail(err, QSHM_EINVAL,
                        "a %s of the kind %s takes no %s\nLeave that out, or use another kind.",
                        noun, kind_word, fields[i].name);
    return QSHM_OK;
}

#endif
