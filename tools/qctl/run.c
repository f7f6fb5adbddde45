/* run.c - qctl run: fires a job now, and may follow that fire through all its attempts. */
#include "cli/runlog.h"
#include "cli/text.h"
#include "session.h"
#include "value.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#define EXIT_TIMEOUT 124 /* as timeout(1) */
#define PAUSE_US 10000
#define PAUSES_PER_SEARCH 50

typedef struct follower {
    qshm_store *store;
    const char *dir, *job;
    uint64_t ticket;
    uint64_t run_id; /* of the latest attempt seen */
    bool reading;    /* it has not ended, and `log` is its output */
    runlog log;
    char output[16384];
    size_t held; /* bytes of a character whose end has not been read */
    bool done;
    int status;
} follower;

/* A pipe gets the bytes as they are. A terminal gets no escape sequences. */
static void copy_output(follower *self, bool to_end)
{
    bool terminal = isatty(STDOUT_FILENO);
    ssize_t got;
    while ((got = runlog_read(&self->log, self->output + self->held,
                              sizeof self->output - self->held)) > 0) {
        size_t length = self->held + (size_t)got, whole = length;
        uint32_t code;
        for (size_t back = 1; terminal && back <= 3 && back <= length; back++)
            if ((unsigned char)self->output[length - back] >= 0xc0 &&
                !text_decode(self->output + length - back, back, &code))
                whole = length - back;
        if (terminal)
            text_write(stdout, self->output, whole, TEXT_LINES);
        else
            fwrite(self->output, 1, whole, stdout);
        memmove(self->output, self->output + whole, self->held = length - whole);
    }
    if (got < 0 && to_end)
        cli_warn("could not read the output in %s: %s", self->log.path, strerror(errno));
    if (to_end) {
        text_write(stdout, self->output, self->held, TEXT_LINES);
        runlog_close(&self->log);
        self->held = 0;
        self->reading = false;
    }
    fflush(stdout);
}

static void end_attempt(follower *self, const qshm_event *run)
{
    copy_output(self, true);
    self->done = !run->will_retry;
    self->status = run->outcome == QSHM_OUTCOME_OK              ? EXIT_SUCCESS
                   : run->outcome == QSHM_OUTCOME_TIMEOUT       ? EXIT_TIMEOUT
                   : run->exit_code > 0 && run->exit_code < 256 ? run->exit_code
                                                                : EXIT_FAILURE;
    bool explained = run->message && *run->message;
    if (run->outcome != QSHM_OUTCOME_OK)
        cli_note("run %" PRIu64 " of %s: %s%s%s%s", run->run_id, text_key(self->job),
                 qshm_word(QSHM_WORDS_OUTCOME, run->outcome), explained ? ": " : "",
                 explained ? run->message : "", run->will_retry ? "; it will be tried again" : "");
}

/* Takes in an event or a run on record. Seeing one twice is harmless. */
static void observe(follower *self, const qshm_event *run)
{
    if (run->ticket != self->ticket || run->run_id < self->run_id || !run->run_id || self->done)
        return;
    if (run->run_id > self->run_id) {
        if (self->reading)
            copy_output(self, true);
        runlog_init(&self->log, self->dir, run->job, run->run_id, run->started_ms);
        self->run_id = run->run_id;
        self->reading = true;
    }
    if (self->reading && run->kind != QSHM_EVENT_FIRED)
        end_attempt(self, run);
}

static void note_pending(void *context, qshm_item item)
{
    *(bool *)context |= item.trigger->cause != QSHM_CAUSE_SCHEDULE;
}

static void observe_record(void *context, qshm_item item)
{
    observe(context, item.run);
}

/* A busy store may overwrite events before they are read, and a fire that is still pending goes
 * with its job. Pending fires are looked at first, as one that starts meanwhile is then on record.
 */
static bool is_still_to_come(follower *self, int64_t since_ms)
{
    bool pending = false;
    qshm_filter filter = {.size = sizeof filter, .job = self->job, .extra_fires = true};
    if (qshm_get_job(self->store, self->job, NULL, NULL) == QSHM_OK)
        each_item(self->store, QSHM_TRIGGERS, &filter, note_pending, &pending);
    filter = (qshm_filter){.size = sizeof filter, .job = self->job, .since_ms = since_ms};
    each_item(self->store, QSHM_RUNS, &filter, observe_record, self);
    return pending || self->reading || self->done;
}

static int follow(follower *self, const qshm_info *before, int64_t patience_ms)
{
    qshm_filter filter = {.size = sizeof filter, .job = self->job, .after = before->last_event};
    qshm_cursor *events = NULL;
    qshm_error err;
    cli_check(qshm_list(self->store, QSHM_EVENTS, &filter, &events, &err), &err);
    for (int pauses = 1, absences = 0; !self->done; pauses++) {
        for (qshm_item item; cli_check(qshm_cursor_next(events, &item, &err), &err) == QSHM_OK;)
            observe(self, item.event);
        if (self->reading)
            copy_output(self, false);
        if (pauses % PAUSES_PER_SEARCH == 0)
            absences = is_still_to_come(self, before->now_ms) ? 0 : absences + 1;
        if (absences > 1) /* once may be the moment between an attempt and its retry */
            cli_die("the run of %s was cancelled, or its job removed, before it could start",
                    text_key(self->job));
        if (!self->done && patience_ms && wall_ms() > before->now_ms + patience_ms) {
            cli_note("gave up waiting after %s; the run of %s is not cancelled",
                     text_duration(patience_ms).text, text_key(self->job));
            self->status = EXIT_TIMEOUT;
            break;
        }
        if (!self->done)
            usleep(PAUSE_US);
    }
    qshm_cursor_close(events);
    return self->status;
}

static int run(const request *asked)
{
    const node *json = node_get(asked->options, "data");
    const node *timeout = node_get(asked->options, "timeout");
    qshm_bytes data = json ? value_data(json) : (qshm_bytes){0};
    int64_t patience_ms = timeout ? value_duration(timeout, 1) : 0;
    bool wait = request_has(asked, "wait") || request_has(asked, "w");
    if (timeout && !wait)
        node_die(timeout, "this limits the wait, and there is none\nAdd --wait.");
    follower self = {.store = session_open(asked), .job = asked->operands[0]};
    require(self.store, QSHM_JOBS, self.job);
    qshm_info before = {.size = sizeof before};
    qshm_error err;
    cli_check(qshm_get_info(self.store, &before, &err), &err);
    self.dir = before.dir;
    CHANGE(qshm_run_now(self.store, self.job, json ? &data : NULL, &self.ticket, &err), &err);
    if (!wait)
        say("queued a run of job", self.job, "");
    warn_if_unserved(self.store, self.job);
    int status = wait ? follow(&self, &before, patience_ms) : EXIT_SUCCESS;
    session_close(self.store);
    return status;
}

const command run_command = {
    .name = "run",
    .aliases = " start fire ",
    .summary = "Run a job now",
    .run = run,
    .options = "wait w data= timeout=",
    .operand = "a job",
    .least = 1,
    .most = 1,
    .help = "Usage: qctl run JOB [--wait [--timeout DURATION]] [--data JSON]\n"
            "Has a worker run the job once, now, even if it is paused. Its schedule goes on.\n"
            "\n  -w, --wait           show the output, and exit with the last attempt's status\n"
            "                       (124 if it timed out); Ctrl-C ends only the wait\n"
            "  --timeout DURATION   give up waiting after this, with status 124\n"
            "  --data JSON          an object to lay over the job's data\n"
            "\nExample:\n  qctl run report --wait && echo done\n",
};
