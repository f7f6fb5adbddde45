/* The simulated disk of the power-cut tests sees only the journal's wish to flush. Here the system
 * calls themselves are watched, those for the store's directory and its settings too. */
#include "store/hold.h"
#include "store/trigger.h"
#include "support/given.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The last part of each path that was flushed, in order, each between spaces. */
static char flushed[4096] = " ";

static int note_and_flush(long call, int fd)
{
    char path[PATH_MAX] = "";
    size_t used = strlen(flushed);
    if (readlink(given_text("/proc/self/fd/%d", fd), path, sizeof path - 1) > 0)
        snprintf(flushed + used, sizeof flushed - used, "%s ", strrchr(path, '/') + 1);
    return (int)syscall(call, fd);
}

int fsync(int fd)
{
    return note_and_flush(SYS_fsync, fd);
}

int fdatasync(int fd)
{
    return note_and_flush(SYS_fdatasync, fd);
}

static void then_flushed(const char *names)
{
    ck_assert_msg(strstr(flushed, given_text(" %s ", names)), "not %s, but:%s", names, flushed);
}

TEST(a_new_store_flushes_each_file_and_then_its_name)
{
    the.durability = QSHM_SYNC;
    given_store(NULL);
    then_flushed(strrchr(test_dir(), '/') + 1);
    then_flushed("snapshot.new store");
    then_flushed("journal.new store");
    then_flushed("settings.new store");
    when_destroyed();
}

STORE_TEST(a_change_a_start_and_an_end_each_flush_once_unless_in_memory)
{
    const char *expected = the.durability == QSHM_SYNC ? " journal " : " ";
    flushed[1] = '\0';
    ADD(JOB("g/j"), ONCE(NULL, 0));
    ck_assert_str_eq(flushed, expected);
    flushed[1] = '\0';
    const qshm_run *run = when_claimed();
    ck_assert_str_eq(flushed, expected);
    flushed[1] = '\0';
    COMPLETE(run);
    ck_assert_str_eq(flushed, expected);
}

TEST(a_refusal_flushes_the_change_of_another_that_it_rests_on)
{
    struct key key;
    struct txn txn;
    the.durability = QSHM_SYNC;
    given_store(NULL);
    ADD(JOB("g/j"), ONCE(NULL, 0));
    flushed[1] = '\0';
    OK(key_parse("g/j", "trigger", &key, &the.err));
    OK(hold_begin(the.store, &txn, HOLD_BULK, &the.err));
    trigger_remove(&txn, trigger_find(the.store, &key));
    OK(hold_end(&txn, QSHM_OK, &the.err));
    ck_assert_str_eq(flushed, " ");
    GIVES(QSHM_ENOTFOUND, qshm_remove_trigger(the.store, "g/j", &the.err));
    ck_assert_str_eq(flushed, " journal ");
    when_destroyed();
}
