/* The signs in a source's course over time. */
#include <math.h>
#include <string.h>

#include "artefacts/heartbeat.h"
#include "artefacts/signs.h"
#include "base/linalg.h"
#include "base/order.h"
#include "report/measure/beat.h"
#include "report/measure/spectrum.h"
#include "report/measure/tally.h"

/* Hz. No sign lies above 100 Hz, and below 1 Hz electrodes drift. */
static const double WORKING_RATE = 250, DRIFT = 1;

/* Hz: where each kind of reference shows its organ. */
static const double LEAD_BANDS[UB_LEAD_KINDS][2] = {[UB_EOG_LEAD] = {DRIFT, 10},
                                                    [UB_ECG_LEAD] = {UB_SPIKE_LOW, UB_SPIKE_HIGH},
                                                    [UB_EMG_LEAD] = {20, 45}};

/* Hz. A QRS complex turns within 20 ms, and the peaks of an evoked response in twice that. */
static const double SHARP = 15;

/* Hz: above the bursts of the beta rhythm. */
static const double FAST = 30;

/* Seconds: a blink's width at half its height. */
static const double SHORTEST_BLINK = 0.05, LONGEST_BLINK = 0.4;

static ub_stretch stretch_of(const ub_trace *trace) {
    return (ub_stretch){.count = trace->samples, .values = trace->values, .marks = trace->marks};
}

static ub_power_sums sums_of(const ub_trace *trace) {
    ub_power_sums sums = {0};
    const ub_stretch stretch = stretch_of(trace);
    ub_power_sums_add(&sums, &stretch);
    return sums;
}

/* ---- The spectrum ---- */

typedef struct {
    double *density;
    size_t bins;
    double step; /* Hz */
} spectrum;

static size_t bin_at(const spectrum *of, double hertz) {
    return (size_t)fmin(fmax(round(hertz / of->step), 1), (double)of->bins);
}

static double power_in(const spectrum *of, double low, double high) {
    double sum = 0;
    for (size_t k = bin_at(of, low); k < bin_at(of, high); k++) {
        sum += of->density[k];
    }
    return sum;
}

/* NaN past the spectrum's end. */
static double density_in(const spectrum *of, double low, double high) {
    return power_in(of, low, high) / (double)(bin_at(of, high) - bin_at(of, low));
}

/* The same, but lines of interference do not count. It reorders the band. */
static double median_in(const spectrum *of, double low, double high) {
    const size_t count = bin_at(of, high) - bin_at(of, low);
    return count > 0 ? ub_median(count, of->density + bin_at(of, low)) : NAN;
}

/* Lowers the harmonics of `hertz` to the density beside them, and returns the power that goes. A
 * line is a Hann window's main lobe, and half a Hz for the grid's wander. */
static double take_lines(const spectrum *of, double hertz) {
    const double reach = 2.5 * of->step + 0.5;
    double taken = 0;
    for (size_t harmonic = 1; bin_at(of, (double)harmonic * hertz) < of->bins; harmonic++) {
        const double line = (double)harmonic * hertz;
        const double beside = fmax(density_in(of, line - 2 * reach, line - reach),
                                   density_in(of, line + reach, line + 2 * reach));
        for (size_t k = bin_at(of, line - reach); k < bin_at(of, line + reach); k++) {
            taken += fmax(of->density[k] - beside, 0);
            of->density[k] = fmin(of->density[k], beside);
        }
    }
    return taken;
}

static double decibels(double ratio) {
    return 10 * log10(ratio);
}

void ub_spectrum_signs(ub_arena *arena, const ub_trace *source, ub_signs *signs) {
    const ub_trace thin = ub_trace_thinned(arena, source, WORKING_RATE);
    const ub_trace wide = ub_trace_band(arena, &thin, DRIFT, INFINITY);
    if (arena->failed) {
        return;
    }
    const ub_welch welch = ub_welch_plan(arena, wide.marks, wide.samples, (size_t)(4 * wide.rate));
    const ub_welch_scratch scratch = ub_welch_scratch_create(arena, &welch);
    const spectrum of = {UB_NEW(arena, ub_welch_bins(&welch), double), ub_welch_bins(&welch),
                         wide.rate / (double)welch.length};
    if (arena->failed) {
        return;
    }
    const ub_stretch stretch = stretch_of(&wide);
    ub_welch_add(&welch, &stretch, scratch, of.density);
    const ub_power_sums sums = sums_of(&wide);

    const double total = power_in(&of, DRIFT, INFINITY);
    const double fifty = take_lines(&of, 50);
    const double sixty = take_lines(&of, 60);
    signs->mains = (fifty + sixty) / total;
    signs->mains_hz = fifty > sixty ? 50 : 60;
    signs->variance = ub_power_sums_variance(&sums) * (1 - fmax(signs->mains, 0));
    signs->slow = power_in(&of, DRIFT, 5) / power_in(&of, DRIFT, 40);
    /* Several bands, since the recording's low-pass may have taken the higher ones. */
    const double fast =
        fmax(median_in(&of, 22, 35), fmax(median_in(&of, 35, 60), median_in(&of, 60, 100)));
    signs->rise = decibels(fast / density_in(&of, 2, 12));
    double peak = 0;
    for (int hertz = 7; hertz < 13; hertz++) {
        peak = fmax(peak, density_in(&of, hertz, hertz + 2));
    }
    signs->rhythm = decibels(peak / fmax(density_in(&of, 4, 7), density_in(&of, 14, 18)));
}

/* ---- The waveform ---- */

static ub_trace band_of(ub_arena *arena, const ub_trace *thin, ub_lead_kind kind) {
    return ub_trace_band(arena, thin, LEAD_BANDS[kind][0], LEAD_BANDS[kind][1]);
}

ub_lead ub_lead_create(ub_arena *arena, const ub_trace *channel, ub_lead_kind kind,
                       const char *name) {
    const ub_trace thin = ub_trace_thinned(arena, channel, WORKING_RATE);
    return (ub_lead){kind, name, band_of(arena, &thin, kind)};
}

/* Both are 0 where hidden, and have no mean. */
static double correlation(const ub_trace *a, const ub_trace *b) {
    return ub_dot(a->samples, a->values, b->values) /
           sqrt(ub_dot(a->samples, a->values, a->values)) /
           sqrt(ub_dot(b->samples, b->values, b->values));
}

/* Peaks past three deviations that are as wide as a blink, in a minute. */
static double count_bumps(const ub_trace *slow, const ub_power_sums *sums, double sign) {
    const double height = 3 * sqrt(ub_power_sums_variance(sums));
    const size_t reach = (size_t)(LONGEST_BLINK * slow->rate) + 1;
    double bumps = 0;
    for (size_t t = reach; t + reach < slow->samples; t++) {
        const double *at = slow->values + t;
        const double peak = sign * at[0];
        if (peak <= height || peak <= sign * at[-1] || peak < sign * at[1]) {
            continue;
        }
        size_t before = 1;
        size_t after = 1;
        while (before < reach && sign * *(at - before) > peak / 2) {
            before++;
        }
        while (after < reach && sign * at[after] > peak / 2) {
            after++;
        }
        const double width = (double)(before + after - 1) / slow->rate;
        bumps += width >= SHORTEST_BLINK && width <= LONGEST_BLINK;
        t += after;
    }
    return 60 * bumps * slow->rate / sums->count;
}

void ub_waveform_signs(ub_arena *arena, const ub_trace *source, const ub_lead *leads, size_t count,
                       ub_signs *signs) {
    const ub_trace thin = ub_trace_thinned(arena, source, WORKING_RATE);
    ub_trace bands[UB_LEAD_KINDS];
    for (ub_lead_kind kind = 0; kind < UB_LEAD_KINDS; kind++) {
        bands[kind] = band_of(arena, &thin, kind);
        signs->correlations[kind] = NAN;
    }
    const ub_trace sharp = ub_trace_band(arena, &bands[UB_ECG_LEAD], SHARP, INFINITY);
    const ub_trace fast = ub_trace_band(arena, &thin, FAST, INFINITY);
    ub_beat *beat = UB_NEW(arena, 1, ub_beat);
    if (arena->failed) {
        return;
    }
    for (const ub_lead *lead = leads; lead < leads + count; lead++) {
        const double size = fabs(correlation(&bands[lead->kind], &lead->band));
        if (size > fmax(signs->correlations[lead->kind], 0)) {
            signs->correlations[lead->kind] = size;
            signs->leads[lead->kind] = lead->name;
        }
    }
    const ub_power_sums slow = sums_of(&bands[UB_EOG_LEAD]);
    const double skewness = slow.powers[2] / slow.count / pow(ub_power_sums_variance(&slow), 1.5);
    signs->skewness = fabs(skewness);
    signs->bumps = copysign(1, skewness) * (count_bumps(&bands[UB_EOG_LEAD], &slow, 1) -
                                            count_bumps(&bands[UB_EOG_LEAD], &slow, -1));

    const ub_power_sums spiky = sums_of(&bands[UB_ECG_LEAD]);
    signs->spikes = ub_power_sums_kurtosis(&spiky);
    const ub_power_sums sharpest = sums_of(&sharp);
    signs->sharpness = ub_power_sums_kurtosis(&sharpest);
    const ub_power_sums fastest = sums_of(&fast);
    signs->bursts = ub_power_sums_kurtosis(&fastest) - ub_power_sums_kurtosis(&slow);
    const ub_beat_plan plan = ub_plan_beats(thin.samples, thin.rate);
    const ub_stretch stretch = stretch_of(&bands[UB_ECG_LEAD]);
    ub_beat_add(&plan, &stretch, beat);
    signs->beat = ub_beat_rate(beat);
}
