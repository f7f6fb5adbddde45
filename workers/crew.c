/* crew.c - keeps the right number of workers alive.
 * Invariant: a seat's pid is a child that has not been reaped, so it is safe to signal. */
#include "crew.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/param.h>
#include <sys/wait.h>
#include <unistd.h>

#define LONG_RUN_MS 20 /* more workers would not make shorter runs go faster */
#define YOUNG_MS 1000
#define FREE_DEATHS 2 /* early ones, before any backoff */
#define BACKOFF_MIN_MS 50L
#define BACKOFF_MAX_MS 5000

static loop_gauge *gauge_of(const pool_crew *crew, const crew_seat *seat)
{
    return &crew->plan.board->seats[seat - crew->seats].gauge;
}

static crew_seat *end_of(const pool_crew *crew)
{
    return crew->seats + crew->plan.seats;
}

const crew_seat *crew_find(const pool_crew *crew, pid_t pid)
{
    for (const crew_seat *seat = crew->seats; pid && seat < end_of(crew); seat++)
        if (seat->pid == pid)
            return seat;
    return NULL;
}

static int64_t back_off(crew_seat *seat, int64_t now_ms)
{
    int64_t pause_ms = 0;
    if (++seat->early_deaths > FREE_DEATHS)
        pause_ms = BACKOFF_MIN_MS << MIN(seat->early_deaths - FREE_DEATHS - 1, 16);
    pause_ms = MIN(pause_ms, BACKOFF_MAX_MS);
    seat->vacant_until_ms = now_ms + pause_ms;
    return pause_ms;
}

static void start(pool_crew *crew, crew_seat *seat, int64_t now_ms)
{
    loop_gauge *gauge = gauge_of(crew, seat);
    gauge->stop = false;
    gauge->runs = 0;
    sigset_t all, before;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &before);
    fflush(NULL);
    pid_t pid = fork();
    if (pid == 0) {
        qshm_close(crew->store);
        int status = member_main(&crew->plan, (uint32_t)(seat - crew->seats));
        fflush(NULL);
        _exit(status);
    }
    if (pid > 0) {
        *seat = (crew_seat){.pid = pid, .born_ms = now_ms, .early_deaths = seat->early_deaths};
        crew->alive++;
    } else {
        note(&crew->plan.notes, "could not start a worker: %s", strerror(errno));
        back_off(seat, now_ms);
    }
    sigprocmask(SIG_SETMASK, &before, NULL);
}

static void bury(pool_crew *crew, crew_seat *seat, int status, int64_t now_ms)
{
    loop_gauge *gauge = gauge_of(crew, seat);
    bool expected = status == 0 && (seat->dismissed || gauge->stop);
    int64_t pause_ms = 0;
    if (!expected && !gauge->runs && now_ms - seat->born_ms < YOUNG_MS)
        pause_ms = back_off(seat, now_ms);
    else
        seat->early_deaths = 0;
    if (!expected) {
        char backoff[64] = "";
        if (pause_ms)
            snprintf(backoff, sizeof backoff, "; it died young, so the next waits %d ms",
                     (int)pause_ms);
        note(&crew->plan.notes, "worker %d %s %d%s", seat->pid,
             WIFSIGNALED(status) ? "was killed by signal" : "exited with status",
             WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status), backoff);
    }
    gauge->state = LOOP_STARTING;
    seat->pid = 0;
    crew->alive--;
}

bool crew_reap(pool_crew *crew, int64_t now_ms)
{
    uint32_t alive_before = crew->alive;
    int status;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG | WUNTRACED | WCONTINUED)) > 0;) {
        crew_seat *seat = (crew_seat *)crew_find(crew, pid);
        if (!seat)
            continue;
        if (WIFSTOPPED(status))
            seat->stopped_ms = now_ms;
        else if (WIFCONTINUED(status))
            seat->stopped_ms = 0;
        else
            bury(crew, seat, status, now_ms);
    }
    return crew->alive < alive_before;
}

static void dismiss(pool_crew *crew, crew_seat *seat)
{
    loop_gauge *gauge = gauge_of(crew, seat);
    seat->dismissed = true;
    gauge->stop = true;
    if (gauge->state != LOOP_BUSY) /* a signal would cut short a handler's sleep or read */
        kill(seat->pid, SIGTERM);
    if (seat->stopped_ms)
        kill(seat->pid, SIGCONT);
}

void crew_dismiss_all(pool_crew *crew)
{
    for (crew_seat *seat = crew->seats; seat < end_of(crew); seat++)
        if (seat->pid)
            dismiss(crew, seat);
}

void crew_kill_all(pool_crew *crew)
{
    for (crew_seat *seat = crew->seats; seat < end_of(crew); seat++)
        if (seat->pid)
            kill(seat->pid, SIGKILL);
}

static uint32_t count_in_state(const pool_crew *crew, loop_state state)
{
    uint32_t count = 0;
    for (const crew_seat *seat = crew->seats; seat < end_of(crew); seat++)
        count += seat->pid && !seat->dismissed && !seat->stopped_ms &&
                 gauge_of(crew, seat)->state == state;
    return count;
}

bool crew_is_ready(const pool_crew *crew)
{
    return crew->alive && !count_in_state(crew, LOOP_STARTING);
}

static uint32_t room_in_store(const pool_crew *crew)
{
    qshm_info info = {.size = sizeof info};
    if (!crew->store || qshm_get_info(crew->store, &info, NULL) != QSHM_OK)
        return 0;
    return (uint32_t)(info.workers.limit - info.workers.used);
}

/* With none idle, adds one worker for each that has been on the same run since the last look. */
static void grow(pool_crew *crew, int64_t now_ms)
{
    uint32_t wanted = 0;
    for (crew_seat *seat = crew->seats; seat < end_of(crew); seat++) {
        uint32_t runs = gauge_of(crew, seat)->runs;
        wanted += seat->pid && crew->looked_ms && runs == seat->runs_seen;
        seat->runs_seen = runs;
    }
    crew->looked_ms = now_ms;
    if (!wanted)
        return;
    crew->needed_ms = now_ms;
    uint32_t room = room_in_store(crew);
    wanted = MIN(wanted, room);
    for (crew_seat *seat = crew->seats + crew->regulars; wanted && seat < end_of(crew); seat++) {
        if (!seat->pid && seat->vacant_until_ms <= now_ms) {
            start(crew, seat, now_ms);
            wanted--;
        }
    }
}

/* Leaves one worker idle, or the pool would grow again at once. */
static void shrink(pool_crew *crew, uint32_t idle)
{
    for (crew_seat *seat = crew->seats + crew->regulars; idle > 1 && seat < end_of(crew); seat++) {
        if (seat->pid && !seat->dismissed && gauge_of(crew, seat)->state == LOOP_IDLE) {
            dismiss(crew, seat);
            idle--;
        }
    }
}

int64_t crew_balance(pool_crew *crew, int64_t now_ms)
{
    int64_t next_ms = INT64_MAX;
    for (crew_seat *seat = crew->seats; seat < crew->seats + crew->regulars; seat++) {
        if (!seat->pid && seat->vacant_until_ms <= now_ms)
            start(crew, seat, now_ms);
        if (!seat->pid)
            next_ms = MIN(next_ms, seat->vacant_until_ms);
    }
    /* Ask for the bell before counting: a worker that turns busy in between then rings it. */
    atomic_bool *ring_when_full = &crew->plan.board->ring_when_full;
    *ring_when_full = crew->alive < crew->plan.seats;
    uint32_t idle = count_in_state(crew, LOOP_IDLE);
    if (idle || count_in_state(crew, LOOP_STARTING)) {
        crew->looked_ms = 0;
        if (now_ms - crew->needed_ms >= crew->shrink_ms)
            shrink(crew, idle);
        return next_ms;
    }
    if (crew->alive == crew->plan.seats) {
        crew->needed_ms = now_ms;
        return next_ms;
    }
    *ring_when_full = false;
    if (now_ms - crew->looked_ms >= LONG_RUN_MS)
        grow(crew, now_ms);
    return MIN(next_ms, crew->looked_ms + LONG_RUN_MS);
}
