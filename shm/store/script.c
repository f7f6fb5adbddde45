#include "store/script.h"

#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#define SPAN_BYTES (64 << 10)
#define USUAL_STEP_BYTES (2 * KEY_ROOM)
#define STAGED_COMMON 0 /* the tables of the file */
#define STAGED_STEPS 1

_Static_assert(ACTION_COUNT <= 16, "a step's action has four bits");

void script_free(struct script *script)
{
    free(script->bytes);
    free(script->steps);
}

/* Makes room for one more step, of at least so many bytes. */
static bool make_room(struct script *script, size_t length)
{
    if (script->count == script->capacity) {
        size_t capacity = 2 * script->capacity + 16;
        struct step *steps = reallocarray(script->steps, capacity, sizeof *steps);
        if (!steps)
            return false;
        script->steps = steps;
        script->capacity = capacity;
    }
    if (length > script->size - script->used) {
        size_t size = 2 * script->size + length;
        char *bytes = realloc(script->bytes, size);
        if (!bytes)
            return false;
        script->bytes = bytes;
        script->size = size;
    }
    return true;
}

/* For a request that already lies where the next step's does. */
static struct step *close_step(struct script *script, qshm_bytes key, size_t length)
{
    struct step *step = &script->steps[script->count++];
    *step = (struct step){script->used, (uint32_t)length, (uint16_t)key.length,
                          .outcome = QSHM_CHANGED};
    *(char *)mempcpy(script->bytes + script->used, key.bytes, key.length) = 0;
    script->used += key.length + 1 + length;
    return step;
}

qshm_status script_add(struct script *script, const struct request *request, qshm_bytes key,
                       qshm_error *err)
{
    qshm_bytes packed = {0};
    for (size_t wanted = USUAL_STEP_BYTES; !packed.bytes;
         wanted = script->size - script->used + 1) {
        if (!make_room(script, wanted))
            return fail_memory(err);
        size_t at = script->used + key.length + 1;
        packed = codec_pack_into(script->bytes + at, script->size - at, &request_shape, request);
    }
    struct step *step = close_step(script, key, packed.length);
    step->action = request->action;
    step->subject = change_subject(request);
    return QSHM_OK;
}

static qshm_status add_packed(struct script *script, qshm_bytes packed, qshm_error *err)
{
    if (!make_room(script, 1 + packed.length))
        return fail_memory(err);
    if (packed.length)
        memcpy(script->bytes + script->used + 1, packed.bytes, packed.length);
    close_step(script, bytes_of(""), packed.length);
    return QSHM_OK;
}

static qshm_bytes packed_request(const struct script *script, const struct step *step)
{
    return (qshm_bytes){step_key(script, step) + step->key_length + 1, step->length};
}

qshm_status script_prepare(qshm_store *store, const struct script *script, const struct step *step,
                           struct change *change, msgpack_zone *zone, qshm_error *err)
{
    struct request request;
    TRY(codec_unpack_whole(packed_request(script, step), &request_shape, &request, zone, err));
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
        return add_packed(reading->script, codec_if_whole(record->value), err);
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
