/* main.c - qshm-peers: fires per second of other stores, in a place that the caller provides. */
#include "bench/peers/peers.h"

#include <pthread.h>

static double fires_per_second(const struct options *options, crew_work *fire, void *context)
{
    struct crew crew = crew_start(options->processes, fire, context);
    sleep_seconds(options->seconds / 5); /* warm-up */
    double rate = crew_rate(crew, options->seconds);
    crew_stop(crew);
    return rate;
}

static void measure_peer(const struct options *options, const struct peer *peer)
{
    peer->load(options);
    report(fires_per_second(options, peer->fire, &(struct peer_setup){options, true}),
           "merged_per_s");
    report(fires_per_second(options, peer->fire, &(struct peer_setup){options, false}),
           "fires_per_s");
}

static void measure_lmdb(const struct options *options)
{
    measure_peer(options, &lmdb_peer);
}

static void measure_sqlite(const struct options *options)
{
    measure_peer(options, &sqlite_peer);
}

static void measure_redis(const struct options *options)
{
    measure_peer(options, &redis_peer);
}

static void lock_and_unlock(struct member *self, void *mutex)
{
    member_ready(self);
    do {
        pthread_mutex_lock(mutex);
        pthread_mutex_unlock(mutex);
    } while (member_goes_on(self));
}

static void measure_mutex(const struct options *options)
{
    pthread_mutex_t *mutex = shared_memory(sizeof(pthread_mutex_t));
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(mutex, &attributes);
    report(fires_per_second(options, lock_and_unlock, mutex), "holds_per_s");
}

int main(int argc, char **argv)
{
    static const struct measurement peers[] = {
        {"lmdb", measure_lmdb, 1000, 1, "--path is an empty directory"},
        {"sqlite", measure_sqlite, 1000, 1, "--path is an empty directory"},
        {"redis", measure_redis, 1000, 1, "--path is the socket of an empty server"},
        {"mutex", measure_mutex, 1000, 1, "a bare robust mutex: the ceiling"},
    };
    struct options options;
    options_parse(argc, argv, peers, COUNT(peers), &options)->run(&options);
    return 0;
}
