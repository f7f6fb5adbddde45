/* spec.h - turns the definitions in a vector into the structs of qshm.h.
 * The structs point into the JSON, and into the spec that holds them. */
#ifndef QSHM_CONFORMANCE_SPEC_H
#define QSHM_CONFORMANCE_SPEC_H

#include "qshm.h"

#include <jansson.h>

#define SPEC_QUEUE "conformance"

/* A missing field reads as NULL, 0 or false. */
const char *text_at(const json_t *object, const char *field);
int64_t number_at(const json_t *object, const char *field);
bool flag_at(const json_t *object, const char *field);
/* -1, which every call refuses, if the word is unknown. */
int word_at(const json_t *object, const char *field, qshm_vocabulary vocabulary);

/* A vector's job data is one string. In the store it is the map {"data": string}. */
struct data_spec {
    unsigned char packed[256];
};
qshm_bytes spec_data(struct data_spec *spec, const char *text);
json_t *data_to_json(qshm_bytes data);

struct job_spec {
    qshm_job job;
    struct data_spec data;
};
const qshm_job *spec_job(struct job_spec *spec, const json_t *job);

qshm_trigger spec_trigger(const json_t *trigger, int64_t misfire_threshold_ms);

struct calendar_spec {
    qshm_calendar chain[QSHM_CHAIN_MAX];
    qshm_date dates[QSHM_DATES_MAX];
};
/* NULL for NULL. */
const qshm_calendar *spec_calendar(struct calendar_spec *spec, const json_t *calendar,
                                   const char *name);

#endif
