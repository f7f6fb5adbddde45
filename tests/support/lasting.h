/* lasting.h - what must outlast a store's segment, as text that tests compare. */
#ifndef QSHM_TESTS_LASTING_H
#define QSHM_TESTS_LASTING_H

#include "qshm.h"

#include <check.h>

#define LASTING_EPOCH_MS INT64_C(1798761600000) /* 2027-01-01 */

extern int64_t lasting_now_ms; /* the clock of the stores that are opened here */
extern qshm_error lasting_err;

#define ck_assert_status(call, expected)                                                           \
    do {                                                                                           \
        qshm_status lasting_status = (call);                                                       \
        ck_assert_msg(lasting_status == (expected), "%s gave %d: %s", #call, lasting_status,       \
                      lasting_err.message);                                                        \
    } while (0)
#define ck_assert_done(call) ck_assert_status(call, QSHM_OK)

/* Those of a small store. */
qshm_options lasting_options(qshm_open_mode mode);
qshm_store *lasting_open(const char *dir, qshm_open_mode mode);
/* Removes the segment of a closed store, as a reboot does. */
void lasting_reboot(const char *dir);

/* Every definition and its state, in sorted lines, but nothing that a run in flight changes. With
 * `all`, also outcomes, pending extra fires and the runs on record. The caller frees the text. */
char *lasting_text(qshm_store *store, bool all);
/* Counts the runs on record of `job`, or of all if NULL, with an outcome. */
int lasting_runs(qshm_store *store, const char *job, qshm_outcome outcome);

/* Stores some of every kind of record. Returns a worker, which has one run open. */
qshm_worker *lasting_populate(qshm_store *store);

#endif
