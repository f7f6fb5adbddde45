/* export.h - the parts of an export that other commands show too. */
#ifndef QCTL_EXPORT_H
#define QCTL_EXPORT_H

#include "emit.h"
#include "qshm.h"

/* The section of the calendars in `names`, which is ended by NULL. */
void export_calendars(yaml_emitter_t *out, qshm_store *store, const char *const *names);

#endif
