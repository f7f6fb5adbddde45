#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#define TEXT_BYTES 4096

static void copy_cut(char *to, size_t size, const char *from)
{
    size_t length = strlen(from);
    if (length >= size) {
        length = size - 1;
        while (length && ((unsigned char)from[length] & 0xc0) == 0x80) /* keep UTF-8 whole */
            length--;
    }
    memcpy(to, from, length);
    to[length] = 0;
}

void error_set(qshm_error *err, qshm_status status, const char *format, ...)
{
    if (!err)
        return;
    /* Arguments may hold newlines too, so the split is found by formatting the first part alone. */
    char first[1024], text[TEXT_BYTES];
    size_t first_length = strcspn(format, "\n");
    snprintf(first, sizeof first, "%.*s", (int)first_length, format);
    va_list args;
    va_start(args, format);
    size_t split = (size_t)vsnprintf(NULL, 0, first, args);
    va_end(args);
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);

    err->status = status;
    err->hint[0] = 0;
    if (format[first_length] && split < sizeof text - 1) {
        text[split] = 0;
        copy_cut(err->hint, sizeof err->hint, text + split + 1);
    }
    copy_cut(err->message, sizeof err->message, text);
}

void error_set_errno(qshm_error *err, const char *format, ...)
{
    int cause = errno;
    char text[TEXT_BYTES];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    error_set(err, status_of_errno(cause), "%s: %s\n%s", text, strerror(cause),
              status_of_errno(cause) == QSHM_EDISK
                  ? "Free some room or mend the disk, and try again."
                  : "");
    errno = cause;
}

void error_prefix(qshm_error *err, const char *format, ...)
{
    if (!err)
        return;
    char prefix[1024], text[TEXT_BYTES];
    va_list args;
    va_start(args, format);
    vsnprintf(prefix, sizeof prefix, format, args);
    va_end(args);
    snprintf(text, sizeof text, "%s: %s", prefix, err->message);
    copy_cut(err->message, sizeof err->message, text);
}
