#include "factorial/observed.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/linalg.h"

bool ub_observed_allocate(ub_observed *observed, size_t channels, size_t samples) {
    ub_arena *arena = &observed->arena;
    observed->channels = channels;
    observed->values = UB_NEW(arena, (samples + 1) * channels, float);
    observed->starts = UB_NEW(arena, samples + 1, uint8_t);
    observed->centre = UB_NEW(arena, channels, double);
    observed->unit = UB_NEW(arena, channels, double);
    observed->present = UB_NEW(arena, channels, double);
    observed->scatter = UB_NEW(arena, (channels + 1) * (channels + 1), double);
    observed->covariance = UB_NEW(arena, channels * channels, double);
    return !arena->failed;
}

void ub_observed_scatter(const ub_observed *observed, const uint32_t *samples, size_t count,
                         double *scratch, double *scatter) {
    const size_t m = observed->channels;
    for (size_t first = 0; first < count; first += UB_SCATTER_RUN) {
        const size_t run = ub_min(UB_SCATTER_RUN, count - first);
        for (size_t i = 0; i < run; i++) {
            const float *values = observed->values + samples[first + i] * m;
            for (size_t c = 0; c < m; c++) {
                scratch[i * (m + 1) + c] = values[c];
            }
            scratch[i * (m + 1) + m] = 1;
        }
        ub_dsyrk_columns(m + 1, run, scratch, 1, scatter);
    }
}

static void scatter_complete(const ub_observed *observed, double *scratch) {
    for (size_t t = 0; t < observed->samples;) {
        uint32_t samples[UB_SCATTER_RUN];
        size_t count = 0;
        for (; t < observed->samples && count < UB_SCATTER_RUN; t++) {
            samples[count] = (uint32_t)t;
            count += ub_observed_complete(observed, t);
        }
        ub_observed_scatter(observed, samples, count, scratch, observed->scatter);
    }
    ub_mirror_lower(observed->channels + 1, observed->scatter);
}

typedef struct {
    const uint8_t *missing;
    uint32_t channels, sample;
} holed_sample;

static int by_pattern(const void *left, const void *right) {
    const holed_sample *a = left;
    const holed_sample *b = right;
    const int order = memcmp(a->missing, b->missing, a->channels);
    return order != 0 ? order : (a->sample > b->sample) - (a->sample < b->sample);
}

static bool has_hole(const ub_observed *observed, size_t t) {
    bool hole = false;
    for (size_t c = 0; c < observed->channels; c++) {
        hole |= isnan(observed->values[t * observed->channels + c]) != 0;
    }
    return hole;
}

static void group_holes(ub_observed *observed, holed_sample *holed, uint8_t *masks) {
    const size_t m = observed->channels;
    size_t found = 0;
    for (size_t t = 0; t < observed->samples; t++) {
        observed->place[t] = -1;
        if (has_hole(observed, t)) {
            for (size_t c = 0; c < m; c++) {
                float *value = &observed->values[t * m + c];
                masks[found * m + c] = isnan(*value) != 0;
                observed->present[c] -= masks[found * m + c];
                *value = isnan(*value) ? 0 : *value;
            }
            observed->bridged += memchr(masks + found * m, 0, m) == NULL;
            holed[found] = (holed_sample){masks + found * m, (uint32_t)m, (uint32_t)t};
            found++;
        }
    }
    qsort(holed, found, sizeof *holed, by_pattern);
    for (size_t i = 0; i < found; i++) {
        if (i == 0 || memcmp(holed[i].missing, holed[i - 1].missing, m) != 0) {
            observed->pattern[observed->patterns++] = (ub_pattern){holed[i].missing, i, 0};
        }
        observed->pattern[observed->patterns - 1].count++;
        observed->listed[i] = holed[i].sample;
        observed->place[holed[i].sample] = (int32_t)i;
    }
}

static void find_covariance(ub_observed *observed, double *scratch) {
    const size_t m = observed->channels;
    const size_t side = m + 1;
    const size_t complete = observed->samples - observed->incomplete;
    /* Fifty samples a channel know a covariance to a seventh. */
    observed->filled = complete < ub_min(observed->incomplete - observed->bridged, 50 * m + 500);
    memcpy(scratch, observed->scatter, side * side * sizeof *scratch);
    ub_observed_scatter(observed, observed->listed, observed->filled ? observed->incomplete : 0,
                        scratch + side * side, scratch);
    const double count = fmax(scratch[side * side - 1], 1);
    for (size_t i = 0; i < m; i++) {
        for (size_t j = 0; j <= i; j++) {
            observed->covariance[i * m + j] = scratch[i * side + j] / count;
        }
        observed->covariance[i * m + i] +=
            1e-8 + (observed->filled ? 1 - observed->present[i] / count : 0);
    }
    ub_mirror_lower(m, observed->covariance);
}

unbraid_status ub_observed_conclude(ub_observed *observed, unbraid_error *error) {
    const size_t m = observed->channels;
    memset(observed->values + observed->samples * m, 0, m * sizeof(float));
    observed->starts[observed->samples] = 1;
    for (size_t c = 0; c < m; c++) {
        observed->present[c] = (double)observed->samples;
    }
    for (size_t t = 0; t < observed->samples; t++) {
        observed->incomplete += has_hole(observed, t);
    }
    ub_arena scratch = {0};
    double *rows = UB_NEW(&scratch, (UB_SCATTER_RUN + m + 1) * (m + 1), double);
    if (observed->incomplete > 0) {
        holed_sample *holed = UB_NEW(&scratch, observed->incomplete, holed_sample);
        uint8_t *masks = UB_NEW(&observed->arena, observed->incomplete * m, uint8_t);
        observed->pattern = UB_NEW(&observed->arena, observed->incomplete, ub_pattern);
        observed->listed = UB_NEW(&observed->arena, observed->incomplete, uint32_t);
        observed->place = UB_NEW(&observed->arena, observed->samples, int32_t);
        if (!scratch.failed && !observed->arena.failed) {
            group_holes(observed, holed, masks);
        }
    }
    const bool failed = scratch.failed || observed->arena.failed;
    if (!failed) {
        scatter_complete(observed, rows);
        find_covariance(observed, rows);
    }
    ub_release(&scratch);
    return failed ? UB_NO_MEMORY(error) : UNBRAID_OK;
}

void ub_observed_standardise(ub_observed *observed, double *sums) {
    const size_t m = observed->channels;
    double *counts = sums + m;
    double *squares = sums + 2 * m;
    for (size_t t = 0; t < observed->samples; t++) {
        for (size_t c = 0; c < m; c++) {
            const double value = observed->values[t * m + c];
            if (!isnan(value)) {
                counts[c]++;
                sums[c] += value;
                squares[c] += value * value;
            }
        }
    }
    for (size_t c = 0; c < m; c++) {
        const double mean = sums[c] / fmax(counts[c], 1);
        const double variance = squares[c] / fmax(counts[c], 1) - mean * mean;
        const double deviation = variance > 1e-12 * mean * mean ? sqrt(variance) : 1;
        observed->centre[c] += observed->unit[c] * mean;
        observed->unit[c] *= deviation;
        sums[c] = mean;
        squares[c] = 1 / deviation;
    }
    for (size_t t = 0; t < observed->samples; t++) {
        for (size_t c = 0; c < m; c++) {
            float *value = &observed->values[t * m + c];
            *value = (float)((*value - sums[c]) * squares[c]);
        }
    }
}

unbraid_status ub_observed_subset(const ub_observed *whole, size_t samples, ub_observed *subset,
                                  unbraid_error *error) {
    /* A run is the shortest block of an exact pass. Up to a dozen of them, cutting saves nothing.
     */
    enum { RUN = 256, SHORT = 3000 };
    const size_t m = whole->channels;
    *subset = (ub_observed){0};
    if (whole->samples <= SHORT) {
        *subset = *whole;
        subset->arena = (ub_arena){0};
        return UNBRAID_OK;
    }
    const bool all = 2 * whole->samples <= 3 * samples;
    const size_t runs = ub_divide_up(all ? whole->samples : samples, RUN);
    const size_t spacing = all ? RUN : whole->samples / runs;
    if (!ub_observed_allocate(subset, m, runs * RUN)) {
        return UB_NO_MEMORY(error);
    }
    subset->period = RUN;
    memcpy(subset->centre, whole->centre, m * sizeof(double));
    memcpy(subset->unit, whole->unit, m * sizeof(double));
    for (size_t run = 0; run < runs; run++) {
        const size_t first = run * spacing;
        const size_t length = ub_min(RUN, whole->samples - first);
        memcpy(subset->values + run * RUN * m, whole->values + first * m,
               length * m * sizeof(float));
        memcpy(subset->starts + run * RUN, whole->starts + first, length);
        subset->starts[run * RUN] = 1;
        subset->samples += length;
    }
    for (size_t p = 0; p < whole->patterns; p++) {
        const ub_pattern *pattern = &whole->pattern[p];
        for (size_t i = pattern->first; i < pattern->first + pattern->count; i++) {
            const size_t run = whole->listed[i] / spacing;
            const size_t step = whole->listed[i] % spacing;
            for (size_t c = 0; c < m && run < runs && step < RUN; c++) {
                float *value = &subset->values[(run * RUN + step) * m + c];
                *value = pattern->missing[c] ? NAN : *value;
            }
        }
    }
    return ub_observed_conclude(subset, error);
}

unbraid_status ub_observed_project(const ub_observed *whole, const double *weights,
                                   ub_observed *projection, unbraid_error *error) {
    *projection = (ub_observed){0};
    if (!ub_observed_allocate(projection, 1, whole->samples)) {
        return UB_NO_MEMORY(error);
    }
    projection->unit[0] = 1;
    projection->period = whole->incomplete == 0 || whole->filled ? whole->period : 0;
    for (size_t t = 0; t < whole->samples; t++) {
        if (ub_observed_serves_starts(whole, t)) {
            double sum = 0;
            for (size_t c = 0; c < whole->channels; c++) {
                sum += weights[c] * whole->values[t * whole->channels + c];
            }
            projection->starts[projection->samples] =
                whole->starts[t] || !ub_observed_serves_starts(whole, t - 1);
            projection->values[projection->samples++] = (float)sum;
        }
    }
    double sums[3] = {0};
    ub_observed_standardise(projection, sums);
    return ub_observed_conclude(projection, error);
}

double ub_observed_log_scale(const ub_observed *observed) {
    double sum = 0;
    for (size_t c = 0; c < observed->channels; c++) {
        sum -= observed->present[c] * log(observed->unit[c]);
    }
    return sum;
}
