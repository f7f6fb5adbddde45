/* emit.h - writes YAML to standard output, in a form that document.h reads back exactly. */
#ifndef QCTL_EMIT_H
#define QCTL_EMIT_H

#include <jansson.h>
#include <yaml.h>

/* The document is a map of lists. Every call exits on an error. */
void emit_begin(yaml_emitter_t *out);
void emit_section(yaml_emitter_t *out, const char *name);
/* Frees `entry`. */
void emit_entry(yaml_emitter_t *out, json_t *entry);
void emit_section_end(yaml_emitter_t *out);
void emit_end(yaml_emitter_t *out);

#endif
