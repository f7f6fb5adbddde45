/* message.h - what the programs say on standard error, and how they exit.
 *
 * A message is a printf format. What follows a newline in the FORMAT is the hint; the arguments
 * are users' text, and are escaped, so they can neither add a line nor drive a terminal.
 *
 *     qctl: there is no job "bakup"
 *     hint: Did you mean "backup"?
 */
#ifndef QSHM_CLI_MESSAGE_H
#define QSHM_CLI_MESSAGE_H

#include "qshm.h"

#include <stdarg.h>

#define CLI_PRINTF(n) __attribute__((format(printf, n, (n) + 1)))

enum { EXIT_MISUSE = 2 }; /* beside EXIT_SUCCESS and EXIT_FAILURE */

void cli_note(const char *format, ...) CLI_PRINTF(1);
void cli_warn(const char *format, ...) CLI_PRINTF(1);
/* Drops all later warnings. */
void cli_mute(void);
/* These exit, with EXIT_FAILURE and EXIT_MISUSE. */
_Noreturn void cli_die(const char *format, ...) CLI_PRINTF(1);
_Noreturn void cli_misuse(const char *format, ...) CLI_PRINTF(1);

/* Prints an error of the library, or one from cli_fail. */
void cli_report(const qshm_error *err);
/* Returns `status` if it is QSHM_OK or QSHM_NONE; else reports `err` and exits. */
qshm_status cli_check(qshm_status status, const qshm_error *err);

/* Fills in `err` as the library would, for code that must not exit. */
void cli_set_error(qshm_error *err, qshm_status status, const char *format, ...) CLI_PRINTF(3);
#define cli_fail(err, status, ...) (cli_set_error(err, status, __VA_ARGS__), status)
void cli_compose(qshm_error *err, const char *format, va_list arguments)
    __attribute__((format(printf, 2, 0)));
/* Puts "<text>: " before the message that is there. */
void cli_prefix_error(qshm_error *err, const char *format, ...) CLI_PRINTF(2);

/* Returns `pointer`, or exits with "out of memory" if it is NULL: cli_must(strdup(text)). */
void *cli_must(void *pointer) __attribute__((returns_nonnull));
/* asprintf that exits when memory runs out. */
char *cli_format(const char *format, ...) CLI_PRINTF(1) __attribute__((returns_nonnull));

/* For `return cli_finish(status)` in main: fails if standard output could not be written. */
int cli_finish(int status);

#endif
