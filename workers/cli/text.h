/* text.h - values as people read them. Needs no locale: text is taken to be UTF-8. */
#ifndef QSHM_CLI_TEXT_H
#define QSHM_CLI_TEXT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

/* Writes users' text with control characters, marks that reorder a line and bytes that are not
 * UTF-8 spelled out (\n, \t, \x1b, \u202e, \xff). With TEXT_LINES, newlines and tabs stay. */
typedef enum text_mode { TEXT_ONE_LINE, TEXT_LINES } text_mode;
void text_write(FILE *out, const char *text, size_t length, text_mode mode);
/* The same for a string, on one line. */
void text_put(FILE *out, const char *text);
/* The same into a buffer, cut between characters if it is too small. Returns `buffer`. */
char *text_escape(char *buffer, size_t size, const char *text);

/* The length of the UTF-8 character that starts `text`, with its code point; 0 if there is none. */
size_t text_decode(const char *text, size_t length, uint32_t *code);
bool text_is_utf8(const char *text, size_t length);

/* FNV-1a, continued from `hash`; NULL counts as "". Names in users' stores come from it, so it must
 * never change. A product with TEXT_HASH_MIX has high bits that depend on all of it. */
#define TEXT_HASH_START 0xcbf29ce484222325
#define TEXT_HASH_MIX 0x9e3779b97f4a7c15
uint64_t text_hash(uint64_t hash, const char *text);

/* A key as people see it: without "DEFAULT/". */
const char *text_key(const char *key);

/* Small results by value, for use as printf("%s", text_size(n).text). */
typedef struct short_text {
    char text[48];
} short_text;

/* Exact, and read back by qshm_parse_duration: "1h30m", "2d", "1s500ms", "0s". */
short_text text_duration(int64_t ms);
/* The two largest units of its magnitude: "3h 5m", "12s", "250ms". */
short_text text_rough_duration(int64_t ms);
/* "512 B", "1.5 MiB". */
short_text text_size(uint64_t bytes);
/* The reverse: "4096", "64K", "1.5 MiB". Returns whether `text` is a size of a byte or more. */
bool text_read_size(const char *text, uint64_t *bytes);
/* "1 job", "3 jobs". */
short_text text_count(uint64_t count, const char *noun);

#endif
