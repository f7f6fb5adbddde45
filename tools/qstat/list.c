/* list.c - the listings. JSON streams in constant memory, and tables are sorted. */
#include "list.h"

#include "cli/message.h"
#include "cli/progress.h"
#include "cli/text.h"
#include "columns.h"
#include "commands.h"
#include "describe.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define RUNS_SHOWN 50 /* in a table, unless asked */

qshm_filter list_filter(const request *asked)
{
    return FILTER(.match = asked->groups.match, .group = asked->groups.group, .job = asked->job,
                  .since_ms = asked->since_ms);
}

static bool has(const field *f, const char *text)
{
    for (size_t i = 0; f->words && f->words[i]; i++)
        if (strcmp(f->words[i], text) == 0)
            return true;
    return f->text && strcmp(f->text, text) == 0;
}

bool list_wants(const request *asked, const record *r)
{
    if (asked->queue && !has(record_field(r, "queue"), asked->queue) &&
        !has(record_field(r, "queues"), asked->queue))
        return false;
    if (asked->failing && !record_field(r, "failures")->number)
        return false;
    if (!asked->words)
        return true;
    char wanted[32];
    const char *word = record_field(r, asked->word_field)->text;
    snprintf(wanted, sizeof wanted, ",%s,", word ? word : "");
    return strstr(asked->words, wanted);
}

void list_each(view *v, qshm_subject subject, qshm_filter filter, take_fn *take, void *context)
{
    record r = {0};
    int64_t seen = 0;
    FOR_EACH (at, v, subject, filter) {
        describe(v, subject, at.item, &r);
        if (subject == QSHM_RUNS)
            r.rank = seen++;
        if (list_wants(v->request, &r) && !take(context, &r))
            break;
    }
    record_clear(&r);
}

typedef struct collection {
    qshm_subject subject;
    uint64_t total; /* 0 if it is not known */
    bool watched;   /* progress may be shown, as it would not be mixed with results */
    table table;
    json_writer writer;
    uint64_t written;
} collection;

static collection collect(const view *v, qshm_subject subject)
{
    uint64_t total = subject == QSHM_JOBS       ? v->info.jobs.used
                     : subject == QSHM_TRIGGERS ? v->info.triggers.used
                                                : 0;
    return (collection){.subject = subject, .total = total};
}

static bool add_row(void *context, const record *r)
{
    collection *c = context;
    table_add(&c->table, r);
    if (c->table.offered % 4096 == 0)
        progress_show("reading", c->table.offered, c->total);
    return c->subject != QSHM_RUNS || c->table.offered <= c->table.limit;
}

table list_table(view *v, qshm_subject subject, qshm_filter filter, const column *columns,
                 uint64_t limit)
{
    collection c = collect(v, subject);
    c.table = table_start(v, columns, limit);
    list_each(v, subject, filter, add_row, &c);
    table_finish(&c.table);
    return c.table;
}

static bool write_item(void *context, const record *r)
{
    collection *c = context;
    fputs(c->written++ ? ",\n" : "\n", stdout);
    json_writer_put(&c->writer, r);
    if (c->watched && c->written % 4096 == 0)
        progress_show("writing", c->written, c->total);
    return !ferror(stdout);
}

void list_json(view *v, qshm_subject subject, qshm_filter filter)
{
    collection c = collect(v, subject);
    c.watched = lseek(STDOUT_FILENO, 0, SEEK_CUR) >= 0;
    putchar('[');
    list_each(v, subject, filter, write_item, &c);
    if (!v->error.status)
        fputs(c.written ? "\n]" : "]", stdout);
    json_writer_close(&c.writer);
}

static bool print_name(void *left, const record *r)
{
    text_put(stdout, text_key(r->name));
    putchar('\n');
    return --*(uint64_t *)left > 0;
}

int command_list(view *v)
{
    const request *asked = v->request;
    qshm_subject subject = asked->subject;
    qshm_filter filter = list_filter(asked);
    filter.running = subject == QSHM_RUNS && asked->words && !strcmp(asked->words, ",running,");
    if (!view_knows_job(v, subject))
        return EXIT_FAILURE;
    if (asked->names) {
        uint64_t left = asked->limit ? asked->limit : UINT64_MAX;
        list_each(v, subject, filter, print_name, &left);
        return EXIT_SUCCESS;
    }
    if (asked->json && (!asked->limit || asked->limit == UINT64_MAX)) {
        list_json(v, subject, filter);
        putchar('\n');
        return EXIT_SUCCESS;
    }
    uint64_t usual = subject == QSHM_RUNS && !asked->since_ms ? RUNS_SHOWN : UINT64_MAX;
    table t = list_table(v, subject, filter, asked->json ? NULL : columns_of(subject),
                         asked->limit ? asked->limit : usual);
    if (!asked->json)
        table_print(&t);
    else if (!v->error.status)
        print_json(table_json(&t));
    if (!asked->limit && t.offered > t.count)
        cli_note("these are the latest %d runs\nSee more with --limit N, --since TIME or --all.",
                 RUNS_SHOWN);
    table_free(&t);
    return EXIT_SUCCESS;
}
