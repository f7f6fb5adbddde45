/* events.c - the event feed, a line at a time. With --follow, JSON is one object a line. */
#include "commands.h"

#include "cli/message.h"
#include "describe.h"
#include "feed.h"
#include "list.h"
#include "phrase.h"

#include <inttypes.h>

#define FOLLOW_BACKLOG 10

typedef struct printer {
    view *view;
    record record;
    json_writer writer;
    uint64_t count;
    uint64_t limit;
    uint64_t *latest; /* the sequence numbers of the last `limit` events, as a ring */
} printer;

static bool wanted(printer *p, const qshm_event *event)
{
    describe(p->view, QSHM_EVENTS, (qshm_item){.event = event}, &p->record);
    return event->time_ms >= p->view->request->since_ms && list_wants(p->view->request, &p->record);
}

static void print_line(const record *r, const qshm_event *event)
{
    const char *kind = record_field(r, "kind")->text, *outcome = record_field(r, "outcome")->text;
    const char *key =
        event->subject == QSHM_TRIGGERS && event->trigger ? event->trigger : event->job;
    printf("%8" PRIu64 "  %s  ", event->sequence, phrase_time(event->time_ms).text);
    print_tone(tone_of(kind));
    printf("%-9s", kind ? kind : "?");
    print_tone(TONE_PLAIN);
    printf("  %7d  %5u  ", event->pid, event->uid);
    if (event->run_id)
        printf("run %" PRIu64 " of ", event->run_id);
    else if (key)
        printf("%s ", key == event->job ? "job" : "trigger");
    else if (event->subject != QSHM_GROUPS && record_field(r, "subject")->text)
        printf("%s ", record_field(r, "subject")->text); /* of groups, the message says it all */
    if (key)
        text_put(stdout, text_key(key));
    if (outcome && event->kind != QSHM_EVENT_FIRED) {
        fputs(": ", stdout);
        print_toned(tone_of(outcome), outcome);
    }
    const field *took = record_field(r, "duration_ms");
    if (took->kind == FIELD_NUMBER)
        printf(" after %s", text_rough_duration(took->number).text);
    if (*r->phrase) {
        fputs(key ? ", " : "", stdout);
        text_put(stdout, r->phrase);
    }
    putchar('\n');
}

static void print_event(void *context, const qshm_event *event)
{
    printer *p = context;
    const request *asked = p->view->request;
    if (event->missed)
        cli_warn("missed %s, which the store no longer keeps",
                 text_count(event->missed, "event").text);
    if (!wanted(p, event))
        return;
    if (!asked->json)
        return print_line(&p->record, event);
    if (!asked->follow)
        fputs(p->count++ ? ",\n" : "\n", stdout);
    json_writer_put(&p->writer, &p->record);
    if (asked->follow)
        putchar('\n');
}

static void note_event(void *context, const qshm_event *event)
{
    printer *p = context;
    if (!wanted(p, event))
        return;
    if (p->count < p->limit && !(p->count & (p->count - 1)))
        p->latest = cli_must(reallocarray(p->latest, 2 * p->count + 1, sizeof *p->latest));
    p->latest[p->count++ % p->limit] = event->sequence;
}

/* Moves the feed on to where `limit` wanted events are left. */
static void skip_to_last(feed *f, uint64_t limit)
{
    feed ahead = *f;
    printer p = {.view = f->view, .limit = limit};
    feed_read(&ahead, note_event, &p);
    if (p.count > limit)
        f->filter.after = p.latest[p.count % limit] - 1;
    free(p.latest);
    record_clear(&p.record);
}

int command_events(view *v)
{
    const request *asked = v->request;
    if (!view_knows_job(v, QSHM_EVENTS))
        return EXIT_FAILURE;
    feed f = {v, list_filter(asked)};
    f.filter.after = asked->after;
    f.filter.since_ms = 0;
    bool from_now = asked->follow && !asked->after_given && !asked->since_ms;
    uint64_t limit = asked->limit ? asked->limit : from_now ? FOLLOW_BACKLOG : UINT64_MAX;
    if (limit != UINT64_MAX)
        skip_to_last(&f, limit);
    if (!asked->json) {
        print_tone(TONE_STRONG);
        printf("%8s  %-*s  %-9s  %7s  %5s  WHAT", "SEQ",
               text_columns(phrase_time(v->info.now_ms).text), "TIME", "EVENT", "PID", "UID");
        print_tone(TONE_PLAIN);
        putchar('\n');
    } else if (!asked->follow) {
        putchar('[');
    }
    printer p = {.view = v};
    for (feed_read(&f, print_event, &p); asked->follow; feed_read(&f, print_event, &p))
        feed_wait(&f);
    if (asked->json && !v->error.status)
        puts(p.count ? "\n]" : "]");
    json_writer_close(&p.writer);
    record_clear(&p.record);
    return EXIT_SUCCESS;
}
