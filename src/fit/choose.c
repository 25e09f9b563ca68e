#include "fit/choose.h"

#include <math.h>
#include <string.h>

#include "base/linalg.h"
#include "fit/compare.h"
#include "fit/envelopes.h"
#include "prepare/averaging.h"
#include "prepare/symptoms.h"
#include "prepare/traits.h"
#include "scores/correlated/products.h"
#include "unmix/autoregression.h"
#include "unmix/convert.h"
#include "unmix/decode.h"
#include "unmix/driver.h"
#include "unmix/given.h"
#include "unmix/lag_turns.h"
#include "unmix/lagged.h"
#include "unmix/leakage.h"
#include "unmix/noise_moments.h"
#include "unmix/sharpen.h"

/* Changes of loudness that the states do not take up raise a true model's misfit this far. */
static const double TRUE_MISFIT = 1.12;

/* Of a free autoregression's gain over the witness, the share that a start may lack: for long
 * filters to be tried, and to need no further test. EEG and echoes lack more. */
static const double HOPEFUL_SHARE = 0.3;
static const double CONVINCING_SHARE = 0.05;

/* In fewer values the test of asymmetry can miss correlated innovations, and a trial costs little.
 */
enum { FEW_VALUES = 16384 };

enum { OF_SAMPLES, OF_DIFFERENCES, WITNESSES };

typedef struct {
    const ub_problem *problem;
    const unbraid_settings *settings;
    ub_arena arena;
    bool blind;         /* the rows are not the sources of an init */
    bool has_time;      /* some source's values or sizes correlate over time */
    bool coloured;      /* some source's values do */
    bool seen_coloured; /* that shows before any separation */
    bool envelopes_agree;
    ub_lagged asymmetry;
    bool insists; /* the settings ask for time structure, whatever the data say */
    size_t witnesses;
    ub_witness witness[WITNESSES];
    const ub_witness *best_witness;
} chooser;

static bool allows_independence(const chooser *self) {
    return self->insists || self->asymmetry.test < UB_PLAINLY_LAGGED;
}

/* That of the differences, which suits slow sources, starts from that of the samples. */
static unbraid_status call_witness(chooser *self) {
    const ub_problem *problem = self->problem;
    const size_t n = problem->n;
    ub_witness *witness = &self->witness[self->witnesses];
    *witness = ub_witness_create(&self->arena, n, self->witnesses++ == OF_DIFFERENCES);
    if (self->arena.failed) {
        return UB_NO_MEMORY(problem->job->error);
    }
    const double *start = witness->differenced ? self->witness->unmixing : problem->start;
    if (start != NULL) {
        memcpy(witness->unmixing, start, n * n * sizeof(double));
    }
    witness->brief = !allows_independence(self);
    if (self->blind && n > 1) {
        UB_TRY(ub_find_fixed_point(problem->job, &problem->subset, witness, NULL));
    }
    if (!witness->differenced || ub_is_more_precise(n, witness, self->witness->leakage)) {
        self->best_witness = witness;
    }
    return UNBRAID_OK;
}

/* Of many rows the test sees only some. Those with the least sensor noise tell most. */
static unbraid_status measure_asymmetry(chooser *self) {
    const ub_problem *problem = self->problem;
    const size_t n = problem->n;
    if (n <= UB_MOST_LAGGED_ROWS) {
        return ub_measure_lagged(problem->job, problem->signal, UB_ASYMMETRIC_PART,
                                 &self->asymmetry);
    }
    double *axes = UB_NEW(&self->arena, n * n + n, double);
    if (axes == NULL) {
        return UB_NO_MEMORY(problem->job->error);
    }
    const ub_sensors sensors = problem->sensors;
    ub_multiply(UB_NT, n, n, sensors.channels, sensors.sphere, sensors.sphere, axes);
    UB_TRY(ub_eigen_symmetric(n, axes, axes + n * n, problem->job->error));
    ub_signal strongest;
    unbraid_status status =
        ub_signal_mix(problem->job, problem->signal, axes + (n - UB_MOST_LAGGED_ROWS) * n,
                      UB_MOST_LAGGED_ROWS, &strongest);
    if (status == UNBRAID_OK) {
        status = ub_measure_lagged(problem->job, &strongest, UB_ASYMMETRIC_PART, &self->asymmetry);
    }
    ub_signal_free(&strongest);
    return status;
}

static unbraid_status survey_time(chooser *self) {
    const ub_problem *problem = self->problem;
    ub_traits *traits = UB_NEW(&self->arena, problem->n, ub_traits);
    UB_TRY(traits == NULL ? UB_NO_MEMORY(problem->job->error)
                          : ub_mixed_traits(problem->job, &problem->subset, self->witness->unmixing,
                                            problem->n, traits));
    for (size_t i = 0; i < problem->n; i++) {
        self->has_time |= self->seen_coloured || ub_has_time_structure(traits[i]);
        self->coloured |= traits[i].colour_test > UB_SIGNIFICANT;
    }
    return self->has_time && problem->n > 1 && !self->seen_coloured ? measure_asymmetry(self)
                                                                    : UNBRAID_OK;
}

static bool is_open_to_doubt(const chooser *self) {
    return self->blind && !self->insists && self->problem->n > 1 &&
           !self->problem->job->interrupted;
}

static bool may_refute(const chooser *self, const ub_linear_fit *fit) {
    return is_open_to_doubt(self) && allows_independence(self) &&
           fit->approach != UB_BY_CORRELATED_CHAIN;
}

static unbraid_status confront_fit(const chooser *self, const ub_linear_fit *fit, bool *refuted) {
    const ub_suspect suspect = {.unmixing = fit->unmixing,
                                .leakage = fit->leakage,
                                .cautious = fit->dependent,
                                .timeless = fit->approach == UB_BY_MIXTURES || !self->has_time,
                                .noise = fit->noise_corrected ? fit->noise_ceiling : NULL};
    *refuted = false;
    if (!may_refute(self, fit)) {
        return UNBRAID_OK;
    }
    UB_TRY(ub_confront(self->problem, &suspect, self->best_witness, refuted));
    /* Noise can be most of the differences, and would then excuse anything. */
    return !*refuted && fit->noise_corrected && self->best_witness->differenced
               ? ub_confront(self->problem, &suspect, &self->witness[OF_SAMPLES], refuted)
               : UNBRAID_OK;
}

/* Takes a fit from the subset to the whole signal, unless it is refuted on the way. Noise that is
 * yet to be corrected for refutes nothing. */
static unbraid_status finish(const chooser *self, ub_linear_fit *fit, bool *refuted) {
    const ub_problem *problem = self->problem;
    *refuted = false;
    if (problem->subset.timeline.samples < problem->signal->timeline.samples) {
        UB_TRY(confront_fit(self, fit, refuted));
    }
    if (*refuted) {
        UB_TRY(ub_converge(problem, &problem->subset, fit));
        UB_TRY(confront_fit(self, fit, refuted));
    }
    UB_TRY(*refuted ? UNBRAID_OK : ub_fit_whole(problem, fit));
    return *refuted ? UNBRAID_OK : confront_fit(self, fit, refuted);
}

static bool is_settled(const chooser *self) {
    const size_t n = self->problem->n;
    bool settled = true;
    for (size_t i = 0; i < n; i++) {
        settled =
            settled && ub_interference(n, self->best_witness->leakage, i) < UB_SETTLED_LEAKAGE;
    }
    return settled;
}

/* Tiles part what densities cannot. Where they undo what a witness is sure of, both start a fit. */
static unbraid_status find_starts(chooser *self, ub_starts *starts) {
    const ub_problem *problem = self->problem;
    const size_t n = problem->n;
    *starts = (ub_starts){.count = 1, .unmixing = {self->best_witness->unmixing}};
    if (!self->has_time || !self->blind || n == 1) {
        starts->settled = self->blind && !self->has_time && !self->insists && is_settled(self);
        return UNBRAID_OK;
    }
    double *unmixing = UB_COPY(&self->arena, self->best_witness->unmixing, n * n, double);
    UB_TRY(unmixing == NULL ? UB_NO_MEMORY(problem->job->error)
                            : ub_start_by_tiles(problem, unmixing));
    bool refuted = false;
    UB_TRY(ub_confront(problem, &(ub_suspect){.unmixing = unmixing}, self->best_witness, &refuted));
    *starts = (ub_starts){.count = refuted ? 2 : 1, .unmixing = {unmixing, starts->unmixing[0]}};
    return UNBRAID_OK;
}

/* Correlated innovations give a higher likelihood on any dependent sources, whether or not that
 * separates them. So the model must explain all that the past does, and tell most sources apart. */
static unbraid_status test_correlated(chooser *self, const ub_linear_fit *fit, bool convincing,
                                      bool *suits) {
    const size_t n = fit->n;
    ub_moment_fit moments = {.unmixing = UB_NEW(&self->arena, n * n, double),
                             .leakage = UB_NEW(&self->arena, n * n, double),
                             .always_leakage = true};
    UB_TRY(self->arena.failed
               ? UB_NO_MEMORY(self->problem->job->error)
               : ub_fit_moments(self->problem, &self->problem->subset, fit, &moments));
    size_t separated = 0;
    for (size_t i = 0; i < n; i++) {
        separated += ub_interference(n, moments.leakage, i) < UB_HOPELESS_LEAKAGE;
    }
    const double misfit =
        ub_chi_squared_score(moments.misfit / TRUE_MISFIT * moments.degrees, moments.degrees);
    *suits = 2 * separated > n && (convincing || misfit < UB_SUGGESTIVE);
    return UNBRAID_OK;
}

/* Unasked, it is fitted only if a free autoregression speaks for it. Long filters take long, and
 * need more of that. */
static unbraid_status fit_correlated(chooser *self, ub_linear_fit *fit, bool *suits) {
    const ub_problem *problem = self->problem;
    const bool asked = self->settings->model == UNBRAID_MODEL_COUPLED;
    const size_t affordable = ub_affordable_order(fit->n);
    size_t order = ub_max(ub_min(fit->orders.most, affordable), fit->orders.least);
    *suits = true;
    UB_TRY(asked ? UNBRAID_OK : ub_order_suffices(problem, order, suits));
    if (!*suits) {
        return UNBRAID_OK;
    }
    ub_starts starts;
    double lacking = 1;
    UB_TRY(ub_start_by_eigenvectors(problem, self->blind ? ub_min(order, affordable) : 0,
                                    self->best_witness->unmixing, &self->arena, &starts, &lacking));
    if (asked) {
        return ub_fit_subset(problem, starts, fit);
    }
    if (lacking > HOPEFUL_SHARE) {
        order = ub_max(ub_min(order, UB_RICH_ORDER), fit->orders.least);
        UB_TRY(ub_order_suffices(problem, order, suits));
    }
    fit->orders.most = order;
    UB_TRY(*suits ? ub_fit_subset(problem, starts, fit) : UNBRAID_OK);
    return *suits ? test_correlated(self, fit, lacking < CONVINCING_SHARE, suits) : UNBRAID_OK;
}

/* The question is whether the chain is shared. Sources with chains of their own may have a filter
 * per state, which takes up sensor noise, so the shared chain is credited with the same. */
static unbraid_status credit_state_filters(chooser *self, ub_linear_fit *fit) {
    const ub_problem *problem = self->problem;
    const size_t order = ub_groups_order(fit->group, 1);
    ub_group copy = ub_group_copy(&self->arena, fit->group);
    ub_signal rows;
    double gain = 0;
    unbraid_status status =
        ub_signal_mix(problem->job, &problem->subset, fit->unmixing, fit->n, &rows);
    status =
        status == UNBRAID_OK && self->arena.failed ? UB_NO_MEMORY(problem->job->error) : status;
    if (status == UNBRAID_OK && order > 0) {
        const ub_order_search search = {
            .pool = problem->job->pool, .rows = &rows, .warmup = order, .range.most = order};
        status = ub_choose_orders(&search, &self->arena, &copy, &gain, problem->job->error);
        fit->bic += gain / (double)rows.timeline.samples;
    }
    ub_signal_free(&rows);
    return status;
}

/* Fits one model of time to the subset, and keeps it in `best` if its BIC is the highest so far. */
static unbraid_status compete(chooser *self, ub_approach approach, ub_starts starts,
                              ub_linear_fit *best) {
    ub_linear_fit rival;
    ub_linear_fit_begin(self->problem, approach, &rival);
    bool suits = true;
    unbraid_status status =
        rival.arena.failed ? UB_NO_MEMORY(self->problem->job->error) : UNBRAID_OK;
    if (status == UNBRAID_OK && approach == UB_BY_CORRELATED_CHAIN) {
        status = fit_correlated(self, &rival, &suits);
    } else if (status == UNBRAID_OK) {
        rival.dependent =
            approach == UB_BY_SHARED_CHAIN && self->asymmetry.test > UB_PLAINLY_LAGGED;
        status = ub_fit_subset(self->problem, starts, &rival);
    }
    if (status == UNBRAID_OK && approach == UB_BY_SHARED_CHAIN && best->n > 0) {
        status = credit_state_filters(self, &rival);
    }
    if (status == UNBRAID_OK && suits) {
        ub_keep_better_fit(&rival, best);
    }
    ub_release(&rival.arena);
    return status;
}

static unbraid_form form_asked(const unbraid_settings *settings) {
    const unbraid_model *init = ub_described(settings);
    const bool described = init != NULL && ub_model_parts(init, true, 0).states;
    const bool fixed = described && (settings->fix & UNBRAID_FIX_SOURCES);
    if (init == NULL || (settings->innovations != UNBRAID_FORM_AUTO && !fixed)) {
        return settings->innovations;
    }
    return described && init->innovations == UNBRAID_FORM_AUTO ? UNBRAID_FORM_FULL
                                                               : init->innovations;
}

static unbraid_status fit_uncorrelated(chooser *self, ub_linear_fit *best) {
    ub_starts starts;
    UB_TRY(self->coloured ? call_witness(self) : UNBRAID_OK);
    UB_TRY(self->coloured && self->blind
               ? ub_turn_by_lags(self->problem->job, self->problem->signal, self->best_witness)
               : UNBRAID_OK);
    UB_TRY(find_starts(self, &starts));
    const bool shared = self->settings->model == UNBRAID_MODEL_COUPLED;
    return compete(self, shared ? UB_BY_SHARED_CHAIN : UB_BY_OWN_CHAINS, starts, best);
}

/* Leaves the model of time with the best BIC in `best`, of those whose assumptions the data allow.
 */
static unbraid_status fit_time(chooser *self, ub_linear_fit *best) {
    const ub_job *job = self->problem->job;
    const unbraid_kind kind = self->settings->model;
    const unbraid_form form =
        kind == UNBRAID_MODEL_COUPLED ? form_asked(self->settings) : UNBRAID_FORM_AUTO;
    const bool may_share = kind == UNBRAID_MODEL_AUTO && self->has_time && self->problem->n > 1 &&
                           self->settings->init == NULL && self->settings->state_counts < 2;
    const bool independent = allows_independence(self);
    if (form != UNBRAID_FORM_FULL && independent) {
        UB_TRY(fit_uncorrelated(self, best));
    }
    UB_TRY(may_share && independent && !job->interrupted
               ? ub_envelopes_agree(self->problem, best, &self->envelopes_agree)
               : UNBRAID_OK);
    if (self->envelopes_agree) {
        UB_TRY(compete(self, UB_BY_SHARED_CHAIN,
                       (ub_starts){.count = 1, .unmixing = {best->unmixing}}, best));
    }
    const bool open = may_share || (kind == UNBRAID_MODEL_COUPLED && form == UNBRAID_FORM_AUTO);
    const bool hinted = self->asymmetry.test > UB_SUGGESTIVE ||
                        (best->n > 0 && ub_shares_chain(best) &&
                         self->problem->n * self->problem->signal->timeline.samples < FEW_VALUES);
    if (form == UNBRAID_FORM_FULL || (open && hinted && !job->interrupted)) {
        UB_TRY(compete(self, UB_BY_CORRELATED_CHAIN, (ub_starts){0}, best));
    }
    /* A faint cycle that the sources share makes them lead each other too, so that alone does not
     * excuse correlated innovations from a rival. */
    if (!may_share || independent || best->n == 0 || job->interrupted) {
        return UNBRAID_OK;
    }
    UB_TRY(credit_state_filters(self, best));
    return fit_uncorrelated(self, best);
}

static unbraid_status begin_afresh(const chooser *self, ub_approach approach, ub_linear_fit *fit) {
    ub_release(&fit->arena);
    ub_linear_fit_begin(self->problem, approach, fit);
    return fit->arena.failed ? UB_NO_MEMORY(self->problem->job->error) : UNBRAID_OK;
}

/* A given model that has filters trusted time, and goes on doing so. */
static bool insists_on_time(const chooser *self) {
    const unbraid_settings *settings = self->settings;
    const unbraid_model *init = ub_described(settings);
    const bool described =
        init != NULL && init->source != NULL && (self->blind || ub_model_warmup(init) > 0);
    return settings->structure == UNBRAID_STRUCTURE_TIME || settings->order != UNBRAID_AUTO ||
           settings->model == UNBRAID_MODEL_COUPLED || settings->state_counts > 1 || described ||
           settings->iterations == 0 || self->problem->averaged;
}

static unbraid_status choose(chooser *self, ub_linear_fit *fit, ub_verdict_on_time *verdict) {
    bool refuted = false;
    self->insists = insists_on_time(self);
    const ub_signal *subset = &self->problem->subset;
    const bool timed = self->settings->structure != UNBRAID_STRUCTURE_DENSITIES;
    self->seen_coloured = timed && subset->rows > 1 && ub_seems_coloured(subset);
    UB_TRY(self->seen_coloured ? measure_asymmetry(self) : UNBRAID_OK);
    UB_TRY(call_witness(self));
    *verdict = UB_TIME_NOT_WANTED;
    if (timed) {
        UB_TRY(survey_time(self));
        UB_TRY(fit_time(self, fit));
        UB_TRY(fit->n > 0 ? finish(self, fit, &refuted) : UNBRAID_OK);
        *verdict = refuted ? UB_TIME_REFUTED : fit->n > 0 ? UB_TIME_USED : UB_TIME_ASYMMETRIC;
    }
    const double noise = refuted ? fit->noise_level : 0;
    /* Without time structure, the chains that were refuted were mixtures already. */
    if (*verdict != UB_TIME_USED && (self->has_time || !refuted)) {
        UB_TRY(begin_afresh(self, UB_BY_MIXTURES, fit));
        fit->dependent = !refuted;
        UB_TRY(ub_fit_subset(self->problem,
                             (ub_starts){.count = 1, .unmixing = {self->best_witness->unmixing}},
                             fit));
        UB_TRY(finish(self, fit, &refuted));
    }
    if (refuted) {
        UB_TRY(begin_afresh(self, UB_BY_FIXED_POINT, fit));
        UB_TRY(ub_fit_fixed_point(self->problem, self->best_witness, fit));
    }
    /* The noise that a model of time has found is still there, and densities ignore it. */
    if (noise > 0 && fit->leakage != NULL) {
        ub_add_noise_bias(&self->arena, fit->n, fit->unmixing, self->problem->sensors, noise,
                          fit->leakage);
    }
    return self->arena.failed ? UB_NO_MEMORY(self->problem->job->error) : UNBRAID_OK;
}

static unbraid_status find_span(const ub_problem *problem, const ub_linear_fit *fit, size_t *span) {
    ub_signal sources;
    const unbraid_status status =
        ub_signal_mix(problem->job, &problem->subset, fit->unmixing, fit->n, &sources);
    *span =
        status == UNBRAID_OK ? ub_averaging_span(&sources, problem->signal->timeline.samples) : 1;
    ub_signal_free(&sources);
    return status;
}

static unbraid_status name_suspects(const chooser *self, const ub_linear_fit *fit,
                                    ub_choice *choice) {
    const ub_problem *problem = self->problem;
    bool line = false;
    choice->coloured = self->coloured;
    choice->steps_tell = self->best_witness->differenced && is_settled(self);
    UB_TRY(self->coloured ? ub_find_line(problem->job, problem->signal, &line) : UNBRAID_OK);
    choice->suspects[UB_CYCLES] = line || (self->coloured && self->asymmetry.test > UB_SUGGESTIVE);
    choice->suspects[UB_SLOW_NUISANCE] = self->coloured;
    /* Hum or a slow cycle whose phase differs between channels makes them lead each other. The
     * others cannot. */
    choice->asymmetric = !allows_independence(self) || fit->approach == UB_BY_CORRELATED_CHAIN;
    if (choice->asymmetric) {
        return UNBRAID_OK;
    }
    choice->suspects[UB_OUTLIERS] = ub_has_outliers(&problem->subset);
    choice->suspects[UB_COMMON_ENVELOPE] = self->envelopes_agree;
    /* A chain gives loud ends a state of their own. */
    choice->suspects[UB_LOUD_ENDS] =
        self->coloured && choice->time != UB_TIME_USED && ub_has_loud_ends(problem->signal);
    return self->coloured ? find_span(problem, fit, &choice->span) : UNBRAID_OK;
}

unbraid_status ub_choose_fit(const ub_problem *problem, ub_linear_fit *fit, ub_choice *choice) {
    chooser self = {.problem = problem,
                    .settings = &problem->job->settings,
                    .blind = !ub_rows_are_known(problem)};
    *fit = (ub_linear_fit){0};
    unbraid_status status = choose(&self, fit, &choice->time);
    if (status == UNBRAID_OK && is_open_to_doubt(&self)) {
        status = name_suspects(&self, fit, choice);
    }
    ub_release(&self.arena);
    return status;
}
