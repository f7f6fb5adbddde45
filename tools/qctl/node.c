/* node.c - the tree of what a user wrote, and errors that point into it. */
#include "node.h"

#include <stddef.h>
#include <stdlib.h>
#include <string.h>

typedef struct block {
    struct block *below;
    max_align_t bytes[];
} block;

static block *top;

void *node_alloc(size_t size)
{
    block *made = cli_must(malloc(sizeof *made + size));
    made->below = top;
    top = made;
    return memset(made->bytes, 0, size);
}

char *node_copy(const void *bytes, size_t length)
{
    return memcpy(node_alloc(length + 1), bytes, length);
}

void node_free_from(void *first)
{
    for (bool done = false; !done;) {
        block *gone = top;
        done = (void *)gone->bytes == first;
        top = gone->below;
        free(gone);
    }
}

node *node_new(node_kind kind, const char *key, const char *text)
{
    node *made = node_alloc(sizeof *made);
    *made = (node){.kind = kind, .key = key, .text = text, .length = text ? strlen(text) : 0};
    return made;
}

void node_append(node *parent, node *child)
{
    child->next = NULL;
    *(parent->last ? &parent->last->next : &parent->first) = child;
    parent->last = child;
}

size_t node_count(const node *parent)
{
    size_t count = 0;
    for (const node *child = parent->first; child; child = child->next)
        count++;
    return count;
}

bool node_is_null(const node *value)
{
    return value->plain &&
           (!*value->text || strcmp(value->text, "~") == 0 || strcasecmp(value->text, "null") == 0);
}

static int fold(char letter)
{
    return letter == '-' ? '_' : letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter;
}

bool same_name(const char *a, const char *b)
{
    for (; *a && fold(*a) == fold(*b); a++)
        b++;
    return !*a && !*b;
}

const node *node_get(const node *map, const char *key)
{
    const node *child = map->first;
    while (child && !same_name(child->key, key))
        child = child->next;
    return child;
}

_Noreturn static void report(const node *where, qshm_error *err)
{
    if (where->key)
        cli_prefix_error(err, "%s%.80s",
                         where->file               ? ""
                         : strlen(where->key) == 1 ? "-"
                                                   : "--",
                         where->key);
    if (where->file)
        cli_prefix_error(err, "%s: line %u", where->file, where->line);
    cli_report(err);
    exit(!where->file && err->status == QSHM_EINVAL ? EXIT_MISUSE : EXIT_FAILURE);
}

void node_die(const node *where, const char *format, ...)
{
    qshm_error err = {.status = QSHM_EINVAL};
    va_list arguments;
    va_start(arguments, format);
    cli_compose(&err, format, arguments);
    va_end(arguments);
    report(where, &err);
}

void node_check(const node *where, qshm_status status, qshm_error *err)
{
    if (status != QSHM_OK)
        report(where, err);
}
