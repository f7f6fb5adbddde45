/* pattern.h - groups as people choose them: a name, 'prefix*', '*suffix', '*part*' or '*'. */
#ifndef QSHM_CLI_PATTERN_H
#define QSHM_CLI_PATTERN_H

#include "qshm.h"

/* Cuts the stars off `text`, and points `filter->group` at what is left. */
qshm_status pattern_parse(char *text, qshm_filter *filter, qshm_error *err);

#endif
