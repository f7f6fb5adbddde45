#include "store/event.h"

#include "base/process.h"

_Static_assert(sizeof(struct event) + 2 * (QSHM_KEY_MAX + 1) + QSHM_MESSAGE_MAX < RING_MESSAGE_MAX,
               "an event fits in a message of the ring");

/* The end of a traceback says the most. */
static qshm_bytes end_of(const char *message)
{
    size_t length = strlen(message),
           cut = length > QSHM_MESSAGE_MAX ? length - QSHM_MESSAGE_MAX : 0;
    while (cut && ((unsigned char)message[cut] & 0xc0) == 0x80)
        cut++;
    return (qshm_bytes){message + cut, length - cut};
}

struct event *event_add(struct txn *txn, qshm_event_kind kind, qshm_subject subject,
                        const struct keys *keys, const char *message)
{
    qshm_bytes kept = message ? end_of(message) : (qshm_bytes){0};
    struct event *event = ring_add(&txn->store->header->events, &txn->totals->events,
                                   offsetof(struct event, text) + keys->length + kept.length + 1);
    *event = (struct event){.time_ms = txn->now_ms,
                            .pid = process_id,
                            .uid = txn->store->uid,
                            .kind = kind,
                            .subject = subject,
                            .trigger_at = keys->trigger_at,
                            .message_at = keys->length};
    memcpy(event->text, keys->text, RING_SLACK);
    if (keys->length > RING_SLACK)
        memcpy(event->text, keys->text, keys->length);
    char *end = event->text + keys->length;
    if (kept.length)
        end = mempcpy(end, kept.bytes, kept.length);
    *end = 0;
    txn->steps++;
    return event;
}

void event_note(struct txn *txn, qshm_event_kind kind, qshm_subject subject, const struct job *job,
                const struct trigger *trigger, const char *message)
{
    if (txn->kind == HOLD_LOAD)
        return;
    struct keys keys;
    keys_of(txn->store, trigger ? job_at(txn->store, trigger->job) : job, trigger, &keys);
    event_add(txn, kind, subject, &keys, message);
}

void event_skip(struct txn *txn, const struct trigger *trigger, const struct skipped *skipped,
                const char *reason)
{
    struct keys keys;
    keys_of(txn->store, job_at(txn->store, trigger->job), trigger, &keys);
    struct event *event = event_add(txn, QSHM_EVENT_MISFIRED, QSHM_TRIGGERS, &keys, reason);
    event->outcome = QSHM_OUTCOME_SKIPPED;
    event->cause = trigger->flags & TRIGGER_FOLLOWS ? QSHM_CAUSE_AFTER : QSHM_CAUSE_SCHEDULE;
    event->scheduled_ms = skipped->first_ms;
    event->skipped_until_ms = skipped->until_ms;
    event->skipped = skipped->count;
    event->skipped_more = skipped->more;
}

bool event_is_sound(const qshm_event *event)
{
    return qshm_word(QSHM_WORDS_EVENT, (int)event->kind) &&
           qshm_word(QSHM_WORDS_SUBJECT, (int)event->subject) &&
           qshm_word(QSHM_WORDS_OUTCOME, (int)event->outcome) &&
           qshm_word(QSHM_WORDS_CAUSE, (int)event->cause) &&
           (uint64_t)event->time_ms <= TIME_MAX_MS && (uint64_t)event->started_ms <= TIME_MAX_MS &&
           (uint64_t)event->scheduled_ms <= TIME_MAX_MS;
}

bool event_unpack(const struct event *event, size_t length, uint64_t sequence, qshm_event *unpacked)
{
    if (length <= offsetof(struct event, text) + event->message_at ||
        event->trigger_at >= event->message_at)
        return false;
    const char *trigger = event->text + event->trigger_at,
               *message = event->text + event->message_at;
    if ((event->trigger_at && trigger[-1]) || message[-1] || ((const char *)event)[length - 1])
        return false;
    bool misfired = event->kind == QSHM_EVENT_MISFIRED;
    *unpacked = (qshm_event){
        .sequence = sequence,
        .kind = event->kind,
        .subject = event->subject,
        .job = *event->text ? event->text : NULL,
        .trigger = *trigger ? trigger : NULL,
        .message = *message ? message : NULL,
        .time_ms = event->time_ms,
        .pid = event->pid,
        .uid = event->uid,
        .run_id = event->run_id,
        .ticket = event->ticket,
        .scheduled_ms = event->scheduled_ms,
        .started_ms = misfired ? 0 : event->started_ms,
        .skipped = misfired ? event->skipped : 0,
        .skipped_until_ms = misfired ? event->skipped_until_ms : 0,
        .outcome = event->outcome,
        .cause = event->cause,
        .attempt = event->attempt,
        .exit_code = event->exit_code,
        .will_retry = event->will_retry,
        .skipped_more = event->skipped_more,
    };
    return event_is_sound(unpacked) && (unpacked->job || !event_is_history(event));
}

void events_tally(struct txn *txn)
{
    struct header *header = txn->store->header;
    struct tally *tally = &header->tally;
    for (uint64_t at = txn->first_event.position, end = txn->totals->events.position; at < end;) {
        const struct ring_message *message = ring_at(&header->events, at);
        const struct event *event = (const struct event *)message->bytes;
        if (event->kind == QSHM_EVENT_FIRED) {
            int bits = event->late_ms ? 64 - __builtin_clzll((uint64_t)event->late_ms) : 0;
            tally->fires++;
            tally->lateness[bits < QSHM_LATENESS_BUCKETS ? bits : QSHM_LATENESS_BUCKETS - 1]++;
            tally->lateness_sum_ms += (uint64_t)event->late_ms;
        } else if (event_is_history(event)) {
            tally->outcomes[event->outcome] +=
                event->kind == QSHM_EVENT_MISFIRED ? (uint64_t)event->skipped : 1;
        }
        at = ring_after(at, message->length);
    }
}
