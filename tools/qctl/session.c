/* session.c - opening, listing and asking.
 *
 * A command that fails must leave no new store, yet only a store can check all of a change. To
 * remove a new store afterwards could take another process's work with it. So where there is no
 * store, the change is first rehearsed on a throwaway one. */
#include "session.h"

#include "cli/progress.h"
#include "cli/suggest.h"
#include "cli/text.h"

#include <ctype.h>
#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define QUEUE_WARNINGS_MAX 5

qshm_store *session_open(const request *asked)
{
    return cli_open(request_dir(asked), QSHM_OPEN_EXISTING);
}

void session_close(qshm_store *store)
{
    cli_hold_stops();
    qshm_close(store);
    cli_allow_stops();
}

int in_child(void (*work)(void *context), int (*finish)(void *context, int status), void *context)
{
    static const int endings[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM};
    sigset_t held, before;
    sigemptyset(&held);
    for (size_t i = 0; i < sizeof endings / sizeof *endings; i++)
        sigaddset(&held, endings[i]);
    fflush(stdout);
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &held, &before);
    pid_t child = fork();
    if (child == 0) {
        sigprocmask(SIG_SETMASK, &before, NULL);
        work(context);
        exit(cli_finish(EXIT_SUCCESS));
    }
    int status = W_EXITCODE(EXIT_FAILURE, 0);
    if (child < 0 || waitpid(child, &status, 0) < 0)
        cli_note("could not start a process: %s", strerror(errno));
    status = finish(context, WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
    sigprocmask(SIG_SETMASK, &before, NULL);
    return status;
}

static bool rehearsing;

void session_check(qshm_status status, qshm_error *err)
{
    if (status == QSHM_EFULL && rehearsing)
        snprintf(err->hint, sizeof err->hint,
                 "First create a store with more room; see \"qctl init --help\".");
    cli_check(status, err);
}

typedef struct rehearsal {
    char *dir;
    bool dry_run;
    change_fn *change;
    void *context;
} rehearsal;

static void rehearse(void *context)
{
    const rehearsal *trial = context;
    qshm_options options = {
        .size = sizeof options, .mode = QSHM_OPEN_NEW, .durability = QSHM_MEMORY};
    qshm_store *store = NULL;
    qshm_error err;
    cli_check(qshm_open(trial->dir, &options, &store, &err), &err);
    if (!trial->dry_run && freopen("/dev/null", "w", stdout))
        cli_mute();
    rehearsing = true;
    trial->change(store, trial->context);
    qshm_close(store);
}

static int end_rehearsal(void *context, int status)
{
    const rehearsal *trial = context;
    qshm_destroy(trial->dir, NULL);
    rmdir(trial->dir);
    return status;
}

/* Returns false if there is no room for it, which creating the real store will explain. */
static bool try_rehearsal(rehearsal *trial)
{
    char dir[] = "/dev/shm/qshm-trial-XXXXXX";
    if (!(trial->dir = mkdtemp(dir)))
        return false;
    int status = in_child(rehearse, end_rehearsal, trial);
    trial->dir = NULL;
    if (status != EXIT_SUCCESS)
        exit(status);
    return true;
}

void session_define(const request *asked, change_fn *change, void *context)
{
    qshm_options options = {.size = sizeof options, .mode = QSHM_OPEN_EXISTING};
    qshm_store *store = NULL;
    qshm_error err;
    qshm_status status = cli_try_open(request_dir(asked), &options, &store, &err);
    if (status == QSHM_ENOSTORE) {
        rehearsal trial = {
            .dry_run = request_has(asked, "dry-run"), .change = change, .context = context};
        if (try_rehearsal(&trial) && trial.dry_run)
            return;
        options.mode = trial.dry_run ? QSHM_OPEN_EXISTING : QSHM_OPEN_OR_CREATE;
        status = cli_try_open(request_dir(asked), &options, &store, &err);
    }
    cli_check(status, &err);
    change(store, context);
    session_close(store);
}

void each_item(qshm_store *store, qshm_subject subject, const qshm_filter *filter, item_fn *each,
               void *context)
{
    qshm_cursor *cursor = NULL;
    qshm_error err;
    cli_check(qshm_list(store, subject, filter, &cursor, &err), &err);
    for (qshm_item item; cli_check(qshm_cursor_next(cursor, &item, &err), &err) == QSHM_OK;)
        each(context, item);
    qshm_cursor_close(cursor);
}

typedef struct key_list {
    qshm_subject subject;
    const char **keys;
    size_t count, room;
} key_list;

static void keep_key(void *context, qshm_item item)
{
    key_list *list = context;
    if (list->count + 1 == list->room)
        list->keys = memcpy(node_alloc((list->room *= 2) * sizeof *list->keys), list->keys,
                            list->count * sizeof *list->keys);
    const char *key = list->subject == QSHM_JOBS        ? item.job->job->key
                      : list->subject == QSHM_TRIGGERS  ? item.trigger->trigger->key
                      : list->subject == QSHM_CALENDARS ? item.calendar->calendar->name
                      : list->subject == QSHM_QUEUES    ? item.queue->name
                                                        : item.group->name;
    list->keys[list->count++] = node_copy(key, strlen(key));
}

static int compare_keys(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

void sort_keys(const char **keys, size_t count)
{
    qsort(keys, count, sizeof *keys, compare_keys);
}

const char **sorted_keys(qshm_store *store, qshm_subject subject, const qshm_filter *filter,
                         size_t *count)
{
    key_list list = {subject, node_alloc(4 * sizeof *list.keys), .room = 4};
    each_item(store, subject, filter, keep_key, &list);
    sort_keys(list.keys, list.count);
    size_t kept = 0; /* a key that is removed and added during the listing may come twice */
    for (size_t i = 0; i < list.count; i++)
        if (!kept || strcmp(list.keys[kept - 1], list.keys[i]) != 0)
            list.keys[kept++] = list.keys[i];
    list.keys[kept] = NULL;
    if (count)
        *count = kept;
    return list.keys;
}

void require(qshm_store *store, qshm_subject subject, const char *key)
{
    qshm_error err;
    qshm_status status = subject == QSHM_JOBS       ? qshm_get_job(store, key, NULL, &err)
                         : subject == QSHM_TRIGGERS ? qshm_get_trigger(store, key, NULL, &err)
                                                    : qshm_get_calendar(store, key, NULL, &err);
    if (status == QSHM_ENOTFOUND) {
        snprintf(err.hint, sizeof err.hint, "\"qstat %ss\" lists those that exist.",
                 qshm_word(QSHM_WORDS_SUBJECT, subject));
        suggest_key(store, subject, key, &err);
    }
    cli_check(status, &err);
}

typedef struct queue_search {
    const char *name;
    int warnings;
} queue_search;

static void warn_of_queue(void *context, qshm_item item)
{
    queue_search *search = context;
    const char *name = item.queue->name;
    if (item.queue->workers || !item.queue->jobs ||
        (search->name && strcmp(search->name, name) != 0) ||
        search->warnings++ >= QUEUE_WARNINGS_MAX)
        return;
    bool usual = strcmp(name, "commands") == 0;
    cli_warn("no worker serves the queue \"%s\", so its jobs will wait\nStart \"qpool%s%s\"%s.",
             name, usual ? "" : " --queue ", usual ? "" : name,
             usual ? "" : ", or the program that has their handler");
}

void warn_if_unserved(qshm_store *store, const char *job)
{
    qshm_job_info *info = NULL;
    if (job && qshm_get_job(store, job, &info, NULL) != QSHM_OK)
        return;
    each_item(store, QSHM_QUEUES, NULL, warn_of_queue,
              &(queue_search){.name = info ? info->job->queue : NULL});
    qshm_free(info);
}

void say(const char *before, const char *key, const char *after)
{
    progress_clear();
    printf("%s ", before);
    text_put(stdout, text_key(key));
    text_put(stdout, after);
    putchar('\n');
}

char ask(const char *question)
{
    char answer[64];
    if (!isatty(STDIN_FILENO))
        return '\0';
    fflush(stdout);
    text_put(stderr, question);
    if (!fgets(answer, sizeof answer, stdin))
        *answer = '\0';
    char letter = (char)tolower((unsigned char)answer[strspn(answer, " \t")]);
    return (char)(letter ? letter : '\n');
}

void confirm(const request *asked, const char *action)
{
    if (request_has(asked, "yes") || request_has(asked, "y"))
        return;
    char *question = cli_format("This will %s in %s. Go on? [y/N] ", action, request_dir(asked));
    char answer = ask(question);
    free(question);
    if (!answer)
        cli_misuse("this would %s in %s\nAdd --yes if that is meant.", action, request_dir(asked));
    if (answer != 'y')
        cli_die("nothing was changed");
}
