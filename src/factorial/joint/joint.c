#include "factorial/joint/joint.h"

#include <math.h>
#include <string.h>

#include "base/linalg.h"

struct ub_joint_worker {
    float *tally;   /* see ub_emissions_floats */
    float *sources; /* scratch */

    /* For the pattern in hand. */
    ub_emissions emissions;
    int32_t *samples;
    float *points, *rows;
    double *sums, *scatter, *scratch;
    ub_statistics expected;
};

static void create_worker(ub_arena *arena, const ub_joint *joint, const ub_estimate *estimate,
                          struct ub_joint_worker *worker) {
    const ub_product_chain *product = &joint->product;
    const size_t m = estimate->channels;
    const size_t vectors = UB_EMISSION_STEPS * product->width;
    worker->tally = UB_NEW(arena, ub_emissions_floats(product, m), float);
    worker->sources = UB_NEW(arena, vectors * estimate->sources, float);
    if (joint->observed->patterns == 0) {
        return;
    }
    worker->emissions = ub_emissions_create(arena, product, joint->observed, ub_best_isa());
    worker->samples = UB_NEW(arena, vectors, int32_t);
    worker->points = UB_NEW(arena, vectors * ub_min(m, estimate->sources), float);
    worker->rows = ub_product_rows(arena, product, UB_EMISSION_STEPS);
    worker->sums = UB_NEW(arena, joint->size, double);
    worker->scatter = UB_NEW(arena, (m + 1) * (m + 1), double);
    worker->scratch = UB_NEW(arena, UB_SCATTER_RUN * (m + 1), double);
    worker->expected = ub_statistics_create(arena, estimate);
}

void ub_joint_create(ub_arena *arena, ub_pool *pool, const ub_observed *observed,
                     const ub_estimate *estimate, ub_joint *joint) {
    const size_t m = estimate->channels;
    const size_t n = estimate->sources;
    const ub_product_chain *product = &joint->product;
    *joint = (ub_joint){
        .observed = observed, .pool = pool, .choices = estimate->states + estimate->pairs};
    ub_product_create(arena, estimate, ub_best_isa(), &joint->product);
    joint->emissions = ub_emissions_create(arena, product, observed, ub_best_isa());
    joint->size = 1 + joint->choices + n * m + product->states * ub_emission_entries(ub_min(m, n));
    joint->held_emissions = UB_NEW(arena, observed->incomplete * product->states, float);
    joint->held_posteriors = UB_NEW(arena, observed->incomplete * product->states, float);
    joint->workers = UB_NEW(arena, ub_pool_size(pool), struct ub_joint_worker);
    size_t widest = joint->size;
    for (size_t i = 0; i < ub_pool_size(pool) && !arena->failed; i++) {
        create_worker(arena, joint, estimate, &joint->workers[i]);
        widest = ub_max(widest, joint->workers[i].expected.size);
    }
    joint->tree = ub_sum_tree_create(arena, pool, UB_JOINT_TASKS + observed->patterns, widest);
    joint->batch = UB_NEW(arena, widest, double);
    joint->total = UB_NEW(arena, joint->size, double);
}

ub_joint_sums ub_joint_sums_over(const ub_joint *joint, double *values) {
    double *products = values + 1 + joint->choices;
    return (ub_joint_sums){.bits = values,
                           .choices = values + 1,
                           .products = products,
                           .tally = products + joint->product.chains * joint->observed->channels};
}

void ub_joint_add(const ub_joint *joint, size_t tasks, ub_summand task, void *context) {
    ub_parallel_sum(joint->tree, tasks, joint->size, task, context, joint->batch);
    ub_add_scaled(joint->size, 1, joint->batch, joint->total);
}

/* These two move one lane of a row to and from the storage of an incomplete sample. */
static void hold(const ub_joint *joint, size_t sample, const float *lane, float *storage) {
    const ub_product_chain *product = &joint->product;
    float *held = storage + (size_t)joint->observed->place[sample] * product->states;
    for (size_t k = 0; k < product->states; k++) {
        held[k] = lane[k * product->lanes];
    }
}

static void restore(const ub_joint *joint, size_t sample, const float *storage, float *lane) {
    const ub_product_chain *product = &joint->product;
    const float *held = storage + (size_t)joint->observed->place[sample] * product->states;
    for (size_t k = 0; k < product->states; k++) {
        lane[k * product->lanes] = held[k];
    }
}

static void clear_lane(const ub_product_chain *product, float *lane) {
    for (size_t k = 0; k < product->states; k++) {
        lane[k * product->lanes] = 0;
    }
}

static bool is_incomplete(const ub_observed *observed, size_t sample) {
    return sample < observed->samples && !ub_observed_complete(observed, sample);
}

void ub_joint_emit(const ub_joint *joint, const int32_t *samples, size_t steps, float *points,
                   float *rows) {
    const ub_product_chain *product = &joint->product;
    joint->emissions.kernels->project(&joint->emissions, samples, steps, points);
    joint->emissions.kernels->emit(&joint->emissions, points, steps, rows);
    for (size_t step = 0; joint->observed->patterns > 0 && step < steps; step++) {
        for (size_t lane = 0; lane < product->lanes; lane++) {
            const size_t sample = (size_t)samples[step * product->width + lane];
            if (is_incomplete(joint->observed, sample)) {
                restore(joint, sample, joint->held_emissions, rows + step * product->pitch + lane);
            }
        }
    }
}

static void collect(const ub_emissions *emissions, const struct ub_joint_worker *own,
                    const int32_t *samples, size_t steps, const float *points, const float *rows,
                    const ub_joint_sums *sums, float *sources) {
    const ub_product_chain *product = emissions->product;
    const size_t n = product->chains;
    const bool correlating = sums != NULL && emissions->remainder;
    if (sources != NULL || correlating) {
        emissions->kernels->estimate(emissions, points, steps, rows, own->sources);
    }
    if (sums != NULL) {
        emissions->kernels->tally(emissions, points, steps, rows, own->tally);
    }
    if (correlating) {
        emissions->kernels->correlate(emissions, samples, steps, own->sources, sums->products);
    }
    for (size_t step = 0; sources != NULL && step < steps; step++) {
        for (size_t lane = 0; lane < product->lanes; lane++) {
            const size_t sample = (size_t)samples[step * product->width + lane];
            for (size_t j = 0; sample < emissions->observed->samples && j < n; j++) {
                sources[sample * n + j] = own->sources[(step * n + j) * product->width + lane];
            }
        }
    }
}

void ub_joint_collect(const ub_joint *joint, size_t worker, int32_t *samples, size_t steps,
                      const float *points, float *rows, const ub_joint_sums *sums, float *sources) {
    const ub_product_chain *product = &joint->product;
    for (size_t step = 0; joint->observed->patterns > 0 && step < steps; step++) {
        for (size_t lane = 0; lane < product->lanes; lane++) {
            int32_t *sample = &samples[step * product->width + lane];
            if (is_incomplete(joint->observed, (size_t)*sample)) {
                float *own = rows + step * product->pitch + lane;
                hold(joint, (size_t)*sample, own, joint->held_posteriors);
                clear_lane(product, own);
                *sample = (int32_t)joint->observed->samples;
            }
        }
    }
    collect(&joint->emissions, &joint->workers[worker], samples, steps, points, rows, sums,
            sources);
}

void ub_joint_drain(const ub_joint *joint, size_t worker, const ub_joint_sums *sums) {
    ub_emissions_drain(&joint->emissions, joint->workers[worker].tally, sums->tally);
}

typedef struct {
    const ub_joint *joint;
    const ub_estimate *estimate;
    size_t size; /* of the ub_statistics to fill, or 0 */
    float *sources;
} pattern_pass;

static bool enter_pattern(const pattern_pass *pass, const ub_pattern *pattern,
                          struct ub_joint_worker *own) {
    const ub_observed *observed = pass->joint->observed;
    const size_t side = observed->channels + 1;
    memset(own->scatter, 0, side * side * sizeof(double));
    ub_observed_scatter(observed, observed->listed + pattern->first, pattern->count, own->scratch,
                        own->scatter);
    ub_mirror_lower(side, own->scatter);
    return ub_emissions_set(&own->emissions, NULL, pass->estimate, pattern->missing,
                            pass->sources != NULL);
}

/* Puts a pattern's samples, from `done` on, into lanes and projects them. Returns how many. */
static size_t load_samples(const ub_joint *joint, const ub_pattern *pattern, size_t done,
                           struct ub_joint_worker *own) {
    const ub_product_chain *product = &joint->product;
    const size_t count = ub_min(pattern->count - done, UB_EMISSION_STEPS * product->lanes);
    const size_t steps = ub_divide_up(count, product->lanes);
    for (size_t i = 0; i < steps * product->width; i++) {
        const size_t rank = product->lanes > 1 ? i : i / product->width;
        own->samples[i] =
            (int32_t)(rank < count ? joint->observed->listed[pattern->first + done + rank]
                                   : joint->observed->samples);
    }
    own->emissions.kernels->project(&own->emissions, own->samples, steps, own->points);
    return count;
}

static float *lane_of(const ub_product_chain *product, float *rows, size_t index) {
    return rows + index / product->lanes * product->pitch + index % product->lanes;
}

static void emit_pattern(void *context, size_t index, size_t worker, double *common) {
    const pattern_pass *pass = context;
    const ub_joint *joint = pass->joint;
    const ub_pattern *pattern = &joint->observed->pattern[index];
    struct ub_joint_worker *own = &joint->workers[worker];
    if (!enter_pattern(pass, pattern, own)) {
        *common = NAN;
        return;
    }
    *common = ub_emissions_common(&own->emissions, own->scatter);
    for (size_t done = 0; done < pattern->count;) {
        const size_t count = load_samples(joint, pattern, done, own);
        own->emissions.kernels->emit(&own->emissions, own->points,
                                     ub_divide_up(count, joint->product.lanes), own->rows);
        for (size_t i = 0; i < count; i++, done++) {
            hold(joint, joint->observed->listed[pattern->first + done],
                 lane_of(&joint->product, own->rows, i), joint->held_emissions);
        }
    }
}

static void collect_pattern(void *context, size_t index, size_t worker, double *expected) {
    const pattern_pass *pass = context;
    const ub_joint *joint = pass->joint;
    const ub_product_chain *product = &joint->product;
    const ub_pattern *pattern = &joint->observed->pattern[index];
    struct ub_joint_worker *own = &joint->workers[worker];
    const ub_joint_sums sums = ub_joint_sums_over(joint, own->sums);
    enter_pattern(pass, pattern, own);
    memset(own->sums, 0, joint->size * sizeof(double));
    for (size_t done = 0; done < pattern->count;) {
        const size_t count = load_samples(joint, pattern, done, own);
        const size_t steps = ub_divide_up(count, product->lanes);
        memset(own->rows, 0, ((steps - 1) * product->pitch + product->row) * sizeof(float));
        for (size_t i = 0; i < count; i++, done++) {
            restore(joint, joint->observed->listed[pattern->first + done], joint->held_posteriors,
                    lane_of(product, own->rows, i));
        }
        collect(&own->emissions, own, own->samples, steps, own->points, own->rows,
                pass->size > 0 ? &sums : NULL, pass->sources);
        ub_emissions_drain(&own->emissions, own->tally, sums.tally);
    }
    if (pass->size > 0) {
        ub_statistics_clear(&own->expected);
        ub_emissions_expect(&own->emissions, sums.tally, sums.products, own->scatter,
                            &own->expected);
        memcpy(expected, own->expected.values, pass->size * sizeof *expected);
    }
}

bool ub_joint_begin(ub_joint *joint, const ub_estimate *estimate, bool logarithms, bool gains,
                    double *common) {
    ub_product_set(&joint->product, estimate, logarithms);
    if (!ub_emissions_set(&joint->emissions, joint->pool, estimate, NULL, gains)) {
        return false;
    }
    memset(joint->total, 0, joint->size * sizeof(double));
    pattern_pass pass = {.joint = joint, .estimate = estimate};
    ub_parallel_sum(joint->tree, joint->observed->patterns, 1, emit_pattern, &pass, common);
    *common += ub_emissions_common(&joint->emissions, joint->observed->scatter);
    return !isnan(*common);
}

void ub_joint_finish(const ub_joint *joint, const ub_statistics *expected, float *sources) {
    if (expected != NULL) {
        const ub_joint_sums total = ub_joint_sums_over(joint, joint->total);
        ub_emissions_expect(&joint->emissions, total.tally, total.products,
                            joint->observed->scatter, expected);
        ub_add_scaled(joint->choices, 1, total.choices, expected->starts);
    }
    if (joint->observed->patterns == 0 || (expected == NULL && sources == NULL)) {
        return;
    }
    pattern_pass pass = {.joint = joint,
                         .estimate = joint->emissions.estimate,
                         .size = expected != NULL ? expected->size : 0};
    pass.sources = sources;
    ub_parallel_sum(joint->tree, joint->observed->patterns, pass.size, collect_pattern, &pass,
                    joint->batch);
    if (expected != NULL) {
        ub_add_scaled(pass.size, 1, joint->batch, expected->values);
    }
}
