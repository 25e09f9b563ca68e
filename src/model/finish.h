/* A model's fixed form: the scale, sign and order of its sources, and the order of their states. */
#ifndef UB_FINISH_H
#define UB_FINISH_H

#include "model/model.h"

/* Fills fit.variance_share from the standard deviations of the sources and of the channels. Then,
 * unless `as_given`: each source gets unit variance and the sign that makes its strongest channel
 * positive, sources go by falling share, and states by rising mean or, where they differ more in
 * that, by rising variance. Also reports a failure of the model's arena. */
unbraid_status ub_model_finish(unbraid_model *model, const double *source_deviations,
                               const double *channel_deviations, bool as_given,
                               unbraid_error *error);

/* Puts the sources in the order of a list of their numbers of states. Check the model's arena. */
void ub_model_order_by_states(unbraid_model *model, const int *states);

#endif
