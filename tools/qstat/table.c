/* table.c - rows are escaped when they are added, so nothing later sees users' raw text. */
#include "table.h"

#include "cli/message.h"
#include "cli/progress.h"
#include "cli/text.h"

#include <stdlib.h>
#include <string.h>

#define GAP 2
#define READ_AHEAD 8 /* rows */
#define CELL_BYTES_MAX 2048
#define LAST_COLUMN_MIN 16 /* rather than cut it to less, let the line wrap */

/* What is known of a cell's text, so that it is measured only once. */
typedef struct __attribute__((packed)) shape {
    uint16_t length, width;
    uint8_t tone;
} shape;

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
    char packed[QSHM_KEY_MAX + 1 + TABLE_COLUMNS_MAX * (sizeof(shape) + CELL_BYTES_MAX)];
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
        bool dash = !*shown.text && c[1].heading;
        const char *text =
            text_escape(end + sizeof(shape), CELL_BYTES_MAX, dash ? "-" : shown.text);
        shape made = {.width = (uint16_t)text_columns(text), .tone = (uint8_t)shown.tone};
        made.length = (uint16_t)strlen(text);
        end = (char *)mempcpy(end, &made, sizeof made) + made.length + 1;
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

typedef struct piece {
    const char *text;
    shape shape;
} piece;

/* Finds the cells of a line; 0 is that of the headings. */
static void take_apart(const table *t, size_t line, piece pieces[TABLE_COLUMNS_MAX])
{
    const char *at = line ? strchr(t->rows[line - 1].name, '\0') + 1 : NULL;
    for (const column *c = t->columns; c->heading; c++, pieces++) {
        if (!at) {
            uint16_t length = (uint16_t)strlen(c->heading);
            *pieces = (piece){c->heading, {length, length, TONE_STRONG}};
            continue;
        }
        memcpy(&pieces->shape, at, sizeof(shape));
        pieces->text = at + sizeof(shape);
        at = pieces->text + pieces->shape.length + 1;
    }
}

/* Rows are measured before they are sorted, if all stay: then they are read in the order of memory.
 */
void table_finish(table *t)
{
    bool all_stay = t->count <= t->limit;
    if (!all_stay)
        sort_and_cut(t);
    for (size_t line = 0; t->columns && line <= t->count; line++) {
        piece pieces[TABLE_COLUMNS_MAX] = {0};
        take_apart(t, line, pieces);
        for (int i = 0; t->columns[i].heading; i++)
            if (pieces[i].shape.width > t->widths[i])
                t->widths[i] = pieces[i].shape.width;
    }
    if (all_stay)
        sort_and_cut(t);
    progress_clear();
}

void table_free(table *t)
{
    keep_first(t, 0);
    free(t->rows);
}

void table_draw(const table *t, size_t line, draw_fn *draw, void *context)
{
    piece pieces[TABLE_COLUMNS_MAX] = {0};
    take_apart(t, line, pieces);
    for (int i = 0, x = 0; t->columns[i].heading; x += t->widths[i++] + GAP) {
        shape its = pieces[i].shape;
        int indent = t->columns[i].right ? t->widths[i] - its.width : 0;
        if (its.length)
            draw(context, x + indent, its.width, (tone)its.tone, pieces[i].text);
    }
}

typedef struct printer {
    int x;
    int cut_from, columns; /* what starts at `cut_from` must end before `columns` */
} printer;

static void print_piece(void *context, int x, int width, tone t, const char *text)
{
    printer *at = context;
    for (int blanks = x - at->x; blanks > 0; blanks--)
        putchar_unlocked(' ');
    bool cut = x == at->cut_from && x + width > at->columns;
    if (t)
        print_tone(t);
    fwrite_unlocked(text, 1, cut ? text_fitting(text, at->columns - x - 3) : strlen(text), stdout);
    if (cut)
        fputs("...", stdout);
    if (t)
        print_tone(TONE_PLAIN);
    at->x = x + width;
}

void table_print(const table *t)
{
    printer at = {.columns = terminal_columns()};
    for (int i = 0; t->columns[i + 1].heading; i++)
        at.cut_from += t->widths[i] + GAP;
    if (at.cut_from + LAST_COLUMN_MIN > at.columns)
        at.cut_from = -1;
    for (size_t line = 0; line <= t->count; line++) {
        if (line + READ_AHEAD < t->count) { /* sorted rows lie all over memory */
            __builtin_prefetch(t->rows[line + READ_AHEAD].name);
            __builtin_prefetch(t->rows[line + READ_AHEAD].name + 64);
            __builtin_prefetch(t->rows[line + READ_AHEAD].name + 128);
        }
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
