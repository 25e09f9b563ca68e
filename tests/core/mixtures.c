#include "mixtures.h"

#include <string.h>

#include "base/linalg.h"
#include "check.h"

static double innovation(char kind, size_t state, ub_random *random) {
    static const double gains[] = {0.3, 1, 3};
    switch (kind) {
    case 'L':
        return log((1 - ub_uniform(random)) / (1 - ub_uniform(random)));
    case 'U':
        return ub_uniform(random);
    case 'E':
        return -log(1 - ub_uniform(random));
    case 'B':
        return ub_uniform(random) < 0.5;
    case 'M':
        return (double)state + 0.1 * ub_gaussian(random);
    case 'P':
        return (ub_uniform(random) < 0.003) + 0.001 * ub_gaussian(random);
    case 'S':
    case 'O':
        return gains[state] * ub_gaussian(random);
    default:
        return ub_gaussian(random);
    }
}

static void draw_source(mixture *own, char kind, size_t index) {
    const size_t samples = own->data.samples;
    const double angle = kind == 'O' ? 1 : 3 * ((double)index + 0.5) / (double)own->sources;
    const double radius = strchr("ASO", kind) != NULL ? 0.85 : 0;
    double *values = own->truth + index;
    double past[2] = {0};
    double sum = 0;
    double squares = 0;
    size_t state = 0;
    for (size_t t = 0; t < samples; t++) {
        state = ub_uniform(&own->random) < 0.03 ? ub_random_bits(&own->random) % 3 : state;
        const double value = kind == 'T'
                                 ? sin(angle * (double)t)
                                 : 2 * radius * cos(angle) * past[0] - radius * radius * past[1] +
                                       innovation(kind, state, &own->random);
        past[1] = past[0];
        past[0] = values[t * own->sources] = value;
        sum += value;
        squares += value * value;
    }
    const double mean = sum / (double)samples;
    for (size_t t = 0; t < samples; t++) {
        values[t * own->sources] =
            (values[t * own->sources] - mean) / sqrt(squares / (double)samples - mean * mean);
    }
}

mixture make_mixture(const char *kinds, size_t channels, size_t samples, uint64_t seed) {
    const size_t sources = strlen(kinds);
    mixture own = {.random = ub_random_stream(seed, 0), .sources = sources};
    own.truth = UB_NEW(&own.arena, samples * sources, double);
    own.mixing = UB_NEW(&own.arena, channels * sources, double);
    own.values = UB_NEW(&own.arena, samples * channels, double);
    own.data = (unbraid_data){.values = own.values, .samples = samples, .channels = channels};
    /* The mixing does not depend on the seed, so that seeds are repeated draws of one problem. */
    ub_random fixed = ub_random_stream(0, 1);
    for (size_t i = 0; i < channels * sources; i++) {
        own.mixing[i] =
            (i / sources == i % sources) + 0.5 * ub_gaussian(&fixed) / sqrt((double)sources);
    }
    for (size_t i = 0; i < sources; i++) {
        draw_source(&own, kinds[i], i);
    }
    remix(&own, 0);
    return own;
}

void remix(mixture *own, double noise) {
    ub_multiply(UB_NT, own->data.samples, own->data.channels, own->sources, own->truth, own->mixing,
                own->values);
    for (size_t i = 0; noise > 0 && i < own->data.samples * own->data.channels; i++) {
        own->values[i] += noise * ub_gaussian(&own->random);
    }
}

unbraid_model *fit(const mixture *own, const unbraid_settings *settings) {
    unbraid_model *model = NULL;
    unbraid_error error;
    if (unbraid_fit(&own->data, settings, &model, &error) != UNBRAID_OK) {
        fail_msg("the fit failed: %s", error.message);
    }
    return model;
}

double interference(const mixture *own, const unbraid_model *model, size_t source, size_t *output) {
    double least = INFINITY;
    for (size_t i = 0; i < model->sources; i++) {
        double powers[2] = {0};
        for (size_t j = 0; j < own->sources; j++) {
            double gain = 0;
            for (size_t c = 0; c < model->channels; c++) {
                gain +=
                    model->unmixing[i * model->channels + c] * own->mixing[c * own->sources + j];
            }
            powers[j == source] += gain * gain;
        }
        if (powers[0] / powers[1] < least) {
            least = powers[0] / powers[1];
            *output = i;
        }
    }
    return least;
}

double worst_sir(const mixture *own, const unbraid_model *model) {
    double most = 0;
    for (size_t i = 0; i < own->sources; i++) {
        size_t output = 0;
        most = fmax(most, interference(own, model, i, &output));
    }
    return -10 * log10(most);
}

double separate_and_free(mixture *own, const unbraid_settings *settings) {
    unbraid_model *model = fit(own, settings);
    assert_int_equal(model->fit.outcome, UNBRAID_CONVERGED);
    assert_int_equal(model->sources, own->sources);
    const double sir = worst_sir(own, model);
    unbraid_model_free(model);
    ub_release(&own->arena);
    return sir;
}

bool has_note(const unbraid_model *model, const char *text) {
    bool found = false;
    for (size_t i = 0; i < model->fit.note_count; i++) {
        found = found || strstr(model->fit.notes[i], text) != NULL;
    }
    return found;
}
