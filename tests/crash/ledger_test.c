/* ledger_test.c - kills and stops real processes under load, and judges by the jobs' own ledger.
 *
 * QSHM_KILLS sets how many kills the two tortures make together. QSHM_SEED repeats their choices,
 * though not their timing. */
#include "crash/ledger.h"
#include "support/pool_rig.h"

#include <libgen.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define WORKERS 8
#define DEFAULT_KILLS 500
#define AIM_LOOKS 1500

static qshm_store *store;
static pid_t pool;
static long kills;

static long number_from(const char *variable, long otherwise)
{
    const char *text = getenv(variable);
    return text && *text ? strtol(text, NULL, 10) : otherwise;
}

static long one_of(long count)
{
    return random() % count;
}

static void start_pool(void)
{
    pool = rig_start(store, ledger_handlers,
                     (qshm_pool_options){.workers = WORKERS, .max_workers = WORKERS});
}

static void given_a_busy_pool(qshm_durability durability)
{
    srandom((unsigned)number_from("QSHM_SEED", 1));
    prctl(PR_SET_CHILD_SUBREAPER, 1); /* for the workers of a killed supervisor */
    store = rig_store(durability);
    ledger_open(store, durability == QSHM_SYNC ? 10 : 1);
    start_pool();
}

static pid_t any_worker(void)
{
    pid_t pids[WORKERS];
    size_t count = rig_workers(store, pids, WORKERS);
    return count ? pids[one_of(count < WORKERS ? (long)count : WORKERS)] : 0;
}

static void then_every_promise_was_kept(void)
{
    int64_t now_ms = rig_info(store).now_ms;
    /* A worker of this pool, not of one just killed, shows that it is ready for the signal. */
    EVENTUALLY(ledger_is_settled(now_ms) && getpgid(any_worker()) == pool);
    kill(pool, SIGTERM);
    EVENTUALLY((ledger_follow(), !rig_info(store).workers.used));
    rig_join(pool);
    EVENTUALLY(waitpid(-1, NULL, WNOHANG) < 0);
    ledger_judge();
}

/* ---- Victims, held by a pidfd: a bare pid may be a stranger's by the time it is used --------- */

static int seize(pid_t pid)
{
    int victim = pid > 0 ? (int)syscall(SYS_pidfd_open, pid, 0) : -1;
    if (victim >= 0 && getpgid(pid) != pool) {
        close(victim);
        return -1;
    }
    return victim;
}

static bool send_signal(int victim, int signal)
{
    return syscall(SYS_pidfd_send_signal, victim, signal, NULL, 0) == 0;
}

static bool has_ended(int victim, int wait_ms)
{
    return poll(&(struct pollfd){.fd = victim, .events = POLLIN}, 1, wait_ms) > 0;
}

static void strike(int victim, int signal)
{
    if (victim >= 0 && !has_ended(victim, 0) && send_signal(victim, signal)) {
        if (signal == SIGKILL) {
            kills++;
            ck_assert(has_ended(victim, RIG_PATIENCE_MS));
        } else {
            pause_us(one_of(3000));
            send_signal(victim, SIGCONT);
        }
    }
    if (victim >= 0)
        close(victim);
}

/* Returns 0 if it saw no worker with the lock. */
static pid_t worker_with_lock(void)
{
    pid_t holder = 0;
    for (int look = 0; look < AIM_LOOKS && (!holder || holder == pool); look++)
        holder = rig_info(store).lock_holder;
    return holder == pool ? 0 : holder;
}

static void strike_a_worker(int signal)
{
    ledger_follow();
    pid_t holder = 0;
    if (one_of(2))
        holder = worker_with_lock();
    else
        pause_us(one_of(1000));
    strike(seize(holder ?: any_worker()), signal);
}

static void kill_the_pool(bool workers_too)
{
    kill(workers_too ? -pool : pool, SIGKILL);
    kills++;
    ck_assert_int_eq(waitpid(pool, NULL, 0), pool);
    while (waitpid(-1, NULL, WNOHANG) > 0)
        continue;
    start_pool();
}

static int tool_output;

static pid_t start_tool(const char *const *argv)
{
    char self[PATH_MAX], path[PATH_MAX + 32];
    ck_assert_ptr_nonnull(realpath("/proc/self/exe", self));
    snprintf(path, sizeof path, "%s/../../bin/%s", dirname(self), argv[0]);
    setenv("QSHM_STORE", rig_dir(), 1);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    tool_output = memfd_create("output", MFD_CLOEXEC);
    posix_spawn_file_actions_adddup2(&actions, tool_output, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, tool_output, STDERR_FILENO);
    pid_t pid;
    ck_assert_msg(posix_spawn(&pid, path, &actions, NULL, (char *const *)argv, environ) == 0,
                  "could not start %s", path);
    posix_spawn_file_actions_destroy(&actions);
    return pid;
}

/* It must succeed, unless it is killed. */
static void await_tool(pid_t tool, const char *name)
{
    int status;
    char output[1000] = "";
    ck_assert_int_eq(waitpid(tool, &status, 0), tool);
    ck_assert_int_ge(pread(tool_output, output, sizeof output - 1, 0), 0);
    close(tool_output);
    kills += status == SIGKILL;
    ck_assert_msg(!status || status == SIGKILL, "%s ended with %#x: %s", name, status, output);
}

static void strike_a_tool(int signal)
{
    static const char *const tools[][4] = {
        {"qctl", "pause", "bystander"},
        {"qctl", "resume", "bystander"},
        {"qctl", "check"},
        {"qstat", "triggers", "--json"},
        {"qstat", "workers"},
        {"qstat"},
    };
    const char *const *argv = tools[one_of(sizeof tools / sizeof *tools)];
    pid_t tool = start_tool(argv);
    pause_us(one_of(4000));
    kill(tool, signal);
    if (signal == SIGSTOP) {
        pause_us(one_of(3000));
        kill(tool, SIGCONT);
    }
    await_tool(tool, argv[1] ?: argv[0]);
}

/* ---- The tests ----------------------------------------------------------------------------- */

TEST(killed_workers_lose_and_double_nothing)
{
    given_a_busy_pool(QSHM_MEMORY);
    int64_t began_ms = monotonic_ms();
    while (monotonic_ms() < began_ms + 3000 || rig_info(store).repairs < 10) {
        ck_assert_msg(monotonic_ms() < began_ms + 2 * RIG_PATIENCE_MS, "no kills inside the lock");
        strike_a_worker(SIGKILL);
    }
    then_every_promise_was_kept();
    ck_assert_uint_gt(rig_info(store).outcomes[QSHM_OUTCOME_CRASHED], 0);
}

static const qshm_durability durabilities[] = {QSHM_MEMORY, QSHM_SYNC};

TEST_EACH(any_process_may_be_killed_or_stopped, durabilities)
{
    given_a_busy_pool(durabilities[_i]);
    qshm_job bystander = {.size = sizeof bystander, .key = "bystander", .handler = "unserved"};
    qshm_trigger hourly = {.size = sizeof hourly, .interval_ms = 3600000};
    RIG_OK(qshm_add(store, &bystander, &hourly, 0, &rig_error));
    long wanted = (number_from("QSHM_KILLS", DEFAULT_KILLS) + 1) / 2;
    while (kills < wanted) {
        int signal = one_of(5) ? SIGKILL : SIGSTOP;
        long target = one_of(100);
        if (target >= 7)
            strike_a_worker(signal);
        else if (target >= 2)
            strike_a_tool(signal);
        else if (signal == SIGKILL)
            kill_the_pool(target == 0);
        else
            strike(seize(pool), SIGSTOP);
    }
    then_every_promise_was_kept();
    qshm_info info = rig_info(store);
    printf("%s: %ld kills, %llu repairs, %llu fires, %llu crashed runs\n",
           qshm_word(QSHM_WORDS_DURABILITY, (int)info.durability), kills,
           (unsigned long long)info.repairs, (unsigned long long)info.fires,
           (unsigned long long)info.outcomes[QSHM_OUTCOME_CRASHED]);
    fflush(stdout);
}

static bool is_stopped(pid_t pid)
{
    char text[512] = "";
    snprintf(text, sizeof text, "/proc/%d/stat", pid);
    FILE *file = fopen(text, "r");
    bool stopped = file && fgets(text, sizeof text, file) && strstr(text, ") T ");
    if (file)
        fclose(file);
    return stopped;
}

/* Stops workers until one is caught with the lock. */
static bool catch_a_holder(pid_t *pid, int *victim)
{
    ledger_follow();
    *victim = seize(*pid = worker_with_lock() ?: any_worker());
    if (*victim < 0)
        return false;
    send_signal(*victim, SIGSTOP);
    EVENTUALLY(is_stopped(*pid));
    if (rig_info(store).lock_holder == *pid)
        return true;
    send_signal(*victim, SIGCONT);
    close(*victim);
    return false;
}

TEST_EACH(a_stopped_holder_of_the_lock_is_named_then_killed_and_replaced, durabilities)
{
    given_a_busy_pool(durabilities[_i]);
    qshm_store *impatient;
    qshm_options options = {.size = sizeof options, .timeout_ms = 50};
    RIG_OK(qshm_open(rig_dir(), &options, &impatient, &rig_error));
    pid_t holder;
    int victim;
    EVENTUALLY((ledger_follow(), rig_workers(store, NULL, 0) == WORKERS));
    kill(pool, SIGTSTP); /* or it might be done with the holder before we are */
    EVENTUALLY(is_stopped(pool));
    EVENTUALLY(catch_a_holder(&holder, &victim));

    char name[16];
    snprintf(name, sizeof name, "%d", holder);
    ck_assert_int_ne(qshm_limit_queue(impatient, "unserved", 1, &rig_error), QSHM_OK);
    ck_assert_msg(strstr(rig_error.message, name), "%s", rig_error.message);
    qshm_close(impatient);
    await_tool(start_tool((const char *[]){"qstat", NULL}), "qstat");

    kill(pool, SIGCONT);
    ck_assert(has_ended(victim, RIG_PATIENCE_MS));
    EVENTUALLY((ledger_follow(), rig_workers(store, NULL, 0) == WORKERS));
    ck_assert_int_eq(rig_notes("is stopped and holds the store's lock"), 1);
    then_every_promise_was_kept();
}

static void do_nothing(qshm_call *call)
{
    (void)call;
}

/* A sleeper that is killed or stopped as it is woken swallows the wake-up. */
TEST(a_fire_is_taken_although_the_worker_woken_for_it_is_not_there)
{
    store = rig_store(QSHM_MEMORY);
    qshm_job job = {
        .size = sizeof job, .key = "a", .handler = "a", .durable = true, .allow_overlap = true};
    RIG_OK(qshm_add(store, &job, NULL, 0, &rig_error));
    pool = rig_start(store, (qshm_handler[]){{.name = "a", .function = do_nothing}, {0}},
                     (qshm_pool_options){.workers = 3, .max_workers = 3});
    long rounds = 8 + number_from("QSHM_KILLS", 0) / 1000;
    for (long round = 0; round < rounds; round++) {
        pid_t pids[3];
        EVENTUALLY(rig_workers(store, pids, 3) == 3);
        pause_us(5000);
        int victims[] = {seize(pids[round % 3]), seize(pids[(round + 1) % 3])};
        int signal = round % 2 ? SIGKILL : SIGSTOP;
        RIG_OK(qshm_run_now(store, "a", NULL, NULL, &rig_error));
        for (int i = 0; i < 2; i++)
            send_signal(victims[i], signal);
        EVENTUALLY(rig_info(store).fires == (uint64_t)round + 1);
        for (int i = 0; i < 2; i++) {
            send_signal(victims[i], SIGCONT);
            close(victims[i]);
        }
    }
    rig_stop(pool);
}
