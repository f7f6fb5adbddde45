/* lmdb.c - one tree, ordered by time, with the runs in progress at its far end. */
#include "bench/peers/peers.h"

#include <endian.h>
#include <err.h>
#include <lmdb.h>
#include <string.h>
#include <unistd.h>

struct key {
    uint64_t time_ms, id; /* big-endian, so that bytes sort as numbers do */
};

struct row {
    uint64_t interval_ms;
    char rest[56];
};

#define VALUE(object) (&(MDB_val){sizeof(object), &(object)})

static void must(int result)
{
    if (result)
        errx(1, "LMDB: %s", mdb_strerror(result));
}

static MDB_txn *begin(MDB_env *env)
{
    MDB_txn *txn;
    must(mdb_txn_begin(env, NULL, 0, &txn));
    return txn;
}

static MDB_env *open_tree(const struct options *options, MDB_dbi *tree)
{
    MDB_env *env;
    must(mdb_env_create(&env));
    must(mdb_env_set_mapsize(env, (size_t)1 << 30));
    must(mdb_env_open(env, options->path, options->sync ? 0 : MDB_NOSYNC | MDB_WRITEMAP, 0600));
    MDB_txn *txn = begin(env);
    must(mdb_dbi_open(txn, NULL, 0, tree));
    must(mdb_txn_commit(txn));
    return env;
}

static void load(const struct options *options)
{
    MDB_dbi tree;
    MDB_env *env = open_tree(options, &tree);
    MDB_txn *txn = begin(env);
    for (unsigned i = 0; i < options->triggers; i++) {
        struct row row = {.interval_ms = 1000 + random_below(9000)};
        struct key key = {htobe64(random_below(10000)), htobe64(i)};
        must(mdb_put(txn, tree, VALUE(key), VALUE(row), 0));
    }
    must(mdb_txn_commit(txn));
    mdb_env_close(env);
}

static void claim(MDB_txn *txn, MDB_dbi tree, struct key run)
{
    MDB_cursor *cursor;
    MDB_val found_key, found_row;
    struct key key;
    struct row row;
    must(mdb_cursor_open(txn, tree, &cursor));
    must(mdb_cursor_get(cursor, &found_key, &found_row, MDB_FIRST));
    memcpy(&key, found_key.mv_data, sizeof key);
    memcpy(&row, found_row.mv_data, sizeof row);
    must(mdb_cursor_del(cursor, 0));
    key.time_ms = htobe64(be64toh(key.time_ms) + row.interval_ms);
    must(mdb_put(txn, tree, VALUE(key), VALUE(row), 0));
    must(mdb_put(txn, tree, VALUE(run), VALUE(key), 0)); /* over the last run, if merged */
}

static void fire(struct member *self, void *context)
{
    const struct peer_setup *setup = context;
    MDB_dbi tree;
    MDB_env *env = open_tree(setup->options, &tree);
    struct key run = {UINT64_MAX, (uint64_t)getpid()};
    member_ready(self);
    do {
        MDB_txn *txn = begin(env);
        claim(txn, tree, run);
        must(mdb_txn_commit(txn));
        if (!setup->merged) {
            txn = begin(env);
            must(mdb_del(txn, tree, VALUE(run), NULL));
            must(mdb_txn_commit(txn));
        }
    } while (member_goes_on(self));
    mdb_env_close(env);
}

const struct peer lmdb_peer = {load, fire};
