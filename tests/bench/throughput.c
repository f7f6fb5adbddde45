/* throughput.c - how many fires a store gives when some are always due. */
#include "bench/measurements.h"
#include "bench/programs.h"

#include <err.h>

void measure_fires(const struct options *options)
{
    qshm_store *store = tenants_store(options, options->triggers);
    report(tenants_load(store, options, options->sync ? 1000 : 1), "load_per_s");
    report((double)store_info(store).segment_bytes / options->triggers, "bytes_per_pair");

    struct crew crew = crew_start(options->processes, tenants_fire, store);
    sleep_seconds(options->seconds / 5); /* warm-up */
    double rate = crew_rate(crew, options->seconds);
    uint64_t counted = crew_stop(crew), recorded = store_info(store).outcomes[QSHM_OUTCOME_OK];
    if (counted != recorded)
        errx(1, "the workers counted %ju runs, but the store recorded %ju", (uintmax_t)counted,
             (uintmax_t)recorded);
    store_destroy(store);
    report((double)(uint64_t)rate, "fires_per_s");
}

/* One worker runs `count` one-shots that are due now: of as many jobs, or of one. */
static double drain_ms(const struct options *options, unsigned count, bool one_job)
{
    qshm_store *store = tenants_store(options, count);
    qshm_job shared = {.size = sizeof shared, .key = "serial", .handler = TENANT_HANDLER};
    qshm_batch *batch;
    must(qshm_batch_open(store, NULL, &batch, &failure));
    if (one_job)
        must(qshm_batch_add(batch, &shared, NULL, &failure));
    int64_t now_ms = store_info(store).now_ms;
    for (unsigned i = 0; i < count; i++) {
        struct tenant tenant;
        tenant_define(&tenant, i, SHAPE_ALIGNED);
        qshm_trigger once = {.size = sizeof once,
                             .key = tenant.key,
                             .job = one_job ? shared.key : tenant.key,
                             .start_ms = now_ms};
        must(qshm_batch_add(batch, one_job ? NULL : &tenant.job, &once, &failure));
    }
    must(qshm_batch_commit(batch, 0, NULL, NULL, &failure));
    qshm_batch_close(batch);

    qshm_worker *worker = tenant_worker(store);
    double start = seconds_now();
    const qshm_run *run;
    must(qshm_claim(worker, 0, &run, &failure));
    for (unsigned i = 1; i < count; i++)
        must(qshm_complete_and_claim(&run, NULL, 0, &failure));
    must(qshm_complete(run, NULL, &failure));
    double seconds = seconds_now() - start;
    must(qshm_worker_close(worker, &failure));
    store_destroy(store);
    return seconds * 1e3;
}

void measure_drain(const struct options *options)
{
    report(drain_ms(options, options->triggers, false), "drain_ms");
}

void measure_backlog(const struct options *options)
{
    report(drain_ms(options, (options->triggers + 9) / 10, true), "tenth_ms");
    report(drain_ms(options, options->triggers, true), "backlog_ms");
}

static void list_triggers(struct member *self, void *unused)
{
    (void)unused;
    member_ready(self);
    do
        await_child(program_start("qstat triggers --json", "/dev/null", "/dev/null"));
    while (member_goes_on(self));
}

/* Short spells with and without the watcher alternate, so that both see the same machine. */
void measure_watched(const struct options *options)
{
    enum { SPELLS = 3 };
    qshm_store *store = tenants_store(options, options->triggers);
    tenants_load(store, options, 1000);
    struct crew workers = crew_start(options->processes, tenants_fire, store);
    double alone[SPELLS], watched[SPELLS];
    for (int i = 0; i < SPELLS; i++) {
        alone[i] = crew_rate(workers, options->seconds / SPELLS);
        struct crew watcher = crew_start(1, list_triggers, NULL);
        watched[i] = crew_rate(workers, options->seconds / SPELLS);
        crew_stop(watcher);
    }
    crew_stop(workers);
    store_destroy(store);
    report(percentile(alone, SPELLS, 50), "alone_per_s");
    report(percentile(watched, SPELLS, 50), "watched_per_s");
}
