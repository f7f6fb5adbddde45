/* settings.h - qpool's command line. */
#ifndef QSHM_QPOOL_SETTINGS_H
#define QSHM_QPOOL_SETTINGS_H

#include "qshm.h"

typedef struct {
    const char *store;
    uint32_t workers, max_workers; /* 0: the default */
    const char *queues[QSHM_WORKER_QUEUES_MAX];
    size_t queue_count; /* at least 1 */
    const char *crontab;
    bool system_crontab;
    const char *hook;
    bool json, quiet;
    int64_t grace_ms, shrink_ms, log_age_ms;
    uint64_t log_bytes; /* 0: the default */
} settings;

/* Exits after --help and --version, and on misuse. */
void settings_read(settings *chosen, int argc, char **argv);

#endif
