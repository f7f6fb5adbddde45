/* upkeep.c - the commands that act on a store as a whole. */
#include "cli/progress.h"
#include "cli/text.h"
#include "session.h"
#include "value.h"

static uint32_t slots(const request *asked, const char *option)
{
    const node *value = node_get(asked->options, option);
    return value ? (uint32_t)value_number(value, 1, UINT32_MAX) : 0;
}

static qshm_options settings_of(const request *asked)
{
    const node *durability = node_get(asked->options, "durability");
    const node *data = node_get(asked->options, "data-bytes");
    const node *history = node_get(asked->options, "history");
    const node *history_bytes = node_get(asked->options, "history-bytes");
    return (qshm_options){
        .size = sizeof(qshm_options),
        .progress = progress_show,
        .durability = durability ? value_word(durability, QSHM_WORDS_DURABILITY) : 0,
        .jobs = slots(asked, "jobs"),
        .triggers = slots(asked, "triggers"),
        .workers = slots(asked, "workers"),
        .groups = slots(asked, "groups"),
        .queues = slots(asked, "queues"),
        .calendars = slots(asked, "calendars"),
        .data_bytes = data ? value_bytes(data) : 0,
        .history_ms = history ? value_duration(history, 1) : 0,
        .history_bytes = history_bytes ? value_bytes(history_bytes) : 0,
    };
}

static qshm_info info_of(qshm_store *store)
{
    qshm_info info = {.size = sizeof info};
    qshm_error err;
    cli_check(qshm_get_info(store, &info, &err), &err);
    return info;
}

static void describe_and_close(qshm_store *store, const char *before)
{
    qshm_info info = info_of(store);
    char *rest = cli_format(
        ": room for %s, %s and %s in %s; durability %s", text_count(info.jobs.limit, "job").text,
        text_count(info.triggers.limit, "trigger").text,
        text_count(info.workers.limit, "worker").text, text_size(info.segment_bytes).text,
        qshm_word(QSHM_WORDS_DURABILITY, info.durability));
    say(before, info.dir, rest);
    free(rest);
    session_close(store);
}

static bool differs(uint64_t wanted, qshm_usage usage)
{
    return wanted && wanted != usage.limit;
}

static bool has_settings(qshm_store *store, const qshm_options *wanted)
{
    qshm_info info = info_of(store);
    return !differs(wanted->jobs, info.jobs) && !differs(wanted->triggers, info.triggers) &&
           !differs(wanted->workers, info.workers) && !differs(wanted->groups, info.groups) &&
           !differs(wanted->queues, info.queues) && !differs(wanted->calendars, info.calendars) &&
           wanted->data_bytes <= info.data_bytes.limit && !wanted->history_ms &&
           !wanted->history_bytes && (!wanted->durability || wanted->durability == info.durability);
}

/* It is safe to repeat, but never passes a store off as having settings that it lacks. */
static int init(const request *asked)
{
    qshm_options options = settings_of(asked);
    options.mode = QSHM_OPEN_NEW;
    qshm_store *store = NULL;
    qshm_error err;
    qshm_status status = cli_try_open(request_dir(asked), &options, &store, &err);
    if (status != QSHM_EEXISTS)
        node_check(asked->options, status, &err);
    else if (!has_settings(store = session_open(asked), &options))
        cli_die("a store exists already in %s\nTo change its settings, use \"qctl resize\".",
                request_dir(asked));
    describe_and_close(store,
                       status == QSHM_OK ? "created a store in" : "a store exists already in");
    return EXIT_SUCCESS;
}

static int resize(const request *asked)
{
    if (!asked->options->first)
        cli_misuse("resize needs a new size\nFor example: qctl resize --jobs 100000");
    qshm_options options = settings_of(asked);
    qshm_error err;
    cli_become_owner(request_dir(asked));
    node_check(asked->options, UNSTOPPED(qshm_resize(request_dir(asked), &options, &err)), &err);
    describe_and_close(session_open(asked), "resized the store in");
    return EXIT_SUCCESS;
}

/* The lock may be held meanwhile, so notes wait in memory: a pager must not stall the store. */
static void keep_note(void *notes, const char *text)
{
    text_put(notes, text);
    fputc('\n', notes);
}

static int check(const request *asked)
{
    char *text = NULL;
    size_t length = 0;
    FILE *notes = cli_must(open_memstream(&text, &length));
    qshm_options options = {.size = sizeof options, .mode = QSHM_OPEN_EXISTING};
    qshm_store *store = NULL;
    qshm_error err;
    qshm_status status = QSHM_OK;
    cli_become_owner(request_dir(asked));
    if (request_has(asked, "salvage"))
        status = UNSTOPPED(qshm_salvage(request_dir(asked), keep_note, notes, &err));
    if (status == QSHM_OK)
        status = cli_try_open(request_dir(asked), &options, &store, &err);
    if (status == QSHM_OK)
        status = UNSTOPPED(qshm_check(store, keep_note, notes, &err));
    fclose(notes);
    fwrite(text, 1, length, stdout);
    free(text);
    cli_check(status, &err);
    qshm_info info = info_of(store);
    printf("ok: %s and %s\n", text_count(info.jobs.used, "job").text,
           text_count(info.triggers.used, "trigger").text);
    session_close(store);
    return EXIT_SUCCESS;
}

static int compact(const request *asked)
{
    qshm_store *store = session_open(asked);
    qshm_error err;
    CHANGE(qshm_compact(store, &err), &err);
    say("compacted the store in", request_dir(asked), "");
    session_close(store);
    return EXIT_SUCCESS;
}

static int clear(const request *asked)
{
    qshm_store *store = session_open(asked);
    qshm_error err;
    confirm(asked, "remove every job, trigger and calendar");
    CHANGE(qshm_clear(store, &err), &err);
    say("cleared the store in", request_dir(asked), "");
    session_close(store);
    return EXIT_SUCCESS;
}

static int destroy(const request *asked)
{
    qshm_error err;
    confirm(asked, "delete the store, its history and its logs");
    cli_become_owner(request_dir(asked));
    CHANGE(qshm_destroy(request_dir(asked), &err), &err);
    say("destroyed the store in", request_dir(asked), "");
    return EXIT_SUCCESS;
}

#define SETTINGS                                                                                   \
    "jobs= triggers= workers= groups= queues= calendars= data-bytes= durability= history= "        \
    "history-bytes="
#define SETTINGS_HELP                                                                              \
    "\n  --jobs N               (4096)\n"                                                          \
    "  --triggers N           (twice the jobs)\n"                                                  \
    "  --workers N            (256)\n"                                                             \
    "  --calendars N          (64)\n"                                                              \
    "  --groups N, --queues N, --data-bytes SIZE   (these grow with the jobs)\n"                   \
    "  --durability LEVEL     sync (default) survives a power cut; memory, no reboot\n"            \
    "  --history DURATION     how long runs stay on disk (7d)\n"                                   \
    "  --history-bytes SIZE   how much room they may take there (32MiB)\n\nExample:\n"

const command init_command = {
    .name = "init",
    .aliases = " create ",
    .summary = "Create a store with sizes or a durability of your choice",
    .run = init,
    .options = SETTINGS,
    .help =
        "Usage: qctl init [OPTION...]\nCreates the store. add, import and apply do so too, with "
        "these defaults.\n" SETTINGS_HELP "  qctl init --jobs 100000 --durability memory\n",
};

const command resize_command = {
    .name = "resize",
    .summary = "Change the sizes or the durability of a store",
    .run = resize,
    .options = SETTINGS,
    .help = "Usage: qctl resize OPTION...\nChanges the settings that are given, and loses nothing. "
            "Stop the workers first.\n" SETTINGS_HELP "  qctl resize --jobs 100000\n",
};

const command check_command = {
    .name = "check",
    .aliases = " verify fsck ",
    .summary = "Verify the segment and the files",
    .run = check,
    .options = "salvage",
    .help = "Usage: qctl check [--salvage]\n"
            "Verifies the segment and the files, and exits 1 if it lists any fault.\n"
            "Nothing fires while the segment is checked.\n"
            "\n  --salvage   first keep what can be read of damaged files, and list the loss;\n"
            "              the originals are kept too. Stop the workers first.\n"
            "\nExample:\n  qctl check\n",
};

const command compact_command = {
    .name = "compact",
    .summary = "Fold the journal into the snapshot now",
    .run = compact,
    .help = "Usage: qctl compact\nFolds the journal into the snapshot, while the store runs. The "
            "store does so by\nitself when that is due.\n\nExample:\n  qctl compact\n",
};

const command clear_command = {
    .name = "clear",
    .summary = "Remove every job, trigger and calendar",
    .run = clear,
    .options = "yes y",
    .help = "Usage: qctl clear [--yes]\nRemoves every job, trigger and calendar, and forgets every "
            "pause. The history\nstays. Without --yes it asks first.\n"
            "\nExample:\n  qctl clear --yes\n",
};

const command destroy_command = {
    .name = "destroy",
    .summary = "Delete the store",
    .run = destroy,
    .options = "yes y",
    .help = "Usage: qctl destroy [--yes]\nDeletes the segment, the files and the logs. Stop the "
            "workers first. Without\n--yes it asks first.\n\nExample:\n  qctl destroy --yes\n",
};
