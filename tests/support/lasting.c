#include "support/lasting.h"

#include "support/files.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define LINES_MAX 4096
#define HOUR_MS INT64_C(3600000)

int64_t lasting_now_ms = LASTING_EPOCH_MS;
qshm_error lasting_err;

static int64_t read_clock(void *context)
{
    (void)context;
    return lasting_now_ms;
}

qshm_options lasting_options(qshm_open_mode mode)
{
    return (qshm_options){.size = sizeof(qshm_options),
                          .mode = mode,
                          .clock = read_clock,
                          .timeout_ms = 60000,
                          .jobs = 512,
                          .triggers = 512,
                          .workers = 8,
                          .calendars = 8,
                          .data_bytes = 512 << 10};
}

qshm_store *lasting_open(const char *dir, qshm_open_mode mode)
{
    qshm_store *store;
    qshm_options options = lasting_options(mode);
    ck_assert_done(qshm_open(dir, &options, &store, &lasting_err));
    return store;
}

void lasting_reboot(const char *dir)
{
    struct content name = file_content(dir, "segment");
    name.bytes[strcspn((char *)name.bytes, "\n")] = 0;
    ck_assert_int_eq(shm_unlink((char *)name.bytes), 0);
    free(name.bytes);
}

static void show_text(FILE *out, const char *name, const char *text)
{
    if (text && *text)
        fprintf(out, " %s=%s", name, text);
}

static void show_number(FILE *out, const char *name, int64_t number)
{
    if (number)
        fprintf(out, " %s=%" PRId64, name, number);
}

static void show_texts(FILE *out, const char *name, const char *const *texts)
{
    for (; texts && *texts; texts++)
        show_text(out, name, *texts);
}

static void show_data(FILE *out, const char *name, qshm_bytes data)
{
    if (data.length)
        fprintf(out, " %s=", name);
    for (size_t i = 0; i < data.length; i++)
        fprintf(out, "%02x", ((const unsigned char *)data.bytes)[i]);
}

#define TEXT(of, field) show_text(out, #field, (of)->field)
#define NUMBER(of, field) show_number(out, #field, (int64_t)(of)->field)

static void show_job(FILE *out, const qshm_job_info *info, bool all)
{
    const qshm_job *job = info->job;
    TEXT(job, key), TEXT(job, description), TEXT(job, handler), TEXT(job, queue);
    TEXT(job, directory), TEXT(job, path), TEXT(job, user), TEXT(job, input), TEXT(job, mail_to);
    NUMBER(job, durable), NUMBER(job, allow_overlap), NUMBER(job, persist_data);
    NUMBER(job, recover), NUMBER(job, timeout_ms), NUMBER(job, retries);
    NUMBER(job, retry_delay_ms), NUMBER(job, retry_max_delay_ms);
    TEXT(info, source), NUMBER(info, group_paused);
    show_texts(out, "argv", job->argv);
    show_texts(out, "env", job->env);
    show_data(out, "data", job->data);
    show_data(out, "declared_data", info->declared_data);
    if (all)
        NUMBER(info, last_success_ms), NUMBER(info, last_failure_ms), NUMBER(info, failures);
}

static void show_trigger(FILE *out, const qshm_trigger_info *info)
{
    const qshm_trigger *trigger = info->trigger;
    TEXT(trigger, key), TEXT(trigger, job), NUMBER(trigger, kind), TEXT(trigger, description);
    TEXT(trigger, cron), TEXT(trigger, zone), TEXT(trigger, calendar), TEXT(trigger, after);
    NUMBER(trigger, start_ms), NUMBER(trigger, end_ms), NUMBER(trigger, interval_ms);
    NUMBER(trigger, count), NUMBER(trigger, every), NUMBER(trigger, unit);
    NUMBER(trigger, from_ms), NUMBER(trigger, to_ms), NUMBER(trigger, weekdays);
    NUMBER(trigger, misfire), NUMBER(trigger, misfire_threshold_ms), NUMBER(trigger, jitter_ms);
    NUMBER(trigger, after_on), NUMBER(trigger, priority);
    show_data(out, "data", trigger->data);
    TEXT(info, source), NUMBER(info, cause), NUMBER(info, attempt), NUMBER(info, group_paused);
    qshm_state state = info->state == QSHM_PAUSED_BLOCKED ? QSHM_PAUSED
                       : info->state <= QSHM_BLOCKED      ? QSHM_WAITING
                                                          : info->state;
    show_text(out, "state", qshm_word(QSHM_WORDS_STATE, state));
    if (trigger->kind != QSHM_BOOT) /* which starts over on another host */
        NUMBER(info, next_fire_ms), NUMBER(info, previous_fire_ms), NUMBER(info, times_fired);
}

static void show_calendar(FILE *out, const qshm_calendar_info *info)
{
    for (const qshm_calendar *calendar = info->calendar; calendar; calendar = calendar->base) {
        TEXT(calendar, name), NUMBER(calendar, kind), TEXT(calendar, description);
        TEXT(calendar, zone), TEXT(calendar, cron), NUMBER(calendar, days);
        NUMBER(calendar, from_ms), NUMBER(calendar, to_ms), NUMBER(calendar, invert);
        for (size_t i = 0; i < calendar->date_count; i++)
            fprintf(out, " %d-%d-%d", calendar->dates[i].year, calendar->dates[i].month,
                    calendar->dates[i].day);
    }
    TEXT(info, source);
}

static void show_run(FILE *out, const qshm_event *run)
{
    NUMBER(run, run_id), TEXT(run, job), TEXT(run, trigger), TEXT(run, message);
    show_text(out, "outcome", qshm_word(QSHM_WORDS_OUTCOME, run->outcome));
    NUMBER(run, scheduled_ms), NUMBER(run, started_ms), NUMBER(run, attempt);
    NUMBER(run, exit_code), NUMBER(run, skipped), NUMBER(run, will_retry);
}

static char *line_of(qshm_subject subject, qshm_item item, bool all)
{
    char *line;
    size_t length;
    FILE *out = open_memstream(&line, &length);
    fputs(qshm_word(QSHM_WORDS_SUBJECT, subject), out);
    if (subject == QSHM_JOBS)
        show_job(out, item.job, all);
    else if (subject == QSHM_TRIGGERS)
        show_trigger(out, item.trigger);
    else if (subject == QSHM_CALENDARS)
        show_calendar(out, item.calendar);
    else if (subject == QSHM_RUNS)
        show_run(out, item.run);
    else if (subject == QSHM_QUEUES && item.queue->limit)
        TEXT(item.queue, name), NUMBER(item.queue, limit);
    else if (subject == QSHM_GROUPS && (item.group->jobs_paused || item.group->triggers_paused))
        TEXT(item.group, name), NUMBER(item.group, jobs_paused),
            NUMBER(item.group, triggers_paused);
    fclose(out);
    return line;
}

static int by_text(const void *one, const void *other)
{
    return strcmp(*(char *const *)one, *(char *const *)other);
}

char *lasting_text(qshm_store *store, bool all)
{
    static char *lines[LINES_MAX];
    size_t count = 0, length;
    for (qshm_subject subject = QSHM_JOBS; subject <= (all ? QSHM_RUNS : QSHM_GROUPS); subject++) {
        qshm_cursor *cursor;
        qshm_filter filter = {.size = sizeof filter, .extra_fires = all};
        ck_assert_done(qshm_list(store, subject, &filter, &cursor, &lasting_err));
        qshm_status status = QSHM_EFULL;
        for (qshm_item item;
             count < LINES_MAX && !(status = qshm_cursor_next(cursor, &item, &lasting_err));)
            lines[count++] = line_of(subject, item, all);
        ck_assert_status(status, QSHM_NONE);
        qshm_cursor_close(cursor);
    }
    qsort(lines, count, sizeof *lines, by_text);
    char *text;
    FILE *out = open_memstream(&text, &length);
    for (size_t i = 0; i < count; i++) {
        if (strchr(lines[i], ' '))
            fprintf(out, "%s\n", lines[i]);
        free(lines[i]);
    }
    fclose(out);
    return text;
}

int lasting_runs(qshm_store *store, const char *job, qshm_outcome outcome)
{
    qshm_cursor *cursor;
    qshm_filter filter = {.size = sizeof filter, .job = job};
    ck_assert_done(qshm_list(store, QSHM_RUNS, &filter, &cursor, &lasting_err));
    int count = 0;
    qshm_status status;
    for (qshm_item item; !(status = qshm_cursor_next(cursor, &item, &lasting_err));)
        count += item.run->outcome == outcome;
    ck_assert_status(status, QSHM_NONE);
    qshm_cursor_close(cursor);
    return count;
}

#define JOB(...) (&(qshm_job){.size = sizeof(qshm_job), __VA_ARGS__})
#define TRIGGER(...) (&(qshm_trigger){.size = sizeof(qshm_trigger), __VA_ARGS__})
#define CALENDAR(...) (&(qshm_calendar){.size = sizeof(qshm_calendar), .zone = "UTC", __VA_ARGS__})
#define DATA(value) ((qshm_bytes){"\x81\xa1n" value, 4})

static void add_calendar(qshm_store *store)
{
    const qshm_date dates[] = {{2027, 12, 24}, {2028, 2, 29}};
    qshm_calendar *chain[] = {
        CALENDAR(.name = "closed", .description = "days off", .kind = QSHM_CALENDAR_HOLIDAY,
                 .dates = dates, .date_count = 2),
        CALENDAR(.kind = QSHM_CALENDAR_ANNUAL, .dates = dates, .date_count = 1),
        CALENDAR(.kind = QSHM_CALENDAR_MONTHLY, .days = 1 << 13),
        CALENDAR(.kind = QSHM_CALENDAR_WEEKLY, .days = 1),
        CALENDAR(.kind = QSHM_CALENDAR_DAILY, .from_ms = 1, .to_ms = 20 * HOUR_MS, .invert = true),
        CALENDAR(.kind = QSHM_CALENDAR_CRON, .cron = "* 12 * * *")};
    for (size_t i = 1; i < sizeof chain / sizeof chain[0]; i++)
        chain[i - 1]->base = chain[i];
    ck_assert_done(qshm_add_calendar(store, chain[0], 0, &lasting_err));
}

static void add_command(qshm_store *store)
{
    const qshm_job *report = JOB(.key = "ops/report", .description = "täglich",
                                 .argv = (const char *[]){"echo", "a b", NULL},
                                 .env = (const char *[]){"A=1", "B=2", NULL}, .directory = "/srv",
                                 .path = "/bin", .user = "nobody", .input = "in", .mail_to = "ops",
                                 .timeout_ms = 9000, .durable = true, .allow_overlap = true);
    const qshm_trigger *triggers[] = {
        TRIGGER(.key = "ops/cron", .description = "weekdays", .cron = "30 2 * * MON-FRI",
                .zone = "Europe/Berlin", .calendar = "closed", .jitter_ms = 500, .priority = 9,
                .misfire = QSHM_MISFIRE_DO_NOTHING, .misfire_threshold_ms = 7000,
                .end_ms = LASTING_EPOCH_MS + 9000 * HOUR_MS, .data = DATA("\x07")),
        TRIGGER(.key = "ops/monthly", .every = 2, .unit = QSHM_MONTHS, .zone = "UTC", .count = 5,
                .start_ms = LASTING_EPOCH_MS + 48 * HOUR_MS),
        TRIGGER(.key = "held/office", .weekdays = 0x3e, .from_ms = 9 * HOUR_MS,
                .to_ms = 17 * HOUR_MS, .interval_ms = HOUR_MS, .zone = "UTC"),
        TRIGGER(.key = "ops/boot", .kind = QSHM_BOOT, .zone = "UTC"),
        TRIGGER(.key = "ops/after", .after = "app/count", .after_on = QSHM_ON_FAILURE,
                .zone = "UTC")};
    for (size_t i = 0; i < sizeof triggers / sizeof triggers[0]; i++)
        ck_assert_done(qshm_declare(store, "ops.yaml", report, triggers[i], &lasting_err));
    ck_assert_done(qshm_pause_trigger(store, "ops/monthly", &lasting_err));
    ck_assert_done(qshm_pause_trigger_groups(store, QSHM_EQUALS, "held", &lasting_err));
    ck_assert_done(qshm_pause_job_groups(store, QSHM_EQUALS, "future", &lasting_err));
    ck_assert_done(qshm_limit_queue(store, "commands", 3, &lasting_err));
    ck_assert_done(qshm_run_now(store, "ops/report", &DATA("\x09"), NULL, &lasting_err));
}

static const qshm_run *start_hourly(qshm_store *store, qshm_worker *worker, qshm_job *job)
{
    const qshm_run *run;
    job->handler = "work";
    ck_assert_done(
        qshm_add(store, job, TRIGGER(.interval_ms = HOUR_MS, .zone = "UTC"), 0, &lasting_err));
    ck_assert_done(qshm_claim(worker, 0, &run, &lasting_err));
    return run;
}

static void run_hourly(qshm_store *store, qshm_worker *worker, qshm_job *job, qshm_result result)
{
    result.size = sizeof result;
    ck_assert_done(qshm_complete(start_hourly(store, worker, job), &result, &lasting_err));
}

qshm_worker *lasting_populate(qshm_store *store)
{
    qshm_worker *worker;
    ck_assert_done(qshm_worker_open(store, (const char *[]){"work", NULL}, &worker, &lasting_err));
    run_hourly(store, worker, JOB(.key = "app/count", .persist_data = true, .data = DATA("\x01")),
               (qshm_result){.data = DATA("\x02"), .message = "counted"});
    run_hourly(store, worker, JOB(.key = "app/gone"), (qshm_result){0});
    add_calendar(store);
    add_command(store);
    ck_assert_done(qshm_compact(store, &lasting_err));
    ck_assert_done(qshm_remove_job(store, "app/gone", &lasting_err));
    run_hourly(
        store, worker,
        JOB(.key = "app/flaky", .retries = 2, .retry_delay_ms = 60000, .retry_max_delay_ms = 90000),
        (qshm_result){.outcome = QSHM_OUTCOME_FAILED, .exit_code = 3, .message = "no luck"});
    run_hourly(store, worker, JOB(.key = "app/broken"),
               (qshm_result){.instruction = QSHM_THEN_ERROR_TRIGGER});
    start_hourly(store, worker, JOB(.key = "app/running", .recover = true));
    return worker;
}
