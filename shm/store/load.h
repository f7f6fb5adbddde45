/* load.h - puts the records of the files into a segment that nobody else can see yet. */
#ifndef QSHM_STORE_LOAD_H
#define QSHM_STORE_LOAD_H

#include "store/codec.h"
#include "store/txn.h"

struct loader {
    qshm_store *store;
    struct txn txn;
    bool holding;
    msgpack_zone *zone;
    uint64_t records, stateless_triggers;
};

qshm_status loader_begin(struct loader *loader, qshm_store *store, qshm_error *err);
/* Its context is the loader. */
journal_visit_fn loader_visit;
/* After those, for a store that has its history only in the ring: an entry of the log. */
journal_visit_fn loader_visit_run;
/* Given how the visits went. */
qshm_status loader_end(struct loader *loader, qshm_status status, qshm_error *err);

#endif
