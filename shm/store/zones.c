#include "store/zones.h"

#include "base/hash.h"
#include "store/hold.h"
#include "store/key.h"
#include "store/names.h"

uint64_t zone_digest(const struct zone *rules)
{
    return hash_bytes(0, rules, sizeof *rules) | 1;
}

qshm_status zone_put(struct txn *txn, const char *name, const struct zone *rules, uint64_t digest,
                     uint16_t *slot, qshm_error *err)
{
    uint32_t found = index_find(&txn->store->arenas[TAG_ZONE], 0, bytes_of(name));
    if (!found)
        TRY(record_make(txn, TAG_ZONE, 0, bytes_of(name), &found, err));
    struct named_zone *zone = zone_edit(txn, zone_at(txn->store, found));
    zone->digest = digest;
    zone->missing = !rules;
    if (rules)
        zone->zone = *rules;
    zone->seal = zone_digest(&zone->zone);
    *slot = (uint16_t)found;
    return QSHM_OK;
}

qshm_status zone_resolve(qshm_store *store, const char *name, uint16_t *slot, qshm_error *err)
{
    *slot = (uint16_t)index_look_up(&store->arenas[TAG_ZONE], &store->undo, 0, bytes_of(name));
    const struct named_zone *known = zone_at(store, *slot);
    if (*slot && !known->missing)
        return QSHM_OK;
    struct zone rules;
    struct txn txn;
    TRY(zone_load(name, &rules, err));
    TRY(name_check(name, "zone", err));
    TRY(hold_begin(store, &txn, HOLD_WORK, err));
    /* One that was missing keeps its digest, so that its triggers are still looked at again. */
    uint64_t digest = *slot ? known->digest : zone_digest(&rules);
    qshm_status status =
        txn.disk_failing ? fail_disk(store, err) : zone_put(&txn, name, &rules, digest, slot, err);
    return hold_end(&txn, status, err);
}
