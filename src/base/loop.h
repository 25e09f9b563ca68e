/* The one iteration loop: stopping, progress and the record of a fit. */
#ifndef UB_LOOP_H
#define UB_LOOP_H

#include "base/job.h"

/* What one iteration achieved. */
typedef struct {
    double objective; /* nats per sample, with priors */
    double movement;  /* how far the estimate moved, in its own standard errors */
    bool stalled;     /* no step could be taken, and the estimate is as before */
} ub_step;

typedef unbraid_status (*ub_stepper)(void *state, ub_step *step);

enum { UB_HISTORY_LIMIT = 2000 };

/* Starts as {0}, and grows over all the loops that it is given to. */
typedef struct {
    unbraid_outcome outcome; /* of the last loop */
    size_t iterations;
    double history[UB_HISTORY_LIMIT]; /* the first objectives */
} ub_trace;

typedef struct {
    const char *stage;
    size_t limit;     /* iterations, with those already in the trace */
    double tolerance; /* converged when the movement is below it... */
    size_t patience;  /* ...in this many more iterations in a row */
    double from, to;  /* this loop's part of the progress bar */
} ub_loop;

/* The same loop with the user's iteration limit and tolerance, where given. */
ub_loop ub_loop_as_asked(ub_loop loop, const unbraid_settings *settings);

/* `job` is NULL in a worker thread, and `trace` where no record is wanted. An interrupted job
 * takes no step. */
unbraid_status ub_iterate(ub_job *job, ub_loop loop, ub_stepper stepper, void *state,
                          ub_trace *trace);

/* Copies the outcome, iterations and history into the model. Check its arena. */
void ub_trace_record(const ub_trace *trace, unbraid_model *model);

#endif
