#include "bench/awkward.h"

#include <stdio.h>

qshm_bytes awkward_data(void)
{
    enum { HEAD = 6, BLOB = QSHM_DATA_MAX - HEAD };
    static const uint8_t map[QSHM_DATA_MAX] = {0x81, 0xa1, 'k', 0xc5, BLOB >> 8, BLOB & 0xff};
    return (qshm_bytes){map, sizeof map};
}

qshm_calendar awkward_calendar(const char *name)
{
    static const qshm_date holidays[] = {{0, 1, 1}, {0, 5, 1}, {0, 12, 25}, {0, 12, 26}};
    static const qshm_calendar nights = {.size = sizeof nights,
                                         .kind = QSHM_CALENDAR_CRON,
                                         .zone = "America/New_York",
                                         .cron = "* 0-6,20-23 * * *"};
    static const qshm_calendar weekends = {.size = sizeof weekends,
                                           .kind = QSHM_CALENDAR_WEEKLY,
                                           .zone = "America/New_York",
                                           .days = 1 << 0 | 1 << 6,
                                           .base = &nights};
    return (qshm_calendar){.size = sizeof(qshm_calendar),
                           .kind = QSHM_CALENDAR_ANNUAL,
                           .name = name,
                           .zone = "America/New_York",
                           .dates = holidays,
                           .date_count = COUNT(holidays),
                           .base = &weekends};
}

void awkward_define(struct awkward *awkward, unsigned number, unsigned size)
{
    static const char *const sparse[] = {"0 0 12 29 2 ?", "0 30 2 ? * 6#5", "0 0 0 LW 3,9 ?",
                                         "17 3 31 * *"};
    static const char *const zones[] = {"Australia/Lord_Howe", "America/Sao_Paulo", "Asia/Gaza"};
    struct tenant *tenant = &awkward->tenant;
    tenant_define(tenant, number, SHAPE_ALIGNED);
    uint32_t scrambled = number * 2654435761U; /* one to one, as the factor is odd */
    snprintf(awkward->group, sizeof awkward->group, "%050u", scrambled % (size / 10 + 1));
    snprintf(tenant->key, sizeof tenant->key, "%s/%099u", awkward->group, scrambled);
    snprintf(awkward->queue, sizeof awkward->queue, "queue-%u", scrambled % (size / 100 + 1));
    tenant->job.queue = awkward->queue;
    if (number % 1000 == 0)
        tenant->job.data = awkward_data();
    tenant->trigger.interval_ms = 60000 + scrambled % 3600000;
    if (number % 4 == 1)
        tenant->trigger.calendar = AWKWARD_CALENDAR;
    if (number % 4 == 2) {
        tenant->trigger.interval_ms = 0;
        tenant->trigger.cron = sparse[number / 4 % COUNT(sparse)];
        tenant->trigger.zone = zones[number / 4 % COUNT(zones)];
    }
}

qshm_options awkward_sizes(unsigned size, unsigned spare)
{
    return (qshm_options){.size = sizeof(qshm_options),
                          .jobs = size + spare,
                          .triggers = size + 2 * spare,
                          .groups = size / 10 + 64,
                          .queues = size / 100 + 64,
                          .data_bytes = (uint64_t)(size + spare) * 800 + (16 << 20)};
}
