/* Files behave alike on every system. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "formats/scratch.h"
#include "platform/files.h"

#define FOREIGN "Müller 脳波 🧠.csv"

static void keep_name(const char *name, void *kept) {
    snprintf(kept, UB_PATH_BYTES, "%s", name);
}

TEST(names_are_utf8) {
    char name[UB_PATH_BYTES] = "";
    save_text(FOREIGN, "a\r\n\x1a\n");
    assert_true(ub_os_list_folder(".", keep_name, name));
    assert_string_equal(name, FOREIGN);
    assert_true(ub_os_real_path("./" FOREIGN, name));
    assert_string_equal(ub_file_name(name), FOREIGN);
    assert_file_holds(name, "a\r\n\x1a\n");
}

/* Windows stops at 260 characters unless it is asked in a special form. */
TEST(paths_may_be_long) {
    char folder[201] = "", path[UB_PATH_BYTES];
    memset(folder, 'd', sizeof folder - 1);
    snprintf(path, sizeof path, "%s/../%s/%s.csv", folder, folder, folder);
    assert_true(ub_os_make_folder(folder));
    save_text(path, "deep");
    assert_file_holds(path, "deep");
    assert_false(ub_os_remove_folder(folder));
    assert_true(ub_os_remove(path) && ub_os_remove_folder(folder));
}

TEST(failures_name_their_cause) {
    save_text("file", "");
    assert_true(ub_os_make_folder("folder"));
    assert_true(ub_os_open_to_read("none") < 0 && errno == ENOENT);
    assert_true(!ub_os_exists("none/file") && errno == ENOENT);
    assert_true(!ub_os_is_writable("none/.") && errno == ENOENT);
    assert_true(ub_os_create("file") < 0 && errno == EEXIST);
    assert_true(!ub_os_make_folder("folder") && errno == EEXIST);
    assert_true(ub_os_is_folder("folder/") && !ub_os_is_folder("file"));
    assert_true(ub_os_is_writable("folder") && ub_os_is_writable("file"));
    assert_true(ub_os_remove_folder("folder"));
}

TEST(a_file_is_known_under_each_name) {
    save_text("one", "12345");
    save_text("other", "12345");
    assert_true(ub_os_link("one", "alias"));
    ub_file_facts one = {0}, other = {0}, alias = {0};
    assert_true(ub_os_stat("one", &one) && ub_os_stat("other", &other));
    assert_true(ub_os_stat("alias", &alias));
    assert_true(one.regular && one.size == 5);
    assert_true(one.device == alias.device && one.number == alias.number);
    assert_int_not_equal(one.number, other.number);
    assert_between(one.modified, 1.6e9, 4e9);
}

TEST(an_unnamed_file_lasts_only_once_it_is_named) {
    const int lost = ub_os_create_unnamed("."), kept = ub_os_create_unnamed(".");
    if (lost < 0) {
        skip();
    }
    save_text("old", "old");
    assert_int_equal(ub_os_write(kept, "new", 3), 3);
    assert_true(ub_os_sync(kept) && ub_os_name(kept, FOREIGN) && ub_os_rename(FOREIGN, "old"));
    assert_true(ub_os_close(lost) && ub_os_close(kept));
    assert_int_equal(count_files(), 1);
    assert_file_holds("old", "new");
}

TEST(a_mapping_outlives_its_descriptor) {
    save_text("file", "mapped");
    const int descriptor = ub_os_open_to_read("file");
    char *start = ub_os_map(descriptor, 6);
    assert_int_equal(ub_os_seek(descriptor, 5000000000, SEEK_SET), 5000000000);
    assert_true(ub_os_close(descriptor));
    assert_memory_equal(start, "mapped", 6);
    ub_os_unmap(start, 6);
}

TEST(a_stream_in_memory_can_be_patched) {
    ub_memory_stream stream;
    assert_true(ub_os_open_stream(&stream));
    fprintf(stream.file, "???\n%zu%20000s", (size_t)5000000000, "");
    const long end = ftell(stream.file);
    fseek(stream.file, 0, SEEK_SET);
    fputs("abc", stream.file);
    fseek(stream.file, end, SEEK_SET);
    assert_true(ub_os_close_stream(&stream));
    assert_int_equal(stream.size, 20014);
    assert_int_equal(strlen(stream.bytes), 20014);
    assert_memory_equal(stream.bytes, "abc\n5000000000 ", 15);
    free(stream.bytes);
}

TEST(a_missing_module_is_named) {
    char cause[512] = "";
    assert_null(ub_os_load_module("unbraid_nothing", "ub_module", cause, sizeof cause));
    assert_non_null(strstr(cause, "unbraid_nothing"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(names_are_utf8),
        SCRATCH_TEST(paths_may_be_long),
        SCRATCH_TEST(failures_name_their_cause),
        SCRATCH_TEST(a_file_is_known_under_each_name),
        SCRATCH_TEST(an_unnamed_file_lasts_only_once_it_is_named),
        SCRATCH_TEST(a_mapping_outlives_its_descriptor),
        cmocka_unit_test(a_stream_in_memory_can_be_patched),
        cmocka_unit_test(a_missing_module_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
