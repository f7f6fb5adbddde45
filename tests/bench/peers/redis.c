/* redis.c - a sorted set of triggers and a hash of runs, claimed by a script, on a Unix socket.
 * How durable it is depends on how the server was started. */
#include "bench/peers/peers.h"

#include <err.h>
#include <hiredis/hiredis.h>

#define CLAIM                                                                                      \
    "local id = redis.call('zrange', 'due', 0, 0)[1] "                                             \
    "redis.call('zincrby', 'due', 1000 + id * 7919 % 9000, id) "                                   \
    "redis.call('hset', 'running', id, 1) "                                                        \
    "return id"
#define COMPLETE_AND_CLAIM "redis.call('hdel', 'running', ARGV[1]) " CLAIM

static redisContext *server;

static void connect_to(const char *socket)
{
    server = redisConnectUnix(socket);
    if (!server || server->err)
        errx(1, "Redis: could not connect to %s", socket);
}

static redisReply *checked(redisReply *reply)
{
    if (!reply || reply->type == REDIS_REPLY_ERROR)
        errx(1, "Redis: %s", reply ? reply->str : server->errstr);
    return reply;
}

static void load(const struct options *options)
{
    static const char script[] =
        "for id = 1, tonumber(ARGV[1]) do redis.call('zadd', 'due', math.random(10000), id) end";
    connect_to(options->path);
    freeReplyObject(checked(redisCommand(server, "EVAL %s 0 %u", script, options->triggers)));
    redisFree(server);
}

static void fire(struct member *self, void *context)
{
    const struct peer_setup *setup = context;
    connect_to(setup->options->path);
    redisReply *script =
        checked(redisCommand(server, "SCRIPT LOAD %s", setup->merged ? COMPLETE_AND_CLAIM : CLAIM));
    redisReply *run = checked(redisCommand(server, "EVALSHA %s 0 none", script->str));
    member_ready(self);
    do {
        if (!setup->merged)
            freeReplyObject(checked(redisCommand(server, "HDEL running %s", run->str)));
        redisReply *next = checked(redisCommand(server, "EVALSHA %s 0 %s", script->str, run->str));
        freeReplyObject(run);
        run = next;
    } while (member_goes_on(self));
}

const struct peer redis_peer = {load, fire};
