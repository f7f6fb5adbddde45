#include "store/directory.h"

#include "base/descriptor.h"
#include "store/hold.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#define LOGS_DIR "logs"
#define NAME_PREFIX_LENGTH (sizeof "/qshm-" - 1 + 16)

qshm_status fail_no_store(const char *dir, qshm_error *err)
{
    return fail(
        err, QSHM_ENOSTORE,
        "there is no store in %s\n"
        "Make one with \"qctl init\" or \"qctl add\", or name another with --store or QSHM_STORE.",
        dir);
}

qshm_status qshm_default_dir(char *dir, size_t size, qshm_error *err)
{
    const char *named = secure_getenv("QSHM_STORE"), *state = secure_getenv("XDG_STATE_HOME");
    const char *home = secure_getenv("HOME");
    struct passwd entry, *user;
    char strings[4096];
    int length;
    if ((!home || *home != '/') && !getpwuid_r(geteuid(), &entry, strings, sizeof strings, &user) &&
        user)
        home = user->pw_dir;
    if (named && *named)
        length = snprintf(dir, size, "%s", named);
    else if (!geteuid())
        length = snprintf(dir, size, "/var/lib/qshm");
    else if (state && *state == '/')
        length = snprintf(dir, size, "%s/qshm", state);
    else if (home && *home == '/')
        length = snprintf(dir, size, "%s/.local/state/qshm", home);
    else
        return fail(err, QSHM_EINVAL,
                    "user %d has no home for the store\nName a directory with QSHM_STORE.",
                    (int)geteuid());
    if ((size_t)length >= size)
        return fail(err, QSHM_EINVAL,
                    "the store's path is longer than %zu bytes\nUse a shorter one.", size - 1);
    return QSHM_OK;
}

static void flush_parent(const char *path)
{
    char parent[PATH_MAX + 4];
    snprintf(parent, sizeof parent, "%s/..", path);
    int fd = open(parent, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd >= 0) { /* one that we may not read, we cannot flush */
        fsync(fd);
        close(fd);
    }
}

/* Parents are made as mkdir -p makes them, so that a user's store may lie below root's. */
static qshm_status make_directories(const char *dir, qshm_error *err)
{
    char path[PATH_MAX];
    for (size_t end = 0; dir[end];) {
        end += strspn(dir + end, "/");
        end += strcspn(dir + end, "/");
        snprintf(path, sizeof path, "%.*s", (int)end, dir);
        int error = mkdir(path, dir[end + strspn(dir + end, "/")] ? 0755 : 0700) ? errno : 0;
        if (!error && grant_owner(AT_FDCWD, path))
            flush_parent(path);
        if (error && error != EEXIST && access(path, F_OK))
            return fail(
                err, status_of_errno(error),
                "could not make the directory %s: %s\nName another with --store or QSHM_STORE.",
                path, strerror(error));
    }
    return QSHM_OK;
}

static bool is_numbered(const char *name, const char *stem)
{
    size_t length = strlen(stem);
    return !strncmp(name, stem, length) && name[length] &&
           !name[length + strspn(name + length, "0123456789")];
}

/* A store may share its directory with other files. */
static bool is_of_store(const char *name)
{
    static const char *const names[] = {"settings",
                                        "settings.new",
                                        SEGMENT_FILE,
                                        NEW_SEGMENT_FILE,
                                        OLD_SEGMENT_FILE,
                                        LOCK_FILE,
                                        "guards",
                                        "staged",
                                        "resized",
                                        "journal",
                                        "snapshot",
                                        "snapshot.new",
                                        "snapshot.image.new",
                                        "journal.new"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        if (!strcmp(name, names[i]))
            return true;
    return is_numbered(name, "journal.") || is_numbered(name, "wake.");
}

static bool starts_with(const qshm_store *store, const char *file, const char *mark)
{
    char bytes[8];
    size_t length;
    return directory_read(store, file, bytes, strlen(mark), &length, NULL) == QSHM_OK &&
           length == strlen(mark) && !memcmp(bytes, mark, length);
}

bool directory_has_been_store(const qshm_store *store)
{
    return starts_with(store, SEGMENT_FILE, "/qshm-") || starts_with(store, "snapshot", "qshm") ||
           starts_with(store, "journal", "qshm");
}

qshm_status fail_foreign_file(const qshm_store *store, const char *name, qshm_error *err)
{
    return fail(err, QSHM_EINVAL,
                "%s has a \"%s\" of its own, which a store there would take over\n"
                "Check the store's path; a new store needs an empty directory.",
                store->dir, name);
}

qshm_status directory_check_target(const qshm_store *store, const char *path, qshm_error *err)
{
    char parent[PATH_MAX + 1];
    struct stat there, here;
    if (!path || !*path || strnlen(path, PATH_MAX) == PATH_MAX)
        return fail(err, QSHM_EINVAL, "the file's path is %s\nName a file.",
                    path && *path ? "too long" : "empty");
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    snprintf(parent, sizeof parent, "%.*s.", (int)(name - path), path);
    if ((is_of_store(name) || !strcmp(name, LOGS_DIR)) && !stat(parent, &there) &&
        !fstat(store->dir_fd, &here) && there.st_dev == here.st_dev && there.st_ino == here.st_ino)
        return fail(err, QSHM_EINVAL, "%s is a file of the store itself\nName another file.", path);
    return QSHM_OK;
}

static qshm_status check_private(const qshm_store *store, const char *name,
                                 const struct stat *status, qshm_error *err)
{
    const char *slash = *name ? "/" : "";
    if (S_ISLNK(status->st_mode))
        return fail(err, QSHM_EPERM,
                    "%s/%s is a symbolic link, which a store never has\nRemove it, or put the real "
                    "file in its place.",
                    store->dir, name);
    if (status->st_uid != store->uid)
        return fail(err, QSHM_EPERM,
                    "%s%s%s belongs to user %u, and this process runs as user %u\n"
                    "Whoever can write a store can run commands as its workers. Run as its owner, "
                    "or use a store of your own.",
                    store->dir, slash, name, (unsigned)status->st_uid, store->uid);
    if (status->st_mode & 022)
        return fail(err, QSHM_EPERM,
                    "%s%s%s has mode %04o, so other users can write to it\n"
                    "Whoever can write a store can run commands as its workers. Look it over, then "
                    "\"chmod go-rwx\" it.",
                    store->dir, slash, name, (unsigned)status->st_mode & 07777);
    return QSHM_OK;
}

typedef qshm_status entry_fn(const qshm_store *store, int dir_fd, const char *name,
                             qshm_error *err);

static qshm_status each_entry(const qshm_store *store, const char *path, entry_fn *visit,
                              qshm_error *err)
{
    int fd = openat(store->dir_fd, path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    DIR *listing = fd >= 0 ? fdopendir(fd) : NULL;
    qshm_status status = listing ? QSHM_OK : fail_errno(err, "could not list %s", store->dir);
    for (const struct dirent *entry; status == QSHM_OK && (entry = readdir(listing));)
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            status = visit(store, fd, entry->d_name, err);
    if (listing)
        closedir(listing);
    else if (fd >= 0)
        close(fd);
    return status;
}

static qshm_status check_entry(const qshm_store *store, int dir_fd, const char *name,
                               qshm_error *err)
{
    struct stat status;
    if ((is_of_store(name) || !strcmp(name, LOGS_DIR)) &&
        !fstatat(dir_fd, name, &status, AT_SYMLINK_NOFOLLOW))
        return check_private(store, name, &status, err);
    return QSHM_OK;
}

qshm_status directory_open(qshm_store *store, const char *dir, bool create, qshm_error *err)
{
    char default_dir[PATH_MAX];
    struct stat status;
    if (!dir) {
        TRY(qshm_default_dir(default_dir, sizeof default_dir, err));
        dir = default_dir;
    }
    if (!*dir || strnlen(dir, PATH_MAX) == PATH_MAX)
        return fail(err, QSHM_EINVAL, "the store's path is %s\nName a directory.",
                    *dir ? "too long" : "empty");
    if (create && access(dir, F_OK))
        TRY(make_directories(dir, err));
    store->dir_fd = off_stdio(open(dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    if (store->dir_fd < 0 && errno == ENOENT)
        return fail_no_store(dir, err);
    if (store->dir_fd < 0 && (errno == EACCES || errno == ENOTDIR))
        return fail(err, errno == EACCES ? QSHM_EPERM : QSHM_EINVAL,
                    "could not open the store %s: %s\n%s", dir, strerror(errno),
                    errno == EACCES ? "Run as its owner, or use a store of your own."
                                    : "A store is a directory.");
    store->dir = store->dir_fd >= 0 ? realpath(dir, NULL) : NULL;
    if (!store->dir || fstat(store->dir_fd, &status))
        return fail_errno(err, "could not open the store %s", dir);
    if (!create && faccessat(store->dir_fd, "settings", F_OK, AT_EACCESS | AT_SYMLINK_NOFOLLOW) &&
        errno == ENOENT && faccessat(store->dir_fd, LOCK_FILE, F_OK, AT_EACCESS))
        return fail_no_store(store->dir, err);
    TRY(check_private(store, "", &status, err));
    return each_entry(store, ".", check_entry, err);
}

static qshm_status stop_at_foreign(const qshm_store *store, int dir_fd, const char *name,
                                   qshm_error *err)
{
    (void)store, (void)dir_fd, (void)err;
    return is_of_store(name) ? QSHM_OK : QSHM_NONE;
}

/* A creator that died may have left empty files, and unfinished ones. */
static qshm_status refuse_namesake(const qshm_store *store, int dir_fd, const char *name,
                                   qshm_error *err)
{
    struct stat status;
    if (is_of_store(name) && !strstr(name, ".new") &&
        !fstatat(dir_fd, name, &status, AT_SYMLINK_NOFOLLOW) &&
        (status.st_size || S_ISDIR(status.st_mode)))
        return fail_foreign_file(store, name, err);
    return QSHM_OK;
}

qshm_status directory_claim(const qshm_store *store, qshm_error *err)
{
    if (!faccessat(store->dir_fd, LOGS_DIR, F_OK, AT_EACCESS))
        return fail_foreign_file(store, LOGS_DIR, err);
    if (!directory_has_been_store(store))
        TRY(each_entry(store, ".", refuse_namesake, err));
    /* A directory that also serves others keeps its mode; the store's files are private anyway. */
    if (each_entry(store, ".", stop_at_foreign, NULL) == QSHM_OK)
        fchmod(store->dir_fd, 0700);
    flush_parent(store->dir);
    return QSHM_OK;
}

static qshm_status remove_any(const qshm_store *store, int dir_fd, const char *name,
                              qshm_error *err)
{
    (void)store, (void)err;
    unlinkat(dir_fd, name, 0);
    return QSHM_OK;
}

static qshm_status remove_if_of_store(const qshm_store *store, int dir_fd, const char *name,
                                      qshm_error *err)
{
    return is_of_store(name) && strcmp(name, LOCK_FILE) != 0 ? remove_any(store, dir_fd, name, err)
                                                             : QSHM_OK;
}

void directory_erase(const qshm_store *store)
{
    if (!faccessat(store->dir_fd, "settings", F_OK, AT_EACCESS)) { /* else the logs are not ours */
        each_entry(store, LOGS_DIR, remove_any, NULL);
        unlinkat(store->dir_fd, LOGS_DIR, AT_REMOVEDIR);
    }
    each_entry(store, ".", remove_if_of_store, NULL);
    unlinkat(store->dir_fd, LOCK_FILE, 0);
    rmdir(store->dir);
}

qshm_status directory_read(const qshm_store *store, const char *file, char *bytes, size_t size,
                           size_t *length, qshm_error *err)
{
    int fd = openat(store->dir_fd, file, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0 && errno == ENOENT)
        return QSHM_NONE;
    ssize_t got = fd >= 0 ? read(fd, bytes, size) : -1;
    qshm_status status =
        got >= 0 ? QSHM_OK : fail_errno(err, "could not read %s/%s", store->dir, file);
    *length = got >= 0 ? (size_t)got : 0;
    if (fd >= 0)
        close(fd);
    return status;
}

qshm_status directory_write(const qshm_store *store, const char *file, qshm_bytes bytes,
                            bool durably, qshm_error *err)
{
    KILLPOINT();
    int fd = open_or_create(store->dir_fd, file, O_WRONLY | O_TRUNC);
    if (fd >= 0)
        errno = ENOSPC; /* for a short write */
    bool written = fd >= 0 && write(fd, bytes.bytes, bytes.length) == (ssize_t)bytes.length &&
                   !(durably && fsync(fd));
    qshm_status status =
        written ? QSHM_OK : fail_errno(err, "could not write %s/%s", store->dir, file);
    if (fd >= 0)
        close(fd);
    return status;
}

qshm_status directory_rename(const qshm_store *store, const char *from, const char *to,
                             bool durably, qshm_error *err)
{
    KILLPOINT();
    if (renameat(store->dir_fd, from, store->dir_fd, to) || (durably && fsync(store->dir_fd)))
        return fail_errno(err, "could not write %s/%s", store->dir, to);
    return QSHM_OK;
}

qshm_status directory_lock(qshm_store *store, short type, qshm_error *err)
{
    struct stat status;
    if (store->lock_fd < 0)
        store->lock_fd = open_or_create(store->dir_fd, LOCK_FILE, O_RDWR);
    if (store->lock_fd < 0)
        return errno == ENOENT ? fail_no_store(store->dir, err)
                               : fail_errno(err, "could not open %s/" LOCK_FILE, store->dir);
    if (fcntl(store->lock_fd, F_OFD_SETLK, &(struct flock){.l_type = type}))
        return errno == EAGAIN || errno == EACCES
                   ? QSHM_NONE
                   : fail_errno(err, "could not lock %s/" LOCK_FILE, store->dir);
    if (!fstat(store->lock_fd, &status) && status.st_nlink)
        return QSHM_OK;
    directory_unlock(store); /* the store was destroyed meanwhile */
    return QSHM_NONE;
}

void directory_unlock(qshm_store *store)
{
    if (store->lock_fd < 0)
        return;
    /* Outright, since another thread's fork may have made a copy of the descriptor. */
    fcntl(store->lock_fd, F_OFD_SETLK, &(struct flock){.l_type = F_UNLCK});
    close(store->lock_fd);
    store->lock_fd = -1;
}

int directory_lock_held(const qshm_store *store)
{
    struct flock lock = {.l_type = F_WRLCK};
    int fd = openat(store->dir_fd, LOCK_FILE, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0 || fcntl(fd, F_OFD_GETLK, &lock))
        lock.l_type = F_UNLCK;
    if (fd >= 0)
        close(fd);
    return lock.l_type;
}

void directory_users(const qshm_store *store, char *text, size_t size)
{
    char path[PATH_MAX + sizeof LOCK_FILE + 1];
    snprintf(path, sizeof path, "%s/" LOCK_FILE, store->dir);
    processes_using(path, text, size);
}

static void write_name(const qshm_store *store, uint64_t secret, char name[MAPPING_NAME_BYTES])
{
    struct statx status = {0};
    statx(store->dir_fd, "", AT_EMPTY_PATH, STATX_INO | STATX_BTIME, &status);
    bool born = status.stx_mask & STATX_BTIME; /* tells apart two that had the same inode */
    uint64_t identity[] = {status.stx_dev_major, status.stx_dev_minor, status.stx_ino,
                           born ? (uint64_t)status.stx_btime.tv_sec : 0,
                           born ? status.stx_btime.tv_nsec : 0};
    uint64_t digest = 0; /* never to change: every version must know the others' segments */
    for (size_t i = 0; i < sizeof identity / sizeof *identity; i++)
        digest = (digest ^ identity[i]) * 0x100000001b3u + (digest >> 29);
    snprintf(name, MAPPING_NAME_BYTES, "/qshm-%016" PRIx64 "-%016" PRIx64, digest, secret);
}

bool segment_name_read(const qshm_store *store, const char *file, char name[MAPPING_NAME_BYTES])
{
    char text[MAPPING_NAME_BYTES] = "";
    size_t length;
    if (directory_read(store, file, text, sizeof text - 1, &length, NULL) != QSHM_OK ||
        length <= NAME_PREFIX_LENGTH)
        return false;
    write_name(store, strtoull(text + NAME_PREFIX_LENGTH + 1, NULL, 16), name);
    return !strncmp(text, name, strlen(name));
}

qshm_status segment_name_make(const qshm_store *store, char name[MAPPING_NAME_BYTES],
                              uint64_t *seed, qshm_error *err)
{
    uint64_t random[2];
    char line[MAPPING_NAME_BYTES + 1];
    if (getrandom(random, sizeof random, 0) != sizeof random)
        return fail_errno(err, "could not get random bytes");
    *seed = random[0];
    write_name(store, random[1], name);
    segment_discard(store, NEW_SEGMENT_FILE);
    return directory_write(store, NEW_SEGMENT_FILE,
                           (qshm_bytes){line, (size_t)snprintf(line, sizeof line, "%s\n", name)},
                           false, err);
}

void segment_discard(const qshm_store *store, const char *file)
{
    char name[MAPPING_NAME_BYTES];
    if (!segment_name_read(store, file, name))
        return;
    mapping_destroy(name);
    KILLPOINT();
    unlinkat(store->dir_fd, file, 0);
}

qshm_status store_check_current(const qshm_store *store, qshm_error *err)
{
    char name[MAPPING_NAME_BYTES];
    TRY(store_check_in_service(store, err));
    if (store->viewer &&
        strcmp(segment_name_read(store, SEGMENT_FILE, name) ? name : "", store->mapping.name) != 0)
        return fail_retired(store, err);
    return QSHM_OK;
}
