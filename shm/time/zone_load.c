/* zone_load.c - finds the zone that a name stands for. An unknown name never means UTC. */
#include "base/error.h"
#include "time/recent.h"
#include "time/scan.h"
#include "time/zone_read.h"

#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define ZONE_FILE_MAX 65536

/* Returns QSHM_NONE if there is no such file. */
static qshm_status load_file(const char *path, struct zone *zone, qshm_error *err)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (fd < 0)
        return errno == ENOENT || errno == ENOTDIR
                   ? QSHM_NONE
                   : fail_errno(err, "could not open the time zone file %s", path);
    qshm_status status = QSHM_NONE;
    struct stat file;
    unsigned char *bytes = NULL;
    if (!fstat(fd, &file) && S_ISREG(file.st_mode)) {
        ssize_t length = (bytes = malloc(ZONE_FILE_MAX)) ? read(fd, bytes, ZONE_FILE_MAX) : -1;
        const char *fault = length < 0 ? NULL : zone_read_tzif(bytes, (size_t)length, zone);
        if (length < 0)
            status = fail_errno(err, "could not read the time zone file %s", path);
        else if (fault)
            status = fail(err, QSHM_EINVAL,
                          "the time zone file %s %s\n"
                          "Use a name such as Europe/Berlin, or install the tzdata package again.",
                          path, fault);
        else
            status = QSHM_OK;
    }
    free(bytes);
    close(fd);
    return status;
}

static bool is_utc(const char *name)
{
    return (scan_text(&name, "UTC") || scan_text(&name, "Etc/UTC") || scan_text(&name, "GMT") ||
            scan_char(&name, 'Z')) &&
           !*name;
}

/* UTC, an offset or a rule: the zones that need no file. */
static bool load_spelled_out(const char *name, struct zone *zone)
{
    const char *end = name;
    int64_t offset_ms = 0;
    if (!is_utc(name) && !(scan_offset(&end, &offset_ms) && !*end)) {
        if (!zone_read_rule(name, zone))
            return false;
        offset_ms = zone->yearly_offsets_ms[0];
    }
    zone->count = 1;
    zone->offsets_ms[0] = (int32_t)offset_ms;
    return true;
}

/* The same but for letter case, blanks around it, and blanks in place of underscores. */
static bool resembles(const char *typed, const char *name)
{
    scan_blanks(&typed);
    for (; *name; name++)
        if (!scan_char(&typed, *name) && !(*name == '_' && scan_blanks(&typed)))
            return false;
    scan_blanks(&typed);
    return !*typed;
}

/* Looks for an installed zone with the same name or the same city, and prefers the former. */
static bool suggest(const char *typed, char *suggestion, size_t size)
{
    char *roots[] = {(char *)zone_directory(), NULL};
    const char *slash = strrchr(typed, '/'), *city = slash ? slash + 1 : typed;
    FTS *tree = fts_open(roots, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR | FTS_NOSTAT, NULL);
    *suggestion = 0;
    for (FTSENT *entry; tree && (entry = fts_read(tree));) {
        if (!entry->fts_level || entry->fts_info == FTS_DP)
            continue;
        const char *name = entry->fts_path + strlen(roots[0]);
        name += *name == '/';
        if (entry->fts_level > 3 || !strcmp(name, "posix") || !strcmp(name, "right"))
            fts_set(tree, entry, FTS_SKIP);
        else if (entry->fts_info != FTS_D &&
                 (resembles(typed, name) || (!*suggestion && resembles(city, entry->fts_name))))
            snprintf(suggestion, size, "%s", name);
    }
    if (tree)
        fts_close(tree);
    return *suggestion && strcmp(suggestion, typed) != 0;
}

static qshm_status fail_unknown(const char *name, qshm_error *err)
{
    char suggestion[ZONE_NAME_MAX + 1];
    if (access(zone_directory(), F_OK))
        return fail(err, QSHM_EINVAL,
                    "unknown time zone \"%s\": there is no %s\n"
                    "Install the tzdata package. Only UTC works without it.",
                    name, zone_directory());
    if (err && suggest(name, suggestion, sizeof suggestion))
        return fail(err, QSHM_EINVAL, "unknown time zone \"%s\"\nDid you mean %s?", name,
                    suggestion);
    return fail(err, QSHM_EINVAL,
                "unknown time zone \"%s\"\n"
                "Use a name from %s, such as Europe/Berlin or UTC. "
                "Old names such as US/Eastern may need the tzdata-legacy package.",
                name, zone_directory());
}

qshm_status zone_load(const char *name, struct zone *zone, qshm_error *err)
{
    memset(zone, 0, sizeof *zone);
    if (strnlen(name, ZONE_NAME_MAX + 1) > ZONE_NAME_MAX)
        return fail(err, QSHM_EINVAL,
                    "time zone \"%.40s...\" is longer than %d bytes\n"
                    "Use a name such as Europe/Berlin.",
                    name, ZONE_NAME_MAX);
    if (strcmp(name, "UTC") != 0 && !strstr(name, "..")) {
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%s/%s", zone_directory(), name);
        qshm_status status = load_file(*name == '/' ? name : path, zone, err);
        if (status != QSHM_NONE)
            return status;
    }
    if (zone_rule_misleads(name))
        return fail(err, QSHM_EINVAL,
                    "time zone \"%s\" is ambiguous: to POSIX, + means behind UTC, and - ahead\n"
                    "Use a name such as Europe/Berlin, or an offset alone: +02:00 is ahead of UTC.",
                    name);
    return load_spelled_out(name, zone) ? QSHM_OK : fail_unknown(name, err);
}

qshm_status zone_load_or_local(const char *name, struct zone *zone, qshm_error *err)
{
    char local[ZONE_NAME_MAX + 1];
    if (!name) {
        TRY(qshm_local_zone(local, sizeof local, err));
        name = local;
    }
    if (!recent_recall(RECENT_ZONE, name, zone)) {
        TRY(zone_load(name, zone, err));
        recent_keep(RECENT_ZONE, name, zone);
    }
    return QSHM_OK;
}
