/* shellwords.c - splits at blanks and operators, with no regard for quotes. */
#include "cli/shellwords.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#define OPERATORS ";&|<>(){}"
#define TITLE_WORDS 3

/* Commands that only prepare for the one that matters, or that run their arguments. */
static const char preludes[] = " . : [ [[ ! cd command export for if set sleep source test type "
                               "ulimit umask until which while ";
static const char wrappers[] = " bash chronic do env exec flock ionice nice node nohup perl php "
                               "python python3 ruby sh sudo then time timeout ";
static const char builtins[] = " case eval exec exit read time trap unset wait ";

typedef struct word {
    const char *start;
    size_t length;
} word;

static word next_word(word previous)
{
    const char *start = previous.start + previous.length;
    start += strspn(start, " \t");
    size_t length = strspn(start, OPERATORS);
    return (word){start, *start == '#' ? 0 : length ? length : strcspn(start, " \t" OPERATORS)};
}

static bool listed(const char *list, word it)
{
    char padded[16];
    return it.length < sizeof padded - 2 &&
           snprintf(padded, sizeof padded, " %.*s ", (int)it.length, it.start) > 0 &&
           strstr(list, padded);
}

static bool has(word it, const char *any)
{
    return strcspn(it.start, any) < it.length;
}

static word base_name(word it)
{
    const char *slash = memrchr(it.start, '/', it.length - (it.length > 1));
    return slash ? (word){slash + 1, it.length - (size_t)(slash + 1 - it.start)} : it;
}

bool shell_program(const char *line, char *program, size_t size)
{
    word it = next_word((word){line, 0});
    bool moved = listed(" cd ", it) && has(next_word(next_word(it)), "&;");
    if (moved)
        it = next_word(next_word(next_word(it)));
    while (has(it, "=") && !has(it, "$`'\"\\") && strncmp(it.start, "PATH=", 5) != 0)
        it = next_word(it);
    if (!it.length || it.length >= size || has(it, "=$`'\"\\*?" OPERATORS) ||
        listed(preludes, it) || listed(builtins, it) || (moved && has(it, "/") && *it.start != '/'))
        return false;
    snprintf(program, size, "%.*s", (int)it.length, it.start);
    return true;
}

/* The first word that is no prelude, wrapper, option or number; else the line's first. */
static word main_word(const char *line)
{
    word first = next_word((word){line, 0});
    bool skipping = false;
    for (word it = first; it.length; it = next_word(it)) {
        if (has(it, OPERATORS))
            skipping = has(it, "<>") || (skipping && !has(it, ";&|"));
        else if (listed(preludes, it))
            skipping = true;
        else if (!skipping && !has(it, "=") && !strchr("-0123456789", *it.start) &&
                 !listed(wrappers, base_name(it)) && !memmem(it.start, it.length, ".lock", 5))
            return it;
    }
    return first;
}

/* Appends the letters and digits of a file's name or a URL's host, up to the first dot. */
static size_t append(char *title, size_t used, size_t size, word it)
{
    const char *scheme = memmem(it.start, it.length, "://", 3);
    if (scheme)
        it = (word){scheme + 3, has(it, "@") ? 0 : strcspn(scheme + 3, "/: \t")};
    it = base_name(it);
    bool gap = true;
    for (size_t i = 0; i < it.length && (gap || it.start[i] != '.') && used + 2 < size; i++) {
        bool kept = isalnum((unsigned char)it.start[i]) && (unsigned char)it.start[i] < 0x80;
        if (kept && gap && used)
            title[used++] = '-';
        if (kept)
            title[used++] = it.start[i];
        gap = !kept;
    }
    return used;
}

void shell_title(const char *line, char *title, size_t size)
{
    size_t used = 0;
    int words = 0;
    bool options = false; /* their values may be passwords */
    for (word it = main_word(line); it.length && !has(it, OPERATORS) && words < TITLE_WORDS;
         it = next_word(it)) {
        options = options || *it.start == '-';
        if (words > 0 && (has(it, "=$`") || (options && !memmem(it.start, it.length, "://", 3))))
            continue;
        used = append(title, used, size, it);
        words++;
    }
    snprintf(title + used, size - used, "%s", used ? "" : "job");
}
