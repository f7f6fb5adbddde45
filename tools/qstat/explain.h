/* explain.h - why a job is not running now, or did not run when it might have. */
#ifndef QSTAT_EXPLAIN_H
#define QSTAT_EXPLAIN_H

#include "findings.h"
#include "view.h"

/* A job may have any number of triggers; only so many are looked at. */
#define EXPLAIN_TRIGGERS_MAX 1000

/* Empty if the job is simply waiting for its time. */
findings explain_job(view *v, const qshm_job_info *job);

#endif
