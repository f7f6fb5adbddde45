#include "support/journal_rig.h"

#include "base/hash.h"
#include "journal/shared.h"

#include <check.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define KEYS 24
#define STEP_BITS 24
#define VALUE_LIMIT (256 << 10)

size_t rig_value_max = 900;

static unsigned put_key(uint64_t step)
{
    return hash_mix(step) % KEYS;
}

static unsigned deleted_key(uint64_t step)
{
    return hash_mix(~step) % KEYS;
}

static unsigned table_of(unsigned key)
{
    return (unsigned[]){1, 5, JOURNAL_TABLES - 1}[key % 3];
}

/* Each key's bytes are in three tables. */
static qshm_bytes key_bytes(unsigned key)
{
    return (qshm_bytes){"abcdefgh", key / 3};
}

static qshm_bytes value_of(uint64_t step)
{
    static _Thread_local unsigned char value[VALUE_LIMIT];
    size_t length = 1 + hash_mix(step + 77) % rig_value_max;
    memset(value, (int)(1 + step % 255), length);
    return (qshm_bytes){value, length};
}

void rig_init(struct rig *rig, const char *dir)
{
    *rig = (struct rig){0};
    snprintf(rig->dir, sizeof rig->dir, "%s", dir);
    mkdir(dir, 0700);
    rig->options = (struct journal_options){
        .dir_fd = open(dir, O_RDONLY | O_DIRECTORY), .dir = rig->dir, .timeout_ms = 60000};
    ck_assert_int_ge(rig->options.dir_fd, 0);
}

static void *shared_memory(size_t size)
{
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    ck_assert(memory != MAP_FAILED);
    return memory;
}

static void unload(struct rig *rig)
{
    journal_close(rig->journal);
    rig->journal = NULL;
    if (rig->shared) {
        munmap(rig->shared, sizeof *rig->shared);
        munmap(rig->memory, journal_shared_size());
    }
    rig->shared = NULL;
}

struct found {
    uint64_t steps;
    uint64_t hashes[KEYS]; /* 0 for a key that is not there */
    unsigned table;
    bool wrong;
};

static qshm_status find(void *context, const struct journal_record *record, qshm_error *err)
{
    (void)err;
    struct found *found = context;
    found->wrong |= record->table < found->table;
    found->table = record->table;
    if (!record->table && record->value.length == sizeof found->steps) {
        found->wrong |= found->steps != 0;
        memcpy(&found->steps, record->value.bytes, sizeof found->steps);
        return QSHM_OK;
    }
    unsigned key = 0;
    while (key < KEYS && (table_of(key) != record->table || key / 3 != record->key.length))
        key++;
    if (key == KEYS || found->hashes[key])
        found->wrong = true;
    else
        found->hashes[key] = hash_bytes(0, record->value.bytes, record->value.length);
    return QSHM_OK;
}

qshm_status rig_load(struct rig *rig)
{
    unload(rig);
    rig->shared = shared_memory(sizeof *rig->shared);
    rig->memory = shared_memory(journal_shared_size());
    mutex_init(&rig->shared->lock);
    struct found found = {0};
    qshm_status status = journal_load(&rig->options, rig->memory, find, &found, &rig->err);
    rig->shared->committed = rig->shared->acknowledged = found.steps;
    return status ? status : journal_open(&rig->options, rig->memory, &rig->journal, &rig->err);
}

void rig_open(struct rig *rig, const char *dir)
{
    rig_init(rig, dir);
    ck_assert_rig(rig, rig_load(rig), QSHM_OK);
}

void rig_abandon(struct rig *rig)
{
    rig->journal->file.mark = 0;
    unload(rig);
}

void rig_close(struct rig *rig)
{
    unload(rig);
    close(rig->options.dir_fd);
}

static uint64_t steps_of(uint64_t committed)
{
    return committed & ((1 << STEP_BITS) - 1);
}

uint64_t rig_steps(const struct rig *rig)
{
    return steps_of(rig->shared->committed);
}

static uint64_t head_of(const struct rig *rig)
{
    return rig->shared->committed >> STEP_BITS;
}

static void lock(struct rig *rig)
{
    if (mutex_lock(&rig->shared->lock, 60000, "the rig", NULL))
        abort();
    journal_publish(rig->journal, head_of(rig));
}

void rig_begin(struct rig *rig, struct journal_frame *frame)
{
    for (lock(rig); journal_room(rig->journal, head_of(rig)) < JOURNAL_FRAME_MAX; lock(rig)) {
        mutex_unlock(&rig->shared->lock);
        if (rig_flush(rig, NULL))
            abort();
    }
    journal_frame_begin(rig->journal, head_of(rig), frame);
}

static void commit(struct rig *rig, struct journal_frame *frame, uint64_t steps)
{
    rig->shared->committed = journal_frame_end(frame) << STEP_BITS | steps;
    journal_publish(rig->journal, head_of(rig));
    mutex_unlock(&rig->shared->lock);
}

void rig_end(struct rig *rig, struct journal_frame *frame)
{
    commit(rig, frame, rig_steps(rig));
}

void rig_step(struct rig *rig)
{
    struct journal_frame frame;
    rig_begin(rig, &frame);
    uint64_t step = rig_steps(rig) + 1;
    qshm_bytes number = {&step, sizeof step};
    journal_put(&frame, 0, rig_text("steps"), number);
    journal_put(&frame, table_of(put_key(step)), key_bytes(put_key(step)), value_of(step));
    journal_delete(&frame, table_of(deleted_key(step)), key_bytes(deleted_key(step)));
    journal_log(&frame, (qshm_bytes){&"0123456"[step % RIG_LOG_KEYS], 1}, step, 1, number);
    journal_put(&frame, 0, rig_text("steps"), number);
    commit(rig, &frame, step);
}

qshm_status rig_flush(struct rig *rig, qshm_error *err)
{
    lock(rig);
    uint64_t committed = rig->shared->committed, steps = steps_of(committed);
    mutex_unlock(&rig->shared->lock);
    qshm_status status = journal_flush(rig->journal, committed >> STEP_BITS, err);
    for (uint64_t seen = rig->shared->acknowledged; status == QSHM_OK && seen < steps;)
        if (atomic_compare_exchange_weak(&rig->shared->acknowledged, &seen, steps))
            break;
    return status;
}

void rig_run(struct rig *rig, int steps, int group)
{
    for (int step = 1; step <= steps; step++) {
        rig_step(rig);
        if (step % group == 0 || step == steps)
            ck_assert_rig(rig, rig_flush(rig, &rig->err), QSHM_OK);
    }
}

void rig_compact(struct rig *rig)
{
    ck_assert_rig(rig, journal_compact(rig->journal, 1, true, &rig->err), QSHM_OK);
}

uint64_t rig_steps_in_map(struct rig *rig)
{
    struct found found = {0};
    ck_assert_rig(rig, journal_load(&rig->options, NULL, find, &found, &rig->err), QSHM_OK);
    ck_assert(!found.wrong);
    for (unsigned key = 0; key < KEYS; key++) {
        uint64_t step = found.steps, expected = 0;
        while (step && put_key(step) != key && deleted_key(step) != key)
            step--;
        if (step && deleted_key(step) != key) {
            qshm_bytes value = value_of(step);
            expected = hash_bytes(0, value.bytes, value.length);
        }
        if (found.hashes[key] != expected)
            ck_abort_msg("key %u is wrong after %d steps", key, (int)found.steps);
    }
    return found.steps;
}

static void expect_log(struct rig *rig, const qshm_bytes *key, int64_t step, int stride)
{
    struct journal_log_cursor *cursor;
    ck_assert_rig(rig, journal_log_open(&rig->options, key, UINT64_MAX, &cursor, &rig->err),
                  QSHM_OK);
    qshm_bytes value;
    for (; step > 0; step -= stride)
        if (journal_log_next(cursor, &value, &rig->err) || memcmp(value.bytes, &step, 8) != 0)
            ck_abort_msg("the log lacks step %d: %s", (int)step, rig->err.message);
    ck_assert_rig(rig, journal_log_next(cursor, &value, &rig->err), QSHM_NONE);
    journal_log_close(cursor);
}

uint64_t rig_steps_on_disk(const char *dir)
{
    struct rig rig;
    rig_init(&rig, dir);
    int64_t steps = (int64_t)rig_steps_in_map(&rig);
    expect_log(&rig, NULL, steps, 1);
    expect_log(&rig, &(qshm_bytes){"0", 1}, steps - steps % RIG_LOG_KEYS, RIG_LOG_KEYS);
    rig_close(&rig);
    return (uint64_t)steps;
}
