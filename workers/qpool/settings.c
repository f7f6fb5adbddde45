/* settings.c - reads and checks the options, before anything is created. */
#include "settings.h"

#include "cli/attach.h"
#include "cli/message.h"
#include "cli/suggest.h"
#include "cli/text.h"
#include "qshm_pool.h"

#include <ctype.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define DAY_MS (24 * 3600 * 1000L)

static const char usage[] =
    "Usage: qpool [OPTION]...\n"
    "Runs a store's commands in a pool of worker processes.\n"
    "\n"
    "      --store DIR           the store ($QSHM_STORE, else the default); created if need be\n"
    "  -w, --workers N           workers that are always there (4)\n"
    "      --max-workers N       grow up to this while all are busy (64)\n"
    "      --shrink-after TIME   shrink when further workers were not needed for this long (5s)\n"
    "      --queue NAME          serve this queue (commands); may be repeated\n"
    "      --crontab FILE        keep the jobs of this crontab in the store; SIGHUP reloads it\n"
    "      --system              the crontab has a user column\n"
    "      --on-failure COMMAND  run this shell command when a run fails, times out or crashes\n"
    "      --kill-after TIME     from SIGTERM to SIGKILL, on timeout and cancel (5s)\n"
    "      --log-format FORMAT   text or json, on standard error (text)\n"
    "      --json                the same as --log-format json\n"
    "  -q, --quiet               log neither output nor runs that go well\n"
    "      --log-age TIME        how long the output of runs is kept for `qstat logs` (7d)\n"
    "      --log-size SIZE       and how much room it may take (256M)\n"
    "  -h, --help                show this help\n"
    "      --version             show the version\n"
    "\n"
    "SIGTERM or Ctrl-C stops the pool once its runs have ended. A second one cancels them.\n"
    "\n"
    "Examples:\n"
    "  qpool --workers 4\n"
    "  qpool --queue reports --max-workers 2\n"
    "  qpool --store /dev/shm/jobs --crontab /etc/app.crontab --json\n"
    "  qpool --on-failure 'mail -s \"$QSHM_JOB: $QSHM_OUTCOME\" ops@example.com'\n";

enum {
    MAX_WORKERS = 256,
    SHRINK_AFTER,
    QUEUE,
    CRONTAB,
    SYSTEM,
    ON_FAILURE,
    KILL_AFTER,
    LOG_FORMAT,
    JSON,
    LOG_AGE,
    LOG_SIZE,
    VERSION
};

static const struct option options[] = {
    {"workers", required_argument, NULL, 'w'},
    {"max-workers", required_argument, NULL, MAX_WORKERS},
    {"shrink-after", required_argument, NULL, SHRINK_AFTER},
    {"queue", required_argument, NULL, QUEUE},
    {"crontab", required_argument, NULL, CRONTAB},
    {"system", no_argument, NULL, SYSTEM},
    {"on-failure", required_argument, NULL, ON_FAILURE},
    {"kill-after", required_argument, NULL, KILL_AFTER},
    {"log-format", required_argument, NULL, LOG_FORMAT},
    {"json", no_argument, NULL, JSON},
    {"quiet", no_argument, NULL, 'q'},
    {"log-age", required_argument, NULL, LOG_AGE},
    {"log-size", required_argument, NULL, LOG_SIZE},
    {"help", no_argument, NULL, 'h'},
    {"version", no_argument, NULL, VERSION},
    {0},
};

static uint32_t read_count(const char *option, const char *text)
{
    char *end;
    long count = strtol(text, &end, 10);
    if (*end || count < 1 || count > QSHM_POOL_WORKERS_MAX)
        cli_misuse("%s \"%s\" is no number of workers\nGive a whole number from 1 to %d.", option,
                   text, QSHM_POOL_WORKERS_MAX);
    return (uint32_t)count;
}

static int64_t read_duration(const char *option, const char *text)
{
    int64_t ms;
    qshm_error err;
    if (qshm_parse_duration(text, &ms, &err) != QSHM_OK) {
        cli_prefix_error(&err, "%s", option);
        cli_report(&err);
        exit(EXIT_MISUSE);
    }
    return ms > 0 ? ms : 1;
}

static uint64_t read_size(const char *text)
{
    uint64_t bytes;
    if (!text_read_size(text, &bytes) || !isalpha((unsigned char)text[strlen(text) - 1]))
        cli_misuse("--log-size \"%s\" is no size\nGive a number and a unit, such as 500M or 2G.",
                   text);
    return bytes;
}

static void take_option(settings *chosen, int option, const char *value)
{
    switch (option) {
    case 'w':
        chosen->workers = read_count("--workers", value);
        break;
    case MAX_WORKERS:
        chosen->max_workers = read_count("--max-workers", value);
        break;
    case SHRINK_AFTER:
        chosen->shrink_ms = read_duration("--shrink-after", value);
        break;
    case QUEUE:
        if (chosen->queue_count == QSHM_WORKER_QUEUES_MAX)
            cli_misuse("a pool serves at most %d queues\nRun several.", QSHM_WORKER_QUEUES_MAX);
        chosen->queues[chosen->queue_count++] = value;
        break;
    case CRONTAB:
        if (chosen->crontab)
            cli_misuse("--crontab is given twice\nLoad further files with \"qctl import\".");
        chosen->crontab = value;
        break;
    case SYSTEM:
        chosen->system_crontab = true;
        break;
    case ON_FAILURE:
        chosen->hook = value;
        break;
    case KILL_AFTER:
        chosen->grace_ms = read_duration("--kill-after", value);
        break;
    case LOG_FORMAT:
        chosen->json = !strcasecmp(value, "json");
        if (!chosen->json && strcasecmp(value, "text") != 0)
            cli_misuse("--log-format \"%s\" is unknown\nChoose text or json.", value);
        break;
    case JSON:
        chosen->json = true;
        break;
    case 'q':
        chosen->quiet = true;
        break;
    case LOG_AGE:
        chosen->log_age_ms = read_duration("--log-age", value);
        break;
    case LOG_SIZE:
        chosen->log_bytes = read_size(value);
        break;
    default:
        fputs(option == 'h' ? usage : "qpool " QSHM_VERSION "\n", stdout);
        exit(cli_finish(EXIT_SUCCESS));
    }
}

void settings_read(settings *chosen, int argc, char **argv)
{
    *chosen = (settings){.grace_ms = 5000, .log_age_ms = 7 * DAY_MS};
    chosen->store = cli_store_dir(&argc, argv);
    for (int option; (option = getopt_long(argc, argv, ":w:qh", options, NULL)) != -1;) {
        if (option == '?' || option == ':')
            suggest_option(option, argv, options, "qpool --help");
        take_option(chosen, option, optarg);
    }
    if (optind < argc)
        cli_misuse("unexpected argument \"%s\"\nA crontab is given as --crontab FILE.",
                   argv[optind]);
    if (chosen->max_workers && chosen->workers > chosen->max_workers)
        cli_misuse("--workers %u is more than --max-workers %u\nRaise the one or lower the other.",
                   chosen->workers, chosen->max_workers);
    if (chosen->system_crontab && !chosen->crontab)
        cli_misuse("--system describes a crontab, and there is none\nAdd --crontab FILE.");
    if (!chosen->queue_count)
        chosen->queues[chosen->queue_count++] = "commands";
}
