/* Any text is refused, or gives an expression whose two ways of matching agree. */
#include "time/civil.h"
#include "time/cron.h"

#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = strndup((const char *)data, size), words[200], hint[200];
    qshm_trigger trigger = {.size = sizeof trigger, .cron = text};
    struct cron cron;
    qshm_error err;
    qshm_status status = cron_compile(text, &cron, &err);
    if (qshm_describe(&trigger, words, hint, sizeof words, &err) != status)
        abort();
    int64_t wall = 0;
    for (int fires = 0; status == QSHM_OK && fires < 4; fires++, wall++) {
        int64_t from = wall;
        while (wall <= TIME_MAX_MS && !cron_next(&cron, &wall))
            ;
        if (wall > TIME_MAX_MS) {
            if (!fires)
                abort();
            break;
        }
        bool passed_a_match =
            wall - SECOND_MS >= from && cron_matches_until(&cron, wall - 1) >= wall;
        if (wall < from || cron_matches_until(&cron, wall) == wall || passed_a_match)
            abort();
    }
    free(text);
    return 0;
}
