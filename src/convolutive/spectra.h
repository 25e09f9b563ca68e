/* Short-time spectra: Hann frames that overlap by three quarters. Bins lie in groups of UB_LANES,
 * and all frames of a group lie together, so that one task has them in its cache. */
#ifndef UB_SPECTRA_H
#define UB_SPECTRA_H

#include "base/job.h"
#include "base/memory.h"
#include "convolutive/complex.h"

enum { UB_HOPS_PER_FRAME = 4 };

/* The limit on microphones, and on sources. */
enum { UB_MAX_ROWS = 16 };

/* Real signals, one after another. */
typedef struct {
    size_t rows, samples;
    float *values;
} ub_waves;

typedef struct {
    size_t length; /* of a frame, in samples: a multiple of UB_HOPS_PER_FRAME */
    size_t bins, groups;
    size_t frames; /* frame t ends with sample (t + 1) hop - 1 */
} ub_grid;

typedef struct {
    ub_grid grid;
    size_t rows;
    size_t history; /* frames of zeros before each series */
    ub_complex *values;
} ub_spectra;

/* Zeros. Check the arena. */
ub_waves ub_waves_create(ub_arena *arena, size_t rows, size_t samples);
ub_spectra ub_spectra_create(ub_arena *arena, ub_grid grid, size_t rows, size_t history);

ub_grid ub_grid_of(size_t length, size_t samples);

/* The sum of the lanes that are bins: the last group is padded. */
double ub_sum_of_bins(ub_grid grid, size_t group, ub_real values);

/* The frame length nearest to `samples` that transforms quickly: 1, 3 or 5 times a power of 2. */
size_t ub_frame_length(double samples);

static inline ub_complex *ub_series(const ub_spectra *spectra, size_t group, size_t row) {
    return spectra->values + spectra->history +
           (group * spectra->rows + row) * (spectra->history + spectra->grid.frames);
}

/* Lists one group's rows at `count` lags from `lag` on, lag after lag. Returns the list's end. */
const ub_complex **ub_list_series(const ub_spectra *spectra, size_t group, size_t lag, size_t count,
                                  const ub_complex **list);

/* Allocates the spectra of all rows, in frames of this length. */
unbraid_status ub_spectra_of(ub_job *job, ub_arena *arena, const ub_waves *waves, size_t length,
                             size_t history, ub_spectra *spectra);

/* The exact inverse, for as many rows as `waves` has. */
unbraid_status ub_synthesise(ub_job *job, const ub_spectra *spectra, const ub_waves *waves);

#endif
