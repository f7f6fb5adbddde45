/* ring.h - numbered messages that readers follow without ever holding up the writer.
 * The writer's place is in the undo log's care; the bytes are not, since nobody reads past
 * `published`, and readers of what has been overwritten can tell by `touched`. */
#ifndef QSHM_SEGMENT_RING_H
#define QSHM_SEGMENT_RING_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define RING_BYTES ((uint64_t)2 << 20)
#define RING_MESSAGES 16384
#define RING_MESSAGE_MAX 6144
#define RING_SLACK 32 /* bytes after a message on which its writer may scribble */

struct ring_place {
    uint64_t sequence; /* of the last message */
    uint64_t position; /* of the next */
};

struct ring_message {
    uint64_t sequence;
    uint64_t length;
    char bytes[];
};

struct ring {
    uint64_t published; /* the last sequence number that is committed */
    uint64_t touched;   /* no position at or after this has been written */
    uint64_t positions[RING_MESSAGES];
    /* A message that starts near the end runs on past it, so none is ever in two pieces. */
    char bytes[RING_BYTES + sizeof(struct ring_message) + RING_MESSAGE_MAX + RING_SLACK];
};

static inline struct ring_message *ring_at(const struct ring *ring, uint64_t position)
{
    return (struct ring_message *)(ring->bytes + position % RING_BYTES);
}

static inline uint64_t ring_after(uint64_t position, size_t length)
{
    return position + sizeof(struct ring_message) + ((length + 7) & ~(size_t)7);
}

/* Room for one more message. */
static inline void *ring_add(struct ring *ring, struct ring_place *place, size_t length)
{
    uint64_t position = place->position, end = ring_after(position, length);
    uint64_t sequence = ++place->sequence;
    place->position = end;
    if (end + RING_SLACK > ring->touched)
        __atomic_store_n(&ring->touched, end + RING_SLACK, __ATOMIC_RELAXED);
    __atomic_thread_fence(__ATOMIC_RELEASE);
    __atomic_store_n(&ring->positions[sequence % RING_MESSAGES], position, __ATOMIC_RELAXED);
    struct ring_message *message = ring_at(ring, position);
    message->sequence = sequence;
    message->length = length;
    return message->bytes;
}

static inline void ring_publish(struct ring *ring, uint64_t sequence)
{
    __atomic_store_n(&ring->published, sequence, __ATOMIC_RELEASE);
}

static inline uint64_t ring_published(const struct ring *ring)
{
    return __atomic_load_n(&ring->published, __ATOMIC_ACQUIRE);
}

/* Copies a published message to RING_MESSAGE_MAX bytes. Its length, or 0 if it is gone. */
static inline size_t ring_read(const struct ring *ring, uint64_t sequence, void *copy)
{
    uint64_t position =
        __atomic_load_n(&ring->positions[sequence % RING_MESSAGES], __ATOMIC_RELAXED) &
        ~(uint64_t)7;
    const struct ring_message *message = ring_at(ring, position);
    uint64_t length = __atomic_load_n(&message->length, __ATOMIC_RELAXED);
    if (length > RING_MESSAGE_MAX || message->sequence != sequence)
        return 0;
    memcpy(copy, message->bytes, length);
    __atomic_thread_fence(__ATOMIC_ACQUIRE);
    return __atomic_load_n(&ring->touched, __ATOMIC_RELAXED) - position <= RING_BYTES ? length : 0;
}

#endif
