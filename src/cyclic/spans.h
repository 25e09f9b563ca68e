/* Running a task on each excerpt of a recording. */
#ifndef UB_SPANS_H
#define UB_SPANS_H

#include "base/job.h"
#include "cyclic/excerpt.h"

/* Slower sampling misses a QRS complex. Faster sampling, or more channels, would make an excerpt
 * too large for each worker to hold several copies of. */
#define UB_LEAST_RATE_HZ 50.0
#define UB_MOST_VALUES_PER_SECOND 2e6

/* Checks the recording against the model's limits. */
unbraid_status ub_cyclic_check_data(const unbraid_data *data, unbraid_error *error);

static inline bool ub_span_is_short(ub_span span, double rate) {
    return (double)span.samples < UB_SHORTEST_SECONDS * rate;
}

/* `pool` is the job's if there is one task, and else NULL. The arena is released after the task,
 * which fails with UNBRAID_NO_MEMORY or UNBRAID_NUMERICAL. */
typedef unbraid_status (*ub_span_task)(void *context, size_t index, ub_pool *pool, ub_arena *arena);

/* Runs tasks 0 to count - 1 in rounds, with progress between them, until the job is interrupted.
 * At least one round is run. */
unbraid_status ub_for_spans(ub_job *job, const char *stage, size_t count, ub_span_task task,
                            void *context);

#endif
