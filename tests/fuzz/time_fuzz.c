/* Any text is refused, or gives a duration or a time in range; a time reads back as written. */
#include "time/civil.h"

#include "qshm.h"

#include <stdlib.h>
#include <string.h>

#define NOW_MS INT64_C(1798761600000)

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = strndup((const char *)data, size), written[40];
    int64_t ms, again;
    qshm_error err;
    if (qshm_parse_duration(text, &ms, &err) == QSHM_OK && (ms < 0 || ms > TIME_MAX_MS))
        abort();
    /* With no error to fill in, an unknown zone starts no search for a suggestion. */
    if (qshm_parse_time(text, "EST5EDT,M3.2.0,M11.1.0", NOW_MS, &ms,
                        strchr(text, '/') || strchr(text, '[') ? NULL : &err) == QSHM_OK &&
        (qshm_format_time(ms, "UTC", written, sizeof written, &err) ||
         qshm_parse_time(written, NULL, NOW_MS, &again, &err) || again != ms))
        abort();
    free(text);
    return 0;
}
