/* EEGLAB datasets: a MAT file with the fields of the EEG struct, and perhaps a data file. */
#ifndef UB_EEGLAB_H
#define UB_EEGLAB_H

#include "mat/mat.h"

/* The struct that is a dataset, or NULL. Since EEGLAB 2021 that is the file itself. */
ub_mat_value *ub_find_eeglab(ub_mat_value *root);

unbraid_status ub_read_eeglab(const ub_input *input, ub_mat_value *dataset);

unbraid_status ub_write_eeglab(ub_writer *writer);

#endif
