/* A first look at each channel, from a few samples spread over the recording. */
#ifndef UB_SURVEY_H
#define UB_SURVEY_H

#include "base/job.h"

typedef struct {
    bool absent;     /* mostly missing where other channels are not */
    double centre;   /* the median */
    double spread;   /* a standard deviation that ignores the outer 1% on each side; may be 0 */
    double step;     /* of the grid that the values lie on, or 0 */
    double epsilon;  /* the relative spacing of the floating-point type that holds them */
    double rails[2]; /* the lowest and highest value where the channel clips, else NaN */
    bool discrete;   /* it takes only a few values */
    double rest;     /* a value that it often keeps while other channels move, else NaN */
    bool monotonic;  /* it only rises or only falls, through many values */
} ub_channel_survey;

unbraid_status ub_survey_channels(ub_job *job, const unbraid_data *data,
                                  ub_channel_survey *channels);

#endif
