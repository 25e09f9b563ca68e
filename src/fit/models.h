/* The table of models. A new model is a folder, and a row in models.c. */
#ifndef UB_MODELS_H
#define UB_MODELS_H

#include "base/job.h"

/* The data, the job's settings and any model have been checked, and agree with each other. */
typedef struct {
    const char *name; /* in the model file and on the command line */

    unbraid_status (*fit)(ub_job *job, const unbraid_data *data, unbraid_model **model);

    /* Fills what `outputs` asks for. */
    unbraid_status (*apply)(ub_job *job, const unbraid_model *model, const unbraid_data *data,
                            const unbraid_outputs *outputs);

    /* Fills `cleaned` with the data less the flagged sources. */
    unbraid_status (*clean)(ub_job *job, const unbraid_model *model, const unbraid_data *data,
                            const bool *remove, unbraid_buffer cleaned);
} ub_model_type;

/* NULL past the last kind. UNBRAID_MODEL_AUTO only fits. */
const ub_model_type *ub_model_type_of(unbraid_kind kind);

#endif
