/* textfile.c - reads people's files, however their editor ended the lines. */
#include "cli/textfile.h"

#include "cli/message.h"
#include "cli/progress.h"
#include "cli/text.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define LINE_BYTES_MAX QSHM_TEXT_MAX

char *absolute_path(const char *base, const char *path)
{
    char *here = base || *path == '/' ? NULL : getcwd(NULL, 0);
    if (!base && *path != '/' && !here)
        return NULL;
    char *joined = cli_format("%s/%s", *path == '/' ? "" : base ? base : here, path);
    char *clean = cli_must(calloc(1, strlen(joined) + 2)), *end = clean, *rest;
    for (char *part = strtok_r(joined, "/", &rest); part; part = strtok_r(NULL, "/", &rest)) {
        if (strcmp(part, "..") == 0 && end > clean)
            *(end = strrchr(clean, '/')) = '\0';
        else if (strcmp(part, "..") != 0 && strcmp(part, ".") != 0)
            end += sprintf(end, "/%s", part);
    }
    *clean = '/';
    free(joined);
    free(here);
    return clean;
}

static qshm_status read_whole(int fd, size_t expected, size_t limit, textfile *file,
                              qshm_error *err)
{
    for (size_t room = 0; expected <= limit && file->length <= limit;) {
        if (file->length == room) {
            room = (room ? 2 * room : expected) + 4096;
            file->bytes = cli_must(realloc(file->bytes, room = room > limit ? limit + 1 : room));
        }
        ssize_t got = read(fd, file->bytes + file->length, room - file->length);
        if (got == 0)
            return QSHM_OK;
        if (got < 0 && errno != EINTR)
            return cli_fail(err, QSHM_ESYSTEM, "could not read %s: %s", file->name,
                            strerror(errno));
        /* Text in no encoding has such a run, and a device may give them without end. */
        if (!expected && got > 0 &&
            memmem(file->bytes + file->length, (size_t)got, "\0\0\0\0\0\0\0", 8))
            return cli_fail(err, QSHM_EINVAL, "%s is not text: it has NUL bytes\nName a text file.",
                            file->name);
        file->length += got > 0 ? (size_t)got : 0;
    }
    return cli_fail(err, QSHM_EINVAL, "%s is larger than the limit of %s\nSplit it.", file->name,
                    text_size(limit).text);
}

qshm_status textfile_read(const char *name, size_t limit, textfile *file, qshm_error *err)
{
    bool standard = strcmp(name, "-") == 0;
    int fd = standard ? STDIN_FILENO : open(name, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return cli_fail(err, QSHM_ESYSTEM,
                        "could not open %s: %s\nCheck its path, and who may read it.", name,
                        strerror(errno));
    struct stat status;
    bool regular = fstat(fd, &status) == 0 && S_ISREG(status.st_mode);
    *file = (textfile){.name = cli_must(strdup(standard ? "standard input" : name)),
                       .path = regular && !standard ? absolute_path(NULL, name) : NULL};
    qshm_status result = read_whole(fd, regular ? (size_t)status.st_size : 0, limit, file, err);
    if (!standard)
        close(fd);
    if (result != QSHM_OK)
        textfile_free(file);
    return result;
}

void textfile_free(textfile *file)
{
    free(file->name);
    free(file->path);
    free(file->bytes);
    *file = (textfile){0};
}

static qshm_status copy_line(char *line, const char *text, size_t length, qshm_error *err)
{
    if (memchr(text, '\0', length))
        return cli_fail(err, QSHM_EINVAL,
                        "there is a NUL byte, so the file is UTF-16, or no text at all\n"
                        "Save it as UTF-8, or convert it with \"iconv -f UTF-16 -t UTF-8\".");
    if (length > LINE_BYTES_MAX)
        return cli_fail(err, QSHM_EINVAL, "the line is longer than the limit of %s\nShorten it.",
                        text_size(LINE_BYTES_MAX).text);
    memcpy(line, text, length);
    line[length] = '\0';
    return QSHM_OK;
}

qshm_status textfile_lines(const textfile *file, textfile_line_fn *each, void *context,
                           qshm_error *err)
{
    char *line = cli_must(malloc(LINE_BYTES_MAX + 1));
    qshm_status status = QSHM_OK;
    unsigned number = 0;
    for (size_t at = 0, end; at < file->length && status == QSHM_OK; at = end + 1) {
        for (end = at; end < file->length && file->bytes[end] != '\n' && file->bytes[end] != '\r';)
            end++;
        number++;
        status = copy_line(line, file->bytes + at, end - at, err);
        if (status == QSHM_OK) {
            char *start = line + (strncmp(line, "\xef\xbb\xbf", 3) == 0 ? 3 : 0);
            status = each(context, start + strspn(start, " \t\f"), number, err);
        }
        if (end + 1 < file->length && memcmp(file->bytes + end, "\r\n", 2) == 0)
            end++;
        progress_show("reading", at, file->length);
    }
    if (status != QSHM_OK)
        cli_prefix_error(err, "%s: line %u", file->name, number);
    free(line);
    return status;
}
