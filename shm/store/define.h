/* define.h - the calls that make one change to the definitions. */
#ifndef QSHM_STORE_DEFINE_H
#define QSHM_STORE_DEFINE_H

#include "store/codec.h"

/* In one hold if it fits, else as bulk work. */
qshm_status request_make(qshm_store *store, struct request request, qshm_error *err);

#endif
