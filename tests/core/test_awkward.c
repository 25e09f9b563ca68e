/* Recordings as they really come, with no options. */
#include <string.h>

#include "check.h"
#include "mixtures.h"
#include "prepare/highpass.h"

enum { SAMPLES = 8000 };

TEST(flat_copied_and_absent_channels_lower_the_rank) {
    mixture own = make_mixture("SSS", 6, SAMPLES, 1);
    memcpy(own.mixing + 9, own.mixing, 3 * sizeof(double));
    remix(&own, 0);
    for (size_t t = 0; t < SAMPLES; t++) {
        own.values[t * 6 + 4] = 7;
        own.values[t * 6 + 5] = NAN;
    }
    assert_at_least(separate_and_free(&own, NULL), 38);
}

/* Average-referenced, then stored as float32 with an offset, or on a grid. */
TEST(rank_follows_the_stored_precision) {
    for (size_t on_grid = 0; on_grid < 2; on_grid++) {
        mixture own = make_mixture("SLU", 4, SAMPLES, 2);
        for (size_t j = 0; j < 3; j++) {
            own.mixing[9 + j] = -(own.mixing[j] + own.mixing[3 + j] + own.mixing[6 + j]);
        }
        remix(&own, 0);
        for (size_t i = 0; i < SAMPLES * 4; i++) {
            own.values[i] =
                on_grid ? 0.003 * round(own.values[i] / 0.003) : (float)(own.values[i] + 500);
        }
        unbraid_model *model = fit(&own, NULL);
        assert_int_equal(model->sources, 3);
        assert_true(has_note(model, "rank 3"));
        unbraid_model_free(model);
        ub_release(&own.arena);
    }
}

TEST(units_offsets_and_conditioning_do_not_matter) {
    mixture own = make_mixture("SSSS", 4, SAMPLES, 3);
    static const double units[] = {1e-150, 1e-13, 1, 1e120};
    for (size_t j = 0; j < 4; j++) {
        own.mixing[4 + j] = own.mixing[j] + 1e-5 * own.mixing[4 + j];
    }
    for (size_t i = 0; i < 16; i++) {
        own.mixing[i] *= units[i / 4];
    }
    remix(&own, 0);
    for (size_t i = 0; i < SAMPLES * 4; i++) {
        own.values[i] += 1e5 * units[i % 4];
    }
    assert_at_least(separate_and_free(&own, NULL), 38);
}

TEST(glitches_are_listed_and_left_out) {
    mixture own = make_mixture("SSSS", 4, SAMPLES, 4);
    static const size_t places[] = {0, 1234, 1235, 5000, SAMPLES - 1};
    for (size_t i = 0; i < 5 * 4; i++) {
        own.values[places[i / 4] * 4 + i % 4] = 3000 * ub_gaussian(&own.random);
    }
    unbraid_model *model = fit(&own, NULL);
    assert_int_equal(model->fit.glitch_count, 5);
    assert_memory_equal(model->fit.glitches, places, sizeof places);
    assert_at_least(worst_sir(&own, model), 38);
    unbraid_model_free(model);
    ub_release(&own.arena);
}

TEST(a_train_of_spikes_is_a_source) {
    mixture own = make_mixture("PSS", 3, SAMPLES, 5);
    for (size_t c = 0; c < 3; c++) {
        own.mixing[c * 3] *= 20;
    }
    remix(&own, 0);
    unbraid_model *model = fit(&own, NULL);
    assert_int_equal(model->fit.glitch_count, 0);
    assert_at_least(worst_sir(&own, model), 15);
    unbraid_model_free(model);
    ub_release(&own.arena);
}

TEST(padding_dropouts_and_missing_values_are_gaps) {
    mixture own = make_mixture("SSS", 3, SAMPLES, 6);
    uint8_t *unusable = UB_NEW(&own.arena, SAMPLES, uint8_t);
    for (size_t i = 0; i < SAMPLES * 3; i++) {
        const size_t t = i / 3;
        unusable[t] = t >= 3000 && t < 3200;
        own.values[i] += 40 + (unusable[t] ? 500 * ub_gaussian(&own.random) : 0);
        own.values[i] = t >= 7000 ? 0 : t >= 1000 && t < 1100 ? own.values[i - 3] : own.values[i];
    }
    own.values[500 * 3 + 1] = NAN;
    own.values[600 * 3] = INFINITY;
    own.data.unusable = unusable;
    unbraid_model *model = fit(&own, NULL);
    assert_true(has_note(model, "1101 samples"));
    assert_at_least(worst_sir(&own, model), 38);
    double *sources = UB_NEW(&own.arena, SAMPLES * 3, double);
    int16_t *states = UB_NEW(&own.arena, SAMPLES * 3, int16_t);
    const unbraid_outputs outputs = {.sources = {sources, UNBRAID_FLOAT64}, .states = states};
    assert_int_equal(unbraid_apply(model, &own.data, NULL, &outputs, NULL), UNBRAID_OK);
    for (size_t i = 0; i < SAMPLES * 3; i++) {
        const bool missing = i / 3 == 500 || i / 3 == 600;
        assert_true(missing == (bool)isnan(sources[i]) && states[i] >= 0);
    }
    unbraid_model_free(model);
    ub_release(&own.arena);
}

TEST(a_source_may_fall_silent) {
    mixture own = make_mixture("LST", 3, SAMPLES, 7);
    for (size_t t = 0; t < SAMPLES / 2; t++) {
        own.truth[t * 3] = 0;
    }
    remix(&own, 0);
    assert_at_least(separate_and_free(&own, NULL), 40);
}

TEST(clipped_samples_are_left_out) {
    mixture own = make_mixture("SSSS", 4, SAMPLES, 8);
    for (size_t i = 0; i < SAMPLES * 4; i++) {
        own.values[i] = fmin(fmax(own.values[i], -2.5), 2.5);
    }
    assert_at_least(separate_and_free(&own, NULL), 33);
}

static void low_pass(mixture *own) {
    const size_t n = own->sources;
    for (size_t section = 0; section < 6 * n; section++) {
        double past[2] = {0};
        for (size_t t = 0; t < own->data.samples; t++) {
            double *value = own->truth + t * n + section % n;
            const double inner = 0.07 * *value + 1.2 * past[0] - 0.48 * past[1];
            *value = inner + 2 * past[0] + past[1];
            past[1] = past[0];
            past[0] = inner;
        }
    }
}

/* The stop band holds only rounding, and that is correlated between the sources. */
TEST(low_passed_sources_survive_any_quantisation) {
    enum { LONG = 16000 };
    for (int bits = 4; bits <= 12; bits += 4) {
        mixture own = make_mixture("OOOO", 4, LONG, (uint64_t)bits);
        low_pass(&own);
        remix(&own, 0);
        for (size_t i = 0; i < LONG * 4; i++) {
            own.values[i] = round(ldexp(own.values[i], bits));
        }
        unbraid_model *model = fit(&own, NULL);
        assert_at_least(worst_sir(&own, model), 23);
        assert_true(bits > 4 || has_note(model, "densities alone"));
        unbraid_model_free(model);
        ub_release(&own.arena);
    }
}

TEST(short_epochs_limit_the_order) {
    mixture own = make_mixture("SSS", 3, SAMPLES, 9);
    size_t *lengths = UB_NEW(&own.arena, SAMPLES / 20, size_t);
    for (size_t i = 0; i < SAMPLES / 20; i++) {
        lengths[i] = 20;
    }
    own.data.segment_lengths = lengths;
    own.data.segments = SAMPLES / 20;
    assert_at_least(separate_and_free(&own, NULL), 36);
}

TEST(any_short_recording_gives_finite_numbers_or_a_refusal) {
    for (size_t samples = 2; samples < 400; samples += 1 + samples / 6) {
        mixture own = make_mixture(samples % 2 ? "SLB" : "TMG", 3, samples, samples);
        unbraid_model *model = NULL;
        const unbraid_status status = unbraid_fit(&own.data, NULL, &model, NULL);
        assert_true(status == UNBRAID_OK || (status == UNBRAID_BAD_DATA && samples < 12));
        if (model != NULL) {
            double log_likelihood = 0;
            assert_int_equal(unbraid_apply(model, &own.data, NULL,
                                           &(unbraid_outputs){.log_likelihood = &log_likelihood},
                                           NULL),
                             UNBRAID_OK);
            assert_true(isfinite(log_likelihood) && isfinite(model->fit.log_likelihood));
        }
        unbraid_model_free(model);
        ub_release(&own.arena);
    }
}

TEST(the_high_pass_has_the_butterworth_gain_and_no_delay) {
    enum { COUNT = 6000 };
    static double values[COUNT];
    static double scratch[COUNT];
    const double cutoff = 0.01;
    for (int octave = -2; octave <= 3; octave++) {
        const double frequency = ldexp(cutoff, octave);
        for (size_t t = 0; t < COUNT; t++) {
            values[t] = 100 + sin(2 * M_PI * frequency * (double)t);
        }
        ub_highpass(cutoff, values, COUNT, scratch);
        const double gain = 1 / (1 + pow(tan(M_PI * cutoff) / tan(M_PI * frequency), 8));
        for (size_t t = 2000; t < 4000; t++) {
            assert_close(values[t], gain * sin(2 * M_PI * frequency * (double)t), 1e-6);
        }
    }
}

TEST(the_high_pass_hides_drift_from_the_fit) {
    mixture own = make_mixture("LLL", 3, SAMPLES, 10);
    for (size_t i = 0; i < SAMPLES * 3; i++) {
        own.values[i] += 30 * sin(1e-4 * (double)(i * (1 + i % 3)));
    }
    own.data.rate = 100;
    unbraid_settings settings = unbraid_default_settings();
    settings.highpass = 1;
    assert_at_least(separate_and_free(&own, &settings), 27);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(flat_copied_and_absent_channels_lower_the_rank),
        cmocka_unit_test(rank_follows_the_stored_precision),
        cmocka_unit_test(units_offsets_and_conditioning_do_not_matter),
        cmocka_unit_test(glitches_are_listed_and_left_out),
        cmocka_unit_test(a_train_of_spikes_is_a_source),
        cmocka_unit_test(padding_dropouts_and_missing_values_are_gaps),
        cmocka_unit_test(a_source_may_fall_silent),
        cmocka_unit_test(clipped_samples_are_left_out),
        cmocka_unit_test(low_passed_sources_survive_any_quantisation),
        cmocka_unit_test(short_epochs_limit_the_order),
        cmocka_unit_test(any_short_recording_gives_finite_numbers_or_a_refusal),
        cmocka_unit_test(the_high_pass_has_the_butterworth_gain_and_no_delay),
        cmocka_unit_test(the_high_pass_hides_drift_from_the_fit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
