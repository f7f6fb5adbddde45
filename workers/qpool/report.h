/* report.h - tells people how a run went: by mail, and through the failure hook. */
#ifndef QSHM_QPOOL_REPORT_H
#define QSHM_QPOOL_REPORT_H

#include "identity.h"
#include "log.h"

/* `hook` is a shell command, or NULL. */
void report_configure(const char *hook);
/* The variables that a run's command and its hook both get. */
void report_name_run(identity *who, const run_label *run);

bool report_is_due_to_hook(qshm_outcome outcome);
/* A hook that is awaited gets a minute at most, and so does sendmail. A dead worker's hook is
 * detached, because recovery waits for the process that starts it. */
typedef enum { HOOK_AWAITED, HOOK_DETACHED } hook_manner;
void report_to_hook(const run_label *run, const run_ending *ending, hook_manner manner);

typedef struct {
    char *to;          /* addresses, with commas or blanks between them */
    char *from, *user; /* the sender, and who runs sendmail; NULL for the default */
} envelope;
void report_by_mail(const run_label *run, const run_ending *ending, const envelope *cover);

/* Logs the crash and starts the hook, without waiting. */
void report_crash(const run_label *run);

#endif
