/* clean_file INPUT OUTPUT: removes the first source from a recording, and keeps all else. */
#include <stdio.h>
#include <stdlib.h>
#include <unbraid_files.h>

static unbraid_status clean(const unbraid_recording *recording, const unbraid_model *model,
                            const char *path, unbraid_error *error) {
    unbraid_data cleaned = {.samples = recording->data.samples,
                            .channels = recording->data.channels};
    double *values = calloc(cleaned.samples, cleaned.channels * sizeof *values);
    bool *remove = calloc(model->sources, sizeof *remove);
    unbraid_status status = UNBRAID_NO_MEMORY;
    if (values != NULL && remove != NULL) {
        remove[0] = true;
        cleaned.values = values;
        status = unbraid_clean(model, &recording->data, remove, NULL,
                               (unbraid_buffer){values, UNBRAID_FLOAT64}, error);
    }
    if (status == UNBRAID_OK) {
        status =
            unbraid_write(path, &cleaned, &(unbraid_write_options){.like = recording}, NULL, error);
    }
    free(values);
    free(remove);
    return status;
}

int main(int count, char **words) {
    if (count != 3) {
        fputs("usage: clean_file INPUT OUTPUT\n", stderr);
        return 2;
    }
    unbraid_error error = {.message = "out of memory"};
    unbraid_recording *recording = NULL;
    unbraid_model *model = NULL;
    const bool done =
        unbraid_read((const char *[]){words[1]}, 1, NULL, &recording, &error) == UNBRAID_OK &&
        unbraid_fit(&recording->data, NULL, &model, &error) == UNBRAID_OK &&
        clean(recording, model, words[2], &error) == UNBRAID_OK;
    if (done) {
        printf("%s: %zu channels\n%s", recording->format, recording->data.channels,
               recording->warnings);
    } else {
        fprintf(stderr, "%s\n", error.message);
    }
    unbraid_model_free(model);
    unbraid_recording_free(recording);
    return done ? 0 : 1;
}
