/* model.h - what a store should do, said as plainly as possible: arrays, and a scan for everything.
 * It shares no code with the library, and only the enums of qshm.h. */
#ifndef QSHM_TESTS_MODEL_H
#define QSHM_TESTS_MODEL_H

#include "qshm.h"

/* Job or trigger i is in group i % GROUPS. There are more keys than the store has room for. */
enum { GROUPS = 3, JOBS = 6, TRIGGERS = 10, JOB_ROOM = 5, TRIGGER_ROOM = 8 };
enum { QUEUES = 2, WORKERS = 4, RUNS = 8, SOURCES = 64, NO_ONE = -1 };
enum { THRESHOLD_MS = 5000, RETRY_DELAY_MS = 1300, RETRY_MAX_DELAY_MS = 3300, VISITOR_RUNS = 2 };

struct job_terms {
    int key; /* or NO_ONE */
    bool durable, allow_overlap, persist_data, recover;
    int retries, queue, data;
};

struct trigger_terms {
    int key; /* or NO_ONE */
    int job, priority, data;
    int64_t start_ms, interval_ms, count;
    bool as_cron; /* the same times, spelt as a cron expression */
    qshm_misfire misfire;
    int leader; /* or NO_ONE */
    qshm_after_on after_on;
};

enum op_kind {
    OP_ADD,
    OP_REMOVE_JOB,
    OP_REMOVE_TRIGGER,
    OP_PAUSE, /* these two take a scope */
    OP_RESUME,
    OP_RESET_JOB,
    OP_LIMIT,
    OP_RUN_NOW,
    OP_CANCEL,
    OP_CLEAR,
    OP_CLAIM, /* this and the next four are a worker's */
    OP_ACQUIRE,
    OP_FIRE,
    OP_RELEASE,
    OP_COMPLETE,
    OP_CLOCK,
    OP_CLOSE_WORKER,
    OP_VISIT, /* another process claims some runs, and is killed */
    OP_REBOOT,
    OP_COMPACT,
    OP_KINDS
};

enum op_scope { ONE_TRIGGER, ONE_JOB, TRIGGER_GROUP, JOB_GROUP, EVERYTHING };

struct op {
    enum op_kind kind;
    enum op_scope scope;
    int job, trigger, group /* NO_ONE: any */, queue, worker, run;
    int number;      /* a limit, or data */
    int64_t time_ms; /* for the clock, or to acquire by */
    int fatal_point; /* unless 0, a child does it and is killed there, so it may not happen */
    int pairs;       /* to add: more than one takes a batch, */
    bool padded;     /* which this makes too large for one hold */
    bool replace;
    struct job_terms jobs[2];
    struct trigger_terms triggers[2];
    qshm_outcome outcome;
    qshm_instruction instruction;
    bool and_claim;
};

/* All that can be seen after an op. A row of zeros is something that is absent. */
enum { CELLS = 10 };
struct view {
    int64_t answer[CELLS];     /* status; of a run: id, job, key, scheduled, cause, attempt, data */
    int64_t totals[CELLS];     /* skipped, crashed, open runs, all_paused, limits, marks */
    int64_t jobs[JOBS][CELLS]; /* 1, data, failures, success, failure, running, triggers */
    int64_t sources[SOURCES][CELLS]; /* see source_row; in order */
};

struct model_job {
    struct job_terms terms;
    bool live, bereft;
    int data, failures;
    int64_t success_ms, failure_ms;
};

/* A trigger, or an extra fire. One that is not live is kept while a run refers to it. */
struct source {
    struct trigger_terms terms; /* the key of a manual fire is TRIGGERS plus its job's */
    bool live, pause_asked;
    qshm_state state;
    qshm_cause cause;
    int holder, attempt, recoveries;
    int64_t next_ms, previous_ms, scheduled_ms, times_fired;
};

struct model_run {
    enum { IS_FREE, IS_ACQUIRED, IS_RUNNING } state;
    int source, worker, queue;
    bool exclusive, cancelled, keeps_data;
    int64_t scheduled_ms, due_ms;
};

struct model {
    int64_t now_ms, last_run, skipped, crashed;
    struct model_job jobs[JOBS];
    struct source sources[SOURCES];
    struct model_run runs[RUNS];
    int limits[QUEUES];
    bool job_marks[GROUPS], trigger_marks[GROUPS], all_paused;
    /* Where the store is free to go one of n ways, the model takes way `choice % n`, divides
     * `choice` by n and multiplies `ways` by it. */
    unsigned choice, ways;
};

static inline bool worker_serves(int worker, int queue)
{
    return worker == queue || worker >= QUEUES;
}

/* A run that an op starts goes to slot `op->run`. */
void model_apply(struct model *model, const struct op *op, struct view *view);
/* Adds a row to `view->sources`, keeping them in order. */
void view_add_source(struct view *view, const int64_t row[CELLS]);

#endif
