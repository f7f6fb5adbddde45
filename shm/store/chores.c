#include "store/chores.h"

#include "store/define.h"
#include "store/hold.h"
#include "store/key.h"
#include "store/zones.h"

#define ZONE_CHECK_MS 10000

/* A zone that this process cannot read keeps the rules that it has. */
static void follow_zone_files(qshm_store *store)
{
    EACH_RECORD (slot, &store->arenas[TAG_ZONE]) {
        struct named_zone known;
        struct zone rules;
        char name[KEY_ROOM];
        view_record(&store->undo, &known, zone_at(store, slot), sizeof known);
        if (name_of(store, &known.record, name) && zone_load(name, &rules, NULL) == QSHM_OK &&
            (known.missing || known.digest != zone_digest(&rules)))
            request_make(store, (struct request){DO_UPDATE_ZONE, OF_ALL, .key = name}, NULL);
    }
}

OUT_OF_LINE qshm_status chores_do(qshm_store *store, int64_t now_ms, qshm_error *err)
{
    struct header *header = store->header;
    now_ms = chores_clock(store, now_ms);
    __atomic_store_n(&header->patrolled_ms, now_ms, __ATOMIC_RELAXED);
    qshm_status status = qshm_recover(store, err);
    if (status == QSHM_ETIMEOUT || status == QSHM_ERETIRED)
        return status; /* the claim would only meet the same; other faults must not stop it */
    if (llabs(now_ms - __atomic_load_n(&header->zones_checked_ms, __ATOMIC_RELAXED)) >=
        ZONE_CHECK_MS) {
        __atomic_store_n(&header->zones_checked_ms, now_ms, __ATOMIC_RELAXED);
        follow_zone_files(store);
    }
    store_flush(store, NULL); /* what a process committed just before it died */
    store_compact_if_due(store, JOURNAL_COMPACT_NOW);
    return QSHM_OK;
}
