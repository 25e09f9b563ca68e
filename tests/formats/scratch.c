#include "scratch.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "platform/files.h"

int enter_scratch(void **fixture) {
    const char *parent = getenv("TEMP") != NULL ? getenv("TEMP") : "/tmp";
    char *folder = *fixture = malloc(UB_PATH_BYTES);
    bool made = false;
    for (unsigned attempt = 0; folder != NULL && !made && attempt < 100; attempt++) {
        snprintf(folder, UB_PATH_BYTES, "%s/unbraid-test-%lu-%u", parent, ub_os_process_number(),
                 attempt);
        made = ub_os_make_folder(folder);
    }
    return made ? chdir(folder) : -1;
}

static void remove_entry(const char *name, void *context) {
    (void)context;
    if (!ub_os_remove(name)) {
        ub_os_remove_folder(name);
    }
}

int leave_scratch(void **fixture) {
    ub_os_list_folder(".", remove_entry, NULL);
    const bool left = chdir("/") == 0 && ub_os_remove_folder(*fixture);
    free(*fixture);
    return left ? 0 : -1;
}

static void count_entry(const char *name, void *count) {
    (void)name;
    ++*(size_t *)count;
}

size_t count_files(void) {
    size_t count = 0;
    assert_true(ub_os_list_folder(".", count_entry, &count));
    return count;
}

void save_text(const char *path, const char *text) {
    ub_os_remove(path);
    const int file = ub_os_create(path);
    assert_int_equal(ub_os_write(file, text, strlen(text)), strlen(text));
    assert_true(ub_os_close(file));
}

void assert_file_holds(const char *path, const char *text) {
    char found[1024] = "";
    FILE *file = ub_os_fopen(path);
    assert_non_null(file);
    assert_int_equal(fread(found, 1, sizeof found - 1, file), strlen(text));
    fclose(file);
    assert_string_equal(found, text);
}

unbraid_status read_text(const char *text, const ub_read_options *options, ub_recording **recording,
                         unbraid_error *error) {
    save_text("table.csv", text);
    return ub_read_recording((const char *[]){"table.csv"}, 1, options, NULL, recording, error);
}
