#include "bench/harness/tenants.h"

#include "bench/harness/scratch.h"

#include <err.h>
#include <stdio.h>

void tenant_define(struct tenant *tenant, unsigned number, enum shape shape)
{
    snprintf(tenant->key, sizeof tenant->key, "g%u/tenant-%07u", number % 16, number);
    tenant->job = (qshm_job){.size = sizeof tenant->job,
                             .key = tenant->key,
                             .handler = TENANT_HANDLER,
                             .allow_overlap = true};
    qshm_trigger *trigger = &tenant->trigger;
    *trigger = (qshm_trigger){
        .size = sizeof *trigger, .start_ms = TENANT_START_MS, .misfire = QSHM_MISFIRE_IGNORE};
    switch (shape) {
    case SHAPE_SPREAD:
        trigger->interval_ms = 1000 + random_below(9000);
        trigger->start_ms += random_below(10000);
        break;
    case SHAPE_ALIGNED:
        trigger->interval_ms = 1000;
        break;
    case SHAPE_CRON:
        snprintf(tenant->cron, sizeof tenant->cron, "%u * * * * ?", number % 60);
        trigger->cron = tenant->cron;
        trigger->zone = "Europe/Berlin";
        break;
    }
}

qshm_store *tenants_store(const struct options *options, unsigned count)
{
    qshm_options sizes = {.jobs = count, .triggers = count, .data_bytes = 4 << 20};
    return store_create(options, sizes);
}

static void load_batch(qshm_store *store, enum shape shape, unsigned first, unsigned end)
{
    qshm_batch *batch;
    must(qshm_batch_open(store, NULL, &batch, &failure));
    for (unsigned number = first; number < end; number++) {
        struct tenant tenant;
        tenant_define(&tenant, number, shape);
        must(qshm_batch_add(batch, &tenant.job, &tenant.trigger, &failure));
    }
    must(qshm_batch_commit(batch, 0, NULL, NULL, &failure));
    qshm_batch_close(batch);
}

double tenants_load(qshm_store *store, const struct options *options, unsigned batch_size)
{
    double start = seconds_now();
    for (unsigned first = 0; first < options->triggers; first += batch_size) {
        if (batch_size == 1) {
            struct tenant tenant;
            tenant_define(&tenant, first, options->shape);
            must(qshm_add(store, &tenant.job, &tenant.trigger, 0, &failure));
        } else {
            unsigned end = first + batch_size;
            load_batch(store, options->shape, first,
                       end < options->triggers ? end : options->triggers);
        }
    }
    return options->triggers / (seconds_now() - start);
}

qshm_worker *tenant_worker(qshm_store *store)
{
    qshm_worker *worker;
    must(qshm_worker_open(store, (const char *[]){TENANT_HANDLER, NULL}, &worker, &failure));
    return worker;
}

void tenants_fire(struct member *self, void *store)
{
    qshm_worker *worker = tenant_worker(store);
    member_ready(self);
    const qshm_run *run;
    qshm_status status = qshm_claim(worker, 0, &run, &failure);
    while (status == QSHM_OK && member_goes_on(self))
        status = qshm_complete_and_claim(&run, NULL, 0, &failure);
    if (status == QSHM_NONE)
        errx(1, "no trigger was due, so the rate would be wrong; use more triggers or less time");
    must(status);
    must(qshm_complete(run, NULL, &failure));
    must(qshm_worker_close(worker, &failure));
}
