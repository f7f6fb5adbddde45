/* terminal.h - colour and width. */
#ifndef QSTAT_TERMINAL_H
#define QSTAT_TERMINAL_H

#include <stdbool.h>
#include <stddef.h>

typedef enum tone { TONE_PLAIN, TONE_GOOD, TONE_WARN, TONE_BAD, TONE_NOTE, TONE_STRONG } tone;

typedef enum colour_use { COLOUR_AUTO, COLOUR_ALWAYS, COLOUR_NEVER } colour_use;
void terminal_setup(colour_use use);
/* The width of standard output, or 0 if that is no terminal. */
int terminal_columns(void);

/* The tone of a state, an outcome or the kind of an event. */
tone tone_of(const char *word);
/* What is printed from here on has this tone. */
void print_tone(tone t);
/* Prints users' text safely. */
void print_toned(tone t, const char *text);

/* For escaped text: the columns that it fills, and how many of its bytes fit into `columns`. */
int text_columns(const char *text);
size_t text_fitting(const char *text, int columns);

#endif
