#include <string.h>

#include "base/random.h"
#include "check.h"
#include "model/assign.h"
#include "models.h"

enum { SIDE = 5, SAMPLES = 1200 };

/* Tries every way to give each row a column or none, by counting in base columns + 1. */
static double best_by_enumeration(size_t rows, size_t columns, const double *gains) {
    double best = -INFINITY;
    for (size_t code = 0; code < (size_t)pow((double)columns + 1, (double)rows); code++) {
        unsigned taken = 0;
        size_t pairs = 0;
        double sum = 0;
        for (size_t row = 0, rest = code; row < rows; row++, rest /= columns + 1) {
            const size_t column = rest % (columns + 1);
            if (column < columns) {
                sum += taken & 1U << column ? -INFINITY : gains[row * columns + column];
                taken |= 1U << column;
                pairs++;
            }
        }
        best = pairs == (rows < columns ? rows : columns) ? fmax(best, sum) : best;
    }
    return best;
}

TEST(assignment_is_the_best_of_all) {
    ub_random random = ub_random_stream(2, 0);
    for (size_t trial = 0; trial < 200; trial++) {
        const size_t rows = 1 + trial % SIDE;
        const size_t columns = 1 + trial / SIDE % SIDE;
        double gains[SIDE * SIDE];
        for (size_t i = 0; i < rows * columns; i++) {
            gains[i] = round(5 * ub_gaussian(&random));
        }
        int column_of[SIDE];
        assert_int_equal(ub_assign(rows, columns, gains, column_of, NULL), UNBRAID_OK);
        double sum = 0;
        for (size_t row = 0; row < rows; row++) {
            sum += column_of[row] < 0 ? 0 : gains[row * columns + column_of[row]];
        }
        assert_close(sum, best_by_enumeration(rows, columns, gains), 1e-9);
    }
}

static double wave(size_t cycles, size_t t) {
    return sin(2 * M_PI * (double)(cycles * t) / SAMPLES);
}

/* Orthogonal waves, so that every ratio is known. The estimates are swapped, one is upside down
 * with interference at -20 dB, and the other has it at -40 dB and noise at -20 dB. */
typedef struct {
    double sources[SAMPLES][2];
    double estimates[SAMPLES][2];
    unbraid_separation truth;
    unbraid_separation result;
} example;

static void make_example(example *e) {
    for (size_t t = 0; t < SAMPLES; t++) {
        e->sources[t][0] = wave(3, t);
        e->sources[t][1] = 2 * wave(5, t);
        e->estimates[t][0] = 7 - wave(5, t) + 0.1 * wave(3, t);
        e->estimates[t][1] = 3 * (wave(3, t) + 0.01 * wave(5, t) + 0.1 * wave(11, t));
    }
    e->truth = (unbraid_separation){.sources = {e->sources, .samples = SAMPLES, .channels = 2}};
    e->result = (unbraid_separation){.sources = {e->estimates, .samples = SAMPLES, .channels = 2}};
}

TEST(waveforms_give_the_known_ratios) {
    static example e;
    make_example(&e);
    unbraid_scores scores;
    unbraid_match matches[2];
    assert_int_equal(unbraid_score(&e.truth, &e.result, &scores, matches, NULL), UNBRAID_OK);
    assert_true(matches[0].estimate == 1 && matches[0].sign == 1);
    assert_true(matches[1].estimate == 0 && matches[1].sign == -1);
    assert_close(matches[0].quality.sir, 40, 1e-6);
    assert_close(matches[0].quality.sdr, -10 * log10(0.0101), 1e-6);
    assert_close(matches[1].quality.sdr, 20, 1e-6);
    assert_close(scores.mean.sir, 30, 1e-6);
    assert_close(scores.index, 10 * log10(0.0101), 0.03);
    assert_true(isnan(scores.mean.state_accuracy));

    e.estimates[9][0] = NAN;
    assert_int_equal(unbraid_score(&e.truth, &e.result, &scores, NULL, NULL), UNBRAID_OK);
    assert_close(scores.mean.sir, 30, 0.2);
}

TEST(models_give_the_interference_of_the_matrices) {
    static example e;
    make_example(&e);
    unbraid_model *truth = whole_model_from("{'mixing': [[1, 0], [0, 0.5]]}");
    unbraid_model *result = whole_model_from("{'unmixing': [[0.001, -1], [1, 0.001]]}");
    e.truth.model = truth;
    e.result.model = result;
    unbraid_scores scores;
    assert_int_equal(unbraid_score(&e.truth, &e.result, &scores, NULL, NULL), UNBRAID_OK);
    assert_close(scores.mean.sir, 60, 1e-6);
    assert_close(scores.index, 10 * log10(2e-6), 1e-6);
    unbraid_model_free(truth);
    unbraid_model_free(result);
}

TEST(states_are_relabelled) {
    static example e;
    static int16_t shared[SAMPLES];
    static int16_t decoded[SAMPLES][2];
    make_example(&e);
    for (size_t t = 0; t < SAMPLES; t++) {
        shared[t] = (int16_t)(t % 3);
        decoded[t][0] = (int16_t)(t < 10 ? -1 : (int)(t + 1) % 3);
        decoded[t][1] = (int16_t)(t % 4 == 0 ? 5 : 2 - t % 3);
    }
    e.truth.states = shared;
    e.truth.chains = 1;
    e.result.states = decoded[0];
    e.result.chains = 2;
    unbraid_scores scores;
    unbraid_match matches[2];
    assert_int_equal(unbraid_score(&e.truth, &e.result, &scores, matches, NULL), UNBRAID_OK);
    assert_close(matches[0].quality.state_accuracy, 0.75, 0);
    assert_close(matches[1].quality.state_accuracy, 1, 0);
}

TEST(a_result_may_lack_sources_but_not_samples) {
    static example e;
    make_example(&e);
    e.result.sources.channels = 1;
    e.result.sources.sample_stride = 2 * sizeof(double);
    e.result.sources.channel_stride = sizeof(double);
    unbraid_scores scores;
    unbraid_match matches[2];
    assert_int_equal(unbraid_score(&e.truth, &e.result, &scores, matches, NULL), UNBRAID_OK);
    assert_true(scores.matched == 1 && matches[0].estimate == -1 && isnan(scores.index));
    assert_close(scores.mean.sdr, 20, 1e-6);
    e.result.sources.samples--;
    assert_int_equal(unbraid_score(&e.truth, &e.result, &scores, NULL, NULL), UNBRAID_BAD_DATA);
}

static bool refuse(const unbraid_progress *progress, void *context) {
    (void)progress;
    (void)context;
    return false;
}

/* Source i comes out as estimate N - 1 - i, with a known share of its states wrong. */
TEST(long_scores_are_right_on_any_number_of_threads) {
    enum { N = 35, LENGTH = 18000 };
    static double sources[LENGTH][N], estimates[LENGTH][N];
    static int16_t states[LENGTH][N], guesses[LENGTH][N];
    ub_random random = ub_random_stream(3, 0);
    for (size_t t = 0; t < LENGTH; t++) {
        for (size_t i = 0; i < N; i++) {
            sources[t][i] = 1e3 + ub_uniform(&random);
            estimates[t][N - 1 - i] = sources[t][i] + 0.1 * ub_uniform(&random);
            states[t][i] = (int16_t)(t % 3);
            guesses[t][N - 1 - i] = (int16_t)((t + 1 + (t % 100 < i)) % 3);
        }
    }
    sources[LENGTH - 1][N - 1] = INFINITY;
    estimates[5000][3] = NAN;
    unbraid_settings settings = unbraid_default_settings();
    const unbraid_separation truth = {
        {sources, .samples = LENGTH, .channels = N}, .states = *states, .chains = N};
    const unbraid_separation result = {{estimates, .samples = LENGTH, .channels = N},
                                       .states = *guesses,
                                       .chains = N,
                                       .settings = &settings};
    unbraid_scores scores;
    unbraid_match one[N], three[N];
    settings.threads = 1;
    assert_int_equal(unbraid_score(&truth, &result, &scores, one, NULL), UNBRAID_OK);
    settings.threads = 3;
    assert_int_equal(unbraid_score(&truth, &result, &scores, three, NULL), UNBRAID_OK);
    for (size_t i = 0; i < N; i++) {
        assert_true(one[i].quality.sdr == three[i].quality.sdr &&
                    one[i].quality.sir == three[i].quality.sir);
        assert_int_equal(three[i].estimate, N - 1 - i);
        assert_close(three[i].quality.sdr, 20, 0.2);
        assert_close(three[i].quality.state_accuracy, 1 - (double)i / 100, 1e-12);
    }
    unbraid_error error;
    states[17000][0] = guesses[16000][0] = UNBRAID_MAX_STATES;
    assert_int_equal(unbraid_score(&truth, &result, &scores, NULL, &error), UNBRAID_BAD_DATA);
    assert_non_null(strstr(error.message, "sample 16000 "));
    settings.progress = refuse;
    assert_int_equal(unbraid_score(&truth, &result, &scores, NULL, NULL), UNBRAID_CANCELLED);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(assignment_is_the_best_of_all),
        cmocka_unit_test(waveforms_give_the_known_ratios),
        cmocka_unit_test(models_give_the_interference_of_the_matrices),
        cmocka_unit_test(states_are_relabelled),
        cmocka_unit_test(a_result_may_lack_sources_but_not_samples),
        cmocka_unit_test(long_scores_are_right_on_any_number_of_threads),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
