/* error.h - fills in a qshm_error. `err` may always be NULL. */
#ifndef QSHM_BASE_ERROR_H
#define QSHM_BASE_ERROR_H

#include "qshm.h"

#include <errno.h>

/* The text after a newline in `format` becomes the hint. */
void error_set(qshm_error *err, qshm_status status, const char *format, ...)
    __attribute__((format(printf, 3, 4), cold));
/* Appends errno's text to the message, and leaves errno as it was. */
void error_set_errno(qshm_error *err, const char *format, ...)
    __attribute__((format(printf, 2, 3), cold));
/* Puts "<text>: " before the message that is there. */
void error_prefix(qshm_error *err, const char *format, ...)
    __attribute__((format(printf, 2, 3), cold));

static inline qshm_status status_of_errno(int cause)
{
    return cause == ENOSPC || cause == EDQUOT || cause == EIO ? QSHM_EDISK : QSHM_ESYSTEM;
}

static inline qshm_status error_recode(qshm_error *err, qshm_status status)
{
    if (err)
        err->status = status;
    return status;
}

/* Macros, so that compilers and analysers see what is returned. */
#define fail(err, status, ...) (error_set(err, status, __VA_ARGS__), status)
#define fail_errno(err, ...) (error_set_errno(err, __VA_ARGS__), status_of_errno(errno))
#define fail_memory(err) fail(err, QSHM_ESYSTEM, "out of memory")

/* Returns from the caller unless the call gives QSHM_OK. */
#define TRY(call)                                                                                  \
    do {                                                                                           \
        qshm_status try_status = (call);                                                           \
        if (__builtin_expect(try_status != QSHM_OK, 0))                                            \
            return try_status;                                                                     \
    } while (0)

#endif
