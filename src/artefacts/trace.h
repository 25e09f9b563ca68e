/* A signal over a whole recording, and the sources of a model as such, one at a time. */
#ifndef UB_TRACE_H
#define UB_TRACE_H

#include "base/job.h"
#include "report/measure/stretch.h"

typedef struct {
    size_t samples;
    double rate;    /* Hz */
    double *values; /* anything where hidden */
    uint8_t *marks; /* UB_BEGINS and UB_HIDDEN */
} ub_trace;

/* Shown samples of one segment, with no gap among them. */
typedef struct {
    size_t first, length;
} ub_run;

/* Moves on to the next run, from {0}. False after the last. */
bool ub_next_run(const ub_trace *trace, ub_run *run);

/* One column of a packed array, with `marks` and its own missing values hidden. Check the arena. */
ub_trace ub_trace_of_column(ub_arena *arena, const double *column, size_t stride, size_t samples,
                            double rate, const uint8_t *marks);

/* Means of neighbouring samples, at `rate` Hz or up to twice that. Check the arena. */
ub_trace ub_trace_thinned(ub_arena *arena, const ub_trace *trace, double rate);

/* What lies between two frequencies in Hz, with no delay, and 0 where hidden. It shares the marks.
 * Check the arena. */
ub_trace ub_trace_band(ub_arena *arena, const ub_trace *trace, double low, double high);

/* Runs on a worker, and may change the trace. `rank` counts the chosen sources. */
typedef unbraid_status (*ub_source_task)(void *context, size_t source, size_t rank, ub_trace *trace,
                                         ub_arena *scratch, unbraid_error *error);

typedef struct {
    const unbraid_model *model;
    const unbraid_data *data;
    const bool *chosen;   /* sources; NULL for all */
    const uint8_t *marks; /* samples */
    const char *stage;
} ub_source_walk;

/* Hands each chosen source to `task`. */
unbraid_status ub_each_source(ub_job *job, const ub_source_walk *walk, ub_source_task task,
                              void *context);

/* Checks that a model suits the data, and has a pattern for each source. */
unbraid_status ub_check_patterns(const unbraid_model *model, const unbraid_data *data,
                                 unbraid_error *error);

/* The data's rate or else the model's, in Hz; 0 if neither is known. */
static inline double ub_rate_of(const unbraid_model *model, const unbraid_data *data) {
    return data->rate > 0 ? data->rate : model->rate;
}

#endif
