#include "fit/envelopes.h"

#include <math.h>

#include "base/linalg.h"
#include "base/statistics.h"

/* Power is taken over windows of this many steps. */
enum { WINDOW = 16 };

/* One chain can beat one per source only if the sources' loudness has at least this much of its
 * variance in common. Independent voices share a few percent by chance. */
static const double LEAST_SHARE = 0.08;

typedef struct {
    const ub_linear_fit *fit;
    ub_signal sources;
    size_t windows;     /* in all lanes */
    float *innovations; /* per worker: a row */
    float *sizes;       /* n x windows: the centred logarithm of the power; 0 unless all is live */
} envelope_test;

static void measure_source(void *context, size_t i, size_t worker) {
    const envelope_test *self = context;
    const float *age = self->sources.timeline.age;
    const float warmup = (float)self->fit->group[i].source->order;
    float *innovations = self->innovations + worker * self->windows * WINDOW;
    float *sizes = self->sizes + i * self->windows;
    ub_filter_row(&self->fit->group[i], 0, ub_signal_row(&self->sources, i), self->windows * WINDOW,
                  innovations);
    double sum = 0;
    double count = 0;
    for (size_t first = 0; first < self->windows; first += UB_LANES) {
        float powers[UB_LANES] = {0};
        for (size_t t = first * WINDOW; t < (first + UB_LANES) * WINDOW; t += UB_LANES) {
            for (size_t lane = 0; lane < UB_LANES; lane++) {
                powers[lane] += innovations[t + lane] * innovations[t + lane];
            }
        }
        for (size_t lane = 0; lane < UB_LANES; lane++) {
            const bool live =
                age[(first * WINDOW + (WINDOW - 1) * UB_LANES) + lane] >= warmup + WINDOW - 1;
            sizes[first + lane] = live ? logf(powers[lane] + 1e-12F) : NAN;
            sum += live ? sizes[first + lane] : 0;
            count += live;
        }
    }
    for (size_t w = 0; w < self->windows; w++) {
        sizes[w] = isnan(sizes[w]) ? 0 : sizes[w] - (float)(sum / count);
    }
}

static bool correlate(const envelope_test *self, float *gram) {
    const size_t n = self->fit->n;
    const double pairs = (double)(n * (n - 1)) / 2;
    const double windows = (double)self->windows;
    ub_ssyrk(n, self->windows, self->sizes, self->windows, 0, gram);
    double squares = 0;
    for (size_t i = 0; i < n; i++) {
        for (size_t j = 0; j < i; j++) {
            const double scale = (double)gram[i * n + i] * gram[j * n + j];
            squares += scale > 0 ? pow(gram[i * n + j], 2) / scale : 0;
        }
    }
    return ub_chi_squared_score(squares * windows, pairs) > UB_SIGNIFICANT &&
           squares / pairs - 1 / windows > LEAST_SHARE;
}

unbraid_status ub_envelopes_agree(const ub_problem *problem, const ub_linear_fit *fit,
                                  bool *agree) {
    const size_t n = fit->n;
    envelope_test self = {.fit = fit};
    unbraid_status status =
        ub_signal_mix(problem->job, &problem->subset, fit->unmixing, n, &self.sources);
    ub_arena *arena = &self.sources.arena;
    self.windows = self.sources.timeline.steps / WINDOW * UB_LANES;
    self.innovations =
        UB_NEW(arena, ub_pool_size(problem->job->pool) * self.windows * WINDOW, float);
    self.sizes = UB_NEW(arena, n * self.windows, float);
    float *gram = UB_NEW(arena, n * n, float);
    status = status == UNBRAID_OK && arena->failed ? UB_NO_MEMORY(problem->job->error) : status;
    *agree = false;
    if (status == UNBRAID_OK && self.windows > 0) {
        ub_parallel(problem->job->pool, n, measure_source, &self);
        *agree = correlate(&self, gram);
    }
    ub_signal_free(&self.sources);
    return status;
}
