/* scan.c - the pieces that every parser of this folder is made of. */
#include "time/scan.h"

#include "time/civil.h"

static bool scan_blank(const char **at)
{
    if (**at == ' ' || (**at >= '\t' && **at <= '\r')) {
        ++*at;
        return true;
    }
    return (**at & 0x80) &&
           (scan_text(at, "\u00a0") || scan_text(at, "\u202f") || scan_text(at, "\ufeff"));
}

bool scan_blanks(const char **at)
{
    bool any = false;
    while (scan_blank(at))
        any = true;
    return any;
}

bool scan_text(const char **at, const char *text)
{
    const char *end = *at;
    while (*text)
        if (!scan_char(&end, *text++))
            return false;
    *at = end;
    return true;
}

bool scan_word(const char **at, const char *word)
{
    const char *end = *at;
    if (!scan_text(&end, word) || is_letter(*end))
        return false;
    *at = end;
    return true;
}

int scan_number(const char **at, int64_t *value)
{
    int digits = 0;
    for (*value = 0; is_digit(**at); ++*at, digits++)
        *value = earlier(*value * 10 + (**at - '0'), SCAN_NUMBER_MAX);
    return digits;
}

int64_t scan_billionths(const char **at)
{
    int64_t value = 0;
    for (int64_t weight = 100000000; is_digit(**at); ++*at, weight /= 10)
        value += weight * (**at - '0');
    return value;
}

int scan_name(const char **at, const char *const *names, int count)
{
    for (int i = 0; i < count && is_letter(**at); i++) {
        const char brief[] = {names[i][0], names[i][1], names[i][2], 0};
        if (scan_text(at, names[i]) || scan_text(at, brief))
            return i;
    }
    return -1;
}

bool scan_offset(const char **at, int64_t *offset_ms)
{
    const char *end = *at;
    int64_t hours, minutes = 0, seconds = 0;
    int sign = scan_char(&end, '+') ? 1 : -scan_char(&end, '-');
    int digits = scan_number(&end, &hours);
    if (!sign || !digits || digits == 3 || digits > 4)
        return false;
    if (digits == 4) {
        minutes = hours % 100;
        hours /= 100;
    } else if (scan_char(&end, ':')) {
        if (scan_number(&end, &minutes) != 2 ||
            (scan_char(&end, ':') && scan_number(&end, &seconds) != 2))
            return false;
    }
    if (hours > 23 || minutes > 59 || seconds > 59)
        return false;
    *offset_ms = sign * (hours * HOUR_MS + minutes * MINUTE_MS + seconds * SECOND_MS);
    *at = end;
    return true;
}
