/* reader.h - reads one snapshot or journal, and hands out nothing that has not been checked. */
#ifndef QSHM_JOURNAL_READER_H
#define QSHM_JOURNAL_READER_H

#include "journal/format.h"

#define DAMAGE_HINT "Run \"qctl check --salvage\" to keep what can be read, or restore a backup."

struct reader {
    const char *dir;  /* for messages; NULL for an image, */
    const char *path; /* which has this */
    char name[FILE_NAME_BYTES];
    const uint8_t *bytes;
    size_t size;
    struct file_header header;
    uint64_t mark;
};

/* A place between two frames. */
struct place {
    size_t offset;
    uint64_t sequence;
};

/* Maps a file of the store; QSHM_NONE if it is not there. Whatever this returns, close the reader.
 * After QSHM_ECORRUPT it has the file's bytes, but no header. */
qshm_status reader_open(struct reader *reader, const struct journal_options *options,
                        const char *name, enum file_kind kind, qshm_error *err);
qshm_status reader_open_image(struct reader *reader, int dir_fd, const char *path, qshm_error *err);
void reader_close(struct reader *reader);
/* Reads the whole file in, so that a bad sector gives an error here and no SIGBUS later. */
qshm_status reader_fetch(const struct reader *reader, qshm_error *err);
/* Returns QSHM_ECORRUPT, and names the file and the offset. */
qshm_status reader_damaged(const struct reader *reader, size_t offset, const char *what,
                           qshm_error *err);

/* Takes the frame at `place`, which must be intact, in sequence, and a filter only if `filter`. */
qshm_status reader_take(const struct reader *reader, struct place *place, bool filter,
                        struct frame *frame, qshm_error *err);
/* Reads the prefix of the frame at `offset`, and leaves its checksum alone. */
qshm_status reader_peek(const struct reader *reader, size_t offset, struct frame *frame,
                        qshm_error *err);
qshm_status reader_visit(const struct reader *reader, const struct frame *frame, change_fn *visit,
                         void *context, qshm_error *err);
/* Finds the first intact frame that starts at or after `*offset`. */
bool reader_search(const struct reader *reader, uint32_t salt, size_t *offset, struct frame *frame);
/* Where the zeros start that the file ends with. */
size_t reader_used(const struct reader *reader);

/* Visits the puts, whose tables rise, and then the log. */
qshm_status reader_walk_snapshot(const struct reader *reader, change_fn *visit, void *context,
                                 qshm_error *err);

struct journal_end {
    struct place place;
    size_t last_flush; /* the offset from which frames are not known to be on disk */
};

/* Visits the changes up to the first frame of `successor` or, if NULL, up to a torn tail. */
qshm_status reader_walk_journal(const struct reader *reader, const struct reader *successor,
                                change_fn *visit, void *context, struct journal_end *end,
                                qshm_error *err);
/* The filter that a journal keeps for the one before it. */
qshm_status reader_journal_filter(const struct reader *reader, struct frame *filter,
                                  qshm_error *err);

#endif
