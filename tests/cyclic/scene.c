#include "scene.h"

#include <math.h>

#include "base/random.h"
#include "check.h"

static double beat_at(double time, double period, double width, double skew) {
    const double delay = (time - FIRST_BEAT - period * round((time - FIRST_BEAT) / period)) / width;
    return (1 + skew * delay) * exp(-0.5 * delay * delay);
}

unbraid_data two_hearts(ub_arena *arena, size_t leads, double seconds, double rate, uint64_t seed) {
    const size_t samples = (size_t)(seconds * rate);
    double *values = UB_NEW(arena, samples * leads, double);
    ub_random random = ub_random_stream(seed, 0);
    for (size_t i = 0; i < samples * leads; i++) {
        const size_t sample = i / leads;
        const double time = (double)sample / rate, lead = (double)(i % leads);
        values[i] = cos(lead) * beat_at(time, MOTHER_PERIOD, 0.014, 0.3 * sin(lead)) +
                    0.2 * cos(2 * lead + 0.5) * beat_at(time, FOETAL_PERIOD, 0.007, 0) +
                    0.02 * ub_gaussian(&random);
    }
    return (unbraid_data){.values = values, .samples = samples, .channels = leads, .rate = rate};
}

unbraid_settings cyclic_settings(int threads) {
    unbraid_settings settings = unbraid_default_settings();
    settings.model = UNBRAID_MODEL_CYCLIC;
    settings.threads = threads;
    return settings;
}

unbraid_model *fitted(const unbraid_data *data, int threads) {
    const unbraid_settings settings = cyclic_settings(threads);
    unbraid_model *model = NULL;
    assert_int_equal(unbraid_fit(data, &settings, &model, NULL), UNBRAID_OK);
    return model;
}

unbraid_beats *beats_of(const unbraid_model *model, const unbraid_data *data, int threads) {
    const unbraid_settings settings = cyclic_settings(threads);
    unbraid_beats *found = NULL;
    assert_int_equal(
        unbraid_apply(model, data, &settings, &(unbraid_outputs){.beats = &found}, NULL),
        UNBRAID_OK);
    return found;
}
