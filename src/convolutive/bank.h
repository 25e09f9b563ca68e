/* A filter in each bin, over a frame and earlier ones:
 *   output[r](t) = sum_i now[r][i] input[i](t) + sum_l sum_i past[r][l][i] input[i](t - delay - l).
 */
#ifndef UB_BANK_H
#define UB_BANK_H

#include "convolutive/planes.h"

typedef struct {
    size_t outputs, inputs;
    size_t taps, delay;
    ub_complex *rows; /* groups x outputs x (taps + 1) x inputs: past, then now */
} ub_bank;

static inline size_t ub_bank_size(const ub_bank *bank) {
    return (bank->taps + 1) * bank->inputs;
}

static inline ub_complex *ub_bank_row(const ub_bank *bank, size_t group, size_t output) {
    return bank->rows + (group * bank->outputs + output) * ub_bank_size(bank);
}

/* The frames before its own that an output needs. */
static inline size_t ub_bank_reach(const ub_bank *bank) {
    return bank->taps > 0 ? bank->delay + bank->taps - 1 : 0;
}

/* A bank of zeros in this shape. Check the arena. */
ub_bank ub_bank_create(ub_arena *arena, ub_grid grid, ub_bank shape);

/* What a row multiplies. `list` has room for ub_bank_size(). */
ub_stack ub_bank_stack(const ub_bank *bank, const ub_spectra *input, size_t group,
                       const ub_complex **list);

unbraid_status ub_bank_apply(ub_job *job, const ub_bank *bank, const ub_spectra *input,
                             const ub_spectra *output);

/* The part of the bank's first outputs, as many as `output` has, that comes from one input. */
unbraid_status ub_bank_apply_one(ub_job *job, const ub_bank *bank, const ub_spectra *input,
                                 size_t row, const ub_spectra *output);

/* Sets the bank that best predicts the first rows of `targets`, by least squares. */
unbraid_status ub_bank_regress(ub_job *job, const ub_spectra *input, const ub_spectra *targets,
                               const ub_bank *bank);

/* Sums in single precision are good to about this share, so it is added to their diagonals. */
#define UB_LOADING 1e-6F

/* Keeps an empty bin solvable: 120 dB below signals of unit power. */
#define UB_LEAST_POWER 1e-12F

/* Weights of 1. Check the arena. */
ub_real *ub_even_weights(ub_arena *arena, size_t frames);

#endif
