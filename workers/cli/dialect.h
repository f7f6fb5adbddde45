/* dialect.h - schedules that crons accept and the library does not, in terms that it does. */
#ifndef QSHM_CLI_DIALECT_H
#define QSHM_CLI_DIALECT_H

#include "cli/crontab.h"

typedef struct translation {
    char *cron;     /* NULL if the entry's will do; else for the caller to free */
    bool long_step; /* it had a step past the end of its field */
} translation;

/* Such a step becomes the field's length, which also leaves only the first value. cronie's random
 * range, a~b, becomes one of its values: always the same for one command on one host.
 * What is wrong in other ways is left for the library to refuse. */
qshm_status dialect_translate(const crontab_entry *entry, translation *result, qshm_error *err);

#endif
