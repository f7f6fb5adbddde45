#include "crash/model.h"

#include <string.h>

#define EACH_SOURCE(each, model)                                                                   \
    for (struct source * (each) = (model)->sources; (each) < (model)->sources + SOURCES; (each)++) \
        if ((each)->live)
#define EACH_RUN(run, model)                                                                       \
    for (struct model_run * (run) = (model)->runs; (run) < (model)->runs + RUNS; (run)++)          \
        if ((run)->state != IS_FREE)

static unsigned choose(struct model *m, unsigned ways)
{
    unsigned way = m->choice % ways;
    m->choice /= ways;
    m->ways *= ways;
    return way;
}

/* ---- Questions ---- */

static bool is_extra(const struct source *source)
{
    return source->cause != QSHM_CAUSE_SCHEDULE;
}

static bool follows(const struct source *source)
{
    return !is_extra(source) && source->terms.leader != NO_ONE;
}

static int group_of(const struct source *source)
{
    return source->terms.key % TRIGGERS % GROUPS;
}

static int job_of(const struct model *m, const struct model_run *run)
{
    return m->sources[run->source].terms.job;
}

static struct source *find(struct model *m, int key)
{
    EACH_SOURCE (source, m)
        if (!is_extra(source) && source->terms.key == key)
            return source;
    return NULL;
}

static int triggers_of(struct model *m, int job, bool extras_too)
{
    int count = 0;
    EACH_SOURCE (source, m)
        count += (job == NO_ONE || source->terms.job == job) && (extras_too || !is_extra(source));
    return count;
}

static int running(struct model *m, int job, bool only_exclusive)
{
    int count = 0;
    EACH_RUN (run, m)
        count += job_of(m, run) == job && run->state == IS_RUNNING &&
                 (run->exclusive || !only_exclusive);
    return count;
}

/* A job that is gone keeps its place while it has runs or followers. */
static bool takes_room(struct model *m, int job)
{
    bool takes = m->jobs[job].live;
    EACH_RUN (run, m)
        takes |= job_of(m, run) == job;
    EACH_SOURCE (source, m)
        takes |= follows(source) && source->terms.leader == job;
    return takes;
}

static bool is_marked(const struct model *m, const struct source *source)
{
    return m->trigger_marks[group_of(source)] || m->job_marks[source->terms.job % GROUPS];
}

/* ---- Triggers ---- */

static void settle(struct source *source, bool paused)
{
    source->state = !source->next_ms && !follows(source) ? QSHM_COMPLETE
                    : paused                             ? QSHM_PAUSED
                                                         : QSHM_WAITING;
}

static void keep(struct model *m, struct source source)
{
    bool taken[SOURCES] = {0};
    EACH_RUN (run, m)
        taken[run->source] = true;
    int slot = 0;
    while (taken[slot] || m->sources[slot].live)
        slot++;
    source.live = true;
    settle(&source, source.pause_asked);
    m->sources[slot] = source;
}

static void discard(struct model *m, struct source *source)
{
    struct model_job *job = &m->jobs[source->terms.job];
    source->live = false;
    source->state = 0;
    if (!is_extra(source) && !job->terms.durable && !triggers_of(m, source->terms.job, false))
        job->bereft = true;
}

static bool tries_again(const struct model *m, const struct source *source)
{
    const struct job_terms *job = &m->jobs[source->terms.job].terms;
    return job->recover || job->retries;
}

/* A trigger with no time left waits for those of its runs that may be tried again. */
static void finish(struct model *m, struct source *source)
{
    source->state = QSHM_COMPLETE;
    EACH_RUN (run, m)
        if (run->state == IS_RUNNING && &m->sources[run->source] == source &&
            tries_again(m, source))
            return;
    discard(m, source);
}

/* The last slot that there is, counting from 0. */
static int64_t last_slot(const struct trigger_terms *terms)
{
    return !terms->interval_ms ? 0 : terms->count ? terms->count - 1 : INT32_MAX;
}

static int64_t slot_of(const struct trigger_terms *terms, int64_t ms)
{
    return terms->interval_ms ? (ms - terms->start_ms) / terms->interval_ms : 0;
}

static int64_t time_of(const struct trigger_terms *terms, int64_t slot)
{
    return slot > last_slot(terms) ? 0 : terms->start_ms + slot * terms->interval_ms;
}

/* Whether the policy has moved or removed the trigger. */
static bool misfire(struct model *m, struct source *source)
{
    const struct trigger_terms *terms = &source->terms;
    if (is_extra(source) || !source->next_ms || source->next_ms > m->now_ms - THRESHOLD_MS ||
        terms->misfire == QSHM_MISFIRE_IGNORE)
        return false;
    int64_t from = slot_of(terms, source->next_ms), to = slot_of(terms, m->now_ms);
    to = (to < last_slot(terms) ? to : last_slot(terms)) + (terms->misfire != QSHM_MISFIRE_ONCE);
    m->skipped += to - from;
    source->next_ms = time_of(terms, to);
    if (!source->next_ms)
        finish(m, source);
    return to > from;
}

/* ---- Jobs ---- */

static void set_job(struct model *m, int key, struct model_job job)
{
    m->jobs[key] = job;
    EACH_RUN (run, m)
        run->keeps_data &= job_of(m, run) != key;
}

static void remove_job(struct model *m, int key)
{
    EACH_SOURCE (source, m)
        if (source->terms.job == key)
            discard(m, source);
    set_job(m, key, (struct model_job){0});
}

static void remove_bereft_jobs(struct model *m)
{
    for (int job = 0; job < JOBS; job++)
        if (m->jobs[job].bereft && !triggers_of(m, job, true))
            remove_job(m, job);
}

static qshm_status may_add(struct model *m, const struct op *op)
{
    bool will_exist[JOBS];
    int jobs = 0, new_jobs = 0, triggers = triggers_of(m, NO_ONE, false);
    for (int job = 0; job < JOBS; job++) {
        will_exist[job] = m->jobs[job].live;
        jobs += takes_room(m, job);
    }
    for (const struct job_terms *job = op->jobs; job < op->jobs + op->pairs; job++) {
        if (job->key == NO_ONE)
            continue;
        if (m->jobs[job->key].live && !op->replace)
            return QSHM_EEXISTS;
        will_exist[job->key] = true;
        new_jobs += !takes_room(m, job->key);
    }
    for (const struct trigger_terms *t = op->triggers; t < op->triggers + op->pairs; t++) {
        if (t->key == NO_ONE)
            continue;
        if (find(m, t->key) && !op->replace)
            return QSHM_EEXISTS;
        if (!will_exist[t->job] || (t->leader != NO_ONE && !will_exist[t->leader]))
            return QSHM_ENOTFOUND;
        triggers += !find(m, t->key);
    }
    return jobs + new_jobs > JOB_ROOM || triggers > TRIGGER_ROOM ? QSHM_EFULL : QSHM_OK;
}

static void add(struct model *m, const struct op *op)
{
    for (const struct job_terms *terms = op->jobs; terms < op->jobs + op->pairs; terms++) {
        if (terms->key == NO_ONE)
            continue;
        struct model_job job = m->jobs[terms->key];
        job.terms = *terms;
        job.data = terms->data;
        job.live = true;
        job.bereft = false;
        set_job(m, terms->key, job);
    }
    for (const struct trigger_terms *t = op->triggers; t < op->triggers + op->pairs; t++) {
        if (t->key == NO_ONE)
            continue;
        struct source *old = find(m, t->key), new = {*t, .next_ms = t->start_ms};
        if (old)
            discard(m, old);
        m->trigger_marks[group_of(&new)] |= m->all_paused;
        new.pause_asked = is_marked(m, &new);
        keep(m, new);
        m->jobs[t->job].bereft = false;
    }
}

/* ---- Pausing ---- */

static bool in_group(const struct op *op, int group)
{
    return op->scope == EVERYTHING || op->group == NO_ONE || op->group == group;
}

/* A trigger that has fired stands for its retries too. */
static bool stands_for(const struct source *trigger, const struct source *source)
{
    return source == trigger || (trigger->previous_ms && source->terms.key == trigger->terms.key &&
                                 source->terms.job == trigger->terms.job);
}

static bool is_aimed_at(const struct op *op, const struct source *trigger,
                        const struct source *source)
{
    return op->scope == ONE_TRIGGER ? stands_for(trigger, source)
           : op->scope == ONE_JOB   ? source->terms.job == op->job
           : op->scope == JOB_GROUP ? in_group(op, source->terms.job % GROUPS)
                                    : in_group(op, group_of(source));
}

static void pause_some(struct model *m, const struct op *op)
{
    bool marks_triggers = op->scope == TRIGGER_GROUP || op->scope == EVERYTHING;
    m->all_paused |= op->scope == EVERYTHING;
    if (op->group != NO_ONE && (op->scope == TRIGGER_GROUP || op->scope == JOB_GROUP))
        (marks_triggers ? m->trigger_marks : m->job_marks)[op->group] = true;
    for (int job = 0; job < JOBS && op->scope == JOB_GROUP; job++)
        m->job_marks[job % GROUPS] |= m->jobs[job].live && in_group(op, job % GROUPS);
    const struct source *trigger = find(m, op->trigger);
    EACH_SOURCE (source, m) {
        if (!is_aimed_at(op, trigger, source))
            continue;
        m->trigger_marks[group_of(source)] |= marks_triggers && !is_extra(source);
        source->pause_asked = true;
        if (source->state == QSHM_WAITING || source->state == QSHM_ACQUIRED)
            source->state = QSHM_PAUSED;
    }
}

static void resume_some(struct model *m, const struct op *op)
{
    m->all_paused &= op->scope != EVERYTHING;
    for (int group = 0; group < GROUPS && op->scope >= TRIGGER_GROUP; group++) {
        m->trigger_marks[group] &= op->scope == JOB_GROUP || !in_group(op, group);
        m->job_marks[group] &= op->scope == TRIGGER_GROUP || !in_group(op, group);
    }
    const struct source *trigger = find(m, op->trigger);
    EACH_SOURCE (source, m) {
        if (!is_aimed_at(op, trigger, source) ||
            (op->scope >= TRIGGER_GROUP && is_marked(m, source)))
            continue;
        if (source->state == QSHM_PAUSED) {
            source->state = QSHM_WAITING;
            misfire(m, source);
        }
        source->pause_asked &= !source->live;
    }
}

/* ---- Runs ---- */

static bool is_free_to_run(struct model *m, const struct source *source, int worker)
{
    int queue = m->jobs[source->terms.job].terms.queue, runs = 0;
    if (source->state != QSHM_WAITING || !source->next_ms || !worker_serves(worker, queue))
        return false;
    EACH_RUN (run, m)
        runs += run->queue == queue;
    return !running(m, source->terms.job, true) && (!m->limits[queue] || runs < m->limits[queue]);
}

/* Time, priority, group and name as one number. Jobs' names come before triggers'. */
static int64_t place_of(const struct source *source)
{
    int name = (source->terms.key + JOBS) % (TRIGGERS + JOBS);
    return ((source->next_ms * 16 - source->terms.priority) * 4 + group_of(source)) * 32 + name;
}

/* A misfire is noticed when its trigger comes to the front. */
static struct source *front(struct model *m, int worker)
{
    for (;;) {
        struct source *first[SOURCES];
        unsigned ties = 0;
        EACH_SOURCE (source, m) {
            if (!is_free_to_run(m, source, worker) ||
                (ties && place_of(source) > place_of(first[0])))
                continue;
            if (ties && place_of(source) < place_of(first[0]))
                ties = 0;
            first[ties++] = source;
        }
        struct source *source = ties ? first[choose(m, ties)] : NULL;
        if (!source || !misfire(m, source))
            return source;
    }
}

static bool acquire(struct model *m, int worker, int slot, int64_t by_ms)
{
    struct source *source = front(m, worker);
    if (!source || source->next_ms > by_ms)
        return false;
    source->state = QSHM_ACQUIRED;
    source->holder = slot;
    m->runs[slot] = (struct model_run){
        IS_ACQUIRED,
        (int)(source - m->sources),
        worker,
        m->jobs[source->terms.job].terms.queue,
        .scheduled_ms = is_extra(source) ? source->scheduled_ms : source->next_ms,
        .due_ms = source->next_ms,
    };
    return true;
}

static bool holds(const struct model *m, const struct model_run *run)
{
    const struct source *source = &m->sources[run->source];
    return source->state == QSHM_ACQUIRED && &m->runs[source->holder] == run;
}

static void release(struct model *m, struct model_run *run)
{
    if (holds(m, run))
        m->sources[run->source].state = QSHM_WAITING;
    run->state = IS_FREE;
}

static qshm_status fire(struct model *m, struct model_run *run, int64_t answer[CELLS])
{
    struct source *source = &m->sources[run->source];
    const struct trigger_terms *terms = &source->terms;
    const struct model_job *job = &m->jobs[terms->job];
    if (!holds(m, run) || job->terms.queue != run->queue) {
        release(m, run);
        return QSHM_ESTALE;
    }
    if (m->now_ms < run->due_ms)
        return QSHM_EEARLY;
    run->state = IS_RUNNING;
    run->exclusive = !job->terms.allow_overlap;
    run->keeps_data = job->terms.persist_data;
    EACH_SOURCE (sibling, m)
        if (run->exclusive && sibling->terms.job == terms->job && sibling->state == QSHM_ACQUIRED)
            sibling->state = QSHM_WAITING;
    source->previous_ms = run->scheduled_ms;
    source->times_fired++;
    source->next_ms = is_extra(source) ? 0 : time_of(terms, slot_of(terms, source->next_ms) + 1);
    settle(source, false);
    const int64_t told[CELLS] = {QSHM_OK,
                                 ++m->last_run,
                                 terms->job,
                                 terms->key,
                                 run->scheduled_ms,
                                 source->cause,
                                 is_extra(source) ? source->attempt : 1,
                                 terms->data,
                                 job->data};
    memcpy(answer, told, sizeof told);
    return QSHM_OK;
}

static qshm_status claim(struct model *m, int worker, int slot, int64_t answer[CELLS])
{
    return acquire(m, worker, slot, m->now_ms) ? fire(m, &m->runs[slot], answer) : QSHM_NONE;
}

static bool try_again(struct model *m, const struct model_run *run, qshm_outcome outcome)
{
    struct source again = m->sources[run->source];
    const struct job_terms *job = &m->jobs[again.terms.job].terms;
    int attempts = is_extra(&again) ? again.attempt : 1, retries = attempts - 1 - again.recoveries;
    int delay_ms = RETRY_DELAY_MS << retries;
    const struct source *heir = again.live ? NULL : find(m, again.terms.key);
    if (heir && stands_for(heir, &again))
        again.pause_asked = heir->pause_asked;
    again.attempt = attempts + 1;
    again.scheduled_ms = run->scheduled_ms;
    if (outcome == QSHM_OUTCOME_CRASHED) {
        if (!job->recover || again.recoveries++ == QSHM_RECOVERIES_MAX)
            return false;
        again.cause = QSHM_CAUSE_RECOVERY;
        again.next_ms = run->scheduled_ms < m->now_ms ? run->scheduled_ms : m->now_ms;
    } else {
        if (retries >= job->retries)
            return false;
        again.cause = QSHM_CAUSE_RETRY;
        again.next_ms = m->now_ms + (delay_ms < RETRY_MAX_DELAY_MS ? delay_ms : RETRY_MAX_DELAY_MS);
    }
    keep(m, again);
    return true;
}

static void obey(struct model *m, struct source *fired, qshm_instruction instruction)
{
    bool all = instruction >= QSHM_THEN_COMPLETE_ALL_TRIGGERS;
    bool error =
        instruction == QSHM_THEN_ERROR_TRIGGER || instruction == QSHM_THEN_ERROR_ALL_TRIGGERS;
    EACH_SOURCE (source, m) {
        if (all ? source->terms.job != fired->terms.job : source != fired)
            continue;
        if (instruction == QSHM_THEN_DELETE_TRIGGER ||
            (!error && is_extra(source) && source->next_ms))
            discard(m, source);
        else
            source->state = error ? QSHM_ERROR : QSHM_COMPLETE;
    }
}

static void call_followers(struct model *m, int leader, qshm_outcome outcome)
{
    EACH_SOURCE (source, m) {
        qshm_after_on on = source->terms.after_on;
        if (!follows(source) || source->terms.leader != leader ||
            (on == QSHM_ON_SUCCESS && outcome != QSHM_OUTCOME_OK) ||
            (on == QSHM_ON_FAILURE &&
             (outcome == QSHM_OUTCOME_OK || outcome == QSHM_OUTCOME_CANCELLED)))
            continue;
        m->skipped += source->state == QSHM_PAUSED;
        if (source->state != QSHM_WAITING)
            continue;
        source->previous_ms = m->now_ms;
        source->times_fired++;
        keep(m, (struct source){source->terms, .cause = QSHM_CAUSE_AFTER, .attempt = 1,
                                .next_ms = m->now_ms, .scheduled_ms = m->now_ms});
    }
}

static void end(struct model *m, struct model_run *run, qshm_outcome outcome,
                qshm_instruction instruction)
{
    struct source *source = &m->sources[run->source];
    struct model_job *job = &m->jobs[source->terms.job];
    bool again = false;
    if (job->live && outcome == QSHM_OUTCOME_OK) {
        job->success_ms = m->now_ms;
        job->failures = 0;
    } else if (job->live && outcome != QSHM_OUTCOME_CANCELLED) {
        job->failure_ms = m->now_ms;
        job->failures++;
        again = !run->cancelled && !instruction && try_again(m, run, outcome);
    }
    if (instruction)
        obey(m, source, instruction);
    if (!again)
        call_followers(m, source->terms.job, outcome);
    run->state = IS_FREE;
    bool was_last = source->state == QSHM_COMPLETE &&
                    (source->previous_ms == run->scheduled_ms || tries_again(m, source));
    if (source->live && !source->next_ms && (is_extra(source) || (was_last && !instruction)))
        finish(m, source);
    remove_bereft_jobs(m);
}

/* The runs of one job may be found crashed in any order. */
static void kill_worker(struct model *m, int worker)
{
    EACH_RUN (run, m)
        if (run->worker == worker && run->state == IS_ACQUIRED)
            release(m, run);
    for (int job = 0; job < JOBS; job++) {
        struct model_run *cut[RUNS];
        unsigned count = 0;
        EACH_RUN (run, m)
            if (run->worker == worker && job_of(m, run) == job)
                cut[count++] = run;
        for (; count; m->crashed++) {
            unsigned next = choose(m, count);
            end(m, cut[next], QSHM_OUTCOME_CRASHED, QSHM_THEN_NOTHING);
            cut[next] = cut[--count];
        }
    }
}

static void visit(struct model *m)
{
    int64_t unheard[CELLS];
    for (int slot = RUNS - VISITOR_RUNS; slot < RUNS; slot++) {
        claim(m, WORKERS, slot, unheard);
        remove_bereft_jobs(m);
    }
    kill_worker(m, WORKERS);
}

static qshm_status cancel(struct model *m, int job)
{
    if (!m->jobs[job].live && !running(m, job, false))
        return QSHM_ENOTFOUND;
    EACH_RUN (run, m)
        run->cancelled |= job_of(m, run) == job && run->state == IS_RUNNING;
    EACH_SOURCE (source, m)
        if (source->terms.job == job && source->attempt > 1 && source->next_ms) {
            discard(m, source);
            call_followers(m, job, QSHM_OUTCOME_CANCELLED);
        }
    return QSHM_OK;
}

/* ---- Ops ---- */

static bool names_what_is_absent(struct model *m, const struct op *op)
{
    bool scoped = op->kind == OP_PAUSE || op->kind == OP_RESUME;
    if (op->kind == OP_REMOVE_TRIGGER || (scoped && op->scope == ONE_TRIGGER))
        return !find(m, op->trigger);
    return !m->jobs[op->job].live && (op->kind == OP_REMOVE_JOB || op->kind == OP_RESET_JOB ||
                                      op->kind == OP_RUN_NOW || (scoped && op->scope == ONE_JOB));
}

static qshm_status perform(struct model *m, const struct op *op, int64_t answer[CELLS])
{
    struct model_run *run = &m->runs[op->run];
    qshm_status status = QSHM_OK;
    switch (op->kind) {
    case OP_ADD:
        if ((status = may_add(m, op)) == QSHM_OK)
            add(m, op);
        break;
    case OP_REMOVE_JOB:
        remove_job(m, op->job);
        break;
    case OP_REMOVE_TRIGGER:
        discard(m, find(m, op->trigger));
        break;
    case OP_PAUSE:
        pause_some(m, op);
        break;
    case OP_RESUME:
        resume_some(m, op);
        break;
    case OP_RESET_JOB:
        EACH_SOURCE (source, m)
            if (source->terms.job == op->job && source->state == QSHM_ERROR)
                settle(source, source->pause_asked = is_marked(m, source));
        break;
    case OP_LIMIT:
        m->limits[op->queue] = op->number;
        break;
    case OP_RUN_NOW:
        keep(m, (struct source){{TRIGGERS + op->job, op->job, .priority = 5, .data = op->number},
                                .cause = QSHM_CAUSE_MANUAL,
                                .attempt = 1,
                                .next_ms = m->now_ms,
                                .scheduled_ms = m->now_ms});
        break;
    case OP_CANCEL:
        return cancel(m, op->job);
    case OP_CLEAR:
        for (int job = 0; job < JOBS; job++)
            remove_job(m, job);
        resume_some(m, &(struct op){.scope = EVERYTHING});
        break;
    case OP_CLAIM:
        return claim(m, op->worker, op->run, answer);
    case OP_ACQUIRE:
        if (!acquire(m, op->worker, op->run, op->time_ms))
            return QSHM_NONE;
        answer[4] = run->scheduled_ms;
        break;
    case OP_FIRE:
        return fire(m, run, answer);
    case OP_RELEASE:
        release(m, run);
        break;
    case OP_COMPLETE:
        if (run->keeps_data)
            m->jobs[job_of(m, run)].data = op->number;
        end(m, run, op->outcome, op->instruction);
        return op->and_claim ? claim(m, run->worker, op->run, answer) : QSHM_OK;
    case OP_CLOCK:
        m->now_ms = op->time_ms;
        break;
    case OP_CLOSE_WORKER:
        kill_worker(m, op->worker);
        break;
    case OP_REBOOT:
        for (int worker = 0; worker < WORKERS; worker++)
            kill_worker(m, worker);
        __attribute__((fallthrough));
    case OP_VISIT:
        visit(m);
        break;
    default:
        break;
    }
    return status;
}

void view_add_source(struct view *view, const int64_t row[CELLS])
{
    int at = 0;
    while (memcmp(view->sources[at], row, sizeof *view->sources) > 0)
        at++;
    int end_at = at;
    while (view->sources[end_at][0])
        end_at++;
    memmove(view->sources + at + 1, view->sources + at,
            (size_t)(end_at - at) * sizeof *view->sources);
    memcpy(view->sources[at], row, sizeof *view->sources);
}

static void source_row(struct model *m, const struct source *source, struct view *view)
{
    bool busy = running(m, source->terms.job, true), extra = is_extra(source);
    qshm_state state = busy && source->state == QSHM_WAITING  ? QSHM_BLOCKED
                       : busy && source->state == QSHM_PAUSED ? QSHM_PAUSED_BLOCKED
                                                              : source->state;
    view_add_source(view, (int64_t[CELLS]){state, source->terms.key, source->terms.job,
                                           source->cause, source->attempt, source->next_ms,
                                           extra ? source->scheduled_ms : source->previous_ms,
                                           extra ? 0 : source->times_fired, source->terms.data});
}

void model_apply(struct model *m, const struct op *op, struct view *view)
{
    *view = (struct view){0};
    if (!op->fatal_point || choose(m, 2)) {
        qshm_status status =
            names_what_is_absent(m, op) ? QSHM_ENOTFOUND : perform(m, op, view->answer);
        view->answer[0] = op->fatal_point ? QSHM_OK : status;
        remove_bereft_jobs(m);
    }
    view->totals[0] = m->skipped;
    view->totals[1] = m->crashed;
    EACH_RUN (run, m)
        view->totals[2]++;
    view->totals[3] = m->all_paused;
    for (int queue = 0; queue < QUEUES; queue++)
        view->totals[4 + queue] = m->limits[queue];
    for (int group = 0; group < GROUPS; group++)
        view->totals[4 + QUEUES + group] = m->job_marks[group] + 2 * m->trigger_marks[group];
    for (int key = 0; key < JOBS; key++) {
        const struct model_job *job = &m->jobs[key];
        if (job->live)
            memcpy(view->jobs[key],
                   (int64_t[CELLS]){1, job->data, job->failures, job->success_ms, job->failure_ms,
                                    running(m, key, false), triggers_of(m, key, false)},
                   sizeof *view->jobs);
    }
    EACH_SOURCE (source, m)
        if (!is_extra(source) || source->next_ms)
            source_row(m, source, view);
}
