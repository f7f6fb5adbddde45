#include "support/suite.h"

#include <errno.h>
#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define TIMEOUT_SECONDS 120

static Suite *suite;
static char root[PATH_MAX - 16];

void suite_register(const TTest *test, int rounds)
{
    if (!suite)
        suite = suite_create(program_invocation_short_name);
    TCase *own_case = tcase_create(test->name); /* so that CK_RUN_CASE picks one test */
    tcase_set_timeout(own_case, TIMEOUT_SECONDS);
    tcase_add_loop_test(own_case, test, 0, rounds);
    suite_add_tcase(suite, own_case);
}

const char *test_dir(void)
{
    static char dir[PATH_MAX];
    if (!dir[0]) {
        snprintf(dir, sizeof dir, "%s/XXXXXX", root);
        ck_assert_ptr_nonnull(mkdtemp(dir));
    }
    return dir;
}

static int remove_with_segment(const char *path, const struct stat *status, int type,
                               struct FTW *place)
{
    (void)status;
    FILE *file = type == FTW_F && !strcmp(path + place->base, "segment") ? fopen(path, "r") : NULL;
    if (file) {
        char name[128];
        if (fscanf(file, "%127s", name) == 1)
            shm_unlink(name);
        fclose(file);
    }
    remove(path);
    return 0;
}

int main(void)
{
    const char *temporary = getenv("TMPDIR");
    snprintf(root, sizeof root, "%s/qshm-test-XXXXXX", temporary ? temporary : "/tmp");
    if (!mkdtemp(root) || chmod(root, 0711)) {
        perror(root);
        return 1;
    }
    SRunner *runner = srunner_create(suite);
    srunner_run_all(runner, CK_ENV);
    int failed = srunner_ntests_failed(runner) || !srunner_ntests_run(runner);
    srunner_free(runner);
    nftw(root, remove_with_segment, 16, FTW_DEPTH | FTW_PHYS);
    return failed;
}
