#include <string.h>

#include "base/random.h"
#include "check.h"
#include "model/model.h"
#include "reference.h"

static void random_choices(ub_random *random, size_t count, double total, double *probabilities) {
    double sum = 0;
    for (size_t k = 0; k < count; k++) {
        probabilities[k] = 0.05 + ub_uniform(random);
        sum += probabilities[k];
    }
    for (size_t k = 0; k < count; k++) {
        probabilities[k] *= total / sum;
    }
}

static void random_source(ub_random *random, double stay, const unbraid_source *source) {
    const size_t states = source->chain.states;
    random_choices(random, states, 1, source->chain.initial);
    for (size_t k = 0; k < states; k++) {
        random_choices(random, states, 1 - stay, source->chain.transitions + k * states);
        source->chain.transitions[k * states + k] += stay;
        source->means[k] = 2 * (double)k + 0.5 * ub_gaussian(random);
        source->variances[k] = 0.05 + 0.3 * ub_uniform(random);
    }
}

unbraid_model *random_model(recipe plan) {
    const size_t m = plan.channels;
    size_t n = 0;
    while (n < MOST_SOURCES && plan.states[n] > 0) {
        n++;
    }
    ub_random random = ub_random_stream(plan.seed, 0);
    unbraid_model *model = ub_model_create(UNBRAID_MODEL_FACTORIAL, m, n);
    model->noise_covariance = UB_NEW(ub_model_arena(model), m * m, double);
    double shared[MOST_CHANNELS];
    for (size_t c = 0; c < m; c++) {
        model->mean[c] = ub_gaussian(&random);
        shared[c] = 0.4 * ub_gaussian(&random) * !plan.white;
        for (size_t j = 0; j < n; j++) {
            model->mixing[c * n + j] = 0.5 * ub_gaussian(&random) + (c == j % m);
        }
    }
    for (size_t i = 0; i < m * m; i++) {
        model->noise_covariance[i] =
            (shared[i / m] * shared[i % m] + (i % (m + 1) == 0 ? 0.2 : 0)) *
            (plan.noise > 0 ? plan.noise : 1);
    }
    for (size_t j = 0; j < n; j++) {
        ub_source_allocate(ub_model_arena(model), &model->source[j], plan.states[j], 0);
        random_source(&random, plan.stay, &model->source[j]);
    }
    return model;
}

scene scene_of(unbraid_model *model, recipe plan) {
    scene made = {.model = model};
    made.values = UB_NEW(&made.arena, plan.samples * model->channels, double);
    made.sources = UB_NEW(&made.arena, plan.samples * model->sources, double);
    made.data = (unbraid_data){made.values, .samples = plan.samples, .channels = model->channels};
    unbraid_settings settings = factorial_settings();
    settings.seed = plan.seed;
    const unbraid_draw draw = {.mixture.values = made.values, .sources.values = made.sources};
    assert_int_equal(unbraid_sample(model, plan.samples, &settings, &draw, NULL), UNBRAID_OK);
    ub_random random = ub_random_stream(plan.seed, 1);
    for (size_t i = 0; i < plan.samples * model->channels; i++) {
        made.values[i] = ub_uniform(&random) < plan.holes ? NAN : made.values[i];
    }
    if (plan.segment > 0) {
        made.data.segments = ub_divide_up(plan.samples, plan.segment);
        size_t *lengths = UB_NEW(&made.arena, made.data.segments, size_t);
        for (size_t i = 0; i < made.data.segments; i++) {
            lengths[i] = ub_min(plan.segment, plan.samples - i * plan.segment);
        }
        made.data.segment_lengths = lengths;
    }
    return made;
}

scene random_scene(recipe plan) {
    return scene_of(random_model(plan), plan);
}

void scene_free(scene *made) {
    unbraid_model_free(made->model);
    ub_release(&made->arena);
}

double largest_gap(size_t count, const double *a, const double *b) {
    double largest = 0;
    for (size_t i = 0; i < count; i++) {
        largest = !isnan(a[i]) != !isnan(b[i]) ? INFINITY : fmax(largest, fabs(a[i] - b[i]));
    }
    return largest;
}

unbraid_settings factorial_settings(void) {
    unbraid_settings settings = unbraid_default_settings();
    settings.model = UNBRAID_MODEL_FACTORIAL;
    settings.threads = 1;
    return settings;
}

static void assert_ok(unbraid_status status, const unbraid_error *error) {
    if (status != UNBRAID_OK) {
        fail_msg("%s", error->message);
    }
}

inference infer_by_library(scene *made, const unbraid_model *model, unbraid_algorithm algorithm,
                           int threads) {
    const size_t samples = made->data.samples;
    inference found = {0, UB_NEW(&made->arena, samples * model->sources, double),
                       UB_NEW(&made->arena, samples * unbraid_model_states(model), double),
                       UB_NEW(&made->arena, samples * model->sources, int16_t)};
    const unbraid_outputs outputs = {{found.sources, UNBRAID_FLOAT64},
                                     found.states,
                                     {found.posteriors, UNBRAID_FLOAT64},
                                     .log_likelihood = &found.log_likelihood};
    unbraid_settings settings = factorial_settings();
    settings.algorithm = algorithm;
    settings.threads = threads;
    unbraid_error error;
    assert_ok(unbraid_apply(model, &made->data, &settings, &outputs, &error), &error);
    return found;
}

unbraid_model *fit_scene(const scene *made, const unbraid_settings *settings) {
    unbraid_model *model = NULL;
    unbraid_error error;
    assert_ok(unbraid_fit(&made->data, settings, &model, &error), &error);
    assert_ok(unbraid_model_complete(model, &error), &error);
    return model;
}

unbraid_scores score_model(scene *made, const unbraid_model *model) {
    const size_t samples = made->data.samples;
    const inference found = infer_by_library(made, model, UNBRAID_ALGORITHM_AUTO, 1);
    const unbraid_separation truth = {
        {made->sources, .samples = samples, .channels = made->model->sources},
        .model = made->model};
    const unbraid_separation result = {
        {found.sources, .samples = samples, .channels = model->sources}, .model = model};
    unbraid_scores scores;
    unbraid_error error;
    assert_ok(unbraid_score(&truth, &result, &scores, NULL, &error), &error);
    return scores;
}

unbraid_settings sized_for(const scene *made, int *states) {
    unbraid_settings settings = factorial_settings();
    for (size_t j = 0; j < made->model->sources; j++) {
        states[j] = (int)made->model->source[j].chain.states;
    }
    settings.sources = (int)made->model->sources;
    settings.states = states;
    settings.state_counts = made->model->sources;
    return settings;
}

void assert_recovers(scene *made, const unbraid_model *model, double loss) {
    assert_at_least(score_model(made, model).mean.sdr,
                    score_model(made, made->model).mean.sdr - loss);
}

bool has_note(const unbraid_model *model, const char *words) {
    bool found = false;
    for (size_t i = 0; i < model->fit.note_count; i++) {
        found = found || strstr(model->fit.notes[i], words) != NULL;
    }
    return found;
}
