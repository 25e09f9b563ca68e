#include "prepare/whiten.h"

#include <math.h>
#include <string.h>

#include "base/linalg.h"
#include "base/random.h"

/* Channels whose deviations differ by more than this are taken to be in different units. */
static const double UNIT_RATIO = 100;

/* Past this many channels, a few axes are found without all the others. Some spare ones hasten
 * that. */
enum { MANY_CHANNELS = 384, SPARE_AXES = 10 };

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
    for (size_t row = 0; row < channels; row++) {
        for (size_t column = 0; column < channels; column++) {
            const size_t i = row * channels + column;
            axes->vectors[i] = moments->correlation[i] == 0
                                   ? 0
                                   : moments->correlation[i] *
                                         (moments->deviation[row] / axes->unit[row]) *
                                         (moments->deviation[column] / axes->unit[column]);
        }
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
 * the covariance and makes them orthonormal. `scratch` holds count x (2 channels + count + 1). */
static unbraid_status find_leading_axes(ub_job *job, const ub_moments *moments,
                                        const principal_axes *axes, size_t wanted,
                                        double *scratch) {
    enum { MOST_ROUNDS = 30 };
    const size_t channels = moments->channels;
    const size_t count = axes->count;
    double *spare = scratch + count * channels;
    double *gram = spare + count * channels;
    double *squares = gram + count * count;
    ub_random random = ub_random_stream(0, 0);
    for (size_t i = 0; i < count * channels; i++) {
        axes->vectors[i] = ub_uniform(&random) - 0.5;
    }
    bool moving = true;
    for (size_t round = 0; moving && round < MOST_ROUNDS; round++) {
        weigh_channels(moments, axes, axes->vectors);
        ub_times_correlation(job->pool, moments, count, axes->vectors, spare, scratch);
        weigh_channels(moments, axes, scratch);
        ub_multiply(UB_NT, count, count, channels, scratch, scratch, gram);
        UB_TRY(ub_eigen_symmetric(count, gram, squares, job->error));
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
        if (axes->values[i] > UB_ROUNDING_MARGIN * noise) {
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

static unbraid_status find_signal(ub_job *job, const ub_moments *moments,
                                  const principal_axes *axes, size_t most, double *scratch,
                                  size_t *rank) {
    const bool few = axes->count < moments->channels;
    if (most < moments->channels) {
        ub_channel_units(moments, axes->unit);
    }
    UB_TRY(few ? find_leading_axes(job, moments, axes, most, scratch)
               : find_axes(moments, axes, job->error));
    *rank = keep_signal(moments, axes);
    return UNBRAID_OK;
}

bool ub_finds_leading_axes(size_t channels, size_t most) {
    return channels > MANY_CHANNELS && most < channels / 8;
}

unbraid_status ub_whiten(ub_job *job, const ub_moments *moments, size_t most, ub_rank *rank,
                         double *sphere, double *unsphere) {
    const size_t channels = moments->channels;
    const bool few = ub_finds_leading_axes(channels, most);
    const size_t count = few ? most + SPARE_AXES : channels;
    ub_arena arena = {0};
    const principal_axes axes = {.count = count,
                                 .unit = UB_COPY(&arena, moments->deviation, channels, double),
                                 .vectors = UB_NEW(&arena, count * channels, double),
                                 .values = UB_NEW(&arena, count, double)};
    double *scratch = UB_NEW(&arena, count * (2 * channels + count + 1), double);
    size_t found = 0;
    const unbraid_status status = arena.failed
                                      ? UB_NO_MEMORY(job->error)
                                      : find_signal(job, moments, &axes, most, scratch, &found);
    *rank =
        (ub_rank){.kept = ub_min(found, most), .whole = found == count && few ? SIZE_MAX : found};
    if (status == UNBRAID_OK) {
        write_spheres(channels, rank->kept, &axes, scratch, sphere, unsphere);
    }
    ub_release(&arena);
    return status;
}
