/* show.c - one job: what it is, why it is not running, and how its last runs went. A job that is
 * gone, as a one-shot is after its run, is shown for as long as its runs are on record. */
#include "commands.h"

#include "cli/data.h"
#include "cli/message.h"
#include "cli/runlog.h"
#include "columns.h"
#include "describe.h"
#include "explain.h"
#include "list.h"
#include "phrase.h"

#include <inttypes.h>
#include <string.h>

#define TRIGGERS_SHOWN 10
#define RUNS_SHOWN 10
#define OUTPUT_LINES_SHOWN 10
#define OUTPUT_BYTES_SHOWN 2048
#define LABEL_WIDTH 14

typedef struct failure {
    int64_t run_id, started_ms;
    const char *outcome;
    char *message;
} failure;

typedef struct history {
    table runs;
    failure failure; /* the latest among those runs; its message is NULL if there is none */
    char *key;
} history;

static bool add_run(void *context, const record *r)
{
    history *h = context;
    const char *outcome = record_field(r, "outcome")->text;
    const char *message = record_field(r, "message")->text;
    if (!h->key)
        h->key = cli_must(strdup(record_field(r, "job")->text));
    if (!h->failure.message && tone_of(outcome) == TONE_BAD)
        h->failure =
            (failure){record_field(r, "run_id")->number, record_field(r, "started_ms")->number,
                      outcome, cli_must(strdup(message ? message : ""))};
    table_add(&h->runs, r);
    return h->runs.offered < h->runs.limit;
}

static bool add_trigger(void *context, const record *r)
{
    table *triggers = context;
    if (strcmp(record_field(r, "cause")->text, "schedule") == 0)
        table_add(triggers, r);
    return triggers->offered < EXPLAIN_TRIGGERS_MAX;
}

static void print_label(const char *label)
{
    print_tone(TONE_STRONG);
    printf("%-*s", LABEL_WIDTH, label);
    print_tone(TONE_PLAIN);
}

static void print_line(const char *label, tone t, const char *text)
{
    if (!text || !*text)
        return;
    print_label(label);
    print_toned(t, text);
    putchar('\n');
}

static void print_time(const view *v, const char *label, int64_t ms, const char *otherwise)
{
    print_line(label, TONE_PLAIN, ms ? phrase_when(ms, v->info.now_ms).text : otherwise);
}

static void print_options(const qshm_job *job)
{
    char text[256] = "";
    if (job->timeout_ms)
        phrase_add(text, sizeof text, ", timeout %s", text_duration(job->timeout_ms).text);
    if (job->retries)
        phrase_add(text, sizeof text, ", retries %" PRId64, job->retries);
    phrase_add(text, sizeof text, "%s%s%s%s", job->allow_overlap ? ", may overlap" : ", no overlap",
               job->recover ? ", recovered after a crash" : "", job->durable ? ", durable" : "",
               job->persist_data ? ", keeps its data" : "");
    print_line("Options", TONE_PLAIN, text + strlen(", "));
}

static void print_definition(const view *v, const qshm_job_info *info)
{
    const qshm_job *job = info->job;
    char command[8192] = "";
    if (job->argv)
        phrase_command(command, sizeof command, job->argv);
    print_line("Command", TONE_PLAIN, command);
    print_line("Handler", TONE_PLAIN, job->handler);
    print_line("Queue", TONE_PLAIN, job->queue);
    print_line("User", TONE_PLAIN, job->user);
    print_line("Directory", TONE_PLAIN, job->directory);
    for (const char *const *variable = job->env; variable && *variable; variable++) {
        bool shown = v->request->show_env;
        print_label(variable == job->env ? "Environment" : "");
        text_write(stdout, *variable, strcspn(*variable, shown ? "" : "="), TEXT_ONE_LINE);
        puts(shown ? "" : " (hidden; see --show-env)");
    }
    print_line("Input", TONE_PLAIN, job->input);
    print_line("Mail to", TONE_PLAIN, job->mail_to);
    json_t *data = data_to_json(job->data);
    char *text = json_object_size(data) ? json_dumps(data, 0) : NULL;
    print_line("Data", TONE_PLAIN, text);
    free(text);
    json_decref(data);
    print_options(job);
    print_line("Source", TONE_PLAIN, info->source);
}

static void print_job(const view *v, const qshm_job_info *job, const record *r)
{
    const char *state = record_field(r, "state")->text;
    print_line("Description", TONE_PLAIN, job->job->description);
    print_line("State", tone_of(state), state);
    print_time(v, "Next fire", record_field(r, "next_fire_ms")->number, "none");
    print_time(v, "Last success", job->last_success_ms, "never");
    print_time(v, "Last failure", job->last_failure_ms, NULL);
    char failures[32];
    snprintf(failures, sizeof failures, "%u in a row", job->failures);
    print_line("Failures", TONE_BAD, job->failures ? failures : NULL);
    print_definition(v, job);
}

/* Every line is indented, so that none can pass for one of qstat's own. */
static void print_indented(const char *text, size_t length)
{
    for (const char *end = text + length; text < end;) {
        const char *newline = memchr(text, '\n', end - text), *stop = newline ? newline : end;
        fputs("    ", stdout);
        text_write(stdout, text, stop - text, TEXT_LINES);
        putchar('\n');
        text = stop + 1;
    }
}

static void print_end_of_output(const view *v, const history *h)
{
    runlog log;
    runlog_init(&log, v->info.dir, h->key, h->failure.run_id, h->failure.started_ms);
    char bytes[OUTPUT_BYTES_SHOWN + 65536];
    size_t length = 0;
    for (ssize_t got; (got = runlog_read(&log, bytes + length, sizeof bytes - length)) > 0;) {
        size_t dropped = length + got > OUTPUT_BYTES_SHOWN ? length + got - OUTPUT_BYTES_SHOWN : 0;
        length = length + got - dropped;
        memmove(bytes, bytes + dropped, length);
    }
    runlog_close(&log);
    if (!length)
        return;
    size_t start = length - 1;
    for (int lines = 1; start > 0; start--)
        if (bytes[start - 1] == '\n' && lines++ == OUTPUT_LINES_SHOWN)
            break;
    fputs("The end of its output (qstat logs ", stdout);
    text_put(stdout, quoted(h->key).text);
    printf(" --run %" PRId64 "):\n", h->failure.run_id);
    print_indented(bytes + start, length - start);
}

static void print_failure(const view *v, const history *h)
{
    const failure *f = &h->failure;
    printf("\nRun %" PRId64 " ", f->run_id);
    print_toned(TONE_BAD, strcmp(f->outcome, "timeout") == 0 ? "timed out" : f->outcome);
    puts(*f->message ? ":" : ".");
    print_indented(f->message, strlen(f->message));
    print_end_of_output(v, h);
}

static void print_tables(const qshm_job_info *job, const table *triggers, const history *h)
{
    if (triggers->count) {
        putchar('\n');
        table_print(triggers);
    }
    if (job && job->triggers > triggers->count)
        printf("and %zu more: qstat triggers JOB\n", job->triggers - triggers->count);
    putchar('\n');
    if (h->runs.count)
        table_print(&h->runs);
    else
        puts("No run is on record.");
    if (h->failure.message)
        print_failure(triggers->view, h);
}

int command_show(view *v)
{
    const request *asked = v->request;
    if (!view_knows_job(v, QSHM_RUNS))
        return EXIT_FAILURE;
    qshm_job_info *job = view_job(v, asked->job);
    table triggers = table_start(v, asked->json ? NULL : own_trigger_columns, TRIGGERS_SHOWN);
    history h = {.runs = table_start(v, asked->json ? NULL : own_run_columns,
                                     asked->limit ? asked->limit : RUNS_SHOWN)};
    list_each(v, QSHM_RUNS, list_filter(asked), add_run, &h);
    table_finish(&h.runs);
    findings reasons = {0};
    record r = {0};
    if (job) {
        reasons = explain_job(v, job);
        list_each(v, QSHM_TRIGGERS, FILTER(.job = asked->job), add_trigger, &triggers);
        describe(v, QSHM_JOBS, (qshm_item){.job = job}, &r);
    } else {
        findings_add(&reasons, "gone", NULL,
                     "the job was removed, or went with its last trigger when that had fired");
        put_text(&r, "key", h.key ? h.key : asked->job);
        put_text(&r, "state", "gone");
    }
    table_finish(&triggers);
    if (asked->json) {
        json_t *document = record_json(&r);
        json_object_set_new(document, "reasons", findings_json(&reasons));
        json_object_set_new(document, "triggers", table_json(&triggers));
        json_object_set_new(document, "runs", table_json(&h.runs));
        print_json(document);
    } else {
        print_line("Job", TONE_PLAIN, text_key(record_field(&r, "key")->text));
        if (job)
            print_job(v, job, &r);
        if (reasons.count)
            putchar('\n');
        findings_print(&reasons, TONE_WARN);
        print_tables(job, &triggers, &h);
    }
    record_clear(&r);
    findings_free(&reasons);
    table_free(&triggers);
    table_free(&h.runs);
    free(h.failure.message);
    free(h.key);
    qshm_free(job);
    return EXIT_SUCCESS;
}
