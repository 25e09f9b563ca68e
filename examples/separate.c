/* Separates a simulated mixture through the C API, and prints how well that went.
 *
 *     cc separate.c $(pkg-config --cflags --libs unbraid) -o separate */
#include <stdio.h>
#include <stdlib.h>

#include <unbraid.h>

enum { SAMPLES = 20000, SOURCES = 4, CHANNELS = 4 };

static double mixture[SAMPLES][CHANNELS];
static double true_sources[SAMPLES][SOURCES];
static double found_sources[SAMPLES][SOURCES];

static unbraid_error error;

static void check(unbraid_status status) {
    if (status != UNBRAID_OK) {
        fprintf(stderr, "separate: %s\n", error.message);
        exit(EXIT_FAILURE);
    }
}

static unbraid_data packed(const void *values, size_t columns) {
    return (unbraid_data){
        .values = values, .type = UNBRAID_FLOAT64, .samples = SAMPLES, .channels = columns};
}

int main(void) {
    unbraid_model *truth = NULL;
    check(unbraid_preset_model("demo", SOURCES, CHANNELS, 0, &truth, &error));
    const unbraid_draw draw = {.mixture = {mixture, UNBRAID_FLOAT64},
                               .sources = {true_sources, UNBRAID_FLOAT64}};
    check(unbraid_sample(truth, SAMPLES, NULL, &draw, &error));

    const unbraid_data data = packed(mixture, CHANNELS);
    unbraid_settings settings = unbraid_default_settings();
    settings.sources = SOURCES;
    unbraid_model *model = NULL;
    check(unbraid_fit(&data, &settings, &model, &error));

    const unbraid_outputs outputs = {.sources = {found_sources, UNBRAID_FLOAT64}};
    check(unbraid_apply(model, &data, &settings, &outputs, &error));

    const unbraid_separation wanted = {.sources = packed(true_sources, SOURCES), .model = truth};
    const unbraid_separation found = {.sources = packed(found_sources, SOURCES), .model = model};
    unbraid_scores scores;
    check(unbraid_score(&wanted, &found, &scores, NULL, &error));
    printf("unbraid %s: %s model, %s, SIR %.1f dB\n", unbraid_version(),
           unbraid_kind_name(model->kind), unbraid_outcome_name(model->fit.outcome),
           scores.mean.sir);

    unbraid_model_free(model);
    unbraid_model_free(truth);
    return EXIT_SUCCESS;
}
