/* advice.h - warnings about definitions that are valid, but will not do what was meant.
 * They are held back until the change is made, so that a failure is one message. */
#ifndef QSHM_CLI_ADVICE_H
#define QSHM_CLI_ADVICE_H

#include "cli/message.h"

#include <jansson.h>

#define ADVICE_MAX 40

/* Start with zeros. Set `file` and `line` to have them named. */
typedef struct advice {
    const char *file;
    unsigned line;
    json_t *seen;
    size_t count;
    qshm_error warnings[ADVICE_MAX];
} advice;

/* Whether this is the first time that `topic` is raised about `value`. */
bool advice_is_new(advice *so_far, const char *topic, const char *value);
void advice_add(advice *so_far, const char *format, ...) CLI_PRINTF(2);
/* A user, command or sendmail that the host lacks; a schedule that is seldom meant. */
void advice_on_job(advice *so_far, const qshm_job *job);
void advice_on_trigger(advice *so_far, const qshm_trigger *trigger);

void advice_give(const advice *so_far);
void advice_free(advice *so_far);

#endif
