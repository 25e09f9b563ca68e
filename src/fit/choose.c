#include "fit/choose.h"

#include <math.h>
#include <string.h>

#include "base/linalg.h"
#include "chain/chain.h"
#include "coupled/coupled.h"
#include "coupled/dependence.h"
#include "coupled/suitability.h"
#include "independent/independent.h"
#include "solve/traits.h"

/* One chain can beat one per source only if the sources' loudness has at least this much of its
 * variance in common. Independent voices share a few percent by chance. */
static const double LEAST_ENVELOPE_SHARE = 0.08;

typedef struct {
    ub_job *job;
    ub_arena arena;
    ub_prepared prepared;
    ub_opening opening;
    ub_draft independent;
    ub_coupled_draft coupled;
    bool is_coupled; /* the choice so far */
} chooser;

/* Keeps a draft of one form if it is the best coupled one so far. */
static unbraid_status try_form(chooser *self, bool full, const double *start) {
    ub_coupled_draft draft;
    const unbraid_status status =
        ub_coupled_draft_form(self->job, &self->prepared, &self->opening, full, start, &draft);
    return ub_keep_better_draft(status, &draft, &self->coupled);
}

/* The full form has the higher likelihood on any dependent sources, whether or not it separates
 * them, so it is drafted only if it fits. */
static unbraid_status try_full_form(chooser *self, bool evident, ub_suitability *test) {
    const size_t n = self->opening.subset.rows;
    double *start = UB_COPY(&self->arena, self->opening.unmixing, n * n, double);
    UB_TRY(start != NULL ? ub_test_full_form(self->job, &self->opening.subset, evident, start, test)
                         : UB_NO_MEMORY(self->job->error));
    return test->suits ? try_form(self, true, start) : UNBRAID_OK;
}

/* Asymmetric lagged covariances rule out independent processes. `independent` then goes by the
 * densities alone, so its likelihood is no rival: the full form wins if it fits. */
static unbraid_status explain_asymmetry(chooser *self) {
    ub_notes *notes = &self->prepared.notes;
    ub_suitability test;
    UB_TRY(try_full_form(self, true, &test));
    self->is_coupled = test.suits;
    if (test.suits) {
        ub_note(notes,
                "Chose the coupled model: the lagged covariances are asymmetric (by %.1f standard "
                "errors), and autoregressive sources with correlated innovations explain that, "
                "with a misfit of %.1f times chance.",
                self->opening.asymmetry, test.misfit);
    } else if (test.misfit > test.limit) {
        ub_note(notes,
                "Chose the independent model: autoregressive sources with correlated innovations "
                "do not fit (a misfit of %.1f times chance, where %.1f would pass).",
                test.misfit, test.limit);
    } else {
        ub_note(notes, "Chose the independent model: the data do not determine autoregressive "
                       "sources with correlated innovations.");
    }
    return UNBRAID_OK;
}

/* Tests the independent draft's sources, each through its mean filter. */
static unbraid_status test_dependence(chooser *self, ub_dependence *dependence) {
    const size_t n = self->opening.subset.rows;
    const ub_coupling coupling = ub_coupling_create(&self->arena, n, false, 1, NULL);
    if (self->arena.failed) {
        return UB_NO_MEMORY(self->job->error);
    }
    memcpy(coupling.unmixing, self->independent.unmixing, n * n * sizeof(double));
    for (size_t i = 0; i < n; i++) {
        const unbraid_source *source = &self->independent.sources[i].parameters;
        double shares[UNBRAID_MAX_STATES];
        ub_chain_stationary(&source->chain, shares);
        coupling.orders[i] = source->order;
        for (size_t k = 0; k < source->chain.states; k++) {
            ub_add_scaled(source->order, -shares[k], source->filters + k * source->order,
                          coupling.taps + i * UB_TAPS + 1);
        }
    }
    return ub_test_dependence(self->job, &self->opening.subset, &coupling, dependence);
}

static bool is_filtered(const chooser *self) {
    bool any = false;
    for (size_t i = 0; i < self->opening.subset.rows; i++) {
        any = any || self->independent.sources[i].parameters.order > 0;
    }
    return any;
}

static unbraid_status compare_drafts(chooser *self) {
    ub_notes *notes = &self->prepared.notes;
    ub_dependence found;
    UB_TRY(test_dependence(self, &found));
    const bool together =
        found.envelope_test > UB_SIGNIFICANT && found.envelope_share > LEAST_ENVELOPE_SHARE;
    ub_suitability full = {0};
    UB_TRY(together ? try_form(self, false, self->independent.unmixing) : UNBRAID_OK);
    const bool evident = found.correlation_test > UB_CORRELATED;
    const bool possible =
        self->opening.subset.rows <= UB_SOURCES_THAT_HIDE || (together && found.plainly_correlated);
    if (evident || (possible && is_filtered(self))) {
        UB_TRY(try_full_form(self, evident, &full));
    }
    if (!together && !full.suits) {
        ub_note(notes, "Chose the independent model: the sources' innovations show no shared "
                       "regimes or correlations that the coupled model would fit.");
        return UNBRAID_OK;
    }
    /* The question is whether the chain is shared. Independent sources may have a filter per state,
     * which takes up sensor noise, so the shared chain is credited with the same. */
    double credit = 0;
    UB_TRY(
        ub_weigh_state_filters(self->job, &self->opening.subset, &self->coupled.coupling, &credit));
    const double lead = self->coupled.score + credit - self->independent.score;
    self->is_coupled = lead > 0;
    ub_note(notes,
            "Chose the %s model: the sources' innovations %s, %s by BIC it leads by %.3f nats a "
            "sample.",
            self->is_coupled ? "coupled" : "independent",
            self->coupled.coupling.full ? "correlate" : "change their sizes together",
            self->is_coupled ? "and" : "but", fabs(lead));
    return UNBRAID_OK;
}

static unbraid_status choose(chooser *self) {
    ub_job *job = self->job;
    const size_t n = self->opening.subset.rows;
    const bool open = n > 1 && self->opening.has_time_structure;
    const bool asymmetric = open && ub_is_asymmetric(&self->opening);
    UB_TRY(asymmetric ? explain_asymmetry(self) : UNBRAID_OK);
    if (self->is_coupled) {
        return UNBRAID_OK;
    }
    const size_t notes = self->prepared.notes.count;
    UB_TRY(ub_independent_draft(job, &self->prepared, &self->opening, &self->independent));
    if (!open) {
        ub_note(&self->prepared.notes, "Chose the independent model: %s.",
                n > 1 ? "the sources show no time structure to share" : "there is one source");
    }
    if (!open || asymmetric || job->interrupted) {
        return UNBRAID_OK;
    }
    const size_t with_draft = self->prepared.notes.count;
    UB_TRY(self->independent.timeless ? explain_asymmetry(self) : compare_drafts(self));
    /* What the independent draft noted no longer holds. */
    ub_notes *all = &self->prepared.notes;
    if (self->is_coupled && all->count > with_draft) {
        memmove(all->text[notes], all->text[with_draft], UB_NOTE_BYTES);
        all->count = notes + 1;
    }
    return UNBRAID_OK;
}

static unbraid_status fit(chooser *self, const unbraid_data *data, unbraid_model **model) {
    ub_job *job = self->job;
    UB_TRY(ub_prepare(job, data, &self->prepared));
    UB_TRY(ub_open(job, &self->prepared, &self->opening));
    UB_TRY(choose(self));
    return self->is_coupled
               ? ub_coupled_refine(job, &self->prepared, &self->opening, &self->coupled, model)
               : ub_independent_refine(job, &self->prepared, &self->opening, &self->independent,
                                       model);
}

unbraid_status ub_choose_and_fit(ub_job *job, const unbraid_data *data, unbraid_model **model) {
    /* A start that names no model, or a list of states, describes sources of their own. */
    if (job->settings.init != NULL || job->settings.state_counts > 1) {
        return ub_independent_fit(job, data, model);
    }
    chooser self = {.job = job, .coupled.score = -INFINITY};
    const unbraid_status status = fit(&self, data, model);
    ub_release(&self.coupled.arena);
    ub_release(&self.independent.arena);
    ub_opening_free(&self.opening);
    ub_prepared_free(&self.prepared);
    ub_release(&self.arena);
    return status;
}
