/* terminal.c - no escape sequence is written unless colour is on. */
#include "terminal.h"

#include "cli/text.h"

#include <limits.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>
#include <wchar.h>

static bool coloured;

void terminal_setup(colour_use use)
{
    const char *term = getenv("TERM"), *no_colour = getenv("NO_COLOR");
    bool wanted =
        isatty(STDOUT_FILENO) && term && strcmp(term, "dumb") != 0 && !(no_colour && *no_colour);
    coloured = use == COLOUR_AUTO ? wanted : use == COLOUR_ALWAYS;
    setlocale(LC_CTYPE, "C.UTF-8"); /* for wcwidth: names are UTF-8 in every locale */
}

int terminal_columns(void)
{
    struct winsize size;
    return ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 ? size.ws_col : 0;
}

tone tone_of(const char *word)
{
    static const struct {
        const char *word;
        tone tone;
    } tones[] = {{"ok", TONE_GOOD},
                 {"running", TONE_NOTE},
                 {"busy", TONE_NOTE},
                 {"acquired", TONE_NOTE},
                 {"blocked", TONE_WARN},
                 {"paused", TONE_WARN},
                 {"paused_blocked", TONE_WARN},
                 {"skipped", TONE_WARN},
                 {"cancelled", TONE_WARN},
                 {"misfired", TONE_WARN},
                 {"failed", TONE_BAD},
                 {"timeout", TONE_BAD},
                 {"crashed", TONE_BAD},
                 {"recovered", TONE_BAD},
                 {"error", TONE_BAD},
                 {"dead", TONE_BAD},
                 {"stopped", TONE_BAD}};
    for (size_t i = 0; word && i < sizeof tones / sizeof *tones; i++)
        if (*word == *tones[i].word && strcmp(word, tones[i].word) == 0)
            return tones[i].tone;
    return TONE_PLAIN;
}

void print_tone(tone t)
{
    static const char *const codes[] = {
        [TONE_PLAIN] = "\033[0m", [TONE_GOOD] = "\033[32m", [TONE_WARN] = "\033[33m",
        [TONE_BAD] = "\033[31m",  [TONE_NOTE] = "\033[36m", [TONE_STRONG] = "\033[1m"};
    if (coloured)
        fputs(codes[t], stdout);
}

void print_toned(tone t, const char *text)
{
    if (t)
        print_tone(t);
    text_put(stdout, text);
    if (t)
        print_tone(TONE_PLAIN);
}

static size_t measure(const char *text, int limit, int *columns)
{
    size_t at = 0;
    for (*columns = 0; text[at];) {
        uint32_t code = (unsigned char)text[at];
        size_t size = code < 0x80 ? 1 : text_decode(text + at, strnlen(text + at, 4), &code);
        int width = size > 1 && wcwidth((wchar_t)code) >= 0 ? wcwidth((wchar_t)code) : 1;
        if (*columns + width > limit)
            break;
        *columns += width;
        at += size ? size : 1;
    }
    return at;
}

int text_columns(const char *text)
{
    int columns;
    measure(text, INT_MAX, &columns);
    return columns;
}

size_t text_fitting(const char *text, int columns)
{
    int filled;
    return measure(text, columns, &filled);
}
