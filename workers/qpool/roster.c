/* roster.c - a file with one entry for each worker, which holds a POSIX lock on it for life.
 *
 * Invariant: an entry has a mark from before its command starts until that has ended.
 * After a crash: an entry with a mark and no lock names processes that must die. The kernel drops a
 * dead worker's POSIX locks before its guard, so whoever gets the job next sees the entry so. */
#include "roster.h"

#include "tree.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define KILL_PATIENCE_MS 250
#define NO_PLACE ((off_t)-1)
#define TOLD_SLOTS 512 /* the file begins with the crashes that were reported, by run id */
#define FIRST_PLACE ((off_t)(TOLD_SLOTS * sizeof(uint64_t)))

typedef struct {
    uint64_t mark;
    uint64_t file; /* in a copy of the store, the entries are another file's, and so vacant */
    run_label run;
} entry;

static int roster = -1;
static uint64_t this_file;
static off_t own_place = NO_PLACE;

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

static uint64_t mark_of(const entry *found)
{
    return found->file == this_file ? found->mark : 0;
}

static uint64_t mark_at(off_t place)
{
    entry found;
    return pread(roster, &found, sizeof found, place) == sizeof found ? mark_of(&found) : 0;
}

static bool clear(off_t place)
{
    return pwrite(roster, &(uint64_t){0}, sizeof(uint64_t), place) > 0;
}

/* Locks an entry, provided that its mark is `mark`. */
static bool seize(off_t place, uint64_t mark)
{
    if (mark_at(place) != mark || !set_lock(place, F_WRLCK))
        return false;
    if (mark_at(place) == mark)
        return true;
    set_lock(place, F_UNLCK);
    return false;
}

bool roster_enter(const run_label *run, uint64_t mark)
{
    for (off_t i = 0; own_place == NO_PLACE && i <= UINT16_MAX; i++) {
        off_t place = FIRST_PLACE + i * (off_t)sizeof(entry);
        if (seize(place, 0))
            own_place = place;
    }
    entry own = {.mark = mark, .file = this_file, .run = *run};
    return own_place != NO_PLACE && pwrite(roster, &own, sizeof own, own_place) == sizeof own;
}

void roster_leave(void)
{
    if (own_place != NO_PLACE)
        clear(own_place);
}

bool roster_is_first_to_tell(const run_label *run)
{
    off_t place = (off_t)(run->id % TOLD_SLOTS * sizeof(uint64_t));
    uint64_t told = 0, stamp = (uint64_t)run->started_ms << 20 ^ run->id; /* ids may start anew */
    if (!set_lock(place, F_WRLCK))
        return roster < 0; /* or else another is telling of it now */
    bool is_first = pread(roster, &told, sizeof told, place) != sizeof told || told != stamp;
    if (is_first && pwrite(roster, &stamp, sizeof stamp, place) != sizeof stamp)
        log_note(run, "could not note its crash in logs/running: %s", strerror(errno));
    set_lock(place, F_UNLCK);
    return is_first;
}

static bool sweep_entry(off_t place, uint64_t mark, void (*report)(const run_label *run))
{
    /* Read it again: its worker may have finished the run, and left in good order. */
    entry dead;
    if (is_locked(place) || pread(roster, &dead, sizeof dead, place) != sizeof dead ||
        mark_of(&dead) != mark)
        return true;
    process_tree tree = {.mark = mark};
    bool gone = tree_kill(&tree, KILL_PATIENCE_MS);
    tree_forget(&tree);
    if (gone && seize(place, mark)) {
        bool cleared = clear(place);
        set_lock(place, F_UNLCK);
        dead.run.job[QSHM_KEY_MAX] = '\0';
        if (cleared)
            report(&dead.run);
    }
    return gone;
}

bool roster_sweep(const char *job, void (*report)(const run_label *run))
{
    bool gone = true;
    entry batch[64];
    ssize_t got = sizeof batch;
    for (off_t place = FIRST_PLACE; got == sizeof batch;) {
        got = pread(roster, batch, sizeof batch, place);
        for (ssize_t i = 0; i < got / (ssize_t)sizeof(entry); i++, place += (off_t)sizeof(entry))
            if (mark_of(&batch[i]) && place != own_place &&
                (!job || !strncmp(job, batch[i].run.job, sizeof batch[i].run.job)))
                gone &= sweep_entry(place, batch[i].mark, report);
    }
    return gone;
}
