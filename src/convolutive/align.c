#include "convolutive/align.h"

#include <math.h>
#include <string.h>

#include "base/linalg.h"
#include "model/assign.h"

typedef struct {
    ub_job *job;
    ub_alignment problem;
    size_t bins, rows, frames;
    float *shares;       /* bins x rows x frames: centred, of unit length, in the order as given */
    uint8_t *order;      /* bins x rows: the given row that now stands at each place */
    float *band, *other; /* rows x frames: sums of shares, in the new order */
} aligner;

static void measure_group(void *context, size_t group, size_t worker) {
    (void)worker;
    const aligner *work = context;
    const size_t rows = work->rows;
    const size_t frames = work->frames;
    float *shares = work->shares + group * UB_LANES * rows * frames;
    ub_real sums[UB_MAX_ROWS] = {0};
    ub_real squares[UB_MAX_ROWS] = {0};
    for (size_t t = 0; t < frames; t++) {
        ub_real powers[UB_MAX_ROWS];
        ub_real total = {0};
        for (size_t r = 0; r < rows; r++) {
            const ub_real *levels = work->problem.levels;
            powers[r] = ub_plane_frame(work->problem.powers, r, t)[group];
            for (size_t lane = 0; lane < UB_LANES; lane++) {
                powers[r].lane[lane] *= levels != NULL ? levels[group * rows + r].lane[lane] : 1;
                powers[r].lane[lane] += 1e-30F;
                total.lane[lane] += powers[r].lane[lane];
            }
        }
        for (size_t r = 0; r < rows; r++) {
            for (size_t lane = 0; lane < UB_LANES; lane++) {
                const float share = powers[r].lane[lane] / total.lane[lane];
                powers[r].lane[lane] = share;
                sums[r].lane[lane] += share;
                squares[r].lane[lane] += share * share;
            }
            for (size_t lane = 0; lane < UB_LANES; lane++) {
                shares[(lane * rows + r) * frames + t] = powers[r].lane[lane];
            }
        }
    }
    for (size_t i = 0; i < UB_LANES * rows; i++) {
        const float mean = sums[i % rows].lane[i / rows] / (float)frames;
        const float spread = squares[i % rows].lane[i / rows] - mean * mean * (float)frames;
        const float scale = 1 / sqrtf(fmaxf(spread, 1e-4F * (float)frames));
        for (size_t t = 0; t < frames; t++) {
            shares[i * frames + t] = (shares[i * frames + t] - mean) * scale;
        }
    }
}

static void add_bin(const aligner *work, size_t bin, float sign, float *restrict band) {
    for (size_t r = 0; r < work->rows; r++) {
        const float *restrict share =
            work->shares + (bin * work->rows + work->order[bin * work->rows + r]) * work->frames;
        for (size_t t = 0; t < work->frames; t++) {
            band[r * work->frames + t] += sign * share[t];
        }
    }
}

static void sum_bins(const aligner *work, size_t from, size_t to, float *band) {
    memset(band, 0, work->rows * work->frames * sizeof *band);
    for (size_t bin = from; bin < ub_min(to, work->bins); bin++) {
        add_bin(work, bin, 1, band);
    }
}

/* For each row of the band, the row of `shares` that goes with it. */
static unbraid_status match(const aligner *work, const float *shares, int *best) {
    const size_t rows = work->rows;
    float products[UB_MAX_ROWS * UB_MAX_ROWS];
    double gains[UB_MAX_ROWS * UB_MAX_ROWS];
    ub_sgemm(UB_NT, rows, rows, work->frames, 1, work->band, work->frames, shares, work->frames, 0,
             products, rows);
    for (size_t i = 0; i < rows * rows; i++) {
        gains[i] = isfinite(products[i]) ? products[i] : 0;
    }
    return ub_assign(rows, rows, gains, best, work->job->error);
}

/* Joins neighbouring bands of 1, 2, 4... bins, each as a whole. */
static unbraid_status merge_bands(const aligner *work) {
    for (size_t width = 1; width < work->bins; width *= 2) {
        for (size_t middle = width; middle < work->bins; middle += 2 * width) {
            int best[UB_MAX_ROWS];
            sum_bins(work, middle - width, middle, work->band);
            sum_bins(work, middle, middle + width, work->other);
            UB_TRY(match(work, work->other, best));
            for (size_t bin = middle; bin < ub_min(middle + width, work->bins); bin++) {
                uint8_t old[UB_MAX_ROWS];
                memcpy(old, work->order + bin * work->rows, work->rows);
                for (size_t r = 0; r < work->rows; r++) {
                    work->order[bin * work->rows + r] = old[best[r]];
                }
            }
        }
    }
    return UNBRAID_OK;
}

/* Matches each bin with the others within `reach` of it. */
static unbraid_status match_bins(const aligner *work, size_t reach) {
    sum_bins(work, 0, reach, work->band);
    for (size_t bin = 0; bin < work->bins; bin++) {
        if (bin + reach < work->bins) {
            add_bin(work, bin + reach, 1, work->band);
        }
        int best[UB_MAX_ROWS];
        add_bin(work, bin, -1, work->band);
        UB_TRY(match(work, work->shares + bin * work->rows * work->frames, best));
        for (size_t r = 0; r < work->rows; r++) {
            work->order[bin * work->rows + r] = (uint8_t)best[r];
        }
        add_bin(work, bin, 1, work->band);
        if (bin >= reach) {
            add_bin(work, bin - reach, -1, work->band);
        }
    }
    return UNBRAID_OK;
}

static void reorder(const uint8_t *order, size_t rows, float *values, size_t stride) {
    float old[UB_MAX_ROWS];
    for (size_t r = 0; r < rows; r++) {
        old[r] = values[r * stride];
    }
    for (size_t r = 0; r < rows; r++) {
        values[r * stride] = old[order[r]];
    }
}

static void reorder_group(void *context, size_t group, size_t worker) {
    (void)worker;
    const aligner *work = context;
    const ub_alignment *problem = &work->problem;
    const size_t plane = work->frames * problem->powers->grid.groups * UB_LANES;
    for (size_t bin = group * UB_LANES; bin < ub_min((group + 1) * UB_LANES, work->bins); bin++) {
        const uint8_t *order = work->order + bin * work->rows;
        bool moved = false;
        for (size_t r = 0; r < work->rows; r++) {
            moved |= order[r] != r;
        }
        for (size_t t = 0; moved && t < work->frames; t++) {
            reorder(order, work->rows, (float *)ub_plane_frame(problem->powers, 0, t) + bin, plane);
        }
        float *companions = (float *)(problem->companions + group * problem->stride);
        for (size_t i = 0; moved && i < 2 * problem->size; i++) {
            reorder(order, work->rows, companions + i * UB_LANES + bin % UB_LANES,
                    2 * problem->size * UB_LANES);
        }
    }
}

static unbraid_status align(aligner *work) {
    const size_t groups = work->problem.powers->grid.groups;
    for (size_t i = 0; i < work->bins * work->rows; i++) {
        work->order[i] = (uint8_t)(i % work->rows);
    }
    ub_parallel(work->job->pool, groups, measure_group, work);
    UB_TRY(merge_bands(work));
    for (size_t part = 4; part <= 32; part *= 2) {
        UB_TRY(match_bins(work, ub_divide_up(work->bins, part)));
    }
    ub_parallel(work->job->pool, groups, reorder_group, work);
    return UNBRAID_OK;
}

unbraid_status ub_align(ub_job *job, ub_alignment problem) {
    const ub_grid grid = problem.powers->grid;
    const size_t rows = problem.powers->rows;
    ub_arena arena = {0};
    aligner work = {.job = job,
                    .problem = problem,
                    .bins = grid.bins,
                    .rows = rows,
                    .frames = grid.frames,
                    .shares = UB_NEW(&arena, grid.groups * UB_LANES * rows * grid.frames, float),
                    .order = UB_NEW(&arena, grid.bins * rows, uint8_t),
                    .band = UB_NEW(&arena, rows * grid.frames, float),
                    .other = UB_NEW(&arena, rows * grid.frames, float)};
    const unbraid_status status = arena.failed ? UB_NO_MEMORY(job->error) : align(&work);
    ub_release(&arena);
    return status;
}
