/* Outputs appear whole or not at all, and harm nothing that was there. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifndef _WIN32
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>
#endif

#include "platform/files.h"
#include "scratch.h"

enum { UNHEARD_OF = 99 };

/* With a context, dies in the last block, with no chance to clean up. */
static unbraid_status waves(void *context, size_t first, size_t count, double *rows,
                            unbraid_error *error) {
    (void)error;
    if (context != NULL && first > 0) {
        _Exit(UNHEARD_OF);
    }
    for (size_t i = 0; i < 2 * count; i++) {
        rows[i] = (double)((first + i) * (first + i) % 1009) / 1024;
    }
    return UNBRAID_OK;
}

static unbraid_status write_waves(const char *path, size_t samples, void *context,
                                  unbraid_error *error) {
    ub_batch batch = {0};
    const ub_output output = {
        .rows = waves, .context = context, .samples = samples, .columns = 2, .rate = 100};
    unbraid_status status = ub_write(&batch, path, &output, NULL, error);
    status = status == UNBRAID_OK ? ub_batch_commit(&batch, error) : status;
    ub_batch_end(&batch);
    return status;
}

/* Windows has no fork and no limit on a file's size, and its users may not make symbolic links. */
#ifndef _WIN32
static const char *const OUTPUTS[] = {"out.npy", "out.csv", "out.wav",  "out.flac", "out.edf",
                                      "out.bdf", "out.mat", "out.vhdr", "out.vmrk", "out.eeg"};
enum { FILES = sizeof OUTPUTS / sizeof *OUTPUTS, FORMATS = FILES - 2 };

static void save_old_outputs(void) {
    for (size_t i = 0; i < FILES; i++) {
        save_text(OUTPUTS[i], "old");
    }
}

static void assert_old_outputs_alone(void) {
    assert_int_equal(count_files(), FILES);
    for (size_t i = 0; i < FILES; i++) {
        assert_file_holds(OUTPUTS[i], "old");
    }
}

TEST(a_full_disk_harms_nothing) {
    save_old_outputs();
    struct rlimit before;
    getrlimit(RLIMIT_FSIZE, &before);
    signal(SIGXFSZ, SIG_IGN);
    for (size_t i = 0; i < FORMATS; i++) {
        unbraid_error error;
        setrlimit(RLIMIT_FSIZE, &(struct rlimit){2000, before.rlim_max});
        const unbraid_status status = write_waves(OUTPUTS[i], 5000, NULL, &error);
        setrlimit(RLIMIT_FSIZE, &before);
#ifdef UB_WITHOUT_CODECS
        if (strcmp(OUTPUTS[i], "out.flac") == 0) {
            assert_int_equal(status, UNBRAID_BAD_INSTALLATION);
            continue;
        }
#endif
        assert_int_equal(status, UNBRAID_BAD_DATA);
        assert_non_null(strstr(error.message, "cannot write out."));
    }
    assert_old_outputs_alone();
}

TEST(a_kill_leaves_nothing_behind) {
    save_old_outputs();
    const pid_t child = fork();
    if (child == 0) {
        _exit(write_waves("out.npy", 300000, "die", NULL));
    }
    int status = 0;
    waitpid(child, &status, 0);
    assert_int_equal(WEXITSTATUS(status), UNHEARD_OF);
    assert_old_outputs_alone();
}

TEST(a_commit_keeps_links_and_permissions) {
    save_text("private", "old");
    assert_int_equal(chmod("private", 0600) | symlink("private", "link"), 0);
    ub_batch batch = {0};
    assert_int_equal(ub_batch_add(&batch, "link", "one", 3, NULL), UNBRAID_OK);
    assert_int_equal(ub_batch_add(&batch, "./private", "again", 5, NULL), UNBRAID_BAD_SETTING);
    assert_int_equal(ub_batch_add(&batch, "other", "two", 3, NULL), UNBRAID_OK);
    assert_file_holds("private", "old");
    assert_int_equal(ub_batch_commit(&batch, NULL), UNBRAID_OK);
    ub_batch_end(&batch);
    struct stat file;
    assert_int_equal(stat("private", &file), 0);
    assert_int_equal(file.st_mode & 0777U, 0600);
    assert_file_holds("private", "one");
    assert_file_holds("other", "two");
    assert_int_equal(count_files(), 3);
}
#endif

TEST(a_failed_commit_takes_the_earlier_files_back) {
    save_text("old", "old");
    ub_batch batch = {0};
    for (const char *const *path = (const char *[]){"old", "new", "blocked", NULL}; *path; path++) {
        assert_int_equal(ub_batch_add(&batch, *path, "text", 4, NULL), UNBRAID_OK);
    }
    assert_true(ub_os_make_folder("blocked"));
    assert_int_equal(ub_batch_commit(&batch, NULL), UNBRAID_BAD_DATA);
    ub_batch_end(&batch);
    assert_file_holds("old", "old");
    assert_int_equal(count_files(), 2);
}

TEST(an_input_is_spared_under_any_name) {
    assert_int_equal(write_waves("in.vhdr", 100, NULL, NULL), UNBRAID_OK);
    assert_true(ub_os_link("in.eeg", "hard.npy"));
#ifdef _WIN32
    const char *alias = "IN.VHDR";
#else
    const char *alias = "soft.vhdr";
    assert_int_equal(symlink("in.vmrk", "soft.vmrk"), 0);
#endif
    ub_recording *recording = NULL;
    assert_int_equal(
        ub_read_recording((const char *[]){"in.vhdr"}, 1, NULL, NULL, &recording, NULL),
        UNBRAID_OK);
    for (const char *const *path = (const char *[]){"./in.vhdr", "hard.npy", alias, NULL}; *path;
         path++) {
        ub_batch batch = {0};
        const ub_output output = {.content = UB_CONVERTED, .recording = recording};
        assert_int_equal(ub_write(&batch, *path, &output, NULL, NULL), UNBRAID_BAD_SETTING);
        ub_batch_end(&batch);
    }
    ub_recording_free(recording);
}

TEST(a_companion_of_something_else_is_not_replaced) {
    save_text("out.eeg", "another maker's");
    assert_int_equal(write_waves("out.vhdr", 100, NULL, NULL), UNBRAID_BAD_DATA);
    assert_file_holds("out.eeg", "another maker's");
}

int main(void) {
    const struct CMUnitTest tests[] = {
#ifndef _WIN32
        SCRATCH_TEST(a_full_disk_harms_nothing),
        SCRATCH_TEST(a_kill_leaves_nothing_behind),
        SCRATCH_TEST(a_commit_keeps_links_and_permissions),
#endif
        SCRATCH_TEST(a_failed_commit_takes_the_earlier_files_back),
        SCRATCH_TEST(an_input_is_spared_under_any_name),
        SCRATCH_TEST(a_companion_of_something_else_is_not_replaced),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
