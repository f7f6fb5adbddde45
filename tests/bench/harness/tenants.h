/* tenants.h - the standard work: one job and one trigger for each tenant, always due.
 *
 * The triggers start in 2001 and run every missed time. That is 13 million fires of each at the
 * least: 1,000 triggers stay due for ten minutes at 20 million fires a second. */
#ifndef QSHM_BENCH_TENANTS_H
#define QSHM_BENCH_TENANTS_H

#include "bench/harness/measure.h"
#include "bench/harness/options.h"
#include "qshm.h"

#define TENANT_HANDLER "bench"
#define TENANT_START_MS 1000000000000

struct tenant {
    qshm_job job;
    qshm_trigger trigger;
    char key[QSHM_KEY_MAX + 1], cron[32];
};

void tenant_define(struct tenant *tenant, unsigned number, enum shape shape);
/* An empty store with room for `count` tenants and no more. */
qshm_store *tenants_store(const struct options *options, unsigned count);
/* Adds the tenants, `batch_size` to a call, and returns how many it added per second. */
double tenants_load(qshm_store *store, const struct options *options, unsigned batch_size);
qshm_worker *tenant_worker(qshm_store *store);
/* For a crew whose context is the store: fires without pause. It is fatal if nothing is due. */
crew_work tenants_fire;

#endif
