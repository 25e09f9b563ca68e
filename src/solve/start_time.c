#include <math.h>
#include <string.h>

#include "base/linalg.h"
#include "solve/start.h"
#include "solve/traits.h"

/* Tiles of two white sources differ by about 1.0 to 1.1 by chance, heavy tails included. */
static const double LEAST_DIVERSITY = 1.15;

/* No mixture is as flat as this: two equal tones have -0.75, and two binary sources -1. Such a row
 * is left alone, as tiles would let one tone cancel its neighbour. */
static const double PURE_KURTOSIS = -1.1;

/* Some rows of an unmixing, to be separated among themselves. */
typedef struct {
    size_t count;
    size_t *members;
} group;

/* By tiles if `diversity` (count x count) is given, else by densities. */
static unbraid_status separate_group(ub_job *job, const ub_signal *signal, group chosen,
                                     double *unmixing, double *diversity) {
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
        status = diversity != NULL ? ub_start_by_tiles(job, &part, within, diversity)
                                   : ub_start_by_densities(job, &part, within);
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

static unbraid_status separate(ub_job *job, const ub_signal *signal, ub_arena *arena,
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
        const bool pure = traits[i].kurtosis < PURE_KURTOSIS;
        if (!pure && (ub_has_time_structure(traits[i]) || traits[i].shape_test < UB_SIGNIFICANT)) {
            timed.members[timed.count++] = i;
        }
    }
    if (timed.count < 2) {
        return UNBRAID_OK;
    }
    UB_TRY(separate_group(job, signal, timed, unmixing, diversity));
    UB_TRY(ub_mixed_traits(job, signal, unmixing, n, traits));
    for (size_t i = 0; i < timed.count; i++) {
        taken[i] = fabs(traits[timed.members[i]].kurtosis) < 0.1 &&
                   traits[timed.members[i]].colour_test > UB_SIGNIFICANT;
    }
    for (size_t i = 0; i < timed.count; i++) {
        if (!taken[i]) {
            gather_alike(timed, diversity, i, taken, &alike);
            UB_TRY(alike.count > 1 ? separate_group(job, signal, alike, unmixing, NULL)
                                   : UNBRAID_OK);
        }
    }
    return UNBRAID_OK;
}

unbraid_status ub_start_by_time(ub_job *job, const ub_signal *signal, double *unmixing) {
    ub_arena arena = {0};
    const unbraid_status status = separate(job, signal, &arena, unmixing);
    ub_release(&arena);
    return status;
}
