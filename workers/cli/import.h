/* import.h - makes a store's jobs follow a crontab file. Nothing here exits on a bad file.
 *
 *     crontab *table;
 *     if (import_read(file, &options, &table, &err) == QSHM_OK) {
 *         status = import_declare(store, table, 0, stderr, &err);
 *         crontab_free(table);
 *     }
 *
 * Reading needs no store, so a bad file creates none, and root reads before it becomes the owner.
 */
#ifndef QSHM_CLI_IMPORT_H
#define QSHM_CLI_IMPORT_H

#include "qshm.h"

#include <stdio.h>

/* Its strings must outlive the table. */
typedef struct crontab_options {
    bool system;        /* each line names its user */
    const char *user;   /* else whose crontab it is; NULL: the pool's user, with the pool's PATH */
    const char *queue;  /* NULL: the default */
    const char *source; /* NULL: the file's path */
} crontab_options;

typedef struct crontab crontab;

/* Reads and checks a whole file ("-": standard input). The error names the file and the line. */
qshm_status import_read(const char *file, const crontab_options *options, crontab **table,
                        qshm_error *err);
/* Declares its jobs, all or nothing, and removes those that the file had before but has no more.
 * Writes the difference and a summary to `out`, and warnings to stderr. Flags: QSHM_DRY_RUN. */
qshm_status import_declare(qshm_store *store, const crontab *table, unsigned flags, FILE *out,
                           qshm_error *err);
void crontab_free(crontab *table);

#endif
