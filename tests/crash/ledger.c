/* ledger.c - has one line for each scheduled time of each job, in memory that outlives workers. */
#include "crash/ledger.h"

#include "support/pool_rig.h"

#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define JOBS 24
#define TIMES (1 << 21)
#define RUNS_AHEAD 500 /* of the follower */
#define PREFIX "ledger/"

/* Each field but the last has one bit for each attempt. */
typedef struct {
    atomic_uchar begun, finished; /* say the jobs */
    unsigned char ok, crashed;    /* says the store */
    unsigned char skipped;
} line;

static struct {
    _Atomic uint64_t followed_run;
    _Atomic uint64_t inside[JOBS]; /* the run that entered last */
    atomic_int doubled, overlapped, early;
    line lines[JOBS][TIMES];
} * ledger;

static qshm_store *store;
static qshm_cursor *events;
static int64_t start_ms, step_ms;
static pid_t follower;

static bool may_overlap(int job)
{
    return job & 1;
}

static bool recovers(int job)
{
    return job & 2;
}

static int job_of(const char *key)
{
    return key && !strncmp(key, PREFIX, strlen(PREFIX))
               ? (int)strtol(key + strlen(PREFIX), NULL, 10)
               : -1;
}

static line *line_of(int job, int64_t scheduled_ms)
{
    int64_t since_ms = scheduled_ms - start_ms;
    if (since_ms < 0 || since_ms % step_ms || since_ms / step_ms >= TIMES)
        ck_abort_msg("job %d has the time %lld, off its grid", job, (long long)since_ms);
    return &ledger->lines[job][since_ms / step_ms];
}

static void write_in_ledger(qshm_call *call)
{
    const qshm_run *run = call->run;
    int job = job_of(run->job->key);
    line *own = line_of(job, run->scheduled_ms);
    unsigned char attempt = (unsigned char)(1 << (run->attempt - 1));
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    if (now.tv_sec * 1000 + now.tv_nsec / 1000000 < run->scheduled_ms)
        ledger->early++;
    if (atomic_fetch_or(&own->begun, attempt) & attempt)
        ledger->doubled++;
    ledger->inside[job] = run->id;
    if (run->id % 64 == 0) /* so that many kills find a run in progress */
        pause_us(300);
    while (run->id > ledger->followed_run + RUNS_AHEAD && kill(follower, 0) == 0)
        pause_us(200);
    if (!may_overlap(job) && ledger->inside[job] != run->id)
        ledger->overlapped++;
    own->finished |= attempt;
}

const qshm_handler ledger_handlers[] = {{.name = "ledger", .function = write_in_ledger}, {0}};

static const char *key_of(int job)
{
    static char key[32];
    snprintf(key, sizeof key, PREFIX "%d", job);
    return key;
}

void ledger_open(qshm_store *opened, int64_t interval_ms)
{
    static const qshm_misfire policies[] = {QSHM_MISFIRE_IGNORE, QSHM_MISFIRE_ONCE,
                                            QSHM_MISFIRE_DO_NOTHING};
    store = opened;
    ledger = rig_share(sizeof *ledger);
    follower = getpid();
    start_ms = rig_info(store).now_ms;
    step_ms = interval_ms;
    for (int i = 0; i < JOBS; i++) {
        qshm_job job = {.size = sizeof job,
                        .key = key_of(i),
                        .handler = "ledger",
                        .allow_overlap = may_overlap(i),
                        .recover = recovers(i)};
        qshm_trigger trigger = {.size = sizeof trigger,
                                .start_ms = start_ms,
                                .interval_ms = step_ms,
                                .misfire = policies[i / 4 % 3],
                                .misfire_threshold_ms = 20 * step_ms};
        RIG_OK(qshm_add(store, &job, &trigger, 0, &rig_error));
    }
    RIG_OK(qshm_list(store, QSHM_EVENTS, NULL, &events, &rig_error));
}

static void record_end(const qshm_event *event, int job)
{
    line *own = line_of(job, event->scheduled_ms);
    unsigned char attempt = (unsigned char)(1 << (event->attempt - 1));
    if ((own->ok | own->crashed) & attempt)
        ck_abort_msg("run %llu ended twice", (unsigned long long)event->run_id);
    if (event->outcome == QSHM_OUTCOME_OK)
        own->ok |= attempt;
    else if (event->outcome == QSHM_OUTCOME_CRASHED)
        own->crashed |= attempt;
}

void ledger_follow(void)
{
    uint64_t last = rig_info(store).last_event, run = ledger->followed_run;
    for (qshm_item item; qshm_cursor_next(events, &item, NULL) == QSHM_OK;) {
        const qshm_event *event = item.event;
        int job = job_of(event->job);
        if (event->missed)
            ck_abort_msg("the feed lost %llu events", (unsigned long long)event->missed);
        if (event->kind == QSHM_EVENT_FIRED)
            run = event->run_id;
        if (job >= 0 &&
            (event->kind == QSHM_EVENT_COMPLETED || event->kind == QSHM_EVENT_RECOVERED))
            record_end(event, job);
        for (int64_t i = 0; job >= 0 && event->kind == QSHM_EVENT_MISFIRED && i < event->skipped;
             i++)
            line_of(job, event->scheduled_ms + i * step_ms)->skipped++;
        if (event->sequence >= last)
            break;
    }
    ledger->followed_run = run;
}

bool ledger_is_settled(int64_t time_ms)
{
    ledger_follow();
    bool settled = rig_info(store).workers.used == rig_workers(store, NULL, 0);
    qshm_filter filter = {.size = sizeof filter, .extra_fires = true};
    qshm_cursor *cursor;
    RIG_OK(qshm_list(store, QSHM_TRIGGERS, &filter, &cursor, &rig_error));
    for (qshm_item item; qshm_cursor_next(cursor, &item, NULL) == QSHM_OK;)
        if (job_of(item.trigger->trigger->job) >= 0)
            settled &=
                item.trigger->cause == QSHM_CAUSE_SCHEDULE && item.trigger->next_fire_ms > time_ms;
    qshm_cursor_close(cursor);
    return settled;
}

static const char *fault_in(const line *own, int job)
{
    unsigned attempts = own->ok | own->crashed;
    if (own->skipped)
        return own->skipped > 1 || attempts || own->begun ? "skipped, and more" : NULL;
    if (!attempts)
        return "neither run, nor recorded as crashed or skipped";
    if (own->begun & ~attempts)
        return "run, but not recorded";
    if (own->ok & ~own->finished)
        return "recorded as ok, but not finished";
    if (attempts != (1U | (recovers(job) ? own->crashed << 1 : 0)) % (2U << QSHM_RECOVERIES_MAX))
        return "not attempted once, and again after just those crashes that ask for it";
    return NULL;
}

static void print_fault(void *context, const char *text)
{
    (void)context;
    fprintf(stderr, "%s\n", text);
}

void ledger_judge(void)
{
    ledger_follow();
    qshm_cursor_close(events);
    ck_assert_int_eq(ledger->doubled, 0);
    ck_assert_int_eq(ledger->overlapped, 0);
    ck_assert_int_eq(ledger->early, 0);
    for (int job = 0; job < JOBS; job++) {
        qshm_trigger_info *trigger;
        RIG_OK(qshm_get_trigger(store, key_of(job), &trigger, &rig_error));
        ck_assert_int_eq(trigger->state, QSHM_WAITING);
        const line *end = line_of(job, trigger->next_fire_ms);
        qshm_free(trigger);
        ck_assert(end > ledger->lines[job] && !end->begun);
        for (const line *own = ledger->lines[job]; own < end; own++)
            if (fault_in(own, job))
                ck_abort_msg("time %td of job %d was %s (begun %x, ok %x, crashed %x)",
                             own - ledger->lines[job], job, fault_in(own, job), own->begun, own->ok,
                             own->crashed);
    }
    RIG_OK(qshm_check(store, print_fault, NULL, &rig_error));
}
