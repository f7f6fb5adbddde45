/* dialect.c - rewrites a schedule an item at a time: what stands between commas and blanks. */
#include "cli/dialect.h"

#include "cli/message.h"
#include "cli/text.h"

#include <ctype.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct range {
    long low, high;
    long open_end;     /* what a~ goes up to: the pick lasts, so every month must have that day */
    const char *names; /* of three letters each; the first stands for `low` */
} range;

static const range fields[] = {{0, 59, 59, ""},
                               {0, 23, 23, ""},
                               {1, 31, 28, ""},
                               {1, 12, 12, "janfebmaraprmayjunjulaugsepoctnovdec"},
                               {0, 7, 7, "sunmontuewedthufrisat"}};

/* Moves past a number or a name. Where there is neither, it gives `otherwise`. */
static long read_value(char **at, const range *field, long otherwise)
{
    if (isdigit((unsigned char)**at))
        return strtol(*at, at, 10);
    for (const char *name = field->names; *name; name += 3)
        if (strncasecmp(*at, name, 3) == 0) {
            *at += 3;
            return field->low + (name - field->names) / 3;
        }
    return otherwise;
}

/* Hosts that share a crontab should not all pick the same time. */
static uint64_t seed_of(const crontab_entry *entry)
{
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof host - 1);
    return text_hash(text_hash(text_hash(TEXT_HASH_START, host), entry->user), entry->command);
}

static qshm_status pick(char *item, const range *field, uint64_t chance, FILE *out, qshm_error *err)
{
    char *at = item;
    long first = read_value(&at, field, field->low), last = -1;
    if (*at == '~') {
        at++;
        last = read_value(&at, field, first > field->open_end ? field->high : field->open_end);
    }
    if (*at || first < field->low || first > last || last > field->high)
        return cli_fail(err, QSHM_EINVAL,
                        "\"%.80s\" is not a random range\nWrite a~b with no step, the lower value "
                        "first, and both within %ld to %ld.",
                        item, field->low, field->high);
    fprintf(out, "%ld", first + (long)((chance >> 32) % (uint64_t)(last - first + 1)));
    return QSHM_OK;
}

/* Returns whether it had to shorten the step. */
static bool copy_item(char *item, const range *field, FILE *out)
{
    char *step = strchr(item, '/'), *end = step ? step + 1 : item;
    long values = field->high - field->low + 1;
    bool too_long = step && read_value(&end, &fields[0], 0) > values && !*end;
    if (too_long)
        fprintf(out, "%.*s/%ld", (int)(step - item), item, values);
    else
        fputs(item, out);
    return too_long;
}

qshm_status dialect_translate(const crontab_entry *entry, translation *result, qshm_error *err)
{
    *result = (translation){0};
    if (!entry->cron || !strpbrk(entry->cron, "~/"))
        return QSHM_OK;
    size_t length;
    FILE *out = cli_must(open_memstream(&result->cron, &length));
    char *items = cli_must(strdup(entry->cron)), *rest = items;
    uint64_t chance = strchr(items, '~') ? seed_of(entry) : 0;
    qshm_status status = QSHM_OK;
    for (const range *field = fields; rest && status == QSHM_OK;) {
        char *item = strsep(&rest, ", ");
        if (strchr(item, '~'))
            status = pick(item, field, chance = text_hash(chance, item) * TEXT_HASH_MIX, out, err);
        else
            result->long_step |= copy_item(item, field, out);
        if (rest && fputc(entry->cron[rest - items - 1], out) == ' ')
            field++;
    }
    free(items);
    fclose(out);
    return status;
}
