#include "convolutive/demixer.h"

#include <math.h>
#include <string.h>

#include "convolutive/align.h"

/* The background is echoes, which follow the mixture's power loosely, and noise 20 dB below it. */
static const ub_smoothing BACKGROUND = {.octaves = 3, .lingers = true, .floor = 1e-2F};

typedef struct ub_demixer_scratch {
    const ub_complex **list; /* the bank's size */
    ub_complex *factors;     /* (sources + 1) x size x size */
    ub_complex *row;         /* inputs */
    ub_complex *output;      /* frames */
    ub_real *series;         /* frames */
} scratch;

static void invert_series(size_t frames, ub_real *series) {
    for (size_t t = 0; t < frames; t++) {
        for (size_t lane = 0; lane < UB_LANES; lane++) {
            series[t].lane[lane] = 1 / series[t].lane[lane];
        }
    }
}

static ub_real inverse_of(ub_real mean) {
    for (size_t lane = 0; lane < UB_LANES; lane++) {
        mean.lane[lane] = 1 / (mean.lane[lane] + UB_LEAST_POWER);
    }
    return mean;
}

typedef struct {
    const ub_complex_kernels *kernels;
    const ub_spectra *spectra;
    size_t pooled; /* rows of the spectra in each row of the powers */
    const ub_planes *powers;
    ub_real *series; /* per worker: frames */
} measuring;

static void measure_group(void *context, size_t group, size_t worker) {
    const measuring *work = context;
    const size_t frames = work->spectra->grid.frames;
    const ub_complex *list[UB_MAX_ROWS];
    ub_real *series = work->series + worker * frames;
    ub_list_series(work->spectra, group, 0, 1, list);
    for (size_t r = 0; r < work->powers->rows; r++) {
        const ub_real mean =
            work->kernels->power((ub_stack){list + r, work->pooled, frames}, series);
        ub_plane_store(work->powers, r, group, series, inverse_of(mean));
    }
}

/* The powers of the first rows of `spectra`, or with `pooled` of all together. */
static unbraid_status relative_powers(ub_job *job, const ub_spectra *spectra, bool pooled,
                                      const ub_planes *powers) {
    ub_arena arena = {0};
    measuring work = {ub_complex_kernels_for(ub_best_isa()), spectra, pooled ? spectra->rows : 1,
                      powers,
                      UB_NEW(&arena, ub_pool_size(job->pool) * spectra->grid.frames, ub_real)};
    if (arena.failed) {
        return UB_NO_MEMORY(job->error);
    }
    ub_parallel(job->pool, spectra->grid.groups, measure_group, &work);
    ub_release(&arena);
    return UNBRAID_OK;
}

typedef struct {
    const ub_demixer *demixer;
    const ub_spectra *mixture;
    const ub_real *weights;
} whitening;

/* Close microphones are nearly alike at low frequencies. Whitening takes that out of the weighted
 * scatters, which single precision could otherwise not hold. */
static void whiten_group(void *context, size_t group, size_t worker) {
    const whitening *work = context;
    const ub_demixer *self = work->demixer;
    const scratch *own = self->scratch + worker;
    const size_t rank = self->bank.inputs;
    const ub_stack stack = {own->list, rank, self->white.grid.frames};
    ub_complex *colour = self->colours + group * rank * rank;
    ub_list_series(work->mixture, group, 0, 1, own->list);
    self->kernels->scatter(stack, work->weights, colour);
    self->kernels->cholesky(rank, UB_LOADING, UB_LEAST_POWER, colour);
    for (size_t r = 0; r < rank; r++) {
        memset(own->row, 0, rank * sizeof *own->row);
        own->row[r] = self->patterns[(group * rank + r) * rank + r] = ub_one();
        self->kernels->divide(rank, colour, rank, own->row);
        self->kernels->combine(stack, own->row, ub_series(&self->white, group, r));
        for (size_t lane = 0; lane < UB_LANES; lane++) {
            self->log_dets[group].lane[lane] -= log2f(colour[r * rank + r].re[lane]);
        }
    }
}

static void allocate(ub_arena *arena, ub_grid grid, ub_demixer *self) {
    const size_t rank = self->bank.inputs;
    const size_t sources = self->bank.outputs;
    const size_t size = ub_bank_size(&self->bank);
    self->white = ub_spectra_create(arena, grid, rank, ub_bank_reach(&self->bank));
    self->colours = UB_NEW(arena, grid.groups * rank * rank, ub_complex);
    self->patterns = UB_NEW(arena, grid.groups * rank * rank, ub_complex);
    self->log_dets = UB_NEW(arena, grid.groups, ub_real);
    self->powers = ub_planes_create(arena, grid, sources);
    self->levels = UB_NEW(arena, grid.groups * sources, ub_real);
    self->variances = ub_planes_create(arena, grid, ub_min(sources + 1, rank));
    self->steps = UB_NEW(arena, grid.groups, ub_step);
    self->scratch = UB_NEW(arena, ub_pool_size(self->job->pool), scratch);
    for (size_t i = 0; !arena->failed && i < ub_pool_size(self->job->pool); i++) {
        self->scratch[i] =
            (scratch){UB_NEW(arena, size, const ub_complex *),
                      UB_NEW(arena, self->variances.rows * size * size, ub_complex),
                      UB_NEW(arena, rank, ub_complex), UB_NEW(arena, grid.frames, ub_complex),
                      UB_NEW(arena, grid.frames, ub_real)};
    }
}

unbraid_status ub_demixer_create(ub_job *job, ub_arena *arena, const ub_spectra *mixture,
                                 ub_bank shape, const ub_spectra *start, ub_demixer *demixer) {
    const ub_grid grid = mixture->grid;
    *demixer = (ub_demixer){.job = job,
                            .kernels = ub_complex_kernels_for(ub_best_isa()),
                            .bank = ub_bank_create(arena, grid, shape)};
    allocate(arena, grid, demixer);
    whitening work = {demixer, mixture, ub_even_weights(arena, grid.frames)};
    if (arena->failed) {
        return UB_NO_MEMORY(job->error);
    }
    ub_parallel(job->pool, grid.groups, whiten_group, &work);
    if (shape.outputs < shape.inputs) {
        const ub_planes whole = {grid, 1, demixer->powers.values};
        const ub_planes background = {grid, 1,
                                      ub_plane_frame(&demixer->variances, shape.outputs, 0)};
        UB_TRY(relative_powers(job, &demixer->white, true, &whole));
        UB_TRY(ub_smooth_planes(job, BACKGROUND, &whole, &background));
    }
    return relative_powers(job, start != NULL ? start : &demixer->white, false, &demixer->powers);
}

/* The power at all inputs of a source with this power of its own: |L a|^2 times it. */
static ub_real level_of(size_t rank, const ub_complex *colour, const ub_complex *pattern,
                        ub_real power) {
    ub_real level = {0};
    for (size_t i = 0; i < rank; i++) {
        ub_complex sum = {0};
        for (size_t k = 0; k <= i; k++) {
            const ub_complex *a = colour + i * rank + k;
            for (size_t lane = 0; lane < UB_LANES; lane++) {
                sum.re[lane] +=
                    a->re[lane] * pattern[k].re[lane] - a->im[lane] * pattern[k].im[lane];
                sum.im[lane] +=
                    a->re[lane] * pattern[k].im[lane] + a->im[lane] * pattern[k].re[lane];
            }
        }
        for (size_t lane = 0; lane < UB_LANES; lane++) {
            level.lane[lane] +=
                (sum.re[lane] * sum.re[lane] + sum.im[lane] * sum.im[lane]) * power.lane[lane];
        }
    }
    return level;
}

static void step_group(void *context, size_t group, size_t worker) {
    const ub_demixer *self = context;
    const scratch *own = self->scratch + worker;
    const ub_grid grid = self->white.grid;
    const size_t rank = self->bank.inputs;
    const size_t sources = self->bank.outputs;
    const ub_stack stack = ub_bank_stack(&self->bank, &self->white, group, own->list);
    double bits = 0;
    for (size_t j = 0; j < self->variances.rows; j++) {
        ub_complex *factor = own->factors + j * stack.size * stack.size;
        ub_plane_load(&self->variances, j, group, own->series);
        bits -= (double)(j < sources ? 1 : rank - sources) *
                ub_sum_of_bins(grid, group, self->kernels->mean_log(grid.frames, own->series));
        invert_series(grid.frames, own->series);
        self->kernels->scatter(stack, own->series, factor);
        self->kernels->cholesky(stack.size, UB_LOADING, UB_LOADING, factor);
    }
    ub_real movement;
    ub_complex *patterns = self->patterns + group * rank * rank;
    self->kernels->project(&(ub_projection){.size = stack.size,
                                            .rank = rank,
                                            .sources = sources,
                                            .sweeps = self->sweeps,
                                            .factors = own->factors,
                                            .patterns = patterns,
                                            .log_det = self->log_dets + group,
                                            .rows = ub_bank_row(&self->bank, group, 0),
                                            .movement = &movement,
                                            .scratch = own->row});
    self->steps[group] =
        (ub_step){.objective = bits + 2 * ub_sum_of_bins(grid, group, self->log_dets[group]),
                  .movement = ub_sum_of_bins(grid, group, movement)};
    for (size_t j = 0; j < sources; j++) {
        const ub_complex *output = own->output;
        self->kernels->combine(stack, ub_bank_row(&self->bank, group, j), own->output);
        const ub_real mean = self->kernels->power((ub_stack){&output, 1, grid.frames}, own->series);
        ub_plane_store(&self->powers, j, group, own->series, inverse_of(mean));
        self->levels[group * sources + j] =
            level_of(rank, self->colours + group * rank * rank, patterns + j * rank, mean);
    }
}

unbraid_status ub_demixer_step(void *demixer, ub_step *step) {
    ub_demixer *self = demixer;
    const ub_grid grid = self->white.grid;
    UB_TRY(ub_smooth_planes(self->job, self->smoothing, &self->powers, &self->variances));
    ub_parallel(self->job->pool, grid.groups, step_group, self);
    double bits = 0;
    double squares = 0;
    for (size_t group = 0; group < grid.groups; group++) {
        bits += self->steps[group].objective / (double)grid.bins;
        squares += self->steps[group].movement / (double)grid.bins;
    }
    /* A bin stands for two samples, and only every other frame is news. */
    const double entries = (double)(self->bank.outputs * ub_max(self->bank.inputs - 1, 1));
    *step = (ub_step){.objective = bits * log(2) / 2,
                      .movement = sqrt(squares / entries * (double)grid.frames / 2)};
    return isfinite(bits) ? UNBRAID_OK
                          : UB_FAIL(self->job->error, UNBRAID_NUMERICAL,
                                    "the separation of a frequency band broke down");
}

unbraid_status ub_demixer_align(ub_demixer *demixer) {
    const size_t rank = demixer->bank.inputs;
    return ub_align(demixer->job, (ub_alignment){.powers = &demixer->powers,
                                                 .levels = demixer->levels,
                                                 .companions = demixer->patterns,
                                                 .stride = rank * rank,
                                                 .size = rank});
}

void ub_demixer_export(const ub_demixer *demixer, const ub_bank *bank) {
    const size_t rank = bank->inputs;
    const size_t size = bank->outputs * ub_bank_size(bank);
    for (size_t group = 0; group < demixer->white.grid.groups; group++) {
        ub_complex *rows = ub_bank_row(bank, group, 0);
        memcpy(rows, ub_bank_row(&demixer->bank, group, 0), size * sizeof *rows);
        for (size_t first = 0; first < size; first += rank) {
            demixer->kernels->divide(rank, demixer->colours + group * rank * rank, rank,
                                     rows + first);
        }
    }
}
