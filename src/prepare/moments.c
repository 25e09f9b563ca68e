#include "prepare/moments.h"

#include <math.h>

#include "base/data.h"
#include "base/linalg.h"
#include "base/marks.h"
#include "base/sum.h"
#include "prepare/samples.h"

enum { CHUNK = 256, CHUNKS_PER_TASK = 8, COLUMNS_PER_TASK = 64 };

/* Sums are over channels that are centred and scaled by the survey, so that nothing cancels or
 * overflows. A sum holds the channels' sums, the count, and channels x channels products, or with a
 * factor only the squares. */
typedef struct {
    const unbraid_data *data;
    const uint8_t *skipped;
    const ub_channel_survey *survey;
    const ub_sample_kernels *kernels;
    double *centre, *scale; /* channels */
    double *weight;         /* channels: the scale, or 0 for an absent one */
    size_t sum_size;
    double *scratch; /* per worker: CHUNK x channels */
    double *total;
} summing;

/* Fills `rows` with the centred samples of a chunk that are not skipped, and counts them. */
static size_t centre_chunk(const summing *work, size_t first, size_t count, double *rows,
                           double *sums) {
    const size_t channels = work->data->channels;
    const double *samples = ub_data_view(work->data, first, count, rows);
    const uint8_t *skipped = work->skipped + first;
    size_t kept = 0;
    for (size_t t = 0, stop = 0; t < count; t = stop + 1) {
        stop = ub_next_mark(skipped, UB_ANY_MARK, t, count);
        work->kernels->centre((ub_centring){channels, work->centre, work->weight},
                              samples + t * channels, stop - t, rows + kept * channels, channels,
                              sums);
        kept += stop - t;
    }
    sums[channels] += (double)kept;
    return kept;
}

static void sum_task(void *context, size_t index, size_t worker, double *sums) {
    const summing *work = context;
    const size_t channels = work->data->channels;
    double *rows = work->scratch + worker * CHUNK * channels;
    const size_t end = ub_min((index + 1) * CHUNKS_PER_TASK * CHUNK, work->data->samples);
    for (size_t first = index * CHUNKS_PER_TASK * CHUNK; first < end; first += CHUNK) {
        const size_t kept = centre_chunk(work, first, ub_min(CHUNK, end - first), rows, sums);
        ub_dsyrk_columns(channels, kept, rows, 1, sums + channels + 1);
    }
}

static void fill_factor(const summing *work, double *factor) {
    const size_t channels = work->data->channels;
    const size_t kept = centre_chunk(work, 0, work->data->samples, factor, work->total);
    double *squares = work->total + channels + 1;
    for (const double *row = factor; row < factor + kept * channels; row += channels) {
        for (size_t c = 0; c < channels; c++) {
            squares[c] += row[c] * row[c];
        }
    }
}

/* A grid as coarse as the channel's own deviation is a discrete signal, not rounding. */
static double rounding_share(const ub_channel_survey *survey, double mean, double deviation) {
    const double step = survey->step / deviation;
    const double size = survey->epsilon * hypot(mean / deviation, 1);
    return (step < 0.25 ? step * step / 12 : 0) + size * size / 4;
}

static unbraid_status finish_moments(const summing *work, ub_moments *moments,
                                     unbraid_error *error) {
    const size_t channels = moments->channels;
    const double *sums = work->total;
    const double *products = sums + channels + 1;
    const size_t diagonal = moments->factor != NULL ? 1 : channels + 1;
    const double count = fmax(sums[channels], 1);
    double *inverse = work->scratch;
    moments->samples = (size_t)sums[channels];
    for (size_t i = 0; i < channels; i++) {
        const double variance = (products[i * diagonal] - sums[i] * sums[i] / count) / count;
        if (!isfinite(variance)) {
            return UB_FAIL(error, UNBRAID_BAD_DATA, "the values of channel %zu overflow", i);
        }
        const double deviation = sqrt(fmax(variance, 0)) / work->scale[i];
        moments->mean[i] = work->centre[i] + sums[i] / count / work->scale[i];
        moments->rounding[i] = rounding_share(&work->survey[i], moments->mean[i], deviation);
        const bool flat = !(UB_ROUNDING_MARGIN * moments->rounding[i] < 1);
        moments->deviation[i] = flat ? 0 : deviation;
        moments->rounding[i] = flat ? 0 : moments->rounding[i];
        inverse[i] = flat ? 0 : 1 / sqrt(variance);
        for (size_t j = 0; moments->factor == NULL && j <= i; j++) {
            moments->correlation[i * channels + j] =
                (products[i * channels + j] - sums[i] * sums[j] / count) / count * inverse[i] *
                inverse[j];
        }
    }
    if (moments->factor == NULL) {
        ub_mirror_lower(channels, moments->correlation);
        return UNBRAID_OK;
    }
    const double share = 1 / count;
    ub_scale(channels, sqrt(share), inverse);
    for (size_t t = 0; t < moments->samples; t++) {
        double *row = moments->factor + t * channels;
        for (size_t c = 0; c < channels; c++) {
            row[c] = (row[c] - sums[c] * share) * inverse[c];
        }
    }
    return UNBRAID_OK;
}

ub_moments ub_moments_create(ub_arena *arena, size_t channels, size_t factor_samples) {
    ub_moments moments = {.channels = channels,
                          .mean = UB_NEW(arena, channels, double),
                          .deviation = UB_NEW(arena, channels, double),
                          .rounding = UB_NEW(arena, channels, double)};
    if (factor_samples > 0) {
        moments.factor = UB_NEW(arena, factor_samples * channels, double);
    } else {
        moments.correlation = UB_NEW(arena, channels * channels, double);
    }
    return moments;
}

/* result (count x columns) = rows (count x inner) times a matrix that has a column for each
 * channel, or its transpose. */
typedef struct {
    ub_transposes transposes;
    size_t count, columns, inner, channels;
    const double *rows, *matrix;
    double *result;
} wide_product;

static void multiply_columns(void *context, size_t index, size_t worker) {
    (void)worker;
    const wide_product *work = context;
    const size_t first = index * COLUMNS_PER_TASK;
    ub_dgemm(work->transposes, work->count, ub_min(COLUMNS_PER_TASK, work->columns - first),
             work->inner, 1, work->rows, work->inner,
             work->matrix + first * (work->transposes == UB_NT ? work->channels : 1),
             work->channels, 0, work->result + first, work->columns);
}

static void multiply(ub_pool *pool, wide_product work) {
    ub_parallel(pool, ub_divide_up(work.columns, COLUMNS_PER_TASK), multiply_columns, &work);
}

void ub_times_correlation(ub_pool *pool, const ub_moments *moments, size_t count,
                          const double *rows, double *scratch, double *result) {
    const size_t channels = moments->channels;
    wide_product last = {UB_NN,
                         .count = count,
                         .columns = channels,
                         .inner = channels,
                         .channels = channels,
                         .rows = rows,
                         .matrix = moments->correlation};
    if (moments->factor != NULL) {
        wide_product first = last;
        first.transposes = UB_NT;
        first.columns = last.inner = moments->samples;
        first.matrix = last.matrix = moments->factor;
        last.rows = first.result = scratch;
        multiply(pool, first);
    }
    last.result = result;
    multiply(pool, last);
}

unbraid_status ub_measure_moments(ub_job *job, const unbraid_data *data, const uint8_t *skipped,
                                  const ub_channel_survey *channels, ub_moments *moments) {
    const size_t count = data->channels;
    ub_arena arena = {0};
    summing work = {.data = data, .skipped = skipped, .survey = channels};
    work.sum_size = count + 1 + (moments->factor != NULL ? count : count * count);
    work.centre = UB_NEW(&arena, count, double);
    work.scale = UB_NEW(&arena, count, double);
    work.weight = UB_NEW(&arena, count, double);
    work.kernels = ub_sample_kernels_for(ub_best_isa());
    work.total = UB_NEW(&arena, work.sum_size, double);
    work.scratch = UB_NEW(&arena, ub_pool_size(job->pool) * CHUNK * count, double);
    const size_t tasks = ub_divide_up(data->samples, CHUNKS_PER_TASK * CHUNK);
    ub_sum_tree *tree = ub_sum_tree_create(&arena, job->pool, tasks, work.sum_size);
    unbraid_status status = arena.failed ? UB_NO_MEMORY(job->error) : UNBRAID_OK;
    if (status == UNBRAID_OK) {
        for (size_t c = 0; c < count; c++) {
            work.centre[c] = channels[c].centre;
            work.scale[c] = isnormal(channels[c].spread) ? 1 / channels[c].spread : 1;
            work.weight[c] = channels[c].absent ? 0 : work.scale[c];
        }
        if (moments->factor != NULL) {
            fill_factor(&work, moments->factor);
        } else {
            ub_parallel_sum(tree, tasks, work.sum_size, sum_task, &work, work.total);
        }
        status = finish_moments(&work, moments, job->error);
    }
    ub_release(&arena);
    return status;
}
