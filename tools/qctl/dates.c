/* dates.c - takes every spelling of a date that has one meaning, and guesses at no other. */
#include "dates.h"

#include "cli/textfile.h"
#include "value.h"

#include <ctype.h>
#include <string.h>
#include <time.h>

#define FILE_BYTES_MAX (1U << 20)
#define SEPARATORS " \t,;|\"'"

/* Returns the end of the date that `text` starts with, or NULL. */
static const char *scan(const char *text, const char *const *formats, qshm_date *date)
{
    for (; *formats; formats++) {
        struct tm parts = {.tm_year = -1900};
        const char *end = strptime(text, *formats, &parts);
        int year = parts.tm_year + 1900;
        if (!end || (strchr(*formats, 'Y') && year < 1970) ||
            (strcmp(*formats, "%Y%m%d") == 0 && end - text != 8))
            continue;
        if (*end && !strchr(SEPARATORS ":#", *end) && !(*end == 'T' && isdigit((uint8_t)end[1])))
            continue;
        *date = (qshm_date){(int16_t)year, (uint8_t)(parts.tm_mon + 1), (uint8_t)parts.tm_mday};
        return end;
    }
    return NULL;
}

static const char *scan_date(const char *text, qshm_date *date)
{
    static const char *const formats[] = {"%Y-%m-%d", "%Y/%m/%d",  "%Y.%m.%d", "%Y%m%d",
                                          "%d.%m.%Y", "%d %b %Y",  "%d-%b-%Y", "%d. %b %Y",
                                          "%b %d %Y", "%b %d, %Y", NULL};
    return scan(text, formats, date);
}

static bool exists(qshm_date date)
{
    struct tm parts = {.tm_year = (date.year ? date.year : 2000) - 1900,
                       .tm_mon = date.month - 1,
                       .tm_mday = date.day};
    timegm(&parts);
    return parts.tm_mday == date.day;
}

static qshm_status refuse(const char *text, qshm_error *err)
{
    static const char *const either_way[] = {"%d/%m/%Y", "%m/%d/%Y", "%d/%m/%y", "%m/%d/%y",
                                             "%d-%m-%Y", "%m-%d-%Y", NULL};
    qshm_date date;
    if (scan(text + strspn(text, SEPARATORS), either_way, &date))
        return cli_fail(err, QSHM_EINVAL,
                        "\"%.80s\" has a date in a form that may put the day or the month first\n"
                        "Write dates as YYYY-MM-DD.",
                        text);
    return cli_fail(err, QSHM_EINVAL, "\"%.80s\" is not a date\nWrite dates as YYYY-MM-DD.", text);
}

qshm_date value_date(const node *value, bool annual)
{
    static const char *const yearless[] = {"%m-%d", "%d %b", "%b %d", NULL};
    qshm_date date = {0};
    const char *end = scan_date(value_text(value), &date);
    if (!end && annual && !(end = scan(value->text, yearless, &date)))
        node_die(value, "\"%.80s\" is not a day of the year\nWrite it as MM-DD.", value->text);
    qshm_error err;
    if (!end || end[strspn(end, " \t")])
        node_check(value, refuse(value->text, &err), &err);
    if (!exists(date))
        node_die(value, "\"%.80s\" is past the end of its month\nCorrect the day.", value->text);
    return date;
}

/* The first date that starts a word at or after `text`; `*end` is where it ends. */
static const char *find_date(const char *text, const char **end)
{
    qshm_date date;
    for (; *(text += strspn(text, SEPARATORS)) && *text != '#'; text += strcspn(text, SEPARATORS))
        if ((*end = scan_date(text, &date)))
            return text;
    return NULL;
}

typedef struct collector {
    node *list;
    const char *file;
} collector;

/* A title or the names of columns may stand above the first date. A year is no sign of a date. */
static bool is_heading(const char *line)
{
    for (size_t digits; *(line += strcspn(line, "0123456789")); line += digits)
        if ((digits = strspn(line, "0123456789")) != 4)
            return false;
    return true;
}

static qshm_status read_line(void *context, char *line, unsigned number, qshm_error *err)
{
    const collector *into = context;
    const char *first = line + strspn(line, SEPARATORS), *end, *second_end;
    if (!*first || *first == '#')
        return QSHM_OK;
    const char *date = find_date(line, &end);
    if (!date)
        return !into->list->first && is_heading(line) ? QSHM_OK : refuse(line, err);
    if (find_date(end, &second_end))
        return cli_fail(err, QSHM_EINVAL,
                        "\"%.80s\" has more than one date\nGive each day a line of its own.", line);
    node *item = node_new(NODE_SCALAR, NULL, node_copy(date, (size_t)(end - date)));
    item->file = into->file;
    item->line = number;
    node_append(into->list, item);
    return QSHM_OK;
}

void dates_from_file(const char *name, node *list)
{
    textfile file;
    qshm_error err;
    cli_check(textfile_read(name, FILE_BYTES_MAX, &file, &err), &err);
    collector into = {node_new(NODE_LIST, NULL, NULL), node_copy(file.name, strlen(file.name))};
    cli_check(textfile_lines(&file, read_line, &into, &err), &err);
    if (!into.list->first)
        cli_die("%s has no dates\nWrite one on each line, as YYYY-MM-DD.", file.name);
    for (node *item = into.list->first, *next; item; item = next) {
        next = item->next;
        node_append(list, item);
    }
    textfile_free(&file);
}
