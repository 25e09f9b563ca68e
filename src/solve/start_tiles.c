#include <math.h>
#include <string.h>

#include "base/linalg.h"
#include "solve/contrasts.h"
#include "solve/lbfgs.h"
#include "solve/start.h"
#include "solve/tiles.h"

/* Short enough for quick changes of power, and long enough for 8 bands. */
enum { WINDOW = 128 };

static double try_step(void *context, const double *step, double *gradient) {
    ub_tiles *tiles = context;
    const double objective = ub_tiles_try(tiles, step, 0);
    ub_unmixing_gradient(&tiles->unmixing, tiles->sweep.score_source, gradient);
    return objective;
}

static void accept(void *context) {
    ub_tiles_accept(context);
}

static void precondition(void *context, double *vector) {
    ub_unmixing_precondition(&((const ub_tiles *)context)->unmixing, vector);
}

static double restrain(void *context, double *step) {
    const ub_unmixing *unmixing = &((const ub_tiles *)context)->unmixing;
    const double movement = ub_unmixing_movement(unmixing, step);
    ub_scale(unmixing->n * unmixing->n, ub_unmixing_reach(unmixing, step), step);
    return movement;
}

static unbraid_status diagonalise(ub_job *job, ub_arena *arena, const ub_signal *signal,
                                  size_t window, double *unmixing, double *diversity) {
    static const ub_ascent ascent = {try_step, accept, precondition, restrain};
    const size_t n = signal->rows;
    /* Frames overlap only where samples are few enough for that to matter. */
    const size_t hop = signal->timeline.samples < ub_start_samples(n) ? window / 2 : window;
    const ub_tiling tiling = {window, ub_divide_up(signal->timeline.steps, hop), 1e-5F};
    ub_tiles tiles;
    ub_lbfgs lbfgs = ub_lbfgs_create(arena, &ascent, &tiles, n * n, 7);
    UB_TRY(ub_tiles_begin(job, arena, signal, tiling, unmixing, &tiles));
    ub_lbfgs_evaluate(&lbfgs);
    UB_TRY(
        ub_iterate(job, (ub_loop){"starting", 60, 0.5, 1, 0.2, 0.3}, ub_lbfgs_step, &lbfgs, NULL));
    for (size_t i = 0; i < n * n; i++) {
        unmixing[i] = tiles.unmixing.matrix[i] / sqrt(tiles.pairs.variance[i / n] + tiling.least);
        diversity[i] = ub_tiles_diversity(&tiles, i / n, i % n);
    }
    return UNBRAID_OK;
}

unbraid_status ub_start_by_tiles(ub_job *job, const ub_signal *signal, double *unmixing,
                                 double *diversity) {
    size_t window = WINDOW;
    while (window > signal->timeline.steps) {
        window /= 2;
    }
    if (window < 2 * UB_TILE_BAND) {
        memset(diversity, 0, signal->rows * signal->rows * sizeof *diversity);
        return UNBRAID_OK;
    }
    ub_arena arena = {0};
    const unbraid_status status = diagonalise(job, &arena, signal, window, unmixing, diversity);
    ub_release(&arena);
    return status;
}
