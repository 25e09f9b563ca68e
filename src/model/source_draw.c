#include "model/source_draw.h"

#include <math.h>
#include <string.h>

#include "base/linalg.h"

enum { BLOCK = 256, HISTORY = UNBRAID_MAX_ORDER };

typedef struct ub_walker {
    ub_random random;
    int state; /* -1 before the first sample */
} walker;

/* Row 0 has the running sums of a chain's initial probabilities, and row 1 + k those of state k's
 * transitions. Each ends in exactly 1. */
typedef double ladder[1 + UNBRAID_MAX_STATES][UNBRAID_MAX_STATES];

static void build_ladder(const unbraid_chain *chain, ladder sums) {
    const size_t states = chain->states;
    for (size_t row = 0; row <= states; row++) {
        const double *weights = row == 0 ? chain->initial : chain->transitions + (row - 1) * states;
        double total = 0;
        for (size_t k = 0; k < states; k++) {
            sums[row][k] = total += weights[k];
        }
        for (size_t k = 0; k < states; k++) {
            sums[row][k] /= total;
        }
    }
}

/* A chain of one state takes no draw. */
static inline int step(ladder sums, size_t states, walker *at) {
    const double drawn = states > 1 ? ub_uniform(&at->random) : 0;
    const double *row = sums[1 + at->state];
    at->state = 0;
    while ((size_t)at->state + 1 < states && drawn >= row[at->state]) {
        at->state++;
    }
    return at->state;
}

/* The oldest value comes first, so that little has to wait for the newest. */
static inline double filtered(double innovation, const double *filter, size_t order,
                              const double *now) {
    const volatile double *past = now - 1; /* a vector's load would stall on the latest stores */
    for (size_t lag = order; lag-- > 0;) {
        innovation += filter[lag] * *(past - lag);
    }
    return innovation;
}

static double *row_of(const ub_source_draw *self, size_t source) {
    return self->sources + source * self->stride;
}

static void keep_history(const ub_source_draw *self, double *row) {
    memmove(row - HISTORY, row + self->count - HISTORY, HISTORY * sizeof *row);
}

/* Each sample takes the draws of a Gaussian from the stream, and then that of its state. */
static void draw_own_chain(void *context, size_t index, size_t worker) {
    (void)worker;
    const ub_source_draw *self = context;
    const unbraid_source source = self->model->source[index];
    double *row = row_of(self, index);
    int16_t *states = self->states + index * self->stride;
    walker at = self->walkers[index];
    ladder sums;
    build_ladder(&source.chain, sums);
    self->kernels->gaussians(at.random, UB_GAUSSIAN_DRAWS + (source.chain.states > 1), self->count,
                             row);
    for (size_t t = 0; t < self->count; t++) {
        const int before = at.state;
        at.random = ub_random_after(at.random, UB_GAUSSIAN_DRAWS);
        const int k = step(sums, source.chain.states, &at);
        states[t] = (int16_t)k;
        if (source.onset_means != NULL && k != before) {
            row[t] = source.onset_means[k] + sqrt(source.onset_variances[k]) * row[t];
            continue;
        }
        const double innovation = source.means[k] + sqrt(source.variances[k]) * row[t];
        row[t] = source.order == 0 ? innovation
                                   : filtered(innovation, source.filters + k * source.order,
                                              source.order, row + t);
    }
    self->walkers[index] = at;
    keep_history(self, row);
}

static void draw_white(void *context, size_t index, size_t worker) {
    (void)worker;
    const ub_source_draw *self = context;
    ub_random *random = &self->walkers[index].random;
    self->kernels->gaussians(*random, UB_GAUSSIAN_DRAWS, self->count, row_of(self, index));
    *random = ub_random_after(*random, UB_GAUSSIAN_DRAWS * self->count);
}

static void correlate_block(void *context, size_t block, size_t worker) {
    const ub_source_draw *self = context;
    const size_t n = self->model->sources;
    const double *means = self->model->shared_means;
    double *white = self->white + worker * (n + UB_LANES);
    for (size_t t = block * BLOCK; t < ub_min((block + 1) * BLOCK, self->count); t++) {
        const double *factor = self->factors + (size_t)self->states[t] * n * n;
        for (size_t i = 0; i < n; i++) {
            white[i] = row_of(self, i)[t];
            row_of(self, i)[t] = (means != NULL ? means[(size_t)self->states[t] * n + i]
                                                : self->model->source[i].means[0]) +
                                 ub_dot(i + 1, factor + i * n, white);
        }
    }
}

static void filter_source(void *context, size_t index, size_t worker) {
    (void)worker;
    const ub_source_draw *self = context;
    const unbraid_source *source = &self->model->source[index];
    double *row = row_of(self, index);
    for (size_t t = 0; source->order > 0 && t < self->count; t++) {
        row[t] = filtered(row[t], source->filters, source->order, row + t);
    }
    keep_history(self, row);
}

static void draw_coupled(ub_source_draw *self, ub_pool *pool) {
    const size_t n = self->model->sources;
    const unbraid_chain *chain = &self->model->shared_chain;
    ladder sums;
    build_ladder(chain, sums);
    for (size_t t = 0; t < self->count; t++) {
        self->states[t] = (int16_t)step(sums, chain->states, &self->walkers[n]);
    }
    ub_parallel(pool, n, draw_white, self);
    ub_parallel(pool, ub_divide_up(self->count, BLOCK), correlate_block, self);
    ub_parallel(pool, n, filter_source, self);
}

unbraid_status ub_source_draw_begin(ub_source_draw *self, const unbraid_model *model,
                                    size_t capacity, ub_arena *arena, ub_job *job) {
    const size_t n = model->sources;
    /* With an odd number of cache lines to a row, a column does not crowd into a few cache sets. */
    const size_t stride = HISTORY + capacity + 8;
    double *rows = UB_NEW(arena, n * stride, double);
    *self = (ub_source_draw){
        .model = model,
        .kernels = ub_random_kernels_for(ub_best_isa()),
        .stride = stride,
        .states = UB_NEW(arena, unbraid_model_chains(model) * stride, int16_t),
        .walkers = UB_NEW(arena, n + 1, walker),
        .factors = UB_COPY(arena, model->covariances, model->shared_chain.states * n * n, double),
        .white = UB_NEW(arena, ub_pool_size(job->pool) * (n + UB_LANES), double),
    };
    if (arena->failed) {
        return UB_NO_MEMORY(job->error);
    }
    self->sources = rows + HISTORY;
    for (size_t i = 0; i <= n; i++) {
        self->walkers[i] = (walker){.random = ub_random_stream(job->settings.seed, i), .state = -1};
    }
    for (size_t k = 0; k < model->shared_chain.states; k++) {
        ub_cholesky(n, self->factors + k * n * n);
    }
    return UNBRAID_OK;
}

unbraid_status ub_source_draw_next(ub_source_draw *self, size_t count, ub_job *job) {
    self->count = count;
    if (self->model->kind == UNBRAID_MODEL_COUPLED) {
        draw_coupled(self, job->pool);
    } else {
        ub_parallel(job->pool, self->model->sources, draw_own_chain, self);
    }
    for (size_t i = 0; i < self->model->sources; i++) {
        if (!(fabs(row_of(self, i)[count - 1]) < 1e30)) {
            return UB_FAIL(job->error, UNBRAID_BAD_MODEL,
                           "sources[%zu] grows without bound: its filter is unstable", i);
        }
    }
    return UNBRAID_OK;
}
