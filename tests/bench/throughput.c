/* throughput.c - how many fires a store gives when some are always due. */
#include "bench/measurements.h"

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
