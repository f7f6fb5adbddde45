/* crontab.c - a line is blank, a comment, a variable, or a schedule with its command. */
#include "cli/crontab.h"

#include "cli/message.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define BLANKS " \t"

typedef struct parser {
    bool user_column;
    crontab_entry_fn *each;
    void *context;
    char *name; /* waits for the next command */
    char *variables[CRONTAB_VARIABLES_MAX + 1];
} parser;

char *crontab_expand(const char *text, const char *const *variables)
{
    char *result;
    size_t size;
    FILE *out = cli_must(open_memstream(&result, &size));
    for (const char *sign; ftell(out) <= QSHM_TEXT_MAX && (sign = strchr(text, '$'));) {
        bool braced = sign[1] == '{';
        const char *start = sign + 1 + braced, *end = start;
        while (isalnum((unsigned char)*end) || *end == '_')
            end++;
        char *name = cli_must(strndup(start, (size_t)(end - start)));
        const char *value = braced && *end != '}' ? NULL : crontab_variable(variables, name);
        fprintf(out, "%.*s%s", (int)((value ? sign : end) - text), text, value ? value : "");
        text = end + (value && braced);
        free(name);
    }
    fputs(text, out);
    fclose(out);
    if (size <= QSHM_TEXT_MAX)
        return result;
    free(result);
    return NULL;
}

const char *crontab_variable(const char *const *variables, const char *name)
{
    size_t length = strlen(name);
    for (; variables && *variables; variables++)
        if (strncmp(*variables, name, length) == 0 && (*variables)[length] == '=')
            return *variables + length + 1;
    return NULL;
}

static char *trim(char *text)
{
    text += strspn(text, BLANKS);
    char *end = text + strlen(text);
    while (end > text && strchr(BLANKS, end[-1]))
        end--;
    *end = '\0';
    return text;
}

/* Only a matching pair around the whole of it counts as quotes. */
static char *unquote(char *text)
{
    size_t length = strlen(text = trim(text));
    if (length < 2 || !strchr("'\"", *text) || text[length - 1] != *text)
        return text;
    text[length - 1] = '\0';
    return text + 1;
}

/* Cuts the first word off `*rest`. */
static char *take_word(char **rest)
{
    char *word = *rest, *end = word + strcspn(word, BLANKS);
    *rest = end + strspn(end, BLANKS);
    *end = '\0';
    return word;
}

/* What follows `word`, which may have any case and blanks before it; else NULL. */
static char *after(char *text, const char *word)
{
    if (text)
        text += strspn(text, BLANKS);
    return text && strncasecmp(text, word, strlen(word)) == 0 ? text + strlen(word) : NULL;
}

static qshm_status read_comment(parser *state, char *text, qshm_error *err)
{
    char *setting = after(after(text + strspn(text, "#"), "qshm"), ":");
    if (!setting)
        return QSHM_OK;
    char *name = after(after(setting, "name"), "=");
    if (!name && !strchr(setting, '='))
        return QSHM_OK;
    if (!name || !*(name = unquote(name)))
        return cli_fail(err, QSHM_EINVAL,
                        "the comment \"qshm:%.80s\" names no job\nWrite \"# qshm: name=NAME\".",
                        setting);
    free(state->name);
    state->name = cli_must(strdup(name));
    return QSHM_OK;
}

static qshm_status set_variable(parser *state, const char *name, const char *value, qshm_error *err)
{
    char **slot = state->variables;
    while (*slot && !crontab_variable((const char *[]){*slot, NULL}, name))
        slot++;
    if (slot == state->variables + CRONTAB_VARIABLES_MAX)
        return cli_fail(err, QSHM_EINVAL,
                        "%.80s is past the limit of %d variables\nSet some in a script.", name,
                        CRONTAB_VARIABLES_MAX);
    free(*slot);
    *slot = cli_format("%s=%s", name, value);
    return QSHM_OK;
}

/* Closes up the five fields where they stand. */
static qshm_status read_schedule(char **rest, const char **cron, qshm_error *err)
{
    if (**rest == '@') {
        const char *nickname = take_word(rest);
        *cron = strcasecmp(nickname, "@reboot") == 0 ? NULL : nickname;
        return QSHM_OK;
    }
    char *end = *rest;
    *cron = end;
    for (int i = 0; i < 5; i++) {
        const char *field = take_word(rest);
        if (strstr(field, "\xc2\xa0"))
            return cli_fail(err, QSHM_EINVAL,
                            "the schedule has a no-break space (U+00A0), as web pages do\n"
                            "Retype the spaces.");
        if (!*field)
            return cli_fail(err, QSHM_EINVAL,
                            "\"%.80s\" has too few fields\nWrite minute, hour, day, month and "
                            "weekday, and then the command.",
                            *cron);
        if (i > 0)
            *end++ = ' ';
        size_t length = strlen(field);
        memmove(end, field, length + 1);
        end += length;
    }
    size_t sixth = strcspn(*rest, BLANKS);
    if (sixth && strchr("*?", **rest) && strspn(*rest, "*?/0123456789") == sixth)
        return cli_fail(err, QSHM_EINVAL,
                        "\"%.80s\" is followed by a sixth field, \"%.*s\"\nA crontab has five. For "
                        "seconds, use \"qctl add --cron\".",
                        *cron, (int)sixth, *rest);
    return QSHM_OK;
}

/* The first bare % ends the command, and the others are newlines of its input, which ends in one.
 * Quotes protect nothing. As in Debian's cron, two backslashes in the command make one.
 * Returns the input, for the caller to free, or NULL. */
static char *split_at_percent(char *command)
{
    char *input = NULL, *to = command;
    for (const char *from = command; *from; from++) {
        if (from[0] == '\\' && (from[1] == '%' || (from[1] == '\\' && !input))) {
            *to++ = *++from;
        } else if (*from != '%') {
            *to++ = *from;
        } else if (input) {
            *to++ = '\n';
        } else {
            *to++ = '\0';
            input = to;
        }
    }
    *to = '\0';
    return input ? cli_format("%s%s", input, to == input || to[-1] == '\n' ? "" : "\n") : NULL;
}

/* Blanks at the end mean nothing to the shell, unless a backslash protects one. */
static void trim_command(char *command)
{
    char *end = command + strlen(command);
    while (end > command + 1 && strchr(BLANKS, end[-1]) && end[-2] != '\\')
        *--end = '\0';
}

static qshm_status read_entry(parser *state, char *rest, unsigned number, qshm_error *err)
{
    crontab_entry entry = {
        .line = number, .name = state->name, .variables = (const char *const *)state->variables};
    qshm_status status = read_schedule(&rest, &entry.cron, err);
    if (status != QSHM_OK)
        return status;
    entry.user = state->user_column ? take_word(&rest) : NULL;
    if (entry.user && *entry.user && (!*rest || strpbrk(entry.user, "/=~[(\"'")))
        return cli_fail(err, QSHM_EINVAL,
                        "a user and a command must follow the schedule, but there is \"%.80s%s"
                        "%.80s\"\nIf the file has no user column, use --user in place of --system.",
                        entry.user, *rest ? " " : "", rest);
    if (!*rest || *rest == '%')
        return cli_fail(err, QSHM_EINVAL,
                        "the schedule \"%.80s\" has no command\nAdd one, or remove the line.",
                        entry.cron ? entry.cron : "@reboot");
    entry.doubled_backslash = strstr(rest, "\\\\");
    char *input = split_at_percent(rest);
    trim_command(rest);
    entry.command = rest;
    entry.input = input;
    status = state->each(state->context, &entry, err);
    free(input);
    free(state->name);
    state->name = NULL;
    return status;
}

static bool starts_schedule(const char *text)
{
    return isdigit((unsigned char)*text) || *text == '*' || *text == '@' || *text == '~';
}

/* A - before a schedule asks cronie to keep the line out of syslog. */
static char *skip_dash(char *text)
{
    return text + (*text == '-' && starts_schedule(text + 1));
}

static qshm_status read_line(void *context, char *line, unsigned number, qshm_error *err)
{
    parser *state = context;
    if (*line == '#') {
        /* A name stays with its command when that is commented out. */
        const char *text = skip_dash(line + strspn(line, "#" BLANKS));
        size_t first = strcspn(text, BLANKS);
        if ((*text == '*' && text[1] != '-') || *text == '@' ||
            (starts_schedule(text) && text[first] &&
             starts_schedule(text + first + strspn(text + first, BLANKS)))) {
            free(state->name);
            state->name = NULL;
        }
        return read_comment(state, line, err);
    }
    if (!*line)
        return QSHM_OK;
    line = skip_dash(line);
    if (starts_schedule(line))
        return read_entry(state, line, number, err);
    char *value = after(line + strcspn(line, "=" BLANKS), "=");
    if (!value || *line == '=')
        return cli_fail(err, QSHM_EINVAL,
                        "\"%.80s\" is neither a schedule nor NAME=value\nA command takes one line, "
                        "and a comment starts with #.",
                        line);
    value[-1] = '\0';
    return set_variable(state, unquote(line), unquote(value), err);
}

qshm_status crontab_parse(const textfile *file, bool user_column, crontab_entry_fn *each,
                          void *context, qshm_error *err)
{
    parser state = {.user_column = user_column, .each = each, .context = context};
    qshm_status status = textfile_lines(file, read_line, &state, err);
    free(state.name);
    for (char **variable = state.variables; *variable; variable++)
        free(*variable);
    return status;
}
