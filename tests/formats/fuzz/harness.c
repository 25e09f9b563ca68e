/* libFuzzer's entry: saves the input as a file with the extension in UNBRAID_FUZZ_FORMAT, reads it,
 * and cleans it into some format. For vhdr the input is header, markers and data, with a form feed
 * after each of the first two. docs/formats.md has the commands. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "formats.h"

static char folder[] = P_tmpdir "/unbraid-fuzz-XXXXXX";

static const char *path_of(const char *stem, const char *extension) {
    static char path[128];
    snprintf(path, sizeof path, "%s/%s.%s", folder, stem, extension);
    return path;
}

static const char *format(void) {
    const char *extension = getenv("UNBRAID_FUZZ_FORMAT");
    return extension != NULL ? extension : "csv";
}

static void remove_folder(void) {
    remove(path_of("in", format()));
    remove(path_of("in", "vmrk"));
    remove(path_of("in", "eeg"));
    rmdir(folder);
}

static void save(const char *extension, const uint8_t *bytes, size_t size) {
    remove(path_of("in", extension));
    FILE *file = fopen(path_of("in", extension), "wb");
    if (file == NULL || fwrite(bytes, 1, size, file) != size || fclose(file) != 0) {
        abort();
    }
}

static void save_part(const char *extension, const uint8_t **bytes, size_t *size) {
    const uint8_t *end = memchr(*bytes, '\f', *size);
    const size_t length = end != NULL ? (size_t)(end - *bytes) : *size;
    save(extension, *bytes, length);
    *bytes += length + (end != NULL);
    *size -= length + (end != NULL);
}

static unbraid_status unchanged(void *context, size_t first, size_t count, double *rows,
                                unbraid_error *error) {
    (void)error;
    ub_read_signal(context, first, count, rows);
    return UNBRAID_OK;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    static const char *const OUTPUTS[] = {"npy", "csv", "edf", "bdf", "vhdr", "mat", "wav"};
    static bool begun = false;
    if (!begun && (mkdtemp(folder) == NULL || atexit(remove_folder) != 0)) {
        abort();
    }
    begun = true;
    const char *extension = OUTPUTS[size % (sizeof OUTPUTS / sizeof *OUTPUTS)];
    const bool several = strcmp(format(), "vhdr") == 0;
    if (several) {
        save_part("vhdr", &bytes, &size);
        save_part("vmrk", &bytes, &size);
    }
    save(several ? "eeg" : format(), bytes, size);
    const char *path = path_of("in", format());
    ub_recording *recording = NULL;
    unbraid_error error;
    if (ub_read_recording((const char *[]){path, path}, size % 5 == 0 ? 2 : 1, NULL, NULL,
                          &recording, &error) == UNBRAID_OK) {
        ub_batch batch = {0};
        const ub_output output = {.content = size % 3 ? UB_CLEANED : UB_CONVERTED,
                                  .recording = recording,
                                  .rows = unchanged,
                                  .context = recording,
                                  .may_round = true};
        ub_write(&batch, path_of("out", extension), &output, NULL, &error);
        ub_batch_end(&batch);
        ub_recording_free(recording);
    }
    return 0;
}
