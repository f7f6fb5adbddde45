/* document.h - reads a YAML file of sections, one entry at a time, so that size costs no memory. */
#ifndef QCTL_DOCUMENT_H
#define QCTL_DOCUMENT_H

#include "cli/textfile.h"
#include "node.h"

/* An entry has a key if its section is a map rather than a list. It is valid during the call. */
typedef void section_fn(void *context, const node *entry);

typedef struct section {
    const char *name; /* NULL ends a table */
    section_fn *each;
} section;

/* Sections named "x-..." are skipped; they are a place for anchors. Exits on an error. */
void document_read(const textfile *file, const section *sections, void *context);

#endif
