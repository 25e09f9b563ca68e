#include "coupled/pass.h"

#include <math.h>
#include <string.h>

#include "base/linalg.h"
#include "chain/chain.h"
#include "chain/filter.h"
#include "chain/gaussians.h"

/* One block in one worker's hands. */
typedef struct {
    const ub_pass *pass;
    const ub_swept_block *swept;
    const ub_row_kernels *kernels;
    ub_rows sources;
    size_t width;
    ub_evidence sums;
    float *posteriors; /* states rows, UB_BLOCK_STRIDE apart */
    float *scratch;    /* 2 states + 1 such rows */
    float *scores;     /* padded rows of phi: n if the form is full, else one */
    float *tile;
} stage;

static size_t tile_rows(const ub_coupling *coupling, size_t lags, ub_products kind) {
    const size_t weighted = coupling->full ? 1 + coupling->chain.states : 0;
    const size_t side = kind == UB_ALL_PRODUCTS ? lags * coupling->n : 0;
    return ub_max(coupling->n * weighted, side + ub_divide_up(side * side, UB_TILE_STRIDE));
}

ub_pass ub_pass_create(ub_arena *arena, ub_pool *pool, const ub_signal *signal,
                       const ub_coupling *coupling, size_t lags, ub_products kind) {
    const size_t n = coupling->n;
    const size_t states = coupling->chain.states;
    ub_pass pass = {.lags = lags, .kind = kind};
    pass.samples = (double)ub_timeline_live_samples(&signal->timeline, lags - 1);
    pass.sweep = ub_sweep_create(arena, pool, signal, lags - 1,
                                 ub_evidence_size(coupling, lags, kind), true);
    pass.emitter = ub_shared_emitter_create(arena, coupling, ub_pool_size(pool));
    ub_markov_set(&pass.emitter.markov, &coupling->chain);
    pass.links = ub_links_create(arena, &signal->timeline, &pass.emitter.markov);
    pass.precisions = UB_NEW(arena, states * ub_coupling_area(coupling), float);
    pass.worker_floats = (3 * states + 1) * UB_BLOCK_STRIDE +
                         ub_coupling_block(coupling) * UB_PADDED_STRIDE +
                         tile_rows(coupling, lags, kind) * UB_TILE_STRIDE;
    pass.rows = UB_NEW(arena, ub_pool_size(pool) * pass.worker_floats, float);
    pass.volume = UB_NEW(arena, n * n, double);
    pass.pivots = UB_NEW(arena, n, int);
    return pass;
}

static const float *source_row(const stage *work, size_t i) {
    return work->sources.first + (ptrdiff_t)i * work->sources.stride;
}

static void find_posteriors(const stage *work) {
    const ub_pass *pass = work->pass;
    const ub_markov *markov = &pass->emitter.markov;
    const ub_markov_kernels *kernels = ub_markov_kernels_for(ub_best_isa());
    const ub_block block = work->swept->block;
    ub_shared_emit(&pass->emitter, work->swept->worker, work->sources, work->width,
                   work->posteriors, UB_BLOCK_STRIDE);
    *work->sums.log_likelihood +=
        kernels->exponentiate(markov->states, block, work->posteriors, UB_BLOCK_STRIDE);
    *work->sums.log_likelihood +=
        kernels->smooth(markov, block, ub_links_edges(&pass->links, work->swept->index),
                        work->posteriors, UB_BLOCK_STRIDE, work->scratch, work->sums.counts);
    for (size_t k = 0; k < markov->states; k++) {
        work->sums.occupancy[k] +=
            work->kernels->sum(work->posteriors + k * UB_BLOCK_STRIDE, work->width);
    }
}

/* From a padded row of phi to the gradients of source i's taps and of the source itself. */
static void pass_through_filter(const stage *work, size_t i, float *scores) {
    const ub_pass *pass = work->pass;
    const size_t order = pass->coupling->orders[i];
    work->kernels->cross(ub_one_row(scores), ub_lags(source_row(work, i), 1, order), work->width,
                         work->sums.tap_pull + i * pass->lags + 1, 0);
    ub_filter_backward(work->kernels, pass->emitter.minus + i * UB_TAPS, order, work->swept->block,
                       scores, scores, work->swept->scores + i * work->swept->stride);
}

static void score_diagonal(const stage *work) {
    const ub_pass *pass = work->pass;
    const size_t n = work->sums.n;
    const size_t states = work->sums.states;
    const ub_swept_block *swept = work->swept;
    ub_gaussians gaussians = {.states = states};
    for (size_t i = 0; i < n; i++) {
        double sums[3 * UNBRAID_MAX_STATES + 1];
        memset(sums, 0, (3 * states + 1) * sizeof *sums);
        for (size_t k = 0; k < states; k++) {
            gaussians.precisions[k] = (float)pass->emitter.precisions[k * n + i];
        }
        ub_filter_forward(work->kernels, pass->emitter.minus + i * UB_TAPS,
                          pass->coupling->orders[i], source_row(work, i), work->width,
                          work->scratch);
        const ub_weighing weighing = {
            .scores = work->scores,
            .slopes = swept->slopes != NULL ? swept->slopes + i * swept->stride : NULL,
            .sums = sums};
        ub_gaussian_kernels_for(ub_best_isa())
            ->weigh(&gaussians, work->scratch, 0, work->width, work->posteriors, UB_BLOCK_STRIDE,
                    weighing);
        for (size_t k = 0; k < states; k++) {
            work->sums.scatter[k * n + i] += sums[2 * states + k] / gaussians.precisions[k];
        }
        work->sums.slopes[i] += sums[3 * states];
        if (swept->scores != NULL) {
            pass_through_filter(work, i, work->scores);
        }
    }
}

static void score_full(const stage *work) {
    const size_t n = work->sums.n;
    const size_t states = work->sums.states;
    const bool scored = work->swept->scores != NULL;
    const ub_rows innovations = {work->tile, UB_TILE_STRIDE, n};
    float *weighted = work->tile + n * UB_TILE_STRIDE;
    for (size_t first = 0; first < work->width; first += UB_TILE) {
        const size_t run = ub_min(UB_TILE, work->width - first);
        ub_shared_innovate(&work->pass->emitter, ub_rows_from(work->sources, first), run,
                           work->tile);
        for (size_t k = 0; k < states; k++) {
            const float *posterior = work->posteriors + k * UB_BLOCK_STRIDE + first;
            work->kernels->weighted_gram(innovations, posterior, run, work->scratch,
                                         work->sums.scatter + k * n * n);
            for (size_t i = 0; scored && i < n; i++) {
                work->kernels->product(work->tile + i * UB_TILE_STRIDE, posterior, run,
                                       weighted + (k * n + i) * UB_TILE_STRIDE);
            }
        }
        if (scored) {
            work->kernels->project((ub_rows){weighted, UB_TILE_STRIDE, states * n},
                                   work->pass->precisions, n, run, work->scores + first,
                                   UB_PADDED_STRIDE);
        }
    }
    for (size_t i = 0; scored && i < n; i++) {
        pass_through_filter(work, i, work->scores + i * UB_PADDED_STRIDE);
    }
}

static void gather_own_products(const stage *work) {
    const size_t lags = work->sums.lags;
    double *products = work->sums.products;
    for (size_t k = 0; k < work->sums.states; k++) {
        for (size_t i = 0; i < work->sums.n; i++, products += lags * lags) {
            work->kernels->weighted_gram(ub_lags(source_row(work, i), 0, lags),
                                         work->posteriors + k * UB_BLOCK_STRIDE, work->width,
                                         work->scratch, products);
        }
    }
}

/* Some samples of a block, each with the root of its posterior. */
typedef struct {
    size_t count;
    uint32_t places[UB_TILE];
    float roots[UB_TILE];
} picks;

/* Fills the tile with the picked samples' stacked lags. The innovations stand in for lag 0: as a
 * difference of large sums they would lose their digits. */
static void stack_lags(const stage *work, const picks *picked, size_t width) {
    const size_t n = work->sums.n;
    for (size_t row = 0; row < work->sums.lags * n; row++) {
        const float *from = source_row(work, row % n) - row / n * UB_LANES;
        float *restrict to = work->tile + row * UB_TILE_STRIDE;
        for (size_t t = 0; t < width; t++) {
            to[t] = from[picked->places[t]] * picked->roots[t];
        }
    }
    for (size_t i = 0; i < n; i++) {
        float *row = work->tile + i * UB_TILE_STRIDE;
        const ub_rows past = {row + n * UB_TILE_STRIDE, (ptrdiff_t)(n * UB_TILE_STRIDE),
                              work->pass->coupling->orders[i]};
        work->kernels->combine(past, work->pass->emitter.minus + i * UB_TAPS, row, width, row);
    }
}

static void add_picks(const stage *work, size_t state, picks *picked) {
    enum { STRIP = 6 };
    const size_t side = work->sums.lags * work->sums.n;
    const size_t width = ub_divide_up(picked->count, UB_LANES) * UB_LANES;
    double *products = work->sums.products + state * side * side;
    for (size_t t = 0; t < width; t++) {
        picked->places[t] = t < picked->count ? picked->places[t] : 0;
        picked->roots[t] = t < picked->count ? sqrtf(picked->roots[t]) : 0;
    }
    stack_lags(work, picked, width);
    work->kernels->cross(ub_one_row(picked->roots), (ub_rows){work->tile, UB_TILE_STRIDE, side},
                         width, work->sums.lag_sums + state * side, 0);
    if (side <= 2 * UB_FEW_ROWS) {
        for (size_t row = 0; row < side; row += STRIP) {
            const size_t end = ub_min(row + STRIP, side);
            work->kernels->cross(
                (ub_rows){work->tile + row * UB_TILE_STRIDE, UB_TILE_STRIDE, end - row},
                (ub_rows){work->tile, UB_TILE_STRIDE, end}, width, products + row * side, side);
        }
    } else {
        float *single = work->tile + side * UB_TILE_STRIDE;
        ub_ssyrk(side, width, work->tile, UB_TILE_STRIDE, 0, single);
        for (size_t row = 0; row < side; row++) {
            for (size_t i = row * side; i <= row * side + row; i++) {
                products[i] += single[i];
            }
        }
    }
    picked->count = 0;
}

/* Many sources leave little doubt about the state, so each state takes only the samples that count
 * in it, and all states together cost about as much as one. */
static void gather_all_products(const stage *work) {
    const float negligible = 1e-7F;
    picks picked = {0};
    for (size_t k = 0; k < work->sums.states; k++) {
        const float *posterior = work->posteriors + k * UB_BLOCK_STRIDE;
        for (size_t t = 0; t < work->width; t++) {
            picked.places[picked.count] = (uint32_t)t;
            picked.roots[picked.count] = posterior[t];
            picked.count += posterior[t] > negligible;
            if (picked.count == UB_TILE) {
                add_picks(work, k, &picked);
            }
        }
        if (picked.count > 0) {
            add_picks(work, k, &picked);
        }
    }
}

/* Whether the statistics of all blocks are gathered, and the rest is to be derived from them. */
static bool suffices(const ub_pass *pass) {
    return pass->kind == UB_ALL_PRODUCTS && pass->wanted.every == 1 && pass->wanted.sweep == 0;
}

static void score_block(void *context, const ub_swept_block *swept) {
    const ub_pass *pass = context;
    const ub_coupling *coupling = pass->coupling;
    const size_t states = coupling->chain.states;
    stage work = {.pass = pass,
                  .swept = swept,
                  .kernels = pass->emitter.kernels,
                  .sources = {swept->sources, (ptrdiff_t)swept->source_stride, coupling->n},
                  .width = swept->block.steps * UB_LANES,
                  .sums = ub_evidence_at(coupling, pass->lags, pass->kind, swept->sums),
                  .posteriors = pass->rows + swept->worker * pass->worker_floats};
    work.scratch = work.posteriors + states * UB_BLOCK_STRIDE;
    work.scores = work.scratch + (2 * states + 1) * UB_BLOCK_STRIDE + UB_PADDING;
    work.tile = work.scores - UB_PADDING + ub_coupling_block(coupling) * UB_PADDED_STRIDE;
    find_posteriors(&work);
    if (!suffices(pass)) {
        (coupling->full ? score_full : score_diagonal)(&work);
    }
    if (pass->wanted.every > 0 && swept->index % pass->wanted.every == 0) {
        memcpy(work.sums.sampled, work.sums.occupancy, states * sizeof(double));
        (pass->kind == UB_ALL_PRODUCTS ? gather_all_products : gather_own_products)(&work);
    }
}

double ub_pass_run(ub_pass *pass, const ub_coupling *coupling, ub_wanted wanted) {
    const size_t n = coupling->n;
    const size_t states = coupling->chain.states;
    if (!ub_shared_emitter_set(&pass->emitter, coupling, true)) {
        return NAN;
    }
    for (size_t row = 0; coupling->full && row < states * n; row++) {
        ub_to_float(n, pass->emitter.precisions + row * n,
                    pass->precisions + (row % n * states + row / n) * n);
    }
    /* The determinant must be of the matrix as the pass uses it. */
    for (size_t i = 0; i < n * n; i++) {
        pass->volume[i] = (float)coupling->unmixing[i];
    }
    pass->coupling = coupling;
    pass->wanted = wanted;
    pass->wanted.every = pass->kind != UB_NO_PRODUCTS ? wanted.every : 0;
    pass->sweep.sum_count =
        ub_evidence_size(coupling, pass->lags, wanted.every > 0 ? pass->kind : UB_NO_PRODUCTS);
    ub_sweep_run(&pass->sweep, coupling->unmixing, wanted.sweep, score_block, pass);
    pass->sweep.sums[0] += ub_links_exchange(&pass->links);
    return pass->sweep.sums[0] + pass->samples * ub_log_abs_det(n, pass->volume, pass->pivots);
}

/* Puts y(t) = v(t) - sum_l taps[l] y(t - l) in the place of v(t), in rows and then in columns. */
static void restore_lag_zero(const ub_pass *pass, double *sums, double *statistics) {
    const size_t n = pass->coupling->n;
    const size_t side = pass->lags * n;
    for (size_t i = 0; i < n; i++) {
        for (size_t l = 1; l <= pass->coupling->orders[i]; l++) {
            const double tap = pass->emitter.minus[i * UB_TAPS + l - 1];
            sums[i] -= tap * sums[l * n + i];
            ub_add_scaled(side, -tap, statistics + (l * n + i) * side, statistics + i * side);
            for (size_t row = 0; row < side; row++) {
                statistics[row * side + i] -= tap * statistics[row * side + l * n + i];
            }
        }
    }
}

static void read_products(const ub_pass *pass, const ub_evidence *evidence) {
    const bool all = pass->kind == UB_ALL_PRODUCTS;
    const size_t side = all ? pass->lags * evidence->n : pass->lags;
    const size_t matrices = all ? 1 : evidence->n;
    for (size_t i = 0; i < evidence->states * matrices; i++) {
        const size_t k = i / matrices;
        double *matrix = evidence->products + i * side * side;
        const double scale = (evidence->occupancy[k] + 1) / (evidence->sampled[k] + 1);
        ub_mirror_lower(side, matrix);
        ub_scale(side * side, scale, matrix);
        if (all) {
            ub_scale(side, scale, evidence->lag_sums + k * side);
            restore_lag_zero(pass, evidence->lag_sums + k * side, matrix);
        }
    }
}

void ub_pass_read(const ub_pass *pass, const ub_evidence *evidence) {
    const size_t n = evidence->n;
    memcpy(evidence->log_likelihood, pass->sweep.sums, pass->sweep.sum_count * sizeof(double));
    for (size_t k = 0; pass->coupling->full && k < evidence->states; k++) {
        ub_mirror_lower(n, evidence->scatter + k * n * n);
    }
    if (pass->wanted.every > 0) {
        read_products(pass, evidence);
    }
}
