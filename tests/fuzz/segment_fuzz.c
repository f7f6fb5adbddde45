/* segment_fuzz.c - a segment with damaged bytes gives errors, never a crash or a hang; and one that
 * the checker passes can be worked on, and passes again.
 * The input is a list of `struct blow`, each aimed at a part of the segment that is in use. */
#include "journal/disk.h"
#include "journal/shared.h"
#include "store/check.h"
#include "store/hold.h"
#include "store/trigger.h"

#include <fcntl.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define T0 INT64_C(1799020800000)
#define BLOWS_MAX 8
#define FILLER_JOBS 40 /* more than a leaf of the due index holds */
#define LONG_NAME "a-name-too-long-to-lie-in-its-record"
#define LONG_KEY (LONG_NAME "/" LONG_NAME)
#define SIZED(type, ...) (&(type){.size = sizeof(type), __VA_ARGS__})
#define JOB(job_key, ...) SIZED(qshm_job, .key = (job_key), .handler = "q", __VA_ARGS__)
#define TRIGGER(...) SIZED(qshm_trigger, __VA_ARGS__)
#define STRINGS(...) ((const char *const[]){__VA_ARGS__, NULL})
#define DATA ((qshm_bytes){"\x82\xa1k\x92\x01\xa1v\xa1n\x81\xa1m\xc0", 13})
#define MUST(call) must(call, #call)

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static struct {
    char dir[PATH_MAX];
    qshm_store *store;
    qshm_worker *workers[2];
    sem_t working;
    _Atomic int64_t now_ms;
    qshm_error err;
    bool met_damage;
    char *pristine, journal[1 << 17];
    ssize_t journal_length;
    int journal_fd;
    struct part {
        char *start;
        size_t length, stride;
    } parts[48];
    size_t part_count;
} the = {.now_ms = T0};

static void must(qshm_status status, const char *call)
{
    if (status == QSHM_OK)
        return;
    fprintf(stderr, "%s: %s\n", call, the.err.message);
    abort();
}

static int64_t read_clock(void *context)
{
    (void)context;
    return the.now_ms;
}

static qshm_status open_store(qshm_open_mode mode, qshm_store **store)
{
    return qshm_open(the.dir,
                     SIZED(qshm_options, .mode = mode, .clock = read_clock, .timeout_ms = 1,
                           .jobs = 64, .triggers = 96, .workers = 4, .groups = 16, .queues = 8,
                           .calendars = 4, .data_bytes = 32768),
                     store, &the.err);
}

/* ---- A store with something of everything ---- */

static void define_everything(qshm_store *store)
{
    const qshm_calendar *closed =
        SIZED(qshm_calendar, .name = "closed", .kind = QSHM_CALENDAR_HOLIDAY, .zone = "UTC",
              .dates = (qshm_date[]){{2027, 1, 5}, {2027, 12, 25}}, .date_count = 2,
              .base = SIZED(qshm_calendar, .kind = QSHM_CALENDAR_CRON, .cron = "* 3 * * *",
                            .zone = "Asia/Tokyo"));
    const struct {
        const qshm_job *job;
        const qshm_trigger *trigger;
    } pairs[] = {
        {JOB("g/retried", .retries = 3, .data = DATA), TRIGGER(.priority = 9)},
        {JOB("g/held", .recover = true), TRIGGER(.interval_ms = 1000, .priority = 8)},
        {JOB("g/ghost"), TRIGGER(.priority = 7)},
        {JOB("g/orphan", .recover = true), TRIGGER(.interval_ms = 5000, .priority = 6)},
        {JOB("g/cron", .persist_data = true, .data = DATA),
         TRIGGER(.cron = "0 * * * * ? 2027", .zone = "Europe/Berlin", .calendar = "closed")},
        {NULL, TRIGGER(.key = "h/monthly", .job = "g/cron", .unit = QSHM_MONTHS, .every = 1,
                       .zone = "UTC", .start_ms = T0 + 1000, .data = DATA)},
        {NULL, TRIGGER(.key = "h/daily", .job = "g/cron", .weekdays = 0x3e, .interval_ms = 60000,
                       .from_ms = 1000, .zone = "UTC", .jitter_ms = 500)},
        {JOB("g/follower", .allow_overlap = true), TRIGGER(.after = "g/held")},
        {JOB("g/awaits"), TRIGGER(.after = "g/ghost", .after_on = QSHM_ON_END)},
        {JOB("paused/boot"), TRIGGER(.kind = QSHM_BOOT)},
        {SIZED(qshm_job, .key = LONG_KEY, .argv = STRINGS("echo", LONG_NAME), .env = STRINGS("A=b"),
               .description = LONG_NAME LONG_NAME, .durable = true),
         TRIGGER(.cron = "@daily", .zone = "UTC")},
    };
    MUST(qshm_add_calendar(store, closed, 0, &the.err));
    MUST(qshm_pause_job_groups(store, QSHM_EQUALS, "paused", &the.err));
    MUST(qshm_limit_queue(store, "q", 8, &the.err));
    for (size_t i = 0; i < sizeof pairs / sizeof *pairs; i++)
        MUST(qshm_declare(store, "source", pairs[i].job, pairs[i].trigger, &the.err));
    for (int i = 0; i < FILLER_JOBS + 2; i++) {
        char key[16];
        snprintf(key, sizeof key, "many/%d", i);
        MUST(qshm_add(store, JOB(key), TRIGGER(.start_ms = T0 + 1000 + i / 4, .interval_ms = 9000),
                      0, &the.err));
    }
    MUST(qshm_remove_job(store, "many/0", &the.err));
    MUST(qshm_remove_job(store, "many/7", &the.err));
}

static void *stay_with_runs_open(void *unused)
{
    const qshm_run *run;
    size_t count;
    MUST(qshm_worker_open(the.store, STRINGS("q", "commands"), &the.workers[0], &the.err));
    MUST(qshm_claim(the.workers[0], 0, &run, &the.err));
    MUST(qshm_complete_and_claim(
        &run, SIZED(qshm_result, .outcome = QSHM_OUTCOME_FAILED, .message = "no"), 0, &the.err));
    MUST(qshm_claim(the.workers[0], 0, &run, &the.err));
    MUST(qshm_remove_job(the.store, "g/ghost", &the.err));
    MUST(qshm_claim(the.workers[0], 0, &run, &the.err));
    MUST(qshm_acquire(the.workers[0], T0 + 1000, 0, &run, 1, &count, &the.err));
    sem_post(&the.working);
    while (pause())
        continue;
    return unused;
}

static void remove_uncommitted(struct txn *txn, const char *text)
{
    struct key key;
    MUST(key_parse(text, "trigger", &key, &the.err));
    MUST(hold_begin(the.store, txn, HOLD_WORK, &the.err));
    trigger_remove(txn, trigger_find(the.store, &key));
}

/* Leaves a run without a worker, a frame that is not flushed, and a change half made. */
static void *die_in_a_hold(void *unused)
{
    const qshm_run *run;
    struct txn txn;
    MUST(qshm_run_now(the.store, "g/cron", &DATA, NULL, &the.err));
    MUST(qshm_worker_open(the.store, STRINGS("q"), &the.workers[1], &the.err));
    MUST(qshm_claim(the.workers[1], 0, &run, &the.err));
    remove_uncommitted(&txn, "many/8");
    txn.flush = FLUSH_LATER;
    MUST(hold_end(&txn, QSHM_OK, &the.err));
    remove_uncommitted(&txn, "many/9");
    return unused;
}

static void add_part(const void *start, size_t count, size_t stride)
{
    the.parts[the.part_count++] = (struct part){(char *)start, count * stride, stride};
}

static void add_span(const void *start, const void *end)
{
    add_part(start, (size_t)((const char *)end - (const char *)start) / 8, 8);
}

static void find_parts(const qshm_store *store)
{
    const struct header *header = store->header;
    const struct journal_shared *journal = store->journal_shared;
    const char *log = (const char *)&header->undo;
    for (unsigned tag = TAG_JOB; tag < ARENA_COUNT; tag++) {
        const struct arena *arena = &store->arenas[tag];
        add_part(arena->records, arena_high(arena) + 2, arena->record_size);
        add_part(arena->buckets, arena->capacity, sizeof *arena->buckets);
    }
    add_span(header, header->dir);
    add_span(&header->bulk_lock, header->undo.entries);
    add_span(log, log + header->undo.state + 64);
    add_span(&header->totals, &header->events.positions[1]);
    add_part(header->events.positions, header->events.published + 2, sizeof(uint64_t));
    add_span(header->events.bytes, header->events.bytes + header->events.touched);
    add_part(store->compiled_calendars + 1, 1, offsetof(struct calendar, holidays[4]));
    add_part(store->runs, store->settings.workers + 6, sizeof *store->runs);
    add_part(store->workers, 4, sizeof *store->workers);
    add_part(store->seats, 4, sizeof *store->seats);
    add_part(store->due_trees, 4, sizeof *store->due_trees);
    add_part(store->duties, 4, sizeof *store->duties);
    add_part(store->due.nodes, header->due.high + 2, sizeof *store->due.nodes);
    add_part(store->blobs.chunks, header->blobs.high + 2, sizeof *store->blobs.chunks);
    add_part(store->blobs.buckets, store->blobs.bucket_count, sizeof *store->blobs.buckets);
    add_span(journal, journal->filter + 8);
    add_span(&journal->compact_lock, journal->ring);
    add_span(journal->ring + journal->durable, journal->ring + journal->published);
}

/* Only the journal's bytes may change, so that each input can start from the same store. */
static long keep_files(const struct disk_call *call, long (*perform)(const struct disk_call *))
{
    if (call->action == DISK_SYNC || call->action == DISK_SYNC_DIR)
        return 0;
    return !the.pristine || call->action == DISK_WRITE ? perform(call) : -1;
}

static void remove_store(void)
{
    free(the.pristine);
    the.pristine = NULL;
    close(the.store->lock_fd); /* its workers can never be closed */
    qshm_destroy(the.dir, NULL);
    rmdir(the.dir);
}

static void make_store(void)
{
    const char *temporary = getenv("TMPDIR");
    pthread_t stays, dies;
    snprintf(the.dir, sizeof the.dir, "%s/qshm-fuzz-XXXXXX", temporary ? temporary : "/tmp");
    disk_hook = keep_files;
    if (!mkdtemp(the.dir) || open_store(QSHM_OPEN_NEW, &the.store) || atexit(remove_store))
        abort();
    define_everything(the.store);
    if (sem_init(&the.working, 0, 0) || pthread_create(&stays, NULL, stay_with_runs_open, NULL))
        abort();
    while (sem_wait(&the.working))
        continue;
    if (pthread_create(&dies, NULL, die_in_a_hold, NULL) || pthread_join(dies, NULL) ||
        !(the.pristine = malloc(the.store->mapping.size)))
        abort();
    memcpy(the.pristine, the.store->header, the.store->mapping.size);
    the.journal_fd = openat(the.store->dir_fd, "journal", O_RDWR);
    the.journal_length = read(the.journal_fd, the.journal, sizeof the.journal);
    find_parts(the.store);
}

static void mend_store(void)
{
    the.now_ms = T0;
    memcpy(the.store->header, the.pristine, the.store->mapping.size);
    if (pwrite(the.journal_fd, the.journal, (size_t)the.journal_length, 0) != the.journal_length ||
        ftruncate(the.journal_fd, the.journal_length))
        abort();
}

/* ---- Damage ---- */

struct blow {
    uint8_t part, record, byte[2], kind, value;
};

static void strike(const struct blow *blow)
{
    const struct part *part = &the.parts[blow->part % the.part_count];
    size_t at = (blow->record * part->stride + blow->byte[0] + 256u * blow->byte[1]) % part->length;
    uint32_t word, *target = (uint32_t *)(part->start + at - (uintptr_t)(part->start + at) % 4);
    size_t run = part->length - at <= blow->value ? part->length - at : blow->value + 1u;
    switch (blow->kind % 7) {
    case 0:
        part->start[at] = (char)(part->start[at] ^ 1 << blow->value % 8);
        break;
    case 1:
        part->start[at] = (char)blow->value;
        break;
    case 2:
        *target += (uint32_t)(int8_t)blow->value;
        break;
    case 3:
        *target = blow->value;
        break;
    case 4: /* the same field of another record, which is the hardest to tell from the truth */
        at = (at + blow->value * part->stride) % part->length;
        memcpy(&word, part->start + at - (uintptr_t)(part->start + at) % 4, sizeof word);
        *target = word;
        break;
    default:
        memset(part->start + at, blow->kind % 7 == 5 ? 0 : 0xff, run);
    }
}

/* ---- Looking, as qstat does ---- */

static volatile size_t bytes_seen;

static void see_all(const char *const *texts)
{
    for (; texts && *texts; texts++)
        bytes_seen += strlen(*texts);
}

#define OR_EMPTY(text) ((text) ? (text) : "")

static void see_job(const qshm_job *job)
{
    see_all(STRINGS(job->key, job->queue, OR_EMPTY(job->description), OR_EMPTY(job->handler)));
    see_all(job->argv);
    see_all(job->env);
}

static void see_trigger(const qshm_trigger_info *info, const qshm_calendar *calendar)
{
    char text[512], hint[512];
    int64_t times[2];
    size_t count;
    qshm_trigger trigger = *info->trigger;
    see_all(STRINGS(trigger.key, trigger.job, info->queue, OR_EMPTY(info->source)));
    trigger.start_ms = info->start_ms;
    qshm_describe(&trigger, text, hint, sizeof text, NULL);
    qshm_preview(&trigger, calendar, times, 2, &count, NULL);
}

static void list(qshm_store *store, qshm_subject subject, const qshm_filter *filter)
{
    qshm_cursor *cursor;
    qshm_item item;
    if (qshm_list(store, subject, filter, &cursor, &the.err) != QSHM_OK)
        return;
    /* A cursor goes on past a damaged record, but may have nothing more to give than errors. */
    qshm_status status;
    for (int errors = 0;
         errors < 4 && (status = qshm_cursor_next(cursor, &item, &the.err)) != QSHM_NONE;) {
        the.met_damage |= status == QSHM_ECORRUPT;
        if (status != QSHM_OK)
            errors++;
        else if (subject == QSHM_JOBS)
            see_job(item.job->job);
        else if (subject == QSHM_TRIGGERS)
            see_all(STRINGS(item.trigger->trigger->key, item.trigger->trigger->job));
        else if (subject == QSHM_WORKERS)
            see_all(item.worker->queues);
        else if (subject >= QSHM_RUNS)
            see_all(STRINGS(OR_EMPTY(item.event->job), OR_EMPTY(item.event->message)));
    }
    qshm_cursor_close(cursor);
}

static void look(qshm_store *store)
{
    const qshm_filter *const filters[] = {
        SIZED(qshm_filter, .extra_fires = true),
        SIZED(qshm_filter, .match = QSHM_EQUALS, .group = "many", .since_ms = T0),
        SIZED(qshm_filter, .job = "g/cron", .extra_fires = true, .after = 3),
        SIZED(qshm_filter, .match = QSHM_CONTAINS, .group = "g", .soonest = 50, .running = true),
        NULL};
    qshm_calendar_info *calendar;
    qshm_get_info(store, SIZED(qshm_info), &the.err);
    for (qshm_subject subject = QSHM_JOBS; subject <= QSHM_EVENTS; subject++)
        for (const qshm_filter *const *filter = filters; *filter; filter++)
            list(store, subject, *filter);
    qshm_get_calendar(store, "closed", &calendar, &the.err);
    for (const char *const *key = STRINGS("g/cron", "g/held", "h/monthly", "h/daily", "g/follower",
                                          LONG_KEY, "g/absent");
         *key; key++) {
        qshm_job_info *job;
        qshm_trigger_info *trigger;
        if (qshm_get_job(store, *key, &job, &the.err) == QSHM_OK)
            see_job(job->job);
        if (qshm_get_trigger(store, *key, &trigger, &the.err) == QSHM_OK)
            see_trigger(trigger, calendar ? calendar->calendar : NULL);
        qshm_free(job);
        qshm_free(trigger);
    }
    qshm_free(calendar);
}

/* ---- Working on what the checker has passed. Calls may be refused, but must do no harm. ---- */

static void run_what_is_due(qshm_worker *worker)
{
    const qshm_run *run;
    qshm_status status = qshm_claim(worker, 0, &run, &the.err);
    for (unsigned i = 0; status == QSHM_OK && i < 2 * FILLER_JOBS; i++) {
        see_job(run->job);
        status = qshm_complete_and_claim(
            &run, SIZED(qshm_result, .outcome = i % 3 ? QSHM_OUTCOME_OK : QSHM_OUTCOME_FAILED), 0,
            &the.err);
    }
}

static void work(qshm_store *store)
{
    qshm_worker *worker;
    int fd;
    the.met_damage = false;
    look(store);
    MUST(the.met_damage ? QSHM_ECORRUPT : QSHM_OK);
    if (qshm_worker_open(store, STRINGS("q", "commands"), &worker, &the.err) == QSHM_OK) {
        qshm_worker_fd(worker, &fd, &the.err);
        the.now_ms = T0 + 2000;
        run_what_is_due(worker);
        qshm_add(store, JOB("g/" LONG_NAME, .data = DATA), TRIGGER(.calendar = "closed"), 0, NULL);
        qshm_add(store, JOB("g/held"), TRIGGER(.after = "g/cron"), QSHM_REPLACE, NULL);
        qshm_resume_all(store, NULL);
        qshm_remove_job(store, "many/20", NULL);
        qshm_run_now(store, "g/follower", NULL, NULL, NULL);
        the.now_ms = T0 + INT64_C(40) * 86400000;
        run_what_is_due(worker);
        qshm_worker_close(worker, NULL);
    }
    MUST(store_check_segment(store, NULL, NULL, &the.err));
    qshm_clear(store, NULL);
    MUST(store_check_segment(store, NULL, NULL, &the.err));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    qshm_store *store;
    size_t blows = size / sizeof(struct blow);
    if (!the.store)
        make_store();
    mend_store();
    for (size_t i = 0; i < blows && i < BLOWS_MAX; i++)
        strike((const struct blow *)data + i);

    if (open_store(QSHM_OPEN_VIEW, &store) == QSHM_OK)
        look(store);
    qshm_close(store);
    qshm_status status = open_store(QSHM_OPEN_EXISTING, &store);
    if (status == QSHM_OK)
        status = qshm_check(store, NULL, NULL, &the.err);
    if (!blows)
        MUST(status);
    if (status == QSHM_OK)
        work(store);
    qshm_close(store);
    return 0;
}
