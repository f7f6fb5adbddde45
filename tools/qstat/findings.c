/* findings.c - findings hold users' text as it is, and escape it on the way out. */
#include "findings.h"

#include "cli/data.h"
#include "cli/message.h"
#include "phrase.h"

#include <stdarg.h>
#include <string.h>

void findings_add(findings *list, const char *kind, const char *about, const char *format, ...)
{
    /* The first line is expanded by itself, as a newline in an argument starts no hint. */
    char *first = cli_must(strndup(format, strcspn(format, "\n"))), *whole;
    va_list arguments, again;
    va_start(arguments, format);
    va_copy(again, arguments);
    int length = vsnprintf(NULL, 0, first, again);
    whole = cli_must(vasprintf(&whole, format, arguments) < 0 ? NULL : whole);
    va_end(again);
    va_end(arguments);
    free(first);
    char *hint = whole[length] && whole[length + 1] ? whole + length + 1 : NULL;
    whole[length] = '\0';
    for (size_t i = 0; i < list->count; i++)
        if (strcmp(list->items[i].message, whole) == 0)
            return free(whole); /* as when one cause holds for several triggers */
    list->items = cli_must(reallocarray(list->items, list->count + 1, sizeof *list->items));
    list->items[list->count++] =
        (finding){kind, about ? cli_must(strdup(about)) : NULL, whole, hint};
}

size_t findings_count(const findings *list, const char *kind)
{
    size_t count = 0;
    for (size_t i = 0; i < list->count; i++)
        count += strcmp(list->items[i].kind, kind) == 0;
    return count;
}

void findings_free(findings *list)
{
    for (size_t i = 0; i < list->count; i++) {
        free(list->items[i].about);
        free(list->items[i].message);
    }
    free(list->items);
}

void findings_print(const findings *list, tone t)
{
    for (size_t i = 0; i < list->count; i++) {
        const finding *f = &list->items[i];
        print_toned(t, f->kind);
        fputs(": ", stdout);
        text_put(stdout, f->message);
        if (f->hint) {
            fputs("\n  hint: ", stdout);
            text_put(stdout, f->hint);
        }
        putchar('\n');
    }
}

json_t *findings_json(const findings *list)
{
    json_t *array = cli_must(json_array());
    for (size_t i = 0; i < list->count; i++) {
        const finding *f = &list->items[i];
        json_array_append_new(
            array, json_pack("{sssososo}", "kind", f->kind, "about", data_string(f->about),
                             "message", data_string(f->message), "hint", data_string(f->hint)));
    }
    return array;
}

shell_word quoted(const char *name)
{
    shell_word word = {""};
    phrase_command(word.text, sizeof word.text, (const char *[]){text_key(name), NULL});
    return word;
}
