#include "factorial/joint.h"

#include <stdatomic.h>
#include <string.h>

#include "base/linalg.h"

struct ub_pattern_worker {
    ub_view view;
    int32_t *samples;
    float *points, *rows;
    double *sums, *tally;
    double *scatter, *scratch;
    ub_expected expected;
};

static void create_pattern_worker(ub_arena *arena, const ub_joint *joint,
                                  const ub_estimate *estimate, bool information,
                                  struct ub_pattern_worker *worker) {
    const ub_lattice *lattice = &joint->lattice;
    const size_t m = estimate->channels;
    const size_t rank = ub_min(m, estimate->sources);
    worker->view = ub_view_create(arena, lattice, joint->observed, ub_best_isa());
    worker->samples = UB_NEW(arena, UB_VIEW_STEPS * lattice->width, int32_t);
    worker->points = UB_NEW(arena, UB_VIEW_STEPS * rank * lattice->width, float);
    worker->rows = ub_lattice_rows(arena, lattice, UB_VIEW_STEPS);
    worker->sums = UB_NEW(arena, ub_view_floats(lattice, m), double);
    worker->tally = UB_NEW(arena, lattice->states * ub_view_fields(rank), double);
    worker->scatter = UB_NEW(arena, (m + 1) * (m + 1), double);
    worker->scratch = UB_NEW(arena, UB_SCATTER_RUN * (m + 1), double);
    worker->expected = ub_expected_create(arena, estimate, information);
}

void ub_joint_create(ub_arena *arena, ub_pool *pool, const ub_observed *observed,
                     const ub_estimate *estimate, bool information, ub_joint *joint) {
    const size_t m = estimate->channels;
    const size_t n = estimate->sources;
    const size_t workers = ub_pool_size(pool);
    const ub_lattice *lattice = &joint->lattice;
    *joint = (ub_joint){.observed = observed, .pool = pool};
    ub_lattice_create(arena, estimate, ub_best_isa(), &joint->lattice);
    joint->view = ub_view_create(arena, lattice, observed, ub_best_isa());
    joint->sums = UB_NEW(arena, ub_view_floats(lattice, m), double);
    joint->products = UB_NEW(arena, n * m, double);
    joint->tally = UB_NEW(arena, lattice->states * ub_view_fields(ub_min(m, n)), double);
    joint->collectors = UB_NEW(arena, workers, ub_collector);
    for (size_t i = 0; i < workers && !arena->failed; i++) {
        joint->collectors[i] = (ub_collector){
            UB_NEW(arena, ub_view_floats(lattice, m), float), UB_NEW(arena, n * m, double),
            UB_NEW(arena, UB_VIEW_STEPS * n * lattice->width, float)};
    }
    if (observed->patterns > 0) {
        joint->held_emissions = UB_NEW(arena, observed->incomplete * lattice->states, float);
        joint->held_posteriors = UB_NEW(arena, observed->incomplete * lattice->states, float);
        joint->pattern_workers = UB_NEW(arena, workers, struct ub_pattern_worker);
        for (size_t i = 0; i < workers && !arena->failed; i++) {
            create_pattern_worker(arena, joint, estimate, information, &joint->pattern_workers[i]);
        }
    }
}

/* These two move one lane of a row to and from the storage of an incomplete sample. */
static void hold(const ub_joint *joint, size_t sample, const float *lane, float *storage) {
    const ub_lattice *lattice = &joint->lattice;
    float *held = storage + (size_t)joint->observed->place[sample] * lattice->states;
    for (size_t k = 0; k < lattice->states; k++) {
        held[k] = lane[k * lattice->lanes];
    }
}

static void restore(const ub_joint *joint, size_t sample, const float *storage, float *lane) {
    const ub_lattice *lattice = &joint->lattice;
    const float *held = storage + (size_t)joint->observed->place[sample] * lattice->states;
    for (size_t k = 0; k < lattice->states; k++) {
        lane[k * lattice->lanes] = held[k];
    }
}

static void clear_lane(const ub_lattice *lattice, float *lane) {
    for (size_t k = 0; k < lattice->states; k++) {
        lane[k * lattice->lanes] = 0;
    }
}

static bool is_incomplete(const ub_observed *observed, size_t sample) {
    return sample < observed->samples && !ub_observed_complete(observed, sample);
}

void ub_joint_emit(const ub_joint *joint, const int32_t *samples, size_t steps, float *points,
                   float *rows) {
    const ub_lattice *lattice = &joint->lattice;
    joint->view.kernels->project(&joint->view, samples, steps, points);
    joint->view.kernels->emit(&joint->view, points, steps, rows);
    for (size_t step = 0; joint->observed->patterns > 0 && step < steps; step++) {
        for (size_t lane = 0; lane < lattice->lanes; lane++) {
            const size_t sample = (size_t)samples[step * lattice->width + lane];
            if (is_incomplete(joint->observed, sample)) {
                restore(joint, sample, joint->held_emissions, rows + step * lattice->pitch + lane);
            }
        }
    }
}

static void collect(const ub_view *view, const ub_collector *collector, const int32_t *samples,
                    size_t steps, const float *points, const float *rows, bool tally,
                    float *sources) {
    const ub_lattice *lattice = view->lattice;
    const size_t n = lattice->chains;
    if (sources != NULL || (tally && view->remainder)) {
        view->kernels->estimate(view, points, steps, rows, collector->sources);
    }
    if (tally) {
        view->kernels->tally(view, points, steps, rows, collector->sums);
    }
    if (tally && view->remainder) {
        view->kernels->correlate(view, samples, steps, collector->sources, collector->products);
    }
    for (size_t step = 0; sources != NULL && step < steps; step++) {
        for (size_t lane = 0; lane < lattice->lanes; lane++) {
            const size_t sample = (size_t)samples[step * lattice->width + lane];
            for (size_t j = 0; sample < view->observed->samples && j < n; j++) {
                sources[sample * n + j] =
                    collector->sources[(step * n + j) * lattice->width + lane];
            }
        }
    }
}

void ub_joint_collect(const ub_joint *joint, size_t worker, int32_t *samples, size_t steps,
                      const float *points, float *rows, bool tally, float *sources) {
    const ub_lattice *lattice = &joint->lattice;
    for (size_t step = 0; joint->observed->patterns > 0 && step < steps; step++) {
        for (size_t lane = 0; lane < lattice->lanes; lane++) {
            int32_t *sample = &samples[step * lattice->width + lane];
            if (is_incomplete(joint->observed, (size_t)*sample)) {
                float *own = rows + step * lattice->pitch + lane;
                hold(joint, (size_t)*sample, own, joint->held_posteriors);
                clear_lane(lattice, own);
                *sample = (int32_t)joint->observed->samples;
            }
        }
    }
    collect(&joint->view, &joint->collectors[worker], samples, steps, points, rows, tally, sources);
}

static size_t product_count(const ub_joint *joint) {
    return joint->lattice.chains * joint->observed->channels;
}

void ub_joint_commit(const ub_joint *joint, size_t worker) {
    const ub_collector *collector = &joint->collectors[worker];
    joint->lattice.kernels->drain(joint->lattice.row * joint->view.fields, collector->sums,
                                  joint->sums);
    ub_move_sums(product_count(joint), collector->products, joint->products);
}

void ub_joint_reset(const ub_joint *joint) {
    memset(joint->sums, 0, joint->lattice.row * joint->view.fields * sizeof(double));
    memset(joint->tally, 0, joint->lattice.states * joint->view.fields * sizeof(double));
    memset(joint->products, 0, product_count(joint) * sizeof(double));
}

typedef struct {
    const ub_joint *joint;
    const ub_estimate *estimate;
    const ub_expected *expected;
    float *sources;
    double common;
    atomic_bool failed;
} pattern_pass;

static bool enter_pattern(pattern_pass *pass, const ub_pattern *pattern,
                          struct ub_pattern_worker *own) {
    const ub_observed *observed = pass->joint->observed;
    const size_t side = observed->channels + 1;
    ub_expected_clear(&own->expected);
    if (!ub_view_set(&own->view, NULL, pass->estimate, pattern->missing, pass->sources != NULL)) {
        pass->failed = true;
        return false;
    }
    memset(own->scatter, 0, side * side * sizeof(double));
    ub_observed_scatter(observed, observed->listed + pattern->first, pattern->count, own->scratch,
                        own->scatter);
    ub_mirror_lower(side, own->scatter);
    return true;
}

/* Puts a pattern's samples, from `done` on, into lanes and projects them. Returns how many. */
static size_t load_samples(const ub_joint *joint, const ub_pattern *pattern, size_t done,
                           struct ub_pattern_worker *own) {
    const ub_lattice *lattice = &joint->lattice;
    const size_t count = ub_min(pattern->count - done, UB_VIEW_STEPS * lattice->lanes);
    const size_t steps = ub_divide_up(count, lattice->lanes);
    for (size_t i = 0; i < steps * lattice->width; i++) {
        const size_t rank = lattice->lanes > 1 ? i : i / lattice->width;
        own->samples[i] =
            (int32_t)(rank < count ? joint->observed->listed[pattern->first + done + rank]
                                   : joint->observed->samples);
    }
    own->view.kernels->project(&own->view, own->samples, steps, own->points);
    return count;
}

static float *lane_of(const ub_lattice *lattice, float *rows, size_t index) {
    return rows + index / lattice->lanes * lattice->pitch + index % lattice->lanes;
}

static void emit_pattern(void *context, size_t index, size_t worker) {
    pattern_pass *pass = context;
    const ub_joint *joint = pass->joint;
    const ub_pattern *pattern = &joint->observed->pattern[index];
    struct ub_pattern_worker *own = &joint->pattern_workers[worker];
    if (!enter_pattern(pass, pattern, own)) {
        return;
    }
    own->expected.log_likelihood = ub_view_common(&own->view, own->scatter);
    for (size_t done = 0; done < pattern->count;) {
        const size_t count = load_samples(joint, pattern, done, own);
        own->view.kernels->emit(&own->view, own->points, ub_divide_up(count, joint->lattice.lanes),
                                own->rows);
        for (size_t i = 0; i < count; i++, done++) {
            hold(joint, joint->observed->listed[pattern->first + done],
                 lane_of(&joint->lattice, own->rows, i), joint->held_emissions);
        }
    }
}

static void collect_pattern(void *context, size_t index, size_t worker) {
    pattern_pass *pass = context;
    const ub_joint *joint = pass->joint;
    const ub_lattice *lattice = &joint->lattice;
    const ub_pattern *pattern = &joint->observed->pattern[index];
    const ub_collector *collector = &joint->collectors[worker];
    struct ub_pattern_worker *own = &joint->pattern_workers[worker];
    if (!enter_pattern(pass, pattern, own)) {
        return;
    }
    const size_t floats = lattice->row * own->view.fields;
    memset(own->sums, 0, floats * sizeof(double));
    for (size_t done = 0; done < pattern->count;) {
        const size_t count = load_samples(joint, pattern, done, own);
        const size_t steps = ub_divide_up(count, lattice->lanes);
        memset(own->rows, 0, ((steps - 1) * lattice->pitch + lattice->row) * sizeof(float));
        for (size_t i = 0; i < count; i++, done++) {
            restore(joint, joint->observed->listed[pattern->first + done], joint->held_posteriors,
                    lane_of(lattice, own->rows, i));
        }
        collect(&own->view, collector, own->samples, steps, own->points, own->rows,
                pass->expected != NULL, pass->sources);
        lattice->kernels->drain(floats, collector->sums, own->sums);
    }
    if (pass->expected != NULL) {
        ub_view_fold(&own->view, own->sums, own->tally);
        ub_view_expect(&own->view, own->tally, collector->products, own->scatter, &own->expected);
        memset(collector->products, 0, product_count(joint) * sizeof(double));
    }
}

static void commit_pattern(void *context, size_t index, size_t worker) {
    (void)index;
    pattern_pass *pass = context;
    const ub_expected *own = &pass->joint->pattern_workers[worker].expected;
    pass->common += own->log_likelihood;
    if (pass->expected != NULL) {
        ub_add_scaled(ub_min(own->size, pass->expected->size), 1, own->values,
                      pass->expected->values);
    }
}

bool ub_joint_begin(ub_joint *joint, const ub_estimate *estimate, bool logarithms, bool gains,
                    double *common) {
    ub_lattice_set(&joint->lattice, estimate, logarithms);
    if (!ub_view_set(&joint->view, joint->pool, estimate, NULL, gains)) {
        return false;
    }
    pattern_pass pass = {.joint = joint, .estimate = estimate};
    ub_parallel_ordered(joint->pool, joint->observed->patterns, emit_pattern, commit_pattern,
                        &pass);
    *common = pass.common + ub_view_common(&joint->view, joint->observed->scatter);
    return !pass.failed;
}

void ub_joint_finish(ub_joint *joint, const ub_expected *expected, float *sources) {
    if (expected != NULL) {
        ub_view_expect(&joint->view, joint->tally, joint->products, joint->observed->scatter,
                       expected);
    }
    pattern_pass pass = {.joint = joint, .estimate = joint->view.estimate, .expected = expected};
    pass.sources = sources;
    if (expected != NULL || sources != NULL) {
        ub_parallel_ordered(joint->pool, joint->observed->patterns, collect_pattern, commit_pattern,
                            &pass);
    }
}
