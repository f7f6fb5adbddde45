#include "journal/format.h"

#include "journal/crc32c.h"

#include <endian.h>
#include <inttypes.h>
#include <msgpack.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define FILTER_PROBES 4
#define LENGTH_BITS 24

enum {
    PACKED_ARRAY = 0x90,
    PACKED_BIN8 = 0xc4,
    PACKED_BIN16 = 0xc5,
    PACKED_BIN32 = 0xc6,
    PACKED_UINT8 = 0xcc,
    PACKED_UINT64 = 0xcf,
    PACKED_ARRAY32 = 0xdd
};

static const char magics[][9] = {[FILE_SNAPSHOT] = "qshmsnap", [FILE_JOURNAL] = "qshmjrnl"};

static uint32_t get32(const uint8_t *at)
{
    uint32_t word;
    memcpy(&word, at, sizeof word);
    return le32toh(word);
}

static uint64_t get64(const uint8_t *at)
{
    return get32(at) | (uint64_t)get32(at + 4) << 32;
}

static void put32(uint8_t *at, uint32_t word)
{
    word = htole32(word);
    memcpy(at, &word, sizeof word);
}

static void put64(uint8_t *at, uint64_t word)
{
    put32(at, (uint32_t)word);
    put32(at + 4, (uint32_t)(word >> 32));
}

void header_encode(const struct file_header *header, uint8_t bytes[HEADER_BYTES])
{
    memset(bytes, 0, HEADER_BYTES);
    memcpy(bytes, magics[header->kind], 8);
    put32(bytes + 8, FORMAT_VERSION);
    put32(bytes + 12, header->salt);
    put64(bytes + 16, header->generation);
    put64(bytes + 24, header->sequence);
    put64(bytes + 32, header->log_offset);
    put64(bytes + 40, header->size);
    put32(bytes + 60, crc32c(0, bytes, 60));
}

enum header_verdict header_decode(const uint8_t bytes[HEADER_BYTES], enum file_kind kind,
                                  struct file_header *header)
{
    *header = (struct file_header){.kind = kind,
                                   .version = get32(bytes + 8),
                                   .salt = get32(bytes + 12),
                                   .generation = get64(bytes + 16),
                                   .sequence = get64(bytes + 24),
                                   .log_offset = get64(bytes + 32),
                                   .size = get64(bytes + 40)};
    if (memcmp(bytes, magics[kind], 8) != 0)
        return HEADER_FOREIGN;
    if (header->version > FORMAT_VERSION) /* which may keep its checksum elsewhere */
        return HEADER_NEWER;
    return get32(bytes + 60) == crc32c(0, bytes, 60) ? HEADER_GOOD : HEADER_DAMAGED;
}

void mark_encode(uint64_t sequence, uint8_t bytes[MARK_BYTES])
{
    put64(bytes, sequence);
    put32(bytes + 8, 0);
    put32(bytes + 12, crc32c(0, bytes, 12));
}

uint64_t mark_decode(const uint8_t bytes[MARK_BYTES])
{
    return get32(bytes + 12) == crc32c(0, bytes, 12) ? get64(bytes) : 0;
}

void sealed_name(uint64_t generation, char name[FILE_NAME_BYTES])
{
    snprintf(name, FILE_NAME_BYTES, SEALED_PREFIX "%" PRIu64, generation);
}

uint64_t sealed_generation(const char *name)
{
    if (strncmp(name, SEALED_PREFIX, strlen(SEALED_PREFIX)) != 0)
        return 0;
    char canonical[FILE_NAME_BYTES];
    uint64_t generation = strtoull(name + strlen(SEALED_PREFIX), NULL, 10);
    sealed_name(generation, canonical);
    return strcmp(name, canonical) ? 0 : generation;
}

static size_t frame_size(const uint8_t *frame)
{
    return FRAME_HEADER_BYTES + (get32(frame + 4) & ((1u << LENGTH_BITS) - 1));
}

static uint8_t body_type(unsigned flags)
{
    return flags & FRAME_FILTER ? PACKED_BIN32 : PACKED_ARRAY32;
}

void frame_prefix(uint8_t prefix[FRAME_PREFIX_BYTES], size_t size, unsigned flags, uint32_t count)
{
    memset(prefix, 0, FRAME_HEADER_BYTES);
    put32(prefix + 4, (uint32_t)(size - FRAME_HEADER_BYTES) | flags << LENGTH_BITS);
    prefix[FRAME_HEADER_BYTES] = body_type(flags);
    put32(prefix + FRAME_HEADER_BYTES + 1, __builtin_bswap32(count));
}

void frame_stamp(uint8_t *frame, uint32_t salt, uint64_t sequence, unsigned flags)
{
    frame[7] |= (uint8_t)flags;
    put64(frame + 8, sequence);
    put32(frame, crc32c(salt, frame + 4, frame_size(frame) - 4));
}

bool frame_decode(const uint8_t *at, size_t available, struct frame *frame)
{
    if (available < FRAME_PREFIX_BYTES || at[7] > FRAME_FILTER ||
        at[FRAME_HEADER_BYTES] != body_type(at[7]))
        return false;
    size_t size = frame_size(at);
    if (size < FRAME_PREFIX_BYTES || size > available)
        return false;
    *frame = (struct frame){.size = size,
                            .flags = at[7],
                            .sequence = get64(at + 8),
                            .count = __builtin_bswap32(get32(at + FRAME_HEADER_BYTES + 1)),
                            .content = {at + FRAME_PREFIX_BYTES, size - FRAME_PREFIX_BYTES}};
    return frame->count && frame->count <= frame->content.length;
}

bool frame_check(const uint8_t *at, size_t available, uint32_t salt, struct frame *frame)
{
    return frame_decode(at, available, frame) && get32(at) == crc32c(salt, at + 4, frame->size - 4);
}

static int head_append(void *context, const char *bytes, size_t length)
{
    struct change_head *head = context;
    if (length)
        memcpy(head->bytes + head->length, bytes, length);
    head->length += length;
    return 0;
}

bool change_encode(const struct change *change, struct change_head *head)
{
    const struct journal_record *record = &change->record;
    if (record->table >= JOURNAL_TABLES || record->key.length > JOURNAL_KEY_MAX)
        return false;
    msgpack_packer packer = {head, head_append};
    head->length = 0;
    msgpack_pack_array(&packer, change->kind);
    if (change->kind != CHANGE_LOG)
        msgpack_pack_unsigned_int(&packer, record->table);
    msgpack_pack_bin(&packer, record->key.length);
    msgpack_pack_bin_body(&packer, record->key.bytes, record->key.length);
    if (change->kind == CHANGE_LOG) {
        msgpack_pack_uint64(&packer, change->order);
        msgpack_pack_uint64(&packer, (uint64_t)change->time_ms);
    }
    if (change->kind != CHANGE_DELETE)
        msgpack_pack_uint64(&packer, record->value.length);
    return true;
}

/* Decoding knows the one shape that a change has. So, unlike a general unpacker, it allocates
 * nothing and never looks into a value. */
struct input {
    const uint8_t *at, *end;
};

static inline bool take_number(struct input *input, size_t width, uint64_t *number)
{
    if ((size_t)(input->end - input->at) < width)
        return false;
    for (*number = 0; width--;)
        *number = *number << 8 | *input->at++;
    return true;
}

static inline bool take_uint(struct input *input, uint64_t *number)
{
    if (!take_number(input, 1, number))
        return false;
    if (*number < 0x80)
        return true;
    return *number >= PACKED_UINT8 && *number <= PACKED_UINT64 &&
           take_number(input, (size_t)1 << (*number - PACKED_UINT8), number);
}

static inline bool take_bytes(struct input *input, uint64_t length, qshm_bytes *bytes)
{
    if ((size_t)(input->end - input->at) < length)
        return false;
    *bytes = (qshm_bytes){input->at, length};
    input->at += length;
    return true;
}

static inline bool take_key(struct input *input, qshm_bytes *key)
{
    uint64_t type, length;
    return take_number(input, 1, &type) && (type == PACKED_BIN8 || type == PACKED_BIN16) &&
           take_number(input, type == PACKED_BIN8 ? 1 : 2, &length) && length <= JOURNAL_KEY_MAX &&
           take_bytes(input, length, key);
}

bool change_decode(qshm_bytes *bytes, struct change *change)
{
    struct input input = {bytes->bytes, (const uint8_t *)bytes->bytes + bytes->length};
    uint64_t kind, table = 0, order = 0, time_ms = 0, length = 0;
    if (!take_number(&input, 1, &kind))
        return false;
    kind -= PACKED_ARRAY;
    bool whole;
    if (kind == CHANGE_LOG)
        whole = take_key(&input, &change->record.key) && take_uint(&input, &order) &&
                take_uint(&input, &time_ms);
    else
        whole = (kind == CHANGE_PUT || kind == CHANGE_DELETE) && take_uint(&input, &table) &&
                table < JOURNAL_TABLES && take_key(&input, &change->record.key);
    if (!whole || (kind != CHANGE_DELETE && !take_uint(&input, &length)) ||
        !take_bytes(&input, length, &change->record.value))
        return false;
    change->kind = (enum change_kind)kind;
    change->record.table = (unsigned)table;
    change->order = order;
    change->time_ms = (int64_t)time_ms;
    change->encoded = (qshm_bytes){bytes->bytes, input.at - (const uint8_t *)bytes->bytes};
    *bytes = (qshm_bytes){input.at, input.end - input.at};
    return true;
}

static size_t next_probe(uint64_t *state, size_t length)
{
    *state = *state * 0x9e3779b97f4a7c15u + 1;
    return (*state >> 32) * (8 * length) >> 32;
}

void filter_add(uint8_t *filter, size_t length, qshm_bytes key)
{
    uint64_t state = crc32c(0, key.bytes, key.length);
    for (int probe = 0; probe < FILTER_PROBES; probe++) {
        size_t bit = next_probe(&state, length);
        filter[bit / 8] |= 1 << bit % 8;
    }
}

bool filter_may_have(qshm_bytes filter, qshm_bytes key)
{
    uint64_t state = crc32c(0, key.bytes, key.length);
    for (int probe = 0; probe < FILTER_PROBES; probe++) {
        size_t bit = next_probe(&state, filter.length);
        if (!(((const uint8_t *)filter.bytes)[bit / 8] >> bit % 8 & 1))
            return false;
    }
    return true;
}

bool keys_equal(qshm_bytes one, qshm_bytes other)
{
    return one.length == other.length &&
           (!one.length || !memcmp(one.bytes, other.bytes, one.length));
}
