/* Kernels for a source whose innovation is Gaussian in each state. */
#ifndef UB_GAUSSIANS_H
#define UB_GAUSSIANS_H

#include "chain/timeline.h"
#include "unbraid.h"

typedef struct {
    size_t states;
    float means[UNBRAID_MAX_STATES];
    float precisions[UNBRAID_MAX_STATES];
    float peaks[UNBRAID_MAX_STATES]; /* log2 of the density at the mean */
} ub_gaussians;

/* What a block's posteriors g make of the innovations u, with d = u - mean and p the precision. */
typedef struct {
    float *scores;       /* a row: the sum over states of g p d */
    float *state_scores; /* optional, a row per state: its own term */
    size_t state_stride;
    float *slopes; /* optional, a row: the derivative of `scores` by the innovation there */
    double *sums;  /* gains 3 x states, the sums of g, g p d and g p d^2, then that of any slopes */
} ub_weighing;

/* Innovations have a row per state, `innovation_stride` apart; 0 lets all states share one. */
typedef struct {
    /* Fills log2 densities, or adds to them. */
    void (*emit)(const ub_gaussians *gaussians, const float *innovations, size_t innovation_stride,
                 size_t width, bool adds, float *emissions, size_t stride);

    void (*weigh)(const ub_gaussians *gaussians, const float *innovations, size_t innovation_stride,
                  size_t width, const float *posteriors, size_t stride, ub_weighing result);

    /* All of a pass for a memoryless chain, whose probabilities are folded into the peaks, and one
     * row of innovations. Fills `posteriors` unless it is NULL, with rows UB_BLOCK_STRIDE apart.
     * Returns the log-likelihood in nats. */
    double (*mix)(const ub_gaussians *gaussians, const float *innovations, ub_block block,
                  float *posteriors, ub_weighing result);
} ub_gaussian_kernels;

UB_DECLARE_KERNELS(ub_gaussian_kernels)

#endif
