/* suggest.c - nearness is edits of one letter or swaps of two, whatever the case. */
#include "cli/suggest.h"

#include "cli/message.h"
#include "cli/text.h"

#include <ctype.h>
#include <getopt.h>
#include <stdlib.h>
#include <string.h>

#define EDITS_MAX 3
#define KEYS_TRIED_MAX 200000 /* a hint is not worth a long wait in a huge store */

static bool same_letter(char a, char b)
{
    return tolower((unsigned char)a) == tolower((unsigned char)b) ||
           ((a == '-' || a == '_') && (b == '-' || b == '_'));
}

/* The recursion is as deep as `edits`. */
static bool within(const char *a, const char *b, size_t edits)
{
    for (; *a && same_letter(*a, *b); a++)
        b++;
    if (!*a || !*b)
        return strnlen(*a ? a : b, edits + 1) <= edits;
    if (edits-- == 0)
        return false;
    bool swapped = same_letter(a[0], b[1]) && same_letter(a[1], b[0]);
    return within(a + 1, b + 1, edits) || within(a + 1, b, edits) || within(a, b + 1, edits) ||
           (swapped && within(a + 2, b + 2, edits));
}

/* A word that only lacks its group, or its end, is near too. */
static size_t distance(const char *typed, const char *candidate)
{
    size_t length = strlen(typed);
    const char *name = strchr(candidate, '/');
    for (size_t edits = 0; edits <= EDITS_MAX && edits <= (length + 1) / 3; edits++) {
        if (within(typed, candidate, edits))
            return 2 * edits;
        if (name && within(typed, name + 1, edits))
            return 2 * edits + 1;
    }
    return length >= 3 && strncasecmp(typed, candidate, length) == 0 ? 2 * EDITS_MAX + 2 : SIZE_MAX;
}

void suggest_offer(suggestion *so_far, const char *candidate)
{
    size_t far = distance(so_far->typed, candidate);
    if (far == SIZE_MAX || (*so_far->best && far > so_far->distance) ||
        (*so_far->best && far == so_far->distance && strcmp(candidate, so_far->best) > 0))
        return;
    so_far->distance = far;
    snprintf(so_far->best, sizeof so_far->best, "%s", candidate);
}

void suggest_hint(const suggestion *so_far, qshm_error *err)
{
    if (*so_far->best)
        snprintf(err->hint, sizeof err->hint, "Did you mean \"%s\"?", so_far->best);
}

void suggest_key(qshm_store *store, qshm_subject subject, const char *typed, qshm_error *err)
{
    qshm_cursor *cursor;
    if (err->status != QSHM_ENOTFOUND || qshm_list(store, subject, NULL, &cursor, NULL) != QSHM_OK)
        return;
    suggestion nearest = {.typed = text_key(typed)};
    qshm_item item;
    for (int i = 0; i < KEYS_TRIED_MAX && qshm_cursor_next(cursor, &item, NULL) == QSHM_OK; i++)
        suggest_offer(&nearest, subject == QSHM_JOBS       ? text_key(item.job->job->key)
                                : subject == QSHM_TRIGGERS ? text_key(item.trigger->trigger->key)
                                                           : item.calendar->calendar->name);
    qshm_cursor_close(cursor);
    suggest_hint(&nearest, err);
}

void suggest_option(int result, char *const *argv, const struct option *options, const char *help)
{
    const char *word = argv[optind - 1];
    if (result == ':')
        cli_misuse("%s needs a value\nSee \"%s\".", word, help);
    if (optopt && strncmp(word, "--", 2) != 0)
        cli_misuse("unknown option -%c\nSee \"%s\".", optopt, help);
    char name[64];
    snprintf(name, sizeof name, "%.*s", (int)strcspn(word + 2, "="), word + 2);
    suggestion nearest = {.typed = name};
    suggest_offer(&nearest, "store");
    for (; options->name; options++) {
        if (strcmp(options->name, name) == 0 && strchr(word, '='))
            cli_misuse("--%s takes no value\nSee \"%s\".", name, help);
        suggest_offer(&nearest, options->name);
    }
    if (*nearest.best)
        cli_misuse("unknown option --%s\nDid you mean --%s?", name, nearest.best);
    cli_misuse("unknown option %s\nSee \"%s\".", word, help);
}
