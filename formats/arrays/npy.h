/* NumPy's NPY and NPZ files. */
#ifndef UB_NPY_H
#define UB_NPY_H

#include "arrays/array.h"
#include "writer.h"

typedef struct {
    ub_array array;
    char kind;         /* NumPy's: 'f', 'i', 'u' or 'b' for real numbers, 'U' for text... */
    size_t item_bytes; /* 0 for types that are not read */
    size_t offset;     /* of the values */
} ub_npy;

/* Parses the header at the start of `bytes`. */
unbraid_status ub_parse_npy(const ub_input *input, ub_bytes bytes, ub_npy *npy);

/* Points the array at its values, if `bytes` holds them all. */
unbraid_status ub_locate_npy(const ub_input *input, ub_bytes bytes, ub_npy *npy);

unbraid_status ub_read_npy(const ub_input *input);
unbraid_status ub_read_npz(const ub_input *input);
unbraid_status ub_write_npy(ub_writer *writer);

/* Writes the header of a table whose packed rows the caller appends. */
void ub_begin_npy(ub_staged *file, unbraid_type type, size_t rows, size_t columns);

#endif
