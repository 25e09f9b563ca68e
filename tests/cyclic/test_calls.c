/* The public calls: their results, threads and interruption. */
#include "check.h"
#include "scene.h"

/* Every beat once, within 8 ms. */
static void check_beats(const unbraid_beats *found, double seconds) {
    static const double PERIODS[] = {MOTHER_PERIOD, FOETAL_PERIOD};
    size_t counts[2] = {0};
    for (const unbraid_beat *beat = found->beats; beat < found->beats + found->count; beat++) {
        assert_in_range(beat->source, 0, 1);
        assert_close(beat->time, FIRST_BEAT + PERIODS[beat->source] * (double)counts[beat->source],
                     0.008);
        assert_int_equal(isnan(beat->interval) != 0, counts[beat->source]++ == 0);
    }
    for (size_t k = 0; k < 2; k++) {
        assert_int_equal(counts[k], (size_t)((seconds - FIRST_BEAT) / PERIODS[k]) + 1);
    }
    for (size_t i = 0; i < found->stretch_count; i++) {
        assert_at_least(found->stretches[i].confidence, 0.95);
        assert_close(found->stretches[i].beats_per_minute, 60 / PERIODS[found->stretches[i].source],
                     0.5);
    }
}

/* A foetal beat falls on the seam of the two excerpts. */
TEST(excerpts_join_and_threads_change_nothing) {
    const double seconds = 2 * (FIRST_BEAT + 106 * FOETAL_PERIOD) + 0.002;
    ub_arena arena = {0};
    const unbraid_data data = two_hearts(&arena, 2, seconds, 150, 1);
    unbraid_model *alone = fitted(&data, 1), *threaded = fitted(&data, 3);
    assert_int_equal(alone->sources, 2);
    assert_memory_equal(alone->cycles[1].waveform, threaded->cycles[1].waveform,
                        2 * alone->cycles[1].length * sizeof(double));
    unbraid_beats *first = beats_of(alone, &data, 1), *second = beats_of(alone, &data, 3);
    check_beats(first, seconds);
    assert_int_equal(first->count, second->count);
    for (size_t i = 0; i < first->count; i++) {
        assert_true(first->beats[i].time == second->beats[i].time);
    }
    unbraid_beats_free(first);
    unbraid_beats_free(second);
    unbraid_model_free(alone);
    unbraid_model_free(threaded);
    ub_release(&arena);
}

TEST(one_excerpt_is_the_same_on_threads_and_adds_up) {
    ub_arena arena = {0};
    const unbraid_data data = two_hearts(&arena, 10, 12.05, 333, 2);
    unbraid_model *model = fitted(&data, 3);
    const size_t count = data.samples * data.channels;
    double *cleaned = UB_NEW(&arena, count, double), *kept = UB_NEW(&arena, count, double);
    const bool flags[2] = {false, true};
    const unbraid_settings one = cyclic_settings(1), three = cyclic_settings(3);
    assert_int_equal(
        unbraid_clean(model, &data, flags, &one, (unbraid_buffer){.values = cleaned}, NULL),
        UNBRAID_OK);
    assert_int_equal(
        unbraid_keep(model, &data, flags, &three, (unbraid_buffer){.values = kept}, NULL),
        UNBRAID_OK);
    for (size_t i = 0; i < count; i++) {
        assert_close(cleaned[i] + kept[i], ((const double *)data.values)[i], 1e-15);
    }
    const size_t peak = (size_t)round((FIRST_BEAT + 10 * FOETAL_PERIOD) * data.rate);
    assert_close(kept[peak * data.channels], 0.2 * cos(0.5), 0.02);
    unbraid_model_free(model);
    ub_release(&arena);
}

static bool stop(const unbraid_progress *progress, void *context) {
    (void)progress;
    (void)context;
    return false;
}

TEST(a_fit_that_is_stopped_keeps_its_first_excerpts) {
    ub_arena arena = {0};
    const unbraid_data data = two_hearts(&arena, 2, 8, 200, 3);
    unbraid_settings settings = cyclic_settings(1);
    settings.progress = stop;
    unbraid_model *model = NULL;
    assert_int_equal(unbraid_fit(&data, &settings, &model, NULL), UNBRAID_OK);
    assert_int_equal(model->fit.outcome, UNBRAID_INTERRUPTED);
    unbraid_beats *found = NULL;
    assert_int_equal(
        unbraid_apply(model, &data, &settings, &(unbraid_outputs){.beats = &found}, NULL),
        UNBRAID_CANCELLED);
    assert_null(found);
    unbraid_model_free(model);
    ub_release(&arena);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(excerpts_join_and_threads_change_nothing),
        cmocka_unit_test(one_excerpt_is_the_same_on_threads_and_adds_up),
        cmocka_unit_test(a_fit_that_is_stopped_keeps_its_first_excerpts),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
