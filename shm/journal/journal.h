/* journal.h - a durable map from (table, key) to a MessagePack value, written by many processes.
 *
 * Writers, who exclude each other by a lock of their own, put frames in a ring in shared memory.
 * Whoever then needs a frame on disk flushes all that are there. A frame is kept whole or not at
 * all. Beside the map there is a log: entries that are only added, and age out.
 *
 * Any process may die at any instruction, and the power may fail at any call. A handle may be
 * used by many threads, and across fork. */
#ifndef QSHM_JOURNAL_JOURNAL_H
#define QSHM_JOURNAL_JOURNAL_H

#include "qshm.h"

#define JOURNAL_TABLES 32
#define JOURNAL_KEY_MAX 512
#define JOURNAL_RING_BYTES ((size_t)2 << 20)
#define JOURNAL_FRAME_MAX ((size_t)768 << 10)

struct journal;        /* one process's handle */
struct journal_shared; /* in the segment: ring, positions, mutexes */

struct journal_options {
    int dir_fd;      /* stays the caller's */
    const char *dir; /* for messages; stays valid */
    int64_t timeout_ms;
    int64_t log_age_ms; /* entries are dropped past this age, */
    uint64_t log_bytes; /* and past this size, from the keys that have the most first */
};

struct journal_record {
    unsigned table;
    qshm_bytes key;
    qshm_bytes value; /* as it was put; the checksum has passed, but nothing has parsed it */
};

typedef qshm_status journal_visit_fn(void *context, const struct journal_record *record,
                                     qshm_error *err);

/* ---- Starting ---- */

size_t journal_shared_size(void);
/* Reads the files (none means an empty map) and visits each live record once, table by table in
 * rising order. With `shared`, which is zeroed, the caller has the directory to itself: the files
 * are made ready for writing and `shared` is set up. With NULL, no file is changed. */
qshm_status journal_load(const struct journal_options *options, struct journal_shared *shared,
                         journal_visit_fn *visit, void *context, qshm_error *err);
/* Makes no system call. `shared` may be mapped read-only if nothing is written or flushed. */
qshm_status journal_open(const struct journal_options *options, struct journal_shared *shared,
                         struct journal **journal, qshm_error *err);
void journal_close(struct journal *journal);

/* ---- Writing: under the writers' lock; no system call, no allocation ----
 * A position counts bytes through the ring, from 0 at journal_load. The writers keep the head. */

struct journal_frame {
    struct journal_shared *shared;
    uint64_t start, at, limit;
    uint32_t count;
    bool overflowed; /* past JOURNAL_FRAME_MAX, or out of room in the ring */
};

/* Bytes that the ring can take after `head`. */
size_t journal_room(const struct journal *journal, uint64_t head);
void journal_frame_begin(struct journal *journal, uint64_t head, struct journal_frame *frame);
void journal_put(struct journal_frame *frame, unsigned table, qshm_bytes key, qshm_bytes value);
void journal_delete(struct journal_frame *frame, unsigned table, qshm_bytes key);
/* Adds to the log. `order` rises from entry to entry. */
void journal_log(struct journal_frame *frame, qshm_bytes key, uint64_t order, int64_t time_ms,
                 qshm_bytes value);
/* The new head, which is the old one for an empty or overflowed frame. Abandoning a frame needs no
 * call. */
uint64_t journal_frame_end(struct journal_frame *frame);
/* Lets flushers see the frames before `head`, once they are committed. Safe to repeat. */
void journal_publish(struct journal *journal, uint64_t head);
/* False if what the journal keeps in shared memory is damaged. A flush checks the frames. */
bool journal_is_sound(const struct journal *journal, uint64_t head);

/* ---- Flushing: outside that lock ---- */

/* Returns once all before `position` is on disk, at once if it is. Concurrent callers share a
 * flush. QSHM_EDOUBT if the disk fails; the frames then stay in the ring, and later calls try, at a
 * bounded rate, to go on in a new file. */
qshm_status journal_flush(struct journal *journal, uint64_t position, qshm_error *err);
/* The errno of the failure that has not healed yet, or 0. One load from memory. */
int journal_failure(const struct journal *journal);
/* The pid of the process that is flushing, or 0. */
int32_t journal_holder(const struct journal *journal);

enum journal_need { JOURNAL_LEAN, JOURNAL_COMPACT_IF_IDLE, JOURNAL_COMPACT_NOW };

/* A few loads from memory. JOURNAL_LEAN while another process compacts, or just after one failed.
 */
enum journal_need journal_need(const struct journal *journal);
/* Runs beside writers and flushers. Unless `wait`, returns at once if another is at it. */
qshm_status journal_compact(struct journal *journal, int64_t now_ms, bool wait, qshm_error *err);

/* ---- Reading the log: from the files alone, while others write and compact ---- */

struct journal_log_cursor;

/* Entries whose order is below `before`, highest first; only those of `key`, unless NULL. */
qshm_status journal_log_open(const struct journal_options *options, const qshm_bytes *key,
                             uint64_t before, struct journal_log_cursor **cursor, qshm_error *err);
/* The value is valid until the next call. QSHM_NONE at the end. */
qshm_status journal_log_next(struct journal_log_cursor *cursor, qshm_bytes *value, qshm_error *err);
void journal_log_close(struct journal_log_cursor *cursor);

/* ---- Images: the map and the log in one file ---- */

struct journal_image;

/* Writes an image of all that is flushed to `path`, atomically and with mode 0600. */
qshm_status journal_backup(struct journal *journal, int64_t now_ms, int dir_fd, const char *path,
                           qshm_error *err);
/* Makes an image from nothing. Give the records table by table, in rising order, each key once;
 * then the log's entries, in rising order. Errors are kept for journal_image_end, which publishes
 * the file if `keep` and frees the image either way. A relative `path` starts at `dir_fd`; unless
 * that is AT_FDCWD, make one image at a time there. */
qshm_status journal_image_begin(int dir_fd, const char *path, struct journal_image **image,
                                qshm_error *err);
void journal_image_put(struct journal_image *image, unsigned table, qshm_bytes key,
                       qshm_bytes value);
void journal_image_log(struct journal_image *image, qshm_bytes key, uint64_t order, int64_t time_ms,
                       qshm_bytes value);
qshm_status journal_image_end(struct journal_image *image, bool keep, qshm_error *err);
/* Checks the whole image, and visits its records as journal_load does. */
qshm_status journal_image_read(int dir_fd, const char *path, journal_visit_fn *visit, void *context,
                               qshm_error *err);
/* The same for the entries of its log, oldest first. */
qshm_status journal_image_read_log(int dir_fd, const char *path, journal_visit_fn *visit,
                                   void *context, qshm_error *err);

/* ---- With the directory to oneself ---- */

/* Makes a copy of an image the directory's whole content, in one atomic step. */
qshm_status journal_install(const struct journal_options *options, int image_dir_fd,
                            const char *path, qshm_error *err);
/* Keeps each record that can still be read, and moves the originals to a new subdirectory. */
qshm_status journal_salvage(const struct journal_options *options, qshm_note_fn *report,
                            void *context, qshm_error *err);
/* The same, but the map is that of `image`, in the directory, and so is a part of the log. */
qshm_status journal_salvage_log(const struct journal *journal, const char *image,
                                qshm_note_fn *report, void *context, qshm_error *err);
/* Whether one of the above has replaced the files, and they have not been loaded since. No
 * `journal_shared` goes with them then. */
bool journal_is_replaced(const struct journal_options *options);
/* Removes the journal's files, and no others. */
qshm_status journal_erase(const struct journal_options *options, qshm_error *err);

/* Checks the files while the store runs, and that they hold all that `journal` has flushed. */
qshm_status journal_verify(struct journal *journal, qshm_error *err);

#endif
