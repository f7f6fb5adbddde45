/* attach.h - how a program finds its store and opens it. */
#ifndef QSHM_CLI_ATTACH_H
#define QSHM_CLI_ATTACH_H

#include "qshm.h"

/* Takes `--store DIR` and `--store=DIR` out of the arguments, wherever they stand before "--",
 * and returns DIR, else the default directory. Call it before getopt. Exits on misuse. */
const char *cli_store_dir(int *argc, char **argv);

/* Under root, becomes the owner of `dir` for good, with that user's groups, HOME, USER and
 * LOGNAME; so read root's files first. Returns whether it did. Exits if it cannot. */
bool cli_become_owner(const char *dir);

/* Becomes the owner, then opens the store, saying so if QSHM_OPEN_OR_CREATE created it. Long work
 * shows progress on a terminal, unless `options` has a callback of its own. */
qshm_status cli_try_open(const char *dir, const qshm_options *options, qshm_store **store,
                         qshm_error *err);
/* The same with default options; exits on an error. */
qshm_store *cli_open(const char *dir, qshm_open_mode mode);

#endif
