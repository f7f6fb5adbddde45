/* pool_test.c - the worker loop and the prefork pool, through qshm_pool.h. */
#include "store/layout.h"
#include "support/pool_rig.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static qshm_store *store;
static qshm_loop *loop;
static struct {
    atomic_int calls, recoveries, declarations, events[QSHM_POOL_RECOVERING + 1];
    atomic_int pid, starts, leavings;
    atomic_bool release, refuse;
    _Atomic int64_t scheduled_ms[2];
} * seen;

static void given_a_store(void)
{
    store = rig_store(QSHM_MEMORY);
    seen = rig_share(sizeof *seen);
}

static void given_due(qshm_job job)
{
    job.size = sizeof job;
    job.handler = job.handler ?: "work";
    job.durable = true;
    qshm_trigger now = {.size = sizeof now, .misfire = QSHM_MISFIRE_IGNORE};
    RIG_OK(qshm_add(store, &job, &now, 0, &rig_error));
}

static uint64_t ended(qshm_outcome outcome)
{
    return rig_info(store).outcomes[outcome];
}

static bool last_message_has(const char *text)
{
    qshm_cursor *cursor;
    qshm_item item;
    RIG_OK(qshm_list(store, QSHM_RUNS, NULL, &cursor, &rig_error));
    RIG_OK(qshm_cursor_next(cursor, &item, &rig_error));
    bool has = item.run->message && strstr(item.run->message, text);
    qshm_cursor_close(cursor);
    return has;
}

#define HANDLER(f) ((qshm_handler[]){{.name = "work", .function = (f)}, {0}})

static void run_loop(const qshm_handler *handlers)
{
    RIG_OK(qshm_loop_open(store, handlers, NULL, NULL, &loop, &rig_error));
    RIG_OK(qshm_loop_run(loop, &rig_error));
    qshm_loop_close(loop);
}

/* ---- The loop ------------------------------------------------------------------------------ */

static void stop_loop(qshm_call *call)
{
    (void)call;
    seen->calls++;
    qshm_loop_stop(loop);
}

static void fail_with_context(qshm_call *call)
{
    call->result->outcome = QSHM_OUTCOME_FAILED;
    call->result->message = call->context;
    stop_loop(call);
}

TEST(a_job_goes_to_the_handler_of_its_name_and_others_are_left_alone)
{
    given_a_store();
    given_due((qshm_job){.key = "a", .handler = "unknown"});
    given_due((qshm_job){.key = "b", .handler = "second"});
    run_loop((qshm_handler[]){{"first", fail_with_context, "from first", NULL},
                              {"second", fail_with_context, "from second", NULL},
                              {0}});
    ck_assert(last_message_has("from second"));
    ck_assert_uint_eq(rig_info(store).fires, 1);
}

TEST(a_stopped_loop_records_its_run_and_takes_no_other)
{
    given_a_store();
    given_due((qshm_job){.key = "a"});
    given_due((qshm_job){.key = "b"});
    run_loop(HANDLER(stop_loop));
    ck_assert_uint_eq(ended(QSHM_OUTCOME_OK), 1);
    ck_assert_uint_eq(rig_info(store).fires, 1);
}

TEST(a_job_on_a_served_queue_with_no_handler_fails)
{
    given_a_store();
    given_due((qshm_job){.key = "a", .handler = "unknown", .queue = "work"});
    given_due((qshm_job){.key = "b"});
    run_loop(HANDLER(stop_loop));
    ck_assert_uint_eq(ended(QSHM_OUTCOME_FAILED), 1);
    ck_assert_int_eq(seen->calls, 1);
}

static void again_twice(qshm_call *call)
{
    stop_loop(call);
    if (seen->calls < 3)
        call->result->instruction = QSHM_THEN_REEXECUTE;
}

TEST(reexecute_calls_the_handler_again_in_the_same_run)
{
    given_a_store();
    given_due((qshm_job){.key = "a"});
    run_loop(HANDLER(again_twice));
    ck_assert_int_eq(seen->calls, 3);
    ck_assert_uint_eq(rig_info(store).fires, 1);
    ck_assert_uint_eq(ended(QSHM_OUTCOME_OK), 1);
}

static void again_for_ever(qshm_call *call)
{
    stop_loop(call);
    call->result->instruction = QSHM_THEN_REEXECUTE;
}

TEST(reexecute_ends_at_the_timeout)
{
    given_a_store();
    given_due((qshm_job){.key = "a", .timeout_ms = 20});
    run_loop(HANDLER(again_for_ever));
    ck_assert_uint_eq(ended(QSHM_OUTCOME_TIMEOUT), 1);
}

static void give_nonsense(qshm_call *call)
{
    stop_loop(call);
    call->result->outcome = QSHM_OUTCOME_SKIPPED;
}

TEST(a_result_that_the_store_refuses_fails_the_run)
{
    given_a_store();
    given_due((qshm_job){.key = "a"});
    run_loop(HANDLER(give_nonsense));
    ck_assert_uint_eq(ended(QSHM_OUTCOME_FAILED), 1);
    ck_assert(last_message_has("result was refused"));
}

static void expect_the_record(void *context)
{
    (void)context;
    ck_assert_uint_eq(ended(QSHM_OUTCOME_OK), 1);
    ck_assert_uint_eq(rig_info(store).fires, 1);
    stop_loop(NULL);
}

static void ask_for_afterwards(qshm_call *call)
{
    call->afterwards = expect_the_record;
}

TEST(afterwards_comes_between_one_record_and_the_next_claim)
{
    given_a_store();
    given_due((qshm_job){.key = "a"});
    given_due((qshm_job){.key = "b"});
    run_loop(HANDLER(ask_for_afterwards));
    ck_assert_int_eq(seen->calls, 1);
}

static void *stop_soon(void *unused)
{
    pause_us(20000);
    qshm_loop_stop(loop);
    return unused;
}

TEST(another_thread_stops_a_waiting_loop)
{
    given_a_store();
    const qshm_handler *handlers = HANDLER(stop_loop);
    RIG_OK(qshm_loop_open(store, handlers, NULL, NULL, &loop, &rig_error));
    pthread_t thread;
    ck_assert_int_eq(pthread_create(&thread, NULL, stop_soon, NULL), 0);
    RIG_OK(qshm_loop_run(loop, &rig_error));
    pthread_join(thread, NULL);
    qshm_loop_close(loop);
    ck_assert_uint_eq(rig_workers(store, NULL, 0), 0);
}

/* ---- The pool ------------------------------------------------------------------------------ */

static void hold(qshm_call *call)
{
    bool recovery = call->run->cause == QSHM_CAUSE_RECOVERY;
    seen->scheduled_ms[recovery] = call->run->scheduled_ms;
    seen->recoveries += recovery;
    seen->pid = getpid();
    seen->calls++;
    while (!seen->release && !recovery && qshm_run_poll(call->run) == QSHM_OUTCOME_RUNNING)
        pause_us(2000);
    if (qshm_run_poll(call->run) != QSHM_OUTCOME_RUNNING)
        call->result->outcome = qshm_run_poll(call->run);
}

static const struct {
    qshm_pool_options options;
    qshm_status status;
    const char *words;
} bad_options[] = {
    {{.size = 4}, QSHM_EINVAL, "size 4"},
    {{.size = sizeof(qshm_pool_options), .workers = 3, .max_workers = 2}, QSHM_EINVAL, "maximum"},
    {{.size = sizeof(qshm_pool_options), .workers = 5000}, QSHM_EINVAL, "4096"},
    {{.size = sizeof(qshm_pool_options), .workers = 300}, QSHM_EFULL, "256"},
};

TEST_EACH(bad_options_are_refused, bad_options)
{
    ck_assert_int_eq(qshm_pool_run(rig_dir(), HANDLER(hold), &bad_options[_i].options, &rig_error),
                     bad_options[_i].status);
    ck_assert_ptr_nonnull(strstr(rig_error.message, bad_options[_i].words));
}

TEST(a_pool_without_handlers_is_refused_and_leaves_signals_as_they_were)
{
    ck_assert(signal(SIGHUP, SIG_IGN) != SIG_ERR);
    ck_assert_int_eq(qshm_pool_run(rig_dir(), (qshm_handler[]){{0}}, NULL, NULL), QSHM_EINVAL);
    ck_assert(signal(SIGHUP, SIG_DFL) == SIG_IGN);
}

TEST(a_killed_worker_is_replaced_and_its_run_recovered)
{
    given_a_store();
    given_due((qshm_job){.key = "a", .recover = true});
    pid_t pool = rig_start(store, HANDLER(hold), (qshm_pool_options){.max_workers = 1});
    EVENTUALLY(seen->calls == 1);
    kill(seen->pid, SIGKILL);
    EVENTUALLY(ended(QSHM_OUTCOME_OK) == 1);
    rig_stop(pool);
    ck_assert_uint_eq(ended(QSHM_OUTCOME_CRASHED), 1);
    ck_assert_int_eq(seen->recoveries, 1);
    ck_assert(seen->scheduled_ms[0] == seen->scheduled_ms[1]);
    ck_assert_int_eq(rig_notes("killed by signal 9"), 1);
}

TEST(a_pool_grows_to_its_maximum_and_shrinks_again)
{
    given_a_store();
    for (char key[] = "a"; *key < 'h'; ++*key)
        given_due((qshm_job){.key = key});
    pid_t pool = rig_start(store, HANDLER(hold),
                           (qshm_pool_options){.workers = 2, .max_workers = 5, .shrink_ms = 1});
    EVENTUALLY(seen->calls == 5);
    pause_us(100000);
    ck_assert_uint_eq(rig_workers(store, NULL, 0), 5);
    seen->release = true;
    EVENTUALLY(ended(QSHM_OUTCOME_OK) == 7 && rig_workers(store, NULL, 0) == 2);
    rig_stop(pool);
    ck_assert_int_eq(rig_notes("worker"), 0);
}

static void die(qshm_call *call)
{
    (void)call;
    seen->calls++;
    _exit(3);
}

TEST(workers_that_die_young_are_replaced_ever_more_slowly)
{
    given_a_store();
    for (char key[] = "a"; *key < 'z'; ++*key)
        given_due((qshm_job){.key = key});
    int64_t began_ms = monotonic_ms();
    pid_t pool = rig_start(store, HANDLER(die), (qshm_pool_options){.max_workers = 1});
    EVENTUALLY(rig_notes("exited with status 3; it died young, so the next waits 400 ms"));
    ck_assert_int_ge(monotonic_ms() - began_ms, 50 + 100 + 200);
    rig_stop(pool);
}

TEST(one_signal_drains_and_a_second_cancels)
{
    given_a_store();
    given_due((qshm_job){.key = "a"});
    given_due((qshm_job){.key = "b"});
    pid_t pool = rig_start(store, HANDLER(hold), (qshm_pool_options){.max_workers = 1});
    EVENTUALLY(seen->calls == 1);
    kill(-pool, SIGINT); /* as a terminal sends it */
    EVENTUALLY(rig_notes("stopping"));
    pause_us(100000);
    ck_assert_int_eq(waitpid(pool, NULL, WNOHANG), 0);
    rig_stop(pool);
    ck_assert_uint_eq(ended(QSHM_OUTCOME_CANCELLED), 1);
    ck_assert_uint_eq(rig_info(store).fires, 1);
}

static void hold_heedlessly(qshm_call *call)
{
    (void)call;
    seen->calls++;
    for (int64_t end_ms = monotonic_ms() + RIG_PATIENCE_MS * 2; monotonic_ms() < end_ms;)
        pause_us(10000);
}

TEST(a_handler_that_ignores_the_cancellation_is_killed)
{
    given_a_store();
    given_due((qshm_job){.key = "a"});
    pid_t pool = rig_start(store, HANDLER(hold_heedlessly), (qshm_pool_options){.cancel_ms = 1});
    EVENTUALLY(seen->calls == 1);
    kill(pool, SIGTERM);
    EVENTUALLY(rig_notes("stopping"));
    pause_us(100000);
    rig_stop(pool);
    ck_assert_uint_eq(ended(QSHM_OUTCOME_CRASHED), 1);
}

TEST(workers_finish_and_leave_when_their_supervisor_dies)
{
    given_a_store();
    given_due((qshm_job){.key = "a"});
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    pid_t pool =
        rig_start(store, HANDLER(hold), (qshm_pool_options){.workers = 3, .max_workers = 3});
    EVENTUALLY(seen->calls == 1 && rig_workers(store, NULL, 0) == 3);
    kill(pool, SIGKILL);
    EVENTUALLY(rig_workers(store, NULL, 0) == 1);
    seen->release = true;
    EVENTUALLY(waitpid(-1, NULL, WNOHANG) < 0);
    ck_assert_uint_eq(ended(QSHM_OUTCOME_OK), 1);
    ck_assert_int_eq(rig_notes("supervisor"), 3);
}

static qshm_status count_declaration(void *context, qshm_store *opened, qshm_error *err)
{
    (void)context, (void)opened;
    seen->declarations++;
    return seen->refuse ? refuse(err, QSHM_EINVAL, "", "a bad definition") : QSHM_OK;
}

static void count_event(void *context, qshm_pool_event event)
{
    (void)context;
    seen->events[event]++;
}

static void count_worker(void *context, bool starting)
{
    (void)context;
    if (starting)
        seen->pid = getpid();
    ++*(starting ? &seen->starts : &seen->leavings);
}

TEST(each_worker_tells_of_its_start_and_of_an_orderly_end)
{
    given_a_store();
    pid_t pool = rig_start(store, HANDLER(hold),
                           (qshm_pool_options){.workers = 1, .on_worker = count_worker});
    EVENTUALLY(seen->starts == 1);
    kill(seen->pid, SIGKILL);
    EVENTUALLY(seen->starts == 2);
    rig_stop(pool);
    ck_assert_int_eq(seen->leavings, 1);
}

TEST(sighup_declares_again_and_an_error_then_is_only_logged)
{
    given_a_store();
    pid_t pool =
        rig_start(store, HANDLER(hold),
                  (qshm_pool_options){.declare = count_declaration, .on_event = count_event});
    EVENTUALLY(seen->events[QSHM_POOL_READY] == 1);
    ck_assert_uint_eq(rig_workers(store, NULL, 0), 4);
    seen->refuse = true;
    kill(-pool, SIGHUP);
    EVENTUALLY(seen->events[QSHM_POOL_READY] == 2);
    rig_stop(pool);
    ck_assert_int_eq(seen->declarations, 2);
    ck_assert_int_eq(rig_notes("a bad definition"), 1);
    ck_assert_int_eq(rig_notes("worker"), 0);
    ck_assert_int_eq(seen->events[QSHM_POOL_RELOADING], 1);
    ck_assert_int_eq(seen->events[QSHM_POOL_STOPPING], 1);
}

TEST(a_pool_finishes_its_runs_and_follows_a_retired_segment_into_the_next)
{
    store = rig_store(QSHM_SYNC);
    seen = rig_share(sizeof *seen);
    given_due((qshm_job){.key = "a"});
    pid_t pool = rig_start(store, HANDLER(hold), (qshm_pool_options){.declare = count_declaration});
    EVENTUALLY(seen->calls == 1);
    store->header->mapping.retired = true;
    qshm_close(store);
    seen->release = true;
    EVENTUALLY(seen->declarations == 2);
    store = rig_store(QSHM_SYNC);
    given_due((qshm_job){.key = "b"});
    EVENTUALLY(seen->calls == 2 && rig_workers(store, NULL, 0) == 4);
    rig_stop(pool);
    ck_assert_int_eq(rig_notes("worker"), 0);
}
