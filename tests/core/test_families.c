/* The default on hard but ordinary families. Each kind of fault has its test: a loss, a wrong count
 * and a false promise. */
#include <stdlib.h>
#include <string.h>

#include "base/linalg.h"
#include "check.h"
#include "mixtures.h"

enum { SAMPLES = 6000, DRAWS = 4 };

typedef struct {
    const char *name;
    const char *kinds; /* see make_mixture */
    size_t channels;
    void (*shape)(mixture *own); /* changes the sources, or NULL */
    double noise;
    void (*spoil)(mixture *own); /* changes the channels, or NULL */
    double sir;                  /* of the worst source: some dB under what densities alone reach */
} family;

static void standardise(mixture *own) {
    const size_t n = own->sources;
    for (size_t i = 0; i < n; i++) {
        double sums[2] = {0};
        for (size_t t = 0; t < SAMPLES; t++) {
            sums[0] += own->truth[t * n + i] / SAMPLES;
            sums[1] += own->truth[t * n + i] * own->truth[t * n + i] / SAMPLES;
        }
        for (size_t t = 0; t < SAMPLES; t++) {
            own->truth[t * n + i] =
                (own->truth[t * n + i] - sums[0]) / sqrt(sums[1] - sums[0] * sums[0]);
        }
    }
}

static void accumulate(mixture *own, double pole) {
    for (size_t i = own->sources; i < SAMPLES * own->sources; i++) {
        own->truth[i] += pole * own->truth[i - own->sources];
    }
}

static void slow(mixture *own) {
    accumulate(own, 0.99);
}

static void walk(mixture *own) {
    accumulate(own, 1);
}

/* Random walks whose steps come in calm and wild spells. */
static void prices(mixture *own) {
    double spells[8] = {0};
    for (size_t i = 0; i < SAMPLES * own->sources; i++) {
        double *spell = &spells[i % own->sources];
        *spell = 0.97 * *spell + 0.1 * ub_gaussian(&own->random);
        own->truth[i] *= exp(*spell);
    }
    walk(own);
}

/* Poisson counts of mean 2: skewed, with tails that are nearly a Gaussian's. */
static void count_events(mixture *own) {
    for (size_t i = 0; i < SAMPLES * own->sources; i++) {
        own->truth[i] = 0;
        for (double left = 2; (left += log(ub_uniform(&own->random))) > 0;) {
            own->truth[i]++;
        }
    }
}

static void brief(mixture *own) {
    for (size_t t = 0; t < SAMPLES; t++) {
        own->truth[t * own->sources] *= t / 30 == 77;
    }
}

/* Stretches the first quarter of the channels over the whole, in steps or in straight lines. */
static void stretch(mixture *own, bool straight) {
    const size_t channels = own->data.channels;
    const double *knots = UB_COPY(&own->arena, own->values, SAMPLES * channels, double);
    for (size_t i = 0; i < SAMPLES * channels; i++) {
        const double *knot = knots + i / channels / 4 * channels + i % channels;
        own->values[i] =
            *knot + straight * (double)(i / channels % 4) / 4 * (knot[channels] - *knot);
    }
}

static void hold(mixture *own) {
    stretch(own, false);
}

static void interpolate(mixture *own) {
    stretch(own, true);
}

static void round_coarsely(mixture *own) {
    for (size_t i = 0; i < SAMPLES * own->data.channels; i++) {
        own->values[i] = round(10 * own->values[i]);
    }
}

static int by_first_channel(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static void sort_rows(mixture *own) {
    qsort(own->values, SAMPLES, own->data.channels * sizeof(double), by_first_channel);
}

static void shift_second_file(mixture *own) {
    static const size_t lengths[] = {2500, SAMPLES - 2500};
    const size_t channels = own->data.channels;
    own->data.segment_lengths = lengths;
    own->data.segments = 2;
    for (size_t i = lengths[0] * channels; i < SAMPLES * channels; i++) {
        own->values[i] += 7 * cos((double)(i % channels));
    }
}

/* All sources swell and fade together, by 26 dB. */
static void swell(mixture *own) {
    for (size_t i = 0; i < SAMPLES * own->sources; i++) {
        const size_t t = i / own->sources;
        own->truth[i] *= exp(1.5 * sin((double)t / 70));
    }
}

static void pause_together(mixture *own) {
    for (size_t i = 0; i < SAMPLES * own->sources; i++) {
        own->truth[i] *= i / own->sources % 500 < 200;
    }
}

static void drift(mixture *own) {
    const size_t channels = own->data.channels;
    for (size_t c = 0; c < channels; c++) {
        const double slope = 6 * ub_gaussian(&own->random) / SAMPLES;
        for (size_t t = 0; t < SAMPLES; t++) {
            own->values[t * channels + c] += slope * (double)t;
        }
    }
}

static void hum(mixture *own) {
    const size_t channels = own->data.channels;
    for (size_t c = 0; c < channels; c++) {
        const double amplitude = ub_gaussian(&own->random);
        for (size_t t = 0; t < SAMPLES; t++) {
            own->values[t * channels + c] += amplitude * sin(2 * M_PI * 60 / 256 * (double)t);
        }
    }
}

/* Each lead picks the mains up with a phase of its own. */
static void hum_out_of_step(mixture *own) {
    const size_t channels = own->data.channels;
    for (size_t c = 0; c < channels; c++) {
        const double phase = 2 * M_PI * ub_uniform(&own->random);
        for (size_t t = 0; t < SAMPLES; t++) {
            own->values[t * channels + c] += 2 * sin(2 * M_PI * 50 / 250 * (double)t + phase);
        }
    }
}

/* Each electrode wanders, and further than the sources reach. */
static void wander(mixture *own) {
    const size_t channels = own->data.channels;
    for (size_t c = 0; c < channels; c++) {
        double level = 0;
        for (size_t t = 0; t < SAMPLES; t++) {
            level += 0.2 * ub_gaussian(&own->random);
            own->values[t * channels + c] += level;
        }
    }
}

/* Two of the sources are as slow as drift. */
static void trend_and_wave(mixture *own, double cycles) {
    for (size_t t = 0; t < SAMPLES; t++) {
        own->truth[t * own->sources] = pow((double)t / SAMPLES - 0.5, 2);
        own->truth[t * own->sources + 1] = sin(2 * M_PI * cycles * (double)t / SAMPLES);
    }
}

static void trend(mixture *own) {
    trend_and_wave(own, 40 + ub_uniform(&own->random));
}

/* Each electrode jumps once, and recovers. */
static void pop(mixture *own) {
    const size_t channels = own->data.channels;
    for (size_t c = 0; c < channels; c++) {
        const size_t first = (size_t)(ub_uniform(&own->random) * (SAMPLES - 200));
        for (size_t t = 0; t < 200; t++) {
            own->values[(first + t) * channels + c] += 15 * exp(-(double)t / 30);
        }
    }
}

/* Each channel has spikes of its own, mostly too small to count as glitches. */
static void spike(mixture *own) {
    for (size_t i = 0; i < SAMPLES * own->data.channels; i++) {
        own->values[i] += ub_uniform(&own->random) < 0.004 ? 20 * ub_gaussian(&own->random) : 0;
    }
}

/* Odd harmonics of one wave, which add up to a square one. */
static void overtones(mixture *own) {
    for (size_t i = 0; i < own->sources; i++) {
        const double phase = 2 * M_PI * ub_uniform(&own->random);
        for (size_t t = 0; t < SAMPLES; t++) {
            own->truth[t * own->sources + i] = sin(0.07 * (double)((2 * i + 1) * t) + phase);
        }
    }
}

/* Two tones of hundreds of samples to a period, which no short filter tells apart. */
static void slow_tones(mixture *own) {
    for (size_t i = 0; i < 2; i++) {
        const double frequency = 0.01 * ((double)i + 1 + ub_uniform(&own->random) / 2);
        for (size_t t = 0; t < SAMPLES; t++) {
            own->truth[t * own->sources + i] = sin(frequency * (double)t);
        }
    }
}

/* Saws, squares and a sine of 8 to 30 cycles, which change less from sample to sample than noise
 * does. */
static void slow_waves(mixture *own) {
    for (size_t i = 0; i < own->sources; i++) {
        const double cycles = 8 + 4.5 * ((double)i + ub_uniform(&own->random) / 2);
        const double phase = ub_uniform(&own->random);
        for (size_t t = 0; t < SAMPLES; t++) {
            const double turn = fmod(cycles * (double)t / SAMPLES + phase, 1);
            own->truth[t * own->sources + i] = i == 0  ? sin(2 * M_PI * turn)
                                               : i % 2 ? turn
                                                       : turn < 0.5;
        }
    }
}

/* Each source has a memory of its own, and follows one cycle in a phase of its own. */
static void follow_cycle(mixture *own, double period, double amplitude) {
    const size_t n = own->sources;
    for (size_t i = 0; i < n; i++) {
        const double pole = 0.8 * ub_uniform(&own->random);
        const double phase = 2 * M_PI * ub_uniform(&own->random);
        double past = 0;
        for (size_t t = 0; t < SAMPLES; t++) {
            past = pole * past + own->truth[t * n + i];
            own->truth[t * n + i] = past + amplitude * sin(2 * M_PI * (double)t / period + phase);
        }
    }
}

static void seasons(mixture *own) {
    follow_cycle(own, 365, 1);
}

/* A rectifier's hum, whose harmonics each reach the leads in their own way. */
static void buzz(mixture *own) {
    const size_t channels = own->data.channels;
    for (size_t i = 0; i < 4 * channels; i++) {
        const size_t harmonic = 1 + i / channels;
        const double amplitude = 2 * ub_gaussian(&own->random) / (double)harmonic;
        for (size_t t = 0; t < SAMPLES; t++) {
            own->values[t * channels + i % channels] +=
                amplitude * sin(2 * M_PI * 50 / 512 * (double)(harmonic * t));
        }
    }
}

/* All sources answer a task that is on half of the time, each as late and as strongly as it likes.
 */
static void follow_task(mixture *own) {
    const size_t n = own->sources;
    for (size_t i = 0; i < n; i++) {
        const size_t delay = (size_t)(20 * ub_uniform(&own->random));
        const double height = 1 + 2 * ub_uniform(&own->random);
        for (size_t t = 0; t < SAMPLES; t++) {
            own->truth[t * n + i] += height * ((t + delay) % 90 < 45);
        }
    }
}

static const family FAMILIES[] = {
    {.name = "slow", .kinds = "LLL", .shape = slow, .sir = 22},
    {.name = "random walks", .kinds = "LLL", .shape = walk, .sir = 15},
    {.name = "held", .kinds = "LLLL", .noise = 0.02, .spoil = hold, .sir = 17},
    {.name = "interpolated", .kinds = "LLLL", .noise = 0.02, .spoil = interpolate, .sir = 17},
    {.name = "integers", .kinds = "SSS", .spoil = round_coarsely, .sir = 28},
    {.name = "one Gaussian", .kinds = "LUG", .sir = 22},
    {.name = "brief", .kinds = "GLS", .shape = brief, .noise = 0.01, .sir = 22},
    {.name = "sorted rows", .kinds = "LUE", .spoil = sort_rows, .sir = 22},
    {.name = "many sensors", .kinds = "LLLLL", .channels = 64, .noise = 0.1, .sir = 22},
    {.name = "noisy levels", .kinds = "MMMMMMMM", .noise = 0.3, .sir = 22},
    {.name = "two files", .kinds = "LSA", .spoil = shift_second_file, .sir = 28},
    {.name = "harmonics", .kinds = "TTT", .noise = 0.001, .sir = 40},
    {.name = "common gain", .kinds = "UUL", .shape = swell, .sir = 22},
    {.name = "common pauses", .kinds = "BBB", .shape = pause_together, .noise = 0.02, .sir = 28},
    {.name = "drift", .kinds = "LLU", .noise = 0.02, .spoil = drift, .sir = 22},
    {.name = "pops", .kinds = "LLL", .noise = 0.02, .spoil = pop, .sir = 22},
    {.name = "overtones", .kinds = "GGG", .shape = overtones, .noise = 0.01, .sir = 28},
    {.name = "hum", .kinds = "LLS", .noise = 0.02, .spoil = hum, .sir = 22},
    {.name = "hum out of step",
     .kinds = "LLUS",
     .noise = 0.02,
     .spoil = hum_out_of_step,
     .sir = 22},
    {.name = "wander", .kinds = "LLLU", .noise = 0.02, .spoil = wander, .sir = 22},
    {.name = "trends", .kinds = "GGLLU", .shape = trend, .sir = 22},
    {.name = "slow tones", .kinds = "GGLS", .shape = slow_tones, .noise = 0.03, .sir = 22},
    {.name = "spikes", .kinds = "UULS", .noise = 0.02, .spoil = spike, .sir = 22},
    {.name = "slow waves", .kinds = "GGGGG", .shape = slow_waves, .noise = 0.1, .sir = 22},
    {.name = "prices", .kinds = "LLLLL", .shape = prices, .sir = 22},
    {.name = "counts", .kinds = "GGGGGG", .shape = count_events, .noise = 0.01, .sir = 22},
    {.name = "seasons", .kinds = "LLLL", .shape = seasons, .noise = 0.01, .sir = 22},
    {.name = "buzz", .kinds = "LLUS", .noise = 0.02, .spoil = buzz, .sir = 22},
    {.name = "hum on spectra", .kinds = "AAA", .noise = 0.01, .spoil = hum_out_of_step, .sir = 22},
    {.name = "task", .kinds = "LLLL", .shape = follow_task, .noise = 0.01, .sir = 22},
    {.name = "hum in step on spectra", .kinds = "AAAA", .noise = 0.02, .spoil = hum, .sir = 22},
    {.name = "drift on spectra", .kinds = "AAAA", .noise = 0.02, .spoil = drift, .sir = 22},
};
enum { FAMILY_COUNT = sizeof FAMILIES / sizeof *FAMILIES };

typedef struct {
    bool counted;
    double sir;
    double promise; /* the most that a prediction, up to 50 dB, lies above the truth */
} outcome;

static outcome outcomes[FAMILY_COUNT][DRAWS];

static outcome try_draw(const family *own, uint64_t seed) {
    mixture drawn =
        make_mixture(own->kinds, ub_max(own->channels, strlen(own->kinds)), SAMPLES, seed);
    if (own->shape != NULL) {
        own->shape(&drawn);
        standardise(&drawn);
    }
    remix(&drawn, own->noise);
    if (own->spoil != NULL) {
        own->spoil(&drawn);
    }
    unbraid_model *model = fit(&drawn, NULL);
    outcome found = {model->sources == drawn.sources, worst_sir(&drawn, model), -INFINITY};
    for (size_t i = 0; i < drawn.sources; i++) {
        size_t output = 0;
        const double sir = -10 * log10(interference(&drawn, model, i, &output));
        found.promise = fmax(found.promise, fmin(model->fit.predicted_sir[output], 50) - sir);
    }
    unbraid_model_free(model);
    ub_release(&drawn.arena);
    return found;
}

static int sweep(void **state) {
    (void)state;
    for (size_t i = 0; i < FAMILY_COUNT * DRAWS; i++) {
        outcomes[i / DRAWS][i % DRAWS] = try_draw(&FAMILIES[i / DRAWS], i);
    }
    return 0;
}

static void check_all(bool (*faulty)(const family *own, outcome found)) {
    size_t faults = 0;
    for (size_t i = 0; i < FAMILY_COUNT * DRAWS; i++) {
        const outcome found = outcomes[i / DRAWS][i % DRAWS];
        if (faulty(&FAMILIES[i / DRAWS], found)) {
            print_message("%s, seed %d: %.1f dB, promised up to %+.1f\n", FAMILIES[i / DRAWS].name,
                          (int)i, found.sir, found.promise);
            faults++;
        }
    }
    assert_int_equal(faults, 0);
}

static bool is_loss(const family *own, outcome found) {
    return !(found.sir >= own->sir);
}

static bool is_miscounted(const family *own, outcome found) {
    (void)own;
    return !found.counted;
}

static bool is_false_promise(const family *own, outcome found) {
    (void)own;
    return !(found.promise < 10 || (found.sir > 20 && found.promise < 20));
}

TEST(no_draw_loses_its_sources) {
    check_all(is_loss);
}

TEST(every_draw_counts_its_sources) {
    check_all(is_miscounted);
}

TEST(no_draw_promises_far_more_than_it_has) {
    check_all(is_false_promise);
}

TEST(white_noise_is_not_reported_as_separated) {
    mixture own = make_mixture("GGGGGGGGGGGGGGGGGGGG", 20, SAMPLES, 1);
    unbraid_model *model = fit(&own, NULL);
    for (size_t i = 0; i < model->sources; i++) {
        assert_at_most(model->fit.predicted_sir[i], 10);
    }
    assert_true(has_note(model, "20 sources cannot be told apart"));
    unbraid_model_free(model);
    ub_release(&own.arena);
}

TEST(nor_when_densities_are_asked_for) {
    unbraid_settings settings = unbraid_default_settings();
    settings.structure = UNBRAID_STRUCTURE_DENSITIES;
    for (uint64_t seed = 0; seed < 3 * DRAWS; seed++) {
        mixture own =
            make_mixture("GGGGGGGGGGGGGGGGGGGG", 20, seed % 2 ? SAMPLES / 2 : SAMPLES / 8, seed);
        unbraid_model *model = fit(&own, &settings);
        for (size_t i = 0; i < model->sources; i++) {
            assert_at_most(model->fit.predicted_sir[i], 10);
        }
        unbraid_model_free(model);
        ub_release(&own.arena);
    }
}

TEST(densities_promise_nothing_on_slow_sources) {
    unbraid_settings settings = unbraid_default_settings();
    settings.structure = UNBRAID_STRUCTURE_DENSITIES;
    for (uint64_t seed = 0; seed < DRAWS; seed++) {
        mixture own = make_mixture("LLLL", 4, SAMPLES, seed);
        accumulate(&own, seed % 2 ? 0.99 : 1);
        remix(&own, 0);
        unbraid_model *model = fit(&own, &settings);
        for (size_t i = 0; i < 4; i++) {
            assert_at_most(model->fit.predicted_sir[i], 15);
        }
        unbraid_model_free(model);
        ub_release(&own.arena);
    }
}

TEST(filtered_rounding_is_not_a_source) {
    mixture own = make_mixture("LSU", 5, SAMPLES, 2);
    for (size_t i = SAMPLES * 5; i-- > 5;) {
        own.values[i] =
            (round(2000 * own.values[i]) + M_SQRT1_2 * round(2000 * own.values[i - 5])) * M_PI;
    }
    own.data.values = own.values + 5;
    own.data.samples--;
    assert_at_least(separate_and_free(&own, NULL), 25);
}

/* Without its spikes, nothing at all is left of the first source. */
TEST(a_source_of_spikes_alone_is_not_a_nuisance) {
    for (uint64_t seed = 0; seed < DRAWS; seed++) {
        mixture own = make_mixture("BBB", 3, SAMPLES, seed);
        for (size_t t = 0; t < SAMPLES; t++) {
            own.truth[t * 3] = t % 300 == 0 ? 17 * (1 - (double)(t % 600) / 150) : 0;
        }
        remix(&own, 0);
        assert_at_least(separate_and_free(&own, NULL), 25);
    }
}

/* These two have so few independent stretches that they part to only 10 to 17 dB. Taken for drift,
 * they would leave all sources mixed. */
TEST(the_slowest_sources_are_not_a_nuisance) {
    for (uint64_t seed = 80; seed < 80 + DRAWS; seed++) {
        mixture own = make_mixture("GGLLU", 5, SAMPLES, seed);
        trend_and_wave(&own, 2 * (2 + ub_uniform(&own.random)));
        standardise(&own);
        remix(&own, 0);
        assert_at_least(separate_and_free(&own, NULL), 8);
    }
}

/* A mean never reaches over a gap or a boundary, where it would blend unrelated moments. */
TEST(slow_sources_are_averaged_within_their_segments) {
    static const size_t lengths[] = {1001, 2, 2497, 2500};
    mixture own = make_mixture("GGGG", 4, SAMPLES, 5);
    slow_waves(&own);
    standardise(&own);
    remix(&own, 0.1);
    own.data.segment_lengths = lengths;
    own.data.segments = 4;
    for (size_t t = 100; t < SAMPLES; t += 701) {
        own.values[t * 4] = NAN;
    }
    unbraid_model *model = fit(&own, NULL);
    assert_true(has_note(model, "means of 8 samples"));
    assert_at_least(worst_sir(&own, model), 22);
    unbraid_model_free(model);
    ub_release(&own.arena);
}

/* Forwards and backwards, so that no filter of the past can undo it. */
static void smooth_both_ways(mixture *own, double pole, size_t rounds) {
    const size_t n = own->sources;
    for (size_t round = 0; round < rounds; round++) {
        accumulate(own, pole);
        for (size_t i = (SAMPLES - 1) * n; i-- > 0;) {
            own->truth[i] += pole * own->truth[i + n];
        }
    }
    standardise(own);
}

/* They are so near to Gaussian that the worst of three has about 10 dB, and 6 if it is left as a
 * model of time has it. */
TEST(sources_that_were_filtered_alike_are_parted_by_densities) {
    double mean = 0;
    for (uint64_t seed = 0; seed < 3 * DRAWS; seed++) {
        mixture own = make_mixture("LLL", 3, SAMPLES, seed);
        smooth_both_ways(&own, 0.4, 6);
        remix(&own, 0);
        mean += separate_and_free(&own, NULL) / (3 * DRAWS);
    }
    assert_at_least(mean, 9);
}

/* Their noise floors differ, and are all that a model of time can find. */
TEST(noise_does_not_vouch_for_gaussian_sources_of_one_spectrum) {
    for (uint64_t seed = 0; seed < 2 * DRAWS; seed++) {
        mixture own = make_mixture("GGG", 3, SAMPLES, seed);
        smooth_both_ways(&own, 0.4, 3);
        remix(&own, 0.1);
        unbraid_model *model = fit(&own, NULL);
        for (size_t i = 0; i < 3; i++) {
            assert_at_most(model->fit.predicted_sir[i], 20);
        }
        unbraid_model_free(model);
        ub_release(&own.arena);
    }
}

TEST(a_faint_common_cycle_is_not_taken_for_correlated_innovations) {
    for (uint64_t seed = 0; seed < 6 * DRAWS; seed++) {
        mixture own = make_mixture("LLLL", 4, SAMPLES, seed);
        follow_cycle(&own, 24, 0.4);
        standardise(&own);
        remix(&own, 0);
        unbraid_model *model = fit(&own, NULL);
        assert_int_equal(model->kind, UNBRAID_MODEL_INDEPENDENT);
        unbraid_model_free(model);
        ub_release(&own.arena);
    }
}

/* Each is the sum of three uniform values. One channel is weak, which leaves a gap. */
TEST(nearly_gaussian_sources_are_not_dropped_as_noise) {
    for (uint64_t seed = 0; seed < 6 * DRAWS; seed++) {
        mixture own = make_mixture("UUU", 3, SAMPLES, seed);
        for (size_t i = 0; i < SAMPLES * 3; i++) {
            own.truth[i] += sqrt(12) * (ub_uniform(&own.random) + ub_uniform(&own.random) - 1);
        }
        ub_scale(3, 0.3, own.mixing);
        remix(&own, 0);
        unbraid_model *model = fit(&own, NULL);
        assert_int_equal(model->sources, 3);
        unbraid_model_free(model);
        ub_release(&own.arena);
    }
}

/* Without it, sensor noise would be left, which cannot be told from the Gaussian source. */
TEST(a_tone_beside_a_gaussian_source_is_no_hum) {
    for (uint64_t seed = 0; seed < 12 * DRAWS; seed++) {
        mixture own = make_mixture("TGSU", 4, SAMPLES, seed);
        remix(&own, 0.1);
        assert_at_least(separate_and_free(&own, NULL), 15);
    }
}

static void check_promises(mixture *own) {
    unbraid_model *model = fit(own, NULL);
    for (size_t i = 0; i < own->sources; i++) {
        size_t output = 0;
        if (interference(own, model, i, &output) > 0.1) {
            assert_at_most(model->fit.predicted_sir[output], 20);
        }
    }
    unbraid_model_free(model);
    ub_release(&own->arena);
}

TEST(curves_of_growth_are_not_promised_to_be_apart) {
    for (uint64_t seed = 0; seed < 2 * DRAWS; seed++) {
        mixture own = make_mixture("GGG", 3, SAMPLES, seed);
        for (size_t i = 0; i < 3; i++) {
            const double middle = 0.2 + 0.6 * ub_uniform(&own.random);
            for (size_t t = 0; t < SAMPLES; t++) {
                own.truth[t * 3 + i] = tanh(8 * ((double)t / SAMPLES - middle));
            }
        }
        standardise(&own);
        remix(&own, 0.001);
        check_promises(&own);
    }
}

/* The first sensor lies close to the second, so that their difference is weak. */
static void draw_close_sensors(mixture *own, double distance) {
    for (size_t i = 0; i < own->sources; i++) {
        own->mixing[i] = own->mixing[own->sources + i] + distance * own->mixing[i];
    }
}

TEST(noise_in_a_weak_direction_lowers_the_promise) {
    for (uint64_t seed = 0; seed < 6 * DRAWS; seed++) {
        mixture own = make_mixture("PSL", 3, SAMPLES, seed);
        draw_close_sensors(&own, 0.1);
        remix(&own, 0.12);
        check_promises(&own);
    }
}

TEST(a_tone_between_close_sensors_is_no_hum) {
    for (uint64_t seed = 0; seed < 6 * DRAWS; seed++) {
        mixture own = make_mixture("STLU", 4, SAMPLES, seed);
        draw_close_sensors(&own, 0.1);
        remix(&own, 0.03);
        assert_at_least(separate_and_free(&own, NULL), 15);
    }
}

TEST(hum_is_resisted_beside_a_periodic_source) {
    for (uint64_t seed = 0; seed < 2 * DRAWS; seed++) {
        mixture own = make_mixture("GLL", 3, SAMPLES, seed);
        for (size_t t = 0; t < SAMPLES; t++) {
            own.truth[t * 3] = t % 131 < 65;
        }
        standardise(&own);
        remix(&own, 0.02);
        (seed % 2 ? hum_out_of_step : hum)(&own);
        assert_at_least(separate_and_free(&own, NULL), 15);
    }
}

/* They lie 40 dB under it, and are coloured and Gaussian, as filtered rounding is. */
TEST(weak_sources_under_a_loud_one_are_kept) {
    for (uint64_t seed = 0; seed < DRAWS; seed++) {
        mixture own = make_mixture("TAAA", 4, SAMPLES, seed);
        for (size_t c = 0; c < 4; c++) {
            own.mixing[c * 4] = 100;
        }
        remix(&own, 0);
        unbraid_model *model = fit(&own, NULL);
        assert_int_equal(model->sources, 4);
        unbraid_model_free(model);
        ub_release(&own.arena);
    }
}

/* The filter starts from nothing on an offset, which leaves a transient in the rounding too. */
TEST(filtered_rounding_on_many_sensors_is_not_counted) {
    enum { CHANNELS = 12 };
    for (uint64_t seed = 0; seed < 2 * DRAWS; seed++) {
        mixture own = make_mixture("LSU", CHANNELS, SAMPLES, seed);
        for (size_t i = 0; i < SAMPLES * CHANNELS; i++) {
            own.values[i] = round(200 * own.values[i]);
        }
        const size_t last = (SAMPLES - 1) * CHANNELS;
        for (size_t c = 0; c < CHANNELS; c++) {
            own.values[c] *= 10;
            own.values[last + c] *= 10;
        }
        for (size_t i = CHANNELS; i < SAMPLES * CHANNELS; i++) {
            own.values[i] += 0.9 * own.values[i - CHANNELS];
        }
        unbraid_model *model = fit(&own, NULL);
        assert_int_equal(model->sources, 3);
        unbraid_model_free(model);
        ub_release(&own.arena);
    }
}

TEST(too_few_samples_are_named) {
    mixture own = make_mixture("LLLLLL", 6, 150, 3);
    unbraid_model *model = fit(&own, NULL);
    assert_int_equal(model->sources, 6);
    assert_true(has_note(model, "too few for 6 sources"));
    unbraid_model_free(model);
    ub_release(&own.arena);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_draw_loses_its_sources),
        cmocka_unit_test(every_draw_counts_its_sources),
        cmocka_unit_test(no_draw_promises_far_more_than_it_has),
        cmocka_unit_test(white_noise_is_not_reported_as_separated),
        cmocka_unit_test(nor_when_densities_are_asked_for),
        cmocka_unit_test(densities_promise_nothing_on_slow_sources),
        cmocka_unit_test(filtered_rounding_is_not_a_source),
        cmocka_unit_test(a_source_of_spikes_alone_is_not_a_nuisance),
        cmocka_unit_test(the_slowest_sources_are_not_a_nuisance),
        cmocka_unit_test(slow_sources_are_averaged_within_their_segments),
        cmocka_unit_test(sources_that_were_filtered_alike_are_parted_by_densities),
        cmocka_unit_test(noise_does_not_vouch_for_gaussian_sources_of_one_spectrum),
        cmocka_unit_test(a_faint_common_cycle_is_not_taken_for_correlated_innovations),
        cmocka_unit_test(nearly_gaussian_sources_are_not_dropped_as_noise),
        cmocka_unit_test(a_tone_beside_a_gaussian_source_is_no_hum),
        cmocka_unit_test(curves_of_growth_are_not_promised_to_be_apart),
        cmocka_unit_test(noise_in_a_weak_direction_lowers_the_promise),
        cmocka_unit_test(a_tone_between_close_sensors_is_no_hum),
        cmocka_unit_test(hum_is_resisted_beside_a_periodic_source),
        cmocka_unit_test(weak_sources_under_a_loud_one_are_kept),
        cmocka_unit_test(filtered_rounding_on_many_sensors_is_not_counted),
        cmocka_unit_test(too_few_samples_are_named),
    };
    return cmocka_run_group_tests(tests, sweep, NULL);
}
