/* help.h - the text of --help. */
#ifndef QSTAT_HELP_H
#define QSTAT_HELP_H

extern const char help_text[];

#endif
