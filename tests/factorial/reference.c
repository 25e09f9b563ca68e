#include "reference.h"

#include <math.h>
#include <string.h>

#include "base/data.h"

static size_t joint_states(const unbraid_model *model) {
    size_t count = 1;
    for (size_t j = 0; j < model->sources; j++) {
        count *= model->source[j].chain.states;
    }
    return count;
}

static size_t state_of(const unbraid_model *model, size_t joint, size_t source) {
    for (size_t j = 0; j < source; j++) {
        joint /= model->source[j].chain.states;
    }
    return joint % model->source[source].chain.states;
}

/* `from` is SIZE_MAX at the start of a segment. */
static double log_step(const unbraid_model *model, size_t from, size_t to) {
    double sum = 0;
    for (size_t j = 0; j < model->sources; j++) {
        const unbraid_chain *chain = &model->source[j].chain;
        const size_t next = state_of(model, to, j);
        sum += log(from == SIZE_MAX
                       ? chain->initial[next]
                       : chain->transitions[state_of(model, from, j) * chain->states + next]);
    }
    return sum;
}

/* Conditions the joint Gaussian of channels and sources on one value after another. Returns their
 * log density, and gives the sources' means. */
static double condition(const unbraid_model *model, size_t joint, const double *values,
                        double *sources) {
    enum { MOST = MOST_CHANNELS + MOST_SOURCES };
    const size_t m = model->channels;
    const size_t n = model->sources;
    double mean[MOST];
    double covariance[MOST][MOST];
    for (size_t a = 0; a < m + n; a++) {
        mean[a] = a < m ? model->mean[a] : 0;
        for (size_t b = 0; b < m + n; b++) {
            covariance[a][b] = a < m && b < m ? model->noise_covariance[a * m + b] : 0;
        }
    }
    for (size_t j = 0; j < n; j++) {
        const size_t state = state_of(model, joint, j);
        double column[MOST];
        for (size_t a = 0; a < m + n; a++) {
            column[a] = a < m ? model->mixing[a * n + j] : a == m + j;
            mean[a] += column[a] * model->source[j].means[state];
            for (size_t b = 0; b <= a; b++) {
                covariance[a][b] += column[a] * column[b] * model->source[j].variances[state];
            }
        }
    }
    double log_density = 0;
    for (size_t c = 0; c < m; c++) {
        const double surprise = values[c] - mean[c];
        for (size_t a = c + 1; a < m + n && !isnan(surprise); a++) {
            const double gain = covariance[a][c] / covariance[c][c];
            mean[a] += gain * surprise;
            for (size_t b = c + 1; b <= a; b++) {
                covariance[a][b] -= gain * covariance[b][c];
            }
        }
        const double variance = covariance[c][c];
        log_density -=
            isnan(surprise) ? 0 : (log(2 * M_PI * variance) + surprise * surprise / variance) / 2;
    }
    memcpy(sources, mean + m, n * sizeof *sources);
    return log_density;
}

/* All that inference needs, for every sample and joint state. */
typedef struct {
    const unbraid_model *model;
    size_t samples, states;
    uint8_t *starts, *gaps; /* samples */
    double *emissions;      /* samples x states */
    double *means;          /* samples x states x sources */
    double *steps;          /* (states + 1) x states: the last row is for a start */
    double *weights;        /* samples x states: the posteriors */
    size_t *path;
} tables;

static tables tabulate(scene *made, const unbraid_model *model) {
    const size_t samples = made->data.samples;
    const size_t states = joint_states(model);
    ub_arena *arena = &made->arena;
    const tables all = {model,
                        samples,
                        states,
                        UB_NEW(arena, samples + 1, uint8_t),
                        UB_NEW(arena, samples, uint8_t),
                        UB_NEW(arena, samples * states, double),
                        UB_NEW(arena, samples * states * model->sources, double),
                        UB_NEW(arena, (states + 1) * states, double),
                        UB_NEW(arena, samples * states, double),
                        UB_NEW(arena, samples, size_t)};
    ub_data_segment_starts(&made->data, all.starts);
    all.starts[samples] = 1;
    for (size_t t = 0; t < samples; t++) {
        const double *values = made->values + t * model->channels;
        all.gaps[t] = 1;
        for (size_t c = 0; c < model->channels; c++) {
            all.gaps[t] &= isnan(values[c]) != 0;
        }

        for (size_t k = t * states; k < (t + 1) * states; k++) {
            all.emissions[k] = condition(model, k % states, values, all.means + k * model->sources);
        }
    }
    for (size_t i = 0; i < (states + 1) * states; i++) {
        all.steps[i] = log_step(model, i / states < states ? i / states : SIZE_MAX, i % states);
    }
    return all;
}

static double step_into(const tables *all, size_t t, size_t from, size_t to) {
    return all->steps[(all->starts[t] ? all->states : from) * all->states + to];
}

static inference summarise(scene *made, const tables *all, double log_likelihood) {
    const unbraid_model *model = all->model;
    const size_t n = model->sources;
    const size_t columns = unbraid_model_states(model);
    const inference found = {log_likelihood, UB_NEW(&made->arena, all->samples * n, double),
                             UB_NEW(&made->arena, all->samples * columns, double),
                             UB_NEW(&made->arena, all->samples * n, int16_t)};
    for (size_t i = 0; i < all->samples * all->states; i++) {
        const size_t t = i / all->states;
        const double weight = all->weights[i];
        for (size_t j = 0, first = 0; j < n; first += model->source[j++].chain.states) {
            found.sources[t * n + j] += all->gaps[t] ? NAN : weight * all->means[i * n + j];
            found.posteriors[t * columns + first + state_of(model, i % all->states, j)] += weight;
            found.states[t * n + j] = (int16_t)state_of(model, all->path[t], j);
        }
    }
    return found;
}

static double score_joint_path(const tables *all, const size_t *path) {
    double sum = 0;
    for (size_t t = 0; t < all->samples; t++) {
        sum += step_into(all, t, t > 0 ? path[t - 1] : 0, path[t]) +
               all->emissions[t * all->states + path[t]];
    }
    return sum;
}

double score_path(scene *made, const int16_t *states) {
    const unbraid_model *model = made->model;
    const tables all = tabulate(made, model);
    for (size_t t = 0; t < all.samples; t++) {
        for (size_t j = model->sources; j-- > 0;) {
            all.path[t] = all.path[t] * model->source[j].chain.states +
                          (size_t)states[t * model->sources + j];
        }
    }
    return score_joint_path(&all, all.path);
}

inference infer_by_enumeration(scene *made) {
    const tables all = tabulate(made, made->model);
    size_t *path = UB_NEW(&made->arena, all.samples + 1, size_t);
    double total = 0;
    double best = 0;
    while (path[all.samples] == 0) {
        const double probability = exp(score_joint_path(&all, path));
        total += probability;
        for (size_t t = 0; t < all.samples; t++) {
            all.weights[t * all.states + path[t]] += probability;
        }
        if (probability > best) {
            best = probability;
            memcpy(all.path, path, all.samples * sizeof *path);
        }
        for (size_t t = 0; ++path[t] == all.states && t < all.samples; t++) {
            path[t] = 0;
        }
    }
    for (size_t i = 0; i < all.samples * all.states; i++) {
        all.weights[i] /= total;
    }
    return summarise(made, &all, log(total));
}

static size_t index_of_largest(size_t count, const double *values) {
    size_t best = 0;
    for (size_t i = 1; i < count; i++) {
        best = values[i] > values[best] ? i : best;
    }
    return best;
}

static double log_sum(size_t count, const double *logs) {
    const double largest = logs[index_of_largest(count, logs)];
    double sum = 0;
    for (size_t i = 0; i < count; i++) {
        sum += logs[i] > largest - 40 ? exp(logs[i] - largest) : 0;
    }
    return largest + log(sum);
}

/* Fills `terms` with the last sample's row of scores, plus the step into a state at sample t. */
static void arrivals(const tables *all, const double *scores, size_t t, size_t state,
                     double *terms) {
    for (size_t from = 0; from < all->states; from++) {
        terms[from] = step_into(all, t, from, state) + (t > 0 ? scores[(t - 1) * all->states + from]
                                                        : from == 0 ? 0
                                                                    : -INFINITY);
    }
}

inference infer_densely(scene *made, const unbraid_model *model) {
    const tables all = tabulate(made, model);
    const size_t states = ub_max(all.states, 1);
    const size_t last = all.samples - 1;
    double *forward = UB_NEW(&made->arena, all.samples * states, double);
    double *backward = UB_NEW(&made->arena, all.samples * states, double);
    double *best = UB_NEW(&made->arena, all.samples * states, double);
    double *terms = UB_NEW(&made->arena, states, double);
    for (size_t i = 0; i < all.samples * states; i++) {
        arrivals(&all, forward, i / states, i % states, terms);
        forward[i] = log_sum(states, terms) + all.emissions[i];
        arrivals(&all, best, i / states, i % states, terms);
        best[i] = terms[index_of_largest(states, terms)] + all.emissions[i];
    }
    for (size_t i = last * states; i-- > 0;) {
        const size_t next = i / states + 1;
        for (size_t to = 0; to < states; to++) {
            terms[to] = step_into(&all, next, i % states, to) + all.emissions[next * states + to] +
                        backward[next * states + to];
        }
        backward[i] = log_sum(states, terms);
    }
    const double log_likelihood = log_sum(states, forward + last * states);
    for (size_t i = 0; i < all.samples * states; i++) {
        all.weights[i] = exp(forward[i] + backward[i] - log_likelihood);
    }
    all.path[last] = index_of_largest(states, best + last * states);
    for (size_t t = last; t > 0; t--) {
        arrivals(&all, best, t, all.path[t], terms);
        all.path[t - 1] = index_of_largest(states, terms);
    }
    return summarise(made, &all, log_likelihood);
}
