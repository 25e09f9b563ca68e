/* A fit under `--model coupled`, and its choice of form. */
#include <math.h>

#include "coupled/dependence.h"
#include "coupled/given.h"

/* Sensor noise also makes innovations correlate, and the likelihood then prefers the full form,
 * which gives up all that variance profiles say. So the full form must first show a kind of
 * correlation that noise cannot cause. */
static unbraid_status weigh_full_form(ub_job *job, ub_prepared *prepared, const ub_opening *opening,
                                      ub_coupled_draft *draft) {
    const ub_signal *subset = &opening->subset;
    ub_dependence found = {.correlation_test = INFINITY};
    if (!ub_is_asymmetric(opening)) {
        UB_TRY(ub_test_dependence(job, subset, &draft->coupling, &found));
    }
    ub_coupled_draft full = {0};
    unbraid_status status = UNBRAID_OK;
    if (found.correlation_test > UB_CORRELATED || subset->rows <= UB_SOURCES_THAT_HIDE) {
        status = ub_coupled_draft_form(job, prepared, opening, true, NULL, &full);
        if (status == UNBRAID_OK && found.correlation_test <= UB_CORRELATED) {
            status = ub_test_dependence(job, subset, &full.coupling, &found);
        }
    }
    if (found.correlation_test > UB_CORRELATED) {
        ub_note(&prepared->notes, "Chose %s covariances: by BIC they lead by %.3f nats a sample.",
                full.score > draft->score ? "full" : "diagonal", fabs(full.score - draft->score));
    } else {
        ub_note(&prepared->notes, "Chose diagonal covariances: the innovations show no "
                                  "correlation that sensor noise would not explain.");
        full.score = -INFINITY;
    }
    return ub_keep_better_draft(status, &full, draft);
}

static unbraid_form form_asked(const unbraid_settings *settings) {
    const unbraid_model *init = settings->init;
    const bool fixed = (settings->fix & UNBRAID_FIX_SOURCES) && ub_gives_states(init);
    if (init == NULL || (settings->innovations != UNBRAID_FORM_AUTO && !fixed)) {
        return settings->innovations;
    }
    if (ub_gives_states(init)) {
        return ub_is_full(init) ? UNBRAID_FORM_FULL : UNBRAID_FORM_DIAGONAL;
    }
    return init->innovations;
}

static unbraid_status fit_opened(ub_job *job, ub_prepared *prepared, const ub_opening *opening,
                                 ub_coupled_draft *draft, unbraid_model **model) {
    const unbraid_form form = form_asked(&job->settings);
    UB_TRY(ub_coupled_draft_form(job, prepared, opening, form == UNBRAID_FORM_FULL, NULL, draft));
    if (form == UNBRAID_FORM_AUTO && opening->subset.rows > 1 && !job->interrupted) {
        UB_TRY(weigh_full_form(job, prepared, opening, draft));
    }
    return ub_coupled_refine(job, prepared, opening, draft, model);
}

unbraid_status ub_coupled_fit(ub_job *job, const unbraid_data *data, unbraid_model **model) {
    ub_prepared prepared;
    ub_opening opening = {0};
    ub_coupled_draft draft = {0};
    unbraid_status status = ub_prepare(job, data, &prepared);
    status = status != UNBRAID_OK ? status : ub_open(job, &prepared, &opening);
    status = status != UNBRAID_OK ? status : fit_opened(job, &prepared, &opening, &draft, model);
    ub_release(&draft.arena);
    ub_opening_free(&opening);
    ub_prepared_free(&prepared);
    return status;
}
