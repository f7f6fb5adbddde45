/* Processes and threads: who may use which handle, who is woken, and who creates a store. */
#include "base/process.h"
#include "support/given.h"

#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define PATIENCE (30 * SECOND)

static const qshm_run *open_run;

static pthread_t when_thread_starts(void *(*body)(void *), void *argument)
{
    pthread_t thread;
    ck_assert_int_eq(pthread_create(&thread, NULL, body, argument), 0);
    return thread;
}

static void then_the_worker_is_not_ours(void)
{
    const qshm_run *run;
    size_t count;
    int fd;
    GIVES(QSHM_EMISUSE, qshm_claim(the.worker, 0, &run, &the.err));
    GIVES(QSHM_EMISUSE, qshm_acquire(the.worker, T0, 0, &run, 1, &count, &the.err));
    GIVES(QSHM_EMISUSE, qshm_worker_fd(the.worker, &fd, &the.err));
    GIVES(QSHM_EMISUSE, qshm_complete(open_run, NULL, &the.err));
    GIVES(QSHM_EMISUSE, qshm_run_guard(open_run, &fd, &the.err));
}

static void use_the_store_after_a_fork(void)
{
    then_the_worker_is_not_ours();
    OK(qshm_worker_close(the.worker, &the.err));
    the.worker = given_worker(the.store, "q");
    THEN_RUNS("g/1@0");
    when_closed();
}

STORE_TEST(a_child_can_use_the_store_but_not_its_parents_worker)
{
    given_many("g", 2, ONCE(NULL, 0));
    open_run = when_claimed();
    then_child_succeeds(when_forked(use_the_store_after_a_fork));
    OK(qshm_recover(the.store, &the.err));
    COMPLETE(open_run);
    ck_assert_uint_eq(seen_info().outcomes[QSHM_OUTCOME_OK], 2);
}

static void *misuse_the_worker(void *unused)
{
    then_the_worker_is_not_ours();
    GIVES(QSHM_EMISUSE, qshm_worker_close(the.worker, &the.err));
    ck_assert_int_eq(qshm_run_poll(open_run), QSHM_OUTCOME_RUNNING);
    return unused;
}

STORE_TEST(another_thread_cannot_use_a_worker)
{
    given_many("g", 2, ONCE(NULL, 0));
    open_run = when_claimed();
    pthread_join(when_thread_starts(misuse_the_worker, NULL), NULL);
    COMPLETE(open_run);
    THEN_RUNS("g/1@0");
}

static void *claim_and_end(void *worker)
{
    *(qshm_worker **)worker = given_worker(the.store, "q");
    return (void *)when_claimed_by(*(qshm_worker **)worker);
}

STORE_TEST(a_thread_that_ends_with_a_run_open_has_crashed)
{
    static qshm_worker *abandoned;
    ADD(JOB("g/j", .recover = true), ONCE(NULL, 0));
    pthread_join(when_thread_starts(claim_and_end, &abandoned), NULL);
    int dead = 0;
    FOR_EACH (item, QSHM_WORKERS, NULL)
        dead += !item.worker->alive;
    ck_assert_int_eq(dead, 1);
    OK(qshm_recover(the.store, &the.err));
    THEN_RUNS("g/j@0:recovery#2");
    ck_assert_uint_eq(seen_info().workers.used, 1);
}

enum { TIMES = 500 };
static _Atomic int starts[TIMES], inside, overlaps;

static void *work_until_all_have_run(void *unused)
{
    qshm_worker *worker = given_worker(the.store, "q");
    while (!starts[TIMES - 1]) {
        const qshm_run *run;
        qshm_status status = qshm_claim(worker, 5, &run, NULL);
        while (status == QSHM_OK) {
            overlaps += inside++ != 0;
            starts[run->scheduled_ms - 1]++;
            inside--;
            status = qshm_complete_and_claim(&run, NULL, 0, NULL);
        }
        GIVES(QSHM_NONE, status);
    }
    OK(qshm_worker_close(worker, NULL));
    return unused;
}

STORE_TEST(threads_that_share_a_handle_run_each_time_once_without_overlap)
{
    ADD(JOB("g/j"), TRIGGER(NULL, .start_ms = 1, .interval_ms = 1, .count = TIMES,
                            .misfire = QSHM_MISFIRE_IGNORE));
    pthread_t threads[8];
    for (int i = 0; i < 8; i++)
        threads[i] = when_thread_starts(work_until_all_have_run, NULL);
    for (int i = 0; i < 8; i++)
        pthread_join(threads[i], NULL);
    for (int i = 0; i < TIMES; i++)
        ck_assert_int_eq(starts[i], 1);
    ck_assert_int_eq(overlaps, 0);
}

static void *interrupt_soon(void *unused)
{
    usleep(20000);
    qshm_worker_interrupt(the.worker);
    return unused;
}

MEMORY_TEST(an_interrupt_ends_the_present_or_the_next_claim_only)
{
    const qshm_run *run;
    pthread_t thread = when_thread_starts(interrupt_soon, NULL);
    GIVES(QSHM_EINTR, qshm_claim(the.worker, QSHM_FOREVER, &run, &the.err));
    pthread_join(thread, NULL);

    given_many("g", 2, ONCE(NULL, 0));
    run = when_claimed();
    qshm_worker_interrupt(the.worker);
    GIVES(QSHM_EINTR, qshm_complete_and_claim(&run, NULL, 0, &the.err));
    ck_assert_ptr_null(run);
    THEN_RUNS("g/1@0");
}

MEMORY_TEST(a_claim_waits_as_long_as_it_is_told)
{
    const qshm_run *run;
    int64_t started_ms = clock_ms(CLOCK_MONOTONIC);
    GIVES(QSHM_NONE, qshm_claim(the.worker, 30, &run, &the.err));
    ck_assert_int_ge(clock_ms(CLOCK_MONOTONIC) - started_ms, 29);
}

static void *start_soon(void *unused)
{
    usleep(20000);
    qshm_start(the.store);
    return unused;
}

MEMORY_TEST(a_worker_on_standby_takes_a_fire_once_started)
{
    ADD(JOB("g/j"), ONCE(NULL, 0));
    qshm_standby(the.store);
    pthread_t thread = when_thread_starts(start_soon, NULL);
    const qshm_run *run;
    OK(qshm_claim(the.worker, PATIENCE, &run, &the.err));
    pthread_join(thread, NULL);
}

static pthread_barrier_t all_running;

static void *take_one_and_hold_it(void *unused)
{
    qshm_worker *worker = given_worker(the.store, "q");
    const qshm_run *run;
    OK(qshm_claim(worker, PATIENCE, &run, NULL));
    pthread_barrier_wait(&all_running);
    OK(qshm_complete(run, NULL, NULL));
    OK(qshm_worker_close(worker, NULL));
    return unused;
}

MEMORY_TEST(fires_at_one_instant_wake_as_many_sleepers)
{
    enum { SLEEPERS = 12 };
    given_real_clock();
    pthread_barrier_init(&all_running, NULL, SLEEPERS);
    pthread_t threads[SLEEPERS];
    for (int i = 0; i < SLEEPERS; i++)
        threads[i] = when_thread_starts(take_one_and_hold_it, NULL);
    usleep(30000);
    given_many("g", SLEEPERS, TRIGGER(NULL, .start_ms = clock_ms(CLOCK_REALTIME) + 30));
    for (int i = 0; i < SLEEPERS; i++)
        pthread_join(threads[i], NULL);
    ck_assert_uint_eq(seen_info().outcomes[QSHM_OUTCOME_OK], SLEEPERS);
}

static void add_a_job_soon(void)
{
    usleep(30000);
    ADD(JOB("g/added"), TRIGGER(NULL));
}

/* Claims as an event loop does, and fails if that takes many turns of it. */
static const qshm_run *when_the_loop_gets_a_run(int fd)
{
    for (int turn = 0; turn < 500; turn++) {
        const qshm_run *run = when_claimed_by(the.worker);
        if (run)
            return run;
        ck_assert_int_eq(poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, PATIENCE), 1);
    }
    ck_abort_msg("the descriptor is readable when nothing is due");
    return NULL;
}

MEMORY_TEST(a_descriptor_tells_an_event_loop_when_to_claim)
{
    given_real_clock();
    int fd, again;
    OK(qshm_worker_fd(the.worker, &fd, &the.err));
    OK(qshm_worker_fd(the.worker, &again, &the.err));
    ck_assert_int_eq(fd, again);
    ADD(JOB("g/timed"), TRIGGER(NULL, .start_ms = clock_ms(CLOCK_REALTIME) + 50));
    COMPLETE(when_the_loop_gets_a_run(fd));

    pid_t child = when_forked(add_a_job_soon);
    ck_assert_str_eq(when_the_loop_gets_a_run(fd)->job->key, "g/added");
    then_child_succeeds(child);
}

/* An idle worker also looks by itself now and then. This shows that it does not have to: it has
 * been called by the time the call that made work for it returns. */
#define THEN_CALLED_BY(call)                                                                       \
    do {                                                                                           \
        ck_assert_ptr_null(when_claimed_by(idle));                                                 \
        call;                                                                                      \
        ck_assert_int_eq(poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, 0), 1);             \
        COMPLETE(when_claimed_by(idle));                                                           \
    } while (0)

MEMORY_TEST(whatever_makes_work_calls_an_idle_worker_at_once)
{
    qshm_worker *idle = given_worker(the.store, "q");
    int fd;
    OK(qshm_worker_fd(idle, &fd, &the.err));
    THEN_CALLED_BY(ADD(JOB("g/j", .durable = true, .recover = true), ONCE(NULL, 0)));
    THEN_CALLED_BY(OK(qshm_run_now(the.store, "g/j", NULL, NULL, &the.err)));

    OK(qshm_pause_all(the.store, &the.err));
    ADD(NULL, ONCE("g/paused", 0, .job = "g/j"));
    THEN_CALLED_BY(OK(qshm_resume_all(the.store, &the.err)));

    ADD(NULL, ONCE("g/first", 0, .job = "g/j"));
    ADD(NULL, ONCE("g/second", 0, .job = "g/j"));
    const qshm_run *run = when_claimed();
    THEN_CALLED_BY(COMPLETE(run));

    ADD(NULL, ONCE("g/cut", 0, .job = "g/j"));
    when_claimed();
    THEN_CALLED_BY(when_worker_dies());

    OK(qshm_limit_queue(the.store, "q", 1, &the.err));
    given_many("limited", 3, ONCE(NULL, 0));
    run = when_claimed();
    THEN_CALLED_BY(COMPLETE(run));
    run = when_acquired(T0);
    THEN_CALLED_BY(OK(qshm_release(run, &the.err)));
    OK(qshm_worker_close(idle, &the.err));
}

static struct {
    _Atomic int creators;
} * race;

static void open_and_add(void)
{
    qshm_options options = given_options(QSHM_OPEN_OR_CREATE);
    options.jobs = 16;
    OK(qshm_open(the.dir, &options, &the.store, &the.err));
    race->creators += seen_info().created;
    ADD(JOB(given_text("g/%d", (int)getpid())), EVERY(NULL, 10));
    qshm_close(the.store);
}

static void when_eight_race_to_open(void)
{
    pid_t children[8];
    for (int i = 0; i < 8; i++)
        children[i] = when_forked(open_and_add);
    for (int i = 0; i < 8; i++)
        then_child_succeeds(children[i]);
    when_opened();
}

STORE_TEST(racing_creators_and_rebuilders_end_up_in_one_store)
{
    race = mmap(NULL, sizeof *race, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    for (int round = 1; round <= 5; round++) {
        when_closed();
        OK(qshm_destroy(the.dir, &the.err));
        when_eight_race_to_open();
        ck_assert(race->creators == round && seen_info().jobs.used == 8);

        when_closed();
        when_segment_is_removed();
        when_eight_race_to_open();
        ck_assert_uint_eq(seen_info().jobs.used, the.durability == QSHM_SYNC ? 16 : 8);
    }
}
