/* ledger.h - jobs that write down what they do, and a judge who compares that with the record. */
#ifndef QSHM_TESTS_LEDGER_H
#define QSHM_TESTS_LEDGER_H

#include "qshm_pool.h"

extern const qshm_handler ledger_handlers[];

/* Adds jobs that each fire every `interval_ms`, in every mix of overlap, recovery and misfire
 * policy. Call it before the pool is forked. */
void ledger_open(qshm_store *store, int64_t interval_ms);
/* Reads the events so far. The jobs wait for this, so that the feed never loses one. */
void ledger_follow(void);
/* Whether no run awaits recovery, and every job has been served up to `time_ms`. */
bool ledger_is_settled(int64_t time_ms);
/* With the pool stopped: fails the test unless every promise was kept. */
void ledger_judge(void);

#endif
