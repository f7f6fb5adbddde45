/* settings.h - the sizes and the durability of a store. Its having this file makes a directory a
 * store. */
#ifndef QSHM_STORE_SETTINGS_H
#define QSHM_STORE_SETTINGS_H

#include "store/layout.h"

#define SETTINGS_FILE "settings"

/* Takes what `options` sets, and the rest from `before`, or with NULL from the defaults. */
qshm_status settings_choose(const qshm_options *options, const struct settings *before,
                            struct settings *settings, qshm_error *err);
qshm_status settings_check(const struct settings *settings, qshm_error *err);
/* Raises each size to at least that in `other`. */
void settings_widen(struct settings *settings, const struct settings *other);

/* QSHM_ENOSTORE if there is no such file. */
qshm_status settings_read(const qshm_store *store, struct settings *settings, qshm_error *err);
qshm_status settings_write(const qshm_store *store, qshm_error *err);

#endif
