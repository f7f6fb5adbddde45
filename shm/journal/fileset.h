/* fileset.h - a snapshot and the unbroken run of journals that continues it.
 * Opening takes no lock. Once open, a set stays readable whatever compaction removes. */
#ifndef QSHM_JOURNAL_FILESET_H
#define QSHM_JOURNAL_FILESET_H

#include "journal/reader.h"
#include "journal/vector.h"

struct fileset {
    struct reader snapshot; /* has no bytes if the directory has no files */
    struct vector journals; /* of struct reader, oldest first; the last is the active one */
};

/* Close the set whatever this returns. */
qshm_status fileset_open(struct fileset *set, const struct journal_options *options,
                         qshm_error *err);
void fileset_close(struct fileset *set);
const struct reader *fileset_journal(const struct fileset *set, size_t index);
/* As reader_walk_journal. */
qshm_status fileset_walk(const struct fileset *set, size_t index, change_fn *visit, void *context,
                         struct journal_end *end, qshm_error *err);

/* Adds the generation of each sealed journal in the directory, rising, as a uint64_t. */
qshm_status fileset_list_sealed(const struct journal_options *options, struct vector *generations,
                                qshm_error *err);
/* Removes the sealed journals before a generation. */
qshm_status fileset_remove_sealed(const struct journal_options *options, uint64_t before,
                                  qshm_error *err);
qshm_status fileset_remove_journals(const struct journal_options *options, qshm_error *err);
qshm_status fileset_remove(const struct journal_options *options, const char *name,
                           qshm_error *err);
/* QSHM_EVERSION if a later version has written here. */
qshm_status fileset_refuse_newer(const struct journal_options *options, qshm_error *err);

#endif
