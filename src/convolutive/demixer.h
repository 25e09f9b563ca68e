/* The separation at one frame length. In each bin, source j is y_j(t) = w_j x(t) + its taps on the
 * earlier frames: a complex Gaussian whose variance follows its own smoothed power. Rows of W
 * beyond the sources are a background, whose variance is the whole mixture's. A step takes the
 * variances as given, and maximises the likelihood over all rows and taps. */
#ifndef UB_DEMIXER_H
#define UB_DEMIXER_H

#include "base/loop.h"
#include "convolutive/bank.h"

typedef struct {
    ub_job *job;
    const ub_complex_kernels *kernels;
    ub_spectra white;
    ub_bank bank;           /* of `white` */
    ub_complex *colours;    /* groups x inputs x inputs: L, with x = L white */
    ub_complex *patterns;   /* groups x inputs x inputs: see ub_projection */
    ub_real *log_dets;      /* groups */
    ub_planes powers;       /* of the sources, each bin's with a mean of 1 */
    ub_real *levels;        /* groups x sources: what brings them to their powers at the inputs */
    ub_planes variances;    /* of the sources, then of the background */
    ub_smoothing smoothing; /* for the next step */
    size_t sweeps;
    ub_step *steps; /* groups */
    struct ub_demixer_scratch *scratch;
} ub_demixer;

/* `shape` gives the sizes of the bank. The first variances come from `start`, a row per source;
 * without it they come from the whitened inputs. */
unbraid_status ub_demixer_create(ub_job *job, ub_arena *arena, const ub_spectra *mixture,
                                 ub_bank shape, const ub_spectra *start, ub_demixer *demixer);

/* A ub_stepper. */
unbraid_status ub_demixer_step(void *demixer, ub_step *step);

/* Makes the bins agree on the order of the sources. Follow it with a step. */
unbraid_status ub_demixer_align(ub_demixer *demixer);

/* Fills a bank of the same shape that applies to the mixture. */
void ub_demixer_export(const ub_demixer *demixer, const ub_bank *bank);

#endif
