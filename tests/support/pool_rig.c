#include "support/pool_rig.h"

#include <limits.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define NOTES 256

qshm_error rig_error;

static struct {
    atomic_uint count;
    char text[NOTES][256];
} * notes;

const char *rig_dir(void)
{
    static char dir[PATH_MAX];
    snprintf(dir, sizeof dir, "%s/store", test_dir());
    return dir;
}

qshm_store *rig_store(qshm_durability durability)
{
    qshm_store *store;
    qshm_options options = {.size = sizeof options, .durability = durability};
    RIG_OK(qshm_open(rig_dir(), &options, &store, &rig_error));
    return store;
}

qshm_info rig_info(qshm_store *store)
{
    qshm_info info = {.size = sizeof info};
    if (qshm_get_info(store, &info, &rig_error) != QSHM_OK)
        ck_abort_msg("%s", rig_error.message);
    return info;
}

void *rig_share(size_t size)
{
    void *memory =
        mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    ck_assert(memory != MAP_FAILED);
    return memory;
}

static void keep_note(void *context, const char *text)
{
    (void)context;
    snprintf(notes->text[notes->count++ % NOTES], sizeof *notes->text, "%s", text);
}

int rig_notes(const char *text)
{
    int count = 0;
    for (int i = 0; i < NOTES; i++)
        count += strstr(notes->text[i], text) != NULL;
    return count;
}

pid_t rig_start(qshm_store *store, const qshm_handler *handlers, qshm_pool_options options)
{
    const char *dir = rig_dir();
    notes = notes ?: rig_share(sizeof *notes);
    options.size = sizeof options;
    options.log = keep_note;
    pid_t supervisor = fork();
    if (supervisor == 0) {
        setpgid(0, 0);
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        qshm_close(store);
        qshm_status status = qshm_pool_run(dir, handlers, &options, &rig_error);
        if (status != QSHM_OK)
            keep_note(NULL, rig_error.message);
        _exit(status);
    }
    ck_assert_int_gt(supervisor, 0);
    setpgid(supervisor, supervisor);
    return supervisor;
}

void rig_join(pid_t supervisor)
{
    int status = -1;
    EVENTUALLY(waitpid(supervisor, &status, WNOHANG) == supervisor);
    ck_assert_int_eq(status, 0);
}

void rig_stop(pid_t supervisor)
{
    kill(supervisor, SIGTERM);
    rig_join(supervisor);
}

size_t rig_workers(qshm_store *store, pid_t *pids, size_t max)
{
    qshm_cursor *cursor;
    size_t count = 0;
    RIG_OK(qshm_list(store, QSHM_WORKERS, NULL, &cursor, &rig_error));
    for (qshm_item item; qshm_cursor_next(cursor, &item, NULL) == QSHM_OK;) {
        if (item.worker->alive && count < max)
            pids[count] = item.worker->pid;
        count += item.worker->alive;
    }
    qshm_cursor_close(cursor);
    return count;
}
