/* table.h - the first so many records in order, as aligned text or as JSON. */
#ifndef QSTAT_TABLE_H
#define QSTAT_TABLE_H

#include "record.h"
#include "terminal.h"
#include "view.h"

#define TABLE_COLUMNS_MAX 12

/* A style writes one cell from `field`, and may consult the rest. No text is shown as "-". */
typedef struct cell {
    view *view;
    const record *record;
    const field *field;
    char text[1024];
    tone tone;
} cell;

/* A list of columns ends with a zeroed one. */
typedef struct column {
    const char *heading;
    const char *field;
    void (*style)(cell *);
    bool right; /* aligned to the right */
} column;

typedef struct row {
    int64_t rank;
    char *name;   /* followed by the cells: each a `shape`, then its escaped text */
    json_t *json; /* in place of cells */
} row;

typedef struct table {
    view *view;
    const column *columns; /* NULL: the rows are JSON */
    uint64_t limit;
    uint64_t offered; /* rows, kept or not */
    row *rows;
    size_t count, room;
    bool cut; /* the first `limit` rows are in order, and others have been dropped */
    int widths[TABLE_COLUMNS_MAX];
} table;

/* Memory is bounded by twice the limit. */
table table_start(view *v, const column *columns, uint64_t limit);
void table_add(table *t, const record *r);
/* Sorts and measures; call it between the last table_add and what follows here. */
void table_finish(table *t);
void table_free(table *t);

/* Hands line `line` (0: the headings) to `draw` as pieces, each with the column where it starts. */
typedef void draw_fn(void *context, int x, int width, tone t, const char *text);
void table_draw(const table *t, size_t line, draw_fn *draw, void *context);
/* On a terminal, the last column is cut to fit. */
void table_print(const table *t);
json_t *table_json(const table *t);

#endif
