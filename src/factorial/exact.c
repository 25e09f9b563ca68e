#include "factorial/exact.h"

#include <math.h>
#include <stdatomic.h>
#include <string.h>

typedef struct {
    ub_exact *exact;
    bool tally;
    ub_decoded decoded;
    size_t first_task;
    double bits;
    atomic_bool disagreed;
} pass;

static bool allocate(ub_exact *exact) {
    const ub_joint *joint = exact->joint;
    const ub_lattice *lattice = &joint->lattice;
    const ub_cutting cutting = ub_cutting_for(lattice, joint->observed, exact->overlap);
    const size_t workers = cutting.tasks > 1 ? ub_pool_size(joint->pool) : 1;
    ub_arena *arena = &exact->arena;
    ub_release(arena);
    exact->carried.predicted = ub_lattice_rows(arena, lattice, 1);
    exact->carried.posterior = ub_lattice_rows(arena, lattice, 1);
    exact->counts = UB_NEW(arena, lattice->count_floats, double);
    exact->starts = UB_NEW(arena, lattice->chain_states, double);
    exact->stretches = UB_NEW(arena, workers, ub_stretch);
    for (size_t i = 0; i < workers && !arena->failed; i++) {
        exact->stretches[i] = ub_stretch_create(arena, joint, cutting, i);
    }
    exact->stretches = arena->failed ? NULL : exact->stretches;
    return !arena->failed;
}

/* Checks the cut before a lane. Nothing crosses one where a segment begins. */
static void check_cut(pass *work, const ub_stretch *stretch, size_t lane, const ub_cut *leaving,
                      size_t leaving_lane) {
    const ub_joint *joint = work->exact->joint;
    const size_t sample = (size_t)stretch->origin + lane * stretch->cutting.length;
    if (!work->disagreed && sample < joint->observed->samples && !joint->observed->starts[sample] &&
        !ub_cuts_agree(&joint->lattice, work->decoded.path != NULL, leaving, leaving_lane,
                       &stretch->entering, lane)) {
        work->disagreed = true;
    }
}

static void run_task(void *context, size_t index, size_t worker) {
    pass *work = context;
    const ub_joint *joint = work->exact->joint;
    ub_stretch *stretch = &work->exact->stretches[worker];
    if (work->disagreed) {
        return;
    }
    stretch->tally = work->tally;
    stretch->decoded = work->decoded;
    ub_stretch_run(stretch, work->first_task + index);
    for (size_t lane = 1; lane < joint->lattice.lanes; lane++) {
        check_cut(work, stretch, lane, &stretch->leaving, lane - 1);
    }
}

static void commit_task(void *context, size_t index, size_t worker) {
    (void)index;
    pass *work = context;
    ub_exact *exact = work->exact;
    const ub_lattice *lattice = &exact->joint->lattice;
    ub_stretch *stretch = &exact->stretches[worker];
    check_cut(work, stretch, 0, &exact->carried, lattice->lanes - 1);
    const ub_cut spare = exact->carried;
    exact->carried = stretch->leaving;
    stretch->leaving = spare;
    ub_move_sums(1, &stretch->bits, &work->bits);
    ub_move_sums(lattice->count_floats, stretch->counts, exact->counts);
    ub_move_sums(lattice->chain_states, stretch->starts, exact->starts);
    if (work->tally) {
        ub_joint_commit(exact->joint, worker);
    }
}

static unbraid_status run_tasks(pass *work) {
    ub_exact *exact = work->exact;
    const ub_joint *joint = exact->joint;
    const ub_cutting cutting = exact->stretches->cutting;
    const size_t about_a_second = 200000000 / (joint->lattice.slots * cutting.length) + 1;
    const size_t batch = about_a_second * ub_pool_size(joint->pool);
    ub_joint_reset(joint);
    memset(exact->counts, 0, joint->lattice.count_floats * sizeof(double));
    memset(exact->starts, 0, joint->lattice.chain_states * sizeof(double));
    for (; work->first_task < cutting.tasks && !work->disagreed; work->first_task += batch) {
        if (exact->job != NULL) {
            const double done = (double)work->first_task / (double)cutting.tasks;
            UB_TRY(ub_job_checkpoint(exact->job, "decoding",
                                     (done + (work->decoded.path != NULL)) / 2));
        }
        ub_parallel_ordered(joint->pool, ub_min(batch, cutting.tasks - work->first_task), run_task,
                            commit_task, work);
    }
    return UNBRAID_OK;
}

unbraid_status ub_exact_pass(ub_exact *exact, const ub_estimate *estimate, ub_expected *expected,
                             ub_decoded decoded) {
    ub_joint *joint = exact->joint;
    const bool tally = expected->values != NULL;
    double common = 0;
    if (tally) {
        ub_expected_clear(expected);
    }
    expected->log_likelihood = NAN;
    if (!ub_joint_begin(joint, estimate, decoded.path != NULL, decoded.sources != NULL, &common)) {
        return UNBRAID_OK;
    }
    exact->overlap = ub_max(exact->overlap, 8);
    for (;;) {
        if (exact->stretches == NULL && !allocate(exact)) {
            return UB_NO_MEMORY(exact->error);
        }
        pass work = {.exact = exact, .tally = tally, .decoded = decoded};
        UB_TRY(run_tasks(&work));
        if (!work.disagreed) {
            expected->log_likelihood = common + work.bits * M_LN2;
            break;
        }
        /* Every lane has seen the whole recording, so only NaN can disagree. */
        if (exact->overlap > joint->observed->samples) {
            return UNBRAID_OK;
        }
        exact->overlap *= exact->overlap < 128 ? 2 : 4;
        exact->stretches = NULL;
    }
    if (tally) {
        ub_view_fold(&joint->view, joint->sums, joint->tally);
    }
    ub_joint_finish(joint, tally ? expected : NULL, decoded.sources);
    if (tally) {
        ub_lattice_pairs(&joint->lattice, estimate, exact->counts, expected->pairs);
        memcpy(expected->starts, exact->starts, estimate->states * sizeof(double));
    }
    return UNBRAID_OK;
}
