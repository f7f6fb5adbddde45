/* calendars.h - the life of a calendar's record. */
#ifndef QSHM_STORE_CALENDARS_H
#define QSHM_STORE_CALENDARS_H

#include "store/draft.h"
#include "store/txn.h"

const struct named_calendar *calendar_find(const qshm_store *store, qshm_bytes name);
qshm_status calendar_put(struct txn *txn, const struct calendar_draft *draft, qshm_error *err);
/* No trigger may use it. */
void calendar_remove(struct txn *txn, const struct named_calendar *calendar);

#endif
