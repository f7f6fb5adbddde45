/* definition.c - reads fields into the library's structs. What the library can check is left to
 * it; here are the mistakes that it could not see, because it takes 0 for "none given". */
#include "definition.h"

#include "cli/suggest.h"
#include "cli/textfile.h"
#include "dates.h"
#include "value.h"

#include <string.h>

_Noreturn static void die_of_unknown(const node *child, const form *forms, size_t count)
{
    suggestion nearest = {.typed = child->key};
    for (size_t i = 0; i < count; i++)
        for (const field *part = forms[i].table; part->name; part++)
            suggest_offer(&nearest, part->name);
    node where = {.file = child->file, .line = child->line};
    if (*nearest.best)
        node_die(&where, "unknown key \"%.80s\"\nDid you mean \"%s\"?", child->key, nearest.best);
    node_die(&where, "unknown key \"%.80s\"\nSee \"qctl apply --help\".", child->key);
}

static bool fill_in(form *given, const node *child)
{
    for (const field *part = given->table; part->name; part++) {
        if (!same_name(part->name, child->key) &&
            !(part->alias && same_name(part->alias, child->key)))
            continue;
        const node **value = &given->values[part - given->table];
        if (*value && !child->merged)
            node_die(child, "this is given twice\nRemove one.");
        *value = *value ? *value : child;
        given->any = given->any || !node_is_null(*value);
        return true;
    }
    return false;
}

void form_fill(const node *map, form *forms, size_t count)
{
    if (map->kind != NODE_MAP)
        node_die(map, "a map belongs here\nWrite lines of \"key: value\".");
    for (const node *child = map->first; child; child = child->next) {
        size_t i = 0;
        while (i < count && !fill_in(&forms[i], child))
            i++;
        if (i == count && child->file)
            die_of_unknown(child, forms, count);
    }
}

static const node *form_value(const form *given, const field *part)
{
    const node *value = given->values[part - given->table];
    return value && !node_is_null(value) ? value : NULL;
}

const node *form_get(const form *given, const char *name)
{
    for (const field *part = given->table; part->name; part++)
        if (*part->name == *name && strcmp(part->name, name) == 0)
            return form_value(given, part);
    return NULL;
}

/* Returns false for a type that takes more than setting one member. */
static bool set_common(const field *part, const node *value, void *record)
{
    void *member = (char *)record + part->offset;
    switch (part->type) {
    case FIELD_TEXT:
    case FIELD_KEY:
    case FIELD_QUEUE:
    case FIELD_DIRECTORY:
        *(const char **)member = value_text(value);
        return true;
    case FIELD_FLAG:
        *(bool *)member = value_flag(value);
        return true;
    case FIELD_NUMBER:
    case FIELD_COUNT:
        *(int64_t *)member = value_number(value, part->least, INT64_MAX);
        return true;
    case FIELD_DURATION:
        *(int64_t *)member = value_duration(value, part->least);
        return true;
    case FIELD_DATA:
        *(qshm_bytes *)member = value_data(value);
        return true;
    case FIELD_COMMAND:
        *(const char *const **)member = value_command(value);
        return true;
    case FIELD_ENV:
        *(const char *const **)member = value_env(value);
        return true;
    default:
        return false;
    }
}

qshm_job define_job(const form *given, const char *base)
{
    qshm_job job = {.size = sizeof job};
    for (const field *part = job_fields; part->name; part++)
        if (form_value(given, part))
            set_common(part, form_value(given, part), &job);
    if (job.directory && *job.directory != '/') {
        char *path = absolute_path(base, job.directory);
        if (!path || *job.directory == '~')
            node_die(form_get(given, "directory"),
                     "there is no telling where \"%.200s\" is\nGive its path from the root.",
                     job.directory);
        job.directory = node_copy(path, strlen(path));
        free(path);
    }
    return job;
}

/* Months and years have no fixed length, so they can only follow the calendar. */
static void set_every(const field *part, const node *value, qshm_trigger *trigger)
{
    int64_t count;
    qshm_unit unit;
    bool period = value_period(value, &count, &unit);
    if (part->type == FIELD_CALENDAR_INTERVAL && !period)
        node_die(value,
                 "\"%.80s\" is not a number of days, weeks, months or years\n"
                 "For example: \"2 weeks\"",
                 value->text);
    if (part->type == FIELD_EVERY && !(period && unit >= QSHM_MONTHS)) {
        trigger->interval_ms = value_duration(value, part->least);
        return;
    }
    trigger->every = count;
    trigger->unit = unit;
}

/* "now" is left to the store, so that a file that says it declares the same each time. */
static void set_time(const field *part, const node *value, qshm_trigger *trigger)
{
    bool start = part->offset == offsetof(qshm_trigger, start_ms);
    qshm_error err;
    char text[40];
    node zone = {.file = value->file, .line = value->line};
    node_check(&zone, qshm_format_time(1, trigger->zone, text, sizeof text, &err), &err);
    if (part->type == FIELD_IN && value->file)
        node_die(value, "this would mean another time whenever the file is applied\n"
                        "Write \"at: 2030-03-01 09:00\".");
    if (part->type == FIELD_IN)
        trigger->start_ms = wall_ms() + value_duration(value, 0);
    else if (!start || strcasecmp(value_text(value), "now") != 0)
        if (!(*(start ? &trigger->start_ms : &trigger->end_ms) = value_time(value, trigger->zone)))
            node_die(value, "\"%.80s\" is too early\nGive a time after the start of 1970.",
                     value->text);
}

static void set_trigger_part(const field *part, const node *value, qshm_trigger *trigger)
{
    switch (part->type) {
    case FIELD_EVERY:
    case FIELD_CALENDAR_INTERVAL:
        set_every(part, value, trigger);
        break;
    case FIELD_AT:
    case FIELD_IN:
    case FIELD_TIME:
        set_time(part, value, trigger);
        break;
    case FIELD_BETWEEN:
        value_window(value, &trigger->from_ms, &trigger->to_ms);
        trigger->to_set = true;
        break;
    case FIELD_WEEKDAYS:
        if (!(trigger->weekdays = value_days(value, true)))
            node_die(value, "the list is empty\nLeave it out to mean every day.");
        break;
    case FIELD_AFTER_ON:
        trigger->after_on = value_word(value, QSHM_WORDS_AFTER_ON);
        break;
    case FIELD_MISFIRE:
        trigger->misfire = value_word(value, QSHM_WORDS_MISFIRE);
        break;
    case FIELD_PRIORITY:
        trigger->priority = (int32_t)value_number(value, part->least, INT16_MAX);
        trigger->priority_set = true;
        break;
    default:
        set_common(part, value, trigger);
    }
}

static const char *dashes(const node *where)
{
    return where->file ? "" : "--";
}

/* The one of `names` that was given, or NULL. */
static const node *one_of(const form *given, const char *const *names, const char *hint)
{
    const node *found = NULL;
    for (; *names; names++) {
        const node *value = form_get(given, *names);
        if (value && strcmp(*names, "boot") == 0 && !value_flag(value))
            continue;
        if (value && found)
            node_die(value, "this cannot be combined with %s%s\n%s", dashes(value), found->key,
                     hint);
        found = value ? value : found;
    }
    return found;
}

static qshm_kind kind_of(const form *given, const qshm_trigger *trigger, const node *where)
{
    const node *schedule =
        one_of(given, (const char *[]){"cron", "every", "calendar_interval", "after", "boot", NULL},
               "A trigger has one schedule. For another, give the job a second trigger.");
    const node *start = one_of(given, (const char *[]){"at", "in", "start", NULL},
                               "Each gives the start, so keep one.");
    const node *daily = form_get(given, "between");
    const char *d = dashes(where);
    daily = daily ? daily : form_get(given, "weekdays");
    if (daily && !trigger->interval_ms)
        node_die(daily, "this limits a repeat within the day\nAdd one, such as %severy%s 15m.", d,
                 *d ? "" : ":");
    if (daily && form_get(given, "at"))
        node_die(form_get(given, "at"),
                 "this would not set the time of day, as %s%s starts each day afresh\nFor that, "
                 "use %sbetween or %scron. For the first day, use %sstart.",
                 d, daily->key, d, d, d);
    if (form_get(given, "after_on") && !trigger->after)
        node_die(form_get(given, "after_on"), "no job is named to wait for\nName one with %safter.",
                 d);
    if (!schedule && (!start || start == form_get(given, "start")))
        node_die(where,
                 "the trigger has no schedule\nGive one of %scron, %severy, %sat, %safter "
                 "and %sboot.",
                 d, d, d, d, d);
    if (!schedule && trigger->count > 1)
        node_die(form_get(given, "count"), "a trigger with no interval fires once\nAdd %severy.",
                 d);
    if (trigger->cron)
        return strcasecmp(trigger->cron, "@reboot") == 0 ? QSHM_BOOT : QSHM_CRON;
    if (trigger->after || trigger->unit)
        return trigger->after ? QSHM_AFTER : QSHM_CALENDAR_INTERVAL;
    return daily                               ? QSHM_DAILY_INTERVAL
           : trigger->interval_ms || !schedule ? QSHM_SIMPLE
                                               : QSHM_BOOT;
}

qshm_trigger define_trigger(const form *given, const node *where)
{
    qshm_trigger trigger = {.size = sizeof trigger};
    for (const field *part = trigger_fields; part->name; part++)
        if (form_value(given, part))
            set_trigger_part(part, form_value(given, part), &trigger);
    trigger.kind = kind_of(given, &trigger, where);
    if (trigger.kind == QSHM_BOOT)
        trigger.cron = NULL;
    return trigger;
}

static void set_dates(const node *value, qshm_calendar *link)
{
    const node *list = value_list(value);
    qshm_date *dates = node_alloc(node_count(list) * sizeof *dates);
    for (const node *item = list->first; item; item = item->next)
        dates[link->date_count++] = value_date(item, link->kind == QSHM_CALENDAR_ANNUAL);
    link->dates = dates;
}

/* A range across midnight is all but the hours between its ends. */
static void set_hours(const node *value, qshm_calendar *link)
{
    int64_t from_ms, to_ms;
    value_window(value, &from_ms, &to_ms);
    bool overnight = from_ms > to_ms;
    link->from_ms = overnight ? to_ms + 1 : from_ms;
    link->to_ms = overnight ? from_ms - 1 : to_ms;
    link->invert = link->invert != overnight;
}

static void set_exclusion(const node *value, qshm_calendar *link)
{
    link->invert = link->invert && link->kind == QSHM_CALENDAR_DAILY;
    if (link->kind == QSHM_CALENDAR_DAILY)
        set_hours(value, link);
    else if (link->kind == QSHM_CALENDAR_CRON)
        link->cron = value_text(value);
    else if (link->kind == QSHM_CALENDAR_WEEKLY || link->kind == QSHM_CALENDAR_MONTHLY)
        link->days = value_days(value, link->kind == QSHM_CALENDAR_WEEKLY);
    else
        set_dates(value, link);
}

static qshm_calendar *define_chain(const node *map, const qshm_calendar *base, const char *zone)
{
    form given = {.table = calendar_fields};
    form_fill(map, &given, 1);
    qshm_calendar shared = {.size = sizeof shared, .zone = zone};
    for (const field *part = calendar_fields; part->name; part++)
        if (form_value(&given, part))
            set_common(part, form_value(&given, part), &shared);
    if (shared.invert && !form_get(&given, "daily"))
        node_die(form_get(&given, "invert"), "only a range of hours can be inverted\nAdd %sdaily.",
                 dashes(map));
    if (map->file && form_get(&given, "base"))
        base = define_chain(form_get(&given, "base"), NULL, shared.zone);
    qshm_calendar *head = NULL;
    for (const field *part = calendar_fields; part->name; part++) {
        if (part->type != FIELD_EXCLUSION || !form_value(&given, part))
            continue;
        head = node_alloc(sizeof *head);
        *head = (qshm_calendar){.size = sizeof *head,
                                .kind = part->kind,
                                .zone = shared.zone,
                                .base = base,
                                .invert = shared.invert};
        set_exclusion(form_value(&given, part), head);
        base = head;
    }
    const char *d = dashes(map);
    if (!head)
        node_die(map,
                 "the calendar excludes nothing\nGive one of %sholidays, %sannual, "
                 "%smonthly, %sweekly, %sdaily and %scron.",
                 d, d, d, d, d, d);
    head->name = shared.name;
    head->description = shared.description;
    return head;
}

qshm_calendar *define_calendar(const node *map, const qshm_calendar *base)
{
    return define_chain(map, base, NULL);
}
