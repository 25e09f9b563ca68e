/* Reading a caller's array, whatever its type and strides. */
#ifndef UB_DATA_H
#define UB_DATA_H

#include <stdatomic.h>

#include "base/status.h"

/* Checks sizes, limits and segments. The functions below take checked data. */
unbraid_status ub_data_check(const unbraid_data *data, unbraid_error *error);

/* A caller's recording, behind a `read` that never fails: from the first failure on it gives zeros,
 * so that work in hand can wind up. */
typedef struct {
    unbraid_data data;
    const unbraid_data *original;
    atomic_size_t failure; /* 1 + the sample at which a read failed, or 0 */
} ub_watch;

/* Returns what to read in the place of `data`, which may be NULL. The watch must stay where it is.
 */
const unbraid_data *ub_watch_data(ub_watch *watch, const unbraid_data *data);

/* UNBRAID_READ_FAILED if a read has failed, and else `status`. */
unbraid_status ub_watch_result(const ub_watch *watch, unbraid_status status, unbraid_error *error);

/* Fills `rows` (count x channels) with the samples from `first` on. */
void ub_data_read(const unbraid_data *data, size_t first, size_t count, double *rows);

/* The same, in place if they are stored that way, and else in `room`. */
const double *ub_data_view(const unbraid_data *data, size_t first, size_t count, double *room);

/* Sets or clears starts[t] (samples) by whether a segment begins at t. */
void ub_data_segment_starts(const unbraid_data *data, uint8_t *starts);

/* Checks that a buffer with memory has a floating-point type. */
unbraid_status ub_buffer_check(unbraid_buffer buffer, unbraid_error *error);

/* Stores `count` values from element `first` on. */
void ub_buffer_write(unbraid_buffer buffer, size_t first, size_t count, const double *values);

#endif
