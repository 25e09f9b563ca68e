#include "solve/opening.h"

#include <math.h>
#include <string.h>

#include "base/linalg.h"
#include "solve/start.h"
#include "solve/traits.h"

/* Noise is weaker than this share of the median source. A white Gaussian signal that is as strong
 * as the sources is one of them. */
static const double NOISE_SHARE = 0.4;

/* The asymmetry of real recordings grows clearer with length; this much is enough to see it. */
enum { ASYMMETRY_SAMPLES = 65536 };

typedef struct {
    ub_job *job;
    ub_prepared *prepared;
    ub_opening *opening;
    ub_traits *traits; /* of the first separation */
    double *metric;    /* n x n: a direction's power over the channels, as a quadratic form */
    double *axes;      /* n x n: its eigenvectors */
    double *unmixing;  /* n x n: scratch */
    double *scratch;   /* channels x n */
    double *values;    /* channels */
} opener;

/* Allows for a separation that has searched the noise for its least Gaussian directions. */
static double search_slack(size_t n) {
    return 1.5 * sqrt((double)n);
}

static bool is_plain_noise(ub_traits traits, double slack) {
    return !ub_has_time_structure(traits) && traits.shape_test < UB_SIGNIFICANT + slack;
}

static void measure_channels(const opener *work) {
    const ub_prepared *prepared = work->prepared;
    const size_t channels = prepared->moments.channels;
    const size_t n = prepared->signal.rows;
    double *unit = work->values;
    ub_channel_units(&prepared->moments, unit);
    for (size_t i = 0; i < channels * n; i++) {
        work->scratch[i] = unit[i / n] > 0 ? prepared->unsphere[i] / unit[i / n] : 0;
    }
    ub_multiply(UB_TN, n, n, channels, work->scratch, work->scratch, work->metric);
    for (size_t i = 0; i < n * channels; i++) {
        work->opening->sensors.sphere[i] = prepared->sphere[i] * unit[i % channels];
    }
}

static unbraid_status separate_subset(const opener *work) {
    ub_opening *opening = work->opening;
    const size_t n = work->prepared->signal.rows;
    ub_signal_free(&opening->subset);
    UB_TRY(ub_signal_subset(&work->prepared->signal, ub_start_samples(n), &opening->subset,
                            work->job->error));
    measure_channels(work);
    ub_identity(n, opening->unmixing);
    if (!work->prepared->given) {
        UB_TRY(ub_start_by_densities(work->job, &opening->subset, opening->unmixing));
    }
    return ub_mixed_traits(work->job, &opening->subset, opening->unmixing, n, work->traits);
}

/* Counts separated outputs, because a weak principal direction that mixes many sources looks
 * Gaussian too. */
static size_t count_noise_outputs(const opener *work, const double *unmixing,
                                  const ub_traits *traits) {
    const size_t n = work->prepared->signal.rows;
    const double slack = search_slack(n);
    ub_multiply(UB_NN, n, n, n, unmixing, work->metric, work->scratch);
    size_t sources = 0;
    for (size_t i = 0; i < n; i++) {
        if (!is_plain_noise(traits[i], slack)) {
            work->values[sources++] = ub_dot(n, work->scratch + i * n, unmixing + i * n);
        }
    }
    ub_sort(sources, work->values);
    size_t count = 0;
    for (size_t i = 0; sources > 0 && i < n; i++) {
        count +=
            is_plain_noise(traits[i], slack) && ub_dot(n, work->scratch + i * n, unmixing + i * n) <
                                                    NOISE_SHARE * work->values[sources / 2];
    }
    return count;
}

/* Densities leave a coloured Gaussian source spread over the noise, so time must gather it first.
 */
static unbraid_status count_noise(const opener *work, size_t *count) {
    const ub_opening *opening = work->opening;
    const size_t n = opening->subset.rows;
    size_t gaussian = 0;
    bool timed = false;
    for (size_t i = 0; i < n; i++) {
        const bool plain = work->traits[i].shape_test < UB_SIGNIFICANT + search_slack(n);
        gaussian += plain;
        timed = timed || (plain && ub_has_time_structure(work->traits[i]));
    }
    /* Noise would show in the weakest principal direction, which is cheap to test first. */
    ub_traits *traits = work->traits + n;
    *count = 0;
    if (gaussian == 0) {
        return UNBRAID_OK;
    }
    memcpy(work->axes, work->metric, n * n * sizeof(double));
    UB_TRY(ub_eigen_symmetric(n, work->axes, work->values, work->job->error));
    UB_TRY(ub_mixed_traits(work->job, &opening->subset, work->axes + (n - 1) * n, 1, traits));
    if (!is_plain_noise(traits[0], 0)) {
        return UNBRAID_OK;
    }
    memcpy(work->unmixing, opening->unmixing, n * n * sizeof(double));
    UB_TRY(timed && gaussian > 1 ? ub_start_by_time(work->job, &opening->subset, work->unmixing)
                                 : UNBRAID_OK);
    UB_TRY(ub_mixed_traits(work->job, &opening->subset, work->unmixing, n, traits));
    *count = count_noise_outputs(work, work->unmixing, traits);
    return UNBRAID_OK;
}

/* The principal directions locate the noise far more exactly than the separation does. */
static unbraid_status drop_noise(const opener *work) {
    ub_prepared *prepared = work->prepared;
    const size_t n = prepared->signal.rows;
    size_t most = 0;
    UB_TRY(count_noise(work, &most));
    if (most == 0) {
        return UNBRAID_OK;
    }
    ub_traits *weakest = work->traits + n;

    UB_TRY(
        ub_mixed_traits(work->job, &prepared->signal, work->axes + (n - most) * n, most, weakest));
    size_t dropped = 0;
    while (dropped < most && is_plain_noise(weakest[most - 1 - dropped], 0)) {
        dropped++;
    }
    if (dropped == 0) {
        return UNBRAID_OK;
    }
    ub_note(&prepared->notes,
            "Kept %zu of %zu directions: %zu weaker one%s only white Gaussian noise.", n - dropped,
            n, dropped, dropped == 1 ? " holds" : "s hold");
    UB_TRY(ub_prepared_reduce(work->job, prepared, work->axes, n - dropped));
    return separate_subset(work);
}

static unbraid_status test_time_structure(const opener *work) {
    ub_opening *opening = work->opening;
    const ub_signal *signal = &work->prepared->signal;
    for (size_t i = 0; i < signal->rows; i++) {
        opening->has_time_structure |= ub_has_time_structure(work->traits[i]);
    }
    if (!opening->has_time_structure) {
        return UNBRAID_OK;
    }
    /* Runs of a subset would put a jump in every lag, so take the start of each lane instead. */
    ub_signal start = ub_signal_view(signal, 0, signal->rows);
    start.timeline.steps = ub_min(start.timeline.steps, ASYMMETRY_SAMPLES / UB_LANES);
    return ub_measure_asymmetry(work->job, &start, &opening->asymmetry);
}

unbraid_status ub_open(ub_job *job, ub_prepared *prepared, ub_opening *opening) {
    const size_t n = prepared->signal.rows;
    const size_t channels = prepared->moments.channels;
    *opening = (ub_opening){0};
    ub_arena *arena = &opening->arena;
    opening->unmixing = UB_NEW(arena, n * n, double);
    opening->sensors = (ub_sensors){channels, UB_NEW(arena, n * channels, double)};
    const opener work = {job,
                         prepared,
                         opening,
                         UB_NEW(arena, 2 * n, ub_traits),
                         UB_NEW(arena, n * n, double),
                         UB_NEW(arena, n * n, double),
                         UB_NEW(arena, n * n, double),
                         UB_NEW(arena, channels * n, double),
                         UB_NEW(arena, channels, double)};
    if (arena->failed) {
        return UB_NO_MEMORY(job->error);
    }
    UB_TRY(separate_subset(&work));
    const unbraid_model *init = job->settings.init;
    if (job->settings.sources == UNBRAID_AUTO && (init == NULL || init->sources == 0)) {
        UB_TRY(drop_noise(&work));
    }
    return test_time_structure(&work);
}

void ub_opening_free(ub_opening *opening) {
    ub_signal_free(&opening->subset);
    ub_release(&opening->arena);
}
