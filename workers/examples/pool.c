/* pool.c - a job that greets each second, run by a pool of processes. Ctrl-C stops it.
 *     cc pool.c $(pkg-config --cflags --libs qshm) -o pool && ./pool [STORE] */
#include <qshm_pool.h>
#include <stdio.h>

static void greet(qshm_call *call)
{
    printf("hello from run %llu\n", (unsigned long long)call->run->id);
    fflush(stdout);
}

static qshm_status declare(void *source, qshm_store *store, qshm_error *err)
{
    qshm_job job = {.size = sizeof job, .key = "example/hello", .handler = "greet"};
    qshm_trigger each_second = {.size = sizeof each_second, .interval_ms = 1000};
    return qshm_declare(store, source, &job, &each_second, err);
}

int main(int argc, char **argv)
{
    qshm_handler handlers[] = {{.name = "greet", .function = greet}, {0}};
    qshm_pool_options options = {.size = sizeof options, .declare = declare, .context = "example"};
    qshm_error err;
    if (qshm_pool_run(argc > 1 ? argv[1] : NULL, handlers, &options, &err) == QSHM_OK)
        return 0;
    fprintf(stderr, "%s\n%s\n", err.message, err.hint);
    return 1;
}
