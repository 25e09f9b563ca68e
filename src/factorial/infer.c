#include "factorial/infer.h"

#include <math.h>

#include "factorial/joint/exact.h"
#include "factorial/mean_field/mean_field.h"

/* Mean field has settled when a sweep gains fewer nats than this for each value of each source. */
static const double SETTLED_GAIN = 1e-5;
enum { MOST_SWEEPS = 200 };

static unbraid_status check_likelihood(double log_likelihood, unbraid_error *error) {
    return isfinite(log_likelihood)
               ? UNBRAID_OK
               : UB_FAIL(error, UNBRAID_NUMERICAL, "the model gives the data no likelihood");
}

/* The path takes a pass of its own, which begins with the overlap that the first one needed. */
static unbraid_status infer_jointly(ub_job *job, ub_arena *arena, const ub_method *method,
                                    const ub_estimate *estimate, ub_decoded decoded,
                                    double *log_likelihood) {
    const bool path_alone = decoded.path != NULL && decoded.sources == NULL &&
                            decoded.posteriors == NULL && log_likelihood == NULL;
    const ub_decoded passes[] = {{.sources = decoded.sources, .posteriors = decoded.posteriors},
                                 {.path = decoded.path}};
    ub_joint joint;
    ub_joint_create(arena, method->pool, method->observed, estimate, &joint);
    UB_TRY(arena->failed ? UB_NO_MEMORY(method->error) : UNBRAID_OK);
    size_t overlap = 0;
    for (size_t i = path_alone; i < (decoded.path != NULL ? 2 : 1); i++) {
        ub_exact exact = {.joint = &joint, .job = job, .error = method->error, .overlap = overlap};
        ub_statistics result = {0};
        const unbraid_status status = ub_exact_pass(&exact, estimate, &result, passes[i]);
        ub_release(&exact.arena);
        UB_TRY(status);
        UB_TRY(check_likelihood(result.log_likelihood, method->error));
        if (i == 0 && log_likelihood != NULL) {
            *log_likelihood = result.log_likelihood;
        }
        overlap = exact.overlap;
    }
    return UNBRAID_OK;
}

static unbraid_status infer_by_source(ub_job *job, ub_arena *arena, const ub_method *method,
                                      const ub_estimate *estimate, ub_decoded decoded,
                                      double *log_likelihood) {
    const double settled = SETTLED_GAIN * (double)(method->observed->samples * estimate->sources);
    ub_mean_field_request request = {.algorithm = UNBRAID_ALGORITHM_MEAN_FIELD};
    ub_mean_field field =
        ub_mean_field_create(arena, method->pool, method->observed, estimate, 0, method->error);
    ub_statistics expected = ub_statistics_create(arena, estimate);
    field.job = job;
    UB_TRY(arena->failed ? UB_NO_MEMORY(method->error)
                         : ub_mean_field_start(&field, estimate, &expected));
    double before = -INFINITY;
    for (size_t i = 0; i < MOST_SWEEPS; i++) {
        UB_TRY(ub_job_checkpoint(job, "decoding", 1 - 6.0 / (double)(10 + i)));
        UB_TRY(ub_mean_field_sweep(&field, estimate, request, &expected));
        if (!(expected.log_likelihood > before + settled)) {
            break;
        }
        before = expected.log_likelihood;
    }
    request.decoded = decoded;
    UB_TRY(ub_mean_field_sweep(&field, estimate, request, &expected));
    UB_TRY(ub_job_checkpoint(job, "decoding", 1));
    if (log_likelihood != NULL) {
        *log_likelihood = expected.log_likelihood;
    }
    return check_likelihood(expected.log_likelihood, method->error);
}

unbraid_status ub_infer(ub_job *job, const ub_method *method, const ub_estimate *estimate,
                        ub_decoded decoded, double *log_likelihood) {
    ub_arena arena = {0};
    const unbraid_status status = (method->joint ? infer_jointly : infer_by_source)(
        job, &arena, method, estimate, decoded, log_likelihood);
    ub_release(&arena);
    return status;
}
