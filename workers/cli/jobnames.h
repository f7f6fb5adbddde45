/* jobnames.h - names the lines of a crontab, so that each keeps its job from import to import.
 *
 * A name is FILE/TITLE-TAG. The tag is a hash of the source and the command, so it stays when lines
 * move or schedules change, and no two files share one. Lines that share a command add ".N". */
#ifndef QSHM_CLI_JOBNAMES_H
#define QSHM_CLI_JOBNAMES_H

#include "cli/crontab.h"

typedef struct jobnames jobnames;

/* Reads the whole file, and the jobs that earlier imports made of it. Close it after an error too.
 */
qshm_status jobnames_open(qshm_store *store, const char *source, const textfile *file,
                          bool user_column, jobnames **names, qshm_error *err);
/* Call it for each entry that has no name of its own, in order. Valid until the next call. */
const char *jobnames_next(jobnames *names, const crontab_entry *entry);
void jobnames_close(jobnames *names);

#endif
