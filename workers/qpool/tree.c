/* tree.c - marks a run's processes, and looks for the mark in /proc.
 *
 * Parentage cannot tell whose an orphan is, and is lost with the pool. So each run has a random
 * mark, which its processes carry as their soft RLIMIT_LOCKS. Linux no longer enforces that limit,
 * and it outlasts fork, exec, setsid, a change of user, `env -i` and the closing of descriptors.
 * PAM does reset it, so the mark is also the file offset of the run's guard.
 *
 * A member is a process with the mark, or in the leader's session, or the child of a member. Once
 * seen it stays one. What earlier runs left behind has other marks, and is never touched. */
#include "tree.h"

#include "basics.h"
#include "cli/message.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <unistd.h>

#define MARK_FLOOR (UINT64_C(1) << 39) /* twice this is a valid offset on any file system */
#define KERNEL_THREAD 0x00200000       /* in a process's flags */

struct tree_process {
    pid_t pid, parent, group, session;
    long long birth; /* with the pid, it names a process for good */
    bool member;
};

uint64_t tree_new_mark(void)
{
    uint64_t random = 0;
    while (getrandom(&random, sizeof random, GRND_INSECURE) < 0 && errno == EINTR)
        continue;
    return MARK_FLOOR + random % MARK_FLOOR;
}

bool tree_join(uint64_t mark, int guard)
{
    struct rlimit limit;
    getrlimit(RLIMIT_LOCKS, &limit);
    limit.rlim_cur = mark;
    setrlimit(RLIMIT_LOCKS, &limit); /* tree_obstacle tells whether this can fail */
    if (guard < 0)
        return true;
    lseek(guard, (off_t)mark, SEEK_SET);
    return (guard == TREE_GUARD_FD ? fcntl(guard, F_SETFD, 0) : dup2(guard, TREE_GUARD_FD)) >= 0;
}

/* In a new PID namespace, /proc may still show the old one. */
static bool proc_is_ours(void)
{
    char self[16] = "";
    return readlink("/proc/self", self, sizeof self - 1) > 0 && strtol(self, NULL, 10) == getpid();
}

const char *tree_obstacle(void)
{
    struct rlimit limit;
    if (!proc_is_ours())
        return "/proc does not show this PID namespace";
    if (getrlimit(RLIMIT_LOCKS, &limit) != 0 || limit.rlim_max < 2 * MARK_FLOOR)
        return "the hard limit on file locks (ulimit -Hx) is not \"unlimited\"";
    return NULL;
}

/* Returns what follows the last `label` in a file of /proc/PID, or NULL. */
static char *read_after(pid_t pid, const char *file, const char *label, char *text, size_t size)
{
    snprintf(text, size, "/proc/%d/%s", pid, file);
    int fd = open(text, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return NULL;
    ssize_t length = read(fd, text, size - 1);
    close(fd);
    text[MAX(length, 0)] = '\0';
    char *found = NULL;
    for (char *at = text; (at = strstr(at, label));)
        found = at += strlen(label);
    return found;
}

/* Returns false unless it is a living process of user space. */
static bool read_process(pid_t pid, tree_process *process)
{
    enum { PARENT = 4, GROUP, SESSION, FLAGS = 9, THREADS = 20, BIRTH = 22 }; /* see proc(5) */
    char text[1024];
    char *at = read_after(pid, "stat", ") ", text, sizeof text);
    if (!at || !*at)
        return false;
    char state = *at++;
    long long field[BIRTH + 1];
    for (int i = PARENT; i <= BIRTH; i++)
        field[i] = strtoll(at, &at, 10);
    *process = (tree_process){.pid = pid,
                              .parent = (pid_t)field[PARENT],
                              .group = (pid_t)field[GROUP],
                              .session = (pid_t)field[SESSION],
                              .birth = field[BIRTH]};
    bool dead = (state == 'Z' || state == 'X') && field[THREADS] <= 1;
    return !dead && !(field[FLAGS] & KERNEL_THREAD);
}

static uint64_t read_number(pid_t pid, const char *file, const char *label)
{
    char text[2048];
    const char *at = read_after(pid, file, label, text, sizeof text);
    return at ? strtoull(at, NULL, 10) : 0;
}

static bool has_mark(pid_t pid, uint64_t mark)
{
    /* Anyone can copy a mark. One on a process that we cannot kill must not keep a job waiting. */
    struct rlimit limit;
    if (prlimit(pid, RLIMIT_LOCKS, NULL, &limit) != 0) {
        if (kill(pid, 0) != 0)
            return false;
        limit.rlim_cur = read_number(pid, "limits", "Max file locks");
    }
    if (limit.rlim_cur == mark)
        return true;
    char guard[32];
    snprintf(guard, sizeof guard, "fdinfo/%d", TREE_GUARD_FD);
    return read_number(pid, guard, "pos:") == mark;
}

static int by_pid(const void *a, const void *b)
{
    return ((const tree_process *)a)->pid - ((const tree_process *)b)->pid;
}

/* /proc lists processes in order of pid, and so do we. */
static const tree_process *find(const tree_process *list, size_t count, pid_t pid)
{
    return count ? bsearch(&(tree_process){.pid = pid}, list, count, sizeof *list, by_pid) : NULL;
}

static size_t list_processes(const process_tree *tree, tree_process **list)
{
    size_t count = 0, room = 0;
    DIR *proc = proc_is_ours() ? opendir("/proc") : NULL;
    if (!proc)
        return 0;
    for (struct dirent *entry; (entry = readdir(proc));) {
        tree_process process;
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        if (pid <= 0 || !read_process(pid, &process))
            continue;
        const tree_process *known = find(tree->members, tree->count, pid);
        process.member = (known && known->birth == process.birth) ||
                         (tree->leader && process.session == tree->leader) ||
                         has_mark(pid, tree->mark);
        if (count == room) {
            room = 2 * room + 256;
            *list = cli_must(reallocarray(*list, room, sizeof **list));
        }
        (*list)[count++] = process;
    }
    closedir(proc);
    return count;
}

static void find_members(process_tree *tree)
{
    tree_process *list = NULL;
    size_t count = list_processes(tree, &list);
    for (bool grew = true; grew;) {
        grew = false;
        for (size_t i = 0; i < count; i++) {
            const tree_process *parent = find(list, count, list[i].parent);
            if (!list[i].member && parent && parent->member)
                grew = list[i].member = true;
        }
    }
    tree_forget(tree);
    tree->members = list;
    for (size_t i = 0; i < count; i++)
        if (list[i].member)
            list[tree->count++] = list[i];
}

size_t tree_signal(process_tree *tree, int signal)
{
    find_members(tree);
    if (tree->leader)
        kill(-tree->leader, signal);
    for (size_t i = 0; signal && i < tree->count; i++) {
        const tree_process *member = &tree->members[i];
        tree_process now; /* the search took long enough for a pid to be used again */
        if (read_process(member->pid, &now) && now.birth == member->birth &&
            (!tree->leader || now.group != tree->leader))
            kill(member->pid, signal);
    }
    return tree->count;
}

bool tree_kill(process_tree *tree, int64_t patience_ms)
{
    int64_t deadline_ms = monotonic_ms() + patience_ms;
    for (long wait_us = 250; tree_signal(tree, SIGKILL); wait_us = MIN(2 * wait_us, 50000)) {
        if (monotonic_ms() >= deadline_ms)
            return false;
        pause_us(wait_us);
    }
    return true;
}

void tree_forget(process_tree *tree)
{
    free(tree->members);
    tree->members = NULL;
    tree->count = 0;
}
