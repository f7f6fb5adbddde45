#include "store/script.h"

#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#define SPAN_BYTES (64 << 10)
#define STAGED_COMMON 0 /* the tables of the file */
#define STAGED_STEPS 1

_Static_assert(ACTION_COUNT <= 16, "a step's action has four bits");

void script_free(struct script *script)
{
    msgpack_sbuffer_destroy(&script->bytes);
    free(script->steps);
}

struct appender {
    msgpack_sbuffer *bytes;
    bool failed;
};

static int append(void *context, const char *bytes, size_t length)
{
    struct appender *appender = context;
    appender->failed |= length && msgpack_sbuffer_write(appender->bytes, bytes, length) != 0;
    return 0;
}

/* Adds the request if there is one, else its packed form. */
static qshm_status add(struct script *script, qshm_bytes key, const struct request *request,
                       qshm_bytes packed, qshm_error *err)
{
    if (script->count == script->capacity) {
        size_t capacity = 2 * script->capacity + 16;
        struct step *steps = reallocarray(script->steps, capacity, sizeof *steps);
        if (!steps)
            return fail_memory(err);
        script->steps = steps;
        script->capacity = capacity;
    }
    struct step step = {
        .at = script->bytes.size, .key_length = (uint16_t)key.length, .outcome = QSHM_CHANGED};
    struct appender appender = {&script->bytes, false};
    append(&appender, key.bytes, key.length);
    append(&appender, "", 1);
    if (request) {
        msgpack_packer packer;
        msgpack_packer_init(&packer, &appender, append);
        codec_pack(&packer, &request_shape, request);
        step.action = request->action;
        step.subject = change_subject(request);
    } else {
        append(&appender, packed.bytes, packed.length);
    }
    if (appender.failed) {
        script->bytes.size = step.at;
        return fail_memory(err);
    }
    step.length = (uint32_t)(script->bytes.size - step.at - key.length - 1);
    script->steps[script->count++] = step;
    return QSHM_OK;
}

qshm_status script_add(struct script *script, const struct request *request, qshm_bytes key,
                       qshm_error *err)
{
    return add(script, key, request, (qshm_bytes){0}, err);
}

static qshm_bytes packed_request(const struct script *script, const struct step *step)
{
    return (qshm_bytes){step_key(script, step) + step->key_length + 1, step->length};
}

qshm_status script_prepare(qshm_store *store, const struct script *script, const struct step *step,
                           struct change *change, msgpack_zone *zone, qshm_error *err)
{
    struct request request;
    TRY(codec_unpack(packed_request(script, step), &request_shape, &request, zone, err));
    request.source = script->common.source;
    request.now_ms = script->common.now_ms;
    request.flags |= script->common.flags;
    key_prefetch(store, request.job ? request.job->key : NULL,
                 request.trigger ? request.trigger->key : NULL);
    return change_prepare(store, &request, change, zone, err);
}

size_t script_span(const struct script *script, size_t first)
{
    size_t count = 0, bytes = 0;
    while (first + count < script->count && count < HOLD_CHANGES && bytes < SPAN_BYTES)
        bytes += script->steps[first + count++].length;
    return count;
}

qshm_status script_stage(qshm_store *store, const struct script *script, qshm_error *err)
{
    struct journal_image *image;
    char common[2 * PATH_MAX];
    TRY(journal_image_begin(store->dir_fd, STAGED_FILE, &image, err));
    journal_image_put(image, STAGED_COMMON, bytes_of("common"),
                      codec_pack_into(common, sizeof common, &request_shape, &script->common));
    for (size_t i = 0; i < script->count; i++) {
        journal_image_put(image, STAGED_STEPS,
                          (qshm_bytes){&(uint32_t){htobe32((uint32_t)i)}, sizeof(uint32_t)},
                          packed_request(script, &script->steps[i]));
        mutex_show_progress(&store->header->bulk_lock);
    }
    return journal_image_end(image, true, err);
}

struct reading {
    struct script *script;
    msgpack_zone *zone;
};

static qshm_status read_record(void *context, const struct journal_record *record, qshm_error *err)
{
    struct reading *reading = context;
    struct request *common = &reading->script->common;
    if (record->table == STAGED_STEPS)
        return add(reading->script, bytes_of(""), NULL, record->value, err);
    TRY(codec_unpack(record->value, &request_shape, common, reading->zone, err));
    return common->source ? source_check(common->source, err) : QSHM_OK;
}

qshm_status script_read_staged(qshm_store *store, struct script *script, msgpack_zone *zone,
                               qshm_error *err)
{
    if (faccessat(store->dir_fd, STAGED_FILE, F_OK, AT_EACCESS) && errno == ENOENT)
        return fail(err, QSHM_ECORRUPT, "%s/" STAGED_FILE " is gone", store->dir);
    return journal_image_read(store->dir_fd, STAGED_FILE, read_record,
                              &(struct reading){script, zone}, err);
}
