/* Drawing a recording that need not fit in memory. */
#ifndef UB_SAMPLE_H
#define UB_SAMPLE_H

#include "base/status.h"

/* Some samples of a draw, laid out as in unbraid_draw. */
typedef struct {
    size_t first, count;
    const double *mixture, *sources;
    const int16_t *states;
} ub_drawn_rows;

/* Gets the rows in order and one call at a time, but on any thread. A failure ends the draw. */
typedef unbraid_status (*ub_row_sink)(void *context, const ub_drawn_rows *rows,
                                      unbraid_error *error);

/* Gives `sink` what unbraid_sample would store. A room is drawn whole, and comes in one call. */
unbraid_status ub_sample_in_order(const unbraid_model *model, size_t samples,
                                  const unbraid_settings *settings, ub_row_sink sink, void *context,
                                  unbraid_error *error);

#endif
