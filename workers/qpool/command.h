/* command.h - the handler for jobs that are commands. */
#ifndef QSHM_QPOOL_COMMAND_H
#define QSHM_QPOOL_COMMAND_H

#include "qshm_pool.h"

/* Its context points to an int64_t: the milliseconds from SIGTERM to SIGKILL. */
void command_handle(qshm_call *call);

#endif
