#include "support/files.h"

#include <check.h>
#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define PATHS 64

const char *path_in(const char *dir, const char *name)
{
    static char paths[PATHS][PATH_MAX];
    static unsigned next;
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", dir, name);
    return memcpy(paths[next++ % PATHS], path, sizeof path);
}

void content_write(struct content *content, const void *bytes, size_t length, size_t offset)
{
    if (!length)
        return;
    if (offset + length > content->size) {
        unsigned char *grown = realloc(content->bytes, offset + length);
        if (!grown)
            abort();
        memset(grown + content->size, 0, offset + length - content->size);
        *content = (struct content){grown, offset + length};
    }
    memcpy(content->bytes + offset, bytes, length);
}

static int open_in(const char *dir, const char *name, int flags)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", dir, name);
    return open(path, flags, 0600);
}

struct content file_content(const char *dir, const char *name)
{
    struct stat status = {0};
    int fd = open_in(dir, name, O_RDONLY);
    ck_assert_msg(!fstat(fd, &status), "cannot read %s/%s", dir, name);
    struct content content = {calloc(1, (size_t)status.st_size + 1), (size_t)status.st_size};
    ck_assert_int_eq(read(fd, content.bytes, content.size), status.st_size);
    close(fd);
    return content;
}

static void write_at(const char *dir, const char *name, int flags, struct content content,
                     size_t offset)
{
    int fd = open_in(dir, name, O_WRONLY | flags);
    ck_assert_int_eq(
        pwrite(fd, content.size ? content.bytes : (const void *)"", content.size, (off_t)offset),
        content.size);
    close(fd);
}

void file_replace(const char *dir, const char *name, struct content content)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", dir, name);
    unlink(path);
    write_at(dir, name, O_CREAT, content, 0);
}

bool file_exists(const char *dir, const char *name)
{
    int fd = open_in(dir, name, O_PATH);
    return fd >= 0 && !close(fd);
}

bool file_has(const char *dir, const char *name, struct content content)
{
    struct content found = file_content(dir, name);
    bool same = found.size == content.size && !memcmp(found.bytes, content.bytes, found.size);
    free(found.bytes);
    return same;
}

size_t file_used(const char *dir, const char *name)
{
    struct content content = file_content(dir, name);
    while (content.size && !content.bytes[content.size - 1])
        content.size--;
    free(content.bytes);
    return content.size;
}

void file_flip(const char *dir, const char *name, size_t offset)
{
    unsigned char byte = 0;
    int fd = open_in(dir, name, O_RDWR);
    ck_assert_int_eq(pread(fd, &byte, 1, (off_t)offset), 1);
    byte ^= 0x10;
    ck_assert_int_eq(pwrite(fd, &byte, 1, (off_t)offset), 1);
    close(fd);
}

void file_zero(const char *dir, const char *name, size_t offset, size_t length)
{
    struct content zeros = {calloc(1, length), length};
    write_at(dir, name, 0, zeros, offset);
    free(zeros.bytes);
}

static DIR *listing_of(const char *dir)
{
    DIR *listing = opendir(dir);
    ck_assert_msg(listing, "cannot list %s", dir);
    return listing;
}

static const char *next_file(DIR *listing, size_t *size)
{
    struct stat status;
    for (const struct dirent *entry; (entry = readdir(listing));)
        if (!fstatat(dirfd(listing), entry->d_name, &status, 0) && S_ISREG(status.st_mode)) {
            *size = (size_t)status.st_size;
            return entry->d_name;
        }
    closedir(listing);
    return NULL;
}

void dir_empty(const char *dir)
{
    mkdir(dir, 0700);
    size_t size;
    DIR *listing = listing_of(dir);
    for (const char *name; (name = next_file(listing, &size));)
        unlinkat(dirfd(listing), name, 0);
}

void dir_copy(const char *dir, const char *copy, bool (*wanted)(const char *name))
{
    dir_empty(copy);
    size_t size;
    DIR *listing = listing_of(dir);
    for (const char *name; (name = next_file(listing, &size));) {
        if (wanted && !wanted(name))
            continue;
        struct content content = file_content(dir, name);
        file_replace(copy, name, content);
        free(content.bytes);
    }
}

size_t dir_bytes(const char *dir)
{
    size_t total = 0, size;
    for (DIR *listing = listing_of(dir); next_file(listing, &size);)
        total += size;
    return total;
}
