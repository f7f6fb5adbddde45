/* key.h - keys and names as text. */
#ifndef QSHM_STORE_KEY_H
#define QSHM_STORE_KEY_H

#include "store/layout.h"

#define DEFAULT_GROUP "DEFAULT"
#define KEY_ROOM ((size_t)2 * NAME_ROOM)

struct key {
    qshm_bytes group, name;
};

/* For printf: KEY_FORMAT takes KEY_ARGUMENTS(key). */
#define KEY_FORMAT "%.*s/%.*s"
#define KEY_ARGUMENTS(key)                                                                         \
    (int)(key)->group.length, (const char *)(key)->group.bytes, (int)(key)->name.length,           \
        (const char *)(key)->name.bytes

static inline qshm_bytes bytes_of(const char *text)
{
    return (qshm_bytes){text, text ? strlen(text) : 0};
}

static inline bool bytes_equal(qshm_bytes a, qshm_bytes b)
{
    return a.length == b.length && (!a.length || !memcmp(a.bytes, b.bytes, a.length));
}

/* `what` is for the error, such as "job". The key points into `text`. */
qshm_status key_parse(const char *text, const char *what, struct key *key, qshm_error *err);
qshm_status name_check(const char *text, const char *what, qshm_error *err);
qshm_status matcher_check(qshm_match match, const char *pattern, qshm_error *err);
bool matcher_accepts(qshm_match match, const char *pattern, qshm_bytes name);

/* These write text with a NUL to KEY_ROOM bytes, and return its length. */
size_t key_format(const struct key *key, char *text);

/* A reader passes its copy of the record, and the view under which it was made. */
static inline size_t key_of(const qshm_store *store, const struct view *view,
                            const struct record *record, char *text)
{
    const struct record *group = arena_peek(&store->arenas[TAG_GROUP], record->scope);
    union name copy;
    if (view)
        view_copy(view, &copy, &group->name, sizeof copy);
    char *end = name_copy(&store->blobs, view ? &copy : &group->name, text);
    *end++ = '/';
    end = name_copy(&store->blobs, &record->name, end);
    *end = 0;
    return (size_t)(end - text);
}

static inline size_t name_of(const qshm_store *store, const struct record *record, char *text)
{
    char *end = name_copy(&store->blobs, &record->name, text);
    *end = 0;
    return (size_t)(end - text);
}

/* Under the lock: the slot of a group, or 0. */
uint32_t group_find(const qshm_store *store, qshm_bytes name);
/* Likewise of a job or trigger, ghost jobs included, or 0. */
uint32_t key_find(const qshm_store *store, enum tag tag, const struct key *key);
uint32_t key_find_in(const qshm_store *store, enum tag tag, uint32_t group, qshm_bytes name);
/* The same without the lock. The caller must see for itself that the slot still has the key. */
uint32_t key_look_up(const qshm_store *store, enum tag tag, const struct key *key);

/* A hint that these keys, unchecked and perhaps NULL, will soon be looked for. Needs no lock. */
void key_prefetch(const qshm_store *store, const char *job, const char *trigger);

/* A key without a group is a plain name. */
void error_set_not_found(const char *what, const struct key *key, qshm_error *err);
#define fail_not_found(what, key, err) (error_set_not_found(what, key, err), QSHM_ENOTFOUND)

#endif
