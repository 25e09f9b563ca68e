#include "prepare/whiten.h"

#include <math.h>
#include <string.h>

#include "base/data.h"
#include "base/linalg.h"
#include "base/marks.h"
#include "base/random.h"
#include "base/sum.h"
#include "prepare/samples.h"

/* A direction counts as signal if its variance is this many times what rounding explains. */
static const double ROUNDING_MARGIN = 3;

/* Channels whose deviations differ by more than this are taken to be in different units. */
static const double UNIT_RATIO = 100;

/* Past this many channels, a few axes are found without all the others. Some spare ones hasten
 * that. */
enum { MANY_CHANNELS = 384, SPARE_AXES = 10 };

enum { CHUNK = 256, CHUNKS_PER_TASK = 8 };

/* Sums are over channels that are centred and scaled by the survey, so that nothing cancels or
 * overflows. A sum holds channels x channels products, the channels' sums, and the count. */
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

static void sum_task(void *context, size_t index, size_t worker, double *products) {
    const summing *work = context;
    const size_t channels = work->data->channels;
    double *sums = products + channels * channels;
    double *rows = work->scratch + worker * CHUNK * channels;
    const size_t end = ub_min((index + 1) * CHUNKS_PER_TASK * CHUNK, work->data->samples);
    for (size_t first = index * CHUNKS_PER_TASK * CHUNK; first < end; first += CHUNK) {
        const size_t count = ub_min(CHUNK, end - first);
        const double *samples = ub_data_view(work->data, first, count, rows);
        const uint8_t *skipped = work->skipped + first;
        size_t kept = 0;
        for (size_t t = 0, stop = 0; t < count; t = stop + 1) {
            stop = ub_next_mark(skipped, UB_ANY_MARK, t, count);
            work->kernels->centre((ub_centring){channels, work->centre, work->weight},
                                  samples + t * channels, stop - t, rows + kept * channels,
                                  channels, sums);
            kept += stop - t;
        }
        sums[channels] += (double)kept;
        ub_dsyrk_columns(channels, kept, rows, 1, products);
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
    const double *sums = work->total + channels * channels;
    const double count = fmax(sums[channels], 1);
    double *inverse = work->scratch;
    moments->samples = (size_t)sums[channels];
    for (size_t i = 0; i < channels; i++) {
        const double variance = (work->total[i * channels + i] - sums[i] * sums[i] / count) / count;
        if (!isfinite(variance)) {
            return UB_FAIL(error, UNBRAID_BAD_DATA, "the values of channel %zu overflow", i);
        }
        const double deviation = sqrt(fmax(variance, 0)) / work->scale[i];
        moments->mean[i] = work->centre[i] + sums[i] / count / work->scale[i];
        moments->rounding[i] = rounding_share(&work->survey[i], moments->mean[i], deviation);
        const bool flat = !(ROUNDING_MARGIN * moments->rounding[i] < 1);
        moments->deviation[i] = flat ? 0 : deviation;
        moments->rounding[i] = flat ? 0 : moments->rounding[i];
        inverse[i] = flat ? 0 : 1 / sqrt(variance);
        for (size_t j = 0; j <= i; j++) {
            moments->correlation[i * channels + j] =
                (work->total[i * channels + j] - sums[i] * sums[j] / count) / count * inverse[i] *
                inverse[j];
        }
    }
    ub_mirror_lower(channels, moments->correlation);
    return UNBRAID_OK;
}

ub_moments ub_moments_create(ub_arena *arena, size_t channels) {
    return (ub_moments){.channels = channels,
                        .mean = UB_NEW(arena, channels, double),
                        .deviation = UB_NEW(arena, channels, double),
                        .correlation = UB_NEW(arena, channels * channels, double),
                        .rounding = UB_NEW(arena, channels, double)};
}

unbraid_status ub_measure_moments(ub_job *job, const unbraid_data *data, const uint8_t *skipped,
                                  const ub_channel_survey *channels, ub_moments *moments) {
    const size_t count = data->channels;
    ub_arena arena = {0};
    summing work = {.data = data, .skipped = skipped, .survey = channels};
    work.sum_size = count * count + count + 1;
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
        ub_parallel_sum(tree, tasks, work.sum_size, sum_task, &work, work.total);
        status = finish_moments(&work, moments, job->error);
    }
    ub_release(&arena);
    return status;
}

/* The channels, each divided by its `unit`, in their principal directions. */
typedef struct {
    size_t count;
    double *unit;    /* channels; 0 for a flat one */
    double *vectors; /* count x channels, one per row */
    double *values;
} principal_axes;

static unbraid_status find_axes(const ub_moments *moments, const principal_axes *axes,
                                unbraid_error *error) {
    const size_t channels = moments->channels;
    for (size_t i = 0; i < channels * channels; i++) {
        const size_t row = i / channels;
        const size_t column = i % channels;
        axes->vectors[i] = moments->correlation[i] == 0
                               ? 0
                               : moments->correlation[i] *
                                     (moments->deviation[row] / axes->unit[row]) *
                                     (moments->deviation[column] / axes->unit[column]);
    }
    return ub_eigen_symmetric(channels, axes->vectors, axes->values, error);
}

static void weigh_channels(const ub_moments *moments, const principal_axes *axes, double *rows) {
    for (size_t i = 0; i < axes->count * moments->channels; i++) {
        const size_t c = i % moments->channels;
        rows[i] *= axes->unit[c] > 0 ? moments->deviation[c] / axes->unit[c] : 0;
    }
}

/* The strongest few, by subspace iteration. Until their powers rest, each round multiplies them by
 * the covariance and makes them orthonormal. `scratch` holds count x (channels + count + 1). */
static unbraid_status find_leading_axes(const ub_moments *moments, const principal_axes *axes,
                                        size_t wanted, double *scratch, unbraid_error *error) {
    enum { MOST_ROUNDS = 30 };
    const size_t channels = moments->channels;
    const size_t count = axes->count;
    double *gram = scratch + count * channels;
    double *squares = gram + count * count;
    ub_random random = ub_random_stream(0, 0);
    for (size_t i = 0; i < count * channels; i++) {
        axes->vectors[i] = ub_gaussian(&random);
    }
    bool moving = true;
    for (size_t round = 0; moving && round < MOST_ROUNDS; round++) {
        weigh_channels(moments, axes, axes->vectors);
        ub_multiply(UB_NN, count, channels, channels, axes->vectors, moments->correlation, scratch);
        weigh_channels(moments, axes, scratch);
        ub_multiply(UB_NT, count, count, channels, scratch, scratch, gram);
        UB_TRY(ub_eigen_symmetric(count, gram, squares, error));
        ub_multiply(UB_NN, count, channels, count, gram, scratch, axes->vectors);
        moving = false;
        for (size_t i = 0; i < count; i++) {
            /* Squaring leaves half the digits. */
            const double value = squares[i] > 1e-14 * squares[0] ? sqrt(squares[i]) : 0;
            moving = moving || (i < wanted && fabs(value - axes->values[i]) > 1e-4 * value);
            axes->values[i] = value;
            ub_scale(channels, value > 0 ? 1 / value : 0, axes->vectors + i * channels);
        }
    }
    return UNBRAID_OK;
}

/* Moves the axes that hold more than rounding to the front, and counts them. */
static size_t keep_signal(const ub_moments *moments, const principal_axes *axes) {
    const size_t channels = moments->channels;
    size_t rank = 0;
    for (size_t i = 0; i < axes->count; i++) {
        const double *vector = axes->vectors + i * channels;
        /* The sums and the decomposition leave an error of their own. */
        double noise = 4e-15 * axes->values[0];
        for (size_t c = 0; c < channels; c++) {
            const double weight =
                axes->unit[c] > 0 ? vector[c] * moments->deviation[c] / axes->unit[c] : 0;
            noise += weight * weight * moments->rounding[c];
        }
        if (axes->values[i] > ROUNDING_MARGIN * noise) {
            memmove(axes->vectors + rank * channels, vector, channels * sizeof *vector);
            axes->values[rank++] = axes->values[i];
        }
    }
    return rank;
}

bool ub_channel_units(const ub_moments *moments, double *unit) {
    memcpy(unit, moments->deviation, moments->channels * sizeof *unit);
    double smallest = INFINITY;
    double largest = 0;
    for (size_t c = 0; c < moments->channels; c++) {
        smallest = unit[c] > 0 ? fmin(smallest, unit[c]) : smallest;
        largest = fmax(largest, unit[c]);
    }
    for (size_t c = 0; largest < UNIT_RATIO * smallest && c < moments->channels; c++) {
        unit[c] = unit[c] > 0 ? largest : 0;
    }
    return largest < UNIT_RATIO * smallest;
}

/* At full rank the sphere turns back to the channels' own axes, which starts a fit closer to
 * sources that are local to some sensors. */
static void write_spheres(size_t channels, size_t rank, const principal_axes *axes, double *scratch,
                          double *sphere, double *unsphere) {
    for (size_t i = 0; i < rank; i++) {
        for (size_t c = 0; c < channels; c++) {
            const double entry = axes->unit[c] > 0 ? axes->vectors[i * channels + c] : 0;
            sphere[i * channels + c] =
                entry == 0 ? 0 : entry / sqrt(axes->values[i]) / axes->unit[c];
            unsphere[c * rank + i] = entry * sqrt(axes->values[i]) * axes->unit[c];
        }
    }
    if (rank == channels) {
        memcpy(scratch, sphere, rank * rank * sizeof *scratch);
        ub_multiply(UB_TN, rank, rank, rank, axes->vectors, scratch, sphere);
        memcpy(scratch, unsphere, rank * rank * sizeof *scratch);
        ub_multiply(UB_NN, rank, rank, rank, scratch, axes->vectors, unsphere);
    }
}

static unbraid_status find_signal(const ub_moments *moments, const principal_axes *axes,
                                  size_t most, double *scratch, size_t *rank,
                                  unbraid_error *error) {
    const bool few = axes->count < moments->channels;
    if (few) {
        ub_channel_units(moments, axes->unit);
    }
    UB_TRY(few ? find_leading_axes(moments, axes, most, scratch, error)
               : find_axes(moments, axes, error));
    *rank = keep_signal(moments, axes);
    if (!few && most < *rank && ub_channel_units(moments, axes->unit)) {
        UB_TRY(find_axes(moments, axes, error));
    }
    return UNBRAID_OK;
}

unbraid_status ub_whiten(const ub_moments *moments, size_t most, ub_rank *rank, double *sphere,
                         double *unsphere, unbraid_error *error) {
    const size_t channels = moments->channels;
    const bool few = channels > MANY_CHANNELS && most < channels / 8;
    const size_t count = few ? most + SPARE_AXES : channels;
    ub_arena arena = {0};
    const principal_axes axes = {.count = count,
                                 .unit = UB_COPY(&arena, moments->deviation, channels, double),
                                 .vectors = UB_NEW(&arena, count * channels, double),
                                 .values = UB_NEW(&arena, count, double)};
    double *scratch = UB_NEW(&arena, count * (channels + count + 1), double);
    size_t found = 0;
    const unbraid_status status = arena.failed
                                      ? UB_NO_MEMORY(error)
                                      : find_signal(moments, &axes, most, scratch, &found, error);
    *rank =
        (ub_rank){.kept = ub_min(found, most), .whole = found == count && few ? SIZE_MAX : found};
    if (status == UNBRAID_OK) {
        write_spheres(channels, rank->kept, &axes, scratch, sphere, unsphere);
    }
    ub_release(&arena);
    return status;
}
