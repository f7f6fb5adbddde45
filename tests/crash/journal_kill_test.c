/* Real processes share one journal, and die or stop while they flush and compact. */
#include "base/killpoint.h"
#include "journal/disk.h"
#include "journal/shared.h"
#include "support/files.h"
#include "support/journal_rig.h"
#include "support/suite.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

static struct rig rig;
static int points_left, signal_number;

static void signal_at_nth_point(void)
{
    if (!--points_left)
        raise(signal_number);
}

static pid_t spawn(qshm_status (*work)(void), int nth_point, int signal)
{
    pid_t child = fork();
    ck_assert_int_ge(child, 0);
    if (!child) {
        points_left = nth_point;
        signal_number = signal;
        killpoint_hook = nth_point ? signal_at_nth_point : NULL;
        _exit(work());
    }
    return child;
}

static bool was_killed(pid_t child)
{
    int status;
    ck_assert_int_eq(waitpid(child, &status, 0), child);
    ck_assert(WIFSIGNALED(status) ? WTERMSIG(status) == SIGKILL : !WEXITSTATUS(status));
    return WIFSIGNALED(status);
}

static qshm_status flush_group(void)
{
    for (int i = 0; i < 90; i++) /* outgrows the file */
        rig_step(&rig);
    return rig_flush(&rig, NULL);
}

static qshm_status compact(void)
{
    return journal_compact(rig.journal, 1, true, NULL);
}

static qshm_status heal(void)
{
    rig.memory->must_rotate = true;
    rig.memory->failure = EIO;
    return flush_group();
}

static qshm_status (*const works[])(void) = {flush_group, compact, heal};

TEST_EACH(survivors_carry_on_after_a_death_at_any_point, works)
{
    int nth = 1;
    for (bool killed = true; killed; nth++) {
        for (int deaths = 1; deaths <= 2; deaths++) {
            dir_empty(test_dir());
            rig_open(&rig, test_dir());
            rig_run(&rig, 4, 2); /* so that we hold a descriptor of the first file */
            killed = was_killed(spawn(works[_i], nth, SIGKILL));
            if (deaths == 2)
                was_killed(spawn(works[_i], nth, SIGKILL));
            ck_assert_uint_ge(rig_steps_on_disk(rig.dir), rig.shared->acknowledged);
            rig_run(&rig, 3, 1);
            ck_assert_int_eq(journal_failure(rig.journal), 0);
            ck_assert_uint_eq(rig_steps_on_disk(rig.dir), rig_steps(&rig));
            ck_assert_rig(&rig, journal_verify(rig.journal, &rig.err), QSHM_OK);
            rig_compact(&rig);
            ck_assert_uint_eq(rig_steps_on_disk(rig.dir), rig_steps(&rig));
            ck_assert(!file_exists(rig.dir, "journal.1") && !file_exists(rig.dir, "snapshot.new"));
            rig_close(&rig);
        }
    }
    ck_assert_int_gt(nth, 8);
}

static qshm_status load(void)
{
    return rig_load(&rig);
}

TEST(a_death_at_any_point_of_the_first_load_leaves_an_empty_store)
{
    int nth = 1;
    for (bool killed = true; killed; nth++) {
        dir_empty(test_dir());
        rig_init(&rig, test_dir());
        killed = was_killed(spawn(load, nth, SIGKILL));
        ck_assert_rig(&rig, rig_load(&rig), QSHM_OK);
        rig_run(&rig, 2, 1);
        rig_close(&rig);
        ck_assert_uint_eq(rig_steps_on_disk(test_dir()), 2);
    }
    ck_assert_int_gt(nth, 8);
}

static pid_t given_stopped(qshm_status (*work)(void), int nth_point)
{
    int status;
    pid_t child = spawn(work, nth_point, SIGSTOP);
    ck_assert_int_eq(waitpid(child, &status, WUNTRACED), child);
    ck_assert(WIFSTOPPED(status));
    return child;
}

static void then_error_names(pid_t pid)
{
    char text[32];
    snprintf(text, sizeof text, "process %d ", pid);
    ck_assert_ptr_nonnull(strstr(rig.err.message, text));
}

TEST(a_stopped_flusher_is_named_and_its_death_frees_the_followers)
{
    rig_open(&rig, test_dir());
    pid_t flusher = given_stopped(flush_group, 2), follower = spawn(flush_group, 0, 0);
    rig.journal->options.timeout_ms = 50;
    ck_assert_rig(&rig, rig_flush(&rig, &rig.err), QSHM_EDOUBT);
    then_error_names(flusher);
    ck_assert_int_eq(journal_holder(rig.journal), flusher);
    ck_assert_rig(&rig, journal_compact(rig.journal, 1, true, &rig.err), QSHM_ETIMEOUT);
    then_error_names(flusher);
    kill(flusher, SIGKILL);
    ck_assert(was_killed(flusher) && !was_killed(follower));
    ck_assert_uint_eq(rig_steps_on_disk(rig.dir), 180);
    rig_close(&rig);
}

static void stop_at_the_new_snapshot(void)
{
    if (file_exists(rig.dir, "snapshot.new")) {
        killpoint_hook = NULL;
        raise(SIGSTOP);
    }
}

static qshm_status compact_with_a_stop(void)
{
    killpoint_hook = stop_at_the_new_snapshot;
    return compact();
}

TEST(a_stopped_compactor_holds_up_no_writer)
{
    rig_open(&rig, test_dir());
    rig_run(&rig, 3000, 500);
    ck_assert_int_ne(journal_need(rig.journal), JOURNAL_LEAN);
    pid_t compactor = given_stopped(compact_with_a_stop, 0);
    ck_assert_int_eq(journal_need(rig.journal), JOURNAL_LEAN);
    rig_run(&rig, 10, 1);
    ck_assert_rig(&rig, journal_compact(rig.journal, 1, false, &rig.err), QSHM_OK);
    rig.journal->options.timeout_ms = 50;
    ck_assert_rig(&rig, journal_compact(rig.journal, 1, true, &rig.err), QSHM_ETIMEOUT);
    then_error_names(compactor);
    kill(compactor, SIGCONT);
    ck_assert(!was_killed(compactor));
    ck_assert_uint_eq(rig_steps_on_disk(rig.dir), 3010);
    rig_close(&rig);
}

enum { WRITERS = 8, STEPS_EACH = 100 };
static _Atomic long *flushes;

static long count_slow_flushes(const struct disk_call *call,
                               long (*perform)(const struct disk_call *))
{
    if (call->action != DISK_SYNC)
        return perform(call);
    ++*flushes;
    return usleep(1000);
}

static qshm_status write_steps(void)
{
    qshm_status status = QSHM_OK;
    for (int i = 0; i < STEPS_EACH && status == QSHM_OK; i++) {
        rig_step(&rig);
        status = rig_flush(&rig, NULL);
    }
    return status;
}

TEST(concurrent_processes_share_flushes)
{
    rig_open(&rig, test_dir());
    flushes =
        mmap(NULL, sizeof *flushes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    disk_hook = count_slow_flushes;
    pid_t writers[WRITERS];
    for (int i = 0; i < WRITERS; i++)
        writers[i] = spawn(write_steps, 0, 0);
    for (int i = 0; i < WRITERS; i++)
        ck_assert(!was_killed(writers[i]));
    ck_assert_uint_eq(rig_steps_on_disk(rig.dir), WRITERS * STEPS_EACH);
    ck_assert_int_lt(*flushes, WRITERS * STEPS_EACH * 3 / 4);
    rig_close(&rig);
}

static void *write_and_compact(void *failed)
{
    for (int round = 0; round < 3; round++)
        if (write_steps() || compact())
            return failed;
    return NULL;
}

TEST(threads_share_a_handle)
{
    rig_open(&rig, test_dir());
    pthread_t threads[4];
    for (int i = 0; i < 4; i++)
        ck_assert_int_eq(pthread_create(&threads[i], NULL, write_and_compact, &rig), 0);
    for (int i = 0; i < 4; i++) {
        void *failed;
        pthread_join(threads[i], &failed);
        ck_assert_ptr_null(failed);
    }
    ck_assert_uint_eq(rig_steps_on_disk(rig.dir), 4 * 3 * STEPS_EACH);
    rig_close(&rig);
}

static qshm_status write_after_reusing_the_descriptor(void)
{
    int reused =
        dup2(open(path_in(rig.dir, "other"), O_RDWR | O_CREAT, 0600), rig.journal->file.fd);
    return write_steps() || fcntl(reused, F_GETFD) < 0 ? QSHM_ESYSTEM : QSHM_OK;
}

TEST(a_child_does_not_trust_an_inherited_descriptor)
{
    rig_open(&rig, test_dir());
    rig_run(&rig, 1, 1);
    ck_assert(!was_killed(spawn(write_after_reusing_the_descriptor, 0, 0)));
    ck_assert_uint_eq(file_used(rig.dir, "other"), 0);
    ck_assert_uint_eq(rig_steps_on_disk(rig.dir), 1 + STEPS_EACH);
    rig_close(&rig);
}

static qshm_status churn(void)
{
    for (;;) {
        rig_step(&rig);
        if (rig_flush(&rig, NULL) || (rig_steps(&rig) % 4 == 0 && compact()))
            return QSHM_ESYSTEM;
    }
}

TEST(readers_cope_with_compactions_and_deaths_under_them)
{
    rig_open(&rig, test_dir());
    pid_t writers[3];
    for (int i = 0; i < 3; i++)
        writers[i] = spawn(churn, 0, 0);
    const char *image = path_in(rig.dir, "image");
    for (int round = 0; round < 300; round++) {
        uint64_t acknowledged = rig.shared->acknowledged;
        ck_assert_uint_ge(rig_steps_in_map(&rig), acknowledged);
        ck_assert_rig(&rig, journal_verify(rig.journal, &rig.err), QSHM_OK);
        if (round % 5)
            continue;
        ck_assert_rig(&rig, journal_backup(rig.journal, 1, AT_FDCWD, image, &rig.err), QSHM_OK);
        kill(writers[round % 3], SIGKILL);
        ck_assert(was_killed(writers[round % 3]));
        writers[round % 3] = spawn(churn, 0, 0);
    }
    for (int i = 0; i < 3; i++) {
        kill(writers[i], SIGKILL);
        ck_assert(was_killed(writers[i]));
    }
    rig_run(&rig, 1, 1);
    ck_assert_uint_eq(rig_steps_on_disk(rig.dir), rig_steps(&rig));
    rig_close(&rig);
}
