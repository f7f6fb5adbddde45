/* scan.h - reads text as people type it, in any letter case and whatever the locale.
 * Each scan_ function moves `*at` past what it reads, and leaves it alone if it reads nothing. */
#ifndef QSHM_TIME_SCAN_H
#define QSHM_TIME_SCAN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define SCAN_NUMBER_MAX INT64_C(999999999999999) /* more than any time in milliseconds */

static inline bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static inline int lower_case(char c)
{
    return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c;
}

static inline bool is_letter(char c)
{
    return lower_case(c) >= 'a' && lower_case(c) <= 'z';
}

static inline bool scan_char(const char **at, char c)
{
    bool found = lower_case(**at) == lower_case(c);
    *at += found;
    return found;
}

/* Blanks include line ends, and the no-break spaces and byte order marks of pasted text. */
bool scan_blanks(const char **at);
bool scan_text(const char **at, const char *text);
/* Like scan_text, but no letter may follow. */
bool scan_word(const char **at, const char *word);
/* Returns the number of digits. A value past SCAN_NUMBER_MAX reads as that. */
int scan_number(const char **at, int64_t *value);
/* The digits after a decimal point, in billionths. Further digits are dropped. */
int64_t scan_billionths(const char **at);
/* Returns the index of a name given whole or by its first three letters, or -1. */
int scan_name(const char **at, const char *const *names, int count);
/* +02:00, -0330 or +2: hours ahead of UTC, as in ISO 8601. */
bool scan_offset(const char **at, int64_t *offset_ms);

#endif
