/* Each allocation of reading and writing fails in turn. The linker sends them here. */
#include "scratch.h"

static size_t allocations, doomed = SIZE_MAX;

void *__real_calloc(size_t count, size_t size);
void *__real_realloc(void *old, size_t size);

void *__wrap_calloc(size_t count, size_t size) {
    return allocations++ == doomed ? NULL : __real_calloc(count, size);
}

void *__wrap_realloc(void *old, size_t size) {
    return allocations++ == doomed ? NULL : __real_realloc(old, size);
}

static unbraid_status clean_twice_over(const char *from, const char *to, unbraid_error *error) {
    ub_recording *recording = NULL;
    const ub_read_options options = {.rate = 4, .exclude = "0"};
    UB_TRY(ub_read_recording((const char *[]){from, from}, 2, &options, NULL, &recording, error));
    ub_batch batch = {0};
    const ub_output output = {UB_CLEANED, recording, ub_rows_of_data, .context = &recording->data};
    unbraid_status status = ub_write(&batch, to, &output, NULL, error);
    status = status == UNBRAID_OK ? ub_batch_commit(&batch, error) : status;
    ub_batch_end(&batch);
    ub_recording_free(recording);
    return status;
}

#ifdef UB_WITHOUT_CODECS
#define SOUND "5.wav"
#else
#define SOUND "5.flac"
#endif

TEST(running_out_is_an_error_that_leaves_no_file) {
    static const char *const CHAIN[] = {"0.csv", "1.tsv", "2.edf", "3.vhdr", "4.mat",
                                        SOUND,   "6.wav", "7.npy", "8.csv"};
    save_text(CHAIN[0],
              "# made today\ntime,a,\u00E4,note\ns,uV,uV,\n0,0.5,0.25,x\n0.25,-0.5,0.75,y\n");
    for (size_t i = 1; i < sizeof CHAIN / sizeof *CHAIN; i++) {
        const size_t files = count_files();
        unbraid_error error;
        for (size_t turn = 0;; turn++) {
            allocations = 0;
            doomed = turn;
            const unbraid_status status = clean_twice_over(CHAIN[i - 1], CHAIN[i], &error);
            doomed = SIZE_MAX;
            if (status != (allocations > turn ? UNBRAID_NO_MEMORY : UNBRAID_OK)) {
                fail_msg("%s, allocation %zu: %s", CHAIN[i], turn, status ? error.message : "done");
            }
            if (status == UNBRAID_OK) {
                break;
            }
            assert_int_equal(count_files(), files);
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {SCRATCH_TEST(running_out_is_an_error_that_leaves_no_file)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
