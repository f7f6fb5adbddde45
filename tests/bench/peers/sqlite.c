/* sqlite.c - one table with an index on time, in WAL mode, through prepared statements. */
#include "bench/peers/peers.h"

#include <err.h>
#include <limits.h>
#include <sqlite3.h>
#include <stdio.h>

static sqlite3 *db;

static void must(bool succeeded)
{
    if (!succeeded)
        errx(1, "SQLite: %s", sqlite3_errmsg(db));
}

static void execute(const char *sql)
{
    must(sqlite3_exec(db, sql, NULL, NULL, NULL) == SQLITE_OK);
}

static sqlite3_stmt *prepare(const char *sql)
{
    sqlite3_stmt *statement;
    must(sqlite3_prepare_v2(db, sql, -1, &statement, NULL) == SQLITE_OK);
    return statement;
}

static void finish(sqlite3_stmt *statement)
{
    must(sqlite3_step(statement) == SQLITE_DONE);
    sqlite3_reset(statement);
}

static void open_database(const struct options *options)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/triggers.db", options->path);
    int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX;
    must(sqlite3_open_v2(path, &db, flags, NULL) == SQLITE_OK);
    sqlite3_busy_timeout(db, 60000);
    execute(options->sync ? "pragma synchronous = full" : "pragma synchronous = off");
}

static void load(const struct options *options)
{
    open_database(options);
    execute("pragma page_size = 1024; pragma journal_mode = wal; begin;"
            "create table triggers(id integer primary key, time_ms, interval_ms, running);"
            "create index due on triggers(time_ms)");
    sqlite3_stmt *insert = prepare("insert into triggers values (null, ?, ?, 0)");
    for (unsigned i = 0; i < options->triggers; i++) {
        sqlite3_bind_int64(insert, 2, 1000 + random_below(9000));
        sqlite3_bind_int64(insert, 1, random_below(10000));
        finish(insert);
    }
    sqlite3_finalize(insert);
    execute("commit");
    sqlite3_close(db);
}

static void fire(struct member *self, void *context)
{
    const struct peer_setup *setup = context;
    open_database(setup->options);
    sqlite3_stmt *begin = prepare("begin immediate"), *commit = prepare("commit");
    sqlite3_stmt *complete = prepare("update triggers set running = 0 where id = ?");
    sqlite3_stmt *claim =
        prepare("update triggers set time_ms = time_ms + interval_ms, running = 1 "
                "where id = (select id from triggers order by time_ms limit 1) returning id");
    member_ready(self);
    do {
        if (setup->merged)
            finish(begin);
        finish(complete);
        must(sqlite3_step(claim) == SQLITE_ROW);
        sqlite3_bind_int64(complete, 1, sqlite3_column_int64(claim, 0));
        finish(claim);
        if (setup->merged)
            finish(commit);
    } while (member_goes_on(self));
}

const struct peer sqlite_peer = {load, fire};
