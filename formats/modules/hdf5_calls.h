/* The part of hdf5 that is used. */
#ifndef UB_HDF5_CALLS_H
#define UB_HDF5_CALLS_H

#define H5Dread_chunk_vers 1 /* HDF5 2 would give it another argument */
#include <hdf5.h>

#include "modules/table.h"

/* clang-format off */
#define UB_HDF5_CALLS(CALL) \
    CALL(H5Eset_auto2) CALL(H5Fopen) CALL(H5Fclose) CALL(H5Oopen) CALL(H5Oclose) CALL(H5Iget_type) \
    CALL(H5Gget_info) CALL(H5Lget_name_by_idx) CALL(H5Rdereference2) CALL(H5Dget_space) \
    CALL(H5Dget_type) CALL(H5Dread) CALL(H5Sget_simple_extent_ndims) \
    CALL(H5Sget_simple_extent_dims) CALL(H5Sclose) CALL(H5Tget_class) CALL(H5Tget_size) \
    CALL(H5Tget_sign) CALL(H5Tget_order) CALL(H5Tis_variable_str) CALL(H5Tclose) CALL(H5Aexists) \
    CALL(H5Aopen) CALL(H5Aget_type) CALL(H5Aget_storage_size) CALL(H5Aread) CALL(H5Aclose) \
    CALL(H5Dget_create_plist) CALL(H5Pget_layout) CALL(H5Pget_chunk) CALL(H5Pget_nfilters) \
    CALL(H5Pget_filter2) CALL(H5Pclose) CALL(H5Dget_chunk_storage_size) CALL(H5Dread_chunk) \
    CALL(H5Dget_storage_size)
/* clang-format on */

typedef struct {
    UB_HDF5_CALLS(UB_CALL_FIELD)
} ub_hdf5;

#endif
