/* inquest.h - finds out what workers that died between two commands left untold. */
#ifndef QSHM_QPOOL_INQUEST_H
#define QSHM_QPOOL_INQUEST_H

/* Covers the workers of every pool on the store, past or present. What it cannot settle now is
 * left for the next call. */
void inquest_hold(const char *store_dir);

#endif
