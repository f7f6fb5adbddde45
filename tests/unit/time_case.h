/* time_case.h - sets up and steps a trigger with no store. Times are read and written by libc, so
 * that no test of shm/time leans on what it tests. */
#ifndef QSHM_TESTS_TIME_CASE_H
#define QSHM_TESTS_TIME_CASE_H

#include "support/suite.h"
#include "time/schedule.h"

#define TRIGGER(...) ((qshm_trigger){.size = sizeof(qshm_trigger), __VA_ARGS__})
#define CALENDAR(sort, ...)                                                                        \
    (&(qshm_calendar){.size = sizeof(qshm_calendar), .kind = QSHM_CALENDAR_##sort, __VA_ARGS__})
#define DATES(...)                                                                                 \
    .dates = (const qshm_date[]){__VA_ARGS__},                                                     \
    .date_count = sizeof((const qshm_date[]){__VA_ARGS__}) / sizeof(qshm_date)

struct time_case {
    struct timeline timeline;
    struct progress progress;
    struct schedule schedule;
    struct calendar calendar;
    struct zone zone, calendar_zones[QSHM_CHAIN_MAX];
    int calls; /* that the latest search took */
};

/* "2027-03-01T09:00:00Z", or with +01:00; the seconds or the whole time may be left out. */
int64_t instant(const char *text);
/* The first fire times in UTC, between blanks: "2027-03-01T09:00:00Z ...". */
const char *first_fires(qshm_trigger trigger, const qshm_calendar *calendar, size_t count);
/* Asserts that a preview gives `status`, with a remedy and a message that has `cause` in it. */
void then_preview_fails(qshm_trigger trigger, const qshm_calendar *calendar, qshm_status status,
                        const char *cause);
void then_error_says(const qshm_error *err, const char *words);

/* Compiled, and not yet at its first fire time. Zones default to UTC. Valid until the next call. */
struct time_case *given_compiled(qshm_trigger trigger, const qshm_calendar *calendar);
struct time_case *given_at_first_fire(qshm_trigger trigger, const qshm_calendar *calendar);
/* Carries a search to its end. */
enum search settle(struct time_case *it, enum search result);

/* A seeded number from 0 to `bound` - 1. */
int64_t draw(uint64_t *seed, int64_t bound);

#endif
