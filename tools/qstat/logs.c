/* logs.c - the output of a job's last runs, oldest first, and with --follow of those to come.
 * As in tail, a heading is printed whenever the output changes over to another run. */
#include "commands.h"

#include "cli/message.h"
#include "cli/runlog.h"
#include "feed.h"
#include "phrase.h"
#include "terminal.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define RUNS_SHOWN 10
#define UTF8_MAX 4

typedef struct source {
    uint64_t run_id;
    int64_t started_ms;
    uint64_t offset; /* in its output; its file is open only while it is read */
    qshm_outcome outcome;
    char *note;
    char partial[UTF8_MAX]; /* the start of a character whose end has not been read */
    size_t partial_length;
} source;

typedef struct reader {
    view *view;
    char key[QSHM_KEY_MAX + 1];
    source *sources; /* by run id */
    size_t count;
    uint64_t listed_id; /* runs up to this one came from the history, not from events */
    uint64_t shown_id;  /* the run whose heading was printed last */
    bool mid_line;
    bool gap; /* events were missed, among them perhaps the end of a run */
} reader;

static source *find(const reader *r, uint64_t run_id)
{
    for (size_t i = r->count; i-- > 0;)
        if (r->sources[i].run_id == run_id)
            return &r->sources[i];
    return NULL;
}

static void update(source *s, const qshm_event *run)
{
    char note[256] = "";
    phrase_run(note, sizeof note, run);
    free(s->note);
    s->note = cli_must(strdup(note));
    s->outcome = run->kind == QSHM_EVENT_FIRED ? QSHM_OUTCOME_RUNNING : run->outcome;
}

static void add(reader *r, const qshm_event *run)
{
    if (!(r->count & (r->count - 1)))
        r->sources = cli_must(reallocarray(r->sources, 2 * r->count + 1, sizeof *r->sources));
    r->sources[r->count] = (source){.run_id = run->run_id, .started_ms = run->started_ms};
    update(&r->sources[r->count++], run);
    snprintf(r->key, sizeof r->key, "%s", run->job);
}

static void end_line(reader *r)
{
    if (r->mid_line && !r->view->request->raw)
        putchar('\n');
    r->mid_line = false;
}

static void print_heading(reader *r, const source *s)
{
    r->shown_id = s->run_id;
    if (r->view->request->raw)
        return;
    end_line(r);
    const char *outcome = qshm_word(QSHM_WORDS_OUTCOME, (int)s->outcome);
    char *heading =
        cli_format("--- run %" PRIu64 ", %s, %s%s%s", s->run_id, phrase_time(s->started_ms).text,
                   outcome, *s->note ? ", " : "", s->note);
    print_toned(tone_of(outcome), heading);
    putchar('\n');
    free(heading);
}

/* How many bytes at the end may be a character that is not whole yet. */
static size_t unfinished(const char *bytes, size_t length)
{
    uint32_t code;
    for (size_t back = 1; back < UTF8_MAX && back <= length; back++)
        if ((bytes[length - back] & 0xc0) == 0xc0)
            return text_decode(bytes + length - back, back, &code) ? 0 : back;
    return 0;
}

static void print_bytes(reader *r, const source *s, const char *bytes, size_t length)
{
    if (!length)
        return;
    if (r->shown_id != s->run_id)
        print_heading(r, s);
    if (r->view->request->raw)
        fwrite(bytes, 1, length, stdout);
    else
        text_write(stdout, bytes, length, TEXT_LINES);
    r->mid_line = bytes[length - 1] != '\n';
}

static void print_output(reader *r, source *s)
{
    runlog log;
    runlog_init(&log, r->view->info.dir, r->key, s->run_id, s->started_ms);
    log.offset = s->offset;
    char bytes[UTF8_MAX + 65536];
    ssize_t got;
    while ((got = runlog_read(&log, bytes + s->partial_length, sizeof bytes - UTF8_MAX)) > 0) {
        size_t length = s->partial_length + got;
        memcpy(bytes, s->partial, s->partial_length);
        s->partial_length = unfinished(bytes, length);
        memcpy(s->partial, bytes + length - s->partial_length, s->partial_length);
        print_bytes(r, s, bytes, length - s->partial_length);
    }
    if (got < 0)
        cli_die("could not read %s: %s", log.path, strerror(errno));
    s->offset = log.offset;
    runlog_close(&log);
}

/* Prints what is new, and forgets the runs that have ended. */
static void print_all(reader *r)
{
    size_t kept = 0;
    for (size_t i = 0; i < r->count; i++) {
        source *s = &r->sources[i];
        bool was_shown = s->offset;
        print_output(r, s);
        if (s->outcome == QSHM_OUTCOME_RUNNING && r->view->request->follow) {
            r->sources[kept++] = *s;
            continue;
        }
        print_bytes(r, s, s->partial, s->partial_length);
        /* A failure is told even if the run was silent, or was last seen running. */
        bool failed = s->outcome != QSHM_OUTCOME_OK && s->outcome != QSHM_OUTCOME_RUNNING;
        if (failed && (was_shown || !s->offset))
            print_heading(r, s);
        free(s->note);
    }
    r->count = kept;
}

static int by_run_id(const void *a, const void *b)
{
    uint64_t first = ((const source *)a)->run_id, second = ((const source *)b)->run_id;
    return (first > second) - (first < second);
}

/* Returns the highest run id among those that it added. */
static uint64_t add_last_runs(reader *r)
{
    const request *asked = r->view->request;
    uint64_t limit = asked->run_id     ? 1
                     : asked->limit    ? asked->limit
                     : asked->since_ms ? UINT64_MAX
                                       : RUNS_SHOWN;
    FOR_EACH (at, r->view, QSHM_RUNS, FILTER(.job = asked->job, .since_ms = asked->since_ms)) {
        const qshm_event *run = at.item.run;
        if (run->run_id && (!asked->run_id || run->run_id == asked->run_id))
            add(r, run);
        if (r->count == limit)
            break;
    }
    if (!r->count)
        return 0;
    qsort(r->sources, r->count, sizeof *r->sources, by_run_id);
    return r->sources[r->count - 1].run_id;
}

static void take_event(void *context, const qshm_event *event)
{
    reader *r = context;
    if (event->missed) {
        end_line(r);
        cli_warn("fell behind the store, and may have missed runs");
        r->gap = true;
    }
    source *known = event->run_id ? find(r, event->run_id) : NULL;
    if (known && event->kind != QSHM_EVENT_FIRED)
        update(known, event);
    else if (!known && event->kind == QSHM_EVENT_FIRED && !r->view->request->run_id &&
             event->run_id > r->listed_id)
        add(r, event);
}

/* Learns from the history how the runs that are being followed ended, if they have. */
static void catch_up(reader *r)
{
    if (!r->count)
        return;
    FOR_EACH (at, r->view, QSHM_RUNS, FILTER(.job = r->key, .since_ms = r->sources[0].started_ms)) {
        source *known = find(r, at.item.run->run_id);
        if (known)
            update(known, at.item.run);
    }
}

int command_logs(view *v)
{
    const request *asked = v->request;
    if (!view_knows_job(v, QSHM_RUNS))
        return EXIT_FAILURE;
    /* The feed starts before the listing, so no run falls between the two. */
    feed f = {v, FILTER(.job = asked->job, .after = v->info.last_event)};
    reader r = {.view = v};
    r.listed_id = add_last_runs(&r);
    if (asked->run_id && !r.count && !v->error.status)
        cli_die("job \"%s\" has no run %" PRIu64 " on record\nList its runs with: qstat runs JOB",
                asked->job, asked->run_id);
    bool has_run = r.count;
    for (print_all(&r); asked->follow && (!asked->run_id || r.count); print_all(&r)) {
        unsigned opens = v->opens;
        feed_wait(&f);
        r.gap = v->opens != opens;
        if (r.gap)
            r.listed_id = 0; /* a new segment may use ids again */
        feed_read(&f, take_event, &r);
        if (r.gap)
            catch_up(&r);
    }
    end_line(&r);
    if (!r.shown_id && !v->error.status)
        cli_note(has_run
                     ? "no output is kept of the last runs of \"%s\"\nThey printed nothing, ran "
                       "a handler, or are too old."
                     : "no run of \"%s\" is on record\nFind out why with: qstat show JOB",
                 asked->job);
    free(r.sources);
    return EXIT_SUCCESS;
}
