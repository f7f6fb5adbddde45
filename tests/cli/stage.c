/* stage.c - puts the store in $QSHM_STORE into states that qctl and qpool alone cannot, or not on
 * demand. Each scene that stays prints "ready" first. $STAGE_AGO, a duration, turns its clock back.
 *
 *     fill COUNT                        a memory store with jobs g<i mod 16>/job-<i>, an hour ahead
 *     add JOB CRON [CALENDAR]           a job with data, for the handler "stage"
 *     calendar NAME CRON                excludes those times
 *     limit COUNT                       caps the queue "stage"
 *     end OUTCOME INSTRUCTION MESSAGE   runs what is due, and ends it so
 *     acquire | hold                    stays with what is due acquired, or running
 *     churn JOB                         stays, taking the lock all the time
 */
#include <qshm.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define PATIENCE_MS 20000

static qshm_error err;
static int64_t ago_ms;

static void check(qshm_status status)
{
    if (status == QSHM_OK)
        return;
    fprintf(stderr, "stage: %s: %s\n", qshm_status_text(status), err.message);
    exit(EXIT_FAILURE);
}

static int64_t now_ms(void *unused)
{
    (void)unused;
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000 - ago_ms;
}

static void ready(void)
{
    puts("ready");
    fflush(stdout);
}

static void fill(qshm_store *store, uint32_t count)
{
    int64_t first_ms = now_ms(NULL) + 3600000;
    for (uint32_t i = 0; i < count; i++) {
        char key[32];
        snprintf(key, sizeof key, "g%u/job-%u", i % 16, i);
        /* The later a job is added, the sooner it fires. */
        qshm_job job = {.size = sizeof job, .key = key, .handler = "stage"};
        qshm_trigger hourly = {.size = sizeof hourly,
                               .zone = "UTC",
                               .start_ms = first_ms + (int64_t)(count - i) * 1000,
                               .interval_ms = 3600000};
        check(qshm_add(store, &job, &hourly, 0, &err));
    }
}

static void add(qshm_store *store, const char *key, const char *cron, const char *calendar)
{
    static const char data[] = "\x82\xa1n\x01\x07\xc4\x01\xff"; /* {"n": 1, 7: b"\xff"} */
    qshm_job job = {.size = sizeof job, .key = key, .handler = "stage"};
    job.data = (qshm_bytes){data, sizeof data - 1};
    qshm_trigger trigger = {.size = sizeof trigger, .cron = cron, .calendar = calendar};
    check(qshm_add(store, &job, &trigger, 0, &err));
}

static void work(qshm_store *store, char **words)
{
    qshm_worker *worker;
    const qshm_run *run;
    size_t count;
    check(qshm_worker_open(store, (const char *[]){"stage", NULL}, &worker, &err));
    if (strcmp(words[0], "acquire") == 0)
        check(qshm_acquire(worker, now_ms(NULL) + PATIENCE_MS, 0, &run, 1, &count, &err));
    else
        check(qshm_claim(worker, PATIENCE_MS, &run, &err));
    if (strcmp(words[0], "end") != 0)
        for (ready();;)
            pause();
    int outcome, instruction;
    check(qshm_parse_word(QSHM_WORDS_OUTCOME, words[1], &outcome, &err));
    check(qshm_parse_word(QSHM_WORDS_INSTRUCTION, words[2], &instruction, &err));
    qshm_result result = {sizeof result, outcome, instruction, .message = words[3]};
    check(qshm_complete(run, &result, &err));
    check(qshm_worker_close(worker, &err));
}

static void churn(qshm_store *store, const char *job)
{
    for (ready();;) {
        check(qshm_pause_job(store, job, &err));
        check(qshm_resume_job(store, job, &err));
    }
}

int main(int argc, char **argv)
{
    if (argc < 2)
        return 2;
    const char *scene = argv[1], *ago = getenv("STAGE_AGO");
    uint32_t number = argc > 2 ? strtoul(argv[2], NULL, 10) : 0;
    if (ago)
        check(qshm_parse_duration(ago, &ago_ms, &err));
    qshm_options options = {.size = sizeof options, .clock = ago ? now_ms : NULL};
    if (strcmp(scene, "fill") == 0) {
        options.durability = QSHM_MEMORY;
        options.jobs = options.triggers = number + number / 4 + 16;
    }
    qshm_store *store;
    check(qshm_open(NULL, &options, &store, &err));
    if (strcmp(scene, "fill") == 0) {
        fill(store, number);
    } else if (strcmp(scene, "add") == 0) {
        add(store, argv[2], argv[3], argv[4]);
    } else if (strcmp(scene, "calendar") == 0) {
        qshm_calendar calendar = {sizeof calendar, QSHM_CALENDAR_CRON, argv[2], .cron = argv[3]};
        check(qshm_add_calendar(store, &calendar, 0, &err));
    } else if (strcmp(scene, "limit") == 0) {
        check(qshm_limit_queue(store, "stage", number, &err));
    } else if (strcmp(scene, "churn") == 0) {
        churn(store, argv[2]);
    } else {
        work(store, argv + 1);
    }
    qshm_close(store);
    return EXIT_SUCCESS;
}
