/* Death at every write. For each call that changes the store, a child is killed at one kill point
 * after another. What the survivor then sees must be what it would have seen had the child been
 * killed just before the call, or just after it.
 *
 * Where a call has more points than the quick form has time for, it takes a slice that QSHM_SEED
 * shifts. QSHM_LONG=1 takes them all. */
#include "base/killpoint.h"
#include "crash/death_calls.h"
#include "support/given.h"
#include "support/picture.h"

#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define JUST_BEFORE 0
#define JUST_AFTER LONG_MAX

enum aftermath { REPAIR, REPAIR_THEN_REBOOT, REBOOT };

static const struct death_call *call;
static long fatal_point;
static long *points_passed; /* shared with the child */

/* Runs before the tests are registered. */
__attribute__((constructor(101))) static void set_up(void)
{
    setenv("TMPDIR", "/dev/shm",
           1); /* a killed process loses no page cache: a disk adds only waiting */
    if (given_long_run())
        setenv("CK_TIMEOUT_MULTIPLIER", "30", 0);
}

static long seed(void)
{
    const char *text = getenv("QSHM_SEED");
    return text ? (long)(strtoul(text, NULL, 10) % INT_MAX) : 0;
}

/* The quick form gives each of the three slower tests its own third of the calls. */
#define SLOW_ROUNDS (given_long_run() ? DEATH_CALLS : (DEATH_CALLS + 2) / 3)

static int call_of_round(int round, int third)
{
    return given_long_run() ? round : (int)((3 * round + third + seed()) % DEATH_CALLS);
}

static void count_or_die(void)
{
    if (++*points_passed == fatal_point)
        raise(SIGKILL);
}

static void die_within(void (*body)(void))
{
    if (fatal_point != JUST_BEFORE) {
        killpoint_hook = count_or_die;
        body();
    }
    raise(SIGKILL);
}

static void make_the_call(void)
{
    if (call->prepare)
        call->prepare();
    die_within(call->make);
}

static void repair(void)
{
    OK(qshm_recover(the.store, &the.err));
}

static void make_the_repair(void)
{
    die_within(repair);
}

/* Returns the number of points that the child reached. */
static long when_killed_at(long point, void (*body)(void))
{
    if (!points_passed)
        points_passed =
            mmap(NULL, sizeof(long), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    *points_passed = 0;
    fatal_point = point;
    int status;
    waitpid(when_forked(body), &status, 0);
    if (!WIFSIGNALED(status) || WTERMSIG(status) != SIGKILL)
        ck_abort_msg("%s, point %ld: the child ended with status %#x", call->name, point, status);
    return *points_passed;
}

/* The point to try after `point`, so that about `budget` of `total` are tried. The last few, where
 * a call commits, are never left out. */
static long next_point(long point, long total, long budget)
{
    long stride = given_long_run() ? 1 : total / budget + 1, tail = total - budget / 3;
    if (!point)
        return 1 + seed() % stride;
    return point >= tail ? point + 1 : point + stride < tail ? point + stride : tail;
}

#define FOR_EACH_POINT(point, total, budget)                                                       \
    for (long(point) = 0; ((point) = next_point(point, total, budget)) <= (total);)

/* ---- One death ---- */

struct sight {
    char *unrepaired; /* what a reader saw before anyone took the lock */
    char *settled;
    long points;
};

static void forget(struct sight sight)
{
    free(sight.unrepaired);
    free(sight.settled);
}

/* The survivor has no worker, so that nothing but its own repair touches the store. */
static void dismiss_worker(void)
{
    OK(qshm_worker_close(the.worker, &the.err));
    the.worker = NULL;
}

static void given_scene(void)
{
    death_scene(call);
    dismiss_worker();
}

static void when_reopened(void)
{
    when_closed();
    the.store = given_handle(QSHM_OPEN_OR_CREATE);
}

static void when_the_host_reboots(void)
{
    when_closed();
    when_segment_is_removed();
    when_reopened();
}

static struct sight when_call_dies(long point)
{
    if (call->on_closed_store)
        when_closed();
    static char occasion[128];
    snprintf(occasion, sizeof occasion, "%s killed at point %ld:", call->name, point);
    the.occasion = occasion;
    struct sight sight = {.points = when_killed_at(point, make_the_call)};
    if (call->on_closed_store)
        when_reopened();
    sight.unrepaired = picture_of(the.store, false); /* the last event may await the repair */
    return sight;
}

static void when_settled(struct sight *sight, enum aftermath aftermath)
{
    if (aftermath == REBOOT)
        when_the_host_reboots();
    repair();
    then_check_passes();
    sight->settled = picture_of(the.store, true);
    if (aftermath == REPAIR_THEN_REBOOT) {
        /* Even a call that changes nothing waits until what it saw is on disk. */
        GIVES(QSHM_ENOTFOUND, qshm_remove_job(the.store, "g/none", &the.err));
        when_the_host_reboots();
        char *rebooted = picture_of(the.store, true);
        then_pictures_match(sight->settled, rebooted, "after a reboot");
        free(rebooted);
    }
}

/* ---- Judging it ---- */

static struct sight before, halfway, after;

static struct sight reference(long point, enum aftermath aftermath)
{
    given_scene();
    struct sight sight = when_call_dies(point);
    when_settled(&sight, aftermath);
    return sight;
}

static void given_references(int index, qshm_durability durability, enum aftermath aftermath)
{
    the.durability = durability;
    if (death_calls[index].halfway) {
        static struct death_call first_half;
        first_half = death_calls[index];
        first_half.make = first_half.halfway;
        call = &first_half;
        halfway = reference(JUST_AFTER, aftermath);
    }
    call = &death_calls[index];
    before = reference(JUST_BEFORE, aftermath);
    after = reference(JUST_AFTER, aftermath);
    bool shows = strcmp(before.unrepaired, after.unrepaired) != 0;
    ck_assert_msg(shows != call->leaves_no_trace, "%s does not do what it is here for", call->name);
    ck_assert_msg(after.points || durability == QSHM_MEMORY, "%s has no kill point", call->name);
}

static void then_before_or_after(const char *seen, const char *old, const char *new,
                                 const char *occasion)
{
    if (!strcmp(seen, old) || !strcmp(seen, new))
        return;
    const char *stray = picture_stray_line(seen, old, new);
    if (stray)
        ck_abort_msg("%s %s, the store has what it had neither before nor after: %s", the.occasion,
                     occasion, stray);
    then_pictures_match(new, seen, given_text("%s and half done", occasion));
}

/* Readers may see bulk work arrive, and the counts on jobs and calendars with it. */
static void then_each_trigger_is_before_or_after(const char *seen)
{
    const char *stray =
        picture_stray_line(strstr(seen, "\nstore "), before.unrepaired, after.unrepaired);
    if (stray)
        ck_abort_msg("%s a reader sees: %s", the.occasion, stray);
}

static void then_sight_is_right(struct sight sight)
{
    if (call->halfway && !strcmp(sight.settled, halfway.settled))
        return;
    if (call->in_steps)
        then_each_trigger_is_before_or_after(sight.unrepaired);
    else
        then_before_or_after(sight.unrepaired, before.unrepaired, after.unrepaired, "unrepaired");
    then_before_or_after(sight.settled, before.settled, after.settled, "repaired");
}

static void kill_at_each_point(int index, qshm_durability durability, enum aftermath aftermath,
                               long budget)
{
    given_references(index, durability, aftermath);
    if (given_long_run()) {
        printf("%ld kills: %s\n", after.points, call->name);
        fflush(stdout);
    }
    bool untouched = false;
    FOR_EACH_POINT (point, after.points, call->in_steps ? budget / 3 : budget) {
        if (!untouched)
            given_scene();
        struct sight sight = when_call_dies(point);
        when_settled(&sight, aftermath);
        then_sight_is_right(sight);
        untouched = aftermath == REPAIR && !call->prepare && !call->leaves_no_trace &&
                    !strcmp(sight.settled, before.settled);
        forget(sight);
    }
    when_destroyed();
}

TEST_TIMES(a_call_cut_short_is_done_or_undone, DEATH_CALLS)
{
    kill_at_each_point(_i, QSHM_MEMORY, REPAIR, 150);
}

TEST_TIMES(what_the_survivors_call_saw_is_on_disk, SLOW_ROUNDS)
{
    kill_at_each_point(call_of_round(_i, 0), QSHM_SYNC, REPAIR_THEN_REBOOT, 6);
}

TEST_TIMES(a_call_cut_short_by_a_reboot_is_done_or_undone, SLOW_ROUNDS)
{
    kill_at_each_point(call_of_round(_i, 1), QSHM_SYNC, REBOOT, 6);
}

TEST_TIMES(a_call_that_has_returned_survives_a_reboot, DEATH_CALLS)
{
    call = &death_calls[_i];
    the.durability = QSHM_SYNC;
    before = reference(JUST_AFTER, REPAIR);
    after = reference(JUST_AFTER, REBOOT);
    then_pictures_match(before.settled, after.settled, "after a reboot");
    when_destroyed();
}

/* The repairer's death changes nothing either: the outcome is that of an undisturbed repair. */
static void kill_the_repair_of(long point)
{
    given_scene();
    struct sight undisturbed = when_call_dies(point);
    long total = when_killed_at(JUST_AFTER, make_the_repair);
    when_settled(&undisturbed, REPAIR);
    FOR_EACH_POINT (repair_point, total, 3) {
        given_scene();
        struct sight sight = when_call_dies(point);
        when_killed_at(repair_point, make_the_repair);
        when_killed_at(repair_point / 2 + 1, make_the_repair);
        when_settled(&sight, REPAIR);
        then_pictures_match(undisturbed.settled, sight.settled,
                            given_text("with the repair killed at %ld", repair_point));
        forget(sight);
    }
    forget(undisturbed);
}

TEST_TIMES(a_repair_cut_short_is_finished_by_the_next, SLOW_ROUNDS)
{
    given_references(call_of_round(_i, 2), _i % 4 ? QSHM_MEMORY : QSHM_SYNC, REPAIR);
    for (long quarter = 3; !call->on_closed_store && quarter <= 4; quarter++)
        kill_the_repair_of(after.points * quarter / 4);
    when_destroyed();
}

/* ---- Making and unmaking a store ---- */

static void create_the_store(void)
{
    qshm_options options = given_options(QSHM_OPEN_OR_CREATE);
    options.jobs = 8;
    OK(qshm_open(the.dir, &options, &the.store, &the.err));
}

static void destroy_the_store(void)
{
    OK(qshm_destroy(the.dir, &the.err));
}

/* The name that the directory gives its segment, or "". */
static const char *segment_name(void)
{
    char name[128] = "";
    FILE *file = fopen(given_text("%s/segment", the.dir), "r");
    if (file) {
        if (fscanf(file, "%127s", name) != 1)
            name[0] = '\0';
        fclose(file);
    }
    return given_text("%s", name);
}

TEST_TIMES(a_creator_or_destroyer_that_dies_leaves_a_usable_directory_and_no_orphan, 4)
{
    static const struct death_call creation = {"creation", .make = create_the_store};
    static const struct death_call destruction = {"destruction", .make = destroy_the_store};
    call = _i / 2 ? &destruction : &creation;
    the.durability = _i % 2 ? QSHM_SYNC : QSHM_MEMORY;
    snprintf(the.dir, sizeof the.dir, "%s/store", test_dir());
    long point = 1;
    for (bool finished = false; !finished; point++) {
        if (call == &destruction) {
            create_the_store();
            when_closed();
        }
        finished = when_killed_at(point, make_the_call) < point;
        const char *orphan = segment_name();
        if (call == &destruction)
            qshm_destroy(the.dir, NULL); /* one that was cut short has to be repeated */
        create_the_store();
        ADD(JOB("g/j"), EVERY(NULL, 10));
        then_check_passes();
        when_closed();
        destroy_the_store();
        ck_assert_int_eq(shm_open(orphan, O_RDONLY, 0), -1);
    }
    ck_assert_int_gt(point, 2);
}
