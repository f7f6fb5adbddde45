/* crontab_fuzz.c - any bytes give an error that names a line, or entries with no stray line ends.
 */
#include "cli/dialect.h"
#include "cli/shellwords.h"

#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length);

static void expect(bool truth)
{
    if (!truth)
        abort();
}

static qshm_status check_entry(void *context, const crontab_entry *entry, qshm_error *err)
{
    unsigned *last_line = context;
    expect(entry->line > *last_line);
    *last_line = entry->line;
    expect(*entry->command && !strpbrk(entry->command, "\r\n"));
    expect(!entry->user || *entry->user);
    expect(!entry->input || !*entry->input || entry->input[strlen(entry->input) - 1] == '\n');
    size_t spaces = 0;
    for (const char *at = entry->cron; at && *at; at++)
        spaces += *at == ' ';
    expect(!entry->cron || spaces == (*entry->cron == '@' ? 0 : 4));
    for (const char *const *variable = entry->variables; *variable; variable++)
        expect(strchr(*variable, '=') && !strpbrk(*variable, "\r\n"));
    translation plain;
    if (dialect_translate(entry, &plain, err) == QSHM_OK)
        expect(!plain.cron || !strchr(plain.cron, '~'));
    free(plain.cron);
    free(crontab_expand(entry->command, entry->variables));
    char title[40], program[64];
    shell_title(entry->command, title, sizeof title);
    expect(*title && !strpbrk(title, "/ *"));
    expect(!shell_program(entry->command, program, sizeof program) ||
           strstr(entry->command, program));
    return QSHM_OK;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    textfile file = {.name = "input", .bytes = (char *)bytes, .length = length};
    for (int user_column = 0; user_column <= 1; user_column++) {
        unsigned last_line = 0;
        qshm_error err;
        if (crontab_parse(&file, user_column, check_entry, &last_line, &err) != QSHM_OK)
            expect(strncmp(err.message, "input: line ", 12) == 0 && *err.hint);
    }
    return 0;
}
