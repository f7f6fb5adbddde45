/* process.c - reads /proc/PID/stat: "pid (name) state ...", where the name may hold anything. */
#include "process.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

process process_look(int32_t pid)
{
    /* /proc may hide a process, so its absence there does not prove it gone. */
    process found = {.gone = getpgid(pid) < 0 && errno == ESRCH, .name = "?"};
    char path[32], line[64] = "";
    snprintf(path, sizeof path, "/proc/%d/stat", pid);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return found;
    ssize_t length = read(fd, line, sizeof line - 1);
    close(fd);
    const char *first = strchr(line, '('), *last = strrchr(line, ')');
    if (!first || !last || last < first || last + 2 >= line + length)
        return found;
    snprintf(found.name, sizeof found.name, "%.*s", (int)(last - first - 1), first + 1);
    found.stopped = last[2] == 'T' || last[2] == 't';
    found.gone = last[2] == 'Z';
    return found;
}
