#include "scratch.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int enter_scratch(void **fixture) {
    char *folder = *fixture = strdup(P_tmpdir "/unbraid-test-XXXXXX");
    return folder != NULL && mkdtemp(folder) != NULL ? chdir(folder) : -1;
}

static size_t visit_files(bool removing) {
    size_t count = 0;
    DIR *folder = opendir(".");
    for (const struct dirent *entry = NULL; folder != NULL && (entry = readdir(folder)) != NULL;) {
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0) {
            count += !removing || remove(entry->d_name) == 0;
        }
    }
    if (folder != NULL) {
        closedir(folder);
    }
    return count;
}

int leave_scratch(void **fixture) {
    visit_files(true);
    const int failure = chdir("/") | rmdir(*fixture);
    free(*fixture);
    return failure;
}

size_t count_files(void) {
    return visit_files(false);
}

void save_text(const char *path, const char *text) {
    FILE *file = fopen(path, "wb");
    assert_non_null(file);
    fputs(text, file);
    assert_int_equal(fclose(file), 0);
}

void assert_file_holds(const char *path, const char *text) {
    char found[1024] = "";
    FILE *file = fopen(path, "rb");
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
