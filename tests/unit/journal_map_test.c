/* The map, its ring, compaction and images, with nothing going wrong. */
#include "journal/crc32c.h"
#include "support/files.h"
#include "support/journal_rig.h"
#include "support/suite.h"

#include <fcntl.h>
#include <msgpack.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static struct rig rig;
static char large[JOURNAL_FRAME_MAX];

static qshm_status count_record(void *context, const struct journal_record *record, qshm_error *err)
{
    (void)record, (void)err;
    ++*(int *)context;
    return QSHM_OK;
}

static int records_on_disk(void)
{
    int count = 0;
    ck_assert_rig(&rig, journal_load(&rig.options, NULL, count_record, &count, &rig.err), QSHM_OK);
    return count;
}

TEST(both_checksums_give_the_standard_value)
{
    ck_assert_uint_eq(crc32c(0, "123456789", 9), 0xe3069283);
    unsigned seed = 1;
    for (size_t length = 0; length < 200; length++) {
        large[length] = (char)rand_r(&seed);
        ck_assert_uint_eq(crc32c(seed, large + 1, length),
                          crc32c_portable(seed, large + 1, length));
    }
}

TEST(an_empty_directory_is_an_empty_map_and_looking_changes_nothing)
{
    ck_assert_uint_eq(rig_steps_on_disk(test_dir()), 0);
    rig_init(&rig, test_dir());
    ck_assert_uint_eq(dir_bytes(test_dir()), 0);
    rig_close(&rig);
}

TEST(only_what_is_flushed_is_on_disk)
{
    rig_open(&rig, test_dir());
    rig_run(&rig, 7, 3);
    rig_step(&rig);
    ck_assert_uint_eq(rig_steps_on_disk(rig.dir), 7);
    rig_compact(&rig);
    ck_assert_uint_eq(rig_steps_on_disk(rig.dir), 7);
    rig_run(&rig, 1, 1);
    ck_assert_uint_eq(rig_steps_on_disk(rig.dir), 9);
    rig_close(&rig);
}

static const size_t value_limits[] = {900, 200000};

TEST_EACH(the_ring_wraps_and_full_files_are_sealed, value_limits)
{
    rig_value_max = value_limits[_i];
    int steps = (int)(20000000 / rig_value_max);
    rig_open(&rig, test_dir());
    for (int boot = 1; boot <= 2; boot++) {
        rig_run(&rig, steps / 2, steps / 37);
        ck_assert_rig(&rig, rig_load(&rig), QSHM_OK);
    }
    ck_assert(file_exists(rig.dir, "journal.2"));
    ck_assert_uint_eq(rig_steps_on_disk(rig.dir), steps);
    ck_assert_rig(&rig, journal_verify(rig.journal, &rig.err), QSHM_OK);
    ck_assert_int_eq(journal_need(rig.journal), JOURNAL_COMPACT_NOW);
    rig_compact(&rig);
    ck_assert_uint_eq(rig_steps_on_disk(rig.dir), steps);
    rig_close(&rig);
}

TEST(an_empty_abandoned_or_overflowed_frame_leaves_nothing)
{
    rig_open(&rig, test_dir());
    struct journal_frame frame;
    journal_frame_begin(rig.journal, 0, &frame);
    ck_assert_uint_eq(journal_frame_end(&frame), 0);
    const struct journal_record refused[] = {{1, {large, JOURNAL_KEY_MAX + 1}, {large, 1}},
                                             {JOURNAL_TABLES, {large, 1}, {large, 1}},
                                             {1, {large, 1}, {large, sizeof large}}};
    for (int i = 0; i < 3; i++) {
        journal_frame_begin(rig.journal, 0, &frame);
        journal_put(&frame, 2, (qshm_bytes){large, JOURNAL_KEY_MAX}, rig_text("fits"));
        ck_assert(!frame.overflowed);
        journal_put(&frame, refused[i].table, refused[i].key, refused[i].value);
        ck_assert(frame.overflowed);
        ck_assert_uint_eq(journal_frame_end(&frame), 0);
    }
    journal_frame_begin(rig.journal, JOURNAL_RING_BYTES - 20, &frame);
    journal_delete(&frame, 1, rig_text("no room"));
    ck_assert(frame.overflowed);
    rig_run(&rig, 2, 1);
    ck_assert_uint_eq(rig_steps_on_disk(rig.dir), 2);
    rig_close(&rig);
}

TEST(a_frames_body_is_one_messagepack_value)
{
    rig_open(&rig, test_dir());
    size_t start = file_used(rig.dir, "journal") + 1; /* the first filter is one zero */
    struct journal_frame frame;
    rig_begin(&rig, &frame);
    journal_put(&frame, 3, rig_text("a/b"), rig_text("\x92\x01\xc3"));
    journal_delete(&frame, 4, rig_text("c"));
    journal_log(&frame, rig_text("d"), 300, 1800000000000, rig_text("\xa2ok"));
    rig_end(&rig, &frame);
    ck_assert_int_eq(rig_flush(&rig, NULL), QSHM_OK);

    struct content file = file_content(rig.dir, "journal");
    msgpack_unpacked body;
    msgpack_unpacked_init(&body);
    size_t used = 0, length = file.bytes[start + 4];
    ck_assert_int_eq(msgpack_unpack_next(&body, (char *)file.bytes + start + 16, length, &used),
                     MSGPACK_UNPACK_SUCCESS);
    ck_assert_uint_eq(used, length);
    char text[200];
    msgpack_object_print_buffer(text, sizeof text, body.data);
    ck_assert_str_eq(text, "[[3, \"a/b\", 3, [1, true]], [4, \"c\"], "
                           "[\"d\", 300, 1800000000000, 3, \"ok\"]]");
    msgpack_unpacked_destroy(&body);
    free(file.bytes);
    rig_close(&rig);
}

static int change_keys(int count, size_t value_length)
{
    int compactions = 0;
    for (int key = 0; key < count; key++) {
        struct journal_frame frame;
        rig_begin(&rig, &frame);
        if (value_length)
            journal_put(&frame, 2, (qshm_bytes){&key, sizeof key},
                        (qshm_bytes){large, value_length});
        else
            journal_delete(&frame, 2, (qshm_bytes){&key, sizeof key});
        rig_end(&rig, &frame);
        if (key % 100 != 99)
            continue;
        ck_assert_int_eq(rig_flush(&rig, NULL), QSHM_OK);
        if (journal_need(rig.journal) == JOURNAL_COMPACT_NOW) {
            rig_compact(&rig);
            compactions++;
        }
    }
    return compactions;
}

TEST(disk_use_follows_the_live_data_up_and_down_at_an_amortised_cost)
{
    enum { KEYS = 4000, BYTES = 2000, LIVE = KEYS * BYTES, SLACK = 3 << 20 };
    rig_open(&rig, test_dir());
    ck_assert_uint_lt(dir_bytes(rig.dir), 64 << 10);
    int compactions = 0;
    for (int pass = 0; pass < 4; pass++) {
        compactions += change_keys(KEYS, BYTES);
        ck_assert_uint_lt(dir_bytes(rig.dir), 2 * LIVE + SLACK);
    }
    ck_assert_int_le(compactions, 6);
    ck_assert_int_eq(records_on_disk(), KEYS);
    rig_compact(&rig);
    ck_assert_int_eq(journal_need(rig.journal), JOURNAL_LEAN);
    change_keys(KEYS, 0);
    ck_assert_int_eq(records_on_disk(), 0);
    ck_assert_uint_lt(dir_bytes(rig.dir), SLACK);
    rig_close(&rig);
}

TEST(a_backup_replaces_another_directorys_content)
{
    rig_open(&rig, path_in(test_dir(), "first"));
    rig_run(&rig, 20, 5);
    rig_compact(&rig);
    rig_run(&rig, 5, 5);
    ck_assert_int_eq(chdir(test_dir()), 0);
    ck_assert_rig(&rig, journal_backup(rig.journal, 1, AT_FDCWD, "image", &rig.err), QSHM_OK);
    int records = 0;
    ck_assert_int_eq(journal_image_read(AT_FDCWD, "image", count_record, &records, NULL), QSHM_OK);
    ck_assert_int_eq(records, records_on_disk());
    rig_close(&rig);

    rig_open(&rig, path_in(test_dir(), "second"));
    rig_run(&rig, 40, 5);
    rig_abandon(&rig);
    ck_assert_rig(&rig, journal_install(&rig.options, rig.options.dir_fd, "../image", &rig.err),
                  QSHM_OK);
    ck_assert_uint_eq(rig_steps_on_disk(rig.dir), 25);
    ck_assert_rig(&rig, rig_load(&rig), QSHM_OK);
    rig_run(&rig, 1, 1);
    ck_assert_uint_eq(rig_steps_on_disk(rig.dir), 26);

    file_flip(".", "image", 200);
    ck_assert_rig(&rig, journal_install(&rig.options, AT_FDCWD, "image", &rig.err), QSHM_ECORRUPT);
    ck_assert_ptr_nonnull(strstr(rig.err.message, "image is damaged at offset 64"));
    ck_assert_rig(&rig, journal_install(&rig.options, AT_FDCWD, "first/journal", &rig.err),
                  QSHM_ECORRUPT);
    ck_assert_ptr_nonnull(strstr(rig.err.message, "not a qshm backup"));
    ck_assert_rig(&rig, journal_install(&rig.options, AT_FDCWD, "none", &rig.err), QSHM_ESYSTEM);
    ck_assert_rig(&rig, journal_install(&rig.options, AT_FDCWD, "first", &rig.err), QSHM_EINVAL);
    ck_assert_uint_eq(rig_steps_on_disk(rig.dir), 26);
    rig_close(&rig);
}

static const struct {
    const char *path;
    qshm_status status;
} bad_targets[] = {
    {"link", QSHM_EINVAL}, {".", QSHM_EINVAL}, {"./", QSHM_EINVAL}, {"none/image", QSHM_ESYSTEM}};

TEST_EACH(a_backup_overwrites_nothing_that_it_should_not, bad_targets)
{
    rig_open(&rig, test_dir());
    rig_run(&rig, 3, 1);
    ck_assert(!chdir(test_dir()) && !symlink("snapshot", "link"));
    size_t bytes = dir_bytes(".");
    ck_assert_rig(&rig, journal_backup(rig.journal, 1, AT_FDCWD, bad_targets[_i].path, &rig.err),
                  bad_targets[_i].status);
    ck_assert_ptr_nonnull(strstr(rig.err.message, bad_targets[_i].path));
    ck_assert_uint_eq(dir_bytes("."), bytes);
    rig_close(&rig);
}

TEST_TIMES(an_image_appears_only_if_it_is_kept_and_in_order, 5)
{
    rig_init(&rig, test_dir());
    struct journal_image *image;
    ck_assert_int_eq(journal_image_begin(rig.options.dir_fd, "image", &image, NULL), QSHM_OK);
    journal_image_put(image, 2, rig_text("a"), rig_text("\xc0"));
    journal_image_put(image, _i == 2 ? 1 : 3, (qshm_bytes){large, _i == 3 ? 600 : 1},
                      (qshm_bytes){large, _i == 4 ? sizeof large : 140000});
    journal_image_log(image, rig_text("a"), 1, 1, rig_text("\xc0"));
    ck_assert_int_eq(journal_image_end(image, _i != 1, NULL), _i > 1 ? QSHM_ESYSTEM : QSHM_OK);
    if (_i) {
        ck_assert_uint_eq(dir_bytes(rig.dir), 0);
    } else {
        ck_assert_int_eq(journal_install(&rig.options, rig.options.dir_fd, "image", NULL), QSHM_OK);
        ck_assert_int_eq(records_on_disk(), 2);
    }
    rig_close(&rig);
}

TEST(erasing_leaves_other_files_alone)
{
    rig_value_max = 200000;
    rig_open(&rig, test_dir());
    rig_run(&rig, 80, 10);
    ck_assert(file_exists(rig.dir, "journal.1"));
    file_replace(rig.dir, "journal.1.txt", (struct content){(unsigned char[]){"mine"}, 4});
    ck_assert_rig(&rig, journal_erase(&rig.options, &rig.err), QSHM_OK);
    ck_assert_uint_eq(dir_bytes(rig.dir), 4);
    rig_close(&rig);
}
