/* Moments, visits, correlations, spectra and traces, against their definitions. */
#include "check.h"
#include "feed.h"
#include "report/measure/spectrum.h"
#include "report/measure/tally.h"
#include "report/measure/traces.h"

/* The mean of (a - its mean)^power (b - its mean) where b is shown. */
static double central(const feed *a, int power, const feed *b) {
    double means[2] = {0};
    double count = 0;
    double sum = 0;
    for (size_t t = 0; t < b->samples; t++) {
        const bool shown = !(b->marks[t] & UB_HIDDEN);
        means[0] += shown * a->values[t];
        means[1] += shown * b->values[t];
        count += shown;
    }
    for (size_t t = 0; t < b->samples; t++) {
        sum += !(b->marks[t] & UB_HIDDEN) * pow(a->values[t] - means[0] / count, power) *
               (b->values[t] - means[1] / count);
    }
    return sum / count;
}

TEST(kurtosis_and_correlation_skip_what_is_hidden) {
    feed source = feed_create(5001, 1, 1);
    feed reference = feed_create(5001, 1, 2);
    for (size_t t = 0; t < source.samples; t++) {
        source.values[t] = exp(source.values[t]);
        reference.values[t] += 3 - 0.5 * source.values[t];
    }
    feed_hide(&source, 100, 300, 0);
    feed_hide(&reference, 100, 300, 0);
    feed_hide(&reference, 2000, 777, 0);
    ub_power_sums own = {0};
    ub_power_sums other = {0};
    ub_cross_sums crossed = {0};
    for (ub_stretch stretch; feed_next(&source, &stretch);) {
        const ub_stretch beside = feed_part(&reference, stretch.first, stretch.count);
        ub_power_sums_add(&own, &stretch);
        ub_power_sums_add(&other, &beside);
        ub_cross_sums_add(&crossed, &stretch, &beside);
    }
    const double variance = central(&source, 1, &source);
    assert_close(ub_power_sums_variance(&own), variance, 1e-10);
    assert_close(ub_power_sums_kurtosis(&own), central(&source, 3, &source) / pow(variance, 2) - 3,
                 1e-8);
    feed_hide(&source, 2000, 777, 0);
    assert_close(ub_correlation(&crossed, &own, &other),
                 central(&source, 1, &reference) /
                     sqrt(central(&source, 1, &source) * central(&reference, 1, &reference)),
                 1e-10);
    assert_true(isnan(ub_power_sums_kurtosis(&(ub_power_sums){10, {1, 0.1, 0.01, 0.001}})));
    ub_release(&source.arena);
    ub_release(&reference.arena);
}

TEST(visits_end_at_changes_segments_and_gaps) {
    for (uint64_t seed = 0; seed < 20; seed++) {
        feed source = feed_create(16, 1, seed);
        for (size_t t = 0; t < 16; t++) {
            source.labels[t] = (uint8_t)("0001111110011110"[t] - '0');
        }
        source.marks[5] = UB_BEGINS;
        feed_hide(&source, 12, 1, 3);
        ub_visits visits = {0};
        for (ub_stretch stretch; feed_next(&source, &stretch);) {
            ub_visits_add(&visits, &stretch);
        }
        assert_memory_equal(visits.samples, ((size_t[]){6, 9, 0, 1}), 4 * sizeof(size_t));
        assert_memory_equal(visits.visits, ((size_t[]){3, 4, 0, 1}), 4 * sizeof(size_t));
        ub_release(&source.arena);
    }
}

static double *spectrum_of(feed *source, size_t longest, ub_welch *plan) {
    *plan = ub_welch_plan(&source->arena, source->marks, source->samples, longest);
    double *density = UB_NEW(&source->arena, ub_welch_bins(plan), double);
    const ub_welch_scratch scratch = ub_welch_scratch_create(&source->arena, plan);
    for (ub_stretch stretch; feed_next(source, &stretch);) {
        ub_welch_add(plan, &stretch, scratch, density);
    }
    return density;
}

static double frame_power(const double *values, size_t n, size_t k) {
    double mean = 0;
    for (size_t t = 0; t < n; t++) {
        mean += values[t] / (double)n;
    }
    double parts[2] = {0};
    double energy = 0;
    for (size_t t = 0; t < n; t++) {
        const double turn = 2 * M_PI * (double)t / (double)n;
        const double window = pow(sin(turn / 2), 2);
        parts[0] += window * (values[t] - mean) * cos(turn * (double)k);
        parts[1] += window * (values[t] - mean) * sin(turn * (double)k);
        energy += window * window;
    }
    return (k == 0 || 2 * k == n ? 1 : 2) * (parts[0] * parts[0] + parts[1] * parts[1]) / energy;
}

TEST(spectra_equal_the_direct_transform_at_every_length) {
    for (size_t n = 16; n <= 8192; n *= 2) {
        const size_t frames = n <= 128 ? 39 : 7;
        feed source = feed_create((frames + 1) * n / 2, 2, n);
        ub_welch plan;
        const double *density = spectrum_of(&source, n, &plan);
        assert_int_equal(plan.length, n);
        for (size_t k = 0; k <= n / 2; k += n <= 256 ? 1 : n / 32 + 1) {
            double expected = 0;
            for (size_t i = 0; i < frames; i++) {
                expected += frame_power(source.values + i * n / 2, n, k) / (double)frames;
            }
            assert_close(density[k] / expected, 1, 1e-4);
        }
        ub_release(&source.arena);
    }
}

TEST(frames_avoid_the_jumps_between_epochs_and_find_a_tone) {
    feed source = feed_create(200000, 0.01, 3);
    for (size_t t = 0; t < source.samples; t++) {
        source.marks[t] = t % 300 == 0 ? UB_BEGINS : 0;
        source.values[t] += sin(2 * M_PI * 0.0871 * (double)t) + (t % 600 < 300 ? 1000 : -1000);
    }
    feed_hide(&source, 50100, 20000, 0);
    ub_welch plan;
    const double *density = spectrum_of(&source, 1024, &plan);
    assert_int_equal(plan.length, 256);
    assert_close(ub_welch_peak(&plan, density), 0.0871, 2e-5);
    double power = 0;
    for (size_t k = 0; k < ub_welch_bins(&plan); k++) {
        power += density[k] / (double)plan.length;
    }
    assert_close(power, 0.5, 0.005);
    assert_at_least((double)plan.firsts[plan.frames - 1], 199000);
    ub_release(&source.arena);
}

static ub_traces traces_of(feed *source, const ub_trace_sizes *sizes) {
    ub_traces traces = ub_traces_create(&source->arena, sizes, 2);
    for (ub_stretch stretch; feed_next(source, &stretch);) {
        ub_traces_add(sizes, &stretch, &traces);
    }
    return traces;
}

TEST(traces_keep_one_spike_with_its_time_and_state) {
    for (uint64_t seed = 0; seed < 30; seed++) {
        feed source = feed_create(9000 + 37 * seed, 0.01, seed);
        const size_t spike = seed == 0 ? source.samples - 1 : ub_random_bits(&source.random) % 9000;
        source.values[spike] = -50;
        source.labels[spike] = 1;
        const ub_trace_sizes sizes = {source.samples, 70, 700, seed % 2 ? 700 : 100, 4, 2000};
        const ub_traces traces = traces_of(&source, &sizes);

        const ub_extent *column = traces.outline + spike * 70 / source.samples * traces.labels;
        assert_close(column[1].low, -50, 0);
        assert_int_equal(column[1].count, 1);
        assert_between(column[0].low, -0.06, -0.01);
        assert_close(column[0].count + 1, (double)source.samples / 70, 1);

        const ub_close_up *best = traces.close_ups;
        for (size_t i = 1; i < sizes.close_ups; i++) {
            best = traces.close_ups[i].variance > best->variance ? &traces.close_ups[i] : best;
        }
        assert_close(best->low, -50, 0);
        size_t point = 0;
        while (best->points[point] != 0) {
            point++;
        }
        assert_int_equal(best->points[sizes.points + point], 1);
        const double spacing = 700.0 / (double)sizes.points;
        assert_close((double)best->first + (double)point * spacing, (double)spike, 2 * spacing - 2);

        assert_in_range(spike, traces.excerpt_first, traces.excerpt_first + 1999);
        const uint8_t *loudest = traces.excerpt + 2 * (spike - traces.excerpt_first);
        assert_close((int16_t)(loudest[0] + 256 * loudest[1]), -0.9 * 32767, 1);
        ub_release(&source.arena);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(kurtosis_and_correlation_skip_what_is_hidden),
        cmocka_unit_test(visits_end_at_changes_segments_and_gaps),
        cmocka_unit_test(spectra_equal_the_direct_transform_at_every_length),
        cmocka_unit_test(frames_avoid_the_jumps_between_epochs_and_find_a_tone),
        cmocka_unit_test(traces_keep_one_spike_with_its_time_and_state),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
