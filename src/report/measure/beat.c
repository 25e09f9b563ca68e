#include "report/measure/beat.h"

#include <math.h>
#include <string.h>

#include "base/linalg.h"
#include "base/order.h"

static const double BIN_RATE = 100, LEAST_RATE = 16;                /* Hz */
static const double SHORTEST_PERIOD = 0.245, LONGEST_PERIOD = 2.05; /* seconds */

/* Half the base of the triangle that smooths the envelope, in seconds: one beat's spikes then
 * overlap the next one's, although the intervals vary. */
static const double SMOOTHING = 0.06;

/* The envelope's deviation over its mean. Noise and steady tones have less. */
static const double LEAST_DEPTH = 0.2;

/* The bounds that the envelope is held between. A heart's spikes take 3% to 20% of the time. */
static const double BACKGROUND_QUANTILE = 0.85, CEILING_QUANTILE = 0.985;

/* The autocorrelation at one period. That of noise has a deviation near 0.08. */
static const double LEAST_STRENGTH = 0.35;

/* A peak this close to the highest is the period, and the highest a multiple of it. The peak that a
 * heartbeat's T wave makes with its QRS complex stays below one half. */
static const double FUNDAMENTAL_SHARE = 0.6;

/* How far a window's rate may be from the median and still agree with it. */
static const double AGREEMENT = 0.2;

ub_beat_plan ub_plan_beats(size_t samples, double rate) {
    if (rate < LEAST_RATE || (double)samples < 2 * rate) {
        return (ub_beat_plan){0};
    }
    ub_beat_plan plan = {.width = (size_t)fmax(round(rate / BIN_RATE), 1)};
    plan.bin_rate = rate / (double)plan.width;
    plan.bins = ub_min(ub_min(UB_BEAT_BINS, (size_t)(12 * plan.bin_rate)), samples / plan.width);
    plan.windows = ub_min(UB_BEAT_WINDOWS, samples / (plan.bins * plan.width));
    plan.spacing = samples / plan.windows;
    return plan;
}

/* Returns the mean that it takes off. */
static double centre(size_t count, double *values) {
    double mean = 0;
    for (size_t i = 0; i < count; i++) {
        mean += values[i] / (double)count;
    }
    for (size_t i = 0; i < count; i++) {
        values[i] -= mean;
    }
    return mean;
}

static double autocovariance(size_t count, const double *centred, size_t lag) {
    return ub_dot(count - lag, centred, centred + lag) / (double)(count - lag);
}

/* Each bin's mean, and its samples' distance from the mean of the bin before. That distance ignores
 * drift, and sees both a slow wave and a burst of sound. */
static void read_bins(const ub_beat_plan *plan, const ub_beat *beat, double *wave, double *rough) {
    for (size_t i = 0; i < plan->bins; i++) {
        wave[i] = beat->sums[i] / (double)plan->width;
        const double before = wave[i > 0 ? i - 1 : 0];
        const double square =
            beat->squares[i] / (double)plan->width + before * (before - 2 * wave[i]);
        rough[i] = sqrt(square > 0 ? square : 0);
    }
}

/* Raises the background to one level and cuts the tallest spikes, so that neither bursts of noise
 * nor a few artefacts outweigh the beats. */
static void keep_peaks(size_t bins, double *rough) {
    double sorted[UB_BEAT_BINS];
    memcpy(sorted, rough, bins * sizeof *rough);
    ub_sort(bins, sorted);
    const double background = sorted[(size_t)(BACKGROUND_QUANTILE * (double)bins)];
    const double ceiling = sorted[(size_t)(CEILING_QUANTILE * (double)bins)];
    for (size_t i = 0; i < bins; i++) {
        rough[i] = fmin(fmax(rough[i], background), ceiling);
    }
}

/* Fills `envelope`, less its mean, and returns that mean. */
static double smooth(const ub_beat_plan *plan, const double *rough, double *envelope) {
    const size_t bins = plan->bins;
    const size_t half = (size_t)ceil(SMOOTHING * plan->bin_rate);
    for (size_t i = 0; i < bins; i++) {
        double sum = 0;
        double weights = 0;
        for (size_t j = i < half ? 0 : i - half + 1; j < ub_min(i + half, bins); j++) {
            const double weight = (double)half - fabs((double)i - (double)j);
            sum += weight * rough[j];
            weights += weight;
        }
        envelope[i] = sum / weights;
    }
    return centre(bins, envelope);
}

/* The lag of the first strong peak of r (lags + 2 values) after it has fallen to 0; or 0. */
static size_t first_peak(const double *r, size_t lags) {
    size_t start = 1;
    while (start <= lags && r[start] > 0) {
        start++;
    }
    double highest = 0;
    for (size_t lag = start; lag <= lags; lag++) {
        highest = fmax(highest, r[lag]);
    }
    const double enough = fmax(LEAST_STRENGTH, FUNDAMENTAL_SHARE * highest);
    for (size_t lag = start; lag <= lags; lag++) {
        if (r[lag] >= enough && r[lag] > r[lag - 1] && r[lag] >= r[lag + 1]) {
            return lag;
        }
    }
    return 0;
}

/* Any two spikes make a peak at their distance; a beat makes another at twice the lag. */
static bool comes_again(size_t bins, const double *envelope, size_t lag, double peak) {
    for (size_t again = 2 * lag - lag / 8; again <= 2 * lag + lag / 8; again++) {
        if (autocovariance(bins, envelope, again) > 0.4 * peak) {
            return true;
        }
    }
    return false;
}

/* Whether nearly every period has a beat: a place where the envelope passes `height`. */
static bool keeps_on(size_t bins, const double *envelope, size_t lag, double height) {
    size_t waited = 0;
    size_t overdue = 0;
    for (size_t i = 0; i < bins; i++) {
        waited = envelope[i] > height ? 0 : waited + 1;
        overdue += waited > lag;
    }
    return 6 * overdue < bins;
}

/* In seconds, or NaN. */
static double window_period(const ub_beat_plan *plan, const ub_beat *beat) {
    const size_t bins = plan->bins;
    double wave[UB_BEAT_BINS] = {0};
    double envelope[UB_BEAT_BINS] = {0};
    double rough[UB_BEAT_BINS] = {0};
    read_bins(plan, beat, wave, rough);
    centre(bins, wave);
    const double wave_variance = autocovariance(bins, wave, 0);
    const double mean = smooth(plan, rough, envelope);
    /* A tone near half the bins' rate, as mains hum can be, only seems to swell and fade. */
    if (!(sqrt(autocovariance(bins, envelope, 0)) > LEAST_DEPTH * mean) ||
        autocovariance(bins, wave, 1) < -0.8 * wave_variance) {
        return NAN;
    }
    keep_peaks(bins, rough);
    smooth(plan, rough, envelope);
    const double variance = autocovariance(bins, envelope, 0);
    double r[UB_BEAT_BINS] = {0};
    const size_t lags = ub_min((size_t)(LONGEST_PERIOD * plan->bin_rate), bins / 4);
    for (size_t lag = 0; lag <= lags + 1; lag++) {
        r[lag] = autocovariance(bins, envelope, lag) / variance;
    }
    const size_t lag = first_peak(r, lags);
    if (lag == 0 || !comes_again(bins, envelope, lag, r[lag] * variance) ||
        !keeps_on(bins, envelope, lag, sqrt(variance) / 2)) {
        return NAN;
    }
    const double shift = (r[lag + 1] - r[lag - 1]) / (2 * (2 * r[lag] - r[lag - 1] - r[lag + 1]));
    /* A wave that is upside down at this lag, as a sine is, has gone half way round. */
    const bool half = autocovariance(bins, wave, lag) < -0.5 * wave_variance;
    return (half ? 2 : 1) * ((double)lag + shift) / plan->bin_rate;
}

static void close_window(const ub_beat_plan *plan, ub_beat *beat) {
    if (!beat->broken && 5 * beat->hidden < plan->bins * plan->width) {
        const double period = window_period(plan, beat);
        beat->judged++;
        if (period >= SHORTEST_PERIOD && period <= LONGEST_PERIOD) {
            beat->rates[beat->found++] = 60 / period;
        }
    }
    memset(beat->sums, 0, sizeof beat->sums);
    memset(beat->squares, 0, sizeof beat->squares);
    beat->hidden = 0;
    beat->broken = false;
}

void ub_beat_add(const ub_beat_plan *plan, const ub_stretch *stretch, ub_beat *beat) {
    for (size_t window = 0; window < plan->windows; window++) {
        const size_t first = window * plan->spacing;
        const size_t end = first + plan->bins * plan->width;
        const size_t stop = ub_min(end, ub_stretch_end(stretch));
        size_t t = ub_max(first, stretch->first);
        for (size_t bin = (t - first) / plan->width; t < stop; bin++) {
            double sum = beat->sums[bin];
            double squares = beat->squares[bin];
            for (; t < ub_min(stop, first + (bin + 1) * plan->width); t++) {
                const size_t at = t - stretch->first;
                sum += stretch->values[at];
                squares += stretch->values[at] * stretch->values[at];
                if (stretch->marks[at] != 0) {
                    beat->hidden += stretch->marks[at] >= UB_HIDDEN;
                    beat->broken |= stretch->marks[at] == UB_BEGINS && t > first;
                }
            }
            beat->sums[bin] = sum;
            beat->squares[bin] = squares;
        }
        if (end > stretch->first && end == stop) {
            close_window(plan, beat);
        }
    }
}

double ub_beat_rate(const ub_beat *beat) {
    if (beat->found == 0) {
        return NAN;
    }
    double rates[UB_BEAT_WINDOWS];
    memcpy(rates, beat->rates, sizeof rates);
    const double median = ub_symmetric_median(beat->found, rates);
    size_t agreeing = 0;
    for (size_t i = 0; i < beat->found; i++) {
        agreeing += fabs(rates[i] / median - 1) <= AGREEMENT;
    }
    return 2 * agreeing > beat->judged ? median : NAN;
}
