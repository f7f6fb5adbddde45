/* zone_read.h - the two forms that zones come in, and where their files are. */
#ifndef QSHM_TIME_ZONE_READ_H
#define QSHM_TIME_ZONE_READ_H

#include "time/zone.h"

#include <stdlib.h>

/* Reads a POSIX TZ rule into the yearly fields alone. With no changes, both offsets are alike. */
bool zone_read_rule(const char *text, struct zone *zone);
/* Whether people would read a rule, such as UTC+2, with the sign that POSIX does not mean. */
bool zone_rule_misleads(const char *text);
/* Reads a TZif file into a zeroed zone. Returns NULL, or what is wrong with the file. */
const char *zone_read_tzif(const unsigned char *bytes, size_t length, struct zone *zone);
/* zone_load, but NULL is the caller's own zone, and what is given may be a second old. */
qshm_status zone_load_or_local(const char *name, struct zone *zone, qshm_error *err);

static inline const char *zone_directory(void)
{
    const char *directory = secure_getenv("TZDIR");
    return directory && *directory ? directory : "/usr/share/zoneinfo";
}

#endif
