/* next.c - qctl next: what a schedule means, and when it fires. */
#include "cli/text.h"
#include "definition.h"
#include "session.h"
#include "value.h"

#include <inttypes.h>
#include <string.h>
#include <time.h>

#define TIMES_MAX 1000000

static void write_time(int64_t ms, const char *zone, int64_t now)
{
    char text[40], weekday[8] = "";
    qshm_error err;
    cli_check(qshm_format_time(ms, zone, text, sizeof text, &err), &err);
    struct tm day = {0};
    if (strptime(text, "%Y-%m-%d", &day))
        strftime(weekday, sizeof weekday, "%a", &day);
    printf("%s %s  %s%s%s\n", weekday, text, ms < now ? "" : "in ",
           text_rough_duration(ms - now).text, ms < now ? " ago" : "");
}

/* Only a calendar needs the store. The caller frees the result with qshm_free. */
static qshm_calendar_info *fetch_calendar(const request *asked, const char *name)
{
    qshm_store *store = cli_open(request_dir(asked), QSHM_OPEN_VIEW);
    qshm_calendar_info *info = NULL;
    qshm_error err;
    require(store, QSHM_CALENDARS, name);
    cli_check(qshm_get_calendar(store, name, &info, &err), &err);
    qshm_close(store);
    return info;
}

static qshm_trigger trigger_of(const request *asked, int64_t now)
{
    if (asked->count && request_has(asked, "cron"))
        cli_misuse("there are two expressions\nGive one, in quotes: '0 9 * * *'");
    if (asked->count)
        node_append(asked->options, node_new(NODE_SCALAR, "cron", asked->operands[0]));
    form given = {.table = trigger_fields};
    form_fill(asked->options, &given, 1);
    if (!given.any)
        cli_misuse("next needs an expression\nFor example: qctl next '0 9 * * MON-FRI'");
    qshm_trigger trigger = define_trigger(&given, asked->options);
    const node *from = node_get(asked->options, "from");
    if (from && trigger.start_ms)
        node_die(from, "the schedule has a start of its own\nKeep one of the two.");
    if (!trigger.start_ms) /* an expression's fires come strictly after that time */
        trigger.start_ms = (from ? value_time(from, trigger.zone) : now) + !!trigger.cron;
    return trigger;
}

static int next(const request *asked)
{
    int64_t now = wall_ms();
    qshm_trigger trigger = trigger_of(asked, now);
    const node *limit = node_get(asked->options, "n");
    size_t max = limit ? (size_t)value_number(limit, 1, TIMES_MAX) : 5, count = 0;
    char words[1024], hint[sizeof words];
    qshm_error err;
    qshm_trigger described = trigger;
    described.start_ms = trigger.cron ? 0 : trigger.start_ms;
    node_check(asked->options, qshm_describe(&described, words, hint, sizeof words, &err), &err);
    int64_t *times = node_alloc(max * sizeof *times);
    qshm_calendar_info *calendar =
        trigger.calendar ? fetch_calendar(asked, trigger.calendar) : NULL;
    qshm_status status = QSHM_OK;
    if (trigger.kind != QSHM_BOOT && trigger.kind != QSHM_AFTER)
        status =
            qshm_preview(&trigger, calendar ? calendar->calendar : NULL, times, max, &count, &err);
    qshm_free(calendar);
    node_check(asked->options, status, &err);
    if (*hint)
        cli_warn("%s", hint);
    if (request_has(asked, "json")) {
        putchar('[');
        for (size_t i = 0; i < count; i++)
            printf("%s%" PRId64, i ? ", " : "", times[i]);
        puts("]");
        return EXIT_SUCCESS;
    }
    text_put(stdout, words);
    putchar('\n');
    for (size_t i = 0; i < count; i++)
        write_time(times[i], trigger.zone, now);
    return EXIT_SUCCESS;
}

const command next_command = {
    .name = "next",
    .summary = "Say what a schedule means, and list its next fires",
    .run = next,
    .options = "from= n= json",
    .fields = {trigger_fields},
    .most = 1,
    .help = "Usage: qctl next EXPR [--tz ZONE] [--from TIME] [-n N] [--json]\n"
            "EXPR has five fields for Unix cron, and six or seven for Quartz. The schedule\n"
            "options of \"qctl add\" may stand in its place. Only --calendar needs a store.\n"
            "\n  --tz ZONE         such as Europe/Berlin (default: the local zone)\n"
            "  --from TIME       list the fires after this time (default: now)\n"
            "  -n N              how many (5)\n"
            "  --calendar NAME   leave out what this calendar excludes\n"
            "  --json            an array of Unix milliseconds\n"
            "\nExamples:\n"
            "  qctl next '30 2 * * MON-FRI' --tz Europe/Berlin\n"
            "  qctl next '0 0 12 L * ?' --from '2030-01-01 00:00' -n 12 --json\n"
            "  qctl next --every 2h --between 09:00-17:00 --weekdays mon-fri\n",
};
