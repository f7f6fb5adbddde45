/* pool.c - the supervisor: turns signals and deaths into changes of the crew, and into recovery.
 * Invariant: it never waits long for the store, since it may have to kill the lock's holder.
 * After its death: each worker finishes its run, says so and exits. */
#include "crew.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#define DEFAULT_WORKERS 4
#define DEFAULT_MAX_WORKERS 64
#define DEFAULT_SHRINK_MS 5000
#define DEFAULT_CANCEL_MS 10000
#define ROUND_MS 500
#define STARTUP_POLL_MS 5
#define STORE_PATIENCE_MS 100
#define STOPPED_HOLDER_MS 1000
#define ECHO_MS 50 /* `timeout` and the like signal both a process and its group */

typedef enum { STARTING, RUNNING, DRAINING, CANCELLING } pool_phase;

typedef struct {
    pool_crew crew;
    qshm_pool_options options;
    char dir[PATH_MAX];
    pool_phase phase;
    int64_t phase_ms; /* when it began */
    int64_t next_round_ms;
} supervisor;

/* ---- Signals become flags ------------------------------------------------------------------ */

static const int handled[] = {SIGTERM, SIGINT, SIGHUP, SIGTSTP, SIGCHLD};
#define HANDLED (sizeof handled / sizeof *handled)

static atomic_bool pending[NSIG];
static int bell;

static void on_signal(int number)
{
    int saved_errno = errno;
    pending[number == SIGINT ? SIGTERM : number] = true;
    eventfd_write(bell, 1);
    errno = saved_errno;
}

static bool take_signal(int number)
{
    return atomic_exchange(&pending[number], false);
}

typedef struct {
    struct sigaction actions[HANDLED];
    sigset_t mask;
} signal_state;

static void handle_signals(signal_state *before)
{
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART};
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < HANDLED; i++) {
        pending[handled[i]] = false;
        sigaction(handled[i], &action, &before->actions[i]);
        sigaddset(&set, handled[i]);
    }
    sigprocmask(SIG_UNBLOCK, &set, &before->mask);
}

static void restore_signals(const signal_state *before)
{
    sigprocmask(SIG_SETMASK, &before->mask, NULL);
    for (size_t i = 0; i < HANDLED; i++)
        sigaction(handled[i], &before->actions[i], NULL);
}

/* ---- The store ----------------------------------------------------------------------------- */

static void announce(const supervisor *pool, qshm_pool_event event)
{
    if (pool->options.on_event)
        pool->options.on_event(pool->options.context, event);
}

static bool attach(supervisor *pool)
{
    qshm_options impatient = pool->crew.plan.store_options;
    impatient.timeout_ms = STORE_PATIENCE_MS;
    qshm_store *store;
    pool->crew.store = qshm_open(pool->dir, &impatient, &store, NULL) == QSHM_OK ? store : NULL;
    return pool->crew.store;
}

static qshm_status declare(const supervisor *pool, qshm_store *store, qshm_error *err)
{
    const qshm_pool_options *options = &pool->options;
    return options->declare ? options->declare(options->context, store, err) : QSHM_OK;
}

static void declare_again(const supervisor *pool)
{
    const pool_plan *plan = &pool->crew.plan;
    if (!pool->options.declare)
        return;
    qshm_store *store;
    qshm_error err = {0};
    qshm_status status = qshm_open(plan->dir, &plan->store_options, &store, &err);
    if (status == QSHM_OK) {
        status = declare(pool, store, &err);
        qshm_close(store);
    }
    if (status != QSHM_OK)
        note(&plan->notes, "could not declare the jobs again: %s", err.message);
}

/* Being its parent, we know that it is stopped. A holder that merely takes long is left alone. */
static void kill_stopped_holder(const supervisor *pool, int64_t now_ms)
{
    qshm_info info = {.size = sizeof info};
    if (qshm_get_info(pool->crew.store, &info, NULL) != QSHM_OK)
        return;
    const crew_seat *seat = crew_find(&pool->crew, info.lock_holder);
    if (seat && seat->stopped_ms && now_ms - seat->stopped_ms >= STOPPED_HOLDER_MS) {
        note(&pool->crew.plan.notes, "worker %d is stopped and holds the store's lock; killing it",
             seat->pid);
        kill(seat->pid, SIGKILL);
    }
}

static void cancel_runs(const supervisor *pool)
{
    qshm_store *store = pool->crew.store;
    qshm_filter running = {.size = sizeof running, .running = true};
    qshm_cursor *cursor;
    if (qshm_list(store, QSHM_RUNS, &running, &cursor, NULL) != QSHM_OK)
        return;
    for (qshm_item item; qshm_cursor_next(cursor, &item, NULL) == QSHM_OK;)
        if (crew_find(&pool->crew, item.run->pid) &&
            qshm_cancel(store, item.run->job, item.run->run_id, NULL, NULL) == QSHM_ETIMEOUT)
            break;
    qshm_cursor_close(cursor);
}

/* Whatever fails here is tried again in the next round. */
static void do_round(supervisor *pool, int64_t now_ms)
{
    pool_crew *crew = &pool->crew;
    pool->next_round_ms = now_ms + ROUND_MS;
    announce(pool, QSHM_POOL_RECOVERING);
    if (!crew->store) {
        if (!attach(pool))
            return;
        note(&crew->plan.notes, "the store is open again");
        declare_again(pool);
    }
    kill_stopped_holder(pool, now_ms);
    if (pool->phase == CANCELLING)
        cancel_runs(pool);
    qshm_error err;
    if (needs_reopening(qshm_recover(crew->store, &err))) {
        note(&crew->plan.notes, "%s", err.message);
        qshm_close(crew->store);
        crew->store = NULL;
    }
}

/* ---- The main loop ------------------------------------------------------------------------- */

static void enter(supervisor *pool, pool_phase phase, int64_t now_ms)
{
    pool->phase = phase;
    pool->phase_ms = now_ms;
}

static void obey_signals(supervisor *pool, int64_t now_ms)
{
    const notebook *notes = &pool->crew.plan.notes;
    if (take_signal(SIGTSTP))
        kill(getpid(), SIGSTOP); /* here, where it holds no lock */
    if (pool->phase == RUNNING && take_signal(SIGHUP)) {
        announce(pool, QSHM_POOL_RELOADING);
        declare_again(pool);
        announce(pool, QSHM_POOL_READY);
    }
    if (!take_signal(SIGTERM))
        return;
    if (pool->phase < DRAINING) {
        enter(pool, DRAINING, now_ms);
        crew_dismiss_all(&pool->crew);
        note(notes, "stopping once the runs in progress have ended; a second signal cancels them");
        announce(pool, QSHM_POOL_STOPPING);
    } else if (pool->phase == DRAINING && now_ms - pool->phase_ms >= ECHO_MS) {
        enter(pool, CANCELLING, now_ms);
        note(notes, "cancelling the runs in progress");
        pool->next_round_ms = now_ms;
    }
}

static void sleep_until(int64_t wake_ms)
{
    int64_t left_ms = wake_ms - monotonic_ms();
    eventfd_t rings;
    if (poll(&(struct pollfd){.fd = bell, .events = POLLIN}, 1, (int)MAX(left_ms, 0)) > 0)
        eventfd_read(bell, &rings);
}

static void supervise(supervisor *pool)
{
    pool_crew *crew = &pool->crew;
    for (;;) {
        int64_t now_ms = monotonic_ms();
        obey_signals(pool, now_ms);
        bool deaths = take_signal(SIGCHLD) && crew_reap(crew, now_ms);
        if (deaths || now_ms >= pool->next_round_ms)
            do_round(pool, now_ms);
        int64_t wake_ms = pool->next_round_ms;
        if (pool->phase < DRAINING) {
            int64_t balance_ms = crew_balance(crew, monotonic_ms());
            wake_ms = MIN(wake_ms, balance_ms);
        } else if (!crew->alive) {
            return;
        }
        if (pool->phase == STARTING) {
            wake_ms = MIN(wake_ms, now_ms + STARTUP_POLL_MS);
            if (crew_is_ready(crew)) {
                enter(pool, RUNNING, now_ms);
                announce(pool, QSHM_POOL_READY);
            }
        }
        if (pool->phase == CANCELLING && now_ms - pool->phase_ms >= pool->options.cancel_ms)
            crew_kill_all(crew);
        sleep_until(wake_ms);
    }
}

/* ---- Setting up ---------------------------------------------------------------------------- */

static void log_to_stderr(void *context, const char *text)
{
    (void)context;
    fprintf(stderr, "%s: %s\n", program_invocation_short_name, text);
}

static qshm_status read_options(qshm_pool_options *options, const qshm_pool_options *given,
                                qshm_error *err)
{
    if (given) {
        bool known = given->size >= sizeof *given && given->size <= 4096;
        for (size_t i = sizeof *given; known && i < given->size; i++)
            known = !((const char *)given)[i];
        if (!known)
            return refuse(err, QSHM_EINVAL, "Set .size to its sizeof and zero what you do not use.",
                          "qshm_pool_options has the unknown size %u", given->size);
        *options = *given;
    }
    if (!options->max_workers)
        options->max_workers = MAX(options->workers, DEFAULT_MAX_WORKERS);
    options->workers = options->workers ?: MIN(options->max_workers, DEFAULT_WORKERS);
    options->shrink_ms = options->shrink_ms ?: DEFAULT_SHRINK_MS;
    options->cancel_ms = options->cancel_ms ?: DEFAULT_CANCEL_MS;
    options->log = options->log ?: log_to_stderr;
    if (options->workers > options->max_workers)
        return refuse(err, QSHM_EINVAL, "Raise the maximum, or ask for fewer.",
                      "%u workers are more than the maximum of %u", options->workers,
                      options->max_workers);
    if (options->max_workers > QSHM_POOL_WORKERS_MAX)
        return refuse(err, QSHM_EINVAL, "Run several pools.",
                      "%u workers are more than the %d that a pool can have", options->max_workers,
                      QSHM_POOL_WORKERS_MAX);
    return QSHM_OK;
}

/* Meets now the errors that every worker would meet, and pins down which store is meant. */
static qshm_status try_out(supervisor *pool, qshm_store *store, qshm_error *err)
{
    qshm_info info = {.size = sizeof info};
    qshm_status status = qshm_get_info(store, &info, err);
    if (status != QSHM_OK)
        return status;
    if (!realpath(info.dir, pool->dir))
        return refuse(err, QSHM_ESYSTEM, "", "could not resolve %s: %s", info.dir, strerror(errno));
    if (pool->options.workers > info.workers.limit)
        return refuse(err, QSHM_EFULL,
                      "Ask for fewer, or enlarge the store with \"qctl resize --workers N\".",
                      "%u workers are more than the %u that the store has room for",
                      pool->options.workers, (unsigned)info.workers.limit);
    qshm_loop *loop;
    status = qshm_loop_open(store, pool->crew.plan.handlers, NULL, NULL, &loop, err);
    qshm_loop_close(loop);
    return status;
}

static qshm_status open_store(supervisor *pool, const char *dir, qshm_error *err)
{
    const qshm_options *given = pool->options.store;
    qshm_store *store;
    qshm_status status = qshm_open(dir, given, &store, err);
    if (status != QSHM_OK)
        return status;
    qshm_options *again = &pool->crew.plan.store_options;
    if (given)
        memcpy(again, given, MIN(given->size, sizeof *again));
    again->size = sizeof *again;
    again->mode = QSHM_OPEN_EXISTING;
    status = try_out(pool, store, err);
    if (status == QSHM_OK)
        status = declare(pool, store, err);
    if (status == QSHM_OK)
        attach(pool); /* or else in a later round */
    qshm_close(store);
    return status;
}

qshm_status qshm_pool_run(const char *dir, const qshm_handler *handlers,
                          const qshm_pool_options *options, qshm_error *err)
{
    supervisor pool = {0};
    qshm_status status = read_options(&pool.options, options, err);
    if (status != QSHM_OK)
        return status;
    uint32_t seats = pool.options.max_workers;
    size_t board_size = sizeof(pool_board) + seats * sizeof *((pool_board *)NULL)->seats;
    pool_board *board =
        mmap(NULL, board_size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    pool.crew = (pool_crew){
        .plan = {.dir = pool.dir,
                 .handlers = handlers,
                 .notes = {.log = pool.options.log, .context = pool.options.context},
                 .on_worker = pool.options.on_worker,
                 .supervisor = getpid(),
                 .bell = bell,
                 .seats = seats,
                 .board = board},
        .seats = calloc(seats, sizeof(crew_seat)),
        .regulars = pool.options.workers,
        .shrink_ms = pool.options.shrink_ms,
    };
    if (board == MAP_FAILED || bell < 0 || !pool.crew.seats) {
        status = refuse(err, QSHM_ESYSTEM, "", "could not set up a pool: %s", strerror(errno));
    } else {
        signal_state before;
        handle_signals(&before);
        status = open_store(&pool, dir, err);
        if (status == QSHM_OK)
            supervise(&pool);
        restore_signals(&before);
    }
    qshm_close(pool.crew.store);
    free(pool.crew.seats);
    if (bell >= 0)
        close(bell);
    if (board != MAP_FAILED)
        munmap(board, board_size);
    return status;
}
