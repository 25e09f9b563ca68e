/* The penalised likelihood of an unmixing and its sources' models, and its ascent. Both move in one
 * quasi-Newton step, because EM alone creeps where states overlap. */
#ifndef UB_ESTIMATOR_H
#define UB_ESTIMATOR_H

#include "chain/links.h"
#include "independent/coordinates.h"
#include "solve/lbfgs.h"
#include "solve/pairs.h"

typedef struct {
    ub_pool *pool;
    const ub_signal *signal;
    const ub_source *sources; /* one per row, copied */
    const double *unmixing;   /* copied; NULL if the rows are the sources, and stay so */
    size_t warmup;            /* at least the largest order */
    bool fixed_sources;
    size_t memory; /* steps that the ascent remembers */
} ub_estimation;

typedef struct {
    ub_source current, trial;
    ub_emitter emitter;
    ub_links links;
    ub_source_curvature curvature;
    double dither_per_power; /* over the squared length of its row of the unmixing */
    size_t first_coordinate, first_sum;
} ub_strand;

/* A step holds E (n x n) if the unmixing moves, then each source's coordinates. */
typedef struct {
    ub_arena arena;
    size_t n;
    double samples; /* live ones */
    bool unmixes, fixed_sources;
    bool resting; /* the sources stay as they are, for now or for good, and passes cost less */
    ub_strand *strands;
    ub_unmixing unmixing;
    ub_pairs pairs;
    ub_sweep sweep;
    ub_source_scratch *scratch; /* per worker */
    ub_lbfgs lbfgs;
    unsigned measured;     /* what the sweep holds of the estimate itself */
    unsigned wanted;       /* of the next sweep */
    bool filter_curvature; /* whether it gathers that too */
    size_t passes, steps_since_curvature;
    double objective_at_curvature, trial_objective;
} ub_estimator;

/* Evaluates the start. The estimator must stay where it is; free it even on failure. */
unbraid_status ub_estimator_begin(ub_estimator *estimator, const ub_estimation *estimation,
                                  unbraid_error *error);
void ub_estimator_free(ub_estimator *estimator);

/* A ub_stepper on an estimator. */
unbraid_status ub_estimator_step(void *state, ub_step *step);

/* Lets the sources rest, or move again. */
void ub_estimator_rest(ub_estimator *estimator, bool resting);

/* Moves by `step`, which may be NULL, whatever that does to the objective, with a sweep for
 * everything in `wanted`. False, with no move made, if the objective there is not finite. */
bool ub_estimator_jump(ub_estimator *estimator, const double *step, unsigned wanted);

/* Fills the sources' part of a step with their EM update. */
void ub_estimator_em_step(const ub_estimator *estimator, double *step);

/* The sums of the last pass. */
ub_source_sums ub_estimator_sums(const ub_estimator *estimator, size_t source);

/* Copies the estimate back to sources of the same sizes, with `initial` set to each chain's
 * long-run shares. `unmixing` may be NULL. */
void ub_estimator_read(const ub_estimator *estimator, ub_source *sources, double *unmixing);

#endif
