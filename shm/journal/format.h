/* format.h - the bytes of the journal's files, as docs/file-format.md describes them.
 * No decoder here reads outside the bytes that it is given, whatever they hold. */
#ifndef QSHM_JOURNAL_FORMAT_H
#define QSHM_JOURNAL_FORMAT_H

#include "journal/journal.h"

#define FORMAT_VERSION 1

/* ---- Files ---- */

#define SNAPSHOT_NAME "snapshot"
#define JOURNAL_NAME "journal"
#define SEALED_PREFIX "journal."
#define NEW_SNAPSHOT_NAME "snapshot.new"
#define NEW_IMAGE_NAME "snapshot.image.new"
#define NEW_JOURNAL_NAME "journal.new"
#define FILE_NAME_BYTES 32

#define HEADER_BYTES 64
#define MARK_BYTES 16                             /* a journal's mark follows its header, */
#define JOURNAL_START (HEADER_BYTES + MARK_BYTES) /* and its filter follows that */

#define STANDALONE 0 /* the generation of a snapshot that no journal continues */

enum file_kind { FILE_SNAPSHOT, FILE_JOURNAL };

struct file_header {
    enum file_kind kind;
    uint32_t version;
    uint32_t salt;       /* starts each frame's checksum, so no value can pass for a frame */
    uint64_t generation; /* of this journal, or of the one that continues this snapshot, */
    uint64_t sequence;   /* and of that journal's first frame */
    uint64_t log_offset; /* snapshots only, */
    uint64_t size;       /* as is this */
};

enum header_verdict { HEADER_GOOD, HEADER_FOREIGN, HEADER_NEWER, HEADER_DAMAGED };

void header_encode(const struct file_header *header, uint8_t bytes[HEADER_BYTES]);
enum header_verdict header_decode(const uint8_t bytes[HEADER_BYTES], enum file_kind kind,
                                  struct file_header *header);
/* A mark says that the frames before `sequence` have been flushed. A damaged one says 0. */
void mark_encode(uint64_t sequence, uint8_t bytes[MARK_BYTES]);
uint64_t mark_decode(const uint8_t bytes[MARK_BYTES]);

void sealed_name(uint64_t generation, char name[FILE_NAME_BYTES]);
/* 0 if `name` is not that of a sealed journal. */
uint64_t sealed_generation(const char *name);

/* ---- Frames ---- */

#define FRAME_HEADER_BYTES 16
#define FRAME_PREFIX_BYTES (FRAME_HEADER_BYTES + 5) /* and the head of the body's array or bin */

enum {
    FRAME_LEADS_FLUSH = 1, /* every earlier frame was on disk before this one was written */
    FRAME_FILTER = 2       /* holds a filter in place of changes */
};

struct frame {
    size_t size; /* prefix included */
    unsigned flags;
    uint64_t sequence;
    uint32_t count; /* of changes, or of a filter's bytes */
    qshm_bytes content;
};

/* Writes all of the prefix but what frame_stamp adds. */
void frame_prefix(uint8_t prefix[FRAME_PREFIX_BYTES], size_t size, unsigned flags, uint32_t count);
/* Adds the sequence number, more flags and the checksum to a frame that is otherwise whole. */
void frame_stamp(uint8_t *frame, uint32_t salt, uint64_t sequence, unsigned flags);
/* False unless the `available` bytes start with something of a frame's shape. */
bool frame_decode(const uint8_t *at, size_t available, struct frame *frame);
/* The same, and its checksum must be right. */
bool frame_check(const uint8_t *at, size_t available, uint32_t salt, struct frame *frame);

/* ---- Changes ---- */

enum change_kind { CHANGE_DELETE = 2, CHANGE_PUT = 4, CHANGE_LOG = 5 }; /* its array's length */

struct change {
    enum change_kind kind;
    struct journal_record record; /* a log entry has no table, and a delete no value */
    uint64_t order;
    int64_t time_ms;
    qshm_bytes encoded; /* set by change_decode */
};

typedef qshm_status change_fn(void *context, const struct change *change, qshm_error *err);

#define CHANGE_HEAD_MAX (JOURNAL_KEY_MAX + 32)

struct change_head {
    size_t length;
    uint8_t bytes[CHANGE_HEAD_MAX];
};

/* Encodes all that comes before the value. False if the table or the key is out of range. */
bool change_encode(const struct change *change, struct change_head *head);
/* Takes one change off the front of `bytes`. */
bool change_decode(qshm_bytes *bytes, struct change *change);

/* ---- Filters: tell cheaply that a stretch of the log has no entry with some key ---- */

void filter_add(uint8_t *filter, size_t length, qshm_bytes key);
bool filter_may_have(qshm_bytes filter, qshm_bytes key);

bool keys_equal(qshm_bytes one, qshm_bytes other);

#endif
