#include "cyclic/background.h"

#include <string.h>

#include "cyclic/phase.h"

#define BLOCK_SECONDS 0.032

/* The covariance is a mean over this many blocks on either side, which includes any beat there. So
 * no artefact, however large, gives more evidence than the window has samples. A share of the
 * whitened rows' own unit covariance keeps a quiet moment from being trusted too far. */
#define REACH 5
#define UNIT_SHARE 0.15F

/* Of the trace, against rounding in single precision. */
#define RIDGE 1e-4F

/* A lead that is missing gets this variance, over its usual one. */
#define MISSING_VARIANCE 100.0F

static void block_sums(const ub_background *self, const float *values, float *sums) {
    for (size_t b = 0; b < self->level.samples; b++) {
        float sum = 0;
        for (size_t t = b * self->block; t < (b + 1) * self->block; t++) {
            sum += values[t];
        }
        sums[b] = sum / (float)self->block;
    }
}

static float *entry(const ub_background *self, size_t row, size_t column) {
    return ub_lead(&self->precision, row * UB_GROUP_LEADS + column % UB_GROUP_LEADS);
}

/* The blocks' values are mirrored at the ends. */
static void local_mean(const ub_background *self, const float *values, const ub_leads *blocks,
                       float *mean) {
    const size_t count = blocks->samples;
    float *sums = ub_lead(blocks, 0);
    block_sums(self, values, sums);
    for (size_t b = 0; b < count; b++) {
        sums[b] *= 1 - UNIT_SHARE;
    }
    for (size_t b = 1; b <= REACH; b++) {
        *(sums - b) = sums[b];
        sums[count - 1 + b] = sums[count - 1 - b];
    }
    ub_smooth_row(blocks->kernels, count, sums, REACH, mean);
}

static void sum_covariances(const ub_background *self, size_t first, size_t end,
                            const ub_leads *work, const ub_leads *blocks) {
    const ub_leads *errors = &self->whitening.innovations;
    float *weighted = ub_lead(work, 0), *product = ub_lead(work, 1);
    for (size_t i = first; i < end; i++) {
        memset(weighted, 0, errors->samples * sizeof *weighted);
        errors->kernels->add_product(errors->samples, ub_lead(errors, i),
                                     ub_lead(&self->weights, 0), weighted);
        for (size_t k = first; k <= i; k++) {
            memset(product, 0, (errors->samples + self->block) * sizeof *product);
            errors->kernels->add_product(errors->samples, weighted, ub_lead(errors, k), product);
            local_mean(self, product, blocks, entry(self, i, k));
        }
    }
}

/* Raises the variance along the direction that a missing lead has after the whitening. A lead that
 * is missing throughout has no variance, and needs none. */
static void discount_missing(const ub_background *self, const ub_leads *seen, size_t lead,
                             const ub_leads *blocks) {
    const size_t m = seen->rows, first = lead - lead % UB_GROUP_LEADS;
    const float *direction = self->whitening.spatial + lead * m;
    const float factor = MISSING_VARIANCE / seen->kernels->dot(m, direction, direction);
    float *shares = ub_lead(blocks, 0);
    block_sums(self, ub_lead(seen, lead), shares);
    for (size_t b = 0; b + 1 < blocks->samples; b++) {
        const float missing = 1 - fminf(shares[b], shares[b - (b > 0)]);
        for (size_t i = first; missing > 0 && i < first + ub_group_size(seen, first); i++) {
            for (size_t k = first; k <= i; k++) {
                entry(self, i, k)[b] += missing * factor * direction[i] * direction[k];
            }
        }
    }
}

static void regularise(const ub_background *self, size_t first, size_t end, float *trace) {
    const size_t count = self->level.samples;
    memset(trace, 0, count * sizeof *trace);
    for (size_t i = first; i < end; i++) {
        const float *variance = entry(self, i, i);
        for (size_t b = 0; b < count; b++) {
            trace[b] += variance[b] + UNIT_SHARE;
        }
    }
    for (size_t i = first; i < end; i++) {
        float *variance = entry(self, i, i);
        for (size_t b = 0; b < count; b++) {
            variance[b] += UNIT_SHARE + RIDGE * trace[b];
        }
        for (size_t k = first; k < i; k++) {
            memcpy(entry(self, k, i), entry(self, i, k), count * sizeof(float));
        }
    }
    self->level.kernels->filter(count, trace, 1, &(float){1}, ub_lead(&self->level, 0));
}

/* Gauss-Jordan elimination in place, on all blocks at once. */
static void invert(const ub_background *self, size_t first, size_t end, float *factors) {
    const size_t count = self->level.samples;
    for (size_t pivot = first; pivot < end; pivot++) {
        for (size_t b = 0; b < count; b++) {
            factors[b] = 1 / entry(self, pivot, pivot)[b];
            entry(self, pivot, pivot)[b] = 1;
        }
        for (size_t k = first; k < end; k++) {
            float *values = entry(self, pivot, k);
            for (size_t b = 0; b < count; b++) {
                values[b] *= factors[b];
            }
        }
        for (size_t i = first; i < end; i++) {
            float *column = entry(self, i, pivot);
            for (size_t b = 0; i != pivot && b < count; b++) {
                factors[b] = -column[b];
                column[b] = 0;
            }
            for (size_t k = first; i != pivot && k < end; k++) {
                self->level.kernels->add_product(count, factors, entry(self, pivot, k),
                                                 entry(self, i, k));
            }
        }
    }
}

static void score(const ub_background *self, size_t first, size_t end) {
    const ub_leads *errors = &self->whitening.innovations;
    const float *weights = ub_lead(&self->weights, 0);
    for (size_t i = first; i < end; i++) {
        float *restrict scores = ub_lead(&self->scores, i);
        for (size_t k = first; k < end; k++) {
            const float *precision = entry(self, i, k), *values = ub_lead(errors, k);
            for (size_t b = 0; b < self->level.samples; b++) {
                for (size_t t = b * self->block; t < (b + 1) * self->block; t++) {
                    scores[t] += precision[b] * weights[t] * values[t];
                }
            }
        }
    }
}

/* Another source's beat whose peak lies just past an end has not been taken out. */
static void discount_ends(const ub_leads *weights) {
    const size_t reach = ub_samples_in(weights, 2 * UB_QRS_SECONDS);
    for (size_t t = 0; t < reach; t++) {
        const float share = powf((float)(t + 1) / (float)reach, 2);
        ub_lead(weights, 0)[t] *= share;
        ub_lead(weights, 0)[weights->samples - 1 - t] *= share;
    }
}

static void estimate(const ub_background *self, const ub_leads *seen, const ub_leads *work,
                     const ub_leads *blocks) {
    for (size_t first = 0; first < seen->rows; first += UB_GROUP_LEADS) {
        const size_t end = first + ub_group_size(seen, first);
        sum_covariances(self, first, end, work, blocks);
        for (size_t lead = first; lead < end; lead++) {
            discount_missing(self, seen, lead, blocks);
        }
        regularise(self, first, end, ub_lead(blocks, 0));
        invert(self, first, end, ub_lead(blocks, 0));
        score(self, first, end);
    }
}

unbraid_status ub_background_fit(ub_arena *arena, const ub_leads *signal, const ub_leads *seen,
                                 const ub_beat_track *const *others, size_t count,
                                 ub_background *background) {
    UB_TRY(ub_whiten_leads(arena, signal, seen, &background->whitening));
    const size_t m = signal->rows, block = ub_max(ub_samples_in(signal, BLOCK_SECONDS), 4);
    background->signal = signal;
    background->others = others;
    background->other_count = count;
    background->block = block;
    background->level = ub_leads_create(arena, 1, ub_divide_up(signal->samples, block),
                                        signal->rate / (double)block);
    background->precision = ub_leads_like(arena, &background->level, m * UB_GROUP_LEADS);
    background->weights = ub_leads_like(arena, signal, 1);
    background->scores = ub_leads_like(arena, signal, m);
    ub_arena scratch = {0};
    const ub_leads work = ub_leads_like(&scratch, signal, UB_PHASE_ROWS);
    const ub_leads blocks = ub_leads_like(&scratch, &background->level, 1);
    const bool failed = arena->failed || scratch.failed;
    if (!failed) {
        float *weights = ub_lead(&background->weights, 0);
        for (size_t row = 0; row < m; row++) {
            for (size_t t = background->whitening.order; t < signal->samples; t++) {
                weights[t] = ub_lead(seen, row)[t] > 0 ? 1 : weights[t];
            }
        }
        for (size_t k = 0; k < count; k++) {
            ub_discount_by_phase(&background->whitening.innovations, 0, m, others[k], &work,
                                 weights);
        }
        if (count > 0) {
            discount_ends(&background->weights);
        }
        estimate(background, seen, &work, &blocks);
    }
    ub_release(&scratch);
    return failed ? UNBRAID_NO_MEMORY : UNBRAID_OK;
}
