/* The likeliest ways on from some hypotheses, by branch and bound. Each chain makes its likeliest
 * move unless a branch changes that, and changes are added while the best that could follow from
 * them might still be kept. So a quiet sample costs little, and a jump is searched deeply. */
#ifndef UB_BRANCH_H
#define UB_BRANCH_H

#include "factorial/beam/moves.h"

/* Chains that may leave their likeliest move in one sample. Twenty that each do so once in twenty
 * samples pass this number once in 30,000. */
enum { UB_MOST_CHANGES = 6 };

/* A joint state, and a Kalman filter over the values of the filtered sources. */
typedef struct {
    double log_weight;
    double log_peak;    /* the share of that weight which its likeliest path has */
    uint8_t *states;    /* chains */
    double *means;      /* chains */
    double *covariance; /* filtered x filtered */
} ub_hypothesis;

typedef struct {
    double log_weight;      /* while it grows, without the sample's likelihood */
    double error, variance; /* of the channel's prediction */
    uint64_t key;
    uint16_t parent, changes;
    uint16_t change[UB_MOST_CHANGES]; /* among all moves */
} ub_branch;

typedef struct {
    const ub_moves *moves;
    size_t width; /* branches to keep */
    size_t count;
    ub_branch *branch, *spare; /* 2 x width each */
    double best, threshold;    /* log weights */
    bool full;                 /* the width set the threshold */
    struct ub_stem *stems;     /* width */
    size_t tries;              /* left for this sample */
} ub_branches;

/* Check the arena. */
ub_branches ub_branches_create(ub_arena *arena, const ub_moves *moves, size_t width);

/* Finds them for a sample, NaN in a gap: at least one, and about in falling order of weight, as
 * the hypotheses should be. Weights leave out the Gaussian's constant. */
void ub_branch_out(ub_branches *branches, const ub_hypothesis *hypotheses, size_t count,
                   double value);

#endif
