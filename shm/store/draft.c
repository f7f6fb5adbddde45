#include "store/draft.h"

#include "base/sized.h"
#include "store/data.h"

#define COMMAND_QUEUE "commands"
#define DEFAULT_RETRY_DELAY_MS 1000
#define DEFAULT_RETRY_MAX_DELAY_MS 3600000
#define RETRIES_MAX 1000000
#define DURATION_MAX_MS (INT64_C(36600) * 86400000) /* a hundred years */
#define JITTER_MAX_MS (INT64_C(31) * 86400000)
#define SOURCE_MAX (PATH_MAX + 64)

static qshm_status range_check(const char *field, int64_t value, int64_t least, int64_t most,
                               qshm_error *err)
{
    if (value < least || value > most)
        return fail(err, QSHM_EINVAL, "%s is %lld, which is out of range\nUse %lld to %lld.", field,
                    (long long)value, (long long)least, (long long)most);
    return QSHM_OK;
}

/* Stops counting once the limit is passed. */
struct text_count {
    size_t bytes, strings;
};

static void count_text(struct text_count *count, const char *text)
{
    if (text && count->bytes <= QSHM_TEXT_MAX)
        count->bytes += strnlen(text, QSHM_TEXT_MAX + 1);
}

static void count_texts(struct text_count *count, const char *const *texts)
{
    for (; texts && *texts && count->strings <= QSHM_STRINGS_MAX; texts++, count->strings++)
        count_text(count, *texts);
}

static qshm_status text_check(const struct text_count *count, qshm_error *err)
{
    if (count->strings > QSHM_STRINGS_MAX)
        return fail(err, QSHM_EINVAL,
                    "there are more than %d arguments and variables\nPut the command in a script.",
                    QSHM_STRINGS_MAX);
    if (count->bytes > QSHM_TEXT_MAX)
        return fail(err, QSHM_EINVAL,
                    "the definition has more than %d bytes of text\n"
                    "Shorten its description, or put a long command in a script.",
                    QSHM_TEXT_MAX);
    return QSHM_OK;
}

qshm_status flags_check(unsigned flags, unsigned allowed, qshm_error *err)
{
    if (flags & ~allowed)
        return fail(err, QSHM_EINVAL,
                    "this call does not take the flags 0x%x\nSee qshm.h for those that it takes.",
                    flags & ~allowed);
    return QSHM_OK;
}

qshm_status source_check(const char *source, qshm_error *err)
{
    if (!source || !*source || strnlen(source, SOURCE_MAX + 1) > SOURCE_MAX)
        return fail(err, QSHM_EINVAL,
                    "a source needs a name of 1 to %d bytes\n"
                    "Name the program or the file that makes the declarations.",
                    SOURCE_MAX);
    return QSHM_OK;
}

static qshm_status job_check(const qshm_job *job, qshm_error *err)
{
    if (!job->handler == !job->argv)
        return fail(err, QSHM_EINVAL, "it has %s\nGive one of the two.",
                    job->argv ? "both a handler and a command" : "neither a handler nor a command");
    if (job->handler)
        TRY(name_check(job->handler, "handler", err));
    else if (!job->argv[0] || !*job->argv[0])
        return fail(err, QSHM_EINVAL, "its command is empty\nName a program to run.");
    if (job->queue != job->handler)
        TRY(name_check(job->queue, "queue", err));
    TRY(range_check("timeout_ms", job->timeout_ms, 0, DURATION_MAX_MS, err));
    TRY(range_check("retries", job->retries, 0, RETRIES_MAX, err));
    TRY(range_check("retry_delay_ms", job->retry_delay_ms, 0, DURATION_MAX_MS, err));
    TRY(range_check("retry_max_delay_ms", job->retry_max_delay_ms, 0, DURATION_MAX_MS, err));

    struct text_count count = {0};
    const char *texts[] = {job->description, job->directory, job->path,
                           job->user,        job->input,     job->mail_to};
    UNROLLED_FOR (size_t i = 0; i < sizeof texts / sizeof *texts; i++)
        count_text(&count, texts[i]);
    count_texts(&count, job->argv);
    count_texts(&count, job->env);
    TRY(text_check(&count, err));
    for (const char *const *variable = job->env; variable && *variable; variable++)
        if (**variable == '=' || !strchr(*variable, '='))
            return fail(err, QSHM_EINVAL, "\"%.100s\" is not a variable\nWrite NAME=value.",
                        *variable);
    return data_check(job->data, err);
}

IN_ONE_PIECE qshm_status job_draft(const qshm_job *given, const char *source,
                                   struct job_draft *draft, msgpack_zone *zone, qshm_error *err)
{
    qshm_job job = *given;
    TRY(key_parse(job.key, "job", &draft->key, err));
    if (!job.queue)
        job.queue = job.handler ? job.handler : COMMAND_QUEUE;
    if (job.retries && !job.retry_delay_ms)
        job.retry_delay_ms = DEFAULT_RETRY_DELAY_MS;
    if (job.retries && !job.retry_max_delay_ms)
        job.retry_max_delay_ms = job.retry_delay_ms > DEFAULT_RETRY_MAX_DELAY_MS
                                     ? job.retry_delay_ms
                                     : DEFAULT_RETRY_MAX_DELAY_MS;
    if (job_check(&job, err) != QSHM_OK) {
        error_prefix(err, "job \"%s\"", job.key);
        return QSHM_EINVAL;
    }
    draft->options = job_options(&job);
    draft->source_length = bytes_of(source).length;
    draft->queue = bytes_of(job.queue);
    draft->terms = terms_pack(&job, source, zone);
    draft->command = command_pack(&job, zone);
    draft->data = job.data;
    return draft->terms.bytes && draft->command.bytes ? QSHM_OK : fail_memory(err);
}

static qshm_status name_local_zone(const char **name, msgpack_zone *zone, qshm_error *err)
{
    char *local = msgpack_zone_malloc(zone, ZONE_NAME_MAX + 1);
    *name = local;
    return local ? qshm_local_zone(local, ZONE_NAME_MAX + 1, err) : fail_memory(err);
}

qshm_status trigger_adopt(const qshm_trigger *given, const char *job, qshm_trigger *trigger,
                          msgpack_zone *zone, qshm_error *err)
{
    TRY(SIZED_COPY(qshm_trigger, trigger, given, err));
    if (!trigger->job)
        trigger->job = job;
    if (!trigger->key)
        trigger->key = trigger->job;
    if (!trigger->zone && schedule_needs_zone(schedule_kind(trigger)))
        return name_local_zone(&trigger->zone, zone, err);
    return QSHM_OK;
}

static qshm_status trigger_check(const qshm_trigger *trigger, struct trigger_draft *draft,
                                 qshm_error *err)
{
    struct text_count count = {0};
    count_text(&count, trigger->description);
    count_text(&count, trigger->cron);
    TRY(text_check(&count, err));
    draft->job = draft->key;
    if (trigger->job != trigger->key)
        TRY(key_parse(trigger->job, "job", &draft->job, err));
    if (trigger->after)
        TRY(key_parse(trigger->after, "job", &draft->leader, err));
    if (trigger->calendar)
        TRY(name_check(trigger->calendar, "calendar", err));
    if (trigger->after && bytes_equal(draft->leader.group, draft->job.group) &&
        bytes_equal(draft->leader.name, draft->job.name))
        return fail(err, QSHM_EINVAL,
                    "a job that follows itself would never stop\n"
                    "Give it retries, or an interval.");
    TRY(range_check("after_on", trigger->after_on, 0, trigger->after ? QSHM_ON_END : 0, err));
    TRY(range_check("priority", trigger->priority, INT16_MIN, INT16_MAX, err));
    TRY(range_check("jitter_ms", trigger->jitter_ms, 0, JITTER_MAX_MS, err));
    return data_check(trigger->data, err);
}

IN_ONE_PIECE qshm_status trigger_draft(const qshm_trigger *given, const char *source,
                                       int64_t now_ms, struct trigger_draft *draft,
                                       msgpack_zone *zone, qshm_error *err)
{
    qshm_trigger trigger = *given;
    struct plan plan;
    memset(&plan, 0, sizeof plan);
    TRY(key_parse(trigger.key, "trigger", &draft->key, err));
    qshm_status status = trigger_check(&trigger, draft, err);
    if (status == QSHM_OK)
        status = schedule_compile(&trigger, now_ms, &plan.schedule, &draft->progress, err);
    if (status != QSHM_OK) {
        error_prefix(err, "trigger \"%s\"", trigger.key);
        return status;
    }
    qshm_kind kind = plan.schedule.kind;
    char leader[KEY_ROOM];
    if (trigger.after) {
        key_format(&draft->leader, leader);
        trigger.after = leader;
    }
    plan.jitter_ms = (uint32_t)trigger.jitter_ms;
    plan.repeat_count = draft->progress.repeat_count;
    plan.schedule_size = (uint16_t)schedule_size(&plan.schedule);
    plan.after_on = trigger.after_on;
    draft->flags = TRIGGER_LIVE | (source ? TRIGGER_DECLARED : 0) |
                   (kind == QSHM_AFTER ? TRIGGER_FOLLOWS : 0) |
                   (kind == QSHM_BOOT ? TRIGGER_AT_BOOT : 0);
    draft->priority =
        (int16_t)(trigger.priority || trigger.priority_set ? trigger.priority : DEFAULT_PRIORITY);
    draft->source_length = bytes_of(source).length;
    draft->calendar = bytes_of(trigger.calendar);
    draft->plan = plan_pack(&plan, &trigger, source, zone);
    draft->data = trigger.data;
    draft->zone_name = !schedule_needs_zone(kind) ? NULL : trigger.zone ? trigger.zone : "";
    draft->declared_start_ms = trigger.start_ms;
    return draft->plan.bytes ? QSHM_OK : fail_memory(err);
}

qshm_status calendar_adopt(const qshm_calendar *given, const qshm_calendar **calendar,
                           msgpack_zone *zone, qshm_error *err)
{
    if (!given)
        return fail(err, QSHM_EINVAL, "no calendar was given");
    /* One link too many is kept, for calendar_compile to refuse. */
    for (int layer = 0; given && layer <= QSHM_CHAIN_MAX; layer++) {
        qshm_calendar *copy = msgpack_zone_malloc(zone, sizeof *copy);
        if (!copy)
            return fail_memory(err);
        TRY(SIZED_COPY(qshm_calendar, copy, given, err));
        if (!copy->zone)
            TRY(name_local_zone(&copy->zone, zone, err));
        if (layer)
            copy->name = copy->description = NULL;
        given = copy->base;
        copy->base = NULL;
        *calendar = copy;
        calendar = &copy->base;
    }
    return QSHM_OK;
}

qshm_status calendar_draft(const qshm_calendar *calendar, const char *source,
                           struct calendar_draft *draft, msgpack_zone *zone, qshm_error *err)
{
    struct text_count count = {0};
    struct calendar *compiled = msgpack_zone_malloc(zone, sizeof *compiled + BLOB_MAX);
    if (!compiled)
        return fail_memory(err);
    *draft =
        (struct calendar_draft){bytes_of(calendar->name), bytes_of(source), .compiled = compiled};
    TRY(name_check(calendar->name, "calendar", err));
    qshm_status status = calendar_compile(calendar, compiled, err);
    const char **zone_name = draft->zone_names;
    for (const qshm_calendar *layer = calendar; layer && status == QSHM_OK; layer = layer->base) {
        *zone_name++ = layer->zone ? layer->zone : "";
        count_text(&count, layer->description);
        count_text(&count, layer->cron);
        count_text(&count, layer->zone);
        status = text_check(&count, err);
    }
    if (status != QSHM_OK) {
        error_prefix(err, "calendar \"%s\"", calendar->name);
        return status;
    }
    draft->definition = codec_pack_into((char *)(compiled + 1), BLOB_MAX, &request_shape,
                                        &(struct request){.calendar = calendar});
    return range_check("the size of the calendar", (int64_t)draft->definition.length, 1, BLOB_MAX,
                       err);
}
