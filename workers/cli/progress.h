/* progress.h - one line on standard error while work takes long, if that is a terminal. */
#ifndef QSHM_CLI_PROGRESS_H
#define QSHM_CLI_PROGRESS_H

#include <stdint.h>

/* Cheap enough to call for every item. `label` is a string, so that this fits qshm_options.progress
 * with the label as context. `total` is 0 if unknown. Shows nothing in the first half second. */
void progress_show(void *label, uint64_t done, uint64_t total);
/* Erases the line. Messages do so by themselves; call it before writing results. */
void progress_clear(void);

#endif
