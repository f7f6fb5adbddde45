/* given.h - a private store on a fake clock, and short ways to act on it and look at it.
 * Check runs each test in a process of its own, so the store is a global. */
#ifndef QSHM_TESTS_GIVEN_H
#define QSHM_TESTS_GIVEN_H

#include "qshm.h"
#include "support/suite.h"

#include <sys/types.h>

#define SECOND INT64_C(1000)
#define MINUTE (60 * SECOND)
#define HOUR (60 * MINUTE)
#define DAY (24 * HOUR)
#define T0 INT64_C(1799020800000) /* Monday 4 January 2027, 00:00 UTC: where the clock starts */
#define AT(seconds) (T0 + (int64_t)((seconds)*SECOND))

extern struct given {
    qshm_store *store;
    qshm_worker *worker; /* serves queue "q" */
    _Atomic int64_t now_ms;
    qshm_error err;
    qshm_durability durability;
    bool real_clock;
    char dir[256];
    const char *occasion; /* what a failure starts by saying */
} the;

#define SIZED(type, ...) (&(type){.size = sizeof(type), __VA_ARGS__})
#define JOB(job_key, ...) SIZED(qshm_job, .key = (job_key), .handler = "q", __VA_ARGS__)
#define TRIGGER(trigger_key, ...) SIZED(qshm_trigger, .key = (trigger_key), __VA_ARGS__)
/* Each `seconds`, first at T0 plus that. */
#define EVERY(key, seconds, ...)                                                                   \
    TRIGGER(key, .start_ms = AT(seconds), .interval_ms = (seconds)*SECOND, __VA_ARGS__)
#define ONCE(key, seconds, ...) TRIGGER(key, .start_ms = AT(seconds), __VA_ARGS__)
/* Excludes the given seconds of each day. */
#define WINDOW(calendar_name, first, last)                                                         \
    SIZED(qshm_calendar, .name = (calendar_name), .kind = QSHM_CALENDAR_DAILY, .zone = "UTC",      \
          .from_ms = (first)*SECOND, .to_ms = (last)*SECOND)
#define OPTIONS(...) SIZED(qshm_options, __VA_ARGS__)
#define RESULT(...) SIZED(qshm_result, __VA_ARGS__)
#define FILTER(...) SIZED(qshm_filter, __VA_ARGS__)
#define STRINGS(...) ((const char *const[]){__VA_ARGS__, NULL})
/* The MessagePack map {key: value}, of one-letter strings. */
#define DATA(key, value) ((qshm_bytes){"\x81\xa1" key "\xa1" value, 5})

/* These fail the test, with `the.err`, unless the call gives that status. A pass costs nothing. */
#define GIVES(status, call) then_status(status, call, #call, __FILE__, __LINE__)
#define OK(call) GIVES(QSHM_OK, call)
void then_status(qshm_status expected, qshm_status status, const char *call, const char *file,
                 int line);

#define ADD(job, trigger) OK(qshm_add(the.store, job, trigger, 0, &the.err))
#define REPLACE(job, trigger) OK(qshm_add(the.store, job, trigger, QSHM_REPLACE, &the.err))
#define COMPLETE(run, ...) OK(qshm_complete(run, RESULT(__VA_ARGS__), &the.err))
#define THEN_STATE(key, word) ck_assert_str_eq(seen_state(key), word)
#define THEN_NEXT(key, seconds) ck_assert_int_eq(seen_trigger(key)->next_fire_ms, AT(seconds))
#define THEN_RUNS(runs) ck_assert_str_eq(when_drained(), runs)
#define THEN_DATA(data, expected) ck_assert(seen_same_data(data, expected))
#define THEN_SAYS(words) ck_assert_msg(strstr(the.err.message, words), "said: %s", the.err.message)

/* A test that starts on an empty store and ends with then_store_is_sound. STORE_TEST runs once for
 * each durability. */
#define STORE_TEST_TIMES(name, rounds)                                                             \
    static void name##_body(void);                                                                 \
    TEST_TIMES(name, rounds)                                                                       \
    {                                                                                              \
        the.durability = _i ? QSHM_SYNC : QSHM_MEMORY;                                             \
        given_store(NULL);                                                                         \
        name##_body();                                                                             \
        then_store_is_sound();                                                                     \
    }                                                                                              \
    static void name##_body(void)
#define STORE_TEST(name) STORE_TEST_TIMES(name, 2)
#define MEMORY_TEST(name) STORE_TEST_TIMES(name, 1)

/* An empty store in place of the present one, with the sizes in `options` (NULL: small ones). */
void given_store(const qshm_options *options);
/* The same, on the system's clock. */
void given_real_clock(void);
qshm_options given_options(qshm_open_mode mode);
/* Opens the store again, as another process would. */
qshm_store *given_handle(qshm_open_mode mode);
qshm_worker *given_worker(qshm_store *store, const char *queue);
qshm_batch *given_batch(const char *source);
/* Jobs "<group>/<i>", each with a trigger of the same key that is like `trigger`. */
void given_many(const char *group, int count, const qshm_trigger *trigger);
/* A map of exactly `length` bytes, 8 or more, valid until the next call. */
qshm_bytes given_data(size_t length, char fill);
/* printf, into one of a few buffers that are used in turn. */
const char *given_text(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* The next number below `bound` of a sequence that `*state` seeds. */
uint32_t given_random(uint64_t *state, uint32_t bound);
/* Whether QSHM_LONG asks for the long form of the tests. */
bool given_long_run(void);

void when_clock_is(double seconds);
/* The next due run, or NULL. */
const qshm_run *when_claimed_by(qshm_worker *worker);
/* These two fail the test if nothing is due. */
const qshm_run *when_claimed(void);
const qshm_run *when_acquired(int64_t no_later_than_ms);
/* Runs all that is due, with success, and lists it: "g/t@10 g/j@0:retry#2". That is the trigger,
 * or for an extra fire the job, then the scheduled seconds from T0, and any cause and attempt. */
const char *when_drained(void);
/* Runs all that is due, and counts it. */
int when_all_run(void);
/* Closes the worker with its runs open, and opens another. */
void when_worker_dies(void);
void when_closed(void);
void when_destroyed(void);
void when_opened(void);
void when_segment_is_removed(void);
/* Closed, its segment removed, and opened: the store comes back from its files alone. */
void when_rebooted(void);

/* Runs `body` in a child, which exits with 0 when that returns. */
pid_t when_forked(void (*body)(void));
/* Forks a worker of "q" that runs `body` and then waits to be killed. Returns after `body`. */
pid_t when_child_works(void (*body)(void));
void when_killed(pid_t child);
void then_child_succeeds(pid_t child);

void then_check_passes(void);
/* The checker passes, and a reboot would change nothing that is durable. Destroys the store. */
void then_store_is_sound(void);

/* What these return stays valid for the next few calls. The key must exist. */
const qshm_job_info *seen_job(const char *key);
const qshm_trigger_info *seen_trigger(const char *key);
bool seen_job_exists(const char *key);
/* The word for a trigger's state, or "absent". */
const char *seen_state(const char *key);
qshm_info seen_info(void);
int seen_count(qshm_subject subject, const qshm_filter *filter);
/* The latest run of a job, without its keys. */
qshm_event seen_last_run(const char *job);
/* How many scheduled times the events say were skipped. */
int64_t seen_skips(void);
bool seen_same_data(qshm_bytes data, qshm_bytes expected);

/* Calls qshm_cursor_next, failing the test on an error. Closes the cursor at its end. */
bool seen_next(qshm_cursor *cursor, qshm_item *item);
qshm_cursor *seen_list(qshm_store *store, qshm_subject subject, const qshm_filter *filter);
#define FOR_EACH_IN(store, item, subject, filter)                                                  \
    for (qshm_cursor *item##_cursor = seen_list(store, subject, filter); item##_cursor;            \
         item##_cursor = NULL)                                                                     \
        for (qshm_item item; seen_next(item##_cursor, &(item));)
#define FOR_EACH(item, subject, filter) FOR_EACH_IN (the.store, item, subject, filter)

#endif
