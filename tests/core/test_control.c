/* Settings, starts, threads and interruption. */
#include <pthread.h>
#include <string.h>

#include "base/blas.h"
#include "base/data.h"
#include "check.h"
#include "mixtures.h"

static char *as_text(unbraid_model *model) {
    char *text = NULL;
    unbraid_model_to_json(model, &text, NULL);
    unbraid_model_free(model);
    return text;
}

typedef struct {
    const mixture *own;
    int threads;
    char *text;
} errand;

static void *fit_as_text(void *argument) {
    errand *work = argument;
    unbraid_settings settings = unbraid_default_settings();
    settings.threads = work->threads;
    unbraid_model *model = NULL;
    if (unbraid_fit(&work->own->data, &settings, &model, NULL) == UNBRAID_OK) {
        work->text = as_text(model);
    }
    return NULL;
}

TEST(concurrent_fits_on_any_threads_give_one_model) {
    mixture own = make_mixture("SLM", 4, 24000, 1);
    remix(&own, 0.1);
    const int blas_threads = UB_BLAS_NAME(openblas_get_num_threads)();
    errand errands[] = {{&own, 1, NULL}, {&own, 2, NULL}, {&own, 5, NULL}};
    pthread_t threads[3];
    for (size_t i = 0; i < 3; i++) {
        assert_int_equal(pthread_create(&threads[i], NULL, fit_as_text, &errands[i]), 0);
    }
    for (size_t i = 0; i < 3; i++) {
        pthread_join(threads[i], NULL);
    }
    assert_non_null(errands[0].text);
    assert_string_equal(errands[1].text, errands[0].text);
    assert_string_equal(errands[2].text, errands[0].text);
    assert_int_equal(UB_BLAS_NAME(openblas_get_num_threads)(), blas_threads);
    for (size_t i = 0; i < 3; i++) {
        unbraid_text_free(errands[i].text);
    }
    ub_release(&own.arena);
}

TEST(type_and_strides_do_not_change_the_model) {
    enum { SAMPLES = 3000 };
    mixture own = make_mixture("SL", 2, SAMPLES, 2);
    static int16_t by_channel[2 * SAMPLES];
    for (size_t i = 0; i < 2 * SAMPLES; i++) {
        own.values[i] = round(1000 * own.values[i]);
        by_channel[i % 2 * SAMPLES + i / 2] = (int16_t)own.values[i];
    }
    char *packed = as_text(fit(&own, NULL));
    own.data = (unbraid_data){.values = by_channel,
                              .type = UNBRAID_INT16,
                              .samples = SAMPLES,
                              .channels = 2,
                              .sample_stride = 2,
                              .channel_stride = 2 * SAMPLES};
    char *strided = as_text(fit(&own, NULL));
    assert_string_equal(strided, packed);
    unbraid_text_free(packed);
    unbraid_text_free(strided);
    ub_release(&own.arena);
}

TEST(sizes_and_iterations_are_as_asked_and_the_objective_rises) {
    mixture own = make_mixture("SSL", 3, 4000, 3);
    static const int states[] = {2, 9, 1};
    unbraid_settings settings = unbraid_default_settings();
    settings.model = UNBRAID_MODEL_INDEPENDENT;
    settings.states = states;
    settings.state_counts = 3;
    settings.order = 17;
    settings.iterations = 7;
    settings.tolerance = 0;
    settings.restarts = 2;
    unbraid_model *model = fit(&own, &settings);
    assert_int_equal(model->fit.iterations, 7);
    assert_int_equal(model->fit.outcome, UNBRAID_ITERATION_LIMIT);
    for (size_t i = 0; i < 3; i++) {
        assert_int_equal(model->source[i].order, 17);
        assert_int_equal(model->source[i].chain.states, states[i]);
    }
    for (size_t i = 1; i < 7; i++) {
        assert_at_least(model->fit.history[i], model->fit.history[i - 1] - 1e-6);
    }
    unbraid_model_free(model);
    ub_release(&own.arena);
}

typedef struct {
    size_t calls_left;
    double fraction;
} countdown;

static bool count_down(const unbraid_progress *progress, void *context) {
    countdown *own = context;
    assert_between(progress->fraction, own->fraction, 1);
    own->fraction = progress->fraction;
    return own->calls_left-- > 0;
}

TEST(an_interrupted_fit_resumes_wherever_it_stopped) {
    mixture own = make_mixture("SUA", 3, 4000, 4);
    size_t resumed = 0;
    for (size_t calls = 0;; calls += 1 + calls / 5) {
        countdown left = {calls, 0};
        unbraid_settings settings = unbraid_default_settings();
        settings.progress = count_down;
        settings.progress_context = &left;
        unbraid_model *partial = NULL;
        const unbraid_status status = unbraid_fit(&own.data, &settings, &partial, NULL);
        if (status == UNBRAID_CANCELLED) {
            assert_null(partial);
            continue;
        }
        assert_int_equal(status, UNBRAID_OK);
        if (partial->fit.outcome != UNBRAID_INTERRUPTED) {
            unbraid_model_free(partial);
            break;
        }
        settings = unbraid_default_settings();
        settings.init = partial;
        unbraid_model *model = fit(&own, &settings);
        assert_int_equal(model->fit.outcome, UNBRAID_CONVERGED);
        assert_at_least(worst_sir(&own, model), 27);
        unbraid_model_free(model);
        unbraid_model_free(partial);
        resumed++;
    }
    assert_at_least((double)resumed, 4);
    ub_release(&own.arena);
}

TEST(fixed_parts_stay_and_given_sources_keep_their_order) {
    mixture own = make_mixture("EMS", 3, 6000, 5);
    mixture other = make_mixture("EMS", 3, 6000, 6);
    unbraid_model *known = fit(&own, NULL);
    unbraid_settings settings = unbraid_default_settings();
    settings.init = known;
    settings.fix = UNBRAID_FIX_MIXING | UNBRAID_FIX_MEAN;
    unbraid_model *same_mixing = fit(&other, &settings);
    assert_memory_equal(same_mixing->unmixing, known->unmixing, 9 * sizeof(double));
    assert_memory_equal(same_mixing->mean, known->mean, 3 * sizeof(double));

    known->mixing = known->unmixing = NULL;
    settings.fix = UNBRAID_FIX_SOURCES;
    unbraid_model *same_sources = fit(&other, &settings);
    for (size_t i = 0; i < 3; i++) {
        const unbraid_source *source = &known->source[i];
        assert_memory_equal(same_sources->source[i].variances, source->variances,
                            source->chain.states * sizeof(double));
        assert_close(fabs(same_sources->mixing[i]), fabs(same_mixing->mixing[i]), 0.1);
    }
    assert_at_least(worst_sir(&other, same_sources), 30);
    unbraid_model_free(same_sources);
    unbraid_model_free(same_mixing);
    unbraid_model_free(known);
    ub_release(&other.arena);
    ub_release(&own.arena);
}

TEST(cleaning_takes_out_just_the_chosen_sources) {
    enum { SAMPLES = 3000 };
    mixture own = make_mixture("SMB", 4, SAMPLES, 7);
    unbraid_model *model = fit(&own, NULL);
    static double cleaned[4 * SAMPLES];
    bool remove[3] = {false};
    const unbraid_buffer buffer = {cleaned, UNBRAID_FLOAT64};
    assert_int_equal(unbraid_clean(model, &own.data, remove, NULL, buffer, NULL), UNBRAID_OK);
    assert_memory_equal(cleaned, own.values, sizeof cleaned);
    size_t output = 0;
    interference(&own, model, 2, &output);
    remove[output] = true;
    assert_int_equal(unbraid_clean(model, &own.data, remove, NULL, buffer, NULL), UNBRAID_OK);
    for (size_t i = 0; i < 4 * SAMPLES; i++) {
        assert_close(cleaned[i],
                     own.values[i] - own.mixing[i % 4 * 3 + 2] * own.truth[i / 4 * 3 + 2], 0.03);
    }
    unbraid_model_free(model);
    ub_release(&own.arena);
}

static void expect_refusal(const unbraid_data *data, const unbraid_settings *settings,
                           unbraid_status status, const char *words) {
    unbraid_model *model = NULL;
    unbraid_error error;
    assert_int_equal(unbraid_fit(data, settings, &model, &error), status);
    assert_null(model);
    assert_non_null(strstr(error.message, words));
}

TEST(refusals_name_their_cause) {
    mixture own = make_mixture("LL", 3, 500, 8);
    const unbraid_settings usual = unbraid_default_settings();
    unbraid_settings settings = usual;
    settings.order = UNBRAID_MAX_ORDER + 1;
    expect_refusal(&own.data, &settings, UNBRAID_BAD_SETTING, "order must be from 0 to 64");
    settings = usual;
    settings.fix = UNBRAID_FIX_MIXING;
    expect_refusal(&own.data, &settings, UNBRAID_BAD_SETTING, "to fix the mixing");
    settings = usual;
    settings.highpass = 1;
    expect_refusal(&own.data, &settings, UNBRAID_BAD_SETTING, "needs the sampling rate");
    settings = usual;
    settings.model = UNBRAID_MODEL_INDEPENDENT;
    settings.sources = 3;
    expect_refusal(&own.data, &settings, UNBRAID_BAD_DATA, "rank 2");
    unbraid_data data = own.data;
    data.channels = UNBRAID_MAX_CHANNELS + 1;
    expect_refusal(&data, NULL, UNBRAID_TOO_LARGE, "limit of 4096");
    data = own.data;
    data.segment_lengths = (const size_t[]){200, 200};
    data.segments = 2;
    expect_refusal(&data, NULL, UNBRAID_BAD_DATA, "segments hold 400 samples");
    memset(own.values, 0, 1500 * sizeof(double));
    expect_refusal(&own.data, NULL, UNBRAID_BAD_DATA, "constant");
    ub_release(&own.arena);
}

typedef struct {
    const unbraid_data *data;
    size_t readable;
} damaged;

static bool read_until_damage(const void *context, size_t first, size_t count, double *rows) {
    const damaged *file = context;
    ub_data_read(file->data, first, count, rows);
    return first + count <= file->readable;
}

TEST(a_failed_read_fails_every_call) {
    enum { SAMPLES = 3000 };
    mixture own = make_mixture("SL", 2, SAMPLES, 9);
    damaged file = {&own.data, SAMPLES};
    const unbraid_data data = {
        .samples = SAMPLES, .channels = 2, .read = read_until_damage, .read_context = &file};
    unbraid_model *model = NULL;
    assert_int_equal(unbraid_fit(&data, NULL, &model, NULL), UNBRAID_OK);
    file.readable = SAMPLES - 1;
    expect_refusal(&data, NULL, UNBRAID_READ_FAILED, "could not be read");
    const unbraid_buffer buffer = {UB_NEW(&own.arena, 2 * SAMPLES, double), UNBRAID_FLOAT64};
    char *page = NULL;
    unbraid_scores scores;
    const unbraid_status results[] = {
        unbraid_apply(model, &data, NULL, &(unbraid_outputs){.sources = buffer}, NULL),
        unbraid_clean(model, &data, (bool[2]){true}, NULL, buffer, NULL),
        unbraid_report(model, &data, NULL, NULL, &page, NULL),
        unbraid_report(model, &own.data, NULL, &(unbraid_report_options){.references = &data},
                       &page, NULL),
        unbraid_score(&(unbraid_separation){.sources = own.data},
                      &(unbraid_separation){.sources = data}, &scores, NULL, NULL)};
    for (size_t i = 0; i < sizeof results / sizeof *results; i++) {
        assert_int_equal(results[i], UNBRAID_READ_FAILED);
    }
    assert_null(page);
    unbraid_model_free(model);
    ub_release(&own.arena);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(concurrent_fits_on_any_threads_give_one_model),
        cmocka_unit_test(type_and_strides_do_not_change_the_model),
        cmocka_unit_test(sizes_and_iterations_are_as_asked_and_the_objective_rises),
        cmocka_unit_test(an_interrupted_fit_resumes_wherever_it_stopped),
        cmocka_unit_test(fixed_parts_stay_and_given_sources_keep_their_order),
        cmocka_unit_test(cleaning_takes_out_just_the_chosen_sources),
        cmocka_unit_test(a_failed_read_fails_every_call),
        cmocka_unit_test(refusals_name_their_cause),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
