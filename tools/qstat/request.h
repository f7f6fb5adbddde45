/* request.h - what the command line asks for. */
#ifndef QSTAT_REQUEST_H
#define QSTAT_REQUEST_H

#include "qshm.h"
#include "terminal.h"

/* NULL and 0 mean that an option was not given. */
typedef struct request {
    const char *dir;
    qshm_subject subject;   /* of a listing */
    const char *job;        /* as typed */
    qshm_filter groups;     /* its `match` and `group` */
    const char *queue;      /* --queue */
    const char *word_field; /* the field that --state, --outcome or --kind is about, */
    const char *words;      /* and the values wanted, as ",failed,timeout," */
    int64_t since_ms;
    int64_t interval_ms, grace_ms;
    uint64_t limit; /* UINT64_MAX after --all */
    uint64_t run_id;
    uint64_t after;
    bool after_given;
    colour_use colour;
    bool failing, json, msgpack, names, follow, raw, show_env;
} request;

#endif
