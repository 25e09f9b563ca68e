#include "convolutive/bank.h"

#include <string.h>

ub_bank ub_bank_create(ub_arena *arena, ub_grid grid, ub_bank shape) {
    shape.rows = UB_NEW(arena, grid.groups * shape.outputs * ub_bank_size(&shape), ub_complex);
    return shape;
}

ub_stack ub_bank_stack(const ub_bank *bank, const ub_spectra *input, size_t group,
                       const ub_complex **list) {
    ub_list_series(input, group, 0, 1, ub_list_series(input, group, bank->delay, bank->taps, list));
    return (ub_stack){list, ub_bank_size(bank), input->grid.frames};
}

ub_real *ub_even_weights(ub_arena *arena, size_t frames) {
    ub_real *weights = UB_NEW(arena, frames, ub_real);
    for (size_t i = 0; weights != NULL && i < frames * UB_LANES; i++) {
        weights[i / UB_LANES].lane[i % UB_LANES] = 1;
    }
    return weights;
}

typedef struct {
    const ub_complex_kernels *kernels;
    const ub_bank *bank;
    const ub_spectra *input, *output;
    size_t row;
    size_t side;              /* inputs at all lags, and outputs */
    const ub_complex **lists; /* per worker: side */
    ub_complex *scatters;     /* per worker: side x side, or a row */
    const ub_real *weights;
} filtering;

static void apply_group(void *context, size_t group, size_t worker) {
    const filtering *work = context;
    const ub_stack stack =
        ub_bank_stack(work->bank, work->input, group, work->lists + worker * work->side);
    for (size_t r = 0; r < work->bank->outputs; r++) {
        work->kernels->combine(stack, ub_bank_row(work->bank, group, r),
                               ub_series(work->output, group, r));
    }
}

static void apply_one_group(void *context, size_t group, size_t worker) {
    const filtering *work = context;
    const ub_bank *bank = work->bank;
    const ub_complex **list = work->lists + worker * work->side;
    ub_complex *row = work->scatters + worker * work->side * work->side;
    ub_stack stack = ub_bank_stack(bank, work->input, group, list);
    stack.size = bank->taps + 1;
    for (size_t lag = 0; lag < stack.size; lag++) {
        list[lag] = list[lag * bank->inputs + work->row];
    }
    for (size_t r = 0; r < work->output->rows; r++) {
        for (size_t lag = 0; lag < stack.size; lag++) {
            row[lag] = ub_bank_row(bank, group, r)[lag * bank->inputs + work->row];
        }
        work->kernels->combine(stack, row, ub_series(work->output, group, r));
    }
}

/* With the targets stacked under the inputs, the factor's lower left block L21 gives the
 * coefficients L21 L11^-1. */
static void regress_group(void *context, size_t group, size_t worker) {
    const filtering *work = context;
    const ub_bank *bank = work->bank;
    const size_t size = ub_bank_size(bank);
    const ub_complex **list = work->lists + worker * work->side;
    ub_stack stack = ub_bank_stack(bank, work->input, group, list);
    for (size_t r = 0; r < bank->outputs; r++) {
        list[stack.size++] = ub_series(work->output, group, r);
    }
    ub_complex *scatter = work->scatters + worker * work->side * work->side;
    work->kernels->scatter(stack, work->weights, scatter);
    work->kernels->cholesky(work->side, UB_LOADING, UB_LEAST_POWER, scatter);
    for (size_t r = 0; r < bank->outputs; r++) {
        ub_complex *row = ub_bank_row(bank, group, r);
        memcpy(row, scatter + (size + r) * work->side, size * sizeof *row);
        work->kernels->divide(size, scatter, work->side, row);
    }
}

static unbraid_status run(ub_job *job, filtering work, ub_task task) {
    const size_t workers = ub_pool_size(job->pool);
    ub_arena arena = {0};
    work.kernels = ub_complex_kernels_for(ub_best_isa());
    work.side = ub_bank_size(work.bank) + work.bank->outputs;
    work.lists = UB_NEW(&arena, workers * work.side, const ub_complex *);
    work.scatters = UB_NEW(&arena, workers * work.side * work.side, ub_complex);
    work.weights = ub_even_weights(&arena, work.input->grid.frames);
    const bool failed = arena.failed;
    if (!failed) {
        ub_parallel(job->pool, work.input->grid.groups, task, &work);
    }
    ub_release(&arena);
    return failed ? UB_NO_MEMORY(job->error) : UNBRAID_OK;
}

unbraid_status ub_bank_apply(ub_job *job, const ub_bank *bank, const ub_spectra *input,
                             const ub_spectra *output) {
    return run(job, (filtering){.bank = bank, .input = input, .output = output}, apply_group);
}

unbraid_status ub_bank_apply_one(ub_job *job, const ub_bank *bank, const ub_spectra *input,
                                 size_t row, const ub_spectra *output) {
    return run(job, (filtering){.bank = bank, .input = input, .output = output, .row = row},
               apply_one_group);
}

unbraid_status ub_bank_regress(ub_job *job, const ub_spectra *input, const ub_spectra *targets,
                               const ub_bank *bank) {
    return run(job, (filtering){.bank = bank, .input = input, .output = targets}, regress_group);
}
