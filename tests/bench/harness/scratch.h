/* scratch.h - the temporary store. A janitor process removes it, however the benchmark ends. */
#ifndef QSHM_BENCH_SCRATCH_H
#define QSHM_BENCH_SCRATCH_H

#include "bench/harness/options.h"
#include "qshm.h"

extern char scratch_dir[]; /* on a disk, if $TMPDIR, /var/tmp or the current directory is */
extern char store_dir[];   /* in scratch_dir */
extern qshm_error failure; /* for every call, so that `must` can explain it */

/* The main of a program whose measurements use the scratch store. */
int scratch_main(int argc, char **argv, const struct measurement *known, size_t count);
/* Ends the program unless `status` is QSHM_OK. */
void must(qshm_status status);
/* Makes the store, with the durability in `options`. */
qshm_store *store_create(const struct options *options, qshm_options sizes);
qshm_store *store_open(qshm_open_mode mode);
void store_destroy(qshm_store *store);
qshm_info store_info(qshm_store *store);

#endif
