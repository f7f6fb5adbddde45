/* pattern.c - turns a pattern into one of the library's matchers. */
#include "cli/pattern.h"

#include "cli/message.h"

#include <string.h>

qshm_status pattern_parse(char *text, qshm_filter *filter, qshm_error *err)
{
    bool any_start = *text == '*';
    char *part = text + any_start;
    size_t length = strlen(part);
    bool any_end = length && part[length - 1] == '*';
    if (!*text || memchr(part, '*', length - any_end))
        return cli_fail(err, QSHM_EINVAL,
                        "\"%s\" is not a pattern of groups\nA * may stand at the start or the end: "
                        "'etl*', '*-eu'.",
                        text);
    part[length - any_end] = '\0';
    filter->group = part;
    filter->match = !*part      ? QSHM_ANY
                    : any_start ? (any_end ? QSHM_CONTAINS : QSHM_ENDS_WITH)
                                : (any_end ? QSHM_STARTS_WITH : QSHM_EQUALS);
    return QSHM_OK;
}
