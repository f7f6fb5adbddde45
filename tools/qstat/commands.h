/* commands.h - each command prints its results and returns the exit status. */
#ifndef QSTAT_COMMANDS_H
#define QSTAT_COMMANDS_H

#include "view.h"

int command_overview(view *v);
int command_list(view *v);
int command_show(view *v);
int command_logs(view *v);
int command_events(view *v);
int command_top(view *v);
int command_dump(view *v);
/* These two also answer for a store that could not be opened. */
int command_health(view *v);
int command_metrics(view *v);

#endif
