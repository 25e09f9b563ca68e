#include "base/loop.h"

#include <math.h>

#include "model/model.h"

ub_loop ub_loop_as_asked(ub_loop loop, const unbraid_settings *settings) {
    if (settings->iterations != UNBRAID_AUTO) {
        loop.limit = (size_t)settings->iterations;
    }
    if (settings->tolerance != UNBRAID_AUTO) {
        loop.tolerance = settings->tolerance;
    }
    return loop;
}

/* Movement falls about geometrically, so its logarithm measures the way to the tolerance. */
static double fraction_done(ub_loop loop, size_t iterations, double first, double latest) {
    double done = (double)iterations / (double)loop.limit;
    if (loop.tolerance > 0 && first > loop.tolerance && latest > 0) {
        done = fmax(done, log(first / latest) / log(first / loop.tolerance));
    }
    return loop.from + (loop.to - loop.from) * fmin(done, 1);
}

unbraid_status ub_iterate(ub_job *job, ub_loop loop, ub_stepper stepper, void *state,
                          ub_trace *trace) {
    size_t iterations = trace != NULL ? trace->iterations : 0;
    size_t calm = 0;
    double first_movement = 0;
    unbraid_outcome outcome = UNBRAID_ITERATION_LIMIT;
    while (iterations < loop.limit && outcome == UNBRAID_ITERATION_LIMIT &&
           !(job != NULL && job->interrupted)) {
        ub_step step = {0};
        UB_TRY(stepper(state, &step));
        if (trace != NULL && iterations < UB_HISTORY_LIMIT) {
            trace->history[iterations] = step.objective;
        }
        iterations++;
        first_movement = fmax(first_movement, step.movement);
        calm = step.movement < loop.tolerance ? calm + 1 : 0;
        if (calm > loop.patience || (calm > 0 && step.stalled)) {
            outcome = UNBRAID_CONVERGED;
        } else if (step.stalled && loop.tolerance > 0) {
            outcome = UNBRAID_STALLED;
        }
        if (job != NULL) {
            ub_job_continues(job, loop.stage, iterations,
                             fraction_done(loop, iterations, first_movement, step.movement),
                             step.objective);
        }
    }
    if (trace != NULL) {
        trace->iterations = iterations;
        trace->outcome = job != NULL && job->interrupted ? UNBRAID_INTERRUPTED : outcome;
    }
    return UNBRAID_OK;
}

void ub_trace_record(const ub_trace *trace, unbraid_model *model) {
    model->fit.outcome = trace->outcome;
    model->fit.iterations = trace->iterations;
    model->fit.history_length = ub_min(trace->iterations, UB_HISTORY_LIMIT);
    model->fit.history =
        UB_COPY(ub_model_arena(model), trace->history, model->fit.history_length, double);
}
