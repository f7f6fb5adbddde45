/* list.h - the records that the request's filters let through. */
#ifndef QSTAT_LIST_H
#define QSTAT_LIST_H

#include "table.h"

/* The part of the request that the library applies, and the rest. */
qshm_filter list_filter(const request *asked);
bool list_wants(const request *asked, const record *r);

/* Gives each record to `take` until that returns false. */
typedef bool take_fn(void *context, const record *r);
void list_each(view *v, qshm_subject subject, qshm_filter filter, take_fn *take, void *context);

/* A finished table; of JSON rows if `columns` is NULL. Runs come in order, so of those only one
 * more than the limit is read. */
table list_table(view *v, qshm_subject subject, qshm_filter filter, const column *columns,
                 uint64_t limit);
/* Streams a JSON array, one item a line. After an error it is left open, so as not to parse. */
void list_json(view *v, qshm_subject subject, qshm_filter filter);

#endif
