/* A temporary folder that is the working directory during a test, and files in it. */
#ifndef TESTS_SCRATCH_H
#define TESTS_SCRATCH_H

#include "check.h"
#include "formats.h"

int enter_scratch(void **fixture);
int leave_scratch(void **fixture);

#define SCRATCH_TEST(name) cmocka_unit_test_setup_teardown(name, enter_scratch, leave_scratch)

void save_text(const char *path, const char *text);
void assert_file_holds(const char *path, const char *text);

/* Hidden ones too. */
size_t count_files(void);

/* Saves the text as a file and reads that. */
unbraid_status read_text(const char *text, const ub_read_options *options, ub_recording **recording,
                         unbraid_error *error);

#endif
