#include "bench/harness/scratch.h"

#include "bench/harness/measure.h"

#include <err.h>
#include <ftw.h>
#include <limits.h>
#include <linux/magic.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/vfs.h>
#include <unistd.h>

char scratch_dir[PATH_MAX - 64];
char store_dir[PATH_MAX];
qshm_error failure;

void must(qshm_status status)
{
    if (status == QSHM_NONE)
        errx(1, "nothing was due, or there to list, when something should have been");
    if (status != QSHM_OK)
        errx(1, "%s%s%s", failure.message, *failure.hint ? "\nhint: " : "", failure.hint);
}

static bool is_on_disk(const char *dir)
{
    struct statfs system;
    return dir && !access(dir, W_OK) && !statfs(dir, &system) && system.f_type != TMPFS_MAGIC &&
           system.f_type != RAMFS_MAGIC;
}

static void make_scratch_dir(void)
{
    const char *parents[] = {getenv("TMPDIR"), "/var/tmp", "."}, *parent = "/tmp";
    for (size_t i = COUNT(parents); i--;)
        if (is_on_disk(parents[i]))
            parent = parents[i];
    snprintf(scratch_dir, sizeof scratch_dir, "%s/qshm-bench-XXXXXX", parent);
    if (!mkdtemp(scratch_dir))
        err(1, "could not make a directory in %s", parent);
    snprintf(store_dir, sizeof store_dir, "%s/store", scratch_dir);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
    (void)status, (void)type, (void)place;
    return remove(path);
}

/* The pipe ends when the last process that inherited it does. */
static int clean_up_after(int pipe_end)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
    setsid();
    char byte;
    if (read(pipe_end, &byte, 1) < 0)
        err(1, "read");
    qshm_status status = qshm_destroy(store_dir, &failure);
    for (int tries = 0; status == QSHM_EINUSE && tries < 1000; tries++) {
        sleep_seconds(0.01);
        status = qshm_destroy(store_dir, &failure);
    }
    if (status != QSHM_ENOSTORE)
        must(status);
    return nftw(scratch_dir, remove_entry, 16, FTW_DEPTH | FTW_PHYS) != 0;
}

int scratch_main(int argc, char **argv, const struct measurement *known, size_t count)
{
    struct options options;
    const struct measurement *chosen = options_parse(argc, argv, known, count, &options);
    make_scratch_dir();
    int ends[2];
    pid_t janitor = pipe(ends) ? -1 : fork();
    if (janitor < 0)
        err(1, "could not start the janitor of %s", scratch_dir);
    if (!janitor) {
        close(ends[1]);
        return clean_up_after(ends[0]);
    }
    close(ends[0]);
    chosen->run(&options);
    close(ends[1]);
    await_child(janitor);
    return 0;
}

qshm_store *store_create(const struct options *options, qshm_options sizes)
{
    if (options->sync && !is_on_disk(scratch_dir))
        errx(1, "%s is in memory, where a flush costs nothing; set TMPDIR to a disk", scratch_dir);
    sizes.size = sizeof sizes;
    sizes.mode = QSHM_OPEN_NEW;
    sizes.durability = options->sync ? QSHM_SYNC : QSHM_MEMORY;
    if (options->processes > 128)
        sizes.workers = 2 * options->processes;
    qshm_store *store;
    must(qshm_open(store_dir, &sizes, &store, &failure));
    return store;
}

qshm_store *store_open(qshm_open_mode mode)
{
    qshm_options options = {.size = sizeof options, .mode = mode};
    qshm_store *store;
    must(qshm_open(store_dir, &options, &store, &failure));
    return store;
}

void store_destroy(qshm_store *store)
{
    qshm_close(store);
    must(qshm_destroy(store_dir, &failure));
}

qshm_info store_info(qshm_store *store)
{
    qshm_info info = {.size = sizeof info};
    must(qshm_get_info(store, &info, &failure));
    return info;
}
