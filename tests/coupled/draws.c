#include "draws.h"

#include <stdlib.h>
#include <string.h>

unbraid_model *preset(const char *name, int sources, int channels, uint64_t seed) {
    unbraid_model *model = NULL;
    assert_ok(unbraid_preset_model(name, sources, channels, seed, &model, NULL));
    return model;
}

drawn draw_from(unbraid_model *truth, size_t samples, double snr, uint64_t seed) {
    unbraid_settings settings = unbraid_default_settings();
    settings.seed = seed;
    if (isfinite(snr)) {
        assert_ok(unbraid_model_set_snr(truth, snr, samples, &settings, NULL));
    }
    drawn made = {.truth = truth,
                  .values = calloc(samples * truth->channels, sizeof(double)),
                  .sources = calloc(samples * truth->sources, sizeof(double)),
                  .states = calloc(samples * unbraid_model_chains(truth), sizeof(int16_t))};
    made.data =
        (unbraid_data){.values = made.values, .samples = samples, .channels = truth->channels};
    const unbraid_draw wanted = {.mixture = {made.values, UNBRAID_FLOAT64},
                                 .sources = {made.sources, UNBRAID_FLOAT64},
                                 .states = made.states};
    assert_ok(unbraid_sample(truth, samples, &settings, &wanted, NULL));
    return made;
}

drawn draw(const char *name, int sources, size_t samples, double snr, uint64_t seed) {
    return draw_from(preset(name, sources, sources, seed), samples, snr, seed);
}

void free_drawn(drawn *recording) {
    unbraid_model_free(recording->truth);
    free(recording->values);
    free(recording->sources);
    free(recording->states);
}

unbraid_settings settings_for(unbraid_kind kind) {
    unbraid_settings settings = unbraid_default_settings();
    settings.model = kind;
    settings.threads = 1;
    return settings;
}

unbraid_model *fit(const drawn *recording, unbraid_settings settings) {
    unbraid_model *model = NULL;
    unbraid_error error = {0};
    if (unbraid_fit(&recording->data, &settings, &model, &error) != UNBRAID_OK) {
        fail_msg("%s", error.message);
    }
    return model;
}

double sir_of(const drawn *recording, const unbraid_model *model) {
    const unbraid_model *truth = recording->truth;
    assert_int_equal(model->sources, truth->sources);
    double total = 0;
    for (size_t j = 0; j < truth->sources; j++) {
        double best = -INFINITY;
        for (size_t i = 0; i < model->sources; i++) {
            double powers[2] = {0}; /* of the others, and of source j */
            for (size_t other = 0; other < truth->sources; other++) {
                double gain = 0;
                for (size_t c = 0; c < truth->channels; c++) {
                    gain += model->unmixing[i * truth->channels + c] *
                            truth->mixing[c * truth->sources + other];
                }
                powers[other == j] += gain * gain;
            }
            best = fmax(best, 10 * log10(powers[1] / (powers[0] + 1e-15)));
        }
        total += best;
    }
    return total / (double)truth->sources;
}

double sir_with(const drawn *recording, unbraid_settings settings) {
    unbraid_model *model = fit(recording, settings);
    const double sir = sir_of(recording, model);
    unbraid_model_free(model);
    return sir;
}

bool has_note(const unbraid_model *model, const char *words) {
    for (size_t i = 0; i < model->fit.note_count; i++) {
        if (strstr(model->fit.notes[i], words) != NULL) {
            return true;
        }
    }
    return false;
}
