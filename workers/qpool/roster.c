/* roster.c - a file with one entry for each worker, which holds a POSIX lock on it for life.
 *
 * Invariant: an entry has its worker's pid from before any run is claimed, and a mark from before a
 * command starts until that has ended.
 * After a crash: an entry with a mark and no lock names processes that must die. The kernel drops a
 * dead worker's POSIX locks before its guard, so whoever gets the job next sees the entry so. */
#include "roster.h"

#include "clocks.h"
#include "tree.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define KILL_PATIENCE_MS 250
#define NO_PLACE ((off_t)-1)

typedef struct {
    uint64_t mark;
    uint64_t owed_run;
    uint64_t file; /* in a copy of the store, the entries are another file's, and so vacant */
    int64_t pid;
    run_label run; /* the latest with a command; before that, it starts when the worker did */
} entry;

static int roster = -1;
static uint64_t this_file;
static off_t own_place = NO_PLACE;
static entry own;

bool roster_open(const char *store_dir)
{
    char *logs = cli_format("%s/logs", store_dir), *path = cli_format("%s/running", logs);
    mkdir(logs, 0700);
    roster = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
    free(logs);
    free(path);
    struct stat status;
    if (roster < 0 || fstat(roster, &status) != 0)
        return false;
    this_file = (uint64_t)status.st_dev << 40 ^ status.st_ino;
    return true;
}

static bool set_lock(off_t place, short type)
{
    return fcntl(roster, F_SETLK, &(struct flock){.l_type = type, .l_start = place, .l_len = 1}) ==
           0;
}

static bool is_locked(off_t place)
{
    struct flock lock = {.l_type = F_WRLCK, .l_start = place, .l_len = 1};
    return fcntl(roster, F_GETLK, &lock) != 0 || lock.l_type != F_UNLCK;
}

static bool is_taken(const entry *found)
{
    return found->file == this_file && found->pid;
}

/* Returns whether the entry is taken. */
static bool read_entry(off_t place, entry *found)
{
    return pread(roster, found, sizeof *found, place) == sizeof *found && is_taken(found);
}

static bool write_entry(off_t place, const entry *content)
{
    return place != NO_PLACE && pwrite(roster, content, sizeof *content, place) == sizeof *content;
}

static bool vacate(off_t place)
{
    return write_entry(place, &(entry){0});
}

/* Locks the entry of a dead worker and reads it, provided that its mark is `mark`. */
static bool seize(off_t place, uint64_t mark, entry *dead)
{
    if (!set_lock(place, F_WRLCK))
        return false;
    if (read_entry(place, dead) && dead->mark == mark)
        return true;
    set_lock(place, F_UNLCK);
    return false;
}

static bool write_own_entry(void)
{
    entry other;
    for (off_t i = 0; own_place == NO_PLACE && roster >= 0 && i <= UINT16_MAX; i++) {
        off_t place = i * (off_t)sizeof(entry);
        if (read_entry(place, &other) || !set_lock(place, F_WRLCK))
            continue;
        if (read_entry(place, &other))
            set_lock(place, F_UNLCK);
        else
            own_place = place;
    }
    return write_entry(own_place, &own);
}

void roster_join(void)
{
    own = (entry){.file = this_file, .pid = getpid(), .run.started_ms = wall_ms()};
    write_own_entry();
}

void roster_leave(void)
{
    vacate(own_place);
}

bool roster_note_command(const run_label *run, uint64_t mark)
{
    own.mark = mark;
    own.run = *run;
    return write_own_entry();
}

void roster_note_command_ended(void)
{
    own.mark = 0;
    write_entry(own_place, &own);
}

void roster_note_owed(uint64_t run_id)
{
    own.owed_run = run_id;
    write_entry(own_place, &own);
}

/* Goes through the entries of other workers. It starts zeroed. */
typedef struct {
    entry batch[64];
    size_t count, used; /* of the batch */
    off_t passed;       /* entries */
    off_t place;        /* of the one last returned */
} walk;

static const entry *walk_on(walk *at)
{
    for (;;) {
        at->place = at->passed++ * (off_t)sizeof(entry);
        if (at->used == at->count) {
            bool is_over = at->count && at->count < sizeof at->batch / sizeof(entry);
            ssize_t got = is_over ? 0 : pread(roster, at->batch, sizeof at->batch, at->place);
            if (got < (ssize_t)sizeof(entry))
                return NULL;
            at->count = (size_t)got / sizeof(entry);
            at->used = 0;
        }
        const entry *found = &at->batch[at->used++];
        if (is_taken(found) && at->place != own_place)
            return found;
    }
}

static bool sweep_entry(off_t place, uint64_t mark, void (*report)(const run_label *run))
{
    /* Read it again: its worker may have finished the run, and left in good order. */
    entry dead;
    if (is_locked(place) || !read_entry(place, &dead) || dead.mark != mark)
        return true;
    process_tree tree = {.mark = mark};
    bool gone = tree_kill(&tree, KILL_PATIENCE_MS);
    tree_forget(&tree);
    if (gone && seize(place, mark, &dead)) {
        bool vacated = vacate(place);
        set_lock(place, F_UNLCK);
        dead.run.job[QSHM_KEY_MAX] = '\0';
        if (vacated)
            report(&dead.run);
    }
    return gone;
}

bool roster_sweep(const char *job, void (*report)(const run_label *run))
{
    bool gone = true;
    walk at = {0};
    for (const entry *found; (found = walk_on(&at));)
        if (found->mark && (!job || !strncmp(job, found->run.job, sizeof found->run.job)))
            gone &= sweep_entry(at.place, found->mark, report);
    return gone;
}

size_t roster_seize_dead(dead_worker **found)
{
    size_t count = 0;
    walk at = {0};
    entry dead;
    *found = NULL;
    for (const entry *seen; (seen = walk_on(&at));) {
        if (seen->mark || !seize(at.place, 0, &dead))
            continue;
        /* One that cannot be struck off would be told of again in every round. */
        if (!write_entry(at.place, &dead)) {
            set_lock(at.place, F_UNLCK);
            continue;
        }
        *found = cli_must(reallocarray(*found, count + 1, sizeof **found));
        (*found)[count++] =
            (dead_worker){at.place, (pid_t)dead.pid, dead.run.started_ms, dead.owed_run};
    }
    return count;
}

void roster_release(const dead_worker *worker, bool settled)
{
    if (settled)
        vacate(worker->place);
    set_lock(worker->place, F_UNLCK);
}
