/* data.h - the data of jobs and triggers: MessagePack in the store, JSON for people. */
#ifndef QSHM_CLI_DATA_H
#define QSHM_CLI_DATA_H

#include "qshm.h"

#include <jansson.h>

/* A JSON string of any bytes: those that are not UTF-8 become U+FFFD. NULL gives null. */
json_t *data_string(const char *text);
json_t *data_stringn(const char *text, size_t length);
/* A JSON string of two hex digits for each byte. */
json_t *data_hex(const char *bytes, size_t length);

/* Data that the store has checked, as JSON; none gives {}. What JSON lacks is shown as a string:
 * binary and extension values in hex, keys of other types, NaN and integers past 2^63. */
json_t *data_to_json(qshm_bytes data);
/* Packs a JSON object, keeping the order of its keys. The caller frees `data->bytes`. */
qshm_status data_from_json(const json_t *object, qshm_bytes *data, qshm_error *err);

#endif
