/* basics.h - time, errors and notes for the code under workers/, which sees only qshm.h. */
#ifndef QSHM_WORKERS_BASICS_H
#define QSHM_WORKERS_BASICS_H

#include "clocks.h"
#include "qshm.h"

#include <stdarg.h>
#include <stdio.h>
#include <time.h>

/* A signal cuts the pause short. */
static inline void pause_us(long us)
{
    nanosleep(&(struct timespec){us / 1000000, us % 1000000 * 1000}, NULL);
}

__attribute__((format(printf, 4, 5))) static inline void
describe_error(qshm_error *err, qshm_status status, const char *hint, const char *format, ...)
{
    if (!err)
        return;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(err->message, sizeof err->message, format, arguments);
    va_end(arguments);
    snprintf(err->hint, sizeof err->hint, "%s", hint);
    err->status = status;
}

#define refuse(err, status, hint, ...) (describe_error(err, status, hint, __VA_ARGS__), status)

typedef struct {
    qshm_note_fn *log; /* may be NULL */
    void *context;
    qshm_status trouble; /* the last that was noted, until it is over */
} notebook;

__attribute__((format(printf, 2, 3))) static inline void note(const notebook *notes,
                                                              const char *format, ...)
{
    char text[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    if (notes->log)
        notes->log(notes->context, text);
}

/* Notes lasting trouble only once. */
static inline void note_trouble(notebook *notes, const qshm_error *err)
{
    if (notes->trouble != err->status)
        note(notes, "%s; trying again", err->message);
    notes->trouble = err->status;
}

/* Whether the remedy is to close the store and open it again. */
static inline bool needs_reopening(qshm_status status)
{
    return status == QSHM_ERETIRED || status == QSHM_ECORRUPT;
}

#endif
