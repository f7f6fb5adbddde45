/* node.h - what a user wrote, on the command line or in a YAML file, before it has a meaning. */
#ifndef QCTL_NODE_H
#define QCTL_NODE_H

#include "cli/message.h"

typedef enum node_kind { NODE_SCALAR, NODE_LIST, NODE_MAP } node_kind;

typedef struct node {
    node_kind kind;
    const char *key;  /* its name in a map; an item of a list has the list's */
    const char *text; /* of a scalar; it may hold NULs */
    size_t length;
    struct node *first, *last, *next;
    const char *file; /* NULL on the command line */
    unsigned line;
    bool plain;  /* written without quotes, so it may be a number, a boolean or null */
    bool raw;    /* bytes that were given in hex */
    bool merged; /* from a "<<" key: an earlier node of the same name overrules it */
} node;

/* Nodes, and what is made of them, live on one stack. Freeing a block frees all later ones. */
void *node_alloc(size_t size);
char *node_copy(const void *bytes, size_t length); /* adds a NUL */
void node_free_from(void *first);

node *node_new(node_kind kind, const char *key, const char *text);
void node_append(node *parent, node *child);
size_t node_count(const node *parent);
bool node_is_null(const node *value);
/* Names match in any letter case, and with - for _. */
bool same_name(const char *a, const char *b);
const node *node_get(const node *map, const char *key);

/* These name the line and key, or the option, and exit: as misuse, on the command line. */
_Noreturn void node_die(const node *where, const char *format, ...) CLI_PRINTF(2);
void node_check(const node *where, qshm_status status, qshm_error *err);

#endif
