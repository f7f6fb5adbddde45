#include "segment/mapping.h"

#include "base/descriptor.h"
#include "base/error.h"
#include "base/killpoint.h"
#include "base/process.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23 /* Linux 5.14; older kernels refuse it, which costs only time */
#endif

#ifndef MADV_COLLAPSE
#define MADV_COLLAPSE 25 /* Linux 6.1; likewise */
#endif

#define HUGE_PAGE ((uint64_t)2 << 20)
#define LARGE_SEGMENT (16 * HUGE_PAGE)
#define MAGIC "qshmseg"
#ifdef __GLIBC__
#define ABI ((uint32_t)sizeof(void *) << 8 | 'g')
#else
#define ABI ((uint32_t)sizeof(void *) << 8 | 'm')
#endif

static uint64_t our_namespace(void)
{
    struct stat status;
    return stat("/proc/self/ns/pid", &status) ? 0 : status.st_ino ^ (uint64_t)status.st_dev << 40;
}

/* Where a large segment's huge pages can be mapped whole. Only a hint. */
static void *aligned_place(uint64_t size)
{
    char *room = size < LARGE_SEGMENT
                     ? MAP_FAILED
                     : mmap(NULL, size + HUGE_PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (room == MAP_FAILED)
        return NULL;
    munmap(room, size + HUGE_PAGE);
    return room + -(uintptr_t)room % HUGE_PAGE;
}

static qshm_status map(struct mapping *mapping, bool writable, qshm_error *err)
{
    int flags = mapping->fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE : MAP_SHARED;
    void *base = mmap(aligned_place(mapping->size), mapping->size,
                      PROT_READ | (writable ? PROT_WRITE : 0), flags, mapping->fd, 0);
    if (base == MAP_FAILED)
        return fail_errno(err, "could not map a segment of %llu MiB",
                          (unsigned long long)(mapping->size >> 20));
    mapping->header = base;
    return QSHM_OK;
}

/* A large store spends much of a fire on translating addresses, unless its pages are huge. The
 * kernel makes one of a stretch that has a page already. If it will not, small ones do. */
static void ask_for_huge_pages(const struct mapping *mapping)
{
    struct statvfs room;
    if (mapping->size < LARGE_SEGMENT || fstatvfs(mapping->fd, &room) ||
        (uint64_t)room.f_bavail * room.f_frsize < mapping->size ||
        fallocate(mapping->fd, 0, 0, sizeof *mapping->header))
        return;
    for (uint64_t end = HUGE_PAGE; end <= mapping->size; end += HUGE_PAGE)
        if (fallocate(mapping->fd, 0, (off_t)end - 1, 1) ||
            madvise((char *)mapping->header + end - HUGE_PAGE, HUGE_PAGE, MADV_COLLAPSE))
            return;
}

static qshm_status allocate(struct mapping *mapping, qshm_error *err)
{
    void *list;
    size_t list_size;
    if (syscall(SYS_get_robust_list, 0, &list, &list_size) && errno == ENOSYS)
        return fail(err, QSHM_ESYSTEM,
                    "this system has no robust mutexes, so a worker's death would go unnoticed\n"
                    "Run qshm natively, not under an emulator.");
    mapping->fd = off_stdio(shm_open(mapping->name, O_RDWR | O_CREAT | O_EXCL, 0600));
    if (mapping->fd < 0)
        return fail_errno(err, "could not create the segment /dev/shm%s", mapping->name);
    KILLPOINT();
    TRY(map(mapping, true, err));
    ask_for_huge_pages(mapping);
    do
        errno = posix_fallocate(mapping->fd, 0, (off_t)mapping->size);
    while (errno == EINTR);
    if (errno == ENOSPC || errno == ENOMEM)
        return fail(err, QSHM_EFULL,
                    "/dev/shm has no room for a segment of %llu MiB\n"
                    "Free or enlarge it (Docker: --shm-size), or make a smaller store with "
                    "\"qctl init --jobs N --triggers N\".",
                    (unsigned long long)(mapping->size >> 20) + 1);
    if (errno || fchmod(mapping->fd, 0600))
        return fail_errno(err, "could not allocate the segment /dev/shm%s", mapping->name);
    return QSHM_OK;
}

qshm_status mapping_create(struct mapping *mapping, const char *name, uint64_t size,
                           uint32_t layout, qshm_error *err)
{
    *mapping = (struct mapping){.size = size, .fd = -1};
    snprintf(mapping->name, sizeof mapping->name, "%s", name ? name : "");
    qshm_status status = name ? allocate(mapping, err) : map(mapping, true, err);
    if (status != QSHM_OK) {
        if (mapping->fd >= 0)
            shm_unlink(mapping->name);
        mapping_close(mapping);
        return status;
    }
    /* Pages that are ready can be mapped many to a fault, and none is then cleared under the lock.
     */
    if (name)
        madvise(mapping->header, size, MADV_POPULATE_WRITE);
    else if (size >= LARGE_SEGMENT)
        madvise(mapping->header, size, MADV_HUGEPAGE);
    *mapping->header = (struct mapping_header){MAGIC, layout, ABI, our_namespace(), 0, 0};
    return QSHM_OK;
}

/* Returns true to skip the process's other descriptors. */
typedef bool descriptor_fn(void *context, int pid, int directory, const char *entry);

static void each_descriptor(descriptor_fn *visit, void *context)
{
    DIR *processes = opendir("/proc");
    for (struct dirent *process; processes && (process = readdir(processes));) {
        char path[32];
        int pid = (int)strtol(process->d_name, NULL, 10);
        snprintf(path, sizeof path, "/proc/%d/fd", pid);
        DIR *descriptors = pid > 0 ? opendir(path) : NULL;
        if (!descriptors)
            continue;
        for (struct dirent *entry; (entry = readdir(descriptors));)
            if (entry->d_name[0] != '.' && visit(context, pid, dirfd(descriptors), entry->d_name))
                break;
        closedir(descriptors);
    }
    if (processes)
        closedir(processes);
}

/* Goes by the link's text, since a stat of some other file could hang on its file system. */
static bool leads_to(int directory, const char *entry, const char *ending)
{
    char target[PATH_MAX];
    ssize_t length = readlinkat(directory, entry, target, sizeof target);
    ssize_t wanted = (ssize_t)strlen(ending);
    return length >= wanted && !memcmp(target + length - wanted, ending, (size_t)wanted);
}

struct nameless {
    char ending[MAPPING_NAME_BYTES + 16];
    int flags, fd;
};

static bool open_if_nameless(void *context, int pid, int directory, const char *entry)
{
    struct nameless *search = context;
    struct stat status;
    (void)pid;
    if (search->fd < 0 && leads_to(directory, entry, search->ending) &&
        !fstatat(directory, entry, &status, 0) && status.st_uid == geteuid())
        search->fd = off_stdio(openat(directory, entry, search->flags | O_CLOEXEC));
    return search->fd >= 0;
}

static qshm_status map_if_private(struct mapping *mapping, bool writable, qshm_error *err)
{
    struct stat status;
    if (fstat(mapping->fd, &status))
        return fail_errno(err, "could not examine the segment /dev/shm%s", mapping->name);
    if (!S_ISREG(status.st_mode) || status.st_uid != geteuid() || status.st_mode & 022)
        return QSHM_EPERM;
    mapping->size = (uint64_t)status.st_size;
    if (mapping->size < sizeof *mapping->header)
        return fail(err, QSHM_ECORRUPT, "the segment /dev/shm%s has been cut short", mapping->name);
    return map(mapping, writable, err);
}

qshm_status mapping_attach(struct mapping *mapping, const char *name, bool writable, bool search,
                           qshm_error *err)
{
    struct nameless nameless = {.flags = (writable ? O_RDWR : O_RDONLY) | O_NONBLOCK, .fd = -1};
    *mapping = (struct mapping){.fd = off_stdio(shm_open(name, nameless.flags, 0))};
    snprintf(mapping->name, sizeof mapping->name, "%s", name);
    if (mapping->fd < 0 && errno == ENOENT) {
        snprintf(nameless.ending, sizeof nameless.ending, "%s (deleted)", name);
        if (search)
            each_descriptor(open_if_nameless, &nameless);
        mapping->fd = nameless.fd;
        if (mapping->fd < 0)
            return QSHM_NONE;
    }
    if (mapping->fd < 0 && errno != EACCES && errno != ELOOP && errno != EINVAL)
        return fail_errno(err, "could not open the segment /dev/shm%s", name);
    qshm_status status = mapping->fd < 0 ? QSHM_EPERM : map_if_private(mapping, writable, err);
    if (status == QSHM_EPERM)
        error_set(
            err, status,
            "/dev/shm%s is not this store's segment: another user owns it or may write to it\n"
            "Remove it, or the file \"segment\" in the store, and try again.",
            name);
    if (status != QSHM_OK)
        mapping_close(mapping);
    return status;
}

qshm_status mapping_check_layout(const struct mapping *mapping, uint32_t layout, qshm_error *err)
{
    const struct mapping_header *header = mapping->header;
    if (memcmp(header->magic, MAGIC, sizeof header->magic) != 0)
        return fail(err, QSHM_ECORRUPT, "the header of the segment /dev/shm%s is damaged",
                    mapping->name);
    if (header->layout != layout || header->abi != ABI)
        return fail(err, QSHM_EVERSION,
                    "the segment has layout %u (ABI %x), and this program has layout %u (ABI %x)\n"
                    "Use one version of qshm at a time: stop the store's processes, then start "
                    "the new ones.",
                    header->layout, header->abi, layout, ABI);
    return QSHM_OK;
}

bool mapping_is_in_our_namespace(const struct mapping *mapping)
{
    return mapping->header->pid_namespace == our_namespace();
}

void mapping_adopt(struct mapping *mapping)
{
    mapping->header->pid_namespace = our_namespace();
}

bool mapping_is_unlinked(const struct mapping *mapping)
{
    struct stat status;
    return mapping->fd >= 0 && !fstat(mapping->fd, &status) && !status.st_nlink;
}

void mapping_close(struct mapping *mapping)
{
    if (mapping->header)
        munmap(mapping->header, mapping->size);
    if (mapping->fd >= 0)
        close(mapping->fd);
    *mapping = (struct mapping){.fd = -1};
}

void mapping_destroy(const char *name)
{
    struct mapping mapping;
    qshm_status status = mapping_attach(&mapping, name, true, false, NULL);
    if (mapping.header)
        __atomic_store_n(&mapping.header->retired, true, __ATOMIC_RELEASE);
    if (status != QSHM_EPERM)
        shm_unlink(name);
    mapping_close(&mapping);
}

struct sharers {
    const char *path;
    char *text;
    size_t size, used;
};

static bool note_if_sharing(void *context, int pid, int directory, const char *entry)
{
    struct sharers *sharers = context;
    if (pid == process_id || sharers->used + 16 > sharers->size)
        return true;
    if (!leads_to(directory, entry, sharers->path))
        return false;
    sharers->used += (size_t)snprintf(sharers->text + sharers->used, sharers->size - sharers->used,
                                      "%s%d", sharers->used ? ", " : "", pid);
    return true;
}

void processes_using(const char *path, char *text, size_t size)
{
    struct sharers sharers = {path, text, size, 0};
    each_descriptor(note_if_sharing, &sharers);
    if (!sharers.used)
        snprintf(text, size, "none is visible but this one");
}
