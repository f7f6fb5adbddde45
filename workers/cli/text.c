/* text.c - values as people read them. What comes out of here cannot drive a terminal. */
#include "cli/text.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

/* For the loops here, which spend their time in it. */
static inline size_t decode(const char *text, size_t length, uint32_t *code)
{
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    const unsigned char *bytes = (const unsigned char *)text;
    if (length == 0)
        return 0;
    *code = bytes[0];
    if (*code < 0x80)
        return 1;
    size_t size = *code >= 0xf0 ? 4 : *code >= 0xe0 ? 3 : 2;
    if (*code < 0xc0 || *code > 0xf4 || size > length)
        return 0;
    *code &= 0x7fU >> size;
    for (size_t i = 1; i < size; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        *code = *code << 6 | (bytes[i] & 0x3f);
    }
    bool surrogate = *code >= 0xd800 && *code <= 0xdfff;
    return *code < least[size] || *code > 0x10ffff || surrogate ? 0 : size;
}

size_t text_decode(const char *text, size_t length, uint32_t *code)
{
    return decode(text, length, code);
}

bool text_is_utf8(const char *text, size_t length)
{
    uint32_t code;
    for (size_t size; length > 0; text += size, length -= size)
        if (!(size = decode(text, length, &code)))
            return false;
    return true;
}

/* C0 and C1 controls, line separators, and the marks that change the direction of text. */
static bool is_control(uint32_t code)
{
    return code < 0x20 || (code >= 0x7f && code < 0xa0) || (code >= 0x2028 && code <= 0x202e) ||
           (code >= 0x2066 && code <= 0x2069) || code == 0xfeff;
}

/* The length of the whole characters at the start of `text` that may be written as they are. */
static size_t harmless(const char *text, size_t length, text_mode mode)
{
    size_t at = 0;
    for (uint32_t code; at < length;) {
        if (text[at] >= ' ' && text[at] <= '~') {
            at++;
            continue;
        }
        size_t size = decode(text + at, length - at, &code);
        if (!size || (is_control(code) && !(mode == TEXT_LINES && (code == '\n' || code == '\t'))))
            break;
        at += size;
    }
    return at;
}

#define SPELLING_MAX 12

/* Spells out the first character, or the first byte if there is none. Returns its length. */
static size_t spell(const char *text, size_t length, char spelling[SPELLING_MAX])
{
    uint32_t code = 0;
    size_t size = text_decode(text, length, &code);
    if (size > 1)
        snprintf(spelling, SPELLING_MAX, "\\u%04" PRIx32, code);
    else if (*text == '\n' || *text == '\t' || *text == '\r')
        snprintf(spelling, SPELLING_MAX, "\\%c", *text == '\n' ? 'n' : *text == '\t' ? 't' : 'r');
    else
        snprintf(spelling, SPELLING_MAX, "\\x%02x", (unsigned char)*text);
    return size ? size : 1;
}

void text_write(FILE *out, const char *text, size_t length, text_mode mode)
{
    for (size_t at = 0;;) {
        size_t plain = harmless(text + at, length - at, mode);
        fwrite(text + at, 1, plain, out);
        if ((at += plain) == length)
            return;
        char spelling[SPELLING_MAX];
        at += spell(text + at, length - at, spelling);
        fputs(spelling, out);
    }
}

void text_put(FILE *out, const char *text)
{
    text_write(out, text, strlen(text), TEXT_ONE_LINE);
}

char *text_escape(char *buffer, size_t size, const char *text)
{
    char *to = buffer, *last = buffer + size - 1;
    for (const char *end = text + strlen(text);;) {
        size_t plain = harmless(text, (size_t)MIN(end - text, last - to), TEXT_ONE_LINE);
        to = mempcpy(to, text, plain);
        text += plain;
        size_t left = (size_t)(end - text);
        if (!left || harmless(text, MIN(left, 4), TEXT_ONE_LINE)) /* all of it, or all that fits */
            break;
        char spelling[SPELLING_MAX];
        text += spell(text, left, spelling);
        if (strlen(spelling) > (size_t)(last - to))
            break;
        to = stpcpy(to, spelling);
    }
    *to = '\0';
    return buffer;
}

uint64_t text_hash(uint64_t hash, const char *text)
{
    for (text = text ? text : ""; *text; text++)
        hash = (hash ^ (unsigned char)*text) * 0x100000001b3;
    return (hash ^ 0xff) * 0x100000001b3;
}

const char *text_key(const char *key)
{
    static const char prefix[] = "DEFAULT/";
    const char *name = key + (strncmp(key, prefix, sizeof prefix - 1) ? 0 : sizeof prefix - 1);
    return strchr(name, '/') ? key : name;
}

static const struct {
    uint64_t ms;
    const char *name;
} units[] = {{86400000, "d"}, {3600000, "h"}, {60000, "m"}, {1000, "s"}, {1, "ms"}};

static uint64_t magnitude(int64_t ms)
{
    return ms < 0 ? -(uint64_t)ms : (uint64_t)ms;
}

/* Listings have several durations in each line, too many for printf. */
static char *put_digits(char *to, uint64_t number)
{
    if (number >= 10)
        to = put_digits(to, number / 10);
    *to = (char)('0' + number % 10);
    return to + 1;
}

static short_text spell_duration(const char *sign, uint64_t ms, const char *separator)
{
    short_text result = {"0s"};
    char *to = result.text;
    for (size_t i = 0; ms > 0; ms %= units[i++].ms)
        if (ms >= units[i].ms) {
            to = stpcpy(to, to == result.text ? sign : separator);
            to = stpcpy(put_digits(to, ms / units[i].ms), units[i].name);
        }
    return result;
}

short_text text_duration(int64_t ms)
{
    return spell_duration(ms < 0 ? "-" : "", magnitude(ms), "");
}

short_text text_rough_duration(int64_t ms)
{
    uint64_t whole = magnitude(ms);
    uint64_t grain = whole >= units[0].ms   ? units[1].ms
                     : whole >= units[1].ms ? units[2].ms
                     : whole >= 1000        ? 1000
                                            : 1;
    return spell_duration("", whole - whole % grain, " ");
}

short_text text_size(uint64_t bytes)
{
    short_text result;
    const char *prefix = "KMGTPE";
    double amount = (double)bytes / 1024;
    for (; amount >= 1023.95; prefix++)
        amount /= 1024;
    if (bytes < 1024)
        snprintf(result.text, sizeof result.text, "%" PRIu64 " B", bytes);
    else
        snprintf(result.text, sizeof result.text, "%.1f %ciB", amount, *prefix);
    return result;
}

bool text_read_size(const char *text, uint64_t *bytes)
{
    static const char prefixes[] = "KMGT";
    char *unit;
    double size = strtod(text, &unit);
    unit += strspn(unit, " \t");
    const char *prefix = *unit ? strchr(prefixes, toupper((unsigned char)*unit)) : NULL;
    if (prefix) {
        size *= (double)(1024ULL << 10 * (prefix - prefixes));
        unit += tolower((unsigned char)unit[1]) == 'i' ? 2 : 1;
    }
    bool valid = size >= 1 && size < 0x1p60 && (!*unit || strcasecmp(unit, "B") == 0);
    *bytes = valid ? (uint64_t)size : 0;
    return valid;
}

short_text text_count(uint64_t count, const char *noun)
{
    short_text result;
    snprintf(result.text, sizeof result.text, "%" PRIu64 " %s%s", count, noun,
             count == 1 ? "" : "s");
    return result;
}
