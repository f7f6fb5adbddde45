/* Any bytes are refused as a zone file or a TZ rule, or give a zone that can be looked up. */
#include "time/zone_read.h"

#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void look_up(const struct zone *zone)
{
    for (int64_t ms = 0; ms <= TIME_MAX_MS; ms += ms / 2 + DAY_MS) {
        struct span span = zone_span(zone, ms);
        if (ms < span.from_ms || ms >= span.until_ms || abs(span.offset_ms) > ZONE_OFFSET_MAX_MS ||
            zone_instant(zone, ms + span.offset_ms) > ms)
            abort();
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct zone from_file = {0}, from_rule = {.count = 1};
    char *text = strndup((const char *)data, size);
    if (!zone_read_tzif(data, size, &from_file))
        look_up(&from_file);
    if (!zone_rule_misleads(text) && zone_read_rule(text, &from_rule))
        look_up(&from_rule);
    free(text);
    return 0;
}
