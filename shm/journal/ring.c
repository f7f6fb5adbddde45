/* ring.c - builds frames in the ring, after the head. Nobody reads them until they are published,
 * so a writer that dies leaves nothing to undo. */
#include "journal/format.h"
#include "journal/shared.h"

#include <string.h>

static void ring_write(struct journal_shared *shared, uint64_t position, const void *bytes,
                       size_t length)
{
    size_t at = position % JOURNAL_RING_BYTES, before_end = JOURNAL_RING_BYTES - at;
    if (length > before_end) {
        memcpy(shared->ring, (const char *)bytes + before_end, length - before_end);
        length = before_end;
    }
    if (length)
        memcpy(shared->ring + at, bytes, length);
}

size_t journal_room(const struct journal *journal, uint64_t head)
{
    uint64_t used = head - atomic_load_explicit(&journal->shared->durable, memory_order_acquire);
    return used < JOURNAL_RING_BYTES ? JOURNAL_RING_BYTES - used : 0;
}

void journal_frame_begin(struct journal *journal, uint64_t head, struct journal_frame *frame)
{
    size_t room = journal_room(journal, head);
    *frame = (struct journal_frame){.shared = journal->shared,
                                    .start = head,
                                    .at = head + FRAME_PREFIX_BYTES,
                                    .limit = head +
                                             (room < JOURNAL_FRAME_MAX ? room : JOURNAL_FRAME_MAX)};
}

static void append(struct journal_frame *frame, const struct change *change)
{
    struct change_head head;
    qshm_bytes value = change->record.value;
    if (!change_encode(change, &head) || frame->at + head.length + value.length > frame->limit) {
        frame->overflowed = true;
        return;
    }
    ring_write(frame->shared, frame->at, head.bytes, head.length);
    ring_write(frame->shared, frame->at + head.length, value.bytes, value.length);
    frame->at += head.length + value.length;
    frame->count++;
}

void journal_put(struct journal_frame *frame, unsigned table, qshm_bytes key, qshm_bytes value)
{
    append(frame, &(struct change){.kind = CHANGE_PUT, .record = {table, key, value}});
}

void journal_delete(struct journal_frame *frame, unsigned table, qshm_bytes key)
{
    append(frame, &(struct change){.kind = CHANGE_DELETE, .record = {.table = table, .key = key}});
}

void journal_log(struct journal_frame *frame, qshm_bytes key, uint64_t order, int64_t time_ms,
                 qshm_bytes value)
{
    append(frame, &(struct change){.kind = CHANGE_LOG,
                                   .record = {.key = key, .value = value},
                                   .order = order,
                                   .time_ms = time_ms});
}

uint64_t journal_frame_end(struct journal_frame *frame)
{
    if (!frame->count || frame->overflowed)
        return frame->start;
    uint8_t prefix[FRAME_PREFIX_BYTES];
    frame_prefix(prefix, frame->at - frame->start, 0, frame->count);
    ring_write(frame->shared, frame->start, prefix, sizeof prefix);
    return frame->at;
}

void journal_publish(struct journal *journal, uint64_t head)
{
    atomic_store_explicit(&journal->shared->published, head, memory_order_release);
}
