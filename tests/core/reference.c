#include "reference.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/isa.h"
#include "base/linalg.h"
#include "model/model.h"

static double log_add(double a, double b) {
    return a == -INFINITY ? b : fmax(a, b) + log1p(exp(-fabs(a - b)));
}

double path_score(const unbraid_chain *chain, const double *emissions, size_t samples,
                  const size_t *path) {
    double score = 0;
    for (size_t t = 0; t < samples; t++) {
        score += log(t == 0 ? chain->initial[path[0]]
                            : chain->transitions[path[t - 1] * chain->states + path[t]]);
        score += emissions[t * chain->states + path[t]];
    }
    return score;
}

double enumerate_paths(const unbraid_chain *chain, const double *emissions, size_t samples,
                       double *posteriors, double *counts, double *best_path_score) {
    const size_t states = chain->states;
    size_t path[16] = {0};
    double total = 0;
    *best_path_score = -INFINITY;
    memset(posteriors, 0, samples * states * sizeof *posteriors);
    for (size_t carry = 0; carry < samples;) {
        const double score = path_score(chain, emissions, samples, path);
        *best_path_score = fmax(*best_path_score, score);
        total += exp(score);
        for (size_t t = 0; t < samples; t++) {
            posteriors[t * states + path[t]] += exp(score);
            counts[(t == 0 ? 0 : 1 + path[t - 1]) * states + path[t]] += exp(score);
        }
        for (carry = 0; carry < samples && ++path[carry] == states; carry++) {
            path[carry] = 0;
        }
    }
    ub_scale(samples * states, 1 / total, posteriors);
    ub_scale(states * (states + 1), 1 / total, counts);
    return log(total);
}

/* The recursion over all paths, with sums or with maxima. Returns its total. */
static double run_forward(const unbraid_chain *chain, const double *emissions, size_t samples,
                          double (*merge)(double, double), double *forward) {
    const size_t states = chain->states;
    double total = -INFINITY;
    for (size_t t = 0; t < samples; t++) {
        for (size_t j = 0; j < states; j++) {
            double sum = t == 0 ? log(chain->initial[j]) : -INFINITY;
            for (size_t i = 0; t > 0 && i < states; i++) {
                sum = merge(sum, forward[(t - 1) * states + i] +
                                     log(chain->transitions[i * states + j]));
            }
            forward[t * states + j] = sum + emissions[t * states + j];
            total = t + 1 == samples ? merge(total, forward[t * states + j]) : total;
        }
    }
    return total;
}

double reference_smooth(const unbraid_chain *chain, const double *emissions, size_t samples,
                        double *posteriors, double *counts) {
    const size_t states = chain->states;
    const double total = run_forward(chain, emissions, samples, log_add, posteriors);
    double later[UNBRAID_MAX_STATES] = {0};
    for (size_t t = samples; t-- > 0;) {
        double backward[UNBRAID_MAX_STATES] = {0};
        for (size_t i = 0; t + 1 < samples && i < states; i++) {
            backward[i] = -INFINITY;
            for (size_t j = 0; j < states; j++) {
                const double onward = log(chain->transitions[i * states + j]) +
                                      emissions[(t + 1) * states + j] + later[j];
                backward[i] = log_add(backward[i], onward);
                counts[(1 + i) * states + j] += exp(posteriors[t * states + i] + onward - total);
            }
        }
        for (size_t i = 0; i < states; i++) {
            later[i] = backward[i];
            posteriors[t * states + i] = exp(posteriors[t * states + i] + backward[i] - total);
        }
    }
    ub_add_scaled(states, 1, posteriors, counts);
    return total;
}

double reference_best_score(const unbraid_chain *chain, const double *emissions, size_t samples) {
    ub_arena arena = {0};
    const double best = run_forward(chain, emissions, samples, fmax,
                                    UB_NEW(&arena, samples * chain->states, double));
    ub_release(&arena);
    return best;
}

void reference_emissions(const unbraid_source *source, const double *values, size_t stride,
                         size_t samples, size_t warmup, double *emissions) {
    const size_t states = source->chain.states;
    memset(emissions, 0, samples * states * sizeof *emissions);
    for (size_t t = warmup; t < samples; t++) {
        for (size_t k = 0; k < states; k++) {
            double innovation = values[t * stride] - source->means[k];
            for (size_t l = 0; l < source->order; l++) {
                innovation -= source->filters[k * source->order + l] * values[(t - 1 - l) * stride];
            }
            emissions[t * states + k] = -0.5 * (log(2 * M_PI * source->variances[k]) +
                                                innovation * innovation / source->variances[k]);
        }
    }
}

static void random_probabilities(ub_random *random, size_t count, double total, double *values) {
    double sum = 0;
    for (size_t i = 0; i < count; i++) {
        values[i] = 0.1 + ub_uniform(random);
        sum += values[i];
    }
    ub_scale(count, total / sum, values);
}

unbraid_chain random_chain(ub_arena *arena, ub_random *random, size_t states, double mobility) {
    unbraid_chain chain;
    ub_chain_allocate(arena, &chain, states);
    random_probabilities(random, states, 1, chain.initial);
    for (size_t i = 0; i < states; i++) {
        random_probabilities(random, states, mobility, chain.transitions + i * states);
        chain.transitions[i * states + i] += 1 - mobility;
    }
    return chain;
}

void on_each_isa(void (*body)(void)) {
    static const char *const names[UB_ISA_COUNT] = {"baseline", "avx2", "avx512"};
    for (ub_isa isa = UB_BASELINE; isa < UB_ISA_COUNT; isa++) {
        if (ub_isa_supported(isa)) {
            setenv("UNBRAID_ISA", names[isa], 1);
            body();
        }
    }
    unsetenv("UNBRAID_ISA");
}
