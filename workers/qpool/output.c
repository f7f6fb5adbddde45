/* output.c - bounds what one run adds to the log, and what all runs keep on disk. */
#include "output.h"

#include "basics.h"

#include <errno.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define LOGGED_MAX (1024 * 1024UL) /* of each run */
#define DEFAULT_BYTES (256 * 1024 * 1024UL)
#define EXPIRY_ROUND_MS 3600000

static const char *dir;
static int64_t age_limit_ms;
static uint64_t byte_limit;
static _Atomic uint64_t *unpruned_bytes; /* shared by the pool's processes */

void output_configure(const char *store_dir, int64_t max_age_ms, uint64_t max_bytes)
{
    dir = store_dir;
    age_limit_ms = max_age_ms;
    byte_limit = max_bytes ?: DEFAULT_BYTES;
    struct statvfs disk;
    if (!max_bytes && statvfs(dir, &disk) == 0 && disk.f_blocks)
        byte_limit = MIN(byte_limit, disk.f_blocks * disk.f_frsize / 4);
    void *page = mmap(NULL, sizeof *unpruned_bytes, PROT_READ | PROT_WRITE,
                      MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    unpruned_bytes = cli_must(page == MAP_FAILED ? NULL : page);
}

/* What may be written before the next pruning, which leaves room for it. */
static uint64_t slack_bytes(void)
{
    return byte_limit / 8;
}

static void prune(void)
{
    if (!runlog_prune(dir, time(NULL) * 1000 - age_limit_ms, byte_limit - slack_bytes()))
        log_note(NULL, "could not prune %s/logs: %s", dir, strerror(errno));
}

void output_expire(void)
{
    static int64_t due_ms;
    int64_t now_ms = monotonic_ms();
    if (now_ms >= due_ms) {
        due_ms = now_ms + MIN(age_limit_ms / 8, EXPIRY_ROUND_MS);
        prune();
    }
}

void output_open(run_output *output, const run_label *run, const char *helper)
{
    output->run = run;
    output->helper = helper;
    output->file_failed = false;
    output->logged = output->line_length = 0;
    runlog_init(&output->file, dir, run->job, run->id, run->started_ms);
}

static void log_line(run_output *output)
{
    size_t length = output->line_length;
    output->line_length = 0;
    if (length && output->line[length - 1] == '\r')
        length--;
    if (output->helper) {
        log_note(output->run, "%s: %.*s", output->helper, (int)length, output->line);
        output->logged += sizeof output->line;
    } else {
        output->logged += log_output(output->run, output->line, length);
    }
    if (output->logged >= LOGGED_MAX)
        log_note(output->run, "further output is cut from this log");
}

static void log_lines(run_output *output, const char *bytes, size_t length)
{
    for (size_t i = 0; i < length && output->logged < LOGGED_MAX; i++) {
        size_t room = sizeof output->line - output->line_length;
        bool starts_character = (bytes[i] & 0xc0) != 0x80;
        if (bytes[i] == '\n' || room < (starts_character ? 4 : 1))
            log_line(output);
        if (bytes[i] != '\n')
            output->line[output->line_length++] = bytes[i];
    }
}

void output_add(run_output *output, const char *bytes, size_t length)
{
    if (!output->helper && !output->file_failed && !runlog_write(&output->file, bytes, length)) {
        output->file_failed = true;
        log_note(output->run, "could not keep its output in %s/logs: %s", dir, strerror(errno));
    }
    if (output->helper || log_wants_output())
        log_lines(output, bytes, length);
}

void output_close(run_output *output)
{
    if (output->line_length && output->logged < LOGGED_MAX)
        log_line(output);
    runlog_close(&output->file);
    uint64_t bytes = runlog_disk_bytes(&output->file);
    if (bytes && atomic_fetch_add(unpruned_bytes, bytes) + bytes > slack_bytes() &&
        atomic_exchange(unpruned_bytes, 0) > slack_bytes())
        prune();
}

void output_copy(const run_label *run, int fd)
{
    runlog file;
    char bytes[16384];
    runlog_init(&file, dir, run->job, run->id, run->started_ms);
    for (ssize_t length; (length = runlog_read(&file, bytes, sizeof bytes)) > 0;)
        if (write(fd, bytes, (size_t)length) != length)
            break;
    runlog_close(&file);
}
