/* EEGLAB datasets: a MAT file with the fields of the EEG struct, and perhaps a data file. */
#ifndef UB_EEGLAB_H
#define UB_EEGLAB_H

#include "arrays/mat.h"

/* Whether the file holds a dataset. `*dataset` is its struct, or NULL where the fields are
 * variables of their own, as since EEGLAB 2021. */
bool ub_find_eeglab(const ub_mat *mat, matvar_t **dataset);

unbraid_status ub_read_eeglab(const ub_mat *mat, matvar_t *dataset);

#endif
