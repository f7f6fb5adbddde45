/* suggest.h - "did you mean": the candidate nearest to a mistyped word, if any is near. */
#ifndef QSHM_CLI_SUGGEST_H
#define QSHM_CLI_SUGGEST_H

#include "qshm.h"

/* Start with `suggestion s = {.typed = word}`, and offer each candidate. */
typedef struct suggestion {
    const char *typed;
    char best[QSHM_KEY_MAX + 1]; /* "" while none is near */
    size_t distance;
} suggestion;

void suggest_offer(suggestion *so_far, const char *candidate);
/* Makes `Did you mean "..."?` the hint of `err`, if a candidate was near. */
void suggest_hint(const suggestion *so_far, qshm_error *err);

/* After QSHM_ENOTFOUND for a job, trigger or calendar: hints at the nearest key in the store. Does
 * nothing after another error. */
void suggest_key(qshm_store *store, qshm_subject subject, const char *typed, qshm_error *err);

/* Exits as misuse after getopt_long, given an option string that starts with ':' (or "+:", "-:"),
 * returned `result` '?' or ':'. `help` is the command that lists the options: "qctl add --help". */
struct option;
_Noreturn void suggest_option(int result, char *const *argv, const struct option *options,
                              const char *help);

#endif
