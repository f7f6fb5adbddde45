#include "support/picture.h"

#include "base/hash.h"
#include "support/given.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char *or_dash(const char *text)
{
    return text ? text : "-";
}

static int64_t since_t0(int64_t ms)
{
    return ms ? ms - T0 : -1;
}

static uint64_t mix_text(uint64_t hash, const char *text)
{
    return hash_bytes(hash, text, text ? strlen(text) : 0);
}

static uint64_t mix_texts(uint64_t hash, const char *const *texts)
{
    for (; texts && *texts; texts++)
        hash = mix_text(hash, *texts);
    return hash_mix(hash);
}

static uint32_t digest(qshm_bytes data)
{
    return (uint32_t)hash_bytes(0, data.bytes, data.length);
}

static uint32_t job_digest(const qshm_job *job)
{
    const int64_t numbers[] = {job->durable,        job->allow_overlap,     job->persist_data,
                               job->recover,        job->timeout_ms,        job->retries,
                               job->retry_delay_ms, job->retry_max_delay_ms};
    const char *texts[] = {job->description, job->handler, job->queue, job->directory,
                           job->path,        job->user,    job->input, job->mail_to};
    uint64_t hash = hash_bytes(0, numbers, sizeof numbers);
    for (size_t i = 0; i < sizeof texts / sizeof *texts; i++)
        hash = mix_text(hash, texts[i]);
    return (uint32_t)mix_texts(mix_texts(hash, job->argv), job->env);
}

static uint32_t trigger_digest(const qshm_trigger *t)
{
    const int64_t numbers[] = {
        t->kind,        t->start_ms, t->end_ms,  t->interval_ms, t->count,
        t->every,       t->from_ms,  t->to_ms,   t->jitter_ms,   t->unit,
        t->weekdays,    t->after_on, t->misfire, t->priority,    t->misfire_threshold_ms,
        digest(t->data)};
    const char *texts[] = {t->description, t->cron, t->zone, t->calendar, t->after};
    uint64_t hash = hash_bytes(0, numbers, sizeof numbers);
    for (size_t i = 0; i < sizeof texts / sizeof *texts; i++)
        hash = mix_text(hash, texts[i]);
    return (uint32_t)hash;
}

static uint32_t calendar_digest(const qshm_calendar *calendar)
{
    uint64_t hash = 0;
    for (const qshm_calendar *c = calendar; c; c = c->base) {
        const int64_t numbers[] = {c->kind, c->from_ms, c->to_ms, c->days, c->invert};
        hash = hash_bytes(hash, numbers, sizeof numbers);
        hash = hash_bytes(hash, c->dates, c->date_count * sizeof *c->dates);
        hash = mix_text(mix_text(mix_text(hash, c->description), c->zone), c->cron);
    }
    return (uint32_t)hash;
}

static void draw_job(FILE *out, const qshm_job_info *info)
{
    fprintf(out,
            "job %s definition=%08x data=%08x declared=%08x source=%s success=%" PRId64
            " failure=%" PRId64 " failures=%u running=%u triggers=%u\n",
            info->job->key, job_digest(info->job), digest(info->job->data),
            digest(info->declared_data), or_dash(info->source), since_t0(info->last_success_ms),
            since_t0(info->last_failure_ms), info->failures, info->running, info->triggers);
}

static void draw_trigger(FILE *out, const qshm_trigger_info *info)
{
    int64_t due_ms = info->attempt ? info->due_ms : 0; /* each segment draws its own jitter */
    fprintf(out,
            "trigger %s job=%s %s %s#%u definition=%08x source=%s start=%" PRId64 " next=%" PRId64
            " due=%" PRId64 " previous=%" PRId64 " fired=%" PRId64 " reason=%s\n",
            info->trigger->key, info->trigger->job, qshm_word(QSHM_WORDS_STATE, info->state),
            qshm_word(QSHM_WORDS_CAUSE, info->cause), info->attempt, trigger_digest(info->trigger),
            or_dash(info->source), since_t0(info->start_ms), since_t0(info->next_fire_ms),
            since_t0(due_ms), since_t0(info->previous_fire_ms), info->times_fired,
            or_dash(info->reason));
}

static void draw_run(FILE *out, const qshm_event *run)
{
    fprintf(out, "run %" PRIu64 " job=%s scheduled=%" PRId64 " %s#%u %s skipped=%" PRId64 "\n",
            run->run_id, run->job, since_t0(run->scheduled_ms),
            qshm_word(QSHM_WORDS_CAUSE, run->cause), run->attempt,
            qshm_word(QSHM_WORDS_OUTCOME, run->outcome), run->skipped);
}

static void draw(FILE *out, qshm_store *store, bool with_runs)
{
    FOR_EACH_IN (store, item, QSHM_JOBS, NULL)
        draw_job(out, item.job);
    FOR_EACH_IN (store, item, QSHM_TRIGGERS, FILTER(.extra_fires = true))
        draw_trigger(out, item.trigger);
    FOR_EACH_IN (store, item, QSHM_CALENDARS, NULL)
        fprintf(out, "calendar %s definition=%08x source=%s triggers=%u\n",
                item.calendar->calendar->name, calendar_digest(item.calendar->calendar),
                or_dash(item.calendar->source), item.calendar->triggers);
    FOR_EACH_IN (store, item, QSHM_GROUPS, NULL)
        if (item.group->jobs_paused || item.group->triggers_paused)
            fprintf(out, "group %s jobs_paused=%d triggers_paused=%d\n", item.group->name,
                    item.group->jobs_paused, item.group->triggers_paused);
    FOR_EACH_IN (store, item, QSHM_QUEUES, NULL)
        if (item.queue->limit)
            fprintf(out, "queue %s limit=%u\n", item.queue->name, item.queue->limit);
    if (with_runs)
        FOR_EACH_IN (store, item, QSHM_RUNS, NULL)
            draw_run(out, item.run);
    qshm_info info = {.size = sizeof info};
    OK(qshm_get_info(store, &info, &the.err));
    fprintf(out, "store all_paused=%d\n", info.all_paused);
}

static int compare_lines(const void *one, const void *other)
{
    return strcmp(*(char *const *)one, *(char *const *)other);
}

char *picture_of(qshm_store *store, bool with_runs)
{
    char *text, *sorted;
    size_t length, count = 0;
    FILE *out = open_memstream(&text, &length);
    draw(out, store, with_runs);
    fclose(out);

    char **lines = calloc(length / 8 + 1, sizeof *lines); /* no line is shorter than that */
    for (char *rest, *line = strtok_r(text, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest))
        lines[count++] = line;
    qsort(lines, count, sizeof *lines, compare_lines);
    out = open_memstream(&sorted, &length);
    fputc('\n', out);
    for (size_t i = 0; i < count; i++)
        fprintf(out, "%s\n", lines[i]);
    fclose(out);
    free(lines);
    free(text);
    return sorted;
}

const char *picture_stray_line(const char *picture, const char *one, const char *other)
{
    static char line[1024];
    for (const char *end; (end = strchr(picture + 1, '\n')); picture = end) {
        snprintf(line, sizeof line, "%.*s", (int)(end - picture + 1), picture);
        if (!strstr(one, line) && !strstr(other, line))
            return line;
    }
    return NULL;
}

void then_pictures_match(const char *expected, const char *picture, const char *occasion)
{
    if (!strcmp(expected, picture))
        return;
    const char *lost = given_text("%s", or_dash(picture_stray_line(expected, picture, "")));
    ck_abort_msg("%s %s, the store lacks: %s and has instead: %s", the.occasion, occasion, lost,
                 or_dash(picture_stray_line(picture, expected, "")));
}
