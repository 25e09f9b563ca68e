#include "convolutive/spectra.h"

#include <math.h>
#include <string.h>

#include "base/fourier.h"

/* A task of the synthesis repeats 3 frames of its neighbour's, a twentieth of these. */
enum { TASK_FRAMES = 64 };

ub_waves ub_waves_create(ub_arena *arena, size_t rows, size_t samples) {
    return (ub_waves){rows, samples, UB_NEW(arena, rows * samples, float)};
}

ub_spectra ub_spectra_create(ub_arena *arena, ub_grid grid, size_t rows, size_t history) {
    return (ub_spectra){grid, rows, history,
                        UB_NEW(arena, grid.groups * rows * (history + grid.frames), ub_complex)};
}

ub_grid ub_grid_of(size_t length, size_t samples) {
    const size_t bins = length / 2 + 1;
    return (ub_grid){length, bins, ub_divide_up(bins, UB_LANES),
                     ub_divide_up(samples, length / UB_HOPS_PER_FRAME) + UB_HOPS_PER_FRAME - 1};
}

double ub_sum_of_bins(ub_grid grid, size_t group, ub_real values) {
    double sum = 0;
    for (size_t lane = 0; lane < ub_min(UB_LANES, grid.bins - group * UB_LANES); lane++) {
        sum += values.lane[lane];
    }
    return sum;
}

size_t ub_frame_length(double samples) {
    size_t unit = UB_HOPS_PER_FRAME;
    while ((double)unit * 8 <= samples) {
        unit *= 2;
    }
    const double units = samples / (double)unit;
    return unit * (units < 4.5 ? 4 : units < 5.5 ? 5 : units < 7 ? 6 : 8);
}

const ub_complex **ub_list_series(const ub_spectra *spectra, size_t group, size_t lag, size_t count,
                                  const ub_complex **list) {
    for (size_t i = 0; i < count * spectra->rows; i++) {
        *list++ = ub_series(spectra, group, i % spectra->rows) - (lag + i / spectra->rows);
    }
    return list;
}

typedef struct {
    const ub_waves *waves;
    const ub_spectra *spectra;
    float *window;
    ub_fourier **plans; /* per worker */
    float *scratch;     /* per worker: a frame, then a spectrum padded to whole groups */
    size_t stride;
} transform;

/* The part of frame t that lies within the samples from `from` to `to`. */
typedef struct {
    size_t sample, offset, count;
} overlap;

static overlap overlap_of(size_t length, size_t t, size_t from, size_t to) {
    const size_t end = (t + 1) * (length / UB_HOPS_PER_FRAME);
    const size_t first = ub_max(end, from + length) - length;
    return (overlap){first, first + length - end, ub_max(ub_min(end, to), first) - first};
}

static void analyse_frames(void *context, size_t index, size_t worker) {
    const transform *work = context;
    const ub_grid grid = work->spectra->grid;
    const size_t row = index % work->waves->rows;
    const size_t first = index / work->waves->rows * TASK_FRAMES;
    const float *wave = work->waves->values + row * work->waves->samples;
    float *frame = work->scratch + worker * work->stride;
    float *spectrum = frame + grid.length;
    for (size_t t = first; t < ub_min(first + TASK_FRAMES, grid.frames); t++) {
        const overlap part = overlap_of(grid.length, t, 0, work->waves->samples);
        if (part.count < grid.length) {
            memset(frame, 0, grid.length * sizeof *frame);
        }
        for (size_t i = 0; i < part.count; i++) {
            frame[part.offset + i] = wave[part.sample + i] * work->window[part.offset + i];
        }
        ub_fourier_forward(work->plans[worker], frame, spectrum);
        for (size_t group = 0; group < grid.groups; group++) {
            ub_complex *restrict value = ub_series(work->spectra, group, row) + t;
            const float *restrict pairs = spectrum + 2 * group * UB_LANES;
            for (size_t lane = 0; lane < UB_LANES; lane++) {
                value->re[lane] = pairs[2 * lane];
                value->im[lane] = pairs[2 * lane + 1];
            }
        }
    }
}

static void synthesise_hops(void *context, size_t index, size_t worker) {
    const transform *work = context;
    const ub_grid grid = work->spectra->grid;
    const size_t hop = grid.length / UB_HOPS_PER_FRAME;
    const size_t row = index % work->waves->rows;
    const size_t first = index / work->waves->rows * TASK_FRAMES;
    const size_t from = ub_min(first * hop, work->waves->samples);
    const size_t to = ub_min(from + TASK_FRAMES * hop, work->waves->samples);
    float *wave = work->waves->values + row * work->waves->samples;
    float *frame = work->scratch + worker * work->stride;
    float *spectrum = frame + grid.length;
    memset(wave + from, 0, (to - from) * sizeof *wave);
    for (size_t t = first; t < ub_min(first + TASK_FRAMES + UB_HOPS_PER_FRAME - 1, grid.frames);
         t++) {
        for (size_t group = 0; group < grid.groups; group++) {
            const ub_complex *restrict value = ub_series(work->spectra, group, row) + t;
            float *restrict pairs = spectrum + 2 * group * UB_LANES;
            for (size_t lane = 0; lane < UB_LANES; lane++) {
                pairs[2 * lane] = value->re[lane];
                pairs[2 * lane + 1] = value->im[lane];
            }
        }
        ub_fourier_inverse(work->plans[worker], spectrum, frame);
        const overlap part = overlap_of(grid.length, t, from, to);
        for (size_t i = 0; i < part.count; i++) {
            wave[part.sample + i] += frame[part.offset + i] * work->window[part.offset + i];
        }
    }
}

static unbraid_status run(ub_job *job, transform work, bool inverse) {
    const ub_grid grid = work.spectra->grid;
    const size_t workers = ub_pool_size(job->pool);
    ub_arena arena = {0};
    work.stride = grid.length + 2 * grid.groups * UB_LANES;
    work.window = UB_NEW(&arena, grid.length, float);
    work.scratch = UB_NEW(&arena, workers * work.stride, float);
    work.plans = UB_NEW(&arena, workers, ub_fourier *);
    for (size_t i = 0; !arena.failed && i < workers; i++) {
        work.plans[i] = ub_fourier_create(&arena, grid.length, inverse);
    }
    const bool failed = arena.failed;
    if (!failed) {
        /* The squares of the overlapping windows sum to 3/2. */
        const double scale = 1 / sqrt(1.5 * (double)grid.length);
        for (size_t i = 0; i < grid.length; i++) {
            const double sine = sin(acos(-1) * (double)i / (double)grid.length);
            work.window[i] = (float)(scale * sine * sine);
        }
        ub_parallel(job->pool, work.waves->rows * ub_divide_up(grid.frames, TASK_FRAMES),
                    inverse ? synthesise_hops : analyse_frames, &work);
    }
    ub_release(&arena);
    return failed ? UB_NO_MEMORY(job->error) : UNBRAID_OK;
}

unbraid_status ub_spectra_of(ub_job *job, ub_arena *arena, const ub_waves *waves, size_t length,
                             size_t history, ub_spectra *spectra) {
    *spectra = ub_spectra_create(arena, ub_grid_of(length, waves->samples), waves->rows, history);
    if (arena->failed) {
        return UB_NO_MEMORY(job->error);
    }
    return run(job, (transform){.waves = waves, .spectra = spectra}, false);
}

unbraid_status ub_synthesise(ub_job *job, const ub_spectra *spectra, const ub_waves *waves) {
    return run(job, (transform){.waves = waves, .spectra = spectra}, true);
}
