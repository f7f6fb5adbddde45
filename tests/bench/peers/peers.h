/* peers.h - the stores that one would build a scheduler on instead, each at the least that a fire
 * needs: no keys, no job records and no history.
 *
 * A claim takes the earliest trigger, moves it on and notes the run; a completion drops the note.
 * They are a transaction each or, merged, one transaction that completes a run and claims the next.
 */
#ifndef QSHM_BENCH_PEERS_H
#define QSHM_BENCH_PEERS_H

#include "bench/harness/measure.h"
#include "bench/harness/options.h"

struct peer_setup {
    const struct options *options;
    bool merged;
};

struct peer {
    void (*load)(const struct options *options);
    crew_work *fire; /* its context is a peer_setup */
};

extern const struct peer lmdb_peer, sqlite_peer, redis_peer;

#endif
