/* A store that is large enough for huge pages, and for entries that wait for their leaves. */
#include "store/layout.h"
#include "support/given.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#define JOBS 6000
#define INSTANTS 40 /* so that most times are ties */

static struct planned {
    int second;
    char key[32];
} plan[JOBS];

static int in_firing_order(const void *one, const void *other)
{
    const struct planned *a = one, *b = other;
    return a->second != b->second ? a->second - b->second : strcmp(a->key, b->key);
}

static void given_large_store(void)
{
    uint64_t seed = 1;
    given_store(OPTIONS(.jobs = JOBS + 1, .triggers = JOBS + 1, .data_bytes = 24 << 20));
    qshm_batch *batch = given_batch(NULL);
    for (int i = 0; i < JOBS; i++) {
        plan[i].second = 1 + (int)given_random(&seed, INSTANTS);
        snprintf(plan[i].key, sizeof plan[i].key, "%s%u/%d", i % 2 ? "g" : "same-start-",
                 given_random(&seed, 9), i);
        OK(qshm_batch_add(batch, JOB(plan[i].key),
                          TRIGGER(NULL, .start_ms = AT(plan[i].second),
                                  .interval_ms = INSTANTS * SECOND, .misfire = QSHM_MISFIRE_IGNORE),
                          &the.err));
    }
    OK(qshm_batch_commit(batch, 0, NULL, NULL, &the.err));
    qshm_batch_close(batch);
    qsort(plan, JOBS, sizeof *plan, in_firing_order);
}

static void then_soonest_start_at(int first)
{
    int listed = 0;
    FOR_EACH (item, QSHM_TRIGGERS, FILTER(.soonest = JOBS))
        if (strcmp(item.trigger->trigger->key, plan[(first + listed++) % JOBS].key) != 0)
            ck_abort_msg("%s is listed as number %d", item.trigger->trigger->key, listed);
    ck_assert_int_eq(listed, JOBS);
}

STORE_TEST(thousands_of_ties_are_listed_and_fired_in_order_of_key)
{
    given_large_store();
    ck_assert_uint_ne(the.store->due_trees[1].waiting.leaf, 0);
    when_clock_is(2 * INSTANTS);
    const qshm_run *run = when_claimed();
    for (int fired = 0; fired < JOBS + JOBS / 2; fired++) {
        if (strcmp(run->trigger, plan[fired % JOBS].key) != 0)
            ck_abort_msg("%s is fired as number %d", run->trigger, fired);
        if (fired % 997 == 0) {
            then_soonest_start_at(fired + 1);
            then_check_passes();
        }
        OK(qshm_complete_and_claim(&run, NULL, 0, &the.err));
    }
    COMPLETE(run);
}

MEMORY_TEST(the_newest_trigger_can_be_paused_before_it_has_reached_its_leaf)
{
    given_large_store();
    ADD(JOB("g/new"), ONCE(NULL, INSTANTS));
    ck_assert_uint_ne(the.store->due_trees[1].waiting.leaf, 0);
    OK(qshm_pause_job(the.store, "g/new", &the.err));
    then_soonest_start_at(0);
}

MEMORY_TEST(a_large_segment_is_allocated_in_full)
{
    struct stat file;
    given_large_store();
    ck_assert_int_eq(fstat(the.store->mapping.fd, &file), 0);
    ck_assert_int_ge(file.st_size, 32 << 20);
    ck_assert_uint_eq((uint64_t)file.st_size, seen_info().segment_bytes);
    ck_assert_int_ge(file.st_blocks * 512, file.st_size);
}
