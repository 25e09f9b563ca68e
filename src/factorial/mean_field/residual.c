/* What the sources' current estimates leave of the data. Where a value is missing, the residual
 * holds nonsense, which that pattern's weights pass over. */
#include <math.h>
#include <string.h>

#include "base/linalg.h"
#include "chain/rows.h"
#include "factorial/mean_field/mean_field.h"

static size_t place_of_listed(const ub_mean_field *field, size_t index) {
    return ub_timeline_place(&field->timeline, field->observed->listed[index]);
}

static size_t most_states(const ub_estimate *estimate) {
    size_t most = 0;
    for (size_t j = 0; j < estimate->sources; j++) {
        most = ub_max(most, estimate->source[j].states);
    }
    return most;
}

/* The rows of the residual and the sources follow each other, and are multiplied as one. */
static size_t stacked_rows(const ub_estimate *estimate) {
    return estimate->channels + estimate->sources + 1;
}

ub_mean_field ub_mean_field_create(ub_arena *arena, ub_pool *pool, const ub_observed *observed,
                                   const ub_estimate *estimate, uint64_t seed,
                                   unbraid_error *error) {
    const size_t m = estimate->channels;
    const size_t n = estimate->sources;
    const size_t side = stacked_rows(estimate);
    const size_t groups = observed->patterns + 1;
    ub_mean_field field = {.observed = observed, .pool = pool, .error = error, .seed = seed};
    field.timeline = ub_timeline_create(arena, observed->samples, observed->starts, NULL);
    const size_t width = field.width = ub_timeline_width(&field.timeline);
    field.values = UB_NEW(arena, m * width, float);
    field.residual = UB_NEW(arena, side * width, float);
    field.partial = UB_NEW(arena, width, float);
    field.precisions = groups > 1 ? UB_NEW(arena, width, float) : NULL;
    field.means = UB_NEW(arena, width, float);
    field.variances = UB_NEW(arena, width, float);
    field.rows = UB_NEW(arena, most_states(estimate) * width, float);
    field.path = UB_NEW(arena, width, uint8_t);
    field.weights = UB_NEW(arena, groups * n * m, double);
    field.source_precisions = UB_NEW(arena, groups * n, double);
    field.variance_sums = UB_NEW(arena, groups * n, double);
    field.tree = ub_sum_tree_create(
        arena, pool, field.timeline.blocks,
        ub_max(side * side, UNBRAID_MAX_STATES * sizeof(ub_partial_sums) / sizeof(double)));
    field.floats = UB_NEW(arena, ub_pool_size(pool) * side * side, float);
    field.doubles = UB_NEW(arena, 4 * side * side, double);
    field.part = ub_statistics_create(arena, estimate);
    if (arena->failed) {
        return field;
    }
    field.sources = field.residual + m * width;
    for (size_t t = 0; t < observed->samples; t++) {
        const size_t place = ub_timeline_place(&field.timeline, t);
        for (size_t c = 0; c < m; c++) {
            field.values[c * width + place] = observed->values[t * m + c];
        }
        field.sources[n * width + place] = 1;
    }
    return field;
}

unbraid_status ub_residual_start(const ub_mean_field *field, const ub_estimate *estimate) {
    const size_t m = estimate->channels;
    const size_t n = estimate->sources;
    double *unmixing = field->doubles;
    double *means = unmixing + n * m;
    double *centre = means + n + 1;
    UB_TRY(ub_estimate_linear(estimate, unmixing, field->error));
    for (size_t j = 0; j < n; j++) {
        const unbraid_source source = ub_estimate_source(estimate, j);
        means[j] = ub_moments_of(&source).mean;
    }
    means[n] = 1;
    ub_multiply(UB_NN, m, 1, n + 1, estimate->mixing, means, centre);
    ub_to_float(n * m, unmixing, field->floats);
    ub_sgemm(UB_NN, n, field->width, m, 1, field->floats, m, field->values, field->width, 0,
             field->sources, field->width);
    const float *ones = field->sources + n * field->width;
    for (size_t j = 0; j < n; j++) {
        const float offset = (float)(means[j] - ub_dot(m, unmixing + j * m, centre));
        for (size_t t = 0; t < field->width; t++) {
            field->sources[j * field->width + t] += offset * ones[t];
        }
    }
    return UNBRAID_OK;
}

typedef struct {
    const ub_mean_field *field;
    const ub_estimate *estimate;
    size_t source;
    float precision;
} block_work;

static void subtract_block(void *context, size_t index, size_t worker) {
    (void)worker;
    const block_work *work = context;
    const ub_mean_field *field = work->field;
    const size_t columns = work->estimate->sources + 1;
    size_t first = 0;
    const size_t count = ub_mean_field_block(field, index, &first);
    for (size_t c = 0; c < work->estimate->channels; c++) {
        memcpy(field->residual + c * field->width + first, field->values + c * field->width + first,
               count * sizeof(float));
    }
    ub_sgemm(UB_NN, work->estimate->channels, count, columns, -1, field->floats, columns,
             field->sources + first, field->width, 1, field->residual + first, field->width);
}

static const uint8_t *missing_in(const ub_mean_field *field, size_t group) {
    return group > 0 ? field->observed->pattern[group - 1].missing : NULL;
}

bool ub_residual_begin(const ub_mean_field *field, const ub_estimate *estimate) {
    const size_t m = estimate->channels;
    const size_t n = estimate->sources;
    for (size_t group = 0; group <= field->observed->patterns; group++) {
        double *weights = field->weights + group * n * m;
        double log_density = 0;
        if (!ub_noise_precision(estimate, missing_in(field, group), field->doubles, &log_density)) {
            return false;
        }
        ub_dgemm(UB_TN, n, m, m, 1, estimate->mixing, n + 1, field->doubles, m, 0, weights, m);
        for (size_t j = 0; j < n; j++) {
            double strength = 0;
            for (size_t c = 0; c < m; c++) {
                strength += weights[j * m + c] * estimate->mixing[c * (n + 1) + j];
            }
            field->source_precisions[group * n + j] = strength;
            for (size_t c = 0; c < m; c++) {
                weights[j * m + c] = strength > 0 ? weights[j * m + c] / strength : 0;
            }
        }
    }
    block_work work = {.field = field, .estimate = estimate};
    ub_to_float(m * (n + 1), estimate->mixing, field->floats);
    ub_parallel(field->pool, field->timeline.blocks, subtract_block, &work);
    return true;
}

static void partial_block(void *context, size_t index, size_t worker) {
    (void)worker;
    const block_work *work = context;
    const ub_mean_field *field = work->field;
    size_t first = 0;
    const size_t count = ub_mean_field_block(field, index, &first);
    const ub_rows residual = {field->residual + first, (ptrdiff_t)field->width,
                              work->estimate->channels};
    ub_row_kernels_for(ub_best_isa())
        ->combine(residual, field->floats, field->sources + work->source * field->width + first,
                  count, field->partial + first);
    for (size_t t = first; field->precisions != NULL && t < first + count; t++) {
        field->precisions[t] = work->precision;
    }
}

static float with_extra_noise(double strength, double extra_noise) {
    return (float)(strength / (1 + strength * extra_noise));
}

ub_partial_residual ub_residual_partial(const ub_mean_field *field, const ub_estimate *estimate,
                                        size_t source, double extra_noise) {
    const size_t m = estimate->channels;
    const size_t n = estimate->sources;
    block_work work = {.field = field,
                       .estimate = estimate,
                       .source = source,
                       .precision =
                           with_extra_noise(field->source_precisions[source], extra_noise)};
    ub_to_float(m, field->weights + source * m, field->floats);
    ub_parallel(field->pool, field->timeline.blocks, partial_block, &work);
    for (size_t p = 0; p < field->observed->patterns; p++) {
        const ub_pattern *pattern = &field->observed->pattern[p];
        const size_t own = (p + 1) * n + source;
        for (size_t i = pattern->first; i < pattern->first + pattern->count; i++) {
            const size_t place = place_of_listed(field, i);
            double value = field->sources[source * field->width + place];
            for (size_t c = 0; c < m; c++) {
                value += field->weights[own * m + c] * field->residual[c * field->width + place];
            }
            field->partial[place] = (float)value;
            field->precisions[place] = with_extra_noise(field->source_precisions[own], extra_noise);
        }
    }
    return (ub_partial_residual){.width = field->width,
                                 .values = field->partial,
                                 .precisions = field->precisions,
                                 .precision = work.precision,
                                 .rows = field->rows,
                                 .stride = field->width};
}

static void replace_block(void *context, size_t index, size_t worker, double *spread) {
    (void)worker;
    const block_work *work = context;
    const ub_mean_field *field = work->field;
    const ub_row_kernels *kernels = ub_row_kernels_for(ub_best_isa());
    size_t first = 0;
    const size_t count = ub_mean_field_block(field, index, &first);
    float *source = field->sources + work->source * field->width + first;
    const float minus = -1;
    kernels->combine(ub_one_row(field->means + first), &minus, source, count, source);
    for (size_t c = 0; c < work->estimate->channels; c++) {
        float *residual = field->residual + c * field->width + first;
        const float entry =
            (float)work->estimate->mixing[c * (work->estimate->sources + 1) + work->source];
        kernels->combine(ub_one_row(source), &entry, residual, count, residual);
    }
    memcpy(source, field->means + first, count * sizeof *source);
    *spread = kernels->sum(field->variances + first, count);
}

void ub_residual_replace(const ub_mean_field *field, const ub_estimate *estimate, size_t source) {
    block_work work = {.field = field, .estimate = estimate, .source = source};
    double *complete = &field->variance_sums[source];
    ub_parallel_sum(field->tree, field->timeline.blocks, 1, replace_block, &work, complete);
    for (size_t p = 0; p < field->observed->patterns; p++) {
        const ub_pattern *pattern = &field->observed->pattern[p];
        double sum = 0;
        for (size_t i = pattern->first; i < pattern->first + pattern->count; i++) {
            sum += field->variances[place_of_listed(field, i)];
        }
        field->variance_sums[(p + 1) * estimate->sources + source] = sum;
        *complete = fmax(*complete - sum, 0);
    }
}

static void multiply_block(void *context, size_t index, size_t worker, double *sums) {
    const block_work *work = context;
    const ub_mean_field *field = work->field;
    const size_t side = stacked_rows(work->estimate);
    float *products = field->floats + worker * side * side;
    size_t first = 0;
    const size_t count = ub_mean_field_block(field, index, &first);
    ub_ssyrk(side, count, field->residual + first, field->width, 0, products);
    for (size_t i = 0; i < side * side; i++) {
        sums[i] = products[i];
    }
}

/* The products of a pattern's stacked rows. Its samples then count no more. */
static void multiply_pattern(const ub_mean_field *field, const ub_pattern *pattern, size_t side) {
    double *column = field->doubles + side * side;
    for (size_t i = pattern->first; i < pattern->first + pattern->count; i++) {
        const size_t place = place_of_listed(field, i);
        for (size_t row = 0; row < side; row++) {
            column[row] = field->residual[row * field->width + place];
            ub_add_scaled(row + 1, column[row], column, field->doubles + row * side);
        }
        for (size_t c = 0; c < field->observed->channels; c++) {
            field->residual[c * field->width + place] = 0;
        }
    }
}

/* From the products in `doubles`, of `count` samples. The sources' posterior variances add to the
 * noise, but not to the bound: there they cancel against the entropy's terms. */
static void add_group(ub_mean_field *field, const ub_estimate *estimate, size_t group, size_t count,
                      ub_statistics *expected) {
    const size_t m = estimate->channels;
    const size_t n = estimate->sources;
    const size_t side = stacked_rows(estimate);
    const double *variance_sums = field->variance_sums + group * n;
    double *products = field->doubles;
    double *precision = products + side * side;
    ub_statistics *part = &field->part;
    double log_density = 0;
    ub_statistics_clear(part);
    ub_mirror_lower(side, products);
    ub_noise_precision(estimate, missing_in(field, group), precision, &log_density);
    for (size_t c = 0; c < m; c++) {
        memcpy(part->noise + c * m, products + c * side, m * sizeof(double));
        for (size_t j = 0; j < n; j++) {
            part->cross[c * (n + 1) + j] = -variance_sums[j] * estimate->mixing[c * (n + 1) + j];
        }
    }
    expected->log_likelihood +=
        (double)count * log_density - ub_dot(m * m, part->noise, precision) / 2;
    ub_dgemm(UB_NT, m, m, n, -1, part->cross, n + 1, estimate->mixing, n + 1, 1, part->noise, m);
    for (size_t c = 0; c < m; c++) {
        ub_add_scaled(n + 1, 1, products + c * side + m, part->cross + c * (n + 1));
    }
    for (size_t j = 0; j <= n; j++) {
        part->second[j * (n + 2)] = j < n ? variance_sums[j] : 0;
        ub_add_scaled(n + 1, group == 0, products + (m + j) * side + m, part->second + j * (n + 1));
    }
    if (group > 0) {
        ub_statistics_impute(estimate, precision, (double)count, precision + m * m, part);
    }
    ub_add_scaled(part->size, 1, part->values, expected->values);
}

void ub_residual_expect(ub_mean_field *field, const ub_estimate *estimate,
                        ub_statistics *expected) {
    const ub_observed *observed = field->observed;
    const size_t side = stacked_rows(estimate);
    for (size_t p = 0; p < observed->patterns; p++) {
        memset(field->doubles, 0, side * side * sizeof(double));
        multiply_pattern(field, &observed->pattern[p], side);
        add_group(field, estimate, p + 1, observed->pattern[p].count, expected);
    }
    block_work work = {.field = field, .estimate = estimate};
    ub_parallel_sum(field->tree, field->timeline.blocks, side * side, multiply_block, &work,
                    field->doubles);
    add_group(field, estimate, 0, observed->samples - observed->incomplete, expected);
}
