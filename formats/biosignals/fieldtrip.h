/* FieldTrip's raw data: a struct with `label`, `fsample` and `trial`, in a MAT file. */
#ifndef UB_FIELDTRIP_H
#define UB_FIELDTRIP_H

#include "mat/mat.h"

bool ub_is_fieldtrip(ub_mat_value *value);

unbraid_status ub_read_fieldtrip(const ub_input *input, ub_mat_value *data);

#endif
