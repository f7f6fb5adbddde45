/* value.h - gives a node its meaning, or exits with the value, the cause and the remedy. */
#ifndef QCTL_VALUE_H
#define QCTL_VALUE_H

#include "clocks.h"
#include "node.h"

#include <jansson.h>

const char *value_text(const node *value);
bool value_flag(const node *value);
int64_t value_number(const node *value, int64_t least, int64_t most);
uint64_t value_bytes(const node *value); /* "64MiB" */
int64_t value_duration(const node *value, int64_t least);
/* A file means the same on every day, so only the command line may say "tomorrow". */
int64_t value_time(const node *value, const char *zone);
int value_word(const node *value, qshm_vocabulary vocabulary);
/* "3 months". Returns false if it is no whole number of days, weeks, months or years. */
bool value_period(const node *value, int64_t *count, qshm_unit *unit);
/* "09:00-17:30", as milliseconds after midnight. */
void value_window(const node *value, int64_t *from_ms, int64_t *to_ms);
/* "mon-fri,sun" or "1,15", or a list of such, as a set of bits. */
uint32_t value_days(const node *value, bool of_week);

/* A list; a scalar is split at its commas. */
const node *value_list(const node *value);
/* A list of words; a scalar is a line for /bin/sh. */
const char *const *value_command(const node *value);
/* A map, or a list of NAME=value. */
const char *const *value_env(const node *value);
/* A map, JSON text, or MessagePack in hex. */
qshm_bytes value_data(const node *value);

/* What a scalar without quotes stands for in data, if that is not a string; else NULL. */
json_t *plain_meaning(const char *text);

#endif
