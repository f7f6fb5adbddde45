/* change.h - one change to the definitions, in three steps: prepared outside the lock, checked
 * under it, and applied. A single call and a batch take the same steps. */
#ifndef QSHM_STORE_CHANGE_H
#define QSHM_STORE_CHANGE_H

#include "store/draft.h"
#include "store/txn.h"

/* What the other changes of the same call do to something that a trigger needs. */
enum fate { FATE_UNTOUCHED, FATE_STORED, FATE_REMOVED };

struct change {
    struct request request;
    struct key key; /* request.key, or for a name only its `name` */
    union {
        struct job_draft job;
        struct trigger_draft trigger;
        struct calendar_draft calendar;
        struct zone *zone;
    };
    enum fate job_fate, leader_fate, calendar_fate;
    bool never_fires;
    qshm_change outcome;
};

/* How many more records of each arena the changes need, all told. */
struct needs {
    int64_t slots[ARENA_COUNT];
};

qshm_subject change_subject(const struct request *request);
/* Looks at nothing in the store. */
qshm_status change_draft(const struct request *request, struct change *change, msgpack_zone *zone,
                         qshm_error *err);
/* The same, and then brings its time zones into the segment. */
qshm_status change_prepare(qshm_store *store, const struct request *request, struct change *change,
                           msgpack_zone *zone, qshm_error *err);
/* Finds out whether a trigger would ever fire. `calendar` stands in for the stored one. */
void change_foresee(const qshm_store *store, struct change *change,
                    const struct calendar_draft *calendar);
/* Sets the outcome. */
qshm_status change_check(struct txn *txn, struct change *change, struct needs *needs,
                         qshm_error *err);
qshm_status needs_check(const struct txn *txn, const struct needs *needs, qshm_error *err);
/* QSHM_NONE if the hold is spent before the change is whole. */
qshm_status change_apply(struct txn *txn, struct change *change, struct walk *walk,
                         qshm_error *err);

#endif
