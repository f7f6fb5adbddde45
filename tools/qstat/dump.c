/* dump.c - the whole store as one map, the same in JSON and in MessagePack, in constant memory. */
#include "commands.h"

#include "cli/data.h"
#include "cli/message.h"
#include "cli/progress.h"
#include "cli/text.h"
#include "describe.h"
#include "list.h"

#include <errno.h>
#include <msgpack.h>
#include <unistd.h>

static const struct {
    const char *name;
    qshm_subject subject;
} sections[] = {{"calendars", QSHM_CALENDARS},
                {"groups", QSHM_GROUPS},
                {"queues", QSHM_QUEUES},
                {"jobs", QSHM_JOBS},
                {"triggers", QSHM_TRIGGERS},
                {"workers", QSHM_WORKERS},
                {"runs", QSHM_RUNS}};
#define SECTION_COUNT (sizeof sections / sizeof *sections)
#define EVERYTHING FILTER(.extra_fires = true)

static void dump_json(view *v, const record *store)
{
    json_writer writer = {0};
    fputs("{\"store\":", stdout);
    json_writer_put(&writer, store);
    json_writer_close(&writer);
    for (size_t i = 0; i < SECTION_COUNT && !v->error.status; i++) {
        printf(",\n\"%s\":", sections[i].name);
        list_json(v, sections[i].subject, EVERYTHING);
    }
    puts(v->error.status ? "" : "}");
}

static void pack_text(msgpack_packer *packer, const char *text)
{
    size_t length = strlen(text);
    if (text_is_utf8(text, length)) {
        msgpack_pack_str_with_body(packer, text, length);
        return;
    }
    json_t *mended = data_string(text);
    msgpack_pack_str_with_body(packer, json_string_value(mended), json_string_length(mended));
    json_decref(mended);
}

static void pack_json(msgpack_packer *packer, const json_t *json)
{
    if (json_is_array(json)) {
        msgpack_pack_array(packer, json_array_size(json));
        for (size_t i = 0; i < json_array_size(json); i++)
            pack_text(packer, json_string_value(json_array_get(json, i)));
        return;
    }
    qshm_bytes packed;
    qshm_error err;
    cli_check(data_from_json(json, &packed, &err), &err);
    packer->callback(packer->data, packed.bytes, packed.length);
    free((void *)packed.bytes);
}

static int write_to_buffer(void *buffer, const char *bytes, size_t length)
{
    if (msgpack_sbuffer_write(buffer, bytes, length) != 0)
        cli_die("out of memory");
    return 0;
}

static void pack_field(msgpack_packer *packer, const field *f)
{
    size_t count = 0;
    msgpack_pack_str_with_body(packer, f->name, strlen(f->name));
    switch (f->kind) {
    case FIELD_NULL:
        msgpack_pack_nil(packer);
        break;
    case FIELD_TEXT:
        pack_text(packer, f->text);
        break;
    case FIELD_NUMBER:
        msgpack_pack_int64(packer, f->number);
        break;
    case FIELD_FLAG:
        (f->number ? msgpack_pack_true : msgpack_pack_false)(packer);
        break;
    case FIELD_WORDS:
        while (f->words[count])
            count++;
        msgpack_pack_array(packer, count);
        for (size_t i = 0; i < count; i++)
            pack_text(packer, f->words[i]);
        break;
    default: {
        json_t *json = cli_must(field_json(f));
        pack_json(packer, json);
        json_decref(json);
    }
    }
}

/* A record is hundreds of small pieces, so it is put together in memory and written at once. */
static void write_record(FILE *out, msgpack_sbuffer *buffer, const record *r)
{
    msgpack_packer packer = {buffer, write_to_buffer};
    msgpack_sbuffer_clear(buffer);
    msgpack_pack_map(&packer, r->count);
    for (size_t i = 0; i < r->count; i++)
        pack_field(&packer, &r->fields[i]);
    fwrite(buffer->data, 1, buffer->size, out);
}

/* An array starts with its length, which a live listing has only at its end. So its items wait in
 * a temporary file. */
typedef struct spool {
    FILE *file;
    msgpack_sbuffer *buffer;
    size_t count;
} spool;

static const char *spool_dir(void)
{
    const char *dir = getenv("TMPDIR");
    return dir && *dir ? dir : P_tmpdir;
}

static _Noreturn void spool_failed(void)
{
    cli_die("could not use a temporary file in %s: %s\nSet TMPDIR to a directory with room.",
            spool_dir(), strerror(errno));
}

static FILE *spool_open(void)
{
    char *path = cli_format("%s/qstat-XXXXXX", spool_dir());
    int fd = mkstemp(path);
    FILE *file = fd >= 0 && unlink(path) == 0 ? fdopen(fd, "w+") : NULL;
    if (!file)
        spool_failed();
    free(path);
    return file;
}

static bool spool_record(void *context, const record *r)
{
    spool *s = context;
    write_record(s->file, s->buffer, r);
    if (++s->count % 4096 == 0)
        progress_show("reading", s->count, 0);
    return !ferror(s->file);
}

static int write_to(void *file, const char *bytes, size_t length)
{
    return fwrite_unlocked(bytes, 1, length, file) == length ? 0 : -1;
}

static void dump_msgpack(view *v, const record *store)
{
    msgpack_sbuffer buffer = {0};
    msgpack_packer out = {stdout, write_to};
    msgpack_pack_map(&out, 1 + SECTION_COUNT);
    pack_text(&out, "store");
    write_record(stdout, &buffer, store);
    for (size_t i = 0; i < SECTION_COUNT && !v->error.status; i++) {
        spool s = {.file = spool_open(), .buffer = &buffer};
        list_each(v, sections[i].subject, EVERYTHING, spool_record, &s);
        if (ferror(s.file) || fseek(s.file, 0, SEEK_SET) != 0)
            spool_failed();
        pack_text(&out, sections[i].name);
        msgpack_pack_array(&out, s.count + !!v->error.status); /* a cut dump must not parse */
        char bytes[65536];
        for (size_t length; (length = fread(bytes, 1, sizeof bytes, s.file)) > 0;)
            fwrite(bytes, 1, length, stdout);
        if (ferror(s.file))
            spool_failed();
        fclose(s.file);
    }
    msgpack_sbuffer_destroy(&buffer);
}

int command_dump(view *v)
{
    if (v->request->msgpack && isatty(STDOUT_FILENO))
        cli_misuse(
            "MessagePack is not for a terminal\nSend it to a file: qstat dump --msgpack > FILE");
    record store = {0};
    describe_store(v, &store);
    (v->request->msgpack ? dump_msgpack : dump_json)(v, &store);
    record_clear(&store);
    return EXIT_SUCCESS;
}
