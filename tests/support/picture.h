/* picture.h - all that a store shows, as text that can be compared. */
#ifndef QSHM_TESTS_PICTURE_H
#define QSHM_TESTS_PICTURE_H

#include "qshm.h"

/* A sorted line for each job, trigger, extra fire, calendar, paused group, queue limit and, if
 * asked, run on record. The caller frees it. */
char *picture_of(qshm_store *store, bool with_runs);
/* The first line of `picture` that is in neither of the others, or NULL. Valid until the next call.
 */
const char *picture_stray_line(const char *picture, const char *one, const char *other);
/* Fails the test, with the first line that each has and the other lacks. */
void then_pictures_match(const char *expected, const char *picture, const char *occasion);

#endif
