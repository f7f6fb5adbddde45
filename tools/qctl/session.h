/* session.h - what the commands that use a store have in common. Every call exits on an error. */
#ifndef QCTL_SESSION_H
#define QCTL_SESSION_H

#include "cli/attach.h"
#include "command.h"

/* Makes a call that changes the store, and exits if it fails. */
#define CHANGE(call, err) cli_check(UNSTOPPED(call), err)

qshm_store *session_open(const request *asked);
void session_close(qshm_store *store);

/* Runs `change` on the store, creating that only if the change is good and no dry run. */
typedef void change_fn(qshm_store *store, void *context);
void session_define(const request *asked, change_fn *change, void *context);

/* Exits if a `change` has failed, with a remedy that suits a store that does not exist yet. */
void session_check(qshm_status status, qshm_error *err);

/* Runs `work` in a child process, and then `finish` with its exit status, however it ended.
 * Returns what `finish` does. */
int in_child(void (*work)(void *context), int (*finish)(void *context, int status), void *context);

/* Calls `each` for the items of a listing; `filter` may be NULL. */
typedef void item_fn(void *context, qshm_item item);
void each_item(qshm_store *store, qshm_subject subject, const qshm_filter *filter, item_fn *each,
               void *context);
/* The keys or names in a listing, sorted, and ended by NULL. They live on the nodes' stack. */
const char **sorted_keys(qshm_store *store, qshm_subject subject, const qshm_filter *filter,
                         size_t *count);
void sort_keys(const char **keys, size_t count);

/* Exits, with a suggestion, unless the job, trigger or calendar exists. */
void require(qshm_store *store, qshm_subject subject, const char *key);
/* Warns if no worker serves the job's queue; with NULL, of each such queue that has jobs. */
void warn_if_unserved(qshm_store *store, const char *job);

/* Writes "<before> KEY<after>" and a newline to standard output. */
void say(const char *before, const char *key, const char *after);
/* Asks on the terminal, and returns the first letter of the answer, in lower case; else 0. */
char ask(const char *question);
/* Returns only if the user gave --yes, or agrees on the terminal to `action`. */
void confirm(const request *asked, const char *action);

#endif
