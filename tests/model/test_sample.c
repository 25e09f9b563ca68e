#include <string.h>

#include "base/memory.h"
#include "base/random.h"
#include "check.h"
#include "model/check.h"
#include "model/sample.h"
#include "models.h"

enum { SAMPLES = 200000 };

typedef struct {
    ub_arena arena;
    double *mixture;
    double *sources;
    int16_t *states;
} drawn;

static drawn draw_from(const unbraid_model *model, size_t samples, int threads) {
    drawn out = {0};
    out.mixture = UB_NEW(&out.arena, samples * model->channels, double);
    out.sources = UB_NEW(&out.arena, samples * model->sources, double);
    out.states = UB_NEW(&out.arena, samples * unbraid_model_chains(model), int16_t);
    unbraid_settings settings = unbraid_default_settings();
    settings.threads = threads;
    const unbraid_draw draw = {.mixture = {out.mixture, UNBRAID_FLOAT64},
                               .sources = {out.sources, UNBRAID_FLOAT64},
                               .states = out.states};
    assert_int_equal(unbraid_sample(model, samples, &settings, &draw, NULL), UNBRAID_OK);
    return out;
}

TEST(a_source_follows_its_chain_and_filters) {
    unbraid_model *model = whole_model_from(
        "{'mixing': [[1, 0], [0, 1]], 'sources': [{}, {'initial': [0, 1], 'means': [-1, 2],"
        " 'transitions': [[0.9, 0.1], [0.3, 0.7]], 'variances': [1e-6, 4e-6],"
        " 'filters': [[0.5, -0.25], [-0.4, 0.1]]}]}");
    const unbraid_source *source = &model->source[1];
    drawn out = draw_from(model, SAMPLES, 1);
    assert_int_equal(out.states[1], 1);
    double visits[2] = {0};
    double leaves[2] = {0};
    double squares[2] = {0};
    for (size_t t = 2; t + 1 < SAMPLES; t++) {
        const size_t k = (size_t)out.states[2 * t + 1];
        const double *y = out.sources + 2 * t + 1;
        const double innovation = y[0] - source->filters[2 * k] * y[-2] -
                                  source->filters[2 * k + 1] * y[-4] - source->means[k];
        assert_close(innovation, 0, 0.02);
        visits[k]++;
        leaves[k] += out.states[2 * t + 3] != (int)k;
        squares[k] += innovation * innovation;
    }
    assert_close(leaves[0] / visits[0], 0.1, 0.004);
    assert_close(leaves[1] / visits[1], 0.3, 0.01);
    assert_close(squares[0] / visits[0], 1e-6, 2e-8);
    assert_close(squares[1] / visits[1], 4e-6, 1e-7);
    ub_release(&out.arena);
    unbraid_model_free(model);
}

TEST(coupled_innovations_have_their_states_covariance) {
    unbraid_model *model = whole_model_from(
        "{'mixing': [[1, 0], [0, 1]], 'sources': [{'filter': [0.5]}, {'filter': [-0.8]}],"
        " 'shared_chain': {'transitions': [[0.9, 0.1], [0.1, 0.9]]},"
        " 'covariances': [[[1, 0.8], [0.8, 2]], [[3, -1], [-1, 1]]]}");
    drawn out = draw_from(model, SAMPLES, 2);
    double sums[2][4] = {0};
    double visits[2] = {0};
    for (size_t t = 1; t < SAMPLES; t++) {
        const double *y = out.sources + 2 * t;
        const double innovations[] = {y[0] - 0.5 * y[-2], y[1] + 0.8 * y[-1]};
        visits[out.states[t]]++;
        for (size_t i = 0; i < 4; i++) {
            sums[out.states[t]][i] += innovations[i / 2] * innovations[i % 2];
        }
    }
    for (size_t i = 0; i < 8; i++) {
        assert_close(sums[i / 4][i % 4] / visits[i / 4], model->covariances[i], 0.05);
    }
    ub_release(&out.arena);
    unbraid_model_free(model);
}

/* The mean product of the noise in two channels of a model with one source. */
static double noise_moment(const unbraid_model *model, const drawn *out, size_t a, size_t b) {
    double sum = 0;
    for (size_t t = 0; t < SAMPLES; t++) {
        const double *x = out->mixture + 2 * t;
        sum += (x[a] - model->mean[a] - model->mixing[a] * out->sources[t]) *
               (x[b] - model->mean[b] - model->mixing[b] * out->sources[t]);
    }
    return sum / SAMPLES;
}

TEST(noise_has_its_covariance_in_any_units) {
    unbraid_model *model = whole_model_from("{'mean': [5, 0], 'mixing': [[2], [1e-12]],"
                                            " 'noise_covariance': [[1, 5e-13], [5e-13, 2e-24]]}");
    drawn out = draw_from(model, SAMPLES, 2);
    for (size_t i = 0; i < 4; i++) {
        assert_close(noise_moment(model, &out, i / 2, i % 2) / model->noise_covariance[i], 1, 0.03);
    }
    ub_release(&out.arena);
    unbraid_model_free(model);
}

TEST(an_snr_sets_the_noise) {
    unbraid_model *model = whole_model_from("{'mixing': [[3], [1]], 'sources': [{'means': [9]}]}");
    assert_int_equal(unbraid_model_set_snr(model, 10, SAMPLES, NULL, NULL), UNBRAID_OK);
    drawn out = draw_from(model, SAMPLES, 1);
    assert_close(noise_moment(model, &out, 1, 1), (9 + 1) / 2.0 / 10, 0.01);
    assert_int_equal(unbraid_model_set_snr(model, NAN, SAMPLES, NULL, NULL), UNBRAID_BAD_SETTING);
    ub_release(&out.arena);
    unbraid_model_free(model);
}

TEST(an_unstable_filter_is_named) {
    unbraid_model *model = whole_model_from("{'mixing': [[1]], 'sources': [{'filter': [1.5]}]}");
    unbraid_error error;
    assert_int_equal(unbraid_sample(model, 5000, NULL, &(unbraid_draw){0}, &error),
                     UNBRAID_BAD_MODEL);
    assert_non_null(strstr(error.message, "sources[0]"));
    unbraid_model_free(model);
}

TEST(many_gaussians_are_those_drawn_one_by_one) {
    enum { COUNT = 100003 };
    static double values[COUNT];
    for (ub_isa isa = UB_BASELINE; isa < UB_ISA_COUNT && ub_isa_supported(isa); isa++) {
        const size_t stride = UB_GAUSSIAN_DRAWS + isa % 2;
        ub_random random = ub_random_stream(7, isa);
        ub_random_kernels_for(isa)->gaussians(random, stride, COUNT, values);
        for (size_t i = 0; i < COUNT; i++) {
            const double expected = ub_gaussian(&random);
            assert_close(values[i], expected, 1e-14);
            if (stride > UB_GAUSSIAN_DRAWS) {
                ub_uniform(&random);
            }
        }
    }
}

typedef struct {
    const unbraid_model *model;
    drawn whole;
    size_t next, fail_from;
    bool same;
} comparison;

static unbraid_status compare_rows(void *context, const ub_drawn_rows *rows, unbraid_error *error) {
    (void)error;
    comparison *self = context;
    const size_t m = self->model->channels, n = self->model->sources;
    const size_t chains = unbraid_model_chains(self->model), t = self->next, count = rows->count;
    self->same &= rows->first == t &&
                  !memcmp(rows->mixture, self->whole.mixture + t * m, count * m * sizeof(double)) &&
                  !memcmp(rows->sources, self->whole.sources + t * n, count * n * sizeof(double)) &&
                  !memcmp(rows->states, self->whole.states + t * chains, count * chains * 2);
    self->next += count;
    return t >= self->fail_from ? UNBRAID_BAD_DATA : UNBRAID_OK;
}

/* 70 sources make two chunks of 30 parts. */
TEST(a_sink_gets_the_whole_draw_in_order_until_it_fails) {
    enum { LENGTH = 17001 };
    unbraid_model *model = NULL;
    assert_int_equal(unbraid_preset_model("demo", 70, 73, 1, &model, NULL), UNBRAID_OK);
    assert_int_equal(unbraid_model_set_snr(model, 10, 1000, NULL, NULL), UNBRAID_OK);
    unbraid_settings settings = unbraid_default_settings();
    settings.threads = 3;
    comparison seen = {model, draw_from(model, LENGTH, 1), .fail_from = LENGTH, .same = true};
    assert_int_equal(ub_sample_in_order(model, LENGTH, &settings, compare_rows, &seen, NULL),
                     UNBRAID_OK);
    assert_true(seen.same && seen.next == LENGTH);
    seen.next = 0;
    seen.fail_from = 1;
    assert_int_equal(ub_sample_in_order(model, LENGTH, &settings, compare_rows, &seen, NULL),
                     UNBRAID_BAD_DATA);
    assert_true(seen.same && seen.next < LENGTH / 10);
    for (size_t i = 0; i < model->sources; i += 4) { /* the filters run on from chunk to chunk */
        const unbraid_source *source = &model->source[i];
        for (size_t t = source->order; t < LENGTH; t++) {
            const double *now = seen.whole.sources + t * model->sources + i;
            const size_t k = (size_t)seen.whole.states[t * model->sources + i];
            double innovation = *now - source->means[k];
            for (size_t lag = 1; lag <= source->order; lag++) {
                innovation -=
                    source->filters[k * source->order + lag - 1] * *(now - lag * model->sources);
            }
            assert_true(fabs(innovation) < 6 * sqrt(source->variances[k]));
        }
    }
    ub_release(&seen.whole.arena);
    unbraid_model_free(model);
}

TEST(presets_have_unit_sources_on_any_number_of_threads) {
    enum { LENGTH = 50000 };
    for (size_t p = 0; unbraid_preset_at(p) != NULL; p++) {
        const char *name = unbraid_preset_at(p)->name;
        unbraid_model *model = NULL;
        assert_int_equal(unbraid_preset_model(name, UNBRAID_AUTO, UNBRAID_AUTO, p, &model, NULL),
                         UNBRAID_OK);
        drawn one = draw_from(model, LENGTH, 1);
        drawn three = draw_from(model, LENGTH, 3);
        assert_memory_equal(one.mixture, three.mixture, LENGTH * model->channels * sizeof(double));
        for (size_t i = 0;
             i < model->sources && strcmp(name, "snoussi") != 0 && model->room == NULL; i++) {
            double power = 0;
            for (size_t t = 0; t < LENGTH; t++) {
                power += pow(one.sources[t * model->sources + i], 2) / LENGTH;
            }
            assert_close(power, 1, 0.25);
        }
        ub_release(&one.arena);
        ub_release(&three.arena);
        unbraid_model_free(model);
    }
}

TEST(presets_take_other_sizes) {
    unbraid_model *model = NULL;
    assert_int_equal(unbraid_preset_model("correlated", 20, 30, 0, &model, NULL), UNBRAID_OK);
    assert_true(model->sources == 20 && model->channels == 30);
    assert_int_equal(ub_model_check(model, true, NULL), UNBRAID_OK);
    unbraid_model_free(model);
    assert_int_equal(unbraid_preset_model("demo", 4, 3, 0, &model, NULL), UNBRAID_BAD_SETTING);
    assert_int_equal(unbraid_preset_model("demo", 0, 3, 0, &model, NULL), UNBRAID_BAD_SETTING);
    assert_int_equal(unbraid_preset_model("snoussi", 3, 3, 0, &model, NULL), UNBRAID_BAD_SETTING);
    assert_int_equal(unbraid_preset_model("none", 2, 2, 0, &model, NULL), UNBRAID_BAD_SETTING);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_source_follows_its_chain_and_filters),
        cmocka_unit_test(coupled_innovations_have_their_states_covariance),
        cmocka_unit_test(noise_has_its_covariance_in_any_units),
        cmocka_unit_test(an_snr_sets_the_noise),
        cmocka_unit_test(an_unstable_filter_is_named),
        cmocka_unit_test(many_gaussians_are_those_drawn_one_by_one),
        cmocka_unit_test(a_sink_gets_the_whole_draw_in_order_until_it_fails),
        cmocka_unit_test(presets_have_unit_sources_on_any_number_of_threads),
        cmocka_unit_test(presets_take_other_sizes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
