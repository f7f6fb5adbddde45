/* qshm.h - a job scheduler in shared memory.
 *
 * A store holds jobs (what to run) and triggers (when). Workers take runs from it.
 *
 * Errors   A call that can fail returns a qshm_status and, unless `err` is NULL, fills in `err`.
 *          A call that fails has changed nothing, unless it returns QSHM_EDOUBT. Any call on a
 *          store may return QSHM_EINVAL, QSHM_ETIMEOUT, QSHM_ECORRUPT, QSHM_ERETIRED or
 *          QSHM_ESYSTEM, and any change QSHM_EDOUBT or QSHM_EDISK. Other errors are named below.
 * Structs  In a struct that starts with `size`, set that to its sizeof and zero the rest: 0 and
 *          NULL always mean the default, which is given in parentheses. Such structs grow only at
 *          their end. The library keeps no pointer into them.
 * Threads  Any number of threads may make calls at once, also on one store. A worker and its runs
 *          belong to the thread that opened the worker; anywhere else they give QSHM_EMISUSE,
 *          unless the call says otherwise. A batch or a cursor may be used by one thread at a time.
 *          Only qshm_worker_interrupt may be called in a signal handler.
 * Fork     A store stays usable in the child, and open until that closes it, execs or ends. Open
 *          workers, batches and cursors after the fork: the parent's runs stay the parent's.
 * Keys     "group/name", or "name" for "DEFAULT/name". Keys are always returned in full.
 * Times    Unix milliseconds, from 1970 to 9999. 0 means none.
 */
#ifndef QSHM_H
#define QSHM_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

#define QSHM_VERSION "0.1.0"

#define QSHM_NAME_MAX 200          /* bytes in a group, name, queue, handler or calendar name */
#define QSHM_KEY_MAX 401           /* bytes in "group/name" */
#define QSHM_DATA_MAX 65536        /* bytes of data on a job, and on a trigger */
#define QSHM_DATA_DEPTH_MAX 30     /* levels of nesting in data */
#define QSHM_TEXT_MAX 65536        /* bytes in all the strings of one definition together */
#define QSHM_STRINGS_MAX 4096      /* arguments and variables of one command together */
#define QSHM_MESSAGE_MAX 4096      /* bytes kept of a run's message */
#define QSHM_CHAIN_MAX 8           /* calendars in a chain */
#define QSHM_DATES_MAX 2048        /* holidays in a chain */
#define QSHM_FOLLOWERS_MAX 64      /* triggers that wait for the end of one job */
#define QSHM_WORKER_QUEUES_MAX 256 /* queues that one worker serves */
#define QSHM_ACQUIRE_MAX 128       /* runs from one qshm_acquire */
#define QSHM_RECOVERIES_MAX 3      /* times that one fire is recovered */

typedef struct qshm_store qshm_store;
typedef struct qshm_worker qshm_worker;
typedef struct qshm_batch qshm_batch;
typedef struct qshm_cursor qshm_cursor;

/* ---- Errors -------------------------------------------------------------------------------- */

typedef enum qshm_status {
    QSHM_OK,
    QSHM_NONE,      /* no error: nothing is due, or a listing is at its end; `err` is untouched */
    QSHM_EINVAL,    /* a value is malformed or past a limit */
    QSHM_ENOTFOUND, /* no such job, trigger or calendar */
    QSHM_EEXISTS,   /* the key is taken */
    QSHM_EMISMATCH, /* the new trigger is for another job */
    QSHM_EINUSE,    /* a calendar has triggers, or a store has attached processes */
    QSHM_ENEVER,    /* the trigger would never fire */
    QSHM_EFULL,     /* an arena, or /dev/shm, is full */
    QSHM_ESTALE,    /* the trigger changed after it was acquired */
    QSHM_EEARLY,    /* the trigger is not due yet */
    QSHM_EINTR,     /* qshm_worker_interrupt ended the wait */
    QSHM_ETIMEOUT,  /* another process held a lock past the deadline; the message has its pid */
    QSHM_EMISUSE,   /* wrong thread or process, a finished run, or a change through a viewer */
    QSHM_ENOSTORE,  /* there is no store in that directory */
    QSHM_EPERM,     /* the store is not private to the caller */
    QSHM_EVERSION,  /* another file format, segment layout or PID namespace */
    QSHM_ECORRUPT,  /* the segment or a file is damaged */
    QSHM_ERETIRED,  /* the segment is out of service: close the store and open it again */
    QSHM_EDOUBT,    /* the change is made but may not be on disk; repeating the call is safe */
    QSHM_EDISK,     /* the disk is full or failing, so nothing was changed or started */
    QSHM_ESYSTEM    /* a system call or an allocation failed */
} qshm_status;

typedef struct qshm_error {
    qshm_status status;
    char message[1020]; /* the value and the cause; may quote the caller's text as it was given */
    char hint[512];     /* the remedy; may be empty */
} qshm_error;

/* The library's own QSHM_VERSION, which may be later than the program's. */
const char *qshm_version(void);
/* A few words on a status, such as "arena full". */
const char *qshm_status_text(qshm_status status);

/* ---- Stores -------------------------------------------------------------------------------- */

typedef enum qshm_durability {
    QSHM_SYNC = 1, /* the default: a call returns once all that it saw is on disk */
    QSHM_MEMORY    /* the store outlives its processes, but not a reboot */
} qshm_durability;

typedef enum qshm_open_mode {
    QSHM_OPEN_OR_CREATE,
    QSHM_OPEN_EXISTING, /* else QSHM_ENOSTORE */
    QSHM_OPEN_NEW,      /* else QSHM_EEXISTS */
    QSHM_OPEN_VIEW      /* maps the segment read-only; with no live segment, shows the files */
} qshm_open_mode;

typedef struct qshm_options {
    uint32_t size;
    qshm_open_mode mode;
    int64_t timeout_ms;              /* for any wait on another process (10 s) */
    int64_t (*clock)(void *context); /* the time, in place of the system's */
    void (*progress)(void *context, uint64_t done, uint64_t total); /* during long work */
    void *context;
    /* The rest applies when a store is created or resized. */
    qshm_durability durability;
    uint32_t jobs;     /* 4,096 */
    uint32_t triggers; /* 8,192, or twice `jobs` */
    uint32_t workers;  /* 256 */
    uint32_t groups;   /* grows with `jobs` and `triggers`, as do `queues` and `data_bytes` */
    uint32_t queues;
    uint32_t calendars; /* 64 */
    uint32_t reserved;
    uint64_t data_bytes;    /* for commands, data and long names */
    int64_t history_ms;     /* how long runs stay on disk (a week) */
    uint64_t history_bytes; /* and how much room they may take there (32 MiB) */
} qshm_options;

/* Writes $QSHM_STORE, else /var/lib/qshm for root, else qshm in $XDG_STATE_HOME or ~/.local/state.
 * QSHM_EINVAL if that does not fit in `size` bytes, or the user has no home. */
qshm_status qshm_default_dir(char *dir, size_t size, qshm_error *err);

/* Opens the store in `dir` (NULL: the default), rebuilding its segment from disk if that is gone.
 * `options` may be NULL. QSHM_ENOSTORE, QSHM_EEXISTS, QSHM_EPERM, QSHM_EVERSION, QSHM_EFULL. */
qshm_status qshm_open(const char *dir, const qshm_options *options, qshm_store **store,
                      qshm_error *err);
/* Close the store's workers, batches and cursors first, and let calls in other threads return.
 * While it has a live worker this does nothing. NULL is ignored, as by every close. */
void qshm_close(qshm_store *store);

/* The workers of a handle on standby take no fires until qshm_start. A handle opens started. */
void qshm_standby(qshm_store *store);
void qshm_start(qshm_store *store);

/* ---- Definitions --------------------------------------------------------------------------- */

typedef struct qshm_bytes {
    const void *bytes;
    size_t length;
} qshm_bytes;

typedef struct qshm_job {
    uint32_t size;
    bool durable;       /* is kept when it has no triggers */
    bool allow_overlap; /* may run while it is running */
    bool persist_data;  /* keeps the data that a run returns */
    bool recover;       /* is run again if its worker dies */
    const char *key;
    const char *description;
    const char *handler;     /* either the name of a handler, */
    const char *const *argv; /* or a command, ended by NULL */
    const char *queue;       /* the handler's name, or "commands" */
    qshm_bytes data;         /* a MessagePack map */
    int64_t timeout_ms;
    int64_t retries;            /* further attempts after a run fails or times out */
    int64_t retry_delay_ms;     /* before the first (1 s); it doubles each time, */
    int64_t retry_max_delay_ms; /* up to this (1 h) */
    /* For commands. The store only keeps these. */
    const char *const *env; /* "NAME=value", ended by NULL */
    const char *directory;
    const char *path; /* PATH, unless `env` sets it */
    const char *user;
    const char *input; /* standard input */
    const char *mail_to;
} qshm_job;

typedef enum qshm_kind {
    QSHM_SIMPLE = 1,        /* start_ms, then each interval_ms */
    QSHM_CRON,              /* cron */
    QSHM_CALENDAR_INTERVAL, /* start_ms, then `every` so many of `unit`, at the same local time */
    QSHM_DAILY_INTERVAL,    /* on `weekdays`, each interval_ms from from_ms to to_ms */
    QSHM_AFTER,             /* whenever job `after` ends as `after_on` says */
    QSHM_BOOT               /* once in each boot of the host */
} qshm_kind;

typedef enum qshm_unit { QSHM_DAYS = 1, QSHM_WEEKS, QSHM_MONTHS, QSHM_YEARS } qshm_unit;
typedef enum qshm_after_on { QSHM_ON_SUCCESS, QSHM_ON_FAILURE, QSHM_ON_END } qshm_after_on;

/* What to do about a fire that is late by the threshold. All but the first are Quartz's. */
typedef enum qshm_misfire {
    QSHM_MISFIRE_ONCE,   /* run the latest missed time now, skip the others, keep the grid */
    QSHM_MISFIRE_IGNORE, /* run every missed time */
    QSHM_MISFIRE_SMART,
    QSHM_MISFIRE_DO_NOTHING, /* skip every missed time */
    QSHM_MISFIRE_FIRE_ONCE_NOW,
    QSHM_MISFIRE_FIRE_NOW, /* this and the rest are for simple triggers */
    QSHM_MISFIRE_NOW_WITH_EXISTING_COUNT,
    QSHM_MISFIRE_NOW_WITH_REMAINING_COUNT,
    QSHM_MISFIRE_NEXT_WITH_EXISTING_COUNT,
    QSHM_MISFIRE_NEXT_WITH_REMAINING_COUNT
} qshm_misfire;

typedef struct qshm_trigger {
    uint32_t size;
    qshm_kind kind;  /* by default, told from `cron`, `unit`, `weekdays` or `after`; else simple */
    const char *key; /* the job's */
    const char *job; /* may be left out when the job is given beside the trigger */
    const char *description;
    const char *cron; /* five fields for Unix cron, six or seven for Quartz */
    const char *zone; /* the caller's own */
    const char *calendar;
    const char *after;
    int64_t start_ms;    /* now */
    int64_t end_ms;      /* inclusive */
    int64_t interval_ms; /* a simple trigger without one fires once */
    int64_t count;       /* fires in all: Quartz's repeat count plus one (no limit) */
    int64_t every;
    int64_t from_ms, to_ms;       /* after local midnight, inclusive (the whole day) */
    int64_t misfire_threshold_ms; /* 5 s */
    int64_t jitter_ms;            /* each fire is delayed by up to this */
    qshm_bytes data;              /* a MessagePack map, laid over the job's */
    qshm_unit unit;
    uint32_t weekdays; /* bit 0 is Sunday (every day) */
    qshm_after_on after_on;
    qshm_misfire misfire;
    int32_t priority;  /* -32768 to 32767; higher goes first (5) */
    bool priority_set; /* take a priority of 0 as 0 */
    bool to_set;       /* take a to_ms of 0 as the start of the day, not its end */
    bool reserved[2];
} qshm_trigger;

typedef enum qshm_calendar_kind {
    QSHM_CALENDAR_ANNUAL = 1, /* excludes `dates` in every year */
    QSHM_CALENDAR_MONTHLY,    /* `days`: bit 1 is the 1st */
    QSHM_CALENDAR_WEEKLY,     /* `days`: bit 0 is Sunday */
    QSHM_CALENDAR_DAILY,      /* from_ms to to_ms of each day, inclusive; with `invert`, the rest */
    QSHM_CALENDAR_HOLIDAY,    /* `dates` */
    QSHM_CALENDAR_CRON        /* each second that `cron` matches; each minute, with five fields */
} qshm_calendar_kind;

typedef struct qshm_date {
    int16_t year;
    uint8_t month, day;
} qshm_date;

/* A calendar excludes times from the triggers that name it. */
typedef struct qshm_calendar {
    uint32_t size;
    qshm_calendar_kind kind;
    const char *name; /* a base has no name or description */
    const char *description;
    const char *zone; /* the caller's own */
    const char *cron;
    const qshm_date *dates;
    size_t date_count;
    int64_t from_ms, to_ms;
    const struct qshm_calendar *base; /* what it excludes is excluded too */
    uint32_t days;
    bool invert;
    bool reserved[3];
} qshm_calendar;

enum {
    QSHM_REPLACE = 1,         /* a key that is taken is no error; a trigger then starts afresh */
    QSHM_UPDATE_TRIGGERS = 2, /* a replaced calendar moves the next fires of its triggers */
    QSHM_PRUNE = 4,           /* a batch removes what its source declared before, but not now */
    QSHM_DRY_RUN = 8          /* a batch checks and reports, and changes nothing */
};

/* Stores a job, a trigger, or both at once; either may be NULL. Flags: QSHM_REPLACE.
 * QSHM_EEXISTS, QSHM_ENOTFOUND (the trigger's job or calendar), QSHM_ENEVER, QSHM_EFULL. */
qshm_status qshm_add(qshm_store *store, const qshm_job *job, const qshm_trigger *trigger,
                     unsigned flags, qshm_error *err);
/* Like qshm_add, but safe to repeat, as every worker of a pool does at each start. The same
 * definition changes nothing. A changed trigger keeps its pause, its counts and a fire that is
 * due. A declared trigger that has finished stays, so that it is not run again. `source` is any
 * name for the declaring program; see QSHM_PRUNE. QSHM_ENOTFOUND, QSHM_ENEVER, QSHM_EFULL. */
qshm_status qshm_declare(qshm_store *store, const char *source, const qshm_job *job,
                         const qshm_trigger *trigger, qshm_error *err);
/* Swaps trigger `key` for another of the same job. As qshm_add, and QSHM_EMISMATCH. */
qshm_status qshm_replace_trigger(qshm_store *store, const char *key, const qshm_trigger *trigger,
                                 qshm_error *err);
/* Flags: QSHM_REPLACE, QSHM_UPDATE_TRIGGERS. QSHM_EEXISTS, QSHM_EFULL. */
qshm_status qshm_add_calendar(qshm_store *store, const qshm_calendar *calendar, unsigned flags,
                              qshm_error *err);
/* QSHM_ENOTFOUND, QSHM_EINUSE. */
qshm_status qshm_remove_calendar(qshm_store *store, const char *name, qshm_error *err);
/* Lets at most `limit` runs of a queue go on at once; 0 lifts the limit. QSHM_EFULL. */
qshm_status qshm_limit_queue(qshm_store *store, const char *queue, uint32_t limit, qshm_error *err);

/* ---- Pausing, resuming and removing -------------------------------------------------------- */

typedef enum qshm_match {
    QSHM_ANY,
    QSHM_EQUALS,
    QSHM_STARTS_WITH,
    QSHM_ENDS_WITH,
    QSHM_CONTAINS
} qshm_match;

/* These four return QSHM_ENOTFOUND for an unknown key. A job takes its triggers along, and a job
 * that is not durable goes with its last trigger. Runs that have started go on. */
qshm_status qshm_remove_job(qshm_store *store, const char *key, qshm_error *err);
qshm_status qshm_remove_trigger(qshm_store *store, const char *key, qshm_error *err);
/* Lets the job's triggers, or one trigger, out of the error state. */
qshm_status qshm_reset_job(qshm_store *store, const char *key, qshm_error *err);
qshm_status qshm_reset_trigger(qshm_store *store, const char *key, qshm_error *err);
/* Removes every job, trigger and calendar, and forgets every pause. */
qshm_status qshm_clear(qshm_store *store, qshm_error *err);

/* Pausing a job pauses the triggers that it has now. Resuming applies the misfire policy, and
 * overrules a paused group. QSHM_ENOTFOUND. */
qshm_status qshm_pause_job(qshm_store *store, const char *key, qshm_error *err);
qshm_status qshm_resume_job(qshm_store *store, const char *key, qshm_error *err);
qshm_status qshm_pause_trigger(qshm_store *store, const char *key, qshm_error *err);
qshm_status qshm_resume_trigger(qshm_store *store, const char *key, qshm_error *err);

/* A paused group is remembered: what is added to it starts paused. A trigger resumes when neither
 * its own group nor its job's is paused. Only QSHM_EQUALS can pause a group with no members,
 * which takes room: QSHM_EFULL. */
qshm_status qshm_pause_job_groups(qshm_store *store, qshm_match match, const char *group,
                                  qshm_error *err);
qshm_status qshm_resume_job_groups(qshm_store *store, qshm_match match, const char *group,
                                   qshm_error *err);
qshm_status qshm_pause_trigger_groups(qshm_store *store, qshm_match match, const char *group,
                                      qshm_error *err);
qshm_status qshm_resume_trigger_groups(qshm_store *store, qshm_match match, const char *group,
                                       qshm_error *err);
/* Pauses every trigger group, those still to come too, until qshm_resume_all. */
qshm_status qshm_pause_all(qshm_store *store, qshm_error *err);
qshm_status qshm_resume_all(qshm_store *store, qshm_error *err);

/* Fires a job once, now, even if it is paused; `data` (may be NULL) is laid over the job's. Every
 * attempt at it carries `*ticket` (may be NULL). QSHM_ENOTFOUND, QSHM_EFULL. */
qshm_status qshm_run_now(qshm_store *store, const char *job, const qshm_bytes *data,
                         uint64_t *ticket, qshm_error *err);
/* Asks the job's runs to stop (only `run_id`, unless that is 0, which also drops the job's pending
 * retries and records them as cancelled). `*count` (may be NULL) tells how many there were.
 * QSHM_ENOTFOUND. */
qshm_status qshm_cancel(qshm_store *store, const char *job, uint64_t run_id, uint32_t *count,
                        qshm_error *err);

/* ---- Batches: many changes, all or nothing ------------------------------------------------- */

typedef enum qshm_subject {
    QSHM_JOBS = 1,
    QSHM_TRIGGERS,
    QSHM_CALENDARS,
    QSHM_QUEUES,
    QSHM_GROUPS,
    QSHM_WORKERS,
    QSHM_RUNS,
    QSHM_EVENTS
} qshm_subject;

typedef enum qshm_change {
    QSHM_UNCHANGED, /* the same declaration again, or the removal of what is not there */
    QSHM_ADDED,
    QSHM_CHANGED,
    QSHM_REMOVED
} qshm_change;

typedef void qshm_change_fn(void *context, qshm_subject subject, const char *key,
                            qshm_change change);

/* With a `source`, the batch declares (see qshm_declare); with NULL, it adds. Nothing reaches the
 * store before qshm_batch_commit, and closing the batch does not commit it. */
qshm_status qshm_batch_open(qshm_store *store, const char *source, qshm_batch **batch,
                            qshm_error *err);
void qshm_batch_close(qshm_batch *batch);
/* These check and copy their arguments, in any order. A key given twice is QSHM_EEXISTS. */
qshm_status qshm_batch_add(qshm_batch *batch, const qshm_job *job, const qshm_trigger *trigger,
                           qshm_error *err);
qshm_status qshm_batch_add_calendar(qshm_batch *batch, const qshm_calendar *calendar,
                                    qshm_error *err);
qshm_status qshm_batch_limit_queue(qshm_batch *batch, const char *queue, uint32_t limit,
                                   qshm_error *err);
qshm_status qshm_batch_remove_job(qshm_batch *batch, const char *key, qshm_error *err);
qshm_status qshm_batch_remove_trigger(qshm_batch *batch, const char *key, qshm_error *err);
/* Applies the batch, then tells `report` (may be NULL) what became of each key. No crash leaves
 * half of it, but others may see a large batch arrive. Takes every flag; errors as qshm_add. A
 * batch may be committed again, say after a dry run. */
qshm_status qshm_batch_commit(qshm_batch *batch, unsigned flags, qshm_change_fn *report,
                              void *context, qshm_error *err);

/* ---- Workers and runs ---------------------------------------------------------------------- */

typedef enum qshm_cause {
    QSHM_CAUSE_SCHEDULE,
    QSHM_CAUSE_MANUAL,
    QSHM_CAUSE_AFTER,
    QSHM_CAUSE_RETRY,
    QSHM_CAUSE_RECOVERY
} qshm_cause;

typedef enum qshm_outcome {
    QSHM_OUTCOME_OK,
    QSHM_OUTCOME_FAILED,
    QSHM_OUTCOME_TIMEOUT,
    QSHM_OUTCOME_CANCELLED,
    QSHM_OUTCOME_CRASHED, /* this and the rest are the store's to give */
    QSHM_OUTCOME_SKIPPED,
    QSHM_OUTCOME_RUNNING
} qshm_outcome;

typedef enum qshm_instruction {
    QSHM_THEN_NOTHING,
    QSHM_THEN_REEXECUTE, /* the worker loop calls the handler again; to the store it is NOTHING */
    QSHM_THEN_DELETE_TRIGGER,
    QSHM_THEN_COMPLETE_TRIGGER,
    QSHM_THEN_ERROR_TRIGGER,
    QSHM_THEN_COMPLETE_ALL_TRIGGERS,
    QSHM_THEN_ERROR_ALL_TRIGGERS
} qshm_instruction;

/* Belongs to its worker, which reuses it once it is completed or released: copy what you keep.
 * While it is only acquired, just `job->key`, `trigger`, `scheduled_ms` and `due_ms` are set. */
typedef struct qshm_run {
    uint64_t id;         /* counts from 1 over the life of the store */
    const qshm_job *job; /* as it was when the run started */
    const char *trigger;
    qshm_bytes data; /* the job's, with the trigger's laid over it */
    int64_t scheduled_ms;
    int64_t due_ms; /* the same, plus jitter or a retry's delay */
    int64_t started_ms;
    int64_t previous_ms, next_ms; /* the trigger's fires on either side */
    uint32_t attempt;             /* counts from 1 */
    qshm_cause cause;
} qshm_run;

typedef struct qshm_result {
    uint32_t size;
    qshm_outcome outcome;
    qshm_instruction instruction;
    int32_t exit_code;   /* for the record */
    const char *message; /* for the record; the end of a long one is kept */
    qshm_bytes data;     /* replaces the data of a job with persist_data, unless bytes is NULL */
} qshm_result;

/* Makes the calling thread a worker of `queues` (ended by NULL). If the thread ends or the process
 * dies with the worker open, its runs are recorded as crashed. QSHM_EFULL. */
qshm_status qshm_worker_open(qshm_store *store, const char *const *queues, qshm_worker **worker,
                             qshm_error *err);
/* Releases what it has acquired; runs that it has not completed count as crashed. In a forked
 * child it only frees the copy. In another thread it does nothing and returns QSHM_EMISUSE, unless
 * the worker's own has ended. After any other status the worker is gone. */
qshm_status qshm_worker_close(qshm_worker *worker, qshm_error *err);
/* Makes the worker's present or next claim return QSHM_EINTR. Safe from any thread of the
 * process, and in a signal handler. */
void qshm_worker_interrupt(qshm_worker *worker);
/* A descriptor for event loops; the worker owns it. Once a claim with no wait has returned
 * QSHM_NONE, it becomes readable when it is worth claiming again. Only wait for it: the next claim
 * does the reading. */
qshm_status qshm_worker_fd(qshm_worker *worker, int *fd, qshm_error *err);

#define QSHM_FOREVER (-1)

/* Starts the next due run, waiting up to `wait_ms` for one. QSHM_NONE, QSHM_EINTR, and QSHM_EFULL
 * if the worker already has many runs open. `*run` is NULL unless it returns QSHM_OK; after
 * QSHM_EDOUBT the fire is put back. */
qshm_status qshm_claim(qshm_worker *worker, int64_t wait_ms, const qshm_run **run, qshm_error *err);
/* Ends a run; a NULL `result` means success. Data that is malformed or does not fit fails the run
 * and leaves the old data. The run stays open after QSHM_EINVAL, QSHM_ETIMEOUT and QSHM_EDISK. */
qshm_status qshm_complete(const qshm_run *run, const qshm_result *result, qshm_error *err);
/* Both, in one hold of the lock and one flush. Afterwards `*run` is the new run, or NULL, or still
 * the old one if that could not be completed. */
qshm_status qshm_complete_and_claim(const qshm_run **run, const qshm_result *result,
                                    int64_t wait_ms, qshm_error *err);

/* Quartz's steps, of which a claim is the first two. Reserves up to `max` triggers: the first if
 * it is due by `no_later_than_ms`, and those due within `window_ms` of it or of now, whichever is
 * later. Never waits, and sets `*count` to 0 if there is none. Each run must then be fired or
 * released. */
qshm_status qshm_acquire(qshm_worker *worker, int64_t no_later_than_ms, int64_t window_ms,
                         const qshm_run **runs, size_t max, size_t *count, qshm_error *err);
/* Starts an acquired run. After QSHM_EEARLY it is still acquired; after QSHM_ESTALE it is gone. */
qshm_status qshm_fire(const qshm_run *run, qshm_error *err);
/* Gives back an acquired run unstarted, for any worker to take. */
qshm_status qshm_release(const qshm_run *run, qshm_error *err);

/* QSHM_OUTCOME_CANCELLED or QSHM_OUTCOME_TIMEOUT once the run should stop, and until then
 * QSHM_OUTCOME_RUNNING. Takes no lock, and is safe from any thread while the run is open. */
qshm_outcome qshm_run_poll(const qshm_run *run);
/* A descriptor (close-on-exec; the run owns it) for the processes that a run starts. If the worker
 * dies, the run is not recovered while any of them has it open. Completion lifts the guard. */
qshm_status qshm_run_guard(const qshm_run *run, int *fd, qshm_error *err);
/* Recovers the runs of dead workers now. Workers do so by themselves several times a second; a
 * supervisor that sees a death need not wait for that. */
qshm_status qshm_recover(qshm_store *store, qshm_error *err);

/* ---- Looking -------------------------------------------------------------------------------
 * None of these takes the store's lock. Each record is consistent; a listing is not one instant.
 * It has every record that is there throughout, once, in no set order unless one is named. That
 * goes for one that is replaced meanwhile, too, as long as it still matches the filter. */

typedef enum qshm_state {
    QSHM_WAITING = 1,
    QSHM_ACQUIRED,
    QSHM_BLOCKED,
    QSHM_PAUSED,
    QSHM_PAUSED_BLOCKED,
    QSHM_COMPLETE,
    QSHM_ERROR
} qshm_state;

typedef struct qshm_job_info {
    const qshm_job *job;      /* with its present data */
    const char *source;       /* NULL unless declared */
    qshm_bytes declared_data; /* before any run replaced it */
    int64_t next_fire_ms;     /* of its earliest waiting or blocked trigger */
    int64_t last_success_ms, last_failure_ms;
    uint32_t failures; /* since the last success */
    uint32_t running;
    uint32_t triggers;
    bool group_paused;
} qshm_job_info;

typedef struct qshm_trigger_info {
    const qshm_trigger *trigger; /* as given, with defaults filled in but for start_ms */
    const char *source;
    const char *queue;
    const char *reason; /* for the error state */
    qshm_state state;
    qshm_cause cause; /* other than QSHM_CAUSE_SCHEDULE, it is a pending extra fire */
    int64_t start_ms; /* the origin of its schedule */
    int64_t next_fire_ms, previous_fire_ms;
    int64_t due_ms; /* next_fire_ms plus jitter */
    int64_t times_fired;
    uint32_t attempt; /* of an extra fire; else 0 */
    bool group_paused, job_group_paused;
} qshm_trigger_info;

typedef struct qshm_calendar_info {
    const qshm_calendar *calendar;
    const char *source;
    uint32_t triggers;
} qshm_calendar_info;

typedef struct qshm_group_info {
    const char *name;
    uint32_t jobs, triggers;
    bool jobs_paused, triggers_paused;
} qshm_group_info;

typedef struct qshm_queue_info {
    const char *name;
    int64_t next_due_ms; /* among jobs that are free to run */
    uint32_t jobs, workers, running, limit;
} qshm_queue_info;

typedef struct qshm_worker_info {
    uint32_t id;
    int32_t pid, tid;
    uint32_t runs; /* acquired or running */
    const char *const *queues;
    int64_t started_ms;
    uint64_t fires;
    bool alive; /* else it awaits recovery */
} qshm_worker_info;

typedef enum qshm_event_kind {
    QSHM_EVENT_SCHEDULED = 1, /* a job, trigger, calendar or queue was stored or changed */
    QSHM_EVENT_FIRED,
    QSHM_EVENT_COMPLETED,
    QSHM_EVENT_MISFIRED, /* `skipped` times, maybe none, will not be run */
    QSHM_EVENT_PAUSED,
    QSHM_EVENT_RESUMED,
    QSHM_EVENT_RECOVERED, /* a run was found crashed */
    QSHM_EVENT_REMOVED
} qshm_event_kind;

/* An event, and also a run on record: the event that ended or skipped it, or else started it. */
typedef struct qshm_event {
    uint64_t sequence; /* counts from 1 over the life of the store */
    uint64_t missed;   /* events lost between the cursor and this one */
    qshm_event_kind kind;
    qshm_subject subject;
    const char *job; /* keys, or NULL */
    const char *trigger;
    const char *message; /* a run's message, why times were skipped, or which calendar or groups */
    int64_t time_ms;
    int32_t pid; /* who did it; for a run, its worker */
    uint32_t uid;
    uint64_t run_id;
    uint64_t ticket; /* see qshm_run_now */
    int64_t scheduled_ms, started_ms;
    int64_t skipped;          /* how many times, the first being scheduled_ms, */
    int64_t skipped_until_ms; /* and none later than this */
    qshm_outcome outcome;
    qshm_cause cause;
    uint32_t attempt;
    int32_t exit_code;
    bool will_retry;   /* another attempt follows */
    bool skipped_more; /* there were too many to count: `skipped` is a lower bound */
} qshm_event;

/* Each returns QSHM_ENOTFOUND, or a copy to be given to qshm_free. With a NULL `info` it only
 * tells whether the key exists. */
qshm_status qshm_get_job(qshm_store *store, const char *key, qshm_job_info **info, qshm_error *err);
qshm_status qshm_get_trigger(qshm_store *store, const char *key, qshm_trigger_info **info,
                             qshm_error *err);
qshm_status qshm_get_calendar(qshm_store *store, const char *name, qshm_calendar_info **info,
                              qshm_error *err);
void qshm_free(void *info);

typedef struct qshm_filter {
    uint32_t size;
    qshm_match match;  /* on the group of jobs and triggers, the name of groups, */
    const char *group; /* and the job's group for runs and events */
    const char *job;   /* only this job's triggers, runs or events */
    uint64_t after;    /* events: those after this sequence number (all that are kept) */
    int64_t since_ms;  /* runs: those that had not ended before this */
    /* Triggers: in order of time, at most this many, and only the earliest of each job that is not
     * paused. Its cost does not depend on the number of triggers, so `group` and `job` only sift
     * the soonest of the whole store. */
    uint32_t soonest;
    bool extra_fires; /* triggers: also pending retries, recoveries and manual fires */
    bool running;     /* runs: only those going on */
    bool reserved[2];
} qshm_filter;

typedef union qshm_item {
    const qshm_job_info *job;
    const qshm_trigger_info *trigger;
    const qshm_calendar_info *calendar;
    const qshm_queue_info *queue;
    const qshm_group_info *group;
    const qshm_worker_info *worker;
    const qshm_event *run;   /* those going on, then the latest first, back into those on disk */
    const qshm_event *event; /* oldest first */
} qshm_item;

/* Opens a cursor, whose items are the member of qshm_item for `subject`. `filter` may be NULL. */
qshm_status qshm_list(qshm_store *store, qshm_subject subject, const qshm_filter *filter,
                      qshm_cursor **cursor, qshm_error *err);
/* The item is valid until the next call. QSHM_NONE at the end, after which a cursor on events may
 * be asked again to follow them. */
qshm_status qshm_cursor_next(qshm_cursor *cursor, qshm_item *item, qshm_error *err);
void qshm_cursor_close(qshm_cursor *cursor);

typedef struct qshm_usage {
    uint64_t used, limit;
} qshm_usage;

#define QSHM_LATENESS_BUCKETS 20

typedef struct qshm_info {
    uint32_t size;
    qshm_durability durability;
    const char *dir;     /* valid while the store is open, */
    const char *segment; /* as is this name for shm_open; NULL if a viewer found no live segment */
    uint64_t segment_bytes;
    int64_t now_ms;
    qshm_usage jobs, triggers, calendars, groups, queues, workers, runs, data_bytes;
    uint64_t paused_triggers, error_triggers, complete_triggers, failing_jobs;
    uint64_t last_event; /* its sequence number */
    /* Since the segment was made. */
    int64_t built_ms;
    uint64_t fires, repairs;
    uint64_t outcomes[QSHM_OUTCOME_RUNNING];
    uint64_t lateness[QSHM_LATENESS_BUCKETS]; /* [i]: fires under 2^i ms late; the last: the rest */
    uint64_t lateness_sum_ms;
    int32_t lock_holder; /* the pid that holds the store's lock at this instant, or 0 */
    int32_t disk_errno;  /* why the disk is failing, or 0 */
    uint64_t holds;      /* counts holds of the lock: if it stands still, the holder is stuck */
    bool created;        /* by this handle's qshm_open */
    bool all_paused;
    bool unlinked; /* the segment has lost its name, and lives on in its processes */
    bool reserved[5];
} qshm_info;

/* Set `info->size` first. Its cost does not depend on the size of the store. */
qshm_status qshm_get_info(qshm_store *store, qshm_info *info, qshm_error *err);

/* ---- Upkeep -------------------------------------------------------------------------------- */

typedef void qshm_note_fn(void *context, const char *text);

/* Verifies every invariant of the segment, holding the lock throughout, and then the files. Tells
 * `report` (may be NULL) of each fault, and returns QSHM_ECORRUPT if there was one. A damaged
 * segment of a QSHM_SYNC store is retired, so that the next open rebuilds it from disk. */
qshm_status qshm_check(qshm_store *store, qshm_note_fn *report, void *context, qshm_error *err);
/* Folds the journal into the snapshot now, as the store does by itself when that is due. */
qshm_status qshm_compact(qshm_store *store, qshm_error *err);
/* Writes the store to one file while it runs. QSHM_EINVAL for one of the store's own files. */
qshm_status qshm_backup(qshm_store *store, const char *file, qshm_error *err);

typedef struct qshm_restore_options {
    uint32_t size;
    bool dry_run;      /* only fill in the counts */
    bool skip_overdue; /* skip the fires that are overdue, whatever their misfire policy */
    bool replace;      /* else a store that has jobs gives QSHM_EEXISTS */
    bool reserved;
    uint64_t jobs, triggers, overdue; /* set by the call */
} qshm_restore_options;

/* These four work on a closed store, and return QSHM_EINUSE while any process has it open. A NULL
 * `dir` is the default. Other errors as qshm_open. */

/* Fills the store from a file that qshm_backup wrote. QSHM_EDOUBT if the disk fails once the old
 * content is gone: repeat the call, with `replace`. */
qshm_status qshm_restore(const char *dir, const char *file, qshm_restore_options *options,
                         qshm_error *err);
/* Takes the sizes and the durability that `options` sets. QSHM_EFULL if the store would not fit. */
qshm_status qshm_resize(const char *dir, const qshm_options *options, qshm_error *err);
/* Keeps what can be read of damaged files, and the originals too; `report` hears what was lost. */
qshm_status qshm_salvage(const char *dir, qshm_note_fn *report, void *context, qshm_error *err);
/* Removes the segment and the store's files. */
qshm_status qshm_destroy(const char *dir, qshm_error *err);

/* ---- Times and words; none needs a store --------------------------------------------------- */

/* Writes the first `max` fire times of a trigger, fewer if it ends. `calendar` may be NULL; the
 * trigger needs a start_ms and no keys. Returns QSHM_ENEVER if there is none. */
qshm_status qshm_preview(const qshm_trigger *trigger, const qshm_calendar *calendar, int64_t *times,
                         size_t max, size_t *count, qshm_error *err);
/* Says in English when a trigger fires. `hint`, if not NULL, is given a warning about a schedule
 * that is valid but seldom meant, or "". Both buffers hold `size` bytes. */
qshm_status qshm_describe(const qshm_trigger *trigger, char *text, char *hint, size_t size,
                          qshm_error *err);
/* "90s", "1h30m", "1.5 days". A unit is required. */
qshm_status qshm_parse_duration(const char *text, int64_t *ms, qshm_error *err);
/* ISO 8601 and its everyday spellings. Without an offset, it is a time in `zone` (NULL: the
 * caller's own). `now_ms` gives meaning to "now", "tomorrow 09:00" and a bare time of day. */
qshm_status qshm_parse_time(const char *text, const char *zone, int64_t now_ms, int64_t *ms,
                            qshm_error *err);
/* "2027-03-01T09:00:00+01:00", with milliseconds if there are any. 40 bytes are enough. */
qshm_status qshm_format_time(int64_t ms, const char *zone, char *text, size_t size,
                             qshm_error *err);
/* The name of the caller's zone: from TZ, then /etc/localtime, else "UTC". This call, the two
 * before it and qshm_preview see a change to the files within a second. */
qshm_status qshm_local_zone(char *name, size_t size, qshm_error *err);

typedef enum qshm_vocabulary {
    QSHM_WORDS_DURABILITY,
    QSHM_WORDS_KIND,
    QSHM_WORDS_UNIT,
    QSHM_WORDS_AFTER_ON,
    QSHM_WORDS_MISFIRE,
    QSHM_WORDS_CALENDAR_KIND,
    QSHM_WORDS_MATCH,
    QSHM_WORDS_SUBJECT,
    QSHM_WORDS_CHANGE,
    QSHM_WORDS_CAUSE,
    QSHM_WORDS_OUTCOME,
    QSHM_WORDS_INSTRUCTION,
    QSHM_WORDS_STATE,
    QSHM_WORDS_EVENT
} qshm_vocabulary;

/* The word for a value of one of the enums above, such as "paused_blocked", or NULL. */
const char *qshm_word(qshm_vocabulary vocabulary, int value);
/* The reverse, in any letter case and with - for _. The error lists the words. */
qshm_status qshm_parse_word(qshm_vocabulary vocabulary, const char *word, int *value,
                            qshm_error *err);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
