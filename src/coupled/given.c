#include "coupled/given.h"

#include <math.h>
#include <string.h>

#include "base/linalg.h"
#include "chain/chain.h"
#include "independent/sizes.h"
#include "model/assign.h"

const unbraid_model *ub_described(const unbraid_settings *settings) {
    return ub_init_is_provisional(settings) ? NULL : settings->init;
}

bool ub_gives_states(const unbraid_model *model) {
    return model != NULL && model->covariances != NULL && model->shared_chain.states > 0 &&
           (model->shared_chain.transitions != NULL || model->shared_chain.states == 1);
}

bool ub_gives_filters(const unbraid_model *model) {
    if (model == NULL || model->source == NULL) {
        return false;
    }
    bool all = true;
    bool any = ub_gives_states(model);
    for (const unbraid_source *source = model->source; source < model->source + model->sources;
         source++) {
        const bool one = source->shared_filter || source->chain.states == 1;
        all = all && (source->order == 0 || (source->filters != NULL && one));
        any = any || source->order > 0;
    }
    return all && any;
}

bool ub_is_full(const unbraid_model *model) {
    return model->innovations != UNBRAID_FORM_DIAGONAL;
}

void ub_take_filters(const unbraid_model *model, ub_coupling *coupling) {
    for (size_t i = 0; i < coupling->n; i++) {
        const unbraid_source *source = &model->source[i];
        coupling->orders[i] = source->order;
        for (size_t l = 1; l < UB_TAPS; l++) {
            coupling->taps[i * UB_TAPS + l] = l <= source->order ? -source->filters[l - 1] : 0;
        }
    }
}

/* The place in a model's covariances of an entry in a coupling's. */
static size_t public_place(const ub_coupling *coupling, size_t entry) {
    return coupling->full ? entry : entry * coupling->n + entry % coupling->n;
}

void ub_take_states(const unbraid_model *model, ub_coupling *coupling) {
    const unbraid_chain *chain = &model->shared_chain;
    const size_t states = coupling->chain.states = chain->states;
    for (size_t i = 0; i < states * states; i++) {
        coupling->chain.transitions[i] = chain->transitions != NULL ? chain->transitions[i] : 1;
    }
    ub_chain_stationary(&coupling->chain, coupling->occupancy);
    memcpy(coupling->chain.initial, chain->initial != NULL ? chain->initial : coupling->occupancy,
           states * sizeof(double));
    for (size_t i = 0; i < states * ub_coupling_area(coupling); i++) {
        coupling->covariances[i] = model->covariances[public_place(coupling, i)];
    }
}

void ub_write_coupling(const ub_coupling *coupling, unbraid_model *model) {
    const size_t n = coupling->n;
    const size_t states = coupling->chain.states;
    ub_arena *arena = ub_model_arena(model);
    model->innovations = coupling->full ? UNBRAID_FORM_FULL : UNBRAID_FORM_DIAGONAL;
    model->shared_chain = ub_chain_copy(arena, &coupling->chain);
    model->covariances = UB_NEW(arena, states * n * n, double);
    for (size_t i = 0; i < n; i++) {
        ub_source_allocate(arena, &model->source[i], 1, coupling->orders[i]);
    }
    if (arena->failed) {
        return;
    }
    memcpy(model->unmixing, coupling->unmixing, n * n * sizeof(double));
    for (size_t i = 0; i < states * ub_coupling_area(coupling); i++) {
        model->covariances[public_place(coupling, i)] = coupling->covariances[i];
    }
    double shares[UNBRAID_MAX_STATES];
    ub_chain_stationary(&coupling->chain, shares);
    for (size_t i = 0; i < n; i++) {
        const unbraid_source *source = &model->source[i];
        source->chain.initial[0] = source->chain.transitions[0] = 1;
        for (size_t k = 0; k < states; k++) {
            source->variances[0] += shares[k] * coupling->covariances[ub_own_entry(coupling, k, i)];
        }
        for (size_t l = 0; l < source->order; l++) {
            source->filters[l] = -coupling->taps[i * UB_TAPS + l + 1];
        }
    }
}

typedef struct {
    const ub_coupling *described, *blind;
    bool filters;
    size_t states; /* 0 if they are not described */
    int state_of[UNBRAID_MAX_STATES];
    int *row_of;
} matching;

static double log_variance(const ub_coupling *coupling, size_t k, size_t i) {
    return log(coupling->covariances[ub_own_entry(coupling, k, i)]);
}

static double mean_log_variance(const ub_coupling *coupling, size_t i) {
    double sum = 0;
    for (size_t k = 0; k < coupling->chain.states; k++) {
        sum += log_variance(coupling, k, i);
    }
    return sum / (double)coupling->chain.states;
}

/* How unlike described source i in state k and blind source j in state m are, whatever their scale.
 */
static double profile_distance(const matching *self, size_t k, size_t i, size_t m, size_t j) {
    return pow(log_variance(self->described, k, i) - mean_log_variance(self->described, i) -
                   log_variance(self->blind, m, j) + mean_log_variance(self->blind, j),
               2);
}

static double source_distance(const matching *self, size_t i, size_t j) {
    double distance = 0;
    for (size_t l = 1; self->filters && l < UB_TAPS; l++) {
        distance +=
            pow(self->described->taps[i * UB_TAPS + l] - self->blind->taps[j * UB_TAPS + l], 2);
    }
    for (size_t k = 0; k < self->states; k++) {
        distance += profile_distance(self, k, i, (size_t)self->state_of[k], j);
    }
    return distance;
}

/* Before the sources are matched, each counts with whichever row suits it best. */
static double state_distance(const matching *self, size_t k, size_t m, bool matched) {
    double distance = 0;
    for (size_t i = 0; i < self->blind->n; i++) {
        double least = INFINITY;
        for (size_t j = 0; j < self->blind->n; j++) {
            if (!matched || (size_t)self->row_of[i] == j) {
                least = fmin(least, profile_distance(self, k, i, m, j));
            }
        }
        distance += least;
    }
    return distance;
}

static unbraid_status match(matching *self, double *gains, unbraid_error *error) {
    const size_t n = self->blind->n;
    const size_t states = self->states;
    for (size_t round = 0; round < 3; round++) {
        for (size_t k = 0; k < states; k++) {
            for (size_t m = 0; m < states; m++) {
                gains[k * states + m] = -state_distance(self, k, m, round > 0);
            }
        }
        UB_TRY(states > 0 ? ub_assign(states, states, gains, self->state_of, error) : UNBRAID_OK);
        for (size_t i = 0; i < n; i++) {
            for (size_t j = 0; j < n; j++) {
                gains[i * n + j] = -source_distance(self, i, j);
            }
        }
        UB_TRY(ub_assign(n, n, gains, self->row_of, error));
    }
    return UNBRAID_OK;
}

/* The sign under which source i's covariances with the earlier ones agree best. */
static double find_sign(const matching *self, size_t i, const double *scales) {
    const size_t n = self->blind->n;
    double agreement = 0;
    for (size_t k = 0; self->blind->full && k < self->states; k++) {
        const double *described = self->described->covariances + (k * n + i) * n;
        const double *blind = self->blind->covariances +
                              ((size_t)self->state_of[k] * n + (size_t)self->row_of[i]) * n;
        for (size_t j = 0; j < i; j++) {
            agreement += described[j] * blind[self->row_of[j]] * scales[j];
        }
    }
    return agreement < 0 ? -1 : 1;
}

unbraid_status ub_match_sources(const ub_coupling *described, bool filters, bool states,
                                ub_coupling *blind, double *scales, unbraid_error *error) {
    const size_t n = blind->n;
    const size_t side = ub_max(n, UNBRAID_MAX_STATES);
    ub_arena arena = {0};
    matching self = {described, blind, filters, states ? blind->chain.states : 0,
                     .row_of = UB_NEW(&arena, n, int)};
    double *gains = UB_NEW(&arena, side * side, double);
    const double *rows = UB_COPY(&arena, blind->unmixing, n * n, double);
    const unbraid_status status = arena.failed ? UB_NO_MEMORY(error) : match(&self, gains, error);
    for (size_t i = 0; status == UNBRAID_OK && i < n; i++) {
        const size_t j = (size_t)self.row_of[i];
        const double size = mean_log_variance(blind, j) - mean_log_variance(described, i);
        scales[i] = states ? find_sign(&self, i, scales) * exp(size / 2) : 1;
        memcpy(blind->unmixing + i * n, rows + j * n, n * sizeof *rows);
    }
    ub_release(&arena);
    return status;
}
