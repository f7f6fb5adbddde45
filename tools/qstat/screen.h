/* screen.h - the panes of `qstat top`. Nothing else knows of ncurses. */
#ifndef QSTAT_SCREEN_H
#define QSTAT_SCREEN_H

#include "cli/text.h"
#include "table.h"

typedef struct pane {
    int x, y, width, height;
} pane;

/* Exits if there is no terminal that it can use. */
void screen_open(void);
void screen_close(void);
/* Blanks the screen, and returns the whole of it. */
pane screen_begin(void);
/* Shows what was drawn, and waits for a key. Returns 0 if none came, and 'q' after a hang-up. */
int screen_wait(int64_t wait_ms);

/* Each draws only inside its pane. Text is escaped, and returns the column at which it ended. */
int screen_text(pane b, int x, int y, tone t, const char *text);
/* A rule with a title, across the top of the pane. Returns what is left below. */
pane screen_title(pane b, const char *title);
void screen_table(pane b, const table *t);
/* A bar for each value, the last on the right, on a scale whose top `label` names. */
void screen_plot(pane b, const double *values, size_t count, tone t, short_text (*label)(int64_t));

typedef enum glyph { GLYPH_RULE, GLYPH_TRACK, GLYPH_FIRE } glyph;
void screen_glyph(pane b, int x, int y, tone t, glyph g);

#endif
