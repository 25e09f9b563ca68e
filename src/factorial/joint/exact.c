#include "factorial/joint/exact.h"

#include <math.h>
#include <stdatomic.h>

/* Where two tasks meet. Whichever finishes second checks it. */
struct ub_seam {
    ub_cut leaving, entering;
    atomic_uint arrivals;
};

/* Seams are used in turn: those of one sum, and the one that it leaves open. */
enum { SEAMS = UB_JOINT_TASKS + 1 };

/* The overlap doubles from what chains with sharp emissions need, and later grows faster, since
 * every try costs a pass. */
enum { FIRST_OVERLAP = 8, LONG_OVERLAP = 128 };

typedef struct {
    ub_exact *exact;
    bool tally;
    ub_decoded decoded;
    size_t first_task;
    atomic_bool abandoned; /* a cut disagreed, or the job was interrupted */
} pass;

static bool allocate(ub_exact *exact) {
    const ub_joint *joint = exact->joint;
    const ub_product_chain *product = &joint->product;
    const ub_partition partition = ub_partition_for(product, joint->observed, exact->overlap);
    const size_t workers = partition.tasks > 1 ? ub_pool_size(joint->pool) : 1;
    const size_t seams = ub_min(partition.tasks + 1, SEAMS);
    ub_arena *arena = &exact->arena;
    ub_release(arena);
    float *rows = ub_product_rows(arena, product, 4 * seams);
    exact->seams = UB_NEW(arena, SEAMS, struct ub_seam);
    exact->blocks = UB_NEW(arena, workers, ub_overlapping_block);
    for (size_t i = 0; i < 2 * seams && !arena->failed; i++, rows += 2 * product->pitch) {
        ub_cut *cut = i % 2 ? &exact->seams[i / 2].entering : &exact->seams[i / 2].leaving;
        *cut = (ub_cut){.predicted = rows, .posterior = rows + product->pitch};
    }
    for (size_t i = 0; i < workers && !arena->failed; i++) {
        exact->blocks[i] = ub_overlapping_block_create(arena, joint, partition, i);
    }
    exact->blocks = arena->failed ? NULL : exact->blocks;
    return !arena->failed;
}

/* Checks the cut before block `index` of all. Nothing crosses one where a segment begins. */
static void check_cut(pass *work, size_t index, const ub_cut *leaving, const ub_cut *entering) {
    const ub_joint *joint = work->exact->joint;
    const size_t lanes = joint->product.lanes;
    const size_t sample = index * work->exact->blocks->partition.length;
    if (sample < joint->observed->samples && !joint->observed->starts[sample] &&
        !ub_cuts_agree(&joint->product, work->decoded.path != NULL, leaving, (index - 1) % lanes,
                       entering, index % lanes)) {
        work->abandoned = true;
    }
}

static void run_task(void *context, size_t index, size_t worker, double *sums) {
    pass *work = context;
    const ub_exact *exact = work->exact;
    const size_t lanes = exact->joint->product.lanes;
    const size_t task = work->first_task + index;
    ub_overlapping_block *block = &exact->blocks[worker];
    const double done =
        (double)task / (double)block->partition.tasks + (work->decoded.path != NULL);
    if (worker == 0 && exact->job != NULL &&
        !ub_job_continues(exact->job, "decoding", 0, done / 2, NAN)) {
        work->abandoned = true;
    }
    if (work->abandoned) {
        return;
    }
    block->tally = work->tally;
    block->decoded = work->decoded;
    block->sums = ub_joint_sums_over(exact->joint, sums);
    block->entering = &exact->seams[task % SEAMS].entering;
    block->leaving = &exact->seams[(task + 1) % SEAMS].leaving;
    ub_overlapping_block_run(block, task);
    for (size_t lane = 1; lane < lanes; lane++) {
        check_cut(work, task * lanes + lane, block->leaving, block->entering);
    }
    for (size_t next = ub_max(task, 1); next <= task + 1; next++) {
        struct ub_seam *seam = &exact->seams[next % SEAMS];
        if (atomic_fetch_add(&seam->arrivals, 1) % 2 == 1) {
            check_cut(work, next * lanes, &seam->leaving, &seam->entering);
        }
    }
}

/* False if the pass was abandoned. */
static bool run_tasks(pass *work) {
    const size_t tasks = work->exact->blocks->partition.tasks;
    for (size_t i = 0; i < SEAMS; i++) {
        work->exact->seams[i].arrivals = 0;
    }
    for (; work->first_task < tasks && !work->abandoned; work->first_task += UB_JOINT_TASKS) {
        ub_joint_add(work->exact->joint, ub_min(UB_JOINT_TASKS, tasks - work->first_task), run_task,
                     work);
    }
    return !work->abandoned;
}

unbraid_status ub_exact_pass(ub_exact *exact, const ub_estimate *estimate, ub_statistics *expected,
                             ub_decoded decoded) {
    ub_joint *joint = exact->joint;
    const bool tally = expected->values != NULL;
    double common = 0;
    if (tally) {
        ub_statistics_clear(expected);
    }
    expected->log_likelihood = NAN;
    exact->overlap = ub_max(exact->overlap, FIRST_OVERLAP);
    while (
        ub_joint_begin(joint, estimate, decoded.path != NULL, decoded.sources != NULL, &common)) {
        if (exact->blocks == NULL && !allocate(exact)) {
            return UB_NO_MEMORY(exact->error);
        }
        if (run_tasks(&(pass){.exact = exact, .tally = tally, .decoded = decoded})) {
            expected->log_likelihood =
                common + *ub_joint_sums_over(joint, joint->total).bits * M_LN2;
            ub_joint_finish(joint, tally ? expected : NULL, decoded.sources);
            break;
        }
        UB_TRY(exact->job != NULL ? ub_job_checkpoint(exact->job, "decoding", 0) : UNBRAID_OK);
        /* Every lane has seen the whole recording, so only NaN can disagree. */
        if (exact->overlap > joint->observed->samples) {
            break;
        }
        exact->overlap *= exact->overlap < LONG_OVERLAP ? 2 : 4;
        exact->blocks = NULL;
    }
    return UNBRAID_OK;
}
