/* The independent model's likelihood and posteriors against the reference, and its gradient against
 * finite differences. */
#include <string.h>

#include "base/data.h"
#include "base/linalg.h"
#include "check.h"
#include "mixtures.h"
#include "reference.h"
#include "unmix/convert.h"
#include "unmix/optimiser.h"

enum { SOURCES = 5, WARMUP = 5, SAMPLES = 2300 };

/* One source of each form: a mixture, one with a filter, a chain, a shared and a switching filter.
 */
static unbraid_model *random_model(ub_random *random) {
    static const struct {
        size_t states, order;
        bool memoryless, shared;
    } forms[SOURCES] = {{3, 0, true, true},
                        {2, 2, true, true},
                        {5, 0, false, true},
                        {2, WARMUP, false, true},
                        {3, 3, false, false}};
    unbraid_model *model = ub_model_create(UNBRAID_MODEL_INDEPENDENT, SOURCES, SOURCES);
    for (size_t i = 0; i < SOURCES * SOURCES; i++) {
        model->unmixing[i] = model->mixing[i] =
            (i % (SOURCES + 1) == 0) + 0.1 * ub_gaussian(random);
    }
    assert_int_equal(ub_invert(SOURCES, model->mixing, NULL), UNBRAID_OK);
    for (size_t i = 0; i < SOURCES; i++) {
        unbraid_source *own = &model->source[i];
        const size_t states = forms[i].states;
        ub_source_allocate(ub_model_arena(model), own, states, forms[i].order);
        own->chain = random_chain(ub_model_arena(model), random, states, 0.6);
        own->shared_filter = forms[i].shared;
        for (size_t k = 0; k < states; k++) {
            own->means[k] = 0.4 * ub_gaussian(random);
            own->variances[k] = 0.3 + 2 * ub_uniform(random);
            if (forms[i].memoryless) {
                memcpy(own->chain.transitions + k * states, own->chain.initial,
                       states * sizeof(double));
            }
        }
        for (size_t l = 0; l < states * own->order; l++) {
            own->filters[l] = own->shared_filter && l >= own->order ? own->filters[l - own->order]
                                                                    : 0.2 * ub_gaussian(random);
        }
    }
    return model;
}

static const size_t LENGTHS[] = {1500, 3, 797};

static mixture make_segments(void) {
    mixture own = make_mixture("LUSAM", SOURCES, SAMPLES, 1);
    own.data.segment_lengths = LENGTHS;
    own.data.segments = 3;
    return own;
}

/* Checks the posteriors and states on the way, unless they are NULL. */
static double reference_likelihood(mixture *own, const unbraid_model *model,
                                   const double *posteriors, const int16_t *states) {
    double *sources = UB_NEW(&own->arena, SAMPLES * SOURCES, double);
    double *emissions = UB_NEW(&own->arena, SAMPLES * 5, double);
    double *expected = UB_NEW(&own->arena, SAMPLES * 5, double);
    size_t *path = UB_NEW(&own->arena, SAMPLES, size_t);
    double counts[30] = {0};
    int pivots[SOURCES];
    ub_multiply(UB_NT, SAMPLES, SOURCES, SOURCES, own->values, model->unmixing, sources);
    double total =
        (SAMPLES - 2 * WARMUP - 3) *
        ub_log_abs_det(SOURCES, UB_COPY(&own->arena, model->unmixing, SOURCES * SOURCES, double),
                       pivots);
    for (size_t part = 0, first = 0; part < 3; first += LENGTHS[part++]) {
        for (size_t i = 0, column = 0; i < SOURCES; column += model->source[i++].chain.states) {
            const unbraid_chain *chain = &model->source[i].chain;
            reference_emissions(&model->source[i], sources + first * SOURCES + i, SOURCES,
                                LENGTHS[part], WARMUP, emissions);
            total += reference_smooth(chain, emissions, LENGTHS[part], expected, counts);
            if (posteriors == NULL) {
                continue;
            }
            for (size_t j = WARMUP * chain->states; j < LENGTHS[part] * chain->states; j++) {
                const size_t t = first + j / chain->states;
                assert_close(
                    posteriors[t * unbraid_model_states(model) + column + j % chain->states],
                    expected[j], 2e-5);
            }
            for (size_t t = 0; t < LENGTHS[part]; t++) {
                path[t] = (size_t)states[(first + t) * SOURCES + i];
            }
            assert_close(path_score(chain, emissions, LENGTHS[part], path),
                         reference_best_score(chain, emissions, LENGTHS[part]), 1e-3);
        }
    }
    return total;
}

static void check_decoding(void) {
    mixture own = make_segments();
    unbraid_model *model = random_model(&own.random);
    double log_likelihoods[2];
    const unbraid_outputs outputs = {
        .states = UB_NEW(&own.arena, SAMPLES * SOURCES, int16_t),
        .posteriors = {UB_NEW(&own.arena, SAMPLES * unbraid_model_states(model), double),
                       UNBRAID_FLOAT64},
        .log_likelihood = &log_likelihoods[0]};
    assert_int_equal(unbraid_apply(model, &own.data, NULL, &outputs, NULL), UNBRAID_OK);
    assert_int_equal(unbraid_apply(model, &own.data, NULL,
                                   &(unbraid_outputs){.log_likelihood = &log_likelihoods[1]}, NULL),
                     UNBRAID_OK);
    const double truth =
        reference_likelihood(&own, model, outputs.posteriors.values, outputs.states);
    assert_close(log_likelihoods[0], truth, 2e-7 * fabs(truth));
    assert_close(log_likelihoods[1], truth, 2e-7 * fabs(truth));

    unbraid_settings settings = unbraid_default_settings();
    settings.init = model;
    settings.iterations = 0;
    unbraid_model *evaluated = fit(&own, &settings);
    assert_close(evaluated->fit.log_likelihood, truth, 2e-7 * fabs(truth));
    assert_int_equal(evaluated->fit.iterations, 0);
    unbraid_model_free(evaluated);
    unbraid_model_free(model);
    ub_release(&own.arena);
}

static void check_gradient_of(bool fixed_sources) {
    mixture own = make_segments();
    unbraid_model *model = random_model(&own.random);
    ub_group groups[SOURCES];
    for (size_t i = 0; i < SOURCES; i++) {
        groups[i] = ub_group_from_model(&own.arena, model, &(ub_group){.count = 1}, i,
                                        (ub_parts){true, true});
        groups[i].source->dither = fixed_sources ? 0 : 0.01;
    }
    ub_job job;
    ub_signal signal;
    double identity[SOURCES * SOURCES];
    uint8_t starts[SAMPLES];
    ub_identity(SOURCES, identity);
    ub_data_segment_starts(&own.data, starts);
    assert_int_equal(ub_job_begin(&job, NULL, NULL), UNBRAID_OK);
    const ub_packing packing = {
        .starts = starts, .mean = model->mean, .matrix = identity, .rows = SOURCES};
    assert_int_equal(ub_signal_pack(&job, &own.data, &packing, &signal), UNBRAID_OK);
    ub_optimiser optimiser;
    const ub_score_plan plan = {.pool = job.pool,
                                .group = groups,
                                .groups = SOURCES,
                                .held = {fixed_sources, fixed_sources},
                                .unmixing = model->unmixing};
    assert_int_equal(ub_optimiser_begin_groups(&optimiser, &own.arena, &signal, plan, NULL),
                     UNBRAID_OK);
    /* The second pass has the first one's messages between stretches. */
    ub_lbfgs *lbfgs = &optimiser.lbfgs;
    ub_lbfgs_evaluate(lbfgs);
    if (fixed_sources) {
        assert_close(lbfgs->objective, reference_likelihood(&own, model, NULL, NULL), 0.01);
    }
    double *step = UB_NEW(&own.arena, lbfgs->size, double);
    for (size_t i = 0; i < lbfgs->size; i++) {
        const double length = 0.004;
        step[i] = length;
        const double above = lbfgs->ascent->try_step(&optimiser, step, lbfgs->trial_gradient);
        step[i] = -length;
        const double below = lbfgs->ascent->try_step(&optimiser, step, lbfgs->trial_gradient);
        step[i] = 0;
        if (fixed_sources || i >= SOURCES * SOURCES || i % (SOURCES + 1) != 0) {
            assert_close(lbfgs->gradient[i], (above - below) / (2 * length),
                         0.15 + 1e-3 * fabs(lbfgs->gradient[i]));
        }
    }
    ub_signal_free(&signal);
    ub_job_end(&job);
    unbraid_model_free(model);
    ub_release(&own.arena);
}

static void check_gradients(void) {
    check_gradient_of(false);
    check_gradient_of(true);
}

TEST(decoding_agrees_with_the_reference) {
    on_each_isa(check_decoding);
}

TEST(gradients_agree_with_finite_differences) {
    on_each_isa(check_gradients);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(decoding_agrees_with_the_reference),
        cmocka_unit_test(gradients_agree_with_finite_differences),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
