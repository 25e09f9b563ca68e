/* The compressed datasets of MAT 7.3, inflated on several threads. */
#ifndef UB_CHUNKS_H
#define UB_CHUNKS_H

#include "arrays/array.h"
#include "modules/hdf5_calls.h"

typedef enum { UB_INFLATED, UB_LEFT_TO_HDF5, UB_DAMAGED_CHUNK } ub_inflation;

/* Fills `values` with a dataset of the array's shape and type, if all of it lies in deflated
 * chunks. */
ub_inflation ub_inflate_chunks(const ub_hdf5 *api, hid_t id, const ub_array *array, ub_pool *pool,
                               char *values);

#endif
