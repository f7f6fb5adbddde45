/* record.h - one item as named values, from which tables, JSON and MessagePack are all made.
 * A record points into the item that it describes, and is valid for as long as that is. */
#ifndef QSTAT_RECORD_H
#define QSTAT_RECORD_H

#include "qshm.h"

#include <jansson.h>
#include <stdio.h>

#define RECORD_FIELDS_MAX 48

typedef enum field_kind {
    FIELD_NULL,
    FIELD_TEXT,
    FIELD_NUMBER,
    FIELD_FLAG,
    FIELD_WORDS,
    FIELD_DATA, /* these two become objects, but only if they are written */
    FIELD_ENV,
    FIELD_JSON /* an object, or an array of strings; the record owns it */
} field_kind;

typedef struct field {
    const char *name;
    field_kind kind;
    const char *text;
    int64_t number;
    const char *const *words;
    union {
        const qshm_bytes *data;
        json_t *json;
    };
} field;

typedef struct record {
    size_t count;
    field fields[RECORD_FIELDS_MAX];
    int64_t rank;                  /* tables are in order of rank, */
    const char *name;              /* then name */
    char phrase[512], reason[512]; /* room for texts that are not in the item */
} record;

/* Empties a record, which starts zeroed. */
void record_clear(record *r);

/* NULL gives null, as does 0 for put_optional. */
void put_text(record *r, const char *name, const char *text);
void put_number(record *r, const char *name, int64_t number);
void put_if(record *r, const char *name, bool applies, int64_t number);
void put_optional(record *r, const char *name, int64_t number);
void put_flag(record *r, const char *name, bool flag);
void put_words(record *r, const char *name, const char *const *words);
void put_data(record *r, const char *name, const qshm_bytes *data);
/* Values often hold secrets, so they are null unless asked for. */
void put_env(record *r, const char *name, const char *const *env, bool with_values);
void put_json(record *r, const char *name, json_t *json);

/* A null field, which has no text and is 0, if there is none of that name. */
const field *record_field(const record *r, const char *name);

json_t *field_json(const field *f);
json_t *record_json(const record *r);
/* Prints a whole document, and releases it. */
void print_json(json_t *document);

/* Writes records that all have the same fields, one JSON object each. It starts zeroed. */
typedef struct json_writer {
    json_t *object;
    char *text;
    size_t size;
} json_writer;

void json_writer_put(json_writer *writer, const record *r);
void json_writer_close(json_writer *writer);

#endif
