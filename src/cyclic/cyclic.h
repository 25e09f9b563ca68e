/* The cyclic model: sources that repeat, such as hearts. docs/cyclic.md has the method.
 *
 * Read in this order: excerpt (conditioning), background (the noise), match (the evidence for a
 * beat), cycle and follow (the chain), search, waveform, hearts (all sources), then fit and apply.
 */
#ifndef UB_CYCLIC_H
#define UB_CYCLIC_H

#include "model/type.h"

unbraid_status ub_cyclic_fit(ub_job *job, const unbraid_data *data, unbraid_model **model);
unbraid_status ub_cyclic_apply(ub_job *job, const unbraid_model *model, const unbraid_data *data,
                               const unbraid_outputs *outputs);
unbraid_status ub_cyclic_clean(ub_job *job, const unbraid_model *model, const unbraid_data *data,
                               const bool *remove, unbraid_buffer cleaned);
unbraid_status ub_cyclic_keep(ub_job *job, const unbraid_model *model, const unbraid_data *data,
                              const bool *keep, unbraid_buffer kept);

extern const ub_own_fields ub_cyclic_fields;

#endif
