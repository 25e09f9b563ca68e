#include "factorial/mean_field/mean_field.h"

#include <math.h>
#include <string.h>

#include "base/linalg.h"
#include "base/random.h"
#include "chain/chain.h"

/* A sweep over fewer is over before anyone waits for it. */
enum { SOURCES_PER_REPORT = 64 };

/* It starts hot, where the bound has one peak, and follows that peak as it cools: from extra noise
 * of half a source's variance to a thousandth of it. */
enum { HEATED_SWEEPS = 12 };
static const double FIRST_HEAT = 0.5;
static const double COOLING_FACTOR = 0.6;

typedef struct {
    ub_mean_field *field;
    const ub_mean_field_kernels *kernels;
    ub_partial_residual partial;
    unbraid_source source;
    bool draws;
} turn;

static ub_partial_residual partial_of_block(const turn *work, size_t index, size_t *first) {
    ub_partial_residual partial = work->partial;
    partial.width = ub_mean_field_block(work->field, index, first);
    partial.values += *first;
    partial.rows += *first;
    partial.precisions = partial.precisions != NULL ? partial.precisions + *first : NULL;
    return partial;
}

static void emit_block(void *context, size_t index, size_t worker) {
    (void)worker;
    const turn *work = context;
    size_t first = 0;
    work->kernels->emit(partial_of_block(work, index, &first), &work->source);
}

static void measure_block(void *context, size_t index, size_t worker, double *sums) {
    (void)worker;
    const turn *work = context;
    size_t first = 0;
    for (size_t k = 0; k < work->source.chain.states; k++) {
        ((ub_partial_sums *)sums)[k] =
            work->kernels->measure(partial_of_block(work, index, &first), &work->source, k);
    }
}

static void measure(turn *work, ub_partial_sums *sums) {
    ub_parallel_sum(work->field->tree, work->field->timeline.blocks,
                    work->source.chain.states * sizeof *sums / sizeof(double), measure_block, work,
                    (double *)sums);
}

static void settle_block(void *context, size_t index, size_t worker, double *misfit) {
    (void)worker;
    const turn *work = context;
    const ub_mean_field *field = work->field;
    size_t first = 0;
    const ub_partial_residual partial = partial_of_block(work, index, &first);
    *misfit = work->kernels->settle(partial, &work->source, field->means + first,
                                    field->variances + first);
    ub_random random =
        ub_random_stream(~field->seed, field->draws * field->timeline.blocks + index);
    for (size_t t = first; work->draws && t < first + partial.width; t++) {
        field->means[t] += sqrtf(field->variances[t]) * (float)ub_gaussian(&random);
        field->variances[t] = 0;
    }
}

/* The variance that best explains `count` values with this sum of squares, under noise and prior.
 */
static double likeliest_variance(double count, double squares, double noise, double typical) {
    double high = 2 * fmax(squares / count, typical);
    double low = 0.5 * typical / (1 + count);
    for (int i = 0; i < 40; i++) {
        const double variance = sqrt(low * high);
        const double total = variance + noise;
        const double slope = (squares / total - count) / total +
                             UB_VARIANCE_PRIOR_SAMPLES * (typical / variance - 1) / variance;
        *(slope > 0 ? &low : &high) = variance;
    }
    return sqrt(low * high);
}

/* Fits the states to the partial residual, with the source integrated out: the M-step alone hardly
 * moves a state that is narrower than the noise. The formulas are exact if no value is missing, and
 * a state that they do not improve stays. Returns the gain in the bound. */
static double refit_states(turn *work, ub_free_parts free, double typical, ub_partial_sums *sums) {
    const unbraid_source kept = work->source;
    double means[UNBRAID_MAX_STATES];
    double variances[UNBRAID_MAX_STATES];
    for (size_t k = 0; k < kept.chain.states; k++) {
        const ub_partial_sums at = sums[k];
        const bool seen = at.count > 1e-3 && at.ww > 0;
        const double shift = free.means && seen ? at.wd / at.w : 0;
        means[k] = kept.means[k] + shift;
        variances[k] = kept.variances[k];
        if (free.variances && seen) {
            variances[k] =
                likeliest_variance(at.count, at.count * fmax(at.wwdd / at.ww - shift * shift, 0),
                                   fmax(at.count / at.w - variances[k], 0), typical);
        }
    }
    ub_partial_sums tried[UNBRAID_MAX_STATES] = {0};
    work->source.means = means;
    work->source.variances = variances;
    measure(work, tried);
    work->source = kept;
    double total = 0;
    for (size_t k = 0; k < kept.chain.states; k++) {
        const double gain = (tried[k].bits - sums[k].bits) * M_LN2;
        if (gain + ub_variance_log_prior(variances[k], typical) >
            ub_variance_log_prior(kept.variances[k], typical)) {
            kept.means[k] = means[k];
            kept.variances[k] = variances[k];
            sums[k] = tried[k];
            total += gain;
        }
    }
    return total;
}

/* Turns the path into rows of 0 and 1, and counts its first states and transitions. */
static void spell_out_path(const ub_mean_field *field, size_t states, double *counts) {
    const size_t last_step = field->width - UB_LANES;
    memset(counts, 0, states * (states + 1) * sizeof *counts);
    memset(field->rows, 0, states * field->width * sizeof(float));
    for (size_t place = 0; place < field->width; place++) {
        const size_t state = field->path[place];
        if (field->timeline.age[place] == 0) {
            counts[state]++;
        } else if (field->timeline.age[place] > 0) {
            const size_t before = place >= UB_LANES ? place - UB_LANES : last_step + place - 1;
            counts[(1 + (size_t)field->path[before]) * states + state]++;
        }
        field->rows[state * field->width + place] = field->timeline.age[place] >= 0 ? 1 : 0;
    }
}

/* Replaces the emissions by posteriors, and gives the chain's term of the bound. */
static unbraid_status infer_chain(turn *work, ub_mean_field_request request, double *counts,
                                  ub_partial_sums *sums, double *bound) {
    ub_mean_field *field = work->field;
    const unbraid_chain *chain = &work->source.chain;
    const size_t states = chain->states;
    const ub_chain_problem problem = {
        .pool = field->pool, .timeline = &field->timeline, .chain = chain, .error = field->error};
    if (request.algorithm == UNBRAID_ALGORITHM_VITERBI || request.decoded.path != NULL) {
        UB_TRY(ub_chain_viterbi(&problem, field->rows, field->path));
    }
    if (request.algorithm == UNBRAID_ALGORITHM_MEAN_FIELD) {
        UB_TRY(ub_chain_smooth(&problem, field->rows, counts, bound));
        measure(work, sums);
        return UNBRAID_OK;
    }
    if (work->draws) {
        ub_mean_field_draw_path(field, chain);
    }
    spell_out_path(field, states, counts);
    measure(work, sums);
    *bound = ub_path_log_probability(states, counts, chain->initial) +
             ub_path_log_probability(states * states, counts + states, chain->transitions);
    for (size_t k = 0; k < states; k++) {
        *bound += sums[k].bits * M_LN2;
    }
    return UNBRAID_OK;
}

static void hand_out(const ub_mean_field *field, const ub_estimate *estimate, size_t source,
                     ub_decoded decoded) {
    const ub_layout at = estimate->source[source];
    const size_t n = estimate->sources;
    for (size_t t = 0; t < field->observed->samples; t++) {
        const size_t place = ub_timeline_place(&field->timeline, t);
        if (decoded.sources != NULL) {
            decoded.sources[t * n + source] = field->means[place];
        }
        if (decoded.path != NULL) {
            decoded.path[t * n + source] = field->path[place];
        }
        for (size_t k = 0; decoded.posteriors != NULL && k < at.states; k++) {
            decoded.posteriors[t * estimate->states + at.first + k] =
                field->rows[k * field->width + place];
        }
    }
}

static void record_states(const ub_estimate *estimate, size_t source, const double *counts,
                          const ub_partial_sums *sums, const ub_statistics *expected) {
    const ub_layout at = estimate->source[source];
    memcpy(expected->starts + at.first, counts, at.states * sizeof *counts);
    memcpy(expected->pairs + at.first_pair, counts + at.states,
           at.states * at.states * sizeof *counts);
    for (size_t k = 0; k < at.states; k++) {
        const double variance = estimate->variances[at.first + k];
        expected->counts[at.first + k] = sums[k].count;
        expected->firsts[at.first + k] = variance * sums[k].wd;
        expected->squares[at.first + k] =
            variance * (sums[k].count + variance * (sums[k].wwdd - sums[k].w));
    }
}

static unbraid_status update_source(ub_mean_field *field, const ub_estimate *estimate,
                                    size_t source, ub_mean_field_request request,
                                    ub_statistics *expected) {
    turn work = {.field = field,
                 .kernels = ub_mean_field_kernels_for(ub_best_isa()),
                 .source = ub_estimate_source(estimate, source),
                 .draws = request.algorithm == UNBRAID_ALGORITHM_GIBBS};
    const double variance = ub_moments_of(&work.source).variance;
    work.partial = ub_residual_partial(field, estimate, source, request.heat * variance);
    ub_parallel(field->pool, field->timeline.blocks, emit_block, &work);
    double counts[UNBRAID_MAX_STATES * (UNBRAID_MAX_STATES + 1)];
    ub_partial_sums sums[UNBRAID_MAX_STATES];
    double bound = 0;
    UB_TRY(infer_chain(&work, request, counts, sums, &bound));
    if (request.constraints != NULL) {
        bound += refit_states(&work, ub_free_parts_of(request.constraints, source),
                              ub_typical_variance(request.constraints, estimate, source), sums);
    }
    record_states(estimate, source, counts, sums, expected);
    double misfit = 0;
    ub_parallel_sum(field->tree, field->timeline.blocks, 1, settle_block, &work, &misfit);
    expected->log_likelihood += bound + misfit / 2;
    ub_residual_replace(field, estimate, source);
    const ub_decoded decoded = request.decoded;
    if (decoded.sources != NULL || decoded.posteriors != NULL || decoded.path != NULL) {
        hand_out(field, estimate, source, decoded);
    }
    return UNBRAID_OK;
}

unbraid_status ub_mean_field_sweep(ub_mean_field *field, const ub_estimate *estimate,
                                   ub_mean_field_request request, ub_statistics *expected) {
    ub_statistics_clear(expected);
    if ((field->job != NULL && field->job->interrupted) || !ub_residual_begin(field, estimate)) {
        expected->log_likelihood = NAN;
        return UNBRAID_OK;
    }
    for (size_t j = 0; j < estimate->sources; j++) {
        UB_TRY(update_source(field, estimate, j, request, expected));
        if ((j + 1) % SOURCES_PER_REPORT == 0 && field->job != NULL &&
            !ub_job_continues(field->job, "sweeping the sources", j + 1, 0, NAN)) {
            expected->log_likelihood = NAN;
            return UNBRAID_OK;
        }
    }
    ub_residual_expect(field, estimate, expected);
    return UNBRAID_OK;
}

unbraid_status ub_mean_field_start(ub_mean_field *field, const ub_estimate *estimate,
                                   ub_statistics *expected) {
    UB_TRY(ub_residual_start(field, estimate));
    ub_mean_field_request request = {.algorithm = UNBRAID_ALGORITHM_MEAN_FIELD, .heat = FIRST_HEAT};
    for (size_t i = 0; i < HEATED_SWEEPS; i++) {
        UB_TRY(ub_mean_field_sweep(field, estimate, request, expected));
        request.heat *= COOLING_FACTOR;
    }
    return UNBRAID_OK;
}

/* Given the states, the sources' posterior precision is A' R^-1 A + V^-1, and mean field keeps its
 * diagonal. The loss is averaged over joint states drawn from the chains. */
double ub_mean_field_shortfall(const ub_estimate *estimate) {
    enum { DRAWS = 64 };
    const size_t m = estimate->channels;
    const size_t n = estimate->sources;
    ub_arena arena = {0};
    double *noise = UB_NEW(&arena, m * m, double);
    double *weighted = UB_NEW(&arena, m * (n + 1), double);
    double *precision = UB_NEW(&arena, n * n, double);
    double log_density = 0;
    const bool ready = !arena.failed && ub_noise_precision(estimate, NULL, noise, &log_density);
    double sum = arena.failed ? NAN : 0;
    if (ready) {
        ub_multiply(UB_NN, m, n + 1, m, noise, estimate->mixing, weighted);
    }
    ub_random random = ub_random_stream(0, 0);
    for (size_t draw = 0; ready && draw < DRAWS; draw++) {
        ub_dgemm(UB_TN, n, n, m, 1, estimate->mixing, n + 1, weighted, n + 1, 0, precision, n);
        double diagonal = 0;
        for (size_t j = 0; j < n; j++) {
            const unbraid_source source = ub_estimate_source(estimate, j);
            double shares[UNBRAID_MAX_STATES];
            ub_chain_stationary(&source.chain, shares);
            precision[j * n + j] +=
                1 / source.variances[ub_categorical(&random, shares, source.chain.states)];
            diagonal += log(precision[j * n + j]);
        }
        sum += ub_cholesky(n, precision) ? diagonal - ub_cholesky_log_det(n, precision) : 0;
    }
    ub_release(&arena);
    return sum / (2 * DRAWS);
}
