/* declare.c - the store alone decides what has changed; the details here only put it in words. */
#include "cli/declare.h"

#include "cli/attach.h"
#include "cli/fields.h"
#include "cli/progress.h"
#include "cli/text.h"

#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#define DETAILS_MAX 10000 /* nobody reads more; later changes are listed by key alone */
#define VALUE_BYTES_MAX 300

static bool is_file(const char *path, const struct stat *file)
{
    struct stat other;
    return *path == '/' && stat(path, &other) == 0 && other.st_dev == file->st_dev &&
           other.st_ino == file->st_ino;
}

/* Links are not resolved, because a deployment may point one at a new file each time. Yet one file
 * under two names must not have its jobs twice. */
static char *known_name(qshm_store *store, const char *source)
{
    struct stat file;
    qshm_cursor *cursor;
    if (*source != '/' || stat(source, &file) != 0 ||
        qshm_list(store, QSHM_JOBS, NULL, &cursor, NULL) != QSHM_OK)
        return cli_must(strdup(source));
    json_t *tried = cli_must(json_object());
    char *name = NULL;
    for (qshm_item item; qshm_cursor_next(cursor, &item, NULL) == QSHM_OK;) {
        const char *other = item.job->source;
        if (!other || json_object_get(tried, other))
            continue;
        json_object_set_new_nocheck(tried, other, json_null());
        if (is_file(other, &file)) {
            free(name);
            name = cli_must(strdup(other));
        }
        if (strcmp(other, source) == 0)
            break;
    }
    json_decref(tried);
    qshm_cursor_close(cursor);
    return name ? name : cli_must(strdup(source));
}

qshm_status declare_begin(declaration *set, qshm_store *store, const char *source, qshm_error *err)
{
    *set = (declaration){.store = store, .source = known_name(store, source)};
    for (int subject = QSHM_JOBS; subject <= QSHM_QUEUES; subject++)
        set->details[subject] = cli_must(json_object());
    qshm_local_zone(set->zone, sizeof set->zone, NULL);
    return qshm_batch_open(store, set->source, &set->batch, err);
}

void declare_end(declaration *set)
{
    qshm_batch_close(set->batch);
    for (int subject = QSHM_JOBS; subject <= QSHM_QUEUES; subject++)
        json_decref(set->details[subject]);
    advice_free(&set->advice);
    free(set->source);
}

static void write_value(FILE *out, const json_t *value)
{
    if (!value) {
        fputs("(default)", out);
    } else if (json_is_string(value)) {
        size_t length = json_string_length(value);
        text_write(out, json_string_value(value),
                   length < VALUE_BYTES_MAX ? length : VALUE_BYTES_MAX, TEXT_ONE_LINE);
        fputs(length > VALUE_BYTES_MAX ? "..." : "", out);
    } else if (json_is_array(value)) {
        for (size_t i = 0; i < json_array_size(value); i++) {
            const json_t *item = json_array_get(value, i);
            bool quoted = json_is_string(item) && strchr(json_string_value(item), ' ');
            fprintf(out, "%s%s", i ? " " : "", quoted ? "'" : "");
            write_value(out, item);
            fputs(quoted ? "'" : "", out);
        }
    } else {
        char *text = json_dumps(value, JSON_ENCODE_ANY);
        text_put(out, text ? text : "?");
        free(text);
    }
}

/* Values of the environment are often secrets, so only names are shown. */
static void write_missing_variables(FILE *out, const json_t *from, const json_t *in, char sign)
{
    for (size_t i = 0; i < json_array_size(from); i++) {
        size_t found = 0;
        while (found < json_array_size(in) &&
               !json_equal(json_array_get(from, i), json_array_get(in, found)))
            found++;
        const char *variable = json_string_value(json_array_get(from, i));
        if (found == json_array_size(in)) {
            fprintf(out, " %c", sign);
            text_write(out, variable, strcspn(variable, "="), TEXT_ONE_LINE);
        }
    }
}

/* What is to be said of one definition. Most have nothing, so the stream is opened on first use. */
typedef struct detail {
    FILE *out;
    char *text;
    size_t length;
} detail;

static FILE *stream_of(detail *words)
{
    if (!words->out)
        words->out = cli_must(open_memstream(&words->text, &words->length));
    return words->out;
}

static void keep(declaration *set, qshm_subject subject, const char *key, detail *words)
{
    if (!words->out)
        return;
    fclose(words->out);
    json_object_set_new_nocheck(set->details[subject], text_key(key),
                                json_stringn_nocheck(words->text, words->length));
    set->detail_count++;
    free(words->text);
}

static void write_difference(FILE *out, const field *part, const json_t *before,
                             const json_t *after)
{
    fprintf(out, "\n    %s:", part->name);
    if (part->type == FIELD_ENV) {
        write_missing_variables(out, before, after, '-');
        write_missing_variables(out, after, before, '+');
        return;
    }
    fputc(' ', out);
    write_value(out, before);
    fputs(" -> ", out);
    write_value(out, after);
}

static void note_changed(declaration *set, qshm_subject subject, const char *key, const void *old,
                         const void *new)
{
    static const field *const tables[] = {[QSHM_JOBS] = job_fields,
                                          [QSHM_TRIGGERS] = trigger_fields,
                                          [QSHM_CALENDARS] = calendar_fields};
    detail words = {0};
    for (const field *part = tables[subject]; part->name; part++) {
        if (field_is_alike(part, old, new))
            continue;
        json_t *before = field_show(part, old), *after = field_show(part, new);
        if (before != after && !json_equal(before, after))
            write_difference(stream_of(&words), part, before, after);
        json_decref(before);
        json_decref(after);
    }
    keep(set, subject, key, &words);
}

/* Frees `gist`. */
static void note_new(declaration *set, qshm_subject subject, const char *key, json_t *gist)
{
    detail words = {0};
    if (gist) {
        fputs(": ", stream_of(&words));
        write_value(words.out, gist);
    }
    keep(set, subject, key, &words);
    json_decref(gist);
}

static json_t *gist_of(const qshm_job *job)
{
    const field *part = job_fields;
    while (strcmp(part->name, job->handler ? "handler" : "command") != 0)
        part++;
    return field_show(part, job);
}

qshm_status declare_job(declaration *set, const qshm_job *job, qshm_error *err)
{
    qshm_status status = qshm_batch_add(set->batch, job, NULL, err);
    if (status != QSHM_OK)
        return status;
    advice_on_job(&set->advice, job);
    if (set->detail_count >= DETAILS_MAX)
        return QSHM_OK;
    qshm_job_info *info;
    if (qshm_get_job(set->store, job->key, &info, NULL) == QSHM_OK) {
        qshm_job declared = *info->job;
        declared.data = info->declared_data;
        note_changed(set, QSHM_JOBS, job->key, &declared, job);
        qshm_free(info);
    } else {
        note_new(set, QSHM_JOBS, job->key, gist_of(job));
    }
    return QSHM_OK;
}

qshm_status declare_trigger(declaration *set, const qshm_trigger *trigger, qshm_error *err)
{
    qshm_status status = qshm_batch_add(set->batch, NULL, trigger, err);
    if (status != QSHM_OK)
        return status;
    advice_on_trigger(&set->advice, trigger);
    if (set->detail_count >= DETAILS_MAX)
        return QSHM_OK;
    qshm_trigger_info *info;
    char words[512];
    if (qshm_get_trigger(set->store, trigger->key, &info, NULL) == QSHM_OK) {
        qshm_trigger filled = *trigger;
        if (!filled.zone && info->trigger->zone)
            filled.zone = set->zone;
        note_changed(set, QSHM_TRIGGERS, trigger->key, info->trigger, &filled);
        qshm_free(info);
    } else if (qshm_describe(trigger, words, NULL, sizeof words, NULL) == QSHM_OK) {
        note_new(set, QSHM_TRIGGERS, trigger->key, json_string_nocheck(words));
    }
    return QSHM_OK;
}

qshm_status declare_calendar(declaration *set, const qshm_calendar *calendar, qshm_error *err)
{
    qshm_status status = qshm_batch_add_calendar(set->batch, calendar, err);
    qshm_calendar_info *info;
    if (status == QSHM_OK &&
        qshm_get_calendar(set->store, calendar->name, &info, NULL) == QSHM_OK) {
        qshm_calendar filled = *calendar;
        filled.zone = filled.zone ? filled.zone : set->zone;
        note_changed(set, QSHM_CALENDARS, calendar->name, info->calendar, &filled);
        qshm_free(info);
    }
    return status;
}

qshm_status declare_queue(declaration *set, const char *queue, uint32_t limit, qshm_error *err)
{
    note_new(set, QSHM_QUEUES, queue,
             limit ? json_sprintf("at most %s at once", text_count(limit, "run").text)
                   : json_string("no limit"));
    return qshm_batch_limit_queue(set->batch, queue, limit, err);
}

typedef struct report {
    const declaration *set;
    FILE *out;
    bool begun;
    uint64_t counts[QSHM_QUEUES + 1][QSHM_REMOVED + 1];
} report;

static void write_change(void *context, qshm_subject subject, const char *key, qshm_change change)
{
    report *so_far = context;
    if (!so_far->begun) { /* the batch is in, and a pager may now keep us waiting */
        cli_allow_stops();
        progress_clear();
        so_far->begun = true;
    }
    so_far->counts[subject][change]++;
    if (change == QSHM_UNCHANGED)
        return;
    fprintf(so_far->out, "%c %s ", " +~-"[change], qshm_word(QSHM_WORDS_SUBJECT, subject));
    text_put(so_far->out, text_key(key));
    const json_t *words = json_object_get(so_far->set->details[subject], text_key(key));
    fprintf(so_far->out, "%s\n", words ? json_string_value(words) : "");
}

/* "jobs: 1 added, 2 unchanged; triggers: 1 changed" */
static void write_summary(const report *whole, bool dry_run)
{
    static const qshm_change order[] = {QSHM_ADDED, QSHM_CHANGED, QSHM_REMOVED, QSHM_UNCHANGED};
    bool any = false;
    for (int subject = QSHM_JOBS; subject <= QSHM_QUEUES; subject++) {
        bool named = false;
        for (size_t i = 0; i < sizeof order / sizeof *order; i++) {
            uint64_t count = whole->counts[subject][order[i]];
            if (!count)
                continue;
            if (!named)
                fprintf(whole->out, "%s%ss:", any ? "; " : "",
                        qshm_word(QSHM_WORDS_SUBJECT, subject));
            fprintf(whole->out, "%s %" PRIu64 " %s", named ? "," : "", count,
                    qshm_word(QSHM_WORDS_CHANGE, order[i]));
            any = named = true;
        }
    }
    fprintf(whole->out, "%s%s\n", any ? "" : "0 jobs: there is nothing to declare",
            dry_run ? " (dry run)" : "");
    fflush(whole->out);
}

qshm_status declare_commit(declaration *set, unsigned flags, FILE *out, qshm_error *err)
{
    report whole = {.set = set, .out = out};
    qshm_status status = UNSTOPPED(qshm_batch_commit(set->batch, flags, write_change, &whole, err));
    if (status == QSHM_OK) {
        write_summary(&whole, flags & QSHM_DRY_RUN);
        advice_give(&set->advice);
    }
    return status;
}
