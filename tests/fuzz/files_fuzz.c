/* files_fuzz.c - any snapshot and journal give a store or an error, and then can be salvaged.
 * The input is a byte of flags, the snapshot's length in two bytes, the snapshot and the journal.
 */
#include "journal/disk.h"
#include "journal/format.h"

#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { KEEP_CHECKSUMS = 1, AS_MEMBER = 2 };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static char dir[PATH_MAX];

static long skip_flushes(const struct disk_call *call, long (*perform)(const struct disk_call *))
{
    return call->action == DISK_SYNC || call->action == DISK_SYNC_DIR ? 0 : perform(call);
}

static int64_t fixed_clock(void *context)
{
    (void)context;
    return INT64_C(1798761600000);
}

static qshm_status open_store(qshm_open_mode mode, qshm_store **store)
{
    qshm_options options = {.size = sizeof options,
                            .mode = mode,
                            .clock = fixed_clock,
                            .jobs = 32,
                            .triggers = 32,
                            .workers = 2,
                            .calendars = 4,
                            .data_bytes = 65536};
    qshm_error err;
    return qshm_open(dir, &options, store, &err);
}

static void remove_segment(qshm_store *store)
{
    qshm_info info = {.size = sizeof info};
    if (store && qshm_get_info(store, &info, NULL) == QSHM_OK && info.segment)
        shm_unlink(info.segment);
    qshm_close(store);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
    (void)status, (void)type, (void)place;
    return remove(path);
}

static void remove_dir(void)
{
    nftw(dir, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}

static void make_store(void)
{
    const char *temporary = getenv("TMPDIR");
    qshm_store *store;
    snprintf(dir, sizeof dir, "%s/qshm-fuzz-XXXXXX", temporary ? temporary : "/tmp");
    disk_hook = skip_flushes;
    if (!mkdtemp(dir) || atexit(remove_dir) || open_store(QSHM_OPEN_NEW, &store) != QSHM_OK)
        abort();
    remove_segment(store);
}

static void mend_checksums(uint8_t *bytes, size_t size, enum file_kind kind)
{
    struct file_header header;
    struct frame frame;
    if (size < JOURNAL_START || header_decode(bytes, kind, &header) == HEADER_NEWER)
        return;
    header_encode(&header, bytes);
    for (size_t at = kind == FILE_JOURNAL ? JOURNAL_START : HEADER_BYTES;
         frame_decode(bytes + at, size - at, &frame); at += frame.size)
        frame_stamp(bytes + at, header.salt, frame.sequence, 0);
}

static void write_file(enum file_kind kind, const uint8_t *data, size_t size, bool mend)
{
    uint8_t *bytes = malloc(size + 1);
    int dir_fd = open(dir, O_RDONLY | O_DIRECTORY);
    int fd = disk_create(dir_fd, kind == FILE_JOURNAL ? JOURNAL_NAME : SNAPSHOT_NAME);
    if (!bytes || fd < 0)
        abort();
    memcpy(bytes, data, size);
    if (mend)
        mend_checksums(bytes, size, kind);
    if (!disk_write(fd, bytes, size, 0))
        abort();
    close(fd);
    close(dir_fd);
    free(bytes);
}

static void list_all(qshm_store *store)
{
    for (qshm_subject subject = QSHM_JOBS; subject <= QSHM_EVENTS; subject++) {
        qshm_cursor *cursor;
        qshm_item item;
        if (qshm_list(store, subject, NULL, &cursor, NULL) != QSHM_OK)
            abort();
        while (qshm_cursor_next(cursor, &item, NULL) == QSHM_OK)
            continue;
        qshm_cursor_close(cursor);
    }
}

static void salvage(void)
{
    qshm_store *store;
    char originals[PATH_MAX + 16];
    if (qshm_salvage(dir, NULL, NULL, NULL) == QSHM_OK) {
        if (open_store(QSHM_OPEN_EXISTING, &store) != QSHM_OK)
            abort();
        remove_segment(store);
    }
    snprintf(originals, sizeof originals, "%s/damaged.1", dir);
    nftw(originals, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size < 3 || (size_t)(data[1] | data[2] << 8) > size - 3)
        return 0;
    if (!dir[0])
        make_store();
    size_t snapshot_size = data[1] | data[2] << 8;
    bool mend = !(data[0] & KEEP_CHECKSUMS), member = data[0] & AS_MEMBER;
    write_file(FILE_SNAPSHOT, data + 3, snapshot_size, mend);
    write_file(FILE_JOURNAL, data + 3 + snapshot_size, size - 3 - snapshot_size, mend);
    qshm_store *store;
    qshm_status status = open_store(member ? QSHM_OPEN_EXISTING : QSHM_OPEN_VIEW, &store);
    if (status == QSHM_OK) {
        list_all(store);
        if (member)
            qshm_compact(store, NULL);
        remove_segment(store);
    } else if (member) {
        salvage();
    }
    return 0;
}
