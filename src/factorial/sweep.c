/* Neighbouring samples are never revised at once: lanes are far apart, and even tasks go before
 * odd ones. That keeps the posterior stationary, and the result the same on any number of threads.
 */
#include "factorial/sweep.h"

#include <math.h>
#include <string.h>

#include "base/random.h"

struct ub_sweep_worker {
    int32_t *samples;
    float *points, *rows, *terms, *scratch;
    double *tally, *products;
    double *counts; /* first states, then transitions */
    double bits;
};

typedef struct {
    ub_sweeper *sweeper;
    const ub_estimate *estimate;
    ub_expected *expected;
    size_t parity;
} sweeping;

/* Tallies are summed per task, so tasks are few. */
enum { MOST_TASKS = 32, SHORTEST_STRETCH = 256 };

ub_sweeper ub_sweeper_create(ub_arena *arena, ub_joint *joint, const ub_estimate *estimate,
                             unbraid_algorithm algorithm, uint64_t seed) {
    const ub_lattice *lattice = &joint->lattice;
    const size_t samples = joint->observed->samples;
    const size_t rank = ub_min(estimate->channels, estimate->sources);
    ub_sweeper sweeper = {.joint = joint, .algorithm = algorithm, .seed = seed};
    sweeper.tasks = ub_min(ub_divide_up(samples, SHORTEST_STRETCH * lattice->lanes), MOST_TASKS);
    sweeper.length = ub_max(ub_divide_up(samples, sweeper.tasks * lattice->lanes), 2);
    sweeper.path = UB_NEW(arena, samples, int32_t);
    sweeper.workers = UB_NEW(arena, ub_pool_size(joint->pool), struct ub_sweep_worker);
    for (size_t i = 0; i < ub_pool_size(joint->pool) && !arena->failed; i++) {
        sweeper.workers[i] = (struct ub_sweep_worker){
            .samples = UB_NEW(arena, UB_VIEW_STEPS * lattice->width, int32_t),
            .points = UB_NEW(arena, UB_VIEW_STEPS * rank * lattice->width, float),
            .rows = ub_lattice_rows(arena, lattice, UB_VIEW_STEPS),
            .terms = UB_NEW(arena, estimate->states * lattice->width, float),
            .scratch = ub_lattice_rows(arena, lattice, 1),
            .tally = UB_NEW(arena, lattice->states * ub_view_fields(rank), double),
            .products = UB_NEW(arena, estimate->sources * estimate->channels, double),
            .counts = UB_NEW(arena, estimate->states + estimate->pairs, double),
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
    const ub_lattice *lattice = &sweeper->joint->lattice;
    const int32_t *samples = own->samples + step * lattice->width;
    int32_t before[UB_LANES];
    int32_t after[UB_LANES];
    size_t live = 0;
    for (; live < lattice->lanes && (size_t)samples[live] < sweeper->joint->observed->samples;
         live++) {
        before[live] = state_before(sweeper, (size_t)samples[live]);
        after[live] = state_after(sweeper, (size_t)samples[live]);
    }
    ub_lattice_terms(lattice, live, before, after, own->terms);
    float uniform[2 * UB_LANES];
    const bool draws = sweeper->algorithm != UNBRAID_ALGORITHM_VITERBI;
    for (size_t i = 0; draws && i <= lattice->width; i++) {
        uniform[i] = (float)(int32_t)(ub_random_bits(random) >> 41U) * 0x1p-23F;
    }
    int32_t chosen[UB_LANES];
    lattice->kernels->choose(lattice, own->rows + step * lattice->pitch, own->terms,
                             draws ? uniform : NULL, own->scratch, chosen);
    for (size_t lane = 0; lane < live; lane++) {
        sweeper->path[samples[lane]] = chosen[lane];
    }
}

static void revise_stretches(const ub_sweeper *sweeper, const struct ub_sweep_worker *own,
                             size_t origin, ub_random *random) {
    const ub_lattice *lattice = &sweeper->joint->lattice;
    const size_t spacing = lattice->lanes > 1 ? sweeper->length : 0;
    for (size_t first = 0; first < sweeper->length; first += UB_VIEW_STEPS) {
        const size_t steps = ub_min(UB_VIEW_STEPS, sweeper->length - first);
        for (size_t step = 0; step < steps; step++) {
            for (size_t lane = 0; lane < lattice->width; lane++) {
                own->samples[step * lattice->width + lane] = (int32_t)ub_min(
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
    const size_t width = joint->lattice.width;
    const size_t count = ub_min(end - first, UB_VIEW_STEPS * width);
    const size_t steps = ub_divide_up(count, width);
    for (size_t i = 0; i < steps * width; i++) {
        own->samples[i] = (int32_t)ub_min(first + i, end);
    }
    joint->view.kernels->project(&joint->view, own->samples, steps, own->points);
    return count;
}

static size_t held_row(const ub_joint *joint, size_t t) {
    return (size_t)joint->observed->place[t] * joint->lattice.states;
}

static double emission(const ub_joint *joint, size_t t, const float *point, size_t state) {
    return ub_observed_complete(joint->observed, t)
               ? joint->view.kernels->emit_one(&joint->view, point, state)
               : joint->held_emissions[held_row(joint, t) + state];
}

/* For each chain in turn, proposes one of its other states, all equally often. */
static void propose(const ub_sweeper *sweeper, float *terms, size_t t, const float *point,
                    ub_random *random) {
    const ub_lattice *lattice = &sweeper->joint->lattice;
    size_t state = (size_t)sweeper->path[t];
    size_t stride = 1;
    double bits = emission(sweeper->joint, t, point, state);
    ub_lattice_terms(lattice, 1, &(int32_t){state_before(sweeper, t)},
                     &(int32_t){state_after(sweeper, t)}, terms);
    for (size_t j = lattice->chains; j-- > 0; stride *= lattice->mode[j].states) {
        const ub_mode *mode = &lattice->mode[j];
        const size_t now = lattice->digits[state * lattice->chains + j];
        size_t other = (size_t)(ub_uniform(random) * (double)(mode->states - 1));
        other += other >= now;
        if (other < mode->states) {
            const size_t proposal = state + other * stride - now * stride;
            const double proposed = emission(sweeper->joint, t, point, proposal);
            const double gain = proposed - bits + terms[(mode->first + other) * lattice->width] -
                                terms[(mode->first + now) * lattice->width];
            if (gain >= 0 || (gain > -30 && ub_uniform(random) < exp2f((float)gain))) {
                state = proposal;
                bits = proposed;
            }
        }
    }
    sweeper->path[t] = (int32_t)state;
}

static size_t task_start(const ub_sweeper *sweeper, size_t task) {
    return ub_min(task * sweeper->length * sweeper->joint->lattice.lanes,
                  sweeper->joint->observed->samples);
}

/* Metropolis has no path to propose changes to until a Gibbs sweep has made one. */
static void revise_task(void *context, size_t index, size_t worker) {
    const sweeping *work = context;
    const ub_sweeper *sweeper = work->sweeper;
    const size_t task = 2 * index + work->parity;
    ub_random random = ub_random_stream(sweeper->seed, sweeper->sweeps * MOST_TASKS + task);
    if (sweeper->algorithm != UNBRAID_ALGORITHM_METROPOLIS || sweeper->sweeps == 0) {
        revise_stretches(sweeper, &sweeper->workers[worker], task_start(sweeper, task), &random);
        return;
    }
    const struct ub_sweep_worker *own = &sweeper->workers[worker];
    const size_t width = sweeper->joint->lattice.width;
    const size_t end = task_start(sweeper, task + 1);
    for (size_t t = task_start(sweeper, task); t < end;) {
        const size_t count = project_run(sweeper->joint, own, t, end);
        for (size_t i = 0; i < count; i++, t++) {
            const size_t element = i & (width - 1);
            propose(sweeper, own->terms, t,
                    own->points + (i - element) * sweeper->joint->view.rank + element, &random);
        }
    }
}

static void count_choices(const sweeping *work, size_t first, size_t end, double *counts) {
    const ub_lattice *lattice = &work->sweeper->joint->lattice;
    const size_t n = lattice->chains;
    for (size_t j = 0; j < n; j++) {
        const ub_layout at = work->estimate->source[j];
        double *pairs = counts + lattice->chain_states + at.first_pair;
        for (size_t t = first; t < end; t++) {
            const int32_t before = state_before(work->sweeper, t);
            double *row = before >= 0 ? pairs + lattice->digits[(size_t)before * n + j] * at.states
                                      : counts + at.first;
            row[lattice->digits[(size_t)work->sweeper->path[t] * n + j]]++;
        }
    }
}

static void tally_task(void *context, size_t task, size_t worker) {
    const sweeping *work = context;
    const ub_sweeper *sweeper = work->sweeper;
    const ub_joint *joint = sweeper->joint;
    struct ub_sweep_worker *own = &sweeper->workers[worker];
    const size_t first = task_start(sweeper, task);
    const size_t end = task_start(sweeper, task + 1);
    own->bits = 0;
    for (size_t t = first, count = 0; t < end; t += count) {
        count = project_run(joint, own, t, end);
        own->bits += joint->view.kernels->tally_path(&joint->view, t, count, own->points,
                                                     sweeper->path, own->tally, own->products);
    }
    for (size_t t = first; joint->observed->patterns > 0 && t < end; t++) {
        if (!ub_observed_complete(joint->observed, t)) {
            const size_t place = held_row(joint, t) + (size_t)sweeper->path[t];
            memset(joint->held_posteriors + held_row(joint, t), 0,
                   joint->lattice.states * sizeof(float));
            joint->held_posteriors[place] = 1;
            own->bits += joint->held_emissions[place];
        }
    }
    count_choices(work, first, end, own->counts);
}

static void commit_task(void *context, size_t task, size_t worker) {
    (void)task;
    const sweeping *work = context;
    const ub_joint *joint = work->sweeper->joint;
    const ub_estimate *estimate = work->estimate;
    const struct ub_sweep_worker *own = &work->sweeper->workers[worker];
    ub_move_sums(joint->lattice.states * joint->view.fields, own->tally, joint->tally);
    ub_move_sums(estimate->sources * estimate->channels, own->products, joint->products);
    ub_move_sums(estimate->states + estimate->pairs, own->counts, work->expected->starts);
    work->expected->log_likelihood += own->bits * M_LN2;
}

void ub_sweep(ub_sweeper *sweeper, const ub_estimate *estimate, ub_expected *expected) {
    ub_joint *joint = sweeper->joint;
    sweeping work = {sweeper, estimate, expected, 0};
    ub_expected_clear(expected);
    if (!ub_joint_begin(joint, estimate, true, false, &expected->log_likelihood)) {
        expected->log_likelihood = NAN;
        return;
    }
    for (; work.parity < 2; work.parity++) {
        ub_parallel(joint->pool, (sweeper->tasks + 1 - work.parity) / 2, revise_task, &work);
    }
    sweeper->sweeps++;
    ub_joint_reset(joint);
    ub_parallel_ordered(joint->pool, sweeper->tasks, tally_task, commit_task, &work);
    expected->log_likelihood += ub_path_log_probability(estimate->states + estimate->pairs,
                                                        expected->starts, estimate->initial);
    ub_joint_finish(joint, expected, NULL);
}
