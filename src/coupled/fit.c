/* A fit under `--model coupled`, and its choice of form. */
#include <math.h>

#include "coupled/dependence.h"
#include "coupled/given.h"
#include "coupled/suitability.h"

/* Sensor noise also makes innovations correlate, and the likelihood then prefers the full form,
 * which gives up all that variance profiles say. So the full form must also show that its
 * correlations are not those of noise. */
static unbraid_status weigh_full_form(ub_job *job, ub_prepared *prepared, const ub_opening *opening,
                                      ub_coupled_draft *draft) {
    const ub_signal *subset = &opening->subset;
    ub_dependence found = {.correlation_test = INFINITY};
    if (!ub_is_asymmetric(opening)) {
        UB_TRY(ub_test_dependence(job, subset, &draft->coupling, &found));
    }
    ub_suitability test = {.suits = found.correlation_test > UB_CORRELATED};
    ub_coupled_draft full = {.score = -INFINITY};
    unbraid_status status = UNBRAID_OK;
    if (test.suits || found.plainly_correlated || subset->rows <= UB_SOURCES_THAT_HIDE) {
        status = ub_coupled_draft_form(job, prepared, opening, true, NULL, &full);
    }
    const double lead = full.score - draft->score;
    if (status == UNBRAID_OK && lead > 0 && !test.suits) {
        status = ub_confirm_full_form(job, subset, &full.coupling, full.orders, false, &test);
    }
    if (test.suits || (lead <= 0 && isfinite(lead))) {
        ub_note(&prepared->notes, "Chose %s covariances: by BIC they lead by %.3f nats a sample.",
                lead > 0 ? "full" : "diagonal", fabs(lead));
    } else {
        ub_note(&prepared->notes, "Chose diagonal covariances: the innovations show no "
                                  "correlation that sensor noise would not explain.");
        full.score = -INFINITY;
    }
    return ub_keep_better_draft(status, &full, draft);
}

static unbraid_form form_asked(const unbraid_settings *settings) {
    const unbraid_model *init = ub_described(settings);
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
