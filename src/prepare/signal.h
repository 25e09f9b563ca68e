/* A recording as fits see it: in single precision, on a timeline. All of it is held in memory if
 * the job's allowance suffices. Else only the start of each lane is, and the rest is computed from
 * the recording whenever it is read. */
#ifndef UB_SIGNAL_H
#define UB_SIGNAL_H

#include "base/job.h"
#include "chain/rows.h"
#include "prepare/packer.h"

/* Each row is preceded by UNBRAID_MAX_ORDER steps of history, so any lag can be read in place. */
typedef struct {
    ub_arena arena; /* holds only what is not borrowed from another signal */
    ub_timeline timeline;
    size_t rows;
    size_t stride;     /* floats between rows */
    float *values;     /* step 0 of row 0 */
    size_t unheld;     /* the steps at the lanes' ends that `values` lacks */
    ub_packer *packer; /* gives those */
} ub_signal;

static inline size_t ub_signal_held(const ub_signal *signal) {
    return signal->timeline.steps - signal->unheld;
}

/* Some steps of all rows, from `first` on, which is negative in the history: in place, or in
 * `room`. That has rows `stride` apart, and may be NULL if all steps are held. */
ub_rows ub_signal_read(const ub_signal *signal, size_t worker, ptrdiff_t first, size_t steps,
                       float *room, size_t stride);

/* These two reach only the steps that are held. */
static inline float *ub_signal_row(const ub_signal *signal, size_t row) {
    return signal->values + row * signal->stride;
}

static inline ub_rows ub_signal_rows(const ub_signal *signal) {
    return (ub_rows){signal->values, (ptrdiff_t)signal->stride, signal->rows};
}

/* Gives a signal that has its timeline this many rows of zeros. Check its arena. */
void ub_signal_allocate(ub_signal *signal, size_t rows);

/* Borrows some rows of a signal that is held whole. */
ub_signal ub_signal_view(const ub_signal *signal, size_t first_row, size_t rows);

/* Frees what a signal owns. The functions below leave a signal fit for this, even on failure. */
void ub_signal_free(ub_signal *signal);

/* The signal is matrix (x - mean), over the samples that are not skipped. */
typedef struct {
    const uint8_t *starts, *skipped; /* see ub_timeline_create */
    const double *mean;
    const double *matrix; /* rows x channels. Channels whose column is zero may hold anything */
    size_t rows;
    bool whole; /* it must be held whole, whatever the allowance */
} ub_packing;

/* The recording must last as long as the signal. */
unbraid_status ub_signal_pack(ub_job *job, const unbraid_data *data, const ub_packing *packing,
                              ub_signal *signal);

/* Fills the ages and the held steps of a signal that has room for them. */
void ub_signal_fill(ub_pool *pool, const ub_packer *packer, const ub_signal *signal);

/* Borrows about `samples` samples at the start of the lanes, or all if they are not many more; but
 * only those that are held. Check the view's arena. */
ub_signal ub_signal_start(const ub_signal *signal, size_t samples);

/* What is computed from a signal and kept beside it may take this many floats: 24 MB. */
enum { UB_SPARE_VALUES = 6 << 20 };

/* A new signal, matrix (rows x signal->rows) times this one, over as much of the start of each lane
 * as UB_SPARE_VALUES allows. It may borrow the timeline. */
unbraid_status ub_signal_mix(ub_job *job, const ub_signal *signal, const double *matrix,
                             size_t rows, ub_signal *mixed);

/* The same in place and in full, for no more rows than the signal has. */
unbraid_status ub_signal_transform(ub_job *job, ub_signal *signal, const double *matrix,
                                   size_t rows);

/* Second moments about zero (rows x rows), in double, of a signal that is held whole. */
unbraid_status ub_signal_covariance(ub_job *job, const ub_signal *signal, double *covariance);

/* Makes a signal that is held whole white, by the inverse root of its covariance, which turns the
 * rows least. `sphere` (rows x rows) receives that. A signal that has lost a direction is left
 * without samples instead. */
unbraid_status ub_signal_whiten(ub_job *job, ub_signal *signal, double *sphere);

/* Refreshes a row's history after its values have changed. */
void ub_signal_fill_history(const ub_signal *signal, size_t row);

/* result = matrix (count x rows.count) times a block's rows and their warm-up steps. Both point at
 * the block's first step, with room before it. */
void ub_project_block(ub_rows rows, ub_block block, const float *matrix, size_t count,
                      float *result, size_t stride);

#endif
