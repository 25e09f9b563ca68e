#include "modules/hdf5_calls.h"

UB_MODULE(ub_hdf5, UB_HDF5_CALLS);
