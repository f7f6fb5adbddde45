/* query.h - answers the steps of a trace that change nothing. */
#ifndef QSHM_CONFORMANCE_QUERY_H
#define QSHM_CONFORMANCE_QUERY_H

#include "conformance/stage.h"

/* The step's result, or NULL if it is no query. A call that fails shows in the result. */
json_t *query_answer(struct stage *stage, const json_t *step);
/* Quartz has null where qshm has the time 0. */
json_t *time_to_json(int64_t ms);

#endif
