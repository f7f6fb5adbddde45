/* opening.c - filling a store, attaching to it, and rebuilding it from disk. */
#include "bench/measurements.h"

#include <err.h>
#include <sys/mman.h>

static double attach_us(qshm_open_mode mode)
{
    double samples[21];
    for (size_t i = 0; i < COUNT(samples); i++) {
        double start = seconds_now();
        qshm_store *store = store_open(mode);
        samples[i] = (seconds_now() - start) * 1e6;
        qshm_close(store);
    }
    return percentile(samples, COUNT(samples), 50);
}

void measure_load(const struct options *options)
{
    qshm_store *store = tenants_store(options, options->triggers);
    report(tenants_load(store, options, options->triggers), "batch_per_s");
    store_destroy(store);

    store = tenants_store(options, options->triggers);
    report(tenants_load(store, options, 1), "load_per_s");
    report((double)store_info(store).segment_bytes / options->triggers, "bytes_per_pair");
    report(attach_us(QSHM_OPEN_EXISTING), "attach_us");
    report(attach_us(QSHM_OPEN_VIEW), "view_us");
    store_destroy(store);
}

/* Loses the segment, as a reboot does, and times the next open. */
static qshm_store *reopen(qshm_store *store, const char *name)
{
    qshm_info before = store_info(store);
    if (shm_unlink(before.segment))
        err(1, "%s", before.segment);
    qshm_close(store);
    double start = seconds_now();
    store = store_open(QSHM_OPEN_EXISTING);
    report((seconds_now() - start) * 1e3, "%s", name);
    if (store_info(store).triggers.used != before.triggers.used)
        errx(1, "the store came back with another number of triggers");
    return store;
}

void measure_reopen(const struct options *options)
{
    struct options durable = *options;
    durable.sync = true;
    qshm_store *store = tenants_store(&durable, options->triggers);
    report(tenants_load(store, &durable, 1000), "load_per_s");
    store = reopen(store, "reopen_ms");
    double start = seconds_now();
    must(qshm_compact(store, &failure));
    report((seconds_now() - start) * 1e3, "compact_ms");
    store_destroy(reopen(store, "reopen_compacted_ms"));
}
