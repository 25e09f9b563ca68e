/* Decoding against the enumeration of all paths, which also vouches for the plain likelihood. */
#include <string.h>

#include "draws.h"
#include "plain.h"

enum { SAMPLES = 8, STATES = 3, WARMUP = 2, PATHS = 6561 };

static const char *const presets[] = {"same-spectrum", "common-envelope", "correlated"};

typedef struct {
    double likelihood, posteriors[SAMPLES][STATES];
    int16_t best[SAMPLES];
} enumeration;

static enumeration enumerate(const unbraid_model *model, const double *values) {
    double emissions[SAMPLES][STATES];
    for (size_t i = 0; i < SAMPLES * STATES; i++) {
        const size_t t = i / STATES;
        emissions[t][i % STATES] =
            t < WARMUP ? 1 : exp(plain_emission(model, values, t, i % STATES));
    }
    enumeration all = {0};
    double largest = 0;
    for (int code = 0; code < PATHS; code++) {
        int16_t path[SAMPLES];
        double probability = 1;
        for (int t = 0, rest = code; t < SAMPLES; t++, rest /= STATES) {
            path[t] = (int16_t)(rest % STATES);
            probability *=
                emissions[t][path[t]] *
                (t == 0 ? model->shared_chain.initial[path[0]]
                        : model->shared_chain.transitions[path[t - 1] * STATES + path[t]]);
        }
        all.likelihood += probability;
        for (size_t t = 0; t < SAMPLES; t++) {
            all.posteriors[t][path[t]] += probability;
        }
        if (probability > largest) {
            largest = probability;
            memcpy(all.best, path, sizeof path);
        }
    }
    return all;
}

static void check_two_segments(const char *name, uint64_t seed) {
    static const double transitions[] = {0.6, 0.3, 0.1, 0.25, 0.5, 0.25, 0.05, 0.25, 0.7};
    unbraid_model *model = preset(name, 3, 3, seed);
    memcpy(model->shared_chain.transitions, transitions, sizeof transitions);
    memcpy(model->shared_chain.initial, transitions, STATES * sizeof(double));
    drawn recording = draw_from(model, 2 * SAMPLES, INFINITY, seed);
    recording.data.segment_lengths = (size_t[]){SAMPLES, SAMPLES};
    recording.data.segments = 2;
    int16_t states[2][SAMPLES];
    double posteriors[2][SAMPLES][STATES];
    double found = 0;
    const unbraid_outputs outputs = {
        .states = states[0], .posteriors = {posteriors, UNBRAID_FLOAT64}, .log_likelihood = &found};
    assert_ok(unbraid_apply(model, &recording.data, NULL, &outputs, NULL));
    double expected = 0;
    for (size_t segment = 0; segment < 2; segment++) {
        const double *values = recording.values + segment * SAMPLES * model->channels;
        const enumeration all = enumerate(model, values);
        expected += log(all.likelihood);
        assert_close(plain_likelihood(model, values, SAMPLES, WARMUP, NULL), log(all.likelihood),
                     1e-9);
        for (size_t t = WARMUP; t < SAMPLES; t++) {
            assert_int_equal(states[segment][t], all.best[t]);
            for (size_t k = 0; k < STATES; k++) {
                assert_close(posteriors[segment][t][k], all.posteriors[t][k] / all.likelihood,
                             2e-5);
            }
        }
    }
    assert_close(found, expected, 1e-3);
    free_drawn(&recording);
}

TEST(decoding_equals_enumeration) {
    for (uint64_t seed = 0; seed < 12; seed++) {
        check_two_segments(presets[seed % 3], seed);
    }
}

TEST(long_recordings_have_the_plain_likelihood) {
    for (uint64_t seed = 0; seed < 6; seed++) {
        const size_t samples = 2500 + 333 * seed;
        drawn recording = draw(presets[seed % 3], 1 + (int)seed, samples, INFINITY, seed);
        double found = 0;
        assert_ok(unbraid_apply(recording.truth, &recording.data, NULL,
                                &(unbraid_outputs){.log_likelihood = &found}, NULL));
        assert_close(found,
                     plain_likelihood(recording.truth, recording.values, samples, WARMUP, NULL),
                     0.02);
        free_drawn(&recording);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(decoding_equals_enumeration),
                                       cmocka_unit_test(long_recordings_have_the_plain_likelihood)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
