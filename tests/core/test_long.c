/* A recording that the job's allowance cannot hold gives what it gives when it is held. */
#include <string.h>

#include "check.h"
#include "fit/settings.h"
#include "fit/unmixed.h"
#include "mixtures.h"
#include "pass/provider.h"
#include "unmix/decode.h"

enum { ALL = 1 << 30 };

static ub_job begin(size_t allowance, int threads) {
    unbraid_settings settings = unbraid_default_settings();
    settings.threads = threads;
    ub_job job;
    assert_int_equal(ub_job_begin(&job, &settings, NULL), UNBRAID_OK);
    job.allowance = allowance;
    return job;
}

/* Gaps that chains bridge and gaps that they do not, at both ends too, and three segments. */
static void damage(mixture *own) {
    const size_t samples = own->data.samples;
    for (size_t gap = 0; gap < 40; gap++) {
        const size_t length = 1 + ub_random_bits(&own->random) % (gap % 4 == 0 ? 300 : 20);
        const size_t last = samples - length;
        const size_t first = gap < 2 ? gap * last : ub_random_bits(&own->random) % last;
        for (size_t t = first; t < first + length; t++) {
            own->values[t * own->data.channels + gap % own->data.channels] = NAN;
        }
    }
    size_t *lengths = UB_NEW(&own->arena, 3, size_t);
    lengths[0] = samples / 3;
    lengths[1] = 7;
    lengths[2] = samples - lengths[0] - lengths[1];
    own->data.segment_lengths = lengths;
    own->data.segments = 3;
}

TEST(blocks_are_those_of_the_held_signal) {
    enum { ROWS = 2, STRIDE = (UB_BLOCK_STEPS + UNBRAID_MAX_ORDER + 1) * UB_LANES };
    static float rooms[2][ROWS * STRIDE];
    mixture own = make_mixture("LUL", 3, 40001, 1);
    damage(&own);
    uint8_t *missing = UB_NEW(&own.arena, own.data.samples, uint8_t);
    const ub_packing packing = {.skipped = missing,
                                .mean = (double[]){1, 2, 3},
                                .matrix = (double[]){1, -2, 0.5, 3, 1, 1},
                                .rows = ROWS};
    ub_signal signals[2];
    for (size_t i = 0; i < 2; i++) {
        ub_job job = begin(i == 0 ? ALL : 0, 2);
        assert_int_equal(ub_find_missing(&job, &own.data, packing.matrix, ROWS, missing), 0);
        assert_int_equal(ub_signal_pack(&job, &own.data, &packing, &signals[i]), 0);
        ub_job_end(&job);
    }
    assert_true(signals[0].unheld == 0 && signals[1].unheld > 0);
    ub_job job = begin(0, 1);
    for (size_t index = 0; index < 2 * signals->timeline.blocks; index++) {
        const size_t warmup = index % 2 * UNBRAID_MAX_ORDER;
        const ub_block block = ub_timeline_block(&signals->timeline, index / 2, warmup);
        ub_rows rows[2];
        for (size_t i = 0; i < 2; i++) {
            const ub_provider provider =
                (warmup > 0 ? ub_provide_samples : ub_provide_differences)(&signals[i]);
            rows[i] =
                provider.fetch(provider.context, 0, block, rooms[i] + warmup * UB_LANES, STRIDE);
        }
        for (size_t row = 0; row < ROWS; row++) {
            const float *held = ub_row(rows[0], row) - warmup * UB_LANES;
            const float *computed = ub_row(rows[1], row) - warmup * UB_LANES;
            for (size_t t = 0; t < (warmup + block.steps) * UB_LANES; t++) {
                assert_close(computed[t], held[t], 1e-5);
            }
        }
    }
    ub_job_end(&job);
    ub_signal_free(&signals[0]);
    ub_signal_free(&signals[1]);
    ub_release(&own.arena);
}

static unbraid_model *fit_within(const mixture *own, size_t allowance, int threads) {
    ub_job job = begin(allowance, threads);
    unbraid_model *model = NULL;
    assert_int_equal(ub_settle_settings(&job.settings, &own->data, NULL), UNBRAID_OK);
    assert_int_equal(ub_unmixed_fit(&job, &own->data, &model), UNBRAID_OK);
    ub_job_end(&job);
    return model;
}

TEST(a_fit_is_the_same_in_blocks_and_on_any_threads) {
    mixture own = make_mixture("SLS", 5, 60000, 2);
    remix(&own, 0.003); /* two directions of noise are dropped */
    damage(&own);
    unbraid_model *held = fit_within(&own, ALL, 1);
    unbraid_model *models[] = {fit_within(&own, 0, 1), fit_within(&own, 0, 3)};
    assert_int_equal(models[0]->sources, 3);
    assert_at_least(worst_sir(&own, models[0]), 35);
    assert_close(worst_sir(&own, models[0]), worst_sir(&own, held), 1);
    assert_int_equal(models[0]->fit.samples, held->fit.samples);
    assert_close(models[0]->fit.log_likelihood / 60000, held->fit.log_likelihood / 60000, 1e-3);
    assert_memory_equal(models[0]->unmixing, models[1]->unmixing, sizeof(double[3][5]));
    assert_true(models[0]->fit.log_likelihood == models[1]->fit.log_likelihood);
    unbraid_model_free(held);
    unbraid_model_free(models[0]);
    unbraid_model_free(models[1]);
    ub_release(&own.arena);
}

static unbraid_outputs decode_within(mixture *own, const unbraid_model *model, size_t allowance,
                                     bool posteriors) {
    const size_t samples = own->data.samples;
    const unbraid_outputs outputs = {
        .states = UB_NEW(&own->arena, samples * unbraid_model_chains(model), int16_t),
        .posteriors.values =
            posteriors ? UB_NEW(&own->arena, samples * unbraid_model_states(model), double) : NULL,
        .log_likelihood = UB_NEW(&own->arena, 1, double)};
    ub_job job = begin(allowance, 2);
    assert_int_equal(ub_decode(&job, model, &own->data, &outputs), UNBRAID_OK);
    ub_job_end(&job);
    return outputs;
}

static void compare_posteriors(size_t count, const double *found, const double *expected) {
    for (size_t i = 0; i < count; i++) {
        assert_true(isnan(found[i]) ? isnan(expected[i]) : fabs(found[i] - expected[i]) < 1e-3);
    }
}

/* The last piece, asked for first. */
static void check_piece(mixture *own, const unbraid_model *model, const double *expected) {
    const size_t columns = unbraid_model_states(model);
    ub_job job = begin(0, 1);
    ub_decoder decoder;
    assert_int_equal(ub_decoder_open(&job, model, &own->data, 0, &decoder), UNBRAID_OK);
    assert_at_least((double)decoder.pieces, 4);
    double *rows = UB_NEW(&own->arena, decoder.length * columns, double);
    const ub_destination to = {.posteriors.values = rows, .packed = true};
    assert_int_equal(ub_decoder_run(&job, &own->data, &decoder, decoder.pieces - 1, to), 0);
    for (size_t t = 0; t < own->data.samples; t++) {
        const size_t packed = ub_timeline_locate(&decoder.timeline, t);
        if (packed == SIZE_MAX) {
            assert_true(isnan(expected[t * columns]));
        } else if (packed / decoder.length == decoder.pieces - 1) {
            compare_posteriors(columns, rows + packed % decoder.length * columns,
                               expected + t * columns);
        }
    }
    ub_decoder_close(&decoder);
    ub_job_end(&job);
}

static void compare_decodings(mixture *own, const unbraid_model *model) {
    const size_t samples = own->data.samples;
    const unbraid_outputs whole = decode_within(own, model, ALL, true);
    const unbraid_outputs pieces = decode_within(own, model, 0, true);
    const unbraid_outputs plain = decode_within(own, model, 0, false);
    assert_memory_equal(pieces.states, whole.states, samples * unbraid_model_chains(model) * 2);
    assert_memory_equal(plain.states, whole.states, samples * unbraid_model_chains(model) * 2);
    compare_posteriors(samples * unbraid_model_states(model), pieces.posteriors.values,
                       whole.posteriors.values);
    assert_close(*pieces.log_likelihood, *whole.log_likelihood, 0.02);
    assert_close(*plain.log_likelihood, *whole.log_likelihood, 0.02);
    check_piece(own, model, whole.posteriors.values);
}

static unbraid_model *read_model(const char *text) {
    unbraid_model *model = NULL;
    assert_int_equal(unbraid_model_from_json(text, strlen(text), &model, NULL), UNBRAID_OK);
    return model;
}

TEST(pieces_decode_as_the_whole_does) {
    for (int kind = 0; kind < 2; kind++) {
        mixture own = make_mixture("SOM", 3, 20011, 3 + (uint64_t)kind);
        unbraid_settings settings = unbraid_default_settings();
        settings.model = kind == 0 ? UNBRAID_MODEL_INDEPENDENT : UNBRAID_MODEL_COUPLED;
        settings.order = 2;
        settings.iterations = 2;
        unbraid_model *model = fit(&own, &settings);
        damage(&own);
        compare_decodings(&own, model);
        unbraid_model_free(model);
        ub_release(&own.arena);
    }
}

/* The states can hardly be told apart, and hardly ever change. No margin around a piece would do.
 */
TEST(a_chain_remembers_across_many_pieces) {
    unbraid_model *model = read_model("{\"format\": 1, \"model\": \"independent\", \"mean\": [0], "
                                      "\"mixing\": [[1]], \"unmixing\": [[1]],"
                                      "\"sources\": [{\"initial\": [0.4, 0.3, 0.3], \"means\": "
                                      "[-0.02, 0, 0.03], \"variances\": [1, 1, 1],"
                                      "\"transitions\": [[0.99999, 0.00001, 0], [0, 0.99998, "
                                      "0.00002], [0.00001, 0, 0.99999]]}]}");
    for (uint64_t seed = 0; seed < 4; seed++) {
        mixture own = make_mixture("G", 1, 30000, seed);
        memcpy(own.values, own.truth, 30000 * sizeof(double));
        for (size_t t = 0; t < 30000; t++) {
            own.values[t] += t / 5000 % 6 == seed ? 0.07 : -0.01;
        }
        compare_decodings(&own, model);
        ub_release(&own.arena);
    }
    unbraid_model_free(model);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(blocks_are_those_of_the_held_signal),
        cmocka_unit_test(a_fit_is_the_same_in_blocks_and_on_any_threads),
        cmocka_unit_test(pieces_decode_as_the_whole_does),
        cmocka_unit_test(a_chain_remembers_across_many_pieces),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
