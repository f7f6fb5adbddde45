/* definition.h - makes jobs, triggers and calendars of options or of a YAML map, which have the
 * same names. The results live on the nodes' stack. Every call exits on an error. */
#ifndef QCTL_DEFINITION_H
#define QCTL_DEFINITION_H

#include "cli/fields.h"
#include "node.h"

#define FIELDS_MAX 24

/* The nodes that were given for the fields of a table, in its order. */
typedef struct form {
    const field *table;
    const node *values[FIELDS_MAX];
    bool any;
} form;

/* Puts each child of `map` in the first of `count` forms that has its field. In a file, any other
 * is an error; options have been checked already, so there it is left to the command. */
void form_fill(const node *map, form *forms, size_t count);
const node *form_get(const form *given, const char *name);

/* A relative directory starts at `base` (NULL: the current one). */
qshm_job define_job(const form *given, const char *base);
/* `where` is blamed for a schedule that is missing, or a mixture. The kind is always set. */
qshm_trigger define_trigger(const form *given, const node *where);
/* Several exclusions in one map make a chain, which ends in `base` unless the map names one. */
qshm_calendar *define_calendar(const node *map, const qshm_calendar *base);

#endif
