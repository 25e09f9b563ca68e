#include <math.h>
#include <string.h>

#include "base/linalg.h"
#include "base/loop.h"
#include "base/random.h"
#include "chain/rows.h"
#include "solve/contrasts.h"
#include "solve/start.h"
#include "solve/sweep.h"

typedef struct {
    ub_sweep sweep;
    const ub_contrast_kernels *kernels;
    unbraid_error *error;
    double *unmixing;
    double *covariance; /* of the signal: a subset of a white signal is only nearly white */
    double *next, *gram, *scratch, *values;
} fixed_point;

size_t ub_start_samples(size_t rows) {
    /* A fixed point is lost in the noise below about this many samples per entry. */
    const size_t per_entry = 6;
    return ub_max(16384, ub_divide_up(per_entry * rows * rows, 8192) * 8192);
}

/* unmixing = (next C next')^(-1/2) next: the nearest matrix with uncorrelated, unit outputs. */
static unbraid_status decorrelate(const fixed_point *work, size_t n) {
    ub_multiply(UB_NN, n, n, n, work->next, work->covariance, work->scratch);
    ub_multiply(UB_NT, n, n, n, work->scratch, work->next, work->gram);
    UB_TRY(ub_eigen_symmetric(n, work->gram, work->values, work->error));
    ub_multiply(UB_NN, n, n, n, work->gram, work->next, work->scratch);
    for (size_t i = 0; i < n; i++) {
        const double scale = 1 / sqrt(fmax(work->values[i], 1e-14 * work->values[0]));
        for (size_t j = 0; j < n; j++) {
            work->scratch[i * n + j] *= scale;
        }
    }
    ub_multiply(UB_TN, n, n, n, work->gram, work->scratch, work->unmixing);
    return UNBRAID_OK;
}

static void score_block(void *context, const ub_swept_block *rows) {
    const fixed_point *work = context;
    for (size_t i = 0; i < work->sweep.signal->rows; i++) {
        rows->sums[i] =
            work->kernels->soft_sign(rows->sources + i * rows->stride, rows->block.steps * UB_LANES,
                                     rows->scores + i * rows->stride);
    }
}

static unbraid_status iterate(void *state, ub_step *step) {
    fixed_point *work = state;
    const ub_timeline *timeline = &work->sweep.signal->timeline;
    const size_t n = work->sweep.signal->rows;
    const double samples = (double)timeline->samples;
    ub_sweep_run(&work->sweep, work->unmixing, UB_SWEEP_GRADIENT, score_block, work);
    double *update = work->sweep.score_source;
    /* A nearly Gaussian output has nothing to hold it in place but this. */
    const double anchor = 0.1 * sqrt(samples);
    for (size_t i = 0; i < n; i++) {
        const double padding = (double)(ub_timeline_width(timeline) - timeline->samples);
        const double pull = update[i * n + i] - (work->sweep.sums[i] - padding);
        update[i * n + i] = pull + copysign(anchor, pull);
        for (size_t j = 0; pull < 0 && j < n; j++) {
            update[i * n + j] *= -1;
        }
    }
    ub_multiply(UB_NN, n, n, n, update, work->unmixing, work->next);
    /* The turn of each output, weighted by its pull, is in standard errors up to a constant. */
    double squares = 0;
    for (size_t i = 0; i < n; i++) {
        for (size_t j = 0; j < i; j++) {
            squares += pow(update[i * n + j] - update[j * n + i], 2);
        }
    }
    const double score_noise = 0.06; /* the variance of that difference for one Gaussian sample */
    step->movement = sqrt(squares / (score_noise * samples * (double)(n * (n - 1) / 2.0)));
    step->objective = NAN;
    return decorrelate(work, n);
}

static void square_block(void *context, const ub_swept_block *rows) {
    const fixed_point *work = context;
    for (size_t i = 0; i < work->sweep.signal->rows; i++) {
        const float *source = rows->sources + i * rows->stride;
        ub_row_kernels_for(ub_best_isa())
            ->product(source, source, rows->block.steps * UB_LANES,
                      rows->slopes + i * rows->stride);
    }
}

/* The iteration can rest where two outputs each hold half of two sources. Their sum and difference
 * then have twice their kurtosis, where those of true sources have half. Turns such pairs, and
 * counts them. */
static size_t leave_saddles(fixed_point *work) {
    const size_t n = work->sweep.signal->rows;
    const double samples = (double)work->sweep.signal->timeline.samples;
    const double *moments = work->sweep.slope_power;
    double *kurtosis = work->values;
    ub_sweep_run(&work->sweep, work->unmixing, UB_SWEEP_CURVATURE, square_block, work);
    for (size_t i = 0; i < n; i++) {
        kurtosis[i] = moments[i * n + i] / samples - 3;
    }
    size_t turned = 0;
    for (size_t i = 0; i < n; i++) {
        for (size_t j = 0; j < i; j++) {
            const double both =
                (kurtosis[i] + kurtosis[j] + 6 * (moments[i * n + j] / samples - 1)) / 2;
            if (fabs(both) > 1.5 * (fabs(kurtosis[i]) + fabs(kurtosis[j])) + 30 / sqrt(samples)) {
                double *first = work->unmixing + i * n;
                double *second = work->unmixing + j * n;
                ub_add_scaled(n, 1, second, first);
                ub_scale(n, M_SQRT1_2, first);
                ub_scale(n, M_SQRT2, second);
                ub_add_scaled(n, -1, first, second);
                kurtosis[i] = kurtosis[j] = NAN; /* no longer known, and so never turned again */
                turned++;
            }
        }
    }
    return turned;
}

static unbraid_status run(ub_job *job, const ub_signal *signal, fixed_point *work) {
    const size_t n = signal->rows;
    UB_TRY(ub_signal_covariance(job, signal, work->covariance));
    /* A source may be silent all through a subset. */
    for (size_t i = 0; i < n; i++) {
        work->covariance[i * n + i] += 1e-4;
    }
    memcpy(work->next, work->unmixing, n * n * sizeof(double));
    UB_TRY(decorrelate(work, n));
    const ub_loop loop = {"starting", 30, 0.15, 1, 0.1, 0.2};
    UB_TRY(ub_iterate(job, loop, iterate, work, NULL));
    return leave_saddles(work) > 0
               ? ub_iterate(job, (ub_loop){"starting", 8, 0.15, 1, 0.2, 0.2}, iterate, work, NULL)
               : UNBRAID_OK;
}

unbraid_status ub_start_by_densities(ub_job *job, const ub_signal *signal, double *unmixing) {
    const size_t n = signal->rows;
    if (n == 1) {
        return UNBRAID_OK;
    }
    ub_arena arena = {0};
    fixed_point work = {.sweep = ub_sweep_create(&arena, job->pool, signal, 0, n, true),
                        .kernels = ub_contrast_kernels_for(ub_best_isa()),
                        .error = job->error,
                        .covariance = UB_NEW(&arena, n * n, double),
                        .next = UB_NEW(&arena, n * n, double),
                        .gram = UB_NEW(&arena, n * n, double),
                        .scratch = UB_NEW(&arena, n * n, double),
                        .values = UB_NEW(&arena, n, double)};
    work.unmixing = unmixing;
    const unbraid_status status = arena.failed ? UB_NO_MEMORY(job->error) : run(job, signal, &work);
    ub_release(&arena);
    return status;
}

void ub_start_at_random(uint64_t seed, uint64_t stream, size_t n, double *unmixing) {
    ub_random random = ub_random_stream(seed, stream);
    for (size_t i = 0; i < n * n; i++) {
        unmixing[i] = ub_gaussian(&random);
    }
    ub_log_volume(n, n, unmixing);
}
