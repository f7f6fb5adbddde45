#include "store/key.h"

#define INDEX_IN_CACHE 50000 /* records */

/* The length of the character at `text`, or 0 if it is a control character or not UTF-8. */
static size_t printable_length(const unsigned char *text, size_t left)
{
    static const uint32_t least[] = {0, 0, 0xa0, 0x800, 0x10000};
    if (*text < 0x80)
        return *text >= ' ' && *text != 0x7f;
    size_t length = *text >= 0xf0 ? 4 : *text >= 0xe0 ? 3 : 2;
    if (*text < 0xc2 || *text > 0xf4 || length > left)
        return 0;
    uint32_t code = *text & (0x7fu >> length);
    for (size_t i = 1; i < length; i++) {
        if ((text[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (text[i] & 0x3f);
    }
    return code >= least[length] && code <= 0x10ffff && (code < 0xd800 || code > 0xdfff) ? length
                                                                                         : 0;
}

static bool is_plain_ascii(const unsigned char *text, size_t length)
{
    uint64_t word = length < 8 ? word_of_few(text, length) : word_at(text + length - 8);
    for (size_t at = 0;; word = word_at(text + at), at += 8) {
        if ((word | (word - 0x2020202020202020u) | (word + 0x0101010101010101u)) &
            0x8080808080808080u)
            return false;
        if (at + 8 >= length)
            return true;
    }
}

static const char *fault_in(qshm_bytes part)
{
    if (!part.length)
        return "is empty";
    if (part.length > QSHM_NAME_MAX)
        return "is too long";
    const unsigned char *at = part.bytes, *end = at + part.length;
    if (is_plain_ascii(at, part.length))
        return NULL;
    for (size_t length; at < end; at += length) {
        length = printable_length(at, (size_t)(end - at));
        if (!length)
            return *at < 0x80 || *at == 0xc2 ? "has a control character" : "is not UTF-8";
    }
    return NULL;
}

static struct key split(const char *text)
{
    size_t length = strnlen(text, QSHM_KEY_MAX + 1);
    const char *slash = memchr(text, '/', length), *name = slash ? slash + 1 : text;
    return (struct key){slash ? (qshm_bytes){text, (size_t)(slash - text)}
                              : bytes_of(DEFAULT_GROUP),
                        {name, length - (size_t)(name - text)}};
}

qshm_status key_parse(const char *text, const char *what, struct key *key, qshm_error *err)
{
    if (!text)
        return fail(err, QSHM_EINVAL, "no %s key was given\nGive \"name\" or \"group/name\".",
                    what);
    *key = split(text);
    const char *group_fault = fault_in(key->group);
    const char *fault = group_fault ? group_fault : fault_in(key->name);
    if (fault)
        return fail(
            err, QSHM_EINVAL,
            "bad %s key \"%.100s\": its %s %s\n"
            "A key is \"name\" or \"group/name\", each part 1 to %d bytes of printable UTF-8.",
            what, text, group_fault ? "group" : "name", fault, QSHM_NAME_MAX);
    return QSHM_OK;
}

qshm_status name_check(const char *text, const char *what, qshm_error *err)
{
    const char *fault = fault_in((qshm_bytes){text, text ? strnlen(text, QSHM_NAME_MAX + 1) : 0});
    if (fault)
        return fail(err, QSHM_EINVAL,
                    "the %s name \"%.100s\" %s\nA name is 1 to %d bytes of printable UTF-8.", what,
                    text ? text : "", fault, QSHM_NAME_MAX);
    return QSHM_OK;
}

qshm_status matcher_check(qshm_match match, const char *pattern, qshm_error *err)
{
    if ((unsigned)match > QSHM_CONTAINS)
        return fail(err, QSHM_EINVAL, "unknown matcher %d\nUse a qshm_match value.", (int)match);
    if (match == QSHM_ANY)
        return pattern && *pattern
                   ? fail(
                         err, QSHM_EINVAL,
                         "the group \"%.100s\" was given with QSHM_ANY, which matches every group\n"
                         "Use QSHM_EQUALS, or give no group.",
                         pattern)
                   : QSHM_OK;
    TRY(name_check(pattern, "group", err));
    if (strchr(pattern, '/'))
        return fail(err, QSHM_EINVAL,
                    "the group name \"%s\" has a slash\nA group is the part of a key before its "
                    "first slash.",
                    pattern);
    return QSHM_OK;
}

bool matcher_accepts(qshm_match match, const char *pattern, qshm_bytes name)
{
    if (match == QSHM_ANY)
        return true;
    size_t length = strlen(pattern);
    if (length > name.length || (match == QSHM_EQUALS && length != name.length))
        return false;
    if (match == QSHM_CONTAINS)
        return memmem(name.bytes, name.length, pattern, length) != NULL;
    size_t from = match == QSHM_ENDS_WITH ? name.length - length : 0;
    return !memcmp((const char *)name.bytes + from, pattern, length);
}

size_t key_format(const struct key *key, char *text)
{
    char *end = mempcpy(text, key->group.bytes, key->group.length);
    *end++ = '/';
    end = mempcpy(end, key->name.bytes, key->name.length);
    *end = 0;
    return (size_t)(end - text);
}

/* Loading and declaring go through records in the order in which those were made, and ask for each
 * more than once. So the last one found and its neighbour are tried before the index. */
uint32_t key_find_in(const qshm_store *store, enum tag tag, uint32_t group, qshm_bytes name)
{
    const struct arena *arena = &store->arenas[tag];
    uint32_t *last = &store->workspace->last_found[tag];
    uint32_t end = *last < arena->capacity ? *last + 1 : *last;
    for (uint32_t slot = *last; slot <= end; slot++)
        if (record_has_key(arena, arena_at(arena, slot), group, name) &&
            (tag == TAG_JOB ||
             (trigger_at(store, slot)->flags & (TRIGGER_LIVE | TRIGGER_EXTRA)) == TRIGGER_LIVE))
            return *last = slot;
    uint32_t slot = index_find(arena, group, name);
    return slot ? *last = slot : 0;
}

uint32_t group_find(const qshm_store *store, qshm_bytes name)
{
    const struct arena *groups = &store->arenas[TAG_GROUP];
    uint32_t *last = &store->workspace->last_found[TAG_GROUP];
    if (!record_has_key(groups, arena_at(groups, *last), 0, name))
        *last = index_find(groups, 0, name);
    return *last;
}

uint32_t key_find(const qshm_store *store, enum tag tag, const struct key *key)
{
    uint32_t group = group_find(store, key->group);
    return group ? key_find_in(store, tag, group, key->name) : 0;
}

void key_prefetch(const qshm_store *store, const char *job, const char *trigger)
{
    const char *texts[] = {[TAG_JOB] = job, [TAG_TRIGGER] = trigger};
    struct key key;
    uint32_t group = 0;
    for (unsigned tag = TAG_JOB; tag <= TAG_TRIGGER; tag++) {
        if (!texts[tag] || arena_high(&store->arenas[tag]) <= INDEX_IN_CACHE)
            continue;
        if (!group || job != trigger) {
            key = split(texts[tag]);
            group = index_find(&store->arenas[TAG_GROUP], 0, key.group);
        }
        index_prefetch(&store->arenas[tag], group, key.name);
    }
}

uint32_t key_look_up(const qshm_store *store, enum tag tag, const struct key *key)
{
    uint32_t group = index_look_up(&store->arenas[TAG_GROUP], &store->undo, 0, key->group);
    return group ? index_look_up(&store->arenas[tag], &store->undo, group, key->name) : 0;
}

void error_set_not_found(const char *what, const struct key *key, qshm_error *err)
{
    if (!key->group.length)
        error_set(err, QSHM_ENOTFOUND, "there is no %s \"%.*s\"\nList them with \"qstat %ss\".",
                  what, (int)key->name.length, (const char *)key->name.bytes, what);
    else
        error_set(err, QSHM_ENOTFOUND,
                  "there is no %s \"" KEY_FORMAT "\"\nList them with \"qstat %ss\".", what,
                  KEY_ARGUMENTS(key), what);
}
