/* table.c - rows are escaped when they are added, so nothing later sees users' raw text. */
#include "table.h"

#include "cli/message.h"
#include "cli/progress.h"
#include "cli/text.h"

#include <stdlib.h>
#include <string.h>

#define GAP 2
#define CELL_BYTES_MAX 2048
#define LAST_COLUMN_MIN 16 /* rather than cut it to less, let the line wrap */

table table_start(view *v, const column *columns, uint64_t limit)
{
    return (table){.view = v, .columns = columns, .limit = limit};
}

static int compare(int64_t rank, const char *name, const row *other)
{
    return rank != other->rank ? (rank < other->rank ? -1 : 1) : strcmp(name, other->name);
}

static int compare_rows(const void *a, const void *b)
{
    const row *first = a;
    return compare(first->rank, first->name, b);
}

static void keep_first(table *t, uint64_t count)
{
    for (; t->count > count; t->count--) {
        free(t->rows[t->count - 1].name);
        json_decref(t->rows[t->count - 1].json);
    }
}

static void sort_and_cut(table *t)
{
    if (t->count)
        qsort(t->rows, t->count, sizeof *t->rows, compare_rows);
    t->cut = t->count >= t->limit;
    keep_first(t, t->limit);
}

static char *render(const table *t, const record *r)
{
    char packed[QSHM_KEY_MAX + 1 + TABLE_COLUMNS_MAX * (1 + CELL_BYTES_MAX)];
    char *end = mempcpy(packed, r->name, strnlen(r->name, QSHM_KEY_MAX));
    *end++ = '\0';
    for (const column *c = t->columns; c && c->heading; c++) {
        cell shown;
        shown.view = t->view;
        shown.record = r;
        shown.field = record_field(r, c->field);
        shown.text[0] = '\0';
        shown.tone = TONE_PLAIN;
        c->style(&shown);
        *end++ = (char)shown.tone;
        bool dash = !*shown.text && c[1].heading;
        end += strlen(text_escape(end, CELL_BYTES_MAX, dash ? "-" : shown.text)) + 1;
    }
    return memcpy(cli_must(malloc(end - packed)), packed, end - packed);
}

void table_add(table *t, const record *r)
{
    t->offered++;
    if (t->count / 2 >= t->limit)
        sort_and_cut(t);
    if (!t->limit || (t->cut && compare(r->rank, r->name, &t->rows[t->limit - 1]) >= 0))
        return;
    if (t->count == t->room)
        t->rows = cli_must(reallocarray(t->rows, t->room = 2 * t->room + 16, sizeof *t->rows));
    t->rows[t->count++] = (row){r->rank, render(t, r), t->columns ? NULL : record_json(r)};
}

static const char *after(const char *text)
{
    return text + strlen(text) + 1;
}

void table_finish(table *t)
{
    sort_and_cut(t);
    for (size_t line = 0; t->columns && line <= t->count; line++) {
        const char *text = line ? t->rows[line - 1].name : NULL;
        for (int i = 0; t->columns[i].heading; i++) {
            text = line ? after(text) + 1 : t->columns[i].heading;
            int width = text_columns(text);
            if (width > t->widths[i])
                t->widths[i] = width;
        }
    }
    progress_clear();
}

void table_free(table *t)
{
    keep_first(t, 0);
    free(t->rows);
}

void table_draw(const table *t, size_t line, draw_fn *draw, void *context)
{
    const char *text = line ? t->rows[line - 1].name : NULL;
    for (int i = 0, x = 0; t->columns[i].heading; x += t->widths[i++] + GAP) {
        text = line ? after(text) + 1 : t->columns[i].heading;
        int indent = t->columns[i].right ? t->widths[i] - text_columns(text) : 0;
        if (*text)
            draw(context, x + indent, line ? (tone)text[-1] : TONE_STRONG, text);
    }
}

typedef struct printer {
    int x;
    int cut_from, columns; /* what starts at `cut_from` must end before `columns` */
} printer;

static void print_piece(void *context, int x, tone t, const char *text)
{
    printer *at = context;
    for (; at->x < x; at->x++)
        putchar_unlocked(' ');
    int width = text_columns(text);
    bool cut = x == at->cut_from && x + width > at->columns;
    if (t)
        print_tone(t);
    fwrite_unlocked(text, 1, cut ? text_fitting(text, at->columns - x - 3) : strlen(text), stdout);
    if (cut)
        fputs("...", stdout);
    if (t)
        print_tone(TONE_PLAIN);
    at->x += width;
}

void table_print(const table *t)
{
    printer at = {.columns = terminal_columns()};
    for (int i = 0; t->columns[i + 1].heading; i++)
        at.cut_from += t->widths[i] + GAP;
    if (at.cut_from + LAST_COLUMN_MIN > at.columns)
        at.cut_from = -1;
    for (size_t line = 0; line <= t->count; line++) {
        at.x = 0;
        table_draw(t, line, print_piece, &at);
        putchar_unlocked('\n');
    }
}

json_t *table_json(const table *t)
{
    json_t *array = cli_must(json_array());
    for (size_t i = 0; i < t->count; i++)
        json_array_append(array, t->rows[i].json);
    return array;
}
