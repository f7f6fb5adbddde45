/* epoll.c - takes five fires in an event loop, with no thread or pool of its own.
 *     cc epoll.c $(pkg-config --cflags --libs qshm) -o epoll && ./epoll [STORE] */
#include <qshm.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>

static qshm_error err;

static qshm_status check(qshm_status status)
{
    if (status != QSHM_OK && status != QSHM_NONE) {
        fprintf(stderr, "%s\n%s\n", err.message, err.hint);
        exit(1);
    }
    return status;
}

int main(int argc, char **argv)
{
    qshm_store *store;
    check(qshm_open(argc > 1 ? argv[1] : NULL, NULL, &store, &err));
    qshm_job job = {.size = sizeof job, .key = "example/tick", .handler = "tick"};
    qshm_trigger often = {.size = sizeof often, .interval_ms = 100};
    check(qshm_declare(store, "example", &job, &often, &err));

    qshm_worker *worker;
    int fires;
    check(qshm_worker_open(store, (const char *[]){"tick", NULL}, &worker, &err));
    check(qshm_worker_fd(worker, &fires, &err));
    int events = epoll_create1(EPOLL_CLOEXEC); /* a server would add its sockets too */
    struct epoll_event event = {.events = EPOLLIN, .data.fd = fires};
    if (epoll_ctl(events, EPOLL_CTL_ADD, fires, &event) != 0) {
        perror("epoll");
        return 1;
    }

    for (int ticks = 0; ticks < 5;) {
        const qshm_run *run;
        /* Sleep only after a claim has found nothing: that is what arms the descriptor. */
        if (check(qshm_claim(worker, 0, &run, &err)) == QSHM_NONE) {
            epoll_wait(events, &event, 1, -1);
            continue;
        }
        printf("tick %d, %d ms late\n", ++ticks, (int)(run->started_ms - run->scheduled_ms));
        check(qshm_complete(run, NULL, &err));
    }
    check(qshm_remove_job(store, job.key, &err));
    check(qshm_worker_close(worker, &err));
    qshm_close(store);
    return 0;
}
