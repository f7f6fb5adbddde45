/* findings.h - a list of things to tell: what is wrong with a store, or why a job does not run. */
#ifndef QSTAT_FINDINGS_H
#define QSTAT_FINDINGS_H

#include "terminal.h"

#include <jansson.h>

typedef struct finding {
    const char *kind; /* a word for scripts */
    char *about;      /* the key of a job, the name of a queue, or NULL */
    char *message, *hint;
} finding;

typedef struct findings {
    finding *items;
    size_t count;
} findings;

/* What follows a newline in the format is the hint. */
void findings_add(findings *list, const char *kind, const char *about, const char *format, ...)
    __attribute__((format(printf, 4, 5)));
size_t findings_count(const findings *list, const char *kind);
void findings_free(findings *list);

/* One line each, as "kind: message", and another for a hint. */
void findings_print(const findings *list, tone t);
json_t *findings_json(const findings *list);

/* A key or name as a word for a shell, for the commands that hints propose. */
typedef struct shell_word {
    char text[1024];
} shell_word;
shell_word quoted(const char *name);

#endif
