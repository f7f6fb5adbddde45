/* screen.c - drawing with ncurses, in ASCII if the user's locale is not UTF-8. */
#include "screen.h"

#include "cli/message.h"
#include "cli/text.h"

#include <curses.h>
#include <langinfo.h>
#include <locale.h>
#include <math.h>
#include <string.h>
#include <unistd.h>

#define SCALE_WIDTH 8

static bool unicode;

void screen_open(void)
{
    if (!isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO))
        cli_misuse("top needs a terminal\nFor a script, use qstat --json or qstat metrics.");
    setlocale(LC_CTYPE, "C");
    setlocale(LC_CTYPE, "");
    unicode = strcmp(nl_langinfo(CODESET), "UTF-8") == 0;
    const char *term = getenv("TERM"), *no_colour = getenv("NO_COLOR");
    if (!newterm(NULL, stdout, stdin))
        cli_die("the terminal type \"%s\" is unknown\nSet TERM, for example to xterm.",
                term ? term : "");
    cbreak();
    noecho();
    keypad(stdscr, true);
    curs_set(0);
    if (has_colors() && !(no_colour && *no_colour)) {
        start_color();
        short background = use_default_colors() == OK ? -1 : COLOR_BLACK;
        init_pair(TONE_GOOD, COLOR_GREEN, background);
        init_pair(TONE_WARN, COLOR_YELLOW, background);
        init_pair(TONE_BAD, COLOR_RED, background);
        init_pair(TONE_NOTE, COLOR_CYAN, background);
    }
}

void screen_close(void)
{
    endwin();
}

pane screen_begin(void)
{
    erase();
    return (pane){0, 0, COLS, LINES};
}

int screen_wait(int64_t wait_ms)
{
    refresh();
    timeout(wait_ms > 0 ? (int)wait_ms : 0);
    int key = getch();
    if (key == '\f')
        clearok(curscr, true);
    return key != ERR ? key : isatty(STDIN_FILENO) ? 0 : 'q';
}

static int draw(pane b, int x, int y, tone t, const char *text)
{
    if (y < 0 || y >= b.height || x < 0 || x >= b.width)
        return x;
    size_t length = text_fitting(text, b.width - x);
    attrset(t == TONE_STRONG ? A_BOLD : COLOR_PAIR(t));
    move(b.y + y, b.x + x);
    if (unicode)
        addnstr(text, (int)length);
    for (size_t i = 0; !unicode && i < length; i++)
        if ((text[i] & 0xc0) != 0x80)
            addch(text[i] & 0x80 ? '?' : text[i]);
    return x + text_columns(text);
}

int screen_text(pane b, int x, int y, tone t, const char *text)
{
    char escaped[4096];
    return draw(b, x, y, t, text_escape(escaped, sizeof escaped, text));
}

void screen_glyph(pane b, int x, int y, tone t, glyph g)
{
    static const char *const glyphs[][2] = {
        [GLYPH_RULE] = {"-", "─"}, [GLYPH_TRACK] = {".", "·"}, [GLYPH_FIRE] = {"#", "●"}};
    draw(b, x, y, t, glyphs[g][unicode]);
}

pane screen_title(pane b, const char *title)
{
    for (int x = screen_text(b, 0, 0, TONE_STRONG, title) + 1; x < b.width; x++)
        screen_glyph(b, x, 0, TONE_PLAIN, GLYPH_RULE);
    return (pane){b.x, b.y + 1, b.width, b.height - 1};
}

static void draw_cell(void *line, int x, int width, tone t, const char *text)
{
    (void)width;
    draw(*(pane *)line, x, 0, t, text);
}

void screen_table(pane b, const table *t)
{
    for (int y = 0; y < b.height && (size_t)y <= t->count; y++)
        table_draw(t, y, draw_cell, &(pane){b.x, b.y + y, b.width, 1});
}

/* The least of 1, 2, 5, 10, 20, ... that is at least `value`. */
static double round_up(double value)
{
    double power = pow(10, floor(log10(fmax(value, 1))));
    return power * (value <= power ? 1 : value <= 2 * power ? 2 : value <= 5 * power ? 5 : 10);
}

void screen_plot(pane b, const double *values, size_t count, tone t, short_text (*label)(int64_t))
{
    static const char *const eighths[] = {" ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
    if (b.width <= SCALE_WIDTH)
        return;
    size_t room = b.width - SCALE_WIDTH, first = count > room ? count - room : 0;
    double top = 0;
    for (size_t i = first; i < count; i++)
        top = fmax(top, values[i]);
    top = round_up(top);
    draw(b, 0, b.height - 1, TONE_PLAIN, "0");
    draw(b, 0, 0, TONE_PLAIN, label((int64_t)top).text);
    for (size_t i = first; i < count; i++) {
        int left = (int)ceil(values[i] / top * b.height * 8);
        for (int y = b.height - 1; left > 0; y--, left -= 8)
            draw(b, b.width - (int)(count - i), y, t,
                 unicode    ? eighths[left < 8 ? left : 8]
                 : left > 4 ? "#"
                            : "_");
    }
}
