/* log.c - writes one line for each entry, whatever bytes users' text holds.
 * Invariant: a reader that stalls costs lines of the log, and never holds up jobs for long. */
#include "log.h"

#include "cli/data.h"
#include "cli/text.h"

#include <inttypes.h>
#include <limits.h>
#include <poll.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <time.h>
#include <unistd.h>

#define READER_PATIENCE_MS 1000

static bool as_json, is_quiet;
static uint64_t dropped_lines;

void log_configure(bool json, bool quiet)
{
    as_json = json;
    is_quiet = quiet;
    tzset();
}

bool log_wants_output(void)
{
    return !is_quiet;
}

static short_text time_now(void)
{
    struct timespec now;
    struct tm local;
    clock_gettime(CLOCK_REALTIME, &now);
    localtime_r(&now.tv_sec, &local);
    short_text stamp;
    size_t length = strftime(stamp.text, sizeof stamp.text, "%FT%T", &local);
    int minutes = (int)labs(local.tm_gmtoff) / 60;
    snprintf(stamp.text + length, sizeof stamp.text - length, ".%03ld%c%02d:%02d",
             now.tv_nsec / 1000000, local.tm_gmtoff < 0 ? '-' : '+', minutes / 60, minutes % 60);
    return stamp;
}

static bool reader_keeps_up(void)
{
    struct pollfd out = {.fd = STDERR_FILENO, .events = POLLOUT};
    return poll(&out, 1, dropped_lines ? 0 : READER_PATIENCE_MS) != 0;
}

static bool send_line(const char *line, size_t length)
{
    while (length) {
        ssize_t sent = reader_keeps_up() ? write(STDERR_FILENO, line, MIN(length, PIPE_BUF)) : -1;
        if (sent < 0)
            return false;
        line += sent;
        length -= (size_t)sent;
    }
    return true;
}

typedef struct {
    const char *event;
    const run_label *run;
    const char *text;
    size_t length;
    const run_ending *ending;
    int64_t duration_ms;
} entry;

static void write_json(FILE *out, const entry *what)
{
    json_t *object = json_pack("{ssss}", "time", time_now().text, "event", what->event);
    if (what->run) {
        json_object_set_new(object, "job", data_string(what->run->job));
        json_object_set_new(object, "run_id", json_integer((json_int_t)what->run->id));
    }
    if (what->ending) {
        const char *outcome = qshm_word(QSHM_WORDS_OUTCOME, (int)what->ending->outcome);
        json_object_set_new(object, "outcome", json_string(outcome));
    }
    if (what->ending && what->duration_ms >= 0) {
        json_object_set_new(object, "exit_code", json_integer(what->ending->exit_code));
        json_object_set_new(object, "duration_ms", json_integer(what->duration_ms));
    }
    json_object_set_new(object, "message", data_stringn(what->text, what->length));
    json_dumpf(object, out, JSON_COMPACT | JSON_ENSURE_ASCII);
    json_decref(object);
}

static void write_text(FILE *out, const entry *what)
{
    fprintf(out, "%s ", time_now().text);
    if (what->run) {
        text_put(out, text_key(what->run->job));
        fprintf(out, " run %" PRIu64 "%s ", what->run->id,
                strcmp(what->event, "output") != 0 ? ":" : " |");
    } else {
        fputs("qpool: ", out);
    }
    text_write(out, what->text, what->length, TEXT_LINES);
}

static size_t compose_and_send(const entry *what)
{
    char *line;
    size_t length;
    FILE *out = cli_must(open_memstream(&line, &length));
    (as_json ? write_json : write_text)(out, what);
    fclose(out);
    for (size_t i = 0; i < length; i++)
        if (line[i] == '\n')
            line[i] = ' ';
    line[length++] = '\n';
    if (!send_line(line, length))
        dropped_lines++;
    free(line);
    return length;
}

static size_t add(const entry *what)
{
    if (dropped_lines && reader_keeps_up()) {
        char text[96];
        int length = snprintf(text, sizeof text, "%s of the log could not be written",
                              text_count(dropped_lines, "line").text);
        dropped_lines = 0;
        compose_and_send(&(entry){.event = "note", .text = text, .length = (size_t)length});
    }
    return compose_and_send(what);
}

void log_note(const run_label *run, const char *format, ...)
{
    char text[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    add(&(entry){.event = "note", .run = run, .text = text, .length = strlen(text)});
}

void log_start(const run_label *run)
{
    if (is_quiet)
        return;
    char text[48] = "started";
    if (run->attempt > 1)
        snprintf(text, sizeof text, "started, attempt %u", run->attempt);
    add(&(entry){.event = "started", .run = run, .text = text, .length = strlen(text)});
}

size_t log_output(const run_label *run, const char *line, size_t length)
{
    return add(&(entry){.event = "output", .run = run, .text = line, .length = length});
}

void log_end(const run_label *run, const run_ending *ending, int64_t duration_ms)
{
    if (is_quiet && ending->outcome == QSHM_OUTCOME_OK)
        return;
    char text[sizeof ending->message + 96];
    bool timed = duration_ms >= 0;
    snprintf(text, sizeof text, "%s%s%s%s%s", qshm_word(QSHM_WORDS_OUTCOME, (int)ending->outcome),
             timed ? " after " : "", timed ? text_rough_duration(duration_ms).text : "",
             *ending->message ? ": " : "", ending->message);
    add(&(entry){"ended", run, text, strlen(text), ending, duration_ms});
}
