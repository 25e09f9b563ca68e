/* Neighbouring samples are never revised at once: lanes are far apart, and even tasks go before
 * odd ones. That keeps the posterior stationary, and the result the same on any number of threads.
 */
#include "factorial/joint/sweep.h"

#include <math.h>
#include <string.h>

#include "base/random.h"

struct ub_sweep_worker {
    int32_t *samples;
    float *points, *rows, *terms, *scratch;
};

typedef struct {
    ub_sweeper *sweeper;
    const ub_estimate *estimate;
    size_t parity;
} sweeping;

/* Each task adds up a whole tally, so they are few and long. */
enum { MOST_TASKS = UB_JOINT_TASKS / 2, SHORTEST_BLOCK = 256 };

ub_sweeper ub_sweeper_create(ub_arena *arena, ub_joint *joint, const ub_estimate *estimate,
                             unbraid_algorithm algorithm, uint64_t seed) {
    const ub_product_chain *product = &joint->product;
    const size_t samples = joint->observed->samples;
    const size_t rank = ub_min(estimate->channels, estimate->sources);
    ub_sweeper sweeper = {.joint = joint, .algorithm = algorithm, .seed = seed};
    sweeper.tasks = ub_min(ub_divide_up(samples, SHORTEST_BLOCK * product->lanes), MOST_TASKS);
    sweeper.length = ub_max(ub_divide_up(samples, sweeper.tasks * product->lanes), 2);
    sweeper.path = UB_NEW(arena, samples, int32_t);
    sweeper.workers = UB_NEW(arena, ub_pool_size(joint->pool), struct ub_sweep_worker);
    for (size_t i = 0; i < ub_pool_size(joint->pool) && !arena->failed; i++) {
        sweeper.workers[i] = (struct ub_sweep_worker){
            .samples = UB_NEW(arena, UB_EMISSION_STEPS * product->width, int32_t),
            .points = UB_NEW(arena, UB_EMISSION_STEPS * rank * product->width, float),
            .rows = ub_product_rows(arena, product, UB_EMISSION_STEPS),
            .terms = UB_NEW(arena, estimate->states * product->width, float),
            .scratch = ub_product_rows(arena, product, 1),
        };
    }
    for (size_t t = 0; sweeper.path != NULL && t < samples; t++) {
        sweeper.path[t] = UB_UNKNOWN_STATE;
    }
    return sweeper;
}

static int32_t state_before(const ub_sweeper *sweeper, size_t t) {
    return sweeper->joint->observed->starts[t] ? UB_SEGMENT_START : sweeper->path[t - 1];
}

static int32_t state_after(const ub_sweeper *sweeper, size_t t) {
    return sweeper->joint->observed->starts[t + 1] ? UB_UNKNOWN_STATE : sweeper->path[t + 1];
}

static void revise_step(const ub_sweeper *sweeper, const struct ub_sweep_worker *own, size_t step,
                        ub_random *random) {
    const ub_product_chain *product = &sweeper->joint->product;
    const int32_t *samples = own->samples + step * product->width;
    int32_t before[UB_LANES];
    int32_t after[UB_LANES];
    size_t live = 0;
    for (; live < product->lanes && (size_t)samples[live] < sweeper->joint->observed->samples;
         live++) {
        before[live] = state_before(sweeper, (size_t)samples[live]);
        after[live] = state_after(sweeper, (size_t)samples[live]);
    }
    ub_product_terms(product, live, before, after, own->terms);
    float uniform[2 * UB_LANES];
    const bool draws = sweeper->algorithm != UNBRAID_ALGORITHM_VITERBI;
    for (size_t i = 0; draws && i <= product->width; i++) {
        uniform[i] = (float)(int32_t)(ub_random_bits(random) >> 41U) * 0x1p-23F;
    }
    int32_t chosen[UB_LANES];
    product->kernels->choose(product, own->rows + step * product->pitch, own->terms,
                             draws ? uniform : NULL, own->scratch, chosen);
    for (size_t lane = 0; lane < live; lane++) {
        sweeper->path[samples[lane]] = chosen[lane];
    }
}

static void revise_blocks(const ub_sweeper *sweeper, const struct ub_sweep_worker *own,
                          size_t origin, ub_random *random) {
    const ub_product_chain *product = &sweeper->joint->product;
    const size_t spacing = product->lanes > 1 ? sweeper->length : 0;
    for (size_t first = 0; first < sweeper->length; first += UB_EMISSION_STEPS) {
        const size_t steps = ub_min(UB_EMISSION_STEPS, sweeper->length - first);
        for (size_t step = 0; step < steps; step++) {
            for (size_t lane = 0; lane < product->width; lane++) {
                own->samples[step * product->width + lane] = (int32_t)ub_min(
                    origin + lane * spacing + first + step, sweeper->joint->observed->samples);
            }
        }
        ub_joint_emit(sweeper->joint, own->samples, steps, own->points, own->rows);
        for (size_t step = 0; step < steps; step++) {
            revise_step(sweeper, own, step, random);
        }
    }
}

/* Projects consecutive samples, as many as there is room for. Returns how many. */
static size_t project_run(const ub_joint *joint, const struct ub_sweep_worker *own, size_t first,
                          size_t end) {
    const size_t width = joint->product.width;
    const size_t count = ub_min(end - first, UB_EMISSION_STEPS * width);
    const size_t steps = ub_divide_up(count, width);
    for (size_t i = 0; i < steps * width; i++) {
        own->samples[i] = (int32_t)ub_min(first + i, end);
    }
    joint->emissions.kernels->project(&joint->emissions, own->samples, steps, own->points);
    return count;
}

static size_t held_row(const ub_joint *joint, size_t t) {
    return (size_t)joint->observed->place[t] * joint->product.states;
}

static double emission(const ub_joint *joint, size_t t, const float *point, size_t state) {
    return ub_observed_complete(joint->observed, t)
               ? joint->emissions.kernels->emit_one(&joint->emissions, point, state)
               : joint->held_emissions[held_row(joint, t) + state];
}

/* For each chain in turn, proposes one of its other states, all equally often. */
static void propose(const ub_sweeper *sweeper, float *terms, size_t t, const float *point,
                    ub_random *random) {
    const ub_product_chain *product = &sweeper->joint->product;
    size_t state = (size_t)sweeper->path[t];
    size_t stride = 1;
    double bits = emission(sweeper->joint, t, point, state);
    ub_product_terms(product, 1, &(int32_t){state_before(sweeper, t)},
                     &(int32_t){state_after(sweeper, t)}, terms);
    for (size_t j = product->chains; j-- > 0; stride *= product->factor[j].states) {
        const ub_factor *factor = &product->factor[j];
        const size_t now = product->digits[state * product->chains + j];
        size_t other = (size_t)(ub_uniform(random) * (double)(factor->states - 1));
        other += other >= now;
        if (other < factor->states) {
            const size_t proposal = state + other * stride - now * stride;
            const double proposed = emission(sweeper->joint, t, point, proposal);
            const double gain = proposed - bits + terms[(factor->first + other) * product->width] -
                                terms[(factor->first + now) * product->width];
            /* A chance below 2^-30 is not worth a draw. */
            if (gain >= 0 || (gain > -30 && ub_uniform(random) < exp2f((float)gain))) {
                state = proposal;
                bits = proposed;
            }
        }
    }
    sweeper->path[t] = (int32_t)state;
}

static size_t task_start(const ub_sweeper *sweeper, size_t task) {
    return ub_min(task * sweeper->length * sweeper->joint->product.lanes,
                  sweeper->joint->observed->samples);
}

/* Metropolis has no path to propose changes to until a Gibbs sweep has made one. */
static void revise_task(void *context, size_t index, size_t worker) {
    const sweeping *work = context;
    const ub_sweeper *sweeper = work->sweeper;
    const size_t task = 2 * index + work->parity;
    ub_random random = ub_random_stream(sweeper->seed, sweeper->sweeps * MOST_TASKS + task);
    if (sweeper->algorithm != UNBRAID_ALGORITHM_METROPOLIS || sweeper->sweeps == 0) {
        revise_blocks(sweeper, &sweeper->workers[worker], task_start(sweeper, task), &random);
        return;
    }
    const struct ub_sweep_worker *own = &sweeper->workers[worker];
    const size_t width = sweeper->joint->product.width;
    const size_t end = task_start(sweeper, task + 1);
    for (size_t t = task_start(sweeper, task); t < end;) {
        const size_t count = project_run(sweeper->joint, own, t, end);
        for (size_t i = 0; i < count; i++, t++) {
            const size_t element = i & (width - 1);
            propose(sweeper, own->terms, t,
                    own->points + (i - element) * sweeper->joint->emissions.rank + element,
                    &random);
        }
    }
}

static void count_choices(const sweeping *work, size_t first, size_t end, double *counts) {
    const ub_product_chain *product = &work->sweeper->joint->product;
    const size_t n = product->chains;
    for (size_t j = 0; j < n; j++) {
        const ub_layout at = work->estimate->source[j];
        double *pairs = counts + product->chain_states + at.first_pair;
        for (size_t t = first; t < end; t++) {
            const int32_t before = state_before(work->sweeper, t);
            double *row = before >= 0 ? pairs + product->digits[(size_t)before * n + j] * at.states
                                      : counts + at.first;
            row[product->digits[(size_t)work->sweeper->path[t] * n + j]]++;
        }
    }
}

static void tally_task(void *context, size_t task, size_t worker, double *values) {
    const sweeping *work = context;
    const ub_sweeper *sweeper = work->sweeper;
    const ub_joint *joint = sweeper->joint;
    struct ub_sweep_worker *own = &sweeper->workers[worker];
    const size_t first = task_start(sweeper, task);
    const size_t end = task_start(sweeper, task + 1);
    const ub_joint_sums sums = ub_joint_sums_over(joint, values);
    for (size_t t = first, count = 0; t < end; t += count) {
        count = project_run(joint, own, t, end);
        *sums.bits += joint->emissions.kernels->tally_path(
            &joint->emissions, t, count, own->points, sweeper->path, sums.tally, sums.products);
    }
    for (size_t t = first; joint->observed->patterns > 0 && t < end; t++) {
        if (!ub_observed_complete(joint->observed, t)) {
            const size_t place = held_row(joint, t) + (size_t)sweeper->path[t];
            memset(joint->held_posteriors + held_row(joint, t), 0,
                   joint->product.states * sizeof(float));
            joint->held_posteriors[place] = 1;
            *sums.bits += joint->held_emissions[place];
        }
    }
    count_choices(work, first, end, sums.choices);
}

void ub_sweeper_run(ub_sweeper *sweeper, const ub_estimate *estimate, ub_statistics *expected) {
    ub_joint *joint = sweeper->joint;
    sweeping work = {.sweeper = sweeper, .estimate = estimate};
    ub_statistics_clear(expected);
    if (!ub_joint_begin(joint, estimate, true, false, &expected->log_likelihood)) {
        expected->log_likelihood = NAN;
        return;
    }
    for (; work.parity < 2; work.parity++) {
        ub_parallel(joint->pool, (sweeper->tasks + 1 - work.parity) / 2, revise_task, &work);
    }
    sweeper->sweeps++;
    ub_joint_add(joint, sweeper->tasks, tally_task, &work);
    const ub_joint_sums total = ub_joint_sums_over(joint, joint->total);
    expected->log_likelihood +=
        *total.bits * M_LN2 +
        ub_path_log_probability(joint->choices, total.choices, estimate->initial);
    ub_joint_finish(joint, expected, NULL);
}
