/* draft.h - definitions that have been checked and packed, ready to be stored.
 * All that is slow or can fail for a reason of its own happens here, outside the lock. A draft
 * points into the caller's strings and into the zone. */
#ifndef QSHM_STORE_DRAFT_H
#define QSHM_STORE_DRAFT_H

#include "store/definition.h"

struct job_draft {
    struct key key;
    unsigned options;
    size_t source_length;
    qshm_bytes queue, terms, command, data;
};

struct trigger_draft {
    struct key key, job, leader;
    unsigned flags;
    int16_t priority;
    size_t source_length;
    qshm_bytes calendar, plan, data;
    const char *zone_name;
    int64_t declared_start_ms;
    struct progress progress;
};

struct calendar_draft {
    qshm_bytes name, source, definition;
    const char *zone_names[QSHM_CHAIN_MAX];
    uint16_t zones[QSHM_CHAIN_MAX];
    const struct calendar *compiled;
};

/* These copy a caller's struct, and fill in the defaults that depend on the caller. */
qshm_status trigger_adopt(const qshm_trigger *given, const char *job, qshm_trigger *trigger,
                          msgpack_zone *zone, qshm_error *err);
qshm_status calendar_adopt(const qshm_calendar *given, const qshm_calendar **calendar,
                           msgpack_zone *zone, qshm_error *err);

/* Zones are named but not yet resolved: `zones`, and the zone in the plan, are 0. */
qshm_status job_draft(const qshm_job *job, const char *source, struct job_draft *draft,
                      msgpack_zone *zone, qshm_error *err);
qshm_status trigger_draft(const qshm_trigger *trigger, const char *source, int64_t now_ms,
                          struct trigger_draft *draft, msgpack_zone *zone, qshm_error *err);
qshm_status calendar_draft(const qshm_calendar *calendar, const char *source,
                           struct calendar_draft *draft, msgpack_zone *zone, qshm_error *err);
qshm_status flags_check(unsigned flags, unsigned allowed, qshm_error *err);
qshm_status source_check(const char *source, qshm_error *err);

static inline struct plan *draft_plan(const struct trigger_draft *draft)
{
    return (struct plan *)draft->plan.bytes;
}

#endif
