/* A seeded simulation on a virtual clock. Each random op is done to a store and to the model, and
 * all that can then be seen must agree. It goes in episodes, each with a new store and the next
 * seed; odd seeds have a `sync` store. QSHM_SEED is the first seed, and QSHM_STEPS the length. */
#include "crash/model.h"
#include "crash/player.h"
#include "support/given.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define EPISODE_STEPS 5000
#define QUICK_STEPS 40000
#define CHECK_EVERY 50

static const struct {
    const char *name;
    uint32_t weight;
} kinds[OP_KINDS] = {
    [OP_ADD] = {"add", 130},
    [OP_REMOVE_JOB] = {"remove job", 12},
    [OP_REMOVE_TRIGGER] = {"remove trigger", 20},
    [OP_PAUSE] = {"pause", 20},
    [OP_RESUME] = {"resume", 60},
    [OP_RESET_JOB] = {"reset", 20},
    [OP_LIMIT] = {"limit", 8},
    [OP_RUN_NOW] = {"run now", 15},
    [OP_CANCEL] = {"cancel", 10},
    [OP_CLEAR] = {"clear", 1},
    [OP_CLAIM] = {"claim", 200},
    [OP_ACQUIRE] = {"acquire", 60},
    [OP_FIRE] = {"fire", 80},
    [OP_RELEASE] = {"release", 15},
    [OP_COMPLETE] = {"complete", 250},
    [OP_CLOCK] = {"clock", 100},
    [OP_CLOSE_WORKER] = {"close worker", 20},
    [OP_VISIT] = {"visit", 3},
    [OP_REBOOT] = {"reboot", 3},
    [OP_COMPACT] = {"compact", 1},
};

static uint64_t dice;
static struct model model;
static long statuses[OP_KINDS][QSHM_ESYSTEM + 1], causes[QSHM_CAUSE_RECOVERY + 1];

__attribute__((constructor)) static void set_up(void)
{
    setenv("TMPDIR", "/dev/shm", 1); /* a killed process loses no page cache */
}

/* ---- Choosing ops ---- */

static int below(int bound)
{
    return (int)given_random(&dice, (uint32_t)bound);
}

static bool one_in(int chances)
{
    return !below(chances);
}

/* C leaves the order of an initialiser's calls open, so each draw here is a statement. */
static struct job_terms random_job(int key)
{
    int bits = below(16);
    struct job_terms job = {key, bits & 1, bits & 2, bits & 4, bits & 8, .retries = below(4)};
    job.queue = below(QUEUES);
    job.data = below(65536);
    return job;
}

static struct trigger_terms random_trigger(int key, int job)
{
    static const qshm_misfire policies[] = {QSHM_MISFIRE_ONCE, QSHM_MISFIRE_ONCE,
                                            QSHM_MISFIRE_IGNORE, QSHM_MISFIRE_DO_NOTHING};
    static const int seconds[] = {0, 0, 1, 2, 3, 5, 10, 30};
    struct trigger_terms trigger = {key, job, .leader = NO_ONE, .data = below(65536)};
    trigger.priority = 4 + below(3);
    if (key < 2 && one_in(2)) {
        trigger.leader = (job + 1 + below(JOBS - 1)) % JOBS;
        trigger.after_on = below(3);
        return trigger;
    }
    trigger.start_ms = (model.now_ms / SECOND - 8 + below(16)) * SECOND;
    trigger.interval_ms = seconds[below(8)] * SECOND;
    trigger.misfire = policies[below(4)];
    trigger.as_cron = trigger.interval_ms && one_in(3);
    trigger.count = trigger.interval_ms && !trigger.as_cron && one_in(2) ? 1 + below(6) : 0;
    return trigger;
}

static void fill_in_addition(struct op *op)
{
    op->pairs = one_in(5) ? 2 : 1;
    op->padded = op->pairs > 1 && one_in(6);
    op->replace = !one_in(4);
    for (int i = 0; i < op->pairs; i++) {
        int job = (op->job + i) % JOBS, parts = below(5);
        op->jobs[i] = random_job(parts < 3 ? job : NO_ONE);
        op->triggers[i] = random_trigger((op->trigger + i) % TRIGGERS, job);
        if (!parts)
            op->triggers[i].key = NO_ONE;
    }
}

static int64_t random_time(void)
{
    int64_t second = model.now_ms / SECOND * SECOND;
    switch (below(40)) {
    case 0: /* a suspend */
        return second + below(600) * SECOND;
    case 1: /* the clock is set back */
        return second - below(60) * SECOND;
    case 2:
    case 3:
        return second + SECOND - 1;
    default:
        return second + (1 + below(2)) * SECOND;
    }
}

/* Picks a run slot in that state, if there is one. The last few are the visitor's. */
static bool pick_run(struct op *op, unsigned state)
{
    for (int tries = 0; tries < RUNS; tries++) {
        op->run = (op->run + 1) % (RUNS - VISITOR_RUNS);
        if (model.runs[op->run].state == state)
            return true;
    }
    return false;
}

static void fill_in_ending(struct op *op)
{
    static const qshm_instruction rare[] = {QSHM_THEN_COMPLETE_ALL_TRIGGERS,
                                            QSHM_THEN_ERROR_ALL_TRIGGERS, QSHM_THEN_DELETE_TRIGGER,
                                            QSHM_THEN_COMPLETE_TRIGGER, QSHM_THEN_ERROR_TRIGGER};
    bool scheduled = model.sources[model.runs[op->run].source].cause == QSHM_CAUSE_SCHEDULE;
    op->outcome = one_in(2) ? QSHM_OUTCOME_OK : below(QSHM_OUTCOME_CRASHED);
    op->instruction = one_in(25) ? rare[below(scheduled ? 5 : 2)] : QSHM_THEN_NOTHING;
    op->and_claim = one_in(3);
}

/* False if the op makes no sense just now. */
static bool fill_in(struct op *op)
{
    switch (op->kind) {
    case OP_ADD:
        fill_in_addition(op);
        return true;
    case OP_LIMIT:
        op->number = below(4);
        return true;
    case OP_CLOCK:
        op->time_ms = random_time();
        return true;
    case OP_CLAIM:
    case OP_ACQUIRE:
        op->time_ms = model.now_ms + below(3) * SECOND;
        return pick_run(op, IS_FREE);
    case OP_FIRE:
    case OP_RELEASE:
        return pick_run(op, IS_ACQUIRED);
    case OP_COMPLETE:
        if (!pick_run(op, IS_RUNNING))
            return false;
        fill_in_ending(op);
        return true;
    default:
        return true;
    }
}

static enum op_kind random_kind(void)
{
    int sources = 0, total = 0, kind = 0;
    for (int i = 0; i < SOURCES; i++)
        sources += model.sources[i].live;
    if (sources > SOURCES / 2)
        return OP_CLEAR; /* before the model runs out of room */
    for (int i = 0; i < OP_KINDS; i++)
        total += (int)kinds[i].weight;
    for (int left = below(total); left >= (int)kinds[kind].weight; kind++)
        left -= (int)kinds[kind].weight;
    return kind;
}

/* A killed op whose effect may not show at once is done again, to settle whether it was. */
static struct op op_after(struct op op)
{
    if (op.fatal_point && (op.kind == OP_PAUSE || op.kind == OP_RESUME || op.kind == OP_CANCEL)) {
        op.fatal_point = 0;
        return op;
    }
    do {
        op = (struct op){.kind = random_kind()};
        op.scope = below(EVERYTHING + 1);
        op.job = below(JOBS);
        op.trigger = below(TRIGGERS);
        op.group = below(GROUPS + 1) - 1;
        op.queue = below(QUEUES);
        op.worker = below(WORKERS);
        op.run = below(RUNS);
        op.number = below(65536);
    } while (!fill_in(&op));
    if (op.kind < OP_CLAIM && one_in(op.padded ? 4 : 80))
        op.fatal_point = 1 + below(op.kind == OP_ADD ? 100 * op.pairs : 30);
    return op;
}

/* ---- Comparing ---- */

static const char *row_text(const int64_t *row)
{
    const char *text = "";
    for (int i = 0; i < CELLS; i++)
        text = row[i] > T0 / 2 ? given_text("%s @%.3f", text, (double)(row[i] - T0) / SECOND)
                               : given_text("%s %" PRId64, text, row[i]);
    return text;
}

static void print_view(const char *title, const struct view *view)
{
    printf("%s: %s\n  answer: %s\n", the.occasion, title, row_text(view->answer));
    printf("  totals: %s\n", row_text(view->totals));
    for (int i = 0; i < JOBS; i++)
        printf("  job %d: %s\n", i, row_text(view->jobs[i]));
    for (int i = 0; view->sources[i][0]; i++)
        printf("  trigger: %s\n", row_text(view->sources[i]));
    fflush(stdout);
}

/* Moves the model on in a way that leads to what the store shows, if there is one. */
static bool model_agrees(const struct op *op, const struct view *seen, struct view *expected)
{
    for (unsigned choice = 0, ways = 1; choice < ways; choice++) {
        struct model next = model;
        next.choice = choice;
        next.ways = 1;
        model_apply(&next, op, expected);
        if (!memcmp(expected, seen, sizeof *seen)) {
            model = next;
            return true;
        }
        ways = next.ways > ways ? next.ways : ways;
    }
    return false;
}

static void run_episode(uint64_t seed)
{
    dice = seed << 32;
    the.durability = seed % 2 ? QSHM_SYNC : QSHM_MEMORY;
    model = (struct model){.now_ms = T0};
    player_begin();
    struct op op = {0};
    for (int step = 1; step <= EPISODE_STEPS; step++) {
        op = op_after(op);
        struct view expected, seen;
        char occasion[128];
        snprintf(occasion, sizeof occasion, "QSHM_SEED=%" PRIu64 " step %d (%s%s)", seed, step,
                 kinds[op.kind].name, op.fatal_point ? ", killed" : "");
        the.occasion = occasion;
        player_apply(&op, &seen);
        if (!model_agrees(&op, &seen, &expected)) {
            print_view("the model has (see struct view):", &expected);
            print_view("the store has:", &seen);
            ck_abort_msg("%s: the store and the model differ", occasion);
        }
        if (step % CHECK_EVERY == 0)
            then_check_passes();
        statuses[op.kind][seen.answer[0]]++;
        causes[seen.answer[5]] += seen.answer[1] != 0;
        the.occasion = "";
    }
    player_end();
}

static uint64_t setting(const char *name, uint64_t usual)
{
    const char *value = getenv(name);
    return value && *value ? strtoull(value, NULL, 10) : usual;
}

/* Check gives each round its own time limit. */
#define ROUND_STEPS 250000
#define STEPS setting("QSHM_STEPS", QUICK_STEPS)

TEST_TIMES(the_store_does_as_the_model_does, (int)((STEPS + ROUND_STEPS - 1) / ROUND_STEPS))
{
    uint64_t step = (uint64_t)_i * ROUND_STEPS, end = step + ROUND_STEPS;
    for (; step < end && step < STEPS; step += EPISODE_STEPS)
        run_episode(setting("QSHM_SEED", 1) + step / EPISODE_STEPS);

    /* A simulation that never gets to the hard cases would prove nothing. */
    ck_assert(statuses[OP_ADD][QSHM_EFULL] && statuses[OP_FIRE][QSHM_ESTALE] &&
              statuses[OP_FIRE][QSHM_EEARLY] && statuses[OP_REBOOT][QSHM_OK]);
    for (int cause = 0; cause <= QSHM_CAUSE_RECOVERY; cause++)
        ck_assert_msg(causes[cause], "no run was caused by %s", qshm_word(QSHM_WORDS_CAUSE, cause));
}
