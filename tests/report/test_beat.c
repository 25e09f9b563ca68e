/* Beats are found at their true rate, and nowhere else. */
#include "check.h"
#include "feed.h"
#include "report/measure/beat.h"

static double rate_of(feed *source, double hertz) {
    const ub_beat_plan plan = ub_plan_beats(source->samples, hertz);
    ub_beat beat = {0};
    for (ub_stretch stretch; feed_next(source, &stretch);) {
        ub_beat_add(&plan, &stretch, &beat);
    }
    ub_release(&source->arena);
    return ub_beat_rate(&beat);
}

/* Times in seconds. */
static void add_bump(const feed *source, double hertz, double time, double width, double height) {
    const double end = fmin((time + 4 * width) * hertz, (double)source->samples);
    for (size_t t = (size_t)fmax((time - 4 * width) * hertz, 0); (double)t < end; t++) {
        source->values[t] += height * exp(-pow(((double)t / hertz - time) / width, 2) / 2);
    }
}

TEST(heartbeats_with_varying_intervals_and_t_waves) {
    const double rates[] = {128, 250, 360, 1000};
    for (uint64_t seed = 0; seed < 80; seed++) {
        const double hertz = rates[seed % 4];
        const double seconds = seed % 3 == 0 ? 12 : 60;
        feed source = feed_create((size_t)(hertz * seconds), 0.05, seed);
        const double period = 60 / (42 + 170 * ub_uniform(&source.random));
        const double t_wave = 0.7 * ub_uniform(&source.random);
        for (double time = 0.1; time < seconds;) {
            add_bump(&source, hertz, time, 0.01, seed % 2 ? 1 : -1);
            add_bump(&source, hertz, time + 0.025, 0.01, seed % 2 ? -0.3 : 0.3);
            add_bump(&source, hertz, time + 0.28 * sqrt(period), 0.045 * sqrt(period), t_wave);
            time += period * (1 + 0.03 * ub_gaussian(&source.random));
        }
        add_bump(&source, hertz, seconds / 2, 2, 5);
        assert_close(rate_of(&source, hertz) * period / 60, 1, 0.04);
    }
}

TEST(a_quickening_heart_amid_bursts_of_muscle_noise) {
    for (uint64_t seed = 0; seed < 10; seed++) {
        feed source = feed_create(30000, 0.06, seed);
        double loudness = 1;
        for (size_t t = 0; t < source.samples; t++) {
            loudness = t % 400 == 0 ? 1 + 2 * ub_uniform(&source.random) : loudness;
            source.values[t] *= loudness;
        }
        for (double time = 0.1; time < 60;) {
            add_bump(&source, 500, time, 0.005, 1);
            time += 60 / (130 + time / 2);
        }
        assert_close(rate_of(&source, 500), 145, 5);
    }
}

static feed tone(double frequency, double hertz) {
    feed source = feed_create((size_t)(30 * hertz), 0.001, 0);
    for (size_t t = 0; t < source.samples; t++) {
        source.values[t] += sin(2 * M_PI * frequency * (double)t / hertz);
    }
    return source;
}

TEST(a_slow_wave_beats_once_a_cycle) {
    for (int tenths = 6; tenths < 30; tenths += 3) {
        feed source = tone(tenths / 10.0, 200);
        assert_close(rate_of(&source, 200), 6.0 * tenths, 1);
    }
}

TEST(rhythms_and_mains_hum_are_no_beat) {
    const double rates[] = {100, 128, 160, 250, 256, 500};
    const double frequencies[] = {5, 8.3, 10, 21, 31.5, 41, 49.5, 50, 59.9, 60, 63};
    for (size_t i = 0; i < 6 * 11; i++) {
        feed source = tone(frequencies[i / 6], rates[i % 6]);
        assert_true(isnan(rate_of(&source, rates[i % 6])));
    }
}

TEST(noise_and_irregular_spikes_are_no_beat) {
    size_t found[2] = {0}; /* in 200 noises, and in 200 trains of spikes */
    for (uint64_t seed = 0; seed < 400; seed++) {
        feed source = feed_create(2500, 0.03, seed);
        for (size_t t = 1; seed % 4 == 0 && t < source.samples; t++) {
            source.values[t] += 0.99 * source.values[t - 1];
        }
        for (size_t i = 0; seed % 4 > 1 && i < 2 + seed % 23; i++) {
            add_bump(&source, 250, 10 * ub_uniform(&source.random), seed % 2 ? 0.01 : 0.08, 1);
        }
        found[seed % 4 > 1] += !isnan(rate_of(&source, 250));
    }
    assert_int_equal(found[0], 0);
    assert_at_most((double)found[1], 4); /* in one window, a few random spikes can fall evenly */
}

TEST(the_rate_of_epochs_is_no_beat) {
    for (int epoched = 0; epoched < 2; epoched++) {
        feed source = feed_create(6000, 0.01, 0);
        for (size_t epoch = 0; epoch < 60; epoch++) {
            add_bump(&source, 100, (double)epoch + 0.3, 0.03, 1);
            source.marks[100 * epoch] |= epoched ? UB_BEGINS : 0;
        }
        const double found = rate_of(&source, 100);
        assert_true(epoched ? isnan(found) : fabs(found - 60) < 0.5);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(heartbeats_with_varying_intervals_and_t_waves),
        cmocka_unit_test(a_quickening_heart_amid_bursts_of_muscle_noise),
        cmocka_unit_test(a_slow_wave_beats_once_a_cycle),
        cmocka_unit_test(rhythms_and_mains_hum_are_no_beat),
        cmocka_unit_test(noise_and_irregular_spikes_are_no_beat),
        cmocka_unit_test(the_rate_of_epochs_is_no_beat),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
