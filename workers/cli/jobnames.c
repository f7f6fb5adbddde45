/* jobnames.c - among lines that share a command, each first takes the job that has its schedule,
 * then any that is left over, and else a new number. The order of the lines plays no part. */
#include "cli/jobnames.h"

#include "cli/message.h"
#include "cli/shellwords.h"
#include "cli/text.h"

#include <stdlib.h>
#include <string.h>

#define GROUP_BYTES 64
#define TITLE_BYTES 40
#define TAG_LETTERS 6

/* A line of the file, or a job of the store. */
typedef struct member {
    uint64_t stem, schedule; /* hashes of the name without its number, and of the expression */
    size_t order;
    unsigned long number; /* 0 for a line that has none yet, or a job that is taken */
} member;

typedef struct members {
    member *all;
    size_t count;
} members;

struct jobnames {
    const char *source;
    char group[GROUP_BYTES], key[QSHM_KEY_MAX + 1];
    members lines, jobs;
    size_t given;
};

/* The file's name up to its extension, with what a key or a pattern cannot hold left out. */
static void name_group(const char *source, char group[GROUP_BYTES])
{
    const char *name = basename(source);
    name += strspn(name, ".");
    size_t used = 0;
    for (size_t left = strcspn(name, "."), size; left > 0; name += size, left -= size) {
        uint32_t code;
        size = text_decode(name, left, &code);
        if (!size || used + size >= GROUP_BYTES)
            break;
        if (code > ' ' && code != '*' && (code < 0x7f || code > 0xa0))
            used = (size_t)((char *)mempcpy(group + used, name, size) - group);
    }
    snprintf(group + used, GROUP_BYTES - used, "%s", used ? "" : "crontab");
}

static void write_stem(jobnames *names, const crontab_entry *entry)
{
    char title[TITLE_BYTES], tag[TAG_LETTERS + 1] = "";
    shell_title(entry->command, title, sizeof title);
    uint64_t hash = text_hash(text_hash(TEXT_HASH_START, names->source), entry->user);
    hash = text_hash(hash, entry->command);
    hash = (hash ^ hash >> 32) * TEXT_HASH_MIX;
    for (size_t i = 0; i < TAG_LETTERS; i++, hash <<= 5)
        tag[i] = "0123456789abcdefghjkmnpqrstvwxyz"[hash >> 59];
    snprintf(names->key, sizeof names->key, "%s/%s-%s", names->group, title, tag);
}

static void add_member(members *list, const char *stem, const char *cron, unsigned long number)
{
    if ((list->count & (list->count - 1)) == 0)
        list->all = cli_must(reallocarray(list->all, 2 * list->count + 1, sizeof(member)));
    list->all[list->count] = (member){text_hash(TEXT_HASH_START, stem),
                                      text_hash(TEXT_HASH_START, cron), list->count, number};
    list->count++;
}

void jobnames_add(jobnames *names, const crontab_entry *entry)
{
    write_stem(names, entry);
    add_member(&names->lines, names->key, entry->cron, 0);
}

static qshm_status add_jobs(jobnames *names, qshm_store *store, qshm_error *err)
{
    qshm_filter filter = {.size = sizeof filter, .match = QSHM_EQUALS, .group = names->group};
    qshm_cursor *cursor = NULL;
    qshm_item item;
    qshm_status status = qshm_list(store, QSHM_TRIGGERS, &filter, &cursor, err);
    while (status == QSHM_OK && (status = qshm_cursor_next(cursor, &item, err)) == QSHM_OK) {
        const qshm_trigger *trigger = item.trigger->trigger;
        size_t length = strcspn(trigger->key, ".");
        snprintf(names->key, sizeof names->key, "%.*s", (int)length, trigger->key);
        add_member(&names->jobs, names->key, trigger->cron,
                   trigger->key[length] ? strtoul(trigger->key + length + 1, NULL, 10) : 1);
    }
    qshm_cursor_close(cursor);
    return status == QSHM_NONE ? QSHM_OK : status;
}

static int compare(uint64_t a, uint64_t b)
{
    return (a > b) - (a < b);
}

static int by_stem(const void *first, const void *second)
{
    const member *a = first, *b = second;
    return compare(a->stem, b->stem)       ?: compare(a->schedule, b->schedule)
           ?: compare(a->number, b->number) ?: compare(a->order, b->order);
}

static int by_order(const void *first, const void *second)
{
    return compare(((const member *)first)->order, ((const member *)second)->order);
}

static void sort(members *list, int (*how)(const void *, const void *))
{
    if (list->count)
        qsort(list->all, list->count, sizeof(member), how);
}

/* Takes the members that have `stem` off the front of a sorted list, passing over lesser ones. */
static members take_stem(const members *list, size_t *at, uint64_t stem)
{
    while (*at < list->count && list->all[*at].stem < stem)
        ++*at;
    size_t first = *at;
    while (*at < list->count && list->all[*at].stem == stem)
        ++*at;
    return (members){*at > first ? &list->all[first] : NULL, *at - first};
}

static void hand_over(member *job, member *line)
{
    line->number = job->number;
    job->number = 0;
}

static void number_lines(members lines, members jobs)
{
    unsigned long highest = 0;
    for (size_t j = 0, i = 0; j < jobs.count; j++) {
        highest = jobs.all[j].number > highest ? jobs.all[j].number : highest;
        while (i < lines.count && lines.all[i].schedule < jobs.all[j].schedule)
            i++;
        if (i < lines.count && lines.all[i].schedule == jobs.all[j].schedule)
            hand_over(&jobs.all[j], &lines.all[i++]);
    }
    for (size_t i = 0, j = 0; i < lines.count; i++) {
        while (!lines.all[i].number && j < jobs.count)
            hand_over(&jobs.all[j++], &lines.all[i]);
        if (!lines.all[i].number)
            lines.all[i].number = ++highest;
    }
}

jobnames *jobnames_open(const char *source)
{
    jobnames *names = cli_must(calloc(1, sizeof *names));
    names->source = source;
    name_group(source, names->group);
    return names;
}

qshm_status jobnames_match(jobnames *names, qshm_store *store, qshm_error *err)
{
    qshm_status status = add_jobs(names, store, err);
    sort(&names->lines, by_stem);
    sort(&names->jobs, by_stem);
    for (size_t line = 0, job = 0; line < names->lines.count;) {
        uint64_t stem = names->lines.all[line].stem;
        number_lines(take_stem(&names->lines, &line, stem), take_stem(&names->jobs, &job, stem));
    }
    sort(&names->lines, by_order);
    return status;
}

const char *jobnames_next(jobnames *names, const crontab_entry *entry)
{
    write_stem(names, entry);
    unsigned long number = names->lines.all[names->given++].number;
    size_t length = strlen(names->key);
    if (number > 1)
        snprintf(names->key + length, sizeof names->key - length, ".%lu", number);
    return names->key;
}

void jobnames_close(jobnames *names)
{
    free(names->lines.all);
    free(names->jobs.all);
    free(names);
}
