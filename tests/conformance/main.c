/* qshm-conform - replays vector files (see README.md) through qshm.h. */
#include "conformance/schedule_case.h"
#include "conformance/spec.h"
#include "conformance/trace.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char usage[] = "usage: qshm-conform FILE...\n"
                            "Replays conformance vectors, and exits 1 on any mismatch.\n";

static struct {
    long passed, failed;
    long other_tzdata; /* cases about a transition that this host does not have */
    long abandoned;    /* steps of a trace after its first mismatch */
} tally;

static struct stage schedules;
static struct trace trace;
static bool diverged;

static void close_stages(void)
{
    stage_close(&schedules);
    stage_close(&trace.stage);
}

/* Takes over `mismatch`, which is NULL for a pass. */
static void judge(const char *file, long line, const char *text, json_t *mismatch)
{
    if (!mismatch) {
        tally.passed++;
        return;
    }
    tally.failed++;
    printf("%s:%ld: %.*s\n    qshm: ", file, line, (int)strcspn(text, "\r\n"), text);
    json_dumpf(mismatch, stdout, JSON_COMPACT | JSON_ENCODE_ANY);
    putchar('\n');
    json_decref(mismatch);
}

static void replay_line(const char *file, long line, const char *text)
{
    json_error_t syntax;
    json_t *vector = json_loads(text, 0, &syntax);
    const char *op = text_at(vector, "op");
    if (op && diverged && strcmp(op, "begin") != 0) {
        tally.abandoned++;
    } else if (op) {
        json_t *mismatch = trace_replay(&trace, vector);
        diverged = mismatch;
        judge(file, line, text, mismatch);
    } else if (text_at(vector, "expr")) {
        judge(file, line, text, invalid_cron_replay(vector));
    } else if (!json_object_get(vector, "fires")) {
        judge(file, line, text,
              json_sprintf("not a vector: %s", vector ? "no op, expr or fires" : syntax.text));
    } else if (schedule_case_applies(vector)) {
        judge(file, line, text, schedule_case_replay(&schedules, vector));
    } else {
        tally.other_tzdata++;
    }
    json_decref(vector);
}

static void replay_file(const char *file)
{
    FILE *stream = fopen(file, "r");
    if (!stream) {
        judge(file, 0, "cannot be opened", json_string(strerror(errno)));
        return;
    }
    char *text = NULL;
    size_t room = 0;
    long line = 0, vectors = 0;
    while (getline(&text, &room, stream) >= 0) {
        line++;
        if (text[strspn(text, " \t\r\n")]) {
            vectors++;
            replay_line(file, line, text);
        }
    }
    if (ferror(stream))
        judge(file, line, "cannot be read", json_string(strerror(errno)));
    else if (!vectors)
        judge(file, line, "has no vectors", json_string("nothing to replay"));
    free(text);
    fclose(stream);
    json_t *faults = schedules.store ? stage_faults(&schedules) : NULL;
    if (faults)
        judge(file, line, "left the store unsound", faults);
    close_stages();
    diverged = false;
}

int main(int argc, char **argv)
{
    if (argc < 2 || argv[1][0] == '-') {
        bool asked = argc == 2 && (!strcmp(argv[1], "--help") || !strcmp(argv[1], "-h"));
        fputs(usage, asked ? stdout : stderr);
        return asked ? 0 : 2;
    }
    atexit(close_stages);
    for (int i = 1; i < argc; i++)
        replay_file(argv[i]);
    if (tally.other_tzdata)
        printf("%ld skipped: this host's tzdata has moved their transition\n", tally.other_tzdata);
    if (tally.abandoned)
        printf("%ld steps not replayed: their trace had diverged\n", tally.abandoned);
    printf("%ld passed, %ld failed\n", tally.passed, tally.failed);
    return tally.failed != 0;
}
