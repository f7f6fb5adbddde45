/* merge.h - lays changes over a snapshot, and gives what is left: each live record once, table by
 * table in rising order, and then the log. Changes are not copied; keep their files open. */
#ifndef QSHM_JOURNAL_MERGE_H
#define QSHM_JOURNAL_MERGE_H

#include "journal/fileset.h"

struct merge {
    change_fn *visit; /* set these three, and zero the rest */
    void *context;
    struct vector *log; /* gets each log entry, encoded, as a qshm_bytes; NULL drops them */

    struct vector changes[JOURNAL_TABLES], later_log;
    unsigned table;  /* that is being given, */
    uint64_t *slots; /* and an index of its newest changes by key */
    size_t mask;
    struct {
        uint64_t count, bytes;
    } given[JOURNAL_TABLES];
};

/* A change_fn. Give changes oldest first. */
qshm_status merge_add(void *merge, const struct change *change, qshm_error *err);
/* `snapshot` may be NULL. */
qshm_status merge_finish(struct merge *merge, const struct reader *snapshot, qshm_error *err);
/* Both, for a set's snapshot and its first `journals`. */
qshm_status merge_files(struct merge *merge, const struct fileset *set, size_t journals,
                        struct journal_end *end, qshm_error *err);
/* The mean size of a table's records that were given. */
uint32_t merge_record_bytes(const struct merge *merge, unsigned table);
void merge_free(struct merge *merge);

#endif
