/* More sources than microphones. Each point of time and frequency belongs mostly to one source,
 * and each source's points cluster about its direction: a mixture of complex angular Gaussians in
 * each bin (Ito et al. 2016), whose priors are the neighbouring bins' posteriors. The posteriors
 * give each source's variance, and those a Wiener filter for each point. */
#ifndef UB_CLUSTERS_H
#define UB_CLUSTERS_H

#include "base/loop.h"
#include "convolutive/bank.h"

/* One group of bins. A shape is the Cholesky factor of a source's covariance, of determinant 1. */
typedef struct {
    ub_stack x;
    size_t sources;
    const ub_complex *shapes; /* sources x x.size x x.size */
    ub_real *values;          /* sources x frames */
    ub_real *distances;       /* sources x frames: x^H covariance^-1 x */
    ub_complex *scratch;      /* (sources + 1) x x.size x x.size, and 2 x.size */
} ub_cluster_group;

typedef struct {
    /* Sets the distances, and turns the values from priors into posteriors. Returns the mean log2
     * of the directions' density. */
    ub_real (*assign)(const ub_cluster_group *group);

    /* With the values as variances, sets result[i] to element i of (sum variance covariance)^-1 x.
     */
    void (*solve)(const ub_cluster_group *group, ub_complex *const *result);

    /* One source at one microphone, from that result as `x` and its variances as the values. */
    void (*image)(const ub_cluster_group *group, size_t microphone, ub_complex *result);
} ub_cluster_kernels;

UB_DECLARE_KERNELS(ub_cluster_kernels)

typedef struct {
    ub_job *job;
    const ub_spectra *mixture;
    const ub_bank *shapes;  /* sources x microphones outputs, without taps */
    bool learns;            /* a step updates the shapes */
    ub_smoothing smoothing; /* of the posteriors, into the next step's priors */
    ub_planes posteriors, priors;
    double last_nats;
    ub_step *steps; /* groups */
    struct ub_cluster_scratch *scratch;
} ub_clusters;

/* To learn, the shapes and the posteriors start at random. Otherwise the posteriors start equal. */
unbraid_status ub_clusters_create(ub_job *job, ub_arena *arena, const ub_spectra *mixture,
                                  const ub_bank *shapes, bool learns, ub_clusters *clusters);

/* A ub_stepper. */
unbraid_status ub_clusters_step(void *clusters, ub_step *step);
unbraid_status ub_clusters_align(ub_clusters *clusters);

/* Ends the steps: fills `solved` (as the mixture), and leaves the variances in `priors`. */
unbraid_status ub_clusters_solve(ub_clusters *clusters, const ub_spectra *solved);

/* One source at the first microphones, as many as `image` has. */
void ub_clusters_image(const ub_clusters *clusters, const ub_spectra *solved, size_t source,
                       const ub_spectra *image);

#endif
