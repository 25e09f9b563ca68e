#include "fit/count.h"

#include <math.h>
#include <string.h>

#include "base/linalg.h"
#include "prepare/subset.h"
#include "prepare/traits.h"
#include "scores/contrasts.h"
#include "unmix/fixed_point.h"
#include "unmix/problem.h"

/* Between the powers of neighbouring directions: above it, signal is at least as strong as noise.
 */
static const double LEAST_GAP = 2;

/* Across a gap of 30 dB, noise may have any colour. It is the rounding of a recording that has been
 * filtered since. */
static const double ROUNDING_GAP = 1000;

/* Half the variance of the logarithms of powers that scatter by 0.9 dB. A filter's transients do
 * that to equal noise. */
static const double EQUAL_SCATTER = 0.02;

/* The share of a dropped direction that the sources' features may explain beyond chance. Unequal
 * sensor noise causes about this much. A Laplace source's feature holds a fifth of it, so the
 * direction may be 20 dB under a source. */
static const double EXPLAINED_SHARE = 0.002;
static const double LAPLACE_SHARE = 0.2;

typedef struct {
    ub_job *job;
    ub_arena arena;
    size_t n;
    size_t samples;        /* from which the powers come */
    double *axes, *powers; /* n x n and n: the principal directions of the channels, falling */
    ub_signal subset, components;
    ub_traits *traits; /* n: of the components */
} counter;

static unbraid_status find_axes(counter *self, const ub_prepared *prepared) {
    const size_t channels = prepared->moments.channels;
    const size_t n = self->n;
    double *unit = UB_NEW(&self->arena, channels, double);
    double *patterns = UB_NEW(&self->arena, channels * n, double);
    self->axes = UB_NEW(&self->arena, n * n, double);
    self->powers = UB_NEW(&self->arena, n, double);
    self->traits = UB_NEW(&self->arena, n, ub_traits);
    if (self->arena.failed) {
        return UB_NO_MEMORY(self->job->error);
    }
    ub_channel_units(&prepared->moments, unit);
    for (size_t i = 0; i < channels * n; i++) {
        patterns[i] = unit[i / n] > 0 ? prepared->unsphere[i] / unit[i / n] : 0;
    }
    ub_multiply(UB_TN, n, n, channels, patterns, patterns, self->axes);
    return ub_eigen_symmetric(n, self->axes, self->powers, self->job->error);
}

static double gap_below(const counter *self, size_t kept) {
    return self->powers[kept - 1] / fmax(self->powers[kept], 1e-30 * self->powers[0]);
}

/* Whether the weaker directions have one power, by Bartlett's statistic. */
static bool are_equal(const counter *self, size_t kept) {
    const double count = (double)(self->n - kept);
    double mean = 0;
    double log_mean = 0;
    for (size_t i = kept; i < self->n; i++) {
        mean += self->powers[i] / count;
        log_mean += log(self->powers[i]) / count;
    }
    const double chance = count * self->traits[self->n - 1].memory / (double)self->samples;
    return log(mean) - log_mean < EQUAL_SCATTER + chance;
}

/* One loud source, such as hum, leaves as wide a gap. But the directions under it are then most of
 * all, and unequal. Rounding is that only if the channels' steps differ, and lies far lower. */
static bool may_be_rounding(const counter *self, size_t kept) {
    const bool likely = 2 * kept > self->n || are_equal(self, kept);
    return gap_below(self, kept) > (likely ? ROUNDING_GAP : ROUNDING_GAP * ROUNDING_GAP);
}

/* No mixture of sources makes three equal directions under such a gap. Their shape tells nothing:
 * a filter's transients make it peaked, and tie it to the sources. */
static bool is_rounding(const counter *self, size_t kept) {
    return self->n - kept > 2 && gap_below(self, kept) > ROUNDING_GAP && are_equal(self, kept);
}

/* Many sources in equal shares look Gaussian one direction at a time, but not all together. */
static bool looks_like_noise(const counter *self, size_t kept) {
    const double count = (double)(self->n - kept);
    const double limit = UB_SIGNIFICANT + log(count) / 2;
    const double samples = (double)self->components.timeline.samples;
    const bool any_colour = may_be_rounding(self, kept);
    double kurtosis = 0;
    bool plain = true;
    for (const ub_traits *own = self->traits + kept; own < self->traits + self->n; own++) {
        /* Rounding is a little flat, or else peaked, since it stops where the recording was padded.
         */
        if (any_colour && fabs(own->kurtosis) < 1) {
            continue;
        }
        const double memory = any_colour ? own->memory : 1;
        plain = plain && own->shape_test < limit * sqrt(memory) &&
                (any_colour || fmax(own->colour_test, own->burst_test) < limit);
        kurtosis += own->kurtosis / sqrt(24 * memory * count / samples);
    }
    return plain && fabs(kurtosis) < UB_SIGNIFICANT;
}

/* Of an output: the part of its soft sign that is not linear, its last value, and its square,
 * which tells of skewed sources. */
enum { FEATURES = 3 };

static void make_features(const ub_signal *outputs, size_t i, float *features) {
    const ub_row_kernels *kernels = ub_row_kernels_for(ub_best_isa());
    const size_t width = ub_timeline_width(&outputs->timeline);
    const float *output = ub_signal_row(outputs, i);
    double products[2] = {0};
    ub_contrast_kernels_for(ub_best_isa())
        ->soft_sign((ub_soft_sign){.bent = 1}, output, width, features, NULL);
    kernels->cross(ub_one_row(output), ub_one_row(features), width, &products[0], 0);
    kernels->cross(ub_one_row(output), ub_one_row(output), width, &products[1], 0);
    kernels->combine(ub_one_row(output), &(float){(float)(-products[0] / products[1])}, features,
                     width, features);
    memcpy(features + width, output - UB_LANES, width * sizeof *features);
    kernels->product(output, output, width, features + 2 * width);
}

/* Noise makes a floor: directions that lie far closer to each other than to those above. A square
 * mixing has gaps too, but they are seldom followed by one. */
static bool has_floor(const counter *self, size_t kept) {
    const double spread = self->powers[kept] / self->powers[self->n - 1];
    return self->n - kept > 1 && spread * spread < gap_below(self, kept);
}

/* How well the outputs' features would show a source in another direction, where a Laplace
 * source's count as 1. Those of white Gaussian outputs show nothing. */
static double measure_sensitivity(const ub_signal *outputs) {
    double sum = 0;
    for (size_t i = 0; i < outputs->rows; i++) {
        const ub_traits own = ub_row_traits(&outputs->timeline, ub_signal_row(outputs, i), 0);
        const double held =
            pow(own.kurtosis, 2) / 6 + pow(own.skewness, 2) / 2 + (own.memory - 1) / 2;
        sum += fmin(held / LAPLACE_SHARE, 1);
    }
    return sum / (double)outputs->rows;
}

/* The features of the kept sources must explain no dropped direction beyond chance, and there must
 * be samples enough for that to mean something. */
static bool tells_nothing(const counter *self, const ub_signal *outputs, float *features,
                          double *sums) {
    const ub_row_kernels *kernels = ub_row_kernels_for(ub_best_isa());
    const size_t kept = outputs->rows;
    const size_t dropped = self->n - kept;
    const size_t width = ub_timeline_width(&outputs->timeline);
    const double samples = (double)outputs->timeline.samples;
    const ub_signal rest = ub_signal_view(&self->components, kept, dropped);
    double *shares = sums + dropped;
    for (size_t i = 0; i < FEATURES * kept; i++) {
        const ub_rows feature = ub_one_row(features + i % FEATURES * width);
        double power = 0;
        if (i % FEATURES == 0) {
            make_features(outputs, i / FEATURES, features);
        }
        memset(sums, 0, dropped * sizeof *sums);
        kernels->cross(feature, feature, width, &power, 0);
        kernels->cross(feature, ub_signal_rows(&rest), width, sums, 0);
        for (size_t j = 0; power > 0 && j < dropped; j++) {
            shares[j] += sums[j] * sums[j] / (power * samples * self->traits[kept + j].variance);
        }
    }
    const double degrees = FEATURES * (double)kept;
    const double deviation = sqrt(2 * degrees);
    const double allowed =
        EXPLAINED_SHARE * (has_floor(self, kept) ? 1 : measure_sensitivity(outputs));
    double mean_excess = 0;
    double chance = 0; /* in that mean */
    bool plain = true;
    for (size_t j = 0; j < dropped; j++) {
        const double unit = self->traits[kept + j].memory / samples;
        const double excess = shares[j] - degrees * unit;
        plain =
            plain && excess < allowed + (UB_SIGNIFICANT + log((double)dropped)) * deviation * unit;
        mean_excess += excess / (double)dropped;
        chance += UB_SUGGESTIVE * deviation * unit / pow((double)dropped, 1.5);
    }
    /* The narrower the gap, the more of a lost source would stay in the others. */
    return plain && fmax(mean_excess, 0) + chance < allowed * fmin(gap_below(self, kept), 10);
}

static unbraid_status test_independence(counter *self, size_t kept, bool *independent) {
    const ub_signal strong = ub_signal_view(&self->components, 0, kept);
    ub_witness witness = ub_witness_create(&self->arena, kept, false);
    float *features = UB_NEW(&self->arena, FEATURES * ub_timeline_width(&strong.timeline), float);
    double *sums = UB_NEW(&self->arena, 2 * self->n, double);
    witness.leakage = NULL;
    UB_TRY(self->arena.failed ? UB_NO_MEMORY(self->job->error)
                              : ub_find_fixed_point(self->job, &strong, &witness, NULL));
    ub_signal outputs;
    const unbraid_status status =
        ub_signal_mix(self->job, &strong, witness.unmixing, kept, &outputs);
    *independent = status == UNBRAID_OK && tells_nothing(self, &outputs, features, sums);
    ub_signal_free(&outputs);
    return status;
}

/* A square mixing has gaps among its weakest directions too, and those mix so many sources that
 * they look Gaussian. So where most directions would stay, all are separated first: no output may
 * then be noise, and the work is not lost. */
static unbraid_status separate_all(counter *self, ub_prepared *prepared, size_t kept,
                                   bool *all_sources) {
    const size_t n = self->n;
    ub_witness witness = ub_witness_create(&prepared->arena, n, false);
    ub_traits *traits = UB_NEW(&prepared->arena, n, ub_traits);
    witness.leakage = NULL;
    UB_TRY(prepared->arena.failed ? UB_NO_MEMORY(self->job->error) : UNBRAID_OK);
    ub_signal subset;
    unbraid_status status =
        ub_subset_by_leverage(self->job, &prepared->signal, ub_subset_samples(n), &subset);
    status =
        status != UNBRAID_OK ? status : ub_find_fixed_point(self->job, &subset, &witness, NULL);
    status = status != UNBRAID_OK
                 ? status
                 : ub_mixed_traits(self->job, &subset, witness.unmixing, n, traits);
    ub_signal_free(&subset);
    *all_sources = status == UNBRAID_OK;
    /* Turning has made the most of chance, as far as there were directions of noise to turn in. */
    const double limit = fmin(UB_SUGGESTIVE * sqrt((double)(n - kept)), 2 * UB_SIGNIFICANT);
    for (size_t i = 0; i < n; i++) {
        *all_sources = *all_sources && traits[i].shape_test > limit * sqrt(traits[i].memory);
    }
    prepared->start = witness.unmixing;
    return status;
}

/* The widest gap that is narrower than `bound`, as the number of directions above it; 0 for none.
 */
static size_t next_gap(const counter *self, double bound) {
    size_t widest = 0;
    for (size_t kept = 1; kept < self->n; kept++) {
        const double gap = gap_below(self, kept);
        if (gap >= LEAST_GAP && gap < bound && (widest == 0 || gap > gap_below(self, widest))) {
            widest = kept;
        }
    }
    return widest;
}

static unbraid_status count_sources(counter *self, ub_prepared *prepared, size_t *sources) {
    ub_job *job = self->job;
    UB_TRY(find_axes(self, prepared));
    size_t kept = next_gap(self, INFINITY);
    if (kept == 0) {
        return UNBRAID_OK;
    }
    UB_TRY(ub_subset_by_leverage(job, &prepared->signal, ub_subset_samples(1), &self->subset));
    UB_TRY(ub_signal_mix(job, &self->subset, self->axes, self->n, &self->components));
    ub_signal_traits(job->pool, &self->components, self->traits);
    for (bool found = false; kept > 0 && !found; kept = next_gap(self, gap_below(self, kept))) {
        if (is_rounding(self, kept)) {
            *sources = kept;
            break;
        }
        if (!looks_like_noise(self, kept)) {
            continue;
        }
        /* Chance can leave any gap under one direction, and filtered rounding is not white. */
        const bool may_be_square =
            gap_below(self, kept) < ROUNDING_GAP ||
            (kept + 1 == self->n && self->traits[kept].colour_test < UB_SIGNIFICANT);
        if (2 * kept > self->n && prepared->start == NULL && may_be_square) {
            UB_TRY(separate_all(self, prepared, kept, &found));
        }
        if (!found) {
            UB_TRY(test_independence(self, kept, &found));
            *sources = found ? kept : *sources;
        }
    }
    return UNBRAID_OK;
}

unbraid_status ub_drop_noise(ub_job *job, ub_prepared *prepared) {
    const size_t n = prepared->signal.rows;
    counter self = {.job = job, .n = n, .samples = prepared->signal.timeline.samples};
    size_t sources = n;
    unbraid_status status = count_sources(&self, prepared, &sources);
    if (status == UNBRAID_OK && sources < n) {
        ub_note(&prepared->notes, "Found %zu source%s in %zu directions: the weaker %s only noise.",
                sources, sources == 1 ? "" : "s", n, n - sources == 1 ? "one holds" : "ones hold");
        status = ub_prepared_reduce(job, prepared, self.axes, sources);
    }
    ub_signal_free(&self.components);
    ub_signal_free(&self.subset);
    ub_release(&self.arena);
    return status;
}
