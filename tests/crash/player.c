#include "crash/player.h"

#include "base/killpoint.h"
#include "support/given.h"

#include <signal.h>
#include <string.h>
#include <sys/wait.h>

static const char *const groups[GROUPS] = {"DEFAULT", "a", "b"};
static const char *const queues[QUEUES + 1] = {"q0", "q1"};
static const char *const job_keys[JOBS] = {"j0", "a/j1", "b/j2", "j3", "a/j4", "b/j5"};
static const char *const trigger_keys[TRIGGERS] = {"t0",   "a/t1", "b/t2", "t3",   "a/t4",
                                                   "b/t5", "t6",   "a/t7", "b/t8", "t9"};

static qshm_worker *workers[WORKERS];
static const qshm_run *runs[RUNS];
static uint64_t last_event;
static int64_t skipped, crashed;

/* ---- From numbers to keys and data, and back ---- */

/* A job's data is {"j": number} and a trigger's is {"t": number}, so that a run has both. */
struct number {
    unsigned char bytes[6];
};

static qshm_bytes pack(struct number *room, char name, int number)
{
    *room = (struct number){{0x81, 0xa1, (unsigned char)name, 0xcd, (unsigned char)(number >> 8),
                             (unsigned char)number}};
    return (qshm_bytes){room->bytes, sizeof room->bytes};
}

static int unpack(qshm_bytes data, char name)
{
    const unsigned char *bytes = data.bytes;
    for (size_t at = 1; at + 5 <= data.length; at += 5)
        if (bytes[at + 1] == (unsigned char)name)
            return bytes[at + 3] << 8 | bytes[at + 4];
    return NO_ONE;
}

static int number_of(const char *key)
{
    return key[strlen(key) - 1] - '0';
}

static int source_key(const char *key)
{
    return number_of(key) + (strchr(key, 'j') ? TRIGGERS : 0);
}

static qshm_job job_from(const struct job_terms *terms, struct number *room)
{
    return *JOB(job_keys[terms->key], .queue = queues[terms->queue], .durable = terms->durable,
                .allow_overlap = terms->allow_overlap, .persist_data = terms->persist_data,
                .recover = terms->recover, .retries = terms->retries,
                .retry_delay_ms = RETRY_DELAY_MS, .retry_max_delay_ms = RETRY_MAX_DELAY_MS,
                .data = pack(room, 'j', terms->data));
}

static qshm_trigger trigger_from(const struct trigger_terms *terms, struct number *room)
{
    qshm_trigger trigger =
        *TRIGGER(trigger_keys[terms->key], .job = job_keys[terms->job], .start_ms = terms->start_ms,
                 .priority = terms->priority, .data = pack(room, 't', terms->data));
    if (terms->leader != NO_ONE) {
        trigger.after = job_keys[terms->leader];
        trigger.after_on = terms->after_on;
        return trigger;
    }
    trigger.misfire = terms->misfire;
    if (terms->as_cron) {
        int step = (int)(terms->interval_ms / SECOND);
        trigger.cron = given_text("%d/%d * * * * ?", (int)(terms->start_ms / SECOND % step), step);
        trigger.zone = "Europe/Berlin";
    } else {
        trigger.interval_ms = terms->interval_ms;
        trigger.count = terms->count;
    }
    return trigger;
}

/* ---- Changes ---- */

static qshm_status add(const struct op *op)
{
    unsigned flags = op->replace ? QSHM_REPLACE : 0;
    qshm_batch *batch = op->pairs > 1 ? given_batch(NULL) : NULL;
    for (int i = 0; i < op->pairs; i++) {
        struct number rooms[2];
        qshm_job job, *has_job = op->jobs[i].key != NO_ONE ? &job : NULL;
        qshm_trigger trigger, *has_trigger = op->triggers[i].key != NO_ONE ? &trigger : NULL;
        if (has_job)
            job = job_from(&op->jobs[i], &rooms[0]);
        if (has_trigger)
            trigger = trigger_from(&op->triggers[i], &rooms[1]);
        if (!batch)
            return qshm_add(the.store, has_job, has_trigger, flags, &the.err);
        OK(qshm_batch_add(batch, has_job, has_trigger, &the.err));
    }
    for (int i = 0; op->padded && i < 64; i++)
        OK(qshm_batch_remove_job(batch, given_text("absent/%d", i), &the.err));
    qshm_status status = qshm_batch_commit(batch, flags, NULL, NULL, &the.err);
    qshm_batch_close(batch);
    return status;
}

static qshm_status pause_or_resume(const struct op *op)
{
    bool pause = op->kind == OP_PAUSE;
    qshm_match match = op->group == NO_ONE ? QSHM_ANY : QSHM_EQUALS;
    const char *group = op->group == NO_ONE ? NULL : groups[op->group];
    switch (op->scope) {
    case ONE_TRIGGER:
        return (pause ? qshm_pause_trigger
                      : qshm_resume_trigger)(the.store, trigger_keys[op->trigger], &the.err);
    case ONE_JOB:
        return (pause ? qshm_pause_job : qshm_resume_job)(the.store, job_keys[op->job], &the.err);
    case TRIGGER_GROUP:
        return (pause ? qshm_pause_trigger_groups : qshm_resume_trigger_groups)(the.store, match,
                                                                                group, &the.err);
    case JOB_GROUP:
        return (pause ? qshm_pause_job_groups : qshm_resume_job_groups)(the.store, match, group,
                                                                        &the.err);
    default:
        return (pause ? qshm_pause_all : qshm_resume_all)(the.store, &the.err);
    }
}

/* ---- Workers, and their deaths ---- */

static qshm_worker *open_worker(int number)
{
    qshm_worker *worker;
    OK(qshm_worker_open(the.store, number < QUEUES ? STRINGS(queues[number]) : queues, &worker,
                        &the.err));
    return worker;
}

static void open_workers(void)
{
    for (int i = 0; i < WORKERS; i++)
        workers[i] = open_worker(i);
}

static void close_workers(void)
{
    for (int i = 0; i < WORKERS; i++)
        OK(qshm_worker_close(workers[i], &the.err));
}

static void when_child_dies_in(void (*body)(void))
{
    int status;
    waitpid(when_forked(body), &status, 0);
    if (!WIFSIGNALED(status) || WTERMSIG(status) != SIGKILL)
        ck_abort_msg("a child ended with status %#x", status);
}

static void claim_and_die(void)
{
    qshm_worker *visitor = open_worker(WORKERS);
    for (int i = 0; i < VISITOR_RUNS; i++)
        when_claimed_by(visitor);
    raise(SIGKILL);
}

static void follow_events(void)
{
    FOR_EACH (item, QSHM_EVENTS, FILTER(.after = last_event)) {
        last_event = item.event->sequence;
        skipped += item.event->skipped;
        crashed += item.event->kind == QSHM_EVENT_RECOVERED;
    }
}

/* A `memory` store only sees all its processes end. */
static void reboot(void)
{
    close_workers();
    when_child_dies_in(claim_and_die);
    follow_events();
    when_closed();
    if (the.durability == QSHM_SYNC)
        when_segment_is_removed();
    the.store = given_handle(QSHM_OPEN_EXISTING);
    open_workers();
}

static qshm_status tell(qshm_status status, const qshm_run *run, int64_t answer[CELLS])
{
    if (status == QSHM_OK)
        memcpy(answer,
               (int64_t[CELLS]){status, (int64_t)run->id, number_of(run->job->key),
                                source_key(run->trigger), run->scheduled_ms, run->cause,
                                run->attempt, unpack(run->data, 't'), unpack(run->data, 'j')},
               CELLS * sizeof *answer);
    return status;
}

static qshm_status perform(const struct op *op, int64_t answer[CELLS])
{
    const char *job = job_keys[op->job];
    const qshm_run **run = &runs[op->run];
    struct number room;
    qshm_bytes data = pack(&room, op->kind == OP_RUN_NOW ? 't' : 'j', op->number);
    qshm_result *result =
        RESULT(.outcome = op->outcome, .instruction = op->instruction, .data = data);
    qshm_status status;
    size_t count;
    switch (op->kind) {
    case OP_ADD:
        return add(op);
    case OP_REMOVE_JOB:
        return qshm_remove_job(the.store, job, &the.err);
    case OP_REMOVE_TRIGGER:
        return qshm_remove_trigger(the.store, trigger_keys[op->trigger], &the.err);
    case OP_PAUSE:
    case OP_RESUME:
        return pause_or_resume(op);
    case OP_RESET_JOB:
        return qshm_reset_job(the.store, job, &the.err);
    case OP_LIMIT:
        return qshm_limit_queue(the.store, queues[op->queue], (uint32_t)op->number, &the.err);
    case OP_RUN_NOW:
        return qshm_run_now(the.store, job, &data, NULL, &the.err);
    case OP_CANCEL:
        return qshm_cancel(the.store, job, 0, NULL, &the.err);
    case OP_CLEAR:
        return qshm_clear(the.store, &the.err);
    case OP_CLAIM:
        status = qshm_claim(workers[op->worker], 0, run, &the.err);
        return tell(status, *run, answer);
    case OP_ACQUIRE:
        status = qshm_acquire(workers[op->worker], op->time_ms, 0, run, 1, &count, &the.err);
        answer[4] = count ? (*run)->scheduled_ms : 0;
        return status == QSHM_OK && !count ? QSHM_NONE : status;
    case OP_FIRE:
        return tell(qshm_fire(*run, &the.err), *run, answer);
    case OP_RELEASE:
        return qshm_release(*run, &the.err);
    case OP_COMPLETE:
        if (!op->and_claim)
            return qshm_complete(*run, result, &the.err);
        status = qshm_complete_and_claim(run, result, 0, &the.err);
        return tell(status, *run, answer);
    case OP_CLOCK:
        the.now_ms = op->time_ms;
        return QSHM_OK;
    case OP_CLOSE_WORKER:
        status = qshm_worker_close(workers[op->worker], &the.err);
        workers[op->worker] = open_worker(op->worker);
        return status;
    case OP_VISIT:
        when_child_dies_in(claim_and_die);
        return qshm_recover(the.store, &the.err);
    case OP_REBOOT:
        reboot();
        return qshm_recover(the.store, &the.err);
    default:
        return qshm_compact(the.store, &the.err);
    }
}

static struct op fatal_op;

static void count_down(void)
{
    if (!--fatal_op.fatal_point)
        raise(SIGKILL);
}

static void perform_and_die(void)
{
    killpoint_hook = count_down;
    perform(&fatal_op, (int64_t[CELLS]){0});
    raise(SIGKILL);
}

/* ---- The view ---- */

static void look_at_totals(int64_t totals[CELLS])
{
    follow_events();
    qshm_info info = seen_info();
    totals[0] = skipped;
    totals[1] = crashed;
    totals[2] = (int64_t)info.runs.used;
    totals[3] = info.all_paused;
    FOR_EACH (item, QSHM_QUEUES, NULL)
        totals[4 + number_of(item.queue->name)] = item.queue->limit;
    FOR_EACH (item, QSHM_GROUPS, NULL)
        for (int group = 0; group < GROUPS; group++)
            if (!strcmp(item.group->name, groups[group]))
                totals[4 + QUEUES + group] =
                    item.group->jobs_paused + 2 * item.group->triggers_paused;
}

static void look(struct view *view)
{
    look_at_totals(view->totals);
    FOR_EACH (item, QSHM_JOBS, NULL) {
        const qshm_job_info *info = item.job;
        memcpy(view->jobs[number_of(info->job->key)],
               (int64_t[CELLS]){1, unpack(info->job->data, 'j'), info->failures,
                                info->last_success_ms, info->last_failure_ms, info->running,
                                info->triggers},
               sizeof *view->jobs);
    }
    FOR_EACH (item, QSHM_TRIGGERS, FILTER(.extra_fires = true)) {
        const qshm_trigger_info *info = item.trigger;
        bool extra = info->cause != QSHM_CAUSE_SCHEDULE;
        view_add_source(view, (int64_t[CELLS]){
                                  info->state, source_key(info->trigger->key),
                                  number_of(info->trigger->job), info->cause, info->attempt,
                                  extra ? info->due_ms : info->next_fire_ms,
                                  extra ? info->start_ms : info->previous_fire_ms,
                                  extra ? 0 : info->times_fired, unpack(info->trigger->data, 't')});
    }
}

void player_apply(const struct op *op, struct view *view)
{
    *view = (struct view){0};
    if (op->fatal_point) {
        fatal_op = *op;
        when_child_dies_in(perform_and_die);
        OK(qshm_recover(the.store, &the.err));
    } else {
        view->answer[0] = perform(op, view->answer);
    }
    /* Neither promises that the disk has what it did. A call that changes nothing sees to that. */
    if (op->fatal_point || op->kind == OP_ACQUIRE)
        GIVES(QSHM_ENOTFOUND, qshm_remove_job(the.store, "absent", &the.err));
    look(view);
}

void player_begin(void)
{
    given_store(OPTIONS(.jobs = JOB_ROOM, .triggers = TRIGGER_ROOM, .workers = WORKERS + 1,
                        .data_bytes = 64 << 10, .history_bytes = 64 << 10));
    OK(qshm_worker_close(the.worker, &the.err));
    the.worker = NULL;
    open_workers();
    last_event = 0;
    skipped = crashed = 0;
}

void player_end(void)
{
    close_workers();
    when_destroyed();
}
