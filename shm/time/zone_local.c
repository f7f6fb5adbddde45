/* zone_local.c - names the caller's zone so that any process gets the same zone from zone_load. */
#include "base/error.h"
#include "time/recent.h"
#include "time/zone_read.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define SYSTEM_ZONE "/etc/localtime"

/* The name in a path such as ../usr/share/zoneinfo/Europe/Berlin, if that zone is installed. */
static const char *installed_name(const char *path)
{
    char installed[PATH_MAX];
    const char *name = strstr(path, "/zoneinfo/");
    if (!name)
        return NULL;
    name += strlen("/zoneinfo/");
    snprintf(installed, sizeof installed, "%s/%s", zone_directory(), name);
    return access(installed, F_OK) ? NULL : name;
}

/* A file that is a copy has no name but its path. */
static const char *name_of_file(const char *path, char target[PATH_MAX])
{
    size_t prefix = strlen(zone_directory());
    if (!strncmp(path, zone_directory(), prefix) && path[prefix] == '/')
        return path + prefix + strspn(path + prefix, "/");
    ssize_t length = readlink(path, target, PATH_MAX - 1);
    bool missing = length < 0 && errno == ENOENT;
    if (length > 0) {
        target[length] = 0;
        const char *name = installed_name(target);
        if (name)
            return name;
        missing = access(path, F_OK) != 0;
    }
    return missing && !strcmp(path, SYSTEM_ZONE) ? "UTC" : path;
}

static const char *recent_name_of_file(const char *path, char room[PATH_MAX])
{
    if (recent_recall(RECENT_LOCAL_NAME, path, room))
        return room;
    const char *name = name_of_file(path, room);
    char kept[ZONE_NAME_MAX + 1] = "";
    if (memccpy(kept, name, 0, sizeof kept))
        recent_keep(RECENT_LOCAL_NAME, path, kept);
    return name;
}

qshm_status qshm_local_zone(char *name, size_t size, qshm_error *err)
{
    char buffer[PATH_MAX];
    const char *found = getenv("TZ");
    if (!found)
        found = SYSTEM_ZONE;
    found += *found == ':';
    if (!*found) {
        found = "UTC";
    } else if (*found == '/') {
        found = recent_name_of_file(found, buffer);
    } else if (zone_rule_misleads(found)) {
        /* In TZ it means what POSIX says, which the quoted form leaves in no doubt. */
        int letters = (int)strcspn(found, "+-0123456789");
        snprintf(buffer, sizeof buffer, "<%.*s>%s", letters, found, found + letters);
        found = buffer;
    }
    size_t length = strlen(found);
    if (!name || length >= size)
        return fail(err, QSHM_EINVAL,
                    "the name of the local time zone, \"%.200s\", does not fit in %zu bytes\n"
                    "Set TZ to a name such as Europe/Berlin.",
                    found, name ? size : 0);
    memcpy(name, found, length + 1);
    return QSHM_OK;
}
