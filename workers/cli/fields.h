/* fields.h - the parts of jobs, triggers and calendars, under the names that people use for them.
 * One table serves options, YAML files, exports and the differences that are shown. */
#ifndef QSHM_CLI_FIELDS_H
#define QSHM_CLI_FIELDS_H

#include "qshm.h"

#include <jansson.h>

typedef enum field_type {
    FIELD_TEXT = 1,
    FIELD_KEY,
    FIELD_QUEUE,
    FIELD_DIRECTORY,
    FIELD_FLAG,
    FIELD_NUMBER,
    FIELD_DURATION,
    FIELD_TIME,
    FIELD_DATA,
    FIELD_COMMAND,
    FIELD_ENV,
    /* Of triggers. */
    FIELD_EVERY,
    FIELD_CALENDAR_INTERVAL,
    FIELD_AT,
    FIELD_IN,
    FIELD_COUNT,
    FIELD_BOOT,
    FIELD_BETWEEN,
    FIELD_WEEKDAYS,
    FIELD_AFTER_ON,
    FIELD_MISFIRE,
    FIELD_PRIORITY,
    /* Of calendars. */
    FIELD_EXCLUSION,
    FIELD_BASE
} field_type;

typedef struct field {
    const char *name; /* NULL ends a table */
    field_type type;
    qshm_calendar_kind kind; /* of an exclusion */
    size_t offset;           /* in the struct, for the types that any of them may have */
    const char *alias;
    int64_t least; /* 1 where the library would take 0 for "none given" */
    int64_t usual; /* the library's default, which is not worth showing */
} field;

extern const field job_fields[], trigger_fields[], calendar_fields[];
extern const char *const field_weekdays[7]; /* from Sunday */

/* Objects of the fields that are not at their default, in the table's order. A string that is not
 * UTF-8 stands for its bytes; data that JSON cannot hold exactly is given so too. */
json_t *fields_of_job(const qshm_job *job);
json_t *fields_of_trigger(const qshm_trigger *trigger);
json_t *fields_of_calendar(const qshm_calendar *calendar);
/* One member of such an object, or NULL. */
json_t *field_show(const field *part, const void *record);
/* Whether two records are plainly alike in this part. If not, only showing both can tell. */
bool field_is_alike(const field *part, const void *first, const void *second);

#endif
