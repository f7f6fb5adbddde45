/* queue.c - qctl queue: how many runs of a queue may go on at once. */
#include "cli/text.h"
#include "session.h"
#include "value.h"

#include <inttypes.h>

static int limit(const request *asked)
{
    const char *text = asked->operands[1];
    uint32_t most = same_name(text, "none")
                        ? 0
                        : (uint32_t)value_number(node_new(NODE_SCALAR, NULL, text), 0, UINT32_MAX);
    qshm_store *store = session_open(asked);
    qshm_error err;
    node_check(asked->options, UNSTOPPED(qshm_limit_queue(store, asked->operands[0], most, &err)),
               &err);
    char *rest = cli_format(" to %s at once", text_count(most, "run").text);
    say(most ? "limited queue" : "lifted the limit of queue", asked->operands[0], most ? rest : "");
    free(rest);
    session_close(store);
    return EXIT_SUCCESS;
}

static void write_queue(void *context, qshm_item item)
{
    (void)context;
    const qshm_queue_info *queue = item.queue;
    char most[16] = "none";
    if (queue->limit)
        snprintf(most, sizeof most, "%" PRIu32, queue->limit);
    printf("%7s %8" PRIu32 " %8" PRIu32 " %8" PRIu32 "  ", most, queue->running, queue->workers,
           queue->jobs);
    text_put(stdout, queue->name);
    putchar('\n');
}

static int list(const request *asked)
{
    qshm_store *store = cli_open(request_dir(asked), QSHM_OPEN_VIEW);
    puts("  LIMIT  RUNNING  WORKERS     JOBS  QUEUE");
    each_item(store, QSHM_QUEUES, NULL, write_queue, NULL);
    qshm_close(store);
    return EXIT_SUCCESS;
}

const command queue_limit_command = {
    .name = "queue limit",
    .summary = "Cap the runs of a queue that go on at once",
    .run = limit,
    .operand = "a queue and a number",
    .least = 2,
    .most = 2,
    .help = "Usage: qctl queue limit QUEUE N|none\n"
            "Lets at most N runs of the queue go on at once, however many workers serve it.\n"
            "\nExample:\n  qctl queue limit etl 2\n",
};

const command queue_list_command = {
    .name = "queue list",
    .aliases = " ls ",
    .summary = "List the queues, with their limits",
    .run = list,
    .help = "Usage: qctl queue list\nLists the queues, with their limits, runs, workers and jobs.\n"
            "\nExample:\n  qctl queue list\n",
};
