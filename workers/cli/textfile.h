/* textfile.h - a file that a person wrote, held in memory so that it can be read twice. */
#ifndef QSHM_CLI_TEXTFILE_H
#define QSHM_CLI_TEXTFILE_H

#include "qshm.h"

typedef struct textfile {
    char *name; /* for messages */
    char *path; /* absolute, with its links unresolved; NULL for a pipe or a terminal */
    char *bytes;
    size_t length;
} textfile;

/* "-" is standard input. After an error there is nothing to free. */
qshm_status textfile_read(const char *name, size_t limit, textfile *file, qshm_error *err);
void textfile_free(textfile *file);

/* Gives `each` a copy of every line, without its end (LF, CRLF or CR), its leading blanks or a
 * byte order mark. Stops at the first error, and puts "name: line N" before it. */
typedef qshm_status textfile_line_fn(void *context, char *line, unsigned number, qshm_error *err);
qshm_status textfile_lines(const textfile *file, textfile_line_fn *each, void *context,
                           qshm_error *err);

/* `path` from the root, without "." and ".."; `base` is where it starts (NULL: the current
 * directory). The caller frees it. Returns NULL if the current directory is gone. */
char *absolute_path(const char *base, const char *path);

#endif
