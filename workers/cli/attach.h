/* attach.h - how a program finds its store and opens it. */
#ifndef QSHM_CLI_ATTACH_H
#define QSHM_CLI_ATTACH_H

#include "qshm.h"

/* First of all. Opens /dev/null for a standard descriptor that is closed, lest a store's file take
 * its number and get our messages, and lifts a umask that would lock us out of our own files. */
void cli_start(void);

/* Takes `--store DIR` and `--store=DIR` out of the arguments, wherever they stand before "--",
 * and returns DIR, else the default directory. Call it before getopt. Exits on misuse. */
const char *cli_store_dir(int *argc, char **argv);
/* Its two halves, for a program that may need no store: DIR or NULL, and the default. */
const char *cli_store_option(int *argc, char **argv);
const char *cli_default_dir(void);

/* Under root, becomes the owner of `dir` for good, with that user's groups, HOME, USER and
 * LOGNAME; so read root's files first. Returns whether it did. Exits if it cannot. */
bool cli_become_owner(const char *dir);

/* Becomes the owner, then opens the store, saying so if QSHM_OPEN_OR_CREATE created it. Long work
 * shows progress on a terminal, unless `options` has a callback of its own. */
qshm_status cli_try_open(const char *dir, const qshm_options *options, qshm_store **store,
                         qshm_error *err);
/* The same with default options; exits on an error. */
qshm_store *cli_open(const char *dir, qshm_open_mode mode);

/* A process that is stopped while it holds the store's lock stops every other. So Ctrl-Z waits
 * until a call that changes the store has returned: UNSTOPPED(qshm_add(...)). */
#define UNSTOPPED(call) (cli_hold_stops(), cli_after_call(call))
void cli_hold_stops(void);
void cli_allow_stops(void);
qshm_status cli_after_call(qshm_status status);

#endif
