/* summary.h - what the overview and top both say. Its cost does not grow with the store. */
#ifndef QSTAT_SUMMARY_H
#define QSTAT_SUMMARY_H

#include "table.h"

#define SUMMARY_LINES 3
#define SUMMARY_INDENT 9 /* room for a label */

typedef struct summary_line {
    const char *label;
    char text[1024];
} summary_line;

summary_line summary_of(const view *v, int line);

/* The jobs that fire soonest. In a small store, those that will not fire come after them. */
table summary_jobs(view *v, const column *columns, uint32_t limit);

#endif
