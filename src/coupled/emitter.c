#include "coupled/emitter.h"

#include <math.h>
#include <string.h>

#include "base/linalg.h"
#include "chain/chain.h"
#include "chain/filter.h"

ub_shared_emitter ub_shared_emitter_create(ub_arena *arena, const ub_coupling *coupling,
                                           size_t workers) {
    const size_t n = coupling->n;
    const size_t states = coupling->chain.states;
    const size_t area = ub_coupling_area(coupling);
    return (ub_shared_emitter){.n = n,
                               .full = coupling->full,
                               .kernels = ub_row_kernels_for(ub_best_isa()),
                               .precisions = UB_NEW(arena, states * area, double),
                               .minus = UB_NEW(arena, n * UB_TAPS, float),
                               .whiteners = UB_NEW(arena, states * area, float),
                               .falls = UB_NEW(arena, states * n, float),
                               .factor = UB_NEW(arena, area, double),
                               .tiles = UB_NEW(arena, workers * 2 * n * UB_TILE_STRIDE, float)};
}

/* With P = L L', the rows of L' whiten. */
static bool set_whitener(const ub_shared_emitter *emitter, size_t state) {
    const size_t n = emitter->n;
    memcpy(emitter->factor, emitter->precisions + state * n * n, n * n * sizeof(double));
    const bool positive = ub_cholesky(n, emitter->factor);
    for (size_t i = 0; i < n; i++) {
        for (size_t j = 0; j < n; j++) {
            emitter->whiteners[(state * n + i) * n + j] = (float)emitter->factor[j * n + i];
        }
    }
    return positive;
}

bool ub_shared_emitter_set(ub_shared_emitter *emitter, const ub_coupling *coupling, bool dithered) {
    const size_t n = emitter->n;
    emitter->orders = coupling->orders;
    ub_markov_set(&emitter->markov, &coupling->chain);
    for (size_t i = 0; i < n; i++) {
        ub_to_float(coupling->orders[i], coupling->taps + i * UB_TAPS + 1,
                    emitter->minus + i * UB_TAPS);
    }
    bool positive = ub_coupling_invert(coupling, emitter->precisions, emitter->log_dets);
    for (size_t k = 0; positive && k < coupling->chain.states; k++) {
        double misfit = (double)n * log(2 * M_PI) + emitter->log_dets[k];
        for (size_t i = 0; i < n; i++) {
            const double precision = emitter->precisions[ub_own_entry(coupling, k, i)];
            misfit += dithered ? precision * ub_dither_variance(coupling, i) : 0;
            emitter->falls[k * n + i] = (float)(-0.5 * M_LOG2E * (emitter->full ? 1 : precision));
        }
        emitter->peaks[k] = (float)(-0.5 * M_LOG2E * misfit);
        positive = !emitter->full || set_whitener(emitter, k);
    }
    return positive;
}

void ub_shared_innovate(const ub_shared_emitter *emitter, ub_rows sources, size_t width,
                        float *innovations) {
    for (size_t i = 0; i < emitter->n; i++) {
        ub_filter_forward(emitter->kernels, emitter->minus + i * UB_TAPS, emitter->orders[i],
                          sources.first + (ptrdiff_t)i * sources.stride, width,
                          innovations + i * UB_TILE_STRIDE);
    }
}

static void square_rows(const ub_shared_emitter *emitter, const float *rows, size_t width,
                        float *squares) {
    for (size_t first = 0; first < emitter->n * UB_TILE_STRIDE; first += UB_TILE_STRIDE) {
        emitter->kernels->product(rows + first, rows + first, width, squares + first);
    }
}

void ub_shared_emit(const ub_shared_emitter *emitter, size_t worker, ub_rows sources, size_t width,
                    float *emissions, size_t stride) {
    const size_t n = emitter->n;
    float *innovations = emitter->tiles + worker * 2 * n * UB_TILE_STRIDE;
    float *squares = emitter->full ? innovations + n * UB_TILE_STRIDE : innovations;
    for (size_t first = 0; first < width; first += UB_TILE) {
        const size_t run = ub_min(UB_TILE, width - first);
        ub_shared_innovate(emitter, ub_rows_from(sources, first), run, innovations);
        for (size_t k = 0; k < emitter->markov.states; k++) {
            if (emitter->full) {
                emitter->kernels->project((ub_rows){innovations, UB_TILE_STRIDE, n},
                                          emitter->whiteners + k * n * n, n, run, squares,
                                          UB_TILE_STRIDE);
            }
            if (emitter->full || k == 0) {
                square_rows(emitter, squares, run, squares);
            }
            float *row = emissions + k * stride + first;
            const float peak = emitter->peaks[k];
            for (size_t t = 0; t < run; t++) {
                row[t] = peak;
            }
            emitter->kernels->combine((ub_rows){squares, UB_TILE_STRIDE, n}, emitter->falls + k * n,
                                      row, run, row);
        }
    }
}
