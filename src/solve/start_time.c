#include <math.h>
#include <string.h>

#include "base/linalg.h"
#include "chain/rows.h"
#include "solve/start.h"
#include "solve/traits.h"

/* Tiles of two white sources differ by about 1.0 to 1.1 by chance, heavy tails included. */
static const double LEAST_DIVERSITY = 1.15;

/* Densities separate flat sources well, and tiles do not: mixed, they beat, and that looks like a
 * difference. So a row that is flatter than this is left alone. */
static const double FLAT_KURTOSIS = -0.5;

/* Some rows of an unmixing, to be separated among themselves. */
typedef struct {
    size_t count;
    size_t *members;
} group;

/* Separates a signal, starting from the identity in `unmixing`. */
typedef unbraid_status (*method)(ub_job *job, const ub_signal *signal, double *unmixing,
                                 double *scratch);

static unbraid_status by_densities(ub_job *job, const ub_signal *signal, double *unmixing,
                                   double *scratch) { // NOLINT(readability-non-const-parameter)
    (void)scratch;
    return ub_start_by_densities(job, signal, unmixing);
}

static unbraid_status total_surprise(ub_job *job, const ub_signal *signal, const double *unmixing,
                                     double *total) {
    ub_arena arena = {0};
    ub_traits *traits = UB_NEW(&arena, signal->rows, ub_traits);
    const unbraid_status status =
        traits == NULL ? UB_NO_MEMORY(job->error)
                       : ub_mixed_traits(job, signal, unmixing, signal->rows, traits);
    *total = 0;
    for (size_t i = 0; status == UNBRAID_OK && i < signal->rows; i++) {
        *total += log(fmax(traits[i].surprise, 1e-6));
    }
    ub_release(&arena);
    return status;
}

/* Harmonics of one tone are not independent, and densities combine them into square waves. The
 * eigenvectors of the covariance at lag 1 part them, and are taken if they give purer tones. */
static unbraid_status by_pitch(ub_job *job, const ub_signal *signal, double *unmixing,
                               double *scratch) {
    const size_t n = signal->rows;
    const ub_rows now = {signal->values, (ptrdiff_t)signal->stride, n};
    const ub_rows before = {signal->values - UB_LANES, now.stride, n};
    const ub_row_kernels *kernels = ub_row_kernels_for(ub_best_isa());
    double surprises[2];
    UB_TRY(total_surprise(job, signal, unmixing, &surprises[0]));
    memset(scratch, 0, n * n * sizeof *scratch);
    kernels->cross(now, before, ub_timeline_width(&signal->timeline), scratch, n);
    kernels->cross(before, now, ub_timeline_width(&signal->timeline), scratch, n);
    UB_TRY(ub_eigen_symmetric(n, scratch, unmixing, job->error));
    ub_identity(n, unmixing);
    UB_TRY(total_surprise(job, signal, scratch, &surprises[1]));
    if (surprises[1] < surprises[0] - 1) {
        memcpy(unmixing, scratch, n * n * sizeof *scratch);
    }
    return UNBRAID_OK;
}

static unbraid_status separate_group(ub_job *job, const ub_signal *signal, group chosen,
                                     method separate, double *unmixing, double *scratch) {
    if (chosen.count < 2) {
        return UNBRAID_OK;
    }
    const size_t n = signal->rows;
    ub_arena arena = {0};
    double *rows = UB_NEW(&arena, 2 * chosen.count * n, double);
    double *within = UB_NEW(&arena, chosen.count * chosen.count, double);
    if (arena.failed) {
        ub_release(&arena);
        return UB_NO_MEMORY(job->error);
    }
    for (size_t i = 0; i < chosen.count; i++) {
        memcpy(rows + i * n, unmixing + chosen.members[i] * n, n * sizeof *rows);
    }
    ub_identity(chosen.count, within);
    ub_signal part;
    unbraid_status status = ub_signal_mix(job, signal, rows, chosen.count, &part);
    if (status == UNBRAID_OK) {
        status = separate(job, &part, within, scratch);
    }
    double *separated = rows + chosen.count * n;
    ub_multiply(UB_NN, chosen.count, n, chosen.count, within, rows, separated);
    for (size_t i = 0; i < chosen.count; i++) {
        memcpy(unmixing + chosen.members[i] * n, separated + i * n, n * sizeof *rows);
    }
    ub_signal_free(&part);
    ub_release(&arena);
    return status;
}

/* The members that are linked to member `first` by a chain of pairs which tiles cannot tell apart.
 */
static void gather_alike(group all, const double *diversity, size_t first, bool *taken,
                         group *alike) {
    alike->count = 0;
    alike->members[alike->count++] = first;
    taken[first] = true;
    for (size_t next = 0; next < alike->count; next++) {
        for (size_t j = 0; j < all.count; j++) {
            if (!taken[j] && diversity[alike->members[next] * all.count + j] < LEAST_DIVERSITY) {
                taken[j] = true;
                alike->members[alike->count++] = j;
            }
        }
    }
    for (size_t i = 0; i < alike->count; i++) {
        alike->members[i] = all.members[alike->members[i]];
    }
}

static unbraid_status separate_all(ub_job *job, const ub_signal *signal, ub_arena *arena,
                                   double *unmixing) {
    const size_t n = signal->rows;
    ub_traits *traits = UB_NEW(arena, n, ub_traits);
    double *diversity = UB_NEW(arena, n * n, double);
    bool *taken = UB_NEW(arena, n, bool);
    group timed = {0, UB_NEW(arena, n, size_t)};
    group alike = {0, UB_NEW(arena, n, size_t)};
    if (arena->failed) {
        return UB_NO_MEMORY(job->error);
    }
    UB_TRY(ub_mixed_traits(job, signal, unmixing, n, traits));
    for (size_t i = 0; i < n; i++) {
        if (traits[i].kurtosis < FLAT_KURTOSIS && traits[i].colour_test > UB_SIGNIFICANT) {
            alike.members[alike.count++] = i;
        }
    }
    if (alike.count > 1) {
        UB_TRY(separate_group(job, signal, alike, by_pitch, unmixing, diversity));
        UB_TRY(ub_mixed_traits(job, signal, unmixing, n, traits));
    }
    for (size_t i = 0; i < n; i++) {
        const bool flat =
            traits[i].kurtosis < FLAT_KURTOSIS && traits[i].shape_test > UB_SIGNIFICANT;
        if (!flat && (ub_has_time_structure(traits[i]) || traits[i].shape_test < UB_SIGNIFICANT)) {
            timed.members[timed.count++] = i;
        }
    }
    if (timed.count < 2) {
        return UNBRAID_OK;
    }
    UB_TRY(separate_group(job, signal, timed, ub_start_by_tiles, unmixing, diversity));
    UB_TRY(ub_mixed_traits(job, signal, unmixing, n, traits));
    for (size_t i = 0; i < timed.count; i++) {
        taken[i] = fabs(traits[timed.members[i]].kurtosis) < 0.1 &&
                   traits[timed.members[i]].colour_test > UB_SIGNIFICANT;
    }
    for (size_t i = 0; i < timed.count; i++) {
        if (!taken[i]) {
            gather_alike(timed, diversity, i, taken, &alike);
            UB_TRY(separate_group(job, signal, alike, by_densities, unmixing, NULL));
        }
    }
    return UNBRAID_OK;
}

unbraid_status ub_start_by_time(ub_job *job, const ub_signal *signal, double *unmixing) {
    ub_arena arena = {0};
    const unbraid_status status = separate_all(job, signal, &arena, unmixing);
    ub_release(&arena);
    return status;
}
