/* Whether a model is consistent. Messages name fields as the model file does. */
#ifndef UB_CHECK_H
#define UB_CHECK_H

#include "base/status.h"

/* How far from 1 probabilities may sum. */
#define UB_SUM_TOLERANCE 1e-5

typedef enum { UB_ANY_SIGN, UB_POSITIVE, UB_NOT_NEGATIVE } ub_sign_rule;

/* `rows` is 0 for a vector. */
typedef struct {
    const char *owner; /* such as "sources[2].", or "" */
    const char *name;
    const double *values;
    size_t rows;
    size_t columns;
} ub_named_array;

/* Checks that the values are finite, and of the right sign. */
unbraid_status ub_check_values(ub_named_array array, ub_sign_rule rule, bool required,
                               unbraid_error *error);

/* Checks the parts that are there. `complete` also demands all that unbraid_apply needs: a kind,
 * the mean, both matrices, every array of every source, and the noise covariance (`factorial`) or
 * the shared chain and its covariances (`coupled`). Uses BLAS, so call it inside a job. */
unbraid_status ub_model_check(const unbraid_model *model, bool complete, unbraid_error *error);

/* Checks that a model is complete, and has the channels of a checked recording. */
unbraid_status ub_model_check_use(const unbraid_model *model, const unbraid_data *data,
                                  unbraid_error *error);

/* Derives the mixing or unmixing matrix if only the other is there. Call it inside a job. */
unbraid_status ub_model_derive_inverse(unbraid_model *model, unbraid_error *error);

#endif
