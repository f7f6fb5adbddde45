/* message.c - diagnostics. Each is one write, so those of several processes do not mix. */
#include "cli/message.h"

#include "cli/progress.h"
#include "cli/text.h"

#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

static bool muted;

/* The format's first line is expanded by itself, as a newline in an argument starts no hint. */
void cli_compose(qshm_error *err, const char *format, va_list arguments)
{
    char *first = cli_must(strndup(format, strcspn(format, "\n")));
    va_list again;
    va_copy(again, arguments);
    int length = vsnprintf(err->message, sizeof err->message, first, again);
    va_end(again);
    char *whole = NULL;
    bool hinted = format[strlen(first)] && length >= 0 && vasprintf(&whole, format, arguments) > 0;
    snprintf(err->hint, sizeof err->hint, "%s", hinted ? whole + length + 1 : "");
    if (hinted)
        free(whole);
    free(first);
}

static void say(const char *label, const qshm_error *what)
{
    char message[4 * sizeof what->message], hint[4 * sizeof what->hint];
    text_escape(message, sizeof message, what->message);
    text_escape(hint, sizeof hint, what->hint);
    progress_clear();
    fflush(stdout);
    fprintf(stderr, "%s: %s%s\n%s%s%s", program_invocation_short_name, label, message,
            *hint ? "hint: " : "", hint, *hint ? "\n" : "");
}

#define COMPOSE(err, format)                                                                       \
    do {                                                                                           \
        va_list arguments;                                                                         \
        va_start(arguments, format);                                                               \
        cli_compose(err, format, arguments);                                                       \
        va_end(arguments);                                                                         \
    } while (0)

void cli_note(const char *format, ...)
{
    qshm_error what;
    COMPOSE(&what, format);
    say("", &what);
}

void cli_warn(const char *format, ...)
{
    qshm_error what;
    COMPOSE(&what, format);
    if (!muted)
        say("warning: ", &what);
}

void cli_mute(void)
{
    muted = true;
}

void cli_die(const char *format, ...)
{
    qshm_error what;
    COMPOSE(&what, format);
    say("", &what);
    exit(EXIT_FAILURE);
}

void cli_misuse(const char *format, ...)
{
    qshm_error what;
    COMPOSE(&what, format);
    say("", &what);
    exit(EXIT_MISUSE);
}

/* The library quotes keys in full; people know those of the default group by name alone. */
void cli_report(const qshm_error *err)
{
    qshm_error shown = *err;
    for (char *quote = shown.message; (quote = strchr(quote, '"')); quote++) {
        char *key = cli_must(strndup(quote + 1, strcspn(quote + 1, "\"")));
        const char *name = quote + 1 + (text_key(key) - key);
        memmove(quote + 1, name, strlen(name) + 1);
        free(key);
    }
    say("", &shown);
}

qshm_status cli_check(qshm_status status, const qshm_error *err)
{
    if (status == QSHM_OK || status == QSHM_NONE)
        return status;
    cli_report(err);
    exit(EXIT_FAILURE);
}

void cli_set_error(qshm_error *err, qshm_status status, const char *format, ...)
{
    qshm_error what = {.status = status}; /* the arguments may point into `err` */
    COMPOSE(&what, format);
    *err = what;
}

void cli_prefix_error(qshm_error *err, const char *format, ...)
{
    qshm_error prefix;
    COMPOSE(&prefix, format);
    char *whole = cli_format("%s: %s", prefix.message, err->message);
    snprintf(err->message, sizeof err->message, "%s", whole);
    free(whole);
}

void *cli_must(void *pointer)
{
    if (pointer)
        return pointer;
    say("", &(qshm_error){.message = "out of memory"});
    exit(EXIT_FAILURE);
}

char *cli_format(const char *format, ...)
{
    char *text;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    return cli_must(length < 0 ? NULL : text);
}

int cli_finish(int status)
{
    progress_clear();
    if (fflush(stdout) != 0)
        cli_die("could not write to standard output: %s", strerror(errno));
    if (ferror(stdout))
        cli_die("could not write to standard output");
    return status;
}
