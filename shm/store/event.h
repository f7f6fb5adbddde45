/* event.h - the feed of events, which is also the recent history of runs. */
#ifndef QSHM_STORE_EVENT_H
#define QSHM_STORE_EVENT_H

#include "store/key.h"
#include "store/txn.h"

/* The keys of a job and of a trigger, each with its NUL. Either may be empty. Usually they are
 * the same, and then there is only one. */
struct keys {
    uint16_t trigger_at, length;
    char text[2 * KEY_ROOM];
};

/* As it lies in the ring. */
struct event {
    int64_t time_ms;
    uint64_t run_id, ticket;
    int64_t scheduled_ms;
    union {
        int64_t started_ms;
        int64_t skipped_until_ms;
    };
    union {
        int64_t late_ms;
        int64_t skipped;
    };
    int32_t pid, exit_code;
    uint32_t uid, attempt;
    uint8_t kind, subject, outcome, cause;
    uint8_t will_retry, skipped_more;
    uint16_t trigger_at, message_at;
    char text[]; /* the keys and the message */
};

/* Room for a copy. */
struct event_copy {
    _Alignas(struct event) char bytes[RING_MESSAGE_MAX + 1];
};

static inline const char *keys_trigger(const struct keys *keys)
{
    return keys->text + keys->trigger_at;
}

/* Either record may be NULL. */
static ALWAYS_INLINE void keys_of(const qshm_store *store, const struct job *job,
                                  const struct trigger *trigger, struct keys *keys)
{
    keys->text[0] = 0;
    size_t length = 1 + (job ? key_of(store, NULL, &job->record, keys->text) : 0);
    keys->trigger_at = 0;
    if (!job || !trigger || !records_share_key(&job->record, &trigger->record)) {
        keys->trigger_at = (uint16_t)length;
        keys->text[length] = 0;
        length += 1 + (trigger ? key_of(store, NULL, &trigger->record, keys->text + length) : 0);
    }
    keys->length = (uint16_t)length;
}

/* Adds an event of the calling process, now. The caller fills in what else is not zero. */
struct event *event_add(struct txn *txn, qshm_event_kind kind, qshm_subject subject,
                        const struct keys *keys, const char *message);
/* For a change that was made to a trigger, or else a job, or else what `message` names. */
void event_note(struct txn *txn, qshm_event_kind kind, qshm_subject subject, const struct job *job,
                const struct trigger *trigger, const char *message);
/* For times that will not be run. */
void event_skip(struct txn *txn, const struct trigger *trigger, const struct skipped *skipped,
                const char *reason);

static inline void event_set_run(struct event *event, const struct run *run,
                                 const struct extra *attempt, qshm_outcome outcome)
{
    event->run_id = run->id;
    event->ticket = attempt->ticket;
    event->scheduled_ms = run->scheduled_ms;
    event->started_ms = run->started_ms;
    event->pid = run->pid;
    event->attempt = attempt->attempt;
    event->cause = (uint8_t)attempt->cause;
    event->outcome = outcome;
}

/* Whether the event is a run on record. */
static inline bool event_is_history(const struct event *event)
{
    return event->kind == QSHM_EVENT_COMPLETED || event->kind == QSHM_EVENT_RECOVERED ||
           (event->kind == QSHM_EVENT_MISFIRED && event->skipped);
}

/* The result points into the event. False if it is damaged. */
bool event_unpack(const struct event *event, size_t length, uint64_t sequence,
                  qshm_event *unpacked);
/* Whether each of its enums has a word. */
bool event_is_sound(const qshm_event *event);
/* Adds the events of a hold that has been committed to the tally. */
void events_tally(struct txn *txn);

#endif
