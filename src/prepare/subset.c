#include "prepare/subset.h"

#include <math.h>

#include "prepare/samples.h"

/* Steps that are read at once. */
enum { PART = 64 };

/* Each lane is cut into cells, and a subset's stretch is the start of one. */
typedef struct {
    const ub_signal *signal;
    ub_signal *subset;
    size_t cells, steps; /* per lane, and in a stretch */
    size_t runs;         /* stretches per lane of the subset */
    double *chances;     /* UB_LANES x cells: of being taken */
    size_t *origins;     /* runs x UB_LANES: each stretch's first place in the signal's rows */
    float *room;         /* per worker: PART steps of each row, if some steps are not held */
} sampling;

static size_t first_place(const sampling *work, size_t cell) {
    return cell * work->signal->timeline.steps / work->cells * UB_LANES;
}

/* The square of the power, so that one source among many still stands out. */
static void measure_cell(void *context, size_t cell, size_t worker) {
    const sampling *work = context;
    const ub_signal *signal = work->signal;
    float *room = work->room != NULL ? work->room + worker * signal->rows * PART * UB_LANES : NULL;
    float powers[UB_LANES] = {0};
    for (size_t done = 0; done < work->steps; done += PART) {
        const size_t steps = ub_min(PART, work->steps - done);
        const ptrdiff_t first = (ptrdiff_t)(first_place(work, cell) / UB_LANES + done);
        const ub_rows rows = ub_signal_read(signal, worker, first, steps, room, PART * UB_LANES);
        ub_sample_kernels_for(ub_best_isa())->add_powers(rows, steps * UB_LANES, powers);
    }
    for (size_t lane = 0; lane < UB_LANES; lane++) {
        work->chances[lane * work->cells + cell] = (double)powers[lane] * powers[lane];
    }
}

/* Turns leverages into chances of at most 1 that sum to the number of stretches. */
static void settle_chances(const sampling *work) {
    const size_t count = UB_LANES * work->cells;
    double mean = 0;
    for (size_t i = 0; i < count; i++) {
        mean += work->chances[i] / (double)count;
    }
    for (size_t i = 0; i < count; i++) {
        work->chances[i] = (1 + (mean > 0 ? work->chances[i] / mean : 0)) / (double)count / 2;
    }
    for (bool capped = true; capped;) {
        double places = (double)(work->runs * UB_LANES);
        double open = 0;
        for (size_t i = 0; i < count; i++) {
            places -= work->chances[i] >= 1;
            open += work->chances[i] < 1 ? work->chances[i] : 0;
        }
        capped = false;
        for (size_t i = 0; i < count; i++) {
            if (work->chances[i] < 1) {
                work->chances[i] = fmin(work->chances[i] * places / open, 1);
                capped = capped || work->chances[i] >= 1;
            }
        }
    }
}

/* Systematic sampling, in the order of time. */
static void pick_stretches(const sampling *work) {
    double passed = 0;
    for (size_t picked = 0, i = 0; picked < work->runs * UB_LANES; picked++, i++) {
        while (i + 1 < UB_LANES * work->cells &&
               (passed += work->chances[i]) < (double)picked + 0.5) {
            i++;
        }
        i = ub_min(i, UB_LANES * work->cells - 1);
        work->origins[picked % work->runs * UB_LANES + picked / work->runs] =
            first_place(work, i % work->cells) + i / work->cells;
    }
}

static void copy_row(void *context, size_t row, size_t worker) {
    (void)worker;
    const sampling *work = context;
    const float *from = ub_signal_row(work->signal, row);
    float *to = ub_signal_row(work->subset, row);
    for (size_t run = 0; run < work->runs; run++) {
        for (size_t t = 0; t < work->steps * UB_LANES; t += UB_LANES) {
            for (size_t lane = 0; lane < UB_LANES; lane++) {
                *to++ = from[work->origins[run * UB_LANES + lane] + t];
            }
        }
    }
}

static void pack_run(void *context, size_t run, size_t worker) {
    const sampling *work = context;
    ub_lane_steps lanes = {.steps = work->steps};
    for (size_t lane = 0; lane < UB_LANES; lane++) {
        const size_t place = work->origins[run * UB_LANES + lane];
        lanes.firsts[lane] = (ptrdiff_t)ub_timeline_packed(&work->signal->timeline,
                                                           place % UB_LANES, place / UB_LANES);
    }
    ub_pack_lanes(work->signal->packer, worker, &lanes,
                  work->subset->values + run * work->steps * UB_LANES, work->subset->stride);
}

static unbraid_status take_subset(ub_job *job, const ub_signal *signal, size_t samples,
                                  bool by_leverage, ub_signal *subset) {
    if (samples + samples / 4 >= signal->timeline.samples ||
        samples * signal->rows > UB_SPARE_VALUES) {
        *subset = ub_signal_start(signal, samples);
        return subset->arena.failed ? UB_NO_MEMORY(job->error) : UNBRAID_OK;
    }
    /* Long stretches lose little to warm-up; many see more of the recording. */
    sampling work = {.signal = signal, .subset = subset};
    work.runs = ub_max(4, samples / (2 * UB_BLOCK_STEPS * UB_LANES));
    work.steps = ub_divide_up(samples, work.runs * UB_LANES);
    work.cells = signal->timeline.steps / work.steps;
    *subset = (ub_signal){0};
    work.chances = UB_NEW(&subset->arena, UB_LANES * work.cells, double);
    work.origins = UB_NEW(&subset->arena, work.runs * UB_LANES, size_t);
    if (signal->unheld > 0) {
        work.room =
            UB_NEW(&subset->arena, ub_pool_size(job->pool) * signal->rows * PART * UB_LANES, float);
    }
    if (subset->arena.failed) {
        return UB_NO_MEMORY(job->error);
    }
    ub_parallel(job->pool, by_leverage ? work.cells : 0, measure_cell, &work);
    settle_chances(&work);
    pick_stretches(&work);
    subset->timeline = ub_timeline_of_stretches(&subset->arena, &signal->timeline, work.origins,
                                                work.runs, work.steps);
    ub_signal_allocate(subset, signal->rows);
    if (subset->arena.failed) {
        return UB_NO_MEMORY(job->error);
    }
    if (signal->unheld > 0) {
        ub_parallel(job->pool, work.runs, pack_run, &work);
    } else {
        ub_parallel(job->pool, signal->rows, copy_row, &work);
    }
    return UNBRAID_OK;
}

unbraid_status ub_subset_evenly(ub_job *job, const ub_signal *signal, size_t samples,
                                ub_signal *subset) {
    return take_subset(job, signal, samples, false, subset);
}

unbraid_status ub_subset_by_leverage(ub_job *job, const ub_signal *signal, size_t samples,
                                     ub_signal *subset) {
    return take_subset(job, signal, samples, true, subset);
}
