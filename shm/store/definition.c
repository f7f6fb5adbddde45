#include "store/definition.h"

/* Measures on a first pass, while `at` is NULL, and writes on a second. */
struct writer {
    char *at;
    size_t length;
};

static inline void put(struct writer *writer, const void *bytes, size_t length)
{
    if (writer->at)
        memcpy(writer->at + writer->length, bytes, length);
    writer->length += length;
}

static inline void put_text(struct writer *writer, const char *text)
{
    if (text)
        put(writer, text, strlen(text));
    put(writer, "", 1);
}

static void put_texts(struct writer *writer, const char *const *texts)
{
    for (; texts && *texts; texts++)
        put_text(writer, *texts);
}

/* True if another pass is needed. */
static bool pass_again(struct writer *writer, msgpack_zone *zone)
{
    if (writer->at)
        return false;
    *writer = (struct writer){msgpack_zone_malloc(zone, writer->length), 0};
    return writer->at;
}

qshm_bytes terms_pack(const qshm_job *job, const char *source, msgpack_zone *zone)
{
    struct terms terms = {job->timeout_ms, job->retries, job->retry_delay_ms,
                          job->retry_max_delay_ms, 0};
    while (job->env && job->env[terms.variables])
        terms.variables++;
    const char *texts[] = {job->handler, job->queue, job->directory,
                           job->path,    job->user,  job->mail_to};
    struct writer writer = {0};
    do {
        put(&writer, &terms, sizeof terms);
        UNROLLED_FOR (size_t i = 0; i < sizeof texts / sizeof *texts; i++)
            put_text(&writer, texts[i]);
        put_texts(&writer, job->env);
        put_text(&writer, source);
    } while (pass_again(&writer, zone));
    return (qshm_bytes){writer.at, writer.length};
}

qshm_bytes command_pack(const qshm_job *job, msgpack_zone *zone)
{
    if (!job->argv && !bytes_of(job->description).length && !bytes_of(job->input).length)
        return bytes_of("");
    struct writer writer = {0};
    do {
        put_text(&writer, job->description);
        put_text(&writer, job->input);
        put_texts(&writer, job->argv);
    } while (pass_again(&writer, zone));
    return (qshm_bytes){writer.at, writer.length};
}

OUT_OF_LINE qshm_bytes plan_pack(const struct plan *plan, const qshm_trigger *trigger,
                                 const char *source, msgpack_zone *zone)
{
    struct writer writer = {0};
    do {
        put(&writer, plan, PLAN_HEAD + plan->schedule_size);
        put_text(&writer, trigger->description);
        put_text(&writer, trigger->cron);
        put_text(&writer, trigger->after);
        put_text(&writer, source);
    } while (pass_again(&writer, zone));
    return (qshm_bytes){writer.at, writer.length};
}

/* The bytes end with a NUL, so no string runs past them. */
struct reader {
    const char *at, *end;
};

static bool start_reading(struct reader *reader, qshm_bytes bytes, size_t skipped)
{
    const char *start = bytes.bytes;
    if (bytes.length <= skipped || start[bytes.length - 1])
        return false;
    *reader = (struct reader){start + skipped, start + bytes.length};
    return true;
}

static const char *take_any_text(struct reader *reader)
{
    const char *text = reader->at < reader->end ? reader->at : "";
    if (reader->at < reader->end)
        reader->at += strlen(text) + 1;
    return text;
}

static const char *take_text(struct reader *reader)
{
    const char *text = take_any_text(reader);
    return *text ? text : NULL;
}

OUT_OF_LINE bool job_unpack(qshm_bytes terms_bytes, qshm_bytes command, const char **pointers,
                            size_t pointer_count, qshm_job *job, const char **source)
{
    struct reader reader;
    struct terms terms;
    if (!start_reading(&reader, terms_bytes, sizeof terms))
        return false;
    memcpy(&terms, terms_bytes.bytes, sizeof terms);
    if (terms.variables > pointer_count - 2)
        return false;
    job->size = sizeof *job;
    job->timeout_ms = terms.timeout_ms;
    job->retries = terms.retries;
    job->retry_delay_ms = terms.retry_delay_ms;
    job->retry_max_delay_ms = terms.retry_max_delay_ms;
    job->handler = take_text(&reader);
    job->queue = take_text(&reader);
    job->directory = take_text(&reader);
    job->path = take_text(&reader);
    job->user = take_text(&reader);
    job->mail_to = take_text(&reader);
    job->env = terms.variables ? pointers : NULL;
    const char **last_pointer = pointers + pointer_count - 1;
    while (terms.variables--)
        *pointers++ = take_any_text(&reader);
    *pointers++ = NULL;
    *source = take_text(&reader);

    if (command.length && !start_reading(&reader, command, 0))
        return false;
    job->description = take_text(&reader);
    job->input = take_text(&reader);
    job->argv = reader.at < reader.end ? pointers : NULL;
    while (reader.at < reader.end && pointers < last_pointer)
        *pointers++ = take_any_text(&reader);
    *pointers = NULL;
    return job->queue && !job->handler != !job->argv;
}

bool trigger_unpack(const struct trigger *record, qshm_bytes plan_bytes, qshm_trigger *trigger,
                    uint16_t *zone, const char **source)
{
    struct plan plan = {0};
    struct reader reader;
    if (plan_bytes.length < PLAN_HEAD)
        return false;
    memcpy(&plan, plan_bytes.bytes,
           plan_bytes.length < sizeof plan ? plan_bytes.length : sizeof plan);
    const struct schedule *schedule = &plan.schedule;
    if (plan.schedule_size > sizeof *schedule || plan.zone > ZONES_MAX ||
        !qshm_word(QSHM_WORDS_KIND, schedule->kind) ||
        !qshm_word(QSHM_WORDS_MISFIRE, schedule->misfire) || plan.after_on > QSHM_ON_END ||
        !start_reading(&reader, plan_bytes, PLAN_HEAD + plan.schedule_size))
        return false;
    bool timed = schedule->kind != QSHM_AFTER && schedule->kind != QSHM_BOOT;
    trigger->size = sizeof *trigger;
    trigger->kind = schedule->kind;
    trigger->description = take_text(&reader);
    trigger->cron = take_text(&reader);
    trigger->after = take_text(&reader);
    trigger->after_on = plan.after_on;
    trigger->start_ms = record->declared_start_ms;
    trigger->end_ms = schedule->end_ms;
    trigger->interval_ms = timed ? record->progress.interval_ms : 0;
    trigger->count = timed ? plan.repeat_count + (int64_t)1 : 0;
    trigger->misfire = schedule->misfire;
    trigger->misfire_threshold_ms = schedule->misfire_threshold_ms;
    trigger->jitter_ms = plan.jitter_ms;
    trigger->priority = record->priority;
    trigger->priority_set = true;
    if (schedule->kind == QSHM_CALENDAR_INTERVAL) {
        trigger->every = schedule->calendar_interval.every;
        trigger->unit = schedule->calendar_interval.unit;
    } else if (schedule->kind == QSHM_DAILY_INTERVAL) {
        trigger->weekdays = schedule->daily_interval.weekdays;
        trigger->from_ms = schedule->daily_interval.from_ms;
        trigger->to_ms = schedule->daily_interval.to_ms;
        trigger->to_set = true;
    }
    *zone = plan.zone;
    *source = take_text(&reader);
    return !trigger->cron == (schedule->kind != QSHM_CRON) &&
           !trigger->after == (schedule->kind != QSHM_AFTER) &&
           (schedule->kind != QSHM_CALENDAR_INTERVAL ||
            qshm_word(QSHM_WORDS_UNIT, (int)trigger->unit));
}

unsigned job_options(const qshm_job *job)
{
    return (job->durable ? JOB_DURABLE : 0) | (job->allow_overlap ? JOB_ALLOWS_OVERLAP : 0) |
           (job->persist_data ? JOB_PERSISTS_DATA : 0) | (job->recover ? JOB_RECOVERS : 0);
}

qshm_bytes source_at_end(qshm_bytes definition)
{
    if (!definition.length)
        return definition;
    const char *end = (const char *)definition.bytes + definition.length - 1;
    const char *before = memrchr(definition.bytes, 0, definition.length - 1);
    return before ? (qshm_bytes){before + 1, (size_t)(end - before - 1)} : (qshm_bytes){0};
}
