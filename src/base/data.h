/* Reading a caller's array, whatever its type and strides. */
#ifndef UB_DATA_H
#define UB_DATA_H

#include "base/status.h"

/* Checks sizes, limits and segments. The functions below take checked data. */
unbraid_status ub_data_check(const unbraid_data *data, unbraid_error *error);

/* Fills `rows` (count x channels) with the samples from `first` on. */
void ub_data_read(const unbraid_data *data, size_t first, size_t count, double *rows);

/* Sets or clears starts[t] (samples) by whether a segment begins at t. */
void ub_data_segment_starts(const unbraid_data *data, uint8_t *starts);

/* Checks that a buffer with memory has a floating-point type. */
unbraid_status ub_buffer_check(unbraid_buffer buffer, unbraid_error *error);

/* Stores `count` values from element `first` on. */
void ub_buffer_write(unbraid_buffer buffer, size_t first, size_t count, const double *values);

#endif
