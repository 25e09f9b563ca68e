/* A first pass over an output, for the formats that store whole numbers or single precision. */
#ifndef UB_SURVEY_H
#define UB_SURVEY_H

#include "writer.h"

typedef struct {
    double low; /* of the finite values; both 0 if there are none */
    double high;
    size_t missing; /* NaN and infinite values */
    double step;    /* all values are offset + k step: the input's levels, or decimals; else 0 */
    double offset;
    bool input_levels; /* it is the former */
    bool single;       /* float32 holds every value exactly */
    double movement;   /* the typical change from one sample to the next, among those that change */
} ub_range;

/* Gives one range for each column. Call ub_prepare_blocks first. */
unbraid_status ub_survey(ub_writer *writer, ub_range **ranges);

/* Whether values that are moved by this much still tell their level, so that nothing is lost. */
static inline bool ub_keeps_levels(const ub_range *range, double shift) {
    return shift <= range->step / 4;
}

/* Fails if a column must not be rounded to this step: it is to be kept exactly, or the step would
 * swamp it. `instead` names better formats. */
unbraid_status ub_allow_rounding(const ub_writer *writer, size_t column, const ub_range *range,
                                 double step, const char *instead);

/* The nearest whole number, for sizes under 2^51, without a call. */
static inline double ub_nearest(double value) {
    return (value + 0x1.8p52) - 0x1.8p52;
}

#endif
