#include "support/given.h"

#include "base/hash.h"
#include "support/picture.h"

#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define KEPT 16

struct given the = {.durability = QSHM_MEMORY, .occasion = ""};

void then_status(qshm_status expected, qshm_status status, const char *call, const char *file,
                 int line)
{
    if (status != expected)
        ck_abort_msg("%s %s:%d: %.60s gave \"%s\", not \"%s\": %s", the.occasion, file, line, call,
                     qshm_status_text(status), qshm_status_text(expected),
                     status > QSHM_NONE ? the.err.message : "");
}

/* ---- Given ---- */

static int64_t read_clock(void *context)
{
    (void)context;
    return the.now_ms;
}

qshm_options given_options(qshm_open_mode mode)
{
    return (qshm_options){.size = sizeof(qshm_options),
                          .mode = mode,
                          .clock = the.real_clock ? NULL : read_clock,
                          .durability = the.durability};
}

void given_store(const qshm_options *sizes)
{
    when_destroyed();
    qshm_options options = sizes ? *sizes : *OPTIONS(.jobs = 256, .workers = 32);
    options.mode = QSHM_OPEN_NEW;
    options.clock = given_options(QSHM_OPEN_NEW).clock;
    options.durability = the.durability;
    the.now_ms = T0;
    snprintf(the.dir, sizeof the.dir, "%s/store", test_dir());
    OK(qshm_open(the.dir, &options, &the.store, &the.err));
    the.worker = given_worker(the.store, "q");
}

void given_real_clock(void)
{
    the.real_clock = true;
    given_store(NULL);
}

qshm_store *given_handle(qshm_open_mode mode)
{
    qshm_options options = given_options(mode);
    qshm_store *store;
    OK(qshm_open(the.dir, &options, &store, &the.err));
    return store;
}

qshm_worker *given_worker(qshm_store *store, const char *queue)
{
    qshm_worker *worker;
    OK(qshm_worker_open(store, STRINGS(queue), &worker, &the.err));
    return worker;
}

qshm_batch *given_batch(const char *source)
{
    qshm_batch *batch;
    OK(qshm_batch_open(the.store, source, &batch, &the.err));
    return batch;
}

void given_many(const char *group, int count, const qshm_trigger *trigger)
{
    qshm_batch *batch = given_batch(NULL);
    for (int i = 0; i < count; i++)
        OK(qshm_batch_add(batch, JOB(given_text("%s/%d", group, i)), trigger, &the.err));
    OK(qshm_batch_commit(batch, 0, NULL, NULL, &the.err));
    qshm_batch_close(batch);
}

qshm_bytes given_data(size_t length, char fill)
{
    static unsigned char bytes[2 * QSHM_DATA_MAX] = {0x81, 0xa1, 'b', 0xc6}; /* {"b": bin 32} */
    size_t payload = length - 8;
    for (int i = 0; i < 4; i++)
        bytes[4 + i] = (unsigned char)(payload >> (24 - 8 * i));
    memset(bytes + 8, fill, payload);
    return (qshm_bytes){bytes, length};
}

const char *given_text(const char *format, ...)
{
    static _Thread_local char texts[KEPT][1024];
    static _Thread_local unsigned turn;
    char *text = texts[turn++ % KEPT];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof *texts, format, arguments);
    va_end(arguments);
    return text;
}

uint32_t given_random(uint64_t *state, uint32_t bound)
{
    return (uint32_t)(hash_mix(*state += UINT64_C(0x9e3779b97f4a7c15)) % bound);
}

bool given_long_run(void)
{
    const char *value = getenv("QSHM_LONG");
    return value && !strcmp(value, "1");
}

/* ---- When ---- */

void when_clock_is(double seconds)
{
    the.now_ms = T0 + (int64_t)(seconds * SECOND + (seconds < 0 ? -0.5 : 0.5));
}

const qshm_run *when_claimed_by(qshm_worker *worker)
{
    const qshm_run *run;
    qshm_status status = qshm_claim(worker, 0, &run, &the.err);
    if (status == QSHM_NONE)
        return NULL;
    OK(status);
    return run;
}

const qshm_run *when_claimed(void)
{
    const qshm_run *run = when_claimed_by(the.worker);
    if (!run)
        ck_abort_msg("nothing is due %.3f s after T0", (double)(the.now_ms - T0) / SECOND);
    return run;
}

const qshm_run *when_acquired(int64_t no_later_than_ms)
{
    const qshm_run *run;
    size_t count;
    OK(qshm_acquire(the.worker, no_later_than_ms, 0, &run, 1, &count, &the.err));
    ck_assert_uint_eq(count, 1);
    return run;
}

const char *when_drained(void)
{
    static char list[4096];
    list[0] = '\0';
    FILE *out = fmemopen(list, sizeof list, "w");
    const char *gap = "";
    for (const qshm_run *run; (run = when_claimed_by(the.worker)); gap = " ") {
        bool extra = run->cause != QSHM_CAUSE_SCHEDULE;
        fprintf(out, "%s%s@%.12g", gap, extra ? run->job->key : run->trigger,
                (double)(run->scheduled_ms - T0) / SECOND);
        if (extra)
            fprintf(out, ":%s#%u", qshm_word(QSHM_WORDS_CAUSE, run->cause), run->attempt);
        OK(qshm_complete(run, NULL, &the.err));
    }
    fclose(out);
    return list;
}

int when_all_run(void)
{
    int count = 0;
    for (const qshm_run *run; (run = when_claimed_by(the.worker)); count++)
        OK(qshm_complete(run, NULL, &the.err));
    return count;
}

void when_worker_dies(void)
{
    OK(qshm_worker_close(the.worker, &the.err));
    the.worker = given_worker(the.store, "q");
}

void when_closed(void)
{
    OK(qshm_worker_close(the.worker, &the.err));
    qshm_close(the.store);
    the.worker = NULL;
    the.store = NULL;
}

void when_destroyed(void)
{
    when_closed();
    if (the.dir[0])
        OK(qshm_destroy(the.dir, &the.err));
    the.dir[0] = '\0';
}

void when_opened(void)
{
    the.store = given_handle(QSHM_OPEN_EXISTING);
    the.worker = given_worker(the.store, "q");
}

void when_segment_is_removed(void)
{
    char name[128];
    FILE *file = fopen(given_text("%s/segment", the.dir), "r");
    ck_assert_ptr_nonnull(file);
    ck_assert_int_eq(fscanf(file, "%127s", name), 1);
    fclose(file);
    ck_assert_int_eq(shm_unlink(name), 0);
}

void when_rebooted(void)
{
    when_closed();
    when_segment_is_removed();
    when_opened();
}

pid_t when_forked(void (*body)(void))
{
    pid_t child = fork();
    if (child < 0)
        ck_abort_msg("cannot fork");
    if (!child) {
        body();
        _exit(0);
    }
    return child;
}

static void (*child_work)(void);

static void work_and_stop(void)
{
    the.worker = given_worker(the.store, "q");
    child_work();
    raise(SIGSTOP);
}

pid_t when_child_works(void (*body)(void))
{
    child_work = body;
    pid_t child = when_forked(work_and_stop);
    int status;
    ck_assert_int_eq(waitpid(child, &status, WUNTRACED), child);
    ck_assert_msg(WIFSTOPPED(status), "the child ended with status %#x", status);
    return child;
}

void when_killed(pid_t child)
{
    ck_assert_int_eq(kill(child, SIGKILL), 0);
    ck_assert_int_eq(waitpid(child, NULL, 0), child);
}

/* ---- Then ---- */

void then_child_succeeds(pid_t child)
{
    int status;
    ck_assert_int_eq(waitpid(child, &status, 0), child);
    ck_assert_msg(status == 0, "the child ended with status %#x", status);
}

static void note_fault(void *first, const char *text)
{
    if (!*(const char **)first)
        *(const char **)first = given_text("%s", text);
}

void then_check_passes(void)
{
    const char *first = NULL;
    if (qshm_check(the.store, note_fault, &first, &the.err) != QSHM_OK)
        ck_abort_msg("%s qshm_check: %s: %s", the.occasion, the.err.message, first ? first : "");
}

void then_store_is_sound(void)
{
    then_check_passes();
    if (seen_info().durability == QSHM_SYNC) {
        when_worker_dies();
        OK(qshm_recover(the.store, &the.err));
        char *before = picture_of(the.store, false);
        when_rebooted();
        char *after = picture_of(the.store, false);
        then_pictures_match(before, after, "after a reboot");
        free(before);
        free(after);
        then_check_passes();
    }
    when_destroyed();
}

/* ---- Seen ---- */

static void *keep(void *info)
{
    static void *kept[KEPT];
    static unsigned turn;
    qshm_free(kept[turn % KEPT]);
    return kept[turn++ % KEPT] = info;
}

const qshm_job_info *seen_job(const char *key)
{
    qshm_job_info *info;
    OK(qshm_get_job(the.store, key, &info, &the.err));
    return keep(info);
}

const qshm_trigger_info *seen_trigger(const char *key)
{
    qshm_trigger_info *info;
    OK(qshm_get_trigger(the.store, key, &info, &the.err));
    return keep(info);
}

bool seen_job_exists(const char *key)
{
    return qshm_get_job(the.store, key, NULL, NULL) != QSHM_ENOTFOUND;
}

const char *seen_state(const char *key)
{
    if (qshm_get_trigger(the.store, key, NULL, NULL) == QSHM_ENOTFOUND)
        return "absent";
    return qshm_word(QSHM_WORDS_STATE, seen_trigger(key)->state);
}

qshm_info seen_info(void)
{
    qshm_info info = {.size = sizeof info};
    OK(qshm_get_info(the.store, &info, &the.err));
    return info;
}

qshm_cursor *seen_list(qshm_store *store, qshm_subject subject, const qshm_filter *filter)
{
    qshm_cursor *cursor;
    OK(qshm_list(store, subject, filter, &cursor, &the.err));
    return cursor;
}

bool seen_next(qshm_cursor *cursor, qshm_item *item)
{
    qshm_status status = qshm_cursor_next(cursor, item, &the.err);
    if (status == QSHM_NONE)
        qshm_cursor_close(cursor);
    else
        OK(status);
    return status == QSHM_OK;
}

int seen_count(qshm_subject subject, const qshm_filter *filter)
{
    int count = 0;
    FOR_EACH (item, subject, filter)
        count++;
    return count;
}

qshm_event seen_last_run(const char *job)
{
    qshm_cursor *cursor = seen_list(the.store, QSHM_RUNS, FILTER(.job = job));
    qshm_item item;
    OK(qshm_cursor_next(cursor, &item, &the.err));
    qshm_event run = *item.run;
    run.job = run.trigger = NULL;
    run.message = given_text("%s", run.message ? run.message : "");
    qshm_cursor_close(cursor);
    return run;
}

int64_t seen_skips(void)
{
    int64_t skips = 0;
    FOR_EACH (item, QSHM_EVENTS, NULL)
        skips += item.event->skipped;
    return skips;
}

bool seen_same_data(qshm_bytes data, qshm_bytes expected)
{
    return data.length == expected.length && !memcmp(data.bytes, expected.bytes, data.length);
}
