/* dates.h - the dates of calendars. Both calls exit on an error. */
#ifndef QCTL_DATES_H
#define QCTL_DATES_H

#include "node.h"

/* An annual date may lack its year, which is then 0. */
qshm_date value_date(const node *value, bool annual);
/* Appends the dates of a file to `list`. Each line has one, with or without a name beside it. */
void dates_from_file(const char *name, node *list);

#endif
