/* Separation by how power varies over time and frequency: as a start, and to sharpen a fit. */
#ifndef UB_SHARPEN_H
#define UB_SHARPEN_H

#include "unmix/problem.h"

/* Improves an unmixing (n x n) on the subset, in short frames. It leaves outputs of unit variance.
 */
unbraid_status ub_start_by_tiles(const ub_problem *problem, double *unmixing);

/* Voices and music have finer spectra, and more of them, than a few states can hold. Their own
 * spectrogram then locates the unmixing better than the chains do. Moves each entry of the unmixing
 * towards that estimate, as far as it is the more precise one, and lowers its leakage to match.
 * If the chains have `seen` only a share of the samples, it does so only if it can stand in for the
 * rest. The fit's frame says whether it has. */
unbraid_status ub_sharpen(const ub_problem *problem, double seen, ub_linear_fit *fit);

#endif
