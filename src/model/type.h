/* What the library needs of a model. A new model is a folder, and a row in fit/models.c. */
#ifndef UB_TYPE_H
#define UB_TYPE_H

#include "base/job.h"
#include "base/random.h"
#include "model/json.h"
#include "model/json_writer.h"

/* A model file being read. Its sizes are known as far as the common fields have told them. */
typedef struct {
    unbraid_model *model;
    ub_json_object top;
    ub_json_axis channels;
    ub_json_axis sources;
} ub_model_file;

/* The fields of a model that has no mixing matrix. The kind, sizes, names, any unbraid_source,
 * the rate, high-pass, mean and fit are common to all models, and are not the business of these. */
typedef struct {
    /* Takes its fields out of `file->top`, which keeps any failure. */
    void (*read)(ub_model_file *file);
    void (*write)(ub_json_writer *out, const unbraid_model *model);

    /* As ub_model_check. */
    unbraid_status (*check)(const unbraid_model *model, bool complete, unbraid_error *error);
} ub_own_fields;

/* Settings that a model may have no use for. */
typedef enum {
    UB_SETTING_STATES = 1,
    UB_SETTING_ORDER = 2,
    UB_SETTING_ITERATIONS = 4,
    UB_SETTING_TOLERANCE = 8,
    UB_SETTING_RESTARTS = 16,
    UB_SETTING_HIGHPASS = 32,
    UB_SETTING_NOISE_CORRECTION = 64,
    UB_SETTING_INIT = 128,
    UB_SETTING_FIX = 256
} ub_setting;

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

    /* Fills `kept` with the flagged sources alone. NULL where that is to remove the others. */
    unbraid_status (*keep)(ub_job *job, const unbraid_model *model, const unbraid_data *data,
                           const bool *keep, unbraid_buffer kept);

    /* Optional: see unbraid_model_margin. */
    size_t (*margin)(const unbraid_model *model);

    /* Optional, for a model with its own fields. `preset` fills one from ub_model_create. `sample`
     * adds each channel's sum and sum of squares, without mean or noise, to any `moments`. */
    unbraid_status (*preset)(unbraid_model *model, ub_random *random, unbraid_error *error);
    unbraid_status (*sample)(ub_job *job, const unbraid_model *model, size_t samples,
                             const unbraid_draw *draw, double *moments);

    const ub_own_fields *own_fields; /* NULL for a matrix and a list of unbraid_source */
    unsigned refuses;                /* ub_setting flags: to give one of these is an error */
    bool underdetermined;            /* it takes more sources than channels */
} ub_model_type;

/* NULL past the last kind. UNBRAID_MODEL_AUTO only fits. */
const ub_model_type *ub_model_type_of(unbraid_kind kind);

#endif
