#include "fit/unmixed.h"

#include <string.h>

#include "fit/choose.h"
#include "fit/count.h"
#include "fit/explain.h"
#include "fit/linear.h"
#include "fit/robust.h"
#include "fit/slow.h"
#include "model/finish.h"
#include "unmix/convert.h"
#include "unmix/decode.h"
#include "unmix/leakage.h"
#include "unmix/leftovers.h"

/* Fewer samples than this to a lane are too few to show how an estimate scatters. */
enum { LEAST_LANE = 4 };

typedef struct {
    ub_prepared prepared;
    ub_problem problem;
    ub_linear_fit fit;
} fitting;

/* A model of the prepared signal. */
static unbraid_status make_model(ub_job *job, fitting *work, const ub_choice *choice,
                                 unbraid_model **made) {
    const ub_linear_fit *fit = &work->fit;
    const size_t n = fit->n;
    unbraid_model *model = *made = ub_model_create(
        ub_shares_chain(fit) ? UNBRAID_MODEL_COUPLED : UNBRAID_MODEL_INDEPENDENT, n, n);
    if (model == NULL) {
        return UB_NO_MEMORY(job->error);
    }
    memcpy(model->unmixing, fit->unmixing, n * n * sizeof(double));
    ub_groups_to_model(fit->group, fit->groups, model);
    if (fit->held.states && model->covariances != NULL) {
        memcpy(model->covariances, job->settings.init->covariances,
               model->shared_chain.states * n * n * sizeof(double));
    }
    model->fit.algorithm = UNBRAID_ALGORITHM_EM;
    model->fit.noise_corrected = fit->noise_corrected;
    ub_trace_record(&fit->trace, model);
    /* An estimate that is still on its way has an error that no scatter shows. */
    const bool settled = fit->trace.outcome != UNBRAID_INTERRUPTED && fit->trace.iterations > 0;
    const bool predictable =
        fit->leakage != NULL && settled && work->prepared.signal.timeline.steps >= LEAST_LANE;
    const size_t mixed = predictable ? ub_record_leakage(fit->leakage, model) : 0;
    if (ub_model_arena(model)->failed) {
        return UB_NO_MEMORY(job->error);
    }
    ub_explain_fit(&work->problem, fit, choice, mixed, &work->prepared.notes);
    return UNBRAID_OK;
}

/* A common envelope misleads a witness, and so does any nuisance that reaches past the ends. */
static bool may_part_leftovers(const ub_choice *choice, const ub_linear_fit *fit) {
    bool misled = choice->averaged || ub_shares_chain(fit);
    for (ub_nuisance nuisance = UB_LOUD_ENDS + 1; nuisance < UB_NUISANCES; nuisance++) {
        misled = misled || choice->misled[nuisance];
    }
    return choice->coloured && !choice->asymmetric && fit->leakage != NULL && !misled &&
           !choice->confirmed;
}

static unbraid_status fit(ub_job *job, const unbraid_data *data, fitting *work,
                          unbraid_model **model) {
    const unbraid_settings *settings = &job->settings;
    ub_choice choice = {0};
    UB_TRY(ub_prepare(job, data, &work->prepared));
    UB_TRY(settings->sources == UNBRAID_AUTO ? ub_drop_noise(job, &work->prepared) : UNBRAID_OK);
    UB_TRY(ub_problem_open(job, &work->prepared, &work->problem));
    UB_TRY(ub_choose_fit(&work->problem, &work->fit, &choice));
    UB_TRY(ub_try_means(&work->problem, &work->fit, &choice));
    UB_TRY(choice.averaged ? UNBRAID_OK : ub_resist_nuisances(&work->problem, &work->fit, &choice));
    UB_TRY(may_part_leftovers(&choice, &work->fit) ? ub_part_leftovers(&work->problem, &work->fit)
                                                   : UNBRAID_OK);
    UB_TRY(ub_doubt_trends(&work->problem, &work->fit, &choice));
    UB_TRY(make_model(job, work, &choice, model));
    UB_TRY(ub_decode_likelihood(job, &work->prepared.signal, *model));
    UB_TRY(ub_prepared_restore(job, &work->prepared, *model));
    if (settings->state_counts > 1 && settings->init == NULL) {
        ub_model_order_by_states(*model, settings->states);
    }
    return UNBRAID_OK;
}

unbraid_status ub_unmixed_fit(ub_job *job, const unbraid_data *data, unbraid_model **model) {
    fitting work = {0};
    const unbraid_status status = fit(job, data, &work, model);
    ub_release(&work.fit.arena);
    ub_problem_free(&work.problem);
    ub_prepared_free(&work.prepared);
    return status;
}

unbraid_status ub_unmixed_apply(ub_job *job, const unbraid_model *model, const unbraid_data *data,
                                const unbraid_outputs *outputs) {
    if (outputs->sources.values != NULL) {
        UB_TRY(ub_unmix(job, model, data, outputs->sources));
    }
    const bool decodes = outputs->states != NULL || outputs->posteriors.values != NULL ||
                         outputs->log_likelihood != NULL;
    return decodes ? ub_decode(job, model, data, outputs) : UNBRAID_OK;
}
