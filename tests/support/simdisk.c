#include "support/simdisk.h"

#include "journal/disk.h"
#include "support/files.h"

#include <check.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define SECTOR 512
#define FILES_MAX 512
#define NAMES_MAX 64

struct file {
    ino_t inode;
    struct content cached, stored;
    bool *dirty; /* by sector */
};

struct name {
    char text[64];
    struct file *file;
};

struct names {
    struct name list[NAMES_MAX];
};

/* Each is atomic, but they reach the disk in any order until the directory is flushed. */
struct name_change {
    struct name set; /* no file: remove it */
    char moved_from[64];
};

struct simdisk simdisk;

static struct {
    char dir[512];
    struct file files[FILES_MAX];
    int file_count;
    struct names cached, stored;
    struct name_change changes[FILES_MAX];
    int change_count;
} model;

static struct name *find_name(struct names *names, const char *text)
{
    struct name *unused = NULL;
    for (struct name *name = names->list; name < names->list + NAMES_MAX; name++) {
        if (name->file && !strcmp(name->text, text))
            return name;
        unused = name->file ? unused : name;
    }
    ck_assert_ptr_nonnull(unused);
    return unused;
}

static void apply(struct names *names, const struct name_change *change)
{
    *find_name(names, change->set.text) = change->set;
    find_name(names, change->moved_from)->file = NULL;
}

static void change_name(const char *text, struct file *file, const char *moved_from)
{
    ck_assert_int_lt(model.change_count, FILES_MAX);
    struct name_change *change = &model.changes[model.change_count++];
    change->set.file = file;
    snprintf(change->set.text, sizeof change->set.text, "%s", text);
    snprintf(change->moved_from, sizeof change->moved_from, "%s", moved_from);
    apply(&model.cached, change);
}

static ino_t inode_of(int fd)
{
    struct stat status;
    return fstat(fd, &status) ? 0 : status.st_ino;
}

static struct file *new_file(ino_t inode)
{
    ck_assert_int_lt(model.file_count, FILES_MAX);
    model.files[model.file_count].inode = inode;
    return &model.files[model.file_count++];
}

static struct file *file_of(int fd)
{
    ino_t inode = inode_of(fd);
    for (int i = model.file_count; i--;) /* numbers are reused */
        if (model.files[i].inode == inode)
            return &model.files[i];
    return new_file(inode);
}

static size_t sectors(size_t size)
{
    return (size + SECTOR - 1) / SECTOR;
}

static void record_write(struct file *file, const void *bytes, size_t length, size_t offset)
{
    size_t had = sectors(file->cached.size);
    content_write(&file->cached, bytes, length, offset);
    size_t has = sectors(file->cached.size);
    if (has > had) {
        bool *dirty = realloc(file->dirty, has);
        ck_assert_ptr_nonnull(dirty);
        memset(dirty + had, 0, has - had);
        file->dirty = dirty;
    }
    for (size_t sector = offset / SECTOR; sector < sectors(offset + length); sector++)
        file->dirty[sector] = true;
}

static bool survives(unsigned seed, unsigned *state)
{
    return seed == SIMDISK_KEEP_ALL || (seed != SIMDISK_LOSE_ALL && rand_r(state) % 3);
}

static void land(const struct file *file, struct content *on, unsigned seed, unsigned *state)
{
    for (size_t at = 0; at < file->cached.size; at += SECTOR) {
        size_t left = file->cached.size - at;
        if (file->dirty[at / SECTOR] && survives(seed, state))
            content_write(on, file->cached.bytes + at, left < SECTOR ? left : SECTOR, at);
    }
}

/* As in Linux, a flush that fails leaves its pages clean, so that another one would succeed. */
static void record_flush(struct file *file, bool succeeded)
{
    unsigned state = (unsigned)simdisk.calls;
    land(file, &file->stored, succeeded ? SIMDISK_KEEP_ALL : state + 2, &state);
    if (file->dirty)
        memset(file->dirty, 0, sectors(file->cached.size));
}

static void store_names(void)
{
    model.stored = model.cached;
    model.change_count = 0;
}

static void record(const struct disk_call *call, long result)
{
    if (call->action == DISK_CREATE)
        change_name(call->name, new_file(inode_of((int)result)), "");
    else if (call->action == DISK_WRITE)
        record_write(file_of(call->fd), call->bytes, (size_t)result, call->offset);
    else if (call->action == DISK_SYNC)
        record_flush(file_of(call->fd), true);
    else if (call->action == DISK_SYNC_DIR)
        store_names();
    else if (call->action == DISK_UNLINK)
        change_name(call->name, NULL, "");
    else
        change_name(call->new_name, find_name(&model.cached, call->name)->file,
                    call->action == DISK_RENAME ? call->name : "");
}

static bool is_flush(const struct disk_call *call)
{
    return call->action == DISK_SYNC || call->action == DISK_SYNC_DIR;
}

static long skip_flushes(const struct disk_call *call, long (*perform)(const struct disk_call *))
{
    return is_flush(call) ? 0 : perform(call);
}

static long follow(const struct disk_call *call, long (*perform)(const struct disk_call *))
{
    simdisk.calls++;
    if (simdisk.before_call)
        simdisk_aside(simdisk.before_call);
    if (simdisk.calls < simdisk.fail_from || simdisk.calls > simdisk.fail_until) {
        long result = skip_flushes(call, perform);
        if (result >= 0)
            record(call, result);
        return result;
    }
    simdisk.failures++;
    if (call->action == DISK_SYNC)
        record_flush(file_of(call->fd), false);
    if (call->action == DISK_WRITE && call->length > SECTOR) {
        struct disk_call half = *call;
        half.length /= 2;
        record(&half, perform(&half));
    }
    errno = simdisk.fail_errno;
    return -1;
}

void simdisk_aside(void (*work)(void))
{
    disk_hook = skip_flushes;
    work();
    disk_hook = follow;
}

static bool is_followed(const char *name)
{
    return !strncmp(name, "journal", 7) || !strncmp(name, "snapshot", 8) || !strcmp(name, "staged");
}

void simdisk_stop(void)
{
    for (struct file *file = model.files; file < model.files + model.file_count; file++) {
        free(file->cached.bytes);
        free(file->stored.bytes);
        free(file->dirty);
    }
    memset(&model, 0, sizeof model);
    disk_hook = skip_flushes;
}

void simdisk_start(const char *dir)
{
    simdisk_stop();
    simdisk = (struct simdisk){0};
    snprintf(model.dir, sizeof model.dir, "%s", dir);
    DIR *listing = opendir(dir);
    ck_assert_ptr_nonnull(listing);
    for (const struct dirent *entry; (entry = readdir(listing));) {
        if (!is_followed(entry->d_name))
            continue;
        int fd = openat(dirfd(listing), entry->d_name, O_RDONLY);
        struct file *file = new_file(inode_of(fd));
        struct content content = file_content(dir, entry->d_name);
        record_write(file, content.bytes, content.size, 0);
        record_flush(file, true);
        change_name(entry->d_name, file, "");
        free(content.bytes);
        close(fd);
    }
    closedir(listing);
    store_names();
    disk_hook = follow;
}

static bool is_lasting(const char *name)
{
    return !is_followed(name) && strncmp(name, "segment", 7) != 0;
}

void simdisk_cut(const char *copy, unsigned seed)
{
    unsigned state = seed * 7919 + (unsigned)simdisk.calls;
    struct names names = model.stored;
    for (int i = 0; i < model.change_count; i++)
        if (survives(seed, &state))
            apply(&names, &model.changes[i]);
    dir_copy(model.dir, copy, is_lasting);
    for (const struct name *name = names.list; name < names.list + NAMES_MAX; name++) {
        if (!name->file)
            continue;
        struct content content = {0};
        content_write(&content, name->file->stored.bytes, name->file->stored.size, 0);
        land(name->file, &content, seed, &state);
        file_replace(copy, name->text, content);
        free(content.bytes);
    }
}
