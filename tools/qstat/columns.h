/* columns.h - which fields each table shows, and how. */
#ifndef QSTAT_COLUMNS_H
#define QSTAT_COLUMNS_H

#include "table.h"

/* Of the full listing of any subject but events. */
const column *columns_of(qshm_subject subject);

/* Narrower ones, for the overview, show and top. */
extern const column brief_job_columns[], brief_run_columns[], brief_worker_columns[];
extern const column own_trigger_columns[], own_run_columns[], running_columns[];

#endif
