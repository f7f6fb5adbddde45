/* crontab.h - reads the text of a crontab as cron does. Knows nothing of stores or of the host. */
#ifndef QSHM_CLI_CRONTAB_H
#define QSHM_CLI_CRONTAB_H

#include "cli/textfile.h"

#define CRONTAB_VARIABLES_MAX 256

/* A line with a command. It is valid during the callback. */
typedef struct crontab_entry {
    unsigned line;
    const char *name;    /* from a "# qshm: name=" comment, or NULL */
    const char *cron;    /* five fields or a word like @daily, unchecked; NULL for @reboot */
    const char *user;    /* NULL unless the table has that column */
    const char *command; /* up to the first bare % */
    const char *input;   /* what follows that, or NULL */
    const char *const *variables; /* "NAME=value" as set above the line, ended by NULL */
    bool doubled_backslash;       /* as written; crons differ on it */
} crontab_entry;

typedef qshm_status crontab_entry_fn(void *context, const crontab_entry *entry, qshm_error *err);

/* Stops at the first error, its own or that of `each`, and names its line. */
qshm_status crontab_parse(const textfile *file, bool user_column, crontab_entry_fn *each,
                          void *context, qshm_error *err);

/* The value of `name` in a list of "NAME=value" (which may be NULL), or NULL. */
const char *crontab_variable(const char *const *variables, const char *name);
/* For mail addresses: `text` with $NAME and ${NAME} replaced, where the list has NAME. The caller
 * frees it. NULL if it would be longer than QSHM_TEXT_MAX. */
char *crontab_expand(const char *text, const char *const *variables);

#endif
