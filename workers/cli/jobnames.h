/* jobnames.h - names the lines of a crontab, so that each keeps its job from import to import.
 *
 * A name is FILE/TITLE-TAG. The tag is a hash of the source and the command, so it stays when lines
 * move or schedules change, and no two files share one. Lines that share a command add ".N". */
#ifndef QSHM_CLI_JOBNAMES_H
#define QSHM_CLI_JOBNAMES_H

#include "cli/crontab.h"

typedef struct jobnames jobnames;

jobnames *jobnames_open(const char *source);
/* First give it each entry that has no name of its own, */
void jobnames_add(jobnames *names, const crontab_entry *entry);
/* then have it find the jobs that earlier imports made of them, */
qshm_status jobnames_match(jobnames *names, qshm_store *store, qshm_error *err);
/* and then ask for the same entries, in the same order. A name is valid until the next call. */
const char *jobnames_next(jobnames *names, const crontab_entry *entry);
void jobnames_close(jobnames *names);

#endif
