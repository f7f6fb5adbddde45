/* crontab.h - reads the text of a crontab as cron does. Knows nothing of stores. */
#ifndef QSHM_CLI_CRONTAB_H
#define QSHM_CLI_CRONTAB_H

#include "qshm.h"

typedef struct crontab_options {
    bool system;       /* each line names its user */
    const char *user;  /* else whose crontab it is; NULL: the jobs run as the pool's user */
    const char *queue; /* NULL: the default */
} crontab_options;

typedef struct crontab crontab;

void crontab_free(crontab *table);

#endif
